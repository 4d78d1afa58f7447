"""Runs the filters, and says in kube-scheduler's words why no node passed."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from berth.cluster.arrays import Mask
from berth.cluster.state import Cluster
from berth.filters import FILTERS
from berth.filters.rejection import Obstacle, Rejection
from berth.model.pod import Pod

UNSCHEDULABLE = "Unschedulable"


class NoFit(NamedTuple):
    message: str
    obstacles: Obstacle = Obstacle.NONE
    reason: str = UNSCHEDULABLE
    """Autoscalers add nodes for pods with the reason Unschedulable, and for no others."""


def feasible_nodes(pod: Pod, cluster: Cluster) -> Mask | NoFit:
    if refusal := _refusal(pod, cluster):
        return refusal
    verdicts = [list(rule(pod, cluster)) for rule in FILTERS]
    rejected = ~cluster.nodes.present
    for rejections in verdicts:
        for rejection in rejections:
            rejected |= rejection.nodes
    return _diagnose(verdicts, cluster) if rejected.all() else ~rejected


def _refusal(pod: Pod, cluster: Cluster) -> NoFit | None:
    """A cause that rules out every node at once."""
    if pod.unsupported:
        return NoFit(_unavailable(cluster, pod.unsupported))
    if not cluster.nodes:
        return NoFit("no nodes available to schedule pods")
    if pod.namespace not in cluster.namespaces:
        # Its labels may put the pod under a policy or an anti-affinity term.
        message = f"waiting to see the labels of namespace {pod.namespace}"
        return NoFit(message, reason="WaitingForNamespace")
    if pod.node_rules.named_nodes == frozenset():
        return NoFit(_unavailable(cluster, "pod affinity terms conflict"))
    return None


def _diagnose(verdicts: list[list[Rejection]], cluster: Cluster) -> NoFit:
    remaining = cluster.nodes.present
    counts: Counter[str] = Counter()
    obstacles = Obstacle.NONE
    for rejections in verdicts:
        by_reason: dict[str, Mask] = {}
        for nodes, reason, obstacle in rejections:
            if (hit := nodes & remaining).any():
                by_reason[reason] = hit | by_reason.get(reason, False)
                obstacles |= obstacle
        for reason, nodes in by_reason.items():
            counts[reason] += int(np.count_nonzero(nodes))
            remaining = remaining & ~nodes
    # Sorted as text, as kube-scheduler does: "10 ..." comes before "2 ...".
    histogram = ", ".join(sorted(f"{count} {reason}" for reason, count in counts.items()))
    return NoFit(_unavailable(cluster, histogram), obstacles)


def _unavailable(cluster: Cluster, causes: str) -> str:
    return f"0/{len(cluster.nodes)} nodes are available: {causes}."
