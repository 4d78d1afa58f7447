"""Holds freed room for the first gang that has waited too long, so that it cannot starve."""

import math
from collections.abc import Callable
from typing import NamedTuple

from msgspec import structs

from berth.cluster.gang import STAYING, Gang, Stage
from berth.cluster.state import Cluster
from berth.model.membership import GroupRef
from berth.model.pod import Pod
from berth.model.quantity import PODS
from berth.planner.claim import Claim
from berth.planner.gangs.arranger import Arranger
from berth.planner.holds import Holds, Purpose
from berth.planner.queue import Rank
from berth.planner.victims.by_tenure import ByTenure, latest_end
from berth.planner.victims.clearance import clear_for_gang

_MOST_STAND_INS = 256


class Reservation(NamedTuple):
    gang: GroupRef
    rank: Rank
    priority: int
    members: list[Pod]
    """On the nodes where they would start."""
    lent_until: float
    """The last deadline of the pods in the way. Those without one could end at any time."""

    @property
    def nodes(self) -> list[str]:
        return sorted({pod.node_name for pod in self.members})


class Reserver:
    def __init__(
        self,
        cluster: Cluster,
        holds: Holds,
        on_change: Callable[[Reservation | None, Reservation | None], None],
    ) -> None:
        self._cluster = cluster
        self._holds = holds
        self._on_change = on_change
        self.current: Reservation | None = None

    def lends_to(self, claim: Claim, now: float) -> bool:
        if self.current is None:
            return False
        is_partly_bound = claim.is_minimum and claim.gang and claim.gang.count(*STAYING)
        if is_partly_bound and claim.priority >= self.current.priority:
            return True  # it is wasting room of its own until it is whole
        until = self.current.lent_until
        return all(pod.deadline and now + pod.deadline < until for pod in claim.members)

    def keeps_out(self, pod: Pod) -> bool:
        """Whether one of the reserved nodes has the resources for the pod."""
        cluster = self._cluster
        if self.current is None or self.current.priority < pod.priority:
            return False
        rows = cluster.nodes.rows_of([n for n in self.current.nodes if n in cluster.nodes.by_name])
        for resource, amount in pod.demand.requests:
            unused = cluster.nodes.allocatable[resource] - cluster.requested[resource]
            rows = rows[unused[rows] >= float(amount)]
        return len(rows) > 0

    def consider(self, gang: Gang, claim: Claim, rank: Rank) -> int:
        """Plans anew each time, so that the hold follows the free room. Returns the work."""
        current = self.current
        if current and current.gang != gang.ref and current.rank < rank:
            return 0
        self._holds.enforce(claim.claimant(borrows=True))
        whole = self._with_stand_ins(gang, claim)
        arranger = Arranger(self._cluster, whole)
        found = clear_for_gang(arranger, ByTenure(self._cluster, gang.ref, self._borrowers()))
        if found is None or not self._has_in_all(claim):
            self.drop(gang.ref)
        else:
            until = max(map(latest_end, found.toll.victims + found.awaited), default=0.0)
            self._replace(Reservation(gang.ref, rank, claim.priority, found.placed, until))
        return arranger.work

    def drop(self, gang: GroupRef) -> None:
        if self.current and self.current.gang == gang:
            self._replace(None)

    def _replace(self, new: Reservation | None) -> None:
        old, self.current = self.current, new
        kept = {pod.uid for pod in new.members} if new else set()
        for pod in old.members if old else ():
            if pod.uid not in kept:
                self._holds.drop(Purpose.RESERVATION, pod.uid)
        if new:
            for pod in new.members:
                self._holds.add(Purpose.RESERVATION, pod, new.priority)
        self._on_change(old, new)

    def _borrowers(self) -> list[str]:
        """Pods that end in time anyway must not drive the reservation to other nodes."""
        if self.current is None:
            return []
        pods = (pod for node in self.current.nodes for pod in self._cluster.pods_on(node))
        return [pod.uid for pod in pods if 0 < latest_end(pod) <= self.current.lent_until]

    def _has_in_all(self, claim: Claim) -> bool:
        sizes = self._cluster.nodes.allocatable
        return all(
            sizes[resource].sum() >= float(amount) for resource, amount in claim.min_resources
        )

    def _with_stand_ins(self, gang: Gang, claim: Claim) -> Claim:
        """What minResources asks beyond the members is held for pods like the last of them."""
        model = claim.members[-1]
        counted = [*gang.at(*STAYING, Stage.SUCCEEDED), *claim.members[: claim.need.size]]
        beyond = {
            resource: rest
            for resource, amount in claim.min_resources
            if resource != PODS and model.demand.of(resource)
            if (rest := amount - sum(pod.demand.of(resource) for pod in counted)) > 0
        }
        copies = (math.ceil(rest / model.demand.of(resource)) for resource, rest in beyond.items())
        count = min(max(copies, default=0), _MOST_STAND_INS)
        if not count:
            return claim._replace(min_resources=())
        requests = (
            *((resource, rest // count or 1) for resource, rest in beyond.items()),
            (PODS, 1),
        )
        demand = structs.replace(model.demand, requests=requests, ports=())
        stand_ins = [
            structs.replace(model, uid=f"{model.uid}/{i}", demand=demand, claims=())
            for i in range(count)
        ]
        members = claim.members[: claim.need.size] if not claim.need.roles else claim.members
        need = claim.need._replace(members=claim.need.size + count)
        return claim._replace(members=[*members, *stand_ins], need=need, min_resources=())
