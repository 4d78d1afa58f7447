"""Finds the fewest moves that make room for each member of a claim in turn."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from berth.cluster import node_matching
from berth.cluster.arrays import Mask
from berth.filters.rejection import Relief
from berth.model.pod import Pod
from berth.planner.feasibility import fits_on
from berth.planner.gangs.arranger import Arranger
from berth.planner.gangs.shapes import bulk
from berth.planner.placement import tightest
from berth.planner.rebalance.draft import Draft, by_harm
from berth.planner.rebalance.move import Batch, Move
from berth.planner.rebalance.soundness import is_sound
from berth.planner.victims.search import obstacles

# The bounds of the search. Work is counted in runs of the filters.
_MOST_WORK = 80
_WORK_PER_MOVE = 12
_MOST_NODES = 24
_MOST_PODS_ON_A_NODE = 10


class Clearing:
    def __init__(self, draft: Draft, arranger: Arranger, region: Mask) -> None:
        self._draft = draft
        self._cluster = draft.cluster
        self._arranger = arranger
        self._region = region
        self._moves: list[Move] = []
        self._hopeless: set[str] = set()
        self.causes: dict[str, str] = {}
        """Why pods that were in the way did not move, by UID."""

    def plan(self) -> Batch | None:
        arranger, draft = self._arranger, self._draft
        self._work_limit = draft.work + _MOST_WORK
        with self._cluster.trial() as self._trial:
            order = arranger.largest_first()
            layout = arranger.fill(self._trial, order, self._region, arranger.tightest, self._clear)
        draft.work += len(layout.placed)
        batch = Batch(self._moves, tuple(layout.placed))
        return batch if layout.is_complete and is_sound(draft, batch, arranger) else None

    def _clear(self, pod: Pod) -> str | None:
        self._draft.work += 2
        reliefs, open_nodes = obstacles(pod, self._cluster, self._arranger.outside(self._region))
        # There, the nominee's hold would keep out a replacement for as long as the victims stay.
        awaiting = node_matching.named(self._cluster.nodes, self._draft.destinations)
        nodes = list(self._nearest(pod, reliefs, open_nodes & self._draft.governed & ~awaiting))
        for count in range(1, min(self._draft.rules.limits.per_node, _MOST_PODS_ON_A_NODE) + 1):
            sets = [found for node in nodes for found in node.sufficient_sets(count)]
            sets.sort(key=lambda pods: sorted(map(by_harm, pods), reverse=True))
            for victims in sets:
                if self._draft.work > self._work_limit:
                    return None
                if moves := self._rehouse(victims, pod):
                    self._make(moves)
                    return victims[0].node_name
        return None

    def _nearest(self, pod: Pod, reliefs: list[Relief], open_nodes: Mask) -> Iterator["_Node"]:
        """The nodes that lack the least, among those whose movable pods could make it up."""
        cluster, rows = self._cluster, self._cluster.nodes.in_name_order
        lack = np.zeros(len(open_nodes))
        for relief in reliefs:
            lack += relief.excess.clip(0) / float(pod.demand.of(relief.resource) or 1)
        rows, found = rows[open_nodes[rows]], 0
        for at, row in enumerate(rows[np.argsort(lack[rows], kind="stable")].tolist()):
            self._draft.work += not at % 4
            if found == _MOST_NODES or self._draft.work > self._work_limit - _MOST_WORK // 2:
                return
            node = _Node(
                row, reliefs, list(filter(self._may_move, cluster.pods_on(cluster.rows.names[row])))
            )
            if node.can_be_cleared:
                found += 1
                yield node

    def _may_move(self, pod: Pod) -> bool:
        if cause := self._draft.protection.any_cause(pod):
            self.causes[pod.uid] = cause
        return not cause

    def _rehouse(self, victims: Sequence[Pod], newcomer: Pod) -> list[Move] | None:
        draft, cluster, moves = self._draft, self._cluster, list[Move]()
        if any(pod.uid in self._hopeless for pod in victims):
            return None
        draft.work += 1
        if objection := draft.quota.objection([*(move.pod for move in self._moves), *victims]):
            self.causes |= {pod.uid: objection for pod in victims if pod.uid not in self.causes}
            return None
        nominee, shut = newcomer.on(victims[0].node_name), {m.pod.node_name for m in self._moves}
        with cluster.trial() as trial:
            trial.restore([nominee])
            for pod in sorted(victims, key=lambda each: -bulk(each, cluster)):
                open_nodes = draft.open_to(pod, shut)
                if isinstance(open_nodes, str):
                    self.causes[pod.uid] = open_nodes
                    if not moves:
                        self._hopeless.add(pod.uid)
                    return None
                moves.append(Move(pod, tightest(pod, open_nodes, cluster), "Defragment"))
                moves[-1].apply(trial)
            trial.remove([nominee, *victims])
            return moves if fits_on(nominee, cluster) else None

    def _make(self, moves: list[Move]) -> None:
        for move in moves:
            move.apply(self._trial)
        self._trial.remove(move.pod for move in moves)
        self._moves += moves
        self._work_limit += _WORK_PER_MOVE * len(moves)


class _Node:
    def __init__(self, row: int, reliefs: list[Relief], movable: list[Pod]) -> None:
        unmet = [relief for relief in reliefs if relief.excess[row] > 0]
        self._excess = [float(relief.excess[row]) for relief in unmet]
        self._frees = {pod.uid: [relief.freed_by(pod) for relief in unmet] for pod in movable}
        useful = [pod for pod in movable if any(self._frees[pod.uid])]
        useful.sort(key=lambda pod: (self._misfit(pod), by_harm(pod)))
        self._pods = useful[:_MOST_PODS_ON_A_NODE]
        self.can_be_cleared = bool(useful) and self._suffice(self._pods)

    def sufficient_sets(self, count: int) -> Iterator[tuple[Pod, ...]]:
        """Those from which no pod could be left out."""
        for pods in combinations(self._pods, count):
            if self._suffice(pods) and not any(map(self._suffice, combinations(pods, count - 1))):
                yield pods

    def _misfit(self, pod: Pod) -> float:
        """A small pod frees too little, and a large one is hard to place."""
        share = sum(
            freed / excess for freed, excess in zip(self._frees[pod.uid], self._excess, strict=True)
        )
        return max(share, 1 / share)

    def _suffice(self, pods: Sequence[Pod]) -> bool:
        frees = (self._frees[pod.uid] for pod in pods)
        return all(
            sum(freed) >= excess for excess, *freed in zip(self._excess, *frees, strict=True)
        )
