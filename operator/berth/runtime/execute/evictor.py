"""Confirms that a preemption, release or move still stands, and sees it through the gate."""

import asyncio
import logging

from berth.kube.client import ApiError
from berth.kube.faults import Faults, Step
from berth.kube.workqueue.fair_queue import FairQueue
from berth.planner import results
from berth.planner.decisions import Evict, Rebalance, plan_of
from berth.runtime.execute.binder import Binder, GroupReads
from berth.runtime.execute.eviction_gate import EvictionGate, Removal, namespace_of, subject_of
from berth.runtime.execute.suspender import Leaving
from berth.runtime.status.pod import PodConditions
from berth.runtime.status.policy import PolicyStatuses

log = logging.getLogger(__name__)

_PLANS_PER_NAMESPACE = 32
_NOMINATIONS_AT_ONCE = 16


class Evictor:
    """Carries out preemptions, releases and moves, once it has made sure that the plan stands."""

    def __init__(
        self,
        report: results.Report,
        gate: EvictionGate,
        binder: Binder,
        groups: GroupReads,
        conditions: PodConditions,
        policies: PolicyStatuses,
        *,
        faults: Faults,
    ) -> None:
        self._faults = faults
        self._report = report
        self._gate = gate
        self._binder = binder
        self._groups = groups
        self._conditions = conditions
        self._policies = policies
        self._queue: FairQueue[Evict | Rebalance] = FairQueue(_PLANS_PER_NAMESPACE)
        self._in_flight = 0

    def __len__(self) -> int:
        return self._in_flight

    def submit(self, decision: Evict | Rebalance) -> None:
        self._conditions.expect_confirmation({pod.uid for pod in plan_of(decision).nominees})
        self._in_flight += 1
        self._queue.put(namespace_of(decision), decision)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(self._queue.workers):
                tasks.create_task(self._work(tasks))

    async def _work(self, tasks: asyncio.TaskGroup) -> None:
        while True:
            namespace, decision = await self._queue.get()
            result: results.Result = results.PlanAbandoned(decision)
            with self._faults.isolating(Step.EVICT, subject_of(decision)):
                if await self._is_confirmed(decision):
                    result = await self._gate.evict(removal := Removal.of(decision))
                    # A job's controller may be slow, and no worker waits for it.
                    for leaving in removal.leaving:
                        tasks.create_task(self._see_out(leaving, removal))
            with self._faults.isolating(Step.EVICT, subject_of(decision)):
                self._report(result)
            self._queue.done(namespace)
            self._in_flight -= 1

    async def _see_out(self, leaving: Leaving, removal: Removal) -> None:
        """Evicts the pods that suspending their job did not remove, as when it was resumed."""
        with self._faults.isolating(Step.EVICT, subject_of(removal.decision)):
            staying = await self._gate.stragglers(leaving, removal)
            rest = plan_of(removal.decision)._replace(victim_sets=[staying], suspensions=())
            uids = {each.pod.uid for each in staying}
            if staying and rest.fresh_start:
                cause = "its job did not stay suspended"
                self._report(results.EvictionRefused(rest, uids, staying[0].pod, cause))
            elif staying:
                log.warning("%s: suspending it has not removed its pods", leaving.job)
                self.submit(rest)

    async def _is_confirmed(self, decision: Evict | Rebalance) -> bool:
        """Stores the plan's moves and nominations, and returns whether it still stands.

        Storing them first keeps their room held across a restart.
        """
        plan = plan_of(decision)
        try:
            if isinstance(decision, Rebalance) and not await self._policies.write_down(
                decision.policy
            ):
                return False
            if plan.group and not await self._groups.is_current(plan.group):
                return False
            if plan.resized:
                return await self._conditions.is_still_deferred(plan.resized)
            if not await self._binder.would_bind(plan.nominees):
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
