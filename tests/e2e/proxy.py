"""Stands between the operator and the real API server, and makes the network misbehave."""

import asyncio
import json
import ssl
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web

from berth.sandbox.processes import LOOPBACK

_EXPIRED = {"type": "ERROR", "object": {"kind": "Status", "code": 410, "message": "too old"}}


class Proxy:
    def __init__(self, upstream, session):
        self._upstream = upstream
        self._session = session
        self.url = ""
        self.writes = []
        """The method and path of each write that reached the server."""
        self.misbehaves = None
        """If set, a Random by which any request may be delayed or failed."""
        self._faults = []
        self._held = []
        self._watches = set()

    def fail(self, method, ending, status, *, times=1, delivered=False):
        """Answers with this status. If `delivered`, the server has carried the request out."""
        self._faults += [(method, ending, status, delivered)] * times

    def hold(self, part):
        """Delays the answers to reads whose URL has this part, until the event is set."""
        released = asyncio.Event()
        self._held.append((part, released))
        return released

    async def expire_watches(self):
        """Ends every watch with a 410. What was being held back is lost."""
        for response, relay in list(self._watches):
            await response.write(json.dumps(_EXPIRED).encode() + b"\n")
            relay.cancel()

    async def handle(self, request):
        fault = next(
            (f for f in self._faults if f[0] == request.method and request.path.endswith(f[1])),
            None,
        )
        if fault:
            self._faults.remove(fault)
        elif random := self.misbehaves:
            await asyncio.sleep(random.choice([0, 0, 0, 0.1, 0.5]))
            if random.random() < 0.15:
                is_delivered = request.method != "GET" and random.random() < 0.5
                fault = (
                    None,
                    None,
                    504 if is_delivered else random.choice([429, 500]),
                    is_delivered,
                )
        if fault is None:
            return await self._forward(request)
        _, _, status, delivered = fault
        if delivered:
            await self._forward(request)
        body = {"kind": "Status", "code": status, "message": "injected fault"}
        return web.json_response(body, status=status, headers={"Retry-After": "0"})

    async def _forward(self, request):
        if request.method != "GET" and "selfsubjectaccessreviews" not in request.path:
            self.writes.append((request.method, request.path))
        headers = {k: v for k, v in request.headers.items() if k != "Host"}
        url, body = self._upstream + request.path_qs, await request.read() or None
        async with self._session.request(request.method, url, headers=headers, data=body) as reply:
            if request.query.get("watch") == "true" and reply.ok:
                return await self._stream(request, reply)
            content = await reply.read()
            await self._wait_if_held(request)
            return web.Response(body=content, status=reply.status, content_type=reply.content_type)

    async def _stream(self, request, reply):
        response = web.StreamResponse(headers={"Content-Type": reply.content_type})
        await response.prepare(request)

        async def relay():
            async for line in reply.content:
                await self._wait_if_held(request)
                await response.write(line)

        watch = (response, asyncio.create_task(relay()))
        self._watches.add(watch)
        try:
            await asyncio.gather(watch[1], return_exceptions=True)
        finally:
            self._watches.remove(watch)
        return response

    async def _wait_if_held(self, request):
        url = " ".join([request.path, *request.query.values()])
        for part, released in self._held:
            if request.method == "GET" and part in url:
                await released.wait()


@asynccontextmanager
async def start_proxy(sandbox):
    trust = ssl.create_default_context(cafile=sandbox.certificate)
    connector, forever = aiohttp.TCPConnector(ssl=trust, limit=0), aiohttp.ClientTimeout()
    async with aiohttp.ClientSession(
        connector=connector, timeout=forever, read_bufsize=2**20
    ) as session:
        proxy = Proxy(sandbox.server, session)
        runner = web.ServerRunner(
            web.Server(proxy.handle, handler_cancellation=True), shutdown_timeout=0.1
        )
        await runner.setup()
        await web.TCPSite(runner, LOOPBACK, 0).start()
        proxy.url = f"http://{LOOPBACK}:{runner.addresses[0][1]}"
        yield proxy
        await runner.cleanup()
