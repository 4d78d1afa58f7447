"""Turns counters into smoothed rates."""

import math
from collections.abc import Hashable, Mapping
from typing import Generic, NamedTuple, TypeVar

K = TypeVar("K", bound=Hashable)

# After this long, a change shows by 63%.
SMOOTHING_SECONDS = 10.0


def smoothed(old: float, new: float, elapsed: float) -> float:
    return new + (old - new) * math.exp(-elapsed / SMOOTHING_SECONDS)


class _Last(NamedTuple):
    total: float
    time: float
    rate: float | None
    is_in_step: bool = False
    """Whether `time` is that of an update."""


class Rates(Generic[K]):
    def __init__(self, *, updated_every: float = 0) -> None:
        """A counter that is updated only every so often is not idle in between."""
        self._updated_every = updated_every
        self._last: dict[K, _Last] = {}

    def update(self, counters: Mapping[K, float], now: float) -> dict[K, float]:
        """A counter has no rate before its second sample, and is forgotten when it vanishes."""
        self._last = {key: self._next(key, count, now) for key, count in counters.items()}
        return {key: last.rate for key, last in self._last.items() if last.rate is not None}

    def _next(self, key: K, count: float, now: float) -> _Last:
        last = self._last.get(key)
        if last is None or count < last.total:  # it was reset, or has wrapped round
            return _Last(count, now, last.rate if last else None)
        elapsed = now - last.time
        if elapsed <= 0 or (count == last.total and elapsed <= self._updated_every):
            return last
        rate = (count - last.total) / elapsed
        if last.rate is not None:
            return _Last(count, now, smoothed(last.rate, rate, elapsed), True)
        # The first update holds what came since the one before, which was not seen.
        is_whole = last.is_in_step or not self._updated_every or count == last.total
        return _Last(count, now, rate if is_whole else None, True)
