"""Times `berth replay` on a production GPU trace, and on ten of it one after the other.

TRACE is the folder with the two CSV files of Alibaba's cluster-trace-gpu-v2023. Without it, the
nodes and jobs are drawn like the trace's.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random

import click

from benchmarks.gpu_trace import Size, Task, amounts, read_trace
from berth.kube.client import Json
from berth.model.quantity import timestamp_of
from berth.sandbox.objects import GPU, node, pod, queue

_EPOCH = 1_672_531_200
_TEAMS = "abcd"
# The trace's commonest nodes and tasks, in millicores, MiB and GPUs, with their numbers.
_NODES = {
    (96_000, 393_216, 8): 617,
    (104_000, 524_288, 2): 489,
    (16_000, 122_880, 2): 107,
    (32_000, 262_144, 0): 310,
}
_TASKS = {
    (3152, 5600, 1): 2600,
    (11_400, 48_128, 1): 3700,
    (18_708, 64_512, 1): 689,
    (12_500, 57_344, 0): 1088,
    (32_000, 131_072, 4): 31,
    (88_000, 327_680, 8): 44,
}
# A log-normal fit of their run times, and the time in which nearly all of them arrive.
_MEDIAN_SECONDS, _SIGMA = 655, 1.9
_BUSY_SECONDS = 30 * 86400


def drawn() -> tuple[list[Size], list[Task]]:
    random, tasks = Random(0), []
    for size in random.sample(list(_TASKS), counts=list(_TASKS.values()), k=sum(_TASKS.values())):
        created = random.randrange(_BUSY_SECONDS)
        length = min(random.lognormvariate(math.log(_MEDIAN_SECONDS), _SIGMA), _BUSY_SECONDS)
        tasks.append(Task(size, created, created, created + round(length)))
    return [size for size, count in _NODES.items() for _ in range(count)], tasks


def history(nodes: Sequence[Size], tasks: Sequence[Task], times: int) -> Iterator[Json]:
    """The tasks go to four teams in turn, each of which is guaranteed a quarter of the GPUs."""
    yield from (node(f"node-{at}", amounts(size)) for at, size in enumerate(nodes))
    share = sum(gpus for _, _, gpus in nodes) // len(_TEAMS)
    yield from (queue(team, {"guaranteed": {GPU: share}}) for team in _TEAMS)
    span = max(each.ended for each in tasks) + 1
    for turn in range(times):
        for at, task in enumerate(tasks):
            yield _pod(f"task-{turn}-{at}", _TEAMS[at % len(_TEAMS)], task, _EPOCH + turn * span)


def _pod(name: str, team: str, task: Task, epoch: int) -> Json:
    spec: Json = {"priority": 0, "restartPolicy": "Never", "terminationGracePeriodSeconds": 0}
    made, ended = pod(name, amounts(task.size), **spec), timestamp_of(epoch + task.ended)
    made["metadata"] |= {"namespace": team, "uid": name, "resourceVersion": "1"}
    made["metadata"]["creationTimestamp"] = timestamp_of(epoch + task.created)
    if task.started is None:
        made["metadata"]["deletionTimestamp"] = ended
        return made
    containers = [{"name": "main", "state": {"terminated": {"finishedAt": ended}}}]
    status = {"phase": "Succeeded", "startTime": timestamp_of(epoch + task.started)}
    return made | {"status": status | {"containerStatuses": containers}}


def measured(manifests: Iterator[Json]) -> tuple[float, float, Json]:
    """Returns the command's seconds, its most memory in MiB, and its answer."""
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as file, tempfile.TemporaryFile() as out:
        file.writelines(json.dumps(each) + "\n" for each in manifests)
        file.flush()
        command = [sys.executable, "-m", "berth", "replay", "-f", file.name, "-o", "json"]
        began = time.monotonic()
        child = subprocess.Popen(command, stdout=out)
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.monotonic() - began, os.waitstatus_to_exitcode(status)
        if child.returncode:
            raise click.ClickException("berth replay has failed")
        out.seek(0)
        return seconds, usage.ru_maxrss / 1024, json.load(out)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("trace", required=False, type=click.Path(True, False, path_type=Path))
@click.option("--times", default=10, type=click.IntRange(1), help="The longer history's length.")
@click.option("--tasks", "most", type=click.IntRange(1), help="Take only so many tasks.")
@click.option("--one-node-in", "step", default=1, type=click.IntRange(1), help="Makes pods wait.")
def main(trace: Path | None, times: int, most: int | None, step: int) -> None:
    nodes, tasks = read_trace(trace) if trace else drawn()
    nodes, tasks, first = nodes[::-step], tasks[:most], None
    for length in dict.fromkeys([1, times]):
        seconds, memory, answer = measured(history(nodes, tasks, length))
        first, teams = first or (seconds, memory), answer["teams"]
        click.echo(
            f"{length * len(tasks):,} tasks on {len(nodes):,} nodes:"
            f" {seconds:.1f} s ({seconds / first[0]:.1f} times),"
            f" {memory:.0f} MiB ({memory / first[1]:.2f} times);"
            f" {sum(each['started'] for each in teams):,} started,"
            f" {sum(each['evictions'] for each in teams):,} evictions,"
            f" the longest wait {max(each['waitSeconds']['max'] for each in teams):,.0f} s"
        )


if __name__ == "__main__":
    main()
