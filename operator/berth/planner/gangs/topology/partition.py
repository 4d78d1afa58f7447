"""Divides a unit's members into the sub-groups that bear on where they go."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from berth.cluster.gangs import Need, Stage
from berth.cluster.indexes.rows import Mask, Vector
from berth.cluster.state import Cluster
from berth.cluster.sub_groups import SubGroup, SubGroups
from berth.model.pod import Pod
from berth.planner.gangs.capacity import Capacity, Shape
from berth.planner.gangs.topology.domains import TopologyDomains
from berth.planner.unit import SchedulingUnit

Cell = tuple[SubGroup, ...]
"""The sub-groups that some members are in, the largest first. They may nest or overlap."""

_MAX_BOUNDS = 32
_SIZES_PER_BOUND = 3


class Partition:
    """The members of each sub-group that has a topology or a minimum."""

    def __init__(self, cluster: Cluster, unit: SchedulingUnit) -> None:
        self._cluster, self._unit = cluster, unit
        self._index = index = unit.gang.sub_groups if unit.gang else SubGroups()
        self.members: dict[SubGroup, list[Pod]] = {}
        found = {}
        for pod in cluster.pacer.paced(p for p in unit.members if index.rules or p.topology):
            if (own := index.of(pod)) and pod.uid not in unit.pods.in_no_sub_group:
                found[pod.uid] = [each for each in own if each.rule.confines]
                for each in found[pod.uid]:
                    self.members.setdefault(each, []).append(pod)
        # Of two with the same members, the one with a required topology decides first.
        order = sorted(self.members, key=lambda s: (-len(self.members[s]), not s.rule.required))
        place = {each: at for at, each in enumerate(order)}
        self._cells = {
            uid: tuple(sorted(own, key=place.__getitem__))
            for uid, own in cluster.pacer.paced(found.items())
        }

    def __bool__(self) -> bool:
        return bool(self.members)

    @property
    def is_uniform(self) -> bool:
        """Whether a choice of domain is all that one member's place can mean to another."""
        cells = set(map(self.cell_of, self._unit.members)) if self else ()
        kinds = {tuple((s.rule.required, s.rule.preferred) for s in cell) for cell in cells}
        return len(kinds) <= 1 and all(len(cell) == 1 for cell in cells)

    def cell_of(self, pod: Pod) -> Cell:
        return self._cells.get(pod.uid, ())

    def settled(self, sub_group: SubGroup) -> list[str]:
        """Returns the nodes on which its other members run, or else have room held."""
        nominees = (p for p in self._unit.pods.nominated if sub_group in self._index.of(p))
        return list(self._index.nodes.get(sub_group, ())) or [pod.node_name for pod in nominees]

    def domains(
        self, sub_group: SubGroup, need: Need | None = None, within: Mask | bool = True
    ) -> TopologyDomains:
        members = len(self.members[sub_group])
        return TopologyDomains(
            self._cluster,
            sub_group.rule.required,
            sub_group.rule.preferred,
            need=need or Need(members),
            members=members,
            settled=self.settled(sub_group),
            within=within,
        )

    def cost_to_followers(
        self, sub_group: SubGroup, domains: TopologyDomains, capacity: Capacity
    ) -> Vector | None:
        """For a member that is placed alone, counts its siblings that each domain would leave out.

        Room that the waiting members of other sub-groups need beside their own does not count.
        """
        index, rows = self._index, self._cluster.rows.by_name
        if self._unit.is_minimum or sub_group in index.nodes:
            return None
        room = capacity.room.copy()
        for other, nodes in self._cluster.pacer.paced(index.nodes.items()):
            is_alike = other.rule.required == sub_group.rule.required
            if is_alike and (row := rows.get(min(nodes))) is not None:
                room[row] -= index.at(other, Stage.PENDING)
        return np.maximum(index.at(sub_group, Stage.PENDING) - domains.totals(room), 0)

    def cost_in_gaps(self, sub_group: SubGroup, others: Counter[int], room: Vector) -> Vector:
        """Returns the room in each domain that it would leave, and no others of these sizes fill.

        A rack of 7 takes sub-groups of 3, 2 and 2, but with two of 3 it has a gap.
        """
        most = len(self._unit.members)
        left = (room - len(self.members[sub_group])).clip(0, most).astype(np.intp)
        top, sums = int(left.max()), 1  # bit n is set if some of the others add up to n
        for size, count in self._cluster.pacer.paced(others.items()):
            for _ in range(min(count, top // size)):
                sums = (sums | sums << size) & ((2 << top) - 1)
        rooms, places = np.unique(left, return_inverse=True)
        gaps = [n + 1 - (sums & ((2 << n) - 1)).bit_length() for n in rooms.tolist()]
        return np.array(gaps, np.float64)[places]

    def are_together(self, placed: Sequence[Pod]) -> bool:
        """Whether each sub-group is in one domain, beside its members that are already placed."""
        nodes: dict[SubGroup, list[str]] = {}
        for pod in placed:
            for each in self.cell_of(pod):
                if each.rule.required:
                    nodes.setdefault(each, []).append(pod.node_name)
        return all(
            self.domains(each).domain_of(names[0])[self._cluster.nodes.rows_of(names)].all()
            for each, names in self._cluster.pacer.paced(nodes.items())
        )


class Bounds:
    """Rules out sets of nodes whose room is enough in all, but in pieces too small for sub-groups.

    A domain with room for 15 holds one sub-group of 8, so two such domains cannot hold three.
    """

    def __init__(
        self,
        cluster: Cluster,
        partition: Partition,
        shapes: Sequence[Shape],
        capacity: Capacity,
        spares: int,
    ) -> None:
        """`spares` is how many of the shapes' members may be left out."""
        self._nodes = cluster.nodes
        self._bounds: list[tuple[tuple[str, ...], Vector, float, float]] = []
        """The keys, each node's room, the size of a piece, and how many pieces are needed."""
        copies: dict[tuple[tuple[str, ...], int], Counter[SubGroup]] = {}
        amounts: dict[tuple[tuple[str, ...], str], Counter[SubGroup]] = {}
        for at, shape in enumerate(shapes):
            requests = shape[0].demand.requests if len(shapes) > 1 and not spares else ()
            for cell, count in cluster.pacer.paced(Counter(map(partition.cell_of, shape)).items()):
                # One sub-group for each set of keys, so that no member counts twice.
                for keys, each in {s.rule.required: s for s in cell if s.rule.required}.items():
                    copies.setdefault((keys, at), Counter())[each] += count
                    for resource, amount in requests:
                        amounts.setdefault((keys, resource), Counter())[each] += count * amount
        for (keys, resource), sizes in list(amounts.items())[:_MAX_BOUNDS]:
            self._add(keys, capacity.free(resource) * capacity.usable, sizes.values())
        for (keys, at), sizes in list(copies.items())[:_MAX_BOUNDS]:
            self._add(keys, capacity.copies[at], (size - spares for size in sizes.values()))

    def __len__(self) -> int:
        return len(self._bounds)

    def allow(self, node_set: Mask) -> bool:
        return all(
            np.floor(self._nodes.domains(keys).totals(room * node_set) / size).sum() >= needed
            for keys, room, size, needed in self._bounds
        )

    def _add(self, keys: tuple[str, ...], room: Vector, sizes: Iterable[int]) -> None:
        wanted = [size for size in sizes if size > 0]
        for size in sorted(set(wanted), reverse=True)[:_SIZES_PER_BOUND]:
            self._bounds.append((keys, room, float(size), float(sum(w // size for w in wanted))))
