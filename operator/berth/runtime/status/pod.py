"""Keeps each waiting pod's PodScheduled condition and nomination current, writing only changes."""

from collections.abc import Iterable, Sequence
from functools import partial
from http import HTTPStatus
from typing import NamedTuple

from berth.kube import pods
from berth.kube.client import Api, ApiError
from berth.kube.events import FAILED_SCHEDULING, Events
from berth.kube.faults import Step
from berth.kube.pacing import paced
from berth.kube.pods import ScheduledCondition
from berth.kube.workqueue.write_queue import WriteQueue
from berth.model.gangs.membership import GroupRef
from berth.model.pod import Pod, is_same_resize
from berth.planner.view import View
from berth.runtime import clock
from berth.text import printable

# Each new member of a gang changes the message of all the others, so the writes wait for a lull.
_LULL_SECONDS = 0.5
_MAX_DELAY_SECONDS = 5.0
_MAX_CONFLICTS = 5
# The API server drops an event after an hour, and a gang may wait for days.
_RETELL_SECONDS = 1800.0
# The writes for more pods than this are queued by the next sweep, which can pause.
_MAX_QUEUED_AT_ONCE = 256


class _Delayed(NamedTuple):
    first: float
    last: float
    uids: set[str]


class PodConditions:
    """The condition that each pending pod should show, and the writes that bring it about."""

    def __init__(self, api: Api, writes: WriteQueue, events: Events, view: View) -> None:
        self._api = api
        self._writes = writes
        self._events = events
        self._view = view
        self._pending = view.pending
        self._wanted: dict[str, tuple[str, str, str]] = {}
        self._delayed: dict[GroupRef, _Delayed] = {}
        self._shown_as_nominated: set[str] = set()
        self._to_confirm: set[str] = set()
        self._to_sweep: dict[str, None] = {}
        self._retell_at = clock.stopwatch() + _RETELL_SECONDS

    def want(self, waiting: Sequence[Pod], reason: str, message: str, since: str = "") -> None:
        # It is cut here, so that it is compared with the stored message as it will be stored.
        wanted, uids = (reason, printable(message), since), [pod.uid for pod in waiting]
        self._wanted.update(dict.fromkeys(uids, wanted))
        for group in {pod.group for pod in waiting if pod.group}:
            now = clock.stopwatch()
            delayed = self._delayed.get(group) or _Delayed(now, now, set())
            self._delayed[group] = delayed._replace(last=now)
        if len(uids) > _MAX_QUEUED_AT_ONCE:
            self._to_sweep.update(dict.fromkeys(uids))
        else:
            for uid in uids:
                self.reconcile(uid)

    def forget(self, uid: str) -> None:
        self._wanted.pop(uid, None)

    def reconcile(self, uid: str) -> None:
        """Queues a write if the pod's condition is stale.

        It is called on every change of the pod, which is also what retries a conflicting write.
        """
        pod = self._pending.get(uid)
        if pod and pod.nominated_node:
            self._shown_as_nominated.add(uid)
        else:
            self._shown_as_nominated.discard(uid)
        if pod is None:
            self.forget(uid)
        elif pod.group in self._delayed:
            self._delayed[pod.group].uids.add(uid)
        elif self._is_stale(uid):
            self._writes.put(uid, partial(self._write_if_stale, uid), pod)

    async def sweep(self) -> None:
        """Queues the writes that are due although their pods have not changed."""
        due, self._to_sweep = [*self._to_sweep, *self._shown_as_nominated], {}
        now = clock.stopwatch()
        async for ref in paced(list(self._delayed)):
            first, last, uids = self._delayed[ref]
            if now >= min(last + _LULL_SECONDS, first + _MAX_DELAY_SECONDS):
                del self._delayed[ref]
                due += uids
                await self._tell_workloads(uids, only_news=True)
        if now >= self._retell_at:
            self._retell_at = now + _RETELL_SECONDS
            await self._tell_workloads(self._wanted, only_news=False)
        async for uid in paced(due):
            try:
                self.reconcile(uid)
            except Exception as error:
                subject = f"the condition of {self._pending.get(uid, uid)}"
                self._api.faults.record(Step.WRITE, subject, error)

    def tidy(self, placed: Pod) -> None:
        """Clears the nomination of a pod bound to another node, since a Binding leaves it set."""
        is_ours = placed.scheduler_name in self._view.names
        if is_ours and placed.nominated_node not in ("", placed.node_name):
            self._writes.put(placed.uid, partial(pods.clear_nomination, self._api, placed), placed)

    def expect_confirmation(self, uids: set[str]) -> None:
        """Suspends queued writes for these pods, since `confirm` will write them directly."""
        self._to_confirm |= uids

    def end_confirmation(self, uids: set[str]) -> None:
        """Resumes their writes. A pod whose rehearsal has failed has yet to be told why."""
        self._to_confirm -= uids
        failed = (uid for uid in uids if self._wanted.get(uid, ("",))[0] == "SchedulerError")
        self._to_sweep.update(dict.fromkeys(failed))

    async def confirm(self, nominee: Pod) -> bool:
        """Writes the nomination now. True proves that the pod exists and still needs a node."""
        pod = self._pending.get(nominee.uid)
        for conflicts in range(_MAX_CONFLICTS + 1):
            wanted = self._wanted_for(nominee.uid)
            needs_node = pod and not pod.node_name and not pod.terminating
            if not (pod and needs_node and wanted and wanted.nominated_node):
                break
            try:
                await self._write(pod, wanted)
            except ApiError as error:
                is_overtaken = error.status in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND)
                if not is_overtaken or conflicts == _MAX_CONFLICTS:
                    raise
                pod = await pods.read_again(self._api, pod)
            else:
                return True
        return False

    async def _tell_workloads(self, uids: Iterable[str], *, only_news: bool) -> None:
        """Gives the message of a gang's members once to each of their Jobs, and to its owner."""
        by_controller: dict[str, tuple[Pod, str]] = {}
        async for uid in paced(list(uids)):
            pod, wanted = self._pending.get(uid), self._wanted_for(uid)
            if not (pod and pod.group and wanted):
                continue
            if not only_news or wanted.message != pods.scheduled_condition_of(pod).message:
                by_controller.setdefault(pod.owner_uid, (pod, wanted.message))
        told = set()
        async for pod, message in paced(by_controller.values()):
            for owner in self._view.owners_of(pod):
                if owner.uid not in told:
                    told.add(owner.uid)
                    self._events.record_on_owner(pod, owner, FAILED_SCHEDULING, message)

    async def is_still_deferred(self, resized: Pod) -> bool:
        return is_same_resize(resized, await pods.read_again(self._api, resized))

    def _wanted_for(self, uid: str) -> ScheduledCondition | None:
        if uid not in self._wanted or uid not in self._pending:
            return None
        # Until the planner has heard of a failed Binding, it cannot say whether the room is kept.
        is_assumed = uid in self._view.assumed
        node = self._pending[uid].nominated_node if is_assumed else self._view.nominated_node(uid)
        return ScheduledCondition(*self._wanted[uid], node)

    def _is_stale(self, uid: str) -> bool:
        wanted = None if uid in self._to_confirm else self._wanted_for(uid)
        return wanted is not None and wanted != pods.scheduled_condition_of(self._pending[uid])

    async def _write_if_stale(self, uid: str) -> None:
        if self._is_stale(uid) and (wanted := self._wanted_for(uid)):
            await self._write(self._pending[uid], wanted)

    async def _write(self, pod: Pod, wanted: ScheduledCondition) -> None:
        await pods.mark_unscheduled(self._api, pod, wanted)
        if wanted.message != pods.scheduled_condition_of(pod).message:
            self._events.record(pod, FAILED_SCHEDULING, wanted.message)
