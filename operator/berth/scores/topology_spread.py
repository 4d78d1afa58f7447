import math

import numpy as np

from berth.cluster.indexes.column import ABSENT
from berth.cluster.indexes.rows import Indices, Mask, Vector
from berth.cluster.state import Cluster
from berth.cluster.topology_spread import having_keys, included
from berth.model.affinity import Spread, spread_query
from berth.model.node import HOSTNAME, ZONE
from berth.model.pod import Pod
from berth.scores.contest import MAX_SCORE, Contest, Points


def spreading(contest: Contest) -> Points:
    """Prefers domains with fewer matching pods. Nodes that lack a topology key get nothing."""
    pod, cluster, rows, _ = contest
    rules = pod.neighbour_rules
    if rules.hard_spread or rules.soft_spread:
        spreads, keyed = rules.soft_spread, having_keys(cluster.nodes, rules.soft_spread)
    else:
        spreads, keyed = _default_spreads(pod, cluster), cluster.nodes.present
    if not spreads or not (ranked := keyed[rows]).any():
        return 0.0
    crowding = np.zeros(np.count_nonzero(ranked))
    for spread in spreads:
        crowding += _crowding(spread, keyed & included(pod, cluster, spread), rows[ranked], cluster)
    crowding = np.floor(crowding + 0.5)  # Go rounds halves up; NumPy would round them to even
    least, most = crowding.min(), crowding.max()
    scores = np.zeros(len(rows))
    scores[ranked] = np.floor(MAX_SCORE * (most + least - crowding) / most) if most else MAX_SCORE
    return scores


def _default_spreads(pod: Pod, cluster: Cluster) -> tuple[Spread, ...]:
    siblings = cluster.workloads.siblings(pod)
    if siblings is None:
        return ()
    query = spread_query(pod.namespace, siblings)
    return Spread(query, HOSTNAME, max_skew=3), Spread(query, ZONE, max_skew=5)


def _crowding(spread: Spread, counted: Mask, rows: Indices, cluster: Cluster) -> Vector:
    domains = cluster.nodes.label(spread.topology_key)
    pods = cluster.selector_counts[spread.query]
    if spread.topology_key == HOSTNAME:
        nearby, domain_count = pods[rows], len(rows)
    else:
        # To kube-scheduler, the nodes without the label are in the domain "".
        ids = domains.ids
        if "" in domains.id_of:
            ids = np.where(ids == ABSENT, domains.id_of[""], ids)
        nearby = np.bincount(ids, pods * counted)[ids[rows]].astype(np.float64, copy=False)
        domain_count = int(np.count_nonzero(np.bincount(ids[rows])))
    # The more domains there are, the more one pod weighs.
    crowding: Vector = nearby * math.log(domain_count + 2) + (spread.max_skew - 1)
    return crowding * domains.present[rows]
