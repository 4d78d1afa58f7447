"""The PodGroup resource. Its docstrings are what `kubectl explain` prints."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from berth.model.schemas.base import (
    AS_A_SET,
    DISTINCT,
    KEYED_BY_NAME,
    MAX_INT32,
    Conditions,
    LabelKey,
    LabelSelector,
    Model,
    Quantity,
    Seconds,
    Timestamp,
    check_resource_names,
)

MAX_LISTED_NODES = 64
MAX_LISTED_CONTROLLERS = 64
MAX_LISTED_JOBS = 256
MAX_HELD_MEMBERS = 4096
MAX_HELD_RESOURCES = 64
MAX_UID = 128
MAX_ROLES = 16
MAX_SUB_GROUPS = 32


Count = Annotated[int, Field(ge=1, le=MAX_INT32)]
LabelKeys = Annotated[list[LabelKey], Field(max_length=8, json_schema_extra=AS_A_SET), DISTINCT]
Phase = Literal["Pending", "Scheduled", "Running", "Succeeded", "Failed"]


class RoleSpec(Model):
    """A kind of member of which the gang needs a number."""

    name: Annotated[str, Field(min_length=1, max_length=63)]
    """What messages call it."""
    selector: LabelSelector
    """The members that have this role, by their labels. A member can have several roles."""
    min_member: Count
    """How many of them must be able to start."""


class TopologySpec(Model):
    required: LabelKeys = []
    """Node labels. All members share one value of each."""
    preferred: LabelKeys = []
    """Node labels, the most important first. The members span as few values as possible."""


class SubGroupSpec(Model):
    """Parts of the gang, each of which is kept close together."""

    name: Annotated[str, Field(min_length=1, max_length=63)]
    """What messages call them."""
    selector: LabelSelector = LabelSelector()
    """The members that this is about, by their labels. All members if absent."""
    group_by: LabelKeys = []
    """Pod labels. Each set of values is one sub-group, and a missing label counts as a value.
    If absent, the selected members are one sub-group."""
    topology: TopologySpec = TopologySpec()
    """Keeps each sub-group's members close together. Sub-groups may share a domain."""


class GroupSpec(Model):
    min_member: Count
    """No member is bound until this many can be, counting those of the same run that are
    already bound or have succeeded."""
    min_resources: Annotated[
        dict[str, Quantity], Field(max_length=32), AfterValidator(check_resource_names)
    ] = {}
    """Room that must exist before the gang starts, even if its pods do not yet ask for it.
    It stays promised, against other gangs, until they have."""
    roles: Annotated[
        list[RoleSpec], Field(max_length=MAX_ROLES, json_schema_extra=KEYED_BY_NAME), DISTINCT
    ] = []
    """Further minimums, which must hold together with minMember."""
    topology: TopologySpec = TopologySpec()
    """Keeps the members close together."""
    sub_groups: Annotated[
        list[SubGroupSpec],
        Field(max_length=MAX_SUB_GROUPS, json_schema_extra=KEYED_BY_NAME),
        DISTINCT,
    ] = []
    """Parts with a topology of their own. A member that several entries select obeys them all."""
    reserve_after_seconds: Seconds = 300
    """After the gang has waited this long, room that comes free is held for it. 300 if absent."""
    partial_bind_timeout_seconds: Seconds = 300
    """After the gang has been partly bound and below its minimum this long, its bound members
    are evicted, unless the minimum was raised. 0 means never. If absent, 300 applies, but a gang
    that has been whole keeps its members unless it is a job and their room is needed."""


class ReservationStatus(Model):
    node_count: int = 0
    """On how many nodes room is held."""
    nodes: Annotated[list[str], Field(max_length=MAX_LISTED_NODES)] = []
    """The first of those nodes, by name."""
    lent_until: Timestamp | None = None
    """Pods whose activeDeadlineSeconds ends before this may use the room."""
    last_gain_time: Timestamp | None = None
    """When the reservation began, or last gained room."""


class TurnStatus(Model):
    queue: str | None = None
    """The Queue of its namespace, if it has one."""
    standing: Literal["Guaranteed", "Borrowing"] | None = None
    """Whether it would be within a guarantee of its Queue or an ancestor, after those ahead."""
    ahead: int = 0
    """The waiting gangs and pods that go first and ask for the same devices, or like it for none.
    Above ten, it may be off by a tenth."""
    earliest_start: Timestamp | None = None
    """When the deadlines of running pods will have freed enough. Those ahead may take that room,
    and pods may end sooner."""


class RoleCount(Model):
    name: Annotated[str, Field(max_length=63)]
    """The role."""
    count: int
    """Its members."""


class RunStatus(Model):
    controllers: Annotated[
        list[Annotated[str, Field(max_length=MAX_UID)]], Field(max_length=MAX_LISTED_CONTROLLERS)
    ] = []
    """The UIDs of the controllers whose pods have been bound."""
    cleaned_up: int = 0
    """The members that have succeeded, and whose pods are gone."""
    cleaned_up_by_role: Annotated[list[RoleCount], Field(max_length=MAX_ROLES)] = []
    """The same for each role."""
    whole_with: int = 0
    """How many members were bound when the minimum was last met."""
    whole_minimum: int = 0
    """The sum of minMember and the roles' minimums at that time."""
    resources_taken: bool = False
    """True once the members have taken all of minResources."""
    start_time: Timestamp | None = None
    """When the gang started, which its Queue's minRunSeconds counts from."""


class SuspendedJob(Model):
    api_version: str
    """Its API group and version."""
    kind: str
    """Such as Job."""
    name: str
    """Its name, in the PodGroup's namespace."""
    uid: str
    """A later job of the same name has another."""


class HeldRoom(Model):
    node: str
    """Where it is."""
    requests: Annotated[dict[str, Quantity], Field(max_length=MAX_HELD_RESOURCES)]
    """What one member needs."""
    priority: int
    """A pod with a higher one may take the room."""


class GroupStatus(Model):
    phase: Phase = "Pending"
    """Pending until the minimum is bound, then Scheduled, then Running once the minimum runs.
    Succeeded or Failed when every member has finished."""
    members: int = 0
    """The pods of the present run, apart from those being deleted."""
    bound: int = 0
    """The members that have a node and have not finished."""
    running: int = 0
    """The members that run."""
    succeeded: int = 0
    """The members of the present run that have succeeded, even if their pods are gone."""
    scheduler_name: str | None = None
    """The members' schedulerName. A Berth that does not serve it leaves this status alone."""
    partly_bound_since: Timestamp | None = None
    """Since when some members are bound, but not the minimum."""
    finishing: bool | None = None
    """True once a member has succeeded. Such a gang is never released."""
    reservation: ReservationStatus | None = None
    """The room that is being held for the gang."""
    turn: TurnStatus | None = None
    """Its place in the line, while it waits for room or quota."""
    rests_until: Timestamp | None = None
    """Its reservation has lapsed, and it gets no other before this time."""
    run: RunStatus | None = None
    """What Berth remembers of the job that uses the group now."""
    suspended_jobs: Annotated[list[SuspendedJob], Field(max_length=MAX_LISTED_JOBS)] | None = None
    """The jobs that Berth is suspending, and will resume once their pods have gone."""
    fresh_start: Annotated[list[HeldRoom], Field(max_length=MAX_HELD_MEMBERS)] | None = None
    """The room that is held while the gang's members are replaced, so that it can start whole."""
    late_members: Annotated[list[HeldRoom], Field(max_length=MAX_HELD_MEMBERS)] | None = None
    """The room that is held for members that are made only once others are bound or ready."""
    vacancies: Annotated[list[HeldRoom], Field(max_length=MAX_HELD_MEMBERS)] | None = None
    """The room of lost members, which is held while a job framework makes them anew."""
    observed_generation: int = 0
    """The generation of the spec that Berth last read."""
    conditions: Conditions = []
    """Scheduled is True once the minimum is bound. Until then, its message says what is short."""


class PodGroup(Model):
    """A gang: pods that start together or not at all. Pods join it with the label
    scheduling.berth.dev/pod-group. Berth makes one for each workload that is a gang."""

    spec: GroupSpec
    """What the gang needs in order to start."""
    status: GroupStatus = GroupStatus()
    """How far the gang has come."""
