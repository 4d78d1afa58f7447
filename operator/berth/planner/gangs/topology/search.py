"""Places a gang sub-group by sub-group, and goes back on a choice of domain that leads nowhere.

The search is a list of steps. One kind chooses the nodes of a sub-group, and the other places the
members of a cell on the nodes that all their sub-groups have chosen. A step is a generator: it
yields with one alternative in effect, and takes that back when it is resumed.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import islice
from operator import and_, or_
from typing import Protocol

import numpy as np

from berth.cluster.gangs import Need
from berth.cluster.indexes.rows import Mask, Vector
from berth.cluster.state import Cluster, Trial
from berth.cluster.sub_groups import SubGroup
from berth.filters.rejection import Rejection
from berth.model.pod import Pod
from berth.planner.gangs.capacity import Capacity, Shape
from berth.planner.gangs.layout import Gained, Layout, RoomMaker
from berth.planner.gangs.topology.partition import Bounds, Cell, Partition
from berth.planner.unit import SchedulingUnit

Place = Callable[[Sequence[Pod], Need, Rejection], Layout]

# In runs of the filters: what may be taken back, beside one run for each member.
_WASTED_WORK = 300
# The victims of this many domains are compared for a sub-group, until the work is used up.
_DOMAINS_COMPARED = 8
_COMPARING_WORK = 1500
_SUB_GROUPS_PER_UNIT_OF_WORK = 500


class Placer(Protocol):
    """What the search needs of a `GangPlacer`."""

    cluster: Cluster
    unit: SchedulingUnit
    partition: Partition
    shape_of: dict[str, int]
    work: int

    def count_work(self, runs: int = 1) -> None: ...
    def outside(self, node_set: Mask) -> Rejection: ...


class SubGroupSearch:
    """One search in one set of nodes. Cells take their turns as their members do in `order`."""

    def __init__(
        self,
        placer: Placer,
        trial: Trial,
        order: Sequence[Pod],
        node_set: Mask,
        place: Place,
        maker: RoomMaker | None = None,
        *,
        avoids_gaps: bool = False,
    ) -> None:
        """With `avoids_gaps`, a domain whose rest the others can fill goes before a tighter one."""
        self._avoids_gaps = avoids_gaps
        self._placer, self._cluster, self._partition = placer, placer.cluster, placer.partition
        self._trial, self._node_set, self._place, self._maker = trial, node_set, place, maker
        self._cells: dict[Cell, list[Pod]] = {}
        for pod in order:
            self._cells.setdefault(self._partition.cell_of(pod), []).append(pod)
        self._placed: list[Pod] = []
        self._need = placer.unit.need
        self._slack = self._need.given(order)
        """The need if every member that has not been left out were placed."""
        self._chosen: dict[SubGroup, Mask] = {}
        self._allowance = _WASTED_WORK + len(order)
        self._comparing_work = 0
        resources = {resource for pod in order if maker for resource, _ in pod.demand.requests}
        self._free_at_first = {resource: self._cluster.free(resource) for resource in resources}
        self._taken = {resource: np.zeros(len(node_set)) for resource in resources}

    def complete_layout(self) -> Layout:
        """Returns a layout that meets the need, which stays in the trial, or an empty one."""
        steps: list[Callable[[], Iterator[bool]]] = []
        for opened, cell in self._turns():
            steps += (partial(self._choose, each) for each in opened)
            steps.append(partial(self._fill, cell))
        outside = self._placer.outside(self._node_set)
        path, wasted = [(steps[0](), 0)], 0
        while path and wasted <= self._allowance:
            step, taken_back = path.pop()
            before = self._placer.work - self._comparing_work
            has_alternative = next(step, False)
            work = 1 + self._placer.work - self._comparing_work - before
            wasted += taken_back + (0 if has_alternative else work)
            if has_alternative:
                if self._need.is_met and self._need.admits(self._placed):
                    return Layout(self._placed, self._need, [], outside)
                path.append((step, work))
                if len(path) < len(steps):
                    path.append((steps[len(path)](), 0))
        return Layout([], self._placer.unit.need, [], outside)

    def nearest_layout(self) -> Layout:
        """Places as many as fit without going back, to say what is short."""
        layouts = []
        for opened, cell in self._turns():
            for each in opened:
                shapes = self._shapes(self._partition.members[each])
                domains = self._partition.domains(each, within=self._within(each))
                capacity = self._capacity(shapes)
                fitting = next(domains.sufficing_domains(capacity), None)
                self._chosen[each] = domains.roomiest(capacity) if fitting is None else fitting
            layouts.append(self._place(self._cells[cell], self._need, self._outside(cell)))
            self._need = layouts[-1].need
        placed = [pod for layout in layouts for pod in layout.placed]
        left_out = [each for layout in layouts for each in layout.left_out]
        outside = next((each for each in layouts if each.left_out), layouts[0]).outside
        is_misleading = self._need.is_met and not self._need.admits(placed)
        need = self._placer.unit.need if is_misleading else self._need
        return Layout(placed, need, left_out, outside)

    def _turns(self) -> Iterator[tuple[list[SubGroup], Cell]]:
        """Yields each cell, with the sub-groups that it is the first of. Nested ones follow on."""
        turn: dict[SubGroup | None, int] = {}
        for cell in self._cells:
            for each in cell or [None]:
                turn.setdefault(each, len(turn))
        opened: set[SubGroup] = set()
        for cell in sorted(self._cells, key=lambda cell: [turn[each] for each in cell or [None]]):
            yield [each for each in cell if each not in opened], cell
            opened.update(cell)

    def _choose(self, sub_group: SubGroup) -> Iterator[bool]:
        members = self._partition.members[sub_group]
        least = self._slack.without(members)
        if any(map(self._need.wants, members)):
            short = least.quorum.short(sub_group) if least.quorum else 0
            need = Need(max(least.members, short, 1), least.roles)
            for node_set in self._node_sets(sub_group, need):
                self._chosen[sub_group] = node_set
                yield True
        if least.is_met:
            self._chosen[sub_group] = np.zeros_like(self._node_set)
            yield True
        self._chosen.pop(sub_group, None)

    def _fill(self, cell: Cell) -> Iterator[bool]:
        members, need, slack, maker = self._cells[cell], self._need, self._slack, self._maker
        outside, steps = self._outside(cell), maker.steps if maker else 0
        # A sub-group that has lost too many members to be whole takes no more.
        tried = [] if outside.nodes.all() else [pod for pod in members if slack.admits([pod])]
        layout = self._place(tried, need, outside)
        placed = {pod.uid for pod in layout.placed}
        self._slack = slack.without(pod for pod in members if pod.uid not in placed)
        if self._slack.is_met and self._slack.admits(layout.placed):
            self._need = layout.need
            self._placed += layout.placed
            self._count(layout.placed, +1)
            yield True
            self._count(layout.placed, -1)
            del self._placed[len(self._placed) - len(placed) :]
        self._need, self._slack = need, slack
        self._take_back(layout, steps)

    def _take_back(self, layout: Layout, steps: int) -> None:
        self._trial.remove(layout.placed)
        if self._maker and self._maker.steps > steps:
            self._maker.undo(steps)

    def _node_sets(self, sub_group: SubGroup, need: Need) -> Iterator[Mask]:
        """Yields those with free room, the tightest first, and then those that can be cleared."""
        partition, members = self._partition, self._partition.members[sub_group]
        domains = partition.domains(sub_group, need, self._within(sub_group))
        shapes, cells = self._shapes(members), set(map(partition.cell_of, members))
        tried: set[bytes] = set()

        def worth_trying(node_sets: Iterable[Mask], capacity: Capacity) -> Iterator[Mask]:
            spares = len(members) - need.members
            bounds = len(cells) > 1 and Bounds(self._cluster, partition, shapes, capacity, spares)
            for node_set in node_sets:
                self._placer.count_work(len(bounds) // 8 if bounds else 0)
                key = np.packbits(node_set).tobytes()
                if key not in tried and (not bounds or bounds.allow(node_set)):
                    tried.add(key)
                    yield node_set

        free = self._capacity(shapes)
        cost = partition.cost_to_followers(sub_group, domains, free)
        if self._avoids_gaps:
            self._placer.count_work(len(partition.members) // _SUB_GROUPS_PER_UNIT_OF_WORK)
            later = (pods for s, pods in partition.members.items() if s not in self._chosen)
            others = Counter(len(pods) for pods in later if pods is not members)
            cost = partition.cost_in_gaps(sub_group, others, domains.totals(free.room))
        yield from worth_trying(domains.candidates(free, cost), free)
        for removable in self._maker.removable() if self._maker else ():
            capacity = self._capacity(shapes, partial(self._still_removable, removable))
            roomiest_first = domains.sufficing_domains(capacity, -domains.totals(free.room))
            node_sets = worth_trying(roomiest_first, capacity)
            if len(cells) == 1:
                yield from self._cheapest_first(sub_group, node_sets)
            yield from node_sets

    def _cheapest_first(self, sub_group: SubGroup, node_sets: Iterator[Mask]) -> list[Mask]:
        """Makes room in the first few sets of nodes in turn, and orders them by the harm."""
        maker, cell = self._maker, self._partition.cell_of(self._partition.members[sub_group][0])
        if maker is None or self._comparing_work > _COMPARING_WORK:
            return []
        first, before = list(islice(node_sets, _DOMAINS_COMPARED)), self._placer.work

        def harm(node_set: Mask) -> tuple[float, ...]:
            self._chosen[sub_group], steps = node_set, maker.steps
            layout = self._place(self._cells[cell], self._need, self._outside(cell))
            cost = maker.cost(steps)
            self._take_back(layout, steps)
            return len(layout.left_out), *cost

        if len(first) > 1:
            first.sort(key=harm)
        self._comparing_work += self._placer.work - before
        return first

    def _within(self, sub_group: SubGroup) -> Mask:
        """Returns the nodes that the choices so far leave to any of its members."""
        cells = set(map(self._partition.cell_of, self._partition.members[sub_group]))
        self._placer.count_work(len(cells) - 1)
        return reduce(or_, map(self._nodes_of, self._cluster.pacer.paced(cells)))

    def _nodes_of(self, cell: Cell) -> Mask:
        return reduce(and_, (self._chosen[s] for s in cell if s in self._chosen), self._node_set)

    def _outside(self, cell: Cell) -> Rejection:
        outside = self._placer.outside(self._nodes_of(cell))
        innermost = next((each for each in reversed(cell) if each.rule.required), None)
        return outside._replace(reason=outside_of(innermost)) if innermost else outside

    def _shapes(self, members: Sequence[Pod]) -> list[Shape]:
        shapes: dict[int, Shape] = {}
        for pod in members:
            shapes.setdefault(self._placer.shape_of[pod.uid], []).append(pod)
        return list(shapes.values())

    def _capacity(self, shapes: Sequence[Shape], gained: Gained | None = None) -> Capacity:
        self._placer.count_work(len(shapes))
        return Capacity(self._cluster, shapes, gained)

    def _count(self, placed: Sequence[Pod], sign: int) -> None:
        for pod in placed if self._maker else ():
            for resource, amount in pod.demand.requests:
                self._taken[resource][self._cluster.rows.by_name[pod.node_name]] += sign * amount

    def _still_removable(self, removable: Gained, resource: str) -> Vector:
        """`removable` is as it was at first. What has been freed since is no longer to be had."""
        freed = self._cluster.free(resource) + self._taken[resource] - self._free_at_first[resource]
        return np.maximum(removable(resource) - freed, 0.0)


def outside_of(sub_group: SubGroup) -> str:
    keys = ", ".join(sub_group.rule.required)
    return f"node(s) were outside the {keys} domain of sub-group {sub_group}"
