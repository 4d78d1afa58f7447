from collections.abc import Iterator

from berth.cluster.state import Cluster
from berth.filters.rejection import Rejection
from berth.model.node import CORDON
from berth.model.pod import Pod


def cordoned_nodes(pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
    """Cordoned nodes, unless the pod tolerates the cordon's taint."""
    if not pod.node_rules.tolerates(CORDON):
        yield Rejection(cluster.nodes.cordoned, "node(s) were unschedulable")
