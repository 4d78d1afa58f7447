"""Remembers which nodes have been overloaded for long enough, and whose figures still lag."""

import math
from collections.abc import Collection, Iterable

import numpy as np

from berth.cluster.arrays import Mask
from berth.cluster.state import Cluster
from berth.model.quantity import CPU, MEMORY, RECEIVE
from berth.model.rebalancing import Thresholds
from berth.model.usage import Figure
from berth.planner.rebalance.pressure import Pressure


class Overloads:
    def __init__(self, cluster: Cluster, pressure: Pressure) -> None:
        self._cluster = cluster
        self._pressure = pressure
        self._over_since: dict[str, float] = {}
        self.draining: set[str] = set()
        """From when they were overloaded for long enough until they are within their target."""
        self.settling: dict[str, float] = {}
        """When the last move from or to the node was seen to be over. Infinite until then."""

    def sample(self, now: float, busy: Collection[str]) -> None:
        """`busy` are the nodes of the moves that are not over."""
        pressure, over_since, draining = self._pressure, {}, set()
        for rules, nodes in pressure.realms():
            if thresholds := rules.overloaded:
                for name in self._names(nodes & pressure.past(thresholds, thresholds.above)):
                    seen = self._time_of(name, thresholds, now)
                    over_since[name] = self._over_since.get(name, seen)
                    if seen - over_since[name] >= thresholds.sustained:
                        draining.add(name)
                past_target = self._names(nodes & pressure.past(thresholds, thresholds.target))
                draining |= self.draining.intersection(past_target)
        self._over_since, self.draining = over_since, draining
        self._settle(now, busy)

    def is_above(self, name: str) -> bool:
        return name in self._over_since

    def _settle(self, now: float, busy: Collection[str]) -> None:
        cluster = self._cluster
        is_measured = any(rules.by_usage for rules in cluster.policies.rebalancing.values())
        for name, since in list(self.settling.items()):
            if name not in cluster.nodes.by_name or not is_measured:
                del self.settling[name]
            elif since == math.inf:
                if name not in busy and not any(map(cluster.is_leaving, cluster.pods_on(name))):
                    self.settling[name] = now
            elif min((each.start for each in self._figures(name)), default=-math.inf) >= since:
                del self.settling[name]

    def _time_of(self, name: str, thresholds: Thresholds, now: float) -> float:
        """One figure that is read again and again shows nothing sustained."""
        if not thresholds.by_usage:
            return now
        return min(each.end for each in self._figures(name, [k for k, _ in thresholds.above]))

    def _figures(
        self, name: str, resources: Iterable[str] = (CPU, MEMORY, RECEIVE)
    ) -> list[Figure]:
        return [each for k in resources if (each := self._cluster.readings.figure(name, k))]

    def _names(self, nodes: Mask) -> list[str]:
        names = self._cluster.rows.names
        return [names[row] for row in np.flatnonzero(nodes).tolist()]
