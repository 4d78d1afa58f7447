"""Starts the parts of the operator in order, and stops them in order."""

import asyncio
import logging
import signal
from contextlib import nullcontext
from functools import partial
from random import Random
from typing import TYPE_CHECKING

from berth import gc_tuning
from berth.kube import preflight
from berth.kube.auth.access import own_namespace
from berth.kube.client import Api, open_api
from berth.kube.lease import Lease
from berth.kube.lease_locks import DeploymentLock, NamesLock
from berth.model.kinds import POD_GROUPS, POLICIES, REQUIRED_CRDS
from berth.planner.results import Result
from berth.planner.scheduler import Scheduler
from berth.runtime import clock, rbac
from berth.runtime.conflicts import ConflictReporter
from berth.runtime.execute.dry_run import DryRun
from berth.runtime.execute.executor import ApiExecutor, Executor
from berth.runtime.execute.extenders import ExtenderCaller
from berth.runtime.health import Health
from berth.runtime.inbox import Inbox
from berth.runtime.loop import Loop, report_failure
from berth.runtime.metrics import Metrics
from berth.runtime.serving import serving
from berth.runtime.settings import Settings, WebhookAddress, lease_name
from berth.runtime.supervisor import Supervisor
from berth.runtime.watch.feed import Feed
from berth.runtime.watch.informers import Watches
from berth.runtime.watch.kopf_setup import KopfRunner
from berth.runtime.watch.metrics_server import UsagePoller
from berth.runtime.webhooks import configurations

if TYPE_CHECKING:
    from berth.runtime.webhooks.service import Webhooks

log = logging.getLogger(__name__)

_TIDY_SECONDS = 1.0


async def run(settings: Settings) -> None:
    """Schedules until SIGTERM or SIGINT."""
    async with open_api(settings.kubeconfig) as api:
        needed = rbac.TO_READ + ([] if settings.dry_run else rbac.TO_SCHEDULE)
        lease = None
        if settings.leader_elect and not settings.dry_run:
            namespace = settings.lease_namespace or own_namespace() or "default"
            # Whoever can write to Berth's namespace can be Berth. Other namespaces may be tenants'.
            is_ours = bool(settings.lease_namespace or own_namespace())
            name = lease_name(settings.scheduler_names)
            own = DeploymentLock(api, namespace, name)
            lease = Lease(own, NamesLock(api, settings.scheduler_names), trusts_own=is_ours)
            needed += rbac.to_lead(namespace, name)
        if settings.webhooks:
            needed += configurations.permissions(settings.webhooks.name)
        await preflight.check(api, REQUIRED_CRDS, needed)
        await _Operator(settings, api, lease).run()


class _Operator:
    """One replica: it fills its caches, stands by until it holds the Lease, and then schedules."""

    def __init__(self, settings: Settings, api: Api, lease: Lease | None) -> None:
        self._settings = settings
        self._api = api
        self._lease = lease
        self._stop, self._changed = asyncio.Event(), asyncio.Event()
        self._tasks = Supervisor(self._stop)
        self._health = Health()
        self._may_release = True
        if lease:
            api.fence = lease.seconds_to_write

        names, wake = settings.scheduler_names, self._changed.set
        self._scheduler = scheduler = Scheduler(
            names,
            Random(settings.seed),
            settings.extenders,
            stopwatch=clock.stopwatch,
            imagines_groups=settings.dry_run,
            audits=True,
            reports_turns=True,
        )
        self._inbox = inbox = Inbox(scheduler, api.faults, wake)
        self._metrics = metrics = Metrics(scheduler.view, api, lease, self._health)
        dry_run = DryRun(scheduler, self._report, metrics) if settings.dry_run else None
        self._executor: Executor = dry_run or ApiExecutor(
            api, scheduler, self._report, metrics, wake
        )
        self._conflicts = ConflictReporter(scheduler.room_check, inbox)
        metrics.registry.register(dry_run or self._conflicts)
        # A dry run shows what Berth would do once it is installed.
        scheduler.room_check.is_in_force = settings.dry_run
        failed = partial(report_failure, self._executor, metrics)
        self._extenders = ExtenderCaller(
            api, settings.extenders, scheduler.view, inbox, self._report, failed
        )
        self._feed = Feed(scheduler, self._executor, inbox, dry_run.compare if dry_run else None)
        self._watches = watches = Watches(api, self._feed, self._extenders.node_manifests)
        self._webhooks = settings.webhooks and self._new_webhooks(settings.webhooks)
        self._kopf = KopfRunner(
            api, names, watches.deliveries, watches.memo, on_started=self._catch_signals
        )
        self._usage = UsagePoller(api, scheduler, inbox)
        self._loop = Loop(
            scheduler,
            self._executor,
            metrics,
            self._changed,
            inbox=inbox,
            faults=api.faults,
            call_extenders=self._extenders.submit,
            fence=api.fence,
            pod_lag=lambda: watches.pods.lag,
        )

    async def run(self) -> None:
        self._catch_signals()
        settings, tasks, watches = self._settings, self._tasks, self._watches
        self._health.expect([*watches.informers, *watches.deliveries])
        registry = self._metrics.registry
        async with (
            serving(settings.host, settings.port, self._api, registry, self._health),
            self._webhooks.serving() if self._webhooks else nullcontext(),
        ):
            kopf = tasks.start("kopf", self._kopf.run())
            try:
                if self._webhooks:
                    tasks.start("the webhooks", self._webhooks.run())
                for informer in watches.informers:
                    tasks.start(f"the informer of {informer.kind}", informer.run())
                if await tasks.until(self._stand_by()):
                    if self._lease:
                        tasks.start("the Lease", self._lease.keep())
                    if await tasks.until(self._take_over()):
                        await self._schedule()
            finally:
                # kopf writes nothing, so the next leader need not wait for it to stop.
                await tasks.cancel(sparing=kopf)
                if self._webhooks:
                    await self._webhooks.stop()
                if self._lease and self._may_release:
                    await self._lease.release()
                await tasks.cancel()

    def _new_webhooks(self, address: WebhookAddress) -> "Webhooks":
        # Importing cryptography would delay the start of a replica that has none.
        from berth.runtime.webhooks.service import Webhooks

        webhooks = Webhooks(
            self._api,
            address,
            self._scheduler,
            self._inbox,
            self._health,
            self._changed.set,
            self._watches.look_for_frameworks,
        )
        self._metrics.registry.register(webhooks)
        return webhooks

    async def _stand_by(self) -> None:
        """Fills the caches first, so that a cold replica never takes the Lease from a warm one."""
        await self._health.synced()
        if self._lease:
            gc_tuning.freeze()
            tidying = asyncio.create_task(self._keep_tidy())
            try:
                await self._lease.acquire()
            finally:
                tidying.cancel()

    async def _keep_tidy(self) -> None:
        while True:
            self._scheduler.tidy(clock.now())
            await asyncio.sleep(_TIDY_SECONDS)

    async def _take_over(self) -> None:
        if self._lease:
            # The CRDs may have been removed while we stood by.
            await preflight.until_served(self._api, [POLICIES, POD_GROUPS])
            await self._watches.catch_up()  # with the last leader's last Bindings and statuses
        await self._feed.lead()
        await self._usage.poll_if_due()
        if self._webhooks:
            await self._webhooks.lead()

    async def _schedule(self) -> None:
        gc_tuning.freeze()
        tasks, view = self._tasks, self._scheduler.view
        log.info(
            "scheduling as %s: %d nodes, %d placed pods, %d pending",
            ", ".join(self._settings.scheduler_names),
            len(view.node_names),
            len(view.placed),
            len(view.pending),
        )
        tasks.start("writing", self._executor.run())
        tasks.start("the extenders", self._extenders.run())
        tasks.start("polling usage", self._usage.run())
        if not self._settings.dry_run:  # its books have pods that it has only imagined
            tasks.start("looking for conflicts", self._conflicts.run())
        # A Binding that has had no answer may yet land, until the Lease expires.
        self._health.loop, self._may_release = self._loop.heartbeat, False
        await tasks.until(self._loop.run())
        log.info("stopping")
        self._may_release = await self._executor.drain()

    def _report(self, result: Result) -> None:
        self._inbox.call("a result", lambda: self._scheduler.report(result, clock.now()))

    def _catch_signals(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._stop.set)
