"""A heap in which each Queue has a lane, and the lanes take turns as the arbiter says.

Siblings in the tree take turns among themselves, and the first of them stands for their parent.
"""

import heapq
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import count
from typing import Generic, TypeVar

from berth.cluster.indexes.heap import Heap
from berth.cluster.quota.ledger import Quotas
from berth.cluster.quota.tree import NO_QUEUE
from berth.model.schemas.queue import MAX_LEVELS
from berth.planner.arbiter.order import Rank, Turn, goes_first

T = TypeVar("T", bound=Hashable)

_ROOT = "/"
_arrivals = count()  # breaks ties, so that lanes are never compared


class _Lane(Generic[T]):
    """The work of one account: a Queue's own items, or else the lanes just below it."""

    __slots__ = ("above", "account", "below", "depth", "items", "next", "place", "size")

    def __init__(self, account: str, above: "_Lane[T] | None") -> None:
        self.account, self.above = account, above
        self.depth: int = above.depth + 1 if above else 0
        self.items: Heap[T, Rank] = Heap()
        self.below: list[tuple[Turn, Rank, int, _Lane[T]]] = []
        """A heap with outdated places in it. Each start passes here, so it is no `Heap`."""
        self.size = 0
        """How many lanes have a place in it."""
        self.place: tuple[Turn, Rank, int, _Lane[T]] | None = None
        self.next: T

    def first_below(self) -> "tuple[Turn, Rank, int, _Lane[T]]":
        below = self.below
        while (first := below[0])[3].place is not first:
            heapq.heappop(below)
        return first

    def move(self, lane: "_Lane[T]", turn: Turn, rank: Rank) -> None:
        below, old = self.below, lane.place
        lane.place = place = turn, rank, next(_arrivals), lane
        self.size += old is None
        if old and below[0] is old:
            heapq.heapreplace(below, place)
        elif len(below) <= 2 * self.size:
            heapq.heappush(below, place)
        else:
            self.below = sorted([place, *(each for each in below if each[3].place is each)])

    def remove(self, lane: "_Lane[T]") -> None:
        self.size -= lane.place is not None
        lane.place = None


class Lanes(Generic[T]):
    """Work with no Queue has a lane apart, since it has no share to be compared by."""

    def __init__(self, turn_at: Callable[[T, str, Turn | None], Turn], quotas: Quotas) -> None:
        """`turn_at` gets an item, one of its accounts, and its turn in the account below that."""
        self._turn_at, self._quotas = turn_at, quotas
        self._root, self._plain = _Lane[T](_ROOT, None), _Lane[T](NO_QUEUE, None)
        self._lanes = {_ROOT: self._root, NO_QUEUE: self._plain}
        self._lane_of: dict[T, _Lane[T]] = {}
        self._outdated: list[dict[_Lane[T], None]] = [{} for _ in range(MAX_LEVELS + 2)]
        """By depth."""

    def __len__(self) -> int:
        return len(self._lane_of)

    def __contains__(self, item: T) -> bool:
        return item in self._lane_of

    def __iter__(self) -> Iterator[T]:
        return iter(self._lane_of)

    def set(self, item: T, queue: str, rank: Rank) -> None:
        lane = self._lanes.get(queue) or self._open(self._quotas.tree.accounts[queue])
        if self._lane_of.get(item, lane) is not lane:
            self.discard(item)
        self._lane_of[item] = lane
        lane.items.set(item, rank)
        if queue:
            self._outdated[lane.depth][lane] = None

    def discard(self, item: T) -> None:
        if (lane := self._lane_of.pop(item, None)) is not None:
            lane.items.discard(item)
            if lane.depth:
                self._outdated[lane.depth][lane] = None

    def turns_changed(self, accounts: Iterable[str]) -> None:
        for account in accounts if self._lane_of else ():
            if (lane := self._lanes.get(account)) and lane.depth:
                self._outdated[lane.depth][lane] = None

    def first(self) -> tuple[T, Rank]:
        if len(self._lanes) > 2:
            self._catch_up()
        plain = self._plain.items
        if not self._root.size:
            return plain.first()
        turn, rank, _, lane = self._root.first_below()
        if plain:
            item, own_rank = plain.first()
            if goes_first(self._turn_at(item, NO_QUEUE, None), own_rank, turn, rank):
                return item, own_rank
        return lane.next, rank

    def _open(self, accounts: tuple[str, ...]) -> _Lane[T]:
        lane = self._root
        for account in reversed(accounts):
            if account not in self._lanes:
                self._lanes[account] = _Lane(account, lane)
            lane = self._lanes[account]
        return lane

    def _catch_up(self) -> None:
        for outdated in reversed(self._outdated):
            while outdated:
                lane, _ = outdated.popitem()
                above = lane.above or self._root
                if above.depth:
                    self._outdated[above.depth][above] = None
                below: Turn | None = None
                if lane.size:
                    below, rank, _, child = lane.first_below()
                    lane.next = child.next
                elif lane.items:
                    lane.next, rank = lane.items.first()
                else:
                    del self._lanes[lane.account]
                    above.remove(lane)
                    continue
                above.move(lane, self._turn_at(lane.next, lane.account, below), rank)
