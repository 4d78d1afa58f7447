"""Defragments for a Deferred resize: moves other pods off its node, so that it can grow there."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from berth.cluster.indexes.rows import Mask
from berth.cluster.node_matching import named
from berth.filters.rejection import Rejection, Shortfall
from berth.model.pod import Pod, is_same_resize
from berth.model.quantity import CPU, MEMORY, seconds_of
from berth.planner.gangs.placement import GangPlacer
from berth.planner.move import Batch, Move
from berth.planner.preemption.for_resize import as_granted, growth_of, short_for, shortfalls_for
from berth.planner.quota.limits import limit_to_resize
from berth.planner.rebalance.plan import CyclePlan, Task, is_sound
from berth.planner.rebalance.strategies.defragment import Clearing
from berth.planner.unit import entitled, unit_of_pod


class _ClearingInPlace(Clearing):
    """Only resources count, since the pod has its node."""

    def moves_for(self, pod: Pod) -> list[Move]:
        self._members.add(pod.uid)
        with self._searching():
            self.make_room(self._placer.unit.members[0], Rejection(~self._node_set, ""))
        return self._moves

    def _shortfalls(self, pod: Pod, outside: Rejection) -> tuple[list[Shortfall], Mask]:
        return shortfalls_for(pod, self._cluster), ~outside.nodes

    def _fits(self, nominee: Pod) -> bool:
        return not short_for(nominee, self._cluster)


def defragment_for_resizes(plan: CyclePlan) -> Iterator[Task]:
    if (wait := plan.rules.defragment_after) is None:
        return
    cluster, sizes = plan.cluster, plan.cluster.nodes.allocatable
    is_short = np.any([cluster.requested[k] > sizes[k] for k in (CPU, MEMORY)], axis=0)
    names = sorted(cluster.rows.names[row] for row in np.flatnonzero(is_short & plan.governed))
    pods = (pod for name in cluster.pacer.paced(names) for pod in cluster.pods_on(name))
    due = [
        p for p in pods if p.demand.resize and plan.now - seconds_of(p.demand.resize.since) >= wait
    ]
    for pod in sorted(due, key=lambda each: -each.priority):
        if pod.scheduler_name in plan.context.names:
            yield Task(pod.uid, partial(_make_room, plan, pod))


def _make_room(plan: CyclePlan, pod: Pod) -> None:
    cluster, growth = plan.cluster, growth_of(pod)

    def still_waits() -> bool:
        return pod.uid not in cluster.evicting and is_same_resize(pod, cluster.pods.get(pod.uid))

    node = cluster.nodes.by_name.get(pod.node_name)
    if not (node and node.is_reachable and node.preempts_for_resizes and still_waits()):
        return
    with cluster.trial() as trial:
        trial.restore([as_granted(pod)])
        trial.remove(filter(cluster.is_leaving, cluster.pods_on(pod.node_name)))
        unit = entitled(unit_of_pod(growth, None), plan.context.queue.holds)
        if not short_for(growth, cluster) or limit_to_resize(unit, cluster):
            return
        placer = GangPlacer(cluster, unit)
        clearing = _ClearingInPlace(plan, placer, named(cluster.nodes, [pod.node_name]))
        moves = [move._replace(detail=_detail(move, pod)) for move in clearing.moves_for(pod)]
    if moves and is_sound(plan, batch := Batch(moves, is_worthwhile=still_waits), None):
        plan.accept(batch)
    else:
        problem = "no moves were found that make room for its resize"
        plan.block(str(pod), "Defragment", problem, clearing.causes.values())


def _detail(move: Move, resized: Pod) -> str:
    is_own = move.pod.namespace == resized.namespace
    return "makes room for the resize of " + (str(resized) if is_own else "another namespace's pod")
