"""Follows each job that Berth suspends, and says when to resume it.

A job's managedFields show that Berth has suspended it. Its PodGroup's status says so beforehand,
which counts if those have been cleared.
"""

from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

from berth.cluster.gangs import Gang
from berth.cluster.state import Cluster
from berth.model.gangs.membership import GroupRef
from berth.model.gangs.suspension import JobRef, Suspended
from berth.model.gangs.workload import Workload
from berth.model.pod import Pod
from berth.model.quantity import seconds_of
from berth.planner.decisions import Evict

MAX_SUSPENDED_SECONDS = 600.0
"""A job is resumed after this long, whatever its pods' grace periods are."""

# A pod that is still there so long after its grace period is on a dead node, or has a finalizer.
_OVERDUE_SECONDS = 15.0
_REPEAT_SECONDS = 2.0


class Resume(NamedTuple):
    """A job to resume, provided that it is still as it was seen."""

    job: JobRef
    seen: Suspended


class _Record(NamedTuple):
    since: float
    group: GroupRef | None
    victims: Collection[str]


class Suspensions:
    """The jobs that Berth has suspended or is about to, by UID."""

    def __init__(self, cluster: Cluster, on_change: Callable[[Gang], object]) -> None:
        """`on_change` gets each gang whose status no longer has to list a job."""
        self._gangs = cluster.gangs
        self._evicting = cluster.evicting
        self._on_change = on_change
        self._records: dict[str, _Record] = {}
        self._changed: set[str] = set()
        self._timers = cluster.timers

    def planned(self, plan: Evict, now: float) -> None:
        for job, pods in plan.suspensions:
            if not job.suspended:
                self.record(job.job_ref, pods[0].group, now, [pod.uid for pod in pods])

    def record(
        self, job: JobRef, group: GroupRef | None, now: float, victims: Collection[str] = ()
    ) -> None:
        gang = self._gangs.by_ref.get(group) if group and not group.is_foreign else None
        if job.uid in self._records and self._records[job.uid].group not in (None, group):
            self._forget(job.uid)
        if gang:
            gang.displacement.suspended[job.uid] = job
        self._records[job.uid] = _Record(now, gang.ref if gang else None, victims)
        self._changed.add(job.uid)

    def job_changed(self, uid: str, now: float) -> None:
        """Takes word that a job, or one of its pods, has changed or gone."""
        job = self._gangs.workloads_by_uid.get(uid)
        if job is None:
            self._forget(uid)
        elif uid in self._records:
            self._changed.add(uid)
        elif job.suspended and job.suspended.by_berth:
            self.record(job.job_ref, None, now)

    def clock_went_back(self, now: float) -> None:
        self._records = {uid: each._replace(since=now) for uid, each in self._records.items()}
        self._changed.update(self._records)

    def take_resumes(self, now: float) -> list[Resume]:
        """Returns the jobs whose pods have gone. Each comes again until it is seen resumed."""
        changed = sorted(self._changed)
        self._changed.clear()
        due = (self._review(uid, now) for uid in changed if uid in self._records)
        return list(filter(None, due))

    def _review(self, uid: str, now: float) -> Resume | None:
        job, record = self._gangs.workloads_by_uid.get(uid), self._records[uid]
        latest = record.since + MAX_SUSPENDED_SECONDS
        is_under_way = now < latest and not self._evicting.isdisjoint(record.victims)
        if is_under_way:
            self._review_at(uid, now + _REPEAT_SECONDS)
            return None
        if job is None or (seen := _by_berth(job)) is None:
            self._forget(uid)
            return None
        placed = (pod for pod in self._gangs.pods_of(job) if pod.node_name and not pod.finished)
        due = min(max((_gone_by(pod, latest) for pod in placed), default=now), latest)
        self._review_at(uid, due if due > now else now + _REPEAT_SECONDS)
        return None if due > now else Resume(job.job_ref, seen)

    def _review_at(self, uid: str, due: float) -> None:
        self._timers.set(("suspension", uid), due, partial(self._changed.add, uid))

    def _forget(self, uid: str) -> None:
        self._timers.cancel(("suspension", uid))
        record = self._records.pop(uid, None)
        if record and record.group and (gang := self._gangs.by_ref.get(record.group)):
            gang.displacement.suspended.pop(uid, None)
            self._on_change(gang)


def _by_berth(recorded: Workload) -> Suspended | None:
    seen = recorded.suspended
    return seen if seen and (seen.by_berth or not seen.by_others) else None


def _gone_by(pod: Pod, latest: float) -> float:
    return seconds_of(pod.deletion_due) + _OVERDUE_SECONDS if pod.deletion_due else latest
