"""Which jobs some evictions would harm, so that all their pods count as victims.

Such a job is suspended if it can be. A LeaderWorkerSet's group restarts as one by itself.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from berth.cluster.state import Cluster
from berth.model.gangs.workload import Workload
from berth.model.pod import Pod
from berth.planner.decisions import Suspension


class _Running(NamedTuple):
    pods: list[Pod]
    """Those that are on nodes, and not leaving."""
    spare: float
    """How many of them can be evicted without harm."""


class Jobs:
    """Judges each job as it is when it is first asked about. Open trials do not bear on that."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._running = cache(self._find_running)
        self._taken: dict[Workload, set[str]] = {}

    def take(self, victims: Iterable[Pod]) -> None:
        """Has these victims use up their jobs' retries, until `take_back`."""
        for job, own in self._by_job(victims).items():
            self._taken.setdefault(job, set()).update(own)

    def take_back(self) -> None:
        self._taken.clear()

    def failed_by(self, victims: Iterable[Pod]) -> Iterator[list[Pod]]:
        """Yields the pods that are left of each job with too few retries for these victims."""
        for job, own in self._by_job(victims).items():
            running, taken = self._running(job), self._taken.get(job, set())
            restarts = any(map(self._cluster.gangs.restarts_its_group, own.values()))
            is_harmed = restarts or len(own) + len(taken) > running.spare
            if is_harmed and len(running.pods) > len(taken) + 1:
                yield [pod for pod in running.pods if pod.uid not in taken]

    def suspensions(self, victims: Iterable[Pod]) -> Iterator[Suspension]:
        for job, own in self._by_job(victims).items():
            if not job.can_be_suspended:
                continue
            running = self._running(job)
            staying = [pod for pod in running.pods if pod.uid not in own]
            is_taken_whole = not staying and any(pod.group for pod in own.values())
            if is_taken_whole or len(own) > running.spare or job.suspended:
                yield Suspension(job, [*own.values(), *staying])

    def _by_job(self, victims: Iterable[Pod]) -> dict[Workload, dict[str, Pod]]:
        gangs, by_job = self._cluster.gangs, dict[Workload, dict[str, Pod]]()
        for pod in self._cluster.pacer.paced(victims) if gangs.workloads else ():
            job = None if pod.terminating else gangs.job_of(pod)
            if job and (job.can_be_suspended or job.group_index):
                by_job.setdefault(job, {})[pod.uid] = pod
        return by_job

    def _find_running(self, job: Workload) -> _Running:
        cluster, running, uncounted = self._cluster, list[Pod](), 0
        for seen in cluster.pacer.paced(sorted(cluster.gangs.pods_of(job), key=lambda p: p.uid)):
            pod = cluster.pods.get(seen.uid, seen)
            if pod.node_name and cluster.is_leaving(pod):
                # A deleted pod is kept until the job's status counts it, which can take minutes.
                uncounted += pod.phase != "Succeeded"
            elif pod.node_name and not pod.finished:
                running.append(pod)
        # One Job that fails for good fails or restarts its framework's workload.
        below = map(cluster.gangs.workload_of, running if job.framework else ())
        retries = min(each.retries_left for each in (job, *below) if each)
        return _Running(running, retries - uncounted)
