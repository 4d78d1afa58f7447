"""Delays pods whose attempts ended in an error."""

import math
from collections import Counter
from collections.abc import Iterator

from berth.planner.heap import Heap

_LONGEST_SECONDS = 10


class Backoff:
    """1, 2, 4, 8 and then 10 seconds, as in kube-scheduler."""

    def __init__(self) -> None:
        self._failures: Counter[str] = Counter()
        self._due: Heap[str, float] = Heap()

    def __len__(self) -> int:
        return len(self._due)

    def __contains__(self, uid: str) -> bool:
        return uid in self._due

    def fail(self, uid: str, now: float) -> None:
        self._due.set(uid, now + min(2 ** self._failures[uid], _LONGEST_SECONDS))
        self._failures[uid] += 1

    def forget(self, uid: str) -> None:
        self._failures.pop(uid, None)
        self._due.discard(uid)

    def next_due(self) -> float:
        return self._due.first()[1] if self._due else math.inf

    def take_due(self, now: float) -> Iterator[str]:
        while self.next_due() <= now:
            uid = self._due.first()[0]
            self._due.discard(uid)
            yield uid
