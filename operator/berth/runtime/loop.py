"""The scheduling loop: asks for decisions and hands them on."""

import asyncio
import math
from collections.abc import Callable

from berth.cluster.pacing import Pause
from berth.kube.client import Fence
from berth.kube.faults import Faults, Step
from berth.kube.heartbeat import Heartbeat
from berth.model.pod import Pod
from berth.planner.decisions import (
    Bind,
    BindMembers,
    CallExtenders,
    Decision,
    Fault,
    Preempt,
    Rebalance,
    Release,
    Wait,
)
from berth.planner.scheduler import Scheduler
from berth.runtime import clock
from berth.runtime.execute.executor import Executor
from berth.runtime.inbox import Inbox
from berth.runtime.metrics import Metrics

# The longest that deciding keeps watches, replies and probes waiting. Shorter slices send Bindings
# in smaller batches, which costs both Berth and the API server more CPU for each.
_SLICE_SECONDS = 0.02
# Decisions run only this far ahead of their Bindings, so that an urgent pod never waits long.
# Those of a namespace whose writes hang do not count: see `execute/window.py`.
_WINDOW = 256
# A request takes several turns of the event loop, which must not each wait for a step.
_BETWEEN_STEPS_SECONDS = 0.002
_MAX_SLEEP_SECONDS = 1.0
# The two pod watches are always a moment apart. Past this, pending pods count as missing.
_MAX_LAG_SECONDS = 1.0
_LAGGING_POLL_SECONDS = 0.1


class Loop:
    """Decides in short slices, for as long as the Lease is held and the Binder has room."""

    def __init__(
        self,
        scheduler: Scheduler,
        executor: Executor,
        metrics: Metrics,
        changed: asyncio.Event,
        *,
        inbox: Inbox,
        faults: Faults,
        call_extenders: Callable[[Pod], None],
        fence: Fence,
        pod_lag: Callable[[], float | None],
    ) -> None:
        """`pod_lag` tells how far kopf's pod handler is behind the informer, if it is."""
        self.heartbeat = Heartbeat()
        self._scheduler = scheduler
        self._executor = executor
        self._metrics = metrics
        self._changed = changed
        self._inbox = inbox
        self._faults = faults
        self._call_extenders = call_extenders
        self._fence = fence
        self._pod_lag = pod_lag

    async def run(self) -> None:
        under_way = 0
        while True:
            await self._inbox.deliver()
            self._changed.clear()
            before, under_way = under_way, self._executor.bindings_under_way
            # Deciding in batches keeps the arrays in the processor's cache.
            has_room = under_way <= _WINDOW // 2
            if has_room or under_way != before:
                self.heartbeat.beat()
            lag = self._pod_lag()
            sees_all_pending = lag is None or lag < _MAX_LAG_SECONDS
            if self._scheduler.is_mid_decision:  # nothing can be observed until it ends
                self._decide(sees_all_pending=sees_all_pending)
                await self._inbox.deliver()  # ahead of its Bindings, if the decision has ended
                await asyncio.sleep(_BETWEEN_STEPS_SECONDS if lag is None else _SLICE_SECONDS / 2)
            elif not has_room:
                await self._changed.wait()
            elif not self._fence():
                await self._sleep(math.inf)
            elif self._decide_for_a_slice(sees_all_pending=sees_all_pending):
                # kopf takes one new pod in each turn of the event loop, so it needs many turns.
                await asyncio.sleep(0 if lag is None else _SLICE_SECONDS)
            else:
                due = self._scheduler.next_due() - clock.now()
                await self._sleep(due if sees_all_pending else max(due, _LAGGING_POLL_SECONDS))

    async def _sleep(self, seconds: float) -> None:
        seconds = min(seconds, _MAX_SLEEP_SECONDS)
        alarm = asyncio.get_running_loop().call_later(seconds, self._changed.set)
        await self._changed.wait()
        alarm.cancel()

    def _decide_for_a_slice(self, *, sees_all_pending: bool) -> bool:
        """Returns whether there may be more to decide."""
        deadline = clock.stopwatch() + _SLICE_SECONDS
        while self._executor.bindings_under_way < _WINDOW and clock.stopwatch() < deadline:
            decision = self._decide(sees_all_pending=sees_all_pending)
            if decision is None:
                return False
            if isinstance(decision, Pause):
                break
        return True

    def _decide(self, *, sees_all_pending: bool) -> Decision | None:
        try:
            decision = self._scheduler.decide(clock.now(), sees_all_pending=sees_all_pending)
        except Exception as error:
            decision = Fault(None, error, "the queue")
        if decision is not None:
            self._hand_on(decision, clock.stopwatch() - self._scheduler.seconds_spent)
        return decision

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
                executor.evict(decision)
            case CallExtenders(pods):
                for pod in pods:
                    self._call_extenders(pod)
            case Fault():
                self._report(decision, deciding_since)

    def _report(self, fault: Fault, since: float) -> None:
        pod, error, subject = fault
        self._faults.record(Step.PLAN, pod or subject, error)
        if pod:
            # The error's words may name any object that the attempt has looked at.
            message = f"internal error: {type(error).__name__}; see the scheduler's log"
            report_failure(self._executor, self._metrics, pod, message, since)


def report_failure(
    executor: Executor, metrics: Metrics, pod: Pod, message: str, since: float
) -> None:
    """Counts an attempt that began at `since` and ended in an error, and tells the pod."""
    metrics.start_attempt([pod], since)
    executor.failed(pod, message)
