"""Plans a gang's preemption: clears room in a domain, and chooses the cheapest plan."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from berth.cluster.indexes.rows import Indices, Mask
from berth.cluster.state import Trial
from berth.filters.rejection import Rejection
from berth.model.pod import Pod
from berth.planner.gangs.layout import Gained
from berth.planner.gangs.placement import GangPlacer, layout_in, work_limit
from berth.planner.plan import Plan
from berth.planner.preemption.candidates import VictimSearch
from berth.planner.preemption.for_limit import ways_under_limits
from berth.planner.preemption.on_node import Candidate
from berth.planner.preemption.reprieve import spare
from berth.planner.preemption.victim_policy import FREE, UNTOUCHABLE, Cost, VictimPolicy, Victims

_MAX_PLANS_COMPARED = 16
_MAX_PODS_TO_LIFT = 500
# One pass over this many placed pods takes about as long as one run of the filters.
_PODS_PER_UNIT_OF_WORK = 1000
_VICTIMS_PER_UNIT_OF_WORK = 50
# A sub-group's domain is sought among the least important victims first, in this many steps.
_LEVELS = 4


class PreemptionPlan(NamedTuple):
    """The pods on their nodes, and those that must leave first."""

    placed: list[Pod]
    victims: Victims
    awaited: list[Pod]
    """Pods that are leaving anyway, and whose room is needed too."""

    @property
    def plan(self) -> Plan:
        return Plan(self.placed, self.victims.pods, self.awaited, waits=True)


def clear_for_pod(pod: Pod, policy: VictimPolicy) -> PreemptionPlan | None:
    """Returns the cheapest plan found that makes room for one pod."""
    if (candidate := VictimSearch(policy).choose(pod)) is None:
        return None
    nominee = pod.on(candidate.node)
    if pod.claims:  # the writes for its volumes and devices are rehearsed before anybody is evicted
        with policy.cluster.trial() as trial:
            trial.remove([*candidate.victims.pods, *candidate.awaited])
            nominee = policy.cluster.reserve(nominee)
    return PreemptionPlan([nominee], candidate.victims, candidate.awaited)


def clear_for_gang(placer: GangPlacer, policy: VictimPolicy) -> PreemptionPlan | None:
    """Returns the cheapest plan found, within a bound on work, that makes room for the unit."""
    limit, found = work_limit(placer), list[PreemptionPlan]()
    for node_set in _promising_domains(placer, policy):
        for first, nodes in ways_under_limits(placer, policy, node_set):
            found += _plans(placer, policy, nodes, first)
        if placer.work > limit or len(found) >= _MAX_PLANS_COMPARED:
            break
    return min(found, key=lambda each: each.victims.cost, default=None)


def _promising_domains(placer: GangPlacer, policy: VictimPolicy) -> list[Mask]:
    """Returns the domains that could be cleared, those with the most free room first."""
    placer.work += len(placer.cluster.pods) // _PODS_PER_UNIT_OF_WORK // 10
    return placer.domains(_requests_of(placer, policy.touchable()[0]))


def _requests_of(placer: GangPlacer, slots: Indices) -> Gained:
    """Adds up at once, since the slots of the pod table change."""
    cluster, table = placer.cluster, placer.cluster.table
    resources = {name for shape in placer.shapes for name, _ in shape[0].demand.requests}
    rows, size = table.rows[slots], len(cluster.rows)
    totals = {
        name: np.bincount(rows, table.requests(name)[slots], size).astype(np.float64, copy=False)
        for name in cluster.pacer.paced(resources)
    }
    return totals.__getitem__


class _Evictor:
    """Makes room for members by taking the cheapest victims out of a trial."""

    def __init__(self, placer: GangPlacer, policy: VictimPolicy, trial: Trial, first: Plan) -> None:
        self._placer, self._policy, self._trial, self._first = placer, policy, trial, first
        self._cleared: list[Candidate] = []
        self._outside: Rejection | None = None
        self._searches: dict[int, VictimSearch] = {}
        trial.remove(first.gone)
        policy.take(first.victims)
        self._removable = self._by_level() if placer.partition else []

    @property
    def steps(self) -> int:
        return len(self._cleared)

    def plan(self, placed: list[Pod]) -> Plan:
        victims = [pod for each in self._cleared for pod in each.victims.pods]
        awaited = [pod for each in self._cleared for pod in each.awaited]
        return Plan(placed, [*self._first.victims, *victims], [*self._first.awaited, *awaited])

    def removable(self) -> list[Gained]:
        return self._removable

    def make_room(self, pod: Pod, outside: Rejection) -> str | None:
        placer, shape = self._placer, self._placer.shape_of[pod.uid]
        if outside is not self._outside:
            self._outside, self._searches = outside, {}
        if shape not in self._searches:
            placer.work += len(placer.cluster.pods) // _PODS_PER_UNIT_OF_WORK
            self._searches[shape] = VictimSearch(self._policy, outside, pods=placer.unit.need.size)
        placer.work += 2
        if (candidate := self._searches[shape].choose(pod)) is None:
            return None
        self._trial.remove(candidate.gone)
        self._policy.take(candidate.victims.pods)
        self._cleared.append(candidate)
        return candidate.node

    def cost(self, since: int) -> tuple[float, ...]:
        costs = [each.victims.cost for each in self._cleared[since:]] or [Cost()]
        total = Cost(*map(sum, zip(*costs, strict=True)))
        is_slow, highest = max(c.is_slow for c in costs), max(c.highest for c in costs)
        return total._replace(is_slow=is_slow, highest=highest, tie=max(c.tie for c in costs))

    def undo(self, since: int) -> None:
        self._trial.restore(pod for each in self._cleared[since:] for pod in each.gone)
        del self._cleared[since:]
        victims = self.plan([]).victims
        self._placer.work += len(victims) // _VICTIMS_PER_UNIT_OF_WORK
        self._policy.take_back()
        self._policy.take(victims)

    def _by_level(self) -> list[Gained]:
        slots, levels = self._policy.touchable()
        found = np.unique(levels)
        ends = np.unique(found[np.linspace(0, len(found) - 1, min(len(found), _LEVELS), dtype=int)])
        return [_requests_of(self._placer, slots[levels <= end]) for end in ends]


def _plans(
    placer: GangPlacer, policy: VictimPolicy, node_set: Mask, first: list[Pod]
) -> Iterator[PreemptionPlan]:
    orders = [placer.largest_first()]
    if len(placer.shapes) > 1:
        orders.append(placer.largest_first(reverse=True))
    attempts = [
        attempt
        for order in orders
        if (attempt := _one_by_one(placer, policy, node_set, order, first))
    ]
    finished = [done for attempt in attempts if (done := finish(placer, policy, node_set, attempt))]
    yield from finished
    if not finished and (attempt := _all_at_once(placer, policy, node_set)):
        yield from filter(None, [finish(placer, policy, node_set, attempt)])


def _one_by_one(
    placer: GangPlacer, policy: VictimPolicy, node_set: Mask, order: Sequence[Pod], first: list[Pod]
) -> Plan | None:
    """Gives each member free room if there is any, and else that of the cheapest victims.

    The pods in `first` go in any case, to bring the unit's Queue under a limit.
    """
    if (weighed := policy.weigh(first)) is None:
        return None
    awaited = [pod for pod in first if policy.level(pod) == FREE]
    with placer.cluster.trial() as trial:
        evictor = _Evictor(placer, policy, trial, Plan([], weighed.pods, awaited))
        layout = placer.fill(trial, order, node_set, placer.tightest, evictor)
    policy.take_back()
    return evictor.plan(layout.placed) if layout.is_complete else None


def _all_at_once(placer: GangPlacer, policy: VictimPolicy, node_set: Mask) -> Plan | None:
    """Lifts every pod that could go and then packs, for a gang that fits only in a certain way."""
    cluster = placer.cluster
    slots, _ = policy.touchable()
    slots = slots[node_set[cluster.table.rows[slots]]]
    if len(slots) > _MAX_PODS_TO_LIFT:
        return None
    lifted = [pod for pod in cluster.table.pods_in(slots) if policy.level(pod) != UNTOUCHABLE]
    lifted.sort(key=lambda pod: pod.uid)
    with cluster.trial() as trial:
        trial.remove(lifted)
        layout = layout_in(placer, node_set, placer.tightest)
    victims = [pod for pod in lifted if policy.level(pod) != FREE]
    awaited = [pod for pod in lifted if policy.level(pod) == FREE]
    return Plan(layout.placed, victims, awaited) if layout.is_complete else None


def finish(
    placer: GangPlacer, policy: VictimPolicy, node_set: Mask, attempt: Plan
) -> PreemptionPlan | None:
    """Spares whom it can, and checks the plan as a whole: a late victim may undo an early fit."""
    placed, victims, awaited, _ = spare(placer, policy, node_set, attempt)
    weighed = policy.weigh(victims)
    if weighed is None:
        return None
    with placer.cluster.trial() as trial:
        trial.remove([*weighed.pods, *awaited])
        confirmed = placer.confirmed(placer.in_rank_order(placed))
    return PreemptionPlan(confirmed, weighed, list(awaited)) if confirmed else None
