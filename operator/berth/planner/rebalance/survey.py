"""The hard rules of the placed pods, gathered once a cycle."""

from collections.abc import Hashable, Iterator

from berth.cluster.query_index import QueryIndex
from berth.cluster.state import Cluster
from berth.model.neighbour_rules import PodTerm
from berth.model.pod import Pod
from berth.planner.rebalance.skew import SpreadRule

# About as long as one run of the filters takes.
_PODS_PER_STRETCH = 400


class Survey:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.spreading: dict[Hashable, list[Pod]] = {}
        self.spread_rules: dict[Hashable, SpreadRule] = {}
        self.shunning: dict[PodTerm, list[Pod]] = {}
        self._clinging: dict[PodTerm, list[Pod]] = {}
        self._spreads: QueryIndex[Hashable] = QueryIndex()
        self._anchors: QueryIndex[PodTerm] = QueryIndex()

    def take(self) -> Iterator[None]:
        pods = list(self._cluster.pods.values())
        for start in range(0, len(pods), _PODS_PER_STRETCH):
            for pod in pods[start : start + _PODS_PER_STRETCH]:
                rules = pod.neighbour_rules
                if (rules.hard_spread or rules.bars or rules.affinity) and not pod.terminating:
                    self._add(pod)
            yield

    def spreads_counting(self, pod: Pod) -> list[SpreadRule]:
        keys = self._spreads.matching(pod.identity, self._cluster.namespace_labels(pod))
        return [self.spread_rules[key] for key in keys]

    def clinging_to(self, pod: Pod) -> Iterator[tuple[PodTerm, list[Pod]]]:
        """The required affinity terms that the pod matches, and the pods that have each."""
        for term in self._anchors.matching(pod.identity, self._cluster.namespace_labels(pod)):
            yield term, self._clinging[term]

    def _add(self, pod: Pod) -> None:
        rules = pod.neighbour_rules
        for spread in rules.hard_spread:
            key = (
                spread,
                rules,
                pod.node_rules,
                self._cluster.policies.treatment(pod.identity).pools,
            )
            if key not in self.spreading:
                self.spread_rules[key] = SpreadRule(spread, pod)
                self._spreads.add(spread.query, key)
            self.spreading.setdefault(key, []).append(pod)
        for term in rules.bars:
            self.shunning.setdefault(term, []).append(pod)
        for term in rules.affinity:
            if term not in self._clinging:
                self._anchors.add(term.query, term)
            self._clinging.setdefault(term, []).append(pod)
