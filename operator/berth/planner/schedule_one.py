"""The scheduling cycle: takes the first queue entry, tries to place it, and acts on the outcome."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from berth.cluster.gangs import Gang, Stage
from berth.cluster.pacing import Pause
from berth.cluster.state import Cluster
from berth.model.pod import Pod
from berth.model.reasons import Reason
from berth.planner.algorithm import FailedAttempt, Outcome, SchedulingAlgorithm
from berth.planner.arbiter.entitlement import Purpose
from berth.planner.decisions import (
    Bind,
    BindMembers,
    CallExtenders,
    Decision,
    Fault,
    Preempt,
    Wait,
)
from berth.planner.extenders import ExtenderRequests
from berth.planner.gangs.messages import not_ready
from berth.planner.gangs.tracker import GangTracker
from berth.planner.long_plan import LongPlan, OutdatedPlan
from berth.planner.pod_states import PodStates
from berth.planner.provisioning.provisioner import Provisioner
from berth.planner.queue.entry import PodState, QueueEntry, QueueingHint
from berth.planner.queue.scheduling_queue import SchedulingQueue
from berth.planner.quota.limits import split_by_headroom
from berth.planner.reservation import Reserver
from berth.planner.unit import SchedulingUnit, as_placed, entitled, unit_of_gang, unit_of_pod

# After this many plans that changes overtook, a gang's next one gives way to nobody.
MAX_OUTDATED_PLANS = 2


class SchedulingCycle:
    """Turns the first queue entry into a decision, and updates the pods' states to match."""

    def __init__(
        self,
        cluster: Cluster,
        queue: SchedulingQueue,
        pods: PodStates,
        gangs: GangTracker,
        reserver: Reserver,
        provisioner: Provisioner,
        algorithm: SchedulingAlgorithm,
        extender_requests: ExtenderRequests,
    ) -> None:
        self._cluster = cluster
        self._pacer = cluster.pacer
        self._queue = queue
        self._holds = queue.holds
        self._pods = pods
        self._gangs = gangs
        self._reserver = reserver
        self._provisioner = provisioner
        self._algorithm = algorithm
        self._extender_requests = extender_requests
        self._follow_up: Wait | None = None
        self.long_plan: LongPlan | None = None
        """The gang's attempt that is under way. Only single pods are tried beside it."""

    def schedule_one(self, now: float) -> Decision | None:
        """Decides on the first active entry. Returns None if no entry can be tried now."""
        if self._follow_up:
            decision, self._follow_up = self._follow_up, None
            return decision
        self._reserver.hold_ahead_of_turns()
        while entry := self._queue.first(singles_only=self.long_plan is not None):
            self._pacer.checkpoint()
            self._pacer.lap()
            pod = self._pods.pending[entry.uids.first()[0]]
            gang = self._cluster.gangs.by_member.get(pod.uid)
            try:
                if gang and entry.is_gang:
                    return self._decide_for_gang(gang, entry, now)
                unit = entitled(unit_of_pod(pod, gang), self._holds)
                if pod.has_device_claims and not self._algorithm.prepare(unit):
                    self._queue.defer(entry, is_charged=True)
                    return Pause()
                if self._can_be_put_off(unit, entry, now):
                    self._queue.defer(entry, is_charged=False)
                    continue
                return self._decide_for_pod(unit, entry, now)
            except OutdatedPlan:
                entry.outdated_plans += 1
                if entry.uids:
                    self._queue.defer(entry, is_charged=True)
                return Pause()
            except Exception as error:
                self._pods.back_off(pod.uid, now)
                return Fault(pod, error)
        return None

    def _can_be_put_off(self, unit: SchedulingUnit, entry: QueueEntry, now: float) -> bool:
        """Whether a new pod's attempt would fail, when there is no time for that."""
        return (
            not entry.has_failed
            and not self._queue.has_time_to_fail(entry)
            and not self._queue.must_be_split(entry)
            and self._algorithm.lacks_free_room(unit, now)
        )

    def _decide_for_pod(
        self, unit: SchedulingUnit, entry: QueueEntry, now: float
    ) -> Decision | None:
        outcome = self._attempt(unit, entry, now)
        if isinstance(outcome, CallExtenders):
            return outcome
        nodes = self._new_room_taken(outcome)
        if nodes and self.long_plan and self.long_plan.needs(entry, nodes):
            return None
        if nodes and self._queue.promote_rivals(entry, nodes):
            return Pause()
        if not isinstance(outcome, FailedAttempt):
            return self._bind(unit, entry, outcome)
        outcome = self._nominate(unit, outcome, now)
        if self._queue.must_be_split(entry):
            entry.ignored_labels.clear()
            for uid in self._pacer.paced(list(entry.uids)):
                self._queue.add_alone(self._pods.pending[uid])
        return self._wait(self._queue.add_alone(unit.members[0]), outcome, unit)

    def _decide_for_gang(self, gang: Gang, entry: QueueEntry, now: float) -> Decision:
        members = [self._pods.pending[uid] for uid in entry.in_order()]
        if missing := not_ready(gang, members, self._cluster.gangs):
            # Members whose Bindings have failed come back one by one, and keep their room.
            if not any(uid in self._queue.backoff for uid in gang.members[Stage.PENDING]):
                self._drop_nominations(members)
            self._reserver.drop(gang.ref)
            self._gangs.failed(gang, missing)
            hint = QueueingHint(missing.requeue_on, (), 0)
            releases = self._algorithm.leftovers(members, missing)
            return self._wait(entry, FailedAttempt(missing, hint, releases=releases))
        unit = entitled(unit_of_gang(gang, members), self._holds)
        if not self._algorithm.prepare(unit):
            self._queue.defer(entry, is_charged=True)
            return Pause()
        entry.was_woken = False
        outcome = self._attempt(unit, entry, now)
        if isinstance(outcome, CallExtenders):
            return outcome
        nodes = self._new_room_taken(outcome)
        if nodes and self._queue.promote_rivals(entry, nodes):
            return Pause()
        if not isinstance(outcome, FailedAttempt):
            decision = self._bind(unit, entry, [pod for pod in outcome if not pod.is_late])
            self._drop_nominations(unit.members)  # those of the members that were not bound
            self._gangs.bound(gang, [pod for pod in outcome if pod.is_late], now)
            return decision
        outcome = self._with_reservation(gang, unit, entry, outcome)
        outcome = self._nominate(unit, outcome, now)
        decision, entry.outdated_plans = self._wait(entry, outcome, unit), 0
        self._gangs.failed(gang, entry.past_headroom[1] or entry.diagnosis or outcome.diagnosis)
        if entry.was_woken:
            self._queue.activate([entry])
        return decision

    def _with_reservation(
        self,
        gang: Gang,
        unit: SchedulingUnit,
        entry: QueueEntry,
        failure: FailedAttempt,
    ) -> FailedAttempt:
        reserver, why = self._reserver, failure.diagnosis
        if not why.nominated and failure.hint.examples:
            with self._giving_way(unit, entry):
                cause = reserver.consider(gang, unit, entry, why)
            if cause:
                failure = failure._replace(diagnosis=why._replace(behind=cause))
        else:
            reserver.drop(gang.ref)
        if reserver.follows_free_room(gang.ref):
            return failure._replace(hint=failure.hint._replace(in_any_room=True))
        return failure

    def _attempt(
        self, unit: SchedulingUnit, entry: QueueEntry, now: float
    ) -> Outcome | CallExtenders:
        if not self._cluster.extender_results.extenders:
            return self._try_place(unit, entry, now)
        if (to_ask := self._extender_requests.begin(unit)) is None:
            outcome = self._try_place(unit, entry, now)
            has_failed = isinstance(outcome, FailedAttempt) and not outcome.preempting
            if not self._extender_requests.end(unit, has_failed=has_failed):
                return outcome
            to_ask = self._extender_requests.begin(unit) or []
        self._queue.deactivate(entry, PodState.AWAITING_EXTENDERS)
        return CallExtenders(to_ask)

    def _try_place(self, unit: SchedulingUnit, entry: QueueEntry, now: float) -> Outcome:
        if unit.is_minimum:
            with self._giving_way(unit, entry) as plan:
                outcome = self._algorithm.try_place(unit, now)
        else:
            outcome = self._algorithm.try_place(unit, now)
        has_given_way = unit.is_minimum and plan.has_given_way
        checked = self._algorithm.verified(unit, outcome, now, has_given_way=has_given_way)
        if checked is None:
            raise OutdatedPlan
        return checked

    @contextmanager
    def _giving_way(self, unit: SchedulingUnit, entry: QueueEntry) -> Iterator[LongPlan]:
        plan = self.long_plan = LongPlan(self._cluster, self._queue, self._pods, entry, unit)
        may_give_way = entry.outdated_plans < MAX_OUTDATED_PLANS
        try:
            with self._pacer.giving_way(plan.set_aside if may_give_way else None):
                yield plan
        except Exception as error:
            # The search may have tripped over something that has gone. A real fault comes again.
            if plan.has_given_way:
                raise OutdatedPlan from error
            raise
        finally:
            self.long_plan = None

    def _new_room_taken(self, outcome: Outcome) -> set[str]:
        """Returns the nodes on which the outcome takes room that was not held for the unit."""
        if isinstance(outcome, FailedAttempt):
            outcome = outcome.preempting.plan.placed if outcome.preempting else []
        return {p.node_name for p in outcome if p.node_name != self._holds.nominated_node(p.uid)}

    def _bind(self, unit: SchedulingUnit, entry: QueueEntry, placed: list[Pod]) -> Decision:
        binds = [Bind(self._pods.pending[pod.uid], pod.node_name) for pod in placed]
        entry.has_failed, entry.outdated_plans, entry.is_owed_room = False, 0, False
        for pod in self._pacer.paced(placed):
            self._pods.assume(pod)
        self._holds.note_passing(placed, unit.entitlement)
        group = unit.gang.group if unit.gang else None
        return BindMembers(group, binds) if group else binds[0]

    def _wait(
        self, entry: QueueEntry, failure: FailedAttempt, unit: SchedulingUnit | None = None
    ) -> Decision:
        pending, why = self._pods.pending, failure.diagnosis
        if unit and self._cluster.quotas.by_name:
            since = self._algorithm.preemption.patience.since(unit.members[0])
            why = why._replace(put_off_since=since)
        if failure.preempting:
            self._pacer.lap()  # an attempt that found a plan has not failed
        is_guaranteed = bool(unit and unit.entitlement.is_guaranteed)
        entry.is_owed_room = is_guaranteed and why.reason is Reason.UNSCHEDULABLE
        (past, refusal), before = (
            split_by_headroom(entry, why, failure.limits, self._queue),
            entry.past_headroom,
        )
        entry.past_headroom = past, refusal
        if unit and unit.is_minimum and not refusal:
            why = self._provisioner.ask(unit, why, failure.limits, self._reserver.closed_to(unit))
        outdated = self._queue.add_unschedulable(entry, why, failure.hint)
        first = pending[entry.uids.first()[0]]
        if past or before[0]:
            outdated = sorted({*outdated, *(u for u in before[0] if u in entry.uids)} - past)
        if refusal:
            newly = sorted(past - before[0] if refusal == before[1] else past)
            told = Wait(first, refusal, [pending[uid] for uid in newly], failure.releases)
            if first.uid in past:
                return told._replace(notices=failure.notices)
            self._follow_up = told if newly else None
        wait = Wait(
            first, why, [pending[uid] for uid in outdated], failure.releases, failure.notices
        )
        return Preempt(wait, failure.preempting.evict) if failure.preempting else wait

    def _nominate(self, unit: SchedulingUnit, failure: FailedAttempt, now: float) -> FailedAttempt:
        if (found := failure.preempting) is None:
            return failure
        entitlement = as_placed(unit, found.plan.placed, found.plan.gone, self._holds).entitlement
        self._holds.note_passing(found.plan.placed, entitlement)
        self._pods.mark_evicting(eviction.pod.uid for eviction in found.evict.evictions)
        for pod in self._pacer.paced(found.plan.placed):
            self._holds.add(Purpose.NOMINATION, pod, entitlement)
        self._holds.mark(found.plan.placed, has_victims=bool(found.plan.victims))
        return failure._replace(notices=self._algorithm.preemption.begin(unit, found, now))

    def _drop_nominations(self, pods: Iterable[Pod]) -> None:
        for pod in self._pacer.paced(pods):
            self._holds.drop(Purpose.NOMINATION, pod.uid)
