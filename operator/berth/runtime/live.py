"""Carries decisions out on the API server."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial

from berth.kube.api import Api, Json
from berth.kube.events import SCHEDULED, Events
from berth.kube.outbox import Outbox
from berth.kube.resources import POD_GROUPS, POLICIES
from berth.kube.statuses import Statuses
from berth.model.group import Group
from berth.model.pod import Pod
from berth.model.policy import Policy
from berth.planner.decisions import Bind, Evict, Rebalance, Wait
from berth.planner.scheduler import Scheduler
from berth.runtime import clock
from berth.runtime.binder import Binder
from berth.runtime.calm import Calm
from berth.runtime.displacer import Displacer
from berth.runtime.eviction_gate import EvictionGate
from berth.runtime.group_reads import GroupReads
from berth.runtime.group_status import group_status
from berth.runtime.metrics import Metrics
from berth.runtime.pod_conditions import PodConditions
from berth.runtime.policy_status import PolicyStatuses

log = logging.getLogger(__name__)

# What is left after this, apart from events, the next leader finds and does.
_DRAIN_SECONDS = 1.0
_DRAIN_POLL_SECONDS = 0.02
# A gang's counts change with each member, and its status is written at most this often.
_REPORT_SECONDS = 0.2


class Live:
    def __init__(
        self, api: Api, scheduler: Scheduler, metrics: Metrics, wake: Callable[[], None]
    ) -> None:
        calm, reads = Calm(), GroupReads(api, scheduler)
        self._scheduler = scheduler
        self._metrics = metrics
        self._binder = Binder(api, scheduler, reads, self, calm=calm, wake=wake)
        # Apart, so that a backlog of events never delays the conditions that autoscalers act on.
        self._outboxes = {"status": Outbox(calm, workers=8), "event": Outbox(calm, workers=8)}
        self._events = Events(api, self._outboxes["event"])
        statuses = self._outboxes["status"]
        self._conditions = PodConditions(api, statuses, self._events, scheduler)
        self._policies = PolicyStatuses(Statuses(api, statuses, POLICIES), scheduler)
        self._groups = Statuses(api, statuses, POD_GROUPS)
        gate = EvictionGate(api, scheduler, self._binder, self._events, metrics)
        self._displacer = Displacer(
            scheduler, gate, reads, self._conditions, self._policies, calm=calm, wake=wake
        )
        metrics.outboxes.update(self._outboxes)

    @property
    def bindings_under_way(self) -> int:
        return len(self._binder)

    def bind(self, binds: list[Bind], group: Group | None) -> None:
        for bind in binds:
            self._conditions.forget(bind.pod.uid)
        self._binder.submit(binds, group)

    def bound(self, bind: Bind) -> None:
        self._metrics.finish_attempt(bind.pod, "scheduled")
        self._events.record(bind.pod, SCHEDULED, f"Successfully assigned {bind.pod} to {bind.node}")

    def withdrawn(self, pod: Pod) -> None:
        self._metrics.forget_attempt(pod)

    def wait(self, wait: Wait) -> None:
        self._metrics.finish_attempt(wait.pod, "unschedulable")
        for pod in wait.news_to:
            self._conditions.tell(pod, wait.verdict.reason, wait.verdict.message)

    def evict(self, plan: Evict) -> None:
        self._displacer.submit(plan)

    def move(self, moves: Rebalance) -> None:
        self._displacer.submit(moves)

    def failed(self, pod: Pod, message: str) -> None:
        log.warning("%s: %s", pod, message)
        self._metrics.finish_attempt(pod, "error")
        self._conditions.tell(pod, "SchedulerError", message)

    def pending_changed(self, uid: str) -> None:
        self._conditions.reconcile(uid)

    def placed_changed(self, pod: Pod) -> None:
        self._conditions.tidy(pod)

    def policy_changed(self, body: Json, policy: Policy | None) -> None:
        self._policies.changed(body, policy)

    def group_changed(self, body: Json, exists: bool) -> None:
        self._groups.seen(body, exists)

    async def run(self) -> None:
        parts = self._binder.run(), self._displacer.run(), self._keep_reporting()
        await asyncio.gather(*parts, *(box.run() for box in self._outboxes.values()))

    async def drain(self) -> bool:
        """Returns whether every Binding has had its answer."""
        deadline = clock.now() + _DRAIN_SECONDS
        is_settled = await self._binder.finish()
        while clock.now() < deadline and (self._displacer or any(self._outboxes.values())):
            await asyncio.sleep(_DRAIN_POLL_SECONDS)
        return is_settled

    async def _keep_reporting(self) -> None:
        while True:
            await asyncio.sleep(_REPORT_SECONDS)
            self._conditions.sweep()
            self._policies.report()
            for report in self._scheduler.gangs.take_reports():
                if not report.group.ref.is_foreign:
                    compose = partial(group_status, report, self._scheduler.names)
                    self._groups.want(report.group.uid, compose)
