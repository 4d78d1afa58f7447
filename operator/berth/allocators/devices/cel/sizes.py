"""Upper bounds on values, from which the cost of a selector is worked out."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from berth.allocators.devices.cel.errors import TooCostly

ANY_NUMBER = 2**64
_MAX_DEPTH = 12


@dataclass(slots=True)
class Size:
    """The most that a value can hold, whatever its type. An optional is as its content."""

    chars: int = 0
    """The bytes of a string."""
    number: int = ANY_NUMBER
    """The magnitude of an integer."""
    items: int = 0
    """The length of a list or a map."""
    inner: Size | None = None
    """A list's elements and a map's values."""
    key: Size | None = None
    may_be_list: bool = False
    text: str | None = None
    """The value itself, if it is a string literal."""
    fields: Mapping[str, Size] | None = None
    """Closer bounds than `inner`, by key."""
    weight: int = field(init=False)
    """The steps that it takes to copy or compare it. A part counts as often as it is shared."""
    depth: int = field(init=False)

    def __post_init__(self) -> None:
        parts = [each for each in (self.inner, self.key) if each]
        self.weight = 4 + self.chars // 4 + self.items * sum(each.weight for each in parts)
        self.depth = 1 + max((each.depth for each in parts), default=0)
        if self.depth > _MAX_DEPTH:
            raise TooCostly(
                f"it nests lists or maps over {_MAX_DEPTH} deep, which is Berth's limit"
            )

    @property
    def element(self) -> Size:
        return self.inner or NOTHING


SCALAR = Size()
NOTHING = Size(number=0)
"""What an empty list holds."""


def list_of(items: int, inner: Size) -> Size:
    return Size(items=items, inner=inner, may_be_list=True)


def either(sizes: Iterable[Size | None]) -> Size:
    """Returns a bound on all of them."""
    given = list({id(each): each for each in sizes if each}.values())
    if len(given) < 2:
        return given[0] if given else NOTHING
    inner, keys = [each.inner for each in given], [each.key for each in given]
    return Size(
        chars=max(each.chars for each in given),
        number=max(each.number for each in given),
        items=max(each.items for each in given),
        inner=either(inner) if any(inner) else None,
        key=either(keys) if any(keys) else None,
        may_be_list=any(each.may_be_list for each in given),
    )
