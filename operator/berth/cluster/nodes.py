"""The nodes as columns, so that a rule can look at all of them at once."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from berth.cluster.indexes.caches import Lru
from berth.cluster.indexes.column import Column
from berth.cluster.indexes.node_counter import NodeCounter
from berth.cluster.indexes.rows import Indices, Mask, Rows
from berth.model.node import Node
from berth.model.wire import Taint

T = TypeVar("T")

_MAX_LABEL_COLUMNS = 256
_MAX_RESULTS = 1024


class Nodes:
    """The known nodes, with arrays of their resources, labels, taints and images."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.by_name: dict[str, Node] = {}
        self.allocatable: NodeCounter[str] = NodeCounter(rows)
        self.images: NodeCounter[str] = NodeCounter(rows)
        self.image_sizes: dict[str, int] = {}
        self.epoch = 0
        """Rises whenever the results that `remembered` keeps are dropped."""
        self.gains = 0
        """Rises with each change that could make a node take a pod."""
        self._labels: Lru[str, Column[str]] = Lru(_MAX_LABEL_COLUMNS)
        self._results: Lru[Hashable, Any] = Lru(_MAX_RESULTS)
        rows.on_growth(self._labels.clear)
        rows.on_growth(self._forget_results)

    def __len__(self) -> int:
        return len(self.by_name)

    def replace(self, name: str, node: Node | None) -> None:
        """Adds, changes or, given None, removes a node."""
        row = self.rows.row_for(name)
        old = self.by_name.pop(name, None)
        if node:
            self.by_name[name] = node
            self._count(node, row, +1)
        if old:
            self._count(old, row, -1)
        if node and not (old and old.admits_like(node) and old.allocatable == node.allocatable):
            self.gains += 1
        if not (old and node and old.admits_like(node)):
            self._forget_results()
            self._count_label_keys(node, +1)
            self._count_label_keys(old, -1)
            for key, column in self._labels.entries.items():
                column.set(row, node.labels.get(key) if node else None)

    def _count(self, node: Node, row: int, sign: int) -> None:
        for resource, amount in node.allocatable.items():
            self.allocatable.add(resource, row, sign * amount)
        for image, size in node.images.items():
            self.images.add(image, row, sign)
            if image in self.images:
                self.image_sizes.setdefault(image, size)  # the first report wins, as upstream
            else:
                del self.image_sizes[image]

    def _count_label_keys(self, node: Node | None, sign: int) -> None:
        counts = self.rows.label_keys
        for key in node.labels if node else ():
            counts[key] = counts.get(key, 0) + sign
            if not counts[key]:
                del counts[key]

    def remembered(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Keeps a result until a node comes, goes, or changes in what `admits_like` compares."""
        result: T = self._results.get(key, compute)
        return result

    def label(self, key: str) -> Column[str]:
        # Pods can name any number of keys that no node has, so those share one column.
        if key not in self.rows.label_keys:
            return self.remembered("no label", lambda: self._column(lambda _: None))
        return self._labels.get(key, lambda: self._column(lambda node: node.labels.get(key)))

    def domains(self, keys: tuple[str, ...]) -> Column[tuple[str, ...]]:
        """Groups the nodes that have all these labels by their values."""

        def values(node: Node) -> tuple[str, ...] | None:
            found = tuple(node.labels[key] for key in keys if key in node.labels)
            return found if len(found) == len(keys) else None

        return self.remembered(("domains", keys), lambda: self._column(values))

    @property
    def taints(self) -> Column[tuple[Taint, ...]]:
        return self.remembered("taints", lambda: self._column(lambda node: node.taints))

    @cached_property
    def present(self) -> Mask:
        """The rows that have a node: not spare ones, nor those of an unknown node's pods."""
        return self._where(lambda _: True)

    @property
    def cordoned(self) -> Mask:
        return self.remembered("cordoned", lambda: self._where(lambda node: node.cordoned))

    @property
    def ready(self) -> Mask:
        return self.remembered("ready", lambda: self._where(lambda node: node.ready))

    def declaring(self, features: tuple[str, ...]) -> Mask:
        return self.remembered(
            ("features", features), lambda: self._where(lambda n: n.features.issuperset(features))
        )

    @property
    def in_name_order(self) -> Indices:
        """The rows sorted by node name, an order that does not depend on which was seen first."""
        return self.remembered("order", lambda: self.rows_of(sorted(self.by_name)))

    def rows_of(self, names: list[str]) -> Indices:
        return np.fromiter(map(self.rows.by_name.__getitem__, names), np.intp)

    def _forget_results(self) -> None:
        self.epoch += 1
        self._results.clear()
        with suppress(AttributeError):
            del self.present

    def _column(self, read: Callable[[Node], Any]) -> Column[Any]:
        return Column(node and read(node) for node in map(self.by_name.get, self.rows.names))

    def _where(self, predicate: Callable[[Node], bool]) -> Mask:
        return self._column(predicate).among([True])
