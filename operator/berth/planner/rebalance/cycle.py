"""Plans one policy's moves in short steps, and then hands them out one batch at a time."""

import math
from collections.abc import Callable, Iterator

from berth.cluster.state import Cluster
from berth.model.quantity import timestamp_of
from berth.model.schemas.rebalance import MAX_BLOCKED, MAX_MOVES
from berth.planner.gangs.placement import GangPlacer
from berth.planner.holds import LOWEST_PRIORITY
from berth.planner.move import Batch, Blocked, Move
from berth.planner.rebalance import windows
from berth.planner.rebalance.plan import CyclePlan, Task, is_sound
from berth.planner.rebalance.records import Outcome
from berth.planner.rebalance.strategies.consolidate import consolidate
from berth.planner.rebalance.strategies.defragment import defragment, unit_of
from berth.planner.rebalance.strategies.improve import improve
from berth.planner.rebalance.strategies.overloaded import overloaded
from berth.planner.rebalance.strategies.repair import repair
from berth.planner.rebalance.strategies.resizes import defragment_for_resizes
from berth.planner.unit import SchedulingUnit

Strategy = Callable[[CyclePlan], Iterator[Task | None]]

# No strategy undoes what an earlier one does: every move keeps the hard rules and the targets,
# and the last two keep the soft rules.
STRATEGIES: tuple[Strategy, ...] = (
    overloaded,
    defragment,
    defragment_for_resizes,
    repair,
    improve,
    consolidate,
)

# Work is counted in runs of the filters.
_WORK_PER_STEP = 16
# A strategy gets less where looking at all the pods takes a good part of the cycle.
_MAX_WORK_PER_STRATEGY = 900
_MIN_WORK_PER_STRATEGY = 300
_PODS_PER_WORK = 200
# What a DryRun may spend on its further rounds, on a small cluster and on the largest.
_MAX_WORK_AHEAD = 10_000
_MIN_WORK_AHEAD = 150


def work_ahead(cluster: Cluster) -> int:
    """Returns the work that looking ahead may take. Each unit takes longer on more nodes."""
    return max(_MAX_WORK_AHEAD * 100 // (100 + len(cluster.nodes)), _MIN_WORK_AHEAD)


def unsettled(policy: str) -> Blocked:
    message = "the list of moves ends before the cluster has settled, so more may follow"
    return Blocked(policy, "Unsettled", message)


class Cycle:
    """One run of all strategies for one policy."""

    def __init__(
        self, plan: CyclePlan, fruitless: set[tuple[Strategy, str]], extra_work: int = 0
    ) -> None:
        """`fruitless` outlasts the cycle. Its tasks are skipped until all others had a turn."""
        self.plan = plan
        usual = _MAX_WORK_PER_STRATEGY - len(plan.cluster.pods) // _PODS_PER_WORK
        self._work_per_strategy: float = max(usual, _MIN_WORK_PER_STRATEGY) + extra_work
        self._fruitless = fruitless
        self._nodes = dict(plan.cluster.nodes.by_name)
        self._planning: Iterator[None] | None = self._plan()
        self._unfinished: list[Task] = []
        """The tasks that have made moves, or that the limits have held back."""
        self.moves: list[Move] = []
        self.has_seen_all = not fruitless
        """False if a strategy leaves some of its tasks to another cycle."""

    @property
    def is_planned(self) -> bool:
        return self._planning is None

    @property
    def outcome(self) -> Outcome:
        return Outcome(list(self.moves), list(self.plan.blocked))

    def step(self) -> None:
        """Plans a little further, and leaves no trial open."""
        plan = self.plan
        limit = plan.work + _WORK_PER_STEP
        with plan.in_effect():
            for _ in self._planning or ():
                plan.cluster.pacer.checkpoint()
                plan.work += 1
                if plan.work >= limit:
                    return
        self._planning = None

    def take(self, now: float) -> tuple[Batch, SchedulingUnit | None] | None:
        """Returns the next batch and the unit that it makes room for, or None if it is outdated."""
        plan = self.plan
        batch = plan.batches.pop(0)
        if not windows.is_open(plan.rules.windows, now):
            return None
        waiter = next((pod for pod in batch.nominees if not pod.is_late), None)
        unit = unit_of(plan, waiter.uid) if waiter else None
        members = {pod.uid for pod in unit.members} if unit else set()
        if not all(pod.uid in members for pod in batch.nominees):
            return None
        sources = {move.pod.node_name for move in batch.moves}
        if any(plan.cluster.nodes.by_name.get(name) != self._nodes.get(name) for name in sources):
            return None  # the cause may be gone
        owner = unit.owner if unit else ""
        plan.protection.refresh()
        with plan.context.queue.holds.seen_by(LOWEST_PRIORITY._replace(owner=owner)):
            if not is_sound(plan, batch, GangPlacer(plan.cluster, unit) if unit else None):
                return None
        self.moves += batch.moves
        return batch, unit

    def _plan(self) -> Iterator[None]:
        plan = self.plan
        yield from plan.take_stock()
        yield from self._round(self._fruitless)
        if not windows.is_open(plan.rules.windows, plan.now):
            self._wait_for_a_window()
        elif not plan.rules.is_active:
            yield from self._look_ahead()

    def _round(self, fruitless: set[tuple[Strategy, str]]) -> Iterator[None]:
        self._unfinished = []
        for strategy in STRATEGIES:
            yield from self._pursue(strategy, fruitless)

    def _pursue(self, strategy: Strategy, fruitless: set[tuple[Strategy, str]]) -> Iterator[None]:
        """Runs a strategy's tasks up to a bound on work. Later cycles take up the others."""
        plan, spent = self.plan, 0
        for task in strategy(plan):
            if plan.limits.remaining <= 0 and len(plan.blocked) >= MAX_BLOCKED:
                return
            if task and (strategy, task.subject) not in fruitless:
                work = plan.work
                if not self._run(task):
                    fruitless.add((strategy, task.subject))
                spent += 1 + plan.work - work
                if spent >= self._work_per_strategy:
                    self.has_seen_all = False
                    return
                yield
            elif task is None:
                yield
        fruitless -= {each for each in fruitless if each[0] is strategy}

    def _run(self, task: Task) -> bool:
        """Returns whether the task may have more to do in the next round."""
        plan, before = self.plan, len(self.plan.batches)
        task.plan()
        if is_unfinished := len(plan.batches) > before or plan.limits.remaining <= 0:
            self._unfinished.append(task)
        return is_unfinished

    def _wait_for_a_window(self) -> None:
        plan = self.plan
        opens = timestamp_of(windows.next_opening(plan.rules.windows, plan.now))
        plan.blocked[:0] = [
            Blocked(
                str(pod), reason, f"its move to {to} waits for a window, which opens at {opens}"
            )
            for batch in plan.batches
            for pod, to, reason, _ in batch.moves
        ]
        plan.batches = []

    def _look_ahead(self) -> Iterator[None]:
        """Lists a DryRun's moves, each round as if those before it were over, until none is left.

        The problems that it leaves are those of the settled cluster.
        """
        plan, self._work_per_strategy = self.plan, math.inf
        limit = plan.work + work_ahead(plan.cluster)
        is_costly, first_problems = plan.work > work_ahead(plan.cluster) // 10, list(plan.blocked)
        while plan.batches or not self.has_seen_all:
            self.has_seen_all = True
            self.moves += (move for batch in plan.batches for move in batch.moves)
            plan.imagine_made()
            plan.blocked.clear()
            rounds = [self._round(set())]
            if is_costly:  # the known problems go first, since looking for others takes long
                rounds.insert(0, self._carry_on())
            for each in rounds:
                for _ in () if plan.batches else each:
                    if plan.work > limit or len(self.moves) + len(plan.batches) > MAX_MOVES:
                        plan.batches, plan.blocked = [], [unsettled(plan.policy), *first_problems]
                        return
                    yield

    def _carry_on(self) -> Iterator[None]:
        tasks, self._unfinished = self._unfinished, []
        for task in tasks:
            if self.plan.limits.remaining <= 0:
                self._unfinished.append(task)
            else:
                self._run(task)
                yield
        self.plan.blocked.clear()
