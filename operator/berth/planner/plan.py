"""What a search has found, before it is checked and carried out."""

from collections.abc import Sequence
from typing import NamedTuple

from berth.model.pod import Pod


class Plan(NamedTuple):
    """Pods on their nodes, and those that must leave first."""

    placed: list[Pod]
    victims: Sequence[Pod] = ()
    awaited: Sequence[Pod] = ()
    """Pods that are leaving anyway, and whose room is needed too."""
    waits: bool = False
    """Whether the pods are only nominated. They may then count on devices that are being freed."""

    @property
    def gone(self) -> list[Pod]:
        return [*self.victims, *self.awaited]
