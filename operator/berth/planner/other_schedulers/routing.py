"""Says which new pods of the default scheduler Berth must see."""

from berth.allocators.devices.allocator import devices_of
from berth.cluster.quota.membership import precedence
from berth.cluster.quota.tree import lineage
from berth.cluster.state import Cluster
from berth.model.pod import Pod
from berth.model.quantity import is_extended
from berth.model.queue import Queue
from berth.planner.gangs.adoption import Adoption


class Routing:
    """It reads nothing that a trial changes, so it can answer in the middle of a decision."""

    def __init__(self, cluster: Cluster, adoption: Adoption) -> None:
        self._cluster = cluster
        self._quotas = cluster.quotas
        self._adoption = adoption
        self._is_device_name = devices_of(cluster).is_device_name
        self._named = -1, set[str]()
        """The resources that some Queue names, as of an epoch."""

    def must_see(self, pod: Pod) -> bool | None:
        """Returns None if that depends on a namespace or a workload that has not been seen yet."""
        if in_gang := self._adoption.asks_for_gang(pod):
            return True
        if pod.namespace not in self._cluster.namespaces:
            return None
        return self._is_under_its_queue(pod) or in_gang

    def queues_name_plain_resources(self) -> bool:
        """Whether a pod without devices or extended resources can be under its Queue."""
        if self._named[0] != (epoch := self._quotas.epoch):
            self._named = epoch, set[str]().union(*map(_named_by, self._quotas.by_name.values()))
        return not all(is_extended(name) for name in self._named[1])

    def _is_under_its_queue(self, pod: Pod) -> bool:
        if (queue := self._queue_of(pod.namespace)) is None:
            return False
        # The Queue may bring its workers, and they fit only if Berth has placed their leader.
        if self._adoption.needs_gang(pod):
            return True
        queues = self._quotas.by_name  # The tree is made anew only by the next decision.
        named = set[str]().union(*(_named_by(queues[each]) for each in lineage(queue.name, queues)))
        asked = [name for name, _ in pod.demand.requests]
        # Its claims are yet to be made from their templates, and a device has several names.
        has_devices = pod.resource_claims or any(map(self._is_device_name, asked))
        return not named.isdisjoint(asked) or bool(
            has_devices and any(map(self._is_device_name, named))
        )

    def _queue_of(self, namespace: str) -> Queue | None:
        quotas, labels = self._quotas, self._cluster.namespaces[namespace]
        if not quotas.is_stale:
            return quotas.of(namespace)
        selecting = (each for each in quotas.by_name.values() if each.namespaces.matches(labels))
        return min(selecting, key=precedence, default=None)


def _named_by(queue: Queue) -> set[str]:
    return {name for each in queue.quotas for name, _ in (*each.guaranteed, *each.limit)}
