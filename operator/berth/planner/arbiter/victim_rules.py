"""Which running pods some work may displace, where there are Queues, and on what ground."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from enum import Enum, auto
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from berth.cluster.gangs import STAYING, Need
from berth.cluster.indexes.rows import Indices, Vector
from berth.cluster.quota.guarantees import Balance, Guarantees, Use
from berth.cluster.quota.ledger import Gone, Quotas
from berth.cluster.quota.node_sets import QuotaKey
from berth.cluster.quota.shared_claims import Book
from berth.cluster.state import Cluster
from berth.model.pod import Pod
from berth.model.requests import Amounts
from berth.planner.arbiter.entitlement import Entitlement, Tier, is_of_another_queue
from berth.planner.arbiter.shortage import Shortage, joined, short_on
from berth.planner.pod_set import bulk

# Numbers up to this are made dense by counting, which is several times faster than sorting.
_MAX_COUNTED = 2**22


class Ground(Enum):
    """Why a pod may be displaced."""

    PRIORITY = auto()
    STRANDED = auto()
    GUARANTEE = auto()
    FAIR_SHARE = auto()


RECLAIM = Ground.GUARANTEE, Ground.FAIR_SHARE


class Reclaiming(NamedTuple):
    """What work brings against other Queues' pods, beside its priority."""

    ground: Ground
    guarantees: Guarantees
    """Those by which the others are judged."""
    shares: Mapping[str, float] = {}
    """For a fair share, that of each of the work's accounts before it starts."""
    past_guarantee: Collection[str] = ()
    """Those of its accounts above the one that guarantees it which it would make borrow."""


class Uses(dict[str, Counter[QuotaKey]]):
    """The use of each account, and of each Queue's protected pods, once some pods are gone."""

    def __init__(self, uses: Mapping[str, Use], gone: Gone, quotas: Quotas) -> None:
        super().__init__({name: Counter(use) for name, use in uses.items()})
        self._gone = Counter(gone)
        self._quotas = quotas

    def copy(self) -> "Uses":
        return Uses(self, self._gone, self._quotas)

    def copy_for(self, pods: Iterable[Pod]) -> "Uses":
        names = {name for pod in pods for name in self._of(pod)} & self.keys()
        return Uses({name: self[name] for name in names}, self._gone, self._quotas)

    def release(self, pods: Iterable[Pod]) -> None:
        quotas = self._quotas
        for pod in pods:
            if (queue := quotas.name_of(pod.namespace)) in self and not pod.terminating:
                self._charge(pod, quotas.freed_by(pod, self._gone), -1)
                if quotas.is_protected(pod) and (use := self.get(_protected(queue))):
                    freed = quotas.freed_by(pod, self._gone, Book.SPARED)
                    quotas.charge(use, pod.node_name, freed, -1)

    def add(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            self._charge(pod, pod.demand.charged, +1)

    def _charge(self, pod: Pod, amounts: Amounts, times: int) -> None:
        for account in self._quotas.accounts_of(pod.namespace):
            self._quotas.charge(self[account], pod.node_name, amounts, times)

    def _of(self, pod: Pod) -> tuple[str, ...]:
        accounts = self._quotas.accounts_of(pod.namespace)
        return *accounts, _protected(accounts[0])


def _protected(queue: str) -> str:
    return f"{queue} protected"


class VictimRules:
    """Judges by the Queues' use as it was when it was made, without the pods that are leaving."""

    def __init__(
        self,
        cluster: Cluster,
        work: Entitlement,
        shortage: Shortage,
        reclaiming: Reclaiming | None,
        at_limits: Mapping[str, Shortage] | None = None,
    ) -> None:
        """`at_limits` has what is short only for the pods in some account, by its limit."""
        self._cluster, self._work, self.reclaiming = cluster, work, reclaiming
        self._shortage, self._at_limits = shortage, at_limits or {}
        self._quotas = quotas = cluster.quotas
        self._tree, paced = quotas.tree, cluster.pacer.paced
        self._guarantees = reclaiming.guarantees if reclaiming else quotas.guarantees
        accounts = self._tree.weights
        uses = {account: quotas.staying(account) for account in paced(accounts)}
        uses |= {_protected(name): use for name in quotas.by_name if (use := quotas.spared(name))}
        self.uses = Uses(uses, Counter(), quotas)
        self.uses.release(paced(filter(None, map(cluster.pods.get, cluster.evicting))))
        self._with_terminating = {account: dict(quotas.bound(account)) for account in accounts}
        self._short_in = cache(self._short_on)
        self._apart = cache(self._accounts_apart)
        self._share_of = cache(lambda account: self._guarantees.share(account, self.uses[account]))

    def ground(self, pod: Pod, uses: Uses | None = None) -> Ground | None:
        """Returns the ground on which the pod alone may go, if there is one."""
        work, queue = self._work, self._quotas.name_of(pod.namespace)
        is_stranded = pod.group in self._cluster.gangs.stranded
        is_lower = pod.priority < work.priority
        usual = Ground.STRANDED if is_stranded else Ground.PRIORITY if is_lower else None
        if not queue or queue == work.queue or (is_lower and work.tier is Tier.SYSTEM):
            return usual
        # A terminating pod is judged beside the others, but makes no running pod a borrower.
        counted = self._with_terminating if pod.terminating else uses or self.uses
        balance, short = self._balance(pod, counted), self._short_for(pod)
        if balance.is_guaranteed(short):
            return None
        named = self._quotas.sets.named_on(self._quotas.sets.class_of(pod.node_name))
        contested = work.named.intersection(named, dict(pod.demand.charged))
        if queue in self._tree.misplaced and not named.isdisjoint(dict(pod.demand.charged)):
            return None  # The parent that it has lost may guarantee it.
        if usual and (is_stranded or not work.queue or contested.isdisjoint(short)):
            return usual
        lent, reclaiming = contested.difference(balance.within), self.reclaiming
        if reclaiming is None or not lent or pod.is_never_reclaimed:
            return None
        if reclaiming.ground is Ground.FAIR_SHARE:
            is_fair = not lent.isdisjoint(short) and self._has_more(pod, reclaiming.shares)
            return reclaiming.ground if is_fair else None
        return None if work.guarantor in self._tree.above(queue) else reclaiming.ground

    def order_of(self, queue: str) -> tuple[float, ...]:
        """Ranks another Queue as a source of victims. The highest goes first.

        Work takes from outside an ancestor while that is within its guarantee, and else from the
        nearest relatives. So siblings lend to each other first, and settle among themselves.
        """
        apart, (ours, _) = self._apart(queue), self._tree.branches(self._work.queue, queue)
        distance = self._tree.accounts[self._work.queue].index(ours) + 1
        if self.reclaiming and ours in self.reclaiming.past_guarantee:
            distance = -distance
        shares = [self._share_of(account) for account in reversed(apart)]
        return distance, *shares

    def allows(self, victims: Sequence[Pod], uses: Uses) -> bool:
        """Whether one pod may go now, or a gang whole.

        A gang goes for one member of its minimum that borrows, but not for one that is merely
        without a guarantee.
        """
        first = victims[0]
        if len(victims) == 1 or not self.is_foreign(first) or self._work.tier is Tier.SYSTEM:
            return any(self.ground(pod, uses) for pod in self._cluster.pacer.paced(victims))
        victims, spares = self._minimum_of(victims)
        if spares:
            (uses := uses.copy_for([first])).release(spares)
        if not any(self.ground(pod, uses) for pod in self._cluster.pacer.paced(victims)):
            return False
        balances = [(self._balance(pod, uses), pod) for pod in self._cluster.pacer.paced(victims)]
        return not any(each.within for each, _ in balances) or any(
            each.over and not each.is_guaranteed(self._short_for(pod)) for each, pod in balances
        )

    def would_take_back(self, victims: Sequence[Pod], after: Uses) -> bool:
        """Whether their replacements would be guaranteed work, against which the work has no hold.

        `after` is the use once all the plan's victims have gone.
        """
        accounts = self._quotas.accounts_of(victims[0].namespace)
        if self._work.beside(accounts).tier is not Tier.OTHER:
            return False
        (minimum, _), paced = self._minimum_of(victims), self._cluster.pacer.paced
        if not minimum[0].group:
            minimum = minimum[:1]  # A job's pods come back one by one.
        (after := after.copy_for(minimum[:1])).add(paced(minimum))
        for account in self._apart(accounts[0]):
            balances = [(self._balance_in(account, p, after[account]), p) for p in paced(minimum)]
            if any(each.within for each, _ in balances) and all(
                self._short_for(pod).isdisjoint(each.over) for each, pod in balances
            ):
                return True
        return False

    def is_fair(self, victim: Pod, own_use: Callable[[str], Use], after: Uses) -> bool:
        """Whether the work's side of the tree ends with a share no higher than the victim's."""
        ours, theirs = self._tree.branches(self._work.queue, self._quotas.name_of(victim.namespace))
        share = self._guarantees.share
        return share(ours, own_use(ours)) <= share(theirs, after[theirs])

    def is_foreign(self, pod: Pod) -> bool:
        """Whether the pod is of a Queue other than the work's."""
        return is_of_another_queue(self._work, self._quotas.name_of(pod.namespace))

    def is_own_and_guaranteed(self, pod: Pod) -> bool:
        """Whether it is of the work's Queue, and within a guarantee that the work may lack.

        A relative's pod that would go by priority alone counts too, by their shared guarantees.
        """
        work, queue = self._work, self._quotas.name_of(pod.namespace)
        if not work.queue or pod.terminating:
            return False
        if queue != work.queue:
            shared = set(self._tree.above(queue)).intersection(self._not_guaranteeing)
            is_guaranteed = any(self._holds_its_own(each, pod, self.uses) for each in shared)
            return is_guaranteed and self.ground(pod) is Ground.PRIORITY
        # Protected pods count first, so they have the guarantee even while their Queue borrows.
        return any(
            self._holds_its_own(each, pod, self.uses) or self.is_protected(pod)
            for each in self._not_guaranteeing
        )

    def is_swap(self, placed: Sequence[Pod], victims: Sequence[Pod]) -> bool:
        """Whether the work's pods are as guaranteed as its Queue's victims, in their place."""
        own = [pod for pod in victims if self.is_own_and_guaranteed(pod)]
        (after := self.uses.copy_for([*placed, *own])).release(victims)
        after.add(placed)
        for account in self._not_guaranteeing:
            if all(self._holds_its_own(account, pod, after) for pod in placed):
                return True
            if any(self._holds_its_own(account, pod, self.uses) for pod in own):
                break
        return False

    def is_protected(self, pod: Pod, uses: Uses | None = None) -> bool:
        """Whether the pod has asked for protection, and those that have fit the guarantee."""
        balance = self._protected_balance(pod, uses or self.uses)
        return balance is not None and balance.is_guaranteed(self._short_for(pod))

    @cached_property
    def rivals(self) -> list[str]:
        """Returns the other Queues that use something that the work asks for."""
        work, uses = self._work, self._with_terminating
        return [
            name
            for name in self._tree.queues
            if name != work.queue and any(resource in work.named for _, resource in uses[name])
        ]

    def map(self, measure: Callable[[Pod], float], slots: Indices) -> Vector:
        """Measures one pod of each kind that `ground` tells apart, for all the pods in `slots`."""
        cluster, sets = self._cluster, self._quotas.sets
        table, nodes = cluster.table, sets.layout.classes.ids
        for short in (
            k for each in (self._shortage, *self._at_limits.values()) for k in each.values()
        ):
            nodes = _dense(2 * nodes + short)
        kinds = table.by_eviction_class.ids[slots] * (nodes.max(initial=0) + 1)
        kinds = _dense(kinds + nodes[table.rows[slots]])
        if cluster.policies.may_protect:
            by_policy = self._quotas.is_protected_by_policy
            is_protected = table.by_label_class.map(lambda pod: by_policy(pod.identity), slots)
            kinds = _dense(2 * kinds + (is_protected > 0))
        for resource in cluster.pacer.paced(sets.resources):
            if (
                resource in cluster.requested
                and not (has := table.requests(resource)[slots] > 0).all()
            ):
                kinds = _dense(2 * kinds + has)
        examples = np.zeros(kinds.max(initial=-1) + 1, np.intp)
        examples[kinds] = slots
        measures = map(measure, cluster.pacer.paced(table.pods_in(examples)))
        return np.fromiter(measures, np.float64)[kinds]

    def _minimum_of(self, members: Sequence[Pod]) -> tuple[Sequence[Pod], Sequence[Pod]]:
        """Splits a gang into the smallest members that it needs, and those that could go alone."""
        cluster = self._cluster
        gang = cluster.gangs.by_member.get(members[0].uid)
        if gang is None or len(members) <= (need := gang.need()).size:
            return members, ()
        by_size = sorted(members, key=lambda pod: bulk(pod, cluster))
        needed: dict[str, Pod] = {}
        for is_wanted in (Need.lacks_role_of, Need.wants):
            for pod in cluster.pacer.paced(by_size):
                if pod.uid not in needed and is_wanted(need, pod):
                    needed[pod.uid], need = pod, need.given([pod])
        spares = [pod for pod in members if pod.uid not in needed]
        if needed and gang.can_spare(spares, *STAYING):
            return list(needed.values()), spares
        return members, ()

    @cached_property
    def _not_guaranteeing(self) -> tuple[str, ...]:
        """Returns the work's own account, and the others below the one that guarantees it."""
        work = self._work
        accounts = self._tree.accounts[work.queue]
        return accounts[: accounts.index(work.account) or 1] if work.is_guaranteed else accounts

    def _accounts_apart(self, queue: str) -> list[str]:
        """Returns another Queue's accounts that the work is not in, the narrowest first."""
        return [each for each in self._tree.accounts[queue] if each not in self._work.above]

    def _has_more(self, pod: Pod, shares: Mapping[str, float]) -> bool:
        """Whether the pod's side of the tree has a higher share than the work's, and a later turn.

        So the past can spare a victim, but never makes one.
        """
        ours, theirs = self._tree.branches(self._work.queue, self._quotas.name_of(pod.namespace))
        share, recent = self._share_of(theirs), self._quotas.accounting.recent_share
        if pod.terminating:
            share = self._guarantees.share(theirs, self._with_terminating[theirs])
        return share - shares[ours] > max(recent(ours) - recent(theirs), 0)

    def _balance(self, pod: Pod, uses: Mapping[str, Use]) -> Balance:
        """Returns that of another Queue's pod, under whichever guarantee does most for it."""
        accounts = self._apart(self._quotas.name_of(pod.namespace))
        balances = [self._balance_in(account, pod, uses[account]) for account in accounts]
        if protected := self._protected_balance(pod, uses):
            balances.append(protected)
        if len(balances) == 1:
            return balances[0]
        short = self._short_for(pod)
        if best := next((each for each in balances if each.is_guaranteed(short)), None):
            return best
        within = {resource for each in balances for resource in each.within}
        over = {resource for each in balances for resource in each.over}
        return Balance(sorted(within), sorted(over - within))

    def _protected_balance(self, pod: Pod, uses: Mapping[str, Use]) -> Balance | None:
        """Protected pods count toward their Queue's written guarantee before all others."""
        quotas = self._quotas
        if pod.terminating or not quotas.is_protected(pod):
            return None
        queue, where = quotas.name_of(pod.namespace), quotas.sets.class_of(pod.node_name)
        use = uses.get(_protected(queue), {})
        return quotas.guarantees.balance(queue, where, pod.demand.charged, use, is_counted=True)

    def _balance_in(self, account: str, pod: Pod, use: Use) -> Balance:
        where = self._quotas.sets.class_of(pod.node_name)
        return self._guarantees.balance(account, where, pod.demand.charged, use, is_counted=True)

    def _holds_its_own(self, account: str, pod: Pod, uses: Uses) -> bool:
        return self._balance_in(account, pod, uses[account]).holds_its_own

    def _short_for(self, pod: Pod) -> frozenset[str]:
        queue = self._quotas.name_of(pod.namespace) if self._at_limits else ""
        return self._short_in(pod.node_name, queue)

    def _short_on(self, node: str, queue: str) -> frozenset[str]:
        limited = filter(None, map(self._at_limits.get, self._tree.above(queue)))
        return short_on(node, joined([self._shortage, *limited]), self._cluster)


def _dense(numbers: Indices) -> Indices:
    """Renumbers from 0 without gaps, so that equal numbers stay equal."""
    if numbers.max(initial=0) > _MAX_COUNTED:
        return np.unique(numbers, return_inverse=True)[1]
    is_used = np.bincount(numbers) > 0
    dense: Indices = numbers if is_used.all() else (np.cumsum(is_used) - 1)[numbers]
    return dense
