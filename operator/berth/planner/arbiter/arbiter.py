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
from berth.planner.arbiter.entitlement import (
    Entitlement,
    Purpose,
    Tier,
    are_rivals,
    is_of_another_queue,
)
from berth.planner.arbiter.order import Turn
from berth.planner.arbiter.shortage import Shortage, short_on
from berth.planner.arbiter.victim_rules import Ground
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
        queue, named = quotas.name_of(namespace), quotas.sets.named_among(requests)
        return Entitlement(priority, queue, False, named, False, quotas.tree.above(queue))

    def is_plainly_guaranteed(self, pod: Pod, queue: str) -> bool:
        """The quick test that most single pods pass. `cover` must judge those that fail it."""
        quotas, demand = self._quotas, pod.demand
        if not queue or demand.shared or not quotas.keeps_only_its_guarantee(queue):
            return False
        return quotas.guarantees.has_room_everywhere(queue, demand.charged, quotas.bound(queue))

    def as_guaranteed(self, priority: int, queue: str, requests: Amounts) -> Entitlement:
        named, above = self._quotas.sets.named_among(requests), self._quotas.tree.above(queue)
        return Entitlement(priority, queue, True, named, False, above)

    def of_held(self, pod: Pod, priority: int, purpose: Purpose | None = None) -> Entitlement:
        """Returns the entitlement of a pod on its node, for which room is about to be held."""
        quotas = self._quotas
        if quotas.is_stale:
            return Entitlement(priority)  # The recount will have every hold judged anew.
        held = self.as_borrower(priority, pod.namespace, pod.demand.charged)
        there = self._cluster.pods_on(pod.node_name) if purpose is Purpose.NOMINATION else ()
        awaited = list(filter(self._cluster.is_leaving, there)) if held.queue else []
        for account in (held.queue, *held.above) if held.queue else ():
            use = quotas.kept(account)
            use = self.use_with([pod], awaited, account, use) if awaited else use
            balance = self._balance(pod, account, use, is_counted=bool(awaited))
            if pod.is_never_reclaimed or balance.holds_its_own:
                return held.guaranteed_by(account)
        return held

    def is_within_guarantee(self, placed: Pod) -> bool:
        """Whether a pod that is on its node is within a guarantee of its Queue or an ancestor."""
        return bool(self._guarantor_of(placed))

    def is_foreign(self, work: Entitlement, pod: Pod) -> bool:
        return is_of_another_queue(work, self._quotas.name_of(pod.namespace))

    def may_be_moved_for(self, work: Entitlement, placed: Pod) -> bool:
        """Whether rebalancing may disturb a pod to gather room for the work."""
        if work.tier is Tier.SYSTEM or not self.is_foreign(work, placed):
            return True
        if self._quotas.is_protected(placed):
            return False
        if work.beside(self._quotas.accounts_of(placed.namespace)).is_guaranteed:
            return True
        return self._guarantor_of(placed) in ("", *work.above)

    def grounds_to_reclaim(self, work: Entitlement) -> tuple[Ground, ...]:
        """Returns those on which the work may displace other Queues' pods, the strongest first."""
        quotas = self._quotas
        queue = quotas.by_name.get(work.queue)
        if queue is None or queue.reclaim == "Never" or not work.named:
            return ()
        if quotas.tree.overcommitted_above(queue.name):
            return ()
        grounds = (Ground.GUARANTEE,) if work.is_guaranteed else ()
        # Within its parent's guarantee, work still borrows as far as its siblings are concerned.
        if queue.reclaim == "FairShare" and (work.guarantor or not work.is_guaranteed):
            return *grounds, Ground.FAIR_SHARE
        return grounds

    def has_used_less(self, work: Entitlement, other: Entitlement) -> bool | None:
        """Whether, of two rival borrowers, the first has the lower recent share. None for a tie."""
        if (
            not are_rivals(work, other)
            or not {work.queue, other.queue} <= self._quotas.by_name.keys()
        ):
            return None
        if {work.beside(other.above).tier, other.beside(work.above).tier} != {Tier.OTHER}:
            return None
        tree, recent_share = self._quotas.tree, self._quotas.accounting.recent_share
        ours, theirs = map(recent_share, tree.branches(work.queue, other.queue))
        return None if ours == theirs else ours < theirs

    def may_have_victims(self, work: Entitlement) -> bool:
        """Whether any pod could be displaced for the work, by a quick look."""
        return bool(self.grounds_to_reclaim(work)) or self.may_preempt_some(work.priority)

    def may_preempt_some(self, priority: int) -> bool:
        has_lower = min(self._cluster.table.priorities, default=priority) < priority
        return has_lower or bool(self._cluster.gangs.stranded)

    def turn(
        self,
        pods: PodSet,
        work: Entitlement,
        requests: Amounts,
        account: str,
        use: Use,
        below: Turn | None,
    ) -> Turn:
        """Returns the work's turn in one of its accounts, given that in the account below."""
        quotas, tier = self._quotas, below.tier if below else work.tier
        if not account:
            return Turn(tier)
        if tier is Tier.SYSTEM or not work.named:
            return Turn(tier, 0.0)
        guarantees = quotas.guarantees
        share = guarantees.share(account, use)
        if tier is Tier.OTHER:
            balances, is_complete = self.cover(pods, requests, account, use, guarantees)
            if not (is_complete or any(each.holds_its_own for each in balances.values())):
                return Turn(tier, share + quotas.accounting.recent_share(account))
        return Turn(Tier.GUARANTEED, share)

    def cover(
        self, pods: PodSet, requests: Amounts, account: str, use: Use, guarantees: Guarantees
    ) -> Cover:
        """Returns the classes of node that the work may use, and on which it has a guarantee."""
        if not guarantees.of[account]:
            return Cover({})
        is_one = len(pods.members) == 1 and not pods.min_resources
        classes = self._quotas.sets.layout.all_classes
        each = requests if is_one else _smallest_asks(pods, requests)
        balances = {
            where: balance
            for where in classes
            if (balance := guarantees.balance(account, where, each, use, is_counted=False)).within
        }
        if balances and len(classes) > 1:
            classes = self._usable(pods, {k for b in balances.values() for k in b.within})
            balances = {where: balances[where] for where in classes if where in balances}
        for resource, total in () if is_one else requests:
            # A gang may draw on several entries at once.
            offering = [where for where, b in balances.items() if resource in b.within]
            if offering and guarantees.headroom(account, offering, resource, use) < total:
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
        self, account: str, cover: Cover, shortage: Shortage, guarantees: Guarantees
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
        amounts = [each for each in guarantees.of[account].items() if each[0][1] in within - over]
        return Ceiling(within, nodes, amounts, account) if nodes.any() else None

    def is_guaranteed(
        self,
        placed: Sequence[Pod],
        gone: Iterable[Pod],
        account: str,
        use: Use,
        guarantees: Guarantees,
        shortage: Callable[[], Shortage],
        min_resources: Amounts,
    ) -> bool:
        """Whether pods would be within their guarantee on their nodes, in place of those `gone`."""
        quotas, shortage = self._quotas, cache(shortage)
        after = self.use_with(placed, gone, account, use)
        has_guarantee = False
        for node, demand in self._cluster.pacer.paced({(p.node_name, p.demand) for p in placed}):
            where = quotas.sets.class_of(node)
            within, over = guarantees.balance(
                account, where, demand.charged, after, is_counted=True
            )
            if over and not short_on(node, shortage(), self._cluster).isdisjoint(over):
                return False
            has_guarantee |= bool(within)
        for resource, amount in min_resources:
            if (beyond := amount - sum(pod.demand.of(resource) for pod in placed)) > 0:
                classes = quotas.sets.layout.all_classes
                has_guarantee |= guarantees.headroom(account, classes, resource, after) >= beyond
        return has_guarantee

    def use_with(self, placed: Sequence[Pod], gone: Iterable[Pod], account: str, use: Use) -> Use:
        """Adds pods to an account's use. Room that they take from its own pods is counted once."""
        quotas, after = self._quotas, dict(use)
        paid = Counter[tuple[str, str]]()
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
            if pod.node_name in added and account in quotas.accounts_of(pod.namespace):
                added[pod.node_name] -= Counter(dict(pod.demand.charged))
        for node, requests in added.items():
            quotas.charge(after, node, tuple(requests.items()), +1)
        return after

    def still_guaranteed(self, placed: Pod) -> Mask:
        """Returns the nodes on which a copy of the pod would be within the guarantee too."""
        quotas, pods, classes = self._quotas, PodSet((placed,)), list[NodeClass]()
        accounts = quotas.accounts_of(placed.namespace)
        guarantor = self._guarantor_of(placed) or accounts[-1]
        for account in accounts[: accounts.index(guarantor) + 1]:
            use = quotas.staying(account)
            cover = self.cover(pods, placed.demand.charged, account, use, quotas.guarantees)
            classes += (where for where, each in cover.balances.items() if each.holds_its_own)
        return quotas.sets.layout.classes.among(classes)

    def likeliest_class(self, pods: PodSet) -> NodeClass:
        """Guesses where waiting work will start: on its Queue's own nodes, if it may use any."""
        quotas, classes = self._quotas, self._quotas.sets.layout.all_classes
        asked = {k for pod in pods.members for k, _ in pod.demand.charged} & quotas.sets.resources
        usable = self._usable(pods, asked) if len(classes) > 1 else classes
        queue = quotas.name_of(pods.members[0].namespace)
        guaranteed = (e for e in usable if not asked.isdisjoint(quotas.guarantees.terms(queue, e)))
        return next(guaranteed, None) or next(iter(usable), quotas.sets.covering(()))

    def _guarantor_of(self, placed: Pod) -> str:
        """Returns the narrowest account within whose guarantee a pod on its node is, if any."""
        quotas = self._quotas
        for account in filter(None, quotas.accounts_of(placed.namespace)):
            use = quotas.staying(account)
            if self._balance(placed, account, use, is_counted=True).holds_its_own:
                return account
        return ""

    def _balance(self, pod: Pod, account: str, use: Use, *, is_counted: bool) -> Balance:
        quotas, requests = self._quotas, pod.demand.charged
        where = quotas.sets.class_of(pod.node_name)
        return quotas.guarantees.balance(account, where, requests, use, is_counted=is_counted)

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
