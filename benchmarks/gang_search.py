"""Counts how often the planner misses a gang that an exhaustive search can place."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import click

from benchmarks.offline import new_scheduler, observe
from berth.kube.client import Json
from berth.model.gangs.membership import GROUP_LABEL
from berth.model.node import HOSTNAME
from berth.planner.decisions import BindMembers
from berth.sandbox.objects import node, pod, pod_group

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class Size(NamedTuple):
    cpu: int
    memory: int

    def format_quantity(self) -> dict[str, str]:
        return {"cpu": str(self.cpu), "memory": f"{self.memory}Gi"}


class Member(NamedTuple):
    size: Size
    is_solitary: bool
    """Two such members do not share a node."""


class Puzzle(NamedTuple):
    nodes: list[Size]
    members: list[Member]
    minimum: int


def random_puzzle(random: Random) -> Puzzle:
    """The members ask for 70 to 100% of the CPU or memory, which is where order matters."""
    while True:
        nodes = [_size(random, 4, 12) for _ in range(random.randint(2, 5))]
        count = random.randint(3, 10)
        members = [Member(_size(random, 1, 7), random.random() < 0.15) for _ in range(count)]
        shares = [sum(m.size[i] for m in members) / sum(n[i] for n in nodes) for i in (0, 1)]
        if 0.7 <= max(shares) <= 1:
            return Puzzle(nodes, members, count - (random.random() < 0.25))


def is_feasible(puzzle: Puzzle) -> bool:
    def solve(rooms: list[tuple[int, int, bool]], members: Sequence[Member], spare: int) -> bool:
        if len(members) <= spare:
            return True
        ((cpu, memory), solitary), rest = members[0], members[1:]
        for at, (cpus, bytes_, has_solitary) in enumerate(rooms):
            if cpu <= cpus and memory <= bytes_ and not (solitary and has_solitary):
                left = (cpus - cpu, bytes_ - memory, solitary or has_solitary)
                if solve([*rooms[:at], left, *rooms[at + 1 :]], rest, spare):
                    return True
        return spare > 0 and solve(rooms, rest, spare - 1)

    largest_first = sorted(puzzle.members, reverse=True)
    rooms = [(cpu, memory, False) for cpu, memory in puzzle.nodes]
    return solve(rooms, largest_first, len(puzzle.members) - puzzle.minimum)


def is_placed(puzzle: Puzzle) -> bool:
    scheduler = new_scheduler()
    nodes = [node(f"n{index}", size.format_quantity()) for index, size in enumerate(puzzle.nodes)]
    members = [_pod(f"m{index}", member) for index, member in enumerate(puzzle.members)]
    observe(scheduler, [*nodes, pod_group("g", puzzle.minimum), *members])
    return isinstance(scheduler.decide(0), BindMembers)


def _size(random: Random, least: int, most: int) -> Size:
    return Size(random.randint(least, most), random.randint(least, most))


def _pod(name: str, member: Member) -> Json:
    if not member.is_solitary:
        return pod(name, member.size.format_quantity(), {GROUP_LABEL: "g"})
    labels = {GROUP_LABEL: "g", "solitary": "yes"}
    term = {"labelSelector": {"matchLabels": labels}, "topologyKey": HOSTNAME}
    affinity = {"podAntiAffinity": {_REQUIRED: [term]}}
    return pod(name, member.size.format_quantity(), labels, affinity=affinity)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--gangs", default=2000, type=click.IntRange(1), help="Feasible gangs to try.")
@click.option("--seed", default=0)
def main(gangs: int, seed: int) -> None:
    random, tried, missed = Random(seed), 0, 0
    while tried < gangs:
        if is_feasible(puzzle := random_puzzle(random)):
            tried += 1
            missed += not is_placed(puzzle)
    click.echo(f"missed {missed} of {tried} feasible gangs: {missed / tried:.2%}")


if __name__ == "__main__":
    main()
