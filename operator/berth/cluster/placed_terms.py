"""The affinity terms of placed pods, which act on the pods that come after them."""

from collections.abc import Iterable

from berth.cluster.arrays import Vector
from berth.cluster.ledger import Ledger
from berth.cluster.query_index import QueryIndex
from berth.cluster.rows import Rows
from berth.model.neighbour_rules import PodTerm
from berth.model.query import Identity
from berth.model.selectors import Labels


class PlacedTerms:
    def __init__(self, rows: Rows) -> None:
        self._holders: Ledger[PodTerm] = Ledger(rows)
        self._index: QueryIndex[PodTerm] = QueryIndex()

    def add(self, terms: Iterable[PodTerm], row: int, sign: int) -> None:
        for term in terms:
            if term not in self._holders:
                self._index.add(term.query, term)
            self._holders.add(term, row, sign)
            if term not in self._holders:
                self._index.remove(term.query, term)

    def about(self, pod: Identity, namespace_labels: Labels) -> list[tuple[PodTerm, Vector]]:
        """The terms that match the pod, each with the number of its holders on each node."""
        return [(term, self._holders[term]) for term in self._index.matching(pod, namespace_labels)]
