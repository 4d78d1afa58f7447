"""Requests about one pod. Each names its UID or version, so none can hit a namesake."""

import re
from http import HTTPStatus
from typing import NamedTuple

import msgspec

from berth.kube import nesting, timestamps
from berth.kube.client import FIELD_MANAGER, STRATEGIC_PATCH, Api, ApiError, Json
from berth.model import wire
from berth.model.kinds import JOBS, PODS, STATEFUL_SETS
from berth.model.pod import Pod, read_pod
from berth.text import printable

_WORKLOADS = {(kind.api_version, kind.name): kind for kind in (JOBS, STATEFUL_SETS)}
# An owner reference may hold any text, which must not become part of a selector.
_OBJECT_NAME = re.compile(r"[-.a-z0-9]{1,253}")


class _List(msgspec.Struct):
    items: list[wire.Object]


_decode_pod = msgspec.json.Decoder(wire.Pod).decode
_decode_list = msgspec.json.Decoder(_List).decode


class ScheduledCondition(NamedTuple):
    """What a scheduler says in the status of a pod that waits."""

    reason: str
    message: str
    put_off_since: str
    nominated_node: str


def scheduled_condition_of(pod: Pod) -> ScheduledCondition:
    shown = pod.scheduled_condition or wire.Condition()
    return ScheduledCondition(
        shown.reason, shown.message, shown.last_probe_time or "", pod.nominated_node
    )


async def bind(api: Api, pod: Pod, node: str, *, dry_run: bool = False) -> None:
    binding = {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"name": pod.name, "uid": pod.uid},
        "target": {"kind": "Node", "name": node},
    }
    path = PODS.path(pod.namespace, pod.name, "binding")
    await api.send(
        "POST",
        path,
        binding,
        query={"fieldManager": FIELD_MANAGER, **(_dry_run_query(dry_run) or {})},
    )


async def has_lost_its_controller(api: Api, pod: Pod) -> bool:
    """Whether it names a Job or StatefulSet that does not exist. Listing one needs no `get`."""
    owner = pod.controller
    if owner is None or (kind := _WORKLOADS.get((owner.api_version, owner.kind))) is None:
        return False
    if not _OBJECT_NAME.fullmatch(owner.name):
        return True
    query = {"fieldSelector": f"metadata.name={owner.name}"}
    reply = await api.send("GET", kind.path(pod.namespace), query=query)
    found = nesting.decoded(_decode_list, reply).items
    return all(each.metadata.uid != pod.owner_uid for each in found)


async def read_again(api: Api, pod: Pod) -> Pod | None:
    """Returns the pod as it is now, or None if it is gone."""
    try:
        reply = await api.send("GET", PODS.path(pod.namespace, pod.name))
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            return None
        raise
    found = read_pod(nesting.decoded(_decode_pod, reply))
    return found if found.uid == pod.uid else None


async def mark_unscheduled(api: Api, pod: Pod, wanted: ScheduledCondition) -> None:
    """Sets PodScheduled to False, and sets or clears the nominated node.

    Fails with 409 if the pod has changed, so it can never overwrite the condition of a Binding.
    """
    before = pod.scheduled_condition
    since = before.last_transition_time if before and before.status == "False" else None
    condition = {
        "type": "PodScheduled",
        "status": "False",
        "reason": wanted.reason,
        "message": wanted.message,
        "observedGeneration": pod.generation,
        "lastProbeTime": wanted.put_off_since or None,
        "lastTransitionTime": since or timestamps.now(),
    }
    status = {"conditions": [condition], "nominatedNodeName": wanted.nominated_node or None}
    await _patch_status(api, pod, status)


async def clear_nomination(api: Api, pod: Pod) -> None:
    await _patch_status(api, pod, {"nominatedNodeName": None})


async def _patch_status(api: Api, pod: Pod, status: Json) -> None:
    patch = {"metadata": {"resourceVersion": pod.resource_version}, "status": status}
    path = PODS.path(pod.namespace, pod.name, "status")
    await api.send("PATCH", path, patch, content_type=STRATEGIC_PATCH)


async def evict(api: Api, pod: Pod, grace: int | None, *, dry_run: bool) -> None:
    """Evicts through the Eviction API, which refuses to break a PDB and sets DisruptionTarget."""
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": _options(pod, grace, dry_run),
    }
    path = PODS.path(pod.namespace, pod.name, "eviction")
    # One attempt: a 429 is a budget's answer here, and asking again would not change it.
    await api.send("POST", path, eviction, query=_dry_run_query(dry_run), attempts=1)


async def delete(api: Api, pod: Pod, grace: int | None, *, dry_run: bool) -> None:
    await api.send("DELETE", PODS.path(pod.namespace, pod.name), _options(pod, grace, dry_run))


async def mark_as_target(api: Api, pod: Pod, reason: str, message: str) -> None:
    """Sets DisruptionTarget, which tells the owner that the deletion is not the pod's fault."""
    condition = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": reason,
        "message": printable(message),
        "observedGeneration": pod.generation,
        "lastTransitionTime": timestamps.now(),
    }
    patch = {"metadata": {"uid": pod.uid}, "status": {"conditions": [condition]}}
    path = PODS.path(pod.namespace, pod.name, "status")
    await api.send("PATCH", path, patch, content_type=STRATEGIC_PATCH)


async def is_gone(api: Api, pod: Pod, error: ApiError) -> bool:
    """Whether a request failed because the pod is no longer there, or a namesake is."""
    if error.status in (HTTPStatus.CONFLICT, HTTPStatus.UNPROCESSABLE_ENTITY):
        return await read_again(api, pod) is None  # these have other causes too
    return error.status == HTTPStatus.NOT_FOUND


def is_worth_repeating(error: ApiError) -> bool:
    return error.transient and "DisruptionBudget" not in error.causes


def _dry_run_query(dry_run: bool) -> dict[str, str] | None:
    """An admission webhook learns of a dry run from this, and not from an Eviction's options."""
    return {"dryRun": "All"} if dry_run else None


def _options(pod: Pod, grace: int | None, dry_run: bool) -> Json:
    options = {"preconditions": {"uid": pod.uid}, "dryRun": ["All"] if dry_run else []}
    return options | ({} if grace is None else {"gracePeriodSeconds": grace})
