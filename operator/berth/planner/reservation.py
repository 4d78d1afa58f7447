"""Holds room for gangs that have waited too long or whose pool grows, so that none starves.

Each reservation has nodes of its own. A gang may take those of the gangs that it goes before, and
inherits their age. Every such change improves the sorted list of all reservations' tier,
provisioning, recent share, age and rank, so nodes cannot change hands for ever.
"""

import math
from collections.abc import Iterable
from functools import partial

from berth.allocators.devices.allocator import devices_of
from berth.cluster.gangs import STAYING, Gang, Stage
from berth.cluster.node_matching import named
from berth.filters.rejection import RequeueOn
from berth.model.gangs.membership import GroupRef
from berth.model.reasons import Reason
from berth.planner.arbiter.entitlement import Entitlement, Purpose, must_respect
from berth.planner.arbiter.order import Rank, Urgency, rank, takes_reservation
from berth.planner.diagnosis.causes import GuaranteeHeld
from berth.planner.diagnosis.diagnosis import Diagnosis
from berth.planner.diagnosis.names import name_of_gang
from berth.planner.diagnosis.shortages import KeptForEver
from berth.planner.gangs.messages import not_ready
from berth.planner.gangs.status import Reservation
from berth.planner.gangs.tracker import GangTracker
from berth.planner.gangs.waiting import overdue_at, urgent_at
from berth.planner.holds import Backfill
from berth.planner.provisioning.provisioner import Provisioner
from berth.planner.queue.entry import QueueEntry
from berth.planner.queue.scheduling_queue import REFRESH_SECONDS, SchedulingQueue
from berth.planner.quota.limits import limits_on, may_not_borrow
from berth.planner.reserving.busy_nodes import BusyNodes
from berth.planner.reserving.new_nodes import NewNodes
from berth.planner.reserving.room import Room
from berth.planner.reserving.teams import are_of_one_team, nodes_allowed
from berth.planner.unit import SchedulingUnit, entitled, unit_of_gang

# So many of the first reservations are planned anew wherever room comes free. A search is costly,
# so the others are only when their own nodes change, and every few minutes.
_FOLLOWING_FREE_ROOM = 3


class Reserver:
    """Keeps the reservations, and decides which pods may backfill their room."""

    def __init__(
        self, queue: SchedulingQueue, gangs: GangTracker, provisioner: Provisioner
    ) -> None:
        self._queue = queue
        self._holds = queue.holds
        self._cluster = queue.holds.cluster
        self._gangs = gangs
        self._provisioner = provisioner
        self._busy_nodes = BusyNodes(queue.holds)
        self._new_nodes = NewNodes(queue.holds, lambda ref: self._wake([ref]))
        self._nodes_seen = 0
        self._bases: dict[GroupRef, object] = {}
        """All that each reservation was planned from, unless it follows the free room."""
        self.by_gang: dict[GroupRef, Reservation] = {}

    def may_backfill(self, unit: SchedulingUnit, now: float) -> Backfill:
        """Returns the reservations whose room the unit may use, as it may if it ends in time."""
        if not self.by_gang:
            return False
        end = max(
            min(now + (pod.deadline or math.inf), pod.ends_by or math.inf) for pod in unit.members
        )
        lenders = {
            ref
            for ref, each in self.by_gang.items()
            if end < each.lent_until
            or (each.is_at_limit and each.entitlement.queue != unit.entitlement.queue)
        }
        if unit.is_minimum and unit.gang:
            # A partly bound gang is wasting room of its own until it is whole.
            urgency = Urgency.PARTLY_BOUND if unit.gang.count(*STAYING) else Urgency.USUAL
            place = rank(unit.members[0], unit.priority, urgency)
            lenders |= self._behind(unit.gang, unit.entitlement, place)
        return frozenset(lenders) or False

    def holds_guarantee_from(
        self, unit: SchedulingUnit, may_backfill: Backfill
    ) -> Diagnosis | None:
        """Says so if the unit would keep its Queue's gang from coming within the guarantee."""
        work = unit.entitlement
        if not self.by_gang or not work.queue or work.beside(work.above).is_guaranteed:
            return None
        guaranteed = {k for _, k in self._cluster.quotas.guarantees.of.get(work.queue, ())}
        for each in self._binding(unit, may_backfill):
            held = each.entitlement
            if (
                each.holds_guarantee
                and held.queue == work.queue
                and guaranteed & work.named & held.named
            ):
                cause = GuaranteeHeld(work.queue, name_of_gang(each.gang, unit.members[0]))
                return Diagnosis(cause, RequeueOn.QUOTA)
        return None

    def follows_free_room(self, gang: GroupRef) -> bool:
        return gang in self.by_gang and gang not in self._bases

    def closed_to(self, unit: SchedulingUnit) -> list[str]:
        """Returns the nodes that other gangs have reserved against the unit."""
        binding = self._binding(unit, self.may_backfill(unit, self._cluster.timers.now))
        return sorted(node for each in binding for node in each.nodes)

    def consider(
        self, gang: Gang, unit: SchedulingUnit, entry: QueueEntry, why: Diagnosis
    ) -> KeptForEver | None:
        """Reserves what the gang may of the nodes that no gang ahead has, or says why it cannot.

        It plans anew, so that the reservation follows the free room.
        """
        return self._reserve(gang, unit, entry, why.reason, is_overdue=self._is_overdue(gang))

    def hold_ahead_of_turns(self) -> None:
        """Lets gangs hold new nodes, and those that the last leader held, before any pod's turn."""
        cluster = self._cluster
        if self._nodes_seen == (gains := cluster.nodes.gains):
            return
        resumed = self._gangs.with_stored_reservations()
        self._nodes_seen = gains
        growing = [ref for ref, each in self.by_gang.items() if each.is_partial]
        growing += self._provisioner.granted()
        entries = filter(None, map(self._queue.entries.get, dict.fromkeys([*resumed, *growing])))
        for entry in cluster.pacer.paced(sorted(entries, key=lambda each: each.rank)):
            gang = cluster.gangs.by_member[entry.uids.first()[0]]
            members = [gang.members[Stage.PENDING][uid] for uid in entry.in_order()]
            is_nominated = any(map(self._holds.nominated_node, entry.uids))
            if is_nominated or not_ready(gang, members, cluster.gangs):
                continue
            if devices_of(cluster).prepare(members):
                unit = entitled(unit_of_gang(gang, members), self._holds)
                reason = entry.diagnosis.cause.reason if entry.diagnosis else self._likely(unit)
                if gang.ref in resumed:
                    self._resume(gang, unit, entry, reason)
                else:
                    self._reserve(gang, unit, entry, reason, is_overdue=False)

    def drop(self, gang: GroupRef) -> None:
        self._new_nodes.forget(gang)
        self._replace(gang, None)

    def _resume(self, gang: Gang, unit: SchedulingUnit, entry: QueueEntry, reason: Reason) -> None:
        """Reserves the nodes that its status lists, or else any."""
        reserve = partial(
            self._reserve, gang, unit, entry, reason, is_overdue=self._is_overdue(gang)
        )
        if stored := self._gangs.progress_of(gang).history.reserved_nodes:
            reserve(avoided=self._cluster.nodes.by_name.keys() - stored)
        if gang.ref not in self.by_gang:
            reserve()

    def _reserve(
        self,
        gang: Gang,
        unit: SchedulingUnit,
        entry: QueueEntry,
        reason: Reason,
        *,
        is_overdue: bool,
        avoided: Iterable[str] = (),
    ) -> KeptForEver | None:
        cluster, progress, cause = self._cluster, self._gangs.progress_of(gang), None
        now = cluster.timers.now
        arrived = self._new_nodes.arrived_for(gang, progress, now)
        growing = self._provisioner.nodes_to_hold(gang, arrived)
        lacks_nodes = reason is Reason.UNSCHEDULABLE and not entry.past_headroom[1]
        grows = lacks_nodes and growing.any() and (progress.history.rests_until or now) <= now
        # It may find room only as a borrower, which goes before fewer gangs.
        ways = dict.fromkeys([unit.entitlement, unit.entitlement.as_borrower()])
        for work in ways if grows or is_overdue else ():
            passed = self._behind(gang, work, entry.rank)
            ahead = [e for ref, e in self.by_gang.items() if ref != gang.ref and ref not in passed]
            if (most := self._nodes_allowed(gang, unit, ahead)) <= 0:
                break
            closed, room = [*avoided, *(node for each in ahead for node in each.nodes)], None
            terms = (
                [pod.uid for pod in unit.members],
                unit.need,
                gang.group,
                reason,
                unit.entitlement,
                (growing & ~named(cluster.nodes, closed)).sum(),
            )
            if is_overdue and self._stands(gang.ref, terms, most):
                return None
            if is_overdue:
                found = self._busy_nodes.room_for(
                    gang, unit, self.by_gang.get(gang.ref), passed, closed
                )
                room, cause = (found, None) if isinstance(found, Room) else (None, found)
            if grows and room is None:
                room = self._new_nodes.room_for(gang, unit, growing, passed, closed)
            if room is None or len({pod.node_name for pod in room.members}) > most:
                break
            if self._take(gang, room, entry.rank, is_at_limit=reason is Reason.QUOTA_EXCEEDED):
                if len(ahead) >= _FOLLOWING_FREE_ROOM and not room.is_partial:
                    self._bases[gang.ref] = self._basis(self.by_gang[gang.ref], terms)
                return None
        self._replace(gang.ref, None)
        return cause

    def _likely(self, unit: SchedulingUnit) -> Reason:
        """Returns why a gang that has not been tried would wait."""
        with self._holds.seen_by(unit.requester(may_backfill=False)):
            limits = limits_on(unit, self._cluster)
        is_past = any(each.is_inescapable and each.used + each.asked > each.most for each in limits)
        is_stopped = is_past or may_not_borrow(unit, self._cluster)
        return Reason.QUOTA_EXCEEDED if is_stopped else Reason.UNSCHEDULABLE

    def _nodes_allowed(self, gang: Gang, unit: SchedulingUnit, ahead: list[Reservation]) -> float:
        if self._provisioner.is_provisioned(gang):
            return math.inf  # its nodes were bought for it, and are nobody's loss
        own = [each for each in ahead if are_of_one_team(each.gang, gang.ref, self._cluster)]
        return nodes_allowed(unit, own, self._cluster)

    def _stands(self, gang: GroupRef, terms: object, most: float) -> bool:
        """Whether a reservation far back lacks just what it did, and needs no new plan."""
        if gang not in self._bases:
            return False
        current = self.by_gang[gang]
        is_recent = abs(self._cluster.timers.now - current.made_at) < REFRESH_SECONDS
        return (
            is_recent
            and len(current.nodes) <= most
            and self._bases[gang] == self._basis(current, terms)
        )

    def _basis(self, reservation: Reservation, terms: object) -> object:
        cluster = self._cluster
        nodes = [
            (cluster.nodes.by_name.get(name), self._holds.short_for_reservation(name))
            for name in cluster.pacer.paced(reservation.nodes)
        ]
        return terms, nodes, cluster.quotas.epoch, cluster.policies.epoch

    def _take(self, gang: Gang, room: Room, place: Rank, *, is_at_limit: bool) -> bool:
        """Reserves the room, unless it is another's that the gang does not go before."""
        nodes, old = {pod.node_name for pod in room.members}, self.by_gang.get(gang.ref)
        taken = [e for e in self.by_gang.values() if e is not old and not nodes.isdisjoint(e.nodes)]
        passed = self._behind(gang, room.entitlement, place)
        if not passed.issuperset(each.gang for each in taken):
            return False
        for each in taken:
            self._replace(each.gang, None)
        new = Reservation(
            gang.ref,
            place,
            entitlement=room.entitlement,
            since=min([place.age, *(each.since for each in (old, *taken) if each)]),
            members=room.members,
            lent_until=room.lent_until,
            in_the_way=round(room.in_the_way, 6),
            made_at=self._cluster.timers.now,
            holds_guarantee=room.holds_guarantee,
            is_partial=room.is_partial,
            is_provisioned=self._provisioner.is_provisioned(gang),
            is_at_limit=is_at_limit,
        )
        if is_at_limit and old and not old.is_at_limit:
            self._queue.activate_all()  # other teams may use its room now
        self._replace(gang.ref, new)
        if old is None:  # Its team may now have more than it may.
            self._wake(ref for ref in passed if are_of_one_team(ref, gang.ref, self._cluster))
        return True

    def _replace(self, gang: GroupRef, new: Reservation | None) -> None:
        old = self.by_gang.pop(gang, None)
        self._bases.pop(gang, None)
        kept = {pod.uid for pod in new.members} if new else set()
        for pod in self._cluster.pacer.paced(old.members if old else ()):
            if pod.uid not in kept:
                self._holds.drop(Purpose.RESERVATION, pod.uid)
        if new:
            self.by_gang[gang] = new
            for pod in self._cluster.pacer.paced(new.members):
                self._holds.add(Purpose.RESERVATION, pod, new.entitlement)
        self._gangs.reservation_changed(old, new)

    def _behind(self, gang: Gang, work: Entitlement, place: Rank) -> frozenset[GroupRef]:
        """Returns the other gangs that have a reservation, and that this one goes before."""
        is_provisioned = self._provisioner.is_provisioned(gang)

        def goes_before(held: Reservation) -> bool:
            # Nodes that were bought for one gang do not go to another that only hopes for some.
            differ = work.tier == held.entitlement.tier and is_provisioned != held.is_provisioned
            if differ and (held.is_provisioned or held.is_partial):
                return is_provisioned
            # Or else the eldest gang would always go first, whatever its team has used.
            has_used_less = self._holds.arbiter.has_used_less(work, held.entitlement)
            if has_used_less is False or (has_used_less and self._has_waited_long(gang)):
                return has_used_less
            return takes_reservation(work, place, held.entitlement, held.rank, held.since)

        return frozenset(
            k for k, held in self.by_gang.items() if k != gang.ref and goes_before(held)
        )

    def _has_waited_long(self, gang: Gang) -> bool:
        """It keeps its turn while it rests after a reservation that has lapsed."""
        is_urgent = urgent_at(self._gangs.progress_of(gang)) <= self._cluster.timers.now
        return is_urgent or self._is_overdue(gang)

    def _is_overdue(self, gang: Gang) -> bool:
        cluster = self._cluster
        return (
            overdue_at(gang, self._gangs.progress_of(gang), cluster.policies) <= cluster.timers.now
        )

    def _binding(self, unit: SchedulingUnit, may_backfill: Backfill) -> list[Reservation]:
        return [
            each
            for ref, each in self.by_gang.items()
            if ref != unit.owner
            and not (may_backfill is True or ref in (may_backfill or ()))
            and must_respect(unit.entitlement, each.entitlement, Purpose.RESERVATION)
        ]

    def _wake(self, gangs: Iterable[GroupRef]) -> None:
        self._queue.activate(filter(None, map(self._queue.entries.get, gangs)))
