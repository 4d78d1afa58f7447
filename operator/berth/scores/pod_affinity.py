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
        weights, key = float(term.weight) * pods, term.topology_key
        by_key[key] = by_key[key] + weights if key in by_key else weights
    first, *others = (cluster.nodes.label(k).in_own_domain(v)[rows] for k, v in by_key.items())
    pull = sum(others, first)
    lowest, highest = pull.min(), pull.max()
    if lowest == highest:
        return 0.0
    pull -= lowest
    pull /= highest - lowest
    pull *= MAX_POINTS
    return np.floor(pull, out=pull)
