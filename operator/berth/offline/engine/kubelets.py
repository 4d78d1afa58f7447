"""Starts and ends the pods on nodes, and deletes those whose node is dead or gone."""

from functools import partial
from typing import Any

from berth.model.kinds import NODES, Kind
from berth.model.pod import Pod
from berth.model.quantity import timestamp_of
from berth.offline.engine.behaviour import Behaviour
from berth.offline.engine.clock import Clock
from berth.offline.engine.store import Name, Store

# The default toleration of an unreachable node, and the pod collector's wait for a deleted one.
_TOLERATION_SECONDS = 300
_ORPHAN_SECONDS = 40


class Kubelets:
    """A node dies when it stops being ready. Its pods then neither start nor end."""

    def __init__(self, store: Store, clock: Clock, behaviour: Behaviour) -> None:
        self._store, self._clock, self._behaviour = store, clock, behaviour
        self._dead_since: dict[str, float] = {}
        store.pod_watchers.append(self._pod_changed)
        store.watchers.append(self._node_changed)

    def expect_end(self, pod: Pod) -> None:
        """Ends the pod once its work is done, or else once its grace period is over."""
        done = self._behaviour.succeeds_at(pod)
        if pod.deletion_due and (killed := self._behaviour.stops_at(pod)) < done:
            self._clock.at(killed, partial(self.end, pod.uid, "Failed"))
        else:
            self._clock.at(done, partial(self.end, pod.uid, "Succeeded"))

    def end(self, uid: str, phase: str) -> None:
        if pod := self._live(uid):
            self._store.patch_pod(uid, phase=phase, ready=False, ended=self._time)
            if pod.terminating:
                self._store.remove_pod(uid)

    @property
    def _time(self) -> str:
        return timestamp_of(self._clock.now)

    def _live(self, uid: str) -> Pod | None:
        pod = self._store.pods.get(uid)
        is_live = pod and pod.node_name and not pod.finished
        return pod if pod and is_live and pod.node_name not in self._dead_since else None

    def _pod_changed(self, uid: str, old: Pod | None, new: Pod | None) -> None:
        if new is None or not new.node_name:
            return
        if old is None or not old.node_name:
            self._clock.after(0, partial(self._run, uid))
        elif new.deletion_due != old.deletion_due:
            self.expect_end(new)

    def _run(self, uid: str) -> None:
        if pod := self._live(uid):
            self._store.patch_pod(
                uid, phase="Running", ready=True, started=pod.started or self._time
            )
            self.expect_end(self._store.pods[uid])

    def _node_changed(self, kind: Kind, name: Name, old: Any, new: Any) -> None:
        node, now = name[1], self._clock.now
        if kind is not NODES:
            return
        if new and new.ready:
            if self._dead_since.pop(node, None) is not None:
                for uid in self._on(node):
                    self._clock.after(0, partial(self._run, uid))
        elif old and (old.ready or new is None):
            self._dead_since[node] = now
            for uid in self._on(node):
                self._store.patch_pod(uid, ready=False)
            wait = _TOLERATION_SECONDS if new else _ORPHAN_SECONDS
            self._clock.after(wait, partial(self._clear, node, now))

    def _clear(self, node: str, dead_since: float) -> None:
        exists = ("", node) in self._store.objects[NODES]
        for uid in self._on(node) if self._dead_since.get(node) == dead_since else ():
            (self._store.delete_pod if exists else self._store.remove_pod)(uid)

    def _on(self, node: str) -> list[str]:
        return [uid for uid, pod in self._store.pods.items() if pod.node_name == node]
