"""The cluster as the planner sees it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from berth.cluster.arrays import Vector
from berth.cluster.census import Census
from berth.cluster.ledger import Ledger
from berth.cluster.nodes import Nodes
from berth.cluster.placed_terms import PlacedTerms
from berth.cluster.policies import Policies
from berth.cluster.ports import Ports
from berth.cluster.query_index import discard_from
from berth.cluster.rows import Rows
from berth.cluster.workloads import Workloads
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.selectors import Labels


class Cluster:
    """Nodes, the pods on them, and indexes over both.

    A pod counts on its node even while that node is unknown: the two arrive on separate streams.
    """

    def __init__(self) -> None:
        self.rows = Rows()
        self.nodes = Nodes(self.rows)
        self.namespaces: dict[str, Labels] = {}
        self.policies = Policies(self.namespaces)
        self.workloads = Workloads()
        self.pods: dict[str, Pod] = {}
        """By UID."""
        self.uids_by_node: dict[str, set[str]] = {}
        self.requested: Ledger[str] = Ledger(self.rows)
        self.padded: Ledger[str] = Ledger(self.rows)
        self.ports = Ports(self.rows)
        self.census = Census(self.rows, self.namespaces)
        self.bars = PlacedTerms(self.rows)
        self.sways = PlacedTerms(self.rows)

    def set_node(self, name: str, node: Node | None) -> None:
        self.nodes.replace(name, node)
        self._release_if_unused(name)

    def set_namespace(self, name: str, labels: Labels | None) -> None:
        if labels is None:
            self.namespaces.pop(name, None)
        else:
            self.namespaces[name] = labels
        self.census.namespace_labels_changed()
        self.policies.namespace_labels_changed()

    def set_pod(self, uid: str, pod: Pod | None) -> Pod | None:
        """Places, updates or, given None, removes a pod. Returns what it replaced."""
        old = self.pods.pop(uid, None)
        if pod:
            self.pods[uid] = pod
        if old and pod and old.counts_like(pod):
            return old
        if old:
            self._count(old, -1)
            discard_from(self.uids_by_node, old.node_name, uid)
            self._release_if_unused(old.node_name)
        if pod:
            self._count(pod, +1)
            self.uids_by_node.setdefault(pod.node_name, set()).add(uid)
        return old

    def free(self, resource: str) -> Vector:
        return self.nodes.allocatable[resource] - self.requested[resource]

    def namespace_labels(self, pod: Pod) -> Labels:
        return self.namespaces.get(pod.namespace, {})

    @contextmanager
    def trial(self) -> Iterator["Trial"]:
        """Pod changes that every rule sees, and that are undone on leaving. Trials nest."""
        trial = Trial(self)
        try:
            yield trial
        finally:
            trial.undo()

    def _count(self, pod: Pod, sign: int) -> None:
        row = self.rows.claim(pod.node_name)
        for resource, amount in pod.demand.requests:
            self.requested.add(resource, row, sign * amount)
        for resource, amount in pod.demand.padded:
            self.padded.add(resource, row, sign * amount)
        self.ports.add(pod.demand.ports, row, sign)
        self.census.add(pod.identity, row, sign)
        self.bars.add(pod.neighbour_rules.bars, row, sign)
        self.sways.add(pod.neighbour_rules.sways, row, sign)

    def _release_if_unused(self, name: str) -> None:
        if name not in self.nodes.by_name and name not in self.uids_by_node:
            self.rows.release(name)


class Trial:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._replaced: list[tuple[str, Pod | None]] = []

    def place(self, pod: Pod, node_name: str) -> None:
        self._set(pod.uid, pod.on(node_name))

    def remove(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            self._set(pod.uid, None)

    def undo(self) -> None:
        while self._replaced:
            self._cluster.set_pod(*self._replaced.pop())

    def _set(self, uid: str, pod: Pod | None) -> None:
        self._replaced.append((uid, self._cluster.set_pod(uid, pod)))
