"""The part of each limit that is spoken for by pods which wait for nodes."""

from collections import Counter

from berth.cluster.quota.node_sets import QuotaKey
from berth.planner.arbiter.order import Rank
from berth.planner.queue.entry import QueueEntry

Limit = tuple[str, QuotaKey]
"""A Queue's name, and one of its limits."""


class Headroom:
    """It goes by rank and not by who asked first, so that nodes are added for the right pod."""

    def __init__(self) -> None:
        self._claimed: Counter[Limit] = Counter()
        self._claimants: dict[Limit, dict[QueueEntry, Rank]] = {}
        self._last: dict[Limit, Rank] = {}
        """No claimant comes after this, which spares most waiters a pass over the claimants."""

    def ahead_of(self, entry: QueueEntry, limit: Limit) -> int:
        not_ahead = sum(each.headroom[limit] for each in (entry, *self._behind(entry, limit)))
        return self._claimed[limit] - not_ahead

    def claim(self, entry: QueueEntry, amounts: Counter[Limit]) -> list[QueueEntry]:
        """Replaces the entry's claim. Returns the claimants that now have more ahead of them."""
        passed = [e for limit in amounts - entry.headroom for e in self._behind(entry, limit)]
        for limit, amount in entry.headroom.items():
            self._claimed[limit] -= amount
            del self._claimants[limit][entry]
            if not self._claimants[limit]:
                del self._claimed[limit], self._claimants[limit], self._last[limit]
        entry.headroom = +amounts
        for limit, amount in entry.headroom.items():
            self._claimed[limit] += amount
            self._claimants.setdefault(limit, {})[entry] = entry.rank
            self._last[limit] = max(self._last.get(limit, entry.rank), entry.rank)
        return passed

    def _behind(self, entry: QueueEntry, limit: Limit) -> list[QueueEntry]:
        own = entry.rank
        if limit not in self._last or self._last[limit] <= own:
            return []
        return [e for e, rank in self._claimants[limit].items() if rank > own and e is not entry]
