"""What the planner asks the runtime to do."""

from typing import NamedTuple

from berth.model.group import Group
from berth.model.pod import Pod
from berth.planner.feasibility import NoFit


class Bind(NamedTuple):
    """The room is already assumed. The planner must hear if the Binding is not made."""

    pod: Pod
    node: str


class BindMembers(NamedTuple):
    """Bindings that are right only if the PodGroup still is as the planner saw it."""

    group: Group
    binds: list[Bind]


class Wait(NamedTuple):
    """An attempt found no node."""

    pod: Pod
    verdict: NoFit
    news_to: list[Pod]
    """The pods of its line, itself among them, that have not had this verdict before."""


class Eviction(NamedTuple):
    pod: Pod
    keeps_budgets: bool
    """Whether it goes through the Eviction API, which refuses to break a budget."""


class Evict(NamedTuple):
    """The victims are already doomed. The planner must hear of those that are not evicted."""

    units: list[list[Eviction]]
    """A unit is one pod, or a gang that goes whole."""
    nominees: list[Pod]
    """The preemptors, on the nodes held for them. None if a partly bound gang is released."""
    group: Group | None
    """The PodGroup that the plan rests on."""

    @property
    def purpose(self) -> str:
        who = self.group.ref if self.group else self.nominees[0]
        return f"to make room for {who}" if self.nominees else f"to release {who}"

    @property
    def evictions(self) -> list[Eviction]:
        return [eviction for unit in self.units for eviction in unit]


class Preempt(NamedTuple):
    wait: Wait
    plan: Evict


class Release(NamedTuple):
    plan: Evict


class Fault(NamedTuple):
    """Deciding raised an error. The pod backs off, and the others go on."""

    pod: Pod
    error: Exception


Decision = Bind | BindMembers | Wait | Preempt | Release | Fault
