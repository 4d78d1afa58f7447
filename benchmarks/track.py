"""A fresh control plane for one scheduler, and a watch that times the Bindings on it."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import TypeVar

import click
import psutil

from benchmarks.peer import KUBE_SCHEDULER
from berth.kube.client import Json
from berth.kube.informer import Informer
from berth.model import wire
from berth.model.kinds import (
    DEVICE_CLASSES,
    NODES,
    POD_GROUPS,
    PODS,
    RESOURCE_CLAIMS,
    RESOURCE_SLICES,
    Key,
)
from berth.sandbox.control_plane import Sandbox, start_sandbox
from berth.sandbox.processes import Process

T = TypeVar("T")

PATHS = {
    "Node": NODES.path(),
    "Pod": PODS.path("default"),
    "PodGroup": POD_GROUPS.path("default"),
    "DeviceClass": DEVICE_CLASSES.path(),
    "ResourceSlice": RESOURCE_SLICES.path(),
    "ResourceClaim": RESOURCE_CLAIMS.path("default"),
    "PriorityClass": "/apis/scheduling.k8s.io/v1/priorityclasses",
}
_WRITERS = 32
_POLL_SECONDS = 0.1
_TIMEOUT_SECONDS = 900


class Track:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.changed_at: dict[str, float] = {}
        """When each pod with a node first changed: by its Binding, or its eviction."""
        self.watch = Informer(
            sandbox.api, PODS, wire.Object, self._on_pod, field_selector="spec.nodeName!="
        )

    def _on_pod(self, key: Key, _: wire.Object | None) -> None:
        if self.watch.is_synced:
            self.changed_at.setdefault(key.name, time.monotonic())

    async def create(self, manifests: Iterable[Json]) -> None:
        await for_each(manifests, lambda m: self.sandbox.api.send("POST", PATHS[m["kind"]], m))

    async def until_bound(self, manifests: Sequence[Json], scheduler: Process) -> None:
        unbound = {each["metadata"]["name"] for each in manifests}
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            while unbound := {name for name in unbound if name not in self.changed_at}:
                scheduler.fail_if_exited()
                await asyncio.sleep(_POLL_SECONDS)

    async def trickle(self, manifests: Sequence[Json], rate: float) -> dict[str, float]:
        """Creates pods on time, however slow the replies. Returns when each was sent."""
        sent, start = {}, time.monotonic()
        async with asyncio.TaskGroup() as writes:
            for index, manifest in enumerate(manifests):
                await asyncio.sleep(start + index / rate - time.monotonic())
                sent[manifest["metadata"]["name"]] = time.monotonic()
                writes.create_task(self.sandbox.api.send("POST", PATHS["Pod"], manifest))
        return sent


@asynccontextmanager
async def start_track(manifests: Iterable[Json]) -> AsyncIterator[Track]:
    async with start_sandbox(click.echo, controllers=False, also_find=[KUBE_SCHEDULER]) as sandbox:
        await sandbox.install_crds()
        track = Track(sandbox)
        await track.create(manifests)
        watching = asyncio.create_task(track.watch.run())
        await track.watch.synced()
        yield track
        watching.cancel()


async def for_each(items: Iterable[T], write: Callable[[T], Awaitable[object]]) -> None:
    remaining = iter(items)

    async def work() -> None:
        for item in remaining:
            await write(item)

    await asyncio.gather(*(work() for _ in range(_WRITERS)))


def start_berth(sandbox: Sandbox) -> Process:
    return sandbox.start_berth("--no-leader-elect")


def cpu_seconds(process: Process) -> float:
    times = psutil.Process(process.child.pid).cpu_times()
    return times.user + times.system


def mebibytes(process: Process) -> float:
    return psutil.Process(process.child.pid).memory_info().rss / 2**20
