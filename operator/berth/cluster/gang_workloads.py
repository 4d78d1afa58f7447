"""The workloads that may be gangs, and the way from a pod up to each of its owners among them."""

from collections.abc import Hashable

from msgspec import structs

from berth.model.devices.claims import ClaimKey, ClaimSpec
from berth.model.frameworks import table
from berth.model.gangs.membership import GroupRef, group_of_workload
from berth.model.gangs.workload import Workload, group_of_controller, place_of
from berth.model.pod import Pod

_Index = dict[Hashable, dict[GroupRef, Workload]]


class GangWorkloads:
    """Jobs, StatefulSets and the frameworks' workloads, each of which may come after its pods."""

    def __init__(self) -> None:
        self.workloads: dict[GroupRef, Workload] = {}
        """Every workload, by its kind and name, which is the PodGroup that most would get."""
        self.workloads_by_uid: dict[str, Workload] = {}
        self.children: _Index = {}
        """The Jobs and StatefulSets that frameworks have made, by their pods' gang."""
        self._wrapped: _Index = {}
        """The frameworks' workloads, by the UID of their own controller."""
        self.claim_templates: dict[ClaimKey, ClaimSpec] = {}
        self._naming: _Index = {}
        self.pods_by_source: dict[GroupRef, dict[str, Pod]] = {}
        """Pods as observed, by the foreign PodGroup that they name and by their workload's."""

    def set_workload(self, ref: GroupRef, workload: Workload | None) -> None:
        if old := self.workloads.pop(ref, None):
            self.workloads_by_uid.pop(old.uid, None)
            for index, key in self._indexes_of(old):
                del index[key][ref]
                if not index[key]:
                    del index[key]
        if workload:
            self.workloads[ref] = workload
            if workload.uid:
                self.workloads_by_uid[workload.uid] = workload
            for index, key in self._indexes_of(workload):
                index.setdefault(key, {})[ref] = workload

    def _indexes_of(self, workload: Workload) -> list[tuple[_Index, Hashable]]:
        keys = (
            (self._naming, workload.names_group),
            (self.children, workload.place and workload.place.gang),
            (self._wrapped, workload.framework and workload.owner and workload.owner.uid),
        )
        return [(index, key) for index, key in keys if key]

    def parent_of(self, pod: Pod) -> Workload | None:
        """Returns the framework's workload that has made the pod, or its Job or StatefulSet."""
        found = self.workloads.get(place.parent) if (place := place_of(pod)) else None
        is_direct = found and pod.controller and pod.controller.kind == found.kind
        return None if found and is_direct and found.uid not in (pod.owner_uid, "") else found

    def unseen_above(self, pod: Pod) -> str:
        """Names the framework's workload above the pod that has not been seen, if there is one."""
        if (place := place_of(pod)) is None:
            return ""
        if (parent := self.parent_of(pod)) is None:
            return f"{place.framework.kind} {pod.namespace}/{place.name}"
        if (owner := parent.owner) and _is_wrapped(parent) and not self._wrapper_of(parent):
            return f"{owner.kind} {pod.namespace}/{owner.name}"
        return ""

    def wrapped_by(self, wrapper: Workload | None) -> list[GroupRef]:
        """Returns the JobSet of a TrainJob, or the RayClusters of a RayJob or RayService."""
        refs = self._wrapped.get(wrapper.uid, ()) if wrapper else ()
        return [ref for ref in refs if wrapper and ref.namespace == wrapper.namespace]

    def with_wrapper(self, workload: Workload) -> Workload:
        """Returns a framework's workload with the annotations of the object above it."""
        if (top := self._wrapper_of(workload)) is None:
            return workload
        return structs.replace(
            workload,
            is_annotated=workload.is_annotated or top.is_annotated,
            opts_out=workload.opts_out or top.opts_out,
            makes_pods=workload.makes_pods and top.makes_pods,
            required=tuple(dict.fromkeys(top.required + workload.required)),
            preferred=tuple(dict.fromkeys(top.preferred + workload.preferred)),
            problem=workload.problem or top.problem,
        )

    def job_of(self, pod: Pod) -> Workload | None:
        """Returns what is suspended or restarts as one with the pod: its top job, or its group."""
        if (parent := self.parent_of(pod)) is None:
            return self.workload_of(pod)
        if not parent.is_one_gang and (place := place_of(pod)):
            return structs.replace(parent, group_index=place.copy) if place.copy else None
        return self._wrapper_of(parent) or parent

    def restarts_its_group(self, pod: Pod) -> bool:
        """Whether a framework deletes other pods if this one is evicted."""
        parent, place = self.parent_of(pod), place_of(pod)
        if parent is None or place is None:
            return False
        if place.framework.group_label:
            return parent.at_once > 1 and (parent.restarts_whole or place.role == table.LEADER)
        if job := self.workload_of(pod):
            return parent.at_once > 1 and job.retries_left < 1
        return table.RAY_HOSTS_REPLICA in pod.identity.labels

    def will_come_back(self, lost: Pod) -> bool:
        """Whether a framework is to make a successor for the pod, in the same gang."""
        parent, place = self.parent_of(lost), place_of(lost)
        if parent is None or place is None or not self.with_wrapper(parent).makes_pods:
            return False
        if not place.framework.group_label:
            return True
        # The PodGroups that a LeaderWorkerSet makes itself are named after the revision.
        leaders = self._leaders_of(parent)
        is_outdated = leaders and leaders.place and leaders.place.attempt != place.attempt
        return self.has_group(parent, place.copy) and (lost.group == place.gang or not is_outdated)

    def has_group(self, whole: Workload, index: str) -> bool:
        """Its leaders' StatefulSet also has the groups that a rollout adds for a while."""
        groups = leaders.at_once if (leaders := self._leaders_of(whole)) else whole.groups
        return index.isdecimal() and int(index) < groups

    def _leaders_of(self, whole: Workload) -> Workload | None:
        ref = group_of_workload(whole.namespace, table.STATEFUL_SET[1], whole.name)
        return self.workloads.get(ref)

    def _wrapper_of(self, workload: Workload) -> Workload | None:
        if workload.owner is None or not _is_wrapped(workload):
            return None
        top = self.workloads_by_uid.get(workload.owner.uid)
        # Anyone can write an owner reference with a UID from another namespace.
        return top if top and top.framework and top.namespace == workload.namespace else None

    def workload_of(self, pod: Pod) -> Workload | None:
        """Returns the pod's Job or StatefulSet, but not a later one of the same name."""
        ref = group_of_controller(pod)
        workload = self.workloads.get(ref) if ref else None
        return workload if workload and workload.uid in (pod.owner_uid, "") else None

    def pods_of(self, job: Workload) -> list[Pod]:
        found = self.pods_by_source.get(job.ref, {}).values()
        if job.framework:
            below = (self.pods_by_source.get(ref, {}).values() for ref in self.wrapped_by(job))
            return [pod for pods in (found, *below) for pod in pods if self.parent_of(pod)]
        return [pod for pod in found if job.uid in (pod.owner_uid, "")]


def _is_wrapped(workload: Workload) -> bool:
    owner = workload.owner
    above = table.BY_KIND.get((owner.api_version, owner.kind)) if owner else None
    return above is not None and above.wraps is workload.framework
