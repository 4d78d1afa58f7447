"""Finds the node where room for a pod costs least, trying the nodes with the lowest bound first."""

import heapq

from berth.cluster.indexes.rows import Mask
from berth.cluster.state import Cluster
from berth.filters.rejection import Rejection, Shortfall
from berth.model.pod import Pod
from berth.planner.feasibility import filters_for, fits_on, prefilter
from berth.planner.preemption.lower_bounds import Bound, lower_bounds
from berth.planner.preemption.on_node import Candidate, choose_on
from berth.planner.preemption.victim_policy import VictimPolicy

# kube-scheduler looks at this many too, but picks them at random.
_MAX_NODES = 100
# Nodes that can at best tie are still worth a look, for the start times of their victims.
_TIED_NODES = 12


class VictimSearch:
    """A search for victims that serves pods of one shape in turn, with the bounds of the first."""

    def __init__(
        self, policy: VictimPolicy, outside: Rejection | None = None, *, pods: int = 1
    ) -> None:
        self._policy = policy
        self._outside = outside
        self._max_nodes = max(_MAX_NODES // pods, 3)
        self._tied_nodes = _TIED_NODES // pods
        self._bounds: list[Bound] | None = None

    def choose(self, pod: Pod) -> Candidate | None:
        shortfalls, open_nodes = shortfalls_of(pod, self._policy.cluster, self._outside)
        if not open_nodes.any():
            return None
        if self._bounds is None:
            self._bounds = lower_bounds(shortfalls, open_nodes, self._policy)
            heapq.heapify(self._bounds)
        best, seen = None, list[Bound]()
        while self._bounds and not (best and self._is_settled(best, self._bounds[0], len(seen))):
            self._policy.cluster.pacer.checkpoint()
            bound = heapq.heappop(self._bounds)
            row = int(bound[-1])
            if open_nodes[row] and (candidate := choose_on(row, shortfalls, self._policy, bound)):
                seen.append((*candidate.victims.cost[:-1], row))
                if not (best and best.victims.cost <= candidate.victims.cost) and self._works(
                    pod, candidate
                ):
                    best = candidate
        for bound in seen:
            heapq.heappush(self._bounds, bound)
        return best

    def _is_settled(self, best: Candidate, next_bound: Bound, seen: int) -> bool:
        cost, least = best.victims.cost[:-1], next_bound[:-1]
        if cost <= least:
            return cost < least or seen >= self._tied_nodes
        return seen >= self._max_nodes and cost[:2] <= least[:2]

    def _works(self, pod: Pod, candidate: Candidate) -> bool:
        """Whether the pod fits once the victims are gone.

        Only with affinity, spread or claims can removing pods do other than the shortfalls say.
        """
        if not (pod.neighbour_rules.affinity or pod.neighbour_rules.hard_spread or pod.claims):
            return True
        with self._policy.cluster.trial() as trial:
            trial.remove(candidate.gone)
            return fits_on(pod.on(candidate.node), self._policy.cluster)


def shortfalls_of(
    pod: Pod, cluster: Cluster, outside: Rejection | None
) -> tuple[list[Shortfall], Mask]:
    """Returns the shortfalls that removing pods can lift, and the nodes with no other rejection."""
    shortfalls, open_nodes = [], cluster.nodes.present & (prefilter(pod, cluster) is None)
    rejections = [
        rejection for rule in filters_for(pod, cluster) for rejection in rule(pod, cluster)
    ]
    for rejection in filter(None, [outside, *rejections]):
        if rejection.shortfall:
            shortfalls.append(rejection.shortfall)
        else:
            open_nodes &= ~rejection.nodes
    for resource, amount in pod.demand.requests:
        open_nodes &= cluster.nodes.allocatable[resource] >= float(amount)
    return shortfalls, open_nodes
