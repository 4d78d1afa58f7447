import numpy as np

from berth.cluster.indexes.rows import Vector
from berth.scores.contest import MAX_SCORE, Contest, Points

_MIB = 2**20
# kube-scheduler's bounds: a smaller pull is not worth steering for, a larger one counts no more.
_MIN_BYTES = 23 * _MIB
_MAX_BYTES_PER_CONTAINER = 1000 * _MIB


def image_locality(contest: Contest) -> Points:
    """Prefers nodes that have the pod's images. Rare images count less, or pods would pile up."""
    nodes, images = contest.cluster.nodes, contest.pod.demand.images
    pulled = [image for image in images if image in nodes.images]
    if not pulled:
        return 0.0
    saved = np.zeros(len(nodes.rows))
    for image in pulled:
        share = len(nodes.images.amounts[image]) / len(nodes)
        saved += nodes.images[image] * float(int(nodes.image_sizes[image] * share))
    max_bytes = _MAX_BYTES_PER_CONTAINER * len(images)
    clamped = np.clip(saved[contest.rows], _MIN_BYTES, max_bytes)
    scores: Vector = np.floor(MAX_SCORE * (clamped - _MIN_BYTES) / (max_bytes - _MIN_BYTES))
    return scores
