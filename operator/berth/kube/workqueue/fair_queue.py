"""A queue for a pool of workers, of which no namespace can occupy more than its share."""

import asyncio
import heapq
from itertools import count
from typing import Generic, TypeVar

T = TypeVar("T")


def with_spares(share: int) -> int:
    """Returns the size of a pool that has workers left while one namespace's requests hang."""
    return share + (share + 1) // 2


class FairQueue(Generic[T]):
    """Offers workers at most `share` items of a namespace at once. The rest wait by priority."""

    def __init__(self, share: int) -> None:
        self._share = share
        self._offered: asyncio.Queue[tuple[str, T]] = asyncio.Queue()
        self._unfinished: dict[str, int] = {}
        self._backlogs: dict[str, list[tuple[int, int, T]]] = {}
        self._arrivals = count()
        self.workers = with_spares(share)
        self.get = self._offered.get
        """Returns a namespace and its next item. `done` must follow."""

    def put(self, namespace: str, item: T, *, priority: int = 0) -> None:
        unfinished = self._unfinished[namespace] = self._unfinished.get(namespace, 0) + 1
        if unfinished <= self._share:
            self._offered.put_nowait((namespace, item))
        else:
            backlog = self._backlogs.setdefault(namespace, [])
            heapq.heappush(backlog, (-priority, next(self._arrivals), item))

    def done(self, namespace: str) -> None:
        unfinished = self._unfinished[namespace] = self._unfinished[namespace] - 1
        if unfinished >= self._share:
            self._offered.put_nowait((namespace, heapq.heappop(self._backlogs[namespace])[-1]))
        if unfinished == self._share:
            del self._backlogs[namespace]
        elif not unfinished:
            del self._unfinished[namespace]
