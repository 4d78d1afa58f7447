"""What is, before what would be: who leads, which pods nobody has tried, and what was not read.

The planner says what would happen to a pod. That misleads if no scheduler is going to do it, or if
the planner has not seen all that the operator does.
"""

from collections.abc import Iterator, Sequence

from berth.errors import did_you_mean
from berth.model import kinds
from berth.model.kinds import Kind
from berth.model.pod import RESOURCE_CLAIM, VOLUME_CLAIM, Pod
from berth.model.reasons import Reason
from berth.model.schemas.base import GROUP
from berth.offline.input.document import Json
from berth.offline.input.inventory import Inventory
from berth.planner.diagnosis.causes import Stated
from berth.planner.diagnosis.diagnosis import Diagnosis, stated

_USUAL_NAME, _KUBE_SCHEDULER = "berth", "default-scheduler"
_KINDS_BY_CLAIM = {
    VOLUME_CLAIM: (kinds.CLAIMS, kinds.VOLUMES, kinds.STORAGE_CLASSES),
    RESOURCE_CLAIM: (kinds.RESOURCE_CLAIMS, kinds.RESOURCE_SLICES, kinds.DEVICE_CLASSES),
}
# These can only keep a pod waiting, so a pod that fits without them may still not fit.
_RESTRICTING = kinds.QUEUES, kinds.POLICIES, kinds.NAMESPACES


class Situation:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory, self._read = inventory, inventory.cluster_read
        self._leaders = self._read.leaders if self._read else None
        self._served = sorted(k for k, each in (self._leaders or {}).items() if each.is_live)
        self.has_leader = None if self._leaders is None else bool(self._served)
        self.unread = list(self._read.unread) if self._read else []
        """The resources that could not be listed. The inventory has warnings on them."""

    @property
    def leader(self) -> str:
        """One sentence on whether Berth has a leader. It is empty if no cluster was read."""
        if self._read is None:
            return ""
        if self._leaders is None:
            return (
                "Whether Berth has a leader could not be read:"
                f" that takes the right to get the Lease kube-system/{GROUP}."
            )
        if self._served:
            return f"Berth has a leader, which serves {', '.join(self._served)}."
        return self._no_leader(max(self._leaders, key=self._last_renewed, default=""))

    def as_json(self) -> Json:
        if self._read is None:
            return {}
        leader = {"exists": self.has_leader, "serves": self._served, "message": self.leader}
        return {"leader": leader, "unread": self.unread}

    def could_not_read(self, *wanted: Kind) -> list[str]:
        return [str(each) for each in wanted if str(each) in self.unread]

    def doubting(self, pod: Pod, why: Diagnosis) -> Diagnosis:
        """Replaces an outcome that may only be due to objects that could not be read."""
        if not self.unread or not (unread := self.could_not_read(*self._decisive(pod, why))):
            return why
        what = ", ".join(unread)
        if pod.group and why.reason is Reason.POD_GROUP_NOT_FOUND:
            what = str(pod.group)
        said = pod.scheduled_condition
        last = f" Its scheduler last said: {said.message or said.reason}" if said else ""
        return stated(Reason.COULD_NOT_READ, f"{what} could not be read.{last}")

    def first(self, pods: Sequence[Pod], why: Diagnosis) -> Diagnosis:
        """Puts in front of a waiter's cause that no scheduler is at work on it, if that is so."""
        stored = list(filter(None, map(self._as_stored, pods)))
        fits = why.reason is Reason.WOULD_BE_PLACED
        return why._replace(unattended=self.unattended(stored, would_be_placed=fits))

    def unattended(self, stored: Sequence[Pod], *, would_be_placed: bool) -> Stated | None:
        """Takes a waiter's pods as the API server has them."""
        pods = [pod for pod in stored if not pod.gated]
        if not pods:
            return None
        name = pods[0].scheduler_name
        if not any(map(_was_tried, pods)) and self._is_from_a_cluster(pods[0]):
            text = f"No scheduler has tried it. {self._who_serves(name)}"
            return Stated(Reason.NOT_TRIED, text.rstrip())
        if self._leaders is None or name in self._served:
            return None
        # A Berth that runs without the Lease may be at work, but it would bind a pod that fits.
        is_down = name in self._leaders or (name == _USUAL_NAME and would_be_placed)
        return Stated(Reason.NO_LEADER, self._who_serves(name)) if is_down else None

    def of_another_scheduler(self, pod: Pod) -> Pod | None:
        """Returns the pod as it is stored, if it is in a cluster where no Berth would take it."""
        stored = self._as_stored(pod)
        is_served = stored and stored.scheduler_name in (self._leaders or [_USUAL_NAME])
        return stored if stored and not is_served and self._is_from_a_cluster(stored) else None

    def said_otherwise(self, pods: Sequence[Pod], why: Diagnosis) -> str:
        """Returns the waiter's condition if its scheduler has come to another end than we have.

        It may know more, such as an extender's answer, a failed write, or that it backs off.
        """
        for pod in filter(None, map(self._as_stored, pods)):
            if (said := pod.scheduled_condition) and _was_tried(pod):
                is_same = said.reason == why._replace(unattended=None).reason and (
                    not why.nominated or any(each.nominated_node for each in pods)
                )
                is_told = why.cause.reason is Reason.COULD_NOT_READ
                return "" if is_same or is_told else said.message or said.reason
        return ""

    def on_scheduler_name(self, pod: Pod) -> str:
        """A manifest is planned whatever its schedulerName, which would hide a misspelt one."""
        known = [_USUAL_NAME, _KUBE_SCHEDULER, *(self._leaders or ())]
        if pod.scheduler_name in known or self._as_stored(pod):
            return ""
        guess = did_you_mean(pod.scheduler_name, known) or "."
        return f"It is planned as if Berth served its schedulerName, {pod.scheduler_name}{guess}"

    def _decisive(self, pod: Pod, why: Diagnosis) -> Iterator[Kind]:
        said = pod.scheduled_condition
        if why.reason is Reason.WOULD_BE_PLACED:
            yield from _RESTRICTING if said and _was_tried(pod) else ()
            if pod.wants_gang:
                yield from (kinds.JOBS, kinds.STATEFUL_SETS)
        elif why.reason is Reason.POD_GROUP_NOT_FOUND and pod.group:
            yield kinds.POD_GROUPS_BY_API_GROUP[pod.group.api_group]
        elif why.reason is Reason.WAITING_FOR_WORKLOAD:
            yield from (kinds.JOBS, kinds.STATEFUL_SETS, *kinds.FRAMEWORKS.values())
        elif why.reason in (Reason.UNSCHEDULABLE, Reason.WAITING_FOR_CLAIM):
            for kind in dict.fromkeys(claim.kind for claim in pod.claims):
                yield from _KINDS_BY_CLAIM.get(kind, ())

    def _as_stored(self, pod: Pod) -> Pod | None:
        """The planner's copy has lost its schedulerName. A manifest may also lie over the pod."""
        name = pod.namespace, pod.name
        stored = self._inventory.stored_pods.get(name)
        is_changed = name in self._inventory.entries[kinds.PODS]
        return stored if stored and stored.uid == pod.uid and not is_changed else None

    def _is_from_a_cluster(self, pod: Pod) -> bool:
        """A file that was written by hand may have a pod's UID and leave its conditions out."""
        is_usual = pod.scheduler_name in (_USUAL_NAME, _KUBE_SCHEDULER)
        return bool(self._read or pod.resource_version) or not is_usual

    def _who_serves(self, name: str) -> str:
        if name in self._served:
            return self.leader
        if name in (self._leaders or ()):
            return self._no_leader(name)
        if name == _USUAL_NAME and not self._served:
            return self.leader
        known = {*(self._leaders or [_USUAL_NAME]), _KUBE_SCHEDULER} - {name}
        unserved = "" if self._leaders is None else ", which Berth does not serve"
        guess = did_you_mean(name, sorted(known)) or "."
        return f"Its schedulerName is {name}{unserved}{guess} {self.leader}".rstrip()

    def _no_leader(self, name: str) -> str:
        lead = f"Berth has no leader{f' for {name}' * bool(self._served)}"
        if not self._leaders:
            return f"{lead}: none has taken the Lease, unless it runs with --no-leader-elect."
        if renewed := self._last_renewed(name):
            return f"{lead}: its Lease was last renewed at {renewed}."
        return f"{lead}: the last one has stopped."

    def _last_renewed(self, name: str) -> str:
        return self._leaders[name].last_renewed if self._leaders else ""


def _was_tried(pod: Pod) -> bool:
    """The API server itself marks a gated pod, and leaves the mark when the gates go."""
    said = pod.scheduled_condition
    return bool(pod.node_name) or (said is not None and said.reason != Reason.SCHEDULING_GATED)
