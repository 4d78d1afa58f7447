"""Which running pods some work may displace, where there are Queues, and on what ground."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum, auto
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from berth.cluster.gangs import STAYING, Need
from berth.cluster.indexes.rows import Indices, Vector
from berth.cluster.quota.guarantees import Balance, Guarantees, Use
from berth.cluster.quota.ledger import Gone, Quotas
from berth.cluster.quota.node_sets import QuotaKey
from berth.cluster.state import Cluster
from berth.model.pod import Pod
from berth.planner.arbiter.entitlement import Entitlement, Tier, is_of_another_queue
from berth.planner.arbiter.shortage import Shortage, short_on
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
    share: float = 0.0
    """That of its Queue, before the work starts."""


class Uses(dict[str, Counter[QuotaKey]]):
    """Each Queue's use once some of its pods are gone."""

    def __init__(self, uses: Mapping[str, Use], gone: Gone, quotas: Quotas) -> None:
        super().__init__({name: Counter(use) for name, use in uses.items()})
        self._gone = Counter(gone)
        self._quotas = quotas

    def copy(self) -> "Uses":
        return Uses(self, self._gone, self._quotas)

    def copy_for(self, pods: Iterable[Pod]) -> "Uses":
        names = {self._quotas.name_of(pod.namespace) for pod in pods} & self.keys()
        return Uses({name: self[name] for name in names}, self._gone, self._quotas)

    def release(self, pods: Iterable[Pod]) -> None:
        quotas = self._quotas
        for pod in pods:
            use = self.get(quotas.name_of(pod.namespace))
            if use is not None and not pod.terminating:
                quotas.charge(use, pod.node_name, quotas.freed_by(pod, self._gone), -1)


class VictimRules:
    """Judges by the Queues' use as it was when it was made, without the pods that are leaving."""

    def __init__(
        self, cluster: Cluster, work: Entitlement, shortage: Shortage, reclaiming: Reclaiming | None
    ) -> None:
        self._cluster, self._work, self._shortage, self.reclaiming = (
            cluster,
            work,
            shortage,
            reclaiming,
        )
        self._quotas = quotas = cluster.quotas
        self._guarantees = reclaiming.guarantees if reclaiming else quotas.guarantees
        names = cluster.pacer.paced(quotas.by_name)
        self.uses = Uses({name: quotas.staying(name) for name in names}, Counter(), quotas)
        self.uses.release(
            cluster.pacer.paced(filter(None, map(cluster.pods.get, cluster.evicting)))
        )
        self._with_terminating = {name: dict(quotas.bound(name)) for name in quotas.by_name}
        self._short_on = cache(lambda node: short_on(node, shortage, cluster))
        self.share_of = cache(lambda queue: self._share(queue, self.uses[queue]))

    def ground(self, pod: Pod, uses: Uses | None = None) -> Ground | None:
        """Returns the ground on which the pod alone may go, if there is one."""
        work, queue = self._work, self._quotas.name_of(pod.namespace)
        is_stranded = pod.group in self._cluster.gangs.stranded
        is_lower = pod.priority < work.priority
        usual = Ground.STRANDED if is_stranded else Ground.PRIORITY if is_lower else None
        if not queue or queue == work.queue or (is_lower and work.tier is Tier.SYSTEM):
            return usual
        # A terminating pod is judged beside the others, but makes no running pod a borrower.
        use = self._with_terminating[queue] if pod.terminating else (uses or self.uses)[queue]
        balance, short = self._balance(pod, use), self._short_on(pod.node_name)
        if balance.is_guaranteed(short):
            return None
        named = self._quotas.sets.named_on(self._quotas.sets.class_of(pod.node_name))
        contested = work.named.intersection(named, dict(pod.demand.charged))
        if usual and (is_stranded or not work.queue or contested.isdisjoint(short)):
            return usual
        lent, reclaiming = contested.difference(balance.within), self.reclaiming
        if reclaiming is None or not lent or pod.is_never_reclaimed:
            return None
        if reclaiming.ground is Ground.FAIR_SHARE:
            share = self._share(queue, use) if pod.terminating else self.share_of(queue)
            return (
                reclaiming.ground
                if not lent.isdisjoint(short) and share > reclaiming.share
                else None
            )
        return reclaiming.ground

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
        use = uses[self._quotas.name_of(first.namespace)]
        balances = [(self._balance(pod, use), pod) for pod in self._cluster.pacer.paced(victims)]
        return not any(each.within for each, _ in balances) or any(
            each.over and not each.is_guaranteed(self._short_on(pod.node_name))
            for each, pod in balances
        )

    def would_take_back(self, victims: Sequence[Pod], after: Uses) -> bool:
        """Whether their replacements would be guaranteed work, against which the work has no hold.

        `after` is the use once all the plan's victims have gone.
        """
        if self._work.tier is not Tier.OTHER:
            return False
        quotas, (minimum, _) = self._quotas, self._minimum_of(victims)
        if not minimum[0].group:
            minimum = minimum[:1]  # A job's pods come back one by one.
        use = dict(after[quotas.name_of(minimum[0].namespace)])
        for pod in self._cluster.pacer.paced(minimum):
            quotas.charge(use, pod.node_name, pod.demand.charged, +1)
        balances = [(self._balance(pod, use), pod) for pod in self._cluster.pacer.paced(minimum)]
        return any(each.within for each, _ in balances) and all(
            self._short_on(pod.node_name).isdisjoint(each.over) for each, pod in balances
        )

    def is_fair(self, own_use: Use, after: Uses) -> bool:
        """Whether the work's Queue ends with a share that is no higher than any victim's."""
        own = self._share(self._work.queue, own_use)
        return all(own <= self._share(name, use) for name, use in after.items())

    def is_foreign(self, pod: Pod) -> bool:
        """Whether the pod is of a Queue other than the work's."""
        return is_of_another_queue(self._work, self._quotas.name_of(pod.namespace))

    def is_own_and_guaranteed(self, pod: Pod) -> bool:
        queue = self._work.queue
        if not queue or pod.terminating or self._quotas.name_of(pod.namespace) != queue:
            return False
        return self._balance(pod, self.uses[queue]).holds_its_own

    def is_swap(self, placed: Sequence[Pod], victims: Sequence[Pod]) -> bool:
        """Whether the work's pods are within the guarantee once its Queue's victims have gone."""
        quotas, queue = self._quotas, self._work.queue
        (after := self.uses.copy_for(placed)).release(victims)
        for pod in placed:
            quotas.charge(after[queue], pod.node_name, pod.demand.charged, +1)
        return all(self._balance(pod, after[queue]).holds_its_own for pod in placed)

    @cached_property
    def rivals(self) -> list[str]:
        """Returns the other Queues that use something that the work asks for."""
        work = self._work
        return [
            name
            for name, use in self._with_terminating.items()
            if name != work.queue and any(resource in work.named for _, resource in use)
        ]

    def map(self, measure: Callable[[Pod], float], slots: Indices) -> Vector:
        """Measures one pod of each kind that `ground` tells apart, for all the pods in `slots`."""
        cluster, sets = self._cluster, self._quotas.sets
        table, nodes = cluster.table, sets.layout.classes.ids
        for short in self._shortage.values():
            nodes = _dense(2 * nodes + short)
        kinds = table.by_eviction_class.ids[slots] * (nodes.max(initial=0) + 1)
        kinds = _dense(kinds + nodes[table.rows[slots]])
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

    def _balance(self, pod: Pod, use: Use) -> Balance:
        quotas = self._quotas
        queue, where = quotas.name_of(pod.namespace), quotas.sets.class_of(pod.node_name)
        return self._guarantees.balance(queue, where, pod.demand.charged, use, is_counted=True)

    def _share(self, queue: str, use: Use) -> float:
        return self._guarantees.share(self._quotas.by_name[queue], use)


def _dense(numbers: Indices) -> Indices:
    """Renumbers from 0 without gaps, so that equal numbers stay equal."""
    if numbers.max(initial=0) > _MAX_COUNTED:
        return np.unique(numbers, return_inverse=True)[1]
    is_used = np.bincount(numbers) > 0
    dense: Indices = numbers if is_used.all() else (np.cumsum(is_used) - 1)[numbers]
    return dense
