"""The arithmetic of guarantees: what fits within one, what is borrowed, and what can be kept."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from typing import NamedTuple

from berth.cluster.pacing import Pacer
from berth.cluster.quota.node_sets import NodeClass, NodeSets, QuotaKey
from berth.model.quantity import is_extended
from berth.model.queue import NodeLabels, Queue
from berth.model.requests import Amounts

Use = Mapping[QuotaKey, int]
Guaranteed = Mapping[QuotaKey, float]


class Balance(NamedTuple):
    """How the resources of some work stand against its Queue's guarantee on one class of node.

    A resource without a guarantee is in neither list, unless it is a device that another Queue is
    guaranteed. So a GPU's pod needs no guarantee for its CPUs.
    """

    within: list[str]
    over: list[str]

    def is_guaranteed(self, short: Collection[str]) -> bool:
        """Borrowing a resource of which there is enough does not cancel a guarantee of another."""
        return bool(self.within) and not any(each in short for each in self.over)

    @property
    def holds_its_own(self) -> bool:
        """For where it is not known what is short. Devices are taken to be, and else all is."""
        if not self.over:
            return bool(self.within)
        return any(map(is_extended, self.within)) and not any(map(is_extended, self.over))


class Guarantees:
    """What each Queue is guaranteed: as written, or shrunk to what the nodes can keep."""

    def __init__(self, amounts: Mapping[str, Guaranteed], sets: NodeSets) -> None:
        self.of = amounts
        self._sets = sets
        self._devices: dict[NodeLabels, set[str]] = {}
        for labels, resource in (key for each in amounts.values() for key in each):
            if is_extended(resource):
                self._devices.setdefault(labels, set()).add(resource)
        self.terms = cache(self._terms)
        self.devices_on = cache(self._devices_on)
        self._covering = cache(self._covering_of)

    @classmethod
    def written(cls, queues: Iterable[Queue], sets: NodeSets) -> "Guarantees":
        return cls({queue.name: _written(queue) for queue in queues}, sets)

    def balance(
        self, queue: str, where: NodeClass, requests: Amounts, use: Use, *, is_counted: bool
    ) -> Balance:
        """`is_counted` says whether `use` includes the requests already."""
        own, within, over = self.terms(queue, where), [], []
        for resource, amount in requests:
            if resource in own:
                more = 0 if is_counted else amount
                for key, most in own[resource]:
                    if use.get(key, 0) + more > most:
                        over.append(resource)
                        break
                else:
                    within.append(resource)
            elif resource in self.devices_on(where):
                over.append(resource)
        return Balance(within, over)

    def headroom(self, queue: str, classes: Iterable[NodeClass], resource: str, use: Use) -> float:
        """Returns how much more the Queue is guaranteed on these classes together."""
        left: dict[QuotaKey, float] = {}
        total = 0.0
        by_class = (self.terms(queue, where).get(resource, ()) for where in classes)
        for terms in sorted(filter(None, by_class), key=len):
            amount = min(left.setdefault(key, most - use.get(key, 0)) for key, most in terms)
            if amount > 0:
                total += amount
                left |= {key: left[key] - amount for key, _ in terms}
        return total

    def borrowed(self, queue: str, key: QuotaKey, use: Use) -> float:
        inside, around = self._covering(queue, key)
        excess = use.get(key, 0) - inside
        for wider, most in around:
            excess = min(excess, use.get(wider, 0) - most)
        return max(excess, 0)

    def share(self, queue: Queue, use: Use) -> float:
        largest, own = 0.0, self.of[queue.name]
        for key, used in use.items():
            if used > own.get(key, 0) and (borrowed := self.borrowed(queue.name, key, use)):
                largest = max(largest, borrowed / (self._sets.layout.capacity(key) or borrowed))
        return largest / queue.weight

    def shrunk(self, pacer: Pacer) -> "Guarantees":
        """Returns what the usable nodes can keep, which is this same object if that is all.

        Guarantees shrink in proportion: those on the narrowest sets first, then those around them.
        """
        holders: dict[QuotaKey, set[str]] = {}
        for name, each in pacer.paced(self.of.items()):
            for labels, resource in each:
                for wider in self._sets.covering(labels):
                    holders.setdefault((wider, resource), set()).add(name)
        written = {key for each in self.of.values() for key in each}
        amounts: dict[str, Guaranteed] = dict(self.of)
        for key in pacer.paced(sorted(written, key=lambda each: (-len(each[0]), each))):
            total = math.fsum(_total_inside(amounts[name], key) for name in holders[key])
            if total > (capacity := self._sets.layout.capacity(key, True)):
                for name in holders[key]:
                    amounts[name] = {
                        k: v * capacity / total if _is_inside(k, key) else v
                        for k, v in amounts[name].items()
                    }
        return self if amounts == self.of else Guarantees(amounts, self._sets)

    def _terms(self, queue: str, where: NodeClass) -> dict[str, list[tuple[QuotaKey, float]]]:
        """Returns the Queue's guarantees that cover the class, by resource."""
        own: dict[str, list[tuple[QuotaKey, float]]] = {}
        for key, most in self.of[queue].items():
            if key[0] in where:
                own.setdefault(key[1], []).append((key, most))
        return own

    def _devices_on(self, where: NodeClass) -> frozenset[str]:
        """Returns the devices that some Queue is guaranteed on the class."""
        return frozenset[str]().union(*(self._devices.get(labels, ()) for labels in where))

    def _covering_of(self, queue: str, key: QuotaKey) -> tuple[float, list[tuple[QuotaKey, float]]]:
        """Returns the Queue's guarantees inside a set in all, and each of those around it."""
        own = self.of[queue]
        around = [(k, v) for k, v in own.items() if key not in own and _is_inside(key, k)]
        return _total_inside(own, key), around


def _written(queue: Queue) -> Guaranteed:
    asked: Counter[QuotaKey] = Counter()
    for quota in queue.quotas:
        asked |= Counter({(quota.nodes, resource): amount for resource, amount in quota.guaranteed})
    return dict(asked)


def _is_inside(narrow: QuotaKey, wide: QuotaKey) -> bool:
    return narrow[1] == wide[1] and all(label in narrow[0] for label in wide[0])


def _total_inside(guarantees: Guaranteed, key: QuotaKey) -> float:
    """A guarantee on all GPUs includes those on each model, and is not added to them."""
    parts = sum(v for k, v in guarantees.items() if k != key and _is_inside(k, key))
    return max(guarantees.get(key, 0), parts)
