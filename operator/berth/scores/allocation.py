import numpy as np

from berth.cluster.arrays import Vector
from berth.model.quantity import CPU, EPHEMERAL_STORAGE, MEMORY
from berth.scores.contest import MAX_POINTS, Contest, Points
from berth.scores.fragmentation import least_fragmented


def allocation(contest: Contest) -> Points:
    """Prefers the emptiest nodes, or what another strategy does."""
    pod, cluster, rows, scoring = contest
    if scoring.strategy == "LeastFragmented":
        return least_fragmented(contest)
    asked = dict(pod.demand.scored)
    points, weights = np.zeros(len(cluster.rows)), np.zeros(len(cluster.rows))
    for resource, weight in scoring.resources:
        # Spare GPUs should not draw a pod that needs none.
        if resource not in asked and resource not in (CPU, MEMORY, EPHEMERAL_STORAGE):
            continue
        ledger = cluster.padded if resource in (CPU, MEMORY) else cluster.requested
        size = cluster.nodes.allocatable[resource]
        used = np.minimum(ledger[resource] + float(asked.get(resource, 0)), size)
        counted = used if scoring.strategy == "MostAllocated" else size - used
        points += weight * np.floor(counted * MAX_POINTS / np.maximum(size, 1.0))
        weights += float(weight) * (size > 0)
    mean: Vector = np.floor(points / np.maximum(weights, 1.0))
    return mean[rows]
