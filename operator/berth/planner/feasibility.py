"""Runs the filters, and says in kube-scheduler's words why no node passed."""

from collections import Counter
from itertools import chain
from typing import NamedTuple

import numpy as np

from berth.cluster.arrays import Mask
from berth.cluster.state import Cluster
from berth.filters import CROWDING_FILTERS, FILTERS, NODE_FILTERS, Filter
from berth.filters.rejection import Obstacle, Rejection
from berth.filters.volume_claims import unusable_claim
from berth.model.pod import Pod

UNSCHEDULABLE = "Unschedulable"


class NoFit(NamedTuple):
    message: str
    obstacles: Obstacle = Obstacle.NONE
    reason: str = UNSCHEDULABLE
    """Autoscalers add nodes for pods with the reason Unschedulable, and for no others."""
    scarcest: tuple[str, ...] = ()
    """The resources that the most nodes lack."""

    def adding(self, sentence: str, obstacles: Obstacle = Obstacle.NONE) -> "NoFit":
        message = f"{self.message} {sentence}".rstrip()
        return self._replace(message=message, obstacles=self.obstacles | obstacles)


def feasible_nodes(pod: Pod, cluster: Cluster, outside: Rejection | None = None) -> Mask | NoFit:
    if refused := refusal(pod, cluster):
        return refused
    verdicts = [list(rule(pod, cluster)) for rule in FILTERS]
    if outside:
        verdicts.insert(0, [outside])
    rejected = ~cluster.nodes.present
    for rejections in verdicts:
        for rejection in rejections:
            rejected |= rejection.nodes
    return _diagnose(verdicts, cluster) if rejected.all() else ~rejected


def fits_on(pod: Pod, cluster: Cluster, outside: Rejection | None = None) -> bool:
    """Whether the pod passes the filters on the node that it names."""
    if refusal(pod, cluster) or pod.node_name not in cluster.nodes.by_name:
        return False
    row = cluster.rows.by_name[pod.node_name]
    rejections = chain([outside] if outside else [], *(rule(pod, cluster) for rule in FILTERS))
    return not any(rejection.nodes[row] for rejection in rejections)


def admitting(pod: Pod, cluster: Cluster) -> Mask:
    """The nodes that might take the pod, whatever else runs there."""
    return _passing(pod, cluster, NODE_FILTERS)


def not_crowded_out(pod: Pod, cluster: Cluster) -> Mask:
    """The nodes that might take the pod now, or once other pods have come."""
    return _passing(pod, cluster, NODE_FILTERS + CROWDING_FILTERS)


def _passing(pod: Pod, cluster: Cluster, rules: tuple[Filter, ...]) -> Mask:
    passing = cluster.nodes.present & (refusal(pod, cluster) is None)
    for rule in rules:
        for rejection in rule(pod, cluster):
            passing &= ~rejection.nodes
    return passing


def refusal(pod: Pod, cluster: Cluster) -> NoFit | None:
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
    if pod.claims and (fault := unusable_claim(pod, cluster.storage)):
        return NoFit(_unavailable(cluster, fault))
    return None


def _diagnose(verdicts: list[list[Rejection]], cluster: Cluster) -> NoFit:
    remaining = cluster.nodes.present
    counts: Counter[str] = Counter()
    obstacles = Obstacle.NONE
    lacking: Counter[str] = Counter()
    for rejections in verdicts:
        by_reason: dict[str, Mask] = {}
        for nodes, reason, obstacle, relief in rejections:
            if (hit := nodes & remaining).any():
                by_reason[reason] = hit | by_reason.get(reason, False)
                obstacles |= obstacle
                if relief and relief.resource:
                    lacking[relief.resource] = int(np.count_nonzero(hit))
        for reason, nodes in by_reason.items():
            counts[reason] += int(np.count_nonzero(nodes))
            remaining = remaining & ~nodes
    # Sorted as text, as kube-scheduler does: "10 ..." comes before "2 ...".
    histogram = ", ".join(sorted(f"{count} {reason}" for reason, count in counts.items()))
    scarcest = tuple(name for name, count in lacking.items() if count == max(lacking.values()))
    return NoFit(_unavailable(cluster, histogram), obstacles, scarcest=scarcest)


def _unavailable(cluster: Cluster, causes: str) -> str:
    return f"0/{len(cluster.nodes)} nodes are available: {causes}."
