"""The devices as columns: where each can be reached, and how much of it is taken."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property, partial, reduce
from operator import or_

import numpy as np

from berth.allocators.devices.pools import DevicePool, Pools
from berth.allocators.devices.use import DeviceUse
from berth.cluster import node_matching
from berth.cluster.indexes.column import Column
from berth.cluster.indexes.query_index import add_to
from berth.cluster.indexes.rows import Indices, Mask, Vector
from berth.cluster.nodes import Nodes
from berth.cluster.pacing import Pacer
from berth.model.affinity import read_node_term
from berth.model.devices.claims import Result
from berth.model.devices.slices import CounterId, Device, DeviceId, PoolId, Reach, Traits

_MIN_SLOTS = 64


class DeviceTable:
    """Arrays with one slot for each device of a usable pool. Call `sync` before reading them."""

    def __init__(self, nodes: Nodes, pacer: Pacer) -> None:
        self.nodes = nodes
        self.slices = Pools()
        self.pools: dict[PoolId, DevicePool] = {}
        self.problems: dict[PoolId, DevicePool] = {}
        self.devices: list[Device | None] = []
        self.traits: Column[Traits] = Column([])
        self.busy: Mask = np.zeros(0, np.bool_)
        """Taken whole. A shared device that has given out only shares is not."""
        self.born: Indices = np.zeros(0, np.intp)
        """The `version` at which each slot got its device."""
        self.version = 0
        """Rises when a device comes, goes or changes."""
        self.clock = 0
        self.touched: Indices = np.zeros(0, np.intp)
        """By node row, the `clock` at which the devices in its reach last changed in any way."""
        self.taken = DeviceUse()
        """All that counts in an attempt: what is stored, chosen or held."""
        self._pacer = pacer
        self._reaches: Column[Reach] = Column([])
        self._slot_of: dict[DeviceId, int] = {}
        self._pools_in: dict[Reach, Counter[PoolId]] = {}
        self._spare: list[int] = []
        self._withdrawn: dict[DeviceId, Device] = {}
        """Devices that were in use when their pool stopped listing them."""
        self._present: Mask | None = None
        self._names: list[str] = []

    def sync(self) -> None:
        """Takes in the slices and nodes that have changed."""
        if self.nodes.present is not self._present:  # a new array whenever a node changes
            self._follow_nodes()
        if self.slices.changed:
            self.version += 1
            self._withdrawn = {k: each for k, each in self._withdrawn.items() if self.is_used(k)}
            for pool_id, pool in self.slices.take_changed():
                self._replace(pool_id, pool)
                self._pacer.checkpoint()
            self._forget_links()

    def take(self, results: Sequence[Result], sign: int) -> None:
        """Counts an allocation as it comes (+1) or goes (-1)."""
        self.taken.add(results, sign)
        for device_id in (each.device for each in results if not each.is_admin):
            if (slot := self._slot_of.get(device_id)) is not None:
                device = self.device(slot)
                self.busy[slot] = self._is_busy(device)
                self._touch(
                    self.pools[device_id[:2]].reaches if device.counters else [device.reach]
                )
            elif pool := self.pools.get(device_id[:2]):
                self._touch(pool.reaches)

    def device(self, slot: int) -> Device:
        device = self.devices[slot]
        assert device is not None
        return device

    def is_used(self, device_id: DeviceId) -> bool:
        return device_id in self.taken

    def consumed(self, device: Device, capacity: str) -> int:
        return self.taken.consumed(device.id, capacity)

    def counters_left(self, pool_id: PoolId) -> dict[CounterId, int]:
        left = dict(self.pools[pool_id].counters)
        for device_id in self.taken.in_pool(pool_id):
            if (device := self._last_seen(device_id)) is None:
                return dict.fromkeys(left, 0)  # it may draw on any of them
            for key, amount in device.counters:
                if key in left:
                    left[key] -= amount
        return left

    def overused(self, device_ids: Iterable[DeviceId], use: DeviceUse) -> Iterator[DeviceId]:
        """Yields those of which more is taken than they, or the counters that they share, have."""
        overdrawn = cache(partial(self._overdrawn_counters, use))
        for device_id in device_ids:
            device = self._last_seen(device_id)
            counters = device.counters if device and device_id in use else ()
            if use.is_overused(device_id, device) or any(
                key in overdrawn(device_id[:2]) for key, _ in counters
            ):
                yield device_id

    def in_pools(self, pool_ids: Iterable[PoolId]) -> Mask:
        found = np.zeros(len(self.devices), np.bool_)
        pools = filter(None, map(self.pools.get, pool_ids))
        found[[self._slot_of[device.id] for pool in pools for device in pool.devices]] = True
        return found

    def unlisted_in(self, pool_id: PoolId) -> list[DeviceId]:
        """Returns the devices that are in use, though their pool no longer lists them."""
        return sorted(each for each in self.taken.in_pool(pool_id) if each not in self._slot_of)

    def per_node(self, amounts: Mask | Vector) -> Vector:
        """Returns, for each node, the sum over the devices in its reach."""
        reach_ids, rows = self._links
        totals = self._reaches.totals(amounts)[reach_ids]
        return np.bincount(rows, totals, len(self.nodes.rows)).astype(np.float64, copy=False)

    def in_reach_of(self, nodes: Mask) -> Mask:
        reach_ids, rows = self._links
        is_reached = np.bincount(reach_ids, nodes[rows], len(self._reaches.id_of)) > 0
        return is_reached[self._reaches.ids]

    def slots_on(self, row: int) -> list[int]:
        """Returns the devices in a node's reach: its own first, then by pool as they are listed."""
        reaches = (Reach(self.nodes.rows.names[row]), *self._remote.get(row, ()))
        return [
            self._slot_of[device.id]
            for reach in reaches
            for pool_id in sorted(self._pools_in.get(reach, ()))
            for device in self.pools[pool_id].devices
            if device.reach == reach
        ]

    def named(self, driver: str | None, pool: str | None, name: str | None) -> Mask:
        """Returns the devices that have all three. None stands for any."""
        found = np.zeros(len(self.devices), np.bool_)
        pool_ids = [(driver, pool)] if driver and pool else self.pools
        for each in self._pacer.paced(pool_ids):
            if each in self.pools and driver in (None, each[0]) and pool in (None, each[1]):
                ids = (d.id for d in self.pools[each].devices if name in (None, d.id[2]))
                found[[self._slot_of[device_id] for device_id in ids]] = True
        return found

    def nodes_in(self, reach: Reach) -> Mask:
        nodes = self.nodes
        if reach.node:
            return node_matching.named(nodes, [reach.node])
        if not reach.terms:
            return nodes.present
        masks = (node_matching.matching_term(nodes, read_node_term(each)) for each in reach.terms)
        return nodes.remembered(reach, lambda: reduce(or_, masks))

    def problem_on(self, nodes: Mask) -> str:
        """Returns what is wrong with one of the unusable pools that these nodes reach, if any."""
        for _, pool in self._pacer.paced(sorted(self.problems.items())):
            if any((self.nodes_in(reach) & nodes).any() for reach in pool.reaches):
                return pool.problem
        return ""

    @cached_property
    def beside_problems(self) -> Mask:
        """The nodes that reach a pool which is being updated, or is invalid."""
        found = np.zeros(len(self.nodes.rows), np.bool_)
        for pool in self._pacer.paced(self.problems.values()):
            for reach in pool.reaches:
                found |= self.nodes_in(reach)
        return found

    @cached_property
    def _remote(self) -> dict[int, list[Reach]]:
        """By node row, the reaches that have it by a selector, or have all nodes."""
        found: dict[int, list[Reach]] = {}
        remote = sorted((reach for reach in self._pools_in if not reach.node), key=repr)
        for reach in self._pacer.paced(remote):
            for row in np.flatnonzero(self.nodes_in(reach)).tolist():
                found.setdefault(row, []).append(reach)
        return found

    @cached_property
    def _links(self) -> tuple[Indices, Indices]:
        """Each pair of a reach's id and the row of a node in it."""
        id_of, rows, known = self._reaches.id_of, self.nodes.rows.by_name, self.nodes.by_name
        pairs = [(id_of[each], rows[each.node]) for each in self._pools_in if each.node in known]
        pairs += [(id_of[each], row) for row, reaches in self._remote.items() for each in reaches]
        columns = np.array(pairs, np.intp).reshape(-1, 2).T.copy()
        return columns[0], columns[1]

    def _overdrawn_counters(self, use: DeviceUse, pool_id: PoolId) -> set[CounterId]:
        drawn: Counter[CounterId] = Counter()
        for device in filter(None, map(self._last_seen, use.in_pool(pool_id))):
            drawn.update(dict(device.counters))
        counters = self.pools.get(pool_id, DevicePool()).counters
        return {key for key, amount in counters.items() if drawn[key] > amount}

    def _last_seen(self, device_id: DeviceId) -> Device | None:
        slot = self._slot_of.get(device_id)
        return self._withdrawn.get(device_id) if slot is None else self.device(slot)

    def _forget_links(self) -> None:
        for name in ("_links", "_remote", "beside_problems"):
            vars(self).pop(name, None)

    def _follow_nodes(self) -> None:
        """A row may have a new node, and new labels may bring other pools into its reach."""
        known, before = self.nodes.by_name, self._names
        self._present = self.nodes.present
        self._names = [name if name in known else "" for name in self.nodes.rows.names]
        self.clock += 1
        added = len(self._names) - len(before)
        self.touched = np.pad(self.touched, (0, added), constant_values=self.clock)
        pools = self.problems.values()
        if all(each.node for each in (*self._pools_in, *(r for p in pools for r in p.reaches))):
            changed = [row for row, name in enumerate(before) if name != self._names[row]]
            self.touched[changed] = self.clock
        else:
            self.touched[:] = self.clock
        self._forget_links()

    def _touch(self, reaches: Iterable[Reach]) -> None:
        self.clock += 1
        for reach in reaches:
            if reach.node:
                row = self.nodes.rows.by_name.get(reach.node, len(self.touched))
                self.touched[row : row + 1] = self.clock
            elif self.nodes.present is self._present:
                self.touched[self.nodes_in(reach)] = self.clock
            else:
                self.touched[:] = self.clock

    def _replace(self, pool_id: PoolId, new: DevicePool | None) -> None:
        old = self.pools.pop(pool_id, None) or DevicePool()
        self.problems.pop(pool_id, None)
        if new:
            self.pools[pool_id] = new
            if new.problem:
                self.problems[pool_id] = new
        new = new or DevicePool()
        # A device that has not changed keeps its slot, and with it what the selectors said.
        after = {each.id: each for each in new.devices}
        for device in old.devices:
            add_to(self._pools_in, device.reach, pool_id, -1)
            if device.id not in after and self.is_used(device.id):
                self._withdrawn[device.id] = device
            if after.get(device.id) != device:
                self._spare.append(slot := self._slot_of.pop(device.id))
                self._fill(slot, None)
        for device in new.devices:
            add_to(self._pools_in, device.reach, pool_id, +1)
            if device.id in self._slot_of:
                self.devices[self._slot_of[device.id]] = device
                continue
            if not self._spare:
                self._grow()
            self._slot_of[device.id] = slot = self._spare.pop()
            self._fill(slot, device)
        self._touch(old.reaches | new.reaches)

    def _fill(self, slot: int, device: Device | None) -> None:
        self.devices[slot], self.born[slot] = device, self.version
        self._reaches.set(slot, device.reach if device else None)
        self.traits.set(slot, device.traits if device else None)
        self.busy[slot] = device is not None and self._is_busy(device)

    def _is_busy(self, device: Device) -> bool:
        return device.id in self.taken.whole if device.traits.is_shared else self.is_used(device.id)

    def _grow(self) -> None:
        size = len(self.devices)
        step = max(size // 4, _MIN_SLOTS)
        self.devices.extend([None] * step)
        self._spare.extend(reversed(range(size, size + step)))
        self.busy, self.born = np.pad(self.busy, (0, step)), np.pad(self.born, (0, step))
        for column in (self._reaches, self.traits):
            column.ids = np.pad(column.ids, (0, step))
