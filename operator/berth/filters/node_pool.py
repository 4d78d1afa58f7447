from collections.abc import Iterator
from functools import partial

from berth.cluster.indexes.rows import Mask
from berth.cluster.node_matching import matching_affinity, selected
from berth.cluster.policies import NodePool
from berth.cluster.state import Cluster
from berth.filters.rejection import Rejection
from berth.model.pod import Pod
from berth.model.selectors import NOTHING, Selector

_MAX_LABELS_NAMED = 3


def outside_node_pools(pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
    """Nodes outside the nodeLabelSelector of any policy that selects the pod."""
    for pool in cluster.policies.effective(pod.identity).pools:
        reason = f"node(s) didn't match the nodeLabelSelector of SchedulingPolicy {pool.policy}"
        detail = partial(_unseen_by_autoscalers, pod, pool, cluster)
        yield Rejection(~selected(cluster.nodes, pool.nodes), reason, detail=detail)


def _unseen_by_autoscalers(pod: Pod, pool: NodePool, cluster: Cluster, outside: Mask) -> str:
    """An autoscaler reads only the pod's own rules, and adds no node while those find room."""
    if pool.nodes == NOTHING:  # The policy is broken, and its status says so.
        return ""
    if pod.group and cluster.policies.effective(pod.identity).provisioning:
        return ""  # Berth's own request names the pool.
    if not (outside & matching_affinity(cluster.nodes, pod.node_rules)).any():
        return ""
    return f"Autoscalers do not see the pool of {pool.policy}: {how_to_carry(pool.nodes)}."


def how_to_carry(pool: Selector) -> str:
    """Says what makes a pod's own rules as narrow as the pool."""
    requirements = pool.requirements
    if len(requirements) > _MAX_LABELS_NAMED or any(
        each.operator != "In" or len(each.values) != 1 for each in requirements
    ):
        return "repeat the nodeLabelSelector in the pod's required node affinity"
    labels = ", ".join(f"{each.key}={min(each.values)}" for each in requirements)
    return f"add {labels} to the pod's nodeSelector"
