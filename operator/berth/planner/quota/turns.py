"""Works out each waiting gang's place in the line, for its PodGroup's status."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from berth.cluster.quota.node_sets import NodeClass, QuotaKey
from berth.model.gangs.membership import GroupRef
from berth.model.quantity import is_extended
from berth.model.reasons import Reason
from berth.planner.arbiter.entitlement import Tier
from berth.planner.arbiter.order import Rank, Turn
from berth.planner.diagnosis.causes import PastGuarantee, PastLimit
from berth.planner.diagnosis.shortages import NoSuchLabel, TooFewNodes
from berth.planner.gangs.status import IN_LINE, GangTurn
from berth.planner.gangs.tracker import GangTracker
from berth.planner.queue.entry import QueueEntry
from berth.planner.queue.lanes import Lanes
from berth.planner.queue.scheduling_queue import SchedulingQueue
from berth.planner.quota.deadlines import Deadlines
from berth.planner.quota.limits import large_enough
from berth.planner.unit import SchedulingUnit

_TIMER = "turns"
_MIN_REST_SECONDS = 2.0
_REST_PER_SECOND = 50
# More replicas than this stand in the line in bunches.
_MAX_PLACES_OF_AN_ENTRY = 100
# Each start moves all the line up. A count that is off by less than this part is not written anew.
_TOLERANCE = 0.1

_Passed = Counter[frozenset[str]]
"""How many places have gone by, by the devices that they ask for."""


class _Place(NamedTuple):
    entry: QueueEntry
    rank: Rank
    size: int


class Turns:
    def __init__(self, queue: SchedulingQueue, gangs: GangTracker) -> None:
        self._queue, self._gangs = queue, gangs
        self._cluster, self._quotas = queue.holds.cluster, queue.holds.quotas
        self._version = -1

    def step(self, now: float) -> None:
        """Takes a few per cent of the time at most, and none while nothing changes."""
        cluster, queue = self._cluster, self._queue
        if queue.version == self._version or _TIMER in cluster.timers or not cluster.gangs.by_ref:
            return
        self._version, began = queue.version, cluster.pacer.spent
        waiting = list(filter(_is_in_line, cluster.pacer.paced(queue.entries.values())))
        if any(each.is_gang for each in waiting):
            # Work that no pod's end would start is in the way only of its like.
            lines = defaultdict[bool, list[QueueEntry]](list)
            for entry in cluster.pacer.paced(waiting):
                lines[self._can_never_start(entry)].append(entry)
            for line in lines.values():
                if any(each.is_gang for each in line):
                    self._tell(line, now)
        if queue.entries:
            rest = max(_MIN_REST_SECONDS, _REST_PER_SECOND * (cluster.pacer.spent - began))
            cluster.timers.set(_TIMER, now + rest, lambda: None)

    def _can_never_start(self, entry: QueueEntry) -> bool:
        """Whether that takes other nodes or a higher quota."""
        if (why := entry.diagnosis) is None:
            return False
        limit = why.cause
        if isinstance(limit, PastLimit) and limit.is_inescapable and limit.asked > limit.most:
            return True
        if isinstance(limit, PastGuarantee) and limit.is_too_large:
            return True
        if isinstance(why.behind, TooFewNodes | NoSuchLabel):
            return True
        return not large_enough(self._queue.unit_of(entry).members[0], self._cluster).any()

    def _tell(self, line: list[QueueEntry], now: float) -> None:
        deadlines, passed = Deadlines(self._cluster, now), defaultdict[str, _Passed](Counter)
        gangs_left = sum(each.is_gang for each in line)
        for (entry, _, size), unit, turn in self._cluster.pacer.paced(self._in_turn(line)):
            # Work that asks for no device is in nobody's way who waits for one, and the reverse.
            devices = frozenset(k for k, _ in unit.requests if is_extended(k))
            if unit.gang and isinstance(entry.key, GroupRef):
                work, shown = unit.entitlement, self._gangs.progress_of(unit.gang).turn
                ahead = sum(
                    n
                    for name in {"", work.queue, *self._quotas.tree.ancestors.get(work.queue, ())}
                    for k, n in passed[name].items()
                    if k == devices or k & devices
                )
                if shown and abs(shown.ahead - ahead) < _TOLERANCE * ahead:
                    ahead = shown.ahead
                # Neither a parent's guarantee nor free room lets protected work start.
                would_borrow = entry.diagnosis and isinstance(entry.diagnosis.cause, PastGuarantee)
                is_guaranteed = turn.tier is not Tier.OTHER and not would_borrow
                start = None if would_borrow else deadlines.earliest_start(unit)
                self._gangs.set_turn(unit.gang, GangTurn(work.queue, is_guaranteed, ahead, start))
                if not (gangs_left := gangs_left - 1):
                    return
            passed[_stopped_by(entry)][devices] += size

    def _in_turn(self, line: list[QueueEntry]) -> Iterator[tuple[_Place, SchedulingUnit, Turn]]:
        """Yields the places in the order in which they would start, and use up their quota."""
        queue, quotas = self._queue, self._quotas
        added = defaultdict[str, dict[QuotaKey, int]](dict)

        def turn_at(place: _Place, account: str, below: Turn | None) -> Turn:
            return queue.turn_at(place.entry, account, below, added[account])

        lanes = Lanes(turn_at, quotas)
        for entry in self._cluster.pacer.paced(line):
            for place in _places(entry):
                lanes.set(place, quotas.name_of(entry.namespace), place.rank)
        classes: dict[QueueEntry, NodeClass] = {}
        while lanes:
            place, turn = lanes.first()[0], None
            unit, accounts = queue.unit_of(place.entry), quotas.accounts_of(place.entry.namespace)
            for account in accounts:
                turn = turn_at(place, account, turn)
            assert turn is not None
            yield place, unit, turn
            lanes.discard(place)
            if unit.entitlement.queue and unit.entitlement.named:
                if place.entry not in classes:
                    classes[place.entry] = queue.holds.arbiter.likeliest_class(unit.pods)
                above = quotas.tree.ancestors.get(_stopped_by(place.entry), ())
                inside = set(accounts).difference(map(quotas.tree.whole, above))
                for key, amount in quotas.sets.charges(classes[place.entry], unit.requests):
                    for use in map(added.__getitem__, inside):
                        use[key] = use.get(key, 0) + amount * place.size


def _is_in_line(entry: QueueEntry) -> bool:
    """A gang has no place before its first attempt, which shows whether it has enough members."""
    return entry.diagnosis.reason in IN_LINE if entry.diagnosis else not entry.is_gang


def _stopped_by(entry: QueueEntry) -> str:
    """Returns the Queue whose quota it waits for, if any. It is ahead of no work outside that."""
    why = entry.diagnosis
    is_stopped = why and why.reason == Reason.QUOTA_EXCEEDED
    return getattr(why.cause, "queue", "") if why and is_stopped else ""


def _places(entry: QueueEntry) -> Iterator[_Place]:
    if entry.is_gang:
        yield _Place(entry, entry.rank, 1)
        return
    count = len(entry.uids)
    step = -(-count // _MAX_PLACES_OF_AN_ENTRY)
    for at, uid in enumerate(islice(entry.uids, 0, None, step)):
        yield _Place(entry, entry.uids.rank_of(uid), min(step, count - at * step))
