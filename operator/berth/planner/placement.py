"""Chooses among the nodes that fit a pod: sample, score, break the tie."""

from random import Random

import numpy as np

from berth.cluster.arrays import Mask, Vector
from berth.cluster.state import Cluster
from berth.model.pod import Pod
from berth.model.policy import Scoring
from berth.planner.sampling import Sampler
from berth.scores import SCORES
from berth.scores.contest import Contest


class Placer:
    def __init__(self, cluster: Cluster, random: Random) -> None:
        self._cluster = cluster
        self._random = random
        self._sampler = Sampler()

    def best(self, pod: Pod, feasible: Mask, scoring: Scoring) -> str:
        cluster = self._cluster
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
