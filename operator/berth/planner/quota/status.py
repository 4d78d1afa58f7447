"""What each Queue is guaranteed, uses, borrows and waits for."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from berth.cluster.quota.ledger import NO_QUEUE
from berth.cluster.quota.node_sets import QuotaKey
from berth.cluster.state import Cluster
from berth.model.pod import Pod
from berth.model.queue import NodeLabels, Queue, Quota
from berth.planner.feasibility import eligible_nodes
from berth.planner.queue.entry import QueueEntry
from berth.planner.quota.empty_pools import may_have


class QuotaReport(NamedTuple):
    """The figures of one entry of a Queue's quotas, by the resources that it names."""

    quota: Quota
    guaranteed: dict[str, float]
    used: dict[str, float]
    borrowed: dict[str, float]
    waiting: dict[str, float]
    keepable: dict[str, float]
    """The part of the guarantee that the usable nodes can keep."""
    without_queue: dict[str, float]
    """What namespaces without a Queue use of the resources that guaranteed work waits for."""


class QueueReport(NamedTuple):
    queue: Queue
    quotas: list[QuotaReport]
    share: float
    unmet: int
    """How many of its pods and gangs are within the guarantee, and have found no room yet."""

    @property
    def is_overpromised(self) -> bool:
        return any(each.keepable != each.guaranteed for each in self.quotas)


def queue_reports(cluster: Cluster, entries: Iterable[QueueEntry]) -> list[QueueReport]:
    quotas = cluster.quotas
    waiting: dict[str, Counter[QuotaKey]] = {name: Counter() for name in quotas.by_name}
    unmet: Counter[str] = Counter()
    lacking: dict[str, set[str]] = {name: set() for name in quotas.by_name}
    for entry in cluster.pacer.paced(entries):
        if queue := quotas.of(entry.namespace):
            unmet[queue.name] += entry.is_owed_room
            if entry.is_owed_room and entry.diagnosis and not entry.diagnosis.nominated:
                lacking[queue.name].update(entry.diagnosis.scarcest)
            for pod, count in entry.shapes(cluster):
                _add_waiter(waiting[queue.name], pod, count, queue, cluster)
    reports = []
    for name, queue in cluster.pacer.paced(quotas.by_name.items()):
        figures = [_figures(queue, q, waiting[name], lacking[name], cluster) for q in queue.quotas]
        share = quotas.guarantees.share(queue, quotas.kept(name, with_reservation=False))
        reports.append(QueueReport(queue, figures, share, unmet[name]))
    return reports


def _add_waiter(
    waiting: Counter[QuotaKey], pod: Pod, count: int, queue: Queue, cluster: Cluster
) -> None:
    for labels in {quota.nodes for quota in queue.quotas}:
        if not labels or _may_use(pod, labels, cluster):
            waiting.update({(labels, k): amount * count for k, amount in pod.demand.charged})


def _may_use(pod: Pod, labels: NodeLabels, cluster: Cluster) -> bool:
    if (nodes := cluster.quotas.sets.layout.nodes_in(labels)).any():
        return bool((eligible_nodes(pod, cluster) & nodes).any())
    return may_have(pod, labels, cluster)


def _figures(
    queue: Queue, quota: Quota, waiting: Counter[QuotaKey], lacking: set[str], cluster: Cluster
) -> QuotaReport:
    quotas, use = cluster.quotas, cluster.quotas.kept(queue.name, with_reservation=False)
    written, shrunk = quotas.guarantees.of[queue.name], quotas.shrunk.of[queue.name]
    keys = {k: (quota.nodes, k) for k, _ in sorted((*quota.guaranteed, *quota.limit))}
    unqueued = {k: quotas.bound(NO_QUEUE).get(keys[k], 0) for k, _ in quota.guaranteed}
    return QuotaReport(
        quota,
        guaranteed=dict(quota.guaranteed),
        used={k: use.get(key, 0) for k, key in keys.items()},
        borrowed={k: quotas.guarantees.borrowed(queue.name, key, use) for k, key in keys.items()},
        waiting={k: waiting[key] for k, key in keys.items()},
        keepable={k: v and v * (shrunk[keys[k]] / written[keys[k]]) for k, v in quota.guaranteed},
        without_queue={
            k: v for k, v in unqueued.items() if v and k in lacking and waiting[keys[k]]
        },
    )
