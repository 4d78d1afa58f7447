"""Tells from a pod's rules alone whether it is meant for a pool, which may have no nodes yet."""

from collections.abc import Iterator

from berth.cluster.state import Cluster
from berth.model.pod import Pod
from berth.model.queue import NodeLabels
from berth.model.selectors import Selector


def must_have(pod: Pod, labels: NodeLabels, cluster: Cluster) -> bool:
    """Whether every node that the pod could ever use has these labels."""
    return all(
        any(r.key == key and r.operator == "In" and r.values == {value} for r in each.requirements)
        for each in _alternatives(pod, cluster)
        for key, value in labels
    )


def may_have(pod: Pod, labels: NodeLabels, cluster: Cluster) -> bool:
    """Whether a node with these labels, and any others, could suit the pod."""
    values = dict(labels)
    return any(
        all(r.accepts(values[r.key]) for r in each.requirements if r.key in values)
        for each in _alternatives(pod, cluster)
    )


def _alternatives(pod: Pod, cluster: Cluster) -> Iterator[Selector]:
    always = pod.node_rules.selector
    for pool in cluster.policies.effective(pod.identity).pools:
        always &= pool.nodes
    yield from [always & term.labels for term in pod.node_rules.required or ()] or [always]
