"""What stands in for the API server: the objects that exist, as their kinds' readers give them."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from msgspec import structs

from berth.model.kinds import Kind
from berth.model.pod import Pod
from berth.model.quantity import timestamp_of
from berth.model.selectors import identity
from berth.offline.engine.clock import Clock

Name = tuple[str, str]
"""An object's namespace and name."""


class Store:
    """Watchers are told of each change at once, with the old and the new value. None is absent."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.pods: dict[str, Pod] = {}
        """By UID."""
        self.objects: defaultdict[Kind, dict[Name, Any]] = defaultdict(dict)
        """All other kinds."""
        self.pod_watchers: list[Callable[[str, Pod | None, Pod | None], None]] = []
        self.watchers: list[Callable[[Kind, Name, Any, Any], None]] = []

    def put(self, kind: Kind, name: Name, value: Any) -> None:
        old = self.objects[kind].get(name)
        if old == value:
            return
        if value is None:
            del self.objects[kind][name]
        else:
            self.objects[kind][name] = value
        for watcher in self.watchers:
            watcher(kind, name, old, value)

    def patch(self, kind: Kind, name: Name, **fields: Any) -> None:
        if old := self.objects[kind].get(name):
            self.put(kind, name, structs.replace(old, **fields))

    def put_pod(self, pod: Pod) -> None:
        old, self.pods[pod.uid] = self.pods.get(pod.uid), pod
        for watcher in self.pod_watchers if old != pod else ():
            watcher(pod.uid, old, pod)

    def patch_pod(self, uid: str, **fields: Any) -> None:
        if old := self.pods.get(uid):
            self.put_pod(structs.replace(old, **fields))

    def delete_pod(self, uid: str, grace: int | None = None) -> None:
        """A pod on a node stays for its grace period, which a later call can only shorten."""
        if (pod := self.pods.get(uid)) is None:
            return
        if not pod.node_name or pod.finished:
            self.remove_pod(uid)
            return
        due = timestamp_of(self._clock.now + (pod.grace if grace is None else grace))
        leaving = identity(pod.namespace, pod.identity.labels, True)
        self.patch_pod(uid, identity=leaving, deletion_due=min(pod.deletion_due or due, due))

    def remove_pod(self, uid: str) -> None:
        if old := self.pods.pop(uid, None):
            for watcher in self.pod_watchers:
                watcher(uid, old, None)
