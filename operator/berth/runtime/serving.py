"""Serves the probes to anyone. The metrics name every Queue, so off loopback they take a token."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from http import HTTPStatus
from ipaddress import ip_address
from ssl import SSLContext

from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.aiohttp import make_aiohttp_handler

from berth.kube.client import Api
from berth.kube.reviews import Reviewer
from berth.listening import listen
from berth.runtime.health import Health
from berth.transport.dual_site import DualSite
from berth.transport.tls import serving_context

log = logging.getLogger(__name__)

_METRICS = "/metrics"
_REFUSALS = {
    HTTPStatus.UNAUTHORIZED: "send a bearer token that the API server accepts",
    HTTPStatus.FORBIDDEN: f"the token's user may not get the non-resource URL {_METRICS}",
    HTTPStatus.SERVICE_UNAVAILABLE: "the API server has not reviewed the token; try again",
}


@asynccontextmanager
async def serving(
    host: str, port: int, api: Api, registry: CollectorRegistry, health: Health
) -> AsyncIterator[None]:
    reviewer, export = Reviewer(api, _METRICS), make_aiohttp_handler(registry)

    async def healthz(_: web.Request) -> web.Response:
        return _probe("stalled:", health.stalled())

    async def readyz(_: web.Request) -> web.Response:
        return _probe("still reading", health.unread())

    async def metrics(request: web.Request) -> web.StreamResponse:
        refusal = None if _is_on_loopback(request) else await _refusal(request, reviewer)
        response: web.StreamResponse = await export(request) if refusal is None else refusal
        return response

    app = web.Application()
    app.router.add_get("/healthz", healthz)
    app.router.add_get("/readyz", readyz)
    app.router.add_get(_METRICS, metrics)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1, handler_cancellation=True)
    await runner.setup()
    assert runner.server
    site = DualSite(runner.server, _own_tls)
    try:
        log.info(
            "serving /healthz, /readyz and /metrics on %s", await listen(site.start, host, port)
        )
        yield
    finally:
        await site.stop()
        await runner.cleanup()


@cache
def _own_tls() -> SSLContext:
    # Importing cryptography would delay the start, and most replicas on loopback never need it.
    from berth.transport.certificates import self_signed

    return serving_context(*self_signed("berth"))


def _is_on_loopback(request: web.Request) -> bool:
    """Both ends count, since a mesh's sidecar passes other pods' requests on from loopback."""
    ends = [request.get_extra_info(name) for name in ("peername", "sockname")]
    return all(end and ip_address(end[0]).is_loopback for end in ends)


async def _refusal(request: web.Request, reviewer: Reviewer) -> web.Response | None:
    if not request.secure:
        text = f"from off loopback, {_METRICS} takes https:// on this port, and a bearer token\n"
        return web.Response(status=HTTPStatus.FORBIDDEN, text=text)
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    bearer = token.strip() if scheme.lower() == "bearer" else ""
    verdict = await reviewer.verdict(bearer, request.remote or "")
    if verdict is HTTPStatus.OK:
        return None
    return web.Response(status=verdict, text=f"{_REFUSALS[verdict]}\n")


def _probe(complaint: str, parts: list[str]) -> web.Response:
    if not parts:
        return web.Response(text="ok\n")
    text = f"{complaint} {', '.join(parts)}\n"
    return web.Response(status=HTTPStatus.SERVICE_UNAVAILABLE, text=text)
