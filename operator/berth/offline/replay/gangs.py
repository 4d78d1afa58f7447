"""Finds a pod's workloads and PodGroup in the history, and makes up those that it lacks."""

from typing import Any

import msgspec
from msgspec import structs

from berth.model import kinds, wire
from berth.model.frameworks.additions import EXCLUSIVE_GROUPS, EXCLUSIVE_JOBS
from berth.model.frameworks.table import BY_KIND, Scope
from berth.model.gangs.membership import GroupRef, group_of_workload
from berth.model.gangs.pod_group import Group, StoredGroup
from berth.model.gangs.topology import read_topology
from berth.model.gangs.workload import Place, Workload, place_of
from berth.model.kinds import Kind
from berth.model.pod import Pod
from berth.model.quantity import timestamp_of
from berth.offline.engine.engine import Engine
from berth.offline.history.index import History
from berth.offline.input.document import Json
from berth.offline.input.inventory import Name
from berth.offline.replay.assumptions import Assumption, Assumptions
from berth.offline.replay.belongings import Belongings, Ref
from berth.offline.replay.surroundings import value_of
from berth.offline.replay.tasks import Task

_CONTROLLERS = {(each.api_version, each.name): each for each in (kinds.JOBS, kinds.STATEFUL_SETS)}


class Gangs:
    def __init__(
        self, engine: Engine, history: History, belongings: Belongings, assumptions: Assumptions
    ) -> None:
        self._store, self._start = engine.store, engine.clock.now
        self._history, self._belongings, self._assumptions = history, belongings, assumptions
        self._made_up: set[Ref] = set()
        self.parallelism: dict[Name, int] = {}
        """The most pods that each Job may have at once."""
        self._store.watchers.append(self._changed)

    def add_framework(self, task: Task, place: Place, refs: list[Ref]) -> Workload | None:
        """Returns the framework's workload above a pod, if the history has it."""
        kind, name = kinds.FRAMEWORKS[place.framework], (task.life.namespace, place.name)
        if place.framework.group_label:  # It is a service, and keeps its recorded lifetime.
            found = self._belongings.find(kind, name, task.life.arrived)
            return value_of(kind, found) if found else None
        parent = self._add_top(task, (kind, name), refs)
        if (
            parent
            and (owner := parent.owner)
            and (top := BY_KIND.get((owner.api_version, owner.kind)))
        ):
            self._add_top(task, (kinds.FRAMEWORKS[top], (name[0], owner.name)), refs)
        return parent

    def add(self, task: Task, pod: Pod, parent: Workload | None, refs: list[Ref]) -> Pod:
        """Returns the pod, in a made-up gang if its framework's workload is missing."""
        place = place_of(pod)
        if parent and parent.uid != pod.owner_uid and not _controller_of(pod):
            pod = structs.replace(pod, owner_uid=parent.uid)
        if place and not parent and not pod.group:
            if pod.wants_gang:
                pod = self._in_made_up_gang(task, pod, place)
            else:
                self._assumptions.add(Assumption.NO_FRAMEWORK, str(task))
        if ref := _controller_of(pod):
            self._add_controller(task, pod, ref, refs)
        if pod.group:
            self._add_group(task, pod.group, refs)
        return pod

    def _changed(self, kind: Kind, name: Name, old: Any, new: Any) -> None:
        """Berth's own PodGroup goes with its workload."""
        if new is None and (kind in _CONTROLLERS.values() or kind in kinds.FRAMEWORKS.values()):
            self._made_up.discard((kind, name))
            if kind is kinds.JOBS:
                self.parallelism.pop(name, None)
            own = name[0], group_of_workload(name[0], kind.name, name[1]).name
            if (kinds.POD_GROUPS, own) not in self._belongings:
                self._store.put(kinds.POD_GROUPS, own, None)

    def _add_top(self, task: Task, ref: Ref, refs: list[Ref]) -> Workload | None:
        kind, name = ref
        if (found := self._belongings.find(kind, name, task.life.arrived)) is None:
            return None
        old: Workload | None = self._store.objects[kind].get(name)
        spec = found.body.get("spec", {}) | {"suspend": False}
        spec["runPolicy"] = spec.get("runPolicy", {}) | {"suspend": False}
        meta = found.body["metadata"] | {"deletionTimestamp": None}
        new: Workload = kind.parse(found.body | {"metadata": meta, "spec": spec, "status": {}})
        if old and old.uid == new.uid:
            new = structs.replace(new, suspended=old.suspended, makes_pods=old.makes_pods)
        self._belongings.use(ref, refs, new)
        return new

    def _in_made_up_gang(self, task: Task, pod: Pod, place: Place) -> Pod:
        annotations = task.document.body["metadata"].get("annotations", {})
        topology = read_topology(annotations) if place.framework.scope is Scope.GANG else None
        return structs.replace(pod, group=place.gang, wants_gang=None, topology=topology)

    def _add_controller(self, task: Task, pod: Pod, ref: Ref, refs: list[Ref]) -> None:
        (kind, name), tops = ref, [each for each in refs if each[0] in kinds.FRAMEWORKS.values()]
        old: Any = self._store.objects[kind].get(name)
        if ref in self._belongings and (kind is not kinds.JOBS or old.uid == pod.owner_uid):
            self._belongings.use(ref, refs)
        elif kind is kinds.JOBS or not self._belongings.find(kind, name, task.life.arrived):
            self._put_controller(task, ref, refs)
            for top in tops[:1]:  # Its successes count toward that one's gang.
                self._belongings.keep_with(ref, top)
        if ref in self._made_up and pod.wants_gang and not place_of(pod):
            self._assumptions.add(Assumption.NO_WORKLOAD, str(task))

    def _put_controller(self, task: Task, ref: Ref, refs: list[Ref]) -> None:
        (kind, name), life = ref, task.life
        members = self._history.members("owner", life.owner, self._start)
        if found := self._belongings.find(kind, name, life.arrived):
            body = found.body
        else:
            self._made_up.add(ref)
            body = _controller_like(task.document.body, name, members.most_at_once)
        meta = body["metadata"] | {"uid": life.owner, "deletionTimestamp": None}
        status = {"startTime": timestamp_of(life.arrived), "succeeded": members.done_before}
        spec = body.get("spec", {}) | {"suspend": False}
        value = kind.parse(body | {"metadata": meta, "spec": spec, "status": status})
        if isinstance(value, Workload):
            self.parallelism[name] = max(value.at_once, members.most_at_once)
        self._belongings.use(ref, refs, value)
        # A gang's later members count on what the earlier ones have done.
        self._belongings.keep_until(ref, members.last_arrival)

    def _add_group(self, task: Task, group: GroupRef, refs: list[Ref]) -> None:
        kind, life = kinds.POD_GROUPS_BY_API_GROUP[group.api_group], task.life
        ref = kind, (name := (group.namespace, group.name))
        old: StoredGroup | None = self._store.objects[kind].get(name)
        members = None if old else self._history.members("gang", life.group, self._start)
        new = old
        if found := self._belongings.find(kind, name, life.arrived):
            meta = {"creationTimestamp": timestamp_of(life.arrived)} | found.body["metadata"]
            # Its status counts only for a run that was under way at the start.
            status = found.body.get("status") if task.was_running else {}
            new = value_of(
                kind, found._replace(body=found.body | {"metadata": meta, "status": status})
            )
            if old and new and old.group.uid == new.group.uid:
                new = old._replace(group=new.group)
        else:
            self._assumptions.add(Assumption.NO_POD_GROUP, str(task))
            if members:
                new = StoredGroup(Group(group, "/".join(name), 1, 0.0, members.most_at_once))
        self._belongings.use(ref, refs, new)
        if members:
            self._belongings.keep_until(ref, members.last_arrival)


def unpinned(pod: wire.Pod, place: Place, parent: Workload | None) -> dict[str, str]:
    """Returns its nodeSelector without the domain that exclusive-topology has tied it to."""
    tied = {pod.metadata.annotations.get(key) for key in (EXCLUSIVE_GROUPS, EXCLUSIVE_JOBS)}
    parts = parent.parts if parent else ()
    for part in parts:
        if part.name == place.role and part.template:
            written = msgspec.json.decode(part.template).get("spec", {}).get("nodeSelector", {})
            tied = tied.union(*(each.required for each in parts)) - written.keys()
    return {key: value for key, value in pod.spec.node_selector.items() if key not in tied}


def _controller_of(pod: Pod) -> Ref | None:
    owner = pod.controller
    kind = _CONTROLLERS.get((owner.api_version, owner.kind)) if owner else None
    return (kind, (pod.namespace, owner.name)) if kind and owner else None


def _controller_like(pod: Json, name: Name, size: int) -> Json:
    """Returns a manifest that reads as the pod's Job, and as its StatefulSet."""
    meta = {key: pod["metadata"].get(key, {}) for key in ("labels", "annotations")}
    counts = dict.fromkeys(("parallelism", "completions", "replicas"), size)
    spec = counts | {"template": {"metadata": meta}, "podManagementPolicy": "Parallel"}
    return {"metadata": {"namespace": name[0], "name": name[1]}, "spec": spec}
