"""The phase of a Volcano PodGroup. Frameworks make no pods until it has left Pending."""

from typing import Any

from pydantic import ConfigDict

from berth.kube import timestamps
from berth.kube.client import Json
from berth.model.reasons import Reason
from berth.model.schemas.base import Model
from berth.planner.gangs.status import GangReport
from berth.text import printable

SCHEDULER_NAME = "volcano"

_PHASES = {"Scheduled": "Running", "Running": "Running", "Succeeded": "Completed"}


class VolcanoStatus(Model):
    # No schema is made of it, and looking for docstrings this late would delay the start.
    model_config = ConfigDict(use_attribute_docstrings=False)

    phase: str
    conditions: list[dict[str, Any]] | None


def volcano_status(report: GangReport, shown: Json) -> VolcanoStatus | None:
    """Returns None if the stored status will do, or the members belong to another scheduler."""
    waits = report.waits
    if report.members and report.scheduler_name is None:
        return None
    # There is no admission step: the pods are made, and then wait as a gang.
    phase, conditions = _PHASES.get(report.history.phase, "Inqueue"), None
    if waits and waits.reason == Reason.INVALID_SPEC:
        phase, message = "Pending", printable(waits.message)
        unschedulable = {"type": "Unschedulable", "status": "True", "reason": Reason.INVALID_SPEC}
        conditions = [unschedulable | {"message": message, "lastTransitionTime": timestamps.now()}]
    messages = [
        [c.get("message") for c in each or ()] for each in (conditions, shown.get("conditions"))
    ]
    is_shown = shown.get("phase") == phase and (not conditions or messages[0] == messages[1])
    return None if is_shown else VolcanoStatus(phase=phase, conditions=conditions)
