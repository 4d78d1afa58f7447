"""Carries decisions out in the log alone."""

import asyncio
import logging

from berth.kube.api import Json
from berth.model.group import Group
from berth.model.pod import Pod
from berth.model.policy import Policy
from berth.planner.decisions import Bind, Evict, Rebalance, Wait
from berth.planner.scheduler import Scheduler
from berth.runtime import clock
from berth.runtime.metrics import Metrics

log = logging.getLogger(__name__)


class DryRun:
    """A decision stands while its pod is pending, so that the log reads as one plan."""

    bindings_under_way = 0

    def __init__(self, scheduler: Scheduler, metrics: Metrics) -> None:
        self._pods = scheduler.pods
        self._rebalancer = scheduler.rebalancer
        self._metrics = metrics
        self._victims_of: dict[str, list[str]] = {}

    def bind(self, binds: list[Bind], group: Group | None) -> None:
        for pod, node in binds:
            self._metrics.finish_attempt(pod, "scheduled")
            log.info("dry run: would bind %s to %s", pod, node)

    def wait(self, wait: Wait) -> None:
        self._metrics.finish_attempt(wait.pod, "unschedulable")
        for pod in wait.news_to:
            log.info("dry run: %s would wait: %s", pod, wait.verdict.message)

    def evict(self, plan: Evict) -> None:
        for pod, _ in plan.evictions:
            log.info("dry run: would evict %s from %s %s", pod, pod.node_name, plan.purpose)
            if plan.nominees:
                self._victims_of.setdefault(plan.nominees[0].uid, []).append(pod.uid)

    def move(self, moves: Rebalance) -> None:
        """No replacement will come, so nothing stays held for one."""
        for pod, to, reason in moves.moves:
            log.info("dry run: would move %s from %s to %s: %s", pod, pod.node_name, to, reason)
        victims = {move.pod.uid for move in moves.moves}
        self._pods.spared(victims)
        self._rebalancer.call_off(moves, victims, {}, clock.now())

    def failed(self, pod: Pod, message: str) -> None:
        self._metrics.finish_attempt(pod, "error")
        log.warning("dry run: %s: %s", pod, message)

    def pending_changed(self, uid: str) -> None:
        if uid not in self._pods.pending:
            self._pods.correct_assumption(uid, None)
            self._pods.spared(self._victims_of.pop(uid, ()))

    def placed_changed(self, pod: Pod) -> None:
        """There is nothing to tidy."""

    def policy_changed(self, body: Json, policy: Policy | None) -> None:
        if policy:
            log.info("dry run: SchedulingPolicy %s: %s", policy.name, policy.problem or "in effect")

    def group_changed(self, body: Json, exists: bool) -> None:
        """Its members' lines tell what it waits for."""

    async def run(self) -> None:
        await asyncio.Event().wait()

    async def drain(self) -> bool:
        return True
