"""Who waits, in the order of their turn, and what the planner says when it tries each."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

from berth.cluster.gangs import STAYING
from berth.model.gangs.membership import GroupRef
from berth.model.pod import Pod
from berth.model.quantity import seconds_of
from berth.model.reasons import Reason
from berth.model.requests import Amounts
from berth.offline.load import LoadedCluster
from berth.offline.outcomes import Outcomes
from berth.overview.gpus import as_asked
from berth.planner.arbiter.order import Urgency, rank
from berth.planner.diagnosis.diagnosis import UNTRIED, Diagnosis, stated
from berth.planner.pod_set import total_requests
from berth.progress import Meter


@dataclass(eq=False, slots=True)
class Waiter:
    """A pod that has no node or no room for its resize, or a gang that is below its minimum."""

    pods: list[Pod]
    group: GroupRef | None
    queue: str
    turn: int = 0
    requests: Amounts = ()
    """What its pods ask for in all."""
    why: Diagnosis = UNTRIED
    message: str = ""
    earliest_start: float | None = None

    @property
    def fits(self) -> bool:
        """Whether the planner has found room for it, whatever its scheduler has done."""
        return self.why.cause.reason is Reason.WOULD_BE_PLACED

    @property
    def resize_on(self) -> str:
        """Its node, if it has one and waits only to grow there."""
        return self.pods[0].node_name if self.pods[0].demand.resize else ""

    @property
    def awaits_room(self) -> bool:
        """Whether room would start it. That takes a scheduler that is at work on it."""
        return not (self.fits or self.resize_on or self.why.unattended)

    @property
    def reason(self) -> Reason:
        return self.why.reason

    @property
    def kind(self) -> str:
        return "PodGroup" if self.group else "Pod"

    @property
    def name(self) -> str:
        return f"{self.group.namespace}/{self.group.name}" if self.group else str(self.pods[0])

    @property
    def since(self) -> float:
        resize = self.pods[0].demand.resize
        return seconds_of((resize and resize.since) or min(pod.created for pod in self.pods))


def waiters(loaded: LoadedCluster) -> list[Waiter]:
    """Returns the waiters in the order in which they would be tried. Gated ones come last."""
    view, cluster = loaded.scheduler.view, loaded.cluster
    unplanned = {uid: pod for uid, (pod, _) in loaded.faults.items() if not pod.node_name}
    found: dict[GroupRef | str, Waiter] = {}
    for pod in sorted({**unplanned, **view.pending}.values(), key=lambda pod: _rank(pod, loaded)):
        gang = cluster.gangs.by_member.get(pod.uid)
        key: GroupRef | str = pod.uid
        if gang and (gang.ref in found or not (gang.is_usable and gang.need(*STAYING).is_met)):
            key = gang.ref
        if key not in found:
            group = key if isinstance(key, GroupRef) else None
            found[key] = Waiter([], group, cluster.quotas.name_of(pod.namespace))
        found[key].pods.append(pod)
    queued = [each for each in found.values() if each.pods[0].uid in view.entry_of]
    others = [each for each in found.values() if each.pods[0].uid not in view.entry_of]
    resized = sorted(loaded.scheduler.deferred_resizes(), key=lambda pod: _rank(pod, loaded))
    resizes = [Waiter([pod], None, cluster.quotas.name_of(pod.namespace)) for pod in resized]
    ordered = [*_by_turn(queued, loaded), *resizes, *others]
    for turn, waiter in enumerate(ordered, 1):
        waiter.turn = turn
        resize = waiter.pods[0].demand.resize
        asked = resize.by if resize else total_requests(waiter.pods, cluster)
        waiter.requests = as_asked(asked, waiter.pods)
    return ordered


def try_each(loaded: LoadedCluster, waiting: Iterable[Waiter], meter: Meter) -> Outcomes:
    """Runs the queue once, and gives each waiter its reason. Those that fit count as placed."""
    outcomes, placed = run_queue(loaded, meter), loaded.cluster.pods
    for waiter in waiting:
        why = outcomes.of_waiter(waiter.pods)
        if why.cause.reason is Reason.WOULD_BE_PLACED:
            nodes = {placed[pod.uid].node_name for pod in waiter.pods if pod.uid in placed}
            why = _fits(waiter.pods[0], nodes)._replace(unattended=why.unattended)
        waiter.why = why
        waiter.message = waiter.why.full_message
    return outcomes


def run_queue(loaded: LoadedCluster, meter: Meter) -> Outcomes:
    outcomes = Outcomes(loaded)

    def tick() -> None:
        meter.count = max(len(outcomes.by_uid) - 1, 0)  # One decision can speak for many pods.
        meter.tick()

    meter.begin("Waiting pods tried", len(loaded.scheduler.view.pending))
    outcomes.settle(tick)
    return outcomes


def folded(waiting: Iterable[Waiter]) -> list[list[Waiter]]:
    """Groups a controller's pods that stand in a row and wait for the same reason."""

    def likeness(waiter: Waiter) -> object:
        pod = waiter.pods[0]
        if waiter.group or not pod.controller:
            return waiter
        cause = waiter.why.unattended if waiter.fits else waiter.message
        return pod.namespace, pod.controller, pod.demand, waiter.reason, cause

    return [list(alike) for _, alike in groupby(waiting, likeness)]


def _rank(pod: Pod, loaded: LoadedCluster) -> tuple[bool, object]:
    if entry := loaded.scheduler.view.entry_of.get(pod.uid):
        return False, entry.uids.rank_of(pod.uid)
    return True, rank(pod, pod.priority, Urgency.USUAL)


def _by_turn(queued: list[Waiter], loaded: LoadedCluster) -> Iterator[Waiter]:
    entry_of = loaded.scheduler.view.entry_of
    firsts = ((each, entry_of[each.pods[0].uid], each.pods[0].uid) for each in queued)
    return loaded.scheduler.in_turn((w, entry, entry.uids.rank_of(uid)) for w, entry, uid in firsts)


def _fits(pod: Pod, nodes: set[str]) -> Diagnosis:
    message = f"It fits on {min(nodes) if len(nodes) == 1 else f'{len(nodes)} nodes'} now."
    # Its scheduler may know more, such as what an extender said or why a Binding failed.
    if (written := pod.scheduled_condition) and written.message:
        message += f" Its scheduler last said: {written.message}"
    return stated(Reason.WOULD_BE_PLACED, message)
