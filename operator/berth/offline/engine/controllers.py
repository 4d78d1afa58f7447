"""Makes a workload's pods, and replaces them when Kubernetes' controllers would."""

import math
from collections.abc import Mapping
from itertools import count
from typing import Any

from berth.model.kinds import JOBS, NODES, Kind
from berth.model.pod import Pod
from berth.model.quantity import timestamp_of
from berth.offline.controllers.daemons import for_node
from berth.offline.controllers.pods import successor
from berth.offline.engine.clock import Clock
from berth.offline.engine.store import Name, Store

_FIRST_BACKOFF_SECONDS = 10
_MAX_BACKOFF_SECONDS = 600

Models = Mapping[str, Pod]
"""By the name of each replica, a pod like it. All have the workload as their controller."""


def backoff_seconds(earlier_failures: int) -> float:
    """Returns how long a Job waits before it replaces a pod that has failed."""
    return float(min(_FIRST_BACKOFF_SECONDS << min(earlier_failures, 16), _MAX_BACKOFF_SECONDS))


class ReplicaSet:
    """Replaces a pod as soon as it is deleted or has ended. The other controllers extend it."""

    def __init__(self, store: Store, clock: Clock, models: Models) -> None:
        self._store, self._clock = store, clock
        self.models = models
        self._uids: dict[str, str] = {}
        """The latest pod of each replica."""
        self._serials = count()

    def sync(self) -> None:
        """Makes the pods that are missing, and deletes those of replicas that are not wanted."""
        wanted = self._wanted()
        for replica in [each for each in self._uids if each not in wanted]:
            self._store.delete_pod(self._uids.pop(replica))
        for replica, model in wanted.items():
            if self._is_missing(self._store.pods.get(self._uids.get(replica, ""))):
                uid = self._uids[replica] = f"{replica}-{next(self._serials)}"
                made = successor(
                    model, self._name(replica, uid), uid, timestamp_of(self._clock.now)
                )
                self._store.put_pod(made)

    def watches(self, kind: Kind, name: Name) -> bool:
        """Whether a change of this object calls for a `sync`, as one of its pods does."""
        return False

    def _wanted(self) -> Models:
        return self.models

    def _is_missing(self, latest: Pod | None) -> bool:
        return latest is None or latest.terminating or latest.finished

    def _name(self, replica: str, uid: str) -> str:
        return uid


class StatefulSet(ReplicaSet):
    """A replacement has its predecessor's name, so it waits until that is gone."""

    def _is_missing(self, latest: Pod | None) -> bool:
        if latest and latest.finished:
            self._store.remove_pod(latest.uid)
        return latest is None or latest.finished

    def _name(self, replica: str, uid: str) -> str:
        return replica


class DaemonSet(StatefulSet):
    """Runs each of its models on every node."""

    def watches(self, kind: Kind, name: Name) -> bool:
        return kind is NODES

    def _wanted(self) -> Models:
        return {
            f"{name}-{node}": for_node(model, name, node, model.created)
            for name, model in self.models.items()
            for _, node in self._store.objects[NODES]
        }

    def _name(self, replica: str, uid: str) -> str:
        return uid


class Job(ReplicaSet):
    """An indexed Job, whose own object is in the store.

    A pod that fails or is deleted uses up a retry and starts a backoff, unless it is suspended.
    """

    def __init__(self, store: Store, clock: Clock, models: Models, name: Name) -> None:
        super().__init__(store, clock, models)
        self._own_name, self._backoff_limit = name, store.objects[JOBS][name].retries_left
        self._succeeded: set[str] = set()
        self._backs_off_until = -math.inf
        self._failures = 0

    def watches(self, kind: Kind, name: Name) -> bool:
        return kind is JOBS and name == self._own_name

    def sync(self) -> None:
        for replica, uid in list(self._uids.items()):
            pod = self._store.pods.get(uid)
            if pod is None or self._is_missing(pod):
                del self._uids[replica]
                if pod and pod.phase == "Succeeded":
                    self._succeeded.add(replica)
                else:
                    self._count_failure()
        status: dict[str, Any] = {"succeeded": len(self._succeeded)}
        status["retries_left"] = self._backoff_limit - self._failures
        if self._failures > self._backoff_limit or self._succeeded >= self.models.keys():
            status |= {"makes_pods": False, "can_be_suspended": False}
        self._store.patch(JOBS, self._own_name, **status)
        super().sync()

    def _count_failure(self) -> None:
        backoff = backoff_seconds(self._failures)
        self._failures += 1
        self._backs_off_until = self._clock.now + backoff
        self._clock.at(self._backs_off_until, self.sync)

    def _wanted(self) -> Models:
        job = self._store.objects[JOBS].get(self._own_name)
        if not (job and job.makes_pods):
            return {}
        may_make = self._clock.now >= self._backs_off_until
        return {
            replica: model
            for replica, model in self.models.items()
            if replica in self._uids or (may_make and replica not in self._succeeded)
        }


class Controllers:
    """Has each controller sync a moment after a change that concerns it."""

    def __init__(self, store: Store, clock: Clock, latency: float) -> None:
        self._clock, self._latency = clock, latency
        self.by_owner: dict[str, ReplicaSet] = {}
        """By the UID of the workload."""
        self._due: set[str] = set()
        store.pod_watchers.append(self._pod_changed)
        store.watchers.append(self._changed)

    def add(self, owner: str, controller: ReplicaSet) -> None:
        self.by_owner[owner] = controller
        self._wake(owner)

    def scale(self, owner: str, models: Models) -> None:
        self.by_owner[owner].models = models
        self._wake(owner)

    def _pod_changed(self, uid: str, old: Pod | None, new: Pod | None) -> None:
        if old and (new is None or new.terminating or new.finished):
            self._wake(old.owner_uid)

    def _changed(self, kind: Kind, name: Name, old: Any, new: Any) -> None:
        for owner, controller in self.by_owner.items():
            if controller.watches(kind, name):
                self._wake(owner)

    def _wake(self, owner: str) -> None:
        def sync() -> None:
            self._due.remove(owner)
            self.by_owner[owner].sync()

        if owner in self.by_owner and owner not in self._due:
            self._due.add(owner)
            self._clock.after(self._latency, sync)
