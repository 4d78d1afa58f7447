"""Plans a gang's preemption: clears room in a domain, and chooses the cheapest plan."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from berth.cluster.indexes.rows import Mask, Vector
from berth.model.pod import Pod
from berth.planner.gangs.placement import GangPlacer, layout_in, work_limit
from berth.planner.plan import Plan
from berth.planner.preemption.candidates import VictimSearch
from berth.planner.preemption.for_limit import ways_under_limits
from berth.planner.preemption.reprieve import spare
from berth.planner.preemption.victim_policy import FREE, UNTOUCHABLE, VictimPolicy, Victims

_MAX_PLANS_COMPARED = 16
_MAX_PODS_TO_LIFT = 500
# One pass over this many placed pods takes about as long as one run of the filters.
_PODS_PER_UNIT_OF_WORK = 1000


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
    cluster, table = placer.cluster, placer.cluster.table
    slots, _ = policy.touchable()
    placer.work += len(cluster.pods) // _PODS_PER_UNIT_OF_WORK // 10

    def removable(resource: str) -> Vector:
        totals = np.bincount(table.rows[slots], table.requests(resource)[slots], len(cluster.rows))
        return totals.astype(np.float64, copy=False)

    return placer.domains(removable)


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
    cluster, victims = placer.cluster, weighed.pods
    searches: dict[int, VictimSearch] = {}

    def make_room(pod: Pod) -> str | None:
        shape = placer.shape_of[pod.uid]
        if shape not in searches:
            placer.work += len(cluster.pods) // _PODS_PER_UNIT_OF_WORK
            pods = placer.unit.need.size
            searches[shape] = VictimSearch(policy, placer.outside(node_set), pods=pods)
        placer.work += 2
        candidate = searches[shape].choose(pod)
        if candidate is None:
            return None
        trial.remove(candidate.gone)
        policy.take(candidate.victims.pods)
        victims.extend(candidate.victims.pods)
        awaited.extend(candidate.awaited)
        return candidate.node

    with cluster.trial() as trial:
        trial.remove([*victims, *awaited])
        policy.take(victims)
        layout = placer.fill(trial, order, node_set, placer.tightest, make_room)
    policy.take_back()
    return Plan(layout.placed, victims, awaited) if layout.is_complete else None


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
        confirmed = placer.confirmed(placed)
    return PreemptionPlan(confirmed, weighed, list(awaited)) if confirmed else None
