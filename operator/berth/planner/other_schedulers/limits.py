"""Holds pods that Berth does not place to their Queue's limits."""

from collections import Counter
from functools import partial
from typing import NamedTuple

from msgspec import structs

from berth.cluster.quota.shared_claims import Book
from berth.cluster.state import Cluster
from berth.filters.quota import past_queue_limits
from berth.filters.rejection import RequeueOn
from berth.model.pod import Pod
from berth.model.requests import Requests
from berth.planner.queue.scheduling_queue import SchedulingQueue

# A ResourceQuota is checked after the webhooks, so many such requests come to nothing.
_COUNTED_SECONDS = 10.0


def limit_passed_by(pod: Pod, cluster: Cluster) -> str:
    """Returns why the pod may not come to its node, or ""."""
    nodes = cluster.nodes
    for rejection in past_queue_limits(pod, cluster):
        if pod.node_name in nodes.by_name:
            is_passed = rejection.nodes[cluster.rows.by_name[pod.node_name]]
        else:  # only a limit on all nodes is sure to cover it
            is_passed = len(nodes) and rejection.nodes[nodes.present].all()
        if is_passed:
            return f"the pod {rejection.of_one_node}"
    return ""


class _Counted(NamedTuple):
    growth: Pod
    total: Requests


class UnscheduledRequests:
    """Counts a pod that is created on a node, or resized, until the watch shows it so.

    It counts toward its own Queue's limits only. A tenant can send such requests at will and have
    them fail later, which must keep no room from anybody else.
    """

    def __init__(self, queue: SchedulingQueue) -> None:
        self._queue = queue
        self._cluster = queue.holds.cluster
        self._counted: dict[str, list[_Counted]] = {}

    def growth(self, pod: Pod, placed: Pod) -> Pod | None:
        """Returns a stand-in that asks for what the pod adds to all that is counted for it."""
        more = Counter(dict(pod.demand.requests)) - Counter(dict(placed.demand.requests))
        for each in self._counted.get(pod.uid, ()):
            more -= Counter(dict(each.growth.demand.requests))
        demand = Requests(tuple(sorted(more.items())), (), (), (), ())
        return structs.replace(placed, demand=demand) if more else None

    def add(self, growth: Pod, total: Requests, now: float) -> None:
        if not self._cluster.quotas.of(growth.namespace):
            return
        uid = growth.uid
        self._counted.setdefault(uid, []).append(_Counted(growth, total))
        self._cluster.quotas.count_hold(Book.SEEN, growth, +1)
        self._cluster.timers.set(("growth", uid), now + _COUNTED_SECONDS, partial(self._drop, uid))

    def pod_changed(self, uid: str, pod: Pod | None) -> None:
        if uid in self._counted and (
            pod is None
            or all(pod.demand.takes(k) >= n for k, n in self._counted[uid][-1].total.requests)
        ):
            self._drop(uid)

    def _drop(self, uid: str) -> None:
        self._cluster.timers.cancel(("growth", uid))
        for each in self._counted.pop(uid):
            self._cluster.quotas.count_hold(Book.SEEN, each.growth, -1)
        self._queue.on_cluster_event(RequeueOn.QUOTA)
