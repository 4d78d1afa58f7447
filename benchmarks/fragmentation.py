"""Counts the GPUs that Berth and kube-scheduler leave unplaced, both set to pack them.

TRACE is the folder with the two CSV files of Alibaba's cluster-trace-gpu-v2023. Its tasks are one
backlog, which asks for as many GPUs as its nodes have.
"""

import asyncio
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
from random import Random

import click

from benchmarks.gpu_trace import Size, amounts, read_trace
from benchmarks.peer import KUBE_SCHEDULER, start_kube_scheduler
from benchmarks.throughput import Start
from benchmarks.track import start_berth, start_track
from berth.sandbox.objects import GPU, node, pod

_POLICY = Path(__file__).parent.parent / "manifests" / "examples" / "keep-gpus-usable.yaml"
_WEIGHTS = {"cpu": 1, "memory": 1, GPU: 5}
_STRATEGY = {
    "type": "MostAllocated",
    "resources": [{"name": name, "weight": weight} for name, weight in _WEIGHTS.items()],
}
_PACKING = {
    "percentageOfNodesToScore": 100,
    "plugins": {"score": {"disabled": [{"name": "NodeResourcesBalancedAllocation"}]}},
    "pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": _STRATEGY}}],
}
# A scheduler that has bound nothing for this long has placed all that it can.
_QUIET_SECONDS = 8


async def _unplaced(nodes: Sequence[Size], tasks: Sequence[Size], start: Start) -> int:
    by_name = {f"task-{at:05}": size for at, size in enumerate(tasks)}
    manifests = [node(f"node-{at}", amounts(size)) for at, size in enumerate(nodes)]
    manifests += (pod(name, amounts(size)) for name, size in by_name.items())
    async with start_track(manifests) as track:
        await track.sandbox.kubectl("apply", f"--filename={_POLICY}")
        scheduler, before = start(track.sandbox), 0
        while not before or before < len(track.changed_at):
            before = len(track.changed_at)
            await asyncio.sleep(_QUIET_SECONDS)
            scheduler.fail_if_exited()
        return sum(size[2] for name, size in by_name.items() if name not in track.changed_at)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("trace", type=click.Path(True, False, path_type=Path))
@click.option("--orders", default=3, type=click.IntRange(1), help="All but the first are shuffled.")
def main(trace: Path, orders: int) -> None:
    nodes, recorded = read_trace(trace)
    gpus = sum(size[2] for size in nodes)
    for seed in range(orders):
        tasks = [each.size for each in recorded]
        if seed:
            Random(seed).shuffle(tasks)
        tasks = tasks[: sum(asked <= gpus for asked in accumulate(size[2] for size in tasks))]
        packing = partial(start_kube_scheduler, profile=_PACKING)
        ours, theirs = (asyncio.run(_unplaced(nodes, tasks, s)) for s in (start_berth, packing))
        click.echo(
            f"order {seed}: of {gpus:,} GPUs, berth leaves {ours} and {KUBE_SCHEDULER} {theirs}"
        )


if __name__ == "__main__":
    main()
