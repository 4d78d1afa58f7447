"""Why a pod that has a node cannot grow on it."""

from dataclasses import dataclass
from typing import ClassVar

from berth.model.quantity import format_quantities
from berth.model.reasons import Reason
from berth.model.requests import Amounts


@dataclass(frozen=True)
class NoRoomToResize:
    reason: ClassVar = Reason.RESIZE_DEFERRED
    node: str
    asked: Amounts
    short: Amounts
    """Empty if the room is there, and only the kubelet has yet to act."""

    def words(self, reveals: bool) -> str:
        asks = f"Its resize asks for {format_quantities(self.asked)} more"
        if self.short:
            return f"{asks}, and its node {self.node} is short of {format_quantities(self.short)}."
        return f"{asks}, which is free on {self.node}. It is up to the kubelet now."
