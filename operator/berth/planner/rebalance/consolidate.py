"""Empties nearly idle nodes."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from berth.cluster.arrays import Mask, Vector
from berth.cluster.state import Cluster
from berth.model.pod import Pod
from berth.model.quantity import PODS
from berth.model.tenure import Tenure
from berth.planner.gangs.shapes import bulk
from berth.planner.placement import tightest
from berth.planner.rebalance.draft import Draft, by_harm
from berth.planner.rebalance.move import Batch, Move
from berth.planner.rebalance.protection import COOLING_DOWN
from berth.planner.rebalance.task import Task

# One pass over this many placed pods takes about as long as one run of the filters.
_PODS_PER_WORK = 20_000
_STAYS = "nearly idle, but cannot be emptied"


def consolidate(draft: Draft) -> Iterator[Task]:
    """The nodes with the fewest pods first."""
    if not draft.rules.idle_below:
        return
    cluster = draft.cluster
    tenants, rows = _tenants(cluster), cluster.nodes.in_name_order
    rows = rows[(draft.around.pressure.idle() & draft.governed & (tenants > 0))[rows]]
    names = [
        cluster.rows.names[row] for row in rows[np.argsort(tenants[rows], kind="stable")].tolist()
    ]
    for name in names:
        yield Task(name, partial(_empty, draft, name))


def _empty(draft: Draft, name: str) -> None:
    cluster = draft.cluster
    if not draft.governs(name):
        return
    row = cluster.rows.by_name[name]
    pods = [pod for pod in cluster.pods_on(name) if _is_tenant(pod) and not cluster.is_leaving(pod)]
    is_awaited = cluster.held[PODS][row] > 0 or name in draft.destinations
    if not pods or is_awaited or not draft.around.pressure.idle()[row]:
        return
    causes = [draft.protection.any_cause(pod) for pod in pods]
    if lasting := [cause for cause in causes if cause not in ("", COOLING_DOWN)]:
        draft.block(name, "Consolidate", _STAYS, lasting)
        return
    moves = _moves(draft, name, pods)
    if isinstance(moves, str):
        draft.block(name, "Consolidate", _STAYS, [moves])
        return
    draft.emptying.add(name)
    for move in sorted(moves, key=lambda each: by_harm(each.pod)):
        is_held_back = draft.protection.any_cause(move.pod) or draft.quota.objection([move.pod])
        # Its destination may have counted on a move that has to wait.
        if not is_held_back and draft.may_go(move.pod, move.to):
            draft.accept(Batch([move]))


def _moves(draft: Draft, name: str, pods: list[Pod]) -> list[Move] | str:
    """For all the pods, whatever the limits."""
    cluster, moves = draft.cluster, []
    draft.work += len(cluster.pods) // _PODS_PER_WORK
    # Always toward more pods, so that two idle nodes never trade theirs.
    fuller: Mask = _tenants(cluster) >= np.where(draft.around.pressure.idle(), len(pods), 1)
    with cluster.trial() as trial:
        for pod in sorted(pods, key=lambda each: -bulk(each, cluster)):
            open_nodes = draft.open_to(pod)
            if isinstance(open_nodes, str):
                return open_nodes
            if not (open_nodes & fuller).any():
                return "that fit only on an emptier node"
            moves.append(Move(pod, tightest(pod, open_nodes & fuller, cluster), "Consolidate"))
            moves[-1].apply(trial)
        trial.remove(pods)
        if _would_be_refilled(draft, name):
            return "whose room other moves would fill again"
    return moves


def _would_be_refilled(draft: Draft, name: str) -> bool:
    cluster = draft.cluster
    homeless = filter(None, (cluster.pods.get(pod.uid) for pod in draft.homeless))
    return any(draft.may_go(pod, name) for pod in homeless if draft.governs(pod.node_name))


def _is_tenant(pod: Pod) -> bool:
    return pod.tenure <= Tenure.SERVICE and not pod.deletion_due


def _tenants(cluster: Cluster) -> Vector:
    table = cluster.table
    slots = np.flatnonzero(table.occupied)
    counts = np.bincount(
        table.rows[slots], table.by_standing.map(_is_tenant, slots), len(cluster.rows)
    )
    return counts.astype(np.float64, copy=False)
