"""A heap in which each Queue has a lane, and the lanes take turns as the arbiter says."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Generic, TypeVar

from berth.cluster.indexes.heap import Heap
from berth.planner.arbiter.order import Rank, Turn, goes_first

T = TypeVar("T", bound=Hashable)


class Lanes(Generic[T]):
    """The lane "" is for work with no Queue, which has no share to be compared by."""

    def __init__(self, turn_of: Callable[[T], Turn]) -> None:
        self._turn_of = turn_of
        self._lanes: dict[str, Heap[T, Rank]] = {"": Heap()}
        self._lane_of: dict[T, str] = {}
        self._turns: Heap[str, tuple[Turn, Rank]] = Heap()
        self._outdated: set[str] = set()

    def __len__(self) -> int:
        return len(self._lane_of)

    def __contains__(self, item: T) -> bool:
        return item in self._lane_of

    def __iter__(self) -> Iterator[T]:
        return iter(self._lane_of)

    def set(self, item: T, lane: str, rank: Rank) -> None:
        if self._lane_of.get(item, lane) != lane:
            self.discard(item)
        self._lane_of[item] = lane
        if lane not in self._lanes:
            self._lanes[lane] = Heap()
        self._lanes[lane].set(item, rank)
        if lane:
            self._outdated.add(lane)

    def discard(self, item: T) -> None:
        if (lane := self._lane_of.pop(item, None)) is not None:
            self._lanes[lane].discard(item)
            if lane:
                self._outdated.add(lane)

    def turns_changed(self, lanes: Iterable[str]) -> None:
        self._outdated |= self._lanes.keys() & filter(None, lanes)

    def first(self) -> tuple[T, Rank]:
        while self._outdated:
            if heap := self._lanes[lane := self._outdated.pop()]:
                item, rank = heap.first()
                self._turns.set(lane, (self._turn_of(item), rank))
            else:
                del self._lanes[lane]
                self._turns.discard(lane)
        plain = self._lanes[""]
        if not self._turns:
            return plain.first()
        lane, (turn, rank) = self._turns.first()
        if plain and goes_first(self._turn_of(plain.first()[0]), plain.first()[1], turn, rank):
            return plain.first()
        return self._lanes[lane].first()
