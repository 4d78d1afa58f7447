"""Holds the room of a gang's lost members for their replacements."""

import math
from typing import NamedTuple

from berth.cluster.gangs import STAYING, Gang, Stage
from berth.cluster.state import Cluster
from berth.model.pod import Pod
from berth.planner.arbiter.entitlement import Purpose
from berth.planner.holds import Holds

_VACANCY_SECONDS = 15.0
# A Job waits 10 s before it replaces a failed pod, and twice as long each time up to this.
_MAX_JOB_BACKOFF_SECONDS = 600.0


class _Vacancy(NamedTuple):
    pod: Pod
    has_failed: bool
    """False if it was deleted."""
    since: float = math.inf


class Vacancies:
    """The lost members of one gang."""

    def __init__(self) -> None:
        self._lost: dict[str, _Vacancy] = {}
        self.next_due = math.inf
        self.awaits_a_job = False
        """Whether a Job has yet to make a replacement that the gang needs."""

    def keep(self, lost: Pod, holds: Holds, *, has_failed: bool) -> None:
        self._lost[lost.uid] = _Vacancy(lost, has_failed)
        holds.add(Purpose.VACANCY, lost)

    def resume(self, gang: Gang, cluster: Cluster, holds: Holds) -> None:
        """Holds the room of the members that failed last, as an earlier leader will have."""
        failed = [pod for pod in gang.at(Stage.FAILED) if _job_will_replace(pod, cluster)]
        failed.sort(key=lambda pod: pod.ended, reverse=True)
        for pod in cluster.pacer.paced(failed[: max(gang.need(*STAYING).size, 0)]):
            self.keep(pod, holds, has_failed=True)

    def review(self, gang: Gang, cluster: Cluster, holds: Holds, now: float) -> None:
        """Ends the holds that are of no more use."""
        self.next_due, self.awaits_a_job = math.inf, False
        if not self._lost:
            return
        need, runs = gang.need(*STAYING), gang.count(*STAYING) > 0
        is_replaced = gang.count(Stage.PENDING) >= need.size
        for uid, (pod, has_failed, since) in cluster.pacer.paced(list(self._lost.items())):
            # A gang that was deleted whole was preempted or released, and gives up its room.
            backs_off = (runs or has_failed) and _job_will_replace(pod, cluster)
            since = min(since, now)
            if backs_off and is_replaced:
                since = min(since, now - _MAX_JOB_BACKOFF_SECONDS)
            until = since + _VACANCY_SECONDS + _MAX_JOB_BACKOFF_SECONDS * backs_off
            if until <= now or need.is_met or not (runs or backs_off):
                del self._lost[uid]
                holds.drop(Purpose.VACANCY, uid)
            else:
                self._lost[uid] = _Vacancy(pod, has_failed, since)
                self.next_due = min(self.next_due, until)
                self.awaits_a_job |= backs_off and not is_replaced


def _job_will_replace(pod: Pod, cluster: Cluster) -> bool:
    workload = cluster.gangs.workload_of(pod)
    return workload is not None and workload.kind == "Job" and workload.makes_pods
