"""What victims are told. They read no name from another namespace, nor that of a Queue."""

from collections.abc import Callable
from typing import NamedTuple

from berth.kube.events import MOVED, PREEMPTED, RELEASED, EventType
from berth.model.pod import Pod
from berth.planner.decisions import Evict, Eviction, Rebalance
from berth.planner.move import Move

_BELOW_MINIMUM = "stayed below its minimum for too long"


class Explanation(NamedTuple):
    """What a victim's event and DisruptionTarget condition say."""

    event: EventType
    note: str
    scheduler_name: str
    note_for_owners: str = ""
    """What a moved pod's workload is told, since the pod's own events go with it."""

    @property
    def condition_reason(self) -> str:
        """For DisruptionTarget. The Eviction API sets its own."""
        return "PreemptionByScheduler" if self.event is PREEMPTED else "ReleaseByScheduler"


Explain = Callable[[Eviction], Explanation]


def explainer(decision: Evict | Rebalance) -> Explain:
    if isinstance(decision, Rebalance):
        moves = {move.pod.uid: _moved(decision, move) for move in decision.moves}
        return lambda eviction: moves[eviction.pod.uid]
    if nodes := {pod.node_name for pod in decision.nominees}:
        return lambda eviction: _made_room(decision, eviction, nodes)
    note = f"Deleted {decision.purpose}: it {_BELOW_MINIMUM}"
    return lambda eviction: Explanation(RELEASED, note, eviction.pod.scheduler_name)


def _moved(decision: Rebalance, move: Move) -> Explanation:
    (pod, to, reason, detail), nominees = move, decision.plan.nominees
    if nominees and nominees[0].namespace != pod.namespace:
        detail = f"makes room for {_waiter(decision.plan, pod)}"
    way, by = f"from {pod.node_name} to {to}: {reason}", f"by policy {decision.policy}"
    for_owners = f"Moving pod {pod.name} {way} ({detail}), {by}"
    return Explanation(MOVED, f"Moving {way}, {by}", pod.scheduler_name, for_owners)


def _made_room(plan: Evict, eviction: Eviction, nodes: set[str]) -> Explanation:
    victim, by = eviction.pod, plan.nominees[0].scheduler_name
    # A victim may also go for a limit, or with its gang, from a node that the waiter will not use.
    who = _waiter(plan, victim) + f" on node {victim.node_name}" * (victim.node_name in nodes)
    if eviction.reclaimed_by:
        return Explanation(PREEMPTED, f"Reclaimed for {who}", by)
    if victim.group in plan.stranded:
        return Explanation(RELEASED, f"Released for {who}: its gang {_BELOW_MINIMUM}", by)
    return Explanation(PREEMPTED, f"Preempted by {who}", by)


def _waiter(plan: Evict, victim: Pod) -> str:
    pod = plan.nominees[0]
    kind, name = ("PodGroup", plan.group.ref.name) if plan.group else ("pod", pod.name)
    return f"{kind} {name}" if pod.namespace == victim.namespace else f"another namespace's {kind}"
