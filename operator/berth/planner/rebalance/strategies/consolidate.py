"""Empties nearly idle nodes."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby
from operator import itemgetter

import numpy as np

from berth.cluster import node_matching
from berth.cluster.indexes.rows import Mask, Vector
from berth.cluster.state import Cluster
from berth.model.pod import Lifetime, Pod
from berth.model.quantity import PODS
from berth.planner.move import Batch, Move
from berth.planner.pod_set import bulk
from berth.planner.rebalance.causes import Cause, Stays, outlasts_cooldown
from berth.planner.rebalance.plan import CyclePlan, Task
from berth.planner.rebalance.soft_rules import harmless, least_harmful
from berth.planner.scoring import tightest

# One pass over this many placed pods takes about as long as one run of the filters.
_PODS_PER_WORK = 20_000
_STAYS = "nearly idle, but cannot be emptied"


def consolidate(plan: CyclePlan) -> Iterator[Task | None]:
    """Yields a task for each nearly idle node, those with the fewest pods first."""
    if not plan.rules.idle_below:
        return
    cluster, utilization = plan.cluster, plan.context.utilization
    movable_pods, rows = _movable_pods(cluster), cluster.nodes.in_name_order
    rows = rows[(utilization.nearly_idle() & plan.governed & (movable_pods > 0))[rows]]
    rows = rows[np.lexsort((movable_pods[rows], utilization.kept()[rows]))]
    counted = [(movable_pods[row], cluster.rows.names[row]) for row in rows.tolist()]
    for _, equals in groupby(counted, itemgetter(0)):
        # Of two nodes that could take each other's pods, the one with an only replica stays.
        last = []
        for _, name in equals:
            if any(_is_movable(p) and plan.replicas.is_only(p) for p in cluster.pods_on(name)):
                last.append(name)
                yield None
            else:
                yield Task(name, partial(_empty, plan, name))
        yield from (Task(name, partial(_empty, plan, name)) for name in last)


def _empty(plan: CyclePlan, name: str) -> None:
    cluster = plan.cluster
    if not plan.governs(name):
        return
    row = cluster.rows.by_name[name]
    pods = [
        pod for pod in cluster.pods_on(name) if _is_movable(pod) and not cluster.is_leaving(pod)
    ]
    is_awaited = cluster.held[PODS][row] > 0 or name in plan.destinations
    if not pods or is_awaited or not plan.context.utilization.nearly_idle()[row]:
        return
    if cluster.nodes.by_name[name].scale_down_disabled:
        plan.block(name, "Consolidate", "nearly idle, but annotated against scale-down", [])
        return
    causes = [plan.protection.any_cause(pod) for pod in pods]
    if lasting := [cause for cause in causes if cause and outlasts_cooldown(cause)]:
        plan.block(name, "Consolidate", _STAYS, lasting)
        return
    for owner_uid in {pod.owner_uid for pod in pods}:
        if set(plan.replicas.nodes_of(owner_uid)) == {name}:
            plan.together[owner_uid] = name
    moves = _moves(plan, name, pods)
    if isinstance(moves, Stays):
        plan.block(name, "Consolidate", _STAYS, [moves])
    else:
        plan.emptying.add(name)
        _start_emptying(plan, name, moves)


def _start_emptying(plan: CyclePlan, name: str, moves: list[Move]) -> None:
    """Accepts as many of the moves as may start now."""
    waiting, detail = [], _fullness(plan, name)
    for move in sorted(moves, key=lambda each: plan.harm(each.pod)):
        is_harmless = partial(_is_harmless, plan, move)
        if stays := plan.protection.any_cause(move.pod) or plan.limits.objection([move.pod]):
            waiting.append(stays)
        # Its destination may have counted on a move that has to wait.
        elif plan.may_go(move.pod, move.to) and is_harmless():
            plan.accept(Batch([move._replace(detail=detail)], is_worthwhile=is_harmless))
    if len(waiting) == len(moves):
        plan.block(name, "Consolidate", "nearly idle, and waits to be emptied", waiting)


def _moves(plan: CyclePlan, name: str, pods: list[Pod]) -> list[Move] | Stays:
    """Returns a move for each pod, whatever the limits, or why the node cannot be emptied."""
    cluster, utilization, moves = plan.cluster, plan.context.utilization, []
    plan.work += len(cluster.pods) // _PODS_PER_WORK
    # Moves always go toward more pods, so that two idle nodes never trade theirs.
    fuller: Mask = _movable_pods(cluster) >= np.where(utilization.idle(), len(pods), 1)
    fuller |= utilization.kept()
    with cluster.trial() as trial:
        for pod in sorted(pods, key=lambda each: -bulk(each, cluster)):
            open_nodes = plan.open_to(pod)
            if isinstance(open_nodes, Stays):
                return open_nodes
            if not (open_nodes & fuller).any():
                return Stays(Cause.ONLY_EMPTIER_NODES)
            changes = plan.changes(pod)
            nodes = harmless(changes, open_nodes & fuller, may_gather=_was_together(plan, pod))
            if isinstance(nodes, Stays):
                return nodes
            changes += plan.soft_rules.soft_taints(pod)
            to = tightest(pod, least_harmful(changes, nodes), cluster)
            moves.append(Move(pod, to, "Consolidate"))
            moves[-1].apply(trial)
        trial.remove(pods)
        if _would_be_refilled(plan, name):
            return Stays(Cause.REFILLED)
    return moves


def _is_harmless(plan: CyclePlan, move: Move) -> bool:
    pod, node = move.pod, node_matching.named(plan.cluster.nodes, [move.to])
    found = harmless(plan.changes(pod), node, may_gather=_was_together(plan, pod))
    return not isinstance(found, Stays)


def _was_together(plan: CyclePlan, pod: Pod) -> bool:
    """Whether the workload ran on this node alone, so that it loses nothing on another one."""
    return plan.together.get(pod.owner_uid) == pod.node_name


def _would_be_refilled(plan: CyclePlan, name: str) -> bool:
    placed = ((plan.cluster.pods.get(pod.uid), wants) for pod, wants in plan.unplaceable)
    return any(
        wants(pod, name)
        for pod, wants in placed
        if pod and not pod.deletion_due and plan.governs(pod.node_name)
    )


def _fullness(plan: CyclePlan, name: str) -> str:
    cluster, figures = plan.cluster, []
    row = cluster.rows.by_name[name]
    for resource, percent in plan.rules.idle_below:
        if size := cluster.nodes.allocatable[resource][row]:
            share = 100 * cluster.requested[resource][row] // size
            figures.append(f"{resource} {share:.0f}%, below {percent}%")
    return "; ".join(figures)


def _is_movable(pod: Pod) -> bool:
    return pod.lifetime < Lifetime.DAEMON and not pod.deletion_due


def _movable_pods(cluster: Cluster) -> Vector:
    table = cluster.table
    slots = np.flatnonzero(table.occupied)
    counts = np.bincount(
        table.rows[slots], table.by_eviction_class.map(_is_movable, slots), len(cluster.rows)
    )
    return counts.astype(np.float64, copy=False)
