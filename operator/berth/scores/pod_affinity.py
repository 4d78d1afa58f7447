import numpy as np

from berth.cluster.indexes.rows import Vector
from berth.scores.contest import MAX_SCORE, Contest, Points


def preferred_neighbours(contest: Contest) -> Points:
    """Prefers domains by the pod's preferred (anti-)affinity, and by placed pods' terms on it."""
    pod, cluster, rows, _ = contest
    terms = [(term, cluster.selector_counts[term.query]) for term in pod.neighbour_rules.preferred]
    terms += cluster.existing_preferences.about(pod.identity, cluster.namespace_labels(pod))
    if not terms:
        return 0.0
    by_key: dict[str, Vector] = {}
    for term, pods in terms:
        weights, key = float(term.weight) * pods, term.topology_key
        by_key[key] = by_key[key] + weights if key in by_key else weights
    first, *others = (cluster.nodes.label(k).in_own_domain(v).take(rows) for k, v in by_key.items())
    pull = sum(others, first)
    lowest, highest = pull.min(), pull.max()
    if lowest == highest:
        return 0.0
    pull -= lowest
    pull /= highest - lowest
    pull *= MAX_SCORE
    return np.floor(pull, out=pull)
