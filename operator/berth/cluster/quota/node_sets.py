"""The sets of nodes that the Queues' entries are about, and the resources that they name there."""

from collections.abc import Iterable, Mapping
from functools import cache, cached_property, lru_cache

import numpy as np

from berth.cluster.indexes.column import Column
from berth.cluster.indexes.rows import Mask, Vector
from berth.cluster.nodes import Nodes
from berth.model.queue import NodeLabels, Queue
from berth.model.requests import Amounts

QuotaKey = tuple[NodeLabels, str]
"""A resource on a set of nodes."""
NodeClass = tuple[NodeLabels, ...]
"""The sets that a node is in. Nodes of one class are all the same to every Queue."""

_MAX_SIZES_OF_POD = 4096


def is_inside(narrow: QuotaKey, wide: QuotaKey) -> bool:
    return narrow[1] == wide[1] and all(label in narrow[0] for label in wide[0])


def total_inside(guarantees: Mapping[QuotaKey, float], key: QuotaKey) -> float:
    """A guarantee on all GPUs includes those on each model, and is not added to them."""
    parts = sum(v for k, v in guarantees.items() if k != key and is_inside(k, key))
    return max(guarantees.get(key, 0), parts)


class NodeSets:
    """It is made anew whenever a Queue changes."""

    def __init__(self, queues: Iterable[Queue], nodes: Nodes) -> None:
        self._nodes = nodes
        self.named: dict[NodeLabels, set[str]] = {}
        for quota in (each for queue in queues for each in queue.quotas):
            named = self.named.setdefault(quota.nodes, set())
            named.update(resource for resource, _ in (*quota.guaranteed, *quota.limit))
        self.resources = frozenset[str]().union(*self.named.values())
        self._everywhere: NodeClass = ((),) if () in self.named else ()
        self._by_label: dict[tuple[str, str], list[NodeLabels]] = {}
        for labels in filter(None, self.named):
            # Sets often share a label, such as a region, so each is filed under its rarest.
            rarest = min(labels, key=lambda label: len(self._by_label.get(label, ())))
            self._by_label.setdefault(rarest, []).append(labels)
        self._class_of: dict[str, NodeClass] = {}
        self.named_on = cache(self._named_on)
        self.named_among = lru_cache(_MAX_SIZES_OF_POD)(self._named_among)
        self.charges = lru_cache(_MAX_SIZES_OF_POD)(self._charges)

    def covering(self, labels: Iterable[tuple[str, str]]) -> NodeClass:
        """Returns the sets that a node with these labels is in."""
        own = set(labels)
        found = (each for label in own for each in self._by_label.get(label, ()))
        return self._everywhere + tuple(sorted(filter(own.issuperset, found)))

    def class_of(self, node_name: str) -> NodeClass:
        """Returns the class under which the node's pods are booked."""
        if not self._by_label:
            return self._everywhere
        if (where := self._class_of.get(node_name)) is None:
            where = self._class_of[node_name] = self.by_its_labels(node_name)
        return where

    def by_its_labels(self, node_name: str) -> NodeClass:
        node = self._nodes.by_name.get(node_name)
        return self.covering(node.labels.items() if node else ())

    def node_changed(self, name: str, *, is_in_use: bool) -> None:
        """The class of a node that is in use stays known, to be compared at its next change."""
        self._class_of.pop(name, None)
        if is_in_use:
            self.class_of(name)
        self.forget_layout()

    def forget_layout(self) -> None:
        vars(self).pop("layout", None)

    def forget_nodes(self) -> None:
        self._class_of.clear()
        self.forget_layout()

    @cached_property
    def layout(self) -> "NodesBySet":
        known, names = self._nodes.by_name, self._nodes.rows.names
        return NodesBySet(
            self._nodes, Column(self.class_of(n) if n in known else None for n in names)
        )

    def _charges(self, where: NodeClass, requests: Amounts) -> list[tuple[QuotaKey, int]]:
        """Returns what requests on a node of this class add to a Queue's use."""
        return [
            ((labels, resource), amount)
            for labels in where
            for resource, amount in requests
            if resource in self.named[labels]
        ]

    def _named_among(self, requests: Amounts) -> frozenset[str]:
        return self.resources.intersection(resource for resource, _ in requests)

    def _named_on(self, where: NodeClass) -> frozenset[str]:
        return frozenset[str]().union(*map(self.named.__getitem__, where))


class NodesBySet:
    """Which of the present nodes are in which set, and what they have."""

    def __init__(self, nodes: Nodes, classes: Column[NodeClass]) -> None:
        self._nodes = nodes
        self.classes = classes
        self.all_classes = [each for each in classes.id_of if each is not None]
        self._ids_in: dict[NodeLabels, list[int]] = {}
        for where in self.all_classes:
            for labels in where:
                self._ids_in.setdefault(labels, []).append(classes.id_of[where])
        self.nodes_in = cache(self._nodes_in)
        self.capacity = cache(self._capacity)
        self._totals = cache(self._totals_by_class)

    def _nodes_in(self, labels: NodeLabels) -> Mask:
        is_in = np.zeros(len(self.classes.id_of), np.bool_)
        is_in[self._ids_in.get(labels, [])] = True
        return is_in[self.classes.ids]

    def _capacity(self, key: QuotaKey, only_usable: bool = False) -> float:
        return float(self._totals(key[1], only_usable)[self._ids_in.get(key[0], [])].sum())

    def _totals_by_class(self, resource: str, only_usable: bool) -> Vector:
        nodes = self._nodes
        usable = nodes.ready & ~nodes.cordoned if only_usable else True
        return self.classes.totals(nodes.allocatable[resource] * usable)
