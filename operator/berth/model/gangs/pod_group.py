"""A PodGroup in the form that the planner uses, and the reader of Berth's own."""

import math
from collections.abc import Mapping
from enum import Enum, auto
from itertools import count
from typing import Any, NamedTuple

from pydantic import ValidationError

from berth.model import wire
from berth.model.gangs.membership import COMPOSITE, GROUP_LABEL, GroupRef
from berth.model.gangs.suspension import JobRef
from berth.model.interning import Value, bounded
from berth.model.pod import Pod, read_pod
from berth.model.quantity import in_units, seconds_of, thousandths
from berth.model.requests import Amounts
from berth.model.schemas.base import GROUP, problems_in
from berth.model.schemas.pod_group import GroupSpec, GroupStatus, HeldRoom, RunStatus, SubGroupSpec
from berth.model.selectors import EVERYTHING, Selector

MADE_BY_BERTH = "app.kubernetes.io/managed-by", "berth-scheduler"
"""The label without which Berth never writes a PodGroup's spec."""

_DEFAULTS = GroupSpec.model_validate({"minMember": 1})


class Disruption(Enum):
    """How a gang's members may be preempted."""

    SPARES_FIRST = auto()
    """One by one down to the minimum, and then all together."""
    SINGLY = auto()
    WHOLE = auto()


class Role(Value, frozen=True):
    """A subset of a gang's members that has a minimum of its own."""

    name: str
    minimum: int
    selector: Selector | None
    """None for a Volcano task, which a pod names in an annotation or a label."""

    def includes(self, pod: Pod) -> bool:
        if self.selector is None:
            return pod.task == self.name
        return self.selector.matches(pod.identity.labels)


class SubGroupRule(Value, frozen=True):
    """Divides the members that it selects into sub-groups, and says where each of those goes."""

    name: str
    selector: Selector = EVERYTHING
    group_by: tuple[str, ...] = ()
    required: tuple[str, ...] = ()
    preferred: tuple[str, ...] = ()
    task: str = ""
    """If it is set, the rule is about the members that have this `Pod.task`."""
    parent: "SubGroupRule | None" = None
    """The rule of the one sub-group that these are the parts of. The gang needs the outermost."""
    minimum: int = 0
    """A sub-group starts with this many members, or whole parts, or not at all."""

    @property
    def confines(self) -> bool:
        """Whether the search must place each of its sub-groups as one."""
        return bool(self.required or self.preferred or (self.parent and self.minimum > 1))

    def values_of(self, pod: Pod) -> tuple[str | None, ...] | None:
        """Returns what tells the pod's sub-group from the others, or None if it is in none."""
        labels = pod.identity.labels
        return tuple(map(labels.get, self.group_by)) if self.selector.matches(labels) else None


class Group(Value, frozen=True):
    """A PodGroup's identity and spec."""

    ref: GroupRef
    uid: str
    generation: int
    created: float
    min_member: int = 1
    min_resources: Amounts = ()
    roles: tuple[Role, ...] = ()
    required: tuple[str, ...] = ()
    preferred: tuple[str, ...] = ()
    sub_groups: tuple[SubGroupRule, ...] = ()
    reserve_after: int = _DEFAULTS.reserve_after_seconds
    partial_bind_timeout: int = _DEFAULTS.partial_bind_timeout_seconds
    has_own_timeout: bool = False
    """Whether its owner has written that timeout, which then releases it in any case."""
    disruption: Disruption = Disruption.SPARES_FIRST
    priority: int | None = None
    """If it is set, or else the class, it stands in for each member's own."""
    priority_class: str = ""
    may_preempt: bool = True
    made_for: str | None = None
    """If Berth made it, the UID of the workload that owns it, which is empty once none does."""
    problem: str = ""
    """Why the spec is unusable, which keeps the members pending."""
    is_basic: bool = False
    """Whether it is one of Kubernetes' own that asks for no gang."""
    parent: GroupRef | None = None
    """The CompositePodGroup that it is a part of."""

    def stands_for(self, stored: "Group") -> bool:
        """Whether it is up to date. The group of a CompositePodGroup has its parts added."""
        if self.ref.api_group == COMPOSITE:
            return (self.uid, self.generation) == (stored.uid, stored.generation)
        return self == stored

    @property
    def demand(self) -> int:
        """A number that rises with each of the minimums."""
        return self.min_member + sum(role.minimum for role in self.roles)


class Run(NamedTuple):
    """What is remembered of one job's use of a PodGroup, since its pods do not show it."""

    owners: frozenset[str] = frozenset()
    """The UIDs of the controllers that have had a member on a node."""
    cleaned_up: int = 0
    """The members that have succeeded, and whose pods are gone."""
    cleaned_up_by_role: tuple[tuple[str, int], ...] = ()
    whole_with: int = 0
    """How many members were bound when the minimum was last met. 0 if it has not started."""
    whole_demand: int = 0
    """`Group.demand` at that time."""
    min_resources_taken: bool = False
    """Whether the members have taken all of minResources."""
    started: float = 0.0
    """When it first became whole, or 0. It starts anew only once all its members have left."""


class History(NamedTuple):
    """The facts about a gang that its status keeps, since its pods do not show them."""

    partly_bound_since: float | None = None
    finishing: bool = False
    phase: str = "Pending"
    last_gain: float | None = None
    """When its reservation began or last gained room, if it has one."""
    rests_until: float | None = None
    """Until when it may not reserve, since a reservation has lapsed."""
    reserved_nodes: tuple[str, ...] = ()
    """Those of its reservation, unless they are more than a status lists."""


class StoredGroup(NamedTuple):
    """A PodGroup's spec, and what Berth has recorded in its status."""

    group: Group
    history: History = History()
    run: Run = Run()
    succeeded: int = 0
    suspended_jobs: tuple[JobRef, ...] = ()
    fresh_start: tuple[Pod, ...] = ()
    """Stand-ins for the gang's next pods, on the nodes where room is held for them."""
    late_members: tuple[Pod, ...] = ()
    vacancies: tuple[Pod, ...] = ()


def read_stored_group(found: wire.CustomResource) -> StoredGroup:
    status = _readable(found.status if isinstance(found.status, dict) else {})
    reservation, run = status.reservation, status.run or RunStatus()
    nodes = reservation.nodes if reservation else []
    history = History(
        partly_bound_since=_seconds(status.partly_bound_since),
        finishing=status.finishing is True,
        phase=status.phase,
        last_gain=(_seconds(reservation.last_gain_time) or math.inf) if reservation else None,
        rests_until=_seconds(status.rests_until),
        reserved_nodes=tuple(nodes) if reservation and reservation.node_count == len(nodes) else (),
    )
    # Release 0.1.0 wrote no run, but its phase says that the gang was whole.
    was_whole = status.run is None and status.phase in ("Scheduled", "Running")
    remembered = Run(
        owners=frozenset(run.controllers),
        cleaned_up=max(run.cleaned_up, 0),
        cleaned_up_by_role=tuple((each.name, each.count) for each in run.cleaned_up_by_role),
        whole_with=status.bound if was_whole else run.whole_with,
        whole_demand=run.whole_minimum,
        min_resources_taken=run.resources_taken,
        started=_seconds(run.start_time) or 0.0,
    )
    group = _group(found)
    jobs = tuple(
        JobRef(each.api_version, each.kind, group.ref.namespace, each.name, each.uid)
        for each in status.suspended_jobs or ()
    )
    serials = count()
    held = (
        tuple(_stand_in(group, next(serials), each) for each in listed or ())
        for listed in (status.fresh_start, status.late_members, status.vacancies)
    )
    return StoredGroup(group, history, remembered, status.succeeded, jobs, *held)


def _stand_in(group: Group, index: int, held: HeldRoom) -> Pod:
    name, requests = group.ref.name, {k: str(each) for k, each in held.requests.items()}
    meta = wire.Metadata(
        name, group.ref.namespace, f"{group.uid}/{index}", labels={GROUP_LABEL: name}
    )
    container = wire.Container(resources=wire.Resources(requests))
    spec = wire.PodSpec(priority=held.priority, containers=[container])
    return read_pod(wire.Pod(meta, spec)).on(held.node)


def _readable(status: Mapping[str, Any]) -> GroupStatus:
    """Reads a status. A field that is unreadable counts as absent, and Berth writes it anew."""
    read = {k: v for k, v in status.items() if k != "conditions"}
    try:
        return GroupStatus.model_validate(read)
    except ValidationError as invalid:
        broken = {error["loc"][0] for error in invalid.errors()}
        return GroupStatus.model_validate({k: v for k, v in read.items() if k not in broken})


def _seconds(timestamp: str | None) -> float | None:
    try:
        return seconds_of(timestamp) or None
    except ValueError:
        return None


def _group(found: wire.CustomResource) -> Group:
    meta = found.metadata
    ref = GroupRef(GROUP, meta.namespace, meta.name)
    origin = ref, meta.uid, meta.generation, seconds_of(meta.creation_timestamp)
    made_for = None
    if MADE_BY_BERTH in meta.labels.items():
        made_for = next((bounded(o.uid) for o in meta.owner_references if o.controller), "")
    try:
        spec = GroupSpec.model_validate(found.spec or {})
    except ValidationError as invalid:
        return Group(*origin, made_for=made_for, problem=problems_in(invalid))
    return Group(
        *origin,
        min_member=spec.min_member,
        min_resources=amounts_of(spec.min_resources),
        roles=tuple(Role(r.name, r.min_member, r.selector.parsed()) for r in spec.roles),
        required=tuple(spec.topology.required),
        preferred=tuple(spec.topology.preferred),
        sub_groups=tuple(map(read_sub_group, spec.sub_groups)),
        reserve_after=spec.reserve_after_seconds,
        partial_bind_timeout=spec.partial_bind_timeout_seconds,
        has_own_timeout="partial_bind_timeout_seconds" in spec.model_fields_set,
        made_for=made_for,
    )


def read_sub_group(spec: SubGroupSpec) -> SubGroupRule:
    return SubGroupRule(
        spec.name,
        spec.selector.parsed(),
        group_by=tuple(spec.group_by),
        required=tuple(spec.topology.required),
        preferred=tuple(spec.topology.preferred),
    )


def amounts_of(quantities: Mapping[str, int | str]) -> Amounts:
    amounts = {
        bounded(name): in_units(name, thousandths(str(each))) for name, each in quantities.items()
    }
    return tuple(sorted(item for item in amounts.items() if item[1] > 0))
