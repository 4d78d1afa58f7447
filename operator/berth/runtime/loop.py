"""The scheduling loop: takes what kopf sees, asks for decisions and hands them on."""

import asyncio
import logging
import time
from contextlib import suppress

import msgspec

from berth.errors import one_line
from berth.kube.api import Json
from berth.model import wire
from berth.model.pod import read_pod
from berth.model.policy import read_policy
from berth.planner.decisions import Bind, Fault, Wait
from berth.planner.scheduler import Scheduler
from berth.runtime.executors import Executor
from berth.runtime.metrics import Metrics

log = logging.getLogger(__name__)

# The longest that deciding keeps watches, replies and probes waiting.
_SLICE_SECONDS = 0.02


class Loop:
    def __init__(
        self, scheduler: Scheduler, executor: Executor, metrics: Metrics, changed: asyncio.Event
    ) -> None:
        self._scheduler = scheduler
        self._executor = executor
        self._metrics = metrics
        self._changed = changed

    def on_pending_pod(self, body: Json, exists: bool) -> None:
        uid = body["metadata"]["uid"]
        pod = read_pod(msgspec.convert(body, wire.Pod)) if exists else None
        self._scheduler.observe_pending(uid, pod)
        self._executor.pending_changed(uid)
        self._changed.set()

    def on_policy(self, body: Json, exists: bool) -> None:
        name = body["metadata"]["name"]
        policy = read_policy(name, body.get("spec", {})) if exists else None
        self._scheduler.observe_policy(name, policy)
        if policy:
            self._executor.policy_changed(body, policy)
        self._changed.set()

    async def run(self) -> None:
        while True:
            self._changed.clear()
            if not self._executor.wants_more:
                await self._changed.wait()
            elif self._decide_for_a_slice():
                await asyncio.sleep(0)
            else:
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._scheduler.next_due() - time.monotonic()):
                        await self._changed.wait()

    def _decide_for_a_slice(self) -> bool:
        """Returns whether there may be more to decide."""
        deadline = time.monotonic() + _SLICE_SECONDS
        while not self._executor.is_full and (now := time.monotonic()) < deadline:
            decision = self._scheduler.decide(now)
            if decision is None:
                return False
            self._metrics.start_attempt(decision.pod, now)
            match decision:
                case Bind():
                    self._executor.bind(decision)
                case Wait():
                    self._executor.wait(decision)
                case Fault(pod, error):
                    log.error("cannot decide for %s", pod, exc_info=error)
                    self._executor.failed(pod, f"internal error: {one_line(error)}")
        return True
