"""Names of objects in messages. A tenant may read those of her own namespace alone."""

from collections.abc import Iterable
from typing import NamedTuple

_MAX_LISTED = 3


class Name(NamedTuple):
    text: str
    noun: str
    """What kind of thing it is, for readers who may not know its name."""
    is_foreign: bool

    def words(self, reveals: bool) -> str:
        return self.text if reveals or not self.is_foreign else f"{self.noun} of another namespace"


def listed(names: Iterable[Name], reveals: bool, more: int = 0) -> str:
    """Lists the first few. `more` counts those that are not among `names`."""
    distinct = sorted({name.words(reveals) for name in names})
    more += max(len(distinct) - _MAX_LISTED, 0)
    return ", ".join(distinct[:_MAX_LISTED]) + (f" and {more} more" if more else "")
