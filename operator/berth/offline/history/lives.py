"""Folds all versions of one pod into the times of its life."""

import math
from collections.abc import Sequence

from msgspec import Struct

from berth.model import wire
from berth.model.frameworks.table import JOB_INDEX
from berth.model.gangs.membership import named_group
from berth.model.gangs.workload import place_in
from berth.model.pod import Lifetime, read_lifetime
from berth.offline.input.document import FieldError, Json
from berth.offline.input.inventory import checked_seconds
from berth.offline.input.normalize import converted
from berth.planner.gangs.frameworks.late_hold import seconds_held

# The server's times are in whole seconds. A recording's own are finer, and count if they are near.
_NEAR_SECONDS = 2.0
# A pod that is still stopping in a list has any grace period that its tenant likes.
_MAX_GRACE_SECONDS = 600


class _Ended(wire.Wire, frozen=True):
    finished_at: str | None = None


class _State(wire.Wire, frozen=True):
    terminated: _Ended = _Ended()


class _Container(wire.Wire, frozen=True):
    state: _State = _State()


class _Status(wire.Wire, frozen=True):
    phase: str = ""
    start_time: str | None = None
    conditions: Sequence[wire.Condition] = ()
    container_statuses: Sequence[_Container] = ()


class _Spec(wire.Wire, frozen=True):
    node_name: str = ""
    restart_policy: str = "Always"
    active_deadline_seconds: int = 0
    termination_grace_period_seconds: int = 30
    scheduling_gates: Sequence[wire.Named] = ()
    scheduling_group: wire.SchedulingGroup | None = None


class _Metadata(wire.Metadata, frozen=True):
    deletion_grace_period_seconds: int | None = None


class _Version(wire.Object, frozen=True):
    metadata: _Metadata
    spec: _Spec
    status: _Status = _Status()


class Life(Struct):
    """One pod of the history. A time is infinite if that has not happened."""

    uid: str
    namespace: str
    slot: str
    """Equal for a pod and for one that may replace it."""
    owner: str
    group: str
    framework_run: str
    """Equal for the pods of one start of a framework's gang, and else empty."""
    lifetime: Lifetime
    created: float
    first_seen: float
    last_seen: float
    ungated: float
    started: float
    finished: float
    """When its containers ended."""
    stopped: float
    """When it was told to stop, if it had not finished by then."""
    gone: float
    has_finished: bool
    """This may be true without a time."""
    is_disrupted: bool
    """Whether it was evicted or preempted."""

    @property
    def arrived(self) -> float:
        return self.ungated if self.ungated < math.inf else self.created

    @property
    def ended(self) -> float:
        return min(self.finished, self.gone)

    @property
    def is_task(self) -> bool:
        """Whether it runs until its work is done, and not until it is deleted."""
        ends_by_itself = self.has_finished and self.stopped == math.inf
        return self.lifetime is Lifetime.TASK or (
            self.lifetime is Lifetime.SERVICE and ends_by_itself
        )

    @property
    def may_be_replaced(self) -> bool:
        """A job that is suspended or restarted deletes its pods, and does not mark them."""
        was_deleted = self.stopped < math.inf and self.is_task and bool(self.owner)
        return (self.is_disrupted or was_deleted) and self.lifetime < Lifetime.DAEMON

    @property
    def latest(self) -> float:
        times = self.arrived, self.started, self.finished, self.stopped, self.gone, self.last_seen
        return max(each for each in times if each < math.inf)

    def is_late_after(self, first: "Life") -> bool:
        """Whether it was made because the first pod of its gang had started."""
        lag = self.arrived - first.started
        # In whole seconds, it may also be one that the gang needed for its start.
        is_after = lag > 0 or (lag == 0 and self.arrived > first.arrived + 2 * _NEAR_SECONDS)
        return is_after and (self.is_task or lag < seconds_held(None))

    def merged(self, later: "Life") -> "Life":
        """Each of its times is that of the first version that shows one."""
        for name in ("created", "first_seen", "ungated", "started", "finished", "stopped", "gone"):
            if (time := getattr(self, name)) < math.inf:
                setattr(later, name, time)
        later.stopped = self.stopped if self.has_finished else later.stopped
        later.has_finished |= self.has_finished
        return later


def read_life(body: Json, seen: float | None, *, is_gone: bool, old: Life | None) -> Life:
    """`seen` is when a recording saw this version, and `old` is what came before it."""
    pod = converted(body, _Version)
    meta, spec, status = pod.metadata, pod.spec, pod.status
    created = checked_seconds(meta.creation_timestamp, "metadata.creationTimestamp")
    owner = next((each for each in meta.owner_references if each.controller), None)
    brief = wire.Pod(
        meta,
        wire.PodSpec(
            restart_policy=spec.restart_policy,
            active_deadline_seconds=spec.active_deadline_seconds,
            scheduling_group=spec.scheduling_group,
        ),
    )
    owner_uid = (owner.uid or f"{meta.namespace}/{owner.kind}/{owner.name}") if owner else ""
    place = owner and place_in(
        owner.api_version, owner.kind, owner.name, meta.namespace, meta.labels
    )
    shared = (meta.labels.get(key, "") for key in place.framework.shared_labels) if place else ()
    has_finished, started, finished = _run(pod, created, seen)
    disrupted = _since(status, "DisruptionTarget") if status.phase != "Succeeded" else None
    is_ungated = old is None or old.ungated < math.inf
    life = Life(
        uid=meta.uid,
        namespace=meta.namespace,
        slot=_slot(meta, owner, f"{owner_uid}/{place.role if place else ''}"),
        owner=owner_uid,
        group=str(named_group(brief) or (place.gang if place else "")),
        framework_run=" ".join([str(place.gang), *shared]) if place else "",
        lifetime=read_lifetime(brief, owner),
        created=_refined(created, seen),
        first_seen=seen or created,
        last_seen=seen or -math.inf,
        ungated=math.inf if spec.scheduling_gates else _refined(created, seen),
        started=_refined(started, seen),
        finished=_refined(finished, seen),
        stopped=_stopped(pod, old, seen, finished if disrupted is not None else None),
        gone=seen if is_gone and seen else math.inf,
        has_finished=has_finished,
        is_disrupted=disrupted is not None,
    )
    if not is_ungated and seen and not spec.scheduling_gates:
        life.ungated = seen
    if seen is None and meta.deletion_timestamp and not has_finished:
        life.gone = life.stopped + min(spec.termination_grace_period_seconds, _MAX_GRACE_SECONDS)
    if is_gone and not has_finished:
        life.stopped = min(life.stopped, life.gone)
    if old is None:
        return life
    # Files may be given in any order, and a list of pods may be older than another.
    is_earlier = seen < old.last_seen if seen else old.has_finished and not has_finished
    return life.merged(old) if is_earlier else old.merged(life)


def _run(pod: _Version, created: float, seen: float | None) -> tuple[bool, float, float]:
    """Returns whether the pod has finished, when it started, and when it finished."""
    status, path = pod.status, "status.containerStatuses.state.terminated.finishedAt"
    ends = [each.state.terminated.finished_at for each in status.container_statuses]
    has_finished = status.phase in ("Succeeded", "Failed") or (
        not status.phase and bool(ends) and all(ends)
    )
    started = math.inf
    if status.start_time:
        started = checked_seconds(status.start_time, "status.startTime")
    elif pod.spec.node_name or any(ends):
        started = _since(status, "PodScheduled") or created
    if not has_finished:
        return False, started, math.inf
    # A container that could not start has the year 1970 here.
    times = [checked_seconds(each, path) for each in ends if each and each > "1971"]
    finished = max(times, default=0.0) or _since(status, "Ready", "False") or seen or math.inf
    if times and started < math.inf and finished < started - _NEAR_SECONDS:
        raise FieldError(path, "is before status.startTime")
    return True, started, finished


def _stopped(pod: _Version, old: Life | None, seen: float | None, evicted: float | None) -> float:
    """`evicted` is when it finished, if it has been evicted."""
    due, has_finished = pod.metadata.deletion_timestamp, pod.status.phase in ("Succeeded", "Failed")
    if not due or (has_finished and evicted is None):
        return math.inf if evicted is None else evicted
    if old and seen and seen >= old.last_seen:
        return seen
    grace = pod.metadata.deletion_grace_period_seconds
    grace = pod.spec.termination_grace_period_seconds if grace is None else grace
    return min(checked_seconds(due, "metadata.deletionTimestamp") - grace, seen or math.inf)


def _since(status: _Status, kind: str, state: str = "True") -> float | None:
    for each in status.conditions:
        if each.type == kind and each.status == state:
            time = each.last_transition_time
            return checked_seconds(time, "status.conditions.lastTransitionTime") if time else 0.0
    return None


def _refined(time: float, seen: float | None) -> float:
    return seen if seen and abs(seen - time) < _NEAR_SECONDS else time


def _slot(meta: wire.Metadata, owner: wire.OwnerReference | None, role: str) -> str:
    if owner is None or owner.is_a("apps", "StatefulSet"):
        return f"{meta.namespace}/{meta.name}"
    return f"{role}/{meta.labels.get(JOB_INDEX, '')}"
