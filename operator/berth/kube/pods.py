"""Requests about one pod. Each names its UID or version, so none can hit a namesake."""

from http import HTTPStatus
from typing import NamedTuple

import msgspec

from berth.kube import timestamps
from berth.kube.api import STRATEGIC_PATCH, Api, ApiError, Json
from berth.kube.resources import PODS
from berth.model import wire
from berth.model.pod import Pod, read_pod


class Mark(NamedTuple):
    """What a scheduler says in the status of a pod that waits."""

    reason: str
    message: str
    nominated_node: str


def mark_of(pod: Pod) -> Mark:
    shown = pod.scheduled_condition or wire.Condition()
    return Mark(shown.reason, shown.message, pod.nominated_node)


async def bind(api: Api, pod: Pod, node: str) -> None:
    binding = {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"name": pod.name, "uid": pod.uid},
        "target": {"kind": "Node", "name": node},
    }
    path = PODS.path(pod.namespace, pod.name, "binding")
    await api.send("POST", path, binding)


async def read_again(api: Api, pod: Pod) -> Pod | None:
    """The pod as it is now, or None if it is gone."""
    try:
        reply = await api.send("GET", PODS.path(pod.namespace, pod.name))
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            return None
        raise
    found = read_pod(msgspec.json.decode(reply, type=wire.Pod))
    return found if found.uid == pod.uid else None


async def mark_unscheduled(api: Api, pod: Pod, mark: Mark) -> None:
    """Fails with 409 if the pod has changed, so it can never overwrite the mark of a Binding."""
    before = pod.scheduled_condition
    since = before.last_transition_time if before and before.status == "False" else None
    condition = {
        "type": "PodScheduled",
        "status": "False",
        "reason": mark.reason,
        "message": mark.message,
        "observedGeneration": pod.generation,
        "lastTransitionTime": since or timestamps.now(),
    }
    status = {"conditions": [condition], "nominatedNodeName": mark.nominated_node or None}
    await _patch_status(api, pod, status)


async def clear_nomination(api: Api, pod: Pod) -> None:
    await _patch_status(api, pod, {"nominatedNodeName": None})


async def _patch_status(api: Api, pod: Pod, status: Json) -> None:
    patch = {"metadata": {"resourceVersion": pod.resource_version}, "status": status}
    path = PODS.path(pod.namespace, pod.name, "status")
    await api.send("PATCH", path, patch, content_type=STRATEGIC_PATCH)
