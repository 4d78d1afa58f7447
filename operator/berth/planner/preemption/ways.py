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
from berth.planner.unit import (
    SchedulingUnit,
    as_placed,
    at_shared_limits,
    queue_use,
    within_guarantee,
)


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
        yield from self._as_entitled(unit, now)
        holds, work = self._holds, unit.entitlement
        if shrunk := self._shrunk(unit, now):
            use = queue_use(unit, holds, work.account)
            if within := within_guarantee(unit, holds, shrunk.guarantees, use, work.account):
                yield Way(within, shrunk)
        if unit.ceiling:
            # An ancestor's guarantee may open more nodes than that which the unit has.
            accounts, written = (work.queue, *work.above), self._quotas.guarantees
            for account in accounts[accounts.index(work.account) + 1 :]:
                use = queue_use(unit, holds, account)
                if wider := within_guarantee(unit, holds, written, use, account):
                    yield Way(wider, self.reclaiming(wider, now))
            yield Way(borrower := unit.as_borrower(), self.reclaiming(borrower, now))

    def reclaiming(self, unit: SchedulingUnit, now: float) -> Reclaiming | None:
        """Returns the strongest ground that the unit has against other Queues."""
        return next(self._reclaimings(unit, now), None)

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
        holds = self._holds
        accounts = (work.queue, *work.above) if way.reclaiming and way.reclaiming.shares else ()
        uses: dict[str, Use] = {each: dict(queue_use(unit, holds, each)) for each in accounts}
        if plan:
            shortage = shortage_for(plan.placed, work.named, cluster)
            uses = {k: holds.arbiter.use_with(plan.placed, plan.gone, k, uses[k]) for k in uses}
        else:
            shortage = likely_shortage(unit.pods, work.named, cluster)
        shortage |= of_min_resources(unit.pods, work.named, cluster)

        def use_after(node_name: str, account: str) -> Use:
            after = dict(uses[account])
            cluster.quotas.charge(after, node_name, () if plan else unit.requests, +1)
            return after

        rules = VictimRules(cluster, work, shortage, way.reclaiming, at_shared_limits(unit, holds))
        clock = self._patience.clock(unit.members[0], now)
        spares_protected = self._breaker.must_spare_protected(unit.members[0], now)
        terms = ReclaimTerms(rules, clock, use_after, way.spares_own_guarantee, spares_protected)
        return Reclaim(cluster, unit, terms, refused=refused, is_lenient=is_lenient)

    def policies_for(self, unit: SchedulingUnit, plan: Plan, now: float) -> Iterator[LowerPriority]:
        """Yields the policies that are open to a unit which is entitled as its pods are placed."""
        for way in self._as_entitled(unit, now):
            yield self.policy(way, now, plan)
        if shrunk := self._shrunk(unit, now):
            within = as_placed(unit, plan.placed, plan.gone, self._holds, shrunk.guarantees)
            if within.entitlement.is_guaranteed:
                yield self.policy(Way(within, shrunk), now, plan)
        if way.reclaiming:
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

    def _as_entitled(self, unit: SchedulingUnit, now: float) -> list[Way]:
        return [Way(unit, each) for each in self._reclaimings(unit, now)] or [Way(unit)]

    def _reclaimings(self, unit: SchedulingUnit, now: float) -> Iterator[Reclaiming]:
        holds, work, written = self._holds, unit.entitlement, self._quotas.guarantees
        for ground in holds.arbiter.grounds_to_reclaim(work):
            if ground is Ground.GUARANTEE:
                past = [each for each in work.above if not self._is_within(unit, each)]
                yield Reclaiming(ground, written, past_guarantee=past)
            elif not self.has_had_a_setback(unit, now):
                accounts = work.queue, *work.above
                shares = {k: written.share(k, queue_use(unit, holds, k)) for k in accounts}
                yield Reclaiming(ground, written, shares)

    def _is_within(self, unit: SchedulingUnit, account: str) -> bool:
        use, written = queue_use(unit, self._holds, account), self._quotas.guarantees
        cover = self._holds.arbiter.cover(unit.pods, unit.requests, account, use, written)
        return any(each.holds_its_own for each in cover.balances.values())

    def _shrunk(self, unit: SchedulingUnit, now: float) -> Reclaiming | None:
        """On an autoscaled pool the missing nodes are on their way, so only FairShare gets this."""
        quotas, work = self._quotas, unit.entitlement
        if not work.is_guaranteed or quotas.by_name[work.queue].reclaim != "FairShare":
            return None
        if (reclaiming := self.reclaiming(unit, now)) is None or quotas.shrunk is quotas.guarantees:
            return None
        is_barred = self.has_had_a_setback(unit, now)
        return None if is_barred else reclaiming._replace(guarantees=quotas.shrunk)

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
    work = unit.entitlement
    if work.beside(work.above).tier < Tier.OTHER or not isinstance(policy, Reclaim):
        return False
    return any(map(policy.rules.is_own_and_guaranteed, plan.victims))
