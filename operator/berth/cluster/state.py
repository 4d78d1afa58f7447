"""The cluster as the planner sees it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from msgspec import structs

from berth.cluster.arrays import Vector
from berth.cluster.budgets import Budgets
from berth.cluster.census import Census
from berth.cluster.gangs import Gangs
from berth.cluster.ledger import Ledger
from berth.cluster.newcomers import Newcomers
from berth.cluster.nodes import Nodes
from berth.cluster.opinions import Opinions
from berth.cluster.per_node import PerNode
from berth.cluster.placed_terms import PlacedTerms
from berth.cluster.pod_table import PodTable
from berth.cluster.policies import Policies
from berth.cluster.ports import Ports
from berth.cluster.query_index import discard_from
from berth.cluster.readings import Readings, Source
from berth.cluster.rows import Rows
from berth.cluster.shapes import Shapes
from berth.cluster.storage import Storage
from berth.cluster.unready import Unready
from berth.cluster.volume_matching import match
from berth.cluster.workloads import Workloads
from berth.model.extender import Extender
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.query import PodQuery
from berth.model.selectors import Labels
from berth.model.usage import Figure


class Cluster:
    """Nodes, the pods on them, and indexes over both.

    A pod counts on its node even while that node is unknown: the two arrive on separate streams.
    """

    def __init__(self, extenders: Sequence[Extender] = ()) -> None:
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
        self.per_node = PerNode(self.rows)
        self.ports = Ports(self.rows)
        self.census = Census(self.rows, self.namespaces)
        self.bars = PlacedTerms(self.rows)
        self.sways = PlacedTerms(self.rows)
        self.table = PodTable()
        self.storage = Storage(self.nodes)
        self.readings = Readings(self.nodes)
        self.newcomers = Newcomers(self.rows, self.readings)
        self.shapes = Shapes()
        self.opinions = Opinions(extenders)
        self.budgets = Budgets()
        self.gangs = Gangs()
        self.unready = Unready()
        self.doomed: set[str] = set()
        """Pods whose eviction is decided, until they are seen to terminate."""
        self.held: Ledger[str] = Ledger(self.rows)
        self.held_census = Census(self.rows, self.namespaces)
        self._holds_by_node: Counter[str] = Counter()

    def set_node(self, name: str, node: Node | None) -> None:
        self.nodes.replace(name, node)
        self.per_node.changed(self.rows.by_name[name])
        self._release_if_unused(name)

    def set_namespace(self, name: str, labels: Labels | None) -> None:
        if labels is None:
            self.namespaces.pop(name, None)
        else:
            self.namespaces[name] = labels
        self.census.namespace_labels_changed()
        self.held_census.namespace_labels_changed()
        self.policies.namespace_labels_changed()

    def set_pod(self, uid: str, pod: Pod | None) -> Pod | None:
        """Places, updates or, given None, removes a pod. Returns what it replaced."""
        old = self.pods.pop(uid, None)
        if pod:
            self.pods[uid] = pod
        if old and pod and old.counts_like(pod):
            self.table.refresh(pod)
        else:
            self._recount(uid, old, pod)
        if self.newcomers.measured_at:
            self.newcomers.set_pod(uid, pod)
        return old

    def set_figure(self, source: Source, name: str, figure: Figure | None) -> None:
        if source.figures.get(name) != figure:
            source.set(name, figure)
            pods = map(self.pods.__getitem__, self.uids_by_node.get(name, ()))
            self.newcomers.node_measured(name, pods)

    def with_picks(self, placed: Pod) -> Pod:
        """Chooses the volumes for its unbound claims, unless that has been done."""
        if not placed.claims or placed.picks or placed.node_name not in self.nodes.by_name:
            return placed
        unbound = [claim for claim in self.storage.claims_of(placed) if not claim.is_bound]
        row, picks = self.rows.by_name[placed.node_name], []
        for each in match(unbound, self.storage, self.nodes):
            volume = "" if each.unmatched[row] else each.volumes[each.chosen[row]].name
            picks.append((each.claim.key[1], volume))
        return structs.replace(placed, picks=tuple(picks))

    def count_hold(self, pod: Pod, sign: int) -> None:
        """Keeps room for a pod that is not there yet. It can block others, but attracts nobody."""
        row = self.rows.claim(pod.node_name)
        for resource, amount in pod.demand.requests:
            self.held.add(resource, row, sign * amount)
        self.ports.add(pod.demand.ports, row, sign)
        self.held_census.add(pod.identity, row, sign)
        self.bars.add(pod.neighbour_rules.bars, row, sign)
        self.storage.count(pod, sign)
        self._holds_by_node[pod.node_name] += sign
        if not self._holds_by_node[pod.node_name]:
            del self._holds_by_node[pod.node_name]
            self._release_if_unused(pod.node_name)

    @property
    def has_holds(self) -> bool:
        return bool(self._holds_by_node)

    def free(self, resource: str) -> Vector:
        free = self.nodes.allocatable[resource] - self.requested[resource]
        return free - self.held[resource] if resource in self.held else free

    def present_or_held(self, query: PodQuery) -> Vector:
        present = self.census[query]
        return present + self.held_census[query] if self.has_holds else present

    def pods_on(self, node_name: str) -> list[Pod]:
        return [self.pods[uid] for uid in sorted(self.uids_by_node.get(node_name, ()))]

    def is_leaving(self, pod: Pod) -> bool:
        return pod.terminating or pod.uid in self.doomed

    def matcher(self, query: PodQuery) -> Callable[[Pod], bool]:
        return lambda pod: query.matches(pod.identity, self.namespace_labels(pod))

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

    def _recount(self, uid: str, old: Pod | None, pod: Pod | None) -> None:
        if old:
            self._count(old, -1)
            self.table.remove(old)
            discard_from(self.uids_by_node, old.node_name, uid)
            self._release_if_unused(old.node_name)
        if pod:
            self._count(pod, +1)
            self.table.add(pod, self.rows.by_name[pod.node_name])
            self.uids_by_node.setdefault(pod.node_name, set()).add(uid)

    def _count(self, pod: Pod, sign: int) -> None:
        row = self.rows.claim(pod.node_name)
        self.per_node.changed(row)
        for resource, amount in pod.demand.requests:
            self.requested.add(resource, row, sign * amount)
        for resource, amount in pod.demand.padded:
            self.padded.add(resource, row, sign * amount)
        self.ports.add(pod.demand.ports, row, sign)
        self.census.add(pod.identity, row, sign)
        self.bars.add(pod.neighbour_rules.bars, row, sign)
        self.sways.add(pod.neighbour_rules.sways, row, sign)
        if pod.claims:
            self.storage.count(pod, sign)

    def _release_if_unused(self, name: str) -> None:
        in_use = name in self.nodes.by_name or name in self.uids_by_node
        if not in_use and name not in self._holds_by_node:
            self.rows.release(name)


class Trial:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._replaced: list[tuple[str, Pod | None]] = []

    def place(self, pod: Pod, node_name: str) -> Pod:
        placed = self._cluster.with_picks(pod.on(node_name))
        self._set(pod.uid, placed)
        return placed

    def restore(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            self._set(pod.uid, pod)

    def remove(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            self._set(pod.uid, None)

    def undo(self) -> None:
        while self._replaced:
            self._cluster.set_pod(*self._replaced.pop())

    def _set(self, uid: str, pod: Pod | None) -> None:
        self._replaced.append((uid, self._cluster.set_pod(uid, pod)))
