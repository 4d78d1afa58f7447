"""Times the planner with a tree of Queues: its rate beside that with none, and one reclaim."""

import gc
import itertools
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from benchmarks.offline import new_scheduler, observe
from benchmarks.workloads import nodes
from berth.kube.client import Json
from berth.planner.decisions import Bind, Preempt
from berth.planner.scheduler import Scheduler
from berth.sandbox.objects import pod, queue

_TEAMS = 900
_LEVELS = {"division": 10, "department": 90, "team": _TEAMS}
_PODS_PER_NODE = 20
_CPUS_PER_NODE = 16
_PODS_PER_TURN = 250
_TICKS = itertools.count(0.0, 0.0003)


def _cluster(node_count: int, *, with_queues: bool) -> Scheduler:
    """Each Queue is guaranteed an equal part of its parent's CPUs, and limited to twice that."""
    scheduler = new_scheduler()
    observe(scheduler, nodes(node_count))
    above = ""
    for level, count in _LEVELS.items():
        share = 1000 * node_count * _CPUS_PER_NODE // _TEAMS * (_TEAMS // count)
        quota = {"guaranteed": {"cpu": f"{share}m"}, "limit": {"cpu": f"{2 * share}m"}}
        for index in range(count):
            made = queue(name := f"{level}-{index}", quota)
            made["spec"] |= {"parent": f"{above}-{index % _LEVELS[above]}"} if above else {}
            if count == _TEAMS:
                meta = {"name": name, "labels": {"kubernetes.io/metadata.name": name}}
                observe(scheduler, [{"apiVersion": "v1", "kind": "Namespace", "metadata": meta}])
            else:
                del made["spec"]["namespaceSelector"]
            observe(scheduler, [made] * with_queues)
        above = level
    scheduler.tidy(0)
    return scheduler


def _of_team(team: int, name: str, cpu: str, **spec: Any) -> Json:
    made = pod(name, {"cpu": cpu, "memory": "256Mi"}, **spec)
    made["metadata"]["namespace"] = f"team-{team}"
    return made


def _timed(scheduler: Scheduler, count: int, expected: type) -> float:
    """The planner's clock runs, as it does in the operator, so that the hours are counted too."""
    started = time.process_time()
    for _ in range(count):
        if not isinstance(decision := scheduler.decide(next(_TICKS)), expected):
            raise click.ClickException(f"expected {expected.__name__}, not {decision}")
    return time.process_time() - started


@contextmanager
def _frozen_heap() -> Iterator[None]:
    gc.collect()
    gc.freeze()
    yield
    gc.unfreeze()


def _ratio_of_rates(node_count: int, pod_count: int) -> float:
    """The two planners take turns, so that a change in the machine's speed meets both."""
    seconds = {_cluster(node_count, with_queues=each): 0.0 for each in (False, True)}
    for scheduler in seconds:
        observe(scheduler, (_of_team(i % _TEAMS, f"p{i}", "100m") for i in range(pod_count)))
    with _frozen_heap():
        for done in range(0, pod_count, _PODS_PER_TURN):
            for scheduler in seconds:
                seconds[scheduler] += _timed(scheduler, min(_PODS_PER_TURN, pod_count - done), Bind)
    without_queues, with_queues = seconds.values()
    return without_queues / with_queues


def _reclaim_seconds(node_count: int, rounds: int) -> list[float]:
    """All nodes are full of the pods of every Queue but one, which then asks for its own."""
    scheduler, cpu = (
        _cluster(node_count, with_queues=True),
        f"{1000 * _CPUS_PER_NODE // _PODS_PER_NODE}m",
    )
    for index in range(node_count * _PODS_PER_NODE):
        on = f"node-{index // _PODS_PER_NODE}"
        observe(scheduler, [_of_team(1 + index % (_TEAMS - 1), f"p{index}", cpu, nodeName=on)])
    times = []
    for index in range(rounds):
        while scheduler.decide(next(_TICKS)):
            pass
        observe(scheduler, [_of_team(0, f"owner-{index}", "2")])
        with _frozen_heap():
            times.append(_timed(scheduler, 1, Preempt))
    return times


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--nodes", "node_count", default=5000, type=click.IntRange(200))
@click.option("--pods", default=9000, type=click.IntRange(1))
@click.option("--rounds", default=5, type=click.IntRange(1), help="Gives the median of these.")
def main(node_count: int, pods: int, rounds: int) -> None:
    ratios = [_ratio_of_rates(node_count, pods) for _ in range(rounds)]
    queues, ratio = sum(_LEVELS.values()), statistics.median(ratios)
    click.echo(f"{queues:,} Queues on three levels: {ratio:.0%} of the rate with none")
    times, placed = _reclaim_seconds(node_count, rounds), node_count * _PODS_PER_NODE
    click.echo(f"a reclaim among {placed:,} pods: {statistics.median(times) * 1000:.0f} ms")


if __name__ == "__main__":
    main()
