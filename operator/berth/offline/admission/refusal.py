"""Why the API server would not create an object, and how that is reported."""

from typing import NamedTuple

from berth.offline.input.inventory import Entry, Inventory


class Denial(NamedTuple):
    cause: str
    is_by_change: bool = False
    """Whether the user brought the LimitRange or ResourceQuota that refuses."""

    def report(self, inventory: Inventory, entry: Entry, what: str) -> str:
        """Warns, and returns the words. If it has nothing to do with the change, it is a note."""
        words = f"{what} would be refused: {self.cause}"
        say = inventory.warn if entry.is_change or self.is_by_change else inventory.note
        say(f"{entry.document}: {words}")
        return words
