"""Shows each node's devices as its allocatable resources, for Queues, scores and plain requests."""

from collections.abc import Iterator

import numpy as np
from msgspec import structs

from berth.allocators.devices.matching import Matcher
from berth.allocators.devices.names import DeviceNames
from berth.allocators.devices.table import DeviceTable
from berth.cluster.indexes.node_values import NodeValues
from berth.cluster.pacing import Pacer
from berth.model.devices.slices import IMPLICIT_PREFIX, Traits, class_resource
from berth.model.node import Node


class Offers:
    """How many devices of each class are in each node's reach, in use or not."""

    def __init__(
        self, table: DeviceTable, matcher: Matcher, names: DeviceNames, pacer: Pacer
    ) -> None:
        self._names = names
        self._table = table
        self._matcher = matcher
        self._pacer = pacer
        self.are_wanted = False
        """Until something needs them, no selector is run and the CEL engine is not loaded."""
        self._implicit: set[str] = set()
        self._of_node: dict[str, dict[str, int]] = {}
        self._counted_for: tuple[object, ...] = ()
        self._present: object = None
        self.served: NodeValues[str] = NodeValues(table.nodes, 0)
        """By extended resource, 1 on the nodes where devices serve it."""
        self._served_on: dict[str, list[str]] = {}

    def want(self, extended_resource: str) -> None:
        self.are_wanted = True
        if extended_resource.startswith(IMPLICIT_PREFIX):
            self._implicit.add(extended_resource)

    def added_to(self, name: str, node: Node | None) -> Node | None:
        """Returns the node with its devices. What a device plugin offers stays as it is."""
        for resource in self._served_on.pop(name, ()):
            self.served.set(resource, name, None)
        if node is None or name not in self._of_node:
            return node
        added = {k: n for k, n in self._of_node[name].items() if not node.allocatable.get(k)}
        self._served_on[name] = list(filter(self._matcher.class_serving, added))
        for resource in self._served_on[name]:
            self.served.set(resource, name, 1)
        return structs.replace(node, allocatable={**node.allocatable, **added})

    def take_changed(self) -> list[str]:
        """Counts the devices again if need be, and returns the nodes whose numbers differ."""
        table, matcher = self._table, self._matcher
        if not self.are_wanted:
            return []
        self._names.sync()
        if not (matcher.classes or self._of_node):
            return []
        table.sync()
        self._implicit = set(filter(matcher.class_serving, self._implicit))
        versions = table.version, matcher.version, len(self._implicit), self._names.of_queues
        if versions == self._counted_for and table.nodes.present is self._present:
            return []
        before, after = self._of_node, dict[str, dict[str, int]]()
        for resources, name, count in self._counts():
            after.setdefault(name, {}).update(dict.fromkeys(resources, count))
        self._of_node, self._counted_for, self._present = after, versions, table.nodes.present
        return [
            name for name in before.keys() | after.keys() if before.get(name) != after.get(name)
        ]

    def _counts(self) -> Iterator[tuple[list[str], str, int]]:
        table, matcher = self._table, self._matcher
        shares = table.traits.map(_shares)
        for name, found in self._pacer.paced(matcher.classes.items()):
            wanted = self._implicit | self._names.of_queues
            names = found.extended_resource, *({IMPLICIT_PREFIX + name} & wanted)
            resources = [
                class_resource(name),
                *(k for k in names if matcher.class_serving(k) == name),
            ]
            counts = table.per_node(shares * matcher.in_class(name, self._pacer.checkpoint)[0])
            for row in np.flatnonzero(counts).tolist():
                yield resources, table.nodes.rows.names[row], int(counts[row])


def _shares(traits: Traits | None) -> int:
    return 0 if traits is None or traits.unsupported else traits.shares
