"""What each function can return at most, and the steps that it takes beyond reading its operands.

Types are not known, so a rule covers every overload of a name. A function without one is refused.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from berth.allocators.devices.cel import engine, regex
from berth.allocators.devices.cel.errors import undeclared
from berth.allocators.devices.cel.sizes import ANY_NUMBER, SCALAR, Size, either, list_of

Cost = tuple[Size, int]
Rule = Callable[[Size, Size, Size], Cost]

# The longest text of a number or a time, and of a double with the most digits that `format` gives.
_SCALAR_CHARS = 64
_CLAUSE_CHARS = 1400
_STEPS_TO_CALL_PYTHON = 1600
_STEPS_PER_PYTHON_CHAR = 16
_ABSENT = Size()


def cost_of_call(function: str, operands: Sequence[Size]) -> Cost:
    """Returns a bound on the result, and on all the steps of the call."""
    a, b, c, *_ = *operands, _ABSENT, _ABSENT, _ABSENT
    if rule := _SHALLOW.get(function):
        return rule(a, b, c)
    if function not in _RULES:
        raise undeclared(function)
    result, steps = _RULES[function](a, b, c)
    passed = result.weight + sum(each.weight for each in operands)
    if function in engine.ADDED:
        chars = sum(each.chars for each in operands)
        steps += _STEPS_TO_CALL_PYTHON + _STEPS_PER_PYTHON_CHAR * chars + passed
    return result, steps + passed


def _added(a: Size, b: Size, _: Size) -> Cost:
    """Elements are not copied, but a string's bytes may be."""
    number = min(a.number + b.number, ANY_NUMBER)
    total = replace(either([a, b]), chars=a.chars + b.chars, items=a.items + b.items)
    return replace(total, number=number, text=None, fields=None), 2 * total.items + total.chars


def _looked_up(a: Size, b: Size, _: Size) -> Cost:
    return (a.fields or {}).get(b.text or "", a.element), b.weight


def _search(text: Size, sought: Size) -> int:
    return text.chars * (sought.chars + 16) // 16


def _replaced(a: Size, old: Size, new: Size) -> Cost:
    return Size(a.chars + (a.chars + 1) * new.chars), _search(a, old) + a.chars


def _split(a: Size, separator: Size, limit: Size) -> Cost:
    if a.text is None or not separator.text:
        return list_of(a.chars + 1, Size(a.chars)), _search(a, separator)
    parts = a.text.encode().split(separator.text.encode())
    # With a limit, the last part is all the rest.
    longest = max(map(len, parts)) if limit is _ABSENT else a.chars
    return list_of(len(parts), Size(longest)), _search(a, separator) + a.chars


def _matching(text: Size, pattern: Size, times: int = 1) -> int:
    """The engine compiles the pattern at every call."""
    known = pattern.text
    size = regex.allowance(pattern.chars) if known is None else regex.program_size(known)
    return 800 + 64 * pattern.chars + size * (32 + times * text.chars // 16)


def _flattened(a: Size, _b: Size, _c: Size) -> Cost:
    levels, items, level = [], 1, a
    while level.inner:
        levels.append(level.inner)
        items, level = items * max(level.items, 1), level.inner
    return list_of(items, either(levels)), 0


def _merged(a: Size, b: Size, _: Size) -> Cost:
    return replace(either([a, b]), items=a.items + b.items, fields=None), 0


def _query(a: Size, _b: Size, _c: Size) -> Cost:
    most, text = a.chars // 2 + 1, Size(a.chars)
    return Size(items=most, inner=list_of(most, text), key=text), 0


def _pairwise(a: Size, b: Size) -> int:
    return a.items * b.weight + b.items * a.weight


def _unknown_text(a: Size) -> Size:
    return replace(a, text=None)


def _for_each(names: str, rule: Rule) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), rule)


# These neither walk through their operands nor copy them.
_SHALLOW: dict[str, Rule] = {
    **_for_each(
        "_&&_ _||_ !_ @not_strictly_false type hasValue optional.none", lambda a, b, c: (SCALAR, 0)
    ),
    **_for_each("dyn value optional.of optional.ofNonZeroValue", lambda a, b, c: (a, 0)),
    **_for_each("or orValue", lambda a, b, c: (either([a, b]), 0)),
    **_for_each("_[_] _[?_] _?._", _looked_up),
    **_for_each("first last", lambda a, b, c: (a.element, 0)),
    **_for_each("-_ _/_ _%_", lambda a, b, c: (Size(number=a.number), 0)),
    "_?_:_": lambda a, b, c: (either([b, c]), 0),
    "_+_": _added,
    "_-_": lambda a, b, c: (Size(number=min(a.number + b.number, ANY_NUMBER)), 0),
    "_*_": lambda a, b, c: (Size(number=min(a.number * b.number, ANY_NUMBER)), 0),
    "size": lambda a, b, c: (Size(number=max(a.chars, a.items)), a.chars // 4),
    "@in": lambda a, b, c: (SCALAR, (b.items + 1) * a.weight),
}
_RULES: dict[str, Rule] = {
    **dict.fromkeys(engine.ADDED, lambda a, b, c: (SCALAR, 0)),
    **dict.fromkeys(
        (name for name in engine.ADDED if name.startswith("format.")),
        lambda a, b, c: (Size(_SCALAR_CHARS), 0),
    ),
    **_for_each(
        "_==_ _!=_ _<_ _<=_ _>_ _>=_ startsWith endsWith bool int uint double",
        lambda a, b, c: (SCALAR, 0),
    ),
    **_for_each(
        "duration timestamp getDate getDayOfMonth getDayOfWeek getDayOfYear getFullYear getHours"
        " getMilliseconds getMinutes getMonth getSeconds",
        lambda a, b, c: (SCALAR, 800 + a.chars),
    ),
    **_for_each(
        "string bytes quantity add sub semver ip cidr masked getScheme getHost getHostname"
        " getPort @text @format @sum @timeZone",
        lambda a, b, c: (Size(max(a.chars, b.chars) + _SCALAR_CHARS), 0),
    ),
    **_for_each(
        "charAt lowerAscii upperAscii substring trim reverse slice optional.unwrap unwrapOpt",
        lambda a, b, c: (_unknown_text(a), a.chars),
    ),
    **_for_each("contains indexOf lastIndexOf", lambda a, b, c: (SCALAR, 4 * _search(a, b))),
    **_for_each(
        "sets.contains sets.equivalent sets.intersects", lambda a, b, c: (SCALAR, _pairwise(a, b))
    ),
    **_for_each(
        "sort @sortByAssociatedKeys",
        lambda a, b, c: (a, 2 * a.items.bit_length() * (a.weight + b.weight)),
    ),
    **_for_each("strings.quote getEscapedPath", lambda a, b, c: (Size(4 * a.chars + 2), a.chars)),
    "distinct": lambda a, b, c: (a, a.items * a.weight),
    "flatten": _flattened,
    "lists.range": lambda a, b, c: (list_of(a.number, Size(number=a.number)), 0),
    "join": lambda a, b, c: (Size(a.items * (a.element.chars + b.chars)), 0),
    "replace": _replaced,
    "split": _split,
    "format": lambda a, b, c: (Size(a.chars + b.items * _CLAUSE_CHARS + 16 * b.weight), a.chars),
    "matches": lambda a, b, c: (SCALAR, _matching(a, b)),
    "regex.extract": lambda a, b, c: (Size(a.chars), _matching(a, b)),
    "regex.extractAll": lambda a, b, c: (
        list_of(a.chars + 1, Size(a.chars)),
        _matching(a, b, times=a.chars),
    ),
    "url": lambda a, b, c: (Size(a.chars + 8), 0),
    "getQuery": _query,
    "@pattern": lambda a, b, c: (Size(a.chars), 64 * a.chars),
    "@faults": lambda a, b, c: (list_of(1, Size(_SCALAR_CHARS)), 0),
    "@merged": _merged,
}
