"""Sets a pod aside while the extenders are asked about it. Each result serves one attempt."""

from collections.abc import Mapping

from berth.cluster.extender_results import ExtenderResult
from berth.cluster.indexes.rows import Mask
from berth.cluster.state import Cluster
from berth.model.pod import Pod
from berth.planner.feasibility import eligible_nodes, passing_nodes
from berth.planner.queue.scheduling_queue import SchedulingQueue
from berth.planner.unit import SchedulingUnit, entitled, unit_of_pod


class ExtenderRequests:
    """Tracks which pods await the extenders, and activates them when the results arrive."""

    def __init__(
        self, cluster: Cluster, queue: SchedulingQueue, pending: Mapping[str, Pod]
    ) -> None:
        self._cluster = cluster
        self._extender_results = cluster.extender_results
        self._queue = queue
        self._pending = pending
        self._under_way: set[str] = set()

    def begin(self, unit: SchedulingUnit) -> list[Pod] | None:
        """Returns the members to ask about now, or None if the attempt need not wait for any."""
        lacking = [
            pod
            for pod in self._cluster.pacer.paced(unit.members)
            if self._extender_results.are_needed_for(pod)
            and pod.uid not in self._extender_results.by_pod
            if pod.uid in self._under_way or self._question(pod)[0].any()
        ]
        new = [pod for pod in lacking if pod.uid not in self._under_way]
        self._under_way.update(pod.uid for pod in new)
        return new if lacking else None

    def question(self, uid: str) -> tuple[list[str], list[str]]:
        """Returns the nodes to ask about now, and those of them that could be scored."""
        if uid not in self._pending:
            return [], []
        nodes = self._cluster.nodes
        rows, names = nodes.in_name_order, nodes.rows.names
        asked, scored = (rows[mask[rows]].tolist() for mask in self._question(self._pending[uid]))
        return [names[row] for row in asked], [names[row] for row in scored]

    def answered(self, uid: str, result: ExtenderResult | None) -> None:
        """Records a pod's result, or None for a failed call. The last one activates the entry."""
        self._under_way.discard(uid)
        if entry := self._queue.entry_of.get(uid):
            if result:
                self._extender_results.by_pod[uid] = result
            if self._under_way.isdisjoint(entry.uids):
                self._queue.activate([entry])

    def end(self, unit: SchedulingUnit, *, has_failed: bool) -> bool:
        """Discards the unit's results, and returns whether to ask again.

        That is so if the attempt failed and nodes have opened up since the question was sent.
        """
        used = [(pod, self._extender_results.by_pod.pop(pod.uid, None)) for pod in unit.members]
        return has_failed and any(
            result and not result.asked.issuperset(self.question(pod.uid)[0])
            for pod, result in self._cluster.pacer.paced(used)
        )

    def _question(self, pod: Pod) -> tuple[Mask, Mask]:
        """Returns the nodes to ask about, and those to score.

        Only the nodes that fit are asked about, unless victims or other members could make more of
        them fit.
        """
        cluster, holds = self._cluster, self._queue.holds
        if pod.group or cluster.quotas.is_stale:
            return (eligible_nodes(pod, cluster),) * 2
        unit = entitled(unit_of_pod(pod, None), holds)
        with holds.seen_by(unit.requester(may_backfill=True)._replace(ceiling=None)):
            feasible = passing_nodes(pod, cluster)
        fitting = cluster.nodes.present & False if feasible is None else feasible
        has_victims = pod.may_preempt and holds.arbiter.may_have_victims(unit.entitlement)
        is_wide = has_victims or holds.nominated_node(pod.uid)
        return eligible_nodes(pod, cluster) if is_wide else fitting, fitting
