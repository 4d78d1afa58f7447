"""The LeastFragmented strategy, which avoids stranding devices such as GPUs.

It follows Weng et al., "Beware of Fragmentation" (USENIX ATC 2023), for whole devices. A shape is
one set of requests that pods in the cluster have.
"""

import heapq

import numpy as np

from berth.cluster.indexes.rows import Vector
from berth.model.quantity import PODS, is_extended
from berth.model.requests import Amounts
from berth.scores.contest import MAX_SCORE, Contest, Points

_MAX_SHAPES = 24


def least_fragmented(contest: Contest) -> Points:
    """Prefers the node where the pod least reduces the devices that typical pods could use."""
    loss = np.zeros(len(contest.rows))
    for device, weight in contest.scoring.resources:
        if is_extended(device):
            loss += weight * _loss(contest, device)
    lowest, highest = loss.min(), loss.max()
    if lowest == highest:
        return 0.0
    scores: Vector = np.floor(MAX_SCORE * (highest - loss) / (highest - lowest))
    return scores


def _loss(contest: Contest, device: str) -> Vector:
    """Returns how much the pod would reduce each node's usable devices, weighted by shape."""
    pod, cluster, rows, _ = contest
    typical = _typical_shapes(contest, device)
    has_any = np.flatnonzero(cluster.free(device)[rows] > 0)
    loss = np.zeros(len(rows))
    if not typical or not len(has_any):
        return loss
    names = sorted({name for shape, _ in typical for name, _ in shape} - {PODS})
    asks = np.array([[dict(shape).get(name, 0) for shape, _ in typical] for name in names], float)
    free = np.array([cluster.free(name)[rows[has_any]] for name in names])
    taken = np.array([[float(pod.demand.takes(name))] for name in names])
    worth = np.array([total for _, total in typical], float)
    loss[has_any] = worth @ (_copies(free, asks) - _copies(free - taken, asks))
    return loss


def _copies(free: Vector, asks: Vector) -> Vector:
    """Returns how many pods of each shape fit on each node. Both inputs have a row per resource."""
    with np.errstate(divide="ignore", invalid="ignore"):
        copies: Vector = np.floor(np.fmin.reduce(free.clip(0)[:, None, :] / asks[:, :, None]))
    return copies


def _typical_shapes(contest: Contest, device: str) -> list[tuple[Amounts, int]]:
    """Returns the shapes that ask for the most of the device, each with its pods' total."""
    totals = contest.cluster.request_counts.totals.get(device)
    largest = (
        heapq.nlargest(_MAX_SHAPES, zip(totals.values(), totals, strict=True)) if totals else []
    )
    # A shape fits nowhere if no node has one of its resources, and each resource costs an array.
    offered = contest.cluster.nodes.allocatable
    return [(shape, total) for total, shape in largest if all(k in offered for k, _ in shape)]
