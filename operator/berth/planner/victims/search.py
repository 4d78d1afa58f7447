"""Finds the node where room for a pod costs least, trying the nodes with the lowest bound first."""

import heapq

from berth.cluster.arrays import Mask
from berth.cluster.state import Cluster
from berth.filters import FILTERS
from berth.filters.rejection import Rejection, Relief
from berth.model.pod import Pod
from berth.planner.feasibility import fits_on, refusal
from berth.planner.victims.bounds import Bound, lower_bounds
from berth.planner.victims.reprieve import Choice, choose_on
from berth.planner.victims.terms import Terms

# kube-scheduler looks at this many too, but picks them at random.
_MOST_NODES = 100
# Nodes that can at best tie are still worth a look, for the start times of their victims.
_TIED_NODES = 12


class VictimSearch:
    """Serves pods of one shape in turn. The bounds are worked out once, for the first."""

    def __init__(self, terms: Terms, outside: Rejection | None = None, *, pods: int = 1) -> None:
        self._terms = terms
        self._outside = outside
        self._most_nodes = max(_MOST_NODES // pods, 3)
        self._tied_nodes = _TIED_NODES // pods
        self._bounds: list[Bound] | None = None

    def choose(self, pod: Pod) -> Choice | None:
        reliefs, open_nodes = obstacles(pod, self._terms.cluster, self._outside)
        if not open_nodes.any():
            return None
        if self._bounds is None:
            self._bounds = lower_bounds(reliefs, open_nodes, self._terms)
            heapq.heapify(self._bounds)
        best, seen = None, list[Bound]()
        while self._bounds and not (best and self._is_settled(best, self._bounds[0], len(seen))):
            bound = heapq.heappop(self._bounds)
            row = int(bound[-1])
            if open_nodes[row] and (choice := choose_on(row, reliefs, self._terms, bound)):
                seen.append((*choice.toll.cost[:-1], row))
                if not (best and best.toll.cost <= choice.toll.cost) and self._works(pod, choice):
                    best = choice
        for bound in seen:
            heapq.heappush(self._bounds, bound)
        return best

    def _is_settled(self, best: Choice, next_bound: Bound, seen: int) -> bool:
        cost, least = best.toll.cost[:-1], next_bound[:-1]
        if cost <= least:
            return cost < least or seen >= self._tied_nodes
        return seen >= self._most_nodes and cost[0] <= least[0]

    def _works(self, pod: Pod, choice: Choice) -> bool:
        """Only for these can removing pods do other than their reliefs say."""
        if not (pod.neighbour_rules.affinity or pod.neighbour_rules.hard_spread or pod.claims):
            return True
        with self._terms.cluster.trial() as trial:
            trial.remove(choice.gone)
            return fits_on(pod.on(choice.node), self._terms.cluster)


def obstacles(pod: Pod, cluster: Cluster, outside: Rejection | None) -> tuple[list[Relief], Mask]:
    """What removing pods can lift, and the nodes that have no other obstacle."""
    reliefs, open_nodes = [], cluster.nodes.present & (refusal(pod, cluster) is None)
    rejections = [rejection for rule in FILTERS for rejection in rule(pod, cluster)]
    for rejection in filter(None, [outside, *rejections]):
        if rejection.relief:
            reliefs.append(rejection.relief)
        else:
            open_nodes &= ~rejection.nodes
    for resource, amount in pod.demand.requests:
        open_nodes &= cluster.nodes.allocatable[resource] >= float(amount)
    return reliefs, open_nodes
