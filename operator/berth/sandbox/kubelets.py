"""Stands in for every node's kubelet: bound pods become Ready, and deleted ones go away."""

import asyncio
from collections.abc import Sequence
from functools import partial

from berth.kube import timestamps
from berth.kube.client import STRATEGIC_PATCH, Api, Json
from berth.kube.informer import Informer
from berth.kube.workqueue.write_queue import WriteQueue
from berth.model import wire
from berth.model.kinds import PODS, Key

_ENDED = {"Succeeded": (0, "Completed"), "Failed": (1, "Error")}
"""The exit code and the reason that the containers of a pod in each of these phases get."""


class _ContainerStatus(wire.Wire, frozen=True):
    ready: bool = False


class _Status(wire.Wire, frozen=True):
    phase: str = "Pending"
    container_statuses: Sequence[_ContainerStatus] = ()


class _Pod(wire.Object, frozen=True):
    spec: wire.PodSpec
    status: _Status = _Status()


class Kubelets:
    def __init__(self, api: Api) -> None:
        self._api = api
        always = asyncio.Event()
        always.set()
        self._writes = WriteQueue(always, workers=8)

    async def run(self) -> None:
        bound = Informer(self._api, PODS, _Pod, self._on_pod, field_selector="spec.nodeName!=")
        await asyncio.gather(bound.run(), self._writes.run())

    def _on_pod(self, key: Key, pod: _Pod | None) -> None:
        if pod and pod.metadata.deletion_timestamp:
            # A Job keeps its pod until that has ended. Others may linger, as slow ones do.
            of_job = any(owner.kind == "Job" for owner in pod.metadata.owner_references)
            must_end = of_job and pod.status.phase not in _ENDED
            self._writes.put(key, partial(self._end if must_end else self._remove, key))
        elif pod and pod.status.phase == "Pending":
            self._writes.put(key, partial(self._start, key, pod))
        elif pod and pod.status.phase in _ENDED and _has_ready_containers(pod):
            self._writes.put(key, partial(self._stop_containers, key, pod))

    async def _start(self, key: Key, pod: _Pod) -> None:
        now = timestamps.now()
        conditions = [
            {"type": kind, "status": "True", "lastTransitionTime": now}
            for kind in ("Initialized", "ContainersReady", "Ready")
        ]
        running = {"running": {"startedAt": now}}
        status = {
            "phase": "Running",
            "startTime": now,
            "conditions": conditions,
            "containerStatuses": [_status_of(each, running) for each in pod.spec.containers],
            "initContainerStatuses": [
                _status_of(each, running if each.restart_policy else _terminated("Succeeded"))
                for each in pod.spec.init_containers
            ],
        }
        await self._patch_status(key, {"resourceVersion": pod.metadata.resource_version}, status)

    async def _stop_containers(self, key: Key, pod: _Pod) -> None:
        """Follows a phase that the user has set, so that kubectl shows the pod as it would."""
        spec, ended, now = pod.spec, _terminated(pod.status.phase), timestamps.now()
        status = {
            # A new leader reads from these when the pod ended.
            "conditions": [
                {"type": kind, "status": "False", "lastTransitionTime": now}
                for kind in ("ContainersReady", "Ready")
            ],
            "containerStatuses": [_status_of(each, ended) for each in spec.containers],
            "initContainerStatuses": [
                _status_of(each, _terminated("Succeeded")) for each in spec.init_containers
            ],
        }
        await self._patch_status(key, {"uid": key.uid}, status)

    async def _end(self, key: Key) -> None:
        await self._patch_status(key, {"uid": key.uid}, {"phase": "Failed"})

    async def _patch_status(self, key: Key, precondition: Json, status: Json) -> None:
        patch = {"metadata": precondition, "status": status}
        path = PODS.path(key.namespace, key.name, "status")
        await self._api.send("PATCH", path, patch, content_type=STRATEGIC_PATCH)

    async def _remove(self, key: Key) -> None:
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": key.uid}}
        await self._api.send("DELETE", PODS.path(key.namespace, key.name), options)


def _has_ready_containers(pod: _Pod) -> bool:
    return any(each.ready for each in pod.status.container_statuses)


def _terminated(phase: str) -> Json:
    code, reason = _ENDED[phase]
    return {"terminated": {"exitCode": code, "reason": reason, "finishedAt": timestamps.now()}}


def _status_of(container: wire.Container, state: Json) -> Json:
    runs = "running" in state
    fixed = {"name": container.name, "image": container.image, "imageID": "", "restartCount": 0}
    # Without `resources`, the API server takes the node for one that cannot resize a pod.
    return fixed | {"ready": runs, "started": runs, "state": state, "resources": {}}
