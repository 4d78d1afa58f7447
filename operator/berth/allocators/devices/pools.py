"""Puts ResourceSlices together into pools, and says which pools cannot be used."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from berth.model.devices.slices import CounterId, Device, PoolId, Reach, Slice


class DevicePool(NamedTuple):
    """The newest generation of one pool."""

    devices: Sequence[Device] = ()
    """Empty if there is a problem."""
    counters: Mapping[CounterId, int] = {}
    reaches: frozenset[Reach] = frozenset()
    problem: str = ""


class Pools:
    def __init__(self) -> None:
        self._pool_of: dict[str, PoolId] = {}
        self._slices: dict[PoolId, dict[str, Slice]] = {}
        self.changed: dict[PoolId, None] = {}

    def set_slice(self, name: str, new: Slice | None) -> None:
        if pool := self._pool_of.pop(name, None):
            del self._slices[pool][name]
            self.changed[pool] = None
        if new:
            self._pool_of[name] = new.pool
            self._slices.setdefault(new.pool, {})[name] = new
            self.changed[new.pool] = None

    def take_changed(self) -> Iterator[tuple[PoolId, DevicePool | None]]:
        """Yields each pool that has changed, or None for one that is gone."""
        while self.changed:
            pool, _ = self.changed.popitem()
            if slices := self._slices[pool]:
                yield pool, _assembled("/".join(pool), [slices[name] for name in sorted(slices)])
            else:
                del self._slices[pool]
                yield pool, None


def _assembled(name: str, slices: list[Slice]) -> DevicePool:
    generation = max(each.generation for each in slices)
    slices = [each for each in slices if each.generation == generation]
    reaches = frozenset(reach for each in slices for reach in each.reaches)
    if len(slices) != slices[0].slice_count:
        has = f"has {len(slices)} of its {slices[0].slice_count} slices"
        return DevicePool(reaches=reaches, problem=f"pool {name} is being updated: it {has}")
    devices = [device for each in slices for device in each.devices]
    counters = {key: amount for each in slices for key, amount in each.counters.items()}
    if fault := next(_faults(devices, counters), ""):
        return DevicePool(reaches=reaches, problem=f"pool {name} is invalid: {fault}")
    return DevicePool(devices, counters, reaches)


def _faults(devices: list[Device], counters: Mapping[CounterId, int]) -> Iterator[str]:
    for (*_, name), count in Counter(each.id for each in devices).items():
        if count > 1:
            yield f"duplicate device name {name}"
    for device in devices:
        for key, _ in device.counters:
            if key not in counters:
                yield f"device {device.id[2]} consumes the unknown counter {'/'.join(key)}"
