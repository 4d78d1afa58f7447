"""Drains overloaded nodes down to their target."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

import numpy as np

from berth.model.pod import Pod
from berth.model.rebalancing import Thresholds
from berth.planner.queue import shape
from berth.planner.rebalance.draft import Draft, by_harm
from berth.planner.rebalance.move import Batch
from berth.planner.rebalance.pod_usage import usage_of
from berth.planner.rebalance.protection import COOLING_DOWN, UNREADY
from berth.planner.rebalance.task import Task

# For one node in one cycle.
_MOST_VICTIMS = 16
_MOST_SEARCHES = 32


def relieve(draft: Draft) -> Iterator[Task]:
    """The fullest nodes first."""
    thresholds, cluster = draft.rules.overloaded, draft.cluster
    if thresholds is None:
        return
    pressure, row_of = draft.around.pressure, cluster.rows.by_name
    shares = [
        pressure.load(thresholds, resource) / pressure.size(resource).clip(1) - limit / 100
        for resource, limit in thresholds.above
    ]
    fullness, governed = np.nan_to_num(np.fmax.reduce(shares)).tolist(), draft.governed.tolist()
    names = [n for n in draft.around.overloads.draining if n in row_of and governed[row_of[n]]]
    names.sort(key=lambda name: (-fullness[row_of[name]], name))
    for name in names:
        yield Task(name, partial(_relieve, draft, thresholds, name))


def _relieve(draft: Draft, thresholds: Thresholds, name: str) -> None:
    overloads = draft.around.overloads
    if not draft.governs(name) or (thresholds.by_usage and name in overloads.settling):
        return
    node = _Node(draft, thresholds, name)
    if not node.excess:
        return
    moves_before = len(draft.batches)
    for pod in node.victims():
        found = draft.quota.objection([pod]) or draft.best_move(pod, "Overloaded")
        if isinstance(found, str):
            node.causes.append(found)
        else:
            draft.accept(Batch([found]))
    if len(draft.batches) > moves_before:
        return
    if overloads.is_above(name):
        draft.block(name, "Overloaded", f"past its target in {', '.join(node.excess)}", node.causes)
    elif not node.may_move_later:
        overloads.draining.discard(name)


class _Node:
    def __init__(self, draft: Draft, thresholds: Thresholds, name: str) -> None:
        cluster, self._draft = draft.cluster, draft
        self._by_usage = by_usage = thresholds.by_usage
        self._pods = cluster.pods_on(name)
        self._loads = {
            pod.uid: usage_of(pod, cluster) if by_usage else dict(pod.demand.requests)
            for pod in self._pods
        }
        row = cluster.rows.by_name[name]
        self._sizes = {k: float(draft.around.pressure.size(k)[row]) for k, _ in thresholds.target}
        excess = {
            k: float(draft.around.pressure.load(thresholds, k)[row])
            - self._sizes[k] * percent / 100
            for k, percent in thresholds.target
        }
        self.excess = self._left(excess, filter(cluster.is_leaving, self._pods))
        self.causes: list[str] = []
        self.may_move_later = False

    def victims(self) -> list[Pod]:
        """All that it takes, whatever the limits, so that no early move proves needless later."""
        draft, chosen, searches = self._draft, list[Pod](), 0
        candidates, excess = self._candidates(), self.excess
        with draft.cluster.trial() as trial:
            while candidates and len(chosen) < _MOST_VICTIMS and searches < _MOST_SEARCHES:
                taken = Counter(pod.owner_uid for pod in chosen)
                pod = min(candidates, key=partial(self._preference, excess, taken))
                found, searches = draft.best_move(pod, "Overloaded"), searches + 1
                if isinstance(found, str):
                    draft.note_homeless(pod)
                    alike = [each for each in candidates if self._is_alike(each, pod)]
                    self.causes += [found] * len(alike)
                else:
                    found.apply(trial)
                    chosen.append(pod)
                    alike, excess = [pod], self._left(excess, [pod])
                candidates = [p for p in candidates if p not in alike and self._helps(p, excess)]
        self.may_move_later |= bool(chosen)
        for pod in chosen[::-1]:
            if not self._left(self.excess, [each for each in chosen if each is not pod]):
                chosen.remove(pod)
        return chosen

    def _candidates(self) -> list[Pod]:
        draft, candidates = self._draft, []
        for pod in self._pods:
            cause = draft.protection.any_cause(pod)
            if not cause and self._by_usage and self._load(pod).keys().isdisjoint(self.excess):
                cause = "without a fresh usage figure"
            if not cause and not self._helps(pod, self.excess):
                cause = "that take none of it"
            if cause:
                self.causes.append(cause)
                self.may_move_later |= cause in (COOLING_DOWN, UNREADY)
            else:
                candidates.append(pod)
        return candidates

    def _preference(
        self, excess: Mapping[str, float], taken: Counter[str], pod: Pod
    ) -> tuple[tuple[int, int], float, int, float]:
        """Of those that do as much, one of a workload not taken yet, and then the smallest."""
        load = self._load(pod)
        covered = sum(min(load.get(k, 0) / amount, 1) for k, amount in excess.items())
        size = sum(load.get(k, 0) / amount for k, amount in self._sizes.items() if amount > 0)
        return by_harm(pod), -covered, taken[pod.owner_uid], size

    def _load(self, pod: Pod) -> Mapping[str, int]:
        return self._loads[pod.uid]

    def _helps(self, pod: Pod, excess: Mapping[str, float]) -> bool:
        return any(map(self._load(pod).get, excess))

    def _left(self, excess: Mapping[str, float], gone: Iterable[Pod]) -> dict[str, float]:
        loads = [self._load(pod) for pod in gone]
        left = {k: amount - sum(load.get(k, 0) for load in loads) for k, amount in excess.items()}
        return {k: amount for k, amount in left.items() if amount > 0}

    def _is_alike(self, one: Pod, other: Pod) -> bool:
        return shape(one) == shape(other) and self._load(one) == self._load(other)
