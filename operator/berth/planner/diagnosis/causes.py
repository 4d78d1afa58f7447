"""What keeps a pod, or a gang's next member, from starting."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from berth.cluster.quota.node_sets import QuotaKey
from berth.model.quantity import format_quantities, format_quantity
from berth.model.queue import describe
from berth.model.reasons import Reason
from berth.model.requests import Amounts
from berth.planner.diagnosis.names import Name
from berth.planner.diagnosis.resize import NoRoomToResize


class Miss(NamedTuple):
    """What keeps a pod off one node."""

    node: str
    short: Amounts = ()
    """What it would lack even if no room were held."""
    causes: tuple[str, ...] = ()
    """The other rules that it fails, as each is counted in a message."""
    said: tuple[str, ...] = ()
    """The same, worded to follow the node's name."""
    has_detail: bool = False
    """Whether the last of them has a sentence of its own, which says more."""
    is_held: bool = False
    """Whether it has enough free, which is held for other pods."""

    @property
    def lack(self) -> str:
        parts = [f"is short of {format_quantities(self.short)}"] if self.short else []
        return " and ".join([*parts, *["has its free room held"] * self.is_held, *self.said])


@dataclass(frozen=True)
class Stated:
    """Something that no node could make up for, in the words of the part that found it."""

    reason: Reason
    text: str
    queue: str = ""
    """The Queue that the text is about, if any."""

    def words(self, reveals: bool) -> str:
        return self.text


@dataclass(frozen=True)
class PastGuarantee(Stated):
    """Work that is never reclaimed would borrow."""

    is_too_large: bool = False
    """Whether it would even if its Queue ran nothing else."""


@dataclass(frozen=True)
class NoNodeFits:
    nodes: int
    counts: tuple[str, ...]
    """Each filter's reason after its number of nodes, or one reason that rules out all."""
    reason: Reason = Reason.UNSCHEDULABLE
    details: tuple[str, ...] = ()
    scarcest: tuple[str, ...] = ()
    """The resources that the most nodes lack."""
    nearest: Miss | None = None
    queue: str = ""
    """Set if nodes that would do are ruled out by this Queue's bounds."""

    def words(self, reveals: bool) -> str:
        return " ".join([self._counted, *self.details, *self._nearest])

    @property
    def headline(self) -> str:
        """The same with the counts of nodes last."""
        if self.nearest and self.nearest.has_detail:
            return " ".join([*self.details, *self._nearest, self._counted])
        return " ".join([*self._nearest, *self.details, self._counted])

    @property
    def _counted(self) -> str:
        return f"0/{self.nodes} nodes are available: {', '.join(self.counts)}."

    @property
    def _nearest(self) -> list[str]:
        return [f"The nearest, {self.nearest.node}, {self.nearest.lack}."] if self.nearest else []


@dataclass(frozen=True)
class PastLimit:
    """One limit on a resource that a unit asks for."""

    reason: ClassVar = Reason.QUOTA_EXCEEDED
    queue: str
    key: QuotaKey
    most: int
    used: int
    asked: int
    is_inescapable: bool
    """Whether it covers every node that could take the unit."""
    reserved: int = 0
    """The part of `used` that is only held for a gang or a move, which the status leaves out."""
    is_awaited: bool = False
    """Whether the waiters ahead of it would take too much. How much changes with each of them."""

    def words(self, reveals: bool) -> str:
        labels, resource = self.key
        amounts = self.used - self.reserved, self.reserved, self.most, self.asked
        used, reserved, most, asked = (format_quantity(resource, n) for n in amounts)
        others = f", {reserved} more are reserved" if self.reserved else ""
        others += ", pods ahead of this wait for too much of the rest" if self.is_awaited else ""
        return (
            f"Queue {self.queue} uses {used} of its limit of {most} {resource}{describe(labels)}"
            f"{others}, and this needs {asked} more."
        )


@dataclass(frozen=True)
class GuaranteeHeld:
    reason: ClassVar = Reason.QUOTA_EXCEEDED
    queue: str
    gang: Name

    def words(self, reveals: bool) -> str:
        return (
            f"The guarantee of Queue {self.queue} is held for {self.gang.words(reveals)},"
            " which has waited for it too long."
        )


@dataclass(frozen=True)
class PromisesShort:
    reason: ClassVar = Reason.UNSCHEDULABLE
    short: Amounts
    members: int = 0
    """Those of its minimum, which all fit. 0 for a pod that joins a gang."""

    def words(self, reveals: bool) -> str:
        short = f"short of {format_quantities(self.short)} for minResources."
        if self.members:
            return f"{self.members} of {self.members} fit; {short}"
        return f"It would leave other gangs {short}"


Cause = Stated | NoNodeFits | NoRoomToResize | PastLimit | GuaranteeHeld | PromisesShort
