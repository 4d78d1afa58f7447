"""Runs the queue up to one pod or gang, and says what the planner sees there."""

from collections.abc import Iterator

import numpy as np

from berth.cluster.gangs import STAYING, Gang, Stage
from berth.cluster.indexes.rows import Mask
from berth.cluster.scarcity import scarce_resources
from berth.cluster.state import Cluster
from berth.errors import UserError, did_you_mean
from berth.filters.rejection import Rejection
from berth.model.pod import Pod
from berth.model.quantity import format_quantity
from berth.model.reasons import Reason
from berth.offline.explain.breakdown import funnel, score_breakdown
from berth.offline.explain.remedies import smallest_remedy
from berth.offline.input.document import Json
from berth.offline.load import LoadedCluster
from berth.offline.outcomes import Outcomes
from berth.planner.decisions import Bind, BindMembers, Decision, Fault, Preempt, binds_of, wait_of
from berth.planner.diagnosis.causes import Miss
from berth.planner.diagnosis.diagnosis import Diagnosis
from berth.planner.feasibility import Misses, prefilter
from berth.planner.gangs.messages import not_ready
from berth.planner.gangs.placement import GangPlacer, find_layout
from berth.planner.holds import ABOVE_ALL
from berth.planner.unit import SchedulingUnit, unit_of_gang, unit_of_pod

_MISSES_SHOWN = 5
_MISSES_TRIED = 25


def explain_pod(loaded: LoadedCluster, namespace: str, name: str) -> Json:
    pod, cluster = loaded.pods.by_name.get((namespace, name)), loaded.cluster
    if pod is None and (refusal := loaded.pods.refused.get((namespace, name))):
        summary = f"{refusal.capitalize()[0]}{refusal[1:]}."
        return {
            "subject": f"pod {namespace}/{name}",
            "policies": [],
            "state": "Refused",
            "summary": summary,
        }
    if pod is None:
        raise unknown_subject("pod", namespace, name, list(loaded.pods.by_name))
    answer: Json = {"subject": f"pod {pod}", "policies": policies_of(pod, cluster)}
    if pod.finished or (pod.terminating and not pod.node_name):
        return answer | {"state": "Finished", "summary": "It has ended or is being deleted."}
    if pod.node_name and pod.uid not in loaded.faults:
        loaded.scheduler.tidy(loaded.now)  # which counts the devices that its requests may take
        with loaded.scheduler.seen_by(ABOVE_ALL):
            scores = score_breakdown(cluster.pods[pod.uid], cluster)
        return answer | {"state": "Placed", "node": pod.node_name} | scores
    decision = None
    if not pod.gated and pod.uid not in loaded.faults:
        decision, answer["placedAhead"] = _decision_about(loaded, {pod.uid})
    return answer | tried_pod(loaded, pod, decision)


def tried_pod(loaded: LoadedCluster, pod: Pod, decision: Decision | None) -> Json:
    """Explains an unbound pod, with the queue run up to the decision about it."""
    if pod.uid in loaded.faults:
        return {"state": "Unknown", "summary": "Planning it ends in an error."}
    if pod.gated:
        return {"state": "Waiting", "summary": "It waits for its scheduling gates to go."}
    cluster = loaded.cluster
    pod = loaded.scheduler.view.pending.get(pod.uid, pod)  # which has what its claims ask for
    gang = cluster.gangs.by_member.get(pod.uid)
    unit = loaded.scheduler.entitled(unit_of_pod(pod, gang))
    if isinstance(decision, Bind | BindMembers):
        placed, requester = cluster.pods[pod.uid], unit.requester(may_backfill=True)
        with loaded.scheduler.seen_by(requester._replace(owner=pod.group or pod.uid, ceiling=None)):
            scores = score_breakdown(placed, cluster)
        return {"state": "WouldBePlaced", "node": placed.node_name} | scores
    if gang and is_below_minimum(gang):
        return waiting_gang(loaded, gang, decision)
    if (why := _diagnosis(decision)) and why.reason == Reason.QUOTA_EXCEEDED:
        return {"summary": why.cause.words(True)} | _waiting(decision)
    outside = None
    if gang and gang.group and gang.group.required and gang.count(*STAYING):
        placer = GangPlacer(cluster, unit)
        outside = placer.outside(placer.topology.domain_of(gang.at(*STAYING)[0].node_name))
    with loaded.scheduler.seen_by(unit.requester(may_backfill=False)._replace(ceiling=None)):
        why_not = _why_not(pod, cluster, outside, suggests=outside is None)
    return why_not | _waiting(decision)


def explain_group(loaded: LoadedCluster, namespace: str, name: str) -> Json:
    loaded.scheduler.tidy(loaded.now)  # which sorts the members into runs
    gangs = loaded.cluster.gangs.by_ref
    refs = [ref for ref in gangs if (ref.namespace, ref.name) == (namespace, name)]
    if not refs:
        raise unknown_subject(
            "PodGroup", namespace, name, [(ref.namespace, ref.name) for ref in gangs]
        )
    gang = gangs[max(refs, key=lambda ref: gangs[ref].size)]
    answer: Json = {
        "subject": str(gang.ref),
        "policies": policies_of(gang.eldest, loaded.cluster) if gang.size else [],
    }
    was_whole, decision = not is_below_minimum(gang), None
    if not was_whole:
        decision, answer["placedAhead"] = _decision_about(loaded, set(gang.members[Stage.PENDING]))
    if was_whole or isinstance(decision, BindMembers):
        members = {str(pod): pod.node_name for pod in sorted(gang.at(*STAYING), key=str)}
        summary = f"Its minimum is met, with {len(members)} member(s) on nodes."
        return answer | {
            "state": "Placed" if was_whole else "WouldBePlaced",
            "summary": summary,
            "members": members,
        }
    return answer | waiting_gang(loaded, gang, decision)


def _decision_about(loaded: LoadedCluster, uids: set[str]) -> tuple[Decision | None, int]:
    decision, _, ahead = next(decisions_about(loaded, uids), (None, None, 0))
    return decision, ahead


def decisions_about(
    loaded: LoadedCluster, uids: set[str]
) -> Iterator[tuple[Decision, set[str], int]]:
    """Runs the queue until each of these pods has had a decision.

    Yields each such decision, those that it is about, and how many others were placed before.
    """
    loaded.scheduler.stop_rebalancing()
    left, ahead = set(uids), 0
    decisions = Outcomes(loaded).run_queue(loaded.now)
    while left and (decision := next(decisions, None)):
        if isinstance(decision, Fault) and decision.pod and decision.pod.uid in left:
            raise decision.error
        wait, binds = wait_of(decision), binds_of(decision)
        pods = [bind.pod for bind in binds]
        if wait and not wait.releases:  # after a release it is tried again
            pods = [wait.pod, *wait.pods_to_update]
        if about := left.intersection(pod.uid for pod in pods):
            left -= about
            yield decision, about, ahead
        else:
            ahead += len(binds)


def is_below_minimum(gang: Gang) -> bool:
    return not gang.is_usable or not gang.need(*STAYING).is_met


def _diagnosis(decision: Decision | None) -> Diagnosis | None:
    wait = wait_of(decision)
    return wait.diagnosis if wait else None


def _waiting(decision: Decision | None) -> Json:
    why = _diagnosis(decision)
    if why is None:
        return {"state": "Waiting"}
    message = why._replace(preemption=None).full_message  # preemption has a field of its own here
    answer = {"state": "Waiting", "reason": why.reason, "message": message}
    if isinstance(decision, Preempt) and decision.plan.evictions:
        victims = ", ".join(f"{pod} on {pod.node_name}" for pod, *_ in decision.plan.evictions)
        return answer | {"preemption": f"It would evict {victims}."}
    if why.nominated:
        return answer | {"preemption": "Room is held for it, and pods are leaving."}
    if why.reason != Reason.UNSCHEDULABLE:
        return answer
    cause = why.preemption.words(True) if why.preemption else "no pod has a lower priority."
    return answer | {"preemption": f"It does not help: {cause}"}


def waiting_gang(loaded: LoadedCluster, gang: Gang, decision: Decision | None) -> Json:
    why, answer = _diagnosis(decision), _waiting(decision)
    members = [
        pod
        for pod in sorted(gang.at(Stage.PENDING), key=lambda p: (-p.priority, p.created, p.name))
        if not pod.gated
    ]
    if why is None or why.reason != Reason.UNSCHEDULABLE:
        missing = not_ready(gang, members, loaded.cluster.gangs)
        untried = missing.message if missing else "It was not tried."
        return answer | {"summary": answer.get("message", untried)}
    answer["summary"] = str(why.gang or answer["message"]).rstrip(".") + "."
    if why.gang and why.behind and not why.nominated:
        answer["summary"] += f" {why.behind.words(True)}"
    unit = loaded.scheduler.entitled(unit_of_gang(gang, members))
    with loaded.scheduler.seen_by(
        unit.requester(may_backfill=False)._replace(ceiling=None)
    ) as cluster:
        return _with_blocking_member(answer, gang, unit, cluster)


def _with_blocking_member(answer: Json, gang: Gang, unit: SchedulingUnit, cluster: Cluster) -> Json:
    """Adds the first member that does not fit, and a lower minimum if that would do."""
    placer = GangPlacer(cluster, unit)
    layout = find_layout(placer, placer.tightest)
    if not layout.left_out:
        return answer
    blocker = layout.left_out[0][0]
    with cluster.trial() as trial:
        trial.restore(layout.placed)
        outside = placer.outside(layout.node_set) if placer.topology.required else None
        found = _why_not(blocker, cluster, outside, suggests=False)
    answer |= found | {
        "summary": f"{answer['summary']} {blocker} blocks it. {found['summary']}",
        "blockingMember": str(blocker),
    }
    fitting = gang.count(*STAYING) + gang.succeeded + len(layout.placed)
    with_fewer = unit.with_members(unit.members, unit.need._replace(members=len(layout.placed)))
    # The minimum of a workload's gang is its number of pods, which it needs all of.
    if (
        not gang.adopted
        and layout.placed
        and GangPlacer(cluster, with_fewer).confirmed(layout.placed)
    ):
        change = {
            "action": "lowerMinMember",
            "words": f"lower minMember to {fitting}",
            "minMember": fitting,
        }
        answer["suggestion"] = {"changes": [change]}
    return answer


def _why_not(pod: Pod, cluster: Cluster, outside: Rejection | None, *, suggests: bool) -> Json:
    if refused := prefilter(pod, cluster):
        return {"summary": refused.message}
    misses = Misses(pod, cluster, outside)
    scarce, having = _scarce_resource(pod, cluster)
    nearest = misses.nearest(_MISSES_TRIED)
    eligible = int(np.count_nonzero(misses.eligible))
    suited = int(np.count_nonzero(misses.eligible & having))
    nodes = int(np.count_nonzero(having))
    stages = funnel(pod, cluster, outside)
    summary = _summary(nearest, suited, f"{nodes} node(s){f' with {scarce}' * bool(scarce)}")
    details = [each for stage in stages for each in stage.details] if nearest[0].lack else []
    answer: Json = {
        "summary": " ".join([summary, *details]),
        "nodes": len(cluster.nodes),
        "eligible": eligible,
        "funnel": [{"reasons": each.reasons, "remaining": each.remaining} for each in stages],
        "nearestMisses": [
            {
                "node": m.node,
                "short": {k: format_quantity(k, v) for k, v in m.short},
                "causes": list(m.causes),
                "words": m.lack,
            }
            for m in nearest[: min(_MISSES_SHOWN, suited or nodes)]
        ],
    }
    if suggests and (remedy := smallest_remedy(pod, cluster, nearest)) and remedy.changes:
        changes = [{"action": c.action, "words": c.words, **c.details} for c in remedy.changes]
        answer["suggestion"] = {"node": remedy.node, "changes": changes}
    return answer


def _scarce_resource(pod: Pod, cluster: Cluster) -> tuple[str, Mask]:
    """Returns the pod's resources and devices that only some nodes have, and those nodes."""
    everywhere = having = cluster.nodes.present
    scarce = []
    for name, has in scarce_resources(pod, cluster).items():
        if not has[everywhere].all():
            scarce.append(name)
            having = having & has
    return (" and ".join(scarce), having) if having.any() else ("", everywhere)


def _summary(nearest: list[Miss], eligible: int, nodes: str) -> str:
    first = nearest[0]
    if not eligible:
        return f"None of the {nodes} is eligible. The nearest, {first.node}, {first.lack}."
    count = f"{eligible} of {nodes} {'is' if eligible == 1 else 'are'} eligible"
    if not first.lack:
        return f"{count}, and {first.node} fits it now."
    if 1 < eligible <= len(nearest) and all(each.lack == first.lack for each in nearest[:eligible]):
        return f"{count}, and each {first.lack}."
    return f"{count}. The nearest, {first.node}, {first.lack}."


def policies_of(pod: Pod, cluster: Cluster) -> list[str]:
    """Returns the names of the policies that select the pod, first the one that scores it."""
    return [each.name for each in cluster.policies.selecting(pod.identity)]


def unknown_subject(
    kind: str, namespace: str, name: str, known: list[tuple[str, str]]
) -> UserError:
    elsewhere = [f"-n {space}" for space, each in known if each == name]
    here = [each for space, each in known if space == namespace]
    guess = f"; did you mean {elsewhere[0]}?" if elsewhere else did_you_mean(name, here[:10_000])
    return UserError(f"there is no {kind} {name!r} in namespace {namespace}{guess}")
