"""Carries decisions out: on the API server, or for --dry-run in the log alone."""

import asyncio
import logging
from collections.abc import Callable
from typing import Protocol

from berth.kube.api import Api, Json
from berth.kube.events import SCHEDULED, Events
from berth.kube.outbox import Outbox
from berth.model.pod import Pod
from berth.model.policy import Policy
from berth.planner.decisions import Bind, Wait
from berth.planner.scheduler import Scheduler
from berth.runtime.binder import Binder
from berth.runtime.metrics import Metrics
from berth.runtime.pod_conditions import PodConditions
from berth.runtime.policy_status import PolicyStatuses

log = logging.getLogger(__name__)

_DRAIN_POLL_SECONDS = 0.02


class Executor(Protocol):
    @property
    def is_full(self) -> bool: ...
    @property
    def wants_more(self) -> bool: ...
    def bind(self, bind: Bind) -> None: ...
    def wait(self, wait: Wait) -> None: ...
    def failed(self, pod: Pod, message: str) -> None: ...
    def pending_changed(self, uid: str) -> None: ...
    def policy_changed(self, body: Json, policy: Policy) -> None: ...
    async def run(self) -> None: ...
    async def drain(self) -> None: ...


class Live:
    def __init__(
        self, api: Api, scheduler: Scheduler, metrics: Metrics, wake: Callable[[], None]
    ) -> None:
        calm = asyncio.Event()
        self._metrics = metrics
        self._binder = Binder(api, scheduler, self, calm=calm, wake=wake)
        # Apart, so that a backlog of events never delays the conditions that autoscalers act on.
        self._outboxes = {"status": Outbox(calm, workers=8), "event": Outbox(calm, workers=8)}
        self._events = Events(api, self._outboxes["event"])
        statuses = self._outboxes["status"]
        self._conditions = PodConditions(api, statuses, self._events, scheduler.pending)
        self._policies = PolicyStatuses(api, statuses)
        metrics.outboxes.update(self._outboxes)

    @property
    def is_full(self) -> bool:
        return self._binder.is_full

    @property
    def wants_more(self) -> bool:
        return self._binder.wants_more

    def bind(self, bind: Bind) -> None:
        self._conditions.forget(bind.pod.uid)
        self._binder.submit(bind)

    def bound(self, bind: Bind) -> None:
        self._metrics.finish_attempt(bind.pod, "scheduled")
        self._events.record(bind.pod, SCHEDULED, f"Successfully assigned {bind.pod} to {bind.node}")

    def wait(self, wait: Wait) -> None:
        self._metrics.finish_attempt(wait.pod, "unschedulable")
        for pod in wait.news_to:
            self._conditions.tell(pod.uid, wait.verdict.reason, wait.verdict.message)

    def failed(self, pod: Pod, message: str) -> None:
        log.warning("%s: %s", pod, message)
        self._metrics.finish_attempt(pod, "error")
        self._conditions.tell(pod.uid, "SchedulerError", message)

    def pending_changed(self, uid: str) -> None:
        self._conditions.reconcile(uid)

    def policy_changed(self, body: Json, policy: Policy) -> None:
        self._policies.reconcile(body, policy)

    async def run(self) -> None:
        await asyncio.gather(self._binder.run(), *(box.run() for box in self._outboxes.values()))

    async def drain(self) -> None:
        while self._binder or any(self._outboxes.values()):
            await asyncio.sleep(_DRAIN_POLL_SECONDS)


class DryRun:
    """Room stays assumed while the pod is pending, so that the log reads as one plan."""

    is_full = False
    wants_more = True

    def __init__(self, scheduler: Scheduler, metrics: Metrics) -> None:
        self._scheduler = scheduler
        self._metrics = metrics

    def bind(self, bind: Bind) -> None:
        self._metrics.finish_attempt(bind.pod, "scheduled")
        log.info("dry run: would bind %s to %s", bind.pod, bind.node)

    def wait(self, wait: Wait) -> None:
        self._metrics.finish_attempt(wait.pod, "unschedulable")
        for pod in wait.news_to:
            log.info("dry run: %s would wait: %s", pod, wait.verdict.message)

    def failed(self, pod: Pod, message: str) -> None:
        self._metrics.finish_attempt(pod, "error")
        log.warning("dry run: %s: %s", pod, message)

    def pending_changed(self, uid: str) -> None:
        if uid not in self._scheduler.pending:
            self._scheduler.correct_assumption(uid, None)

    def policy_changed(self, body: Json, policy: Policy) -> None:
        log.info("dry run: SchedulingPolicy %s: %s", policy.name, policy.problem or "in effect")

    async def run(self) -> None:
        await asyncio.Event().wait()

    async def drain(self) -> None:
        """Nothing is ever under way."""
