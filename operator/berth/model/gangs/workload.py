"""A Job, a StatefulSet or a framework's workload, as far as it bears on its pods' gang."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec import structs

from berth.model import wire
from berth.model.frameworks import table
from berth.model.frameworks.parts import Part
from berth.model.frameworks.sub_groups import ExclusiveSubGroups
from berth.model.frameworks.table import Framework
from berth.model.gangs.membership import (
    REQUIRED_TOPOLOGY,
    GroupRef,
    asks_for_gang,
    group_in_set,
    group_of_workload,
    named_group,
    why_it_is_unclear,
)
from berth.model.gangs.pod_group import MADE_BY_BERTH, Role, SubGroupRule
from berth.model.gangs.retries import retries_left
from berth.model.gangs.suspension import JobRef, Suspended, read_suspended
from berth.model.gangs.topology import read_topology
from berth.model.interning import Value, bounded
from berth.model.pod import Pod
from berth.model.quantity import seconds_of
from berth.model.schemas.base import GROUP, VERSION
from berth.model.selectors import Selector

_KINDS = table.JOB, table.STATEFUL_SET
# A Job with one of these makes no more pods.
_FAILING = ("Failed", "FailureTarget")
_ENDING = ("Complete", "SuccessCriteriaMet", *_FAILING)


class Place(NamedTuple):
    """Where a pod, or the pods of a Job or StatefulSet, are in a framework's workload."""

    framework: Framework
    parent: GroupRef
    """What `Gangs.workloads` has that workload under."""
    gang: GroupRef
    """The PodGroup that they get if they are a gang."""
    name: str
    """The workload's."""
    role: str
    copy: str
    attempt: str


class Workload(Value, frozen=True):
    """What a workload says about the pods that it runs."""

    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str
    """Empty in a manifest that has not been applied."""
    at_once: int
    """How many pods it runs at the same time."""
    names_group: GroupRef | None
    """The PodGroup that its template names, if any."""
    is_annotated: bool
    """Whether it asks to be a gang. A framework's own Jobs and StatefulSets never do."""
    makes_pods: bool
    """False while it is suspended, and once it has ended or is being deleted."""
    required: tuple[str, ...] = ()
    preferred: tuple[str, ...] = ()
    problem: str = ""
    """Why its topology is unusable, which keeps its gang pending."""
    starts_in_order: bool = False
    """Whether it makes each pod only once the last is ready."""
    ends_by: float = 0.0
    """When its activeDeadlineSeconds ends it, or 0."""
    succeeded: int = 0
    later_completions: int = 0
    """How many successes it needs beyond those of the first pods."""
    can_be_suspended: bool = False
    """Whether its controller deletes its pods while spec.suspend is true."""
    suspended: Suspended | None = None
    has_failed: bool = False
    generation: int = 0
    retries_left: float = math.inf
    """It fails for good if more of its pods than this are evicted."""
    asks_itself: bool = False
    """Whether its own annotation or spec.scheduling asks for a gang, which its pods do not show."""
    place: Place | None = None
    """Set for a Job or StatefulSet that a framework has made."""
    owner: wire.OwnerReference | None = None

    # These are only for a framework's workload.
    opts_out: bool = False
    needs_gang: bool = False
    """Whether it is a gang unasked, provided that Berth schedules it."""
    gang_per_job: tuple[str, ...] = ()
    """The roles whose Jobs are each a gang in that way, unless the whole is one."""
    parts: tuple[Part, ...] = ()
    stated_minimum: int = 0
    restarts_whole: bool = False
    """Whether the loss of one pod makes its controller delete the rest of its group."""
    exclusive_sub_groups: ExclusiveSubGroups | None = None
    groups: int = 0
    """A LeaderWorkerSet's replicas."""
    group_index: str = ""
    """Set where this stands for one group of a LeaderWorkerSet."""
    only_job: Place | None = None
    """Set where this stands for one Job of a JobSet, whose own PodGroup is the place's `gang`."""
    roles: tuple[Role, ...] = ()
    sub_groups: tuple[SubGroupRule, ...] = ()
    """`planner/gangs/composition.py` works these two out for the parts that run now."""

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"

    @property
    def min_member(self) -> int:
        return (self.asks_itself and self.stated_minimum) or max(self.at_once, 1)

    @property
    def framework(self) -> Framework | None:
        return table.BY_KIND.get((self.api_version, self.kind))

    @property
    def is_one_gang(self) -> bool:
        """False for a set of groups, and for a kind that only makes the workload with the pods."""
        if (framework := self.framework) is None or self.group_index:
            return True
        return not (framework.wraps or framework.group_label)

    @property
    def ref(self) -> GroupRef:
        """The PodGroup that it gets if it is a gang."""
        if self.only_job:
            return self.only_job.gang
        if self.group_index:
            return group_in_set(self.namespace, self.name, self.group_index)
        return group_of_workload(self.namespace, self.kind, self.name)

    @property
    def job_ref(self) -> JobRef:
        return JobRef(self.api_version, self.kind, self.namespace, self.name, self.uid)

    def pod_group(self) -> dict[str, Any]:
        """Returns the manifest of its PodGroup."""
        roles = [
            {"name": each.name, "selector": _selecting(each.selector), "minMember": each.minimum}
            for each in self.roles
            if each.selector
        ]
        sub_groups = [
            {"name": each.name, "selector": _selecting(each.selector), "topology": _keys_of(each)}
            | ({"groupBy": list(each.group_by)} if each.group_by else {})
            for each in self.sub_groups
        ]
        more = {"topology": _keys_of(self), "roles": roles, "subGroups": sub_groups}
        owner = {"apiVersion": self.api_version, "kind": self.kind, "name": self.name}
        return {
            "apiVersion": f"{GROUP}/{VERSION}",
            "kind": "PodGroup",
            "metadata": {
                "name": self.ref.name,
                "namespace": self.namespace,
                "labels": dict([MADE_BY_BERTH]),
                "ownerReferences": [owner | {"uid": self.uid, "controller": True}],
            },
            "spec": {"minMember": self.min_member} | {k: v for k, v in more.items() if v},
        }


def _keys_of(topology: Workload | SubGroupRule) -> dict[str, list[str]]:
    both = {"required": list(topology.required), "preferred": list(topology.preferred)}
    return {name: keys for name, keys in both.items() if keys}


def _selecting(selector: Selector) -> dict[str, Any]:
    expressions = [
        {"key": each.key, "operator": each.operator, "values": sorted(each.values)}
        for each in selector.requirements
    ]
    return {"matchExpressions": expressions}


def place_of(pod: Pod) -> Place | None:
    """Returns the pod's place, if its controller and its labels say that a framework made it."""
    if (owner := pod.controller) is None:
        return None
    return place_in(owner.api_version, owner.kind, owner.name, pod.namespace, pod.identity.labels)


def place_in(
    api_version: str, kind: str, controller: str, namespace: str, labels: Mapping[str, str]
) -> Place | None:
    if (found := table.parent_of(api_version, kind, controller, labels)) is None:
        return None
    framework, name = found
    parent = gang = group_of_workload(namespace, framework.kind, name)
    copy = labels.get(framework.group_label or framework.copy_label, "")
    if framework.group_label and copy:
        gang = group_in_set(namespace, name, copy)
    texts = name, framework.role_of(labels), copy, labels.get(framework.attempt_label, "")
    return Place(framework, parent, gang, *map(bounded, texts))


def group_of_job_in_set(pod: Pod, place: Place) -> GroupRef | None:
    """Returns the PodGroup that the pod gets if its JobSet's Jobs are each a gang."""
    return group_of_controller(pod) if place.framework.copy_label else None


def group_of_controller(pod: Pod) -> GroupRef | None:
    """Returns the PodGroup that the pod's Job or StatefulSet gets if it is a gang."""
    owner = pod.controller
    if owner is None or (owner.api_version, owner.kind) not in _KINDS:
        return None
    return group_of_workload(pod.namespace, owner.kind, owner.name)


def read_job(job: wire.Job) -> Workload:
    spec, status = job.spec, job.status
    completions = spec.parallelism if spec.completions is None else spec.completions
    # An index that has used up its retries never runs again.
    completions -= _count_indexes(status.failed_indexes or "")
    at_once = min(spec.parallelism, completions)
    has_ended = any(each.type in _ENDING and each.status == "True" for each in status.conditions)
    is_live = not has_ended and job.metadata.deletion_timestamp is None
    ends_by = 0.0
    if spec.active_deadline_seconds is not None and status.start_time and not spec.suspend:
        ends_by = seconds_of(status.start_time) + spec.active_deadline_seconds
    makes_pods = not has_ended and not spec.suspend
    common = _common(table.JOB, job.metadata, spec.template, makes_pods=makes_pods)
    if gang := spec.scheduling.scheduling_policy.gang:
        keys = ",".join(each.key for each in spec.scheduling.scheduling_constraints.topology)
        common |= read_annotations(spec.template.metadata.annotations, keys)
        common |= {"asks_itself": True, "stated_minimum": max(gang.min_count or 0, 0)}
    return Workload(
        "batch/v1",
        "Job",
        **common,
        at_once=at_once,
        ends_by=ends_by,
        succeeded=status.succeeded,
        later_completions=completions - at_once,
        can_be_suspended=is_live and spec.managed_by == wire.JobSpec().managed_by,
        suspended=read_suspended(job) if spec.suspend else None,
        has_failed=any(c.type in _FAILING and c.status == "True" for c in status.conditions),
        generation=job.metadata.generation,
        retries_left=retries_left(job),
    )


def read_stateful_set(found: wire.StatefulSet) -> Workload:
    spec = found.spec
    return Workload(
        "apps/v1",
        "StatefulSet",
        **_common(table.STATEFUL_SET, found.metadata, spec.template, makes_pods=spec.replicas > 0),
        at_once=spec.replicas,
        starts_in_order=spec.pod_management_policy == "OrderedReady",
    )


def _common(
    kind: tuple[str, str], meta: wire.Metadata, template: wire.PodTemplate, *, makes_pods: bool
) -> dict[str, Any]:
    annotations = meta.annotations | template.metadata.annotations
    own = structs.replace(template.metadata, namespace=meta.namespace)
    named = named_group(
        wire.Pod(own, wire.PodSpec(scheduling_group=template.spec.scheduling_group))
    )
    place = place_in(*kind, meta.name, meta.namespace, template.metadata.labels)
    is_annotated = bool(asks_for_gang(annotations)) and named is None and place is None
    return {
        "namespace": meta.namespace,
        "name": meta.name,
        "uid": meta.uid,
        "names_group": named,
        "is_annotated": is_annotated,
        "asks_itself": is_annotated and not asks_for_gang(template.metadata.annotations),
        "makes_pods": makes_pods and meta.deletion_timestamp is None,
        "place": place,
        "owner": next((each for each in meta.owner_references if each.controller), None),
        **read_annotations(annotations),
    }


def read_annotations(annotations: dict[str, str], also_required: str = "") -> dict[str, Any]:
    """Returns the topology that they ask for, or else their problem, as fields of a `Workload`."""
    if unclear := why_it_is_unclear(annotations):
        return {"problem": unclear}
    if also_required:
        both = f"{also_required},{annotations.get(REQUIRED_TOPOLOGY, '')}"
        annotations = annotations | {REQUIRED_TOPOLOGY: both}
    found = read_topology(annotations)
    return structs.asdict(found) if found else {}


def _count_indexes(ranges: str) -> int:
    """Counts the indexes in a list such as 1,3-5."""
    ends = (each.partition("-") for each in ranges.split(",") if each)
    return sum(int(last or first) - int(first) + 1 for first, _, last in ends)
