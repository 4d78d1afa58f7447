import math

import numpy as np

from berth.cluster.arrays import Vector
from berth.model.quantity import CPU, DIRECTIONS, MEMORY
from berth.scores.contest import MAX_POINTS, Contest, Points


def spare_bandwidth(contest: Contest) -> Points:
    """Prefers idle links. One of unknown speed is compared with the busiest contender's."""
    pod, cluster, rows, _ = contest
    traffic = np.maximum(*(cluster.newcomers.expected(each, pod)[rows] for each in DIRECTIONS))
    links = cluster.readings.links[rows]
    busiest = np.nan_to_num(traffic).max(initial=1.0)
    return _points(traffic / np.where(np.isnan(links), busiest, links))


def spare_usage(contest: Contest) -> Points:
    """Prefers nodes that use little of their CPU and memory."""
    pod, cluster, rows, _ = contest
    cpu, memory = (
        (cluster.newcomers.expected(each, pod) / cluster.nodes.allocatable[each].clip(1))[
            rows
        ].clip(0, 1)
        for each in (CPU, MEMORY)
    )
    return _points((np.fmax(cpu, memory) + np.fmin(cpu, memory)) / 2)


def _points(fullness: Vector) -> Points:
    """A node without a figure gets half marks, but never more than the others' mean."""
    points = np.round(MAX_POINTS * (1 - fullness.clip(0, 1)))
    is_known = ~np.isnan(points)
    if not is_known.any():
        return 0.0
    neutral = math.floor(min(MAX_POINTS / 2, points[is_known].mean()))
    return np.where(is_known, points, neutral)
