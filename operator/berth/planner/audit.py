"""Compares the running totals with a recount from the pods, and mends what differs.

The totals are only ever added to and taken from, so one missed step would last until a restart.
"""

from berth.planner.queue.scheduling_queue import SchedulingQueue

_EVERY_SECONDS = 600.0
_NODES_PER_STEP = 100
_BETWEEN_STEPS_SECONDS = 0.1
_TIMER = "audit"


class Audit:
    """Goes through the nodes a few at a time, with decisions in between, and then the Queues."""

    def __init__(self, queue: SchedulingQueue) -> None:
        self._queue = queue
        self._cluster = queue.holds.cluster
        self._nodes: list[str] | None = None
        """Those that are left of the present round, if one is due."""
        self.mended = {"nodes": 0, "queues": 0}

    def step(self, now: float) -> None:
        cluster = self._cluster
        if _TIMER in cluster.timers:
            return
        if self._nodes is not None:
            batch, self._nodes = self._nodes[:_NODES_PER_STEP], self._nodes[_NODES_PER_STEP:]
            self._count("nodes", sum(map(cluster.recount_node, cluster.pacer.paced(batch))))
            if self._nodes:
                cluster.timers.set(_TIMER, now + _BETWEEN_STEPS_SECONDS, lambda: None)
                return
            self._count("queues", cluster.quotas.audit())
        self._nodes = None
        cluster.timers.set(_TIMER, now + _EVERY_SECONDS, self._begin)

    def _begin(self) -> None:
        self._nodes = list(self._cluster.rows.by_name)

    def _count(self, book: str, differences: int) -> None:
        if differences:
            self.mended[book] += differences
            self._queue.queues_changed()
