from collections.abc import Iterator
from functools import partial

from berth.cluster.state import Cluster
from berth.filters.rejection import Obstacle, Rejection, Relief, exceeding
from berth.model.demand import HostPort
from berth.model.pod import Pod

_REASON = "node(s) didn't have free ports for the requested pod ports"


def taken_host_ports(pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
    """Nodes where a host port of the pod is in use."""
    for port in pod.demand.ports:
        relief = Relief(cluster.ports.conflicts(port).copy(), partial(_conflicts, port))
        yield exceeding(relief, _REASON, Obstacle.ROOM)


def _conflicts(port: HostPort, pod: Pod) -> int:
    return sum(map(port.conflicts_with, pod.demand.ports))
