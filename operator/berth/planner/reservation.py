"""Holds freed room for the first gang that has waited too long, so that it cannot starve."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np
from msgspec import structs

from berth.cluster.gangs import STAYING, Gang, Stage
from berth.cluster.indexes.rows import Indices, Mask
from berth.cluster.state import Cluster
from berth.model.gangs.membership import GroupRef
from berth.model.pod import Lifetime, Pod
from berth.model.quantity import PODS, seconds_of
from berth.model.selectors import EVERYTHING
from berth.planner.feasibility import eligible_nodes
from berth.planner.gangs.capacity import bulk
from berth.planner.gangs.causes import can_never_fit
from berth.planner.gangs.placement import GangPlacer
from berth.planner.gangs.promises import usable_nodes
from berth.planner.gangs.status import Reservation
from berth.planner.holds import Holds, Purpose
from berth.planner.preemption.for_gang import clear_for_gang
from berth.planner.preemption.victim_policy import FREE, UNTOUCHABLE, VictimPolicy
from berth.planner.queue.entry import Rank, Urgency
from berth.planner.unit import SchedulingUnit

_MAX_STAND_INS = 256


def latest_end(pod: Pod) -> float:
    """Returns when its own or its Job's deadline ends the pod, or 0 if it has neither."""
    own = seconds_of(pod.started or pod.created) + pod.deadline if pod.deadline else 0.0
    return min(filter(None, (own, pod.ends_by)), default=0.0)


class EndsSoonest(VictimPolicy):
    """Prefers the pods that will end soonest by themselves. They are awaited, never evicted."""

    def __init__(
        self, cluster: Cluster, unit: SchedulingUnit, gone_in_time: Collection[str]
    ) -> None:
        super().__init__(cluster, free={*cluster.evicting, *gone_in_time}, kept=())
        self._own = unit.lead.group
        self._queue = unit.queue
        preempts = unit.lead.may_preempt and cluster.policies.effective(unit.lead.identity).preempts
        self._preempts_below = unit.priority if preempts else -math.inf

    def stays_for_ever(self, pod: Pod) -> bool:
        """A replica that the gang can preempt, once the others have ended, does not."""
        can_be_preempted = pod.lifetime is Lifetime.REPLICA and pod.priority < self._preempts_below
        if self._queue and self.cluster.quotas.name_of(pod.namespace) not in ("", self._queue.name):
            can_be_preempted = False
        is_kept = pod.lifetime >= Lifetime.REPLICA and not can_be_preempted
        return is_kept and not pod.deletion_due and pod.group != self._own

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
        cluster: Cluster,
        holds: Holds,
        on_change: Callable[[Reservation | None, Reservation | None], None],
    ) -> None:
        self._cluster = cluster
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
        if ends_in_time or _is_of_another_queue(self.current, unit):
            return ends_in_time
        is_partly_bound = unit.is_minimum and unit.gang and unit.gang.count(*STAYING)
        if is_partly_bound and unit.priority >= self.current.priority:
            return True  # it is wasting room of its own until it is whole
        first = unit.members[0]
        is_older = (first.created, first.name, first.namespace) < self.current.rank[2:]
        # A short reserveAfterSeconds puts no gang ahead of an older one.
        return unit.is_minimum and is_older and unit.priority >= self.current.priority

    def keeps_out(self, pod: Pod) -> bool:
        """Whether the reservation binds the pod, and one of its nodes has the resources for it."""
        cluster = self._cluster
        if self.current is None:
            return False
        is_foreign = self.current.queue and cluster.quotas.name_of(pod.namespace) not in (
            "",
            self.current.queue,
        )
        if self.current.priority < pod.priority and not is_foreign:
            return False
        rows = cluster.nodes.rows_of([n for n in self.current.nodes if n in cluster.nodes.by_name])
        for resource, amount in pod.demand.requests:
            unused = cluster.nodes.allocatable[resource] - cluster.requested[resource]
            rows = rows[unused[rows] >= float(amount)]
        return len(rows) > 0

    def consider(self, gang: Gang, unit: SchedulingUnit, rank: Rank, now: float) -> str:
        """Reserves room for the gang unless one ahead of it has, or says why waiting is no use.

        It plans anew each time, so that the reservation follows the free room.
        """
        current, cluster = self.current, self._cluster
        if current and current.gang != gang.ref and _goes_before(current, unit, rank):
            return ""
        placer = GangPlacer(cluster, self._with_stand_ins(gang, unit))
        with (
            self._holds.seen_by(unit.requester(may_backfill=True)),
            cluster.trial(anticipates=True),
        ):
            policy = EndsSoonest(cluster, unit, self._backfilled())
            found = clear_for_gang(placer, policy) if self._has_in_all(gang, unit, policy) else None
            cause = "" if found else self._why_not(gang, unit, policy)
        if found is None:
            self.drop(gang.ref)
        else:
            in_the_way = found.victims.pods + found.awaited
            until = max(map(latest_end, in_the_way), default=0.0)
            queue = unit.queue.name if unit.queue else ""
            is_borrowed = bool(queue) and not unit.guaranteed_on
            size = round(sum(bulk(pod, cluster) for pod in cluster.pacer.paced(in_the_way)), 6)
            self._replace(
                Reservation(
                    gang.ref,
                    rank,
                    unit.priority,
                    found.placed,
                    until,
                    size,
                    now,
                    queue,
                    is_borrowed,
                )
            )
        return cause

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
                self._holds.add(Purpose.RESERVATION, pod, new.priority, is_borrowed=new.is_borrowed)
        self._on_change(old, new)

    def _backfilled(self) -> list[str]:
        """Returns the pods that end in time anyway, which must not drive the reservation away."""
        if self.current is None:
            return []
        pods = (pod for node in self.current.nodes for pod in self._cluster.pods_on(node))
        return [pod.uid for pod in pods if 0 < latest_end(pod) <= self.current.lent_until]

    def _has_in_all(self, gang: Gang, unit: SchedulingUnit, policy: EndsSoonest) -> bool:
        """Whether minResources fits beside the pods that stay for ever."""
        if not unit.min_resources:
            return True
        cluster, usable = self._cluster, usable_nodes(gang, self._cluster)
        slots = self._staying(policy, usable)
        return all(
            cluster.nodes.allocatable[k].sum(where=usable) - cluster.table.requests(k)[slots].sum()
            >= float(amount)
            for k, amount in unit.min_resources
        )

    def _staying(self, policy: EndsSoonest, nodes: Mask) -> Indices:
        """Returns the slots in the pod table of the pods that stay on these nodes for ever."""
        table = self._cluster.table
        slots = np.flatnonzero(table.occupied)
        slots = slots[nodes[table.rows[slots]]]
        return slots[table.by_eviction_class.map(policy.stays_for_ever, slots) > 0]

    def _why_not(self, gang: Gang, unit: SchedulingUnit, policy: EndsSoonest) -> str:
        cluster, table = self._cluster, self._cluster.table
        nodes = (
            usable_nodes(gang, cluster)
            if unit.min_resources
            else eligible_nodes(unit.members[0], cluster)
        )
        slots = self._staying(policy, nodes)
        if not len(slots) or can_never_fit(GangPlacer(cluster, unit)):
            return ""
        # The likeliest to be in the way asks for the most of what the gang does.
        sizes = cluster.nodes.allocatable
        wanted = {k for k, _ in (*unit.members[0].demand.requests, *unit.min_resources)}
        shares = sum(table.requests(k)[slots] / sizes[k].max(initial=1) for k in wanted)
        (pod,) = table.pods_in(slots[[np.argmax(shares)]])
        owner = pod.controller
        keeper = "a static pod"
        if owner and pod.lifetime is not Lifetime.STATIC:
            keeper = f"a pod of {owner.kind} {pod.namespace}/{owner.name}"
        return (
            "No room is reserved for it, since it needs room that pods keep for ever,"
            f" such as {keeper} on {pod.node_name}."
        )

    def _with_stand_ins(self, gang: Gang, unit: SchedulingUnit) -> SchedulingUnit:
        """Adds pods like the last member, to hold what minResources asks beyond the members."""
        model = unit.members[-1]
        counted = [*gang.at(*STAYING, Stage.SUCCEEDED), *unit.members[: unit.need.size]]
        beyond = {
            resource: extra
            for resource, amount in unit.min_resources
            if resource != PODS and model.demand.of(resource)
            if (extra := amount - sum(pod.demand.of(resource) for pod in counted)) > 0
        }
        copies = (
            math.ceil(extra / model.demand.of(resource)) for resource, extra in beyond.items()
        )
        count = min(max(copies, default=0), _MAX_STAND_INS)
        if not count:
            return unit._replace(min_resources=())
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
        return unit._replace(members=[*members, *stand_ins], need=need, min_resources=())


def _is_of_another_queue(reservation: Reservation, unit: SchedulingUnit) -> bool:
    return unit.queue is not None and reservation.queue not in ("", unit.queue.name)


def _goes_before(reservation: Reservation, unit: SchedulingUnit, rank: Rank) -> bool:
    if _is_of_another_queue(reservation, unit):
        return (reservation.is_borrowed, reservation.rank[2:]) < (not unit.guaranteed_on, rank[2:])
    return _turn(reservation.rank) < _turn(rank)


def _turn(rank: Rank) -> Rank:
    """Returns a gang's place by priority and age alone, unless it is partly bound."""
    return rank[0], rank[1] != Urgency.PARTLY_BOUND, *rank[2:]
