"""Serves the pages: to GET requests only, and on loopback only under a loopback name."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from berth.dashboard.board import Board
from berth.dashboard.pages import Pages
from berth.listening import listen

_HEADERS = {
    # The lengths of bars are style attributes. No script or stylesheet is inline.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; style-src-attr 'unsafe-inline';"
        " img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none';"
        " frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


@asynccontextmanager
async def serving(board: Board, host: str, port: int) -> AsyncIterator[str]:
    """Yields the page's address, and keeps the board current until the block ends."""

    @web.middleware
    async def check_host(request: web.Request, handler: Handler) -> web.StreamResponse:
        # Any site can point a name of its own at 127.0.0.1, and its scripts could then read this.
        if _is_private(runner) and not _names_loopback(request):
            raise web.HTTPForbidden(text="This page answers only as localhost or 127.0.0.1.\n")
        return await handler(request)

    async def start(host: str | None, port: int) -> tuple[str, int]:
        await web.TCPSite(runner, host, port).start()
        return runner.addresses[0][0], runner.addresses[0][1]

    app, pages = web.Application(middlewares=[check_host]), Pages(board)
    app.router.add_get("/", pages.overview)
    app.router.add_get("/node", pages.node)
    app.router.add_get("/nodes", pages.nodes)
    app.router.add_get("/pods", pages.pods)
    app.router.add_get("/budget", pages.budget)
    app.router.add_get("/explain", pages.explain)
    app.router.add_static("/static", Path(__file__).with_name("static"))
    app.on_response_prepare.append(_add_headers)
    # A question whose asker has gone gives up its place in the worker's queue.
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
    await runner.setup()
    keeping = asyncio.create_task(board.run())
    try:
        yield await listen(start, host, port)
    finally:
        keeping.cancel()
        await asyncio.wait([keeping])
        await runner.cleanup()


def _is_private(runner: web.AppRunner) -> bool:
    return all(ip_address(address[0]).is_loopback for address in runner.addresses)


def _names_loopback(request: web.Request) -> bool:
    try:
        host = urlsplit(f"//{request.headers.get('Host', '')}").hostname or ""
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
