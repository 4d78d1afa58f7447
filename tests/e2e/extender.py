"""An HTTP extender that serves Berth and kube-scheduler alike."""

import asyncio
from contextlib import asynccontextmanager

from aiohttp import web

from berth.sandbox.processes import LOOPBACK


class Extender:
    def __init__(self):
        self.url = ""
        self.allows = lambda node: True
        self.scores = {}
        self.asked = {}
        """The nodes of the last filter call for each pod."""
        self.bodies = []
        self.answers = asyncio.Event()
        self.answers.set()
        self.reply = None
        """If set, the status and text of every answer."""

    def entry(self, **fields):
        verbs = {"filterVerb": "filter", "prioritizeVerb": "prioritize", "weight": 1}
        return {"urlPrefix": self.url, "nodeCacheCapable": True, **verbs, **fields}

    async def handle(self, request):
        body = await request.json()
        self.bodies.append(body)
        await self.answers.wait()
        if self.reply:
            return web.Response(status=self.reply[0], text=self.reply[1])
        whole = {each["metadata"]["name"]: each for each in (body["Nodes"] or {}).get("items", [])}
        names = body["NodeNames"] or list(whole)
        if request.path == "/prioritize":
            return web.json_response([{"Host": n, "Score": self.scores.get(n, 0)} for n in names])
        self.asked[body["Pod"]["metadata"]["name"]] = sorted(names)
        passed = list(filter(self.allows, names))
        kept = {"nodes": {"items": [whole[n] for n in passed]}} if whole else {"NodeNames": passed}
        failed = {name: "node(s) lack a licence" for name in names if name not in passed}
        return web.json_response(kept | {"FailedNodes": failed})


@asynccontextmanager
async def start_extender():
    extender = Extender()
    server = web.Server(extender.handle, handler_cancellation=True)
    runner = web.ServerRunner(server, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, LOOPBACK, 0).start()
    extender.url = f"http://{LOOPBACK}:{runner.addresses[0][1]}"
    yield extender
    await runner.cleanup()
