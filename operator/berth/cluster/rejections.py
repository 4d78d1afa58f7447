"""The nodes whose kubelets have just refused to admit several of our pods."""

from collections import Counter
from functools import partial

from berth.cluster.indexes.rows import Mask, Rows
from berth.cluster.timers import Timers

# One rejection may be a race with another scheduler, and says little about the node.
_SEVERAL = 3
_REMEMBERED_SECONDS = 300.0


class Rejections:
    """Remembers each node's latest rejections for a while."""

    def __init__(self, rows: Rows, timers: Timers) -> None:
        self._timers = timers
        self._rows = rows
        self._counts: Counter[str] = Counter()
        """By node."""

    def record(self, node_name: str, now: float) -> None:
        self._counts[node_name] += 1
        forget = partial(self._counts.pop, node_name)
        self._timers.set(("rejections", node_name), now + _REMEMBERED_SECONDS, forget)

    def avoiding(self, feasible: Mask) -> Mask:
        """Returns the feasible nodes without those that reject pods, unless that leaves none."""
        if not self._counts:
            return feasible
        rows = (self._rows.by_name.get(k) for k, v in self._counts.items() if v >= _SEVERAL)
        others = feasible.copy()
        others[[row for row in rows if row is not None]] = False
        return others if others.any() else feasible
