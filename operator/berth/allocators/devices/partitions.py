"""Orders a node's partitions so that small ones leave whole devices free."""

from collections.abc import Mapping, Sequence

from berth.allocators.devices.table import DeviceTable
from berth.model.devices.slices import CounterId, Device, PoolId

Counters = Mapping[CounterId, int]

_WHOLE = 1.0


def packed(table: DeviceTable, slots: Sequence[int]) -> list[int]:
    """Returns the slots by the largest free device that each would rule out, itself included."""
    by_pool: dict[PoolId, dict[int, Device]] = {}
    for slot in slots:
        if (device := table.device(slot)).counters and not table.busy[slot]:
            by_pool.setdefault(device.id[:2], {})[slot] = device
    loss: dict[int, float] = {}
    for pool_id, devices in by_pool.items():
        loss |= _losses(devices, table.pools[pool_id].counters, table.counters_left(pool_id))
    return sorted(slots, key=lambda slot: loss.get(slot, _WHOLE))


def _losses(devices: Mapping[int, Device], total: Counters, left: Counters) -> dict[int, float]:
    in_set: dict[str, int] = {}
    for counter_set, _ in total:
        in_set[counter_set] = in_set.get(counter_set, 0) + 1
    sizes = {
        slot: sum(amount / (total[key] or 1) / in_set[key[0]] for key, amount in each.counters)
        for slot, each in devices.items()
        if all(amount <= left[key] for key, amount in each.counters)
    }
    # By counter, what each free device needs of it and that device's size, the largest first.
    needs: dict[CounterId, list[tuple[int, float]]] = {}
    for slot in sorted(sizes, key=sizes.__getitem__, reverse=True):
        for key, amount in devices[slot].counters:
            needs.setdefault(key, []).append((amount, sizes[slot]))

    def ruled_out(key: CounterId, taken: int) -> float:
        return next((size for amount, size in needs[key] if amount > left[key] - taken), 0.0)

    # Rounding keeps equal devices in the order in which they are listed.
    return {
        slot: round(max(size, *(ruled_out(*each) for each in devices[slot].counters)), 6)
        for slot, size in sizes.items()
    }
