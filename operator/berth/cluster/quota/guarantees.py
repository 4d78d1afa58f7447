"""The arithmetic of guarantees: what fits within one, what is borrowed, and what can be kept."""

import math
from collections.abc import Collection, Iterable, Mapping
from functools import cache, lru_cache
from typing import NamedTuple

from berth.cluster.pacing import Pacer
from berth.cluster.quota.node_sets import NodeClass, NodeSets, QuotaKey, is_inside, total_inside
from berth.cluster.quota.tree import QueueTree, queue_of_account
from berth.model.quantity import is_extended
from berth.model.queue import NodeLabels
from berth.model.requests import Amounts

Use = Mapping[QuotaKey, int]
Guaranteed = Mapping[QuotaKey, float]

_MAX_BOUNDS = 16384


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
    """What each account is guaranteed: as written, or shrunk to what the nodes can keep."""

    def __init__(self, amounts: Mapping[str, Guaranteed], sets: NodeSets, tree: QueueTree) -> None:
        self.of = amounts
        self._sets, self._tree = sets, tree
        self._devices: dict[NodeLabels, set[str]] = {}
        for labels, resource in (key for each in amounts.values() for key in each):
            if is_extended(resource):
                self._devices.setdefault(labels, set()).add(resource)
        self.terms = cache(self._terms)
        self.devices_on = cache(self._devices_on)
        self._bounds = lru_cache(_MAX_BOUNDS)(self._most_use_before)
        self._covering = cache(self._covering_of)

    def balance(
        self, account: str, where: NodeClass, requests: Amounts, use: Use, *, is_counted: bool
    ) -> Balance:
        """`is_counted` says whether `use` includes the requests already."""
        own, within, over = self.terms(account, where), [], []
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

    def has_room_everywhere(self, account: str, requests: Amounts, use: Use) -> bool:
        """Whether one more pod is within the guarantee, where all nodes are of one class."""
        if len(classes := self._sets.layout.all_classes) != 1:
            return False
        bounds = self._bounds(account, classes[0], requests)
        for key, most in bounds:
            if use.get(key, 0) > most:
                return False
        return bool(bounds)

    def headroom(
        self, account: str, classes: Iterable[NodeClass], resource: str, use: Use
    ) -> float:
        """Returns how much more the account is guaranteed on these classes together."""
        left: dict[QuotaKey, float] = {}
        total = 0.0
        by_class = (self.terms(account, where).get(resource, ()) for where in classes)
        for terms in sorted(filter(None, by_class), key=len):
            amount = min(left.setdefault(key, most - use.get(key, 0)) for key, most in terms)
            if amount > 0:
                total += amount
                left |= {key: left[key] - amount for key, _ in terms}
        return total

    def borrowed(self, account: str, key: QuotaKey, use: Use) -> float:
        inside, around = self._covering(account, key)
        excess = use.get(key, 0) - inside
        for wider, most in around:
            excess = min(excess, use.get(wider, 0) - most)
        return max(excess, 0)

    def share(self, account: str, use: Use) -> float:
        largest, own = 0.0, self.of[account]
        for key, used in use.items():
            if used > own.get(key, 0) and (borrowed := self.borrowed(account, key, use)):
                largest = max(largest, borrowed / (self._sets.layout.capacity(key) or borrowed))
        return largest / self._tree.weights[account]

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
            total = self._claimed(amounts, holders[key], key)
            if total > (capacity := self._sets.layout.capacity(key, True)):
                for name in holders[key]:
                    amounts[name] = {
                        k: v * capacity / total if is_inside(k, key) else v
                        for k, v in amounts[name].items()
                    }
        return self if amounts == self.of else Guarantees(amounts, self._sets, self._tree)

    def _claimed(
        self, amounts: Mapping[str, Guaranteed], holders: set[str], key: QuotaKey
    ) -> float:
        """Adds up the guarantees inside a set. Those of a parent include its children's."""
        tree, below = self._tree, dict[str, list[float]]()
        names = {queue_of_account(each) for each in holders}
        names.update([each for name in names for each in tree.ancestors[name]])
        for name in sorted(names, key=lambda each: -len(tree.ancestors[each])):
            own = total_inside(amounts[tree.whole(name)], key)
            parent = next(iter(tree.ancestors[name]), "")
            below.setdefault(parent, []).append(max(own, math.fsum(below.get(name, ()))))
        return math.fsum(below[""])

    def _most_use_before(
        self, account: str, where: NodeClass, requests: Amounts
    ) -> list[tuple[QuotaKey, float]]:
        """Returns the most use beside which the requests fit. Empty if they have no guarantee."""
        if self.balance(account, where, requests, {}, is_counted=False).over:
            return []
        own = self.terms(account, where)
        return [(key, most - more) for name, more in requests for key, most in own.get(name, ())]

    def _terms(self, account: str, where: NodeClass) -> dict[str, list[tuple[QuotaKey, float]]]:
        """Returns the account's guarantees that cover the class, by resource."""
        own: dict[str, list[tuple[QuotaKey, float]]] = {}
        for key, most in self.of[account].items():
            if key[0] in where:
                own.setdefault(key[1], []).append((key, most))
        return own

    def _devices_on(self, where: NodeClass) -> frozenset[str]:
        """Returns the devices that some Queue is guaranteed on the class."""
        return frozenset[str]().union(*(self._devices.get(labels, ()) for labels in where))

    def _covering_of(
        self, account: str, key: QuotaKey
    ) -> tuple[float, list[tuple[QuotaKey, float]]]:
        """Returns the account's guarantees inside a set in all, and each of those around it."""
        own = self.of[account]
        around = [(k, v) for k, v in own.items() if key not in own and is_inside(key, k)]
        return total_inside(own, key), around
