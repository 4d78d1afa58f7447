"""What work is entitled to, and the rules that compare two entitlements."""

from collections.abc import Collection
from enum import Enum, IntEnum, auto
from typing import NamedTuple

from berth.model.eviction_blockers import SYSTEM_CRITICAL


class Purpose(Enum):
    """Why room is held."""

    NOMINATION = auto()
    """Victims are leaving for the pod."""
    VACANCY = auto()
    """A gang or a DaemonSet has just lost the pod, and its replacement is about to come.

    Or the pod stands in for a member that its controller makes late.
    """
    RESERVATION = auto()
    """The pod's gang has waited too long."""
    MOVE = auto()
    """The pod stands in for the replacement of one that is being moved."""


class Tier(IntEnum):
    """Work of a lower tier goes first, whatever its priority and its Queue's share."""

    SYSTEM = 0
    GUARANTEED = 1
    OTHER = 2


class Entitlement(NamedTuple):
    """All that decides between work and a hold, or between two holds."""

    priority: int
    queue: str = ""
    is_guaranteed: bool = False
    named: frozenset[str] = frozenset()
    """Those of its resources that some Queue names."""
    is_next_for_guarantee: bool = False
    """Whether only the nominations of its Queue's lower priorities make it a borrower."""
    above: tuple[str, ...] = ()
    """The accounts that its Queue shares with others in the tree, the narrowest first."""
    guarantor: str = ""
    """The one of those that it is guaranteed by, if its own Queue's guarantee is too small."""

    @property
    def account(self) -> str:
        """That by whose guarantee it is judged."""
        return self.guarantor or self.queue

    @property
    def tier(self) -> Tier:
        if self.priority >= SYSTEM_CRITICAL:
            return Tier.SYSTEM
        return Tier.GUARANTEED if self.is_guaranteed else Tier.OTHER

    def as_borrower(self) -> "Entitlement":
        return self._replace(is_guaranteed=False, guarantor="") if self.is_guaranteed else self

    def guaranteed_by(self, account: str) -> "Entitlement":
        guarantor = "" if account == self.queue else account
        return Entitlement(
            self.priority, self.queue, True, self.named, False, self.above, guarantor
        )

    def beside(self, accounts: Collection[str]) -> "Entitlement":
        """An ancestor's guarantee counts for nothing against other work that is below it too."""
        return self.as_borrower() if self.guarantor in accounts else self


def is_of_another_queue(work: Entitlement, queue: str) -> bool:
    return queue not in ("", work.queue)


def are_rivals(one: Entitlement, other: Entitlement) -> bool:
    """Whether two Queues want the same resource, so that priority means nothing between them."""
    are_apart = bool(one.queue) and is_of_another_queue(one, other.queue)
    return are_apart and not one.named.isdisjoint(other.named)


def must_respect(work: Entitlement, held: Entitlement, purpose: Purpose) -> bool:
    """Whether held room is closed to the work. It is open if the work could displace its pod."""
    by_priority = held.priority >= work.priority
    if Tier.SYSTEM in (work.tier, held.tier):
        return by_priority
    if held.queue == work.queue:
        # Room that was taken for a guarantee is not used to borrow.
        is_as_guaranteed = work.is_guaranteed and _height(work) <= _height(held)
        would_borrow = not (is_as_guaranteed or work.is_next_for_guarantee)
        is_taken = held.is_guaranteed and purpose is Purpose.NOMINATION
        return by_priority or (is_taken and would_borrow)
    work, held = work.beside(held.above), held.beside(work.above)
    if held.is_guaranteed:
        return True
    return not work.is_guaranteed if are_rivals(work, held) else by_priority


def _height(work: Entitlement) -> int:
    return work.above.index(work.guarantor) + 1 if work.guarantor else 0
