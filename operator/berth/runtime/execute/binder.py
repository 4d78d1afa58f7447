"""Sends Bindings concurrently, and reports each one that does not end as it was assumed."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from functools import partial
from http import HTTPStatus
from typing import Protocol

from berth.errors import one_line
from berth.kube import pods
from berth.kube.client import Api, ApiError
from berth.kube.faults import Step
from berth.kube.workqueue.fair_queue import FairQueue
from berth.kube.workqueue.write_queue import WriteThrottle
from berth.model.gangs.pod_group import Group
from berth.model.kinds import POD_GROUPS_BY_API_GROUP
from berth.model.pod import Pod
from berth.planner import results
from berth.planner.decisions import Bind
from berth.planner.view import View
from berth.runtime import clock
from berth.runtime.execute.binding_queue import BindingQueue
from berth.runtime.execute.claim_writer import ClaimWriter
from berth.runtime.execute.prebind import Prebinder
from berth.runtime.execute.window import Window

log = logging.getLogger(__name__)

_WORKERS_PER_NAMESPACE = 64
# No less than the loop's window, so that the planner never decides on a gang that is half undone.
_UNDONE_AT_ONCE = 256
_REREAD_SECONDS = 1.0
_POLL_SECONDS = 0.02
_REVIEW_SECONDS = 0.25
_FINISH_TIMEOUT_SECONDS = 5.0


_Prebinding = tuple[list[Bind], Group | None, list[Pod]]


class GroupReads:
    """Direct reads of a PodGroup before acting on it, since its pods may be ahead of its watch."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._unsent: dict[Group, asyncio.Task[bool]] = {}

    async def is_current(self, group: Group) -> bool:
        """Whether the stored PodGroup still equals this one. Concurrent callers share one read."""
        if group not in self._unsent:
            self._unsent[group] = asyncio.create_task(self._read(group))
        return await self._unsent[group]

    async def _read(self, known: Group) -> bool:
        del self._unsent[known]  # whoever asks from now on needs a later read
        for kind in POD_GROUPS_BY_API_GROUP[known.ref.api_group].in_each_version:
            try:
                body = await self._api.get(kind.path(known.ref.namespace, known.ref.name))
            except ApiError as error:
                if error.status != HTTPStatus.NOT_FOUND:
                    raise
            else:
                body.pop("status", None)  # whatever a tenant has put there is no part of the group
                return known.stands_for(kind.parse(body).group)
        return False


class Outcomes(Protocol):
    """What the binder tells about the end of each Binding, for metrics, events and conditions."""

    def bound(self, bind: Bind) -> None: ...
    def withdrawn(self, pod: Pod) -> None: ...
    def failed(self, pod: Pod, message: str) -> None: ...


class Binder:
    """The workers that bind assumed pods, after any prebind and a check of their PodGroup."""

    def __init__(
        self,
        api: Api,
        view: View,
        report: results.Report,
        groups: GroupReads,
        outcomes: Outcomes,
        *,
        throttle: WriteThrottle,
        wake: Callable[[], None],
    ) -> None:
        self._api = api
        self._faults = api.faults
        self._view = view
        self._report = report
        self._groups = groups
        self._outcomes = outcomes
        self._throttle = throttle
        self._wake = wake
        self._window = Window()
        self._queue = BindingQueue(_WORKERS_PER_NAMESPACE, self._window)
        self._unchecked: FairQueue[tuple[list[Bind], Group]] = FairQueue(_WORKERS_PER_NAMESPACE)
        self.claims = ClaimWriter(api, view)
        self._prebinder = Prebinder(view, self.claims)
        self._in_flight: dict[str, Pod] = {}
        """The pods that wait for the answer to a write, or for its turn."""
        self._prebinding: set[str] = set()
        self._being_undone = 0
        self._to_prebind: asyncio.Queue[_Prebinding] = asyncio.Queue()
        self._failed: set[str] = set()
        self._is_closed = False

    def __len__(self) -> int:
        return len(self._in_flight)

    @property
    def ahead(self) -> int:
        """How many Bindings a new one could have to wait for."""
        return self._window.size + self._being_undone

    def submit(self, binds: list[Bind], group: Group | None) -> None:
        assumed = [self._view.placed[bind.pod.uid] for bind in binds]
        if any(pod.allocations or pod.resource_claims for pod in assumed):
            self._prebinding.update(pod.uid for pod in assumed)
            if claiming := [pod for pod in assumed if pod.has_device_claims]:
                self._report(results.Writing(claiming, begins=True))
            self._begin(assumed)
            self._to_prebind.put_nowait((binds, group, assumed))
        else:
            self._start(binds, group)

    async def would_bind(self, nominees: Sequence[Pod]) -> bool:
        """Rehearses the writes that will bind a plan's nominees, so that no victim goes in vain.

        Those to claims and volumes are always rehearsed, and a Binding once one has failed.
        """
        has_failed = next(filter(self._has_failed, nominees), None)
        if has_failed:
            try:
                await pods.bind(self._api, has_failed, has_failed.node_name, dry_run=True)
            except ApiError as error:
                self._tell_failure(has_failed, f"cannot bind to {has_failed.node_name}: {error}")
                return False
        claiming = [pod for pod in nominees if pod.allocations]
        problem = await self._prebinder.rehearse(claiming, has_failed=has_failed is not None)
        for pod in claiming if problem else ():
            self._tell_failure(pod, _cannot_prebind(pod, pod.node_name, problem))
        return not problem

    def forget(self, uid: str) -> None:
        """Takes a pod that is no longer pending."""
        self._failed.discard(uid)

    async def settled(self, uid: str) -> None:
        """Returns once a victim has no prebind or Binding in flight, or its namespace is behind.

        No preemptor waits for such a namespace. Its pod gives up its room if nothing has been sent
        for it, and is else evicted as if it were bound.
        """
        while uid in self._in_flight or uid in self._prebinding:
            if (pod := self._in_flight.get(uid)) and pod.namespace in self._window.behind:
                if uid in self._queue.unsent and not pod.has_device_claims:
                    self._withdraw(pod)
                    self._fail(pod, f"{pod} was preempted before its Binding had its turn")
                return
            await asyncio.sleep(_POLL_SECONDS)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for work in (self._work, self._check) * self._queue.workers:
                tasks.create_task(work())
            tasks.create_task(self._review())
            while True:
                tasks.create_task(self._prebind(*await self._to_prebind.get()))

    async def finish(self) -> bool:
        """Sends the rest, so that no gang is left half bound. False if some got no answer."""
        self._is_closed = True
        for pod, _ in list(self._queue.unsent.values()):
            if pod.namespace in self._window.behind and not pod.group:
                self._withdraw(pod)  # the next leader must not wait for all of these
        left, since = len(self), clock.stopwatch()
        while self and clock.stopwatch() - since < _FINISH_TIMEOUT_SECONDS:
            await asyncio.sleep(_POLL_SECONDS)
            if len(self) != left:
                left, since = len(self), clock.stopwatch()
        return not self

    async def _prebind(self, binds: list[Bind], group: Group | None, pods: list[Pod]) -> None:
        """Prebinds the pods, and then starts their Bindings.

        They are in flight only during the writes, so that a slow volume stalls no other pod.
        """
        claiming = [pod for pod in pods if pod.has_device_claims]
        try:
            problem = await self._prebinder.prebind(pods, on_written=partial(self._end, pods))
        except Exception as error:
            problem = self._describe(group.ref if group else pods[0], error)
        if problem:
            await self._undo(binds, partial(self._fail_prebind, problem))
        elif not self._is_closed:
            self._start(binds, group)
        if claiming:
            self._report(results.Writing(claiming, begins=False))
        self._prebinding.difference_update(pod.uid for pod in pods)

    def _start(self, binds: list[Bind], group: Group | None) -> None:
        self._begin([bind.pod for bind in binds])
        if group:
            self._unchecked.put(group.ref.namespace, (binds, group))
        else:
            self._queue.put(binds)

    async def _check(self) -> None:
        while True:
            namespace, (binds, group) = await self._unchecked.get()
            try:
                is_current = await self._groups.is_current(group)
            except Exception as error:
                message = f"cannot read {group.ref}: {self._describe(group.ref, error)}"
                await self._undo(binds, partial(self._fail_all, message))
            else:
                if problem := self._room_lost(binds):
                    await self._undo(binds, partial(self._fail_all, problem))
                elif is_current:
                    self._queue.put(binds)
                    self._wake()  # a large gang now counts for less
                else:
                    await self._undo(binds, partial(self._cancel, group))
            self._unchecked.done(namespace)

    async def _work(self) -> None:
        while True:
            bind = await self._queue.get()
            try:
                await self._bind(bind)
            except Exception as error:
                self._faults.record(Step.BIND, bind.pod, error)
            self._queue.done(bind)
            self._end([bind.pod])

    async def _review(self) -> None:
        while True:
            await asyncio.sleep(_REVIEW_SECONDS)
            if self._window.review():
                self._note_progress()

    async def _bind(self, bind: Bind) -> None:
        if bind.node not in self._view.node_names:  # it may have waited long for its turn
            await self._undo([bind], partial(self._fail_all, f"node {bind.node} is gone"))
            return
        if problem := self._room_lost([bind]):
            await self._undo([bind], partial(self._fail_all, problem))
            return
        try:
            await pods.bind(self._api, bind.pod, bind.node)
        except Exception as error:
            await self._settle(bind, self._describe(bind.pod, error))
        else:
            self.claims.keep(bind.pod.uid)
            self._outcomes.bound(bind)

    def _room_lost(self, binds: list[Bind]) -> str:
        """The kubelet would reject such a pod, which costs its Job a retry."""
        nodes = (node for pod, node in binds if pod.uid in self._view.overtaken)
        return next(
            (f"a pod that Berth did not place has taken the room on {n}" for n in nodes), ""
        )

    def _begin(self, pods: Sequence[Pod]) -> None:
        self._in_flight.update((pod.uid, pod) for pod in pods)
        self._window.add(pods)
        self._throttle.note(self.ahead)

    def _end(self, pods: Sequence[Pod]) -> None:
        for pod in pods:
            self._in_flight.pop(pod.uid, None)
        self._window.discard(pods)
        self._note_progress()

    def _withdraw(self, pod: Pod) -> None:
        del self._queue.unsent[pod.uid]
        self._end([pod])

    def _note_progress(self) -> None:
        self._throttle.note(self.ahead)
        self._wake()

    def _describe(self, subject: object, error: Exception) -> str:
        """Returns an error's words for a condition, and records it if it is a fault."""
        if isinstance(error, ApiError):
            return str(error)
        self._faults.record(Step.BIND, subject, error)
        return f"internal error: {one_line(error)}"

    async def _undo(self, binds: list[Bind], give_up: Callable[[list[Bind]], None]) -> None:
        """Frees the room of pods whose Bindings will not be sent, with pauses if they are many."""
        pods = [bind.pod for bind in binds]
        self._begin(pods)
        await self.claims.undo(pods)
        self._being_undone += len(pods)
        for start in range(0, len(binds), _UNDONE_AT_ONCE):
            if start:
                await asyncio.sleep(0)
            give_up(binds[start : start + _UNDONE_AT_ONCE])
        self._being_undone -= len(pods)
        self._end(pods)

    def _cancel(self, outdated: Group, binds: list[Bind]) -> None:
        with self._faults.isolating(Step.BIND, outdated.ref):
            self._report(results.BindCancelled([pod.uid for pod, _ in binds], outdated))
            for pod, _ in binds:
                self._outcomes.withdrawn(pod)

    def _fail_all(self, message: str, binds: list[Bind]) -> None:
        for pod, _ in binds:
            self._fail(pod, message)

    def _fail_prebind(self, problem: str, binds: list[Bind]) -> None:
        for pod, node in binds:
            self._fail(pod, _cannot_prebind(pod, node, problem))

    def _fail(self, pod: Pod, message: str) -> None:
        with self._faults.isolating(Step.BIND, pod):
            self._report(results.BindFailed(pod.uid))
            self._tell_failure(pod, message)

    def _tell_failure(self, pod: Pod, message: str) -> None:
        if pod.uid in self._view.pending:
            self._failed.add(pod.uid)
        self._outcomes.failed(pod, message)

    def _has_failed(self, pod: Pod) -> bool:
        shown = pod.scheduled_condition
        return pod.uid in self._failed or (shown is not None and shown.reason == "SchedulerError")

    async def _settle(self, bind: Bind, problem: str) -> None:
        """Reads the pod after a failed Binding, and reports what became of it.

        An error does not prove that the pod is unbound, so its room is kept until a read does.
        """
        pod = bind.pod
        try:
            actual = await self._read(pod)
        except Exception as error:
            # No later read would do better. If the pod is bound after all, the watch will say so.
            self._faults.record(Step.BIND, pod, error)
            actual = pod.on("")
        if actual and actual.node_name == bind.node:
            self.claims.keep(pod.uid)
        await self.claims.undo([pod])
        if actual and not actual.node_name:
            self._fail(pod, f"cannot bind to {bind.node}: {problem}")
            return
        self._report(results.Bound(actual) if actual else results.Gone(pod.uid))
        if actual and actual.node_name == bind.node:
            self._outcomes.bound(bind)
        else:
            self._outcomes.withdrawn(pod)

    async def _read(self, pod: Pod) -> Pod | None:
        while True:
            try:
                return await pods.read_again(self._api, pod)
            except ApiError as error:
                log.warning("cannot tell whether %s is bound, will retry: %s", pod, error)
                await asyncio.sleep(_REREAD_SECONDS)


def _cannot_prebind(pod: Pod, node: str, problem: str) -> str:
    what = "claims" if pod.has_device_claims else "volumes"
    return f"cannot bind the {what} for {node}: {problem}"
