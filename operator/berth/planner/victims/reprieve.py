"""Chooses the victims on one node: takes all that could go, then spares as many as it can."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from operator import le, sub, truediv
from typing import NamedTuple

from berth.filters.rejection import Relief
from berth.model.pod import Pod
from berth.planner.victims.bounds import Bound
from berth.planner.victims.terms import FREE, UNTOUCHABLE, Terms, Toll

# Sparing in order can miss the best set. Up to this many pods, every set is tried then.
_MOST_PODS_FOR_EVERY_SET = 8


class Choice(NamedTuple):
    node: str
    toll: Toll
    awaited: list[Pod]
    """Pods that are leaving anyway, and whose room is needed too."""

    @property
    def gone(self) -> list[Pod]:
        return self.toll.victims + self.awaited


def choose_on(row: int, reliefs: Sequence[Relief], terms: Terms, bound: Bound) -> Choice | None:
    node = _Node(row, reliefs, terms)
    if not node.can_be_cleared:
        return None
    best = node.cheapest(node.by_sparing())
    if len(node.useful) <= _MOST_PODS_FOR_EVERY_SET and not (
        best and best.toll.cost[:3] <= bound[:3]
    ):
        return node.cheapest(node.minimal_sets())
    return best


class _Node:
    def __init__(self, row: int, reliefs: Sequence[Relief], terms: Terms) -> None:
        self._terms = terms
        self._name = terms.cluster.rows.names[row]
        unmet = [relief for relief in reliefs if relief.excess[row] > 0]
        self._excess = [float(relief.excess[row]) for relief in unmet]
        on_node = [(pod, terms.level(pod)) for pod in terms.cluster.pods_on(self._name)]
        self._pods = [pod for pod, level in on_node if level != UNTOUCHABLE]
        self._leaving = [pod for pod, level in on_node if level == FREE]
        self._frees = {pod.uid: [relief.freed_by(pod) for relief in unmet] for pod in self._pods}
        self.useful = [
            pod
            for pod, level in on_node
            if FREE < level < UNTOUCHABLE and any(self._frees[pod.uid])
        ]
        self.can_be_cleared = self._suffice(self._pods)

    def by_sparing(self) -> Iterator[list[Pod]]:
        leaving = {pod.uid for pod in self._leaving}
        for order in self._terms.orders(self._pods, self._size):
            needed = self._unspared(order, [])
            if leaving:
                needed = self._unspared([p for p in needed if p.uid not in leaving], self._leaving)
            yield needed

    def minimal_sets(self) -> Iterator[list[Pod]]:
        found: list[set[str]] = []
        for count in range(len(self.useful) + 1):
            for pods in combinations(self.useful, count):
                uids = {pod.uid for pod in pods}
                if not any(each <= uids for each in found) and self._suffice(
                    [*pods, *self._leaving]
                ):
                    found.append(uids)
                    yield list(pods)

    def cheapest(self, sets: Iterable[list[Pod]]) -> Choice | None:
        distinct = {frozenset(pod.uid for pod in pods): pods for pods in sets}
        tolls = [toll for pods in distinct.values() if (toll := self._toll(pods))]
        if not tolls:
            return None
        toll = min(tolls, key=lambda each: each.cost)
        leaving = next(self._terms.orders(self._leaving, self._size)) if self._leaving else []
        return Choice(self._name, toll, self._unspared(leaving, self._here(toll.victims)))

    def _toll(self, pods: list[Pod]) -> Toll | None:
        """A gang that goes whole may free enough to spare others."""
        toll = self._terms.toll(pods)
        if toll is None or toll.cost.victims == len(pods):
            return toll
        units = sorted(
            toll.units, key=lambda unit: (-max(map(self._terms.level, unit)), -len(unit))
        )
        for unit in list(units):
            others = [pod for each in units if each is not unit for pod in each]
            if self._suffice(self._here(others) + self._leaving):
                units.remove(unit)
        return self._terms.toll([pod for unit in units for pod in unit])

    def _unspared(self, order: list[Pod], gone: list[Pod]) -> list[Pod]:
        slack, needed = self._slack(order + gone), []
        for pod in order:
            frees = self._frees[pod.uid]
            if all(map(le, frees, slack)):
                slack = list(map(sub, slack, frees))
            else:
                needed.append(pod)
        return needed

    def _slack(self, gone: Sequence[Pod]) -> list[float]:
        frees = (self._frees[pod.uid] for pod in gone)
        return [sum(freed) - excess for excess, *freed in zip(self._excess, *frees, strict=True)]

    def _suffice(self, gone: Sequence[Pod]) -> bool:
        return min(self._slack(gone), default=0) >= 0

    def _here(self, pods: list[Pod]) -> list[Pod]:
        return [pod for pod in pods if pod.uid in self._frees]

    def _size(self, pod: Pod) -> float:
        return float(sum(map(truediv, self._frees[pod.uid], self._excess)))
