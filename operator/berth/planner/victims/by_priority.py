"""The terms of preemption: lower priorities only, budgets if possible, and gangs whole."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence

from berth.cluster.arrays import Indices, Mask, Vector
from berth.cluster.gang import STAYING, Gang
from berth.cluster.state import Cluster
from berth.model.instants import seconds_of, timestamp_of
from berth.model.pod import Pod
from berth.model.tenure import Tenure
from berth.planner.claim import Claim
from berth.planner.victims.allowances import Allowances
from berth.planner.victims.terms import FREE, UNTOUCHABLE, Terms, Toll

# A pod that is still there so long after its grace period is stuck. Other victims are sought.
_STUCK_SECONDS = 300
_NOT_STARTED = "~"  # sorts after every timestamp


class ByPriority(Terms):
    def __init__(
        self,
        cluster: Cluster,
        claim: Claim,
        now: float,
        *,
        refused: Collection[str] = (),
        keeps_strict_budgets: bool = True,
    ) -> None:
        super().__init__(cluster, free=cluster.doomed, kept=refused)
        self._priority = claim.priority
        self._own_group = claim.lead.group
        self._stuck_before = timestamp_of(now - _STUCK_SECONDS)
        self._keeps_strict_budgets = keeps_strict_budgets
        leads = [claim.lead, *claim.members] if cluster.policies.by_name else []
        strict = any(cluster.policies.treatment(pod.identity).strict_budgets for pod in leads)
        self.allowances = Allowances(cluster, strict=strict)
        self._taken: dict[Gang, dict[str, Pod]] = {}

    def _usual_level(self, pod: Pod) -> float:
        if pod.priority >= self._priority:
            return UNTOUCHABLE
        if pod.deletion_due:
            return FREE if pod.deletion_due > self._stuck_before else UNTOUCHABLE
        # Deleting a static pod's mirror frees nothing.
        if pod.tenure is Tenure.STATIC or (pod.group and pod.group == self._own_group):
            return UNTOUCHABLE
        return pod.priority

    def touchable(self) -> tuple[Indices, Vector]:
        slots, levels = super().touchable()
        cluster, allowances = self.cluster, self.allowances
        if self._keeps_strict_budgets and cluster.budgets.by_name and cluster.policies.by_name:
            barred = cluster.table.by_looks.map(
                lambda pod: allowances.is_strict(pod) and allowances.is_protected(pod), slots
            )
            allowed = (barred == 0) | (levels == FREE)
            return slots[allowed], levels[allowed]
        return slots, levels

    def violating(self, slots: Indices) -> Mask | None:
        if not self.cluster.budgets.by_name:
            return None
        return self.cluster.table.by_looks.map(self.allowances.is_protected, slots) > 0

    def unit_sizes(self, slots: Indices) -> Vector | None:
        def size(pod: Pod) -> int:
            gang = self.cluster.gangs.by_ref.get(pod.group) if pod.group else None
            has_no_spare = gang and gang.group and gang.need(*STAYING).members >= 0
            return max(gang.count(*STAYING), 1) if gang and has_no_spare else 1

        if not self.cluster.gangs.by_member:
            return None
        return self.cluster.table.by_standing.map(size, slots)

    def orders(self, pods: list[Pod], size: Callable[[Pod], float]) -> Iterator[list[Pod]]:
        """kube-scheduler's own order is among them, so the result is never worse than its."""
        by_age = sorted(pods, key=lambda pod: (-pod.priority, pod.started or _NOT_STARTED))
        staying = [pod for pod in by_age if self.level(pod) != FREE]
        violators = {pod.uid for pod, _ in self.allowances.violations(staying)}
        usual = sorted(by_age, key=lambda pod: pod.uid not in violators)
        yield usual
        yield sorted(usual, key=lambda p: (p.uid not in violators, -p.priority, -p.qos))
        by_size = sorted(
            usual, key=lambda p: (p.uid not in violators, -p.priority, size(p), -p.qos)
        )
        yield by_size
        if any(pod.group for pod in pods):
            needed = {pod.uid for pod in staying if len(self._units([pod])[0]) > 1}
            yield sorted(by_size, key=lambda pod: pod.uid not in needed)
            yield sorted(by_size, key=lambda pod: pod.group is None)

    def toll(self, chosen: Sequence[Pod]) -> Toll | None:
        units = self._units([pod for pod in chosen if self.level(pod) != FREE])
        victims = [pod for unit in units for pod in unit]
        if any(self.level(pod) == UNTOUCHABLE for pod in victims):
            return None
        violators = [pod for pod, _ in self.allowances.violations(self.strict_first(victims))]
        if self._keeps_strict_budgets and any(map(self.allowances.is_strict, violators)):
            return None
        return Toll(self._cost(victims, len(violators)), units)

    def take(self, victims: Sequence[Pod]) -> None:
        self.allowances.take(victims)
        for pod in victims:
            if gang := self._gang_of(pod):
                self._taken.setdefault(gang, {})[pod.uid] = pod

    def take_back(self) -> None:
        self.allowances.take_back()
        self._taken.clear()

    def strict_first(self, victims: Sequence[Pod]) -> Sequence[Pod]:
        """They get what a budget allows, since for them there is no other way."""
        if not self.cluster.policies.by_name:
            return victims
        return sorted(victims, key=lambda pod: not self.allowances.is_strict(pod))

    def _units(self, victims: Sequence[Pod]) -> list[list[Pod]]:
        units: list[list[Pod]] = []
        members: dict[Gang, list[Pod]] = {}
        for pod in victims:
            if gang := self._gang_of(pod):
                members.setdefault(gang, []).append(pod)
            else:
                units.append([pod])
        for gang, pods in members.items():
            taken = self._taken.get(gang, {})
            if gang.need(*STAYING).without([*pods, *taken.values()]).is_met:
                units += ([pod] for pod in pods)
            else:
                units.append([pod for pod in gang.at(*STAYING) if pod.uid not in taken])
        return units

    def _gang_of(self, pod: Pod) -> Gang | None:
        gang = self.cluster.gangs.by_member.get(pod.uid)
        return gang if gang and gang.group and not gang.group.problem else None

    def _tie(self, victims: Sequence[Pod]) -> float:
        """The later the most important victims started, the less work is lost."""
        first = min(victims, key=lambda pod: (-pod.priority, pod.started or _NOT_STARTED))
        return -seconds_of(first.started) if first.started else -math.inf
