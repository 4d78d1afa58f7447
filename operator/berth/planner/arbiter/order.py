"""The order of waiting work: by tier, its Queue's present and recent share, priority and age."""

from enum import IntEnum
from typing import NamedTuple

from berth.model.pod import Pod
from berth.planner.arbiter.entitlement import Entitlement, Tier, are_rivals


class Urgency(IntEnum):
    """Orders gangs and pods of the same priority."""

    PARTLY_BOUND = 0
    OVERDUE = 1
    """The gang has waited long. Going first is what rebuilds a reservation after a restart."""
    USUAL = 2


Age = tuple[str, str, str]
"""When a pod was created, and then its name and namespace."""


class Rank(NamedTuple):
    """A place in the queue. The lowest goes first."""

    minus_priority: int
    urgency: Urgency
    age: Age


def rank(pod: Pod, priority: int, urgency: Urgency) -> Rank:
    return Rank(-priority, urgency, (pod.created, pod.name, pod.namespace))


class Turn(NamedTuple):
    """The place of a Queue's next work among that of its siblings. The lowest goes first."""

    tier: Tier
    share: float | None = None
    """For a borrower, with the recent share added. None for work without a Queue."""


WITHIN_GUARANTEE = Turn(Tier.GUARANTEED, 0.0)
"""The turn of guaranteed work whose Queue borrows nothing."""


def goes_first(turn: Turn, rank: Rank, other: Turn, other_rank: Rank) -> bool:
    """Compares the next work of two Queues, or of one Queue and of the namespaces without any."""
    if turn.share is None or other.share is None:
        return (turn.tier, rank) < (other.tier, other_rank)
    return (turn, rank) < (other, other_rank)


def takes_reservation(
    work: Entitlement, rank: Rank, held: Entitlement, held_rank: Rank, since: Age
) -> bool:
    """Whether a gang goes before the one that has the reservation.

    `since` is the age of the eldest gang that has had it in unbroken succession. Each change of
    hands improves the tier, else that age, else the rank. So the reservation cannot go in circles.
    """
    if work.queue != held.queue:
        work, held = work.beside(held.above), held.beside(work.above)
    if work.tier != held.tier:
        return work.tier < held.tier
    if are_rivals(work, held):
        return rank.age < since
    return _without_overdue(rank) < _without_overdue(held_rank)


def _without_overdue(rank: Rank) -> Rank:
    """A short reserveAfterSeconds puts no gang ahead of an older one."""
    return rank._replace(urgency=Urgency.USUAL) if rank.urgency is Urgency.OVERDUE else rank
