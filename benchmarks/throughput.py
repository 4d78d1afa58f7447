"""Times Berth and kube-scheduler on the same backlog, each on a fresh control plane."""

import asyncio
import statistics
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import click
import psutil

from benchmarks.peer import KUBE_SCHEDULER, start_kube_scheduler
from benchmarks.workloads import WORKLOADS, Workload
from berth.kube.api import Api, Json
from berth.kube.mirror import Key, Mirror
from berth.kube.resources import NODES, PODS
from berth.model import wire
from berth.sandbox.control_plane import Sandbox, start_sandbox
from berth.sandbox.processes import Process

_WRITERS = 16
_POLL_SECONDS = 0.2
_PATIENCE_SECONDS = 900


class Result(NamedTuple):
    pods_per_second: float
    first_binding_seconds: float
    mebibytes: float


async def measure(workload: Workload, start: Callable[[Sandbox], Process]) -> Result:
    """The rate runs from the first Binding that a watch shows to the last."""
    async with start_sandbox(click.echo, controllers=False, also_find=[KUBE_SCHEDULER]) as sandbox:
        await sandbox.install_crds()
        await _create(sandbox.api, workload.surroundings + workload.backlog)
        unbound = {each["metadata"]["name"] for each in workload.backlog}
        times: list[float] = []

        def on_pod(key: Key, _: wire.Object | None) -> None:
            if key.name in unbound:
                unbound.remove(key.name)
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
        return Result((len(times) - 1) / (times[-1] - times[0]), times[0] - started, memory)


async def _create(api: Api, manifests: Sequence[Json]) -> None:
    paths = {"Node": NODES.path(), "Pod": PODS.path("default")}
    remaining = iter(manifests)

    async def write() -> None:
        for manifest in remaining:
            await api.send("POST", paths[manifest["kind"]], manifest)

    await asyncio.gather(*(write() for _ in range(_WRITERS)))


async def _race(name: str, workload: Workload, rounds: int) -> None:
    ratios = []
    for _ in range(rounds):
        theirs = await measure(workload, start_kube_scheduler)
        ours = await measure(workload, lambda sandbox: sandbox.start_berth("--no-leader-elect"))
        for who, (rate, first, memory) in {KUBE_SCHEDULER: theirs, "berth": ours}.items():
            click.echo(f"  {who:15}{rate:6.0f} pods/s, first after {first:.1f} s, {memory:.0f} MiB")
        ratios.append(ours.pods_per_second / theirs.pods_per_second)
    click.echo(f"{name}: {statistics.median(ratios):.2f} times kube-scheduler's rate")


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("names", nargs=-1, type=click.Choice(list(WORKLOADS)))
@click.option("--nodes", default=5000, type=click.IntRange(1))
@click.option("--pods", default=3000, type=click.IntRange(2))
@click.option("--rounds", default=3, type=click.IntRange(1), help="Gives the median of these.")
def main(names: tuple[str, ...], nodes: int, pods: int, rounds: int) -> None:
    for name in names or WORKLOADS:
        asyncio.run(_race(name, WORKLOADS[name](nodes, pods), rounds))


if __name__ == "__main__":
    main()
