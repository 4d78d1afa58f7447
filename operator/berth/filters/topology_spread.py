from collections.abc import Iterator

import numpy as np

from berth.cluster.arrays import Mask
from berth.cluster.spreading import having_keys, included
from berth.cluster.state import Cluster
from berth.filters.rejection import Obstacle, Rejection
from berth.model.neighbour_rules import Spread
from berth.model.pod import Pod

_REASON = "node(s) didn't match pod topology spread constraints"


def unmet_topology_spread(pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
    """Nodes that lack a topology key, or whose domain would get too far ahead of the emptiest."""
    spreads = pod.neighbour_rules.hard_spread
    if not spreads:
        return
    keyed = having_keys(cluster.nodes, spreads)
    undecided = cluster.nodes.present  # a node reports only the first constraint that it fails
    for spread in spreads:
        has_key = cluster.nodes.label(spread.topology_key).present
        skewed = has_key & _too_full(spread, keyed & included(pod, cluster, spread), cluster)
        yield Rejection(undecided & ~has_key, f"{_REASON} (missing required label)")
        yield Rejection(undecided & skewed, _REASON, Obstacle.OWN_RULES)
        undecided = undecided & has_key & ~skewed


def _too_full(spread: Spread, counted: Mask, cluster: Cluster) -> Mask:
    domains = cluster.nodes.label(spread.topology_key)
    pods = domains.totals(cluster.census[spread.query] * counted)
    eligible = np.zeros(len(pods), np.bool_)
    eligible[domains.ids[counted]] = True
    fewest = pods[eligible].min() if np.count_nonzero(eligible) >= spread.min_domains else 0
    too_full: Mask = pods + spread.counts_itself - fewest > spread.max_skew
    return too_full[domains.ids]
