"""Compares the nodes that `simulate` adds with the fewest that an exhaustive search finds.

Each case has one or two pools, a DaemonSet, and up to nine pods, some of them in a gang.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations_with_replacement, count
from random import Random
from typing import NamedTuple

import click

from berth.kube.client import Json
from berth.model.gangs.membership import GROUP_LABEL
from berth.model.node import MAX_NODES
from berth.offline.input.document import Document
from berth.offline.input.inventory import Inventory
from berth.offline.load import LoadedCluster, Options
from berth.offline.simulation import Simulation
from berth.sandbox.objects import GPU, deployment, node, pod, pod_group

Size = tuple[int, int]
"""CPUs and GPUs."""

_NODE_SIZES = (16, 4), (32, 4), (24, 8), (48, 8)


class Case(NamedTuple):
    pools: list[Size]
    daemon_cpus: int
    singles: list[Size]
    gang: list[Size]


def drawn(seed: int) -> Case:
    random = Random(seed)
    pools, daemon_cpus = random.sample(_NODE_SIZES, random.randint(1, 2)), random.randint(0, 2)

    def size() -> Size:
        cpus, gpus = random.choice(pools)
        return random.randint(1, (cpus - daemon_cpus) * 2 // 3), random.randint(1, gpus * 3 // 4)

    gang = [size()] * random.choice([0, 0, 2, 3])
    return Case(pools, daemon_cpus, [size() for _ in range(random.randint(2, 9 - len(gang)))], gang)


def fewest(case: Case) -> int:
    rooms = [(cpus - case.daemon_cpus, gpus) for cpus, gpus in case.pools]
    pods = sorted([*case.singles, *case.gang], reverse=True)
    return next(
        nodes
        for nodes in count(1)
        if any(_fit(pods, each) for each in combinations_with_replacement(rooms, nodes))
    )


def _fit(pods: Sequence[Size], rooms: tuple[Size, ...]) -> bool:
    if not pods:
        return True
    cpus, gpus = pods[0]
    return any(
        _fit(pods[1:], (*rooms[:at], (room[0] - cpus, room[1] - gpus), *rooms[at + 1 :]))
        for at, room in enumerate(rooms)
        if room[0] >= cpus and room[1] >= gpus and room not in rooms[:at]
    )


def added(case: Case) -> int:
    inventory = Inventory("default")
    for each in _manifests(case):
        inventory.take(Document(each, "the case"))
    simulation = Simulation(LoadedCluster(inventory, Options(), lambda: None), lambda: None)
    simulation.run()
    assert not simulation.pending(), case
    return simulation.autoscaler.sizes.total()


def _manifests(case: Case) -> list[Json]:
    def amounts(size: Size) -> dict[str, str]:
        return {"cpu": str(size[0]), GPU: str(size[1])}

    made = [node(f"pool-{at}", amounts(size)) for at, size in enumerate(case.pools)]
    for each in made:
        each["metadata"]["annotations"] = {MAX_NODES: "20"}
    daemons = deployment(1, pod("agent", {"cpu": str(case.daemon_cpus)}, {"app": "agent"}))
    del daemons["spec"]["replicas"]
    return [
        *made,
        daemons | {"kind": "DaemonSet"},
        *(pod(f"single-{at}", amounts(size)) for at, size in enumerate(case.singles)),
        *([pod_group("gang", len(case.gang))] if case.gang else []),
        *(pod(f"member-{i}", amounts(s), {GROUP_LABEL: "gang"}) for i, s in enumerate(case.gang)),
    ]


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--cases", default=500, type=click.IntRange(1))
def main(cases: int) -> None:
    pairs = [(added(case), fewest(case)) for case in map(drawn, range(cases))]
    for extra, times in sorted(Counter(ours - least for ours, least in pairs).items()):
        click.echo(f"{extra} more than the fewest: {times} of {cases} cases")
    ours, least = map(sum, zip(*pairs, strict=True))
    click.echo(f"In all {ours} nodes, where {least} would do: {ours / least - 1:.1%} more")


if __name__ == "__main__":
    main()
