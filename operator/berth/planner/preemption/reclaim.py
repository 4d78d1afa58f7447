"""Chooses victims where there are Queues: among borrowers, stranded gangs and lower priorities."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

from berth.cluster.indexes.rows import Indices, Mask, Vector
from berth.cluster.quota.guarantees import Use
from berth.cluster.state import Cluster
from berth.model.pod import Pod
from berth.model.quantity import seconds_of
from berth.planner.arbiter.victim_rules import RECLAIM, Ground, VictimRules
from berth.planner.pod_set import bulk
from berth.planner.preemption.patience import LONG_GRACE_SECONDS, USUAL_GRACE_SECONDS, PatienceClock
from berth.planner.preemption.victim_policy import FREE, UNTOUCHABLE, LowerPriority
from berth.planner.unit import SchedulingUnit

# Wider than all priorities, so that a higher share goes first whatever its pods' priorities.
_PER_SHARE = -(2.0**33)


class ReclaimTerms(NamedTuple):
    """What a unit's choice of victims depends on, where there are Queues."""

    rules: VictimRules
    clock: PatienceClock
    use_after: Callable[[str, str], Use]
    """Given a node and one of the unit's accounts, gives the use once it has started there."""
    spares_own_guarantee: bool = False
    spares_protected: bool = False


class Reclaim(LowerPriority):
    """Counts the victims that it has taken as gone from their Queues."""

    def __init__(
        self,
        cluster: Cluster,
        unit: SchedulingUnit,
        terms: ReclaimTerms,
        *,
        refused: Collection[str] = (),
        is_lenient: bool = False,
    ) -> None:
        super().__init__(cluster, unit, terms.clock.now, refused=refused, is_lenient=is_lenient)
        self._queue, self._quotas = unit.entitlement.queue, cluster.quotas
        self._terms, self._clock = terms, terms.clock
        self.rules = rules = terms.rules
        self._uses = rules.uses.copy()
        self._grounds: dict[str, Ground | None] = {}
        self.next_of_age = math.inf
        """When the first of the pods that were too young to go is old enough."""
        self.has_passed_over = False
        """Whether it would not wait for a lingering pod that it cannot hurry."""

    @property
    def is_for_a_fair_share(self) -> bool:
        """A shrunk guarantee is one too: its victims may come back by their written ones."""
        if (reclaiming := self.rules.reclaiming) is None:
            return False
        is_shrunk = reclaiming.guarantees is not self._quotas.guarantees
        return is_shrunk or reclaiming.ground is Ground.FAIR_SHARE

    def reclaims(self, pod: Pod) -> bool:
        """Whether the pod would go as a borrower, or along with one in its gang."""
        if self.rules.reclaiming is None or not self.rules.is_foreign(pod):
            return False
        ground = self._ground(pod)
        return ground in RECLAIM or (pod.group is not None and not self._is_stranded(pod))

    def reclaimed_by(self, victim: Pod) -> str:
        return self._queue if self.reclaims(victim) else ""

    def keeps_budgets_of(self, victim: Pod) -> bool:
        allowed = self.disruptions_allowed
        if victim.terminating or not self.reclaims(victim):
            return not victim.terminating and super().keeps_budgets_of(victim)
        is_protected = self._clock.is_patient and allowed.is_covered(victim)
        return is_protected or allowed.is_strict_by_policy(victim)

    def grace_of(self, victim: Pod) -> int | None:
        most = max(math.ceil(self._clock.deadline - self._clock.now), USUAL_GRACE_SECONDS)
        if victim.terminating:
            return USUAL_GRACE_SECONDS
        return most if victim.grace > most and self.reclaims(victim) else None

    def is_too_young(self, pod: Pod) -> bool:
        queue = self._quotas.of(pod.namespace)
        if queue is None or not queue.min_run or pod.terminating or not self.reclaims(pod):
            return False
        gang, now = self._gang_of(pod), self._clock.now
        # A pod whose Binding the watch has not shown yet has only just arrived.
        arrived = seconds_of(pod.arrived) if pod.arrived > "0" else now
        # Pods that came after the reclaim was first put off cannot put it off again.
        started = min((gang and gang.run.started) or arrived, arrived, self._clock.since)
        if (of_age := started + queue.min_run) > now:
            self.next_of_age = min(self.next_of_age, of_age)
        return of_age > now

    def level(self, pod: Pod) -> float:
        level = super().level(pod)
        if level in (FREE, UNTOUCHABLE) or self._is_lenient or not self.is_too_young(pod):
            return level
        return UNTOUCHABLE

    def for_each(self, measure: Callable[[Pod], float], slots: Indices) -> Vector:
        return self.rules.map(measure, slots)

    def slow(self, slots: Indices) -> Mask | None:
        if self.rules.reclaiming is None:
            return None
        slow = self.cluster.table.by_eviction_class.map(self._is_slow, slots) > 0
        return slow if slow.any() else None

    def orders(self, pods: list[Pod], size: Callable[[Pod], float]) -> Iterator[list[Pod]]:
        """Also spares first, in each order, the pods that would go after their Queue's excess."""
        for order in super().orders(pods, size):
            yield order
            uses, kept = self._uses.copy_for(pods), set()
            for pod in filter(self._is_taken_from_another_queue, reversed(order)):
                if self.rules.ground(pod, uses):
                    uses.release([pod])
                else:
                    kept.add(pod.uid)
            if kept:
                yield sorted(order, key=lambda pod: pod.uid not in kept)

    def take(self, victims: Sequence[Pod]) -> None:
        super().take(victims)
        self._uses.release(filter(self._is_taken_from_another_queue, victims))

    def take_back(self) -> None:
        super().take_back()
        self._uses = self.rules.uses.copy()

    def _usual_level(self, pod: Pod) -> float:
        if pod.deletion_due:
            return self._level_while_terminating(pod)
        if not self._can_be_removed(pod) or self._ground(pod) is None:
            return UNTOUCHABLE
        if self._terms.spares_own_guarantee and self.rules.is_own_and_guaranteed(pod):
            return UNTOUCHABLE
        is_own = self._quotas.name_of(pod.namespace) == self._queue != ""
        if self._terms.spares_protected and is_own and self.rules.is_protected(pod):
            return UNTOUCHABLE
        return self._importance(pod)

    def _level_while_terminating(self, pod: Pod) -> float:
        is_foreign = bool(self._queue) and self.rules.is_foreign(pod)
        if not self._clock.lingers(pod):
            return FREE if is_foreign and not self._is_stuck(pod) else super()._usual_level(pod)
        if is_foreign and (ground := self._ground(pod)) is not Ground.PRIORITY:
            return self._importance(pod) if ground in RECLAIM else UNTOUCHABLE
        level, reclaiming = super()._usual_level(pod), self.rules.reclaiming
        if level == FREE and reclaiming and reclaiming.ground is Ground.GUARANTEE:
            self.has_passed_over = True
            return UNTOUCHABLE
        return level

    def _importance(self, pod: Pod) -> float:
        if not self.reclaims(pod):
            return super()._importance(pod)
        if self._quotas.is_protected(pod):  # Its Queue has more of these than it is guaranteed.
            return _PER_SHARE / 2 + pod.priority
        return self._levels.get(self._quotas.name_of(pod.namespace), _PER_SHARE) + pod.priority

    @cached_property
    def _levels(self) -> dict[str, float]:
        shares = {name: self.rules.order_of(name) for name in self.rules.rivals}
        steps = {share: at for at, share in enumerate(sorted(set(shares.values())), start=1)}
        return {name: steps[share] * _PER_SHARE for name, share in shares.items()}

    def _is_slow(self, pod: Pod) -> bool:
        if self.rules.reclaiming is None or not self._clock.is_patient:
            return False
        return self._clock.lingers(pod) if pod.deletion_due else pod.grace > LONG_GRACE_SECONDS

    def _keeps_budgets_for_now(self, pod: Pod) -> bool:
        return self._is_stranded(pod) or (self._clock.is_patient and self.reclaims(pod))

    def _allowed(self, victim_sets: list[list[Pod]]) -> list[list[Pod]] | None:
        theirs = [each for each in victim_sets if each and self.rules.is_foreign(each[0])]
        others = [each for each in victim_sets if each and not self.rules.is_foreign(each[0])]
        if super()._allowed(others) is None:
            return None
        # A member that is never reclaimed stays, and does not shield the rest of its gang.
        theirs = list(map(self._without_exempt, theirs))
        # The largest goes last, which keeps its Queue above the guarantee for longest.
        if len(theirs) > 1:
            theirs.sort(key=lambda pods: sum(bulk(pod, self.cluster) for pod in pods))
        if not all(theirs):
            return None
        uses = self._uses.copy_for(each[0] for each in theirs)
        for victim_set in self.cluster.pacer.paced(theirs):
            is_allowed = self._may_go_together(victim_set)
            if not is_allowed or not self.rules.allows(victim_set, uses):
                return None
            uses.release(victim_set)
        running = (each for each in self.cluster.pacer.paced(theirs) if not each[0].terminating)
        if any(self.rules.would_take_back(each, uses) for each in running):
            return None
        fair = [p for each in theirs for p in each if self._ground(p) is Ground.FAIR_SHARE]
        nodes = {self._quotas.sets.class_of(pod.node_name): pod.node_name for pod in fair}.values()
        is_fair = all(
            self.rules.is_fair(pod, partial(self._terms.use_after, node), uses)
            for pod in {pod.namespace: pod for pod in fair}.values()
            for node in nodes
        )
        return [*others, *theirs] if is_fair else None

    def _may_go_together(self, pods: list[Pod]) -> bool:
        """A borrower's gang goes whatever its members' priorities, and wherever they are."""
        if any(pod.uid in self._kept or not self._can_be_removed(pod) for pod in pods):
            return False
        if not self._is_lenient and any(map(self.is_too_young, pods)):
            return False
        if any(self._ground(pod) in RECLAIM for pod in pods):
            return True
        return all(pod.priority < self._priority or self._is_stranded(pod) for pod in pods)

    def _without_exempt(self, pods: list[Pod]) -> list[Pod]:
        """A gang that is protected throughout, but past the guarantee, still goes whole."""
        is_mixed = not all(map(self._quotas.is_protected, pods))

        def is_exempt(pod: Pod) -> bool:
            is_kept = pod.is_never_reclaimed or (is_mixed and self.rules.is_protected(pod))
            return is_kept and self._ground(pod) is None and self.reclaims(pod)

        return [pod for pod in pods if not is_exempt(pod)]

    def _ground(self, pod: Pod) -> Ground | None:
        if pod.uid not in self._grounds:
            self._grounds[pod.uid] = self.rules.ground(pod)
        return self._grounds[pod.uid]

    def _is_taken_from_another_queue(self, pod: Pod) -> bool:
        return self.rules.is_foreign(pod) and not self.cluster.is_leaving(pod)
