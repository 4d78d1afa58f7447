"""How far a placed workload's hard spread constraint is from holding."""

from typing import NamedTuple

import numpy as np

from berth.cluster.arrays import Mask, Vector
from berth.cluster.spreading import having_keys, included
from berth.cluster.state import Cluster
from berth.model.neighbour_rules import Spread
from berth.model.pod import Pod


class SpreadRule(NamedTuple):
    spread: Spread
    example: Pod
    """A pod that has the constraint. Its node rules say which domains count."""


class Skew:
    def __init__(self, rule: SpreadRule, cluster: Cluster) -> None:
        spread, example = rule
        nodes = cluster.nodes
        self._spread = spread
        keyed = having_keys(nodes, example.neighbour_rules.hard_spread)
        self._counted = keyed & included(example, cluster, spread)
        domains = nodes.label(spread.topology_key)
        self._ids = domains.ids
        self._eligible = domains.totals(self._counted) > 0
        self._pods = domains.totals(cluster.census[spread.query] * self._counted)
        self._fewest = self._floor(np.sort(self._pods[self._eligible]), 0)

    @property
    def excess(self) -> float:
        """The pods beyond maxSkew, in all domains together."""
        return self._excess(self._fewest)

    @property
    def surplus(self) -> Vector:
        """For each node that counts, the pods beyond maxSkew in its domain."""
        return self._over(self._fewest)[self._ids] * self._counted

    def excess_with_one_more(self) -> Vector:
        """For each node, the excess if one more pod is there."""
        after = self._one_more(self._fewest)
        second = self._floor(np.sort(self._pods[self._eligible]), 1)
        if second > self._fewest:  # one domain alone sets the floor, and would raise it
            is_floor: Mask = self._pods == self._fewest
            after = np.where(is_floor, self._one_more(self._fewest + 1), after)
        return np.where(self._counted, after[self._ids], self.excess)

    def _floor(self, ascending: Vector, at: int) -> float:
        if len(ascending) < self._spread.min_domains:
            return 0.0
        return float(ascending[at]) if at < len(ascending) else np.inf

    def _over(self, fewest: float) -> Vector:
        return np.maximum(self._pods - fewest - self._spread.max_skew, 0.0) * self._eligible

    def _excess(self, fewest: float) -> float:
        return float(self._over(fewest).sum())

    def _one_more(self, fewest: float) -> Vector:
        is_full = self._pods >= fewest + self._spread.max_skew
        return np.where(is_full, 1.0, 0.0) + self._excess(fewest)
