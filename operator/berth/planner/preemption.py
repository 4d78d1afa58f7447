"""Decides whether a claim may displace pods of lower priority, and says why not."""

import math
from typing import NamedTuple

from berth.cluster.state import Cluster
from berth.filters.rejection import Obstacle
from berth.model.pod import Pod
from berth.planner.claim import Claim
from berth.planner.decisions import Evict, Eviction
from berth.planner.feasibility import fits_on
from berth.planner.gangs.arranger import Arranger
from berth.planner.victims.by_priority import ByPriority
from berth.planner.victims.clearance import Clearance, clear_for_gang, clear_for_pod
from berth.planner.victims.terms import FREE

_REFUSAL_SECONDS = 60.0
_ABOVE_ALL = 2**31


class NoPlan(NamedTuple):
    note: str = ""
    """For the end of the message. Empty if there is no pod of lower priority at all."""
    obstacles: Obstacle = Obstacle.NONE
    may_displace: bool = False


class _Refusal(NamedTuple):
    cause: str
    until: float


class Preemption:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._refusals: dict[str, _Refusal] = {}
        """By the victim's UID, for as long as the pod exists."""
        self.next_retry = math.inf

    def refused(self, victim: Pod, cause: str, now: float) -> None:
        """Other victims are sought for a while."""
        self._refusals[victim.uid] = _Refusal(cause, now + _REFUSAL_SECONDS)
        self.next_retry = min(self.next_retry, now + _REFUSAL_SECONDS)

    def expire_refusals(self, now: float) -> None:
        self._refusals = {k: v for k, v in self._refusals.items() if k in self._cluster.pods}
        ends = (each.until for each in self._refusals.values() if each.until > now)
        self.next_retry = min(ends, default=math.inf)

    def plan(self, claim: Claim, arranger: Arranger | None, now: float) -> Evict | NoPlan:
        cluster = self._cluster
        if min(cluster.table.priorities, default=claim.priority) >= claim.priority:
            return NoPlan(may_displace=True)
        if cause := self._why_it_may_not(claim):
            return NoPlan(f"not eligible due to {cause}.")
        refused = {uid for uid, each in self._refusals.items() if each.until > now}
        terms = ByPriority(cluster, claim, now, refused=refused)
        if found := self._clear(claim, arranger, terms):
            strict = terms.allowances.is_strict
            units = [[Eviction(pod, strict(pod)) for pod in unit] for unit in found.toll.units]
            # A deletion could use up the budget that an eviction needs.
            for unit in units:
                unit.sort(key=lambda eviction: not eviction.keeps_budgets)
            units.sort(key=lambda unit: not unit[0].keeps_budgets)
            group = claim.gang.group if claim.gang else None
            return Evict(units, found.placed, group)
        everything = Obstacle.ROOM | Obstacle.OWN_RULES | Obstacle.OTHERS_RULES
        if cause := self._protection_in_the_way(claim, arranger, now, refused):
            return NoPlan(cause, everything | Obstacle.PROTECTION, may_displace=True)
        note = "removing pods of lower priority would not make room."
        return NoPlan(note, everything, may_displace=True)

    def will_fit(
        self, claim: Claim, arranger: Arranger | None, nominees: list[Pod], now: float
    ) -> bool:
        """Whether the nominees can take their nodes once the pods that are leaving have left."""
        cluster = self._cluster
        terms = ByPriority(
            cluster, claim._replace(priority=_ABOVE_ALL), now
        )  # any pod may be moved
        if arranger:
            slots, levels = terms.touchable()
            leaving = cluster.table.pods_in(slots[levels == FREE])
        else:
            leaving = [p for p in cluster.pods_on(nominees[0].node_name) if terms.level(p) == FREE]
        with cluster.trial() as trial:
            trial.remove(leaving)
            return bool(arranger.confirmed(nominees) if arranger else fits_on(nominees[0], cluster))

    def _why_it_may_not(self, claim: Claim) -> str:
        if not all(pod.may_preempt for pod in claim.members if pod.priority >= claim.priority):
            return "preemptionPolicy=Never"
        if not self._cluster.policies.treatment(claim.lead.identity).preempts:
            return "a SchedulingPolicy that turns it off"
        return ""

    def _clear(
        self, claim: Claim, arranger: Arranger | None, terms: ByPriority
    ) -> Clearance | None:
        if arranger is None:
            return clear_for_pod(claim.members[0], terms)
        # Nobody is evicted for a member that is no more important than the victim.
        entitled = [pod for pod in claim.members if pod.priority >= claim.priority]
        own = Arranger(self._cluster, claim._replace(members=entitled))
        found = clear_for_gang(own, terms)
        arranger.work += own.work
        return found

    def _protection_in_the_way(
        self, claim: Claim, arranger: Arranger | None, now: float, refused: set[str]
    ) -> str:
        cluster = self._cluster
        if not refused and not (cluster.budgets.by_name and cluster.policies.by_name):
            return ""
        terms = ByPriority(cluster, claim, now, keeps_strict_budgets=False)
        found = self._clear(claim, arranger, terms)
        victims = found.toll.victims if found else []
        violations = terms.allowances.violations(terms.strict_first(victims))
        if budgets := {str(each) for pod, each in violations if terms.allowances.is_strict(pod)}:
            return f"blocked by {', '.join(sorted(budgets))}."
        for pod in victims:
            if pod.uid in refused:
                return f"the eviction of {pod} was refused: {self._refusals[pod.uid].cause}"
        return ""
