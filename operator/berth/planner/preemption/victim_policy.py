"""Which pods may be counted on to leave, and what that costs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from berth.cluster.gangs import STAYING, Gang, Need
from berth.cluster.indexes.rows import Indices, Mask, Vector
from berth.cluster.state import Cluster
from berth.model.gangs.pod_group import Disruption
from berth.model.pdb import Budget
from berth.model.pod import Lifetime, Pod
from berth.model.quantity import seconds_of, timestamp_of
from berth.planner.holds import STUCK_SECONDS
from berth.planner.preemption.jobs import Jobs
from berth.planner.preemption.pdb import DisruptionsAllowed
from berth.planner.unit import SchedulingUnit

FREE = -math.inf
UNTOUCHABLE = math.inf
STRANDED = -(2.0**48)
"""Below every other level, since a gang that lacks its minimum does no work."""

_MAX_WEIGHED = 64
_NOT_STARTED = "~"  # sorts after every timestamp


class Cost(NamedTuple):
    """The harm that a set of victims stands for. Costs are compared field by field."""

    violations: float = 0
    is_slow: float = 0
    """Whether a long grace period would put a reclaim off."""
    highest: float = FREE
    victims: float = 0
    levels: float = 0
    daemons: float = 0
    """A DaemonSet's pod can come back on no other node."""
    qos: float = 0
    tie: float = -math.inf


class Victims(NamedTuple):
    """The pods that would have to go, and what that costs."""

    cost: Cost
    victim_sets: list[list[Pod]]
    """Each is one pod, or a gang that goes whole. Pods that are leaving anyway are in none."""

    @property
    def pods(self) -> list[Pod]:
        return [pod for victim_set in self.victim_sets for pod in victim_set]


class VictimPolicy(ABC):
    """Says which pods may go. A pod's level is what its going weighs, from FREE to UNTOUCHABLE."""

    def __init__(self, cluster: Cluster, *, free: Collection[str], kept: Collection[str]) -> None:
        """`free` and `kept` are the UIDs of exceptions to `_usual_level`."""
        self.cluster = cluster
        self._free = free
        self._known_levels: dict[str, float] = {}
        self._kept = kept

    @abstractmethod
    def _usual_level(self, pod: Pod) -> float:
        """Returns a level that depends only on what `for_each` tells apart."""

    @abstractmethod
    def orders(self, pods: list[Pod], size: Callable[[Pod], float]) -> Iterator[list[Pod]]:
        """Yields the orders in which to try sparing one node's pods. The best result counts."""

    @abstractmethod
    def _tie(self, victims: Sequence[Pod]) -> float: ...

    def for_each(self, measure: Callable[[Pod], float], slots: Indices) -> Vector:
        """Measures one pod of each kind that the policy tells apart, for all pods in the slots."""
        return self.cluster.table.by_eviction_class.map(measure, slots)

    def level(self, pod: Pod) -> float:
        if (usual := self._known_levels.get(pod.uid)) is None:
            usual = self._known_levels[pod.uid] = self._usual_level(pod)
        if usual == UNTOUCHABLE or (pod.uid in self._kept and usual != FREE):
            return UNTOUCHABLE
        return FREE if pod.uid in self._free else usual

    def touchable(self) -> tuple[Indices, Vector]:
        """Returns the slots in the pod table of all pods that could go, and their levels."""
        table = self.cluster.table
        slots = np.flatnonzero(table.occupied)
        levels = self.for_each(self._usual_level, slots)
        if self._kept:
            levels[table.among(self._kept, slots) & (levels != FREE)] = UNTOUCHABLE
        if self._free:
            levels[table.among(self._free, slots) & (levels != UNTOUCHABLE)] = FREE
        touchable = levels != UNTOUCHABLE
        return slots[touchable], levels[touchable]

    def violating(self, slots: Indices) -> Mask | None:
        """Returns the pods whose going is sure to break a budget. None stands for no pod."""
        return None

    def slow(self, slots: Indices) -> Mask | None:
        """Returns the pods that would make the plan slow. None stands for no pod."""
        return None

    def victim_set_sizes(self, slots: Indices) -> Vector | None:
        """Returns how many pods are sure to go if each one does. None stands for one each."""
        return None

    def weigh(self, chosen: Sequence[Pod]) -> Victims | None:
        """Returns what it takes to have these pods go too, or None if that is not allowed."""
        victims = [pod for pod in chosen if self.level(pod) != FREE]
        return Victims(self._cost(victims, 0), [[pod] for pod in victims])

    def take(self, victims: Sequence[Pod]) -> None:
        """Counts these victims as gone in every later `weigh`, until `take_back`."""
        return

    def take_back(self) -> None:
        return

    def _importance(self, pod: Pod) -> float:
        """Returns a victim's level, even for one that goes only along with its gang."""
        return self._usual_level(pod)

    def _is_slow(self, pod: Pod) -> bool:
        return False

    def _cost(self, victims: Sequence[Pod], violations: int) -> Cost:
        if not victims:
            return Cost()
        levels = list(map(self._importance, victims))
        return Cost(
            violations,
            is_slow=any(map(self._is_slow, victims)),
            highest=max(levels),
            victims=len(victims),
            levels=sum(levels),
            daemons=sum(map(_is_daemon, victims)),
            qos=sum(pod.qos for pod in victims),
            tie=self._tie(victims),
        )


class LowerPriority(VictimPolicy):
    """Lets pods of lower priority go. A gang that would fall below its minimum goes whole."""

    def __init__(
        self,
        cluster: Cluster,
        unit: SchedulingUnit,
        now: float,
        *,
        refused: Collection[str] = (),
        is_lenient: bool = False,
    ) -> None:
        """A lenient policy overlooks all protections, to find out which are in the way."""
        super().__init__(cluster, free=cluster.evicting, kept=refused)
        self._priority = unit.priority
        self._own_group = unit.lead.group
        self._own_controllers = {pod.owner_uid for pod in unit.members} - {""}
        self._stuck_before = timestamp_of(now - STUCK_SECONDS)
        self._is_lenient = is_lenient
        leads = [unit.lead, *unit.members] if cluster.policies.by_name else []
        strict = any(cluster.policies.effective(pod.identity).strict_budgets for pod in leads)
        self.disruptions_allowed = DisruptionsAllowed(
            cluster, strict=strict, also_strict=self._keeps_budgets_for_now
        )
        self._jobs = Jobs(cluster)
        self._taken: dict[Gang, set[str]] = {}
        self._needs: dict[Gang, Need] = {}
        """What each gang needs without its taken members."""
        self._weighed: dict[Hashable, Victims | None] = {}

    def _usual_level(self, pod: Pod) -> float:
        is_lower = pod.priority < self._priority or self._is_stranded(pod)
        if pod.deletion_due:
            # Nobody is evicted for the room that a pod's own predecessor is about to free.
            is_own = pod.group is not None and pod.group == self._own_group
            is_awaited = is_lower or is_own or pod.leaves_for in self._own_controllers
            return FREE if is_awaited and not self._is_stuck(pod) else UNTOUCHABLE
        return self._importance(pod) if is_lower and self._can_be_removed(pod) else UNTOUCHABLE

    def keeps_budgets_of(self, victim: Pod) -> bool:
        return self.disruptions_allowed.is_strict(victim)

    def reclaimed_by(self, victim: Pod) -> str:
        """Returns the Queue that takes back what the victim borrows, if that is why it goes."""
        return ""

    def grace_of(self, victim: Pod) -> int | None:
        """Returns the seconds that the victim gets to stop, if that is less than it asks for."""
        return None

    def _keeps_budgets_for_now(self, pod: Pod) -> bool:
        return self._is_stranded(pod)

    def _is_stranded(self, pod: Pod) -> bool:
        return pod.group in self.cluster.gangs.stranded

    def _is_stuck(self, pod: Pod) -> bool:
        return pod.deletion_due <= self._stuck_before

    def _can_be_removed(self, pod: Pod) -> bool:
        """Deleting the mirror pod of a static pod frees nothing."""
        is_own = pod.group is not None and pod.group == self._own_group
        return pod.lifetime is not Lifetime.STATIC and not is_own

    def _importance(self, pod: Pod) -> float:
        return STRANDED if self._is_stranded(pod) else pod.priority

    def _allowed(self, victim_sets: list[list[Pod]]) -> list[list[Pod]] | None:
        """Returns the sets as they would go, or None if they may not go together."""
        may_go = (self.level(pod) != UNTOUCHABLE for each in victim_sets for pod in each)
        return victim_sets if all(may_go) else None

    def touchable(self) -> tuple[Indices, Vector]:
        slots, levels = super().touchable()
        if self._is_lenient or (protected := self.violating(slots)) is None:
            return slots, levels
        by_policy = self.disruptions_allowed.is_strict_by_policy
        at = np.flatnonzero(protected & (levels != FREE))
        strict = self.cluster.table.by_label_class.map(by_policy, slots[at])
        barred = at[strict + self.for_each(self._keeps_budgets_for_now, slots[at]) > 0]
        return np.delete(slots, barred), np.delete(levels, barred)

    def violating(self, slots: Indices) -> Mask | None:
        if not self.cluster.budgets.by_name:
            return None
        return (
            self.cluster.table.by_label_class.map(self.disruptions_allowed.is_protected, slots) > 0
        )

    def victim_set_sizes(self, slots: Indices) -> Vector | None:
        def size(pod: Pod) -> int:
            ref = None if pod.deletion_due else pod.group
            gang = self.cluster.gangs.by_ref.get(ref) if ref else None
            has_no_spare = gang and _goes_as_a_gang(gang) and gang.need(*STAYING).members >= 0
            return max(gang.count(*STAYING), 1) if gang and has_no_spare else 1

        if not self.cluster.gangs.by_member:
            return None
        return self.cluster.table.by_eviction_class.map(size, slots)

    def orders(self, pods: list[Pod], size: Callable[[Pod], float]) -> Iterator[list[Pod]]:
        """Yields kube-scheduler's order among others, so the result is never worse than its."""
        rank = self._importance
        by_age = sorted(pods, key=lambda pod: (-rank(pod), pod.started or _NOT_STARTED))
        staying = [pod for pod in by_age if self.level(pod) != FREE]
        violators = {pod.uid for pod, _ in self.disruptions_allowed.violations(staying)}
        usual = sorted(by_age, key=lambda pod: pod.uid not in violators)
        if slow := {pod.uid for pod in staying if self._is_slow(pod)}:
            yield usual
            violators |= slow
            usual = sorted(usual, key=lambda pod: pod.uid not in violators)
        yield usual
        yield sorted(usual, key=lambda p: (p.uid not in violators, -rank(p), -p.qos))
        by_size = sorted(usual, key=lambda p: (p.uid not in violators, -rank(p), size(p), -p.qos))
        yield by_size
        if any(map(_is_daemon, pods)):
            yield sorted(
                by_size, key=lambda p: (p.uid not in violators, -rank(p), not _is_daemon(p))
            )
        if any(pod.group for pod in pods) or any(self._jobs.failed_by(pods)):
            needed = {pod.uid for pod in staying if self._takes_others_along(pod)}
            yield sorted(by_size, key=lambda pod: pod.uid not in needed)
            yield sorted(by_size, key=lambda pod: pod.group is None)

    def weigh(self, chosen: Sequence[Pod]) -> Victims | None:
        victims, jobs = self._with_jobs([pod for pod in chosen if self.level(pod) != FREE])
        alone, gangs = self._split(victims)
        if not gangs and not jobs:
            return self._weigh([[pod] for pod in alone])
        # Each member of a large gang leads to the same victims, which take long to weigh.
        key = tuple(gangs), tuple(pod.uid for pod in alone), tuple(each[0].uid for each in jobs)
        if key not in self._weighed:
            if len(self._weighed) >= _MAX_WEIGHED:
                self._weighed.clear()
            singly = ([pod] for pod in alone)
            self._weighed[key] = self._weigh([*singly, *jobs, *map(self._rest, gangs)])
        return self._weighed[key]

    def _weigh(self, victim_sets: list[list[Pod]]) -> Victims | None:
        self.cluster.pacer.checkpoint()
        if (allowed := self._allowed(victim_sets)) is None:
            return None
        victims = [pod for victim_set in allowed for pod in victim_set]
        violators = [pod for pod, _ in self.broken_budgets(victims)]
        if not self._is_lenient and any(map(self.disruptions_allowed.is_strict, violators)):
            return None
        return Victims(self._cost(victims, len(violators)), allowed)

    def take(self, victims: Sequence[Pod]) -> None:
        self.disruptions_allowed.take(victims)
        self._jobs.take(victims)
        if victims:
            self._weighed.clear()
        for pod in self.cluster.pacer.paced(victims):
            if gang := self._gang_of(pod):
                self._needs[gang] = self._need_of(gang).without([pod])
                self._taken.setdefault(gang, set()).add(pod.uid)

    def take_back(self) -> None:
        self.disruptions_allowed.take_back()
        self._taken.clear()
        self._jobs.take_back()
        self._needs.clear()
        self._weighed.clear()

    def broken_budgets(self, victims: Sequence[Pod]) -> Iterator[tuple[Pod, Budget]]:
        """Pods with strict budgets go first, since they can go only while a budget allows it."""
        allowed = self.disruptions_allowed
        if self.cluster.budgets.by_name:
            yield from allowed.violations(sorted(victims, key=lambda p: not allowed.is_strict(p)))

    def _with_jobs(self, victims: list[Pod]) -> tuple[list[Pod], list[list[Pod]]]:
        """Returns the victims that go singly or as gangs, and the other jobs that must go whole."""
        apart, whole = {pod.uid: pod for pod in victims}, []
        for pods in self._jobs.failed_by(victims):
            own = {pod.uid: pod for pod in pods}
            if self._gang_of(pods[0]):
                apart |= own
            else:
                apart = {uid: pod for uid, pod in apart.items() if uid not in own}
                whole.append(pods)
        return list(apart.values()), whole

    def _split(self, victims: Sequence[Pod]) -> tuple[list[Pod], list[Gang]]:
        """Returns the victims that go alone, and the gangs that the others take with them."""
        alone: list[Pod] = []
        members: dict[Gang, list[Pod]] = {}
        for pod in victims:
            if gang := self._gang_of(pod):
                members.setdefault(gang, []).append(pod)
            else:
                alone.append(pod)
        whole = []
        for gang, chosen in members.items():
            pods = self._with_dependents(gang, chosen)
            disruption = gang.group.disruption if gang.group else None
            has_spares = self._need_of(gang).without(pods).is_met
            if disruption is Disruption.SINGLY or (
                has_spares and disruption is not Disruption.WHOLE
            ):
                alone += pods
            else:
                whole.append(gang)
        return alone, whole

    def _with_dependents(self, gang: Gang, pods: list[Pod]) -> list[Pod]:
        """Adds the members that these own, such as a driver's executors, which would go too."""
        uids = {pod.uid for pod in pods}
        if uids.isdisjoint(gang.live_owners):
            return pods
        return [*pods, *(p for p in self._rest(gang) if p.owner_uid in uids and p.uid not in uids)]

    def _need_of(self, gang: Gang) -> Need:
        return self._needs.get(gang) or gang.need(*STAYING)

    def _rest(self, gang: Gang) -> list[Pod]:
        taken = self._taken.get(gang, ())
        return [pod for pod in gang.at(*STAYING) if pod.uid not in taken]

    def _takes_others_along(self, pod: Pod) -> bool:
        alone, gangs = self._split([pod])
        return (
            len(alone) > 1
            or any(self._jobs.failed_by([pod]))
            or any(gang.count(*STAYING) - len(self._taken.get(gang, ())) > 1 for gang in gangs)
        )

    def _gang_of(self, pod: Pod) -> Gang | None:
        gang = None if pod.terminating else self.cluster.gangs.by_member.get(pod.uid)
        return gang if gang and gang.group and not gang.group.problem else None

    def _tie(self, victims: Sequence[Pod]) -> float:
        """Prefers victims whose most important ones started later, since less work is lost."""
        first = min(victims, key=lambda pod: (-pod.priority, pod.started or _NOT_STARTED))
        return -seconds_of(first.started) if first.started else -math.inf


def _is_daemon(pod: Pod) -> bool:
    return pod.lifetime is Lifetime.DAEMON


def _goes_as_a_gang(gang: Gang) -> bool:
    return gang.group is not None and gang.group.disruption is not Disruption.SINGLY
