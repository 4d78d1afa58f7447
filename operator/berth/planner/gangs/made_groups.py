"""The PodGroups that Berth makes for workloads, and keeps in step with them."""

from typing import NamedTuple

from msgspec import structs

from berth.cluster.gangs import Gang, Obstacle
from berth.model.gangs.membership import GROUP_LABEL
from berth.model.gangs.pod_group import Group
from berth.model.gangs.workload import Workload
from berth.model.reasons import Reason

IMAGINED_UID = "imagined"


class GroupWrite(NamedTuple):
    """A workload whose PodGroup is missing or outdated."""

    workload: Workload
    stored: Group | None


def is_wanted(gang: Gang, workload: Workload | None) -> bool:
    return workload is not None and (
        gang.adopted > 0 or (workload.is_annotated and workload.makes_pods)
    )


def compare(
    gang: Gang, workload: Workload, refusal: str
) -> tuple[GroupWrite | None, Obstacle | None]:
    """Returns what must be written, and why the members wait meanwhile."""
    group = gang.group
    if group and group.made_for is None:
        message = (
            f"{gang.ref} was not made by Berth, which needs that name for {workload};"
            f" rename it, or have the pods name it in the label {GROUP_LABEL}"
        )
        return None, Obstacle(Reason.INVALID_SPEC, message) if gang.adopted else None
    wanted = workload.uid, workload.min_member, workload.required, workload.preferred
    stored = group and (group.made_for, group.min_member, group.required, group.preferred)
    write = None if stored == wanted else GroupWrite(workload, group)
    if workload.problem:
        return write, Obstacle(Reason.INVALID_SPEC, f"{workload} is unusable: {workload.problem}")
    if write and refusal:
        return write, Obstacle("SchedulerError", f"cannot write {gang.ref}: {refusal}")
    return write, write and Obstacle(
        "WaitingForWorkload", f"{gang.ref} is being made for {workload}"
    )


def imagined(write: GroupWrite) -> Group:
    """Returns the PodGroup as it would be after the write."""
    workload = write.workload
    return structs.replace(
        write.stored or Group(workload.ref, IMAGINED_UID, generation=0, created=0.0),
        min_member=workload.min_member,
        required=workload.required,
        preferred=workload.preferred,
        made_for=workload.uid,
    )
