"""The terms of a reservation: nobody is evicted, so what counts is who will leave soonest."""

from collections.abc import Callable, Collection, Iterator, Sequence

from berth.cluster.state import Cluster
from berth.model.instants import seconds_of
from berth.model.membership import GroupRef
from berth.model.pod import Pod
from berth.model.tenure import Tenure
from berth.planner.victims.terms import FREE, UNTOUCHABLE, Terms


def latest_end(pod: Pod) -> float:
    """When activeDeadlineSeconds ends the pod. 0 if it has none, and so could end at any time."""
    return seconds_of(pod.started or pod.created) + pod.deadline if pod.deadline else 0.0


class ByTenure(Terms):
    def __init__(self, cluster: Cluster, own: GroupRef, gone_in_time: Collection[str]) -> None:
        super().__init__(cluster, free={*cluster.doomed, *gone_in_time}, kept=())
        self._own = own

    def _usual_level(self, pod: Pod) -> float:
        if pod.deletion_due:
            return FREE
        return UNTOUCHABLE if pod.tenure > Tenure.SERVICE or pod.group == self._own else pod.tenure

    def orders(self, pods: list[Pod], size: Callable[[Pod], float]) -> Iterator[list[Pod]]:
        yield sorted(pods, key=lambda pod: (-self.level(pod), -latest_end(pod), size(pod)))

    def _tie(self, victims: Sequence[Pod]) -> float:
        return max(map(latest_end, victims))
