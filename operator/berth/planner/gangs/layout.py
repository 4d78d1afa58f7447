"""One pass over a gang's members: what it is given, and what it finds."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from berth.cluster.gangs import Need
from berth.cluster.indexes.rows import Mask, Vector
from berth.filters.rejection import Rejection
from berth.model.pod import Pod
from berth.model.requests import Amounts
from berth.planner.diagnosis.diagnosis import Diagnosis

Pick = Callable[[Pod, Mask], str]
Gained = Callable[[str], Vector]
"""Gives the amount of a resource that could come free on each node."""


class RoomMaker(Protocol):
    """Clears nodes in a trial, one for each member that has no free room."""

    @property
    def steps(self) -> int:
        """Rises as room is made."""

    def removable(self) -> Sequence[Gained]:
        """Returns what could be freed with little harm, then with more, and last with any."""

    def make_room(self, pod: Pod, outside: Rejection) -> str | None:
        """Returns the node that it has cleared for the pod, if any."""

    def cost(self, since: int) -> tuple[float, ...]:
        """Returns the harm that has been done since `steps` had this value."""

    def undo(self, since: int) -> None: ...


class Layout(NamedTuple):
    """Where one pass put a unit's members, and what it left out."""

    placed: list[Pod]
    """The members on their nodes, in an order in which each passes the filters."""
    need: Need
    """What is still missing."""
    left_out: list[tuple[Pod, Diagnosis]]
    outside: Rejection
    """The nodes that the topology kept the first of those from."""
    room_short: Amounts = ()
    """What is missing of minResources, its own or that of other gangs."""

    @property
    def is_complete(self) -> bool:
        return self.need.is_met and not self.room_short

    @property
    def lacks_room(self) -> bool:
        """Whether more free room alone would let one more member in."""
        return any(why.lacks_only_room for _, why in self.left_out)
