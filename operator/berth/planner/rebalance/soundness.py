"""Checks a batch as a whole, against the cluster as it is now."""

from berth.planner.gangs.arranger import Arranger
from berth.planner.rebalance.draft import Draft
from berth.planner.rebalance.move import Batch, Move
from berth.planner.rebalance.protection import COOLING_DOWN


def is_sound(draft: Draft, batch: Batch, arranger: Arranger | None) -> bool:
    """`arranger` is that of the batch's nominees."""
    cluster = draft.cluster
    with cluster.trial() as trial:
        for move in batch.moves:
            if not _is_possible(draft, move):
                return False
            move.apply(trial)
        trial.remove(move.pod for move in batch.moves)
        return arranger is None or arranger.confirmed(batch.nominees) is not None


def _is_possible(draft: Draft, move: Move) -> bool:
    cluster = draft.cluster
    pod = cluster.pods.get(move.pod.uid)
    if pod is None or not pod.counts_like(move.pod) or move.to not in cluster.nodes.by_name:
        return False
    if not draft.governs(pod.node_name) or draft.protection.any_cause(pod) not in (
        "",
        COOLING_DOWN,
    ):
        return False
    return draft.may_go(pod, move.to)
