"""Follows each move from its eviction until its replacement is Ready.

        a pod of the same owner and shape             Binding
held  ------------------------------------> nominated -------> landed ---> Ready, or expired
"""

import hashlib
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from berth.cluster.state import Cluster
from berth.model.instants import seconds_of
from berth.model.pod import Pod
from berth.model.rebalance_resource import MOST_COOLDOWNS, MOST_IN_FLIGHT
from berth.planner.holds import Purpose
from berth.planner.rebalance.move import Move
from berth.planner.waiting import Waiting

# Beyond the victim's grace period, which a StatefulSet waits out before it replaces a pod.
_HOLD_SECONDS = 60.0
_REFUSAL_SECONDS = 300.0


@dataclass(eq=False, slots=True)
class Flight:
    policy: str
    victim_uid: str
    source: str
    stand_in: Pod
    """Has the victim's name, and is on the destination."""
    shape: str
    reason: str
    started: float
    expires: float
    is_resumed: bool = False
    replacement: str = ""
    is_steered: bool = False
    has_landed: bool = False


class Cooldown(NamedTuple):
    policy: str
    until: float


def shape_of(pod: Pod) -> str:
    encoded = msgspec.json.encode([pod.demand.requests, pod.demand.ports])
    return hashlib.sha256(encoded).hexdigest()[:16]


class Flights:
    def __init__(self, cluster: Cluster, waiting: Waiting) -> None:
        self._cluster = cluster
        self._waiting = waiting
        self._by_owner: dict[str, list[Flight]] = {}
        self._changed: dict[str, str] = {}
        self._refusals: dict[str, tuple[str, float]] = {}
        self.cooldowns: dict[str, Cooldown] = {}
        """By the owner's UID."""
        self.unreported: set[str] = set()
        """The policies whose lists have changed."""
        self.outcomes: Counter[tuple[str, str]] = Counter()
        """By reason and outcome."""
        self.next_due = math.inf

    def __iter__(self) -> Iterator[Flight]:
        return (flight for flights in self._by_owner.values() for flight in flights)

    @property
    def vacancies(self) -> int:
        """A move is written down before it starts, and those lists are bounded."""
        return min(MOST_IN_FLIGHT - sum(1 for _ in self), MOST_COOLDOWNS - len(self.cooldowns))

    def of(self, move: Move) -> Flight | None:
        flights = self._by_owner.get(move.pod.owner_uid, ())
        return next((each for each in flights if each.victim_uid == move.pod.uid), None)

    def accounts_for(self, owner_uid: str, uid: str) -> bool:
        flights = self._by_owner.get(owner_uid, ())
        return any(uid in (each.victim_uid, each.replacement) for each in flights)

    def refusal_of(self, uid: str) -> str:
        return self._refusals[uid][0] if uid in self._refusals else ""

    def start(self, policy: str, move: Move, now: float) -> None:
        pod = move.pod
        expires = now + pod.grace + _HOLD_SECONDS
        shape, source = shape_of(pod), pod.node_name
        self.add(Flight(policy, pod.uid, source, move.stand_in, shape, move.reason, now, expires))
        if seconds := self._cluster.policies.rebalancing[policy].cooldown:
            self.cool_down(pod.owner_uid, Cooldown(policy, now + seconds))

    def add(self, flight: Flight) -> None:
        self._by_owner.setdefault(flight.stand_in.owner_uid, []).append(flight)
        self._waiting.holds.add(Purpose.MOVE, flight.stand_in, flight.stand_in.priority)
        self.unreported.add(flight.policy)
        self.next_due = min(self.next_due, flight.expires)

    def cool_down(self, owner_uid: str, cooldown: Cooldown) -> None:
        self.cooldowns[owner_uid] = cooldown
        self.next_due = min(self.next_due, cooldown.until)

    def call_off(self, move: Move, refusal: str, now: float) -> None:
        """The victim stays, so its workload has had no move to cool down from."""
        if flight := self.of(move):
            self._end(flight, "refused" if refusal else "abandoned")
        if move.pod.owner_uid not in self._by_owner:
            self.cooldowns.pop(move.pod.owner_uid, None)
        if refusal:
            self._refusals[move.pod.uid] = (refusal, now + _REFUSAL_SECONDS)
            self.next_due = min(self.next_due, now + _REFUSAL_SECONDS)

    def pod_changed(self, pod: Pod) -> None:
        if pod.owner_uid in self._by_owner:
            self._changed[pod.uid] = pod.owner_uid

    def steer_again(self, pod: Pod) -> None:
        """Its Binding was not made."""
        for flight in self._by_owner.get(pod.owner_uid, ()):
            flight.is_steered &= flight.replacement != pod.uid

    def review(self, pending: Mapping[str, Pod], assumed: set[str], now: float) -> None:
        changed, self._changed = self._changed, {}
        for uid, owner_uid in changed.items():
            pod = self._cluster.pods.get(uid) or pending.get(uid)
            if pod and uid not in assumed and (flight := self._replaced_by(pod, owner_uid)):
                self._follow(flight, pod)
        if self.next_due <= now:
            self._expire(now)

    def _replaced_by(self, pod: Pod, owner_uid: str) -> Flight | None:
        flights = self._by_owner.get(owner_uid, [])
        for flight in flights:
            if flight.replacement == pod.uid:
                return flight
        shape = shape_of(pod)
        vacant = [f for f in flights if not f.replacement and f.shape == shape and _is_new(pod, f)]
        doomed = self._cluster.doomed
        return min(
            vacant,
            key=lambda f: (f.stand_in.name != pod.name, f.victim_uid in doomed),
            default=None,
        )

    def _follow(self, flight: Flight, pod: Pod) -> None:
        waiting, to = self._waiting, flight.stand_in.node_name
        flight.replacement = pod.uid
        if pod.gated:
            return
        waiting.holds.drop(Purpose.MOVE, flight.stand_in.uid)
        if not pod.node_name and not flight.is_steered:
            # A nominee tries its node first, yields to every hard rule, and is not scored.
            flight.is_steered = True
            waiting.nominate(pod.on(to), pod.priority)
        if pod.node_name and not flight.has_landed:
            flight.has_landed = True
            self.outcomes[flight.reason, "landed" if pod.node_name == to else "elsewhere"] += 1
            self.unreported.add(flight.policy)
        if pod.node_name and pod.ready:
            self._end(flight, "")

    def _expire(self, now: float) -> None:
        for flight in [each for each in self if each.expires <= now]:
            self._end(flight, "expired")
        self.unreported |= {each.policy for each in self.cooldowns.values() if each.until <= now}
        self.cooldowns = {k: each for k, each in self.cooldowns.items() if each.until > now}
        self._refusals = {k: each for k, each in self._refusals.items() if each[1] > now}
        ends = [each[1] for each in (*self.cooldowns.values(), *self._refusals.values())]
        self.next_due = min([*ends, *(flight.expires for flight in self)], default=math.inf)

    def _end(self, flight: Flight, outcome: str) -> None:
        owner_uid = flight.stand_in.owner_uid
        self._by_owner[owner_uid].remove(flight)
        if not self._by_owner[owner_uid]:
            del self._by_owner[owner_uid]
        self._waiting.holds.drop(Purpose.MOVE, flight.stand_in.uid)
        self.unreported.add(flight.policy)
        if not flight.has_landed:
            self.outcomes[flight.reason, outcome] += 1


def _is_new(pod: Pod, flight: Flight) -> bool:
    """No replica was pending when the move began. One bound before a restart goes by its age."""
    if pod.terminating or pod.uid == flight.victim_uid:
        return False
    is_there = flight.is_resumed and pod.node_name == flight.stand_in.node_name
    return not pod.node_name or (is_there and seconds_of(pod.created) >= math.floor(flight.started))
