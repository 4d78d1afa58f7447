"""Names of objects in messages. A tenant may read those of her own namespace alone."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from berth.model.gangs.membership import GroupRef
from berth.model.pdb import Budget
from berth.model.pod import Pod

_MAX_LISTED = 3


class Role(StrEnum):
    """How an object keeps a waiter from starting."""

    HOLDER = "Holder"
    """Room is held for it."""
    QUEUE = "Queue"
    BUDGET = "Budget"
    POD = "Pod"
    """It has the room, and stays."""


class InTheWay(NamedTuple):
    """Refers to an object of any namespace, so it is only for those who may list all pods."""

    role: Role
    kind: str
    name: str
    """NAMESPACE/NAME, or just the name of a Queue."""


class Name(NamedTuple):
    text: str
    noun: str
    """What kind of thing it is, for readers who may not know its name."""
    is_foreign: bool
    ref: InTheWay | None = None

    def words(self, reveals: bool) -> str:
        return self.text if reveals or not self.is_foreign else f"{self.noun} of another namespace"


def name_of_gang(gang: GroupRef, reader: Pod) -> Name:
    ref = InTheWay(Role.HOLDER, "PodGroup", f"{gang.namespace}/{gang.name}")
    return Name(str(gang), "a gang", gang.namespace != reader.namespace, ref)


def name_of_holder(held: Pod, reader: Pod) -> Name:
    if held.group:
        return name_of_gang(held.group, reader)
    ref = InTheWay(Role.HOLDER, "Pod", str(held))
    return Name(f"pod {held}", "a pod", held.namespace != reader.namespace, ref)


def name_of_budget(budget: Budget, namespace: str) -> Name:
    ref = InTheWay(Role.BUDGET, "PodDisruptionBudget", f"{budget.namespace}/{budget.name}")
    return Name(str(budget), "a PodDisruptionBudget", budget.namespace != namespace, ref)


def name_of_pod(pod: Pod, namespace: str, text: str = "") -> Name:
    ref = InTheWay(Role.POD, "Pod", str(pod))
    return Name(text or str(pod), "a pod", pod.namespace != namespace, ref)


def listed(names: Iterable[Name], reveals: bool, more: int = 0) -> str:
    """Lists the first few. `more` counts those that are not among `names`."""
    distinct = sorted({name.words(reveals) for name in names})
    more += max(len(distinct) - _MAX_LISTED, 0)
    return ", ".join(distinct[:_MAX_LISTED]) + (f" and {more} more" if more else "")
