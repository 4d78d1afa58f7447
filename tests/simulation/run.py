"""Plays one history under the checker, and shrinks one that fails."""

from collections import Counter, deque
from contextlib import ExitStack
from typing import NamedTuple
from unittest.mock import patch

from berth.cluster.pacing import TURN_SECONDS, Pause
from berth.planner.decisions import Bind, BindMembers, wait_of
from berth.planner.queue.entry import PodState
from tests.simulation.account import Violation
from tests.simulation.answers import check_answers
from tests.simulation.books import check_books
from tests.simulation.checker import Checker, crash
from tests.simulation.cluster import START, Cluster
from tests.simulation.generator import Generator
from tests.simulation.history import Audit
from tests.simulation.hours import Hours
from tests.simulation.rest import Rest

# Longer than a Job's backoff, a gang's timeout and the patience with a borrower, one after another.
_QUIET_SECONDS = 1600
_CALM_SECONDS = 100
_MAX_SECONDS = 24 * 3600
# From one event to the next, or to the end.
_EVICTIONS_PER_POD = 4
# Decisions in a row with no change of any pod.
_MAX_IDLE_STEPS = 500
# At their real values these would take most of the time, and no promise depends on them.
_FRUGAL = {
    "gangs.frameworks.late_hold._USUAL_SECONDS": 600.0,
    "gangs.placement._RANDOM_WORK_PER_NODE_SET": 12,
    "queue.scheduling_queue._RECHECK_SECONDS": 300.0,
    "rebalance.effect._REST_SECONDS": 300.0,
}
_MAX_DOZES = 1000


class Run:
    def __init__(self, setting, steps, only="", log=lambda line: None):
        """With `only`, it plays on past the violations whose kind does not have those words."""
        self._cluster = cluster = Cluster(setting)
        self._checker, self._is_timed = Checker(cluster), setting.tick > 0
        self._hours = Hours(cluster)
        self.steps, self._only, self._log = deque(steps), only, log
        self._last_change, self._last_eviction, self._delay = START, 0, 0
        self._evictions_left = self._idle_steps = 0
        self._is_audit_due = False
        self._may_interrupt = True
        self._dozes, self._last_waking = 0, START
        self.counts = Counter()
        cluster.store.pod_watchers.append(self._pod_changed)

    def play(self):
        """Returns the first violation, or None."""
        try:
            with ExitStack() as stack:
                for name, value in _FRUGAL.items():
                    stack.enter_context(patch(f"berth.planner.{name}", value))
                self._play()
        except Violation as violation:
            return violation
        except Exception as error:
            return crash(error)
        finally:
            self.counts += self._checker.evictions + self._cluster.counts
        return None

    def _play(self):
        cluster, clock = self._cluster, self._cluster.clock
        self._expect_next()
        for decision in cluster.engine.play(START + _MAX_SECONDS):
            self._count_idle_steps(decision)
            if decision and self._may_interrupt and self.steps and self.steps[0].interrupts:
                self._may_interrupt = False
                clock.after(0, self._interrupt)
            if isinstance(decision, Pause):
                continue
            if decision:
                self._say(lambda d=decision: _described(d))
                self._check(self._checker.check, decision)
                self._count_evictions(decision)
                self._hours.note(decision)
            elif self._is_at_rest():
                break
        else:
            if self._last_change > clock.now - _QUIET_SECONDS:
                raise Violation("the cluster does not come to rest")
        self._check(check_books, cluster)
        self._check(self._checker.check_safety_nets)
        self._check(self._hours.check)
        self._check(Rest(cluster, self._checker).check)
        self._check(check_answers, cluster, self.counts)

    def _is_at_rest(self):
        cluster = self._cluster
        is_sleepless = cluster.clock.now - self._last_waking < 0.02
        self._dozes, self._last_waking = (self._dozes + 1) * is_sleepless, cluster.clock.now
        if self._dozes > _MAX_DOZES:
            raise Violation(
                "the planner is always due", cluster.engine.scheduler.next_due() - START
            )
        if cluster.engine.executor.under_way:
            return False
        if self._is_audit_due:
            self._is_audit_due = False
            self.counts["audit"] += 1
            self._check(check_books, cluster)
        return not self.steps and cluster.clock.now > self._last_change + _QUIET_SECONDS

    def _check(self, check, *arguments):
        try:
            check(*arguments)
        except Violation as violation:
            if self._only in violation.kind:
                raise

    def _count_idle_steps(self, decision):
        cost = 0.05 if isinstance(decision, Pause) and self._is_timed else 1
        self._idle_steps = 0 if decision is None else self._idle_steps + cost
        if self._idle_steps > _MAX_IDLE_STEPS:
            raise Violation("the planner decides without end", _described(decision))

    def _count_evictions(self, decision):
        if hasattr(decision, "plan") and decision.plan.victim_sets:
            self._evictions_left -= len(decision.plan.victim_sets)
            self._last_eviction = self._cluster.clock.now
        if self._evictions_left < 0:
            raise Violation("the evictions do not end", dict(self._checker.evictions))

    def _expect_next(self):
        if self.steps:
            step = self.steps[0]
            self._cluster.clock.at(START + step.at + self._delay, lambda: self._when_due(step))

    def _when_due(self, step):
        if not self.steps or self.steps[0] is not step:
            return  # It has come early.
        if step.waits and self._cluster.clock.now < self._last_eviction + _CALM_SECONDS:
            self._delay += _CALM_SECONDS
            self._expect_next()
        else:
            self._take(step)

    def _take(self, step):
        self.steps.popleft()
        self._idle_steps = 0
        self._say(lambda: step.event)
        self._last_change = self._cluster.clock.now
        self._is_audit_due |= isinstance(step.event, Audit)
        self._checker.owed.clear()
        self._hours.before(step.event)
        self._cluster.apply(step.event)
        self._hours.save()
        pods = sum(not each.finished for each in self._cluster.store.pods.values()) + 5
        self._evictions_left = _EVICTIONS_PER_POD * pods
        self._expect_next()

    def _interrupt(self):
        """Takes one event between two steps, if a long plan has given way."""
        self._may_interrupt = True
        if not (self.steps and self.steps[0].interrupts):
            return
        if PodState.PLANNING in self._cluster.view.count_by_state():
            self.counts["event in a long plan"] += 1
            self._say(lambda: "a long plan gives way")
            self._cluster.busy_seconds += TURN_SECONDS
            self._take(self.steps[0])

    def _pod_changed(self, uid, old, new):
        self._idle_steps = 0
        self._last_change = self._cluster.clock.now
        if self._cluster.members[uid].work.is_foreign or (new and new.finished):
            self._checker.owed.clear()
        if new is None or new.finished:
            self._say(lambda: f"{uid} {new.phase if new else 'is gone'}")

    def _say(self, words):
        self._log(lambda: f"{self._cluster.clock.now - START:9.2f}  {words()}")


def _described(decision):
    words = [type(decision).__name__]
    if isinstance(decision, Bind | BindMembers):
        words += [f"{pod.uid}>{node}" for pod, node in getattr(decision, "binds", [decision])]
    if plan := getattr(decision, "plan", None):
        words += [f"{each.pod.uid}@{each.pod.node_name}" for each in plan.evictions]
        words += [f"to {move.to} ({move.reason})" for move in getattr(decision, "moves", ())]
        words += [f"for {pod.uid}>{pod.node_name}" for pod in plan.nominees]
    elif wait := wait_of(decision):
        words.append(f"{wait.pod.uid}: {wait.diagnosis.message}")
    return " ".join(words)


class Outcome(NamedTuple):
    seed: int
    kind: str
    """That of its violation, or empty."""
    counts: Counter
    """Its features, its evictions by kind, and its rarer events."""


def play_seed(seed, only=""):
    generator = Generator(seed)
    run = Run(generator.setting, generator.history(), only)
    violation = run.play()
    return Outcome(
        seed, violation.kind if violation else "", run.counts + Counter(generator.features)
    )


def shrunk(setting, steps, kind, only):
    """Returns a history that fails in the same way, and would not without any one of its steps."""

    def without(steps, left_out):
        shorter = [each for each in steps if not any(each is other for other in left_out)]
        violation = Run(setting, shorter, only).play()
        return shorter if violation and violation.kind == kind else steps

    # Most of a history is workloads that came and went long before, so they are tried in bulk.
    size = len(steps)
    while (size := size // 2) > 1:
        later = [each for each in steps if each.at]
        for start in range(0, len(later) - size // 2, size):
            steps = without(steps, later[start : start + size])
    before = None
    while before != (before := len(steps)):
        for step in steps:
            steps = without(steps, [step])
    return steps


def explained(seed, only="", most_lines=40):
    """Returns a failing seed's shortest history, and the end of what happens in it."""
    generator = Generator(seed)
    setting, steps = generator.setting, generator.history()
    run = Run(setting, steps, only)
    if violation := run.play():
        steps = shrunk(setting, steps[: len(steps) - len(run.steps)], violation.kind, only)
    lines = []
    violation = Run(setting, steps, only, lambda line: lines.append(line())).play()
    return "\n".join(
        [
            f"seed {seed}: {violation or 'no violation'}",
            f"  {setting}",
            *(
                f"  {step.at:5} {'!' * step.interrupts:1}{'~' * step.waits:1}{step.event}"
                for step in steps
            ),
            "What happens:",
            *lines[-most_lines:],
        ]
    )
