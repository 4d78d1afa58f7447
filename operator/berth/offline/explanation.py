"""`berth explain`: runs the queue up to one pod or gang, and says what the planner sees there."""

import numpy as np

from berth.cluster.gang import STAYING, Gang, Stage
from berth.cluster.state import Cluster
from berth.errors import UserError, did_you_mean, one_line
from berth.filters.rejection import Rejection
from berth.model.pod import Pod
from berth.model.quantity import spelt
from berth.offline.input.document import Json
from berth.offline.scene import Scene
from berth.offline.standings import standings
from berth.planner.claim import claim_of_gang, claim_of_pod
from berth.planner.decisions import Bind, BindMembers, Decision, Fault, Preempt, Wait
from berth.planner.explain.funnel import funnel
from berth.planner.explain.misses import Miss, Misses
from berth.planner.explain.remedies import smallest_remedy
from berth.planner.feasibility import UNSCHEDULABLE, refusal
from berth.planner.gangs.arranger import Arranger
from berth.planner.gangs.search import find_layout
from berth.planner.gangs.verdicts import not_ready

_MISSES_SHOWN = 5
_MISSES_TRIED = 25


def explain_pod(scene: Scene, namespace: str, name: str) -> Json:
    pod, cluster = scene.pods.by_name.get((namespace, name)), scene.cluster
    if pod is None:
        raise _unknown("pod", namespace, name, list(scene.pods.by_name))
    told: Json = {"subject": f"pod {pod}", "policies": _policies(pod, cluster)}
    if pod.finished or (pod.terminating and not pod.node_name):
        return told | {"state": "Finished", "summary": "It has ended or is being deleted."}
    if pod.node_name:
        return (
            told
            | {"state": "Placed", "node": pod.node_name}
            | standings(cluster.pods[pod.uid], cluster)
        )
    if pod.gated:
        return told | {"state": "Waiting", "summary": "It waits for its scheduling gates to go."}
    decision, ahead = _decision_about(scene, {pod.uid})
    told["placedAhead"] = ahead
    if isinstance(decision, Bind | BindMembers):
        placed = cluster.pods[pod.uid]
        return (
            told | {"state": "WouldBePlaced", "node": placed.node_name} | standings(placed, cluster)
        )
    gang = cluster.gangs.by_member.get(pod.uid)
    if gang and (gang.group is None or gang.group.problem or not gang.need(*STAYING).is_met):
        return told | _waiting_gang(scene, gang, decision)
    claim = claim_of_pod(pod, gang)
    scene.scheduler.holds.enforce(claim.claimant(borrows=False))
    outside = None
    if gang and gang.group and gang.group.required and gang.count(*STAYING):
        arranger = Arranger(cluster, claim)
        outside = arranger.outside(arranger.regions.around(gang.at(*STAYING)[0].node_name))
    return told | _obstacles(pod, cluster, outside, suggests=outside is None) | _verdict(decision)


def explain_group(scene: Scene, namespace: str, name: str) -> Json:
    gangs = scene.cluster.gangs.by_ref
    refs = [ref for ref in gangs if (ref.namespace, ref.name) == (namespace, name)]
    if not refs:
        raise _unknown("PodGroup", namespace, name, [(ref.namespace, ref.name) for ref in gangs])
    gang = gangs[max(refs, key=lambda ref: gangs[ref].size)]
    told: Json = {
        "subject": str(gang.ref),
        "policies": _policies(gang.eldest, scene.cluster) if gang.size else [],
    }
    was_whole, decision = (
        bool(gang.group and not gang.group.problem and gang.need(*STAYING).is_met),
        None,
    )
    if not was_whole:
        decision, told["placedAhead"] = _decision_about(scene, set(gang.members[Stage.PENDING]))
    if was_whole or isinstance(decision, BindMembers):
        members = {str(pod): pod.node_name for pod in sorted(gang.at(*STAYING), key=str)}
        summary = f"Its minimum is met, with {len(members)} member(s) on nodes."
        return told | {
            "state": "Placed" if was_whole else "WouldBePlaced",
            "summary": summary,
            "members": members,
        }
    return told | _waiting_gang(scene, gang, decision)


def _decision_about(scene: Scene, uids: set[str]) -> tuple[Decision | None, int]:
    """Also returns how many pods are placed before it."""
    scene.scheduler.rebalancer.stop()
    ahead = 0
    while uids and (decision := scene.scheduler.decide(scene.now)):
        if isinstance(decision, Fault):
            raise UserError(f"cannot plan {decision.pod}: {one_line(decision.error)}")
        wait = decision.wait if isinstance(decision, Preempt) else decision
        binds = [decision] if isinstance(decision, Bind) else getattr(decision, "binds", [])
        about = wait.news_to if isinstance(wait, Wait) else [bind.pod for bind in binds]
        if any(pod.uid in uids for pod in about):
            return decision, ahead
        ahead += len(binds)
    return None, ahead


def _verdict(decision: Decision | None) -> Json:
    wait = decision.wait if isinstance(decision, Preempt) else decision
    if not isinstance(wait, Wait):
        return {"state": "Waiting"}
    message, _, preemption = wait.verdict.message.partition(" preemption: ")
    told = {"state": "Waiting", "reason": wait.verdict.reason, "message": message}
    if isinstance(decision, Preempt) and decision.plan.evictions:
        victims = ", ".join(f"{pod} on {pod.node_name}" for pod, _ in decision.plan.evictions)
        return told | {"preemption": f"It would evict {victims}."}
    if "Waiting for pods to leave" in message:
        return told | {"preemption": "Room is held for it, and pods are leaving."}
    if wait.verdict.reason != UNSCHEDULABLE:
        return told
    return told | {
        "preemption": f"It does not help: {preemption or 'no pod has a lower priority.'}"
    }


def _waiting_gang(scene: Scene, gang: Gang, decision: Decision | None) -> Json:
    cluster, told = scene.cluster, _verdict(decision)
    members = [
        pod
        for pod in sorted(gang.at(Stage.PENDING), key=lambda p: (-p.priority, p.created, p.name))
        if not pod.gated
    ]
    if told.get("reason") != UNSCHEDULABLE:
        missing = not_ready(gang, members)
        return told | {
            "summary": told.get("message") or (missing.message if missing else "It was not tried.")
        }
    claim = claim_of_gang(gang, members)
    scene.scheduler.holds.enforce(claim.claimant(borrows=False))
    arranger = Arranger(cluster, claim)
    layout = find_layout(arranger, arranger.tightest)
    told["summary"] = told["message"].partition(". For the next")[0].rstrip(".") + "."
    if not layout.left_out:
        return told
    blocker = layout.left_out[0][0]
    with cluster.trial() as trial:
        trial.restore(layout.placed)
        outside = arranger.outside(layout.region) if arranger.regions.required else None
        found = _obstacles(blocker, cluster, outside, suggests=False)
    told |= found | {
        "summary": f"{told['summary']} {blocker} blocks it. {found['summary']}",
        "blockingMember": str(blocker),
    }
    fitting = gang.count(*STAYING, Stage.SUCCEEDED) + len(layout.placed)
    with_fewer = claim._replace(need=claim.need._replace(members=len(layout.placed)))
    if layout.placed and Arranger(cluster, with_fewer).confirmed(layout.placed):
        change = {
            "action": "lowerMinMember",
            "words": f"lower minMember to {fitting}",
            "minMember": fitting,
        }
        told["suggestion"] = {"changes": [change]}
    return told


def _obstacles(pod: Pod, cluster: Cluster, outside: Rejection | None, *, suggests: bool) -> Json:
    if refused := refusal(pod, cluster):
        return {"summary": refused.message}
    misses = Misses(pod, cluster, outside)
    nearest = misses.nearest(_MISSES_TRIED)
    eligible = int(np.count_nonzero(misses.eligible))
    told: Json = {
        "summary": _summary(nearest, eligible, len(cluster.nodes)),
        "nodes": len(cluster.nodes),
        "eligible": eligible,
        "funnel": [stage._asdict() for stage in funnel(pod, cluster, outside)],
        "nearestMisses": [
            {
                "node": m.node,
                "short": {k: spelt(k, v) for k, v in m.short},
                "causes": list(m.causes),
                "words": m.lack,
            }
            for m in nearest[: min(_MISSES_SHOWN, eligible or _MISSES_SHOWN)]
        ],
    }
    if suggests and (remedy := smallest_remedy(pod, cluster, nearest)) and remedy.changes:
        changes = [{"action": c.action, "words": c.words, **c.details} for c in remedy.changes]
        told["suggestion"] = {"node": remedy.node, "changes": changes}
    return told


def _summary(nearest: list[Miss], eligible: int, nodes: int) -> str:
    first = nearest[0]
    if not eligible:
        return f"None of the {nodes} node(s) is eligible. The nearest, {first.node}, {first.lack}."
    count = f"{eligible} of {nodes} node(s) {'is' if eligible == 1 else 'are'} eligible"
    if not first.lack:
        return f"{count}, and {first.node} fits it now."
    if 1 < eligible <= len(nearest) and all(each.lack == first.lack for each in nearest[:eligible]):
        return f"{count}, and each {first.lack}."
    return f"{count}. The nearest, {first.node}, {first.lack}."


def _policies(pod: Pod, cluster: Cluster) -> list[str]:
    """The one that scores it comes first."""
    return [each.name for each in cluster.policies.selecting(pod.identity)]


def _unknown(kind: str, namespace: str, name: str, known: list[tuple[str, str]]) -> UserError:
    elsewhere = [f"-n {space}" for space, each in known if each == name]
    here = [each for space, each in known if space == namespace]
    guess = f"; did you mean {elsewhere[0]}?" if elsewhere else did_you_mean(name, here[:10_000])
    return UserError(f"there is no {kind} {name!r} in namespace {namespace}{guess}")
