"""Holds freed room for the first gang that has waited too long, so that it cannot starve."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np
from msgspec import structs

from berth.cluster.gangs import STAYING, Gang, Stage
from berth.cluster.indexes.rows import Indices, Mask, Vector
from berth.cluster.quota.ledger import Gone
from berth.cluster.state import Cluster
from berth.filters.rejection import RequeueOn
from berth.model.gangs.membership import GroupRef
from berth.model.pod import Lifetime, Pod
from berth.model.quantity import PODS, seconds_of
from berth.model.selectors import EVERYTHING
from berth.planner.arbiter.entitlement import Purpose, must_respect
from berth.planner.arbiter.order import Rank, Urgency, rank, takes_reservation
from berth.planner.arbiter.shortage import likely_shortage
from berth.planner.arbiter.victim_rules import Ground, Reclaiming, VictimRules
from berth.planner.diagnosis.causes import GuaranteeHeld
from berth.planner.diagnosis.diagnosis import Diagnosis
from berth.planner.diagnosis.names import Name, name_of_gang, name_of_pod
from berth.planner.diagnosis.shortages import KeptForEver
from berth.planner.feasibility import eligible_nodes
from berth.planner.gangs.causes import can_never_fit
from berth.planner.gangs.placement import GangPlacer
from berth.planner.gangs.promises import usable_nodes
from berth.planner.gangs.status import Reservation
from berth.planner.holds import Holds
from berth.planner.pod_set import bulk
from berth.planner.preemption.for_gang import clear_for_gang
from berth.planner.preemption.victim_policy import FREE, UNTOUCHABLE, VictimPolicy
from berth.planner.unit import SchedulingUnit, each_way, queue_use, within_guarantee

_MAX_STAND_INS = 256


def latest_end(pod: Pod) -> float:
    """Returns when its own or its Job's deadline ends the pod, or 0 if it has neither."""
    own = seconds_of(pod.started or pod.created) + pod.deadline if pod.deadline else 0.0
    return min(filter(None, (own, pod.ends_by)), default=0.0)


class EndsSoonest(VictimPolicy):
    """Prefers the pods that will end soonest by themselves. They are awaited, never evicted."""

    def __init__(
        self,
        cluster: Cluster,
        unit: SchedulingUnit,
        gone_in_time: Collection[str],
        rules: VictimRules | None,
    ) -> None:
        super().__init__(cluster, free={*cluster.evicting, *gone_in_time}, kept=())
        self._unit, self._own, self._rules = unit, unit.lead.group, rules
        lead = unit.lead
        self._preempts = lead.may_preempt and cluster.policies.effective(lead.identity).preempts

    def stays_for_ever(self, pod: Pod) -> bool:
        """A replica that the gang can displace, once the others have ended, does not."""
        if pod.lifetime < Lifetime.REPLICA or pod.deletion_due or pod.group == self._own:
            return False
        if pod.lifetime is not Lifetime.REPLICA or not self._preempts:
            return True
        if self._rules:
            return self._rules.ground(pod) is None
        return pod.priority >= self._unit.priority

    def for_each(self, measure: Callable[[Pod], float], slots: Indices) -> Vector:
        if self._rules:
            return self._rules.map(measure, slots)
        return super().for_each(measure, slots)

    def _usual_level(self, pod: Pod) -> float:
        if pod.deletion_due:
            return FREE
        return UNTOUCHABLE if self.stays_for_ever(pod) or pod.group == self._own else pod.lifetime

    def orders(self, pods: list[Pod], size: Callable[[Pod], float]) -> Iterator[list[Pod]]:
        yield sorted(pods, key=lambda pod: (-self.level(pod), -latest_end(pod), size(pod)))

    def _tie(self, victims: Sequence[Pod]) -> float:
        return max(map(latest_end, victims))


class Reserver:
    """Keeps the one reservation, and decides which pods may backfill its room."""

    def __init__(
        self,
        holds: Holds,
        on_change: Callable[[Reservation | None, Reservation | None], None],
    ) -> None:
        self._cluster = holds.cluster
        self._holds = holds
        self._on_change = on_change
        self.current: Reservation | None = None

    def may_backfill(self, unit: SchedulingUnit, now: float) -> bool:
        """Whether the unit may use reserved room, as pods that are sure to end in time may."""
        if self.current is None:
            return False
        until = self.current.lent_until
        ends_in_time = all(
            (pod.deadline and now + pod.deadline < until) or 0 < pod.ends_by < until
            for pod in unit.members
        )
        if ends_in_time or not unit.is_minimum or unit.gang is None:
            return ends_in_time
        # A partly bound gang is wasting room of its own until it is whole.
        urgency = Urgency.PARTLY_BOUND if unit.gang.count(*STAYING) else Urgency.USUAL
        return self._goes_before(unit, rank(unit.members[0], unit.priority, urgency))

    def holds_guarantee_from(self, unit: SchedulingUnit) -> Diagnosis | None:
        """Says so if the unit would keep its Queue's gang from coming within the guarantee."""
        current, work = self.current, unit.entitlement
        if current is None or not current.holds_guarantee or unit.owner == current.gang:
            return None
        held = current.entitlement
        if work.is_guaranteed or work.queue != held.queue or not self._binds(unit):
            return None
        guaranteed = {
            resource for _, resource in self._cluster.quotas.guarantees.of.get(work.queue, ())
        }
        if guaranteed.isdisjoint(work.named & held.named):
            return None
        cause = GuaranteeHeld(work.queue, name_of_gang(current.gang, unit.members[0]))
        return Diagnosis(cause, RequeueOn.QUOTA)

    def consider(
        self, gang: Gang, unit: SchedulingUnit, place: Rank, now: float
    ) -> KeptForEver | None:
        """Reserves room for the gang unless one ahead of it has, or says why waiting is no use.

        It plans anew each time, so that the reservation follows the free room.
        """
        current, cluster, holds = self.current, self._cluster, self._holds
        if current and current.gang != gang.ref and not self._goes_before(unit, place):
            return None
        later = self._once_its_tasks_have_ended(unit)
        for way in each_way(later or unit):
            # The hold is the gang's as it is entitled now, and so are the holds that it may pass.
            seen = way._replace(entitlement=unit.entitlement) if later else way
            with holds.seen_by(seen.requester(may_backfill=True)), cluster.trial(anticipates=True):
                policy = EndsSoonest(cluster, way, self._backfilled(), self._rules(way))
                placer = GangPlacer(cluster, self._with_stand_ins(gang, seen))
                found = (
                    clear_for_gang(placer, policy) if self._has_in_all(gang, way, policy) else None
                )
                cause = None if found else self._why_not(gang, way, policy)
            if found:
                break
        else:
            self.drop(gang.ref)
            return cause
        held = seen if way.entitlement.is_guaranteed else seen.as_borrower()
        # It may have found room only as a borrower, which goes before fewer gangs.
        if current and current.gang != gang.ref and not self._goes_before(held, place):
            return None
        in_the_way = found.victims.pods + found.awaited
        reclaims = any(
            holds.arbiter.is_foreign(unit.entitlement, pod) for pod in found.victims.pods
        )
        self._replace(
            Reservation(
                gang.ref,
                place,
                entitlement=held.entitlement,
                since=min(place.age, self.current.since) if self.current else place.age,
                members=found.placed,
                lent_until=max(map(latest_end, in_the_way), default=0.0),
                in_the_way=round(sum(bulk(p, cluster) for p in cluster.pacer.paced(in_the_way)), 6),
                made_at=now,
                holds_guarantee=way is later and reclaims,
            )
        )
        return None

    def drop(self, gang: GroupRef) -> None:
        if self.current and self.current.gang == gang:
            self._replace(None)

    def _replace(self, new: Reservation | None) -> None:
        old, self.current = self.current, new
        kept = {pod.uid for pod in new.members} if new else set()
        for pod in self._cluster.pacer.paced(old.members if old else ()):
            if pod.uid not in kept:
                self._holds.drop(Purpose.RESERVATION, pod.uid)
        if new:
            for pod in self._cluster.pacer.paced(new.members):
                self._holds.add(Purpose.RESERVATION, pod, new.entitlement)
        self._on_change(old, new)

    def _goes_before(self, unit: SchedulingUnit, place: Rank) -> bool:
        held = self.current
        assert held is not None
        return takes_reservation(unit.entitlement, place, held.entitlement, held.rank, held.since)

    def _binds(self, unit: SchedulingUnit) -> bool:
        assert self.current is not None
        return must_respect(unit.entitlement, self.current.entitlement, Purpose.RESERVATION)

    def _once_its_tasks_have_ended(self, unit: SchedulingUnit) -> SchedulingUnit | None:
        """Returns the unit as guaranteed work, if only its Queue's passing pods make it borrow."""
        cluster, quotas, work = self._cluster, self._cluster.quotas, unit.entitlement
        queue = quotas.by_name.get(work.queue)
        if queue is None or queue.reclaim == "Never" or work.is_guaranteed:
            return None

        def is_passing(pod: Pod) -> bool:
            is_own = quotas.name_of(pod.namespace) == queue.name and pod.group != unit.owner
            return is_own and pod.lifetime is Lifetime.TASK

        table, use, gone = cluster.table, dict(queue_use(unit, self._holds)), Gone()
        slots = np.flatnonzero(table.occupied)
        for pod in cluster.pacer.paced(
            table.pods_in(slots[table.by_eviction_class.map(is_passing, slots) > 0])
        ):
            quotas.charge(use, pod.node_name, quotas.freed_by(pod, gone), -1)
        later = within_guarantee(unit, self._holds, quotas.guarantees, use)
        # Its Queue's present use would stop the search, which takes only the pods in the way.
        return later and later._replace(
            ceiling=later.ceiling and later.ceiling._replace(amounts=())
        )

    def _rules(self, unit: SchedulingUnit) -> VictimRules | None:
        quotas, work = self._cluster.quotas, unit.entitlement
        if not quotas.by_name:
            return None
        reclaims = work.is_guaranteed and quotas.by_name[work.queue].reclaim != "Never"
        reclaiming = Reclaiming(Ground.GUARANTEE, quotas.guarantees) if reclaims else None
        shortage = likely_shortage(unit.pods, work.named, self._cluster)
        return VictimRules(self._cluster, work, shortage, reclaiming)

    def _backfilled(self) -> list[str]:
        """Returns the pods that end in time anyway, which must not drive the reservation away."""
        if self.current is None:
            return []
        pods = (pod for node in self.current.nodes for pod in self._cluster.pods_on(node))
        return [pod.uid for pod in pods if 0 < latest_end(pod) <= self.current.lent_until]

    def _has_in_all(self, gang: Gang, unit: SchedulingUnit, policy: EndsSoonest) -> bool:
        """Whether minResources fits beside the pods that stay for ever."""
        if not unit.pods.min_resources:
            return True
        cluster, usable = self._cluster, usable_nodes(gang, self._cluster)
        slots = self._staying(policy, usable)
        return all(
            cluster.nodes.allocatable[k].sum(where=usable) - cluster.table.requests(k)[slots].sum()
            >= float(amount)
            for k, amount in unit.pods.min_resources
        )

    def _staying(self, policy: EndsSoonest, nodes: Mask) -> Indices:
        """Returns the slots in the pod table of the pods that stay on these nodes for ever."""
        table = self._cluster.table
        slots = np.flatnonzero(table.occupied)
        slots = slots[nodes[table.rows[slots]]]
        return slots[policy.for_each(policy.stays_for_ever, slots) > 0]

    def _why_not(self, gang: Gang, unit: SchedulingUnit, policy: EndsSoonest) -> KeptForEver | None:
        cluster, table = self._cluster, self._cluster.table
        nodes = (
            usable_nodes(gang, cluster)
            if unit.pods.min_resources
            else eligible_nodes(unit.members[0], cluster)
        )
        slots = self._staying(policy, nodes)
        if not len(slots) or can_never_fit(GangPlacer(cluster, unit)):
            return None
        # The likeliest to be in the way asks for the most of what the gang does.
        sizes = cluster.nodes.allocatable
        wanted = {k for k, _ in (*unit.members[0].demand.requests, *unit.pods.min_resources)}
        shares = sum(table.requests(k)[slots] / sizes[k].max(initial=1) for k in wanted)
        (pod,) = table.pods_in(slots[[np.argmax(shares)]])
        owner = pod.controller
        keeper = Name("a static pod", "a static pod", is_foreign=False)
        if owner and pod.lifetime is not Lifetime.STATIC:
            text = f"a pod of {owner.kind} {pod.namespace}/{owner.name}"
            keeper = name_of_pod(pod, gang.ref.namespace, text)
        return KeptForEver(keeper, pod.node_name)

    def _with_stand_ins(self, gang: Gang, unit: SchedulingUnit) -> SchedulingUnit:
        """Adds pods like the last member, to hold what minResources asks beyond the members."""
        model = unit.members[-1]
        counted = [*gang.at(*STAYING, Stage.SUCCEEDED), *unit.members[: unit.need.size]]
        beyond = {
            resource: extra
            for resource, amount in unit.pods.min_resources
            if resource != PODS and model.demand.of(resource)
            if (extra := amount - sum(pod.demand.of(resource) for pod in counted)) > 0
        }
        copies = (
            math.ceil(extra / model.demand.of(resource)) for resource, extra in beyond.items()
        )
        count = min(max(copies, default=0), _MAX_STAND_INS)
        if not count:
            return unit._replace(pods=unit.pods._replace(min_resources=()))
        requests = (
            *((resource, extra // count or 1) for resource, extra in beyond.items()),
            (PODS, 1),
        )
        demand = structs.replace(model.demand, requests=requests, ports=(), devices=(), shared=())
        # The pods that are to come need not select the nodes that their driver does.
        rules = structs.replace(
            model.node_rules, selector=EVERYTHING, required=None, named_nodes=None
        )
        stand_ins = [
            structs.replace(
                model, uid=f"{model.uid}/{i}", demand=demand, node_rules=rules, claims=()
            )
            for i in range(count)
        ]
        members = unit.members[: unit.need.size] if not unit.need.roles else unit.members
        need = unit.need._replace(members=unit.need.size + count)
        pods = unit.pods._replace(members=[*members, *stand_ins], need=need, min_resources=())
        return unit._replace(pods=pods)
