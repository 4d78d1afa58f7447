"""Tells the planner and the executor about every pod, in the order in which the changes came."""

from collections.abc import Callable

from berth.kube.api import Api
from berth.kube.mirror import Key, Mirror
from berth.kube.resources import PODS
from berth.model import wire
from berth.model.pod import Pod, read_pod
from berth.planner.scheduler import Scheduler
from berth.runtime.executor import Executor


class PodStream:
    def __init__(
        self, api: Api, scheduler: Scheduler, executor: Executor, changed: Callable[[], None]
    ) -> None:
        self._roster = scheduler.pods
        self._executor = executor
        self._changed = changed
        # Finished pods too: a member that has succeeded counts toward its gang's minimum.
        self.mirror = Mirror(api, PODS, wire.Pod, self._on_pod)
        self._deferred: dict[str, Pod] | None = {}

    def lead(self) -> None:
        """Only now are pods taken up, with the nominations that the last leader has left."""
        deferred, self._deferred = self._deferred or {}, None
        for uid, pod in deferred.items():
            self._observe(uid, pod)

    def _on_pod(self, key: Key, found: wire.Pod | None) -> None:
        pod = read_pod(found) if found else None
        if self._deferred is None:
            self._observe(key.uid, pod)
            return
        if pod and (not pod.node_name or pod.nominated_node):
            self._deferred[key.uid] = pod
        else:
            self._deferred.pop(key.uid, None)
        if pod is None or pod.node_name:
            self._roster.observe_placed(key.uid, pod)

    def _observe(self, uid: str, pod: Pod | None) -> None:
        if pod and not pod.node_name:
            self._roster.observe_pending(uid, pod)
        else:
            self._roster.observe_placed(uid, pod)
            if pod and pod.nominated_node:
                self._executor.placed_changed(pod)
        self._executor.pending_changed(uid)
        self._changed()
