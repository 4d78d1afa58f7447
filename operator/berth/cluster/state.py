"""The cluster as the planner sees it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from typing import Protocol

from berth.cluster.counts.placed_terms import PlacedTerms
from berth.cluster.counts.ports import Ports
from berth.cluster.counts.request_counts import RequestCounts
from berth.cluster.counts.selected_keys import SelectedKeys
from berth.cluster.counts.selector_counts import SelectorCounts
from berth.cluster.extender_results import ExtenderResults
from berth.cluster.gangs import Gangs
from berth.cluster.indexes.caches import ScoreCache
from berth.cluster.indexes.node_counter import NodeCounter
from berth.cluster.indexes.query_index import add_to, discard_from
from berth.cluster.indexes.rows import Rows, Vector
from berth.cluster.nodes import Nodes
from berth.cluster.pacing import Pacer
from berth.cluster.pdbs import Budgets
from berth.cluster.pod_table import PodTable
from berth.cluster.policies import Policies
from berth.cluster.promises import Promises
from berth.cluster.quota.ledger import Quotas
from berth.cluster.quota.shared_claims import Book
from berth.cluster.rejections import Rejections
from berth.cluster.timers import Timers
from berth.cluster.usage import UnmeasuredLoad, UsageSamples
from berth.cluster.workloads import UnreadyReplicas, Workloads
from berth.model.devices.slices import class_resource
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.schemas.config import Extender
from berth.model.selectors import Labels, PodQuery


class Presence(Enum):
    """The way in which a pod comes to a node, or goes."""

    REAL = auto()
    """The watch shows it, or it is assumed."""
    TRIAL = auto()
    HELD = auto()
    WRITING = auto()
    """Its allocations are being written, and may be stored whatever becomes of the pod."""


class ClaimCounter(Protocol):
    """The part of an allocator that the cluster calls, so that trials and holds count claims."""

    def reserve(self, pod: Pod) -> Pod:
        """Returns the pod with what its claims get on the node that it names. Changes nothing."""

    def count(self, pod: Pod, sign: int, presence: Presence) -> None:
        """Counts a pod's claims and allocations as it comes (+1) or goes (-1)."""

    def anticipate(self, *, begins: bool) -> None:
        """Counts as free, or no longer, what pods that are gone have yet to give back."""


class Cluster:
    """Nodes, the pods on them, and indexes over both.

    A pod counts on its node even while that node is unknown: the two arrive on separate streams.
    """

    def __init__(
        self,
        allocators: Sequence[Callable[["Cluster"], ClaimCounter]],
        extenders: Sequence[Extender],
        pacer: Pacer,
    ) -> None:
        self.pacer = pacer
        self.timers = Timers(pacer)
        self.rows = Rows()
        self.nodes = Nodes(self.rows)
        self.namespaces: dict[str, Labels] = {}
        self.policies = Policies(self.namespaces)
        self.pods: dict[str, Pod] = {}
        """By UID."""
        self.workloads = Workloads(self.pods)
        self.uids_by_node: dict[str, set[str]] = {}
        self.requested: NodeCounter[str] = NodeCounter(self.rows)
        self.non_zero: NodeCounter[str] = NodeCounter(self.rows)
        self.score_cache = ScoreCache(self.rows)
        self.ports = Ports(self.rows)
        self.selector_counts = SelectorCounts(self.rows, self.namespaces)
        self.existing_anti_affinity = PlacedTerms(self.rows)
        self.existing_preferences = PlacedTerms(self.rows)
        self.quotas = Quotas(self.nodes, self.namespaces, self.pods, self.policies, pacer)
        self.promises = Promises(self.nodes, self.quotas)
        self.rejections = Rejections(self.rows, self.timers)
        self.table = PodTable(pacer)
        self.allocators = [make(self) for make in allocators]
        self.usage = UsageSamples(self.nodes, self._node_measured)
        self.unmeasured = UnmeasuredLoad(self.rows, self.usage)
        self.request_counts = RequestCounts()
        self.extender_results = ExtenderResults(extenders)
        self.budgets = Budgets()
        self.gangs = Gangs()
        self.unready = UnreadyReplicas()
        self.evicting: set[str] = set()
        """Pods whose eviction is decided, until they are seen to terminate."""
        self.held: NodeCounter[str] = NodeCounter(self.rows)
        self.held_selector_counts = SelectorCounts(self.rows, self.namespaces)
        self.sees_holds = False
        """Whether a `Holds.seen_by` block is open, which says whose holds are counted."""
        self._holds_by_node: Counter[str] = Counter()
        self._counted_holds = 0
        self._keys_of_anti_affinity = SelectedKeys()
        self._trials: list[Trial] = []
        self._anticipates = False
        self._sharers: dict[tuple[str, str], Counter[str]] = {}
        """How many pods use each claim that can be shared, by node."""

    @property
    def epoch(self) -> int:
        """Rises with each change of nodes, Queues or policies that a search cannot survive."""
        return self.nodes.epoch + self.quotas.epoch + self.policies.epoch

    def set_node(self, name: str, node: Node | None) -> None:
        self.nodes.replace(name, node)
        self.quotas.node_changed(name, self.pods_on(name))
        self.score_cache.changed(self.rows.by_name[name])
        self._release_if_unused(name)

    def set_namespace(self, name: str, labels: Labels | None) -> None:
        if labels is None:
            self.namespaces.pop(name, None)
        else:
            self.namespaces[name] = labels
        self.selector_counts.namespace_labels_changed()
        self.held_selector_counts.namespace_labels_changed()
        self.policies.namespace_labels_changed()
        self.quotas.namespace_changed(name)

    def set_pod(self, uid: str, pod: Pod | None, presence: Presence = Presence.REAL) -> Pod | None:
        """Places, updates or, given None, removes a pod. Returns what it replaced."""
        old = self.pods.pop(uid, None)
        if pod:
            self.pods[uid] = pod
        if old and pod and old.counts_like(pod):
            self.table.refresh(pod)
        else:
            self._recount(uid, old, pod, presence)
        if self.unmeasured.measured_at:
            self.unmeasured.set_pod(uid, pod)
        return old

    def reserve(self, placed: Pod) -> Pod:
        """Returns the pod with allocations for its claims, unless it has them already."""
        if not placed.claims or placed.allocations or placed.node_name not in self.nodes.by_name:
            return placed
        for allocator in self.allocators:
            placed = allocator.reserve(placed)
        return placed

    def count_hold(self, pod: Pod, sign: int) -> None:
        """Counts room held for a pod that is not there yet. It blocks pods, but attracts none."""
        row = self.rows.row_for(pod.node_name)
        for resource, amount in pod.demand.requests:
            self.held.add(resource, row, sign * amount)
        self.ports.add(pod.demand.ports, row, sign)
        self.held_selector_counts.add(pod.identity, row, sign)
        self.quotas.count_hold(Book.SEEN, pod, sign)
        self._count_anti_affinity(pod, row, sign)
        self._count_claims(pod, sign, Presence.HELD)
        self._counted_holds += sign

    def keep_row(self, node_name: str, sign: int) -> None:
        """Keeps a row for a hold even if its node goes, so that counting it never grows arrays."""
        self.rows.row_for(node_name)
        self._holds_by_node[node_name] += sign
        if not self._holds_by_node[node_name]:
            del self._holds_by_node[node_name]
            self._release_if_unused(node_name)

    def recount_node(self, name: str) -> bool:
        """Sets a node's requests to the sum over its pods. Returns whether that changes any."""
        node, row = self.nodes.by_name.get(name), self.rows.by_name.get(name)
        if node is None or row is None:
            return False
        # The devices of claims are counted by the allocator's own rules.
        excess = Counter(k for k in node.allocatable if not k.endswith(class_resource("")))
        for resource in excess:
            excess[resource] = self.requested.amounts.get(resource, {}).get(row, 0)
        for pod in self.pods_on(name):
            excess.subtract({k: amount for k, amount in pod.demand.requests if k in excess})
        for resource, amount in excess.items():
            if amount:
                self.requested.add(resource, row, -amount)
                self.score_cache.changed(row)
        return any(excess.values())

    @property
    def has_holds(self) -> bool:
        return self._counted_holds > 0

    def free(self, resource: str) -> Vector:
        """Returns how much of a resource is neither requested nor held on each node."""
        free = self.nodes.allocatable[resource] - self.requested[resource]
        if resource not in self.held:
            return free
        if not self.sees_holds:
            raise RuntimeError("free room depends on who asks: ask inside `Holds.seen_by`")
        return free - self.held[resource]

    def present_or_held(self, query: PodQuery) -> Vector:
        """Returns the number of matching pods on each node, counting those with room held."""
        present = self.selector_counts[query]
        return present + self.held_selector_counts[query] if self.has_holds else present

    def pods_on(self, node_name: str) -> list[Pod]:
        return [self.pods[uid] for uid in sorted(self.uids_by_node.get(node_name, ()))]

    def is_leaving(self, pod: Pod) -> bool:
        return pod.terminating or pod.uid in self.evicting

    def matcher(self, query: PodQuery) -> Callable[[Pod], bool]:
        return lambda pod: query.matches(pod.identity, self.namespace_labels(pod))

    def namespace_labels(self, pod: Pod) -> Labels:
        return self.namespaces.get(pod.namespace, {})

    def is_selected_by_key(self, label_key: str) -> bool:
        """Whether a policy, or the anti-affinity of a placed or held pod, reads this label."""
        return label_key in self._keys_of_anti_affinity or label_key in self.policies.label_keys

    @contextmanager
    def trial(self, *, anticipates: bool = False) -> Iterator["Trial"]:
        """Opens a trial: pod changes that every rule sees, and that are undone on exit.

        Trials can be nested. In one that `anticipates`, the devices of pods that are gone count as
        free before their claims are cleared, so what it finds may be waited for but not bound.
        """
        self._trials.append(trial := Trial(self, anticipates=anticipates))
        try:
            self._follow_trials()
            yield trial
        finally:
            self._trials.pop()
            trial.undo()
            self._follow_trials()

    @contextmanager
    def without_trials(self) -> Iterator[None]:
        """Takes the open trials back for the block. They are made again unless it raises."""
        trials, self._trials = self._trials, []
        changes = [trial.undo() for trial in reversed(trials)]
        self._follow_trials()
        try:
            yield
        finally:
            self._trials = trials
        self._follow_trials()
        for trial in trials:
            for uid, pod in changes.pop().items():
                trial.set(uid, pod)

    def _follow_trials(self) -> None:
        if self._anticipates != any(each.anticipates for each in self._trials):
            self._anticipates = not self._anticipates
            for allocator in self.allocators:
                allocator.anticipate(begins=self._anticipates)

    def _recount(self, uid: str, old: Pod | None, pod: Pod | None, presence: Presence) -> None:
        if old:
            self._count(old, -1, presence)
            self.table.remove(old)
            discard_from(self.uids_by_node, old.node_name, uid)
            self._release_if_unused(old.node_name)
        if pod:
            self._count(pod, +1, presence)
            self.table.add(pod, self.rows.by_name[pod.node_name])
            self.uids_by_node.setdefault(pod.node_name, set()).add(uid)

    def _count(self, pod: Pod, sign: int, presence: Presence) -> None:
        row = self.rows.row_for(pod.node_name)
        self.score_cache.changed(row)
        for resource, amount in pod.demand.requests:
            self.requested.add(resource, row, sign * amount)
        for resource, amount in pod.demand.non_zero:
            self.non_zero.add(resource, row, sign * amount)
        self.ports.add(pod.demand.ports, row, sign)
        self.selector_counts.add(pod.identity, row, sign)
        self.quotas.count(pod, sign)
        self._count_anti_affinity(pod, row, sign)
        self.existing_preferences.add(pod.neighbour_rules.existing_preferences, row, sign)
        self._count_claims(pod, sign, presence)
        if pod.demand.devices:
            self._count_devices(pod, row, sign)

    def _count_devices(self, pod: Pod, row: int, sign: int) -> None:
        """Scores read these. The devices of a claim count once on a node, however many share it."""
        for resource, amount in pod.demand.devices:
            self.requested.add(resource, row, sign * amount)
        for name, amounts in pod.demand.shared:
            key = pod.namespace, name
            add_to(self._sharers, key, pod.node_name, sign)
            has_others = self._sharers.get(key, Counter())[pod.node_name] > (sign > 0)
            for resource, amount in pod.demand.devices_in(amounts) if has_others else ():
                self.requested.add(resource, row, -sign * amount)

    def _count_anti_affinity(self, pod: Pod, row: int, sign: int) -> None:
        if terms := pod.neighbour_rules.existing_anti_affinity:
            self.existing_anti_affinity.add(terms, row, sign)
            self._keys_of_anti_affinity.add(terms, sign)

    def _count_claims(self, pod: Pod, sign: int, presence: Presence) -> None:
        for allocator in self.allocators if pod.claims else ():
            allocator.count(pod, sign, presence)

    def _node_measured(self, name: str) -> None:
        pods = map(self.pods.__getitem__, self.uids_by_node.get(name, ()))
        self.unmeasured.node_measured(name, pods)

    def _release_if_unused(self, name: str) -> None:
        in_use = name in self.nodes.by_name or name in self.uids_by_node
        if not in_use and name not in self._holds_by_node:
            self.rows.release(name)


class Trial:
    """Tentative placements and removals of pods, recorded so that they can be undone."""

    def __init__(self, cluster: Cluster, *, anticipates: bool) -> None:
        self._cluster = cluster
        self.anticipates = anticipates
        self._replaced: dict[str, Pod | None] = {}

    def place(self, pod: Pod, node_name: str) -> Pod:
        placed = self._cluster.reserve(pod.on(node_name))
        self.set(pod.uid, placed)
        return placed

    def restore(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            self.set(pod.uid, pod)

    def remove(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            self.set(pod.uid, None)

    def set(self, uid: str, pod: Pod | None) -> None:
        self._cluster.pacer.checkpoint()
        self._replaced.setdefault(uid, self._cluster.set_pod(uid, pod, Presence.TRIAL))

    def undo(self) -> dict[str, Pod | None]:
        """Takes all changes back, and returns them."""
        changes = {}
        while self._replaced:
            self._cluster.pacer.checkpoint()
            uid, before = self._replaced.popitem()
            changes[uid] = self._cluster.set_pod(uid, before, Presence.TRIAL)
        return changes
