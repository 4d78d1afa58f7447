"""Gives the first pod or gang in the queue its turn, and books what comes of it."""

from collections.abc import Iterable

from berth.cluster.gang import Gang
from berth.cluster.state import Cluster
from berth.model.pod import Pod
from berth.planner.attempt import Attempts, Setback
from berth.planner.claim import Claim, claim_of_gang, claim_of_pod
from berth.planner.consultations import Consultations
from berth.planner.decisions import (
    Bind,
    BindMembers,
    Consult,
    Decision,
    Evict,
    Fault,
    Preempt,
    Wait,
)
from berth.planner.gangs.keeper import GangKeeper
from berth.planner.gangs.verdicts import not_ready
from berth.planner.holds import Purpose
from berth.planner.parking import Interest
from berth.planner.queue import Line
from berth.planner.roster import Roster
from berth.planner.waiting import Waiting

# Counting this many members takes about as long as one run of the filters.
_MEMBERS_PER_WORK = 30


class Turns:
    def __init__(
        self,
        cluster: Cluster,
        waiting: Waiting,
        pods: Roster,
        gangs: GangKeeper,
        attempts: Attempts,
        consultations: Consultations,
    ) -> None:
        self._cluster = cluster
        self._waiting = waiting
        self._holds = waiting.holds
        self._pods = pods
        self._gangs = gangs
        self._attempts = attempts
        self._consultations = consultations

    def take(self, now: float) -> Decision | None:
        """None if no line is worth trying now."""
        while line := self._waiting.queue.first():
            pod = self._pods.pending[line.uids.first()[0]]
            gang = self._cluster.gangs.by_member.get(pod.uid)
            is_minimum = gang is not None and line.key == gang.ref
            if gang and is_minimum and self._gangs.rests(gang, now):
                self._waiting.queue.put_aside(line)
                continue
            try:
                if gang and is_minimum:
                    return self._decide_for_gang(gang, line, now)
                return self._decide_for_pod(claim_of_pod(pod, gang), line, now)
            except Exception as error:
                self._pods.back_off(pod.uid, now)
                return Fault(pod, error)
        return None

    def _decide_for_pod(self, claim: Claim, line: Line, now: float) -> Decision:
        outcome = self._attempt(claim, line, now)
        if isinstance(outcome, Consult):
            return outcome
        if not isinstance(outcome, Setback):
            return self._bind(claim, outcome)
        self._nominate(claim, outcome.plan)
        return self._wait(self._waiting.add_alone(claim.members[0]), outcome)

    def _decide_for_gang(self, gang: Gang, line: Line, now: float) -> Decision:
        members, reserver = (
            [self._pods.pending[uid] for uid in line.in_order()],
            self._gangs.reserver,
        )
        if missing := not_ready(gang, members):
            self._drop_nominations(members)
            interest = Interest(missing.obstacles, (), 0)
            outcome: list[Pod] | Setback | Consult = Setback(
                missing, interest, None, False, len(members) // _MEMBERS_PER_WORK
            )
        else:
            claim = claim_of_gang(gang, members)
            outcome = self._attempt(claim, line, now)
        if isinstance(outcome, Consult):
            return outcome
        if not isinstance(outcome, Setback):
            self._drop_nominations(members)
            return self._bind(claim, outcome)

        # Room that pods were evicted for must not stand idle while the gang rests.
        work = 0 if outcome.plan else outcome.work // (3 if outcome.is_nominated else 1)
        if not missing and not outcome.is_nominated and self._gangs.is_overdue(gang, now):
            work += reserver.consider(gang, claim, line.uids.first()[1])
        else:
            reserver.drop(gang.ref)
        if reserver.current and reserver.current.gang == gang.ref:
            outcome = outcome._replace(interest=outcome.interest._replace(in_any_room=True))
        if outcome.plan:
            self._nominate(claim, outcome.plan)
        self._gangs.failed(gang, outcome.verdict, work, now)
        return self._wait(line, outcome)

    def _attempt(self, claim: Claim, line: Line, now: float) -> list[Pod] | Setback | Consult:
        if not self._cluster.opinions.extenders:
            return self._attempts.make(claim, now)
        if (to_ask := self._consultations.begin(claim)) is None:
            outcome = self._attempts.make(claim, now)
            has_failed = isinstance(outcome, Setback) and not outcome.plan
            if not self._consultations.end(claim, has_failed=has_failed):
                return outcome
            to_ask = self._consultations.begin(claim) or []
        self._waiting.queue.put_aside(line)
        return Consult(to_ask)

    def _bind(self, claim: Claim, placed: list[Pod]) -> Decision:
        binds = [Bind(self._pods.pending[pod.uid], pod.node_name) for pod in placed]
        for pod in placed:
            self._pods.assume(pod)
        group = claim.gang.group if claim.gang else None
        return BindMembers(group, binds) if group else binds[0]

    def _wait(self, line: Line, setback: Setback) -> Decision:
        pending = self._pods.pending
        news = self._waiting.park(line, setback.verdict, setback.interest)
        wait = Wait(pending[line.uids.first()[0]], setback.verdict, [pending[uid] for uid in news])
        return Preempt(wait, setback.plan) if setback.plan else wait

    def _nominate(self, claim: Claim, plan: Evict | None) -> None:
        if plan:
            self._pods.doom(eviction.pod.uid for eviction in plan.evictions)
            for pod in plan.nominees:
                self._holds.add(Purpose.NOMINATION, pod, claim.priority)

    def _drop_nominations(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            self._holds.drop(Purpose.NOMINATION, pod.uid)
