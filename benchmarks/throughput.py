"""Times Berth and kube-scheduler on the same backlog, each on a fresh control plane."""

import asyncio
import statistics
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import click
import psutil

from benchmarks.peer import KUBE_SCHEDULER, start_kube_scheduler
from benchmarks.workloads import WORKLOADS, Workload, with_unschedulable
from berth.kube.api import Api, Json
from berth.kube.mirror import Key, Mirror
from berth.kube.resources import NODES, PODS
from berth.model import wire
from berth.sandbox.control_plane import Sandbox, start_sandbox
from berth.sandbox.processes import Process

_PRIORITY_CLASSES = "/apis/scheduling.k8s.io/v1/priorityclasses"
_UNSCHEDULABLE = "unschedulable"
_WRITERS = 16
_POLL_SECONDS = 0.2
_PATIENCE_SECONDS = 900


class Result(NamedTuple):
    pods_per_second: float
    first_binding_seconds: float
    mebibytes: float


async def measure(workload: Workload, start: Callable[[Sandbox], Process]) -> Result:
    """The rate runs from the first Binding or eviction that a watch shows to the last Binding."""
    async with start_sandbox(click.echo, controllers=False, also_find=[KUBE_SCHEDULER]) as sandbox:
        await sandbox.install_crds()
        await _create(sandbox.api, workload.surroundings + workload.backlog)
        unbound = {each["metadata"]["name"] for each in workload.backlog}
        times: list[float] = []

        def on_pod(key: Key, _: wire.Object | None) -> None:
            if bound.synced.is_set():
                unbound.discard(key.name)
                times.append(time.monotonic())

        bound = Mirror(sandbox.api, PODS, wire.Object, on_pod, field_selector="spec.nodeName!=")
        watching = asyncio.create_task(bound.run())
        await bound.synced.wait()
        started, scheduler = time.monotonic(), start(sandbox)
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while unbound:
                sandbox.processes.fail_if_one_exited()
                await asyncio.sleep(_POLL_SECONDS)
        watching.cancel()
        memory = psutil.Process(scheduler.child.pid).memory_info().rss / 2**20
        rate = (len(workload.backlog) - 1) / (times[-1] - times[0])
        return Result(rate, times[0] - started, memory)


async def _create(api: Api, manifests: Sequence[Json]) -> None:
    paths = {"Node": NODES.path(), "Pod": PODS.path("default"), "PriorityClass": _PRIORITY_CLASSES}
    remaining = iter(manifests)

    async def write() -> None:
        for manifest in remaining:
            await api.send("POST", paths[manifest["kind"]], manifest)

    await asyncio.gather(*(write() for _ in range(_WRITERS)))


def _start_berth(sandbox: Sandbox) -> Process:
    return sandbox.start_berth("--no-leader-elect")


async def _race(name: str, nodes: int, pods: int, rounds: int) -> None:
    """The peer is kube-scheduler, or for `unschedulable` Berth without those pods."""
    if name == _UNSCHEDULABLE:
        plain = WORKLOADS["plain"](nodes, pods)
        peer, peer_run = "berth, unburdened", (plain, _start_berth)
        workload = with_unschedulable(plain, pods * 10 // 3)
    else:
        workload = WORKLOADS[name](nodes, pods)
        peer, peer_run = KUBE_SCHEDULER, (workload, start_kube_scheduler)
    ratios = []
    for _ in range(rounds):
        theirs, ours = await measure(*peer_run), await measure(workload, _start_berth)
        for who, (rate, first, memory) in {peer: theirs, "berth": ours}.items():
            click.echo(f"  {who:18}{rate:6.0f} pods/s, first after {first:.1f} s, {memory:.0f} MiB")
        ratios.append(ours.pods_per_second / theirs.pods_per_second)
    click.echo(f"{name}: {statistics.median(ratios):.2f} times the rate of {peer}")


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("names", nargs=-1, type=click.Choice([*WORKLOADS, _UNSCHEDULABLE]))
@click.option("--nodes", default=5000, type=click.IntRange(1))
@click.option("--pods", default=3000, type=click.IntRange(2))
@click.option("--rounds", default=3, type=click.IntRange(1), help="Gives the median of these.")
def main(names: tuple[str, ...], nodes: int, pods: int, rounds: int) -> None:
    for name in names or [*WORKLOADS, _UNSCHEDULABLE]:
        asyncio.run(_race(name, nodes, pods, rounds))


if __name__ == "__main__":
    main()
