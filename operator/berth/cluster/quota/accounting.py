"""What each Queue has used over time: its hours by month, and its recent share.

Both are summed at each start and end, so nothing is sampled. A trial's pods come and go at the same
instant, and add nothing.
"""

import math
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from berth.cluster.quota.tree import QueueTree
from berth.model.pod import Pod
from berth.model.quantity import CPU, PODS, is_extended, seconds_of, timestamp_of
from berth.model.queue import UsageRecord
from berth.model.requests import Amounts
from berth.model.schemas.queue import MAX_METERED_RESOURCES, MAX_MONTHS

# A recent share moves by less than a thousandth in this part of its half-life.
_PARTS_OF_A_HALF_LIFE = 1000
# The meters keep each size of pod until they are read.
_READ_EVERY_SECONDS = 3600
# A time that is further ahead was set by a wrong clock, and counting does not wait for it.
_MAX_SKEW_SECONDS = 300
_KEPT_SECONDS = (MAX_MONTHS + 1) * 31 * 24 * 3600
_MAX_ENDED_PODS = 10_000
# Less than this is what floats leave over of a trial.
_ROUNDING_SECONDS = 1e-7


def in_hours(resource: str, amount_seconds: float) -> float:
    """Converts to hours of a core, of a device, or of a GiB."""
    unit = 1000 if resource == CPU else 1 if is_extended(resource) else 2**30
    return amount_seconds / unit / 3600


class Meter:
    """Sums the amounts that are in use over the time that they are."""

    __slots__ = ("_read_at", "_sizes")

    def __init__(self, now: float) -> None:
        self._read_at = now
        self._sizes: dict[Amounts, tuple[int, float]] = {}
        """How many of each are in use, and how much of the time since the last reading was not."""

    def add(self, amounts: Amounts, times: int, now: float) -> None:
        """Takes a start, or with a negative `times` an end."""
        count, unused = self._sizes.get(amounts, (0, 0.0))
        self._sizes[amounts] = count + times, unused + times * (now - self._read_at)

    def read(self, now: float) -> dict[str, float]:
        """Returns each resource's amount times seconds since the last reading."""
        used: dict[str, float] = {}
        for amounts, (count, unused) in self._sizes.items():
            if abs(seconds := count * (now - self._read_at) - unused) > _ROUNDING_SECONDS:
                for resource, amount in amounts:
                    used[resource] = used.get(resource, 0.0) + amount * seconds
        self._sizes = {k: (count, 0.0) for k, (count, _) in self._sizes.items() if count}
        self._read_at = now
        return {resource: each for resource, each in used.items() if each > 0 and resource != PODS}


class _Average(NamedTuple):
    """An average in which the past counts half as much after each half-life."""

    value: float = 0.0
    since: float = 0.0
    share: float = 0.0
    """What it has been tending toward since then."""
    half_life: int = 0

    def at(self, now: float) -> float:
        if not self.half_life:
            return 0.0
        gained = -math.expm1(-math.log(2) * max(now - self.since, 0) / self.half_life)
        return self.value + (self.share - self.value) * gained


@dataclass(slots=True)
class _History:
    uid: str
    months: dict[str, dict[str, float]] = field(default_factory=dict)
    """The hours of the Queue and of all that was below it at the time."""
    own_seconds: dict[str, float] = field(default_factory=dict)

    def add(self, month: str, used: Mapping[str, float]) -> None:
        hours = self.months.setdefault(month, {})
        for resource, amount_seconds in used.items():
            if resource in hours or len(hours) < MAX_METERED_RESOURCES:
                hours[resource] = hours.get(resource, 0.0) + in_hours(resource, amount_seconds)


class Accounting:
    def __init__(
        self,
        share_of: Callable[[str], float],
        queue_of: Callable[[str], str],
        resources: Container[str],
    ) -> None:
        """Only `resources` are recorded, since a pod may name any."""
        self._share_of, self._queue_of, self._resources = share_of, queue_of, resources
        self.now = -math.inf
        self.changed: set[str] = set()
        """The accounts whose share may have changed at `now`."""
        self._tree = QueueTree(())
        self._histories: dict[str, _History] = {}
        self._meters: dict[str, Meter] = {}
        self._averages: dict[str, _Average] = {}
        self._stored: dict[str, UsageRecord] = {}
        """What the last leader wrote down, until it has been taken up."""
        self._ended: dict[str, Pod] = {}
        self._leads = False
        self._next_reading = self._next_reordering = -math.inf
        self._reorder_every = math.inf

    def queue_seen(self, name: str, uid: str, stored: UsageRecord | None) -> bool:
        """Returns whether the Queue is new. Later statuses only echo what is known here."""
        if is_new := name not in self._histories or self._histories[name].uid != uid:
            self.queue_gone(name)
            self._histories[name] = _History(uid)
            self._stored[name] = stored or UsageRecord()
        return is_new

    def queue_gone(self, name: str) -> None:
        # What those below it have used so far is not for the next Queue of its name.
        self._read_meters(self.now, self._meters.keys() & (name, *self._tree.top_down(name)))
        for records in (self._histories, self._stored, self._averages, self._meters):
            records.pop(name, None)
        self._averages.pop(self._tree.whole(name), None)

    def pod_ended(self, pod: Pod) -> None:
        """Takes a finished pod. The last leader may not have written down all its hours."""
        if not self._leads:
            self._ended[pod.uid] = pod
            if len(self._ended) > _MAX_ENDED_PODS:
                del self._ended[next(iter(self._ended))]

    def lead(self) -> None:
        """Takes word that all is known that the last leader left."""
        self._leads = True
        if not self._stored:
            self._ended = {}

    def count(self, queue: str, amounts: Amounts, times: int) -> None:
        if meter := self._meters.get(queue):
            meter.add(amounts, times, self.now)

    def begin_anew(self, tree: QueueTree) -> None:
        """Closes the meters. All pods must then be counted again."""
        self._read_meters(self.now, self._meters)
        old, averages, self._tree, self._averages = self._tree, self._averages, tree, {}
        self._meters = {name: Meter(self.now) for name in tree.queues}
        for name in tree.queues:
            for account, was in ((name, name), (tree.whole(name), old.whole(name))):
                value = averages.get(was, _Average()).at(self.now)
                self._averages[account] = _Average(value, self.now, 0.0, tree.half_life(name))
        self.changed = set(self._averages)
        shortest = min(filter(None, map(tree.half_life, tree.queues)), default=math.inf)
        self._reorder_every = max(shortest / _PARTS_OF_A_HALF_LIFE, 1)
        self._next_reordering = self.now + self._reorder_every

    def settle(self, pods: Mapping[str, Pod]) -> Iterable[str]:
        """Takes up what has changed at `now`. The books must be current, and without trials.

        Returns the accounts whose recent share may have jumped, since a stored one was taken up.
        """
        for account in self.changed:
            old = self._averages.get(account)
            if old and old.half_life and (share := self._share_of(account)) != old.share:
                self._averages[account] = _Average(old.at(self.now), self.now, share, old.half_life)
        self.changed.clear()
        if not self._stored:
            return ()
        self._resume(pods.values())
        return self._averages

    def advance(self, now: float) -> Sequence[str]:
        """Moves the time on. Returns the accounts whose recent share has moved noticeably."""
        if not self._meters:
            self.now = self._next_reading = now
        elif now < self.now - _MAX_SKEW_SECONDS:
            self._set_clock(now)
        if now <= self.now:
            return ()
        # A forecast may leap millennia, and only the last months are kept.
        if (kept_from := now - _KEPT_SECONDS) > self.now:
            self._read_meters(kept_from, self._meters)
            self.now = self._next_reading = kept_from
        while self._next_reading <= now:
            self._read_meters(at := max(self._next_reading, self.now), self._meters)
            self.now = at
            self._next_reading = min(_month_of(at)[1], now + _READ_EVERY_SECONDS)
        self.now = now
        if now < self._next_reordering:
            return ()
        self._next_reordering = now + self._reorder_every
        return [account for account, each in self._averages.items() if each.value != each.share]

    def recent_share(self, account: str) -> float:
        average = self._averages[account]
        return average.at(self.now) if average.value or average.share else 0.0

    def record(self, name: str) -> UsageRecord:
        """Returns what is to be stored. `read` must have been called since the time moved."""
        months, whole = self._histories[name].months, self._tree.whole(name)
        year, month = map(int, _month_of(self.now)[0].split("-"))
        year, month = divmod(12 * year + month - MAX_MONTHS, 12)
        for old in [each for each in months if each < f"{year:04}-{month + 1:02}"]:
            del months[old]
        return UsageRecord(
            self.now,
            self.recent_share(whole),
            self.recent_share(name) if whole != name else 0.0,
            tuple((k, tuple(sorted(months[k].items()))) for k in sorted(months)[-MAX_MONTHS:]),
        )

    def own_seconds(self, name: str) -> dict[str, float]:
        """Returns amounts times seconds, for the Queue's own pods and in this process alone."""
        return dict(self._histories[name].own_seconds)

    def read(self) -> None:
        self._read_meters(self.now, self._meters)

    def _read_meters(self, now: float, names: Iterable[str]) -> None:
        """The time since the last reading lies in one month, which is that of `self.now`."""
        month = _month_of(self.now)[0] if self._meters else ""
        for name in names:
            if used := self._recorded(self._meters[name].read(now)):
                own = self._histories[name].own_seconds
                own |= {resource: own.get(resource, 0.0) + each for resource, each in used.items()}
                for each in (name, *self._tree.ancestors[name]):
                    if each in self._histories:
                        self._histories[each].add(month, used)

    def _recorded(self, used: Mapping[str, float]) -> dict[str, float]:
        return {k: v for k, v in used.items() if k in self._resources and k != PODS}

    def _set_clock(self, now: float) -> None:
        self.read()
        for meter in self._meters.values():
            meter.read(now)
        self._averages = {
            account: each._replace(value=each.at(self.now), since=now)
            for account, each in self._averages.items()
        }
        self.now = self._next_reading = self._next_reordering = now

    def _resume(self, running: Iterable[Pod]) -> None:
        """Goes on from the stored records, and adds what pods have used since they were written."""
        stored, self._stored, ended, self._ended = self._stored, {}, self._ended, {}
        since = {k: v.until for k, v in stored.items() if v.until is not None}
        last_start: dict[str, float] = {}
        runs: Counter[tuple[str, float, float, Amounts]] = Counter()
        claims: set[tuple[str, str]] = set()
        for pod in (*running, *ended.values()) if since else ():
            if pod.arrived > "0" and (queue := self._queue_of(pod.namespace)):
                start = seconds_of(pod.arrived)
                end = min(seconds_of(pod.ended), self.now) if pod.finished else self.now
                amounts = _without_paid_claims(pod, claims)
                for name in since.keys() & (queue, *self._tree.ancestors[queue]):
                    runs[name, max(start, since[name]), end, amounts] += 1
                    last_start[name] = max(last_start.get(name, start), start)
        for name, record in stored.items():
            for month, hours in record.months:
                self._histories[name].months[month] = dict(hours)
            until, whole = min(since.get(name, self.now), self.now), self._tree.whole(name)
            # The present share has held since the last start, and what came between is not known.
            held_since = min(max(last_start.get(name, self.now), until), self.now)
            for account, value in {
                name: record.own_recent_share,
                whole: record.recent_share,
            }.items():
                average = self._averages[account]
                value = _Average(value, until, 0.0, average.half_life).at(held_since)
                self._averages[account] = average._replace(value=value, since=held_since)
        for (name, start, end, amounts), count in runs.items():
            for month, seconds in _by_month(start, end):
                used: Counter[str] = Counter()
                for resource, amount in amounts:
                    used[resource] += amount * count
                self._histories[name].add(
                    month, self._recorded({k: v * seconds for k, v in (+used).items()})
                )


def _without_paid_claims(pod: Pod, paid: set[tuple[str, str]]) -> Amounts:
    amounts = pod.demand.charged
    for name, shared in pod.demand.shared:
        if (pod.namespace, name) in paid:
            amounts += tuple((resource, -amount) for resource, amount in shared)
        paid.add((pod.namespace, name))
    return amounts


def _month_of(time: float) -> tuple[str, float]:
    """Returns the month in UTC, such as 2026-12, and when it ends."""
    name = timestamp_of(time)[:7]
    year, month = divmod(12 * int(name[:4]) + int(name[5:]), 12)
    if year > datetime.max.year:
        return name, math.inf
    return name, datetime(year, month + 1, 1, tzinfo=UTC).timestamp()


def _by_month(start: float, end: float) -> Iterator[tuple[str, float]]:
    start = max(start, end - _KEPT_SECONDS)
    while start < end:
        month, ends_at = _month_of(start)
        yield month, min(ends_at, end) - start
        start = ends_at
