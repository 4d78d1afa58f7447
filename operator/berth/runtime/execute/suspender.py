"""Suspends the jobs that a plan displaces, waits for their pods to go, and resumes them."""

import asyncio
import logging
import math
from functools import partial
from http import HTTPStatus
from typing import NamedTuple

from berth.kube import jobs
from berth.kube.client import MERGE_PATCH, NO_REPLY, Api, ApiError
from berth.kube.workqueue.write_queue import WriteQueue
from berth.model.gangs.workload import Workload
from berth.model.kinds import POD_GROUPS, Key
from berth.planner.decisions import Suspension
from berth.planner.gangs.suspensions import MAX_SUSPENDED_SECONDS, Resume
from berth.planner.view import View
from berth.runtime import clock
from berth.runtime.status.pod_group import displacement_status

log = logging.getLogger(__name__)

_RETRY_SECONDS = (0.2, 1.0, 3.0)
# A job whose patches keep failing, as behind a webhook that is down, is spared for this long.
_PATIENCE_SECONDS = 300.0
# Its controller gets this long to delete the next pod, and less once the job has been resumed.
_STALL_SECONDS = 30.0
_STALL_ONCE_RESUMED_SECONDS = 2.0
_POLL_SECONDS = 0.05
_WORKERS = 8
_GONE = HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT, HTTPStatus.UNPROCESSABLE_ENTITY


class CannotSuspend(Exception):
    """Only evictions would remove the job's pods."""


class Leaving(NamedTuple):
    """A job that is suspended, whose controller is to delete its pods."""

    suspension: Suspension
    job: Workload
    """As it was once it had been suspended."""
    status_will_lag: bool
    """Whether this Kubernetes goes on showing it as suspended until it ends."""


class Suspender:
    """The planner asks again while the watch does not show a job resumed."""

    def __init__(self, api: Api, view: View) -> None:
        self._api = api
        self._view = view
        self._failing_since: dict[str, float] = {}
        # A job waits for these writes, so they do not yield to Bindings as statuses do.
        unthrottled = asyncio.Event()
        unthrottled.set()
        self._writes = WriteQueue(unthrottled, workers=_WORKERS, faults=api.faults)

    async def run(self) -> None:
        await self._writes.run()

    def resume(self, resume: Resume) -> None:
        job = resume.job
        self._writes.put(job, partial(self._resume, resume), Key(job.namespace, job.name))

    async def suspend(self, suspension: Suspension) -> Leaving:
        """Raises `ApiError` if it may work later, and else `CannotSuspend`."""
        uid, delays = suspension.job.uid, iter(_RETRY_SECONDS)
        while True:
            try:
                is_job = suspension.job.framework is None
                status_will_lag = is_job and not await jobs.keeps_status_on_resume(self._api)
                job = await self._suspend(suspension)
            except ApiError as error:
                if error.transient and (delay := next(delays, 0)):
                    await asyncio.sleep(max(delay, error.retry_after))
                    continue
                if not error.transient or self._has_failed_for_long(uid, error):
                    raise CannotSuspend(error) from error
                raise
            self._failing_since.pop(uid, None)
            return Leaving(suspension, job, status_will_lag)

    async def wait_for_pods(self, leaving: Leaving) -> None:
        """Returns once the pods are being deleted, or the job's controller has stopped at that."""
        staying = {pod.uid for pod in leaving.suspension.pods}
        began = last_change = clock.stopwatch()
        patience = math.inf
        while staying:
            await asyncio.sleep(_POLL_SECONDS)
            now, before = clock.stopwatch(), (len(staying), patience)
            staying = {uid for uid in staying if uid in self._view.evicting}
            patience = min(patience, self._patience(leaving))
            last_change = last_change if (len(staying), patience) == before else now
            if now > min(last_change + patience, began + MAX_SUSPENDED_SECONDS):
                return

    def _patience(self, leaving: Leaving) -> float:
        job = self._view.job(leaving.job.uid)
        if job is None or (job.generation > leaving.job.generation and not job.suspended):
            return _STALL_ONCE_RESUMED_SECONDS
        # A controller that is down or behind would count evicted pods as failed once it is back.
        return _STALL_SECONDS if job.suspended and job.suspended.is_acknowledged else math.inf

    async def _suspend(self, suspension: Suspension) -> Workload:
        ref = suspension.job.job_ref
        job = await jobs.read_again(self._api, ref)
        if job is None or not job.can_be_suspended:
            raise CannotSuspend("it has ended")
        if job.suspended:
            return job
        await self._write_down(suspension)
        return await jobs.suspend(self._api, ref)

    async def _write_down(self, suspension: Suspension) -> None:
        if (found := self._view.displacement_of(suspension.pods[0])) is None:
            return
        group, displacement = found
        patch = {"metadata": {"uid": group.uid}, "status": displacement_status(displacement)}
        path = POD_GROUPS.path(group.ref.namespace, group.ref.name, "status")
        try:
            await self._api.send("PATCH", path, patch, content_type=MERGE_PATCH)
        except ApiError as error:
            # A job whose PodGroup has gone has only its managedFields, like one that had none.
            if error.status not in _GONE:
                raise

    def _has_failed_for_long(self, uid: str, error: ApiError) -> bool:
        now, failing = clock.stopwatch(), self._failing_since.items()
        self._failing_since = {k: at for k, at in failing if now < at + 2 * _PATIENCE_SECONDS}
        if error.status == NO_REPLY:  # an outage is not this job's fault
            return False
        return now > self._failing_since.setdefault(uid, now) + _PATIENCE_SECONDS

    async def _resume(self, resume: Resume) -> None:
        await jobs.resume(self._api, *resume)
        if not resume.seen.by_others:
            log.info("%s: resumed", resume.job)
