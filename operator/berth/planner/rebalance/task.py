"""A strategy finds tasks. A cycle may pause between any two, and the cluster may change then."""

from collections.abc import Callable
from typing import NamedTuple


class Task(NamedTuple):
    subject: str
    """Tells it from the strategy's other tasks, and is the same in the next cycle."""
    plan: Callable[[], None]
