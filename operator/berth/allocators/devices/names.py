"""The names under which a Queue can count a device, so that no way of asking for it is free.

A device has those of every class that admits it: the class's own, its `extendedResourceName`, and
the extended resource that every class serves.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from berth.allocators.devices.matching import Matcher
from berth.allocators.devices.table import DeviceTable
from berth.cluster.indexes.rows import Mask
from berth.cluster.pacing import Pacer
from berth.cluster.quota.ledger import Quotas
from berth.model.devices.claims import Ask, Result
from berth.model.devices.slices import IMPLICIT_PREFIX, DeviceId, Traits, class_resource

Names = frozenset[str]


class _OfClass(NamedTuple):
    certain: Names = frozenset()
    """The names that all its devices have."""
    possible: Names = frozenset()
    """Those that only some have."""
    shared: frozenset[Traits] = frozenset()
    """Those of its devices that allow multiple allocations."""


class _OfDevice(NamedTuple):
    names: Names = frozenset()
    shared: Traits | None = None


class Charge(NamedTuple):
    """What some devices count as."""

    devices: Counter[str]
    """By the `class_resource` through which they were asked for."""
    aliases: Counter[str]
    """By their other names."""


class DeviceNames:
    """Only the names that some Queue has are kept, so they cost nothing where there is none."""

    def __init__(self, table: DeviceTable, matcher: Matcher, quotas: Quotas, pacer: Pacer) -> None:
        self._table = table
        self._matcher = matcher
        self._quotas = quotas
        self._pacer = pacer
        self.of_queues: Names = frozenset()
        """Every resource that a Queue names."""
        self.on_change: Callable[[], None] = lambda: None
        """Called when a pod's charge may have changed."""
        self._classes: dict[str, _OfClass] = {}
        self._devices: dict[DeviceId, _OfDevice] = {}
        """Only those that are shared, or have a name that is not certain from their class."""
        self._members: dict[str, list[str]] = {}
        self._synced_for: tuple[object, ...] = ()

    def sync(self) -> None:
        table, matcher = self._table, self._matcher
        if self._quotas.is_stale:
            queues = self._pacer.paced(self._quotas.by_name.values())
            amounts = (q.guaranteed + q.limit for queue in queues for q in queue.quotas)
            self.of_queues = frozenset(name for each in amounts for name, _ in each)
            if len(self._members) > 1:  # `aliases_for` depends on the Queues
                self.on_change()
        if not (matcher.classes or self._classes):
            return
        table.sync()
        if (versions := (table.version, matcher.version, self.of_queues)) == self._synced_for:
            return
        masks = {
            name: matcher.in_class(name, self._pacer.checkpoint)[0] for name in matcher.classes
        }
        self._members = {}
        for name, each in matcher.classes.items():
            own = class_resource(name), IMPLICIT_PREFIX + name, each.extended_resource
            for resource in self.of_queues.intersection(own):
                self._members.setdefault(resource, []).append(name)
        having = {resource: self.devices_with(resource) for resource in self._members}
        classes = {
            k: self._of_class(k, mask, having) for k, mask in self._pacer.paced(masks.items())
        }
        devices = self._of_devices(masks, classes, having)
        changed = (key for key, _ in devices.items() ^ self._devices.items())
        is_felt = classes != self._classes or any(map(table.is_used, changed))
        self._classes, self._devices, self._synced_for = classes, devices, versions
        if is_felt:
            self.on_change()

    def devices_with(self, resource: str) -> Mask:
        tick = self._pacer.checkpoint
        masks = [self._matcher.in_class(each, tick)[0] for each in self._members[resource]]
        found: Mask = np.logical_or.reduce(masks)
        return found

    def possible(self, ask: Ask) -> Names:
        """Returns the names that depend on which devices the request gets."""
        return self._classes.get(ask.class_name, _OfClass()).possible

    def most_shares(self, ask: Ask) -> int:
        """Returns the most that one of the request's devices can count as."""
        shared = self._classes.get(ask.class_name, _OfClass()).shared if ask.capacity else ()
        return max((each.shares_in(each.share_for(ask.capacity)) for each in shared), default=1)

    def of_request(self, ask: Ask, count: int) -> Charge:
        """Returns the most that so many devices count as, under the names that they must have."""
        return self._charge(ask.class_name, frozenset(), count * self.most_shares(ask))

    def of_result(self, class_name: str, result: Result) -> Charge:
        names, shared = self._devices.get(result.device, _OfDevice())
        return self._charge(class_name, names, shared.shares_in(result.share) if shared else 1)

    def aliases_for(self, namespace: str, charge: Charge) -> Counter[str]:
        """Devices that a Queue is guaranteed under one name are not borrowed under the others."""
        if not charge.aliases or (queue := self._quotas.of(namespace)) is None:
            return charge.aliases
        entries = self._quotas.tree.entries(queue.name)
        guaranteed = {name for quota in entries for name, _ in quota.guaranteed}
        if guaranteed.isdisjoint(charge.devices + charge.aliases):
            return charge.aliases
        own = guaranteed.union(name for quota in entries for name, _ in quota.limit)
        return Counter({name: count for name, count in charge.aliases.items() if name in own})

    def _charge(self, class_name: str, names: Names, amount: int) -> Charge:
        own = class_resource(class_name)
        others = (names | self._classes.get(class_name, _OfClass()).certain) - {own}
        return Charge(Counter({own: amount}), Counter(dict.fromkeys(others, amount)))

    def _of_class(self, name: str, members: Mask, having: Mapping[str, Mask]) -> _OfClass:
        met = {resource for resource, devices in having.items() if (members & devices).any()}
        certain = {resource for resource in met if not (members & ~having[resource]).any()}
        certain.update(resource for resource in having if name in self._members[resource])
        traits = self._table.traits
        counts = traits.totals(members)
        shared = (
            each for each, at in traits.id_of.items() if each and each.is_shared and counts[at]
        )
        return _OfClass(frozenset(certain), frozenset(met - certain), frozenset(shared))

    def _of_devices(
        self, masks: Mapping[str, Mask], classes: Mapping[str, _OfClass], having: Mapping[str, Mask]
    ) -> dict[DeviceId, _OfDevice]:
        notable = self._table.traits.map(lambda each: bool(each and each.is_shared)) > 0
        for name, each in classes.items():
            for resource in each.possible:
                notable |= masks[name] & having[resource]
        found = {}
        for slot in self._pacer.paced(np.flatnonzero(notable).tolist()):
            device = self._table.device(slot)
            names = frozenset(resource for resource, devices in having.items() if devices[slot])
            found[device.id] = _OfDevice(names, device.traits if device.traits.is_shared else None)
        return found
