"""The footings on which a unit may look for victims, and the policy that each one gives."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from berth.cluster.quota.guarantees import Use
from berth.planner.arbiter.entitlement import Tier
from berth.planner.arbiter.shortage import likely_shortage, of_min_resources, shortage_for
from berth.planner.arbiter.victim_rules import Ground, Reclaiming, VictimRules
from berth.planner.feasibility import eligible_nodes
from berth.planner.plan import Plan
from berth.planner.preemption.breaker import Breaker
from berth.planner.preemption.patience import Patience
from berth.planner.preemption.reclaim import Reclaim, ReclaimTerms
from berth.planner.preemption.victim_policy import LowerPriority
from berth.planner.queue.scheduling_queue import SchedulingQueue
from berth.planner.unit import SchedulingUnit, as_placed, queue_use, within_guarantee


class Way(NamedTuple):
    """One footing. Without `reclaiming`, the unit goes by its priority alone."""

    unit: SchedulingUnit
    reclaiming: Reclaiming | None = None
    spares_own_guarantee: bool = False


class Ways:
    """A search and the check on its plan get their policies here, so that they cannot disagree."""

    def __init__(
        self,
        queue: SchedulingQueue,
        patience: Patience,
        breaker: Breaker,
        refused: Collection[str],
    ) -> None:
        self._queue, self._holds = queue, queue.holds
        self._cluster, self._quotas = queue.holds.cluster, queue.holds.quotas
        self._patience, self._breaker, self._refused = patience, breaker, refused

    def to_search(self, unit: SchedulingUnit, now: float) -> Iterator[Way]:
        yield Way(unit, reclaiming := self.reclaiming(unit, now))
        if shrunk := self._shrunk(unit, reclaiming):
            use = queue_use(unit, self._holds)
            if within := within_guarantee(unit, self._holds, shrunk.guarantees, use):
                yield Way(within, shrunk)
        if unit.ceiling:
            yield Way(borrower := unit.as_borrower(), self.reclaiming(borrower, now))

    def reclaiming(self, unit: SchedulingUnit, now: float) -> Reclaiming | None:
        quotas, work = self._quotas, unit.entitlement
        queue = quotas.by_name.get(work.queue)
        if queue is None or queue.reclaim == "Never" or not work.named:
            return None
        if work.is_guaranteed:
            return Reclaiming(Ground.GUARANTEE, quotas.guarantees)
        if queue.reclaim != "FairShare" or self.has_had_a_setback(unit, now):
            return None
        share = quotas.guarantees.share(queue, queue_use(unit, self._holds))
        return Reclaiming(Ground.FAIR_SHARE, quotas.guarantees, share)

    def has_had_a_setback(self, unit: SchedulingUnit, now: float) -> bool:
        return not self._breaker.may_evict_to_borrow(unit.members[0], now)

    def policy(
        self, way: Way, now: float, plan: Plan | None = None, *, is_lenient: bool = False
    ) -> LowerPriority:
        """With a plan, it judges by the pods as they are placed there."""
        cluster, unit, work = self._cluster, way.unit, way.unit.entitlement
        refused = () if is_lenient else self._refused
        if not self._quotas.by_name:
            return LowerPriority(cluster, unit, now, refused=refused, is_lenient=is_lenient)
        use = dict(queue_use(unit, self._holds))
        if plan:
            shortage = shortage_for(plan.placed, work.named, cluster)
            use = dict(self._holds.arbiter.use_with(plan.placed, plan.gone, use))
        else:
            shortage = likely_shortage(unit.pods, work.named, cluster)
        shortage |= of_min_resources(unit.pods, work.named, cluster)

        def use_after(node_name: str) -> Use:
            cluster.quotas.charge(after := dict(use), node_name, () if plan else unit.requests, +1)
            return after

        rules = VictimRules(cluster, work, shortage, way.reclaiming)
        clock = self._patience.clock(unit.members[0], now)
        terms = ReclaimTerms(rules, clock, use_after, way.spares_own_guarantee)
        return Reclaim(cluster, unit, terms, refused=refused, is_lenient=is_lenient)

    def policies_for(self, unit: SchedulingUnit, plan: Plan, now: float) -> Iterator[LowerPriority]:
        """Yields the policies that are open to a unit which is entitled as its pods are placed."""
        yield self.policy(Way(unit, reclaiming := self.reclaiming(unit, now)), now, plan)
        if shrunk := self._shrunk(unit, reclaiming):
            within = as_placed(unit, plan.placed, plan.gone, self._holds, shrunk.guarantees)
            if within.entitlement.is_guaranteed:
                yield self.policy(Way(unit, shrunk), now, plan)
        if reclaiming:
            yield self.policy(Way(unit), now, plan)

    def allowing(self, unit: SchedulingUnit, plan: Plan, now: float) -> LowerPriority | None:
        """Returns a policy under which all the plan's victims may go, and take no others along."""
        if not all(map(self._cluster.is_leaving, plan.awaited)):
            return None
        uids = {pod.uid for pod in plan.victims}
        for policy in self.policies_for(unit, plan, now):
            weighed = policy.weigh(plan.victims)
            if weighed and uids.issuperset(pod.uid for pod in weighed.pods):
                is_barred = takes_own_guarantee(unit, plan, policy) and (
                    self.has_had_a_setback(unit, now) or self._is_contested(unit, plan, policy)
                )
                return None if is_barred else policy
        return None

    def _shrunk(self, unit: SchedulingUnit, reclaiming: Reclaiming | None) -> Reclaiming | None:
        """On an autoscaled pool the missing nodes are on their way, so only FairShare gets this."""
        quotas = self._quotas
        if reclaiming is None or reclaiming.ground is not Ground.GUARANTEE:
            return None
        if quotas.by_name[unit.entitlement.queue].reclaim != "FairShare":
            return None
        return (
            None
            if quotas.shrunk is quotas.guarantees
            else Reclaiming(reclaiming.ground, quotas.shrunk)
        )

    def _is_contested(self, unit: SchedulingUnit, plan: Plan, policy: LowerPriority) -> bool:
        """Whether another Queue waits for what the pods would borrow, and could use their nodes."""
        if isinstance(policy, Reclaim) and policy.rules.is_swap(plan.placed, plan.victims):
            return False
        cluster, work = self._cluster, unit.entitlement
        rows = cluster.nodes.rows_of([pod.node_name for pod in plan.placed])
        return any(
            any(map(pod.demand.of, work.named)) and eligible_nodes(pod, cluster)[rows].any()
            for entry in cluster.pacer.paced(self._queue.entries.values())
            if self._holds.arbiter.is_foreign(work, entry.example)
            for pod, _ in entry.shapes(cluster)
        )


def takes_own_guarantee(unit: SchedulingUnit, plan: Plan, policy: LowerPriority) -> bool:
    """Whether work without a guarantee would take room that its Queue's other pods have one for."""
    if unit.entitlement.tier < Tier.OTHER or not isinstance(policy, Reclaim):
        return False
    return any(map(policy.rules.is_own_and_guaranteed, plan.victims))
