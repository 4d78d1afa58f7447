from functools import partial

import numpy as np

from berth.cluster.indexes.caches import Selection
from berth.cluster.indexes.rows import Vector
from berth.cluster.state import Cluster
from berth.model.policy import Scoring
from berth.model.quantity import CPU, EPHEMERAL_STORAGE, MEMORY
from berth.model.requests import Amounts
from berth.scores.contest import MAX_SCORE, Contest, Points
from berth.scores.fragmentation import least_fragmented


def allocation(contest: Contest) -> Points:
    """Prefers the emptiest, fullest or least fragmented nodes, by the policy's strategy."""
    pod, cluster, rows, scoring = contest
    if scoring.strategy == "LeastFragmented":
        return least_fragmented(contest)
    asked = pod.demand.scored + pod.demand.devices
    key = scoring.strategy, scoring.resources, asked
    return cluster.score_cache.get(key, partial(_mean_share, asked, scoring, cluster)).take(rows)


def _mean_share(requests: Amounts, scoring: Scoring, cluster: Cluster, at: Selection) -> Vector:
    asked = dict(requests)
    scores = cluster.nodes.present[at] * 0.0
    weights: Points = 0.0
    for resource, weight in scoring.resources:
        # Spare GPUs should not draw a pod that needs none.
        if resource not in asked and resource not in (CPU, MEMORY, EPHEMERAL_STORAGE):
            continue
        counter = cluster.non_zero if resource in (CPU, MEMORY) else cluster.requested
        size = cluster.nodes.allocatable[resource][at]
        used = np.minimum(counter[resource][at] + float(asked.get(resource, 0)), size)
        counted = used if scoring.strategy == "MostAllocated" else size - used
        scores += weight * np.floor(counted * MAX_SCORE / np.maximum(size, 1.0))
        weights += np.sign(size) * weight
    mean: Vector = np.floor(scores / np.maximum(weights, 1.0))
    return mean
