"""Makes planning resumable: a decision runs in a greenlet, and stops when its step is used up.

There are two ways to stop. At a `checkpoint` the decision pauses as it is, with its trials open, so
nothing may change the cluster until it goes on. At `give_way` a long plan first takes its trials
back, so that changes can be observed and other pods placed.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

from greenlet import greenlet

T = TypeVar("T")

Stopwatch = Callable[[], float]
"""Returns seconds that never step. With one that stands still, planning never stops."""
SetAside = Callable[[], AbstractContextManager[None]]

STEP_SECONDS = 0.02
# A long plan and the pods behind it take turns of this length.
TURN_SECONDS = 0.2
# Taking large trials back and making them again is slow, so a turn lasts this many times as long.
_TURN_PER_SWITCH = 3


class Pause:
    """Planning has stopped in the middle, so that the caller can do other work."""


class _Task(greenlet):
    spent = lap_began = 0.0
    hurried_turn_ends = 0.0
    turn_ends = TURN_SECONDS
    set_aside: SetAside | None = None


class Pacer:
    """Runs one decision at a time in short steps, beside one long plan that has given way."""

    def __init__(self, stopwatch: Stopwatch) -> None:
        self.stopwatch = stopwatch
        self._running: _Task | None = None
        self._paused: _Task | None = None
        self._long_plan: _Task | None = None
        self._others_until = self._step_ends = math.inf
        self._resumed_at = 0.0
        self._is_hurried = False
        self.last_spent = 0.0
        """What `spent` was when the last step ended."""

    @property
    def is_paused(self) -> bool:
        """Whether a decision waits at a checkpoint, so that the cluster must not be touched."""
        return self._paused is not None

    @property
    def spent(self) -> float:
        """The seconds for which the running decision has run, without its pauses."""
        task = self._running
        return 0.0 if task is None else task.spent + self.stopwatch() - self._resumed_at

    def lap(self) -> float:
        """Returns the seconds that the running decision has spent since the last call."""
        if (task := self._running) is None:
            return 0.0
        began, task.lap_began = task.lap_began, self.spent
        return task.lap_began - began

    def run(self, decide: Callable[[], T | None]) -> T | Pause | None:
        """Runs one step of the paused decision, or else of `decide`, or else of the long plan."""
        now, result = self.stopwatch(), None
        self._step_ends = now + STEP_SECONDS
        if self._long_plan is not None:
            self._others_until = min(self._others_until, now + TURN_SECONDS)
        if self._paused is not None:
            task, self._paused = self._paused, None
            result = self._resume(task, now)
        elif now < self._others_until:
            self._is_hurried = False
            result = self._resume(_Task(decide), now)
        if result is None and self._long_plan is not None:
            task, self._long_plan, self._others_until = self._long_plan, None, math.inf
            result = self._resume(task, self.stopwatch()) or Pause()
        return result

    def checkpoint(self) -> None:
        """Pauses if the step is used up. Outside `run`, it does nothing."""
        if self._running is not None and self.stopwatch() > self._step_ends:
            self._paused = self._running
            _stop(self._running)

    def paced(self, items: Iterable[T]) -> Iterator[T]:
        """Yields the items, with a checkpoint before each."""
        for item in items:
            self.checkpoint()
            yield item

    @contextmanager
    def giving_way(self, set_aside: SetAside | None) -> Iterator[None]:
        """Lets `give_way` take effect in the block. Others run inside a `set_aside` block."""
        task = self._running
        assert task is not None and self._long_plan is None
        task.set_aside = set_aside
        try:
            yield
        finally:
            task.set_aside = None

    def give_way(self) -> None:
        """Lets others go if the plan's turn is over. Any cached array may be stale afterwards."""
        self.checkpoint()
        task = self._running
        if task is None or task.set_aside is None:
            return
        is_over = (began := self.spent) >= task.turn_ends
        if not is_over and not (self._is_hurried and began >= task.hurried_turn_ends):
            return
        with task.set_aside():
            self._long_plan, self._is_hurried = task, False
            self._others_until = math.inf if is_over else -math.inf
            _stop(task)
        task.hurried_turn_ends = self.spent + _TURN_PER_SWITCH * (self.spent - began)
        if is_over:
            task.turn_ends = max(self.spent + TURN_SECONDS, task.hurried_turn_ends)

    def hurry(self) -> None:
        """Has a paused plan take its trials back soon, and then go on with its turn."""
        self._is_hurried = self.is_paused

    def _resume(self, task: _Task, now: float) -> Any:
        self._running, self._resumed_at = task, now
        try:
            return task.switch()
        finally:
            self.last_spent = task.spent = self.spent
            self._running = None


def _stop(task: _Task) -> None:
    assert task.parent is not None
    task.parent.switch(Pause())
