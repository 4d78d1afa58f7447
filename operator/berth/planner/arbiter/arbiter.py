"""Works out what work is entitled to: whether it is within its Queue's guarantee, and where."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from berth.cluster.indexes.rows import Mask
from berth.cluster.quota.guarantees import Balance, Guarantees, Use
from berth.cluster.quota.ledger import Ceiling
from berth.cluster.quota.node_sets import NodeClass
from berth.cluster.state import Cluster
from berth.model.pod import Pod
from berth.model.quantity import is_extended
from berth.model.requests import Amounts
from berth.planner.arbiter.entitlement import Entitlement, Tier, is_of_another_queue
from berth.planner.arbiter.order import Turn
from berth.planner.arbiter.shortage import Shortage, short_on
from berth.planner.feasibility import eligible_nodes
from berth.planner.pod_set import PodSet, least_requests


class Cover(NamedTuple):
    """Where some work may be within its Queue's guarantee. Its members are not placed yet."""

    balances: dict[NodeClass, Balance]
    is_complete: bool = False
    """Whether it is within the guarantee wherever, and with whichever members, it starts."""

    @property
    def over(self) -> set[str]:
        return {resource for each in self.balances.values() for resource in each.over}


class Arbiter:
    """Judges work by its Queue's use, which the caller gives without the work's own holds."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._quotas = cluster.quotas

    def requests(self, pods: PodSet) -> Amounts:
        """Returns the least that the work adds to its Queue's use."""
        return least_requests(pods, self._cluster, self._quotas.sets.resources)

    def as_borrower(self, priority: int, namespace: str, requests: Amounts) -> Entitlement:
        quotas = self._quotas
        if not quotas.by_name:
            return Entitlement(priority)
        named = quotas.sets.resources.intersection([resource for resource, _ in requests])
        return Entitlement(priority, quotas.name_of(namespace), False, named)

    def of_held(self, pod: Pod, priority: int) -> Entitlement:
        """Returns the entitlement of a pod on its node, for which room is about to be held."""
        quotas = self._quotas
        if quotas.is_stale:
            return Entitlement(priority)  # The recount will have every hold judged anew.
        held = self.as_borrower(priority, pod.namespace, pod.demand.charged)
        is_guaranteed = held.queue and (
            pod.is_never_reclaimed
            or self._balance(pod, quotas.kept(held.queue), is_counted=False).holds_its_own
        )
        return held._replace(is_guaranteed=True) if is_guaranteed else held

    def is_within_guarantee(self, placed: Pod) -> bool:
        """Whether a pod that is on its node is within the guarantee of its Queue, if it has one."""
        if not (queue := self._quotas.name_of(placed.namespace)):
            return False
        return self._balance(placed, self._quotas.staying(queue), is_counted=True).holds_its_own

    def is_foreign(self, work: Entitlement, pod: Pod) -> bool:
        return is_of_another_queue(work, self._quotas.name_of(pod.namespace))

    def may_be_moved_for(self, work: Entitlement, placed: Pod) -> bool:
        """Whether rebalancing may disturb a pod to gather room for the work."""
        is_protected = work.tier is Tier.OTHER and self.is_foreign(work, placed)
        return not (is_protected and self.is_within_guarantee(placed))

    def may_have_victims(self, work: Entitlement) -> bool:
        """Whether any pod could be displaced for the work, by a quick look."""
        queue = self._quotas.by_name.get(work.queue)
        may_reclaim = queue is not None and queue.reclaim != "Never" and bool(work.named)
        return may_reclaim or self.may_preempt_some(work.priority)

    def may_preempt_some(self, priority: int) -> bool:
        has_lower = min(self._cluster.table.priorities, default=priority) < priority
        return has_lower or bool(self._cluster.gangs.stranded)

    def turn(self, pods: PodSet, priority: int, requests: Amounts, use: Use) -> Turn:
        quotas, tier = self._quotas, Entitlement(priority).tier
        if (queue := quotas.of(pods.members[0].namespace)) is None:
            return Turn(tier)
        if tier is Tier.SYSTEM or quotas.sets.resources.isdisjoint(dict(requests)):
            return Turn(tier, 0.0)
        balances = self.cover(pods, requests, use, quotas.guarantees).balances.values()
        tier = Tier.GUARANTEED if any(b.holds_its_own for b in balances) else Tier.OTHER
        return Turn(tier, quotas.guarantees.share(queue, use))

    def cover(self, pods: PodSet, requests: Amounts, use: Use, guarantees: Guarantees) -> Cover:
        """Returns the classes of node that the work may use, and on which it has a guarantee."""
        quotas, is_one = self._quotas, len(pods.members) == 1 and not pods.min_resources
        queue, classes = quotas.name_of(pods.members[0].namespace), quotas.sets.layout.all_classes
        if is_one and len(classes) == 1:  # Most pods come this way.
            balance = guarantees.balance(queue, classes[0], requests, use, is_counted=False)
            if not balance.over:
                return Cover({classes[0]: balance} if balance.within else {}, bool(balance.within))
        each = requests if is_one else _smallest_asks(pods, requests)
        balances = {
            where: balance
            for where in classes
            if (balance := guarantees.balance(queue, where, each, use, is_counted=False)).within
        }
        if balances and len(classes) > 1:
            classes = self._usable(pods, {k for b in balances.values() for k in b.within})
            balances = {where: balances[where] for where in classes if where in balances}
        for resource, total in () if is_one else requests:
            # A gang may draw on several entries at once.
            offering = [where for where, b in balances.items() if resource in b.within]
            if offering and guarantees.headroom(queue, offering, resource, use) < total:
                for where in offering:
                    balances[where].within.remove(resource)
                    balances[where].over.append(resource)
        if len(balances) == 1 == len(classes) and not balances[classes[0]].over:
            return Cover(balances, is_one or not pods.has_choice)
        balances = {where: b for where, b in balances.items() if b.within}
        best = {where: b for where, b in balances.items() if not any(map(is_extended, b.over))}
        is_complete = is_one and len(best) == len(classes) > 0
        return Cover(best or balances, is_complete and not any(b.over for b in best.values()))

    def ceiling(
        self, queue: str, cover: Cover, shortage: Shortage, guarantees: Guarantees
    ) -> Ceiling | None:
        """Returns what confines the work to its guarantee, or None if it has that on no node."""
        classes, over = self._quotas.sets.layout.classes, cover.over
        by_over: dict[tuple[str, ...], list[NodeClass]] = {}
        for where, balance in cover.balances.items():
            by_over.setdefault(tuple(balance.over), []).append(where)
        nodes = np.zeros(len(classes.ids), np.bool_)
        for resources, wheres in by_over.items():
            short = np.any([shortage[each] for each in resources if each in shortage], axis=0)
            nodes |= classes.among(wheres) & ~short
        within = frozenset(k for balance in cover.balances.values() for k in balance.within)
        amounts = [each for each in guarantees.of[queue].items() if each[0][1] in within - over]
        return Ceiling(within, nodes, amounts) if nodes.any() else None

    def is_guaranteed(
        self,
        placed: Sequence[Pod],
        gone: Iterable[Pod],
        use: Use,
        guarantees: Guarantees,
        shortage: Callable[[], Shortage],
        min_resources: Amounts,
    ) -> bool:
        """Whether pods would be within their guarantee on their nodes, in place of those `gone`."""
        quotas, shortage = self._quotas, cache(shortage)
        queue, after = quotas.name_of(placed[0].namespace), self.use_with(placed, gone, use)
        has_guarantee = False
        for node, demand in self._cluster.pacer.paced({(p.node_name, p.demand) for p in placed}):
            where = quotas.sets.class_of(node)
            within, over = guarantees.balance(queue, where, demand.charged, after, is_counted=True)
            if over and not short_on(node, shortage(), self._cluster).isdisjoint(over):
                return False
            has_guarantee |= bool(within)
        for resource, amount in min_resources:
            if (beyond := amount - sum(pod.demand.of(resource) for pod in placed)) > 0:
                classes = quotas.sets.layout.all_classes
                has_guarantee |= guarantees.headroom(queue, classes, resource, after) >= beyond
        return has_guarantee

    def use_with(self, placed: Sequence[Pod], gone: Iterable[Pod], use: Use) -> Use:
        """Adds pods to their Queue's use. Room that they take from its own pods is counted once."""
        quotas, after = self._quotas, dict(use)
        queue, paid = quotas.name_of(placed[0].namespace), Counter[tuple[str, str]]()
        added: dict[str, Counter[str]] = {}
        for pod in self._cluster.pacer.paced(placed):
            there = added.setdefault(pod.node_name, Counter())
            there.update({k: quotas.asked_by(pod, k) for k, _ in pod.demand.charged})
            for name, amounts in pod.demand.shared:
                for resource, amount in Counter(dict(amounts)).items():
                    unpaid = max(amount - quotas.paid(pod.namespace, name)[resource], 0)
                    there[resource] -= min(unpaid, paid[name, resource])
                    paid[name, resource] = max(paid[name, resource], unpaid)
        for pod in gone:
            if pod.node_name in added and quotas.name_of(pod.namespace) == queue:
                added[pod.node_name] -= Counter(dict(pod.demand.charged))
        for node, requests in added.items():
            quotas.charge(after, node, tuple(requests.items()), +1)
        return after

    def still_guaranteed(self, placed: Pod) -> Mask:
        """Returns the nodes on which a copy of the pod would be within the guarantee too."""
        quotas = self._quotas
        use, pods = quotas.staying(quotas.name_of(placed.namespace)), PodSet((placed,))
        balances = self.cover(pods, placed.demand.charged, use, quotas.guarantees).balances
        return quotas.sets.layout.classes.among(k for k, b in balances.items() if b.holds_its_own)

    def _balance(self, pod: Pod, use: Use, *, is_counted: bool) -> Balance:
        quotas = self._quotas
        queue, where = quotas.name_of(pod.namespace), quotas.sets.class_of(pod.node_name)
        requests = pod.demand.charged
        return quotas.guarantees.balance(queue, where, requests, use, is_counted=is_counted)

    def _usable(self, pods: PodSet, resources: set[str]) -> list[NodeClass]:
        """Returns the classes with a node for a member that asks for one of the resources."""
        cluster, classes = self._cluster, self._quotas.sets.layout.classes
        usable = np.zeros(len(cluster.rows), np.bool_)
        for pod in cluster.pacer.paced(
            {(p.node_rules, p.demand): p for p in pods.members}.values()
        ):
            if pods.min_resources or any(map(pod.demand.of, resources)):
                nodes = eligible_nodes(pod, cluster)
                for resource in resources.intersection(dict(pod.demand.requests)):
                    nodes = nodes & (cluster.nodes.allocatable[resource] > 0)
                usable |= nodes
        has_one = classes.totals(usable)
        return [where for where, at in classes.id_of.items() if where is not None and has_one[at]]


def _smallest_asks(pods: PodSet, requests: Amounts) -> Amounts:
    """Returns the least of each resource that one member takes, among those that take any."""
    demands = {pod.demand for pod in pods.members}
    return tuple(
        (resource, min([total, *filter(None, (each.of(resource) for each in demands))]))
        for resource, total in requests
    )
