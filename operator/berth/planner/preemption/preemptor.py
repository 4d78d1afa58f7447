"""Decides whether a pod or gang may displace pods of lower priority or borrowers, or why not."""

import math
from typing import NamedTuple

import numpy as np

from berth.cluster.node_matching import named
from berth.cluster.state import Cluster
from berth.filters.quota import past_queue_limits
from berth.filters.rejection import RequeueOn
from berth.model.pod import Pod
from berth.planner.decisions import Evict
from berth.planner.feasibility import eligible_nodes, fits_on
from berth.planner.gangs.placement import GangPlacer
from berth.planner.preemption.evictions import evictions_of
from berth.planner.preemption.for_gang import PreemptionPlan, clear_for_gang, clear_for_pod, finish
from berth.planner.preemption.reclaim import Reclaim, may_reclaim
from berth.planner.preemption.reprieve import Attempt
from berth.planner.preemption.victim_policy import FREE, LowerPriority
from berth.planner.unit import SchedulingUnit

_REFUSAL_SECONDS = 60.0
_ABOVE_ALL = 2**31


class NoPlan(NamedTuple):
    """Why preemption does not help, and which events could change that."""

    note: str = ""
    """The end of the pod's message. Empty if there is no pod of lower priority at all."""
    requeue_on: RequeueOn = RequeueOn.NONE
    may_displace: bool = False


class _Refusal(NamedTuple):
    cause: str
    until: float


class Preemption:
    """Plans evictions for a unit, and remembers those that the API server has refused."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._refusals: dict[str, _Refusal] = {}
        """Refused evictions by the victim's UID, kept for as long as the pod exists."""
        self.next_retry = math.inf

    def refused(self, victim: Pod, cause: str, now: float) -> None:
        """Records a refused eviction, so that other victims are sought for a while."""
        self._refusals[victim.uid] = _Refusal(cause, now + _REFUSAL_SECONDS)
        self.next_retry = min(self.next_retry, now + _REFUSAL_SECONDS)

    def expire_refusals(self, now: float) -> None:
        self._refusals = {k: v for k, v in self._refusals.items() if k in self._cluster.pods}
        ends = (each.until for each in self._refusals.values() if each.until > now)
        self.next_retry = min(ends, default=math.inf)

    def plan(self, unit: SchedulingUnit, placer: GangPlacer | None, now: float) -> Evict | NoPlan:
        cluster = self._cluster
        has_lower = min(cluster.table.priorities, default=unit.priority) < unit.priority
        has_lower |= bool(cluster.gangs.stranded)
        if not has_lower and not may_reclaim(unit):
            return NoPlan(may_displace=True)
        if cause := self._why_it_may_not(unit):
            return NoPlan(f"not eligible due to {cause}.")
        refused = self._refused(now)
        policy = self._policy(unit, now, refused)
        if not has_lower and isinstance(policy, Reclaim) and not policy.has_borrowers:
            return NoPlan(may_displace=True)
        if found := self._clear(unit, placer, policy):
            return evictions_of(unit, policy, found.victims, found.placed)
        everything = RequeueOn.ROOM | RequeueOn.OWN_RULES | RequeueOn.OTHERS_RULES
        if isinstance(policy, Reclaim) and policy.next_of_age < math.inf:
            self.next_retry = min(self.next_retry, policy.next_of_age)
            cause = "a borrower's pods are younger than its minRunSeconds."
        else:
            cause = self._protection_in_the_way(unit, placer, now, refused)
        if cause:
            return NoPlan(cause, everything | RequeueOn.PROTECTION, may_displace=True)
        return NoPlan(_why_victims_do_not_help(unit, policy), everything, may_displace=True)

    def will_fit(
        self, unit: SchedulingUnit, placer: GangPlacer | None, nominees: list[Pod], now: float
    ) -> bool:
        """Whether the nominees can take their nodes once the pods that are leaving have left."""
        cluster = self._cluster
        # A leaving pod counts whatever its priority and Queue, since rebalancing may move any pod.
        policy = LowerPriority(cluster, unit._replace(priority=_ABOVE_ALL, queue=None), now)
        if placer or _is_past_a_limit(unit, cluster):
            leaving = _leaving(policy)
        else:
            leaving = [p for p in cluster.pods_on(nominees[0].node_name) if policy.level(p) == FREE]
        with cluster.trial(anticipates=True) as trial:
            trial.remove(leaving)
            return bool(placer.confirmed(nominees) if placer else fits_on(nominees[0], cluster))

    def checked_again(self, placer: GangPlacer, plan: Evict, now: float) -> Evict | None:
        """Returns a gang's plan with the victims that it still needs, if it still works."""
        cluster = self._cluster
        policy = self._policy(placer.unit, now, self._refused(now))
        still_there = (cluster.pods.get(each.pod.uid) for each in plan.evictions)
        if (victims := policy.weigh(list(filter(None, still_there)))) is None:
            return None
        node_set = named(cluster.nodes, {pod.node_name for pod in plan.nominees})
        attempt = Attempt(plan.nominees, victims.pods, _leaving(policy))
        with cluster.trial(anticipates=True):
            found = finish(placer, policy, node_set, attempt)
        return found and evictions_of(placer.unit, policy, found.victims, found.placed)

    def clock_went_back(self) -> None:
        self._refusals.clear()
        self.next_retry = -math.inf

    def _policy(
        self,
        unit: SchedulingUnit,
        now: float,
        refused: set[str],
        *,
        keeps_strict_budgets: bool = True,
    ) -> LowerPriority:
        kind = Reclaim if may_reclaim(unit) else LowerPriority
        return kind(
            self._cluster, unit, now, refused=refused, keeps_strict_budgets=keeps_strict_budgets
        )

    def _refused(self, now: float) -> set[str]:
        return {uid for uid, each in self._refusals.items() if each.until > now}

    def _why_it_may_not(self, unit: SchedulingUnit) -> str:
        if not all(pod.may_preempt for pod in unit.members if pod.priority >= unit.priority):
            return "preemptionPolicy=Never"
        if not self._cluster.policies.effective(unit.lead.identity).preempts:
            return "a SchedulingPolicy that turns it off"
        return ""

    def _clear(
        self, unit: SchedulingUnit, placer: GangPlacer | None, policy: LowerPriority
    ) -> PreemptionPlan | None:
        cluster = self._cluster
        with cluster.trial(anticipates=True):
            if placer is None and not _is_past_a_limit(unit, cluster):
                return clear_for_pod(unit.members[0], policy)
            # Nobody is evicted for a member that is no more important than the victim.
            entitled = [pod for pod in unit.members if pod.priority >= unit.priority]
            return clear_for_gang(GangPlacer(cluster, unit._replace(members=entitled)), policy)

    def _protection_in_the_way(
        self, unit: SchedulingUnit, placer: GangPlacer | None, now: float, refused: set[str]
    ) -> str:
        """Names the strict budgets or the refusal without which preemption would work, if any."""
        cluster = self._cluster
        if not refused and not (cluster.budgets.by_name and cluster.policies.by_name):
            return ""
        policy = self._policy(unit, now, set(), keeps_strict_budgets=False)
        found = self._clear(unit, placer, policy)
        victims = found.victims.pods if found else []
        violations = policy.disruptions_allowed.violations(policy.strict_first(victims))
        if budgets := {
            str(each) for pod, each in violations if policy.disruptions_allowed.is_strict(pod)
        }:
            return f"blocked by {', '.join(sorted(budgets))}."
        for pod in victims:
            if pod.uid in refused:
                return f"the eviction of {pod} was refused: {self._refusals[pod.uid].cause}"
        return ""


def _is_past_a_limit(unit: SchedulingUnit, cluster: Cluster) -> bool:
    return unit.queue is not None and any(past_queue_limits(unit.members[0], cluster))


def _why_victims_do_not_help(unit: SchedulingUnit, policy: LowerPriority) -> str:
    cluster, reclaims = policy.cluster, isinstance(policy, Reclaim) and policy.has_borrowers
    who = "borrowers' pods or those" if reclaims else "pods"
    note = f"removing {who} of lower priority would not make room"
    if unit.queue is None or unit.is_minimum:
        return f"{note}."
    (slots, _), eligible = policy.touchable(), eligible_nodes(unit.members[0], cluster)
    rows, has_enough, fitting = cluster.table.rows[slots], True, eligible
    for resource, amount in unit.members[0].demand.requests:
        gained = np.bincount(rows, cluster.table.requests(resource)[slots], len(eligible))
        room = (cluster.free(resource) + gained).clip(0)
        has_enough &= bool(room.sum(where=eligible) >= float(amount))
        fitting = fitting & (room >= float(amount))
    is_scattered = has_enough and not fitting.any()
    return f"{note}, since it is fragmented over several nodes." if is_scattered else f"{note}."


def _leaving(policy: LowerPriority) -> list[Pod]:
    slots, levels = policy.touchable()
    return policy.cluster.table.pods_in(slots[levels == FREE])
