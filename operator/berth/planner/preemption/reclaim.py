"""Lets the pods of Queues that borrow go, beside those of lower priority."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np

from berth.cluster.indexes.rows import Indices, Mask, Vector
from berth.cluster.quota.guarantees import NodeClass, Pair, Use
from berth.cluster.quota.ledger import Gone, Quotas
from berth.cluster.state import Cluster
from berth.model.pod import Lifetime, Pod
from berth.model.quantity import seconds_of
from berth.model.queue import Queue
from berth.planner.gangs.capacity import bulk
from berth.planner.preemption.victim_policy import FREE, UNTOUCHABLE, LowerPriority, Victims
from berth.planner.unit import SchedulingUnit

# Wider than all priorities, so that a higher share goes first whatever its pods' priorities.
_PER_SHARE = -(2.0**33)


def may_reclaim(unit: SchedulingUnit) -> bool:
    mode = unit.queue.reclaim if unit.queue else "Never"
    return mode == "FairShare" or (mode == "Guarantee" and bool(unit.guaranteed_on))


class _Uses(dict[str, Counter[Pair]]):
    """Each Queue's use once some of its pods are gone."""

    def __init__(self, uses: Mapping[str, Use], gone: Gone) -> None:
        super().__init__({name: Counter(use) for name, use in uses.items()})
        self._gone = Counter(gone)

    def copy_of(self, names: Iterable[str]) -> "_Uses":
        return _Uses({name: self[name] for name in names}, self._gone)

    def release(self, pods: Iterable[Pod], quotas: Quotas) -> None:
        for pod in pods:
            use, where = self[quotas.name_of(pod.namespace)], quotas.class_of(pod.node_name)
            quotas.charge(use, where, quotas.freed_by(pod, self._gone), -1)


class Reclaim(LowerPriority):
    """Judges by the Queues' use as it was when it was made, less the victims taken since."""

    def __init__(
        self,
        cluster: Cluster,
        unit: SchedulingUnit,
        now: float,
        *,
        refused: Collection[str] = (),
        keeps_strict_budgets: bool = True,
    ) -> None:
        super().__init__(
            cluster, unit, now, refused=refused, keeps_strict_budgets=keeps_strict_budgets
        )
        assert unit.queue is not None
        self._unit, self._queue, self._now = unit, unit.queue, now
        self._quotas = quotas = cluster.quotas
        self._guarantees = guarantees = quotas.guarantees
        self._before = _lasting_use(cluster)
        self._use = self._before.copy_of(self._before)
        shares = {k: guarantees.share(quotas.by_name[k], use) for k, use in self._before.items()}
        floor = 0.0 if unit.guaranteed_on else guarantees.share(unit.queue, unit.queue_use)
        borrowers = {
            k: share for k, share in shares.items() if share > floor and k != unit.queue.name
        }
        steps = {share: at for at, share in enumerate(sorted(set(borrowers.values())), start=1)}
        self._levels = {name: steps[share] * _PER_SHARE for name, share in borrowers.items()}
        self.next_of_age = math.inf
        """When the first of the pods that were too young to go is old enough."""

    @property
    def has_borrowers(self) -> bool:
        return bool(self._levels)

    def reclaims(self, pod: Pod) -> bool:
        return self._quotas.name_of(pod.namespace) in self._levels

    def reclaimed_by(self, victim: Pod) -> str:
        return self._queue.name if self.reclaims(victim) else ""

    def _usual_level(self, pod: Pod) -> float:
        level = self._levels.get(self._quotas.name_of(pod.namespace))
        if level is None or pod.deletion_due or pod.lifetime is Lifetime.STATIC:
            return super()._usual_level(pod)
        return level + pod.priority

    def level(self, pod: Pod) -> float:
        level = super().level(pod)
        if level in (FREE, UNTOUCHABLE) or not self.reclaims(pod):
            return level
        is_open = self._is_lent(pod, self._before) and not self._is_too_young(pod)
        return level if is_open else UNTOUCHABLE

    def touchable(self) -> tuple[Indices, Vector]:
        """Leaves out at once the pods that `level` would, apart from those that are too young."""
        slots, levels = super().touchable()
        table, classes = self.cluster.table, self._guarantees.classes
        number_of = {name: at for at, name in enumerate(self._levels)}
        queues = table.by_eviction_class.map(
            lambda pod: number_of.get(self._quotas.name_of(pod.namespace), -1), slots
        ).astype(np.intp)
        theirs = (queues >= 0) & (levels != FREE)
        cells = queues[theirs] * len(classes.id_of) + classes.ids[table.rows[slots[theirs]]]
        allowed = ~theirs
        allowed[theirs] = self._lent(slots[theirs], cells)
        return slots[allowed], levels[allowed]

    def orders(self, pods: list[Pod], size: Callable[[Pod], float]) -> Iterator[list[Pod]]:
        """Also spares first, in each order, the pods that would go after their Queue's excess."""
        for order in super().orders(pods, size):
            yield order
            use, kept = self._copy_of_use(pods), set()
            for pod in filter(self._is_taken_from_a_borrower, reversed(order)):
                if self._is_lent(pod, use):
                    use.release([pod], self._quotas)
                else:
                    kept.add(pod.uid)
            if kept:
                yield sorted(order, key=lambda pod: pod.uid not in kept)

    def take(self, victims: Sequence[Pod]) -> None:
        super().take(victims)
        self._use.release(filter(self._is_taken_from_a_borrower, victims), self._quotas)

    def take_back(self) -> None:
        super().take_back()
        self._use = self._before.copy_of(self._before)

    def _importance(self, pod: Pod) -> float:
        return self._levels.get(self._quotas.name_of(pod.namespace), 0) + pod.priority

    def _may_go_along(self, pod: Pod) -> bool:
        """A gang goes whole for one member that borrows, wherever the others are."""
        return super().level(pod) != UNTOUCHABLE and not (
            self.reclaims(pod) and self._is_too_young(pod)
        )

    def _weigh(self, victim_sets: list[list[Pod]]) -> Victims | None:
        weighed = super()._weigh(victim_sets)
        theirs = [each for each in victim_sets if each and self.reclaims(each[0])]
        if weighed is None or not theirs:
            return weighed
        # The largest goes last, which keeps its Queue above the guarantee for longest.
        theirs.sort(key=lambda pods: sum(bulk(pod, self.cluster) for pod in pods))
        use = self._copy_of_use([each[0] for each in theirs])
        for victim_set in self.cluster.pacer.paced(theirs):
            if not any(self._is_lent(pod, use) for pod in victim_set):
                return None
            use.release(victim_set, self._quotas)
        return weighed if self._unit.guaranteed_on or self._is_fair(theirs, use) else None

    def _is_fair(self, victim_sets: list[list[Pod]], after: dict[str, Counter[Pair]]) -> bool:
        """Whether the unit's Queue ends with a share that is no higher than any victim's."""
        quotas, share = self._quotas, self._guarantees.share
        lowest = min(share(quotas.by_name[name], use) for name, use in after.items())
        for where in {quotas.class_of(pod.node_name) for each in victim_sets for pod in each}:
            own = dict(self._unit.queue_use)
            quotas.charge(own, where, self._unit.requests, +1)
            if share(self._queue, own) > lowest:
                return False
        return True

    def _is_taken_from_a_borrower(self, pod: Pod) -> bool:
        return self.reclaims(pod) and self.level(pod) != FREE

    def _is_lent(self, pod: Pod, use: dict[str, Counter[Pair]]) -> bool:
        queue, where = self._quotas.name_of(pod.namespace), self._quotas.class_of(pod.node_name)
        requests, guarantees = pod.demand.charged, self._guarantees
        return self._is_open(queue, where, use[queue]) and not guarantees.is_within(
            queue, where, requests, use[queue], is_counted=True
        )

    def _is_open(self, queue: str, where: NodeClass, use: Counter[Pair]) -> bool:
        is_entitled = not self._unit.guaranteed_on or where in self._unit.guaranteed_on
        return is_entitled and self._guarantees.borrows_on(queue, where, use)

    def _lent(self, slots: Indices, cells: Indices) -> Mask:
        """Does what `_is_lent` does for many pods. A cell numbers a Queue and a class of node."""
        id_of, names = self._guarantees.classes.id_of, list(self._levels)
        wheres, size = list(id_of), len(names) * len(id_of)
        is_open = np.zeros(size, np.bool_)
        verdicts: dict[str, Indices] = {}
        for cell in self.cluster.pacer.paced(np.flatnonzero(np.bincount(cells)).tolist()):
            queue, where = names[cell // len(wheres)], wheres[cell % len(wheres)]
            if where is not None and self._is_open(queue, where, use := self._before[queue]):
                is_open[cell] = True
                for resource, is_over in self._guarantees.exceeded(queue, where, use).items():
                    verdicts.setdefault(resource, np.zeros(size, np.intp))[cell] = 1 + is_over
        # A pod is within the guarantee if it asks for some of it, and for nothing that is over.
        worst = np.zeros(len(slots), np.intp)
        for resource, verdict in verdicts.items():
            worst = np.maximum(
                worst, verdict[cells] * (self.cluster.table.requests(resource)[slots] > 0)
            )
        lent: Mask = is_open[cells] & (worst != 1)
        return lent

    def _is_too_young(self, pod: Pod) -> bool:
        queue: Queue | None = self._quotas.of(pod.namespace)
        if queue is None or not queue.min_run:
            return False
        # A pod whose Binding the watch has not shown yet has only just arrived.
        of_age = (seconds_of(pod.arrived) if pod.arrived > "0" else self._now) + queue.min_run
        if of_age > self._now:
            self.next_of_age = min(self.next_of_age, of_age)
        return of_age > self._now

    def _copy_of_use(self, pods: Sequence[Pod]) -> _Uses:
        names = {self._quotas.name_of(pod.namespace) for pod in pods} & self._levels.keys()
        return self._use.copy_of(names)


def _lasting_use(cluster: Cluster) -> _Uses:
    """Returns what each Queue's pods take that are neither leaving nor about to be evicted."""
    quotas = cluster.quotas
    uses = _Uses({name: quotas.bound[name] for name in quotas.by_name}, Counter())
    for name, each in uses.items():
        each.subtract(quotas.terminating[name])
    evicting = cluster.pacer.paced(filter(None, map(cluster.pods.get, cluster.evicting)))
    uses.release((p for p in evicting if not p.terminating and quotas.of(p.namespace)), quotas)
    return uses
