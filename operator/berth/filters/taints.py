from collections.abc import Iterator

from berth.cluster.node_matching import BLOCKING, untolerated
from berth.cluster.state import Cluster
from berth.filters.rejection import Rejection
from berth.model.pod import Pod


def untolerated_taints(pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
    """Nodes with a NoSchedule or NoExecute taint that the pod does not tolerate."""
    taints = untolerated(cluster.nodes, pod.node_rules, BLOCKING)
    if taints is not None:
        yield Rejection(taints > 0, "node(s) had untolerated taint(s)")
