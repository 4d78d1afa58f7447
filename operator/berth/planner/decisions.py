"""What the planner asks the runtime to do."""

from typing import NamedTuple

from berth.model.pod import Pod
from berth.planner.feasibility import NoFit


class Bind(NamedTuple):
    """The room is already assumed. The planner must hear if the Binding is not made."""

    pod: Pod
    node: str


class Wait(NamedTuple):
    """An attempt found no node."""

    pod: Pod
    verdict: NoFit
    news_to: list[Pod]
    """The pods of its shape, itself among them, that have not had this verdict before."""


class Fault(NamedTuple):
    """Deciding raised an error. The pod backs off, and the others go on."""

    pod: Pod
    error: Exception


Decision = Bind | Wait | Fault
