"""Counts the planner's decisions a second, with no API server, on two sizes of cluster."""

import gc
import statistics
import time

import click

from benchmarks.offline import new_scheduler, observe
from benchmarks.workloads import WORKLOADS, Workload
from berth.planner.decisions import Bind

_GROWTH = 10


def _rate(workload: Workload) -> float:
    scheduler = new_scheduler()
    observe(scheduler, workload.surroundings + workload.backlog)
    gc.freeze()
    started = time.perf_counter()
    for _ in workload.backlog:
        if not isinstance(decision := scheduler.decide(0), Bind):
            raise click.ClickException(f"expected a Binding, not {decision}")
    took = time.perf_counter() - started
    gc.unfreeze()
    return len(workload.backlog) / took


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--nodes", default=5000, type=click.IntRange(1), help="And ten times as many.")
@click.option("--pods", default=3000, type=click.IntRange(1))
@click.option("--rounds", default=3, type=click.IntRange(1), help="Gives the median of these.")
def main(nodes: int, pods: int, rounds: int) -> None:
    for name, build in WORKLOADS.items():
        if name not in ("gangs", "preemption"):
            sizes = build(nodes, pods), build(_GROWTH * nodes, pods)
            small, large = (statistics.median(_rate(w) for _ in range(rounds)) for w in sizes)
            click.echo(
                f"{name:16}{small:7.0f}/s {large:7.0f}/s {small / large:5.1f} times the cost"
            )


if __name__ == "__main__":
    main()
