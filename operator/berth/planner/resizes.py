"""Pods whose resize the kubelet has deferred. Each waits for room on its own node.

The books count such a pod at its new size already. So the room that its victims free is held
against every scheduler, and across a restart, without a nomination.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from berth.cluster.indexes.query_index import discard_from
from berth.filters.rejection import RequeueOn
from berth.model.pod import Pod
from berth.planner.decisions import Fault, Preempt, Wait
from berth.planner.diagnosis.diagnosis import Diagnosis
from berth.planner.diagnosis.no_victims import Barred
from berth.planner.diagnosis.resize import NoRoomToResize
from berth.planner.holds import Holds
from berth.planner.pod_states import PodStates
from berth.planner.preemption.for_resize import as_granted, growth_of, later_resizes, short_for
from berth.planner.preemption.preemptor import NoPlan, Preempting, Preemption
from berth.planner.quota.limits import limit_to_resize
from berth.planner.unit import SchedulingUnit, entitled, unit_of_pod

# A change on its own node wakes a resize at once. For all else it is tried again, ever less often.
_FIRST_RETRY_SECONDS = 5.0
_MAX_RETRY_SECONDS = 300.0
_MAX_RETRY_SECONDS_IF_PROTECTED = 20.0
# Pending pods go first, but an endless stream of them does not stop resizes.
_MAX_SECONDS_BETWEEN_ATTEMPTS = 0.2


@dataclass(slots=True)
class _Waiter:
    node: str
    diagnosis: Diagnosis | None = None
    retry_after: float = _FIRST_RETRY_SECONDS
    has_victims: bool = False


class Resizes:
    """Knows our pods' Deferred resizes, and preempts for them by the rules of any waiter."""

    def __init__(
        self, holds: Holds, pods: PodStates, preemption: Preemption, names: Collection[str]
    ) -> None:
        self._holds, self._cluster = holds, holds.cluster
        self._pods = pods
        self._preemption = preemption
        self._names = names
        self._waiters: dict[str, _Waiter] = {}
        self._by_node: dict[str, set[str]] = {}
        self._active: dict[str, None] = {}
        self._last_attempt = -math.inf
        self._epoch = 0
        self.uids: Collection[str] = self._waiters.keys()

    def pod_changed(self, uid: str, new: Pod | None) -> None:
        """Takes any pod, just before the cluster does."""
        is_deferred = new is not None and new.demand.resize is not None
        if not (self._waiters or is_deferred):
            return
        old = self._cluster.pods.get(uid)
        if new and is_deferred and new.scheduler_name in self._names and _stays(new):
            if uid not in self._waiters:
                self._waiters[uid], self._active[uid] = _Waiter(new.node_name), None
                self._by_node.setdefault(new.node_name, set()).add(uid)
        elif gone := self._waiters.pop(uid, None):
            discard_from(self._by_node, gone.node, uid)
            self._active.pop(uid, None)
            self._cluster.timers.cancel(("resize", uid))
        is_same = old and new and _stays(new) and old.demand.requests == new.demand.requests
        if (pod := old or new) and not (
            is_same and old and new and old.demand.resize == new.demand.resize
        ):
            self._active.update(dict.fromkeys(sorted(self._by_node.get(pod.node_name, ()))))

    def is_overdue(self, now: float) -> bool:
        return bool(self._active) and abs(now - self._last_attempt) > _MAX_SECONDS_BETWEEN_ATTEMPTS

    def decide(self, now: float) -> Wait | Preempt | Fault | None:
        """Tries the resize that has been active for longest, if there is one."""
        if self._epoch != (epoch := self._cluster.quotas.epoch + self._cluster.policies.epoch):
            self._epoch, self._active = epoch, self._active | dict.fromkeys(self._waiters)
        while self._active:
            del self._active[uid := next(iter(self._active))]
            pod, waiter = self._cluster.pods.get(uid), self._waiters[uid]
            self._last_attempt = now
            self._retry(uid, now, _MAX_RETRY_SECONDS)
            if pod and pod.demand.resize and pod.node_name in self._cluster.nodes.by_name:
                try:
                    return self._attempt(pod, waiter, now)
                except Exception as error:
                    return Fault(None, error, f"the resize of {pod}")
        return None

    def _attempt(self, pod: Pod, waiter: _Waiter, now: float) -> Wait | Preempt:
        later = later_resizes(pod, self._cluster)
        unit, why, found = self._plan(pod, waiter, later, now)
        # The kubelet grants any resize that fits, so a later one could take the first room freed.
        if isinstance(found, Preempting) and (unable := self._unable(pod, later, found)) != later:
            unit, why, found = self._plan(pod, waiter, unable, now)
        if isinstance(found, Preempting):
            notices = self._preemption.begin(unit, found, now)
            self._pods.mark_evicting(each.pod.uid for each in found.evict.evictions)
            waiter.has_victims, waiter.retry_after = True, _FIRST_RETRY_SECONDS
            self._retry(pod.uid, now, _FIRST_RETRY_SECONDS)
        else:
            notices = list(found.notices)
            if RequeueOn.PROTECTION in found.requeue_on:
                self._retry(pod.uid, now, _MAX_RETRY_SECONDS_IF_PROTECTED)
        is_new = waiter.diagnosis is None or waiter.diagnosis.shown != why.shown
        waiter.diagnosis, wait = why, Wait(pod, why, [pod] * is_new, notices=notices)
        if isinstance(found, Preempting) and found.evict.victim_sets:
            return Preempt(wait, found.evict._replace(nominees=[pod]))
        return wait

    def _plan(
        self, pod: Pod, waiter: _Waiter, passed: list[Pod], now: float
    ) -> tuple[SchedulingUnit, Diagnosis, Preempting | NoPlan]:
        """Plans with the pod, and with the `passed` resizes, at the size that they have now."""
        cluster, growth = self._cluster, growth_of(pod)
        with cluster.trial() as trial:
            trial.restore(map(as_granted, [pod, *passed]))
            unit, short = (
                entitled(unit_of_pod(growth, None), self._holds),
                short_for(growth, cluster),
            )
            why = Diagnosis(NoRoomToResize(pod.node_name, growth.demand.requests, short))
            if not short or pod.uid in cluster.evicting:
                waiter.has_victims = False
                return unit, why, NoPlan()
            if waiter.has_victims and self._awaits_leaving_pods(unit, now):
                return (
                    unit,
                    why._replace(nominated=(pod.node_name,)),
                    NoPlan(None, RequeueOn.PROTECTION),
                )
            waiter.has_victims = False
            with self._holds.seen_by(unit.requester(may_backfill=False)):
                if refusal := limit_to_resize(unit, cluster):
                    return unit, refusal, NoPlan(None, RequeueOn.PROTECTION)
            found = self._barred_by_its_node(pod) or self._preemption.plan(
                unit, now, may_backfill=False
            )
        if isinstance(found, Preempting):
            return unit, why._replace(nominated=(pod.node_name,)), found
        return unit, why._replace(preemption=found.cause), found

    def _barred_by_its_node(self, pod: Pod) -> NoPlan | None:
        node = self._cluster.nodes.by_name[pod.node_name]
        if not node.is_reachable:
            return NoPlan(Barred.BY_A_LOST_NODE, RequeueOn.PROTECTION)
        return (
            None if node.preempts_for_resizes else NoPlan(Barred.BY_THE_NODE, RequeueOn.PROTECTION)
        )

    def _awaits_leaving_pods(self, unit: SchedulingUnit, now: float) -> bool:
        leaving = self._preemption.leaving(unit, unit.members, now)
        is_enough = not short_for(unit.members[0], self._cluster, leaving)
        return is_enough and not self._preemption.has_waited_enough(unit, unit.members, now)

    def _unable(self, pod: Pod, later: list[Pod], found: Preempting) -> list[Pod]:
        """Returns the later resizes that cannot fit while the plan's pods leave one by one."""
        gone = [each for each in found.plan.gone if each.node_name == pod.node_name]
        with self._cluster.trial() as trial:
            trial.restore(map(as_granted, [pod, *later]))
            # Once the last has left, the pod's own resize goes first.
            steps = [[each for each in gone if each is not last] for last in gone]
            return [
                other
                for other in self._cluster.pacer.paced(later)
                if any(other.uid == each.uid for each in gone)
                or all(short_for(growth_of(other), self._cluster, step) for step in steps)
            ]

    def _retry(self, uid: str, now: float, at_most: float) -> None:
        waiter = self._waiters[uid]
        due, wake = now + min(waiter.retry_after, at_most), partial(self._wake, uid)
        self._cluster.timers.set(("resize", uid), due, wake)

    def _wake(self, uid: str) -> None:
        waiter = self._waiters[uid]
        waiter.retry_after, self._active[uid] = (
            min(2 * waiter.retry_after, _MAX_RETRY_SECONDS),
            None,
        )


def _stays(pod: Pod) -> bool:
    return bool(pod.node_name) and not (pod.terminating or pod.finished)
