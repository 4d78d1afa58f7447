"""The planner's one entrance: observe the cluster, take a decision, report how it ended."""

import math
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from random import Random
from typing import Any, TypeVar, assert_never

from berth.allocators.devices.allocator import DeviceAllocator, devices_of
from berth.allocators.volumes.allocator import VolumeAllocator
from berth.cluster.gangs import CONFIRMED, Gang
from berth.cluster.pacing import Pacer, Stopwatch
from berth.cluster.state import Cluster, Presence
from berth.cluster.utilization import Utilization
from berth.filters.rejection import RequeueOn
from berth.model import kinds
from berth.model.gangs.pod_group import Group
from berth.model.kinds import Key, Kind
from berth.model.pod import Pod
from berth.model.schemas.config import Extender
from berth.model.schemas.rebalance import RebalanceStatus
from berth.planner import results
from berth.planner.algorithm import SchedulingAlgorithm
from berth.planner.arbiter.entitlement import Purpose
from berth.planner.arbiter.order import Rank
from berth.planner.audit import Audit
from berth.planner.decisions import Decision, Evict, Fault, Preempt, Rebalance, Release, plan_of
from berth.planner.event_handlers import EventHandlers
from berth.planner.extenders import ExtenderRequests
from berth.planner.gangs.made_groups import GroupWrite
from berth.planner.gangs.status import GangReport
from berth.planner.gangs.suspensions import Resume
from berth.planner.gangs.tracker import GangTracker
from berth.planner.holds import Requester
from berth.planner.other_schedulers.room_check import RoomCheck
from berth.planner.other_schedulers.routing import Routing
from berth.planner.other_schedulers.shadow import Shadow
from berth.planner.pod_states import PodStates
from berth.planner.preemption.preemptor import Preemption
from berth.planner.preemption.release import Releases
from berth.planner.provisioning.provisioner import Provisioner, RequestWrite
from berth.planner.queue.entry import QueueEntry
from berth.planner.queue.scheduling_queue import SchedulingQueue
from berth.planner.quota.status import QueueReport, queue_reports
from berth.planner.quota.turns import Turns
from berth.planner.rebalance.in_flight import InFlightMoves
from berth.planner.rebalance.overload import Overloads
from berth.planner.rebalance.plan import RebalanceContext
from berth.planner.rebalance.rebalancer import PolicyReport, Rebalancer
from berth.planner.reservation import Reserver
from berth.planner.resizes import Resizes
from berth.planner.schedule_one import SchedulingCycle
from berth.planner.scoring import NodeScorer
from berth.planner.unit import SchedulingUnit, entitled
from berth.planner.view import View

T = TypeVar("T", bound=Hashable)

_ALLOCATORS = (VolumeAllocator, DeviceAllocator)
# Pending pods go first, but an endless stream of them does not stop rebalancing.
_MAX_SECONDS_BETWEEN_STEPS = 0.2
_SECONDS_AFTER_A_FAULT = 5.0
# A smaller step back of the clock only delays what is due by as much.
_CLOCK_STEP_SECONDS = 1.0


class Scheduler:
    """Builds and connects the planner's parts. Callers read its state through `view`."""

    def __init__(
        self,
        names: Collection[str],
        random: Random,
        extenders: Sequence[Extender] = (),
        *,
        stopwatch: Stopwatch = lambda: 0.0,
        imagines_groups: bool = False,
        audits: bool = False,
        reports_turns: bool = False,
    ) -> None:
        """Without a running `stopwatch`, no decision pauses and no retry waits.

        With `imagines_groups`, the PodGroups of workloads count as made, since nobody will.
        With `audits`, the books are compared with a recount from time to time.
        With `reports_turns`, the reports on waiting gangs have their places in the line.
        """
        self._pacer = Pacer(stopwatch)
        names = frozenset(names)
        self._cluster = cluster = Cluster(_ALLOCATORS, extenders, self._pacer)
        self._queue = queue = SchedulingQueue(cluster)
        self._gangs = gangs = GangTracker(
            cluster, queue, names, lambda ref: reserver.drop(ref), imagines_groups=imagines_groups
        )
        self._provisioner = provisioner = Provisioner(queue, names)
        reserver: Reserver = Reserver(queue, gangs, provisioner)
        in_flight, utilization = InFlightMoves(cluster, queue), Utilization(cluster)
        self._pods = pods = PodStates(
            cluster,
            queue,
            gangs,
            names,
            on_change=in_flight.pod_changed,
            on_forget=in_flight.steer_again,
        )
        overloads = Overloads(cluster, utilization)
        context = RebalanceContext(
            cluster, names, pods.pending, queue, utilization, overloads, in_flight
        )
        self._rebalancer = Rebalancer(context, pods)
        self._last_step = math.inf
        self._now = self._no_rebalancing_until = -math.inf
        self._extender_requests = requests = ExtenderRequests(cluster, queue, pods.pending)
        self._releases = Releases(cluster, queue.holds, gangs)
        self._preemption = Preemption(queue)
        self._resizes = Resizes(queue.holds, pods, self._preemption, names)
        scorer = NodeScorer(cluster, random, utilization)
        algorithm = SchedulingAlgorithm(
            queue.holds, scorer, self._preemption, reserver, pods.pending
        )
        self._cycle = SchedulingCycle(
            cluster, queue, pods, gangs, reserver, provisioner, algorithm, requests
        )
        self._events = EventHandlers(
            cluster, queue, pods, gangs, self._rebalancer, provisioner, names
        )
        self._turns = Turns(queue, gangs) if reports_turns else None
        self._audit, self._audits = Audit(queue), audits
        self.room_check = RoomCheck(queue, reserver, self._events, names)
        self.routing = Routing(cluster, self._events.adoption)
        self.shadow = Shadow(queue.holds, pods, self._events)
        self.view = View(context, pods, gangs, requests, algorithm, self._audit)

    @property
    def is_mid_decision(self) -> bool:
        """Whether a decision has paused with trials open, so that nothing may be observed yet."""
        return self._pacer.is_paused

    @property
    def seconds_spent(self) -> float:
        """How long the last decision took, in all its steps."""
        return self._pacer.last_spent

    def observe(self, kind: Kind, key: Key, value: Any, now: float) -> None:
        """Takes an object as its kind's reader returns it, or None once it is gone."""
        assert not self.is_mid_decision
        job = self._events.adoption.owner_of(key.uid) if kind is kinds.PODS else key.uid
        if kind is kinds.PODS:
            value = self.room_check.as_counted(key.uid, value)
            self._resizes.pod_changed(key.uid, value)
        self._events.observe(kind, key, value, now)
        if job:
            self._gangs.suspensions.job_changed(job, now)

    def observe_not_pending(self, uid: str) -> None:
        """Takes word that a pod has been bound or deleted, from a watch that cannot tell which."""
        assert not self.is_mid_decision
        self._events.adoption.observe_not_pending(uid)
        self._pods.observe_not_pending(uid)

    def observe_recorded_moves(self, policy: str, status: RebalanceStatus) -> None:
        """Takes what an earlier leader wrote down. The next decision resumes those moves."""
        self._rebalancer.resume(policy, status)

    def decide(self, now: float, *, sees_all_pending: bool = True) -> Decision | None:
        """Returns one decision, a `Pause` in long work, or None if nothing can be tried now.

        While pending pods are known to be missing, no gang is released and no pod is moved: a
        missing one may be the member or the replica whose absence calls for that.
        """
        return self._pacer.run(partial(self._decide, now, sees_all_pending=sees_all_pending))

    def next_due(self) -> float:
        """Returns when `decide` may have work even though nothing was observed."""
        rebalancing = max(self._rebalancer.next_due(), self._no_rebalancing_until)
        next_turn = self._now + self._queue.seconds_to_next_turn
        return min(self._cluster.timers.next_due(), next_turn, rebalancing)

    def tidy(self, now: float) -> None:
        """Drops what has expired, without deciding. A standby calls this in place of `decide`."""
        self._events.catch_up(now)
        while stuck := self._gangs.review(now):
            if isinstance(stuck, Gang):
                self._gangs.postpone_release(stuck.ref, now)
        self._queue.activate_for_changes()

    def report(self, result: results.Result, now: float) -> None:
        """Takes how a decision ended, and undoes the part of it that did not happen."""
        assert not self.is_mid_decision
        self._cluster.quotas.advance(now)
        match result:
            case results.Bound(pod):
                self._pods.correct_assumption(pod.uid, self._events.completed(pod))
            case results.Gone(uid):
                self._pods.correct_assumption(uid, None)
            case results.BindFailed(uid):
                self._pods.forget(uid, now)
            case results.Writing(pods, begins):
                self._count_writes(pods, begins=begins)
            case results.BindCancelled(uids, group):
                self._cancel_bindings(uids, group, now)
            case results.Evicted() | results.EvictionRefused() | results.PlanAbandoned():
                self._end_evictions(result, now)
            case results.GroupRefused() | results.RequestRefused():
                self._take_refusal(result, now)
            case results.OwnerGone() | results.ExtendersAnswered() | results.UsagePolled():
                self._take_answer(result, now)
            case _:
                assert_never(result)

    def take_gang_reports(self) -> list[GangReport]:
        """Returns the status of each gang that may have changed since the last call."""
        return self._gangs.take_reports()

    def take_group_writes(self) -> list[GroupWrite]:
        """Returns the workloads whose PodGroups must be made or changed."""
        return self._gangs.take_writes()

    def take_request_writes(self, now: float) -> list[RequestWrite]:
        """Returns the gangs whose ProvisioningRequests must be made or deleted."""
        return [] if self.is_mid_decision else self._provisioner.take_writes(now)

    def take_resumes(self, now: float) -> list[Resume]:
        """Returns the jobs that Berth has suspended, and whose pods have gone."""
        return self._gangs.suspensions.take_resumes(now)

    def queue_reports(self, now: float | None = None) -> list[QueueReport] | None:
        """Returns each Queue's figures, or None while a decision or a recount is under way."""
        quotas = self._cluster.quotas
        if self.is_mid_decision or quotas.is_stale:
            return None
        quotas.advance(quotas.accounting.now if now is None else now)
        return queue_reports(self._cluster, self._queue.entries.values()) if quotas.by_name else []

    def take_policy_reports(self) -> dict[str, PolicyReport]:
        """Returns the status of each policy that may have changed since the last call."""
        return self._rebalancer.take_reports()

    def retry_all(self) -> None:
        """Has every waiter tried again now, as it is every few minutes."""
        self._queue.activate_all()

    def stop_rebalancing(self) -> None:
        """Starts no further cycle, so that a simulation comes to an end."""
        self._rebalancer.stop()

    def rebalance_again(self) -> bool:
        """Makes a simulation's next cycles due at once. Returns False once it has settled."""
        return self._rebalancer.again(self._now)

    def expect_no_workloads(self) -> None:
        """Has no pod wait for an unseen workload, since a snapshot will not show more."""
        self._events.adoption.has_seen_all = True

    @property
    def cluster(self) -> Cluster:
        """The indexed state, for the offline commands to read. The runtime uses `view`."""
        return self._cluster

    @contextmanager
    def seen_by(self, requester: Requester) -> Iterator[Cluster]:
        """Yields the cluster with the holds that bind a requester, to run filters or trials on."""
        with self._queue.holds.seen_by(requester):
            yield self._cluster

    def deferred_resizes(self) -> list[Pod]:
        """Returns our pods that have a node, and wait for room on it to grow."""
        return [pod for uid in self._resizes.uids if (pod := self._cluster.pods.get(uid))]

    def entitled(self, unit: SchedulingUnit) -> SchedulingUnit:
        return entitled(unit, self._queue.holds)

    def in_turn(self, work: Iterable[tuple[T, QueueEntry, Rank]]) -> Iterator[T]:
        return self._queue.in_turn(work)

    def _decide(self, now: float, *, sees_all_pending: bool) -> Decision | None:
        if now < self._now - _CLOCK_STEP_SECONDS:
            self._clock_went_back(now)
        elif self._now == -math.inf:
            self._cluster.quotas.accounting.lead()
        self._now = now
        self._cluster.usage.advance(now)
        self.room_check.review_pools()
        self._events.catch_up(now)
        if self._audits:
            self._audit.step(now)
        may_rebalance = now >= self._no_rebalancing_until
        try:
            if may_rebalance:
                self._rebalancer.review(now)
        except Exception as error:
            self._no_rebalancing_until = now + _SECONDS_AFTER_A_FAULT
            return Fault(None, error)
        if release := self._review_gangs(now, sees_all_pending=sees_all_pending):
            return release
        self._queue.activate_for_changes()
        if self._turns and self._cycle.long_plan is None:
            self._turns.step(now)
        may_rebalance &= sees_all_pending and self._cycle.long_plan is None
        if not may_rebalance or self._rebalancer.next_step() > now:
            self._last_step = math.inf
            return self._schedule_one(now)
        self._last_step = min(self._last_step, now)
        pods_go_first = now - self._last_step < _MAX_SECONDS_BETWEEN_STEPS
        if pods_go_first and (decision := self._schedule_one(now)):
            return decision
        self._last_step = now
        return self._rebalancer.step(now)

    def _clock_went_back(self, now: float) -> None:
        """Ends the waits that the old clock timed, or they would last as long as the step."""
        self._no_rebalancing_until = -math.inf
        self._cluster.timers.clock_went_back()
        self._gangs.clock_went_back()
        self._gangs.suspensions.clock_went_back(now)
        self._rebalancer.clock_went_back(now)

    def _schedule_one(self, now: float) -> Decision | None:
        resizes = None if self._cycle.long_plan else self._resizes
        decision: Decision | None = (
            resizes.decide(now) if resizes and resizes.is_overdue(now) else None
        )
        decision = (
            decision or self._cycle.schedule_one(now) or (resizes.decide(now) if resizes else None)
        )
        if isinstance(decision, Preempt):
            self._gangs.planned(decision.plan, now)
        return decision

    def _review_gangs(self, now: float, *, sees_all_pending: bool) -> Release | Fault | None:
        while stuck := self._gangs.review(now):
            if isinstance(stuck, Fault):
                return stuck
            if not sees_all_pending:
                self._gangs.postpone_release(stuck.ref, now)
            elif plan := self._releases.release(stuck, self._own_members(stuck)):
                return self._release(plan, now)
        return self._fresh_start(now) if sees_all_pending and not self._cycle.long_plan else None

    def _own_members(self, gang: Gang) -> list[Pod]:
        return [pod for pod in gang.at(*CONFIRMED) if pod.scheduler_name in self.view.names]

    def _fresh_start(self, now: float) -> Release | Fault | None:
        while ref := self._releases.take_stuck():
            try:
                if plan := self._releases.fresh_start(ref, now):
                    return self._release(plan, now)
            except Exception as error:
                return Fault(None, error, str(ref))
        return None

    def _release(self, plan: Evict, now: float) -> Release:
        self._pods.mark_evicting(each.pod.uid for each in plan.evictions)
        self._gangs.planned(plan, now)
        return Release(plan)

    def _take_refusal(
        self, result: results.GroupRefused | results.RequestRefused, now: float
    ) -> None:
        if isinstance(result, results.GroupRefused):
            self._gangs.write_refused(*result)
        else:
            self._provisioner.refused(*result, now)

    def _take_answer(
        self,
        result: results.OwnerGone | results.ExtendersAnswered | results.UsagePolled,
        now: float,
    ) -> None:
        match result:
            case results.OwnerGone(pod):
                self._events.adoption.owner_gone(pod)
            case results.ExtendersAnswered(uid, answer):
                if answer is None:
                    self._pods.back_off(uid, now)
                self._extender_requests.answered(uid, answer)
            case results.UsagePolled(of_pods, problem):
                self._cluster.usage.polled(of_pods, problem, now)

    def _count_writes(self, pods: Sequence[Pod], *, begins: bool) -> None:
        for pod in pods:
            devices_of(self._cluster).count(pod, +1 if begins else -1, Presence.WRITING)
        if not begins and any(pod.uid not in self.view.placed for pod in pods):
            self._queue.on_cluster_event(RequeueOn.CLAIMS)

    def _cancel_bindings(self, uids: Sequence[str], outdated: Group, now: float) -> None:
        gang = self._cluster.gangs.by_ref.get(outdated.ref)
        for uid in uids:
            self._pods.cancel_binding(uid)
            # Until the watch shows the change, another attempt would end the same way.
            if gang and gang.group == outdated:
                self._pods.back_off(uid, now)

    def _end_evictions(
        self, result: results.Evicted | results.EvictionRefused | results.PlanAbandoned, now: float
    ) -> None:
        decision = result.decision
        if isinstance(result, results.PlanAbandoned):
            spared: Collection[str] = {each.pod.uid for each in plan_of(decision).evictions}
            self._abandon(plan_of(decision), now)
        else:
            spared = result.spared
        self._pods.cancel_eviction(spared)
        refused = result if isinstance(result, results.EvictionRefused) else None
        if isinstance(decision, Rebalance):
            causes = {refused.victim.uid: refused.cause} if refused else {}
            self._rebalancer.call_off(decision, spared, causes, now)
            return
        if refused and decision.group and not decision.nominees:
            self._gangs.postpone_release(decision.group.ref, now, was_refused=True)
        elif refused:
            self._queue.holds.mark(decision.nominees, has_victims=False)
            self._preemption.refused(refused.victim, refused.cause, now)
            if len(spared) == len(decision.evictions):
                self._preemption.breaker.evicted_nobody(decision.nominees)

    def _abandon(self, plan: Evict, now: float) -> None:
        for pod in plan.nominees if self.view.is_nominated(plan) else ():
            self._queue.holds.drop(Purpose.NOMINATION, pod.uid)
            self._pods.back_off(pod.uid, now)
        if plan.group and not plan.nominees:
            self._gangs.postpone_release(plan.group.ref, now)
