"""Which devices suit a request: by its class and selectors, its capacity and its tolerations."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from berth.allocators.devices.cel.errors import SelectorError, TooCostly
from berth.allocators.devices.table import DeviceTable
from berth.cluster.indexes.caches import Lru
from berth.cluster.indexes.rows import Mask
from berth.model.devices.claims import Ask
from berth.model.devices.slices import IMPLICIT_PREFIX, DeviceClass, PoolId, TaintRule, Traits
from berth.model.limits import MAX_DEVICE_SELECTORS
from berth.model.wire import Taint

if TYPE_CHECKING:
    from berth.allocators.devices.cel.program import Program

Tick = Callable[[], None]
"""Called before and after small pieces of work. It may pause, or raise to end the work for now."""

_UNKNOWN, _TRUE, _FALSE, _FAILED = range(4)
_BLOCKING = ("NoSchedule", "NoExecute")
# Lru's own measure would let a hundred long selectors push each other out for ever.
_BYTES_PER_ENTRY = 1
# A long selector's program takes megabytes, and is needed only for devices that it has not seen.
_MAX_PROGRAMS = 16


@dataclass(slots=True)
class _Verdicts:
    """What one expression has said of each slot, up to a version of the table."""

    compile_error: tuple[type[SelectorError], str] | None
    values: NDArray[np.int8]
    version: int = 0


class Failure(NamedTuple):
    """Why a selector gives no answer."""

    message: str
    reason: str
    """For the pod's condition."""


class Candidates(NamedTuple):
    matching: Mask
    """All that the class, the selectors and the capacities admit, in use or not."""
    usable: Mask
    """Those in open pools that have no untolerated taint, and no feature that Berth lacks."""
    failed: Mask
    """Those for which a selector gives no answer."""


class Matcher:
    """Keeps the classes and taint rules, and each expression's verdict on each device."""

    def __init__(self, table: DeviceTable) -> None:
        self._table = table
        self.classes: dict[str, DeviceClass] = {}
        self._rules: dict[str, TaintRule] = {}
        self._serving: dict[str, str] = {}
        self._verdicts: Lru[str, _Verdicts] = Lru(
            2 * MAX_DEVICE_SELECTORS, self._note_forgotten, size_of=lambda _: _BYTES_PER_ENTRY
        )
        self._programs: Lru[str, Program] = Lru(_MAX_PROGRAMS, size_of=lambda _: _BYTES_PER_ENTRY)
        self.forgotten = 0
        """Rises when the verdicts of a selector are dropped."""
        self.version = 0
        """Rises when a class, a rule or the closed pools change."""
        self.closed_pools: frozenset[PoolId] = frozenset()
        """Those that are left to another scheduler."""

    def set_class(self, name: str, new: DeviceClass | None) -> None:
        self.version += 1
        self.classes.pop(name, None)
        if new:
            self.classes[name] = new
        # Of the classes that name one resource the newest serves it, and then the first by name.
        by_name = sorted(self.classes.values(), key=lambda each: each.name, reverse=True)
        by_age = sorted(by_name, key=lambda each: each.created)
        self._serving = {c.extended_resource: c.name for c in by_age if c.extended_resource}
        self._serving |= {IMPLICIT_PREFIX + name: name for name in self.classes}

    def set_rule(self, name: str, new: TaintRule | None) -> None:
        self.version += 1
        self._rules.pop(name, None)
        if new:
            self._rules[name] = new

    def close_pools(self, pools: frozenset[PoolId]) -> None:
        self.version += 1
        self.closed_pools = pools

    def closed_to(self, ask: Ask) -> Mask:
        """Returns the devices of the closed pools. Admin access takes none, so it may have all."""
        return self._table.in_pools(() if ask.is_admin else self.closed_pools)

    def class_serving(self, extended_resource: str) -> str:
        return self._serving.get(extended_resource, "")

    def in_class(self, name: str | None, tick: Tick) -> tuple[Mask, Mask]:
        """Returns the devices of a class, and those for which its selectors give no answer."""
        found = self.classes.get(name or "")
        among = self._table.traits.present & (found is not None or name is None)
        return self._passing(found.selectors if found else (), among, tick)

    def candidates(self, ask: Ask, tick: Tick) -> Candidates:
        in_class, failed_in_class = self.in_class(ask.class_name, tick)
        selected, failed = self._passing(ask.selectors, in_class, tick)
        matching = selected & self._with(lambda each: each.share_for(ask.capacity) is not None)
        supported = self.supported()
        usable = matching & supported & ~self.tainted(ask, tick) & ~self.closed_to(ask)
        return Candidates(matching, usable, (failed | failed_in_class) & supported)

    def with_list(self, attribute: str) -> Mask:
        return self._with(lambda each: attribute in each.lists)

    def supported(self) -> Mask:
        return self._with(lambda each: not each.unsupported)

    def tainted(self, ask: Ask, tick: Tick) -> Mask:
        """Returns the devices with a taint that the request does not tolerate."""
        found = self._with(lambda each: any(_keeps_out(taint, ask) for taint in each.taints))
        for rule in self._rules.values():
            if _keeps_out(rule.taint, ask):
                found |= self._under(rule, tick)
        return found

    def true_for(self, expression: str, among: Mask, tick: Tick) -> Mask:
        selected: Mask = among & (self._evaluated(expression, among, tick).values == _TRUE)
        return selected

    def too_costly(self, ask: Ask, tick: Tick) -> Failure | None:
        """Returns the first of its selectors that is past a limit whatever the device."""
        for name, expression in self._selectors_of(ask):
            kind, message = self._verdicts_of(expression, tick).compile_error or (None, "")
            if kind is TooCostly:
                return Failure(f"{name}: {message}", TooCostly.reason)
        return None

    def failure_on(self, ask: Ask, slot: int) -> Failure:
        """Returns what is wrong with one of the request's `failed` devices."""
        for name, expression in self._selectors_of(ask):
            if self._verdicts.entries[expression].values[slot] == _TRUE:
                continue
            try:
                self._program(expression).matches(self._table.device(slot))
            except SelectorError as error:
                return Failure(f"{name}: {error}", error.reason)
        raise AssertionError("no selector fails on this device")

    def _selectors_of(self, ask: Ask) -> Iterator[tuple[str, str]]:
        """Yields how a message names each selector, and its expression."""
        found = self.classes.get(ask.class_name)
        for at, expression in enumerate(found.selectors if found else ()):
            yield f"class {ask.class_name}'s selector #{at}", expression
        for at, expression in enumerate(ask.selectors):
            yield f"selector #{at}", expression

    def _note_forgotten(self, _: str) -> None:
        self.forgotten += 1

    def _with(self, predicate: Callable[[Traits], bool]) -> Mask:
        return self._table.traits.map(lambda each: each is not None and predicate(each)) > 0

    def _under(self, rule: TaintRule, tick: Tick) -> Mask:
        among = self._table.named(*rule.pattern) & self.in_class(rule.class_name, tick)[0]
        return self._passing(rule.selectors, among, tick)[0]

    def _passing(self, expressions: tuple[str, ...], among: Mask, tick: Tick) -> tuple[Mask, Mask]:
        """An error counts only for a device that the selectors before it have let through."""
        passing, failed = among, np.zeros_like(among)
        for expression in expressions:
            values = self._evaluated(expression, among, tick).values
            failed |= passing & (values == _FAILED)
            passing = passing & (values == _TRUE)
        return passing, failed

    def _evaluated(self, expression: str, among: Mask, tick: Tick) -> _Verdicts:
        table, verdicts = self._table, self._verdicts_of(expression, tick)
        if verdicts.version != table.version:
            verdicts.values = np.pad(verdicts.values, (0, len(table.born) - len(verdicts.values)))
            verdicts.values[table.born > verdicts.version] = _UNKNOWN
            verdicts.version = table.version
        values = verdicts.values
        if verdicts.compile_error:
            values[:] = _FAILED
        for slot in np.flatnonzero(among & (values == _UNKNOWN)).tolist():
            tick()
            try:
                is_match = self._program(expression).matches(table.device(slot))
                values[slot] = _TRUE if is_match else _FALSE
            except SelectorError:
                values[slot] = _FAILED
            tick()
        return verdicts

    def _verdicts_of(self, expression: str, tick: Tick) -> _Verdicts:
        if verdicts := self._verdicts.use(expression):
            return verdicts
        tick()
        new = _Verdicts(None, np.zeros(0, np.int8))
        try:
            self._program(expression)
        except SelectorError as error:
            new.compile_error = type(error), str(error)  # the error itself would keep its frames
        self._verdicts.get(expression, lambda: new)
        tick()
        return new

    def _program(self, expression: str) -> "Program":
        if program := self._programs.use(expression):
            return program
        # The engine takes memory that a cluster without devices should not pay for.
        from berth.allocators.devices.cel.program import Program

        return self._programs.get(expression, lambda: Program(expression))


def _keeps_out(taint: Taint, ask: Ask) -> bool:
    return taint.effect in _BLOCKING and not any(each.tolerates(taint) for each in ask.tolerations)
