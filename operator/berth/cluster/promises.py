"""What started gangs have yet to take of their minResources, summed for those that are alike."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from berth.cluster import node_matching
from berth.cluster.indexes.rows import Mask
from berth.cluster.nodes import Nodes
from berth.cluster.policies import NodePool
from berth.cluster.quota.guarantees import Use
from berth.cluster.quota.ledger import Quotas
from berth.cluster.quota.node_sets import QuotaKey
from berth.cluster.quota.tree import NO_QUEUE
from berth.model.gangs.membership import GroupRef
from berth.model.queue import Queue
from berth.model.requests import Amounts


class Area(NamedTuple):
    """The nodes that a gang's pods may use, whatever those to come select or tolerate."""

    pools: tuple[NodePool, ...]
    domain: tuple[tuple[str, str], ...] = ()

    def among(self, nodes: Nodes) -> Mask:
        def compute() -> Mask:
            found = nodes.present & ~nodes.cordoned
            for pool in self.pools:
                found = found & node_matching.selected(nodes, pool.nodes)
            for key, value in self.domain:
                found = found & nodes.label(key).among([value])
            return found

        return nodes.remembered(self, compute)


class Promise(NamedTuple):
    """What a started gang's members have yet to take of its minResources, and on which nodes."""

    gang: GroupRef
    priority: int
    area: Area
    amounts: Amounts


class PromiseTerms(NamedTuple):
    """All that decides whom a promise binds, and where."""

    queue: str
    priority: int
    area: Area


@dataclass(slots=True)
class AlikePromises:
    gangs: dict[GroupRef, None] = field(default_factory=dict)
    total: Counter[str] = field(default_factory=Counter)


class Promises:
    """A tenant may have thousands, so an attempt reads their sums and not each one."""

    def __init__(self, nodes: Nodes, quotas: Quotas) -> None:
        self._nodes = nodes
        self._quotas = quotas
        self.by_gang: dict[GroupRef, Promise] = {}
        self.by_terms: dict[PromiseTerms, AlikePromises] = {}
        self._terms_of: dict[GroupRef, PromiseTerms] = {}

    def set(self, promise: Promise) -> None:
        self.drop(promise.gang)
        queue = self._quotas.of(promise.gang.namespace)
        terms = PromiseTerms(queue.name if queue else NO_QUEUE, promise.priority, promise.area)
        self._terms_of[promise.gang] = terms
        self.by_gang[promise.gang] = promise
        alike = self.by_terms.setdefault(terms, AlikePromises())
        alike.gangs[promise.gang] = None
        alike.total.update(dict(promise.amounts))
        if queue and not self._quotas.is_stale:
            self._quotas.count_promise(promise.gang, queue.name, self._charges(promise, queue))

    def drop(self, gang: GroupRef) -> bool:
        """Returns whether the gang had a promise."""
        if (promise := self.by_gang.pop(gang, None)) is None:
            return False
        alike = self.by_terms[terms := self._terms_of.pop(gang)]
        del alike.gangs[gang]
        for resource, amount in promise.amounts:
            if left := alike.total.pop(resource) - amount:
                alike.total[resource] = left
        if not alike.gangs:
            del self.by_terms[terms]
        self._quotas.count_promise(gang, terms.queue, {})
        return True

    def _charges(self, promise: Promise, queue: Queue) -> Use:
        """Charges each amount where the gang could take it. What fits nowhere counts as a whole."""
        quotas, charges = self._quotas, Counter[QuotaKey]()
        for resource, amount in promise.amounts:
            if resource in quotas.sets.resources:
                room = self._nodes.allocatable[resource] * promise.area.among(self._nodes)
                parts = quotas.within_limits(queue, resource, amount, room, promise.gang)
                for where, part in [*parts.items(), (((),), amount - sum(parts.values()))]:
                    for labels in where:
                        if resource in quotas.sets.named.get(labels, ()):
                            charges[labels, resource] += part
        return +charges
