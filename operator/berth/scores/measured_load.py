import math

import numpy as np

from berth.cluster.indexes.rows import Vector
from berth.model.quantity import CPU, DIRECTIONS, MEMORY
from berth.scores.contest import MAX_SCORE, Contest, Points


def spare_bandwidth(contest: Contest) -> Points:
    """Prefers idle links. One of unknown speed is compared with the busiest feasible node's."""
    pod, cluster, rows, _ = contest
    traffic = np.maximum(*(cluster.unmeasured.expected(each, pod)[rows] for each in DIRECTIONS))
    links = cluster.usage.links[rows]
    busiest = np.nan_to_num(traffic).max(initial=1.0)
    return _scores(traffic / np.where(np.isnan(links), busiest, links))


def spare_usage(contest: Contest) -> Points:
    """Prefers nodes that use little of their CPU and memory."""
    pod, cluster, rows, _ = contest
    cpu, memory = (
        (cluster.unmeasured.expected(each, pod) / cluster.nodes.allocatable[each].clip(1))[
            rows
        ].clip(0, 1)
        for each in (CPU, MEMORY)
    )
    return _scores((np.fmax(cpu, memory) + np.fmin(cpu, memory)) / 2)


def _scores(fullness: Vector) -> Points:
    """Scores emptier nodes higher. One without a sample gets half, or the mean if that is less."""
    scores = np.round(MAX_SCORE * (1 - fullness.clip(0, 1)))
    is_known = ~np.isnan(scores)
    if not is_known.any():
        return 0.0
    neutral = math.floor(min(MAX_SCORE / 2, scores[is_known].mean()))
    return np.where(is_known, scores, neutral)
