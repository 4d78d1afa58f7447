"""What carries decisions out: `ApiExecutor` on the API server, or `DryRun` in the log alone."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from typing import Protocol

from berth.kube import pods
from berth.kube.client import Api, Json
from berth.kube.events import RECLAIM_PENDING, RESIZE_WAITING, SCHEDULED, Events
from berth.kube.faults import Step
from berth.kube.pacing import paced
from berth.kube.status import Statuses
from berth.kube.workqueue.write_queue import WriteQueue, WriteThrottle
from berth.model.gangs.pod_group import Group
from berth.model.kinds import POLICIES, QUEUES, RESOURCE_CLAIMS, Key, Kind
from berth.model.pod import Pod
from berth.model.policy import Policy
from berth.model.quantity import timestamp_of
from berth.planner import results
from berth.planner.decisions import Bind, Evict, Rebalance, Wait
from berth.planner.scheduler import Scheduler
from berth.runtime import clock
from berth.runtime.execute.binder import Binder, GroupReads
from berth.runtime.execute.eviction_gate import EvictionGate
from berth.runtime.execute.evictor import Evictor
from berth.runtime.execute.group_writer import GroupWriter
from berth.runtime.execute.request_writer import RequestWriter
from berth.runtime.execute.suspender import Suspender
from berth.runtime.metrics import Metrics
from berth.runtime.status.gangs import GangStatuses
from berth.runtime.status.pod import PodConditions
from berth.runtime.status.policy import PolicyStatuses
from berth.runtime.status.queue import QueueStatuses
from berth.text import printable

log = logging.getLogger(__name__)

# The next leader finds and does whatever is left after this long, apart from events.
_DRAIN_SECONDS = 1.0
_DRAIN_POLL_SECONDS = 0.02
# A gang's counts change with each member, and its status is written at most this often.
_REPORT_SECONDS = 0.2
# A Queue's figures take a pass over all waiters, so they get a small part of the time.
_QUEUE_REPORT_SECONDS = 0.5
_REST_PER_SECOND = 20


class Executor(Protocol):
    """What the loop hands decisions to. It is also told of each object that changes."""

    @property
    def bindings_under_way(self) -> int: ...
    def bind(self, binds: list[Bind], group: Group | None) -> None: ...
    def wait(self, wait: Wait) -> None: ...
    def evict(self, decision: Evict | Rebalance) -> None: ...
    def failed(self, pod: Pod, message: str) -> None: ...

    def pending_changed(self, uid: str) -> None: ...
    def placed_changed(self, pod: Pod) -> None: ...
    def policy_changed(self, key: Key, body: Json | None, policy: Policy | None) -> None: ...
    def group_changed(self, kind: Kind, key: Key, body: Json | None) -> None: ...
    def queue_changed(self, key: Key, body: Json | None) -> None: ...

    async def run(self) -> None: ...
    async def drain(self) -> bool: ...


class ApiExecutor:
    """The executor that sends Bindings, evictions, statuses and events to the API server."""

    def __init__(
        self,
        api: Api,
        scheduler: Scheduler,
        report: results.Report,
        metrics: Metrics,
        wake: Callable[[], None],
    ) -> None:
        view, throttle, reads = scheduler.view, WriteThrottle(), GroupReads(api)
        self._api, self._scheduler, self._report = api, scheduler, report
        self._metrics = metrics
        self._faults = api.faults
        self._binder = Binder(api, view, report, reads, self, throttle=throttle, wake=wake)
        # Two queues keep a backlog of events from delaying the conditions that autoscalers act on.
        statuses, events = (WriteQueue(throttle, workers=8, faults=api.faults) for _ in range(2))
        self._write_queues = {"status": statuses, "event": events}
        self._events = Events(api, events)
        self._conditions = PodConditions(api, statuses, self._events, view)
        self._policies = PolicyStatuses(
            Statuses(api, statuses, POLICIES), view.names, scheduler.take_policy_reports
        )
        self._gangs = GangStatuses(api, statuses, self._events, metrics, view.names)
        self._queues = QueueStatuses(Statuses(api, statuses, QUEUES))
        self._made_groups = GroupWriter(api, report)
        self._requests = RequestWriter(api, report, view.names)
        self._suspender = Suspender(api, view)
        gate = EvictionGate(api, view, self._binder, self._suspender, self._events, metrics)
        self._evictor = Evictor(
            report,
            gate,
            self._binder,
            reads,
            self._conditions,
            self._policies,
            faults=api.faults,
        )
        metrics.write_queues.update(self._write_queues)

    @property
    def bindings_under_way(self) -> int:
        return self._binder.ahead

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
        with self._faults.isolating(Step.WRITE, f"the condition of {wait.pod}"):
            self._metrics.finish_attempt(wait.pod, "unschedulable")
            if not wait.pod.node_name:
                self._conditions.want(wait.pods_to_update, *wait.diagnosis.shown)
            elif wait.pods_to_update:  # the condition of a resize is the kubelet's
                self._events.record(wait.pod, RESIZE_WAITING, wait.diagnosis.message)
            if wait.pod.awaits_workload:
                look = partial(self._look_for_owner, wait.pod)
                self._write_queues["status"].put(("owner", wait.pod.owner_uid), look, wait.pod)
            for pod, until in wait.notices:
                note = (
                    "Its Queue borrows room that another Queue is owed. A disruption budget or a"
                    f" long grace period keeps this pod until {timestamp_of(until)} at most"
                )
                self._events.record(pod, RECLAIM_PENDING, note, by=wait.pod.scheduler_name)
            for each in wait.releases:
                release = partial(self._binder.claims.release, each)
                self._write_queues["status"].put((RESOURCE_CLAIMS, each.key), release, each.key)

    def evict(self, decision: Evict | Rebalance) -> None:
        self._evictor.submit(decision)

    def failed(self, pod: Pod, message: str) -> None:
        with self._faults.isolating(Step.WRITE, f"the condition of {pod}"):
            log.warning("%s: %s", pod, printable(message))
            self._metrics.finish_attempt(pod, "error")
            self._conditions.want([pod], "SchedulerError", message)

    def pending_changed(self, uid: str) -> None:
        self._conditions.reconcile(uid)
        if uid not in self._scheduler.view.pending:
            self._binder.forget(uid)

    def placed_changed(self, pod: Pod) -> None:
        self._conditions.tidy(pod)

    def policy_changed(self, key: Key, body: Json | None, policy: Policy | None) -> None:
        self._policies.changed(key, body, policy)
        self._requests.policy_changed(policy)

    def group_changed(self, kind: Kind, key: Key, body: Json | None) -> None:
        self._gangs.seen(kind, key, body)

    def queue_changed(self, key: Key, body: Json | None) -> None:
        self._queues.changed(key, body)

    async def run(self) -> None:
        parts = (
            self._binder.run(),
            self._evictor.run(),
            self._made_groups.run(),
            self._requests.run(),
            self._suspender.run(),
            self._keep_reporting(),
            self._report_queues(),
        )
        await asyncio.gather(*parts, *(each.run() for each in self._write_queues.values()))

    async def drain(self) -> bool:
        """Finishes the work in hand at shutdown. Returns whether every Binding had its answer."""
        deadline = clock.stopwatch() + _DRAIN_SECONDS
        is_settled = await self._binder.finish()
        unfinished = self._evictor, *self._write_queues.values()
        while clock.stopwatch() < deadline and any(unfinished):
            await asyncio.sleep(_DRAIN_POLL_SECONDS)
        return is_settled

    async def _look_for_owner(self, pod: Pod) -> None:
        if await pods.has_lost_its_controller(self._api, pod):
            self._report(results.OwnerGone(pod))

    async def _keep_reporting(self) -> None:
        while True:
            await asyncio.sleep(_REPORT_SECONDS)
            await self._conditions.sweep()
            with self._faults.isolating(Step.WRITE, "the reports on policies"):
                self._policies.report()
            with self._faults.isolating(Step.WRITE, "the reports on gangs"):
                await self._report_gangs()

    async def _report_queues(self) -> None:
        while True:
            began = clock.stopwatch()
            with self._faults.isolating(Step.WRITE, "the reports on Queues"):
                reports = self._scheduler.queue_reports(clock.now())
                self._metrics.queues = self._metrics.queues if reports is None else reports
                async for report in paced(reports or ()):
                    self._queues.report(report)
            await asyncio.sleep(
                max(_QUEUE_REPORT_SECONDS, _REST_PER_SECOND * (clock.stopwatch() - began))
            )

    async def _report_gangs(self) -> None:
        async for resume in paced(self._scheduler.take_resumes(clock.now())):
            self._suspender.resume(resume)
        async for write in paced(self._scheduler.take_group_writes()):
            self._made_groups.submit(write)
        async for asked in paced(self._scheduler.take_request_writes(clock.now())):
            self._requests.submit(asked)
        async for report in paced(self._scheduler.take_gang_reports()):
            self._gangs.report(report)
