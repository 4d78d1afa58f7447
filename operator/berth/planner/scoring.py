"""Chooses among the feasible nodes: samples them, scores the sample, and breaks ties at random."""

from collections.abc import Iterator
from itertools import zip_longest
from random import Random

import numpy as np

from berth.allocators.devices.allocator import devices_of
from berth.cluster.indexes.rows import Indices, Mask
from berth.cluster.nodes import Nodes
from berth.cluster.state import Cluster
from berth.cluster.utilization import Utilization
from berth.model.node import REGION, ZONE, Node
from berth.model.pod import Pod
from berth.model.policy import Scoring
from berth.model.quantity import PODS
from berth.scores import SCORES
from berth.scores.contest import MAX_SCORE, Contest, Points

# kube-scheduler's floors: a smaller sample saves little and chooses badly.
_MIN_NODES = 100
_MIN_ADAPTIVE_PERCENTAGE = 5


class Sampler:
    """Applies percentageOfNodesToScore, rotating so that successive pods see different nodes."""

    def __init__(self) -> None:
        self._start = 0

    def candidates(self, nodes: Nodes, feasible: Mask, percentage: int) -> Indices:
        percentage = percentage or max(_MIN_ADAPTIVE_PERCENTAGE, 50 - len(nodes) // 125)
        wanted = max(_MIN_NODES, len(nodes) * percentage // 100)
        if wanted >= len(nodes):
            order = nodes.in_name_order
            return order if np.count_nonzero(feasible) == len(order) else order[feasible[order]]
        twice = nodes.remembered("zone order", lambda: np.tile(_zone_order(nodes), 2))
        start = self._start % len(nodes)
        # Where most nodes are feasible, the first few suffice.
        for length in (min(2 * wanted, len(nodes)), len(nodes)):
            order = twice[start : start + length]
            if len(positions := feasible[order].nonzero()[0]) > wanted:
                self._start = (start + int(positions[wanted])) % len(nodes)
                break
        return order[positions[:wanted]]


def _zone_order(nodes: Nodes) -> Indices:
    """Returns the nodes' rows, taking one from each zone in turn."""
    zones: dict[tuple[str, str], list[str]] = {}
    for name in sorted(nodes.by_name):
        zones.setdefault(_zone(nodes.by_name[name]), []).append(name)
    return nodes.rows_of([name for turn in zip_longest(*zones.values()) for name in turn if name])


def _zone(node: Node) -> tuple[str, str]:
    labels = node.labels
    return (
        labels.get("failure-domain.beta.kubernetes.io/region", labels.get(REGION, "")),
        labels.get("failure-domain.beta.kubernetes.io/zone", labels.get(ZONE, "")),
    )


class NodeScorer:
    """Picks the feasible node with the highest score, avoiding troubled nodes if it can."""

    def __init__(self, cluster: Cluster, random: Random, utilization: Utilization) -> None:
        self._utilization = utilization
        self._cluster = cluster
        self._random = random
        self._sampler = Sampler()

    def best(self, pod: Pod, feasible: Mask, scoring: Scoring) -> str:
        cluster = self._cluster
        feasible = cluster.rejections.avoiding(feasible)
        if pod.has_device_claims:
            feasible = devices_of(cluster).preferred(pod, feasible)
        if cluster.policies.rebalancing:
            feasible = self._utilization.without_overloaded(pod, feasible)
        rows = self._sampler.candidates(cluster.nodes, feasible, scoring.percentage)
        if len(rows) > 1:
            parts = weighted_scores(Contest(pod, cluster, rows, scoring))
            # A score that is the same for all nodes cannot change their order.
            if telling := [part for _, part in parts if isinstance(part, np.ndarray) and part.ndim]:
                scores = sum(telling[1:], telling[0])
                rows = rows[scores == scores.max()]
        return cluster.rows.names[int(rows[self._random.randrange(len(rows))])]


def tightest(pod: Pod, feasible: Mask, cluster: Cluster) -> str:
    """Returns the feasible node on which the pod leaves the least unused."""
    unused = sum(cluster.free(k) / float(amount) for k, amount in pod.demand.charged if k != PODS)
    rows = cluster.nodes.in_name_order
    return cluster.rows.names[int(rows[np.where(feasible, unused, np.inf)[rows].argmin()])]


def weighted_scores(contest: Contest) -> Iterator[tuple[str, Points]]:
    """Yields the name and the weighted scores of each rule, each plugin and the extenders."""
    for name, weight in contest.scoring.weights:
        scores = SCORES[name](contest)
        yield name, scores if weight == 1 else weight * scores
    for plugin in contest.scoring.plugins:
        scores = plugin.score(contest) if plugin.score else 0.0
        yield plugin.name, plugin.weight * np.nan_to_num(np.clip(scores, 0, MAX_SCORE))
    if result := contest.cluster.extender_results.by_pod.get(contest.pod.uid):
        names = contest.cluster.rows.names
        yield "extenders", np.array([result.points.get(names[row], 0.0) for row in contest.rows])
