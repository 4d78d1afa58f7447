"""Rewrites what Kubernetes has added to CEL in terms that the engine knows."""

from functools import cache
from typing import Any

from berth.allocators.devices.cel import engine
from berth.allocators.devices.cel.errors import TooCostly
from berth.allocators.devices.cel.regex import without_captures
from berth.allocators.devices.cel.syntax import (
    INDEX,
    OPTIONAL_INDEX,
    OPTIONAL_SELECT,
    Envelope,
    Expr,
    children,
    is_bind,
    kind_of,
    operands,
    text_of,
    walk,
)
from berth.model.limits import MAX_SELECTOR_TERMS

# By a function's name and number of operands, which are A, B and C. A name that starts with an
# underscore is that of one of Berth's functions with an @.
_POSITIONS = "a.transformList(i, v, v == b, i)"
_TEMPLATES = {
    ("min", 1): "A.sort()[0]",
    ("max", 1): "A.sort().reverse()[0]",
    ("isSorted", 1): "cel.bind(a, A, a == a.sort())",
    ("sum", 1): "cel.bind(a, _sum(A), type(a) == string ? duration(a) : a)",
    ("includes", 2): "cel.bind(a, A, cel.bind(b, B, type(a) == list ? b in a : a == b))",
    **{
        (name, 2): "cel.bind(a, A, cel.bind(b, B, "
        f"type(a) == list ? {_POSITIONS}.{end}().orValue(-1) : a.{name}(b)))"
        for name, end in (("indexOf", "first"), ("lastIndexOf", "last"))
    },
    ("find", 2): "regex.extract(A, B).orValue('')",
    ("findAll", 2): "regex.extractAll(A, B)",
    ("findAll", 3): "cel.bind(a, regex.extractAll(A, B), "
    "cel.bind(c, C, c < 0 || c > size(a) ? a : a.slice(0, c)))",
    ("string", 1): "cel.bind(a, A, type(a) == bytes ? _text(a) : string(a))",
    ("format.named", 1): "optional.ofNonZeroValue(_format(A))",
    ("validate", 2): "optional.ofNonZeroValue(_faults(A, B))",
    ("cel.@mapInsert", 2): "_merged(A, B)",
    ("cel.@mapInsert", 3): "_merged(A, {B: C})",
}
# An unknown domain reads as an empty map, yet is not `in` the device.
_DOMAIN = "A[?B].orValue({})"
_OPTIONAL_DOMAIN = f"optional.of({_DOMAIN})"
_BY_DOMAIN = ("attributes", "capacity")

_ENGINE_NAMESPACES = {
    "lists": "range",
    "optional": "none of ofNonZeroValue unwrap",
    "regex": "extract extractAll replace",
    "sets": "contains equivalent intersects",
    "strings": "quote",
    "format": "named",
}
_QUALIFIED = engine.ADDED | {
    f"{space}.{name}" for space, names in _ENGINE_NAMESPACES.items() for name in names.split()
}
_VARIABLES = ["variable", "second_variable", "accumulator"]
_WITH_PATTERN = ("matches", "find", "findAll", "regex.extract", "regex.extractAll")


class Rewriter:
    """Changes one tree in place, and notes which attributes it may read."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._reads_any = False
        self._terms = 0

    def may_read(self, attribute: str) -> bool:
        return self._reads_any or attribute in self._names

    def rewrite(self, expr: Expr, aliases: frozenset[str] = frozenset()) -> None:
        """`aliases` are the variables that are bound to a map of domains."""
        self._count(1)
        match kind_of(expr):
            case "select":
                self._rewrite_select(expr, aliases)
            case "call":
                self._rewrite_call(expr, aliases)
            case "loop":
                self._rewrite_loop(expr.loop, aliases)
            case _:
                for each in children(expr):
                    self.rewrite(each, aliases)

    def _rewrite_select(self, expr: Expr, aliases: frozenset[str]) -> None:
        select = expr.select
        is_domain = _has_domains(select.operand, aliases)
        self.rewrite(select.operand, aliases)
        if select.is_has:
            return
        if is_domain:
            self._expand(
                expr, _DOMAIN, [select.operand, type(expr)(constant={"text": select.field})]
            )
        else:
            self._names.add(select.field)

    def _rewrite_call(self, expr: Expr, aliases: frozenset[str]) -> None:
        _qualify(call := expr.call)
        name, given = call.function, operands(call)
        if name == "exists_one" and len(given) == 4 and all(v.ident.name for v in given[1:3]):
            # The engine knows the macro with two variables only by its other name.
            expr.CopyFrom(_exists_one(*given))
            return self.rewrite(expr, aliases)
        is_lookup = name in (INDEX, OPTIONAL_INDEX, OPTIONAL_SELECT)
        is_domain = is_lookup and _has_domains(given[0], aliases)
        for each in given:
            self.rewrite(each, aliases)
        if is_domain:
            self._expand(expr, _DOMAIN if name == INDEX else _OPTIONAL_DOMAIN, given)
        elif is_lookup:
            self._names.add(text_of(given[1]) or "")
            self._reads_any |= kind_of(given[1]) != "constant"
        elif len(given) > 1:
            _guard_argument(name, given[1])
        if template := _TEMPLATES.get((name, len(given))):
            self._expand(expr, template, given)
        return None

    def _rewrite_loop(self, loop: Any, aliases: frozenset[str]) -> None:
        inner = aliases - {loop.variable, loop.second_variable, loop.accumulator}
        if is_bind(loop) and _has_domains(loop.initial, aliases):
            inner |= {loop.accumulator}
        if loop.second_variable and not _has_domains(loop.range, aliases):
            self._reads_any = True
        for each in loop.range, loop.initial:
            self.rewrite(each, aliases)
        for each in loop.condition, loop.step, loop.result:
            self.rewrite(each, inner)

    def _expand(self, expr: Expr, template: str, given: list[Expr]) -> None:
        new = type(expr)()
        new.CopyFrom(_template(template))
        self._count(len(terms := list(walk(new))))
        for each in terms:
            if each.ident.name in ("A", "B", "C"):
                each.CopyFrom(given["ABC".index(each.ident.name)])
        expr.CopyFrom(new)

    def _count(self, terms: int) -> None:
        self._terms += terms
        if self._terms > MAX_SELECTOR_TERMS:
            raise TooCostly(f"it has over {MAX_SELECTOR_TERMS} terms, which is Berth's limit")


def _has_domains(expr: Expr, aliases: frozenset[str]) -> bool:
    return expr.ident.name in aliases or expr.select.field in _BY_DOMAIN


def _qualify(call: Any) -> None:
    """The parser takes `sets.contains(...)` for a method of a variable."""
    if (name := f"{call.target.ident.name}.{call.function}") in _QUALIFIED:
        call.function = name
        call.ClearField("target")


def _guard_argument(function: str, argument: Expr) -> None:
    """Has a pattern or a time zone checked as the selector runs, where no bound can be known."""
    if function in _WITH_PATTERN and (pattern := text_of(argument)) is not None:
        argument.constant.text = without_captures(pattern)
    elif function in _WITH_PATTERN or function.startswith("get"):
        guard = "@pattern" if function in _WITH_PATTERN else "@timeZone"
        argument.CopyFrom(type(argument)(call={"function": guard, "args": [argument]}))


def _exists_one(target: Expr, key: Expr, value: Expr, predicate: Expr) -> Expr:
    new = type(target)()
    new.CopyFrom(_template("A.existsOne(i, v, B)"))
    new.loop.variable, new.loop.second_variable = key.ident.name, value.ident.name
    new.loop.range.CopyFrom(target)
    new.loop.step.call.args[0].CopyFrom(predicate)
    return new


@cache
def _template(text: str) -> Expr:
    """Its variables get an @, so that they hide none of the selector's."""
    root = Envelope.FromString(engine.parse(text)).parsed.root
    for expr in walk(root):
        kind = kind_of(expr)
        if kind == "call":
            _qualify(expr.call)
            if expr.call.function[0] == "_" and expr.call.function[1:].isalpha():
                expr.call.function = "@" + expr.call.function[1:]
        for field in {"ident": ["name"], "loop": _VARIABLES}.get(kind, ()):
            if (name := getattr(getattr(expr, kind), field)) in ("a", "b", "c", "i", "v"):
                setattr(getattr(expr, kind), field, f"@{name}")
    return root
