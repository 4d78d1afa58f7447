"""Status and event writes: de-duplicated, bounded, and sent behind Bindings and evictions.

Namespaces take turns, so that one with many writes delays only its own.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from http import HTTPStatus
from itertools import count
from typing import NamedTuple

from berth.kube.client import NO_REPLY, ApiError
from berth.kube.faults import Faults, Step
from berth.kube.workqueue.backlog import Backlog
from berth.kube.workqueue.fair_queue import with_spares
from berth.model.kinds import Key
from berth.model.pod import Pod

log = logging.getLogger(__name__)

Write = Callable[[], Awaitable[None]]

# More Bindings and evictions in flight than this are a burst.
_MAX_IN_FLIGHT = 16
# Their number dips whenever many replies come at once, and the burst is not over then.
_BURST_LINGER_SECONDS = 0.2
# More than a Scheduled event for every pod of the largest supported cluster.
_MAX_WAITING = 200_000
_MAX_FAILURES = 12
_MAX_RETRY_SECONDS = 60
# Each worker sends one write this often even in a burst, so that an endless one starves nothing.
_TRICKLE_SECONDS = 1.0
# A write that is no longer needed does not wait for anything, so a worker must pause by itself.
_WRITES_BETWEEN_PAUSES = 16
_NO_OBJECT = Key("", "")
# The object is gone, or a newer version is on its way and will be looked at afresh.
_OVERTAKEN = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT)
# Nothing can be created in a namespace that is being deleted, and nobody will miss it.
_NAMESPACE_TERMINATING = "NamespaceTerminating"


class WriteThrottle(asyncio.Event):
    """An event that is set except during a burst of Bindings."""

    def __init__(self) -> None:
        super().__init__()
        self._reopening: asyncio.TimerHandle | None = None
        self.set()

    def note(self, in_flight: int) -> None:
        """Takes the number of pods that wait for the answer to a write."""
        if in_flight > _MAX_IN_FLIGHT:
            self.clear()
            if self._reopening:
                self._reopening.cancel()
                self._reopening = None
        elif not self.is_set() and not self._reopening:
            self._reopening = asyncio.get_running_loop().call_later(_BURST_LINGER_SECONDS, self.set)


class _Entry(NamedTuple):
    write: Write
    about: Pod | Key
    failures: int = 0


class WriteQueue:
    """A keyed queue of writes that workers send, and retry after transient errors."""

    def __init__(
        self,
        throttle: asyncio.Event,
        *,
        workers: int,
        limit: int = _MAX_WAITING,
        faults: Faults | None = None,
    ) -> None:
        """`workers` is how many writes of one namespace may be in flight."""
        self._throttle = throttle
        self._share = workers
        self._limit = limit
        self._faults = faults or Faults()
        self._waiting: Backlog[_Entry] = Backlog()
        self._turns: asyncio.Queue[str] = asyncio.Queue()
        self._turns_held: dict[str, int] = {}
        """How many turns each namespace has, in that queue or with a worker."""
        self._sending = 0
        self.dropped = 0

    def __len__(self) -> int:
        return len(self._waiting) + self._sending

    def put(self, key: Hashable, write: Write, about: Pod | Key = _NO_OBJECT) -> None:
        """Queues a write in place of any waiting one with its key.

        When full, it drops the oldest write of the namespace that has the most.
        """
        self._add(key, _Entry(write, about))

    async def run(self) -> None:
        await asyncio.gather(*(self._work() for _ in range(with_spares(self._share))))

    def _add(self, key: Hashable, entry: _Entry) -> None:
        namespace = entry.about.namespace
        self._waiting.put(namespace, key, entry)
        if len(self._waiting) > self._limit:
            self._waiting.pop_oldest(self._waiting.fullest())
            self.dropped += 1
        if (held := self._turns_held.get(namespace, 0)) < self._share:
            self._turns_held[namespace] = held + 1
            self._turns.put_nowait(namespace)

    def _add_again(self, key: Hashable, entry: _Entry) -> None:
        if not self._waiting.has(entry.about.namespace, key):
            self._add(key, entry)

    async def _work(self) -> None:
        for turn in count(1):
            namespace = await self._turns.get()
            if not self._throttle.is_set():
                with suppress(TimeoutError):
                    async with asyncio.timeout(_TRICKLE_SECONDS):
                        await self._throttle.wait()
            if self._waiting.count(namespace):
                await self._send(*self._waiting.pop_oldest(namespace))
            self._end_turn(namespace)
            if not turn % _WRITES_BETWEEN_PAUSES:
                await asyncio.sleep(0)

    def _end_turn(self, namespace: str) -> None:
        if self._waiting.count(namespace):
            self._turns.put_nowait(namespace)
        elif held := self._turns_held.pop(namespace) - 1:
            self._turns_held[namespace] = held

    async def _send(self, key: Hashable, entry: _Entry) -> None:
        self._sending += 1
        try:
            await entry.write()
        except ApiError as error:
            await self._retry_or_drop(key, entry, error)
        except Exception as error:
            about = entry.about
            self._faults.record(Step.WRITE, f"about {about.namespace}/{about.name}", error)
        finally:
            self._sending -= 1

    async def _retry_or_drop(self, key: Hashable, entry: _Entry, error: ApiError) -> None:
        if error.status == NO_REPLY:
            self._add_again(key, entry)  # an outage is not this write's fault
            await asyncio.sleep(_TRICKLE_SECONDS)
        elif error.transient and entry.failures < _MAX_FAILURES:
            delay = max(min(2**entry.failures, _MAX_RETRY_SECONDS), error.retry_after)
            again = entry._replace(failures=entry.failures + 1)
            asyncio.get_running_loop().call_later(delay, self._add_again, key, again)
        elif error.status not in _OVERTAKEN and _NAMESPACE_TERMINATING not in error.causes:
            self.dropped += 1
            log.warning("a write was refused: %s", error)
