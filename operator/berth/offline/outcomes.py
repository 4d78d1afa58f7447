"""What became of each pending pod, collected from the planner's decisions."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple

from berth.model import kinds
from berth.model.kinds import Key
from berth.model.pod import Pod
from berth.model.reasons import Reason
from berth.offline.load import LoadedCluster
from berth.offline.situation import Situation
from berth.planner.arbiter.entitlement import Purpose
from berth.planner.decisions import Decision, Fault, binds_of, wait_of
from berth.planner.diagnosis.diagnosis import GATED, UNTRIED, Diagnosis, stated
from berth.planner.quota.status import QueueReport

FITS = stated(Reason.WOULD_BE_PLACED, "it fits now")


class Decided(NamedTuple):
    decision: Decision
    ahead: int
    """How many pods were placed before it."""


class Outcomes:
    """Every offline command runs the queue through this, so that all give the same causes."""

    def __init__(self, loaded: LoadedCluster) -> None:
        self.loaded = loaded
        self.situation = Situation(loaded.inventory)
        self.by_uid: dict[str, tuple[Pod, Diagnosis]] = {}
        """Each pod that has had a decision, in the order of their first."""
        self.decided: dict[str, Decided] = {}
        """The decision that gave each of those its outcome."""
        self._placed: list[str] = []
        self._final: set[str] = set()
        self._queue_reports: list[QueueReport] | None = None

    def run_queue(self, now: float) -> Iterator[Decision]:
        """Yields the decisions until nothing is worth trying."""
        while decision := self.loaded.decide(now):
            if isinstance(decision, Fault):
                self.loaded.record_fault(decision.pod, decision.error)
            elif wait := wait_of(decision):
                self._record(wait.pods_to_update, wait.diagnosis, decision)
            elif binds := binds_of(decision):
                self._record([each.pod for each in binds], FITS, decision)
                self._placed += (each.pod.uid for each in binds)
            yield decision

    def settle(self, tick: Callable[[], None] = lambda: None) -> None:
        """Tries every waiter, once. Those that fit count as placed, and no pod leaves.

        Other schedulers' pods come last, so that Berth's own get the operator's answers.
        """
        if self._queue_reports is not None:
            return
        loaded, scheduler = self.loaded, self.loaded.scheduler
        scheduler.stop_rebalancing()
        others = list(filter(None, map(self.situation.of_another_scheduler, self._pending())))
        for pod in others:
            self._observe(pod, None)
            self._observe(pod, pod)
        scheduler.tidy(loaded.now)
        before = scheduler.queue_reports() or []
        self._try_each(tick)
        if scheduler.view.held_pods(Purpose.RESERVATION):
            # The operator had the reservations already, and some waiters were tried before them.
            scheduler.retry_all()
            self._try_each(tick)
        after = {each.queue.name: each for each in scheduler.queue_reports() or before}
        self._final = set(self.by_uid)
        own_gangs = {pod.group for pod in self._pending() if pod.group}
        for pod in (each for each in others if each.group not in own_gangs):
            self._observe(pod, None)
            loaded.submit(pod)
        if others:
            self._try_each(tick)
        self._queue_reports = [_with_unmet(each, after[each.queue.name]) for each in before]

    def queue_reports(self) -> list[QueueReport]:
        """Returns each Queue's figures as they are, and what trying its waiters has shown."""
        self.settle()
        return self._queue_reports or []

    def of(self, pod: Pod) -> Diagnosis:
        found = self.loaded.faults.get(pod.uid) or self.by_uid.get(pod.uid)
        why = GATED if pod.gated else found[1] if found else UNTRIED
        return self.situation.doubting(pod, why)

    def of_waiter(self, pods: Sequence[Pod]) -> Diagnosis:
        """Returns what is to be said of a pod, or of the pending members of a gang."""
        placed = (pod for pod in pods if pod.uid in self.loaded.cluster.pods)
        tried = (pod for pod in pods if pod.uid in self.by_uid)
        first = next(chain(placed, tried, (pod for pod in pods if not pod.gated)), pods[0])
        return self.situation.first(pods, self.of(first))

    @contextmanager
    def as_at(self, decided: Decided | None) -> Iterator[None]:
        """For this block, takes back the pods that were placed after a decision, or else all."""
        cluster = self.loaded.cluster
        later = self._placed[decided.ahead + len(binds_of(decided.decision)) if decided else 0 :]
        with cluster.trial() as trial:
            trial.remove([cluster.pods[uid] for uid in later if uid in cluster.pods])
            yield

    def _record(self, pods: Sequence[Pod], why: Diagnosis, decision: Decision) -> None:
        decided = Decided(decision, len(self._placed))
        for pod in pods:
            if pod.uid not in self._final:
                self.by_uid[pod.uid], self.decided[pod.uid] = (pod, why), decided

    def _try_each(self, tick: Callable[[], None]) -> None:
        for _ in self.run_queue(self.loaded.now):
            tick()

    def _pending(self) -> Iterable[Pod]:
        return self.loaded.scheduler.view.pending.values()

    def _observe(self, pod: Pod, value: Pod | None) -> None:
        self.loaded.observe(kinds.PODS, Key(pod.namespace, pod.name, pod.uid), value)


def _with_unmet(before: QueueReport, after: QueueReport) -> QueueReport:
    quotas = [
        old._replace(without_queue=new.without_queue)
        for old, new in zip(before.quotas, after.quotas, strict=True)
    ]
    return before._replace(quotas=quotas, unmet=after.unmet)
