"""Which jobs some evictions would harm, so that they are suspended with all their pods instead."""

from collections.abc import Iterable, Iterator

from berth.cluster.state import Cluster
from berth.model.gangs.workload import Workload
from berth.model.pod import Pod
from berth.planner.decisions import Suspension


def suspensions_for(victims: Iterable[Pod], cluster: Cluster) -> Iterator[Suspension]:
    by_job: dict[Workload, dict[str, Pod]] = {}
    for pod in cluster.pacer.paced(victims):
        if (job := cluster.gangs.workload_of(pod)) and job.can_be_suspended and not pod.terminating:
            by_job.setdefault(job, {})[pod.uid] = pod
    for job, own in by_job.items():
        others = [pod for pod in cluster.gangs.pods_of(job) if pod.uid not in own]
        placed = list(filter(None, map(cluster.pods.get, sorted(pod.uid for pod in others))))
        staying = [pod for pod in placed if not cluster.is_leaving(pod)]
        is_taken_whole = not staying and any(pod.group for pod in own.values())
        # A deleted pod is kept until the job's status counts it, which can take minutes.
        uncounted = sum(pod.terminating and pod.phase == "Failed" for pod in others)
        would_fail = len(own) + len(placed) - len(staying) + uncounted > job.retries_left
        if is_taken_whole or would_fail or job.suspended:
            yield Suspension(job, [*own.values(), *staying])
