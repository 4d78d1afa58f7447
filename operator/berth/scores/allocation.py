from functools import partial

import numpy as np

from berth.cluster.arrays import Vector
from berth.cluster.per_node import Selection
from berth.cluster.state import Cluster
from berth.model.demand import Amounts
from berth.model.policy import Scoring
from berth.model.quantity import CPU, EPHEMERAL_STORAGE, MEMORY
from berth.scores.contest import MAX_POINTS, Contest, Points
from berth.scores.fragmentation import least_fragmented


def allocation(contest: Contest) -> Points:
    """Prefers the emptiest nodes, or what another strategy does."""
    pod, cluster, rows, scoring = contest
    if scoring.strategy == "LeastFragmented":
        return least_fragmented(contest)
    asked = pod.demand.scored
    key = scoring.strategy, scoring.resources, asked
    return cluster.per_node.get(key, partial(_mean_share, asked, scoring, cluster))[rows]


def _mean_share(requests: Amounts, scoring: Scoring, cluster: Cluster, at: Selection) -> Vector:
    asked = dict(requests)
    points = cluster.nodes.present[at] * 0.0
    weights: Points = 0.0
    for resource, weight in scoring.resources:
        # Spare GPUs should not draw a pod that needs none.
        if resource not in asked and resource not in (CPU, MEMORY, EPHEMERAL_STORAGE):
            continue
        ledger = cluster.padded if resource in (CPU, MEMORY) else cluster.requested
        size = cluster.nodes.allocatable[resource][at]
        used = np.minimum(ledger[resource][at] + float(asked.get(resource, 0)), size)
        counted = used if scoring.strategy == "MostAllocated" else size - used
        points += weight * np.floor(counted * MAX_POINTS / np.maximum(size, 1.0))
        weights += np.sign(size) * weight
    mean: Vector = np.floor(points / np.maximum(weights, 1.0))
    return mean
