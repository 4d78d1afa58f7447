"""Starts the parts of the operator in order, and stops them in order."""

import asyncio
import gc
import logging
import signal
from random import Random

from berth.kube import preflight
from berth.kube.api import Api, open_api
from berth.kube.catch_up import catch_up
from berth.kube.connection import own_namespace
from berth.kube.lease import Lease
from berth.kube.resources import NODE_LOADS, POD_GROUPS, POLICIES
from berth.planner.scheduler import Scheduler
from berth.runtime import clock, rights
from berth.runtime.dry_run import DryRun
from berth.runtime.endpoints import serving
from berth.runtime.executor import Executor
from berth.runtime.health import Health
from berth.runtime.intake import Intake
from berth.runtime.kopf_operator import run_kopf
from berth.runtime.live import Live
from berth.runtime.loop import Loop
from berth.runtime.metrics import Metrics
from berth.runtime.mirrors import mirrors
from berth.runtime.pod_stream import PodStream
from berth.runtime.settings import Settings
from berth.runtime.supervisor import Supervisor
from berth.runtime.usage_poller import UsagePoller

log = logging.getLogger(__name__)

_TIDY_SECONDS = 1.0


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
        self._health = Health()
        self._may_release = True
        changed = asyncio.Event()
        self._scheduler = scheduler = Scheduler(
            settings.scheduler_names, Random(settings.seed), settings.extenders
        )
        self._metrics = Metrics(scheduler, api, lease, self._health)
        self._executor: Executor = (
            DryRun(scheduler, self._metrics)
            if settings.dry_run
            else Live(api, scheduler, self._metrics, changed.set)
        )
        self._loop = Loop(api, scheduler, self._executor, self._metrics, changed)
        manifests = self._loop.consultant.node_manifests
        self._pods = PodStream(api, scheduler, self._executor, changed.set)
        self._mirrors = [self._pods.mirror, *mirrors(api, scheduler, manifests, changed.set)]
        self._usage = UsagePoller(api, scheduler, changed.set)
        self._watched = Intake(scheduler, self._executor, changed.set).watched()

    async def run(self) -> None:
        self._catch_signals()
        settings, tasks = self._settings, self._tasks
        self._health.expect(self._mirrors)
        async with serving(settings.host, settings.port, self._metrics.registry, self._health):
            try:
                for mirror in self._mirrors:
                    tasks.start(f"the mirror of {mirror.resource}", mirror.run())
                if not self._lease or await tasks.until(self._stand_by(self._lease)):
                    await self._lead()
            finally:
                await self._hand_over()

    async def _stand_by(self, lease: Lease) -> None:
        """Fills the caches first, so that a cold replica never takes the Lease from a warm one."""
        self._api.fence = lease.seconds_to_write
        await self._health.filled()
        gc.freeze()
        tidying = asyncio.create_task(self._keep_tidy())
        try:
            await lease.acquire()
        finally:
            tidying.cancel()

    async def _keep_tidy(self) -> None:
        while True:
            self._scheduler.tidy(clock.now())
            await asyncio.sleep(_TIDY_SECONDS)

    async def _lead(self) -> None:
        """Only a leader reads Berth's own resources, so it finds the last one's last status."""
        tasks = self._tasks
        if self._lease:
            tasks.start("the Lease", self._lease.keep())
        # kopf looks for them only once, and they may have been removed while we stood by.
        crds = [each.resource for each in self._watched]
        if not await tasks.until(preflight.until_served(self._api, crds)):
            return
        self._health.expect(self._watched)
        tasks.start("writing", self._executor.run())
        tasks.start("the extenders", self._loop.consultant.run())
        started, stop_kopf = asyncio.Event(), asyncio.Event()
        watching = run_kopf(self._api.connection, self._watched, started=started, stop=stop_kopf)
        kopf = tasks.start("kopf", watching)
        try:
            if await tasks.until(started.wait()):
                self._catch_signals()  # kopf has just put in its own handlers
                await self._schedule()
        finally:
            # Ours go first: on its way out, kopf waits 5 s for tasks that it does not know.
            await self._hand_over(sparing=kopf)
            stop_kopf.set()
            await asyncio.wait([kopf])

    async def _schedule(self) -> None:
        if not await self._tasks.until(self._get_ready()):
            return
        self._pods.lead()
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
        # A Binding that has had no answer may yet land, until the Lease expires.
        self._health.loop, self._may_release = self._loop.pulse, False
        await self._tasks.until(self._loop.run())
        log.info("stopping")
        self._may_release = await self._executor.drain()

    async def _get_ready(self) -> None:
        if self._lease:
            await catch_up(self._api, self._pods.mirror)  # with the last leader's last Bindings
        await self._health.filled()
        await self._usage.poll_if_due()

    async def _hand_over(self, *, sparing: asyncio.Task[None] | None = None) -> None:
        await self._tasks.cancel(sparing=sparing)
        if self._lease and self._may_release:
            await self._lease.release()

    def _catch_signals(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._stop.set)
