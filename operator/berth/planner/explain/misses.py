"""The nodes that come nearest to taking a pod, and what each lacks."""

from typing import NamedTuple

import numpy as np

from berth.cluster.arrays import Indices, Mask
from berth.cluster.state import Cluster
from berth.filters import FILTERS, NODE_FILTERS
from berth.filters.rejection import Rejection
from berth.model.demand import Amounts
from berth.model.pod import Pod
from berth.model.quantity import listed

# A node that the pod is not meant for is further off than any that is merely full.
_INELIGIBLE = 100.0
_OTHER_RULE = 1.0
_RESOURCE = 0.001


class Miss(NamedTuple):
    node: str
    short: Amounts
    causes: tuple[str, ...]
    """The other rules that it fails."""

    @property
    def lack(self) -> str:
        parts = [f"is short of {listed(self.short)}"] if self.short else []
        return " and ".join([*parts, *(each.removeprefix("node(s) ") for each in self.causes)])


class Misses:
    def __init__(self, pod: Pod, cluster: Cluster, outside: Rejection | None = None) -> None:
        self._cluster = cluster
        own = [each for rule in NODE_FILTERS for each in rule(pod, cluster)]
        own += [outside] if outside else []
        others = [e for rule in FILTERS if rule not in NODE_FILTERS for e in rule(pod, cluster)]
        self._rejections = own + others
        self.eligible: Mask = cluster.nodes.present.copy()
        distance = np.zeros(len(cluster.rows))
        for nodes, *_ in own:
            self.eligible &= ~nodes
            distance += _INELIGIBLE * nodes
        for nodes, _, _, relief in others:
            if relief and relief.resource:
                share = relief.excess / float(pod.demand.of(relief.resource))
                distance += nodes * (_RESOURCE + share.clip(0, _INELIGIBLE / 10))
            else:
                distance += _OTHER_RULE * nodes
        self._distance = distance

    def nearest(self, count: int) -> list[Miss]:
        rows: Indices = self._cluster.nodes.in_name_order
        distance = self._distance[rows]
        order = (
            distance.argmin(0, keepdims=True) if count == 1 else np.argsort(distance, kind="stable")
        )
        return [self._miss(row) for row in rows[order[:count]].tolist()]

    def of(self, node_name: str) -> Miss:
        return self._miss(self._cluster.rows.by_name[node_name])

    def _miss(self, row: int) -> Miss:
        short, causes = [], []
        for nodes, reason, _, relief in self._rejections:
            if nodes[row] and relief and relief.resource:
                short.append((relief.resource, int(relief.excess[row])))
            elif nodes[row]:
                causes.append(reason)
        return Miss(self._cluster.rows.names[row], tuple(short), tuple(dict.fromkeys(causes)))
