import numpy as np

from berth.cluster.arrays import Vector
from berth.scores.contest import MAX_POINTS, Contest, Points


def preferred_neighbours(contest: Contest) -> Points:
    """Prefers domains with pods that the pod likes or that like it, and shuns the opposite."""
    pod, cluster, rows, _ = contest
    terms = [(term, cluster.census[term.query]) for term in pod.neighbour_rules.preferred]
    terms += cluster.sways.about(pod.identity, cluster.namespace_labels(pod))
    if not terms:
        return 0.0
    by_key: dict[str, Vector] = {}
    for term, pods in terms:
        by_key[term.topology_key] = by_key.get(term.topology_key, 0.0) + term.weight * pods
    pull = np.zeros(len(rows))
    for key, weights in by_key.items():
        pull += cluster.nodes.label(key).in_own_domain(weights)[rows]
    lowest, highest = pull.min(), pull.max()
    if lowest == highest:
        return 0.0
    points: Vector = np.floor(MAX_POINTS * ((pull - lowest) / (highest - lowest)))
    return points
