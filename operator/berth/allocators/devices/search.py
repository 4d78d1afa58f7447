"""Chooses the devices for all of a pod's unallocated claims on one node."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple, TypeVar

from berth.allocators.devices.matching import Candidates
from berth.allocators.devices.table import DeviceTable
from berth.model.devices.claims import MAX_RESULTS, Ask, Constraint
from berth.model.devices.slices import CounterId, Device, PoolId
from berth.model.requests import Amounts

T = TypeVar("T")

MAX_STEPS = 50_000
"""How many times one search may look at a device."""


class Option(NamedTuple):
    """One way to meet one request."""

    claim: int
    rank: int
    """Its place among the request's alternatives."""
    ask: Ask
    constraints: Sequence[Constraint]
    candidates: Candidates


class Choice(NamedTuple):
    option: Option
    slots: list[int]


class TooHard(Exception):
    """The search has used up its steps."""


class Search:
    """Goes depth first through the requests as they are listed, and keeps the first solution.

    It tries sets of devices and not their orders, and only one of those that are interchangeable.
    """

    def __init__(
        self,
        table: DeviceTable,
        requests: Sequence[Sequence[Option]],
        row: int,
        slots: Sequence[int],
    ) -> None:
        """`slots` are the node's devices, in the order in which they are tried."""
        self._table = table
        self._requests = requests
        self._row = row
        self._slots = slots
        self._choices: list[Choice] = []
        self._picked: Counter[int] = Counter()
        self._in_claim: dict[int, list[int]] = {}
        self._drawing: Counter[int] = Counter()
        self._consumed: Counter[tuple[int, str]] = Counter()
        self._counters: dict[PoolId, dict[CounterId, int]] = {}
        self._values: dict[tuple[int, Constraint], list[Hashable]] = {}
        self._available: dict[int, list[int]] = {}
        self._kinds: dict[int, Hashable] = {}
        self.steps = 0

    def run(self) -> list[Choice] | None:
        for options in self._requests:
            for option in options:
                self._available[id(option)] = self._available_for(option)
            if not any(self._available[id(option)] for option in options):
                return None
        return self._choices if self._solve(0) else None

    def _available_for(self, option: Option) -> list[int]:
        """Returns the devices that the option could take by itself, or none if they are too few."""
        matching, usable, _ = option.candidates
        found = [slot for slot in self._slots if usable[slot] and self._may_take(slot, option)]
        if option.ask.count:
            return found if len(found) >= option.ask.count else []
        is_whole = len(found) == sum(matching[slot] for slot in self._slots)
        return found if is_whole and not self._table.beside_problems[self._row] else []

    def _solve(self, at: int) -> bool:
        if at == len(self._requests):
            return True
        for option in self._requests[at]:
            slots = self._available[id(option)]
            count = option.ask.count or len(slots)
            if slots and len(self._in_claim.get(option.claim, ())) + count <= MAX_RESULTS:
                self._choices.append(Choice(option, []))
                if self._pick(at, slots, count):
                    return True
                self._choices.pop()
        return False

    def _pick(self, at: int, slots: list[int], missing: int) -> bool:
        option, chosen = self._choices[at]
        if not missing:
            return self._solve(at + 1)
        if self._picked:
            slots = [slot for slot in slots if self._may_take(slot, option)]
        failed = set[Hashable]()
        for index, slot in enumerate(slots[: max(len(slots) - missing + 1, 0)]):
            if failed and self._kind_of(slot) in failed:
                continue
            chosen.append(slot)
            self._take(slot, option, +1)
            if self._pick(at, slots[index + 1 :], missing - 1):
                return True
            self._take(chosen.pop(), option, -1)
            failed.add(self._kind_of(slot))
        return False

    def _may_take(self, slot: int, option: Option) -> bool:
        self.steps += 1
        if self.steps > MAX_STEPS:
            raise TooHard
        device = self._table.device(slot)
        if option.ask.is_admin:
            is_open = slot not in self._in_claim.get(option.claim, ())
        elif self._table.busy[slot]:
            return False
        else:
            is_open = self._has_room(slot, device, option.ask)
        return is_open and all(self._allows(option, each, device) for each in option.constraints)

    def _has_room(self, slot: int, device: Device, ask: Ask) -> bool:
        if not device.traits.is_shared:
            if slot in self._picked:
                return False
        else:
            sizes = dict(device.traits.capacities)
            for name, amount in share_of(device, ask) or ():
                used = self._table.consumed(device, name) + self._consumed[slot, name]
                if used + amount > sizes[name].value:
                    return False
        if not device.counters or self._drawing[slot] or self._table.is_used(device.id):
            return True  # a shared device draws on its counters once
        left = self._counters_left(device)
        return all(amount <= left[key] for key, amount in device.counters)

    def _allows(self, option: Option, constraint: Constraint, device: Device) -> bool:
        value = _value(device, constraint)
        seen = self._values.get((option.claim, constraint))
        return value is not None and (not seen or (value in seen) != constraint.is_distinct)

    def _take(self, slot: int, option: Option, sign: int) -> None:
        device = self._table.device(slot)
        self._picked[slot] += sign
        if not self._picked[slot]:
            del self._picked[slot]
        _stack(self._in_claim.setdefault(option.claim, []), slot, sign)
        for each in option.constraints:
            _stack(self._values.setdefault((option.claim, each), []), _value(device, each), sign)
        if option.ask.is_admin:
            return
        for name, amount in share_of(device, option.ask) or ():
            self._consumed[slot, name] += sign * amount
        was_drawing = self._drawing[slot] > 0
        self._drawing[slot] += sign
        if was_drawing != (self._drawing[slot] > 0) and not self._table.is_used(device.id):
            for key, amount in device.counters:
                self._counters_left(device)[key] -= sign * amount

    def _counters_left(self, device: Device) -> dict[CounterId, int]:
        pool_id = device.id[:2]
        if pool_id not in self._counters:
            self._counters[pool_id] = self._table.counters_left(pool_id)
        return self._counters[pool_id]

    def _kind_of(self, slot: int) -> Hashable:
        """Returns a value that is equal for devices that no request or constraint tells apart."""
        if slot not in self._kinds:
            device = self._table.device(slot)
            options = [option for options in self._requests for option in options]
            self.steps += len(options)
            self._kinds[slot] = (
                tuple(option.candidates.usable[slot] for option in options),
                tuple(_value(device, each) for option in options for each in option.constraints),
                self._table.busy[slot],
                device.counters and (device.id[:2], device.counters),
                device.traits.is_shared and device.id,
            )
        # An admin's request may take one that was picked already, which makes that one different.
        return self._kinds[slot], slot if slot in self._picked else None


def share_of(device: Device, ask: Ask) -> Amounts | None:
    """Returns what the request consumes of a shared device. None means that it is not shared."""
    is_shared = device.traits.is_shared and not ask.is_admin
    return device.traits.share_for(ask.capacity) if is_shared else None


def _value(device: Device, constraint: Constraint) -> Hashable:
    """The type is a part of it, since True equals 1."""
    value = device.attribute(constraint.attribute)
    return None if value is None else (type(value).__name__, value)


def _stack(items: list[T], item: T, sign: int) -> None:
    if sign > 0:
        items.append(item)
    else:
        items.pop()
