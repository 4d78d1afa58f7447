"""Runs the played frameworks on a control plane, whose own controllers make the pods."""

import asyncio
import base64
import json
import ssl
from collections import defaultdict
from contextlib import asynccontextmanager, suppress
from functools import partial

from aiohttp import web

from berth.errors import UserError
from berth.kube.client import MERGE_PATCH, ApiError
from berth.kube.informer import Informer
from berth.model import kinds, wire
from berth.sandbox.processes import LOOPBACK
from tests.builders import pod, schemaless_crd
from tests.e2e.stage import eventually
from tests.frameworks.controllers import Frameworks, name_of
from tests.frameworks.manifests import LWS

_POLL_SECONDS = 0.15
_BUILT_IN = kinds.NODES, kinds.PODS, kinds.JOBS, kinds.STATEFUL_SETS
_WEBHOOK = "played-frameworks"


def framework_kinds(*manifests):
    named = {each.get("kind") for each in manifests}
    return [kind for kind in kinds.FRAMEWORKS.values() if kind.name in named]


async def serve_kinds_of(sandbox, *manifests):
    if wanted := framework_kinds(*manifests):
        await sandbox.apply(*map(schemaless_crd, wanted))
    for kind in wanted:
        await eventually(partial(_is_served, sandbox, kind))


async def _is_served(sandbox, kind):
    """kubectl goes by discovery, which follows a moment after the kind itself."""
    with suppress(UserError):
        return await sandbox.kubectl("get", str(kind), "--output=name") is not None
    return False


class _WatchingFrameworks(Frameworks):
    """A worker can come, go and be replaced between two lists, so its end needs a watch."""

    def __init__(self):
        super().__init__()
        self._owners, self._lost = {}, defaultdict(set)

    def observe(self, key, pod):
        if pod:
            self._owners[key.uid] = [each.uid for each in pod.metadata.owner_references]
        else:
            for owner in self._owners.pop(key.uid):
                self._lost[owner].add(key.uid)

    def _group(self, lws, leader, pods, is_current):
        if workers := self.objects.get(("StatefulSet", name_of(leader))):
            had = self._workers.setdefault(leader["metadata"]["uid"], set())
            had |= self._lost[workers["metadata"]["uid"]]
        return super()._group(lws, leader, pods, is_current)


class Live:
    def __init__(self, sandbox, watched):
        self._api, self._watched = sandbox.api, (*watched, *_BUILT_IN)
        self.frameworks = _WatchingFrameworks()
        self.pods = Informer(self._api, kinds.PODS, wire.Pod, self.frameworks.observe)
        self.makes_workers = True
        """While False, no leader gets its StatefulSet, as if it were slow to get ready."""

    async def run(self):
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await self._list()
            for verb, manifest in list(self.frameworks.reconcile()):
                with suppress(ApiError):  # The list may be outdated, and the next one mends that.
                    await self._write(verb, manifest)

    async def admit(self, request):
        review = await request.json()
        pod = review["request"]["object"]
        is_allowed = self.frameworks.admit(pod)
        steps = [{"op": "replace", "path": f"/{k}", "value": pod[k]} for k in ("metadata", "spec")]
        patch = {
            "patchType": "JSONPatch",
            "patch": base64.b64encode(json.dumps(steps).encode()).decode(),
        }
        response = {"uid": review.pop("request")["uid"], "allowed": is_allowed}
        return web.json_response(review | {"response": response | (patch if is_allowed else {})})

    async def _list(self):
        found = {}
        for kind in self._watched:
            listed = await self._api.get(kind.path("default" if kind.namespaced else ""))
            header = {"apiVersion": kind.api_version, "kind": kind.name}
            found |= {(kind.name, name_of(each)): header | each for each in listed["items"]}
        self.frameworks.objects = found

    async def _write(self, verb, manifest):
        kind, meta = kinds.kind_of(manifest), manifest["metadata"]
        path = kind.path("default", meta["name"])
        if verb == "create":
            if self.makes_workers or meta["ownerReferences"][0]["kind"] != "Pod":
                await self._api.send("POST", kind.path("default"), manifest)
        elif verb == "replace":
            await self._api.send(
                "PATCH", path, {"spec": manifest["spec"]}, content_type=MERGE_PATCH
            )
        else:
            how = "Foreground" if verb == "foreground" else "Background"
            options = {"propagationPolicy": how, "preconditions": {"uid": meta["uid"]}}
            await self._api.send("DELETE", path, options)


@asynccontextmanager
async def play_frameworks(sandbox, *manifests):
    """Installs the CRDs of these manifests' kinds, and removes them afterwards."""
    watched = framework_kinds(*manifests)
    await serve_kinds_of(sandbox, *manifests)
    live, app = Live(sandbox, watched), web.Application()
    app.router.add_post("/", live.admit)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(sandbox.certificate, sandbox.certificate.with_suffix(".key"))
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, LOOPBACK, 0, ssl_context=tls).start()
    await sandbox.apply(_configuration(sandbox, runner.addresses[0][1]))
    tasks = asyncio.create_task(live.pods.run()), asyncio.create_task(live.run())
    try:
        await live.pods.synced()
        await eventually(partial(_is_webhook_called, sandbox))
        yield live
    finally:
        for task in tasks:
            task.cancel()
        await sandbox.kubectl("delete", "mutatingwebhookconfiguration", _WEBHOOK)
        await eventually(partial(_is_webhook_called, sandbox), False)
        await runner.cleanup()
        await sandbox.kubectl("delete", "crd", *map(str, watched))
        for task in tasks:
            with suppress(asyncio.CancelledError):
                await task


async def _is_webhook_called(sandbox):
    """The API server follows its configuration a moment late."""
    probe, path = pod("probe-0", labels={f"{LWS}worker-index": "0"}), kinds.PODS.path("default")
    return b"group-key" in await sandbox.api.send("POST", path, probe, query={"dryRun": "All"})


def _configuration(sandbox, port):
    authority = base64.b64encode(sandbox.certificate.read_bytes()).decode()
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
    webhook = {
        "name": "pods.frameworks.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": f"https://{LOOPBACK}:{port}/", "caBundle": authority},
        "rules": [rule | {"operations": ["CREATE"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "default"}},
    }
    header = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": _WEBHOOK}}
    return header | {"kind": "MutatingWebhookConfiguration", "webhooks": [webhook]}
