"""What one attempt must place: a pod, or enough of a gang's members."""

from collections.abc import Sequence
from types import MappingProxyType
from typing import NamedTuple

from berth.cluster.gangs import STAYING, Gang, Need
from berth.cluster.quota.guarantees import NodeClass, Use
from berth.cluster.state import Cluster
from berth.model.gangs.membership import GroupRef
from berth.model.pod import Pod
from berth.model.queue import Queue
from berth.model.requests import Amounts
from berth.planner.holds import Holds, Requester
from berth.planner.standing import guaranteed_on, total_requests

_ONE = Need(1)


class SchedulingUnit(NamedTuple):
    """The pods that one attempt places all or not at all."""

    members: Sequence[Pod]
    """The pods to choose from, in the order of the queue."""
    need: Need
    priority: int
    gang: Gang | None = None
    min_resources: Amounts = ()
    is_minimum: bool = False
    """False for a single pod, even one that joins a gang."""
    queue: Queue | None = None
    requests: Amounts = ()
    """What the needed members ask for in all. This and the rest are set only with a Queue."""
    queue_use: Use = MappingProxyType({})
    """What the Queue uses apart from this unit's own holds."""
    guaranteed_on: Sequence[NodeClass] = ()

    @property
    def needed(self) -> Sequence[Pod]:
        return self.members[: max(self.need.size, 1)]

    @property
    def lead(self) -> Pod:
        """The pod whose policy applies."""
        return self.gang.eldest if self.gang else self.members[0]

    @property
    def owner(self) -> GroupRef | str:
        """What its holds are kept under."""
        return self.gang.ref if self.gang and self.is_minimum else self.members[0].uid

    def requester(self, *, may_backfill: bool) -> Requester:
        queue = self.queue.name if self.queue else ""
        return Requester(self.priority, self.owner, may_backfill, queue, bool(self.guaranteed_on))

    def in_its_queue(self, cluster: Cluster, holds: Holds) -> "SchedulingUnit":
        """Returns the unit with its standing in its namespace's Queue, if there is one."""
        if (queue := cluster.quotas.of(self.members[0].namespace)) is None:
            return self
        requests = total_requests(needed := self.needed, cluster)
        own = holds.firm_of(self.owner) if holds else ()
        use = dict(cluster.quotas.use_of(queue.name, own))
        where = guaranteed_on(needed, queue.name, requests, use, cluster)
        return SchedulingUnit(*self[:6], queue, requests, use, where)


def unit_of_pod(pod: Pod, gang: Gang | None) -> SchedulingUnit:
    return SchedulingUnit((pod,), _ONE, pod.priority, gang)


def unit_of_gang(gang: Gang, members: Sequence[Pod]) -> SchedulingUnit:
    need = gang.need(*STAYING)
    resources = gang.group.min_resources if gang.group and not gang.run.has_asked else ()
    return SchedulingUnit(
        members, need, priority_of(members, need), gang, resources, is_minimum=True
    )


def priority_of(members: Sequence[Pod], need: Need) -> int:
    """Returns the highest priority at which there are enough members. Spares do not lower it."""
    for priority in sorted({pod.priority for pod in members}, reverse=True):
        if need.given(pod for pod in members if pod.priority >= priority).is_met:
            break
    return priority
