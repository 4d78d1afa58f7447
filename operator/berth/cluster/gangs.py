"""Each PodGroup with its members, and how many more it needs. Trials do not change these."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple, TypeVar

from berth.cluster.composites import Composites
from berth.cluster.gang_workloads import GangWorkloads
from berth.cluster.sub_groups import Quorum, SubGroups
from berth.model.gangs.membership import GroupRef
from berth.model.gangs.pod_group import Disruption, Group, Role, Run
from berth.model.gangs.suspension import JobRef
from berth.model.gangs.workload import Place, Workload, group_of_job_in_set, place_of
from berth.model.pod import Pod

K = TypeVar("K")


class Stage(Enum):
    """How far a member of a gang has come."""

    PENDING = auto()
    ASSUMED = auto()
    BOUND = auto()
    RUNNING = auto()
    LEAVING = auto()
    SUCCEEDED = auto()
    FAILED = auto()
    EARLIER = auto()
    """It ended in an earlier run, and counts for nothing."""


CONFIRMED = (Stage.BOUND, Stage.RUNNING)
STAYING = (Stage.ASSUMED, *CONFIRMED)
LIVE = (Stage.PENDING, *STAYING)
ENDED = (Stage.SUCCEEDED, Stage.FAILED)

# Classes above this are Kubernetes' own, and no quota keeps a PodGroup from naming them.
_HIGHEST_USER_PRIORITY = 1_000_000_000


class Obstacle(NamedTuple):
    """Why a gang's PodGroup cannot be acted on as it is."""

    reason: str
    message: str


@dataclass(slots=True)
class Displacement:
    """What must be in a gang's status before its members go, so that a restart loses none of it."""

    suspended: dict[str, JobRef] = field(default_factory=dict)
    """The jobs that Berth is suspending, by UID."""
    room: list[Pod] = field(default_factory=list)
    """For a fresh start, stand-ins for its next pods on the nodes that are held for them."""
    late: list[Pod] = field(default_factory=list)
    """The same for its late members."""
    late_until: float = 0.0
    vacant: list[Pod] = field(default_factory=list)
    """The lost members whose room is held while their framework makes them anew."""


class LateMembers(NamedTuple):
    """The members that a controller makes only once others are bound or ready."""

    size: int = 0
    stand_ins: Callable[[], list[Pod]] = list
    """Makes them anew for each use, since a tenant's few pods can call for very many."""
    shapes: Callable[[], list[tuple[Pod, int]]] = list
    """Returns one for each template, and how many have that."""


class Need(NamedTuple):
    """How many more members a gang needs, in all and for each role. Negative if it has spares."""

    members: int
    roles: tuple[tuple[Role, int], ...] = ()
    quorum: Quorum | None = None
    """Set if it has sub-groups that start whole or not at all."""

    @property
    def is_met(self) -> bool:
        if self.quorum and not self.quorum.is_met:
            return False
        return self.members <= 0 and all(short <= 0 for _, short in self.roles)

    @property
    def size(self) -> int:
        """The number of pods that would meet the need, if none has two roles."""
        size = max(self.members, sum(max(short, 0) for _, short in self.roles))
        return size if size or self.is_met else 1

    def admits(self, pods: Iterable[Pod]) -> bool:
        """Whether none of these pods, which it has been given, is in a sub-group that is short."""
        return self.quorum is None or all(map(self.quorum.admits, pods))

    def lacks_role_of(self, pod: Pod) -> bool:
        if self.quorum and self.quorum.wants(pod):
            return True
        return any(short > 0 and role.includes(pod) for role, short in self.roles)

    def wants(self, pod: Pod) -> bool:
        return self.members > 0 or self.lacks_role_of(pod)

    def given(self, pods: Iterable[Pod], sign: int = 1) -> "Need":
        """Returns the need that is left once these pods have joined."""
        pods = list(pods)
        roles = ((role, short - sign * sum(map(role.includes, pods))) for role, short in self.roles)
        quorum = self.quorum and self.quorum.given(pods, sign)
        return Need(self.members - sign * len(pods), tuple(roles), quorum)

    def without(self, pods: Iterable[Pod]) -> "Need":
        return self.given(pods, -1)


class Gang:
    """One PodGroup and its members, by stage.

    Counts are kept as members come and go, since a gang can have thousands.
    """

    def __init__(self, ref: GroupRef) -> None:
        self.ref = ref
        self.group: Group | None = None
        """None while only its pods exist."""
        self.members: dict[Stage, dict[str, Pod]] = {stage: {} for stage in Stage}
        self.scheduler_names: Counter[str] = Counter()
        self.obstacle: Obstacle | None = None
        self.run = Run()
        self.displacement = Displacement()
        self.reported_successes = 0
        """What the run's Jobs have counted, which includes pods that were never seen to end."""
        self.later_completions = 0
        """So many successes do not count, since their Job starts other pods in their place."""
        self.live_owners: Counter[str] = Counter()
        """The UIDs of the controllers of live members. Bare pods count under ""."""
        self.placed_owners: Counter[str] = Counter()
        """The same for the run's members that have a node, or have ended on one."""
        self.pending_for_other_schedulers: Counter[str] = Counter()
        """The pending pods that name it and another scheduler, by that one's name."""
        self.adopted = 0
        """The live members that are in it through their workload."""
        self.workload: Workload | None = None
        """The workload that Berth makes its PodGroup for, as it was at the last review."""
        self.late = LateMembers()
        self.counted_successes: int | None = None
        """For a JobSet, those that count toward the minimum of the Jobs that run now."""
        self.place: Place | None = None
        """That of any member that a framework has made."""
        self.by_place: Counter[tuple[Stage, str, str]] = Counter()
        """Such members by stage, role and copy."""
        self.attempts: Counter[str] = Counter()
        """The live ones by the start that they belong to."""
        self.sub_groups = SubGroups()
        self._stage_of: dict[str, Stage] = {}
        self._by_role: Counter[tuple[Stage, Role]] = Counter()
        self._eldest: Pod | None = None

    @property
    def size(self) -> int:
        return len(self._stage_of)

    @property
    def pending(self) -> Iterable[Pod]:
        return self.members[Stage.PENDING].values()

    @property
    def succeeded(self) -> int:
        return max(self.count(Stage.SUCCEEDED) + self.run.cleaned_up, self.reported_successes)

    @property
    def may_be_spared(self) -> bool:
        """Whether a member is only marked as evicting, so that it stays if its plan fails."""
        return not all(pod.terminating for pod in self.members[Stage.LEAVING].values())

    @property
    def is_usable(self) -> bool:
        return self.group is not None and not self.group.problem and self.obstacle is None

    def set_group(self, group: Group | None) -> None:
        self.group = group
        self._by_role.clear()
        self.sub_groups = SubGroups(group.sub_groups if group else ())
        for stage, pods in self.members.items():
            for pod in pods.values():
                self._count_roles(pod, stage, +1)

    def add(self, pod: Pod, stage: Stage) -> None:
        self._stage_of[pod.uid] = stage
        self.members[stage][pod.uid] = pod
        self._count(pod, stage, +1)
        if stage is not Stage.EARLIER and self._eldest and _age(pod) < _age(self._eldest):
            self._eldest = pod

    def remove(self, uid: str) -> tuple[Pod, Stage]:
        stage = self._stage_of.pop(uid)
        pod = self.members[stage].pop(uid)
        self._count(pod, stage, -1)
        if self._eldest and self._eldest.uid == uid:
            self._eldest = None
        return pod, stage

    def retire(self, is_earlier: Callable[[Pod], bool]) -> None:
        """Takes these ended members out of the present run."""
        for pod in filter(is_earlier, self.at(*ENDED)):
            self.remove(pod.uid)
            self.add(pod, Stage.EARLIER)

    def remember_success(self, gone: Pod) -> None:
        before = dict(self.run.cleaned_up_by_role)
        by_role = (
            (role.name, before.get(role.name, 0) + role.includes(gone))
            for role in (self.group.roles if self.group else ())
        )
        self.run = self.run._replace(
            cleaned_up=self.run.cleaned_up + 1, cleaned_up_by_role=tuple(sorted(by_role))
        )

    def at(self, *stages: Stage) -> list[Pod]:
        return [pod for stage in stages for pod in self.members[stage].values()]

    def count(self, *stages: Stage) -> int:
        return sum(len(self.members[stage]) for stage in stages)

    def need(self, *counted: Stage) -> Need:
        """Returns what the gang lacks, counting members at these stages and succeeded ones."""
        if self.group is None or self.group.problem:
            return Need(0)
        stages, gone = (*counted, Stage.SUCCEEDED), dict(self.run.cleaned_up_by_role)
        roles = (
            (r, r.minimum - gone.get(r.name, 0) - sum(self._by_role[each, r] for each in stages))
            for r in self.group.roles
        )
        successes = max(self.succeeded - self.later_completions, 0)
        if self.counted_successes is not None:
            successes = self.counted_successes
        # Which sub-groups the successes were in is known only while their pods exist.
        is_known = self.succeeded == self.count(Stage.SUCCEEDED)
        quorum = self.sub_groups.quorum(*stages) if is_known else None
        return Need(self.group.min_member - self.count(*counted) - successes, tuple(roles), quorum)

    def can_spare(self, lost: Collection[Pod], *counted: Stage) -> bool:
        """Whether these members can go, and no others are lost with them."""
        if self.group is None or self.group.disruption is Disruption.WHOLE:
            return False
        owns_others = any(pod.uid in self.live_owners for pod in lost)
        return not owns_others and self.need(*counted).without(lost).is_met

    @property
    def eldest(self) -> Pod:
        """The run's member that was created first, whose policy applies to the whole gang."""
        if self._eldest is None:
            if not (members := self.at(*LIVE, Stage.LEAVING, *ENDED)):
                return min(self.at(Stage.EARLIER), key=_age)
            self._eldest = min(members, key=_age)
        return self._eldest

    def _count(self, pod: Pod, stage: Stage, sign: int) -> None:
        self._count_roles(pod, stage, sign)
        if stage is not Stage.EARLIER:
            _add(self.scheduler_names, pod.scheduler_name, sign)
        if stage in LIVE:
            _add(self.live_owners, pod.owner_uid, sign)
            self.adopted += sign * bool(pod.wants_gang)
        if stage in STAYING or stage in ENDED:
            _add(self.placed_owners, pod.owner_uid, sign)
        place = place_of(pod) if pod.wants_gang else None
        if place and (place.gang == self.ref or group_of_job_in_set(pod, place) == self.ref):
            self.place = place
            _add(self.by_place, (stage, place.role, place.copy), sign)
            _add(self.attempts, place.attempt, sign * (stage in LIVE))

    def _count_roles(self, pod: Pod, stage: Stage, sign: int) -> None:
        self.sub_groups.count(pod, stage, sign, is_staying=stage in STAYING)
        for role in self.group.roles if self.group else ():
            self._by_role[stage, role] += sign * role.includes(pod)


def _add(counts: Counter[K], key: K, sign: int) -> None:
    counts[key] += sign
    if not counts[key]:
        del counts[key]


def _age(pod: Pod) -> tuple[str, str]:
    return pod.created, pod.name


class Gangs(GangWorkloads):
    """All gangs, by their PodGroup and by the UID of each member."""

    def __init__(self) -> None:
        super().__init__()
        self.by_ref: dict[GroupRef, Gang] = {}
        self.by_member: dict[str, Gang] = {}
        self.composites = Composites()
        self.stranded: set[GroupRef] = set()
        """Jobs' gangs that have lacked their minimum for so long that any plan may take them."""
        self.priority_classes: dict[str, tuple[int, bool]] = {}
        """Each one's value, and whether it may preempt."""

    def makers_of(self, ref: GroupRef) -> list[Workload]:
        """Returns the workloads whose templates name this PodGroup, or the one that it is for."""
        own = self.workloads.get(ref) or (gang.workload if (gang := self.by_ref.get(ref)) else None)
        return [*self._naming.get(ref, {}).values()] or ([own] if own else [])

    def priority_of(self, group: Group) -> tuple[int, bool] | str | None:
        """Returns a group's own priority and whether it may preempt, or why that is unusable."""
        found = None if group.priority is None else (group.priority, True)
        if found is None and group.priority_class:
            found = self.priority_classes.get(group.priority_class)
            if found is None:
                return f"there is no PriorityClass {group.priority_class}"
        if found and found[0] > _HIGHEST_USER_PRIORITY:
            return "a group may not have the priority of a system class"
        return found

    def named(self, ref: GroupRef) -> Gang:
        """Returns the gang of this PodGroup, and creates it if it is new."""
        if ref not in self.by_ref:
            self.by_ref[ref] = Gang(ref)
        return self.by_ref[ref]

    def set_member(self, uid: str, member: tuple[Pod, Stage] | None) -> list[Gang]:
        """Updates a member, and returns the gang that it was in and the one that it is in now."""
        old, was = self.by_member.pop(uid, None), None
        new = self.named(ref) if member and (ref := member[0].group) else None
        if old:
            pod, was = old.remove(uid)
            if was is Stage.SUCCEEDED and not (member and new is old and member[1] is was):
                old.remember_success(pod)
        if new and member:
            self.by_member[uid] = new
            new.add(member[0], was if new is old and was is Stage.EARLIER else member[1])
        return [each for each in (old, new) if each]
