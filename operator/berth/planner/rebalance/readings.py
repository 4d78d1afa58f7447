"""The last figures of measured usage, and which of them can be trusted."""

from collections.abc import Mapping

import numpy as np

from berth.cluster.arrays import Mask, Vector
from berth.cluster.nodes import Nodes
from berth.model.pod import Pod
from berth.model.quantity import CPU, MEMORY
from berth.model.usage import STALE_SECONDS, Figure

_END = "end"


class Readings:
    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self.now = 0.0
        self.of_nodes: Mapping[str, Figure] = {}
        self.of_pods: Mapping[str, Figure] = {}
        """By UID, and only for pods on overloaded nodes."""
        self.has_polled = False
        self.problem = ""
        """Why the last poll failed."""
        self._columns: dict[str, Vector] = {}
        self._built_for: Mask | None = None

    def set_nodes(self, figures: Mapping[str, Figure], problem: str) -> None:
        self.of_nodes, self.problem, self._built_for = figures, problem, None

    def set_pods(self, figures: Mapping[str, Figure]) -> None:
        """Earlier figures are kept while they are fresh, since pods may be measured in turns."""
        kept = {uid: each for uid, each in self.of_pods.items() if each.is_fresh(self.now)}
        self.of_pods, self.has_polled = {**kept, **figures}, True

    @property
    def fresh(self) -> Mask:
        return np.less_equal(np.abs(self._column(_END) - self.now), STALE_SECONDS)

    def used(self, resource: str) -> Vector:
        """Nothing where the figure is stale or missing."""
        return self._column(resource) * self.fresh

    def of_pod(self, pod: Pod) -> Mapping[str, int] | None:
        figure = self.of_pods.get(pod.uid)
        return figure.used if figure and figure.is_fresh(self.now) else None

    def _column(self, name: str) -> Vector:
        nodes = self._nodes
        if self._built_for is not nodes.present:  # a new array whenever a node comes or goes
            self._built_for = nodes.present
            figures = [self.of_nodes.get(each) for each in nodes.rows.names]
            self._columns = {
                resource: np.array([each.used[resource] if each else 0 for each in figures], float)
                for resource in (CPU, MEMORY)
            }
            self._columns[_END] = np.array([each.end if each else -np.inf for each in figures])
        return self._columns[name]
