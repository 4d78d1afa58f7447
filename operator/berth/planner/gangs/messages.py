"""Says why a gang waits."""

from collections import Counter
from collections.abc import Sequence

from berth.allocators.devices.allocator import devices_of
from berth.cluster.gangs import STAYING, Gang, Gangs, Need, Stage
from berth.filters.rejection import RequeueOn
from berth.model.gangs.workload import Workload
from berth.model.pod import Pod
from berth.model.quantity import timestamp_of
from berth.model.reasons import Reason
from berth.planner.diagnosis.causes import PromisesShort
from berth.planner.diagnosis.diagnosis import Diagnosis, GangFit, NextMember, stated
from berth.planner.gangs.layout import Layout
from berth.planner.gangs.placement import GangPlacer
from berth.planner.gangs.topology.refusals import lacking_sub_groups, unusable_topology

# The search keeps an array over all nodes for each shape.
MAX_SHAPES = 4096


def too_varied(placer: GangPlacer) -> Diagnosis | None:
    """Returns why the gang is not tried, if it is too varied or its rules conflict."""
    if (count := len(placer.shapes)) <= MAX_SHAPES:
        problem = devices_of(placer.cluster).too_varied(shape[0] for shape in placer.shapes)
        return stated(Reason.LIMIT_EXCEEDED, problem) if problem else unusable_topology(placer)
    message = f"the members differ in {count} ways of requests, rules or claims; the limit is"
    return stated(Reason.LIMIT_EXCEEDED, f"{message} {MAX_SHAPES}")


def not_ready(gang: Gang, available: Sequence[Pod], gangs: Gangs) -> Diagnosis | None:
    """Returns what the gang lacks that no node could make up for. No autoscaler acts on it."""
    if gang.obstacle:
        return stated(Reason(gang.obstacle.reason), gang.obstacle.message)
    if gang.group is None:
        return stated(Reason.POD_GROUP_NOT_FOUND, f"{gang.ref} does not exist")
    if gang.group.problem:
        return stated(Reason.INVALID_SPEC, f"{gang.ref} is unusable: {gang.group.problem}")
    need = gang.need(*STAYING)
    need = need._replace(members=need.members - gang.late.size * bool(available))
    if not need.given(available).is_met and (ended := stopped(gangs.makers_of(gang.ref))):
        return ended
    in_order, later = _started_in_order(available, gangs)
    if in_order and not need.given(pod for pod in available if pod.uid not in later).is_met:
        message = (
            f"waiting for more pods of {gang.ref}, but {in_order} makes each only once the last is"
            " ready; set its podManagementPolicy: Parallel"
        )
        return stated(Reason.NOT_ENOUGH_MEMBERS, message)
    if need._replace(quorum=None).given(available).is_met:
        return lacking_sub_groups(gang, available)
    return _too_few_members(gang, gang.group.min_member)


def _too_few_members(gang: Gang, wanted: int) -> Diagnosis:
    pending = gang.at(Stage.PENDING)
    missing = gang.need(*STAYING).given(pod for pod in pending if not pod.gated)
    if missing.is_met:
        return stated(Reason.SCHEDULER_ERROR, "waiting to try members again after an error")
    causes = _roles_short(missing)
    if missing.members > 0:
        causes.insert(0, f"{wanted - missing.members} of {wanted} members exist")
    causes += _held_for_late_members(gang)
    if gated := sum(pod.gated for pod in pending):
        causes.append(f"{gated} more cannot count until their scheduling gates go")
    if gang.pending_for_other_schedulers:
        causes.append(other_schedulers(gang.pending_for_other_schedulers))
    message = f"waiting for {missing.size} more pod(s) of {gang.ref}: {'; '.join(causes)}"
    return stated(Reason.NOT_ENOUGH_MEMBERS, message)


def _held_for_late_members(gang: Gang) -> list[str]:
    if not (held := len(gang.displacement.late)):
        return []
    until = timestamp_of(gang.displacement.late_until)
    return [f"room is held until {until} for {held} that are made later"]


def stopped(workloads: Sequence[Workload]) -> Diagnosis | None:
    """Says so if none of a gang's workloads makes pods, since they are suspended or have failed."""
    if any(each.makes_pods for each in workloads):
        return None
    for each in workloads:
        if each.suspended and not each.has_failed:
            by = " by Berth, until its pods have left" * each.suspended.by_berth
            return stated(Reason.SUSPENDED, f"{each} is suspended{by}")
    failed = next((each for each in workloads if each.has_failed), None)
    return stated(Reason.JOB_FAILED, f"{failed} has failed") if failed else None


def other_schedulers(names: Counter[str]) -> str:
    name, count = min(names.items(), key=lambda each: (-each[1], each[0]))
    return f"{count} pod(s) of it have the schedulerName {name}, which this Berth does not serve"


def _started_in_order(pods: Sequence[Pod], gangs: Gangs) -> tuple[Workload | None, set[str]]:
    """Returns a StatefulSet that starts its pods in order, and those that it would not make yet."""
    by_owner: dict[str, list[Pod]] = {}
    for pod in pods:
        if pod.is_stateful:
            by_owner.setdefault(pod.owner_uid, []).append(pod)
    found, later = None, set[str]()
    for first, *others in by_owner.values():
        if (workload := gangs.workload_of(first)) and workload.starts_in_order:
            found = workload if workload.at_once > 1 else found
            later.update(pod.uid for pod in others)
    return found, later


def why_it_does_not_fit(placer: GangPlacer, layout: Layout) -> Diagnosis:
    """Says how many members fit, what is short, and why the next one has no node."""
    unit = placer.unit
    group = unit.gang.group if unit.gang and unit.is_minimum else None
    total = group.min_member - unit.need.members + unit.need.size if group else 0
    if group and unit.gang and unit.need.quorum and unit.gang.need(*STAYING).is_met:
        total = unit.need.size  # of one more sub-group
    if layout.room_short:
        cause = PromisesShort(layout.room_short, total)
        return Diagnosis(cause, RequeueOn.ROOM | RequeueOn.PROTECTION, lacks_only_room=True)
    if group is None:
        return layout.left_out[0][1]

    need, short, requeue_on = layout.need, Counter[str](), RequeueOn.NONE
    for pod, diagnosis in layout.left_out:
        requeue_on |= diagnosis.requeue_on
        if need.wants(pod):
            need = need.given([pod])
            short.update({resource: pod.demand.of(resource) for resource in diagnosis.scarcest})
    roles = tuple(_roles_short(layout.need))
    outside = layout.outside if placer.outside_for(layout.left_out[0][0]) else None
    next_member = NextMember(layout.left_out[0][0], layout.placed, outside)
    fit = GangFit(total - layout.need.size, total, tuple(sorted(short.items())), roles, next_member)
    return Diagnosis(layout.left_out[0][1].cause, requeue_on, layout.lacks_room, fit)


def _roles_short(need: Need) -> list[str]:
    return [
        f"role {role.name} has {role.minimum - short} of {role.minimum}"
        for role, short in need.roles
        if short > 0
    ]
