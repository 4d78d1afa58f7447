"""Who has suspended a job, as its managedFields show.

Berth sets spec.suspend by server-side apply. So the write that suspends a job also says, on the job
itself, that Berth did it, and anyone who sets the field later shows there too.
"""

from typing import NamedTuple

from berth.model import wire

FIELD_MANAGER = "berth-scheduler"


class JobRef(NamedTuple):
    """Names a job that can be suspended, and never a later one of the same name."""

    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


class Suspended(NamedTuple):
    """The state of a job whose spec.suspend is true."""

    by_berth: bool
    by_others: bool
    resource_version: str
    is_acknowledged: bool = False
    """Whether its controller has seen that, and so begun to delete its pods."""


def read_suspended(job: wire.Job) -> Suspended:
    meta, conditions = job.metadata, job.status.conditions
    managers = {each.manager for each in meta.managed_fields if each.owns_suspend}
    is_seen = any(each.type == "Suspended" and each.status == "True" for each in conditions)
    return suspended_by(managers, meta.resource_version, is_acknowledged=is_seen)


def suspended_by(managers: set[str], version: str, *, is_acknowledged: bool) -> Suspended:
    others = managers - {FIELD_MANAGER}
    return Suspended(FIELD_MANAGER in managers, bool(others), version, is_acknowledged)
