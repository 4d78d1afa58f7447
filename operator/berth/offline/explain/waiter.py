"""Words the planner's outcome for a pod or a gang that has no nodes, and adds what would help."""

from collections.abc import Sequence

import numpy as np

from berth.cluster.gangs import STAYING, Gang
from berth.cluster.indexes.rows import Mask
from berth.model.pod import Pod
from berth.model.reasons import Reason
from berth.offline.explain.breakdown import score_breakdown
from berth.offline.explain.nodes import NodeAccount
from berth.offline.explain.remedies import smallest_remedy
from berth.offline.input.document import Json
from berth.offline.outcomes import Decided, Outcomes
from berth.planner.decisions import Preempt
from berth.planner.diagnosis.causes import NoNodeFits
from berth.planner.diagnosis.diagnosis import Diagnosis, GangFit
from berth.planner.diagnosis.shortages import HeldFor
from berth.planner.feasibility import prefilter
from berth.planner.gangs.placement import GangPlacer
from berth.planner.holds import Requester
from berth.planner.in_the_way import large_enough
from berth.planner.unit import SchedulingUnit, unit_of_gang, unit_of_pod

_WAITING_FOR_ROOM = Reason.UNSCHEDULABLE, Reason.QUOTA_EXCEEDED


def explain_waiter(outcomes: Outcomes, pods: Sequence[Pod], gang: Gang | None) -> Json:
    """Takes one pod, or with `gang` the members without nodes of one that is below its minimum."""
    why = outcomes.of_waiter(pods)
    decided = next((outcomes.decided[p.uid] for p in pods if p.uid in outcomes.decided), None)
    if why.cause.reason is Reason.WOULD_BE_PLACED:
        answer = _would_be_placed(outcomes, pods, gang, is_attended=why.unattended is None)
    elif any(pod.uid in outcomes.loaded.faults for pod in pods):
        return {"state": "Unknown", "summary": "Planning it ends in an error."}
    else:
        answer = _waits(outcomes, why, pods, gang, decided)
    if why.unattended:
        answer |= {"state": "Waiting", "reason": why.reason, "message": why.full_message}
        answer |= {"summary": why.after_what_is(answer["summary"]), "wouldBe": why.cause.reason}
    if said := outcomes.situation.said_otherwise(pods, why):
        answer["lastSaid"] = said
    return answer | ({"placedAhead": decided.ahead} if decided else {})


def state_of(why: Diagnosis) -> str:
    return "Finished" if why.reason is Reason.JOB_FAILED else "Waiting"


def of_diagnosis(why: Diagnosis) -> Json:
    headline = why._replace(unattended=None).headline
    return {
        "state": state_of(why),
        "summary": f"{headline.rstrip('.')}.",
        "reason": why.reason,
        "message": why._replace(preemption=None).full_message,  # That has a field of its own.
        "inTheWay": [each._asdict() for each in why.in_the_way],
    }


def members_of(pods: Sequence[Pod]) -> dict[str, str]:
    return {str(pod): pod.node_name for pod in sorted(pods, key=str)}


def _would_be_placed(
    outcomes: Outcomes, pods: Sequence[Pod], gang: Gang | None, *, is_attended: bool
) -> Json:
    scheduler, cluster = outcomes.loaded.scheduler, outcomes.loaded.cluster
    if gang:
        members = members_of(gang.at(*STAYING))
        summary = f"Its minimum would be met, with {len(members)} member(s) on nodes."
        return {
            "state": "WouldBePlaced",
            "summary": summary,
            "members": members if is_attended else {},
        }
    placed = cluster.pods[pods[0].uid]
    if not is_attended:
        return {"summary": f"It would be placed on {placed.node_name}."}
    with outcomes.as_at(outcomes.decided[placed.uid]):
        with cluster.trial() as trial:
            trial.remove([placed])
            unit = scheduler.entitled(unit_of_pod(pods[0], cluster.gangs.by_member.get(placed.uid)))
        requester = Requester(unit.entitlement, placed.group or placed.uid, may_backfill=True)
        with scheduler.seen_by(requester):
            scores = score_breakdown(placed, cluster)
    return {"state": "WouldBePlaced", "node": placed.node_name} | scores


def _waits(
    outcomes: Outcomes,
    why: Diagnosis,
    pods: Sequence[Pod],
    gang: Gang | None,
    decided: Decided | None,
) -> Json:
    answer = of_diagnosis(why)
    if why.cause.reason is Reason.SCHEDULING_GATED:
        return answer | {"summary": "It waits for its scheduling gates to go."}
    if decided is None:
        return answer
    if preemption := _preemption(why, decided):
        answer["preemption"] = preemption
    pod = why.gang.next_member.pod if why.gang else pods[0]
    if not isinstance(why.cause, NoNodeFits) or prefilter(pod, outcomes.loaded.cluster):
        return answer
    with outcomes.as_at(decided):
        if gang and why.gang:
            found = _next_member(outcomes, why.gang, gang, [p for p in pods if not p.gated])
        else:
            found = _single_pod(outcomes, pod, is_nominated=bool(why.nominated))
    if isinstance(why.behind, HeldFor) and not why.nominated:
        found.pop("suggestion", None)  # It asks for no more than is free.
    return answer | found | {"summary": " ".join([*why.first_sentences, found["summary"]])}


def _preemption(why: Diagnosis, decided: Decided) -> str:
    decision = decided.decision
    if isinstance(decision, Preempt) and (evictions := decision.plan.evictions):
        return f"It would evict {', '.join(f'{e.pod} on {e.pod.node_name}' for e in evictions)}."
    if why.nominated:
        return "Room is held for it, and pods are leaving."
    if why.cause.reason not in (Reason.UNSCHEDULABLE, Reason.RESIZE_DEFERRED):
        return ""
    if why.preemption:
        return f"It does not help: {why.preemption.words(True)}"
    if why.standing:
        return f"It does not help: there is no pod that it may displace. {why.standing.words(True)}"
    return "It does not help: no pod has a lower priority."


def _single_pod(outcomes: Outcomes, pod: Pod, *, is_nominated: bool) -> Json:
    scheduler, cluster = outcomes.loaded.scheduler, outcomes.loaded.cluster
    gang = cluster.gangs.by_member.get(pod.uid)
    unit = scheduler.entitled(unit_of_pod(pod, gang))
    is_settled = gang and gang.count(*STAYING)
    outside = GangPlacer(cluster, unit).outside_for(pod) if is_settled else None
    account = NodeAccount(scheduler, _requester(unit), pod, outside)
    answer = {"summary": account.summary} | account.as_json()
    if outside is None:
        # A nominee has its victims already.
        contested = cluster.nodes.present if is_nominated else _contested(outcomes, pod)
        with scheduler.seen_by(_requester(unit)):
            remedy = smallest_remedy(pod, cluster, account.nearest, contested)
        if remedy and remedy.changes:
            changes = [{"action": c.action, "words": c.words, **c.details} for c in remedy.changes]
            answer["suggestion"] = {"node": remedy.node, "changes": changes}
    return answer


def _contested(outcomes: Outcomes, pod: Pod) -> Mask:
    """Returns the nodes on which room that comes free may go to a waiter whose turn is earlier."""
    cluster, entry_of = outcomes.loaded.cluster, outcomes.loaded.scheduler.view.entry_of
    own, queue_of = entry_of.get(pod.uid), cluster.quotas.name_of
    rivals = {
        (each.node_rules, each.demand): each
        for entry in {*entry_of.values()}
        if entry.diagnosis and entry.diagnosis.cause.reason in _WAITING_FOR_ROOM
        # Removing a pod changes its Queue's share, and with it the order of the Queues.
        if queue_of(entry.namespace) != queue_of(pod.namespace)
        or (own and entry.rank < own.uids.rank_of(pod.uid))
        for each, _ in entry.shapes(cluster)
    }
    nodes = np.zeros(len(cluster.rows), np.bool_)
    for each in rivals.values():
        nodes |= large_enough(each, cluster, beside_pods=False)
    return nodes


def _next_member(outcomes: Outcomes, fit: GangFit, gang: Gang, members: Sequence[Pod]) -> Json:
    """Explains the first member that does not fit, and adds a lower minimum if that would do."""
    scheduler, cluster = outcomes.loaded.scheduler, outcomes.loaded.cluster
    pod, placed = fit.next_member.pod, fit.next_member.placed
    unit = scheduler.entitled(unit_of_gang(gang, members))
    account = NodeAccount(scheduler, _requester(unit), pod, fit.next_member.outside, placed)
    answer = account.as_json() | {
        "summary": f"The next member is {pod}. {account.summary}",
        "blockingMember": str(pod),
    }
    with_fewer = unit.with_members(unit.members, unit.need._replace(members=len(placed)))
    with scheduler.seen_by(_requester(unit)):
        # The minimum of a workload's gang is its number of pods, which it needs all of.
        if not gang.adopted and placed and GangPlacer(cluster, with_fewer).confirmed(placed):
            count = gang.count(*STAYING) + gang.succeeded + len(placed)
            words = f"lower minMember to {count}"
            change = {"action": "lowerMinMember", "words": words, "minMember": count}
            answer["suggestion"] = {"changes": [change]}
    return answer


def _requester(unit: SchedulingUnit) -> Requester:
    return unit.requester(may_backfill=False)._replace(ceiling=None)
