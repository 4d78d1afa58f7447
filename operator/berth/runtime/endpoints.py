"""/healthz, /readyz and /metrics."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus

from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.aiohttp import make_aiohttp_handler

from berth.errors import UserError
from berth.runtime.health import Health

log = logging.getLogger(__name__)


@asynccontextmanager
async def serving(
    host: str, port: int, registry: CollectorRegistry, health: Health
) -> AsyncIterator[None]:
    async def healthz(_: web.Request) -> web.Response:
        return _verdict("stalled:", health.stalled())

    async def readyz(_: web.Request) -> web.Response:
        return _verdict("still reading", health.unread())

    app = web.Application()
    app.router.add_get("/healthz", healthz)
    app.router.add_get("/readyz", readyz)
    app.router.add_get("/metrics", make_aiohttp_handler(registry))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host or None, port).start()
        except OSError as error:
            message = f"cannot listen on {host}:{port} ({error.strerror}); pass another --listen"
            raise UserError(message) from error
        bound_host, bound_port = runner.addresses[0][:2]
        shown = f"[{bound_host}]" if ":" in bound_host else bound_host
        log.info("serving /healthz, /readyz and /metrics on http://%s:%d", shown, bound_port)
        yield
    finally:
        await runner.cleanup()


def _verdict(complaint: str, parts: list[str]) -> web.Response:
    if not parts:
        return web.Response(text="ok\n")
    text = f"{complaint} {', '.join(parts)}\n"
    return web.Response(status=HTTPStatus.SERVICE_UNAVAILABLE, text=text)
