"""Gathers scattered room for a pod or gang that waits."""

import heapq
from collections.abc import Iterator
from functools import partial

from berth.cluster.arrays import Mask
from berth.filters.rejection import Obstacle
from berth.model.instants import seconds_of
from berth.planner.claim import Claim, claim_of_gang, claim_of_pod
from berth.planner.feasibility import UNSCHEDULABLE, admitting
from berth.planner.gangs.arranger import Arranger
from berth.planner.gangs.capacity import Capacity
from berth.planner.holds import EVERY_HOLD_BINDS
from berth.planner.queue import Line
from berth.planner.rebalance.clearing import Clearing
from berth.planner.rebalance.draft import Draft
from berth.planner.rebalance.move import Batch
from berth.planner.rebalance.task import Task

_MOST_LINES = 1000
_MOST_DOMAINS = 4


def defragment(draft: Draft) -> Iterator[Task]:
    """In the order of the queue."""
    if draft.rules.defragment_after is None:
        return
    lines = [line for line in draft.around.waiting.queue.lines.values() if _lacks_room(line)]
    first = heapq.nsmallest(_MOST_LINES, lines, key=lambda line: line.uids.first()[1])
    for uid in [line.uids.first()[0] for line in first]:
        yield Task(uid, partial(_make_room, draft, uid))


def claim_of(draft: Draft, uid: str) -> Claim | None:
    """That of a pod's line, unless it no longer waits for room or is already promised some."""
    waiting, pending = draft.around.waiting, draft.around.pending
    line, gang = waiting.queue.line_of.get(uid), draft.cluster.gangs.by_member.get(uid)
    if line is None or not _lacks_room(line):
        return None
    if gang and line.key == gang.ref:
        claim = claim_of_gang(gang, [pending[each] for each in line.in_order()])
    else:
        claim = claim_of_pod(pending[uid], gang)
    if any(map(draft.cluster.opinions.can_refuse, claim.members)):
        return None
    return None if waiting.holds.nominees(claim.members) or claim.need.is_met else claim


def _lacks_room(line: Line) -> bool:
    verdict = line.verdict
    return bool(verdict and verdict.reason == UNSCHEDULABLE and Obstacle.ROOM in verdict.obstacles)


def _make_room(draft: Draft, uid: str) -> None:
    claim = claim_of(draft, uid)
    if claim is None or draft.now - _waits_since(claim) < (draft.rules.defragment_after or 0):
        return
    holds, arranger = draft.around.waiting.holds, Arranger(draft.cluster, claim)
    holds.enforce(EVERY_HOLD_BINDS._replace(owner=claim.claimant(borrows=False).owner))
    clearings = [Clearing(draft, arranger, region) for region in _regions(arranger)]
    found = [batch for clearing in clearings if (batch := clearing.plan())]
    holds.enforce(EVERY_HOLD_BINDS)
    if found:
        fewest: Batch = min(found, key=lambda batch: len(batch.moves))
        if fewest.moves:  # else it fits already, and is about to be tried again
            draft.accept(fewest)
    elif clearings:
        subject = claim.gang.ref if claim.gang and claim.is_minimum else claim.members[0]
        causes = clearings[0].causes.values()
        draft.block(str(subject), "Defragment", "no moves were found that gather its room", causes)


def _waits_since(claim: Claim) -> float:
    created = sorted(pod.created for pod in claim.members)
    return seconds_of(created[min(claim.need.size, len(created)) - 1])


def _regions(arranger: Arranger) -> list[Mask]:
    """Moves make no room, so there are none unless the free room adds up to enough."""
    cluster, claim = arranger.cluster, arranger.claim
    examples = [shape[0] for shape in arranger.shapes]
    for resource, _ in examples[0].demand.requests:
        least = sorted(pod.demand.of(resource) for pod in claim.members)[: claim.need.size]
        if cluster.free(resource).clip(0).sum(where=cluster.nodes.present) < float(sum(least)):
            return []
    if not any(admitting(pod, cluster).any() for pod in examples):
        return []
    if_empty = Capacity(cluster, arranger.shapes, cluster.requested.__getitem__)
    regions = list(arranger.regions.sufficing_domains(if_empty))
    free = [cluster.free(k).clip(0) / float(amount) for k, amount in examples[0].demand.requests]
    regions.sort(key=lambda region: -min(each.sum(where=region) for each in free))
    return regions[:_MOST_DOMAINS]
