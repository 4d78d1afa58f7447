"""Stands between the operator and the real API server, and makes the network misbehave."""

import asyncio
import json
import ssl
import time
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import aiohttp
from aiohttp import web

from berth.sandbox.processes import LOOPBACK

POD_WATCH = "/api/v1/pods true"
KOPF_POD_WATCH = "spec.nodeName="
DROPPED = "the connection ends with no answer"


@dataclass(eq=False)
class _Watch:
    request: web.BaseRequest
    response: web.StreamResponse
    relay: asyncio.Task
    is_silent: bool = False


@dataclass
class Sticking:
    method: str
    ending: str
    to_pass: int
    waiting: int = 0
    released: asyncio.Event = field(default_factory=asyncio.Event)

    async def delay(self, request):
        if request.method == self.method and fnmatchcase(request.path, f"*{self.ending}"):
            self.to_pass -= 1
            if self.to_pass < 0:
                self.waiting += 1
                await self.released.wait()


def _drop(request):
    if request.transport:
        request.transport.abort()
    return web.Response()


class Proxy:
    def __init__(self, upstream, session):
        self._upstream = upstream
        self._session = session
        self.url = ""
        self.writes = []
        """The method and path of each write that reached the server."""
        self.misbehaves = None
        """If set, a Random by which any request may be delayed or failed."""
        self.retry_after = 0
        self.replacing = {}
        """Text in the server's answers, and what the operator gets in its place."""
        self._served = {}
        self._arrived = []
        self._stuck = []
        self._faults = []
        self._held = []
        self._watches = set()

    def fail(self, method, ending, status, *, times=1, delivered=False):
        """Answers with this status. If `delivered`, the server has carried the request out."""
        self._faults += [(method, ending, status, delivered)] * times

    def serve(self, kind, found):
        """Stands in for a kind that the server lacks, with one object that never changes."""
        meta = found["metadata"]
        self._served[kind.path()] = {"metadata": {"resourceVersion": "1"}, "items": [found]}
        self._served[kind.path(meta["namespace"], meta["name"])] = found

    def hold(self, part, *, by_kopf=False):
        """Delays the answers to reads whose URL has this part, until the event is set."""
        released = asyncio.Event()
        self._held.append((part, by_kopf, released))
        return released

    def stick(self, method, ending, *, after=0):
        """Lets so many of these requests pass. The others wait, undelivered, for `released`."""
        self._stuck.append(Sticking(method, ending, after))
        return self._stuck[-1]

    def arrivals(self, method, ending):
        return [at for at, verb, path in self._arrived if verb == method and path.endswith(ending)]

    def is_watched(self, path):
        return any(each.request.path == path for each in self._watches)

    async def expire_watches(self, code=410):
        """Ends every watch with an error. What was being held back is lost."""
        error = {"type": "ERROR", "object": {"kind": "Status", "code": code, "message": "too old"}}
        for watch in list(self._watches):
            with suppress(ConnectionError):
                await watch.response.write(json.dumps(error).encode() + b"\n")
            watch.relay.cancel()

    def cut_watches(self):
        for watch in list(self._watches):
            watch.relay.cancel()
            _drop(watch.request)

    def silence_watches(self):
        """Those that are open stay so, and never say another word."""
        for watch in self._watches:
            watch.is_silent = True

    async def handle(self, request):
        self._arrived.append((time.monotonic(), request.method, request.path))
        for sticking in self._stuck:
            await sticking.delay(request)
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
                answers = [504, DROPPED] if is_delivered else [429, 500, DROPPED]
                fault = None, None, random.choice(answers), is_delivered
        if fault is None:
            return await self._forward(request)
        _, _, status, delivered = fault
        if delivered:
            await self._forward(request)
        if status == DROPPED:
            return _drop(request)
        body = {"kind": "Status", "code": status, "message": "injected fault"}
        headers = {"Retry-After": str(self.retry_after)}
        return web.json_response(body, status=status, headers=headers)

    async def _forward(self, request):
        if request.path in self._served:
            is_watch = "watch" in request.query
            return web.Response() if is_watch else web.json_response(self._served[request.path])
        body = await request.read() or None
        if request.method != "GET" and "selfsubjectaccessreviews" not in request.path:
            self.writes.append((request.method, request.path))
        headers = {k: v for k, v in request.headers.items() if k != "Host"}
        url = self._upstream + request.path_qs
        async with self._session.request(request.method, url, headers=headers, data=body) as reply:
            if request.query.get("watch") == "true" and reply.ok:
                return await self._stream(request, reply)
            content = self._replaced(await reply.read())
            await self._wait_if_held(request)
            if self.misbehaves:
                await asyncio.sleep(self.misbehaves.choice([0] * 9 + [0.5]))
            return web.Response(body=content, status=reply.status, content_type=reply.content_type)

    def _replaced(self, content):
        for old, new in self.replacing.items():
            content = content.replace(old, new)
        return content

    async def _stream(self, request, reply):
        response = web.StreamResponse(headers={"Content-Type": reply.content_type})
        await response.prepare(request)

        async def relay():
            async for line in reply.content:
                await pause()
                await response.write(self._replaced(line))
            await pause()

        async def pause():
            await self._wait_if_held(request)
            if watch.is_silent:
                await asyncio.Event().wait()

        watch = _Watch(request, response, asyncio.create_task(relay()))
        self._watches.add(watch)
        try:
            await asyncio.gather(watch.relay, return_exceptions=True)
        finally:
            self._watches.remove(watch)
        return response

    async def _wait_if_held(self, request):
        url = " ".join([request.path, *request.query.values()])
        is_kopf_s = request.headers["User-Agent"].endswith(" kopf")
        for part, by_kopf, released in self._held:
            if request.method == "GET" and part in url and (is_kopf_s or not by_kopf):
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
