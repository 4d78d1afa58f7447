"""Holds the room of a gang's lost members for their replacements."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from berth.cluster.gangs import STAYING, Gang, Stage
from berth.cluster.state import Cluster
from berth.model.pod import Pod
from berth.planner.arbiter.entitlement import Purpose
from berth.planner.gangs.frameworks.late_hold import seconds_held
from berth.planner.holds import Holds

_VACANCY_SECONDS = 15.0
# A Job waits 10 s before it replaces a failed pod, and twice as long each time up to this.
_MAX_JOB_BACKOFF_SECONDS = 600.0
# So long may a framework take to make a gang's new pods, once the last old one has gone.
_RESTART_SECONDS = 60.0


class _Vacancy(NamedTuple):
    pod: Pod
    has_failed: bool
    """False if it was deleted."""
    may_restart: bool
    """False if Berth has taken it, or has found other room for its successor."""
    since: float = math.inf


class Vacancies:
    """The lost members of one gang."""

    def __init__(self) -> None:
        self._lost: dict[str, _Vacancy] = {}
        self._displaced: set[str] = set()
        self.next_due = math.inf
        self.awaits_a_job = False
        """Whether a Job has yet to make a replacement that the gang needs."""

    def __len__(self) -> int:
        return len(self._lost)

    def keep(self, lost: Pod, holds: Holds, *, has_failed: bool) -> None:
        self._lost[lost.uid] = _Vacancy(lost, has_failed, lost.uid not in self._displaced)
        self._displaced.discard(lost.uid)
        holds.add(Purpose.VACANCY, lost)

    def displaced(self, uid: str) -> None:
        self._displaced.add(uid)

    def give_up(self, gang: Gang, holds: Holds) -> None:
        """Ends the holds, since room has been planned for all the gang's new members."""
        self._displaced.update(gang.members[Stage.LEAVING])
        while self._lost:
            holds.drop(Purpose.VACANCY, self._lost.popitem()[0])

    def resume(self, gang: Gang, stored: Sequence[Pod], cluster: Cluster, holds: Holds) -> None:
        """Holds what an earlier leader has stored, or else the room of the last to fail."""
        failed = [pod for pod in gang.at(Stage.FAILED) if _job_will_replace(pod, cluster)]
        failed.sort(key=lambda pod: pod.ended, reverse=True)
        for pod in cluster.pacer.paced(stored or failed[: max(gang.need(*STAYING).size, 0)]):
            self.keep(pod, holds, has_failed=not stored)

    def review(self, gang: Gang, cluster: Cluster, holds: Holds, now: float) -> None:
        """Ends the holds that are of no more use."""
        self.next_due, self.awaits_a_job = math.inf, False
        vacant: list[Pod] = []
        self._displaced = {uid for uid in self._displaced if uid in gang.members[Stage.LEAVING]}
        if not self._lost:
            gang.displacement.vacant = vacant
            return
        need, runs = gang.need(*STAYING), gang.count(*STAYING) > 0
        is_replaced = gang.count(Stage.PENDING) >= need.size
        restarts_until = self._restarts_until(gang, now)
        for uid, (pod, has_failed, may_restart, since) in cluster.pacer.paced(
            list(self._lost.items())
        ):
            # A gang that was deleted whole was preempted or released, and gives up its room.
            backs_off = (runs or has_failed) and _job_will_replace(pod, cluster)
            since = min(since, now)
            if backs_off and is_replaced:
                since = min(since, now - _MAX_JOB_BACKOFF_SECONDS)
            until = since + _VACANCY_SECONDS + _MAX_JOB_BACKOFF_SECONDS * backs_off
            if restarts := may_restart and _will_come_back(pod, gang, cluster):
                until = max(until, restarts_until)
            # A PodGroup that a framework makes may go with the leader, and come back with the next.
            is_met = need.is_met and not (restarts and gang.group is None)
            if until <= now or is_met or not (runs or backs_off or restarts):
                del self._lost[uid]
                holds.drop(Purpose.VACANCY, uid)
            else:
                self._lost[uid] = _Vacancy(pod, has_failed, may_restart, since)
                self.next_due = min(self.next_due, until)
                self.awaits_a_job |= backs_off and not is_replaced
                vacant += [pod] * restarts
        gang.displacement.vacant = vacant

    def _restarts_until(self, gang: Gang, now: float) -> float:
        """Returns until when a gang that its framework is starting anew keeps all its room."""
        times = [min(each.since, now) for each in self._lost.values()]
        if gang.late.size and gang.count(*STAYING):
            return min(times) + seconds_held(gang.group)
        latest = min(times) + _MAX_JOB_BACKOFF_SECONDS + _RESTART_SECONDS
        return latest if gang.count(Stage.LEAVING) else min(max(times) + _RESTART_SECONDS, latest)


def _will_come_back(lost: Pod, gang: Gang, cluster: Cluster) -> bool:
    if lost.controller is None:  # It was read back from the status.
        return gang.workload is not None and gang.workload.makes_pods
    return cluster.gangs.will_come_back(lost)


def _job_will_replace(pod: Pod, cluster: Cluster) -> bool:
    workload = cluster.gangs.workload_of(pod)
    return workload is not None and workload.kind == "Job" and workload.makes_pods
