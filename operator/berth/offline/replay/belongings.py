"""Gives the engine a pod's Job, PodGroup and claims for as long as the replay has that pod.

The history has them at other times, if the pod waits longer here. It may also lack them.
"""

import math
from collections import Counter
from functools import partial
from typing import Any, NamedTuple

from msgspec import structs

from berth.model import kinds, wire
from berth.model.devices.claims import Claim
from berth.model.gangs.membership import GroupRef, group_of_workload
from berth.model.gangs.pod_group import Group, StoredGroup
from berth.model.gangs.workload import Workload
from berth.model.kinds import Kind
from berth.model.pod import VOLUME_CLAIM, Pod, read_pod
from berth.model.quantity import timestamp_of
from berth.offline.engine.engine import Engine
from berth.offline.input.document import Document, Json
from berth.offline.input.inventory import Name
from berth.offline.input.normalize import converted
from berth.offline.replay.assumptions import Assumption, Assumptions
from berth.offline.replay.history import History
from berth.offline.replay.scenario import Scenario
from berth.offline.replay.surroundings import value_of
from berth.offline.replay.tasks import Task

Ref = tuple[Kind, Name]

# A recording may see a pod a moment before what was made with it.
_LAG_SECONDS = 1.0


class Prepared(NamedTuple):
    pod: Pod
    """As it was before it had a node."""
    refs: list[Ref]


class Belongings:
    def __init__(
        self, engine: Engine, history: History, scenario: Scenario, assumptions: Assumptions
    ) -> None:
        self._store, self._clock, self._start = engine.store, engine.clock, engine.clock.now
        self._history, self._scenario, self._assumptions = history, scenario, assumptions
        self._users: Counter[Ref] = Counter()
        self._made_up: set[Ref] = set()
        self.parallelism: dict[Name, int] = {}
        """The most pods that each Job may have at once."""

    def prepare(self, task: Task) -> Prepared:
        found, refs = self._stored(task.document), list[Ref]()
        spec = found.spec
        pending = structs.replace(
            found,
            metadata=structs.replace(found.metadata, uid=task.life.uid, deletion_timestamp=None),
            spec=structs.replace(spec, node_name=""),
            status=wire.PodStatus(qos_class=found.status.qos_class),
        )
        pod = read_pod(pending)
        try:
            usable = self._with_claims(task, pending, pod, refs)
            pod = pod if usable is pending else read_pod(usable)
            # These are read only of a pod that has a node.
            placed = structs.replace(usable, spec=structs.replace(usable.spec, node_name="any"))
            blockers = read_pod(placed).eviction_blockers
            pod = structs.replace(pod, eviction_blockers=blockers, owner_uid=task.life.owner)
            self._add_workload(task, pod, refs)
            if pod.group:
                self._add_group(task, pod.group, refs)
        except Exception:
            self.release(refs)
            raise
        return Prepared(pod, refs)

    def release(self, refs: list[Ref]) -> None:
        for ref in refs:
            self._users[ref] -= 1
            if not self._users[ref]:
                del self._users[ref]
                self._remove(*ref)

    def _stored(self, document: Document) -> wire.Pod:
        """A pod that was written by hand gets the API server's defaults."""
        body, spec = document.body, document.body["spec"]
        class_name = "", spec.get("priorityClassName")
        if class_name in self._scenario.changed[kinds.PRIORITY_CLASSES]:
            spec = {k: v for k, v in spec.items() if k not in ("priority", "preemptionPolicy")}
        if "priority" in spec and all(map(_has_its_requests, spec.get("containers", ()))):
            return converted(body, wire.Pod)
        return self._scenario.admission.admitted(body | {"spec": spec}).pod

    def _find(self, kind: Kind, name: Name, time: float) -> Document | None:
        changed = self._scenario.changed.get(kind, {}).get(name)
        return changed or self._history.as_of(kind, name, time + _LAG_SECONDS)

    def _use(self, ref: Ref, refs: list[Ref], value: Any = None) -> None:
        self._users[ref] += 1
        refs.append(ref)
        if value is not None:
            self._store.put(*ref, value)

    def _keep_until(self, ref: Ref, last_arrival: float) -> None:
        """A gang's later members count on what the earlier ones have done."""
        if last_arrival > self._clock.now:
            self._use(ref, refs := list[Ref]())
            self._clock.at(last_arrival + _LAG_SECONDS, partial(self.release, refs))

    def _remove(self, kind: Kind, name: Name) -> None:
        if kind in (kinds.JOBS, kinds.STATEFUL_SETS):
            own = name[0], group_of_workload(name[0], kind.name, name[1]).name
            if (kinds.POD_GROUPS, own) not in self._users:
                self._store.put(kinds.POD_GROUPS, own, None)
        if kind is kinds.JOBS:
            self.parallelism.pop(name, None)
        self._made_up.discard((kind, name))
        self._store.put(kind, name, None)

    # Gangs

    def _add_workload(self, task: Task, pod: Pod, refs: list[Ref]) -> None:
        if (owner := pod.controller) is None:
            return
        kind = kinds.BY_GROUP_AND_NAME.get((owner.api_version.rpartition("/")[0], owner.kind))
        name = pod.namespace, owner.name
        if kind is None or kind not in (kinds.JOBS, kinds.STATEFUL_SETS):
            return
        found: Any = self._store.objects[kind].get(name)
        if (kind, name) in self._users and (kind is not kinds.JOBS or found.uid == pod.owner_uid):
            self._use((kind, name), refs)
        elif kind is kinds.JOBS or not self._find(kind, name, task.life.arrived):
            self._put_workload(task, pod, (kind, name), refs)
        if (kind, name) in self._made_up and pod.wants_gang:
            self._assumptions.add(Assumption.NO_WORKLOAD, str(task))

    def _put_workload(self, task: Task, pod: Pod, ref: Ref, refs: list[Ref]) -> None:
        (kind, name), life = ref, task.life
        members = self._history.members("owner", life.owner, self._start)
        if found := self._find(kind, name, life.arrived):
            body = found.body
        else:
            self._made_up.add(ref)
            body = _workload_of(task.document.body, name, members.most_at_once)
        meta = body["metadata"] | {"uid": life.owner, "deletionTimestamp": None}
        status = {"startTime": timestamp_of(life.arrived), "succeeded": members.done_before}
        spec = body.get("spec", {}) | {"suspend": False}
        value = kind.parse(body | {"metadata": meta, "spec": spec, "status": status})
        if isinstance(value, Workload):
            self.parallelism[name] = max(value.at_once, members.most_at_once)
        self._use(ref, refs, value)
        self._keep_until(ref, members.last_arrival)

    def _add_group(self, task: Task, group: GroupRef, refs: list[Ref]) -> None:
        kind, life = kinds.POD_GROUPS_BY_API_GROUP[group.api_group], task.life
        ref = kind, (name := (group.namespace, group.name))
        old: StoredGroup | None = self._store.objects[kind].get(name)
        members = None if old else self._history.members("gang", life.group, self._start)
        new = old
        if found := self._find(kind, name, life.arrived):
            made = {"uid": "/".join(name), "creationTimestamp": timestamp_of(life.arrived)}
            body = found.body | {"metadata": made | found.body["metadata"]}
            # Its status counts only for a run that was under way at the start.
            body = body if life.started < self._start else body | {"status": {}}
            new = value_of(kind, found._replace(body=body))
            if old and new and old.group.uid == new.group.uid:
                new = old._replace(group=new.group)
        else:
            self._assumptions.add(Assumption.NO_POD_GROUP, str(task))
            if members:
                new = StoredGroup(Group(group, "/".join(name), 1, 0.0, members.most_at_once))
        self._use(ref, refs, new)
        if members:
            self._keep_until(ref, members.last_arrival)

    # Claims

    def _with_claims(self, task: Task, found: wire.Pod, pod: Pod, refs: list[Ref]) -> wire.Pod:
        """Returns the pod without the claims that cannot be played."""
        if not pod.claims:
            return found
        names = (each.name for each in pod.claims if each.kind == VOLUME_CLAIM)
        usable = {name for name in names if self._add_volume((pod.namespace, name), task, refs)}
        volumes = [
            each
            for each in found.spec.volumes
            if not each.ephemeral
            and (
                not each.persistent_volume_claim
                or each.persistent_volume_claim.claim_name in usable
            )
        ]
        claims = [each for each in found.spec.resource_claims if self._add_claim(task, each, refs)]
        if len(volumes) < len(found.spec.volumes):
            self._assumptions.add(Assumption.NO_VOLUME, str(task))
        if len(claims) < len(found.spec.resource_claims):
            self._assumptions.add(Assumption.NO_CLAIM, str(task))
        spec = structs.replace(found.spec, volumes=volumes, resource_claims=claims)
        return structs.replace(found, spec=spec)

    def _add_volume(self, name: Name, task: Task, refs: list[Ref]) -> bool:
        """A claim keeps the volume that it got in the history, wherever that is."""
        time = min(task.life.started, task.life.ended)
        claim = self._find(kinds.CLAIMS, name, time)
        volume_name = "", claim.body.get("spec", {}).get("volumeName", "") if claim else ""
        if not (claim and (volume := self._find(kinds.VOLUMES, volume_name, time))):
            return False
        for ref, found in (((kinds.VOLUMES, volume_name), volume), ((kinds.CLAIMS, name), claim)):
            meta = found.body["metadata"] | {"deletionTimestamp": None}
            self._use(ref, refs, ref[0].parse(found.body | {"metadata": meta}))
        return True

    def _add_claim(self, task: Task, entry: wire.PodResourceClaim, refs: list[Ref]) -> bool:
        space, template = task.life.namespace, entry.resource_claim_template_name
        kind = kinds.CLAIM_TEMPLATES if template else kinds.RESOURCE_CLAIMS
        ref = kind, (space, template or entry.resource_claim_name)
        value: Any = None
        if ref not in self._users:
            if found := self._find(*ref, task.life.arrived):
                meta = found.body["metadata"] | {"deletionTimestamp": None}
                value = kind.parse(found.body | {"metadata": meta, "status": {}})
            elif template and (made := self._made_for(task, entry.name)):
                value = made.spec
            else:
                return False
        self._use(ref, refs, value)
        return True

    def _made_for(self, task: Task, entry: str) -> Claim | None:
        """Returns the claim that the pod had from a template, for a history without templates."""
        for each in task.document.body.get("status", {}).get("resourceClaimStatuses", ()):
            name = task.life.namespace, each.get("resourceClaimName", "")
            if each.get("name") == entry and (
                found := self._find(kinds.RESOURCE_CLAIMS, name, math.inf)
            ):
                claim: Claim = kinds.RESOURCE_CLAIMS.parse(found.body)
                return claim
        return None


def _has_its_requests(container: Json) -> bool:
    resources = container.get("resources") or {}
    return bool((resources.get("limits") or {}).keys() <= (resources.get("requests") or {}).keys())


def _workload_of(pod: Json, name: Name, size: int) -> Json:
    """Returns a manifest that reads as the pod's Job, and as its StatefulSet."""
    meta = {key: pod["metadata"].get(key, {}) for key in ("labels", "annotations")}
    counts = dict.fromkeys(("parallelism", "completions", "replicas"), size)
    spec = counts | {"template": {"metadata": meta}, "podManagementPolicy": "Parallel"}
    return {"metadata": {"namespace": name[0], "name": name[1]}, "spec": spec}
