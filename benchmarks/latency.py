"""Times each pod from its creation to its Binding, at a steady rate, beside kube-scheduler."""

import asyncio
import statistics
from collections.abc import Callable

import click

from benchmarks.peer import KUBE_SCHEDULER, start_kube_scheduler
from benchmarks.track import start_berth, start_track
from benchmarks.workloads import WORKLOADS, Workload
from berth.sandbox.control_plane import Sandbox
from berth.sandbox.processes import Process

_WARM_UP_PODS = 50


async def _p99(name: str, start: Callable[[Sandbox], Process], work: Workload, rate: int) -> float:
    warm_up, timed = work.backlog[:_WARM_UP_PODS], work.backlog[_WARM_UP_PODS:]
    async with start_track(work.surroundings + warm_up) as track:
        scheduler = start(track.sandbox)
        await track.until_bound(warm_up, scheduler)
        await asyncio.sleep(2)
        sent = await track.trickle(timed, rate)
        await track.until_bound(timed, scheduler)
        cuts = statistics.quantiles((track.changed_at[k] - at for k, at in sent.items()), n=100)
    click.echo(f"  {name:18}p50 {cuts[49] * 1000:6.1f} ms, p99 {cuts[98] * 1000:6.1f} ms")
    return cuts[98]


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--nodes", default=5000, type=click.IntRange(1))
@click.option("--rate", default=50, type=click.IntRange(1), help="Pods a second.")
@click.option("--seconds", default=30, type=click.IntRange(2))
@click.option("--rounds", default=3, type=click.IntRange(1), help="Gives the median of these.")
def main(nodes: int, rate: int, seconds: int, rounds: int) -> None:
    workload, ratios = WORKLOADS["plain"](nodes, _WARM_UP_PODS + rate * seconds), []
    for _ in range(rounds):
        theirs = asyncio.run(_p99(KUBE_SCHEDULER, start_kube_scheduler, workload, rate))
        ratios.append(asyncio.run(_p99("berth", start_berth, workload, rate)) / theirs)
    click.echo(f"p99: {statistics.median(ratios):.2f} times that of {KUBE_SCHEDULER}")


if __name__ == "__main__":
    main()
