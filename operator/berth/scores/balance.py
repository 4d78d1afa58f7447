import numpy as np

from berth.cluster.arrays import Vector
from berth.model.quantity import CPU, MEMORY
from berth.scores.contest import MAX_POINTS, Contest, Points


def balance(contest: Contest) -> Points:
    """Prefers nodes whose CPU and memory would be equally full."""
    pod, cluster, rows, _ = contest
    asked = dict(pod.demand.requests)
    if CPU not in asked and MEMORY not in asked:
        return 0.0
    sizes = cluster.nodes.allocatable

    def fullness(resource: str) -> Vector:
        used = cluster.requested[resource] + float(asked.get(resource, 0))
        return np.minimum(used / np.maximum(sizes[resource], 1.0), 1.0)

    has_both = (sizes[CPU] > 0) & (sizes[MEMORY] > 0)
    deviation = np.abs(fullness(CPU) - fullness(MEMORY)) / 2 * has_both
    points: Vector = np.floor((1 - deviation) * MAX_POINTS)
    return points[rows]
