"""Stops a workload whose evictions come to nothing from making more."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from berth.cluster.state import Cluster
from berth.model.pod import Pod
from berth.planner.holds import Hold
from berth.planner.preemption.patience import workload_key

_FIRST_BACKOFF_SECONDS = 10
_MAX_BACKOFF_SECONDS = 3600
# Work that ranks higher may well take a waiter's room now and then.
_LOSSES_BEFORE_A_TRIP = 3
# A waiter is tried every 5 minutes at least, and a Job replaces a pod within 6.
_MEMORY_SECONDS = 1200
# Room that was freed for a borrower may well go to guaranteed work once.
_MAX_SETBACKS = 2


@dataclass(slots=True)
class _Record:
    trips: int = 0
    losses: Counter[str] = field(default_factory=Counter)
    """How often each of its pods has lost the room that was freed for it."""
    borrowers: set[str] = field(default_factory=set)
    """The UIDs of its pods for which others were evicted, only so that these could borrow."""
    was_reclaimed: bool = False
    """Whether it has been reclaimed in place of its Queue's protected pods."""
    setbacks: int = 0
    epoch: int = 0
    """That of the Queues at its last setback."""
    until: float = -math.inf


class Breaker:
    """It has two parts, for the two kinds of loop that no order among pods rules out.

    Another scheduler may take each piece of room that is freed, so the waiter backs off. And
    evicting in order to borrow follows no order, so work that has lost such room does it no more.
    """

    def __init__(self, cluster: Cluster, wake: Callable[[], None]) -> None:
        self._cluster = cluster
        self._timers = cluster.timers
        self._wake = wake
        self._records: dict[Hashable, _Record] = {}
        self.trips = 0

    def backs_off(self, waiter: Pod) -> bool:
        return ("breaker", workload_key(waiter)) in self._timers

    def may_evict_to_borrow(self, waiter: Pod, now: float) -> bool:
        record = self._records.get(key := workload_key(waiter))
        if record is None or record.epoch != self._cluster.quotas.epoch:
            return True
        self._remember(key, now)
        return record.setbacks < _MAX_SETBACKS

    def must_spare_protected(self, waiter: Pod, now: float) -> bool:
        """Or else a reclaim would reach protected pods by way of its victims' priority."""
        record = self._records.get(key := workload_key(waiter))
        return record is not None and record.was_reclaimed and bool(self._remember(key, now))

    def reclaimed(self, victims: Iterable[Pod], now: float) -> None:
        quotas = self._cluster.quotas
        for pod in victims:
            if quotas.spared(quotas.name_of(pod.namespace)) and not quotas.is_protected(pod):
                self._remember(workload_key(pod), now + pod.grace).was_reclaimed = True

    def evicts_to_borrow(self, nominees: Iterable[Pod], now: float) -> None:
        for pod in nominees:
            self._remember(workload_key(pod), now).borrowers.add(pod.uid)

    def evicted_nobody(self, nominees: Iterable[Pod]) -> None:
        """Takes word that a plan was refused whole, so that it has no room to lose."""
        for pod in nominees:
            if record := self._records.get(workload_key(pod)):
                record.borrowers.discard(pod.uid)

    def evicted(self, victims: Iterable[Pod], now: float) -> None:
        for pod in victims if self._records else ():
            record = self._records.get(key := workload_key(pod))
            if record and record.borrowers:
                self._set_back(self._remember(key, now + pod.grace), _MAX_SETBACKS)

    def room_lost(self, nominations: Sequence[Hold], now: float) -> None:
        waiter, to_intruder = nominations[0].pod, any(each.has_intruder for each in nominations)
        record = self._remember(key := workload_key(waiter), now)
        self._set_back(record, waiter.uid in record.borrowers)
        record.losses[waiter.uid] += (has_evicted := nominations[0].has_victims)
        if to_intruder or (has_evicted and record.losses[waiter.uid] > _LOSSES_BEFORE_A_TRIP):
            delay = min(_FIRST_BACKOFF_SECONDS * 2 ** min(record.trips, 9), _MAX_BACKOFF_SECONDS)
            record.trips, self.trips = record.trips + 1, self.trips + 1
            self._timers.set(("breaker", key), now + delay, self._wake)
            self._remember(key, now + delay)

    def _set_back(self, record: _Record, weight: int) -> None:
        if record.epoch != (epoch := self._cluster.quotas.epoch):
            record.epoch, record.setbacks, record.losses = epoch, 0, Counter()
        record.setbacks += weight

    def _remember(self, key: Hashable, since: float) -> _Record:
        record = self._records.setdefault(key, _Record())
        record.until = max(record.until, since + _MEMORY_SECONDS)
        self._timers.set(("setbacks", key), record.until, partial(self._forget, key))
        return record

    def _forget(self, key: Hashable) -> None:
        record = self._records[key]
        record.borrowers = {uid for uid in record.borrowers if uid in self._cluster.pods}
        if record.borrowers:
            self._records[key] = _Record(borrowers=record.borrowers)
            self._remember(key, self._timers.now)
        else:
            del self._records[key]
