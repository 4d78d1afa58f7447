"""Adds up over time what each namespace uses, waits for and loses, and what the nodes have."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from berth.offline.engine.clock import Clock

# A chart has up to this many steps. A replay that outlasts them doubles their length.
_STEPS = 288


class Gauge(Enum):
    USED = auto()
    WAITING = auto()
    CAPACITY = auto()
    NODES_ADDED = auto()


class Key(NamedTuple):
    gauge: Gauge
    subject: str = ""
    """A namespace, or a pool."""
    resource: str = ""


@dataclass(slots=True)
class Account:
    """The counts of one namespace."""

    started: int = 0
    never_started: int = 0
    evictions: int = 0
    waits: "array[float]" = field(default_factory=lambda: array("d"))
    seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """Each resource's amount times the seconds that it was held."""
    lost: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))


class Meter:
    def __init__(self, clock: Clock, end: float) -> None:
        self._clock, self.start = clock, clock.now
        self.end = end
        """The history's end, or the last time at which a pod started or ended, if that is later."""
        self.step = max(end - self.start, 1.0) * 1.001 / _STEPS
        self.accounts: defaultdict[str, Account] = defaultdict(Account)
        self.levels: dict[Key, float] = {}
        self._since: dict[Key, float] = {}
        self.areas: dict[Key, defaultdict[int, float]] = {}
        """Each level times its seconds, by step."""

    def add(self, key: Key, amount: float) -> None:
        now = self._clock.now
        if key.gauge is Gauge.USED:
            self.end = max(self.end, now)
        self._accrue(key, now)
        if level := self.levels.pop(key, 0) + amount:
            self.levels[key], self._since[key] = level, now

    def set(self, key: Key, level: float) -> None:
        if level != self.levels.get(key, 0):
            self.add(key, level - self.levels.get(key, 0))

    def close(self) -> None:
        for key in self.levels:
            self._accrue(key, self.end)

    def total(self, key: Key) -> float:
        return sum(self.areas[key].values()) if key in self.areas else 0.0

    def means(self, keys: Iterable[Key]) -> list[float]:
        """Returns the sum of these levels in each step."""
        span, areas = self.end - self.start, [self.areas[key] for key in keys if key in self.areas]
        lengths = (min(self.step, span - at * self.step) for at in range(_STEPS))
        return [
            sum(each.get(at, 0.0) for each in areas) / length
            for at, length in enumerate(lengths)
            if length > self.step / 100
        ]

    def _accrue(self, key: Key, until: float) -> None:
        since, until = self._since.pop(key, until) - self.start, until - self.start
        while until > self.step * _STEPS:
            self._double_the_step()
        if since >= until:
            return
        areas = self.areas.setdefault(key, defaultdict(float))
        for at in range(int(since / self.step), int(until / self.step) + 1):
            seconds = min(until, (at + 1) * self.step) - max(since, at * self.step)
            areas[at] += self.levels[key] * seconds

    def _double_the_step(self) -> None:
        self.step *= 2
        for key, old in self.areas.items():
            self.areas[key] = new = defaultdict[int, float](float)
            for at, area in old.items():
                new[at // 2] += area
