"""Embeds kopf, so that it watches, never writes and never gives up."""

import asyncio
import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from http import HTTPStatus
from itertools import chain, repeat
from typing import Any, cast

import aiohttp
import kopf

from berth.errors import one_line
from berth.kube import preflight
from berth.kube.client import Api
from berth.kube.heartbeat import SILENCE_SECONDS, WATCH_SECONDS
from berth.model.kinds import Kind
from berth.runtime.watch import kopf_responses
from berth.runtime.watch.deliveries import Deliveries
from berth.runtime.watch.handlers import registry

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0


class _NoDiffs(kopf.DiffBaseStorage):
    """Event handlers need no diffs, and making one deep-copies the object."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


class _EndlessBackoffs:
    """The delays between kopf's tries of one request. If they ran out, kopf would stop."""

    def __iter__(self) -> Iterator[float]:
        return chain([0.2, 0.5], repeat(_RETRY_SECONDS))


class KopfRunner:
    """Runs the handlers, and starts kopf afresh after an error that it does not retry."""

    def __init__(
        self,
        api: Api,
        names: Collection[str],
        deliveries: Sequence[Deliveries],
        memo: kopf.Memo,
        *,
        on_started: Callable[[], None],
    ) -> None:
        """`on_started` is called each time that kopf has put in its own signal handlers."""
        self._api = api
        self._names = names
        self._by_path = {each.kind.path(): each for each in deliveries}
        self._memo = kopf.Memo(memo, login=self._login)
        self._on_started = on_started
        self._has_logged_in = False
        self._watchers: set[asyncio.Task[Any]] = set()
        self._problems: dict[str, str] = {}

    async def run(self) -> None:
        # kopf logs each retry, and a traceback for each outage. Berth says it once, in one line.
        logging.getLogger("kopf").setLevel(logging.CRITICAL)
        while True:
            if error := await self._run_once():
                log.warning("kopf has stopped, will start it again: %s", one_line(error))
                await asyncio.sleep(_RETRY_SECONDS)

    async def _run_once(self) -> BaseException | None:
        """`kopf.operator` would end by cancelling every task newer than itself, Berth's too."""
        crds = [each.kind for each in self._by_path.values() if each.kind.is_custom]
        missing = [crd for crd in crds if await preflight.why_unserved(self._api, crd)]
        self._has_logged_in = False
        tasks = list(
            await kopf.spawn_tasks(
                registry=registry,
                settings=_settings(self._names),
                memo=self._memo,
                standalone=True,
                clusterwide=True,
                # Else it looks up the user, whom a container's /etc/passwd need not have.
                identity=cast(Any, "berth"),
            )
        )
        self._on_started()
        # kopf looks for CRDs only as it starts.
        tasks += (asyncio.create_task(self._until_served(crd)) for crd in missing)
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            return next((each.exception() for each in done if not each.cancelled()), None)
        finally:
            # When one of its watchers fails, kopf leaves the others running.
            for task in (everything := {*tasks, *self._watchers}):
                task.cancel()
            self._watchers.clear()
            await asyncio.gather(*everything, return_exceptions=True)

    async def _until_served(self, crd: Kind) -> None:
        """kopf has no watch of a missing kind, and that is no stall."""
        while await preflight.why_unserved(self._api, crd):
            self._by_path[crd.path()].heartbeat.beat()
            await asyncio.sleep(_RETRY_SECONDS)

    async def _login(self) -> kopf.AiohttpSession:
        """The session refreshes its own token, so kopf comes back here only after a 401."""
        if self._has_logged_in:
            await asyncio.sleep(_RETRY_SECONDS)
        self._has_logged_in, connection = True, self._api.connection
        session = connection.new_session(self._follow_request)
        return kopf.AiohttpSession(server=connection.server, aiohttp_session=session)

    async def _follow_request(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Learns from kopf's lists and watches what kopf does not tell: whether they are alive."""
        request.headers["User-Agent"] += " kopf"  # so that an audit log tells the watches apart
        path = next((each for each in self._by_path if request.url.path.endswith(each)), None)
        if path is None:
            return await send(request)
        self._watchers.add(cast(asyncio.Task[Any], asyncio.current_task()))
        response, deliveries = await send(request), self._by_path[path]
        is_missing = response.status == HTTPStatus.NOT_FOUND
        if response.ok or (is_missing and deliveries.kind.is_custom):
            self._problems.pop(path, None)
            response.content.on_eof(deliveries.heartbeat.beat)
            kopf_responses.trim(response, deliveries.kind)
        elif response.status != HTTPStatus.TOO_MANY_REQUESTS:
            problem = f"HTTP {response.status}"
            if self._problems.get(path) != problem:
                log.warning("kopf cannot watch %s, will retry: %s", deliveries.kind, problem)
            self._problems[path] = problem
        if is_missing:
            await response.read()
            # A 404 would stop kopf, and the pods' handler with it. This error it retries.
            raise aiohttp.ClientConnectionError(f"the server has no {deliveries.kind}")
        return response


@kopf.on.login(registry=registry)
async def _login(memo: kopf.Memo, **_: object) -> kopf.AiohttpSession:
    return cast(kopf.AiohttpSession, await memo.login())


def _settings(names: Collection[str]) -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    # A field selector cannot list values, so with several names the handler picks ours.
    by_name = [f"spec.schedulerName={name}" for name in names if len(names) == 1]
    settings.watching.field_selectors["", "v1", "pods"] = ",".join(["spec.nodeName=", *by_name])
    settings.watching.chunk_size = 500
    settings.watching.server_timeout = WATCH_SECONDS
    settings.watching.inactivity_timeout = SILENCE_SECONDS
    settings.watching.connect_timeout = 10
    settings.networking.request_timeout = 60
    settings.networking.error_backoffs = _EndlessBackoffs()
    settings.posting.enabled = False
    settings.scanning.disabled = True  # so that it needs no right to watch CRDs
    settings.process.ultimate_exiting_timeout = None  # or a restart of kopf would end in SIGKILL
    # A pod's task lingers this long, and so may also see it bound. Longer costs memory at start-up.
    settings.queueing.idle_timeout = 0.3
    settings.persistence.diffbase_storage = _NoDiffs()
    settings.persistence.progress_storage = kopf.MultiProgressStorage([])
    # kopf tries to strip the finalizer named here. The API server lets no object have this one.
    settings.persistence.finalizer = "no finalizer"
    return settings
