"""Chooses the victims on one node: takes all that could go, then spares as many as it can."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import combinations
from operator import le, sub, truediv
from typing import NamedTuple

from berth.filters.rejection import Shortfall
from berth.model.pod import Pod
from berth.planner.preemption.lower_bounds import Bound
from berth.planner.preemption.victim_policy import FREE, UNTOUCHABLE, VictimPolicy, Victims

# Sparing in order can miss the best set. Up to this many pods, every set is tried then.
_MAX_PODS_FOR_EVERY_SET = 8


class Candidate(NamedTuple):
    """A node on which room can be made, and the pods that must leave it."""

    node: str
    victims: Victims
    awaited: list[Pod]
    """Pods that are leaving anyway, and whose room is needed too."""

    @property
    def gone(self) -> list[Pod]:
        return self.victims.pods + self.awaited


def choose_on(
    row: int, shortfalls: Sequence[Shortfall], policy: VictimPolicy, bound: Bound
) -> Candidate | None:
    """Returns the cheapest victims found on one node, or None if it cannot be cleared."""
    node = _Node(row, shortfalls, policy)
    if not node.can_be_cleared:
        return None
    best = node.cheapest(node.by_sparing())
    if len(node.useful) <= _MAX_PODS_FOR_EVERY_SET and not (
        best and best.victims.cost[:4] <= bound[:4]
    ):
        return node.cheapest(node.minimal_sets())
    return best


class _Node:
    """One node's shortfalls, and how much of each its pods would free."""

    def __init__(self, row: int, shortfalls: Sequence[Shortfall], policy: VictimPolicy) -> None:
        self._policy = policy
        self._name = policy.cluster.rows.names[row]
        unmet = [shortfall for shortfall in shortfalls if shortfall.excess[row] > 0]
        self._excess = [float(shortfall.excess[row]) for shortfall in unmet]
        self._checks = [partial(each.suffices, row) for each in unmet if each.suffices]
        on_node = [(pod, policy.level(pod)) for pod in policy.cluster.pods_on(self._name)]
        self._pods = [pod for pod, level in on_node if level != UNTOUCHABLE]
        self._leaving = [pod for pod, level in on_node if level == FREE]
        self._frees = {
            pod.uid: [shortfall.freed_by(pod) for shortfall in unmet] for pod in self._pods
        }
        self.useful = [
            pod
            for pod, level in on_node
            if FREE < level < UNTOUCHABLE and any(self._frees[pod.uid])
        ]
        self.can_be_cleared = self._suffice(self._pods)

    def by_sparing(self) -> Iterator[list[Pod]]:
        leaving = {pod.uid for pod in self._leaving}
        orders = self._policy.orders(self._pods, self._size)
        for order in {tuple(map(id, each)): each for each in orders}.values():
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

    def cheapest(self, sets: Iterable[list[Pod]]) -> Candidate | None:
        distinct = {frozenset(pod.uid for pod in pods): pods for pods in sets}
        options = [weighed for pods in distinct.values() if (weighed := self._weigh(pods))]
        if not options:
            return None
        weighed = min(options, key=lambda each: each.cost)
        leaving = next(self._policy.orders(self._leaving, self._size)) if self._leaving else []
        return Candidate(self._name, weighed, self._unspared(leaving, self._here(weighed.pods)))

    def _weigh(self, pods: list[Pod]) -> Victims | None:
        """Weighs the pods as victims. A gang that goes whole may free enough to spare others."""
        weighed = self._policy.weigh(pods)
        if weighed is None or weighed.cost.victims == len(pods) or len(weighed.victim_sets) == 1:
            return weighed
        victim_sets = sorted(
            weighed.victim_sets,
            key=lambda victim_set: (-max(map(self._policy.level, victim_set)), -len(victim_set)),
        )
        needed = {at: self._here(victim_set) for at, victim_set in enumerate(victim_sets)}
        for at in list(needed):
            others = [pod for other, here in needed.items() if other != at for pod in here]
            if self._suffice(others + self._leaving):
                del needed[at]
        return self._policy.weigh([pod for at in needed for pod in victim_sets[at]])

    def _unspared(self, order: list[Pod], gone: list[Pod]) -> list[Pod]:
        slack, needed = self._slack(order + gone), list[Pod]()
        for at, pod in enumerate(order):
            frees = self._frees[pod.uid]
            if all(map(le, frees, slack)) and all(
                suffices([*needed, *order[at + 1 :], *gone]) for suffices in self._checks
            ):
                slack = list(map(sub, slack, frees))
            else:
                needed.append(pod)
        return needed

    def _slack(self, gone: Sequence[Pod]) -> list[float]:
        frees = (self._frees[pod.uid] for pod in gone)
        return [sum(freed) - excess for excess, *freed in zip(self._excess, *frees, strict=True)]

    def _suffice(self, gone: Sequence[Pod]) -> bool:
        return min(self._slack(gone), default=0) >= 0 and all(
            suffices(gone) for suffices in self._checks
        )

    def _here(self, pods: list[Pod]) -> list[Pod]:
        return [pod for pod in pods if pod.uid in self._frees]

    def _size(self, pod: Pod) -> float:
        return float(sum(map(truediv, self._frees[pod.uid], self._excess)))
