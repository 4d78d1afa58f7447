"""Keeps the engine's nodes, Queues, policies and the like as the history had them at each time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from msgspec import structs

from berth.allocators.devices.allocator import devices_of
from berth.extensions.plugins import find_plugin
from berth.model import kinds
from berth.model.frameworks.table import LEADER_WORKER_SET
from berth.model.kinds import Kind
from berth.model.node import MAX_NODES, Node
from berth.model.pod import Lifetime, Pod
from berth.model.policy import with_plugins
from berth.model.quantity import timestamp_of
from berth.model.queue import UsageRecord
from berth.offline.engine.engine import Engine
from berth.offline.growth.pools import daemons_on
from berth.offline.history.index import History, Version
from berth.offline.input.document import Document, cause_of
from berth.offline.input.inventory import Name
from berth.offline.input.normalize import read_as
from berth.offline.replay.scenario import Scenario
from berth.offline.validate.schema import with_quoted_quantities

# These keep their recorded times. What belongs to a job comes and goes with it, in `belongings.py`.
_KINDS = (
    *(kinds.NAMESPACES, kinds.NODES, kinds.PRIORITY_CLASSES, kinds.SERVICES, kinds.BUDGETS),
    *(kinds.STORAGE_CLASSES, kinds.CSI_NODES, kinds.CSI_DRIVERS, kinds.DEVICE_CLASSES),
    *(kinds.RESOURCE_SLICES, kinds.DEVICE_TAINT_RULES, kinds.POLICIES, kinds.QUEUES),
    *(kinds.REPLICA_SETS, kinds.REPLICATION_CONTROLLERS, kinds.STATEFUL_SETS),
    kinds.FRAMEWORKS[LEADER_WORKER_SET],
)
_NAME_LABEL = "kubernetes.io/metadata.name"
_SKEW_SECONDS = 5


class Surroundings:
    def __init__(
        self, engine: Engine, history: History, scenario: Scenario, warn: Callable[[str], None]
    ) -> None:
        self._engine, self._store, self._clock = engine, engine.store, engine.clock
        self._history, self._scenario, self._warn = history, scenario, warn
        self._start = engine.clock.now
        self._versions: Iterator[Version] = history.versions(_KINDS)
        self._leaving: set[str] = set()
        """The nodes that the history has removed, and on which the replay still runs jobs."""
        self._store.pod_watchers.append(self._pod_changed)
        for kind in _KINDS:
            for name, document in scenario.changed[kind].items():
                if document:
                    self._put(kind, name, document)
        self._catch_up(next(self._versions, None))
        for node, models in scenario.daemons.items():
            if ("", node) in self._store.objects[kinds.NODES]:
                for pod in daemons_on(node, models, timestamp_of(self._clock.now)):
                    self._store.put_pod(pod)

    def add_namespace(self, name: str) -> None:
        if ("", name) not in self._store.objects[kinds.NAMESPACES]:
            self._store.put(kinds.NAMESPACES, ("", name), {_NAME_LABEL: name})

    def _catch_up(self, version: Version | None) -> None:
        while version and version.seen <= self._clock.now:
            if version.name not in self._scenario.changed[version.kind]:
                if version.is_gone:
                    self._remove(version.kind, version.name)
                else:
                    self._put(version.kind, version.name, version.document)
            version = next(self._versions, None)
        if version:
            self._clock.at(version.seen, partial(self._catch_up, version))

    def _put(self, kind: Kind, name: Name, document: Document) -> None:
        body = document.body
        if kind is kinds.NODES and MAX_NODES in body["metadata"].get("annotations", {}):
            return
        try:
            value = value_of(kind, document)
            if kind is kinds.BUDGETS:
                self._engine.budgets.add(value, body.get("spec", {}), None)
                return
        except Exception as error:
            self._warn(document.left_out(cause_of(error)))
            return
        if kind is kinds.NAMESPACES:
            value = value | {_NAME_LABEL: name[1]}
        elif kind is kinds.NODES:
            self._leaving.discard(name[1])
            # One that is there from the start is not new, whenever it was made.
            value = value if self._clock.now > self._start else structs.replace(value, created=0.0)
        elif kind is kinds.QUEUES:
            value = structs.replace(value, stored=self._past_use(name))
        elif kind is kinds.RESOURCE_SLICES:
            devices_of(self._engine.scheduler.cluster).offers.are_wanted = True
        self._store.put(kind, name, value)

    def _past_use(self, queue: Name) -> UsageRecord | None:
        """A list of objects shows the use at its end, and only a recording that at its start."""
        is_known = self._history.recordings and self._clock.now == self._start
        found = self._history.as_of(kinds.QUEUES, queue, self._start) if is_known else None
        stored: UsageRecord | None = value_of(kinds.QUEUES, found).stored if found else None
        return stored if stored and (stored.until or 0) <= self._start + _SKEW_SECONDS else None

    def _remove(self, kind: Kind, name: Name) -> None:
        if kind is kinds.NODES and name in self._store.objects[kind]:
            self._leaving.add(name[1])
            self._remove_if_idle(name[1])
        elif kind is kinds.BUDGETS:
            self._engine.budgets.remove(name)
        elif kind is not kinds.NAMESPACES:  # Its jobs may run later here than they did.
            self._store.put(kind, name, None)

    def _remove_if_idle(self, node_name: str) -> None:
        """An autoscaler removed the node because it was idle, which it need not be here."""
        if node_name not in self._leaving:
            return
        pods = self._engine.scheduler.cluster.pods_on(node_name)
        node: Node = self._store.objects[kinds.NODES]["", node_name]
        if any(pod.lifetime is Lifetime.TASK and not pod.terminating for pod in pods):
            self._store.put(
                kinds.NODES, ("", node_name), structs.replace(node, cordoned=True, ready=True)
            )
            return
        self._leaving.remove(node_name)
        self._store.put(kinds.NODES, ("", node_name), None)
        for pod in sorted(pods, key=lambda pod: pod.uid):
            self._store.remove_pod(pod.uid)

    def _pod_changed(self, uid: str, old: Pod | None, new: Pod | None) -> None:
        if old and new is None and old.node_name in self._leaving:
            self._clock.after(0, partial(self._remove_if_idle, old.node_name))


def value_of(kind: Kind, document: Document) -> Any:
    body = with_quoted_quantities(document.body) if kind.is_custom else document.body
    value = read_as(kind, body)
    return with_plugins(value, find_plugin) if kind is kinds.POLICIES else value
