"""Counts how often the planner misses sub-groups that an exhaustive search can place."""

from collections.abc import Mapping
from functools import cache
from random import Random
from typing import NamedTuple

import click

from benchmarks.offline import new_scheduler, observe
from berth.model.gangs.membership import GROUP_LABEL
from berth.planner.decisions import BindMembers, binds_of
from berth.sandbox.objects import node, pod, pod_group


class Node(NamedTuple):
    cpu: int
    rack: int

    @property
    def block(self) -> int:
        return self.rack // 2


class Member(NamedTuple):
    shard: int
    """Its sub-group, which needs one rack. It is in none if this is negative."""
    cpu: int

    @property
    def pair(self) -> int:
        return self.shard // 2


class Puzzle(NamedTuple):
    nodes: list[Node]
    members: list[Member]
    minimum: int
    in_one_block: str
    """The members that share a block: those of the "gang", of each "pair" of shards, or "none"."""

    def ties(self, member: Member, on: Node) -> dict[str, int]:
        """Returns the domains that this placement decides."""
        ties = {"gang": on.block} if self.in_one_block == "gang" else {}
        if member.shard >= 0:
            ties[f"shard {member.shard}"] = on.rack
        if member.shard >= 0 and self.in_one_block == "pair":
            ties[f"pair {member.pair}"] = on.block
        return ties

    def allows(self, layout: Mapping[int, int]) -> bool:
        """Takes each placed member's node, both by their positions."""
        free, decided = [each.cpu for each in self.nodes], set[tuple[str, int]]()
        for member, at in layout.items():
            free[at] -= self.members[member].cpu
            decided |= self.ties(self.members[member], self.nodes[at]).items()
        return len(layout) >= self.minimum and min(free) >= 0 and len(dict(decided)) == len(decided)


def random_puzzle(random: Random) -> Puzzle:
    """The members ask for 70 to 100% of the CPUs that they could use."""
    while True:
        racks = range(random.randint(2, 5))
        nodes = [Node(random.randint(2, 8), r) for r in racks for _ in range(random.randint(1, 3))]
        is_mixed, members = random.random() < 0.5, list[Member]()
        for shard in range(-random.randint(0, 1), random.randint(2, 5)):
            cpu = random.randint(1, 4)
            sizes = [random.randint(1, 5) if is_mixed else cpu for _ in range(random.randint(1, 4))]
            members += (Member(shard, size) for size in sizes)
        in_one_block = random.choice(["gang", "pair", "none"])
        usable = [each for each in nodes if in_one_block != "gang" or each.block == 0]
        share = sum(each.cpu for each in members) / sum(each.cpu for each in usable)
        if 0.7 <= share <= 1 and len(members) <= 12:
            spares = random.choice([0, 0, 0, 1, 2])
            return Puzzle(nodes, members, max(len(members) - spares, 1), in_one_block)


def is_feasible(puzzle: Puzzle) -> bool:
    members = sorted(puzzle.members, reverse=True)

    @cache
    def solve(at: int, free: tuple[int, ...], ties: frozenset[tuple[str, int]], spare: int) -> bool:
        if len(members) - at <= spare:
            return True
        member = members[at]
        # No later member reads the rack of an earlier shard.
        ties = frozenset(t for t in ties if "shard" not in t[0] or t[0] == f"shard {member.shard}")
        for row, each in enumerate(puzzle.nodes):
            tied = ties.union(puzzle.ties(member, each).items())
            if member.cpu <= free[row] and len(dict(tied)) == len(tied):
                left = (*free[:row], free[row] - member.cpu, *free[row + 1 :])
                if solve(at + 1, left, tied, spare):
                    return True
        return spare > 0 and solve(at + 1, free, ties, spare - 1)

    free = tuple(each.cpu for each in puzzle.nodes)
    return solve(0, free, frozenset(), len(puzzle.members) - puzzle.minimum)


def planned(puzzle: Puzzle) -> dict[int, int]:
    """Returns the planner's layout, which is empty if it has found none."""
    in_shards = {"matchExpressions": [{"key": "shard", "operator": "Exists"}]}
    levels = {"shard": "rack"} | ({"pair": "block"} if puzzle.in_one_block == "pair" else {})
    sub_groups = [
        {"name": label, "selector": in_shards, "groupBy": [label], "topology": {"required": [key]}}
        for label, key in levels.items()
    ]
    topology = {"required": ["block"] if puzzle.in_one_block == "gang" else []}
    manifests = [pod_group("g", puzzle.minimum, topology=topology, subGroups=sub_groups)]
    for at, each in enumerate(puzzle.nodes):
        labels = {"rack": str(each.rack), "block": str(each.block)}
        manifests.append(node(f"n{at}", {"cpu": str(each.cpu)}, labels))
    for at, member in enumerate(puzzle.members):
        labels = {"shard": str(member.shard), "pair": str(member.pair)} if member.shard >= 0 else {}
        manifests.append(pod(f"m{at}", {"cpu": str(member.cpu)}, {GROUP_LABEL: "g", **labels}))
    observe(scheduler := new_scheduler(), manifests)
    decision = scheduler.decide(0)
    binds = binds_of(decision) if isinstance(decision, BindMembers) else []
    return {int(placed.name[1:]): int(name[1:]) for placed, name in binds}


def missed_of(gangs: int, seed: int) -> int:
    random, tried, missed = Random(seed), 0, 0
    while tried < gangs:
        if is_feasible(puzzle := random_puzzle(random)):
            layout = planned(puzzle)
            if layout and not puzzle.allows(layout):
                raise click.ClickException(f"{layout} breaks a rule of {puzzle}")
            tried, missed = tried + 1, missed + (not layout)
    return missed


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--gangs", default=2000, type=click.IntRange(1), help="Feasible gangs to try.")
@click.option("--seed", default=0)
def main(gangs: int, seed: int) -> None:
    missed = missed_of(gangs, seed)
    click.echo(f"missed {missed} of {gangs} feasible gangs: {missed / gangs:.2%}")


if __name__ == "__main__":
    main()
