"""Which jobs some evictions would harm, so that all their pods count as victims.

Such a job is suspended if it can be. A LeaderWorkerSet's group restarts as one by itself.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from berth.cluster.state import Cluster
from berth.model.frameworks.table import RAY_HOSTS_REPLICA
from berth.model.gangs.workload import Workload
from berth.model.pod import Pod
from berth.planner.decisions import Suspension


class _Running(NamedTuple):
    pods: list[Pod]
    """Those that are on nodes, and not leaving."""
    spare: float
    """How many of them can be evicted without harm."""
    replicas: defaultdict[str, list[Pod]]
    """Those of each of Ray's replicas on several hosts."""


class Jobs:
    """Judges each job as it is when it is first asked about. Open trials do not bear on that."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._running = cache(self._find_running)
        self._taken: dict[Workload, dict[str, Pod]] = {}

    def take(self, victims: Iterable[Pod]) -> None:
        """Has these victims use up their jobs' retries, until `take_back`."""
        for job, own in self._by_job(victims).items():
            self._taken.setdefault(job, {}).update(own)

    def take_back(self) -> None:
        self._taken.clear()

    def failed_by(self, victims: Iterable[Pod]) -> Iterator[list[Pod]]:
        """Yields the pods that are left of each job with too few retries for these victims."""
        for job, own in self._by_job(victims).items():
            running, taken = self._running(job), self._taken.get(job, {})
            if (
                self._is_harmed(job, [*own.values(), *taken.values()])
                and len(running.pods) > len(taken) + 1
            ):
                yield [pod for pod in running.pods if pod.uid not in taken]
            elif job.framework:
                for replica in dict.fromkeys(filter(None, map(_replica_of, own.values()))):
                    if hosts := [p for p in running.replicas[replica] if p.uid not in taken]:
                        yield hosts

    def suspensions(self, victims: Iterable[Pod]) -> Iterator[Suspension]:
        for job, own in self._by_job(victims).items():
            if not job.can_be_suspended:
                continue
            running = self._running(job)
            staying = [pod for pod in running.pods if pod.uid not in own]
            is_taken_whole = not staying and any(pod.group for pod in own.values())
            if is_taken_whole or self._is_harmed(job, own.values()) or job.suspended:
                yield Suspension(job, [*own.values(), *staying])

    def _is_harmed(self, job: Workload, victims: Collection[Pod]) -> bool:
        gangs = self._cluster.gangs
        if job.framework is None:
            return len(victims) > self._running(job).spare
        if job.group_index:
            return any(map(gangs.restarts_its_group, victims))
        # One Job that fails for good fails or restarts its framework's workload.
        below = Counter(filter(None, map(gangs.workload_of, victims)))
        return any(count > self._running(each).spare for each, count in below.items())

    def _by_job(self, victims: Iterable[Pod]) -> dict[Workload, dict[str, Pod]]:
        gangs, by_job = self._cluster.gangs, dict[Workload, dict[str, Pod]]()
        for pod in self._cluster.pacer.paced(victims) if gangs.workloads else ():
            job = None if pod.terminating else gangs.job_of(pod)
            if job and (job.can_be_suspended or job.framework):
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
        replicas = defaultdict[str, list[Pod]](list)
        for pod in filter(_replica_of, running if job.framework else ()):
            replicas[_replica_of(pod)].append(pod)
        return _Running(running, job.retries_left - uncounted, replicas)


def _replica_of(pod: Pod) -> str:
    return pod.identity.labels.get(RAY_HOSTS_REPLICA, "")
