"""What a PodGroup's status says."""

from collections.abc import Collection

from berth.cluster.gangs import Displacement
from berth.kube.client import Json
from berth.kube.status import condition
from berth.model.gangs.pod_group import Run
from berth.model.pod import Pod
from berth.model.quantity import format_quantity, timestamp_of
from berth.model.schemas.pod_group import (
    MAX_HELD_MEMBERS,
    MAX_HELD_RESOURCES,
    MAX_LISTED_JOBS,
    MAX_LISTED_NODES,
    GroupStatus,
)
from berth.planner.gangs.status import IN_LINE, GangReport, Reservation


def group_status(report: GangReport, our_names: Collection[str], shown: Json) -> GroupStatus | None:
    """Returns a PodGroup's status, or None if its members belong to another scheduler."""
    scheduler_name = report.scheduler_name or shown.get("schedulerName")
    if scheduler_name and scheduler_name not in our_names:
        return None
    history, waits = report.history, report.waits
    scheduled = condition(
        shown,
        "Scheduled",
        is_true=waits is None,
        reason=waits.reason if waits else "Scheduled",
        message=waits.message if waits else "the minimum has been bound",
        generation=report.group.generation,
    )
    reservation = report.reservation and _reservation(report.reservation, history.last_gain)
    return GroupStatus.model_validate(
        {
            "phase": history.phase,
            "members": report.members,
            "bound": report.bound,
            "running": report.running,
            "succeeded": report.succeeded,
            "schedulerName": scheduler_name,
            "partlyBoundSince": _timestamp(history.partly_bound_since),
            "finishing": history.finishing or None,
            "reservation": reservation,
            "turn": _turn(report, shown),
            "restsUntil": _timestamp(history.rests_until),
            "run": _run(report.run) if report.run.owners else None,
            "observedGeneration": report.group.generation,
            "conditions": [scheduled],
            **displacement_status(report.displacement),
        }
    )


def displacement_status(displacement: Displacement) -> Json:
    jobs = [
        {"apiVersion": job.api_version, "kind": job.kind, "name": job.name, "uid": job.uid}
        for job in displacement.suspended.values()
    ]
    return {
        "suspendedJobs": jobs[:MAX_LISTED_JOBS] or None,
        "freshStart": _held_room(displacement.room) or None,
        "lateMembers": _held_room(displacement.late) or None,
        "vacancies": _held_room(displacement.vacant) or None,
    }


def _held_room(stand_ins: list[Pod]) -> list[Json]:
    return [
        {"node": pod.node_name, "priority": pod.priority, "requests": _requests(pod)}
        for pod in stand_ins[:MAX_HELD_MEMBERS]
    ]


def _requests(pod: Pod) -> Json:
    return {
        name: format_quantity(name, amount)
        for name, amount in pod.demand.charged[:MAX_HELD_RESOURCES]
        if name != "pods"
    }


def _turn(report: GangReport, shown: Json) -> Json | None:
    if report.waits is None or report.waits.reason not in IN_LINE:
        return None
    if (turn := report.turn) is None:
        return shown.get("turn")  # A new leader has yet to work it out.
    standing = "Guaranteed" if turn.is_guaranteed else "Borrowing"
    return {
        "queue": turn.queue or None,
        "standing": standing if turn.queue else None,
        "ahead": turn.ahead,
        "earliestStart": _timestamp(turn.earliest_start),
    }


def _reservation(reservation: Reservation, last_gain: float | None) -> Json:
    nodes = reservation.nodes
    return {
        "nodeCount": len(nodes),
        "nodes": nodes[:MAX_LISTED_NODES],
        "lentUntil": _timestamp(reservation.lent_until or None),
        "lastGainTime": _timestamp(last_gain),
    }


def _run(run: Run) -> Json:
    return {
        "controllers": sorted(run.owners),
        "cleanedUp": run.cleaned_up,
        "cleanedUpByRole": [{"name": k, "count": count} for k, count in run.cleaned_up_by_role],
        "wholeWith": run.whole_with,
        "wholeMinimum": run.whole_demand,
        "resourcesTaken": run.min_resources_taken,
        "startTime": _timestamp(run.started or None),
    }


def _timestamp(seconds: float | None) -> str | None:
    """Formats a time that may come from a status or a deadline that a tenant has written."""
    return None if seconds is None else timestamp_of(max(seconds, 0))
