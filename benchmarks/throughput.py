"""Races Berth against kube-scheduler, each on a fresh control plane.

The pods are of a production size, and are made while the scheduler runs. The clock runs from the
first creation to the last Binding. With --backlog they all wait before the scheduler starts, and
it runs from the first Binding or eviction.
"""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

import click

from benchmarks.peer import KUBE_SCHEDULER, start_kube_scheduler
from benchmarks.track import PATHS, cpu_seconds, for_each, mebibytes, start_berth, start_track
from benchmarks.workloads import WORKLOADS, Workload, with_running, with_unschedulable
from berth.kube.client import Json
from berth.sandbox.control_plane import Sandbox
from berth.sandbox.objects import pod
from berth.sandbox.processes import Process

Start = Callable[[Sandbox], Process]

_UNSCHEDULABLE, _CEILING = "unschedulable", "ceiling"
_SETTLE_SECONDS = 2


class Result(NamedTuple):
    pods_per_second: float
    cpu_ms: float = 0.0
    """The scheduler's, for each pod."""
    api_server_cpu_ms: float = 0.0
    start_up_seconds: float = 0.0
    """From the launch to the first Binding."""
    mebibytes: float = 0.0

    def __str__(self) -> str:
        return (
            f"{self.pods_per_second:5.0f} pods/s, {self.cpu_ms:.2f} ms of CPU a pod and"
            f" {self.api_server_cpu_ms:.2f} in the API server,"
            f" first after {self.start_up_seconds:.1f} s, {self.mebibytes:.0f} MiB"
        )


Race = Callable[[Workload, Start], Awaitable[Result]]
_RATIOS = {
    "rate": "pods_per_second",
    "CPU a pod": "cpu_ms",
    "start-up": "start_up_seconds",
    "memory": "mebibytes",
}


async def live(workload: Workload, start: Start) -> Result:
    first = pod("first", {})
    async with start_track([*workload.surroundings, first]) as track:
        launched, scheduler = time.monotonic(), start(track.sandbox)
        await track.until_bound([first], scheduler)
        await asyncio.sleep(_SETTLE_SECONDS)
        cpu, began = _CpuMeter(scheduler, track.sandbox), time.monotonic()
        await track.create(workload.backlog)
        await track.until_bound(workload.backlog, scheduler)
        count, times = len(workload.backlog), track.changed_at.values()
        rate = count / (max(times) - began)
        return Result(rate, *cpu.ms_for_each(count), min(times) - launched, mebibytes(scheduler))


async def backlog(workload: Workload, start: Start) -> Result:
    async with start_track(workload.surroundings + workload.backlog) as track:
        launched, scheduler = time.monotonic(), start(track.sandbox)
        cpu = _CpuMeter(scheduler, track.sandbox)
        await track.until_bound(workload.backlog, scheduler)
        count, times = len(workload.backlog), track.changed_at.values()
        rate = (count - 1) / (max(times) - min(times))
        return Result(rate, *cpu.ms_for_each(count), min(times) - launched, mebibytes(scheduler))


async def ceiling(workload: Workload) -> Result:
    """A client that makes each pod and binds it, with no deciding, no watch and no event."""
    nodes = [each["metadata"]["name"] for each in workload.surroundings if each["kind"] == "Node"]

    async def make_and_bind(each: tuple[int, Json]) -> None:
        name, node = each[1]["metadata"]["name"], nodes[each[0] % len(nodes)]
        binding = {"metadata": {"name": name}, "target": {"kind": "Node", "name": node}}
        await track.sandbox.api.send("POST", PATHS["Pod"], each[1])
        await track.sandbox.api.send("POST", f"{PATHS['Pod']}/{name}/binding", binding)

    async with start_track(workload.surroundings) as track:
        began = time.monotonic()
        await for_each(enumerate(workload.backlog), make_and_bind)
        return Result(len(workload.backlog) / (time.monotonic() - began))


class _CpuMeter:
    def __init__(self, scheduler: Process, sandbox: Sandbox) -> None:
        self._before = {each: cpu_seconds(each) for each in (scheduler, sandbox.api_server)}

    def ms_for_each(self, pods: int) -> tuple[float, float]:
        own, server = (1000 * (cpu_seconds(k) - was) / pods for k, was in self._before.items())
        return own, server


async def compare(name: str, runs: dict[str, Callable[[], Awaitable[Result]]], rounds: int) -> None:
    """Prints the median of the rounds' own ratios of the second runner to the first."""
    pairs = []
    for _ in range(rounds):
        pairs.append([await run() for run in runs.values()])
        for who, result in zip(runs, pairs[-1], strict=True):
            click.echo(f"  {who:18}{result}")
    said = []
    for label, figure in _RATIOS.items():
        ratios = [getattr(ours, figure) / (getattr(theirs, figure) or 1) for theirs, ours in pairs]
        if any(ratios):
            median = statistics.median(ratios)
            said.append(f"{label} {median:.2f} ({min(ratios):.2f} to {max(ratios):.2f})")
    click.echo(f"{name}, in times that of {next(iter(runs))}: {', '.join(said)}")


def beside_the_peer(race: Race, workload: Workload) -> dict[str, Callable[[], Awaitable[Result]]]:
    starts: dict[str, Start] = {KUBE_SCHEDULER: start_kube_scheduler, "berth": start_berth}
    return {who: partial(race, workload, start) for who, start in starts.items()}


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("names", nargs=-1, type=click.Choice([*WORKLOADS, _UNSCHEDULABLE, _CEILING]))
@click.option("--backlog", "is_backlog", is_flag=True, help="The pods wait from the start.")
@click.option("--small", is_flag=True, help="The pods have one container, and nothing else.")
@click.option("--nodes", default=5000, type=click.IntRange(1))
@click.option("--pods", default=3000, type=click.IntRange(2))
@click.option("--running", default=0, type=click.IntRange(0), help="Pods that are on the nodes.")
@click.option("--rounds", default=3, type=click.IntRange(1), help="Gives the median of these.")
def main(
    names: tuple[str, ...],
    *,
    is_backlog: bool,
    small: bool,
    nodes: int,
    pods: int,
    running: int,
    rounds: int,
) -> None:
    race = backlog if is_backlog else live
    for name in names or ("plain", "spread", "gangs"):
        workload = with_running(WORKLOADS.get(name, WORKLOADS["plain"])(nodes, pods), running)
        workload = workload if small else workload.as_deployed()
        runs = beside_the_peer(race, workload)
        if name == _UNSCHEDULABLE:
            burdened = partial(race, with_unschedulable(workload, pods * 10 // 3), start_berth)
            runs = {"berth, unburdened": runs["berth"], "berth": burdened}
        elif name == _CEILING:
            runs = {KUBE_SCHEDULER: partial(live, workload, start_kube_scheduler)}
            runs["a bare client"] = partial(ceiling, workload)
        asyncio.run(compare(name, runs, rounds))


if __name__ == "__main__":
    main()
