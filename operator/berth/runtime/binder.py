"""Sends Bindings concurrently, and settles each assumption that they leave open."""

import asyncio
import logging
from collections.abc import Callable
from typing import Protocol

from berth.kube import pods
from berth.kube.api import Api, ApiError
from berth.model.group import Group
from berth.model.pod import Pod
from berth.planner.decisions import Bind
from berth.planner.scheduler import Scheduler
from berth.runtime import clock
from berth.runtime.calm import Calm
from berth.runtime.group_reads import GroupReads
from berth.runtime.volume_binder import VolumeBinder, VolumeError

log = logging.getLogger(__name__)

_WORKERS = 32
_REREAD_SECONDS = 1.0
_POLL_SECONDS = 0.02
_FINISH_PATIENCE_SECONDS = 5.0


class Outcomes(Protocol):
    def bound(self, bind: Bind) -> None: ...
    def withdrawn(self, pod: Pod) -> None: ...
    def failed(self, pod: Pod, message: str) -> None: ...


class Binder:
    def __init__(
        self,
        api: Api,
        scheduler: Scheduler,
        groups: GroupReads,
        outcomes: Outcomes,
        *,
        calm: Calm,
        wake: Callable[[], None],
    ) -> None:
        self._api = api
        self._scheduler = scheduler
        self._groups = groups
        self._outcomes = outcomes
        self._calm = calm
        self._wake = wake
        self._queue: asyncio.Queue[Bind] = asyncio.Queue()
        self._unchecked: asyncio.Queue[tuple[list[Bind], Group]] = asyncio.Queue()
        self._under_way: set[str] = set()
        self._volumes = VolumeBinder(api, scheduler)
        self._awaiting_volumes: set[str] = set()
        self._tasks = asyncio.TaskGroup()
        self._is_closed = False

    def __len__(self) -> int:
        return len(self._under_way)

    def submit(self, binds: list[Bind], group: Group | None) -> None:
        assumed = [self._scheduler.cluster.pods[bind.pod.uid] for bind in binds]
        if any(pod.picks for pod in assumed):
            self._awaiting_volumes.update(pod.uid for pod in assumed)
            self._tasks.create_task(self._after_volumes(binds, group, assumed))
        else:
            self._start(binds, group)

    async def settled(self, uid: str) -> None:
        """Returns once no Binding of this pod is under way."""
        while uid in self._under_way or uid in self._awaiting_volumes:
            await asyncio.sleep(_POLL_SECONDS)

    async def run(self) -> None:
        workers = (work() for work in (self._work, self._check) for _ in range(_WORKERS))
        async with self._tasks:
            await asyncio.gather(*workers)

    async def finish(self) -> bool:
        """Sends the rest, so that no gang is left half bound. False if some got no answer."""
        self._is_closed = True
        left, since = len(self), clock.now()
        while self and clock.now() - since < _FINISH_PATIENCE_SECONDS:
            await asyncio.sleep(_POLL_SECONDS)
            if len(self) != left:
                left, since = len(self), clock.now()
        return not self

    async def _after_volumes(self, binds: list[Bind], group: Group | None, pods: list[Pod]) -> None:
        """Outside the window, so that a slow volume stalls no other pod."""
        try:
            await self._volumes.bind(pods)
        except VolumeError as error:
            for pod, node in binds:
                self._fail(pod, f"cannot bind the volumes for {node}: {error}")
            self._wake()
        else:
            if not self._is_closed:
                self._start(binds, group)
        self._awaiting_volumes.difference_update(pod.uid for pod in pods)

    def _start(self, binds: list[Bind], group: Group | None) -> None:
        self._under_way.update(bind.pod.uid for bind in binds)
        self._calm.note(self, len(self))
        if group:
            self._unchecked.put_nowait((binds, group))
        else:
            self._send(binds)

    def _send(self, binds: list[Bind]) -> None:
        for bind in binds:
            self._queue.put_nowait(bind)

    async def _check(self) -> None:
        while True:
            binds, group = await self._unchecked.get()
            try:
                if await self._groups.is_current(group):
                    self._send(binds)
                    continue
                for pod, _ in binds:
                    self._scheduler.pods.bind_cancelled(pod.uid)
                    self._outcomes.withdrawn(pod)
            except ApiError as error:
                for pod, _ in binds:
                    self._fail(pod, f"cannot read {group.ref}: {error}")
            for pod, _ in binds:
                self._finish(pod)

    async def _work(self) -> None:
        while True:
            bind = await self._queue.get()
            try:
                await pods.bind(self._api, bind.pod, bind.node)
            except ApiError as error:
                await self._settle(bind, error)
            else:
                self._outcomes.bound(bind)
            self._finish(bind.pod)

    def _finish(self, pod: Pod) -> None:
        self._under_way.discard(pod.uid)
        self._calm.note(self, len(self))
        self._wake()

    def _fail(self, pod: Pod, message: str) -> None:
        self._scheduler.pods.bind_failed(pod.uid, clock.now())
        self._outcomes.failed(pod, message)

    async def _settle(self, bind: Bind, error: ApiError) -> None:
        """An error does not prove that the pod is unbound: keep the room until a read does."""
        pod, actual = bind.pod, await self._read(bind.pod)
        if actual and not actual.node_name:
            self._fail(pod, f"cannot bind to {bind.node}: {error}")
            return
        self._scheduler.pods.correct_assumption(pod.uid, actual)
        if actual and actual.node_name == bind.node:
            self._outcomes.bound(bind)
        else:
            self._outcomes.withdrawn(pod)

    async def _read(self, pod: Pod) -> Pod | None:
        while True:
            try:
                return await pods.read_again(self._api, pod)
            except ApiError as error:
                log.warning("cannot tell whether %s is bound, will retry: %s", pod, error)
                await asyncio.sleep(_REREAD_SECONDS)
