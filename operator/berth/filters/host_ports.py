from collections.abc import Iterator

from berth.cluster.state import Cluster
from berth.filters.rejection import Obstacle, Rejection
from berth.model.pod import Pod

_REASON = "node(s) didn't have free ports for the requested pod ports"


def taken_host_ports(pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
    """Nodes where a host port of the pod is in use."""
    for port in pod.demand.ports:
        yield Rejection(cluster.ports.conflicts(port) > 0, _REASON, Obstacle.ROOM)
