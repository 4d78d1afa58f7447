"""Counts the placed pods that match a query, on every node at once."""

from collections.abc import Iterable, Mapping

import numpy as np

from berth.cluster.arrays import Vector
from berth.cluster.ledger import Ledger
from berth.cluster.lru import Lru
from berth.cluster.query_index import QueryIndex, discard_from
from berth.cluster.rows import Rows
from berth.model.query import Identity, PodQuery
from berth.model.selectors import Labels

_MOST_QUERIES = 512


class Census:
    """A query is answered once from the identities, and from then on kept up to date."""

    def __init__(self, rows: Rows, namespaces: Mapping[str, Labels]) -> None:
        self._rows = rows
        self._namespaces = namespaces
        self._pods: Ledger[Identity] = Ledger(rows)
        self._by_label: dict[tuple[str, str], set[Identity]] = {}
        self._by_namespace: dict[str, set[Identity]] = {}
        self._kept: QueryIndex[PodQuery] = QueryIndex()
        self._counts: Lru[PodQuery, Vector] = Lru(_MOST_QUERIES, lambda q: self._kept.remove(q, q))
        rows.on_growth(self._counts.clear)

    def __getitem__(self, query: PodQuery) -> Vector:
        """The matching pods on each node. Live: callers neither change it nor keep it."""
        return self._counts.get(query, lambda: self._start_counting(query))

    def add(self, pod: Identity, row: int, sign: int) -> None:
        if pod not in self._pods:
            self._by_namespace.setdefault(pod.namespace, set()).add(pod)
            for label in pod.labels.items():
                self._by_label.setdefault(label, set()).add(pod)
        self._pods.add(pod, row, sign)
        if pod not in self._pods:
            discard_from(self._by_namespace, pod.namespace, pod)
            for label in pod.labels.items():
                discard_from(self._by_label, label, pod)
        for query in self._kept.matching(pod, self._namespaces.get(pod.namespace, {})):
            self._counts.entries[query][row] += sign

    def namespace_labels_changed(self) -> None:
        for query in list(self._counts.entries):
            if any(scope.selector is not None for scope in query.scopes):
                self._counts.evict(query)

    def _start_counting(self, query: PodQuery) -> Vector:
        rows: list[int] = []
        amounts: list[int] = []
        for pod in self._candidates(query):
            if query.matches(pod, self._namespaces.get(pod.namespace, {})):
                rows.extend(self._pods.amounts[pod])
                amounts.extend(self._pods.amounts[pod].values())
        self._kept.add(query, query)
        counts = np.bincount(np.array(rows, np.intp), amounts, len(self._rows))
        return counts.astype(np.float64, copy=False)

    def _candidates(self, query: PodQuery) -> Iterable[Identity]:
        """The smallest indexed superset of the matches."""
        options = [
            [self._by_label.get((each.key, value), set()) for value in each.values]
            for each in query.selector.requirements
            if each.operator == "In"
        ]
        if query.namespaces is not None:
            options.append([self._by_namespace.get(name, set()) for name in query.namespaces])
        if not options:
            return self._pods.amounts
        smallest = min(options, key=lambda groups: sum(map(len, groups)))
        return (pod for group in smallest for pod in group)
