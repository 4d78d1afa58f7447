"""Chooses among the nodes that fit a pod: sample, score, break the tie."""

from collections.abc import Iterator
from random import Random

import numpy as np

from berth.cluster.arrays import Mask
from berth.cluster.state import Cluster
from berth.model.pod import Pod
from berth.model.policy import Scoring
from berth.model.quantity import PODS
from berth.planner.rebalance.pressure import Pressure
from berth.planner.sampling import Sampler
from berth.scores import SCORES
from berth.scores.contest import MAX_POINTS, Contest, Points


class Placer:
    def __init__(self, cluster: Cluster, random: Random, pressure: Pressure) -> None:
        self._pressure = pressure
        self._cluster = cluster
        self._random = random
        self._sampler = Sampler()

    def best(self, pod: Pod, feasible: Mask, scoring: Scoring) -> str:
        cluster = self._cluster
        if cluster.policies.rebalancing:
            feasible = self._pressure.calmer(pod, feasible)
        rows = self._sampler.contenders(cluster.nodes, feasible, scoring.percentage)
        if len(rows) > 1:
            parts = weighted_points(Contest(pod, cluster, rows, scoring))
            # What is the same for all changes no rank.
            if telling := [part for _, part in parts if isinstance(part, np.ndarray) and part.ndim]:
                points = sum(telling[1:], telling[0])
                rows = rows[points == points.max()]
        return cluster.rows.names[int(rows[self._random.randrange(len(rows))])]


def tightest(pod: Pod, feasible: Mask, cluster: Cluster) -> str:
    """The node on which the pod leaves the least unused."""
    unused = sum(cluster.free(k) / float(amount) for k, amount in pod.demand.requests if k != PODS)
    rows = cluster.nodes.in_name_order
    return cluster.rows.names[int(rows[np.where(feasible, unused, np.inf)[rows].argmin()])]


def weighted_points(contest: Contest) -> Iterator[tuple[str, Points]]:
    """By rule."""
    for name, weight in contest.scoring.weights:
        points = SCORES[name](contest)
        yield name, points if weight == 1 else weight * points
    for plugin in contest.scoring.plugins:
        points = plugin.score(contest) if plugin.score else 0.0
        yield plugin.name, plugin.weight * np.nan_to_num(np.clip(points, 0, MAX_POINTS))
    if opinion := contest.cluster.opinions.by_pod.get(contest.pod.uid):
        names = contest.cluster.rows.names
        yield "extenders", np.array([opinion.points.get(names[row], 0.0) for row in contest.rows])
