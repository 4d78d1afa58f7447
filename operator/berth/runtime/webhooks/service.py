"""Runs one replica's side of the webhooks, from standing by to leading and stopping."""

import asyncio
import logging
import socket
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from ipaddress import ip_address

import aiohttp
from aiohttp import web
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from yarl import URL

from berth.errors import UserError
from berth.kube.client import Api, ApiError
from berth.planner.scheduler import Scheduler
from berth.runtime.health import Health
from berth.runtime.inbox import Inbox
from berth.runtime.settings import WebhookAddress, deployment_name
from berth.runtime.webhooks.certificate import ServingCertificate
from berth.runtime.webhooks.configurations import DEFAULT_SCHEDULER, Matching
from berth.runtime.webhooks.endpoint import Endpoint
from berth.runtime.webhooks.reachability import Reachability
from berth.runtime.webhooks.registration import Registration
from berth.runtime.webhooks.reviews import Reviews

log = logging.getLogger(__name__)

# Beside a Berth that runs outside a pod, an installed one may be standing by.
_USUAL_NAMESPACE = "berth-system"
_FOLLOW_SECONDS = 1.0
# The first pods wait this long for the room check to be in force.
_SETTLE_SECONDS = 2.0
_REMOVE_SECONDS = 2.0


class Webhooks:
    def __init__(
        self,
        api: Api,
        address: WebhookAddress,
        scheduler: Scheduler,
        inbox: Inbox,
        health: Health,
        wake: Callable[[], None],
        on_unseen: Callable[[], None],
    ) -> None:
        self._api = api
        self._address = address
        self._scheduler = scheduler
        self._health = health
        self._wake = wake
        own = address.namespace or _USUAL_NAMESPACE
        scheduler.room_check.system_namespaces = sorted({"kube-system", own})
        self._certificate = ServingCertificate(address.host)
        self._registration = registration = Registration(api, address, self._certificate)
        self._reviews = Reviews(
            api, scheduler, inbox, deployment_name(scheduler.view.names), on_unseen
        )
        self._reachability = Reachability(api, address, registration, self._matching, self._enforce)
        self._answers: Counter[tuple[str, str]] = Counter()
        self._leads = asyncio.Event()
        self._own_url = ""

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            endpoint = Endpoint(
                self._reviews,
                self._registration,
                session,
                self._api.faults,
                is_current=self._is_current,
                answers=self._answers,
            )
            runner = web.AppRunner(endpoint.app, access_log=None, shutdown_timeout=1)
            await runner.setup()
            try:
                self._own_url = await self._listen(runner)
                log.info("answering admission reviews at %s", self._own_url)
                yield
            finally:
                await runner.cleanup()

    async def run(self) -> None:
        while not self._leads.is_set():
            with suppress(ApiError):  # The leader says what is wrong.
                await self._registration.follow()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._leads.wait(), _FOLLOW_SECONDS)
        await self._reachability.run(self._own_url)

    async def lead(self) -> None:
        self._leads.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._reachability.is_settled.wait(), _SETTLE_SECONDS)

    async def stop(self) -> None:
        """A Service leads on to the next replica, but a URL to nothing."""
        if self._leads.is_set() and self._address.url and self._api.fence():
            try:
                await asyncio.wait_for(self._registration.remove(), _REMOVE_SECONDS)
            except (ApiError, TimeoutError) as error:
                log.warning("cannot remove the webhooks %s: %r", self._address.name, error)

    def collect(self) -> Iterator[Metric]:
        reviews = CounterMetricFamily(
            "berth_admission_reviews", "Reviews answered.", labels=["webhook", "result"]
        )
        for labels, count in self._answers.items():
            reviews.add_metric(labels, count)
        yield reviews
        is_withdrawn = self._leads.is_set() and not self._scheduler.room_check.is_in_force
        description = "1 on a leader whose webhooks the API server does not reach."
        yield GaugeMetricFamily("berth_webhooks_withdrawn", description, int(is_withdrawn))

    def _is_current(self) -> bool:
        """Books that have stalled could refuse the same pod for ever."""
        return self._leads.is_set() and bool(self._api.fence()) and not self._health.stalled()

    def _matching(self, username: str) -> Matching:
        scheduler = self._scheduler
        return Matching(
            username,
            left_alone=tuple(scheduler.room_check.system_namespaces),
            routes=DEFAULT_SCHEDULER not in scheduler.view.names,
            routes_plain_pods=scheduler.routing.queues_name_plain_resources(),
            checks_room=True,
        )

    def _enforce(self, is_in_force: bool) -> None:
        self._scheduler.room_check.is_in_force = is_in_force
        self._wake()

    async def _listen(self, runner: web.AppRunner) -> str:
        """Returns the URL at which the other replicas reach this one."""
        host, port = self._address.listen
        try:
            await web.TCPSite(
                runner, host or None, port, ssl_context=self._certificate.context
            ).start()
            host, port = runner.addresses[0][:2]
            if ip_address(host).is_unspecified:
                host = await asyncio.to_thread(socket.gethostbyname, socket.gethostname())
        except OSError as error:
            raise UserError(
                f"cannot serve the webhooks on {host}:{port} ({error.strerror});"
                " pass an address of this machine as --webhook-listen"
            ) from error
        return str(URL.build(scheme="https", host=host, port=port))
