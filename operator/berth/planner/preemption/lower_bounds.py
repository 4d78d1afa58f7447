"""Works out, for all nodes at once, the least that making room on each can cost."""

from collections.abc import Sequence

import numpy as np

from berth.cluster.indexes.rows import Indices, Mask, Vector
from berth.filters.rejection import Shortfall
from berth.planner.preemption.victim_policy import FREE, VictimPolicy

# Beyond this many distinct levels, neighbouring ones are rounded down to one.
_MAX_STEPS = 48

Bound = tuple[float, ...]
"""The first seven fields of a Cost, and then the node's row."""


def lower_bounds(
    shortfalls: Sequence[Shortfall], open_nodes: Mask, policy: VictimPolicy
) -> list[Bound]:
    """Returns a bound for each open node on which room can be made."""
    table, size = policy.cluster.table, len(open_nodes)
    slots, levels = policy.touchable()
    relevant = open_nodes[table.rows[slots]]
    slots, levels = slots[relevant], levels[relevant]
    rows, is_free = table.rows[slots], levels == FREE

    demands = []
    for excess, freed_by, resource, _ in policy.cluster.pacer.paced(shortfalls):
        if (excess[open_nodes] > 0).any():
            frees = (
                table.requests(resource)[slots]
                if resource
                else table.by_label_class.map(freed_by, slots)
            )
            open_nodes = open_nodes & (np.bincount(rows, frees, size) >= excess)
            if is_free.any():
                excess = excess - np.bincount(rows[is_free], frees[is_free], size)
            demands.append((excess, frees))
    costly = ~is_free & open_nodes[rows]
    candidates = _Candidates(size, rows[costly], [(e, frees[costly]) for e, frees in demands])
    columns = candidates.bounds(policy, slots[costly], levels[costly])
    found = np.flatnonzero(open_nodes)
    return list(zip(*(each[found].tolist() for each in columns), found.tolist(), strict=True))


class _Candidates:
    """The pods whose removal has a cost.

    Each demand is a pair: how much must go from each node, and how much each pod frees.
    """

    def __init__(self, size: int, rows: Indices, demands: list[tuple[Vector, Vector]]) -> None:
        self._size = size
        self._rows = rows
        self._demands = demands

    def bounds(self, policy: VictimPolicy, slots: Indices, levels: Vector) -> list[Vector]:
        rows, violations = self._rows, np.zeros(self._size)
        if not len(slots):
            return [violations, violations, violations + FREE, *[violations] * 4]
        usable = np.ones(len(slots), np.bool_)
        if (violating := policy.violating(slots)) is not None:
            violations = self._fewest(violating, beside=~violating)
            usable = ~violating | (violations > 0)[rows]
        is_slow = np.zeros(self._size)
        if (slow := policy.slow(slots)) is not None:
            is_slow = np.minimum(self._fewest(usable & slow, beside=usable & ~slow), 1)
            usable &= ~slow | (is_slow > 0)[rows]
        highest = self._lowest_sufficient_level(levels, usable)
        usable &= levels <= highest[1][rows]
        count = self._fewest(usable)
        if (sizes := policy.victim_set_sizes(slots)) is not None:
            needs_gang = self._fewest(usable & (sizes > 1), beside=usable & (sizes == 1)) > 0
            count = np.maximum(count, self._least(sizes, usable & (sizes > 1)) * needs_gang)
        total = (highest[0] + (count - 1) * self._least(levels, usable)) * (count > 0)
        qos = policy.cluster.table.by_eviction_class.map(lambda pod: pod.qos, slots)
        top = np.where(count > 0, highest[0], FREE)
        least_qos = count * self._least(qos, usable)
        return [violations, is_slow, top, count, total, 0 * count, least_qos]

    def _fewest(self, among: Mask, beside: Mask | None = None) -> Vector:
        """Returns, by node, how many pods of `among` must go even if all of `beside` do."""
        fewest = np.zeros(self._size)
        for excess, frees in self._demands:
            if beside is not None:
                excess = excess - np.bincount(self._rows, frees * beside, self._size)
            largest = np.ones(self._size)
            np.maximum.at(largest, self._rows, frees * among)
            fewest = np.maximum(fewest, np.ceil(excess / largest))
        return fewest

    def _lowest_sufficient_level(self, levels: Vector, usable: Mask) -> tuple[Vector, Vector]:
        """Returns, by node, the range that holds the lowest level up to which pods free enough."""
        distinct = np.unique(levels)
        stride = -(-len(distinct) // _MAX_STEPS)
        floors = distinct[::stride]
        ceilings = np.append(distinct[stride - 1 :: stride], distinct[-1])
        cells = (np.searchsorted(floors, levels, "right") - 1) * self._size + self._rows
        step = np.zeros(self._size, np.intp)
        for excess, frees in self._demands:
            freed = np.bincount(cells, frees * usable, len(floors) * self._size)
            too_little = freed.reshape(len(floors), self._size).cumsum(axis=0) < excess
            step = np.maximum(step, too_little[:-1].sum(axis=0))
        return floors[step], ceilings[step]

    def _least(self, values: Vector, among: Mask) -> Vector:
        least = np.full(self._size, values.max())
        np.minimum.at(least, self._rows[among], values[among])
        return least
