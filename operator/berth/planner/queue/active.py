"""The entries that are worth trying, and which of them goes next.

They go by rank, and by their Queues' turns, for as long as little time is spent on attempts that
fail. Past that, retries and gangs wait for their namespace's share of the time, and new pods pass
them. Before a pod takes room that a waiter it has passed could use, that waiter is promoted and
tried first.
"""

import heapq
from collections.abc import Collection, Hashable, Iterable, Iterator
from functools import cache
from operator import attrgetter
from typing import TypeVar

from berth.cluster.gangs import STAYING
from berth.cluster.indexes.heap import Heap
from berth.cluster.pacing import TURN_SECONDS
from berth.cluster.quota.guarantees import Use
from berth.cluster.state import Cluster
from berth.model.eviction_blockers import SYSTEM_CRITICAL
from berth.model.gangs.membership import GroupRef
from berth.planner.arbiter.order import WITHIN_GUARANTEE, Rank, Turn, goes_first
from berth.planner.holds import Holds
from berth.planner.queue.entry import QueueEntry
from berth.planner.queue.lanes import Lanes
from berth.planner.queue.retry_budget import RetryBudget
from berth.planner.queue.room_index import RoomIndex
from berth.planner.unit import SchedulingUnit, unit_of_gang, unit_of_pod

T = TypeVar("T", bound=Hashable)

_PROMOTED_AT_ONCE = 16
# After an attempt of 100 ms, the retries that fail within the next 10 s still go first.
_DELAY_PER_SECOND = 100


class ActiveQueue:
    """Active entries: the prompt ones in one heap, and the others in one for each namespace."""

    def __init__(self, cluster: Cluster, holds: Holds) -> None:
        self._cluster = cluster
        self._holds = holds
        self._pacer = cluster.pacer
        self._queue_of = cluster.quotas.name_of
        self._budget = RetryBudget()
        self._waiting: dict[str, Heap[QueueEntry, tuple[float, Rank]]] = {}
        self._rooms = RoomIndex(cluster, holds)
        self._open_lanes()

    def _open_lanes(self) -> None:
        quotas = self._cluster.quotas
        self._prompt: Lanes[QueueEntry] = Lanes(self.turn_at, quotas)
        """New single pods, and promoted waiters."""
        self._namespaces: Lanes[str] = Lanes(
            lambda each, account, below: self.turn_at(self._next_of(each), account, below), quotas
        )
        """Those that have waiters and are not throttled, by the rank of their next."""
        self._competing: Lanes[QueueEntry] = Lanes(self.turn_at, quotas)

    def __contains__(self, entry: QueueEntry) -> bool:
        return entry in self._prompt or entry in self._waiting.get(entry.namespace, ())

    def add(self, entry: QueueEntry) -> None:
        """Adds the entry, or moves it to the place that its first pod has now."""
        if entry.is_gang:
            entry.unit = None
        if entry in self._prompt or not _is_budgeted(entry):
            self._stop_waiting(entry)
            self._prompt.set(entry, self._queue_of(entry.namespace), entry.rank)
            return
        namespace = entry.namespace
        if not self._budget.owes(namespace):
            entry.turn = 0.0
        self._waiting.setdefault(namespace, Heap()).set(entry, (entry.turn, entry.rank))
        if entry.could_use:
            if entry not in self._competing:
                self._rooms.add(entry, entry.could_use)
            self._competing.set(entry, self._queue_of(namespace), entry.rank)
        self._rank(namespace)

    def discard(self, entry: QueueEntry) -> None:
        self._prompt.discard(entry)
        self._stop_waiting(entry)

    def first(self, *, singles_only: bool) -> QueueEntry | None:
        """Returns the entry whose turn it is, or None if all that are left must wait."""
        for namespace in self._budget.advance(self._pacer.stopwatch()):
            self._rank(namespace)
        if changed := self._cluster.quotas.changed:
            for lanes in (self._prompt, self._namespaces, self._competing):
                lanes.turns_changed(changed)
            changed.clear()
        prompt = self._first_prompt()
        if self._namespaces:
            waiter = self._next_of(self._namespaces.first()[0])
            goes_first = prompt is None or (
                self._budget.may_go_ahead and self._is_ahead(waiter, prompt)
            )
            if goes_first and not (singles_only and waiter.is_gang):
                return waiter
        return None if prompt and singles_only and prompt.is_gang else prompt

    def promote_rivals(self, entry: QueueEntry, node_names: Collection[str]) -> bool:
        """Promotes the waiters ahead of the entry that could use these nodes, if there are any."""
        if not self._competing or not self._is_ahead(self._competing.first()[0], entry):
            return False
        if not self._budget.may_contest and not self._namespaces:
            return False
        began = self._pacer.spent
        able = self._pacer.paced(self._rooms.with_room_on(node_names))
        rivals = {
            each for each in able if self._may_be_promoted(each) and self._is_ahead(each, entry)
        }
        for rival in heapq.nsmallest(_PROMOTED_AT_ONCE, rivals, key=attrgetter("rank")):
            self._stop_waiting(rival)
            self._prompt.set(rival, self._queue_of(rival.namespace), rival.rank)
        self._budget.charge_delay(self._pacer.spent - began if rivals else 0.0)
        return bool(rivals)

    def has_time_to_fail(self, entry: QueueEntry) -> bool:
        keeps_others_waiting = len(self._prompt) > 1 and not self._budget.may_go_ahead
        return not keeps_others_waiting and not self._is_throttled(entry)

    def charge(self, entry: QueueEntry, seconds: float) -> None:
        """Charges a failed attempt to its namespace. The entry must have left this queue."""
        self._budget.charge(entry.namespace, seconds)
        if self._prompt and (_is_budgeted(entry) or self._budget.may_go_ahead):
            self._budget.charge_delay(min(seconds, TURN_SECONDS))
        if self._is_throttled(entry):
            # It goes behind those not tried since, and the further the more it cost.
            entry.turn = self._pacer.stopwatch() + _DELAY_PER_SECOND * seconds
        self._rank(entry.namespace)

    @property
    def seconds_to_next_turn(self) -> float:
        return self._budget.seconds_to_next_turn

    def queues_changed(self) -> None:
        prompt, competing, namespaces = self._prompt, self._competing, self._namespaces
        self._open_lanes()
        for old, new in ((prompt, self._prompt), (competing, self._competing)):
            for entry in self._pacer.paced(old):
                new.set(entry, self._queue_of(entry.namespace), entry.rank)
        for namespace in self._pacer.paced(namespaces):
            self._rank(namespace)

    def in_turn(self, work: Iterable[tuple[T, QueueEntry, Rank]]) -> Iterator[T]:
        """Yields waiting work in the order of its turns, were each Queue's use to stay as it is."""
        entry_of, turn_at = dict[T, QueueEntry](), cache(self.turn_at)
        lanes: Lanes[T] = Lanes(
            lambda each, account, below: turn_at(entry_of[each], account, below),
            self._cluster.quotas,
        )
        for each, entry, rank in work:
            entry_of[each] = entry
            lanes.set(each, self._queue_of(entry.namespace), rank)
        while lanes:
            yield (each := lanes.first()[0])
            lanes.discard(each)

    def _turn_beside(self, entry: QueueEntry, beside: Collection[str]) -> Turn:
        """Returns the entry's turn in the widest of its accounts that is not among these."""
        own, *above = self._cluster.quotas.accounts_of(entry.namespace)
        turn = self.turn_at(entry, own, None)
        for account in above:
            if account not in beside:
                turn = self.turn_at(entry, account, turn)
        return turn

    def _next_of(self, namespace: str) -> QueueEntry:
        return self._waiting[namespace].first()[0]

    def turn_at(
        self, entry: QueueEntry, account: str, below: Turn | None, added: Use | None = None
    ) -> Turn:
        """Returns the turn that the entry gives one of its accounts, were it the next there."""
        holds, quotas = self._holds, self._holds.quotas
        if below is WITHIN_GUARANTEE and not added and quotas.keeps_only_its_guarantee(account):
            return below
        pod, is_alone = entry.example, not (below or added or entry.is_gang)
        if (
            is_alone
            and pod.priority < SYSTEM_CRITICAL
            and holds.arbiter.is_plainly_guaranteed(pod, account)
        ):
            return WITHIN_GUARANTEE
        unit = entry.unit or self.unit_of(entry)
        if not quotas.by_name:
            return Turn(unit.entitlement.tier)
        owner = unit.owner if unit.is_minimum else entry.uids.first()[0]
        use = holds.use_beside(unit.entitlement, owner, pod.group, (), account)
        if added:
            use = {key: use.get(key, 0) + added.get(key, 0) for key in (*use, *added)}
        return holds.arbiter.turn(unit.pods, unit.entitlement, unit.requests, account, use, below)

    def unit_of(self, entry: QueueEntry) -> SchedulingUnit:
        """Returns the entry's next work as a borrower, with what that asks for."""
        if entry.unit:
            return entry.unit
        cluster, arbiter = self._cluster, self._holds.arbiter
        gang = cluster.gangs.by_ref.get(entry.key) if isinstance(entry.key, GroupRef) else None
        if gang is None:
            unit = unit_of_pod(entry.example, None)
        else:
            is_ready = len(entry.uids) + gang.late.size >= gang.need(*STAYING).size
            members = [pod for pod in gang.pending if pod.uid in entry.uids] if is_ready else []
            unit = unit_of_gang(gang, members or [entry.example])
        requests = arbiter.requests(unit.pods)
        work = arbiter.as_borrower(unit.priority, entry.namespace, requests)
        unit = unit._replace(requests=requests, entitlement=work)
        # What a shared claim adds depends on who else pays for it.
        entry.unit = unit if gang or not entry.example.demand.shared else None
        return unit

    def _is_ahead(self, one: QueueEntry, other: QueueEntry) -> bool:
        ours, theirs = map(self._cluster.quotas.accounts_of, (one.namespace, other.namespace))
        if ours == theirs:
            return one.rank < other.rank
        return goes_first(
            self._turn_beside(one, theirs), one.rank, self._turn_beside(other, ours), other.rank
        )

    def _first_prompt(self) -> QueueEntry | None:
        while self._prompt:
            entry = self._prompt.first()[0]
            if not _is_budgeted(entry) or self._may_be_promoted(entry):
                return entry
            self._prompt.discard(entry)
            self.add(entry)
        return None

    def _is_throttled(self, entry: QueueEntry) -> bool:
        return self._budget.is_throttled(entry.namespace)

    def _may_be_promoted(self, entry: QueueEntry) -> bool:
        return self._budget.may_contest or not self._is_throttled(entry)

    def _stop_waiting(self, entry: QueueEntry) -> None:
        waiting = self._waiting.get(entry.namespace)
        if waiting is not None and entry in waiting:
            waiting.discard(entry)
            self._competing.discard(entry)
            self._rooms.discard(entry)
            if not waiting:
                del self._waiting[entry.namespace]
            self._rank(entry.namespace)

    def _rank(self, namespace: str) -> None:
        if namespace in self._waiting and not self._budget.is_throttled(namespace):
            self._namespaces.set(
                namespace, self._queue_of(namespace), self._next_of(namespace).rank
            )
        else:
            self._namespaces.discard(namespace)


def _is_budgeted(entry: QueueEntry) -> bool:
    """Whether its next attempt waits for its namespace's share. Even a gang's first may be long."""
    return entry.has_failed or entry.is_gang
