"""The executor for a dry run, which logs decisions and writes nothing."""

import asyncio
import logging
from collections import deque
from collections.abc import Iterable, Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily

from berth.kube.client import Json
from berth.kube.pacing import paced
from berth.model.gangs.pod_group import Group
from berth.model.kinds import Key, Kind
from berth.model.pod import Pod
from berth.model.policy import Policy
from berth.planner import results
from berth.planner.decisions import Bind, Evict, Rebalance, Wait, plan_of
from berth.planner.scheduler import Scheduler
from berth.runtime.metrics import Metrics
from berth.text import printable

log = logging.getLogger(__name__)


class DryRun:
    """An executor that only logs.

    A decision stands while its pod is pending, so that the log reads as one plan.
    """

    bindings_under_way = 0

    def __init__(self, scheduler: Scheduler, report: results.Report, metrics: Metrics) -> None:
        self._view = scheduler.view
        self._shadow = scheduler.shadow
        self._report = report
        self._metrics = metrics
        self._plans_of: dict[str, list[Evict]] = {}
        """The evictions that stand, by the UID of the first pod that each plan makes room for."""
        self._unlogged: deque[Iterable[str]] = deque()
        """The lines of each decision. They are made as `run` logs them, since they may be many."""
        self._has_lines = asyncio.Event()

    def bind(self, binds: list[Bind], group: Group | None) -> None:
        self._say(map(self._count_binding, binds))

    def wait(self, wait: Wait) -> None:
        self._metrics.finish_attempt(wait.pod, "unschedulable")
        message = printable(wait.diagnosis.message)
        self._say(f"{pod} would wait: {message}" for pod in wait.pods_to_update)

    def evict(self, decision: Evict | Rebalance) -> None:
        if isinstance(decision, Rebalance):
            self._say(
                printable(f"would move {pod} from {pod.node_name} to {to}: {reason} ({detail})")
                for pod, to, reason, detail in decision.moves
            )
            # No replacement will come, so nothing stays held for one.
            self._cancel_evictions(decision)
            return
        purpose = printable(decision.purpose)
        self._say(f"would suspend {job} {purpose}" for job, _ in decision.suspensions)
        self._say(f"would evict {p} from {p.node_name} {purpose}" for p, *_ in decision.evictions)
        if decision.nominees:
            self._plans_of.setdefault(decision.nominees[0].uid, []).append(decision)

    def failed(self, pod: Pod, message: str) -> None:
        self._metrics.finish_attempt(pod, "error")
        log.warning("dry run: %s: %s", pod, printable(message))

    def compare(self, bound: Pod) -> None:
        """Takes a pod of our names that the real scheduler has bound."""
        if difference := self._shadow.compare(bound):
            self._say([printable(f"{bound} went to {bound.node_name}, and Berth {difference}")])

    def collect(self) -> Iterator[Metric]:
        description = "The real scheduler's Bindings, by what Berth would have done."
        bindings = CounterMetricFamily("berth_shadowed_bindings", description, labels=["verdict"])
        for verdict, count in self._shadow.verdicts.items():
            bindings.add_metric([verdict], count)
        yield bindings

    def pending_changed(self, uid: str) -> None:
        if uid not in self._view.pending:
            self._report(results.Gone(uid))
            for plan in self._plans_of.pop(uid, ()):
                self._cancel_evictions(plan)

    def placed_changed(self, pod: Pod) -> None:
        """Does nothing, since a dry run writes no nomination that would need clearing."""

    def policy_changed(self, key: Key, body: Json | None, policy: Policy | None) -> None:
        if policy:
            state = printable(policy.problem or "in effect")
            log.info("dry run: SchedulingPolicy %s: %s", policy.name, state)

    def group_changed(self, kind: Kind, key: Key, body: Json | None) -> None:
        """Does nothing, since the log lines of the members say what a gang waits for."""

    def queue_changed(self, key: Key, body: Json | None) -> None:
        """Does nothing, since the log lines of its pods say what a Queue keeps them from."""

    async def run(self) -> None:
        while await self._has_lines.wait():
            self._has_lines.clear()
            await self.drain()

    async def drain(self) -> bool:
        async for line in paced(self._take_lines()):
            log.info("dry run: %s", line)
        return True

    def _say(self, lines: Iterable[str]) -> None:
        self._unlogged.append(lines)
        self._has_lines.set()

    def _take_lines(self) -> Iterator[str]:
        while self._unlogged:
            yield from self._unlogged.popleft()

    def _count_binding(self, bind: Bind) -> str:
        self._metrics.finish_attempt(bind.pod, "scheduled")
        return f"would bind {bind.pod} to {bind.node}"

    def _cancel_evictions(self, decision: Evict | Rebalance) -> None:
        victims = {each.pod.uid for each in plan_of(decision).evictions}
        self._report(results.Evicted(decision, spared=victims))
