"""Which moves may be under way together. Each answer reads after a number of pods."""

from collections import Counter
from collections.abc import Iterable, Sequence

from berth.cluster.state import Cluster
from berth.model.pod import Pod
from berth.model.query import PodQuery
from berth.model.rebalancing import Limits
from berth.planner.rebalance.flights import Flights
from berth.planner.rebalance.protection import Protection
from berth.planner.rebalance.survey import Survey


class Quota:
    def __init__(
        self,
        cluster: Cluster,
        limits: Limits,
        flights: Flights,
        protection: Protection,
        survey: Survey,
    ) -> None:
        self._cluster = cluster
        self._limits = limits
        self._flights = flights
        self._protection = protection
        self._survey = survey
        self.planned: list[Pod] = []
        self._watched: dict[str, set[PodQuery]] = {}

    @property
    def remaining(self) -> int:
        return min(self._limits.per_cycle, self._flights.vacancies) - len(self.planned)

    def objection(self, pods: Sequence[Pod]) -> str:
        """To moving these, on top of those planned and those in flight."""
        limits, in_cycle = self._limits, [*self.planned, *pods]
        flying = [flight.stand_in for flight in self._flights]
        if len(pods) > self.remaining:
            is_full = len(in_cycle) <= limits.per_cycle
            return "for which the status has no room" if is_full else "over limits.perCycle"
        if _most(pod.node_name for pod in in_cycle) > limits.per_node:
            return "over limits.perNode"
        if _most(pod.namespace for pod in in_cycle) > limits.per_namespace:
            return "over limits.perNamespace"
        owners = {pod.owner_uid for pod in pods}
        of_owners = (pod.owner_uid for pod in in_cycle + flying if pod.owner_uid in owners)
        if _most(of_owners) > limits.per_workload:
            return "over limits.perWorkload"
        for _, budget in self._protection.allowances.violations(in_cycle):
            return f"protected by {budget}"
        others = self.planned + flying
        for pod in pods:
            if any(self._depend(pod, other) for other in others):
                return "waiting for the move of a pod that shares a rule or a gang"
            others.append(pod)
        return ""

    def _depend(self, one: Pod, other: Pod) -> bool:
        """Replacements come in any order, so one's destination must not rest on the other's."""
        if one.group and one.group == other.group:
            return True
        matcher = self._cluster.matcher
        return any(
            matcher(query)(watched)
            for watcher, watched in ((one, other), (other, one))
            for query in self._queries_of(watcher)
        )

    def _queries_of(self, pod: Pod) -> set[PodQuery]:
        if pod.uid not in self._watched:
            rules = pod.neighbour_rules
            own = [each.query for each in rules.affinity] + [s.query for s in rules.hard_spread]
            counting = (rule.spread.query for rule in self._survey.spreads_counting(pod))
            self._watched[pod.uid] = {*own, *counting}
        return self._watched[pod.uid]


def _most(keys: Iterable[str]) -> int:
    return max(Counter(keys).values(), default=0)
