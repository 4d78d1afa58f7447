"""Embeds kopf, set up so that it watches and never writes."""

import asyncio
from http import HTTPStatus
from typing import Any, cast

import aiohttp
import kopf

from berth.kube.connection import Connection
from berth.kube.pulse import SILENCE_SECONDS, WATCH_SECONDS
from berth.runtime.kopf_lists import Watched, mended_lists

_LOGIN_RETRY_SECONDS = 1.0


class _NoDiffs(kopf.DiffBaseStorage):
    """Event handlers need no diffs, and making one deep-copies the object."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


async def run_kopf(
    connection: Connection, watched: list[Watched], *, started: asyncio.Event, stop: asyncio.Event
) -> None:
    registry = kopf.OperatorRegistry()
    settings = _settings()
    _register_login(registry, connection, watched)
    for each in watched:
        _register_handler(registry, each)
    with mended_lists(watched):
        await kopf.operator(
            registry=registry,
            settings=settings,
            standalone=True,
            # Else it looks up the user, whom a container's /etc/passwd need not have.
            identity=cast(Any, "berth"),
            clusterwide=True,
            ready_flag=started,
            stop_flag=stop,
        )


def _register_handler(registry: kopf.OperatorRegistry, watched: Watched) -> None:
    group, version, plural, _ = watched.resource

    # Async, so it runs on the loop. It returns None: kopf would patch anything else into status.
    async def on_event(event: kopf.RawEvent, **_: Any) -> None:
        watched.handle(event)

    register = kopf.on.event(group, version, plural, id=str(watched.resource), registry=registry)
    register(on_event)


def _register_login(
    registry: kopf.OperatorRegistry, connection: Connection, watched: list[Watched]
) -> None:
    is_first = True
    pulses = {each.resource.path(): each.pulse for each in watched}

    # kopf does not tell whether a quiet watch came to its end or fell silent.
    async def feel_pulse(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        response = await send(request)
        if response.status in (HTTPStatus.OK, HTTPStatus.NOT_FOUND):
            for path, pulse in pulses.items():
                if request.url.path.endswith(path):
                    response.content.on_eof(pulse.beat)
        return response

    # The session refreshes its own token, so kopf comes back here only after a 401.
    async def login(**_: Any) -> kopf.AiohttpSession:
        nonlocal is_first
        if not is_first:
            await asyncio.sleep(_LOGIN_RETRY_SECONDS)
        is_first = False
        session = connection.new_session(feel_pulse)
        return kopf.AiohttpSession(server=connection.server, aiohttp_session=session)

    kopf.on.login(registry=registry)(login)


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True  # needs no right to watch CRDs
    settings.watching.chunk_size = 2000
    settings.watching.server_timeout = WATCH_SECONDS
    settings.watching.inactivity_timeout = SILENCE_SECONDS
    settings.watching.connect_timeout = 10
    settings.networking.request_timeout = 30
    settings.networking.error_backoffs = (0.5, 1, 2)  # then kopf_lists takes over
    settings.queueing.idle_timeout = 0.1  # each object's task lingers this long; 0 runs no handler
    settings.persistence.diffbase_storage = _NoDiffs()
    # kopf strips the finalizer named here. By default that is other kopf operators' finalizer.
    settings.persistence.finalizer = "scheduling.berth.dev/unused"
    return settings
