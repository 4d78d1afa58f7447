"""Carries out preemptions and releases: first makes sure that the plan still stands."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial

from berth.kube.api import ApiError
from berth.kube.events import PREEMPTED, RELEASED
from berth.model.pod import Pod
from berth.planner.decisions import Evict
from berth.planner.scheduler import Scheduler
from berth.runtime import clock
from berth.runtime.eviction_gate import Cause, EvictionGate
from berth.runtime.group_reads import GroupReads
from berth.runtime.pod_conditions import PodConditions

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
        wake: Callable[[], None],
    ) -> None:
        self._scheduler = scheduler
        self._gate = gate
        self._groups = groups
        self._conditions = conditions
        self._wake = wake
        self._queue: asyncio.Queue[Evict] = asyncio.Queue()
        self._under_way = 0

    def __len__(self) -> int:
        return self._under_way

    def submit(self, plan: Evict) -> None:
        self._conditions.expect_confirmation({pod.uid for pod in plan.nominees})
        self._under_way += 1
        self._queue.put_nowait(plan)

    async def run(self) -> None:
        await asyncio.gather(*(self._work() for _ in range(_WORKERS)))

    async def _work(self) -> None:
        while True:
            plan = await self._queue.get()
            if await self._is_confirmed(plan):
                is_wanted = partial(self._scheduler.still_wants, plan)
                await self._gate.evict(plan.units, _cause(plan), is_wanted)
            else:
                self._scheduler.abandon(plan, clock.now())
            self._under_way -= 1
            self._wake()

    async def _is_confirmed(self, plan: Evict) -> bool:
        """Once the nominations are written, the room is held across a restart."""
        try:
            if plan.group and not await self._groups.is_current(plan.group):
                return False
            for start in range(0, len(plan.nominees), _NOMINATIONS_AT_ONCE):
                batch = plan.nominees[start : start + _NOMINATIONS_AT_ONCE]
                if not all(await asyncio.gather(*map(self._conditions.confirm, batch))):
                    return False
        except ApiError as error:
            log.warning("evicting nobody %s, for now: %s", plan.purpose, error)
            return False
        finally:
            self._conditions.end_confirmation({pod.uid for pod in plan.nominees})
        return True


def _cause(plan: Evict) -> Cause:
    if plan.nominees:
        note = partial(_preempted, plan)
        return Cause(PREEMPTED, "PreemptionByScheduler", note, plan.nominees[0].scheduler_name)
    released = f"Deleted {plan.purpose}: it stayed below its minimum for too long"
    name = plan.evictions[0].pod.scheduler_name
    return Cause(RELEASED, "ReleaseByScheduler", lambda _: released, name)


def _preempted(plan: Evict, victim: Pod) -> str:
    """Names from another namespace are not for the victim's owner to read, so it gets the UID."""
    pod, group = plan.nominees[0], plan.group
    kind, name, uid = (
        ("PodGroup", group.ref.name, group.uid) if group else ("pod", pod.name, pod.uid)
    )
    who = name if pod.namespace == victim.namespace else uid
    return f"Preempted by {kind} {who} on node {victim.node_name}"
