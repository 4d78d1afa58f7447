"""Which pods may be counted on to leave, and what that costs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from berth.cluster.arrays import Indices, Mask, Vector
from berth.cluster.state import Cluster
from berth.model.pod import Pod

FREE = -math.inf
UNTOUCHABLE = math.inf


class Cost(NamedTuple):
    """Compared field by field."""

    violations: float = 0
    highest: float = FREE
    victims: float = 0
    levels: float = 0
    qos: float = 0
    tie: float = -math.inf


class Toll(NamedTuple):
    cost: Cost
    units: list[list[Pod]]
    """Each is one pod, or a gang that goes whole. Pods that are leaving anyway are in none."""

    @property
    def victims(self) -> list[Pod]:
        return [pod for unit in self.units for pod in unit]


class Terms(ABC):
    """A pod's level is how much its going weighs, from FREE to UNTOUCHABLE."""

    def __init__(self, cluster: Cluster, *, free: Collection[str], kept: Collection[str]) -> None:
        """`free` and `kept` are the UIDs of exceptions to `_usual_level`."""
        self.cluster = cluster
        self._free = free
        self._kept = kept

    @abstractmethod
    def _usual_level(self, pod: Pod) -> float:
        """Must depend only on what `PodTable.by_standing` tells apart."""

    @abstractmethod
    def orders(self, pods: list[Pod], size: Callable[[Pod], float]) -> Iterator[list[Pod]]:
        """Orders in which to try sparing one node's pods. The best result counts."""

    @abstractmethod
    def _tie(self, victims: Sequence[Pod]) -> float: ...

    def level(self, pod: Pod) -> float:
        usual = self._usual_level(pod)
        if usual == UNTOUCHABLE or (pod.uid in self._kept and usual != FREE):
            return UNTOUCHABLE
        return FREE if pod.uid in self._free else usual

    def touchable(self) -> tuple[Indices, Vector]:
        """The slots in the pod table of all pods that could go, and their levels."""
        table = self.cluster.table
        slots = np.flatnonzero(table.occupied)
        levels = table.by_standing.map(self._usual_level, slots)
        if self._kept:
            levels[table.among(self._kept, slots) & (levels != FREE)] = UNTOUCHABLE
        if self._free:
            levels[table.among(self._free, slots) & (levels != UNTOUCHABLE)] = FREE
        touchable = levels != UNTOUCHABLE
        return slots[touchable], levels[touchable]

    def violating(self, slots: Indices) -> Mask | None:
        """The pods whose going is sure to break a budget. None stands for no pod."""
        return None

    def unit_sizes(self, slots: Indices) -> Vector | None:
        """How many pods are sure to go with each. None stands for one."""
        return None

    def toll(self, chosen: Sequence[Pod]) -> Toll | None:
        """What it takes to have these pods go, beyond those taken. None if that is not allowed."""
        victims = [pod for pod in chosen if self.level(pod) != FREE]
        return Toll(self._cost(victims, 0), [[pod] for pod in victims])

    def take(self, victims: Sequence[Pod]) -> None:
        """From now on, tolls are on top of these victims."""
        return

    def take_back(self) -> None:
        return

    def _cost(self, victims: Sequence[Pod], violations: int) -> Cost:
        if not victims:
            return Cost()
        levels = [self._usual_level(pod) for pod in victims]
        qos = sum(pod.qos for pod in victims)
        return Cost(violations, max(levels), len(victims), sum(levels), qos, self._tie(victims))
