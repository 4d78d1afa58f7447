"""Carries out preemptions, releases and moves: first makes sure that the plan still stands."""

import asyncio
import logging
from collections.abc import Callable

from berth.kube.api import ApiError
from berth.model.pod import Pod
from berth.planner.decisions import Evict, Rebalance
from berth.planner.scheduler import Scheduler
from berth.runtime import clock
from berth.runtime.calm import Calm
from berth.runtime.causes import cause_of, cause_of_moves
from berth.runtime.eviction_gate import EvictionGate
from berth.runtime.group_reads import GroupReads
from berth.runtime.pod_conditions import PodConditions
from berth.runtime.policy_status import PolicyStatuses

log = logging.getLogger(__name__)

_WORKERS = 32
_NOMINATIONS_AT_ONCE = 16


class Displacer:
    def __init__(
        self,
        scheduler: Scheduler,
        gate: EvictionGate,
        groups: GroupReads,
        conditions: PodConditions,
        policies: PolicyStatuses,
        *,
        calm: Calm,
        wake: Callable[[], None],
    ) -> None:
        self._scheduler = scheduler
        self._gate = gate
        self._groups = groups
        self._conditions = conditions
        self._policies = policies
        self._calm = calm
        self._wake = wake
        self._queue: asyncio.Queue[Evict | Rebalance] = asyncio.Queue()
        self._under_way = 0

    def __len__(self) -> int:
        return self._under_way

    def submit(self, work: Evict | Rebalance) -> None:
        plan = work if isinstance(work, Evict) else work.plan
        self._conditions.expect_confirmation({pod.uid for pod in plan.nominees})
        self._under_way += 1
        self._calm.note(self, len(self))
        self._queue.put_nowait(work)

    async def run(self) -> None:
        await asyncio.gather(*(self._work() for _ in range(_WORKERS)))

    async def _work(self) -> None:
        while True:
            work = await self._queue.get()
            await (self._evict(work) if isinstance(work, Evict) else self._move(work))
            self._under_way -= 1
            self._calm.note(self, len(self))
            self._wake()

    async def _evict(self, plan: Evict) -> None:
        scheduler = self._scheduler
        if not await self._is_confirmed(plan):
            scheduler.abandon(plan, clock.now())
            return
        result = await self._gate.evict(
            plan.units, cause_of(plan), lambda _: scheduler.still_wants(plan)
        )
        if refusal := result.refusal:
            scheduler.eviction_refused(refusal.victim, str(refusal.error), clock.now())

    async def _move(self, moves: Rebalance) -> None:
        scheduler, plan = self._scheduler, moves.plan

        def is_wanted(victim: Pod) -> bool:
            return scheduler.still_wants(plan) and scheduler.rebalancer.still_wants(moves, victim)

        if await self._is_confirmed(plan, moves.policy):
            spared, refusal = await self._gate.evict(plan.units, cause_of_moves(moves), is_wanted)
        else:
            spared, refusal = {move.pod.uid for move in moves.moves}, None
            scheduler.abandon(plan, clock.now())
        refusals = {refusal.victim.uid: str(refusal.error)} if refusal else {}
        scheduler.rebalancer.call_off(moves, spared, refusals, clock.now())

    async def _is_confirmed(self, plan: Evict, moved_by: str = "") -> bool:
        """Once nominations and moves are written down, their room is held across a restart."""
        try:
            if moved_by and not await self._policies.write_down(moved_by):
                return False
            if plan.group and not await self._groups.is_current(plan.group):
                return False
            for start in range(0, len(plan.nominees), _NOMINATIONS_AT_ONCE):
                batch = plan.nominees[start : start + _NOMINATIONS_AT_ONCE]
                if not all(await asyncio.gather(*map(self._conditions.confirm, batch))):
                    return False
        except ApiError as error:
            log.warning("evicting nobody, since a plan could not be confirmed: %s", error)
            return False
        finally:
            self._conditions.end_confirmation({pod.uid for pod in plan.nominees})
        return True
