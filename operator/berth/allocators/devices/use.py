"""How much of each device some allocations take."""

from collections import Counter
from collections.abc import Collection, Iterable

from berth.cluster.indexes.query_index import add_to
from berth.model.devices.claims import Result
from berth.model.devices.slices import Device, DeviceId, PoolId

# Beside a shared device's capacities, its allocations are counted under this name.
_SHARES = ""


class DeviceUse:
    """It goes by the device's name, since an allocation may outlast its slice."""

    def __init__(self) -> None:
        self.whole: Counter[DeviceId] = Counter()
        self._consumed: dict[DeviceId, Counter[str]] = {}
        self._by_pool: dict[PoolId, Counter[DeviceId]] = {}

    def __contains__(self, device_id: DeviceId) -> bool:
        return device_id in self.whole or device_id in self._consumed

    def add(self, results: Iterable[Result], sign: int) -> None:
        for _, device_id, is_admin, share in results:
            if is_admin:
                continue
            add_to(self._by_pool, device_id[:2], device_id, sign)
            if share is None:
                self.whole[device_id] += sign
                if not self.whole[device_id]:
                    del self.whole[device_id]
            else:
                for name, amount in ((_SHARES, 1), *share):
                    add_to(self._consumed, device_id, name, sign * amount)

    def in_pool(self, pool_id: PoolId) -> Collection[DeviceId]:
        return self._by_pool.get(pool_id, ())

    def consumed(self, device_id: DeviceId, capacity: str) -> int:
        return self._consumed[device_id][capacity] if device_id in self._consumed else 0

    def is_overused(self, device_id: DeviceId, device: Device | None) -> bool:
        """Whether it is taken whole and once more, or its shares exceed a capacity."""
        if self.whole[device_id] + (device_id in self._consumed) > 1:
            return True
        capacities = device.traits.capacities if device else ()
        return any(self.consumed(device_id, name) > each.value for name, each in capacities)
