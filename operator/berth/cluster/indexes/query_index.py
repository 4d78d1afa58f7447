"""Finds the queries that match a pod without trying them all."""

from collections import Counter
from collections.abc import Callable, Hashable, Sized
from itertools import product
from typing import Generic, TypeVar

from berth.model.selectors import Identity, Labels, PodQuery, Requirement

T = TypeVar("T", bound=Hashable)
B = TypeVar("B", bound=Sized)

# A namespace's name, or a label that the namespace has. None stands for any.
_Place = str | tuple[str, str] | None
# A label's key, or its key and value. None stands for any.
_Anchor = str | tuple[str, str] | None
Slot = tuple[_Place, _Anchor]

# A query that lists more namespaces and values is filed under something more general.
MAX_SLOTS = 16


class Slots(Generic[B]):
    """Buckets, each for a namespace and a label that a pod must have to match what is in it."""

    def __init__(self, new_bucket: Callable[[], B]) -> None:
        self._new_bucket = new_bucket
        self._buckets: dict[_Place, dict[_Anchor, B]] = {}
        self._labelled_places = 0

    def __bool__(self) -> bool:
        return bool(self._buckets)

    def choose(
        self, query: PodQuery, size_of: Callable[[B], int] = len, most: int = MAX_SLOTS
    ) -> list[Slot]:
        """Returns slots of which each match reaches exactly one, and prefers the emptiest."""
        places = _places(query, most)
        options = [
            _anchors(each, most // (len(places) or 1))
            for each in query.selector.requirements
            if each.operator in ("In", "Exists")
        ]
        if len(options) > 1 and places:
            buckets = self._buckets.get(places[0], {})

            def crowding(anchors: list[_Anchor]) -> tuple[bool, int]:
                filed = sum(size_of(buckets[each]) for each in anchors if each in buckets)
                return bool(anchors) and isinstance(anchors[0], str), filed

            options = [min(options, key=crowding)]
        return list(product(places, options[0] if options else [None]))

    def __getitem__(self, slot: Slot) -> B:
        """Returns the slot's bucket, which is made if there is none."""
        place, anchor = slot
        buckets = self._buckets.get(place)
        if buckets is None:
            buckets = self._buckets[place] = {}
            self._labelled_places += isinstance(place, tuple)
        if anchor not in buckets:
            buckets[anchor] = self._new_bucket()
        return buckets[anchor]

    def drop_if_empty(self, slot: Slot) -> None:
        place, anchor = slot
        buckets = self._buckets[place]
        if not buckets[anchor]:
            del buckets[anchor]
            if not buckets:
                del self._buckets[place]
                self._labelled_places -= isinstance(place, tuple)

    def reached_by(self, pod: Identity, namespace_labels: Labels) -> list[B]:
        labels, found = pod.labels, list[B]()
        labelled = namespace_labels.items() if self._labelled_places else ()
        for place in (pod.namespace, None, *labelled):
            if (buckets := self._buckets.get(place)) is None:
                continue
            if len(labels) > MAX_SLOTS + len(buckets):
                found += [bucket for anchor, bucket in buckets.items() if _has(labels, anchor)]
                continue
            for anchor in (*labels.items(), *labels, None):
                if anchor in buckets:
                    found.append(buckets[anchor])
        return found


def _places(query: PodQuery, most: int) -> list[_Place]:
    names = query.namespaces
    if names is not None and len(names) <= most:
        return list(names)
    for scope in query.scopes:
        for each in scope.selector.requirements if scope.selector and not scope.names else ():
            if each.operator == "In" and len(each.values) <= most:
                return [(each.key, value) for value in each.values]
    return [None]


def _anchors(requirement: Requirement, most: int) -> list[_Anchor]:
    if requirement.operator == "In" and len(requirement.values) <= most:
        return [(requirement.key, value) for value in requirement.values]
    return [requirement.key]


def _has(labels: Labels, anchor: _Anchor) -> bool:
    if isinstance(anchor, tuple):
        return labels.get(anchor[0]) == anchor[1]
    return anchor is None or anchor in labels


class QueryIndex(Generic[T]):
    """Items, each filed under a query."""

    def __init__(self) -> None:
        self._items: dict[PodQuery, set[T]] = {}
        self._filed_in: dict[PodQuery, list[Slot]] = {}
        self._queries: Slots[set[PodQuery]] = Slots(set)

    def add(self, query: PodQuery, item: T) -> None:
        if query not in self._items:
            self._items[query] = set()
            self._filed_in[query] = self._queries.choose(query)
            for slot in self._filed_in[query]:
                self._queries[slot].add(query)
        self._items[query].add(item)

    def remove(self, query: PodQuery, item: T) -> None:
        self._items[query].remove(item)
        if not self._items[query]:
            del self._items[query]
            for slot in self._filed_in.pop(query):
                self._queries[slot].remove(query)
                self._queries.drop_if_empty(slot)

    def count_candidates(self, pod: Identity, namespace_labels: Labels) -> int:
        """Returns how many queries `matching` would try."""
        return sum(map(len, self._queries.reached_by(pod, namespace_labels))) if self._items else 0

    def matching(self, pod: Identity, namespace_labels: Labels) -> list[T]:
        if not self._items:
            return []
        return [
            item
            for queries in self._queries.reached_by(pod, namespace_labels)
            for query in queries
            if query.matches(pod, namespace_labels)
            for item in self._items[query]
        ]


K = TypeVar("K", bound=Hashable)


def discard_from(sets: dict[K, set[T]], key: K, member: T) -> None:
    """Removes a member, and its set once that is empty, so that churn leaves nothing behind."""
    members = sets.get(key)
    if members is not None:
        members.discard(member)
        if not members:
            del sets[key]


def add_to(counts: dict[K, Counter[T]], key: K, item: T, amount: int) -> None:
    """Adds to an item's count under a key, and leaves no zero and no empty counter behind."""
    counter = counts.setdefault(key, Counter())
    counter[item] += amount
    if not counter[item]:
        del counter[item]
        if not counter:
            del counts[key]
