"""Keeps results that depend on one node's size and requests alone, so that replicas share them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np

from berth.cluster.arrays import Indices, Vector
from berth.cluster.lru import Lru
from berth.cluster.rows import Rows

# One row gives scalars, on which the same formulas are several times quicker.
Selection = Indices | slice | int

_MOST_RESULTS = 32
# Past this, working it out for every node is about as quick.
_MOST_CHANGES = 1024


@dataclass(slots=True)
class _Result:
    values: Vector
    changes_seen: int


class PerNode:
    def __init__(self, rows: Rows) -> None:
        self._results: Lru[Hashable, _Result] = Lru(_MOST_RESULTS)
        self._changes: list[int] = []
        rows.on_growth(self._forget)

    def changed(self, row: int) -> None:
        self._changes.append(row)
        if len(self._changes) > _MOST_CHANGES:
            self._forget()

    def get(self, key: Hashable, compute: Callable[[Selection], Vector]) -> Vector:
        """Computes only the rows that have changed. Live: callers neither change nor keep it."""
        changes = self._changes
        result = self._results.get(key, lambda: _Result(compute(slice(None)), len(changes)))
        if result.changes_seen < len(changes):
            rows = changes[result.changes_seen :]
            stale: Selection = rows[0] if len(rows) == 1 else np.array(rows, np.intp)
            result.values[stale], result.changes_seen = compute(stale), len(changes)
        return result.values

    def _forget(self) -> None:
        self._results.clear()
        self._changes.clear()
