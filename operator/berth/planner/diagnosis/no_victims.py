"""Why preemption does not help."""

from dataclasses import dataclass
from enum import Enum

from berth.model.quantity import timestamp_of
from berth.planner.diagnosis.names import Name, listed


class Barred(Enum):
    BY_THE_POD = "not eligible due to preemptionPolicy=Never."
    BY_A_POLICY = "not eligible due to a SchedulingPolicy that turns it off."
    BY_THE_NODE = "not eligible due to its node's podPreemptionPolicy."
    BY_A_LOST_NODE = "its node is not ready, so no kubelet would resize it."
    BY_THE_BREAKER = "it backs off, since the room that was last freed for it went to another pod."
    AFTER_A_SETBACK = "it evicts nobody to borrow, since it has lost room that it took that way."
    FROM_OWN_GUARANTEE = "it may not take its Queue's guaranteed room in order to borrow."
    BY_YOUTH = "a borrower's pods are younger than its minRunSeconds."

    def words(self, reveals: bool) -> str:
        return self.value


@dataclass(frozen=True)
class NoRoomGained:
    with_borrowers: bool
    is_fragmented: bool = False

    def words(self, reveals: bool) -> str:
        who = "borrowers' pods or those" if self.with_borrowers else "pods"
        since = ", since it is fragmented over several nodes" * self.is_fragmented
        return f"removing {who} of lower priority would not make room{since}."


@dataclass(frozen=True)
class BlockedBy:
    budgets: frozenset[Name]
    until: float | None = None
    """When the patience with a borrower ends. None for a budget that holds without end."""

    def words(self, reveals: bool) -> str:
        budgets = listed(self.budgets, reveals)
        if self.until is None:
            return f"blocked by {budgets}."
        return f"put off by {budgets} until {timestamp_of(self.until)}."


@dataclass(frozen=True)
class Refused:
    victim: Name
    answer: str
    """The API server's, which may name the victim's budget."""

    def words(self, reveals: bool) -> str:
        answer = "." if self.victim.is_foreign and not reveals else f": {self.answer}"
        return f"the eviction of {self.victim.words(reveals)} was refused{answer}"


NoVictims = Barred | NoRoomGained | BlockedBy | Refused
