"""The last figures of measured load. A fresh NodeLoad counts before metrics.k8s.io."""

import math
from collections.abc import Mapping

import numpy as np

from berth.cluster.arrays import Mask, Vector
from berth.cluster.node_values import NodeValues
from berth.cluster.nodes import Nodes
from berth.model.quantity import CPU, DIRECTIONS, MEMORY
from berth.model.usage import Figure

_FROM, _UNTIL, _LINK = "valid from", "valid until", "link"


class Source:
    def __init__(self, nodes: Nodes) -> None:
        self.figures: dict[str, Figure] = {}
        self._columns: NodeValues[str] = NodeValues(nodes, math.nan)

    def set(self, name: str, figure: Figure | None) -> None:
        self.figures.pop(name, None)
        values: dict[str, float] = {}
        if figure:
            self.figures[name] = figure
            values = {**figure.used, _FROM: figure.valid[0], _UNTIL: figure.valid[1]}
            values |= {_LINK: figure.link} if figure.link else {}
        for key in (CPU, MEMORY, *DIRECTIONS, _FROM, _UNTIL, _LINK):
            self._columns.set(key, name, values.get(key))

    def column(self, key: str, now: float) -> Vector:
        is_fresh = (self._columns[_FROM] <= now) & (now <= self._columns[_UNTIL])
        return np.where(is_fresh, self._columns[key], math.nan)


class Readings:
    def __init__(self, nodes: Nodes) -> None:
        self.now = 0.0
        self.reports = Source(nodes)
        self.metrics = Source(nodes)
        self.of_pods: Mapping[str, Figure] = {}
        """From metrics.k8s.io, by UID, and only for pods on overloaded nodes."""
        self.has_polled = False
        self.problem = ""
        """Why the last poll failed."""

    def set_pods(self, figures: Mapping[str, Figure]) -> None:
        """Earlier figures are kept while they are fresh, since pods may be measured in turns."""
        kept = {uid: each for uid, each in self.of_pods.items() if each.is_fresh(self.now)}
        self.of_pods, self.has_polled = {**kept, **figures}, True

    def used(self, resource: str) -> Vector:
        """NaN where the figure is stale or missing."""
        reported = self.reports.column(resource, self.now)
        if resource in DIRECTIONS or not self.metrics.figures:
            return reported
        return np.where(np.isnan(reported), self.metrics.column(resource, self.now), reported)

    def knows(self, resource: str) -> Mask:
        """For traffic, the link's speed must be known too."""
        figures = self.used(resource)
        return ~np.isnan(figures + self.links if resource in DIRECTIONS else figures)

    @property
    def links(self) -> Vector:
        """In bytes a second. NaN where that is unknown."""
        return self.reports.column(_LINK, self.now)

    def figure(self, name: str, resource: str) -> Figure | None:
        """The one that `used` takes the node's number from."""
        found = (source.figures.get(name) for source in (self.reports, self.metrics))
        return next((f for f in found if f and resource in f.used and f.is_fresh(self.now)), None)
