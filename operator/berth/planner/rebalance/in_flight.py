"""Follows each move from its eviction until its replacement is Ready.

           the controller's next pod                  Binding
held  ------------------------------------> nominated -------> landed ---> Ready, or expired
"""

import hashlib
import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import msgspec

from berth.allocators.devices.completion import WAITING_FOR_CLAIM
from berth.cluster.state import Cluster
from berth.model.pod import Pod
from berth.model.quantity import seconds_of, timestamp_of
from berth.model.schemas.rebalance import MAX_COOLDOWNS, MAX_IN_FLIGHT, MAX_RECENT, RecentEntry
from berth.planner.arbiter.entitlement import Purpose
from berth.planner.feasibility import fits_on
from berth.planner.holds import LOWEST_PRIORITY, Requester
from berth.planner.move import Move
from berth.planner.queue.scheduling_queue import SchedulingQueue

# This is added to the victim's grace period, which a StatefulSet waits out before replacing it.
_HOLD_SECONDS = 60.0
# Its owner chooses a pod's grace period, and the room is kept from everybody else.
_MAX_GRACE_SECONDS = 3600
_REFUSAL_SECONDS = 300.0


@dataclass(eq=False, slots=True)
class InFlightMove:
    """A move that has started, and whose replacement is not Ready yet."""

    policy: str
    workload: str
    """The UID of the victim's top owner."""
    victim_uid: str
    source: str
    stand_in: Pod
    """The pod that holds the room. It has the victim's name, and is on the destination."""
    shape: str
    reason: str
    started: float
    expires: float
    detail: str = ""
    is_resumed: bool = False
    replacement: str = ""
    is_steered: bool = False
    has_landed: bool = False


class Cooldown(NamedTuple):
    """The time after a move during which no other pod of the same workload is moved."""

    policy: str
    until: float
    is_earned: bool = False
    """Whether a move has run its course, so that calling off another does not end it."""


def shape_of(pod: Pod) -> str:
    """Returns a digest of the pod's requests and ports, which tells a controller's pods apart."""
    encoded = msgspec.json.encode([pod.demand.requests, pod.demand.ports])
    return hashlib.sha256(encoded).hexdigest()[:16]


class InFlightMoves:
    """All moves in flight, with the cooldowns, refusals and records that moves leave behind."""

    def __init__(self, cluster: Cluster, queue: SchedulingQueue) -> None:
        self._cluster = cluster
        self._queue = queue
        self._by_owner: dict[str, list[InFlightMove]] = {}
        self._changed: dict[str, str] = {}
        self._refusals: dict[str, tuple[str, float]] = {}
        self.cooldowns: dict[str, Cooldown] = {}
        """Each workload's cooldown, by its top owner's UID."""
        self.unreported: set[str] = set()
        """The policies whose lists have changed."""
        self.outcomes: Counter[tuple[str, str]] = Counter()
        """How many moves have ended, by reason and outcome."""
        self.recent: dict[str, deque[RecentEntry]] = {}
        """Each policy's last moves that have ended, the newest first."""
        self.next_due = math.inf
        self._now = -math.inf

    def __iter__(self) -> Iterator[InFlightMove]:
        return (tracked for moves in self._by_owner.values() for tracked in moves)

    @property
    def slots_left(self) -> int:
        """How many more moves may start. Each is first written to the status's bounded lists."""
        return min(MAX_IN_FLIGHT - sum(1 for _ in self), MAX_COOLDOWNS - len(self.cooldowns))

    def of(self, move: Move) -> InFlightMove | None:
        moves = self._by_owner.get(move.pod.owner_uid, ())
        return next((each for each in moves if each.victim_uid == move.pod.uid), None)

    def of_owner(self, owner_uid: str) -> Sequence[InFlightMove]:
        return self._by_owner.get(owner_uid, ())

    def workload_of(self, pod: Pod) -> str:
        """Returns the UID of the pod's top owner, by which readiness, limits and cooldowns go."""
        return self._cluster.workloads.top_owner(pod.owner_uid)

    def is_moving(self, workload: str) -> bool:
        return any(each.workload == workload for each in self)

    def accounts_for(self, owner_uid: str, uid: str) -> bool:
        """Whether the pod is the victim or the replacement in one of its owner's moves."""
        moves = self._by_owner.get(owner_uid, ())
        return any(uid in (each.victim_uid, each.replacement) for each in moves)

    def refusal_of(self, uid: str) -> str:
        return self._refusals[uid][0] if uid in self._refusals else ""

    def start(self, policy: str, move: Move, now: float) -> None:
        self._follow_clock(now)
        pod, workload = move.pod, self.workload_of(move.pod)
        expires = now + min(max(pod.grace, 0), _MAX_GRACE_SECONDS) + _HOLD_SECONDS
        origin = policy, workload, pod.uid, pod.node_name, move.stand_in, shape_of(pod), move.reason
        self.add(InFlightMove(*origin, now, expires, move.detail))
        if seconds := self._cluster.policies.rebalancing[policy].cooldown:
            cooldown = Cooldown(policy, now + seconds, self._has_earned_cooldown(workload))
            self.cool_down(workload, cooldown)

    def add(self, tracked: InFlightMove) -> None:
        self._by_owner.setdefault(tracked.stand_in.owner_uid, []).append(tracked)
        held = self._with_free_devices(tracked.stand_in)
        self._queue.holds.add(Purpose.MOVE, held)
        self.unreported.add(tracked.policy)
        # A stored time may be from another clock, so the next review bounds it.
        self.next_due = min(self.next_due, -math.inf if tracked.is_resumed else tracked.expires)

    def cool_down(self, workload: str, cooldown: Cooldown) -> None:
        self.cooldowns[workload] = cooldown
        self.next_due = min(self.next_due, cooldown.until)

    def shorten_cooldowns(self, policy: str, now: float) -> None:
        """Ends the policy's cooldowns no later than one that starts now, since it may be new."""
        self._follow_clock(now)
        latest = now + self._cluster.policies.rebalancing[policy].cooldown
        for workload, cooldown in list(self.cooldowns.items()):
            if cooldown.policy == policy and cooldown.until > latest:
                self.cool_down(workload, cooldown._replace(until=latest))
                self.unreported.add(policy)
        if self.next_due <= now:
            self._expire(now)

    def remember(self, policy: str, recent: Iterable[RecentEntry]) -> None:
        """Starts a policy's record with the moves that an earlier run has listed."""
        self.recent[policy] = deque(islice(recent, MAX_RECENT), MAX_RECENT)

    def call_off(self, move: Move, refusal: str, now: float) -> None:
        """Ends a move whose victim stays, and the cooldown too unless another move needs it."""
        self._follow_clock(now)
        if tracked := self.of(move):
            self._end(tracked, "refused" if refusal else "abandoned")
        workload = tracked.workload if tracked else self.workload_of(move.pod)
        if not self.is_moving(workload) and not self._has_earned_cooldown(workload):
            self.cooldowns.pop(workload, None)
        if refusal:
            self._refusals[move.pod.uid] = (refusal, now + _REFUSAL_SECONDS)
            self.next_due = min(self.next_due, now + _REFUSAL_SECONDS)

    def pod_changed(self, pod: Pod) -> None:
        if pod.owner_uid in self._by_owner:
            self._changed[pod.uid] = pod.owner_uid

    def steer_again(self, pod: Pod) -> None:
        """Lets a replacement be nominated again, after its Binding was not made."""
        for tracked in self._by_owner.get(pod.owner_uid, ()):
            tracked.is_steered &= tracked.replacement != pod.uid

    def review(self, pending: Mapping[str, Pod], assumed: set[str], now: float) -> None:
        self._follow_clock(now)
        changed, self._changed = self._changed, {}
        for uid, owner_uid in changed.items():
            pod = self._cluster.pods.get(uid) or pending.get(uid)
            if pod and uid not in assumed and (tracked := self._replaced_by(pod, owner_uid)):
                self._follow(tracked, pod)
        if self.next_due <= now:
            self._expire(now)

    def _follow_clock(self, now: float) -> None:
        """Moves every time back as far as the clock has stepped back, so that none lasts longer."""
        step, self._now = self._now - now, now
        if step <= 0:
            return
        for tracked in self:
            tracked.started -= step
            tracked.expires -= step
        self.cooldowns = {k: c._replace(until=c.until - step) for k, c in self.cooldowns.items()}
        self._refusals = {k: (why, until - step) for k, (why, until) in self._refusals.items()}
        self.unreported |= {each.policy for each in self}
        self.unreported |= {each.policy for each in self.cooldowns.values()}
        self.next_due -= step

    def _has_earned_cooldown(self, workload: str) -> bool:
        return workload in self.cooldowns and self.cooldowns[workload].is_earned

    def _complete(self, tracked: InFlightMove, outcome: str) -> None:
        """Ends a move that was not called off."""
        self._end(tracked, outcome)
        if cooldown := self.cooldowns.get(tracked.workload):
            self.cooldowns[tracked.workload] = cooldown._replace(is_earned=True)

    def _replaced_by(self, pod: Pod, owner_uid: str) -> InFlightMove | None:
        moves = self._by_owner.get(owner_uid, [])
        for tracked in moves:
            if tracked.replacement == pod.uid:
                return tracked
        shape = shape_of(pod)
        evicting = self._cluster.evicting

        def unlikeness(each: InFlightMove) -> tuple[bool, ...]:
            return each.stand_in.name != pod.name, each.shape != shape, each.victim_uid in evicting

        vacant = [each for each in moves if not each.replacement and _is_new(pod, each)]
        if pod.is_stateful:  # while the victim is there, a pod with another name is a scale-up
            placed = self._cluster.pods
            vacant = [
                e for e in vacant if e.stand_in.name == pod.name or e.victim_uid not in placed
            ]
        return min(vacant, key=unlikeness, default=None)

    def _follow(self, tracked: InFlightMove, pod: Pod) -> None:
        queue, to = self._queue, tracked.stand_in.node_name
        tracked.replacement = pod.uid
        if pod.gated or _waits_for_a_claim(pod):
            return
        queue.holds.drop(Purpose.MOVE, tracked.stand_in.uid)
        if not pod.node_name and not tracked.is_steered:
            # A nominee tries its node first, yields to every hard rule, and is not scored.
            tracked.is_steered = True
            if shape_of(pod) == tracked.shape or self._fits(pod.on(to)):
                queue.nominate(self._with_free_devices(pod.on(to)))
        if pod.node_name and not tracked.has_landed:
            tracked.has_landed = True
            elsewhere = None if pod.node_name == to else pod.node_name
            self._record(tracked, "elsewhere" if elsewhere else "landed", elsewhere)
        if pod.node_name and pod.ready:
            self._complete(tracked, "")

    def _with_free_devices(self, placed: Pod) -> Pod:
        """A hold would as soon choose a leaving pod's devices, and give the free ones away."""
        if not placed.has_device_claims:
            return placed
        with self._queue.holds.seen_by(LOWEST_PRIORITY):
            return self._cluster.reserve(placed)

    def _fits(self, nominee: Pod) -> bool:
        """A replacement that has grown must not crowd out the others for whom room is held."""
        holds = self._queue.holds
        entitlement = holds.arbiter.of_held(nominee, nominee.priority).as_borrower()
        with holds.seen_by(Requester(entitlement, nominee.uid, may_backfill=True)):
            return fits_on(nominee, self._cluster)

    def _expire(self, now: float) -> None:
        for tracked in list(self):
            length = min(tracked.expires - tracked.started, _MAX_GRACE_SECONDS + _HOLD_SECONDS)
            tracked.expires = min(tracked.expires, now + length)
            if tracked.expires <= now:
                self._complete(tracked, "expired")
        self.unreported |= {each.policy for each in self.cooldowns.values() if each.until <= now}
        self.cooldowns = {k: each for k, each in self.cooldowns.items() if each.until > now}
        self._refusals = {k: each for k, each in self._refusals.items() if each[1] > now}
        ends = [each.until for each in self.cooldowns.values()]
        ends += [until for _, until in self._refusals.values()]
        self.next_due = min([*ends, *(tracked.expires for tracked in self)], default=math.inf)

    def _end(self, tracked: InFlightMove, outcome: str) -> None:
        owner_uid = tracked.stand_in.owner_uid
        self._by_owner[owner_uid].remove(tracked)
        if not self._by_owner[owner_uid]:
            del self._by_owner[owner_uid]
        self._queue.holds.drop(Purpose.MOVE, tracked.stand_in.uid)
        self.unreported.add(tracked.policy)
        if not tracked.has_landed:
            self._record(tracked, outcome)

    def _record(self, tracked: InFlightMove, outcome: str, landed_on: str | None = None) -> None:
        self.outcomes[tracked.reason, outcome] += 1
        self.unreported.add(tracked.policy)
        # An abandoned move has touched nobody, and is planned again.
        if outcome != "abandoned" and tracked.policy in self._cluster.policies.by_name:
            entry = {
                "pod": str(tracked.stand_in),
                "from": tracked.source,
                "to": tracked.stand_in.node_name,
                "reason": tracked.reason,
                "detail": tracked.detail,
                "outcome": outcome,
                "landedOn": landed_on,
                "time": timestamp_of(self._now),
            }
            recent = self.recent.setdefault(tracked.policy, deque(maxlen=MAX_RECENT))
            recent.appendleft(RecentEntry.model_validate(entry))


def _waits_for_a_claim(pod: Pod) -> bool:
    """A template's claim is made only after its pod, which can hold no devices until then."""
    needs = (ref.need for ref in pod.claims if ref.need)
    return not pod.node_name and any(need.reason == WAITING_FOR_CLAIM for need in needs)


def _is_new(pod: Pod, tracked: InFlightMove) -> bool:
    """Whether the pod can be the move's replacement.

    Any pending replica can, since none was pending when the move began. One that was bound before a
    restart, or by another scheduler that the template now names, is judged by its age.
    """
    if pod.terminating or pod.uid == tracked.victim_uid:
        return False
    if not pod.node_name:
        return True
    if tracked.is_resumed:
        was_unseen = pod.node_name == tracked.stand_in.node_name
    else:
        was_unseen = pod.scheduler_name != tracked.stand_in.scheduler_name
    return was_unseen and seconds_of(pod.created) >= math.floor(tracked.started)
