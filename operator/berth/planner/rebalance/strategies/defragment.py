"""Gathers scattered room for a pod or gang that waits."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np

from berth.cluster import node_matching
from berth.cluster.indexes.rows import Mask
from berth.filters.rejection import Rejection, RequeueOn, Shortfall
from berth.model.pod import Pod
from berth.model.quantity import seconds_of
from berth.model.reasons import Reason
from berth.planner.feasibility import eligible_nodes, fits_on
from berth.planner.gangs.layout import Gained
from berth.planner.gangs.placement import GangPlacer
from berth.planner.holds import LOWEST_PRIORITY
from berth.planner.move import Batch, Move, is_stand_in
from berth.planner.pod_set import bulk
from berth.planner.preemption.candidates import shortfalls_of
from berth.planner.queue.entry import QueueEntry
from berth.planner.rebalance.causes import Cause, Stays
from berth.planner.rebalance.plan import CyclePlan, Task, is_sound
from berth.planner.rebalance.strategies.short_node import MAX_PODS_ON_A_NODE, ShortNode
from berth.planner.scoring import tightest
from berth.planner.unit import SchedulingUnit, entitled, unit_of_gang, unit_of_pod

# The bounds of the search. Work is counted in runs of the filters.
_MAX_WORK = 80
_WORK_PER_MOVE = 12
_MAX_NODES = 24

_MAX_ENTRIES = 1000
_MAX_DOMAINS = 4


class Clearing:
    """A search for the moves that make room for one unit within one set of nodes."""

    def __init__(self, plan: CyclePlan, placer: GangPlacer, node_set: Mask) -> None:
        self._plan = plan
        self._cluster = plan.cluster
        self._placer = placer
        self._node_set = node_set
        self._members = {pod.uid for pod in placer.unit.members}
        self._moves: list[Move] = []
        self._most = min(plan.rules.limits.per_node, MAX_PODS_ON_A_NODE)
        self._has_met_the_limit = False
        resources = {name for shape in placer.shapes for name, _ in shape[0].demand.requests}
        self._requested = {name: plan.cluster.requested[name].copy() for name in resources}
        self._hopeless: set[str] = set()
        self.has_given_up = False
        """Whether the search came to its bound."""
        self.causes: dict[str, Stays] = {}
        """Why pods that were in the way did not move, by UID."""

    def plan(self) -> Batch | None:
        placer, plan = self._placer, self._plan
        with self._searching():
            order = placer.largest_first()
            layout = placer.fill(self._trial, order, self._node_set, placer.tightest, self)
        plan.work += len(layout.placed)
        has_claims = any(pod.claims for pod in layout.placed)  # which a swap would take from them
        placed = layout.placed if has_claims else placer.in_rank_order(layout.placed)
        batch = Batch(self._moves, tuple(placed))
        return batch if layout.is_complete and is_sound(plan, batch, placer) else None

    @property
    def steps(self) -> int:
        return len(self._moves)

    def removable(self) -> list[Gained]:
        return [self._requested.__getitem__]

    def cost(self, since: int) -> tuple[float, ...]:
        return _cost(self._plan, Batch(self._moves[since:]))

    def undo(self, since: int) -> None:
        self._trial.remove(move.stand_in for move in self._moves[since:])
        self._trial.restore(move.pod for move in self._moves[since:])
        del self._moves[since:]

    def make_room(self, pod: Pod, outside: Rejection) -> str | None:
        """Moves pods off one node so that this pod fits there. Returns that node, if any."""
        self._plan.work += 2
        shortfalls, open_nodes = self._shortfalls(pod, outside)
        # There, the nominee's hold would keep out a replacement for as long as the victims stay.
        awaiting = node_matching.named(self._cluster.nodes, self._plan.destinations)
        nodes = list(self._nearest(pod, shortfalls, open_nodes & self._plan.governed & ~awaiting))
        began, is_only = self._plan.work, self._plan.replicas.is_only
        if found := self._try_sets(pod, nodes, lambda pods: not any(map(is_only, pods))):
            return found
        if any(is_only(each) for node in nodes for each in node.pods):
            self._work_limit += self._plan.work - began
            found = self._try_sets(pod, nodes, lambda pods: any(map(is_only, pods)))
        return found

    @contextmanager
    def _searching(self) -> Iterator[None]:
        self._work_limit = self._plan.work + _MAX_WORK
        with self._cluster.trial() as self._trial:
            yield

    def _shortfalls(self, pod: Pod, outside: Rejection) -> tuple[list[Shortfall], Mask]:
        return shortfalls_of(pod, self._cluster, outside)

    def _fits(self, nominee: Pod) -> bool:
        return fits_on(nominee, self._cluster)

    def _try_sets(
        self, pod: Pod, nodes: list[ShortNode], is_wanted: Callable[[Sequence[Pod]], bool]
    ) -> str | None:
        """Tries the wanted sets of victims, the smallest first. Returns the node that it clears."""
        plan = self._plan
        for count in range(1, self._most + 1):
            sets: list[tuple[Pod, ...]] = []
            for node in nodes:
                if plan.work > self._work_limit:
                    self.has_given_up = True
                    break
                sets += node.sufficient_sets(count, is_wanted)
            sets.sort(key=lambda pods: sorted(map(plan.harm, pods), reverse=True))
            for victims in sets:
                if plan.work > self._work_limit:
                    self.has_given_up = True
                    return None
                if moves := self._rehouse(victims, pod):
                    self._make(moves)
                    return victims[0].node_name
        return None

    def _nearest(
        self, pod: Pod, shortfalls: list[Shortfall], open_nodes: Mask
    ) -> Iterator[ShortNode]:
        """Yields the nodes that lack the least, among those whose movable pods could make it up."""
        rows = self._cluster.nodes.in_name_order
        lack = np.zeros(len(open_nodes))
        for shortfall in shortfalls:
            lack += shortfall.excess.clip(0) / float(pod.demand.of(shortfall.resource) or 1)
        rows, found = rows[open_nodes[rows]], 0
        for at, row in enumerate(rows[np.argsort(lack[rows], kind="stable")].tolist()):
            self._plan.work += not at % 4
            if found == _MAX_NODES or self._plan.work > self._work_limit - _MAX_WORK // 2:
                self.has_given_up = True
                return
            node = ShortNode(self._plan, row, shortfalls)
            if self._is_within_reach(node):
                node.keep(self._may_move)
                if self._is_within_reach(node) and node.suffice(node.pods):
                    node.keep_the_likeliest()
                    if node.takes_more_than(self._most):
                        self._note_the_limit(node)
                    else:
                        found += 1
                        yield node

    def _is_within_reach(self, node: ShortNode) -> bool:
        """Whether few enough pods could free enough."""
        if node.may_be_cleared_by(self._most):
            return True
        if not self._has_met_the_limit and node.may_be_cleared_by(len(node.pods)):
            self._note_the_limit(node)
        return False

    def _note_the_limit(self, node: ShortNode) -> None:
        """Gives the cause for the nearest node that takes too many moves."""
        if not self._has_met_the_limit:
            self._has_met_the_limit = True
            is_limited = self._most < MAX_PODS_ON_A_NODE
            cause = Stays(Cause.OVER_LIMIT, "perNode") if is_limited else Stays(Cause.TOO_SMALL)
            self.causes |= {pod.uid: cause for pod in node.pods if self._may_move(pod)}

    def _may_move(self, pod: Pod) -> bool:
        if is_stand_in(pod) or pod.uid in self._members:
            return False  # it is there only in this plan, so it is no cause worth naming
        arbiter = self._plan.context.queue.holds.arbiter
        is_kept = not arbiter.may_be_moved_for(self._placer.unit.entitlement, pod)
        if cause := Stays(Cause.GUARANTEED) if is_kept else self._plan.protection.any_cause(pod):
            self.causes[pod.uid] = cause
        return not cause

    def _rehouse(self, victims: Sequence[Pod], newcomer: Pod) -> list[Move] | None:
        plan, cluster, moves = self._plan, self._cluster, list[Move]()
        if any(pod.uid in self._hopeless for pod in victims):
            return None
        plan.work += 1
        if objection := plan.limits.objection([*(move.pod for move in self._moves), *victims]):
            self.causes |= {pod.uid: objection for pod in victims if pod.uid not in self.causes}
            return None
        nominee, shut = newcomer.on(victims[0].node_name), {m.pod.node_name for m in self._moves}
        with cluster.trial() as trial:
            trial.restore([nominee])
            for pod in sorted(victims, key=lambda each: -bulk(each, cluster)):
                open_nodes = plan.open_to(pod, shut)
                if isinstance(open_nodes, Stays):
                    self.causes[pod.uid] = open_nodes
                    if not moves:
                        self._hopeless.add(pod.uid)
                    return None
                to = tightest(pod, plan.least_harmful(pod, open_nodes), cluster)
                detail = f"makes room for {_subject(self._placer.unit)}"
                moves.append(Move(pod, to, "Defragment", detail))
                moves[-1].apply(trial)
            trial.remove([nominee, *victims])
            return moves if self._fits(nominee) else None

    def _make(self, moves: list[Move]) -> None:
        for move in moves:
            move.apply(self._trial)
        self._trial.remove(move.pod for move in moves)
        self._moves += moves
        self._work_limit += _WORK_PER_MOVE * len(moves)


def defragment(plan: CyclePlan) -> Iterator[Task]:
    """Yields a task for each queue entry that lacks room, in the order of the queue."""
    if plan.rules.defragment_after is None:
        return
    entries = [entry for entry in plan.context.queue.entries.values() if _lacks_room(entry)]
    first = heapq.nsmallest(_MAX_ENTRIES, entries, key=lambda entry: entry.rank)
    for uid in [entry.uids.first()[0] for entry in first]:
        yield Task(uid, partial(_make_room, plan, uid))


def unit_of(plan: CyclePlan, uid: str) -> SchedulingUnit | None:
    """Returns the unit of a pod's entry, unless it no longer waits for room or is promised some."""
    queue, pending = plan.context.queue, plan.context.pending
    entry, gang = queue.entry_of.get(uid), plan.cluster.gangs.by_member.get(uid)
    if entry is None or not _lacks_room(entry):
        return None
    if gang and entry.key == gang.ref:
        unit = unit_of_gang(gang, [pending[each] for each in entry.in_order()])
    else:
        unit = unit_of_pod(pending[uid], gang)
    if any(map(plan.cluster.extender_results.can_refuse, unit.members)):
        return None
    if queue.holds.nominees(unit.members) or unit.need.is_met:
        return None
    if any(pod.uid in plan.imagined for pod in unit.members):
        return None
    return entitled(unit, queue.holds)


def _lacks_room(entry: QueueEntry) -> bool:
    diagnosis = entry.diagnosis
    return bool(
        diagnosis
        and diagnosis.cause.reason == Reason.UNSCHEDULABLE
        and RequeueOn.ROOM in diagnosis.requeue_on
    )


def _make_room(plan: CyclePlan, uid: str) -> None:
    unit = unit_of(plan, uid)
    if unit is None or plan.now - _waits_since(unit) < (plan.rules.defragment_after or 0):
        return
    holds, placer = plan.context.queue.holds, GangPlacer(plan.cluster, unit)
    with holds.seen_by(LOWEST_PRIORITY._replace(owner=unit.owner)):
        clearings = [Clearing(plan, placer, node_set) for node_set in _node_sets(placer)]
        found = [batch for clearing in clearings if (batch := clearing.plan())]
    if found:
        fewest: Batch = min(found, key=partial(_cost, plan))
        if fewest.moves:  # else it fits already, and is about to be tried again
            plan.accept(fewest)
    elif clearings:
        causes = {uid: cause for each in clearings for uid, cause in each.causes.items()}
        problem = "no moves were found that gather its room"
        usable = (eligible_nodes(shape[0], plan.cluster) for shape in placer.shapes)
        if any(each.has_given_up for each in clearings):
            problem += " within the bounds of the search"
        elif not causes and not any((each & plan.governed).any() for each in usable):
            problem = "the nodes that it can use do not follow this policy"
        plan.block(_subject(unit), "Defragment", problem, causes.values())


def _cost(plan: CyclePlan, batch: Batch) -> tuple[int, int]:
    return sum(plan.replicas.is_only(move.pod) for move in batch.moves), len(batch.moves)


def _subject(unit: SchedulingUnit) -> str:
    return str(unit.gang.ref if unit.gang and unit.is_minimum else unit.members[0])


def _waits_since(unit: SchedulingUnit) -> float:
    created = sorted(pod.created for pod in unit.members)
    return seconds_of(created[min(unit.need.size, len(created)) - 1])


def _node_sets(placer: GangPlacer) -> list[Mask]:
    """Returns the domains to try. Moves add no room, so there are none unless enough is free."""
    cluster, unit = placer.cluster, placer.unit
    examples = [shape[0] for shape in placer.shapes]
    for resource, _ in examples[0].demand.requests:
        least = sorted(pod.demand.of(resource) for pod in unit.members)[: unit.need.size]
        if cluster.free(resource).clip(0).sum(where=cluster.nodes.present) < float(sum(least)):
            return []
    if not any(eligible_nodes(pod, cluster).any() for pod in examples):
        return []
    node_sets = placer.domains(cluster.requested.__getitem__)
    free = [cluster.free(k).clip(0) / float(amount) for k, amount in examples[0].demand.charged]
    node_sets.sort(key=lambda node_set: -min(each.sum(where=node_set) for each in free))
    return node_sets[:_MAX_DOMAINS]
