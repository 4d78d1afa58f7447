"""A bounded cache whose entries can be kept up to date without counting as used."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Lru(Generic[K, V]):
    def __init__(self, limit: int, on_evict: Callable[[K], None] = lambda _: None) -> None:
        self._limit = limit
        self._on_evict = on_evict
        self.entries: OrderedDict[K, V] = OrderedDict()

    def get(self, key: K, build: Callable[[], V]) -> V:
        if key in self.entries:
            self.entries.move_to_end(key)
            return self.entries[key]
        value = self.entries[key] = build()
        if len(self.entries) > self._limit:
            self.evict(next(iter(self.entries)))
        return value

    def evict(self, key: K) -> None:
        del self.entries[key]
        self._on_evict(key)

    def clear(self) -> None:
        for key in list(self.entries):
            self.evict(key)
