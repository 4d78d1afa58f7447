"""One attempt to place a unit. `SchedulingAlgorithm.try_place` shows the order of all it tries."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from berth.allocators.devices.allocator import devices_of
from berth.allocators.protocol import ClaimRelease
from berth.filters.rejection import RequeueOn
from berth.model.pod import Pod
from berth.model.reasons import Reason
from berth.planner.arbiter.entitlement import Purpose
from berth.planner.decisions import ReclaimNotice
from berth.planner.diagnosis.causes import PastLimit
from berth.planner.diagnosis.diagnosis import Diagnosis, stated
from berth.planner.feasibility import feasible_nodes, fits_on, passing_nodes
from berth.planner.gangs.causes import cause_of_shortage
from berth.planner.gangs.frameworks.late_hold import lacks_late_nominees, nominate_late_members
from berth.planner.gangs.messages import too_varied, why_it_does_not_fit
from berth.planner.gangs.placement import GangPlacer, find_layout, needs_gang_placer
from berth.planner.gangs.promises import binding_promises
from berth.planner.holds import Holds
from berth.planner.in_the_way import queue_standing, with_nearest_miss
from berth.planner.plan import Plan
from berth.planner.preemption.preemptor import Preempting, Preemption
from berth.planner.queue.entry import QueueingHint
from berth.planner.quota.limits import limits_on, may_not_borrow, with_limit
from berth.planner.reservation import Reserver
from berth.planner.scoring import NodeScorer
from berth.planner.unit import SchedulingUnit, as_placed, each_way, entitled
from berth.planner.verify import Flaw, Verifier


class FailedAttempt(NamedTuple):
    """Why a unit cannot start now, what it waits for, and any evictions that would make room."""

    diagnosis: Diagnosis
    hint: QueueingHint
    preempting: Preempting | None = None
    limits: Sequence[PastLimit] = ()
    releases: Sequence[ClaimRelease] = ()
    notices: Sequence[ReclaimNotice] = ()


Outcome = list[Pod] | FailedAttempt


class SchedulingAlgorithm:
    """Finds nodes for one unit: its nominated nodes, then free room, then by preemption."""

    def __init__(
        self,
        holds: Holds,
        scorer: NodeScorer,
        preemption: Preemption,
        reserver: Reserver,
        pending: Mapping[str, Pod],
    ) -> None:
        self._pending = pending
        self._cluster = holds.cluster
        self._devices = devices_of(holds.cluster)
        self._holds = holds
        self._scorer = scorer
        self._reserver = reserver
        self.preemption = preemption
        self.verifier = Verifier(holds, preemption)

    def try_place(self, unit: SchedulingUnit, now: float) -> Outcome:
        """Returns the members on their nodes if they can start now, and else why they cannot."""
        holds, placer = self._holds, self._placer(unit)
        if placer and (refusal := too_varied(placer)):
            return FailedAttempt(refusal, QueueingHint(RequeueOn.NONE, (), 0))
        if nominees := holds.nominees(unit.members):
            if unit.is_minimum and lacks_late_nominees(unit, nominees, self._cluster):
                nominate_late_members(
                    unit, nominees, self.preemption.leaving(unit, nominees, now), holds
                )
                nominees = holds.nominees(unit.members)
            if placed := self._on_nominated_nodes(unit, nominees, now):
                return placed
            nominees = holds.nominees(unit.members)
        may_backfill = self._reserver.may_backfill(unit, now)
        if not nominees and (held := self._reserver.holds_guarantee_from(unit, may_backfill)):
            return FailedAttempt(held, QueueingHint(held.requeue_on, (), 0))
        for way in each_way(unit):
            placer = placer if way is unit else self._placer(way)
            with holds.seen_by(way.requester(may_backfill=may_backfill)):
                found = self._in_free_room(way, placer)
            if not isinstance(found, Diagnosis) and self._is_as_entitled(way, found):
                return found
        assert isinstance(found, Diagnosis)
        with holds.seen_by(way.requester(may_backfill=may_backfill)):
            limits = limits_on(unit, self._cluster)
            found = may_not_borrow(unit, self._cluster) or with_limit(found, limits)
            failure = FailedAttempt(found, self._hint(way, placer), limits=limits)
        return self._with_preemption(failure, unit, nominees, now)

    def verified(
        self, unit: SchedulingUnit, outcome: Outcome, now: float, *, has_given_way: bool
    ) -> Outcome | None:
        """Returns the outcome as it may be acted on, or None if changes have overtaken it."""
        preempting = outcome.preempting if isinstance(outcome, FailedAttempt) else None
        if not preempting and (isinstance(outcome, FailedAttempt) or not unit.is_minimum):
            return outcome
        unit = entitled(unit, self._holds) if has_given_way else unit
        may_backfill = self._reserver.may_backfill(unit, now)
        if isinstance(outcome, FailedAttempt) and preempting and has_given_way:
            with self._holds.seen_by(unit.requester(may_backfill=may_backfill)):
                found = self._in_free_room(unit, self._placer(unit))
            if not isinstance(found, Diagnosis):
                return self.verified(unit, found, now, has_given_way=True)
            preempting = self.preemption.trimmed(
                unit, preempting.plan, now, may_backfill=may_backfill
            )
            if preempting is None:
                return None
            outcome = outcome._replace(preempting=preempting)
        plan = preempting.plan if preempting else Plan(outcome if isinstance(outcome, list) else [])
        if any(self._holds.nominated_node(pod.uid) for pod in plan.placed):
            may_backfill, unit = True, unit._replace(has_made_room=True)
        checked = self.verifier.verify(plan, unit, now, may_backfill=may_backfill)
        if not isinstance(checked, Flaw):
            return outcome if preempting else checked.placed
        if has_given_way:
            return None
        self.verifier.refusals[checked] += 1
        refusal = stated(Reason.SCHEDULER_ERROR, f"the last check refused its plan: {checked}")
        return FailedAttempt(refusal, QueueingHint(RequeueOn.OUTSIDE, (), 0))

    def prepare(self, unit: SchedulingUnit) -> bool:
        """Does a part of the long work that its claims may need. True once it can be tried."""
        return self._devices.prepare(unit.members)

    def leftovers(self, pods: Sequence[Pod], diagnosis: Diagnosis) -> list[ClaimRelease]:
        is_hindered = RequeueOn.CLAIMS in diagnosis.requeue_on
        return self._devices.leftovers(pods, self._pending, is_hindered=is_hindered)

    def lacks_free_room(self, unit: SchedulingUnit, now: float) -> bool:
        """Whether a single pod is sure not to start now. This is far quicker than saying why."""
        pod = unit.members[0]
        if self._holds.nominated_node(pod.uid):
            return False
        requester = unit.requester(may_backfill=self._reserver.may_backfill(unit, now))
        with self._holds.seen_by(requester._replace(ceiling=None)):
            return passing_nodes(pod, self._cluster) is None

    def _placer(self, unit: SchedulingUnit) -> GangPlacer | None:
        return GangPlacer(self._cluster, unit) if needs_gang_placer(unit, self._cluster) else None

    def _on_nominated_nodes(
        self, unit: SchedulingUnit, nominees: list[Pod], now: float
    ) -> list[Pod]:
        """Returns the nominees if they can start there, and ends a useless nomination."""
        holds, cluster, preemption = self._holds, self._cluster, self.preemption
        will_fit = False
        if all(pod.node_name in cluster.nodes.by_name for pod in nominees):
            nodes = {pod.node_name for pod in nominees} if cluster.quotas.by_name else ()
            gone = [pod for n in nodes for pod in cluster.pods_on(n) if cluster.is_leaving(pod)]
            # Pods were evicted for this room, so a reservation does not keep the nominees out.
            now_entitled = as_placed(unit, nominees, (), holds)
            with holds.seen_by(now_entitled.requester(may_backfill=True)):
                if placed := self._confirmed(now_entitled, nominees):
                    return placed
            unit = as_placed(unit, nominees, gone, holds)
            holds.set_entitlement(nominees, unit.entitlement)
            with holds.seen_by(unit.requester(may_backfill=True)):
                leaving = preemption.leaving(unit, nominees, now)
                with cluster.trial(anticipates=True) as trial:
                    trial.remove(leaving)
                    will_fit = bool(self._confirmed(unit, nominees))
        if will_fit:
            holds.mark(nominees, was_passed=False)
            if not preemption.has_waited_enough(unit, nominees, now):
                return []
        elif passed := holds.passed_beside(nominees):
            # It is their room that has gone, and they have yet to find out.
            for pod in passed:
                preemption.breaker.room_lost(holds.nominations_of([pod]), now)
                holds.drop(Purpose.NOMINATION, pod.uid)
            return self._on_nominated_nodes(unit, nominees, now)
        elif unit.pods.min_resources and not unit.has_made_room:
            # Whoever has taken the rest would do so again after each eviction.
            return self._on_nominated_nodes(unit._replace(has_made_room=True), nominees, now)
        else:
            preemption.breaker.room_lost(holds.nominations_of(nominees), now)
        for pod in cluster.pacer.paced(nominees):
            holds.drop(Purpose.NOMINATION, pod.uid)
        return []

    def _confirmed(self, unit: SchedulingUnit, nominees: list[Pod]) -> list[Pod]:
        if placer := self._placer(unit):
            return placer.confirmed(nominees) or []
        return [self._cluster.reserve(nominees[0])] if fits_on(nominees[0], self._cluster) else []

    def _in_free_room(
        self, unit: SchedulingUnit, placer: GangPlacer | None
    ) -> list[Pod] | Diagnosis:
        cluster = self._cluster
        scoring = cluster.policies.effective(unit.lead.identity).scoring
        if placer:
            layout = find_layout(placer, partial(self._scorer.best, scoring=scoring))
            if layout.is_complete:
                return layout.placed
            behind = cause_of_shortage(placer, layout, self._holds)
            return why_it_does_not_fit(placer, layout).with_behind(behind)
        (pod,) = unit.members
        feasible = feasible_nodes(pod, cluster)
        if not isinstance(feasible, Diagnosis):
            return [cluster.reserve(pod.on(self._scorer.best(pod, feasible, scoring)))]
        return with_nearest_miss(feasible, pod, self._holds)

    def _is_as_entitled(self, unit: SchedulingUnit, placed: list[Pod]) -> bool:
        """A gang's members together may use up what was idle for each of them."""
        if unit.ceiling is None or not unit.is_minimum:
            return True
        return as_placed(unit, placed, (), self._holds).entitlement.is_guaranteed

    def _hint(self, unit: SchedulingUnit, placer: GangPlacer | None) -> QueueingHint:
        examples = [shape[0] for shape in placer.shapes] if placer else unit.members
        in_any_room = bool(unit.pods.min_resources or binding_promises(unit, self._cluster))
        return QueueingHint(RequeueOn.NONE, examples, unit.priority, False, in_any_room)

    def _with_preemption(
        self, failure: FailedAttempt, unit: SchedulingUnit, nominees: list[Pod], now: float
    ) -> FailedAttempt:
        diagnosis, hint = failure.diagnosis, failure.hint
        # With its claims cleared it may fit elsewhere, so nobody is evicted before that.
        failure = failure._replace(releases=self.leftovers(unit.members, diagnosis))
        if not nominees and not failure.releases:
            may_backfill = self._reserver.may_backfill(unit, now)
            outcome = self.preemption.plan(unit, now, may_backfill=may_backfill)
            if isinstance(outcome, Preempting):
                failure, nominees = failure._replace(preempting=outcome), outcome.plan.placed
            else:
                requeue_on = diagnosis.requeue_on | outcome.requeue_on
                diagnosis = diagnosis._replace(preemption=outcome.cause, requeue_on=requeue_on)
                standing = queue_standing(diagnosis, unit, self._cluster)
                diagnosis = diagnosis._replace(standing=standing)
                hint = hint._replace(displaces=outcome.may_displace)
                failure = failure._replace(notices=outcome.notices)
        diagnosis = diagnosis._replace(nominated=tuple(sorted({p.node_name for p in nominees})))
        hint = self._for_queues(hint._replace(requeue_on=diagnosis.requeue_on), unit, nominees)
        return failure._replace(diagnosis=diagnosis, hint=hint)

    def _for_queues(
        self, hint: QueueingHint, unit: SchedulingUnit, nominees: list[Pod]
    ) -> QueueingHint:
        """Adds the changes of the Queues' use that could help."""
        quotas, events = self._cluster.quotas, hint.requeue_on
        # Less use may bring it within a limit, the guarantee or a fair share.
        if unit.entitlement.queue:
            events |= RequeueOn.QUOTA
        may_reclaim = bool(self._holds.arbiter.grounds_to_reclaim(unit.entitlement))
        if nominees:
            return hint._replace(
                requeue_on=events | RequeueOn.PROTECTION if may_reclaim else events
            )
        if may_reclaim or (quotas.by_name and RequeueOn.OTHERS_RULES in events and hint.displaces):
            events |= RequeueOn.SHARES  # a pod that is within its guarantee now may cease to be
        return hint._replace(requeue_on=events, in_any_room=hint.in_any_room or may_reclaim)
