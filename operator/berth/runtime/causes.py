"""What a victim's event and DisruptionTarget condition say."""

from functools import partial

from berth.kube.events import MOVED, PREEMPTED, RELEASED
from berth.model.pod import Pod
from berth.planner.decisions import Evict, Rebalance
from berth.runtime.eviction_gate import Cause


def cause_of(plan: Evict) -> Cause:
    if plan.nominees:
        note = partial(_preempted, plan)
        return Cause(PREEMPTED, "PreemptionByScheduler", note, plan.nominees[0].scheduler_name)
    released = f"Deleted {plan.purpose}: it stayed below its minimum for too long"
    name = plan.evictions[0].pod.scheduler_name
    return Cause(RELEASED, "ReleaseByScheduler", lambda _: released, name)


def cause_of_moves(decision: Rebalance) -> Cause:
    notes = {
        pod.uid: f"Moving from {pod.node_name} to {to}: {reason}, by policy {decision.policy}"
        for pod, to, reason in decision.moves
    }
    return Cause(MOVED, "", lambda pod: notes[pod.uid], decision.moves[0].pod.scheduler_name)


def _preempted(plan: Evict, victim: Pod) -> str:
    """Names from another namespace are not for the victim's owner to read, so it gets the UID."""
    pod, group = plan.nominees[0], plan.group
    name, uid = (group.ref.name, group.uid) if group else (pod.name, pod.uid)
    who = name if pod.namespace == victim.namespace else uid
    return f"Preempted by {'PodGroup' if group else 'pod'} {who} on node {victim.node_name}"
