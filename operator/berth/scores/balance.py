import numpy as np

from berth.cluster.indexes.caches import Selection
from berth.cluster.indexes.rows import Vector
from berth.model.quantity import CPU, MEMORY
from berth.scores.contest import MAX_SCORE, Contest, Points


def balance(contest: Contest) -> Points:
    """Prefers nodes whose CPU and memory would be equally full."""
    pod, cluster, rows, _ = contest
    cpu, memory = pod.demand.of(CPU), pod.demand.of(MEMORY)
    if not cpu and not memory:
        return 0.0
    sizes = cluster.nodes.allocatable

    def fullness(resource: str, asked: int, at: Selection) -> Vector:
        used = cluster.requested[resource][at] + float(asked)
        return np.minimum(used / np.maximum(sizes[resource][at], 1.0), 1.0)

    def evenness(at: Selection) -> Vector:
        has_both = (sizes[CPU][at] > 0) & (sizes[MEMORY][at] > 0)
        deviation = abs(fullness(CPU, cpu, at) - fullness(MEMORY, memory, at)) * 0.5 * has_both
        scores: Vector = np.floor((1 - deviation) * MAX_SCORE)
        return scores

    return cluster.score_cache.get(("balance", cpu, memory), evenness).take(rows)
