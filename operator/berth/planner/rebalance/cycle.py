"""Plans one policy's moves in short steps, and then hands them out one batch at a time."""

from collections.abc import Callable, Iterator

from berth.model.rebalance_resource import MOST_BLOCKED
from berth.planner.claim import Claim
from berth.planner.gangs.arranger import Arranger
from berth.planner.holds import EVERY_HOLD_BINDS
from berth.planner.rebalance.consolidate import consolidate
from berth.planner.rebalance.defragment import claim_of, defragment
from berth.planner.rebalance.draft import Draft
from berth.planner.rebalance.move import Batch, Move
from berth.planner.rebalance.records import Outcome
from berth.planner.rebalance.relieve import relieve
from berth.planner.rebalance.repair import repair
from berth.planner.rebalance.soundness import is_sound
from berth.planner.rebalance.task import Task

Strategy = Callable[[Draft], Iterator[Task | None]]

# No strategy undoes what an earlier one does: every move keeps the hard rules and the targets.
STRATEGIES: tuple[Strategy, ...] = (relieve, defragment, repair, consolidate)

# In runs of the filters.
_WORK_PER_STEP = 10
_WORK_PER_STRATEGY = 600


class Cycle:
    def __init__(self, draft: Draft, fruitless: set[tuple[Strategy, str]]) -> None:
        """`fruitless` outlasts the cycle: tasks to pass over until all the others had a turn."""
        self.draft = draft
        self._fruitless = fruitless
        self._nodes = dict(draft.cluster.nodes.by_name)
        self._planning: Iterator[None] | None = self._plan()
        self.moves: list[Move] = []

    @property
    def is_planned(self) -> bool:
        return self._planning is None

    @property
    def outcome(self) -> Outcome:
        return Outcome(list(self.moves), list(self.draft.blocked))

    def step(self) -> None:
        draft = self.draft
        limit = draft.work + _WORK_PER_STEP
        with draft.in_effect():
            for _ in self._planning or ():
                draft.work += 1
                if draft.work >= limit:
                    return
        self._planning = None
        if not draft.rules.is_active:
            self.moves = [move for batch in draft.batches for move in batch.moves]
            draft.batches = []

    def take(self) -> tuple[Batch, Claim | None] | None:
        """The next batch, if it still stands, with the claim that it makes room for."""
        draft = self.draft
        batch = draft.batches.pop(0)
        claim = claim_of(draft, batch.nominees[0].uid) if batch.nominees else None
        waiting = {pod.uid for pod in claim.members} if claim else set()
        if not all(pod.uid in waiting for pod in batch.nominees):
            return None
        sources = {move.pod.node_name for move in batch.moves}
        if any(draft.cluster.nodes.by_name.get(name) != self._nodes.get(name) for name in sources):
            return None  # the cause may be gone
        owner = claim.claimant(borrows=False).owner if claim else ""
        draft.around.waiting.holds.enforce(EVERY_HOLD_BINDS._replace(owner=owner))
        draft.protection.refresh()
        if not is_sound(draft, batch, Arranger(draft.cluster, claim) if claim else None):
            return None
        self.moves += batch.moves
        return batch, claim

    def _plan(self) -> Iterator[None]:
        yield from self.draft.survey.take()
        for strategy in STRATEGIES:
            yield from self._pursue(strategy)

    def _pursue(self, strategy: Strategy) -> Iterator[None]:
        """The work is bounded, so a strategy with too many tasks takes several cycles for them."""
        draft, spent = self.draft, 0
        for task in strategy(draft):
            if draft.quota.remaining <= 0 and len(draft.blocked) >= MOST_BLOCKED:
                return
            if task and (strategy, task.subject) not in self._fruitless:
                work, batches = draft.work, len(draft.batches)
                task.plan()
                if len(draft.batches) == batches and draft.quota.remaining > 0:
                    self._fruitless.add((strategy, task.subject))
                spent += 1 + draft.work - work
                if spent >= _WORK_PER_STRATEGY:
                    return
                yield
            elif task is None:
                yield
        self._fruitless -= {each for each in self._fruitless if each[0] is strategy}
