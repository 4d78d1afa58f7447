"""Finds the room that a gang would get by waiting for pods to end."""

from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from berth.cluster.gangs import Gang
from berth.cluster.indexes.rows import Indices, Mask, Vector
from berth.cluster.quota.ledger import Gone
from berth.cluster.state import Cluster
from berth.model.pod import Lifetime, Pod
from berth.model.quantity import seconds_of
from berth.planner.arbiter.shortage import likely_shortage
from berth.planner.arbiter.victim_rules import Ground, Reclaiming, VictimRules
from berth.planner.diagnosis.names import Name, name_of_pod
from berth.planner.diagnosis.shortages import KeptForEver
from berth.planner.feasibility import eligible_nodes
from berth.planner.gangs.causes import can_never_fit
from berth.planner.gangs.placement import GangPlacer
from berth.planner.gangs.promises import usable_nodes
from berth.planner.gangs.stand_ins import with_stand_ins
from berth.planner.gangs.status import Reservation
from berth.planner.holds import Backfill, Holds
from berth.planner.pod_set import bulk
from berth.planner.preemption.for_gang import clear_for_gang
from berth.planner.preemption.victim_policy import FREE, UNTOUCHABLE, VictimPolicy
from berth.planner.reserving.room import ConfinedPlacer, Room
from berth.planner.unit import (
    SchedulingUnit,
    at_shared_limits,
    each_way,
    queue_use,
    within_guarantee,
)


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


def _is_as_near(room: Room, current: Reservation) -> bool:
    terms = round(room.in_the_way, 6), room.lent_until, room.entitlement
    return terms == (current.in_the_way, current.lent_until, current.entitlement)


class BusyNodes:
    """Searches for a whole gang's room among the nodes that exist."""

    def __init__(self, holds: Holds) -> None:
        self._cluster = holds.cluster
        self._holds = holds

    def room_for(
        self,
        gang: Gang,
        unit: SchedulingUnit,
        current: Reservation | None,
        passed: Backfill,
        closed: Collection[str],
    ) -> Room | KeptForEver | None:
        """Returns room outside the `closed` nodes, or else why waiting is no use.

        A reservation does not move to nodes that are only as good as its own.
        """
        found = self._search(gang, unit, current, passed, closed)
        if not isinstance(found, Room) or current is None or not _is_as_near(found, current):
            return found
        if {pod.node_name for pod in found.members} == set(current.nodes):
            return found
        others = self._cluster.nodes.by_name.keys() - current.nodes
        same = self._search(gang, unit, current, passed, others.union(closed))
        return same if isinstance(same, Room) and _is_as_near(same, current) else found

    def _search(
        self,
        gang: Gang,
        unit: SchedulingUnit,
        current: Reservation | None,
        passed: Backfill,
        closed: Collection[str],
    ) -> Room | KeptForEver | None:
        cluster, holds = self._cluster, self._holds
        later = self._once_its_tasks_have_ended(unit)
        for way in each_way(later or unit):
            # The hold is the gang's as it is entitled now, and so are the holds that it may pass.
            seen = way._replace(entitlement=unit.entitlement) if later else way
            with (
                holds.seen_by(seen.requester(may_backfill=passed)),
                cluster.trial(anticipates=True),
            ):
                policy = EndsSoonest(cluster, way, self._backfilled(current), self._rules(way))
                placer = ConfinedPlacer(cluster, with_stand_ins(gang, seen), closed)
                found = (
                    clear_for_gang(placer, policy) if self._has_in_all(gang, way, policy) else None
                )
                cause = None if found or closed else self._why_not(gang, way, policy)
            if found:
                break
        else:
            return cause
        in_the_way = found.victims.pods + found.awaited
        reclaims = any(
            holds.arbiter.is_foreign(unit.entitlement, pod) for pod in found.victims.pods
        )
        return Room(
            found.placed,
            (seen if way.entitlement.is_guaranteed else seen.as_borrower()).entitlement,
            in_the_way=sum(bulk(pod, cluster) for pod in cluster.pacer.paced(in_the_way)),
            lent_until=max(map(latest_end, in_the_way), default=0.0),
            holds_guarantee=way is later and reclaims,
        )

    def _backfilled(self, current: Reservation | None) -> list[str]:
        """Returns the pods that end in time anyway, which must not drive the reservation away."""
        if current is None:
            return []
        pods = (pod for node in current.nodes for pod in self._cluster.pods_on(node))
        return [pod.uid for pod in pods if 0 < latest_end(pod) <= current.lent_until]

    def _once_its_tasks_have_ended(self, unit: SchedulingUnit) -> SchedulingUnit | None:
        """Returns the unit as guaranteed work, if only its Queue's passing pods make it borrow."""
        cluster, quotas, work = self._cluster, self._cluster.quotas, unit.entitlement
        queue = quotas.by_name.get(work.queue)
        if queue is None or work.beside(work.above).is_guaranteed:
            return None
        if not self._holds.arbiter.grounds_to_reclaim(work.guaranteed_by(queue.name)):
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
        reclaims = Ground.GUARANTEE in self._holds.arbiter.grounds_to_reclaim(work)
        reclaiming = Reclaiming(Ground.GUARANTEE, quotas.guarantees) if reclaims else None
        shortage = likely_shortage(unit.pods, work.named, self._cluster)
        at_limits = at_shared_limits(unit, self._holds)
        return VictimRules(self._cluster, work, shortage, reclaiming, at_limits)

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
