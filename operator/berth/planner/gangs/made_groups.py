"""The PodGroups that Berth makes for workloads, and keeps in step with them."""

from typing import NamedTuple

from msgspec import structs

from berth.cluster.gangs import Gang, Gangs, Obstacle
from berth.model.gangs.membership import GROUP_LABEL, KUBERNETES
from berth.model.gangs.pod_group import Group
from berth.model.gangs.workload import Workload
from berth.model.reasons import Reason

IMAGINED_UID = "imagined"


class GroupWrite(NamedTuple):
    """A workload whose PodGroup is missing, outdated, or of no more use."""

    workload: Workload
    stored: Group | None
    is_deletion: bool = False


def is_wanted(gang: Gang, workload: Workload | None, gangs: Gangs) -> bool:
    if workload is None:
        return False
    is_asked = workload.is_annotated and workload.makes_pods and not workload.only_job
    return gang.adopted > 0 or (is_asked and not _is_bypassed(gang, gangs))


def leftover(gang: Gang, workload: Workload | None, gangs: Gangs) -> GroupWrite | None:
    """Returns the deletion of a PodGroup that no pod will join, as after a set is scaled down.

    Release 0.1.0 also made PodGroups for a framework's own Jobs and StatefulSets.
    """
    if workload is None or gang.size or not gang.group or gang.group.made_for != workload.uid:
        return None
    is_unused = workload.place or (workload.group_index and not workload.makes_pods)
    whole = gangs.by_ref.get(workload.only_job.parent) if workload.only_job else None
    if is_unused or (whole and whole.adopted) or _is_bypassed(gang, gangs):
        return GroupWrite(workload, gang.group, is_deletion=True)
    return None


def _is_bypassed(gang: Gang, gangs: Gangs) -> bool:
    """Whether a webhook gives the workload's pods another PodGroup, which its template hides.

    One of Kubernetes' own may turn out to be basic, and then the pods do come.
    """
    pods = () if gang.size else gangs.pods_by_source.get(gang.ref, {}).values()
    return any(pod.group and pod.group.api_group != KUBERNETES for pod in pods)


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
    write: GroupWrite | None = GroupWrite(workload, group)
    if write and imagined(write) == group:
        write = None
    if workload.problem:
        return write, Obstacle(Reason.INVALID_SPEC, f"{workload} is unusable: {workload.problem}")
    if write and refusal:
        return write, Obstacle("SchedulerError", f"cannot write {gang.ref}: {refusal}")
    if len(gang.attempts) > 1:
        message = f"waiting for the pods of the last start of {gang.ref} to be deleted"
        return write, Obstacle(Reason.WAITING_FOR_WORKLOAD, message)
    return write, write and Obstacle(
        "WaitingForWorkload", f"{gang.ref} is being made for {workload}"
    )


def imagined(write: GroupWrite) -> Group:
    """Returns the PodGroup as it would be after the write."""
    workload = write.workload
    parts = {"roles": workload.roles, "sub_groups": workload.sub_groups}
    return structs.replace(
        write.stored or Group(workload.ref, IMAGINED_UID, generation=0, created=0.0),
        min_member=workload.min_member,
        required=workload.required,
        preferred=workload.preferred,
        made_for=workload.uid,
        **(parts if workload.framework else {}),
    )
