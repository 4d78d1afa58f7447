"""What is behind a lack of room. Each of these has another remedy."""

from dataclasses import dataclass

from berth.model.quantity import format_quantities
from berth.model.requests import Amounts
from berth.planner.diagnosis.names import Name, listed


@dataclass(frozen=True)
class NoSuchLabel:
    key: str

    def words(self, reveals: bool) -> str:
        return f"No node has the label {self.key}, which the gang's topology requires."


@dataclass(frozen=True)
class TooFewNodes:
    def words(self, reveals: bool) -> str:
        return "It can never fit the nodes that it may use, even if they were empty."


@dataclass(frozen=True)
class HeldFor:
    holders: frozenset[Name]
    more: int = 0

    def words(self, reveals: bool) -> str:
        return f"Free room is held for {listed(self.holders, reveals, self.more)}."


@dataclass(frozen=True)
class Scattered:
    free: Amounts

    def words(self, reveals: bool) -> str:
        return (
            f"Enough is free in all ({format_quantities(self.free)}), but it is scattered;"
            " rebalance.defragment in a SchedulingPolicy can gather it."
        )


@dataclass(frozen=True)
class KeptForEver:
    keeper: Name
    node: str

    def words(self, reveals: bool) -> str:
        return (
            "No room is reserved for it, since it needs room that pods keep for ever,"
            f" such as {self.keeper.words(reveals)} on {self.node}."
        )


Behind = NoSuchLabel | TooFewNodes | HeldFor | Scattered | KeptForEver
