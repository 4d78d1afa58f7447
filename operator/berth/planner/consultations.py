"""Sets a pod aside while the extenders are asked about it. An opinion serves one attempt."""

from collections.abc import Mapping

from berth.cluster.arrays import Mask
from berth.cluster.opinions import Opinion
from berth.cluster.state import Cluster
from berth.model.pod import Pod
from berth.planner.claim import Claim, claim_of_pod
from berth.planner.feasibility import NoFit, admitting, feasible_nodes
from berth.planner.waiting import Waiting


class Consultations:
    def __init__(self, cluster: Cluster, waiting: Waiting, pending: Mapping[str, Pod]) -> None:
        self._cluster = cluster
        self._opinions = cluster.opinions
        self._waiting = waiting
        self._pending = pending
        self._under_way: set[str] = set()

    def begin(self, claim: Claim) -> list[Pod] | None:
        """The members to ask about now. None if the attempt need not wait for any."""
        lacking = [
            pod
            for pod in claim.members
            if self._opinions.are_needed_for(pod) and pod.uid not in self._opinions.by_pod
            if pod.uid in self._under_way or self._question(pod)[0].any()
        ]
        new = [pod for pod in lacking if pod.uid not in self._under_way]
        self._under_way.update(pod.uid for pod in new)
        return new if lacking else None

    def question(self, uid: str) -> tuple[list[str], list[str]]:
        """The nodes to ask about now, and those of them that could be scored."""
        if uid not in self._pending:
            return [], []
        nodes = self._cluster.nodes
        rows, names = nodes.in_name_order, nodes.rows.names
        asked, scored = (rows[mask[rows]].tolist() for mask in self._question(self._pending[uid]))
        return [names[row] for row in asked], [names[row] for row in scored]

    def answered(self, uid: str, opinion: Opinion | None) -> None:
        """None if there is none to be had."""
        self._under_way.discard(uid)
        if line := self._waiting.queue.line_of.get(uid):
            if opinion:
                self._opinions.by_pod[uid] = opinion
            if self._under_way.isdisjoint(line.uids):
                self._waiting.wake([line])

    def end(self, claim: Claim, *, has_failed: bool) -> bool:
        """Returns whether to ask again, since nodes have opened up while the question was out."""
        used = [(pod, self._opinions.by_pod.pop(pod.uid, None)) for pod in claim.members]
        return has_failed and any(
            opinion and not opinion.asked.issuperset(self.question(pod.uid)[0])
            for pod, opinion in used
        )

    def _question(self, pod: Pod) -> tuple[Mask, Mask]:
        """The nodes that fit, unless victims or other members could make more of them fit."""
        cluster, holds = self._cluster, self._waiting.holds
        if pod.group:
            return (admitting(pod, cluster),) * 2
        holds.enforce(claim_of_pod(pod, None).claimant(borrows=True))
        feasible = feasible_nodes(pod, cluster)
        fitting = cluster.nodes.present & False if isinstance(feasible, NoFit) else feasible
        has_victims = (
            pod.may_preempt and min(cluster.table.priorities, default=pod.priority) < pod.priority
        )
        is_wide = has_victims or holds.nominated_node(pod.uid)
        return admitting(pod, cluster) if is_wide else fitting, fitting
