"""Gives each pod what its workload or its PodGroup says about it: a gang, a deadline, a priority.

Those can be seen after the pod, or change. So the pods are kept as they were observed.
"""

from collections.abc import Collection, Hashable, Iterator
from typing import Any

from msgspec import structs

from berth.cluster.state import Cluster
from berth.model.frameworks.table import Scope
from berth.model.gangs.membership import GANG, KUBERNETES, VOLCANO, GroupRef
from berth.model.gangs.topology import Topology
from berth.model.gangs.workload import (
    Place,
    Workload,
    group_of_controller,
    group_of_job_in_set,
    place_of,
)
from berth.model.pod import Pod
from berth.planner.gangs.founders import Founders
from berth.planner.gangs.unseen_owners import UnseenOwners


class Adoption:
    """Completes pods as they are observed, and says which must be completed anew."""

    def __init__(self, cluster: Cluster, names: Collection[str]) -> None:
        self._cluster = cluster
        self._gangs = cluster.gangs
        self._names = names
        self._observed: dict[str, Pod] = {}
        self._by_source = cluster.gangs.pods_by_source
        self._outdated: dict[str, None] = {}
        self._unseen = UnseenOwners(cluster.timers, self._outdated_pod)
        self._founders = Founders(self.source_changed)
        self.has_seen_all = False
        """Set where no workload can come later, as in a snapshot."""

    def observe(self, uid: str, pod: Pod | None) -> Pod | None:
        old, sources = self._observed.pop(uid, None), self._sources(pod) if pod else []
        if pod and sources:
            self._observed[uid] = pod
            for ref in sources:
                self._by_source.setdefault(ref, {})[uid] = pod
        for ref in set(self._sources(old)).difference(sources) if old else ():
            del self._by_source[ref][uid]
            if not self._by_source[ref]:
                del self._by_source[ref]
        if pod and sources:
            return self._adopted(pod)
        if old:
            self._founders.set(uid, None)
            self._unseen.forget(uid)
        return pod

    def owner_of(self, uid: str) -> str:
        """Returns the UID of the job that Berth would suspend for the pod, if it has one."""
        job = self._gangs.job_of(self._observed[uid]) if uid in self._observed else None
        return job.uid if job else ""

    def observe_not_pending(self, uid: str) -> None:
        if uid in self._observed and not self._observed[uid].node_name:
            self.observe(uid, None)

    def asks_for_gang(self, pod: Pod) -> bool | None:
        """Whether the pod or an owner asks for one of Berth's gangs. None if one is yet unseen."""
        if pod.group or pod.wants_gang is not None:
            return not pod.group.is_foreign if pod.group else pod.wants_gang
        if (place := place_of(pod)) is None:
            if workload := self._gangs.workload_of(pod):
                return workload.is_annotated
            return None if group_of_controller(pod) else False
        if self._gangs.unseen_above(pod) or (parent := self._gangs.parent_of(pod)) is None:
            return None
        return self._gangs.with_wrapper(parent).is_annotated and _is_member(place, parent)

    def needs_gang(self, pod: Pod) -> bool:
        """Whether it would be in a gang if Berth scheduled it, with no annotation or policy."""
        parent = None if pod.group or pod.wants_gang is False else self._gangs.parent_of(pod)
        if parent is None or (place := place_of(pod)) is None:
            return False
        return parent.needs_gang or place.role in parent.gang_per_job

    def completed(self, pod: Pod) -> Pod:
        return self._with_siblings(self._by_itself(pod))

    def _adopted(self, pod: Pod) -> Pod:
        pod = self._by_itself(pod)
        if pod.uid in self._unseen and (pod.node_name or self._knows_owners_of(pod)):
            self._unseen.forget(pod.uid)
        self._founders.set(pod.uid, pod.group if pod.wants_gang else None)
        return self._with_siblings(pod)

    def _with_siblings(self, pod: Pod) -> Pod:
        """A workload's gang counts all its pods, so it could never start without this one."""
        if not self._founders or pod.gang_problem or pod.wants_gang is False:
            return pod
        if pod.group and not (pod.wants_gang and pod.group == group_of_controller(pod)):
            return pod
        if (place := place_of(pod)) and (parent := self._gangs.parent_of(pod)):
            # The gang of a whole JobSet goes before that of one Job.
            refs = [place.gang, group_of_job_in_set(pod, place)] * _is_member(place, parent)
        else:
            refs = (
                [group_of_controller(pod)] if not pod.group and self._gangs.workload_of(pod) else []
            )
        ref = next((each for each in refs if each and each in self._founders), None)
        return structs.replace(pod, **_joining(ref)) if ref else pod

    def _by_itself(self, pod: Pod) -> Pod:
        if pod.group and pod.group.api_group == KUBERNETES:
            return self._in_upstream_group(pod, pod.group)
        return self._completed(pod)

    def _in_upstream_group(self, pod: Pod, named: GroupRef) -> Pod:
        """Its gang may be a CompositePodGroup above, or its workload if the group asks for none."""
        if pod.scheduler_name not in self._names:
            return self._completed(structs.replace(pod, wants_gang=None))
        gang = self._gangs.by_ref.get(ref := self._gangs.composites.gang_of(named))
        if ref != named:
            return self._completed(
                structs.replace(pod, group=ref, task=named.name, wants_gang=None)
            )
        if gang and (group := gang.group) and group.is_basic:
            own = Topology(group.required) if group.required else None
            alone = structs.replace(pod, group=None, topology=own, **self._from_group(pod))
            if (joined := self._completed(alone)).group or joined.awaits_workload:
                return joined
            if pod.wants_gang and not pod.topology and not pod.node_name:
                problem = f"{GANG} asks for a gang, but {named} is basic and the pod is in no job"
                return structs.replace(pod, wants_gang=None, gang_problem=problem)
        return self._completed(structs.replace(pod, wants_gang=None))

    def _completed(self, pod: Pod) -> Pod:
        changes = self._from_group(pod) if pod.group else {}
        ref, place = group_of_controller(pod), place_of(pod)
        workload = self._gangs.workload_of(pod) if ref else None
        if workload and workload.ends_by:
            changes["ends_by"] = workload.ends_by
        if pod.group and place and self._gangs.unseen_above(pod) and self._may_wait(pod):
            changes |= _awaiting(pod)  # It may have a topology to pass on.
        elif pod.group and place and (parent := self._gangs.parent_of(pod)):
            changes |= _with_topology_of(self._gangs.with_wrapper(parent), pod, place)
        if not pod.group and not pod.gang_problem and pod.wants_gang is not False:
            joined = self._in_framework(pod, place) if place else None
            if joined is None and ref and self._may_join(pod, workload):
                joined = _joining(ref) if workload else _awaiting(pod)
            elif joined is None and ref and workload is None and self._may_wait(pod):
                joined = _awaiting(pod)  # Its own annotations do not show on its pods.
            changes |= joined or {}
        return structs.replace(pod, **changes) if changes else pod

    def workload_changed(self, ref: GroupRef, old: Workload | None, new: Workload | None) -> None:
        if _as_pods_see_it(old) != _as_pods_see_it(new):
            for each in (ref, *self._gangs.wrapped_by(old), *self._gangs.wrapped_by(new)):
                self.source_changed(each)

    def owner_gone(self, pod: Pod) -> None:
        """Ends the wait of the pod and its siblings for their controller."""
        ref = group_of_controller(pod)
        for uid in self._by_source.get(ref, ()) if ref else ():
            if self._observed[uid].owner_uid == pod.owner_uid:
                self._unseen.give_up(uid)

    def source_changed(self, ref: GroupRef) -> None:
        self._outdated.update(dict.fromkeys(self._by_source.get(ref, ())))

    def all_changed(self) -> None:
        self._outdated = dict.fromkeys(self._observed)

    def take_outdated(self) -> Iterator[Pod]:
        """Yields the pods that may have to be completed differently now, as they now are."""
        while self._outdated:  # A pod that starts or ends a gang outdates its siblings.
            outdated, self._outdated = self._outdated, {}
            for uid in self._cluster.pacer.paced(outdated):
                if pod := self._observed.get(uid):
                    yield self._adopted(pod)
        self._unseen.start_timers()

    def _outdated_pod(self, uid: str) -> None:
        self._outdated[uid] = None

    def _knows_owners_of(self, pod: Pod) -> bool:
        return (
            not self._gangs.unseen_above(pod)
            if place_of(pod)
            else bool(self._gangs.workload_of(pod))
        )

    def _may_wait(self, pod: Pod) -> bool:
        """Whether a pod that shows no sign of a gang still waits for an owner that is unseen."""
        if self.has_seen_all or pod.node_name or pod.scheduler_name not in self._names:
            return False
        return pod.uid in self._observed and self._unseen.waits(pod.uid)

    def _sources(self, pod: Pod) -> list[GroupRef]:
        is_ours = pod.scheduler_name in self._names
        if pod.finished and not is_ours and not pod.wants_gang:
            return []
        workload = group_of_controller(pod)
        has_priority = is_ours and pod.group and pod.group.api_group in (VOLCANO, KUBERNETES)
        found = [ref for ref in (workload, pod.group if has_priority else None) if ref]
        if place := place_of(pod):
            found += {place.parent, place.gang}
        return found

    def _in_framework(self, pod: Pod, place: Place) -> dict[str, Any] | None:
        """Returns the pod's changes, or None if it counts as a pod of its controller alone."""
        parent, is_ours = self._gangs.parent_of(pod), pod.scheduler_name in self._names
        if not self.has_seen_all and self._gangs.unseen_above(pod):
            is_sure = pod.wants_gang and parent is None
            if is_sure or self._may_wait(pod):
                return _awaiting(pod)
        if parent is None:
            return None
        parent = self._gangs.with_wrapper(parent)
        is_wanted = pod.wants_gang or parent.is_annotated or (is_ours and parent.needs_gang)
        if not is_wanted and is_ours and parent.at_once > 1 and not parent.opts_out:
            is_wanted = self._cluster.policies.effective(pod.identity).automatic_gangs
        ref = place.gang if is_wanted else None
        if not ref and is_ours and place.role in parent.gang_per_job:
            ref = group_of_job_in_set(pod, place)
        return _joining(ref) if ref and _is_member(place, parent) else {}

    def _may_join(self, pod: Pod, workload: Workload | None) -> bool:
        if pod.wants_gang is not None:
            return pod.wants_gang
        if workload and workload.asks_itself and pod.scheduler_name in self._names:
            return True
        return (
            not pod.is_stateful
            and pod.scheduler_name in self._names
            and (workload is None or workload.at_once > 1)
            and self._cluster.policies.effective(pod.identity).automatic_gangs
        )

    def _from_group(self, pod: Pod) -> dict[str, Any]:
        gang = self._gangs.by_ref.get(pod.group) if pod.group else None
        if gang is None or gang.group is None or pod.scheduler_name not in self._names:
            return {}
        found = self._gangs.priority_of(gang.group)
        changes: dict[str, Any] = {}
        if isinstance(found, tuple):
            changes = {"priority": found[0], "may_preempt": pod.may_preempt and found[1]}
        return changes if gang.group.may_preempt else changes | {"may_preempt": False}


def _joining(ref: GroupRef) -> dict[str, Any]:
    return {"group": ref, "wants_gang": True}


def _awaiting(pod: Pod) -> dict[str, Any]:
    return {} if pod.node_name else {"awaits_workload": True}


def _with_topology_of(top: Workload, pod: Pod, place: Place) -> dict[str, Any]:
    """Passes a workload's own topology on to a pod that names a PodGroup, or refuses the pod."""
    if not (top.required or top.preferred):
        return {}
    if place.framework.scope is not Scope.ROLE:
        own = pod.topology or Topology()
        required, preferred = top.required + own.required, top.preferred + own.preferred
        keys = (*dict.fromkeys(required),), (*dict.fromkeys(preferred),)
        return {"topology": Topology(*keys, own.problem)}
    # On a pod, it would bind each Job or worker group by itself.
    problem = (
        f"the topology that {top} asks for binds only the PodGroup that Berth makes, but this pod"
        f" names {pod.group}; put the topology in that one, or on the pod templates"
    )
    return {} if pod.node_name else {"gang_problem": problem}


def _is_member(place: Place, parent: Workload) -> bool:
    has_group = bool(place.copy) or not place.framework.group_label
    return has_group and all(part.is_member for part in parent.parts if part.name == place.role)


def _as_pods_see_it(workload: Workload | None) -> Hashable:
    if workload is None:
        return None
    left_out = tuple(part.name for part in workload.parts if not part.is_member)
    topology = workload.required, workload.preferred
    asks = workload.framework and (
        workload.is_annotated,
        workload.needs_gang,
        workload.gang_per_job,
        workload.opts_out,
        workload.owner,
        topology,
    )
    return (
        workload.uid,
        workload.at_once > 1,
        workload.ends_by,
        workload.asks_itself,
        asks,
        left_out,
    )
