"""The scheduling loop: asks for decisions and hands them on."""

import asyncio
import logging
import math
from contextlib import suppress

from berth.errors import one_line
from berth.kube.api import Api
from berth.kube.pulse import Pulse
from berth.model.pod import Pod
from berth.planner.decisions import (
    Bind,
    BindMembers,
    Consult,
    Decision,
    Fault,
    Pause,
    Preempt,
    Rebalance,
    Release,
    Wait,
)
from berth.planner.scheduler import Scheduler
from berth.runtime import clock
from berth.runtime.consultant import Consultant
from berth.runtime.executor import Executor
from berth.runtime.metrics import Metrics

log = logging.getLogger(__name__)

# The longest that deciding keeps watches, replies and probes waiting. With 20 ms, the API server
# ran out of Bindings in between.
_SLICE_SECONDS = 0.004
# Decisions run only this far ahead of their Bindings, so that an urgent pod never waits long.
_WINDOW = 128
_LONGEST_SLEEP_SECONDS = 1.0


class Loop:
    def __init__(
        self,
        api: Api,
        scheduler: Scheduler,
        executor: Executor,
        metrics: Metrics,
        changed: asyncio.Event,
    ) -> None:
        self._api = api
        self.pulse = Pulse()
        self._scheduler = scheduler
        self._executor = executor
        self._metrics = metrics
        self._changed = changed
        self.consultant = Consultant(api, scheduler, self._fail, changed.set)

    async def run(self) -> None:
        under_way = 0
        while True:
            self._changed.clear()
            before, under_way = under_way, self._executor.bindings_under_way
            # Deciding in batches keeps the arrays in the processor's cache.
            has_room = under_way <= _WINDOW // 2
            if has_room or under_way != before:
                self.pulse.beat()
            if not has_room:
                await self._changed.wait()
            elif not self._api.fence():
                await self._sleep(math.inf)
            elif self._decide_for_a_slice():
                await asyncio.sleep(0)
            else:
                await self._sleep(self._scheduler.next_due() - clock.now())

    async def _sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(min(seconds, _LONGEST_SLEEP_SECONDS)):
                await self._changed.wait()

    def _decide_for_a_slice(self) -> bool:
        """Returns whether there may be more to decide."""
        deadline = clock.now() + _SLICE_SECONDS
        while self._executor.bindings_under_way < _WINDOW and (now := clock.now()) < deadline:
            decision = self._scheduler.decide(now)
            if decision is None:
                return False
            if isinstance(decision, Pause):
                break
            self._hand_on(decision, now)
        return True

    def _hand_on(self, decision: Decision, deciding_since: float) -> None:
        executor, start_attempt = self._executor, self._metrics.start_attempt
        match decision:
            case Bind(pod):
                start_attempt([pod], deciding_since)
                executor.bind([decision], None)
            case BindMembers(group, binds):
                start_attempt([bind.pod for bind in binds], deciding_since)
                executor.bind(binds, group)
            case Wait(pod):
                start_attempt([pod], deciding_since)
                executor.wait(decision)
            case Preempt(wait, plan):
                start_attempt([wait.pod], deciding_since)
                self._metrics.preempted(len(plan.evictions))
                executor.evict(plan)
                executor.wait(wait)
            case Release(plan):
                executor.evict(plan)
            case Rebalance():
                executor.move(decision)
            case Consult(pods):
                for pod in pods:
                    self.consultant.submit(pod)
            case Fault():
                self._report(decision, deciding_since)

    def _report(self, fault: Fault, since: float) -> None:
        pod, error = fault
        log.error("cannot decide for %s", pod or "a cycle of rebalancing", exc_info=error)
        if pod:
            self._fail(pod, f"internal error: {one_line(error)}", since)

    def _fail(self, pod: Pod, message: str, since: float) -> None:
        self._metrics.start_attempt([pod], since)
        self._executor.failed(pod, message)
