"""Runs each policy's cycles when they are due, and starts the moves that they plan."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from berth.cluster.pacing import Pause
from berth.model.policy import Rebalancing
from berth.model.schemas.rebalance import MAX_SETTLING, RebalanceStatus
from berth.planner.decisions import Evict, Eviction, Fault, Rebalance
from berth.planner.move import Batch, Blocked
from berth.planner.pod_states import PodStates
from berth.planner.rebalance import records, windows
from berth.planner.rebalance.cycle import STRATEGIES, Cycle, Strategy, unsettled, work_ahead
from berth.planner.rebalance.effect import Effect, Effects
from berth.planner.rebalance.overload import usage_to_expect
from berth.planner.rebalance.plan import CyclePlan, RebalanceContext
from berth.planner.rebalance.records import Outcome
from berth.planner.rebalance.usage_needs import UsageNeeds
from berth.planner.unit import SchedulingUnit

_SAMPLE_SECONDS = 5.0
# A simulation may do this many times the work of a DryRun, since no pod waits behind it.
_SIMULATED_WORK = 60


class PolicyReport(NamedTuple):
    """What the runtime needs in order to write a policy's rebalancing status."""

    status: RebalanceStatus
    unmeasured: str | None
    """Which usage samples are lacking. Empty if none is, and None if the policy needs none."""
    effect: Effect | None = None
    """None until the pods have been surveyed."""


@dataclass(slots=True)
class _Schedule:
    due: float = -math.inf
    outcome: Outcome = field(default_factory=Outcome)
    fruitless: set[tuple[Strategy, str]] = field(default_factory=set)
    has_seen_all: bool = True
    together: dict[str, str] = field(default_factory=dict)


class Rebalancer:
    """Runs one cycle at a time, in short steps that scheduling can come between."""

    def __init__(self, context: RebalanceContext, pods: PodStates) -> None:
        self._context = context
        self._cluster = context.cluster
        self._pods = pods
        self._in_flight = context.in_flight
        self._usage_needs = UsageNeeds(context)
        self._schedules: dict[str, _Schedule] = {}
        self._to_resume: dict[str, RebalanceStatus] = {}
        self._cycle: Cycle | None = None
        self._next_sample = math.inf
        self._effects = Effects(
            context.cluster, context.utilization, context.names, context.pending
        )
        self._work = self._extra_work = 0
        self._is_simulating = False

    def resume(self, policy: str, status: RebalanceStatus) -> None:
        """Takes the status that an earlier run left. The next review resumes its moves."""
        self._to_resume[policy] = status

    def policies_changed(self, name: str) -> None:
        """Drops any running cycle, since one policy's change can give another one other nodes."""
        rebalancing = self._cluster.policies.rebalancing
        self._schedules.pop(name, None)
        self._context.overloads.to_measure.pop(name, None)
        self._effects.start_over(name)
        if name not in self._cluster.policies.by_name:
            self._in_flight.recent.pop(name, None)
        if name in rebalancing:
            self._schedules[name] = _Schedule()
        if self._cycle and not self._cycle.moves and self._cycle.plan.policy in self._schedules:
            self._schedules[self._cycle.plan.policy].due = -math.inf
        self._cycle = None
        self._next_sample = -math.inf
        self._in_flight.unreported.add(name)

    def stop(self) -> None:
        """Starts no further cycle. The moves in flight go on."""
        for schedule in self._schedules.values():
            schedule.due = math.inf

    def again(self, now: float) -> bool:
        """Makes a simulation's next cycles due at once. Returns False once they would do nothing.

        The last moves count as long over: their cooldowns have ended, and their usage has moved.
        """
        active = {k: v for k, v in self._schedules.items() if self._rules(k).is_active}
        moves = [move for schedule in active.values() for move in schedule.outcome.moves]
        has_seen_all = all(each.has_seen_all for each in active.values())
        is_settled = not self._schedules or (self._is_simulating and has_seen_all and not moves)
        work_left = _SIMULATED_WORK * work_ahead(self._cluster) - self._work
        if is_settled or work_left <= 0:
            self._end_simulation(() if is_settled else active, now)
            return False
        # After a cycle without moves, the next one tries every task.
        self._is_simulating, self._extra_work = True, 0 if moves else work_left // len(STRATEGIES)
        for move in moves:
            source, usage = move.pod.node_name, usage_to_expect(move.pod, self._cluster)
            self._in_flight.cooldowns.pop(self._in_flight.workload_of(move.pod), None)
            self._context.utilization.carry(usage, source, move.to)
            for name in (source, move.to):
                self._context.overloads.settling.pop(name, None)
        for schedule in self._schedules.values():
            schedule.due, schedule.outcome = -math.inf, Outcome()
            if not moves:
                schedule.fruitless.clear()
        return True

    def _end_simulation(self, cut_short: Collection[str], now: float) -> None:
        for policy in cut_short:
            schedule = self._schedules[policy]
            if unsettled(policy) not in (blocked := schedule.outcome.blocked):
                schedule.outcome = schedule.outcome._replace(blocked=[unsettled(policy), *blocked])
        self._effects.start_over()
        while self._effects.next_due <= now:
            self._effects.survey(now)
        self._in_flight.unreported.update(self._cluster.policies.by_name)

    def clock_went_back(self, now: float) -> None:
        self._effects.start_over()
        self._next_sample = -math.inf
        for policy, schedule in self._schedules.items():
            schedule.due = min(schedule.due, self._next_cycle(policy, now))

    def review(self, now: float) -> None:
        context = self._context
        while self._to_resume:
            policy, status = self._to_resume.popitem()
            records.resume(policy, status, self._in_flight, self._cluster, context.pending)
            context.overloads.settling |= {each.node: math.inf for each in status.settling}
        self._in_flight.review(context.pending, self._pods.assumed, now)
        if self._next_sample <= now:
            self._sample(now)
        if self._effects.next_due <= now:
            self._in_flight.unreported |= self._effects.survey(now)

    def next_due(self) -> float:
        reviews = self._next_sample, self._in_flight.next_due, self._effects.next_due
        return min(self.next_step(), *reviews)

    def next_step(self) -> float:
        return -math.inf if self._cycle else min(map(self._due, self._schedules), default=math.inf)

    def step(self, now: float) -> Rebalance | Pause | Fault:
        try:
            self._cycle = self._cycle or self._begin(now)
            return self._advance(self._cycle, now)
        except Exception as error:
            self._cycle = None
            return Fault(None, error)

    def call_off(
        self, decision: Rebalance, spared: Collection[str], refusals: dict[str, str], now: float
    ) -> None:
        """Ends the moves whose victims stay. `refusals` has the API server's words, by UID."""
        schedule = self._schedules.get(decision.policy, _Schedule())
        for move in (each for each in decision.moves if each.pod.uid in spared):
            refusal = refusals.get(move.pod.uid, "")
            self._in_flight.call_off(move, refusal, now)
            message = f"the eviction was refused: {refusal}"
            refused = [Blocked(str(move.pod), move.reason, message)] if refusal else []
            if self._cycle and move in self._cycle.moves:
                self._cycle.moves.remove(move)
                self._cycle.plan.blocked[:0] = refused
            moves, blocked = schedule.outcome
            schedule.outcome = Outcome(
                [each for each in moves if each != move], [*refused, *blocked]
            )

    def report_again(self, policy: str) -> None:
        self._in_flight.unreported.add(policy)

    def take_reports(self) -> dict[str, PolicyReport]:
        """Returns reports on the policies that may have changed, except those yet to be resumed."""
        ready = self._in_flight.unreported - self._to_resume.keys()
        self._in_flight.unreported -= ready
        return {policy: self._report(policy) for policy in ready}

    def _report(self, policy: str) -> PolicyReport:
        schedule = self._schedules.get(policy, _Schedule())
        rules = self._cluster.policies.rebalancing.get(policy)
        settling = sorted(self._context.overloads.settling) if rules and rules.is_active else []
        status = records.record(policy, schedule.outcome, self._in_flight, settling[:MAX_SETTLING])
        unmeasured = self._usage_needs.lacking(policy) if rules and rules.by_usage else None
        return PolicyReport(status, unmeasured, self._effects.by_policy.get(policy))

    def _rules(self, policy: str) -> Rebalancing:
        return self._cluster.policies.rebalancing[policy]

    def _next_cycle(self, policy: str, now: float) -> float:
        """A window gets a cycle as it opens, or one shorter than the interval could be missed."""
        rules = self._rules(policy)
        return min(now + rules.interval, windows.next_opening(rules.windows, now))

    def _due(self, policy: str) -> float:
        waits = self._rules(policy).by_usage and not self._cluster.usage.has_polled
        return math.inf if waits else self._schedules[policy].due

    def _sample(self, now: float) -> None:
        busy = {name for each in self._in_flight for name in (each.source, each.stand_in.node_name)}
        self._context.overloads.sample(now, busy)
        rebalancing = self._cluster.policies.rebalancing
        self._next_sample = now + _SAMPLE_SECONDS if rebalancing else math.inf
        self._in_flight.unreported.update(
            name for name in rebalancing if rebalancing[name].by_usage
        )

    def _begin(self, now: float) -> Cycle:
        policy = min(self._schedules, key=self._due)
        schedule = self._schedules[policy]
        schedule.due = self._next_cycle(policy, now)
        self._in_flight.shorten_cooldowns(policy, now)
        self._sample(now)
        schedule.together = {
            owner_uid: name
            for owner_uid, name in schedule.together.items()
            if any(pod.owner_uid == owner_uid for pod in self._cluster.pods_on(name))
        }
        plan = CyclePlan(self._context, policy, now, schedule.together)
        return Cycle(plan, schedule.fruitless, self._extra_work)

    def _advance(self, cycle: Cycle, now: float) -> Rebalance | Pause:
        if not cycle.is_planned:
            cycle.step()
        elif cycle.plan.batches:
            if taken := cycle.take(now):
                return self._start(cycle, *taken, now)
        else:
            self._conclude(cycle)
            self._work += cycle.plan.work
            self._cycle = None
        return Pause()

    def _start(
        self, cycle: Cycle, batch: Batch, unit: SchedulingUnit | None, now: float
    ) -> Rebalance:
        policy, context = cycle.plan.policy, self._context
        self._pods.mark_evicting(move.pod.uid for move in batch.moves)
        for move in batch.moves:
            self._in_flight.start(policy, move, now)
            owner_uid = move.pod.owner_uid
            if move.reason == "Consolidate" and (node := cycle.plan.together.get(owner_uid)):
                self._schedules[policy].together[owner_uid] = node
            if any(each.by_usage for each in self._cluster.policies.rebalancing.values()):
                context.overloads.settling |= dict.fromkeys((move.pod.node_name, move.to), math.inf)
        if unit:
            for pod in batch.nominees:
                # Its devices are chosen anew, since others may have taken the planned ones.
                context.queue.nominate(pod.on(pod.node_name), unit.entitlement)
        self._conclude(cycle)
        victim_sets = [[Eviction(move.pod, keeps_budgets=True)] for move in batch.moves]
        group = unit.gang.group if unit and unit.gang else None
        nominees = [pod for pod in batch.nominees if not pod.is_late]
        return Rebalance(policy, batch.moves, Evict(victim_sets, nominees, group))

    def _conclude(self, cycle: Cycle) -> None:
        policy, schedule = cycle.plan.policy, self._schedules[cycle.plan.policy]
        schedule.outcome, schedule.has_seen_all = cycle.outcome, cycle.has_seen_all
        self._context.overloads.to_measure[policy] = cycle.plan.to_measure
        self._in_flight.unreported.add(policy)
