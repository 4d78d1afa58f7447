"""What `berth run` takes for granted of kopf beyond its API. See also test_lazy_imports.py."""

import asyncio
import json
import tomllib
from importlib.metadata import version
from types import SimpleNamespace

import kopf
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from berth.kube.client import open_api
from berth.model.kinds import PODS
from berth.runtime.watch.deliveries import Deliveries
from berth.runtime.watch.kopf_setup import KopfRunner
from tests.checkout import ROOT

DEPTH = 5_000
RESOURCES = [
    {"name": "pods", "kind": "Pod", "namespaced": True},
    {"name": "namespaces", "kind": "Namespace", "namespaced": False},
]
USES = {"singularName": "", "verbs": ["list", "watch", "patch"]}
DISCOVERY = {
    "/api": {"versions": ["v1"]},
    "/apis": {"groups": []},
    "/api/v1": {"resources": [each | USES for each in RESOURCES]},
}


def test_only_the_tested_kopf_is_allowed():
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert [each for each in needed if each.startswith("kopf")] == [f"kopf=={version('kopf')}"]


def deep_pod(name):
    metadata = {"name": name, "namespace": "default", "uid": name, "resourceVersion": "1"}
    pod = {"apiVersion": "v1", "kind": "Pod", "spec": {"schedulerName": "berth", "hostname": "h"}}
    text = json.dumps(pod | {"metadata": metadata | {"managedFields": "DEEP"}})
    return text.replace('"DEEP"', "[" * DEPTH + "]" * DEPTH)


@pytest.fixture
async def server():
    """An API server that lists one pod, and whose watch brings another and takes the first."""
    is_watch_closed = asyncio.Event()

    async def answer(request):
        if request.path in DISCOVERY:
            return web.json_response(DISCOVERY[request.path])
        if "watch" not in request.query:
            page = f'{{"metadata": {{"resourceVersion": "1"}}, "items": [{deep_pod("listed")}]}}'
            return web.json_response(text=page)
        stream = web.StreamResponse()
        await stream.prepare(request)
        for change, name in (("ADDED", "watched"), ("DELETED", "listed")):
            await stream.write(f'{{"type": "{change}", "object": {deep_pod(name)}}}\n'.encode())
        try:
            await asyncio.Future()
        finally:
            is_watch_closed.set()

    app = web.Application()
    app.router.add_get("/{path:.*}", answer)
    async with TestServer(app, host="127.0.0.1") as running:
        yield SimpleNamespace(url=str(running.make_url("")), is_watch_closed=is_watch_closed)


async def test_kopf_reads_lists_and_watches_through_the_parts_that_are_replaced(server, tmp_path):
    config = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
        "clusters": [{"name": "c", "cluster": {"server": server.url}}],
        "users": [{"name": "c", "user": {}}],
    }
    (tmp_path / "config").write_text(json.dumps(config))
    delivered = asyncio.Queue()
    pods = Deliveries(PODS, lambda _: False, delivered.put_nowait)
    feed = SimpleNamespace(is_ours=lambda _: True, pending_pod=delivered.put_nowait)
    memo = kopf.Memo(pods=pods, feed=feed)
    async with open_api(str(tmp_path / "config")) as api, asyncio.timeout(30):
        runner = KopfRunner(api, ["berth"], [pods], memo, on_started=lambda: None)
        running = asyncio.create_task(runner.run())
        try:
            changes = [await delivered.get() for _ in range(3)]
        finally:
            running.cancel()
            await asyncio.gather(running, return_exceptions=True)
        await server.is_watch_closed.wait()

    bodies = {key.name: body for key, body in changes if body}
    assert [key.name for key, body in changes if body is None] == ["listed"]
    assert set(bodies) == {"listed", "watched"}
    for body in bodies.values():
        assert "managedFields" not in body["metadata"]
        assert "hostname" not in body["spec"]
