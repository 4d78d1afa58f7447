"""Requests that suspend and resume a job. Each names its UID, so none can hit a namesake."""

import re
from http import HTTPStatus

import msgspec

from berth.kube.client import MERGE_PATCH, Api, ApiError, Json
from berth.model.frameworks.table import BY_KIND
from berth.model.gangs.suspension import FIELD_MANAGER, JobRef, Suspended
from berth.model.gangs.workload import Workload
from berth.model.kinds import FRAMEWORKS, JOBS, Kind

SUSPENDABLE = {(kind.api_version, kind.name): kind for kind in (JOBS, *FRAMEWORKS.values())}
"""The kinds of job. Each one's reader says whether it can be suspended."""

_APPLY = "application/apply-patch+yaml"
# By minor version, the first patch release whose API server takes a resumed Job's new startTime.
_RESUMES_SINCE = {32: 10, 33: 6, 34: 2}


def kind_of(job: JobRef) -> Kind:
    return SUSPENDABLE[job.api_version, job.kind]


async def keeps_status_on_resume(api: Api) -> bool:
    """Whether a resumed Job's status stays true. Some API servers refuse it until the Job ends."""
    found = re.match(r"v1\.(\d+)\.(\d+)", (await api.get("/version")).get("gitVersion", ""))
    return found is None or int(found[2]) >= _RESUMES_SINCE.get(int(found[1]), 0)


async def read_again(api: Api, job: JobRef) -> Workload | None:
    """Returns the job as it is now, or None if it is gone."""
    try:
        found: Workload = kind_of(job).parse(await api.get(_path(job)))
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            return None
        raise
    return found if found.uid == job.uid else None


async def suspend(api: Api, job: JobRef) -> Workload:
    reply = await _apply(api, job, {}, spec=_spec(job, suspend=True))
    suspended: Workload = kind_of(job).parse(msgspec.json.decode(reply))
    return suspended


async def resume(api: Api, job: JobRef, seen: Suspended) -> None:
    """Fails with 409 if the job has changed, so it can never undo a later suspension."""
    unchanged = {"resourceVersion": seen.resource_version}
    if seen.by_berth:
        # This gives the field up. It goes back to false, unless someone else has applied it too.
        await _apply(api, job, unchanged)
    else:
        patch = {"metadata": unchanged | {"uid": job.uid}, "spec": _spec(job, suspend=False)}
        query = {"fieldManager": FIELD_MANAGER}
        await api.send("PATCH", _path(job), patch, query=query, content_type=MERGE_PATCH)


def _spec(job: JobRef, *, suspend: bool) -> Json:
    framework = BY_KIND.get((job.api_version, job.kind))
    above, _, name = (framework.suspend if framework else "suspend").rpartition(".")
    return {above: {name: suspend}} if above else {name: suspend}


async def _apply(api: Api, job: JobRef, preconditions: Json, **fields: Json) -> bytes:
    meta = {"name": job.name, "uid": job.uid} | preconditions
    body = {"apiVersion": job.api_version, "kind": job.kind, "metadata": meta, **fields}
    query = {"fieldManager": FIELD_MANAGER, "force": "true"}
    return await api.send("PATCH", _path(job), body, query=query, content_type=_APPLY)


def _path(job: JobRef) -> str:
    return kind_of(job).path(job.namespace, job.name)
