"""The one thread in which planners run, beside the server."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from berth import gc_tuning
from berth.progress import Meter

T = TypeVar("T")


class _Stopped(BaseException):
    """Ends the worker's job early. Nothing that isolates a fault may catch it."""


class Worker(Meter):
    """Runs long jobs, and answers questions at their ticks, so that a click waits for no load.

    A second thread would be slower, since each NumPy call would wait for the interpreter's lock.
    """

    def __init__(self) -> None:
        super().__init__()
        self._thread = ThreadPoolExecutor(1, "dashboard")
        self._questions: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._is_stopped = False
        self._busy_since: float | None = None

    @property
    def busy_seconds(self) -> float:
        """How long the running job has taken so far."""
        since = self._busy_since
        return 0.0 if since is None else time.monotonic() - since

    async def run(self, job: Callable[[Meter], T]) -> T:
        def without_collections() -> T:
            self._busy_since = time.monotonic()
            try:
                with gc_tuning.paused():
                    return job(self)
            finally:
                self._busy_since = None

        return await asyncio.wrap_future(self._thread.submit(without_collections))

    async def ask(self, question: Callable[[], T]) -> T:
        """The question must not touch the planner that a job is working on."""
        answer: Future[T] = Future()
        self._questions.append((question, answer))
        self._thread.submit(self._answer_all)
        return await asyncio.wrap_future(answer)

    def stop(self) -> None:
        self._is_stopped = True
        self._thread.shutdown(wait=False, cancel_futures=True)

    def begin(self, doing: str, total: int = 0) -> None:
        super().begin(doing, total)
        self._answer_all()

    def tick(self) -> None:
        self.count += 1
        if self._is_stopped:
            raise _Stopped
        if self._questions:
            self._answer_all()

    def _answer_all(self) -> None:
        for _ in range(len(self._questions)):
            question, answer = self._questions.popleft()
            if answer.set_running_or_notify_cancel():
                try:
                    answer.set_result(question())
                except Exception as error:
                    answer.set_exception(error)
