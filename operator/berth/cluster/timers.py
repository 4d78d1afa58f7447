"""The one heap of all that the planner must do at a certain time."""

import math
from collections.abc import Callable, Hashable

from berth.cluster.indexes.heap import Heap
from berth.cluster.pacing import Pacer


class Timers:
    """Runs each action once its time has come. A key has one timer at most."""

    def __init__(self, pacer: Pacer) -> None:
        self._pacer = pacer
        self._due: Heap[Hashable, float] = Heap()
        self._actions: dict[Hashable, tuple[Callable[[], object], bool]] = {}
        self.now = -math.inf
        """When the timers last ran."""

    def __contains__(self, key: Hashable) -> bool:
        return key in self._actions

    def set(
        self, key: Hashable, due: float, action: Callable[[], object], *, is_stored: bool = False
    ) -> None:
        """`is_stored` says that the time is from an object, and not from this process's clock."""
        if due < math.inf:
            self._due.set(key, due)
            self._actions[key] = action, is_stored
        else:
            self.cancel(key)

    def set_earliest(self, key: Hashable, due: float, action: Callable[[], object]) -> None:
        """Sets a timer, unless the key has one that is due sooner."""
        if key not in self or due < self._due.rank_of(key):
            self.set(key, due, action)

    def cancel(self, key: Hashable) -> None:
        if self._actions.pop(key, None):
            self._due.discard(key)

    def next_due(self) -> float:
        return self._due.first_due()

    def run_due(self, now: float) -> None:
        self.now = now
        while self._due.first_due() <= now:
            self._pacer.checkpoint()
            key, _ = self._due.first()
            self._due.discard(key)
            self._actions.pop(key)[0]()

    def clock_went_back(self) -> None:
        """Ends the waits that the old clock timed, or they would last as long as the step."""
        for key, (_, is_stored) in self._pacer.paced(self._actions.items()):
            if not is_stored:
                self._due.set(key, -math.inf)
