"""The two ways to remove a pod. Each names its UID, so neither can hit a namesake."""

from http import HTTPStatus

from berth.kube import timestamps
from berth.kube.api import STRATEGIC_PATCH, Api, ApiError, Json
from berth.kube.resources import PODS
from berth.model.pod import Pod


async def evict(api: Api, pod: Pod, *, dry_run: bool) -> None:
    """Through the Eviction API, which refuses to break a budget and sets DisruptionTarget."""
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": _options(pod, dry_run),
    }
    # One attempt: a 429 is a budget's answer here, and asking again would not change it.
    await api.send("POST", PODS.path(pod.namespace, pod.name, "eviction"), eviction, attempts=1)


async def delete(api: Api, pod: Pod, *, dry_run: bool) -> None:
    await api.send("DELETE", PODS.path(pod.namespace, pod.name), _options(pod, dry_run))


async def mark_as_target(api: Api, pod: Pod, reason: str, message: str) -> None:
    """Tells the pod's owner that what follows is no fault of the pod."""
    condition = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": reason,
        "message": message,
        "observedGeneration": pod.generation,
        "lastTransitionTime": timestamps.now(),
    }
    patch = {"metadata": {"uid": pod.uid}, "status": {"conditions": [condition]}}
    path = PODS.path(pod.namespace, pod.name, "status")
    await api.send("PATCH", path, patch, content_type=STRATEGIC_PATCH)


def says_gone(error: ApiError) -> bool:
    """The pod is no longer there, or its name belongs to another."""
    is_mismatch = error.status in (HTTPStatus.CONFLICT, HTTPStatus.UNPROCESSABLE_ENTITY)
    names_uid = "UID in" in str(error) or "metadata.uid" in str(error)
    return error.status == HTTPStatus.NOT_FOUND or (is_mismatch and names_uid)


def is_worth_repeating(error: ApiError) -> bool:
    is_about_budget = "disruption budget" in str(error) or "PodDisruptionBudget" in str(error)
    return error.transient and not is_about_budget


def _options(pod: Pod, dry_run: bool) -> Json:
    return {"preconditions": {"uid": pod.uid}, "dryRun": ["All"] if dry_run else []}
