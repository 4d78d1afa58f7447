"""Decides whether a pod or gang may displace others, and which, or why that does not help."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from berth.cluster.node_matching import named
from berth.cluster.state import Cluster
from berth.filters.quota import past_queue_limits
from berth.filters.rejection import RequeueOn
from berth.model.pod import Pod
from berth.model.quantity import timestamp_of
from berth.planner.arbiter.victim_rules import Ground
from berth.planner.decisions import Evict, ReclaimNotice
from berth.planner.diagnosis.no_victims import Barred, NoRoomGained, NoVictims
from berth.planner.gangs.placement import GangPlacer, needs_gang_placer
from berth.planner.holds import STUCK_SECONDS, Backfill
from berth.planner.plan import Plan
from berth.planner.preemption import obstacles
from berth.planner.preemption.breaker import Breaker
from berth.planner.preemption.evictions import evictions_of
from berth.planner.preemption.for_gang import PreemptionPlan, clear_for_gang, clear_for_pod, finish
from berth.planner.preemption.for_resize import clear_for_growth, is_growth
from berth.planner.preemption.patience import Patience
from berth.planner.preemption.reclaim import Reclaim
from berth.planner.preemption.victim_policy import FREE, LowerPriority
from berth.planner.preemption.ways import Way, Ways, takes_own_guarantee
from berth.planner.queue.scheduling_queue import SchedulingQueue
from berth.planner.unit import SchedulingUnit, as_placed

_REFUSAL_SECONDS = 60.0
_ANY_POD_CHANGES = RequeueOn.ROOM | RequeueOn.OWN_RULES | RequeueOn.OTHERS_RULES


class NoPlan(NamedTuple):
    """Why preemption does not help, and which events could change that."""

    cause: NoVictims | None = None
    """None if there is nobody to displace at all."""
    requeue_on: RequeueOn = RequeueOn.NONE
    may_displace: bool = True
    notices: Sequence[ReclaimNotice] = ()


class Preempting(NamedTuple):
    """A plan that needs pods to leave, and how they are made to."""

    plan: Plan
    evict: Evict
    is_to_borrow: bool = False
    """Whether it evicts to borrow, and not for a guarantee or by priority alone."""
    slow: Sequence[Pod] = ()
    """The borrowers whose grace period outlasts the patience."""


class Preemption:
    """Plans evictions for a unit, and remembers those that the API server has refused."""

    def __init__(self, queue: SchedulingQueue) -> None:
        self._holds = queue.holds
        self._cluster = cluster = queue.holds.cluster
        self._refusals: dict[str, str] = {}
        """The cause of each refused eviction by the victim's UID, until it may be tried again."""
        self._wake = partial(queue.on_cluster_event, RequeueOn.PROTECTION)
        self.patience = Patience(cluster.timers, self._wake)
        self.breaker = Breaker(cluster, self._wake)
        self.ways = Ways(queue, self.patience, self.breaker, self._refusals.keys())

    def refused(self, victim: Pod, cause: str, now: float) -> None:
        """Records a refused eviction, so that other victims are sought for a while."""
        self._refusals[victim.uid] = cause
        end = partial(self._end_refusal, victim.uid)
        self._cluster.timers.set(("refusal", victim.uid), now + _REFUSAL_SECONDS, end)

    def plan(
        self, unit: SchedulingUnit, now: float, *, may_backfill: Backfill
    ) -> Preempting | NoPlan:
        if not self._holds.arbiter.may_have_victims(unit.entitlement):
            return NoPlan()
        if cause := self._why_it_may_not(unit):
            return NoPlan(cause, may_displace=False)
        if self.breaker.backs_off(unit.members[0]):
            return NoPlan(Barred.BY_THE_BREAKER, RequeueOn.PROTECTION, may_displace=False)
        failures, ways = [NoPlan()], list(self.ways.to_search(unit, now))
        for way in ways:  # A way that fails may add another.
            with self._holds.seen_by(way.unit.requester(may_backfill=may_backfill)):
                outcome = self._search(way, ways, now, may_backfill)
            if isinstance(outcome, Preempting):
                return outcome
            failures.append(outcome)
        return max(failures, key=_how_telling)._replace(
            requeue_on=reduce(or_, (each.requeue_on for each in failures)),
            notices=[notice for each in failures for notice in each.notices],
        )

    def begin(self, unit: SchedulingUnit, found: Preempting, now: float) -> list[ReclaimNotice]:
        """Takes word that a plan is carried out. Returns what its victims are to be told."""
        self.breaker.evicted(found.plan.victims, now)
        self.breaker.reclaimed((e.pod for e in found.evict.evictions if e.reclaimed_by), now)
        if found.is_to_borrow:
            self.breaker.evicts_to_borrow(found.plan.placed, now)
        return self.patience.put_off(unit.members[0], now, found.slow) if found.slow else []

    def leaving(self, unit: SchedulingUnit, nominees: Sequence[Pod], now: float) -> list[Pod]:
        """Returns the pods that nominees may wait for, whatever their priority and Queue."""
        cluster, stuck_before = self._cluster, timestamp_of(now - STUCK_SECONDS)
        if not _looks_past_one_node(unit, cluster):
            pods = filter(cluster.is_leaving, cluster.pods_on(nominees[0].node_name))
            return [pod for pod in pods if not "" < pod.deletion_due <= stuck_before]
        table, slots = cluster.table, np.flatnonzero(cluster.table.occupied)
        is_due = table.by_eviction_class.map(lambda pod: pod.deletion_due > stuck_before, slots)
        return table.pods_in(slots[(is_due > 0) | table.among(cluster.evicting, slots)])

    def has_waited_enough(self, unit: SchedulingUnit, nominees: Sequence[Pod], now: float) -> bool:
        """Whether nominees must be planned anew, so that lingering borrowers are hurried."""
        cluster, waiter, arbiter = self._cluster, unit.members[0], self._holds.arbiter
        if self.ways.reclaiming(unit, now) is None:
            return False
        clock, nodes = self.patience.clock(waiter, now), {pod.node_name for pod in nominees}
        there = cluster.pacer.paced(pod for node in nodes for pod in cluster.pods_on(node))
        if not any(clock.lingers(p) and arbiter.is_foreign(unit.entitlement, p) for p in there):
            return False
        self.patience.put_off(waiter, now)
        if clock.is_patient or (key := ("hurried", waiter.uid)) in cluster.timers:
            return False
        # The new plan may only wait again, and each new nomination wakes the other nominees.
        cluster.timers.set(key, now + _REFUSAL_SECONDS, lambda: None)
        return True

    def trimmed(
        self, unit: SchedulingUnit, plan: Plan, now: float, *, may_backfill: Backfill
    ) -> Preempting | None:
        """Returns a gang's plan with only the victims that it still needs, if it still works."""
        cluster = self._cluster
        plan = Plan(
            plan.placed, [pod for each in plan.victims if (pod := cluster.pods.get(each.uid))]
        )
        unit = as_placed(unit, plan.placed, plan.victims, self._holds)
        node_set = named(cluster.nodes, {pod.node_name for pod in plan.placed})
        with self._holds.seen_by(unit.requester(may_backfill=may_backfill)):
            for policy in self.ways.policies_for(unit, plan, now):
                if weighed := policy.weigh(plan.victims):
                    slots, levels = policy.touchable()
                    plan = Plan(
                        plan.placed, weighed.pods, cluster.table.pods_in(slots[levels == FREE])
                    )
                    with cluster.trial(anticipates=True):
                        found = finish(GangPlacer(cluster, unit), policy, node_set, plan)
                    return found and self._if_entitled(unit, policy, found, now, may_backfill)
        return None

    def _search(
        self, way: Way, ways: list[Way], now: float, may_backfill: Backfill
    ) -> Preempting | NoPlan:
        unit, policy = way.unit, self.ways.policy(way, now)
        has_borrowers = isinstance(policy, Reclaim) and way.reclaiming and policy.rules.rivals
        if not has_borrowers and not self._holds.arbiter.may_preempt_some(unit.priority):
            is_set_back = self.ways.has_had_a_setback(unit, now)
            return NoPlan(Barred.AFTER_A_SETBACK if is_set_back else None)
        if (found := self._clear(unit, policy)) is None:
            if isinstance(policy, Reclaim) and policy.has_passed_over and way is ways[-1]:
                ways.append(Way(unit))
            return self._why_not(way, policy, now)
        if preempting := self._if_entitled(unit, policy, found, now, may_backfill):
            return preempting
        if way.spares_own_guarantee or not takes_own_guarantee(
            unit.as_borrower(), found.plan, policy
        ):
            return NoPlan(NoRoomGained(way.reclaiming is not None), _ANY_POD_CHANGES)
        ways.append(way._replace(spares_own_guarantee=True))
        # No event says that the other Queue's waiter has gone.
        return NoPlan(Barred.FROM_OWN_GUARANTEE, _ANY_POD_CHANGES | RequeueOn.OUTSIDE)

    def _if_entitled(
        self,
        unit: SchedulingUnit,
        searched: LowerPriority,
        found: PreemptionPlan,
        now: float,
        may_backfill: Backfill,
    ) -> Preempting | None:
        """The search only guesses what is short, and where a gang's members will be."""
        plan = found.plan
        if not isinstance(searched, Reclaim):
            return Preempting(plan, evictions_of(unit, searched, found.victims, plan.placed))
        searched_as = unit.entitlement
        unit = as_placed(unit, plan.placed, plan.gone, self._holds)
        with self._holds.seen_by(unit.requester(may_backfill=may_backfill)):
            policy = self.ways.allowing(unit, plan, now)
            if policy and unit.entitlement != searched_as:
                # The search may have passed holds that bind the work as it is placed.
                with self._cluster.trial(anticipates=True) as trial:
                    trial.remove(plan.gone)
                    if not GangPlacer(self._cluster, unit).confirmed(plan.placed):
                        return None
        if not isinstance(policy, Reclaim):
            return None
        # A lingering pod is waited for until the patience ends, and only then hurried.
        is_patient = self.patience.clock(unit.members[0], now).is_patient
        sets = [s for s in found.victims.victim_sets if s and not (is_patient and s[0].terminating)]
        reclaimed = list(filter(policy.reclaims, plan.victims))
        is_fair_share = bool(reclaimed) and policy.is_for_a_fair_share
        return Preempting(
            plan,
            evictions_of(unit, policy, found.victims._replace(victim_sets=sets), plan.placed),
            is_to_borrow=is_fair_share or takes_own_guarantee(unit, plan, policy),
            slow=[pod for pod in reclaimed if policy.grace_of(pod) is not None],
        )

    def _why_it_may_not(self, unit: SchedulingUnit) -> Barred | None:
        if not all(pod.may_preempt for pod in unit.members if pod.priority >= unit.priority):
            return Barred.BY_THE_POD
        if not self._cluster.policies.effective(unit.lead.identity).preempts:
            return Barred.BY_A_POLICY
        return None

    def _clear(self, unit: SchedulingUnit, policy: LowerPriority) -> PreemptionPlan | None:
        cluster = self._cluster
        if is_growth(unit.members[0]):
            return clear_for_growth(unit.members[0], policy)
        with cluster.trial(anticipates=True):
            if not _looks_past_one_node(unit, cluster):
                return clear_for_pod(unit.members[0], policy)
            # Nobody is evicted for a member that is no more important than the victim.
            entitled = [pod for pod in unit.members if pod.priority >= unit.priority]
            placer = GangPlacer(cluster, unit.with_members(entitled, unit.need))
            return clear_for_gang(placer, policy)

    def _why_not(self, way: Way, policy: LowerPriority, now: float) -> NoPlan:
        """Names the protection without which preemption would work, if there is one."""
        cluster, waiter = self._cluster, way.unit.members[0]
        of_age = policy.next_of_age if isinstance(policy, Reclaim) else math.inf
        keeps_budgets = cluster.policies.by_name or way.reclaiming or cluster.gangs.stranded
        if self._refusals or of_age < math.inf or (cluster.budgets.by_name and keeps_budgets):
            lenient = self.ways.policy(way, now, is_lenient=True)
            victims = found.victims.pods if (found := self._clear(way.unit, lenient)) else []
            deadline = self.patience.clock(waiter, now).deadline
            blocked, kept = obstacles.budgets_in_the_way(
                victims, lenient, waiter.namespace, deadline
            )
            cause = (
                blocked
                or obstacles.refusal_in_the_way(victims, self._refusals, waiter.namespace)
                or (Barred.BY_YOUTH if victims and of_age < math.inf else None)
            )
            if cause:
                is_put_off = any(map(lenient.reclaimed_by, victims)) and (kept or not blocked)
                notices = self.patience.put_off(waiter, now, kept) if is_put_off else []
                cluster.timers.set_earliest("of age", of_age, self._wake)
                return NoPlan(cause, _ANY_POD_CHANGES | RequeueOn.PROTECTION, notices=notices)
        grounds = self._holds.arbiter.grounds_to_reclaim(way.unit.entitlement)
        if Ground.FAIR_SHARE in grounds and self.ways.has_had_a_setback(way.unit, now):
            return NoPlan(Barred.AFTER_A_SETBACK, _ANY_POD_CHANGES)
        return NoPlan(obstacles.no_room_gained(way, policy), _ANY_POD_CHANGES)

    def _end_refusal(self, uid: str) -> None:
        del self._refusals[uid]
        self._wake()


def _looks_past_one_node(unit: SchedulingUnit, cluster: Cluster) -> bool:
    """Whether pods on other nodes can be in the unit's way, as for a gang or at a limit."""
    at_limit = (each.nodes.any() for each in past_queue_limits(unit.members[0], cluster))
    return needs_gang_placer(unit, cluster) or any(at_limit)


def _how_telling(failure: NoPlan) -> tuple[bool, bool]:
    return failure.cause is not None, not isinstance(failure.cause, NoRoomGained)
