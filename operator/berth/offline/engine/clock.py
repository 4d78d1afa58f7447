"""Simulated time, which jumps from one event to the next."""

import heapq
import math
from collections.abc import Callable
from itertools import count

Action = Callable[[], None]


class Clock:
    """Actions that are due at the same time run in the order in which they were set."""

    def __init__(self, now: float) -> None:
        self.now = now
        self._actions: list[tuple[float, int, Action]] = []
        self._serials = count()

    @property
    def next_due(self) -> float:
        return self._actions[0][0] if self._actions else math.inf

    def at(self, time: float, action: Action) -> None:
        if time < math.inf:
            heapq.heappush(self._actions, (time, next(self._serials), action))

    def after(self, seconds: float, action: Action) -> None:
        self.at(self.now + seconds, action)

    def run_due(self) -> None:
        while self.next_due <= self.now:
            heapq.heappop(self._actions)[2]()
