"""The one way by which Berth removes pods: it evicts them, or suspends their job."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from berth.errors import one_line
from berth.kube import pods
from berth.kube.client import Api, ApiError
from berth.kube.events import EVICTION_REFUSED, NOT_SUSPENDED, Events
from berth.kube.faults import Step
from berth.kube.pacing import paced
from berth.model.pod import Pod
from berth.planner import results
from berth.planner.decisions import Evict, Eviction, Rebalance, Suspension, plan_of
from berth.planner.view import View
from berth.runtime.execute.binder import Binder
from berth.runtime.execute.explanations import Explain, Explanation, explainer
from berth.runtime.execute.suspender import CannotSuspend, Leaving, Suspender
from berth.runtime.metrics import Metrics
from berth.text import printable

log = logging.getLogger(__name__)

_RETRY_SECONDS = (0.2, 1.0, 3.0)
# A small plan goes pod by pod, so that nobody is evicted after a refusal.
_VICTIMS_PER_WORKER = 16
_MAX_WORKERS = 16
# Asking whether a plan is still wanted looks at each nominee, so a large one is asked less often.
_NOMINEES_PER_VICTIM_SET = 256
_STATUS_WILL_LAG = (
    ". It will run again, but Kubernetes before 1.32.10, 1.33.6 and 1.34.2 shows it as suspended"
    " until it ends"
)


class RefusedEviction(NamedTuple):
    """A victim that could not be removed, and why not."""

    victim: Pod
    cause: str


@dataclass(slots=True)
class Removal:
    """How far the removal of one plan's victims has come."""

    decision: Evict | Rebalance
    explain: Explain
    staying: set[str]
    """The UIDs of the victims that have been neither evicted nor suspended."""
    leaving: list[Leaving] = field(default_factory=list)
    told_groups: set[str] = field(default_factory=set)
    """The UIDs of the victims' PodGroups that have had their one event."""

    @classmethod
    def of(cls, decision: Evict | Rebalance) -> "Removal":
        victims = {each.pod.uid for each in plan_of(decision).evictions}
        return cls(decision, explainer(decision), victims)


class EvictionGate:
    """Rehearses each removal, makes it, and tells the victim."""

    def __init__(
        self,
        api: Api,
        view: View,
        binder: Binder,
        suspender: Suspender,
        events: Events,
        metrics: Metrics,
    ) -> None:
        self._api = api
        self._faults = api.faults
        self._view = view
        self._binder = binder
        self._suspender = suspender
        self._events = events
        self._metrics = metrics

    async def evict(self, removal: Removal) -> results.Evicted | results.EvictionRefused:
        """Removes the victims. Stops at a refusal, or between sets once the plan is unwanted.

        It raises only before anybody has been evicted.
        """
        decision, plan = removal.decision, plan_of(removal.decision)
        suspension_of = {pod.uid: each for each in plan.suspensions for pod in each.pods}
        suspending: dict[str, asyncio.Task[bool]] = {}

        async def rehearse(eviction: Eviction) -> None:
            await self._send(eviction, removal.explain(eviction), dry_run=True)

        async def remove(eviction: Eviction) -> None:
            why = removal.explain(eviction)
            if suspension := suspension_of.get(eviction.pod.uid):
                if (uid := suspension.job.uid) not in suspending:
                    suspending[uid] = asyncio.create_task(self._suspend(suspension, why, removal))
                if await suspending[uid]:
                    return
            is_evicted = await self._send(eviction, why, dry_run=False)
            removal.staying.discard(eviction.pod.uid)
            if is_evicted:
                self._record(eviction, removal)

        everyone = plan.evictions
        workers = min(1 + len(everyone) // _VICTIMS_PER_WORKER, _MAX_WORKERS)
        # A later victim's refusal must not come after the first has gone. Suspending asks nobody.
        needs_rehearsal = everyone[workers == 1 and not plan.suspensions :]
        refusal = await self._until_refused(rehearse, needs_rehearsal, workers)
        refusal = refusal or await self._until_refused(
            remove, self._while_wanted(decision), workers
        )
        if refusal is None:
            return results.Evicted(decision, spared=removal.staying)
        victim, cause = refusal
        with self._faults.isolating(Step.EVICT, victim):
            self._record_refusal(refusal, removal)
        return results.EvictionRefused(decision, removal.staying, victim, cause)

    async def stragglers(self, leaving: Leaving, removal: Removal) -> list[Eviction]:
        """Waits for a suspended job's pods. Returns those that its controller has not deleted."""
        await self._suspender.wait_for_pods(leaving)
        uids, staying = {pod.uid for pod in leaving.suspension.pods}, []
        async for eviction in paced(plan_of(removal.decision).evictions):
            if eviction.pod.uid in uids and eviction.pod.uid in self._view.evicting:
                staying.append(eviction)
            elif eviction.pod.uid in uids:
                self._record(eviction, removal)
        return staying

    async def _suspend(self, suspension: Suspension, why: Explanation, removal: Removal) -> bool:
        """Returns False if the job's pods must be evicted after all."""
        job, by = suspension.job.job_ref, why.scheduler_name
        try:
            leaving = await self._suspender.suspend(suspension)
        except CannotSuspend as error:
            note = printable(f"could not be suspended: {error}")
            # A fresh start is for the job's own sake, and evictions might fail the job.
            if plan_of(removal.decision).fresh_start:
                raise CannotSuspend(f"{job} {note}") from error
            log.warning("%s %s", job, note)
            self._events.record_on_job(
                job, NOT_SUSPENDED, f"Its pods are evicted, since it {note}", by=by
            )
            return False
        removal.staying.difference_update(pod.uid for pod in suspension.pods)
        removal.leaving.append(leaving)
        if leaving.job.suspended and leaving.job.suspended.by_berth:
            log.info("%s: suspended %s", job, printable(plan_of(removal.decision).purpose))
            note = f"Suspended until its pods have gone. {why.note}"
            note += _STATUS_WILL_LAG if leaving.status_will_lag else ""
            self._events.record_on_job(job, why.event, note, by=by)
        return True

    def _while_wanted(self, decision: Evict | Rebalance) -> Iterator[Eviction]:
        plan = plan_of(decision)
        stride = 1 + len(plan.nominees) // _NOMINEES_PER_VICTIM_SET
        if isinstance(decision, Rebalance):  # each move is wanted or not by itself
            stride = 1
        with self._faults.isolating(Step.EVICT, subject_of(decision)):
            for index, victim_set in enumerate(plan.victim_sets):
                if not index % stride and not self._view.still_wants(decision, victim_set[0].pod):
                    return
                yield from victim_set

    async def _until_refused(
        self, act: Callable[[Eviction], Awaitable[None]], queue: Iterable[Eviction], workers: int
    ) -> RefusedEviction | None:
        """A fault counts as a refusal, so that the planner looks for other victims."""
        refusals: list[RefusedEviction] = []
        remaining = iter(queue)

        async def work() -> None:
            while not refusals and (eviction := next(remaining, None)):
                try:
                    await act(eviction)
                except (ApiError, CannotSuspend) as error:
                    refusals.append(RefusedEviction(eviction.pod, printable(str(error))))
                except Exception as error:
                    self._faults.record(Step.EVICT, eviction.pod, error)
                    cause = printable(f"internal error: {one_line(error)}")
                    refusals.append(RefusedEviction(eviction.pod, cause))

        await asyncio.gather(*(work() for _ in range(workers)))
        return refusals[0] if refusals else None

    async def _send(self, eviction: Eviction, why: Explanation, *, dry_run: bool) -> bool:
        """Evicts or deletes one pod, with retries. Returns False if it is off its node anyway."""
        await self._binder.settled(eviction.pod.uid)
        delays = iter(_RETRY_SECONDS)
        while eviction.pod.uid in self._view.evicting:
            try:
                await self._request(eviction, why, dry_run)
            except ApiError as error:
                if await pods.is_gone(self._api, eviction.pod, error):
                    break
                if not pods.is_worth_repeating(error) or not (delay := next(delays, 0)):
                    raise
                await asyncio.sleep(max(delay, error.retry_after))
            else:
                return True
        await asyncio.sleep(0)  # thousands may be gone already, and none of them needs a request
        return False

    async def _request(self, eviction: Eviction, why: Explanation, dry_run: bool) -> None:
        api, pod = self._api, eviction.pod
        if eviction.keeps_budgets:
            await pods.evict(api, pod, eviction.grace, dry_run=dry_run)
            return
        if not dry_run:
            await pods.mark_as_target(api, pod, why.condition_reason, why.note)
        await pods.delete(api, pod, eviction.grace, dry_run=dry_run)

    def _record(self, eviction: Eviction, removal: Removal) -> None:
        victim, why, plan = eviction.pod, removal.explain(eviction), plan_of(removal.decision)
        with self._faults.isolating(Step.EVICT, victim):
            log.info("%s: %s%s", victim, printable(why.note), printable(_names(plan, eviction)))
            self._metrics.evictions.labels(why.event.reason, "evicted").inc()
            self._events.record(victim, why.event, why.note, by=why.scheduler_name)
            if why.note_for_owners:
                for owner in self._view.owners_of(victim):
                    self._events.record_on_owner(victim, owner, why.event, why.note_for_owners)
            elif group := self._view.group_of(victim):
                if group.uid not in removal.told_groups:
                    note = f"Member {victim.name}: {why.note}"
                    self._events.record_on_group(group, why.event, note, by=why.scheduler_name)
                removal.told_groups.add(group.uid)

    def _record_refusal(self, refusal: RefusedEviction, removal: Removal) -> None:
        victim, cause = refusal
        evictions = plan_of(removal.decision).evictions
        why = removal.explain(next(each for each in evictions if each.pod is victim))
        log.warning("the eviction of %s was refused: %s", victim, cause)
        self._metrics.evictions.labels(why.event.reason, "refused").inc()
        note = f"The eviction was refused: {cause}"
        self._events.record(victim, EVICTION_REFUSED, note, by=why.scheduler_name)


def _names(plan: Evict, eviction: Eviction) -> str:
    """Returns the names that the log has, and the victim may not read."""
    if not plan.nominees or plan.nominees[0].namespace == eviction.pod.namespace:
        return ""
    queue = f"by Queue {eviction.reclaimed_by}, " if eviction.reclaimed_by else ""
    return f" ({queue}{plan.purpose})"


def subject_of(decision: Evict | Rebalance) -> str:
    if isinstance(decision, Rebalance):
        return f"pods for the policy {decision.policy}"
    return f"pods {decision.purpose}"


def namespace_of(decision: Evict | Rebalance) -> str:
    """Returns the namespace that a plan serves, or else that of its first victim."""
    plan = plan_of(decision)
    if plan.group:
        return plan.group.ref.namespace
    return (plan.nominees[0] if plan.nominees else plan.victim_sets[0][0].pod).namespace
