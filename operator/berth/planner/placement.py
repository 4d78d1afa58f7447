"""Chooses one pod's node: filter, sample, score, break the tie."""

from random import Random

import numpy as np

from berth.cluster.arrays import Vector
from berth.cluster.state import Cluster
from berth.model.pod import Pod
from berth.planner.feasibility import NoFit, feasible_nodes
from berth.planner.sampling import Sampler
from berth.scores import SCORES
from berth.scores.contest import Contest


class Placer:
    def __init__(self, cluster: Cluster, random: Random) -> None:
        self._cluster = cluster
        self._random = random
        self._sampler = Sampler()

    def choose(self, pod: Pod) -> str | NoFit:
        cluster = self._cluster
        feasible = feasible_nodes(pod, cluster)
        if isinstance(feasible, NoFit):
            return feasible
        scoring = cluster.policies.treatment(pod.identity).scoring
        rows = self._sampler.contenders(cluster.nodes, feasible, scoring.percentage)
        if len(rows) > 1:
            points = total_points(Contest(pod, cluster, rows, scoring))
            rows = rows[points == points.max()]
        return cluster.rows.names[int(rows[self._random.randrange(len(rows))])]


def total_points(contest: Contest) -> Vector:
    total = np.zeros(len(contest.rows))
    for name, weight in contest.scoring.weights:
        total += weight * SCORES[name](contest)
    return total
