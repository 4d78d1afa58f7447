"""Sends Bindings concurrently, and settles each assumption that they leave open."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Protocol

from berth.kube import pods
from berth.kube.api import Api, ApiError
from berth.model.pod import Pod
from berth.planner.decisions import Bind
from berth.planner.scheduler import Scheduler

log = logging.getLogger(__name__)

_WORKERS = 32
# Decisions run only this far ahead of their Bindings, so that an urgent pod never waits long.
_WINDOW = 128
# With more Bindings than this under way, events and status writes stand back.
_CALM = 16
_REREAD_SECONDS = 1.0
_AUDIT_SECONDS = 15.0


class Outcomes(Protocol):
    def bound(self, bind: Bind) -> None: ...
    def failed(self, pod: Pod, message: str) -> None: ...


class Binder:
    def __init__(
        self,
        api: Api,
        scheduler: Scheduler,
        outcomes: Outcomes,
        *,
        calm: asyncio.Event,
        wake: Callable[[], None],
    ) -> None:
        self._api = api
        self._scheduler = scheduler
        self._outcomes = outcomes
        self._calm = calm
        self._wake = wake
        self._queue: asyncio.Queue[Bind] = asyncio.Queue()
        self._under_way: set[str] = set()
        calm.set()

    def __len__(self) -> int:
        return len(self._under_way)

    @property
    def is_full(self) -> bool:
        return len(self) >= _WINDOW

    @property
    def wants_more(self) -> bool:
        """Deciding in batches keeps the arrays in the processor's cache."""
        return len(self) <= _WINDOW // 2

    def submit(self, bind: Bind) -> None:
        self._under_way.add(bind.pod.uid)
        self._queue.put_nowait(bind)
        if len(self) > _CALM:
            self._calm.clear()

    async def run(self) -> None:
        await asyncio.gather(self._audit(), *(self._work() for _ in range(_WORKERS)))

    async def _work(self) -> None:
        while True:
            bind = await self._queue.get()
            try:
                await pods.bind(self._api, bind.pod, bind.node)
            except ApiError as error:
                await self._settle(bind, error)
            else:
                self._outcomes.bound(bind)
            self._under_way.discard(bind.pod.uid)
            if len(self) <= _CALM:
                self._calm.set()
            self._wake()

    async def _settle(self, bind: Bind, error: ApiError) -> None:
        """An error does not prove that the pod is unbound: keep the room until a read does."""
        pod, actual = bind.pod, await self._read(bind.pod)
        if actual and not actual.node_name:
            self._scheduler.bind_failed(pod.uid, time.monotonic())
            self._outcomes.failed(pod, f"cannot bind to {bind.node}: {error}")
            return
        self._scheduler.correct_assumption(pod.uid, actual)
        if actual and actual.node_name == bind.node:
            self._outcomes.bound(bind)

    async def _audit(self) -> None:
        """A pod that is bound and deleted within a gap in the watch is never confirmed."""
        while True:
            unconfirmed = self._scheduler.assumed - self._under_way
            await asyncio.sleep(_AUDIT_SECONDS)
            for uid in unconfirmed:
                if uid in self._scheduler.assumed:
                    actual = await self._read(self._scheduler.cluster.pods[uid])
                    self._scheduler.correct_assumption(uid, actual)
                    self._wake()

    async def _read(self, pod: Pod) -> Pod | None:
        while True:
            try:
                return await pods.read_again(self._api, pod)
            except ApiError as error:
                log.warning("cannot tell whether %s is bound, will retry: %s", pod, error)
                await asyncio.sleep(_REREAD_SECONDS)
