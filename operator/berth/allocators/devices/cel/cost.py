"""Bounds the time and the memory of a selector before it runs, since nothing can interrupt it.

A step takes up to some 20 nanoseconds, and allocates a few bytes. The API server's estimate is
no such bound: it takes a list that holds another ten times for a list of ten.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from berth.allocators.devices.cel.call_costs import cost_of_call
from berth.allocators.devices.cel.errors import TooCostly, undeclared
from berth.allocators.devices.cel.sizes import NOTHING, SCALAR, Size, either, list_of
from berth.allocators.devices.cel.syntax import INDEX, Expr, is_bind, kind_of, operands, text_of
from berth.model.limits import MAX_SELECTOR_STEPS

Scope = Mapping[str, Size]

_STEPS_PER_TERM = 8
_BUILT = "what a loop builds"
_TYPE_NAMES = "bool bytes double google int list map null_type optional_type string type uint"


def steps_of(root: Expr, device: Size) -> int:
    """Returns the most steps that it takes on such a device. Past the limit, it raises."""
    meter = _Meter()
    scope = dict.fromkeys(_TYPE_NAMES.split(), SCALAR) | {"device": device, ".device": device}
    meter.size_of(root, scope, 1)
    return meter.steps


class _Meter:
    """Looks at each term once, and takes every branch and every turn of a loop as run."""

    def __init__(self) -> None:
        self.steps = 0

    def size_of(self, expr: Expr, scope: Scope, times: int) -> Size:
        """Charges for running the term so many times, and returns a bound on its value."""
        self._charge(times * _STEPS_PER_TERM, "the turns of its loops")
        match kind_of(expr):
            case "constant":
                return _constant(expr)
            case "ident":
                if expr.ident.name not in scope:
                    raise undeclared(expr.ident.name)
                return scope[expr.ident.name]
            case "select":
                operand, name = self.size_of(expr.select.operand, scope, times), expr.select.field
                return self._call(INDEX, [operand, Size(len(name), text=name)], times)
            case "call":
                given = [self.size_of(each, scope, times) for each in operands(expr.call)]
                return self._call(expr.call.function, given, times)
            case "list":
                items = [self.size_of(each, scope, times) for each in expr.list.items]
                return self._kept(list_of(len(items), either(items)), "the size of a list")
            case "map":
                return self._map(expr.map, scope, times)
        return self._loop(expr.loop, scope, times)

    def _call(self, function: str, given: list[Size], times: int) -> Size:
        result, steps = cost_of_call(function, given)
        name = f"'{function.replace('_', '').lstrip('@')}'"
        self._charge(times * steps, name)
        return self._kept(result, name)

    def _map(self, literal: Any, scope: Scope, times: int) -> Size:
        if literal.message:
            raise undeclared(literal.message)
        keys = [self.size_of(each.key, scope, times) for each in literal.entries]
        values = [self.size_of(each.value, scope, times) for each in literal.entries]
        self._charge(times * sum(each.weight for each in keys), "the keys of a map")
        key = replace(either(keys), items=0, inner=None, key=None)  # any other key is an error
        return self._kept(Size(items=len(keys), inner=either(values), key=key), "the size of a map")

    def _loop(self, loop: Any, scope: Scope, times: int) -> Size:
        """Only macros make loops. Each turn adds to the accumulator, and cannot read it."""
        over = self.size_of(loop.range, scope, times)
        total = self.size_of(loop.initial, scope, times)
        if not is_bind(loop):
            inner = {**scope, **_variables(loop, over), loop.accumulator: total}
            turns = times * max(over.items, 1)
            self.size_of(loop.condition, inner, turns)
            once = self.size_of(loop.step, inner, turns)
            total = self._kept(replace(once, items=once.items * over.items), _BUILT)
            # The engine copies the accumulator at each turn: a map in full, and through Python.
            self._charge(turns * 2 * (total.weight if total.key else total.items), _BUILT)
            total = total if total.items else SCALAR
        return self.size_of(loop.result, {**scope, loop.accumulator: total}, times)

    def _kept(self, value: Size, maker: str) -> Size:
        """A value that is cheap to make but too large to compare is refused where it is made."""
        if value.weight > MAX_SELECTOR_STEPS:
            raise _too_costly(maker)
        return value

    def _charge(self, steps: int, cause: str) -> None:
        self.steps += steps
        if self.steps > MAX_SELECTOR_STEPS:
            raise _too_costly(cause)


def _constant(expr: Expr) -> Size:
    if (text := text_of(expr)) is not None:
        return Size(len(text.encode()), number=0, text=text)
    return Size(len(expr.constant.data), number=abs(expr.constant.number))


def _variables(loop: Any, over: Size) -> Scope:
    if loop.second_variable:
        first = either([over.key, Size(number=over.items)])
        return {loop.variable: first, loop.second_variable: over.element}
    return {loop.variable: either([over.key, over.element if over.may_be_list else NOTHING])}


def _too_costly(cause: str) -> TooCostly:
    limit = f"Berth's limit of {MAX_SELECTOR_STEPS} steps on one device"
    return TooCostly(f"its worst case passes {limit}, because of {cause}")
