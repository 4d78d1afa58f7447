"""The map's data: nodes by pool and zone, and the teams that use them."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache, cached_property, partial
from typing import NamedTuple

from berth.model.node import ZONE
from berth.model.pod import Lifetime, Pod
from berth.model.quantity import CPU, MEMORY
from berth.model.requests import Requests
from berth.overview.gpus import claimed, gpus_of
from berth.overview.pools import NodeUse, PoolSummary
from berth.overview.survey import Overview
from berth.progress import Meter

# The stylesheet has this many colours for teams, and these steps of use in percent.
_COLOURS = 8
_STEPS = 5, 30, 60, 85
_OTHERS = "team-others"
# A node that is sliced into more GPUs than this has its marks in proportion.
_MAX_MARKS = 64
_MAX_CARDS, _MAX_TILES = 48, 800
_NUMBER = re.compile(r"[0-9]+")


class Share(NamedTuple):
    """What a team uses. Shares are compared by their GPUs first."""

    gpus: int = 0
    cpu: int = 0
    pods: int = 0


class Team(NamedTuple):
    """A Queue, or a namespace that has none."""

    name: str
    colour: str
    share: Share


class Tile(NamedTuple):
    """One node on the map."""

    use: NodeUse
    level: int
    """The step that the fuller of its CPU and memory has reached."""
    team: str
    """The team that uses the most of it, if any does."""
    colour: str
    marks: list[str]
    """The CSS classes of each of its GPUs."""


class NodeMap:
    """An overview's pods by node, and the tiles that show them."""

    def __init__(self, overview: Overview, meter: Meter) -> None:
        self._queue_of = overview.queue_of
        self.nodes = {use.node.name: (pool, use) for pool in overview.pools for use in pool.nodes}
        count = len(self.nodes)
        self.density = (
            "cards" if count <= _MAX_CARDS else "tiles" if count <= _MAX_TILES else "dots"
        )
        self.pods_on = _by_node(overview.placed)
        self.held_on = _by_node(overview.held)
        self._classes = overview.gpu_classes
        self._gpus_and_cpu = cache(partial(_gpus_and_cpu, self._classes))
        self._shares: dict[str, dict[str, Share]] = {}
        meter.begin("Nodes drawn", len(self.pods_on))
        for name, pods in self.pods_on.items():
            self._shares[name] = self._by_team(pods)
            meter.tick()
        totals: defaultdict[str, list[Share]] = defaultdict(list)
        for shares in self._shares.values():
            for team, share in shares.items():
                totals[team].append(share)
        sums = {team: _added_up(shares) for team, shares in totals.items()}
        largest = sorted(sums, key=lambda team: (sums[team], team), reverse=True)
        # Colours go by name, so that they stay as they are while the teams' use changes.
        self._colours = {t: f"team-{at}" for at, t in enumerate(sorted(largest[:_COLOURS]))}
        self.teams = [Team(team, self._colours[team], sums[team]) for team in largest[:_COLOURS]]
        if rest := largest[_COLOURS:]:
            self.teams.append(
                Team(
                    f"{len(rest):,} smaller teams", _OTHERS, _added_up(map(sums.__getitem__, rest))
                )
            )

    @cached_property
    def listed(self) -> list[tuple[PoolSummary, NodeUse]]:
        """The nodes by name, with those in trouble first."""
        by_name = [self.nodes[name] for name in sorted(self.nodes, key=_in_counting_order)]
        return sorted(by_name, key=lambda each: not each[1].troubles)

    def team_of(self, pod: Pod) -> str:
        return self._queue_of.get(pod.namespace, pod.namespace)

    def colour_of(self, team: str) -> str:
        return self._colours.get(team, _OTHERS)

    def zones(self, pool: PoolSummary) -> list[tuple[str, list[Tile]]]:
        tiles: defaultdict[str, list[Tile]] = defaultdict(list)
        for use in sorted(pool.nodes, key=lambda each: _in_counting_order(each.node.name)):
            tiles[use.node.labels.get(ZONE, "")].append(self.tile(use))
        return sorted(tiles.items(), key=lambda each: (not each[0], each[0]))

    def tile(self, use: NodeUse) -> Tile:
        shares = self._shares.get(use.node.name, {})
        team = max(shares, key=lambda each: (shares[each], each), default="")
        fullest = max(use.percent(CPU), use.percent(MEMORY))
        level = sum(fullest >= step for step in _STEPS)
        colour = self.colour_of(team) if team else ""
        return Tile(use, level, team, colour, list(self._marks(use, shares)))

    def largest_first(self, pods: Iterable[Pod]) -> list[Pod]:
        return sorted(
            sorted(pods, key=str), key=lambda p: self._gpus_and_cpu(p.demand), reverse=True
        )

    def _marks(self, use: NodeUse, shares: dict[str, Share]) -> Iterator[str]:
        counts: Counter[str] = Counter()
        gpus, left = use.gpus, use.gpus.used - use.gpus.excess
        for team, share in sorted(shares.items()) if left else ():
            counts[f"used {self.colour_of(team)}"] += (taken := min(share.gpus, left))
            left -= taken
        counts.update({f"used {_OTHERS}": left})
        counts.update(held=gpus.held, stranded=gpus.stranded, free=gpus.free)
        for mark, count in (+counts).items():
            yield from [mark] * -(-count * min(gpus.total, _MAX_MARKS) // gpus.total)

    def _by_team(self, pods: Iterable[Pod]) -> dict[str, Share]:
        """Leaves daemons out, or their namespace would colour every idle node."""
        shares: dict[str, Share] = {}
        counted: set[tuple[str, str]] = set()
        for pod in pods:
            if pod.lifetime < Lifetime.DAEMON:
                team, (gpus, cpu) = self.team_of(pod), self._gpus_and_cpu(pod.demand)
                for claim, amounts in pod.demand.shared:
                    devices = pod.demand.devices_in(amounts)
                    gpus -= claimed(devices, self._classes) * ((pod.namespace, claim) in counted)
                    counted.add((pod.namespace, claim))
                old = shares.get(team) or Share()
                shares[team] = Share(old.gpus + gpus, old.cpu + cpu, old.pods + 1)
        return shares


def _gpus_and_cpu(classes: Collection[str], demand: Requests) -> tuple[int, int]:
    return gpus_of(demand, classes), demand.of(CPU)


def _added_up(shares: Iterable[Share]) -> Share:
    return Share(*map(sum, zip(*shares, strict=True)))


def _by_node(pods: Iterable[Pod]) -> dict[str, list[Pod]]:
    found: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod in pods:
        found[pod.node_name].append(pod)
    return dict(found)


def _in_counting_order(name: str) -> str:
    """Returns a key by which node-2 comes before node-10."""
    return _NUMBER.sub(lambda digits: digits[0].zfill(12), name)
