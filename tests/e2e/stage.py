"""One test's use of the shared sandbox."""

import asyncio
import re
import time

import aiohttp
import msgspec
from prometheus_client.parser import text_string_to_metric_families

from berth.allocators.volumes.allocator import VolumeAllocator
from berth.kube.client import MERGE_PATCH
from berth.model import kinds
from tests.builders import namespace, pod
from tests.e2e.forked import ForkedBerth

_PATIENCE_SECONDS = 60
DEVICE_KINDS = (
    kinds.RESOURCE_CLAIMS,
    kinds.CLAIM_TEMPLATES,
    kinds.RESOURCE_SLICES,
    kinds.DEVICE_CLASSES,
)
KINDS = {
    each.name: each
    for each in [
        kinds.DEPLOYMENTS,
        kinds.JOBS,
        kinds.STATEFUL_SETS,
        kinds.REPLICA_SETS,
        kinds.BUDGETS,
        kinds.POD_GROUPS,
        kinds.PRIORITY_CLASSES,
        kinds.SERVICES,
        kinds.PODS,
        *VolumeAllocator.kinds,
        *DEVICE_KINDS,
        kinds.NODES,
        kinds.POLICIES,
        kinds.QUEUES,
        kinds.NODE_LOADS,
        kinds.EVENTS,
        kinds.NAMESPACES,
    ]
}


async def eventually(probe, expected=True, *, patience=_PATIENCE_SECONDS):
    """Polls until the probe gives the expected value, or one that a function given accepts."""
    deadline = time.monotonic() + patience
    while True:
        found = probe()
        found = await found if asyncio.iscoroutine(found) else found
        if expected(found) if callable(expected) else found == expected:
            return found
        assert time.monotonic() < deadline, f"still {found!r}, not {expected!r}"
        await asyncio.sleep(0.05)


def condition(found, kind):
    conditions = found.get("status", {}).get("conditions", [])
    return next((each for each in conditions if each["type"] == kind), {})


def is_leaving(found):
    return "deletionTimestamp" in found["metadata"]


def path_of(kind, name="", subresource="", namespace="default"):
    return KINDS[kind].path(namespace if KINDS[kind].namespaced else "", name, subresource)


async def create(api, *manifests):
    """Returns the objects as the server stored them."""
    made = []
    for each in manifests:
        path = path_of(each["kind"], namespace=each["metadata"].get("namespace", "default"))
        made.append(msgspec.json.decode(await api.send("POST", path, each)))
    return made


class Operator:
    def __init__(self, process):
        self.process = process

    async def says(self, words):
        def probe():
            if words not in self.process.output:
                self.process.fail_if_exited()
            return self.process.output

        await eventually(probe, lambda output: words in output)

    async def exit_code(self):
        return await eventually(self.process.child.poll, lambda code: code is not None)

    async def last_words(self):
        assert await self.exit_code() == 1
        (line,) = (each for each in self.process.output.splitlines() if " INFO " not in each)
        return line

    async def fetch(self, route):
        await self.says("serving")
        url = re.search(r"serving .* on (http://\S+)", self.process.output)[1]
        async with aiohttp.request("GET", url + route) as response:
            return response.status, await response.text()

    async def metric(self, name, **labels):
        families = text_string_to_metric_families((await self.fetch("/metrics"))[1])
        samples = (sample for family in families for sample in family.samples)
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )


class Stage:
    def __init__(self, sandbox, token):
        self.sandbox = sandbox
        self.api = sandbox.api
        self.kubectl = sandbox.kubectl
        self.token = token
        self.server = sandbox.server
        self.timings = {}
        """Those of `tests.e2e.timings` that the operators forked from now on get."""
        self._operators = []
        self._markers = 0

    def launch(self, *options, server=None):
        return self.adopt(self.sandbox.start_berth(*options, kubeconfig=self._kubeconfig(server)))

    def fork(self, *options, server=None):
        """The same, but the operator has its imports behind it."""
        kubeconfig = self._kubeconfig(server)
        arguments = self.sandbox.berth_arguments(*options, kubeconfig=kubeconfig)
        return self.adopt(ForkedBerth(arguments, kubeconfig.with_suffix(".log"), self.timings))

    def _kubeconfig(self, server):
        name = f"operator-{len(self._operators)}"
        return self.sandbox.write_kubeconfig(name, self.token, server or self.server)

    def adopt(self, process):
        """It ends with the test."""
        self._operators.append(Operator(process))
        return self._operators[-1]

    async def start(self, *options):
        operator = self.fork("--no-leader-elect", *options)
        await operator.says("scheduling as")
        return operator

    async def start_replica(self, saying, *, server=None):
        operator = self.fork("--lease-namespace=berth-system", server=server)
        await operator.says(saying)
        return operator

    async def token_bound_to(self, secret):
        """A token of the shipped ServiceAccount, which works until it is revoked."""
        await self.kubectl("create", "secret", "generic", secret, "--namespace=berth-system")
        bound = ["--bound-object-kind=Secret", f"--bound-object-name={secret}"]
        return await self.kubectl("create", "token", "berth", "--namespace=berth-system", *bound)

    async def revoke(self, secret):
        await self.kubectl("delete", "secret", secret, "--namespace=berth-system")

    async def create(self, *manifests):
        return await create(self.api, *manifests)

    async def get(self, kind, name):
        return await self.api.get(path_of(kind, name))

    async def list(self, kind, namespace="default", **query):
        return (await self.api.get(path_of(kind, namespace=namespace), **query))["items"]

    async def use_namespaces(self, *names):
        await self.sandbox.apply(*map(namespace, names))
        for name in names:
            await self.kubectl(
                "wait", "--for=create", "serviceaccount/default", f"--namespace={name}"
            )

    async def patch(self, kind, name, change, subresource=""):
        path = path_of(kind, name, subresource)
        await self.api.send("PATCH", path, change, content_type=MERGE_PATCH)

    async def delete(self, kind, name):
        await self.api.send("DELETE", path_of(kind, name))

    async def bound(self, **query):
        """Each pod that has a node, and that node."""
        pods = await self.list("Pod", fieldSelector="spec.nodeName!=", **query)
        return {each["metadata"]["name"]: each["spec"]["nodeName"] for each in pods}

    async def status(self, kind, name, *fields):
        status = (await self.get(kind, name)).get("status", {})
        return tuple(map(status.get, fields)) if len(fields) > 1 else status.get(fields[0])

    async def running(self, app):
        """The nodes of the app's pods that run and are not being deleted."""
        query = {"labelSelector": f"app={app}", "fieldSelector": "status.phase=Running"}
        staying = [p for p in await self.list("Pod", **query) if not is_leaving(p)]
        return sorted(each["spec"]["nodeName"] for each in staying)

    async def leaving(self):
        return sorted(p["metadata"]["name"] for p in await self.list("Pod") if is_leaving(p))

    async def mark(self, name):
        return condition(await self.get("Pod", name), "PodScheduled")

    async def waits(self, name, because):
        return await eventually(lambda: self.mark(name), lambda m: because in m.get("message", ""))

    async def notes(self, reason):
        """The notes of the events with this reason, each after the name of its object."""
        events = await self.list("Event", fieldSelector=f"reason={reason}")
        return sorted((each["regarding"]["name"], each["note"]) for each in events)

    async def catch_up(self):
        """Returns once the operator has answered a pod that is last in its queue."""
        self._markers += 1
        name = f"zz-marker-{self._markers}"
        await self.create(pod(name, nodeSelector={"no-such": "node"}))
        await self.waits(name, "nodes")
        await self.delete("Pod", name)

    def stop_operators(self):
        for operator in self._operators:
            operator.process.kill()

    def close(self):
        self.stop_operators()
        outputs = "".join(operator.process.output for operator in self._operators)
        print(outputs)
        assert "Traceback" not in outputs
