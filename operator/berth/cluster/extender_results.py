"""What HTTP extenders have said about the pods that are being tried."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from berth.model.pod import Pod
from berth.model.schemas.config import Extender


class ExtenderResult(NamedTuple):
    """The combined answer of the extenders about one pod."""

    asked: frozenset[str]
    """The nodes that the extenders were asked about. The pod may go to no other."""
    refusals: Mapping[str, str]
    """The reason, by node."""
    points: Mapping[str, float]
    """The score by node, weighted and on the scale of the other scores."""


class ExtenderResults:
    """The configured extenders, and their answers by pod UID."""

    def __init__(self, extenders: Sequence[Extender]) -> None:
        self.extenders = extenders
        self.by_pod: dict[str, ExtenderResult] = {}

    def are_needed_for(self, pod: Pod) -> bool:
        return not pod.is_late and any(each.is_about(pod) for each in self.extenders)

    def can_refuse(self, pod: Pod) -> bool:
        refusing = (each for each in self.extenders if each.filter_verb)
        return not pod.is_late and any(each.is_about(pod) for each in refusing)
