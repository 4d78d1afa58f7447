from collections.abc import Iterator

from berth.cluster import node_matching
from berth.cluster.state import Cluster
from berth.filters.rejection import Rejection, RequeueOn
from berth.model.pod import Pod

# A plugin need not say what would lift its rejection.
_ANYTHING = RequeueOn.ROOM | RequeueOn.OUTSIDE


def rejected_by_plugins(pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
    """Nodes that a plugin of one of the pod's policies rejects."""
    for plugin in cluster.policies.effective(pod.identity).filters:
        if plugin.filter is None:
            yield Rejection(cluster.nodes.present, f"node(s) could not be checked by {plugin.name}")
            continue
        for rejection in plugin.filter(pod, cluster):
            yield Rejection(cluster.nodes.present & rejection.nodes, rejection.reason, _ANYTHING)


def refused_by_extenders(pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
    """Nodes that an extender has refused, or has not been asked about."""
    result = cluster.extender_results.by_pod.get(pod.uid)
    if result is None:
        return
    by_reason: dict[str, list[str]] = {}
    for name, reason in result.refusals.items():
        by_reason.setdefault(reason, []).append(name)
    for reason, names in by_reason.items():
        refused = node_matching.named(cluster.nodes, names)
        yield Rejection(refused, reason, RequeueOn.OUTSIDE, has_own_subject=True)
    unasked = ~node_matching.named(cluster.nodes, result.asked)
    yield Rejection(unasked, "node(s) had not been shown to the extenders", RequeueOn.OUTSIDE)
