"""percentageOfNodesToScore: which of the feasible nodes get scored."""

from itertools import zip_longest

import numpy as np

from berth.cluster.arrays import Indices, Mask
from berth.cluster.nodes import Nodes
from berth.model.node import REGION, ZONE, Node

# kube-scheduler's floors: a smaller sample saves little and chooses badly.
_FEWEST_NODES = 100
_LEAST_ADAPTIVE_PERCENTAGE = 5


class Sampler:
    """Walks round the cluster, so that successive pods see different nodes."""

    def __init__(self) -> None:
        self._start = 0

    def contenders(self, nodes: Nodes, feasible: Mask, percentage: int) -> Indices:
        percentage = percentage or max(_LEAST_ADAPTIVE_PERCENTAGE, 50 - len(nodes) // 125)
        wanted = max(_FEWEST_NODES, len(nodes) * percentage // 100)
        if wanted >= len(nodes):
            order = nodes.in_name_order
            return order if np.count_nonzero(feasible) == len(order) else order[feasible[order]]
        order = np.roll(nodes.remembered("zone order", lambda: _zone_order(nodes)), -self._start)
        positions = np.flatnonzero(feasible[order])
        if len(positions) > wanted:
            self._start = (self._start + int(positions[wanted])) % len(order)
        return order[positions[:wanted]]


def _zone_order(nodes: Nodes) -> Indices:
    zones: dict[tuple[str, str], list[str]] = {}
    for name in sorted(nodes.by_name):
        zones.setdefault(_zone(nodes.by_name[name]), []).append(name)
    return nodes.rows_of([name for turn in zip_longest(*zones.values()) for name in turn if name])


def _zone(node: Node) -> tuple[str, str]:
    labels = node.labels
    return (
        labels.get("failure-domain.beta.kubernetes.io/region", labels.get(REGION, "")),
        labels.get("failure-domain.beta.kubernetes.io/zone", labels.get(ZONE, "")),
    )
