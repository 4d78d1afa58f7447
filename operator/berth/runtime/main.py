"""Starts the parts of the operator in order, and stops them in order."""

import asyncio
import gc
import logging
import signal
from contextlib import suppress
from random import Random

from berth.kube import preflight
from berth.kube.api import Api, open_api
from berth.kube.connection import own_namespace
from berth.kube.lease import Lease
from berth.kube.resources import NODE_LOADS, POD_GROUPS, POLICIES
from berth.planner.scheduler import Scheduler
from berth.runtime import rights
from berth.runtime.dry_run import DryRun
from berth.runtime.endpoints import serving
from berth.runtime.executor import Executor
from berth.runtime.intake import Intake
from berth.runtime.kopf_operator import run_kopf
from berth.runtime.live import Live
from berth.runtime.loop import Loop
from berth.runtime.metrics import Metrics
from berth.runtime.mirrors import mirrors
from berth.runtime.settings import Settings
from berth.runtime.supervisor import Supervisor
from berth.runtime.usage_poller import UsagePoller

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 2.0


async def run(settings: Settings) -> None:
    """Schedules until SIGTERM or SIGINT."""
    async with open_api(settings.kubeconfig) as api:
        needed = rights.TO_READ + ([] if settings.dry_run else rights.TO_SCHEDULE)
        lease = None
        if settings.leader_elect and not settings.dry_run:
            namespace = settings.lease_namespace or own_namespace()
            lease = Lease(api, namespace, settings.lease_name)
            needed += rights.to_lead(namespace, settings.lease_name)
        await preflight.check(api, [POLICIES, POD_GROUPS, NODE_LOADS], needed)
        await _Operator(settings, api, lease).run()


class _Operator:
    def __init__(self, settings: Settings, api: Api, lease: Lease | None) -> None:
        self._settings = settings
        self._api = api
        self._lease = lease
        self._stop = asyncio.Event()
        self._tasks = Supervisor(self._stop)
        self._standing_by = False
        changed = asyncio.Event()
        self._scheduler = scheduler = Scheduler(
            settings.scheduler_names, Random(settings.seed), settings.extenders
        )
        self._metrics = Metrics(scheduler, api, lease)
        self._executor: Executor = (
            DryRun(scheduler, self._metrics)
            if settings.dry_run
            else Live(api, scheduler, self._metrics, changed.set)
        )
        self._loop = Loop(api, scheduler, self._executor, self._metrics, changed)
        manifests = self._loop.consultant.node_manifests
        self._mirrors = mirrors(api, scheduler, self._executor, manifests, changed.set)
        self._usage = UsagePoller(api, scheduler, changed.set)
        self._watched = Intake(scheduler, self._executor, changed.set).watched()
        self._caches = [(str(each.resource), each.synced) for each in self._mirrors]
        self._caches += [(str(each.resource), each.synced) for each in self._watched]

    async def run(self) -> None:
        self._catch_signals()
        settings = self._settings
        async with serving(settings.host, settings.port, self._metrics.registry, self._unread):
            try:
                if await self._become_leader():
                    await self._lead()
            finally:
                await self._tasks.cancel()
                if self._lease:
                    await self._lease.release()

    async def _become_leader(self) -> bool:
        """Comes before any list, so that the caches hold the last leader's last Bindings."""
        if self._lease:
            self._standing_by = True
            if not await self._tasks.until(self._lease.acquire()):
                return False
            self._standing_by = False
            self._tasks.start("the Lease", self._lease.keep())
        return True

    async def _lead(self) -> None:
        tasks = self._tasks
        tasks.start("writing", self._executor.run())
        tasks.start("the extenders", self._loop.consultant.run())
        for mirror in self._mirrors:
            tasks.start(f"the mirror of {mirror.resource}", mirror.run())
        started, stop_kopf = asyncio.Event(), asyncio.Event()
        watching = run_kopf(self._api.connection, self._watched, started=started, stop=stop_kopf)
        kopf = tasks.start("kopf", watching)
        try:
            if await tasks.until(started.wait()):
                self._catch_signals()  # kopf has just put in its own handlers
                await self._schedule()
        finally:
            # Ours go first: on its way out, kopf waits 5 s for tasks that it does not know.
            await tasks.cancel(sparing=kopf)
            stop_kopf.set()
            await asyncio.wait([kopf])

    async def _schedule(self) -> None:
        if not await self._tasks.until(self._fill_caches()):
            return
        gc.freeze()  # a full collection over the caches would stall the loop
        scheduler = self._scheduler
        log.info(
            "scheduling as %s: %d nodes, %d placed pods, %d pending",
            ", ".join(self._settings.scheduler_names),
            len(scheduler.cluster.nodes),
            len(scheduler.cluster.pods),
            len(scheduler.pods.pending),
        )
        self._tasks.start("polling usage", self._usage.run())
        await self._tasks.until(self._loop.run())
        log.info("stopping")
        with suppress(TimeoutError):
            await asyncio.wait_for(self._executor.drain(), _DRAIN_SECONDS)

    async def _fill_caches(self) -> None:
        for _, synced in self._caches:
            await synced.wait()
        await self._usage.poll_if_due()

    def _unread(self) -> list[str]:
        # A standby is ready, or a rolling update would wait for it for ever.
        if self._standing_by:
            return []
        return sorted({name for name, synced in self._caches if not synced.is_set()})

    def _catch_signals(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._stop.set)
