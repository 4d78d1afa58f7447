"""Says what usage must be measured, and which figures are lacking."""

import math
from collections import deque

import numpy as np

from berth.cluster import node_matching
from berth.model.pod import Pod
from berth.planner.rebalance.draft import Surroundings
from berth.planner.rebalance.protection import Protection

_MOST_PODS = 1000
_MOST_NODES = 200
_MOST_NODES_NAMED = 5


class Meter:
    def __init__(self, around: Surroundings) -> None:
        self._around = around
        self._cluster = around.cluster
        self._last_measured = ""

    def poll_seconds(self) -> float | None:
        """How often metrics.k8s.io is wanted at least, if it is at all."""
        policies = self._cluster.policies
        wanted: list[float] = [
            each.interval for each in policies.rebalancing.values() if each.by_usage
        ]
        scorings = (each.scoring for each in policies.by_name.values() if each.scoring)
        wanted += [math.inf for each in scorings if "NodeUsage" in dict(each.weights)]
        return min(wanted, default=None)

    def pods_to_measure(self) -> list[Pod]:
        """Those that could be moved off an overloaded node. If they are too many, in turns."""
        around, pods = self._around, list[Pod]()
        nodes = deque(sorted(self._overloaded()))
        nodes.rotate(-sum(name <= self._last_measured for name, _ in nodes))
        protections = {
            policy: Protection(self._cluster, policy, around.names, around.flights)
            for policy in {policy for _, policy in nodes}
        }
        for name, policy in list(nodes)[:_MOST_NODES]:
            pods += [p for p in self._cluster.pods_on(name) if not protections[policy].lasting(p)]
            self._last_measured = name
            if len(pods) >= _MOST_PODS:
                break
        return pods

    def lacking(self, policy: str) -> str | None:
        """Empty if each of the policy's nodes has a fresh figure. None before the first poll."""
        pressure, readings = self._around.pressure, self._cluster.readings
        thresholds = self._cluster.policies.rebalancing[policy].overloaded
        if not readings.has_polled or thresholds is None:
            return None
        rows = np.flatnonzero(pressure.governed(policy) & ~pressure.measured(thresholds)).tolist()
        names = sorted(self._cluster.rows.names[row] for row in rows)
        listed = ", ".join(names[:_MOST_NODES_NAMED]) + ", ..." * (len(names) > _MOST_NODES_NAMED)
        told = f"the figures of {len(names)} node(s) are missing or stale: {listed}"
        return "; ".join(filter(None, [told, readings.problem])) if names else ""

    def _overloaded(self) -> list[tuple[str, str]]:
        """Each node, with the policy that governs it."""
        cluster, pressure, found = self._cluster, self._around.pressure, []
        draining = node_matching.named(cluster.nodes, self._around.overloads.draining)
        for policy, rules in cluster.policies.rebalancing.items():
            if rules.overloaded and rules.by_usage:
                above = pressure.past(rules.overloaded, rules.overloaded.above)
                rows = np.flatnonzero(pressure.governed(policy) & (above | draining)).tolist()
                found += [(cluster.rows.names[row], policy) for row in rows]
        return found
