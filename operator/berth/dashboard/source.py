"""What the page is drawn from: a cluster or files."""

from copy import copy
from typing import Protocol

from berth.offline.input.inventory import Inventory
from berth.progress import Meter


class Source(Protocol):
    """`run` belongs to the event loop. The other methods may block, and share one worker thread."""

    name: str

    @property
    def now(self) -> float | None:
        """The time of its state. None for files, whose time is the latest in them."""

    @property
    def problem(self) -> str:
        """Why it cannot be read at present, if it cannot."""

    async def run(self) -> None:
        """Does what needs the network, until it is cancelled."""

    def catch_up(self, meter: Meter) -> bool:
        """Takes in the changes so far. Returns whether there is a new state to show."""

    def inventory(self) -> Inventory:
        """Returns a copy of the last whole state, which the caller may change."""


def copy_of(inventory: Inventory) -> Inventory:
    """Copies the containers, which loading changes, and shares the objects in them."""
    made = copy(inventory)
    vars(made).update({name: copy(value) for name, value in vars(inventory).items()})
    made.entries = {kind: dict(entries) for kind, entries in inventory.entries.items()}
    return made
