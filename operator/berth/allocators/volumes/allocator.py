"""Ties the volume state, filters and writes together as one allocator."""

from typing import Any

from msgspec import structs

from berth.allocators.protocol import NotReady, Patch, Refusal, Requeue, Sent
from berth.allocators.volumes import filters, prebind
from berth.allocators.volumes.matching import match
from berth.allocators.volumes.state import Storage
from berth.cluster.state import Cluster, Presence
from berth.filters import Filter
from berth.filters.rejection import RequeueOn
from berth.model import kinds
from berth.model.kinds import Key, Kind
from berth.model.pod import VOLUME_CLAIM, Allocation, Pod
from berth.model.storage.objects import CsiNode, Volume

_FREED = Requeue(on=RequeueOn.CLAIMS)
_ON_MANY_NODES = frozenset(["ReadWriteMany", "ReadOnlyMany"])


class VolumeAllocator:
    """Binds PersistentVolumeClaims as kube-scheduler's four volume plugins do."""

    kinds = (
        kinds.CLAIMS,
        kinds.VOLUMES,
        kinds.STORAGE_CLASSES,
        kinds.CSI_NODES,
        kinds.CSI_DRIVERS,
        kinds.CAPACITIES,
        kinds.ATTACHMENTS,
    )

    def __init__(self, cluster: Cluster) -> None:
        self._storage = Storage(cluster.nodes, cluster.pacer)
        self.filters = [self._as_filter(each) for each in filters.IN_ORDER]

    def observe(self, kind: Kind, key: Key, value: Any) -> Requeue:
        storage, (namespace, name, _) = self._storage, key
        match kind:
            case kinds.CLAIMS:
                storage.set_claim((namespace, name), value)
                return Requeue([(VOLUME_CLAIM, namespace, name)])
            case kinds.VOLUMES:
                return self._observe_volume(name, value)
            case kinds.STORAGE_CLASSES:
                storage.set_class(name, value)
                return Requeue(everyone=True)
            case kinds.CSI_NODES:
                storage.disks.set_drivers(name, value or CsiNode({}))
            case kinds.CSI_DRIVERS:
                storage.set_driver(name, value)
            case kinds.CAPACITIES:
                storage.set_capacity((namespace, name), value)
                return _FREED if value else Requeue()
            case kinds.ATTACHMENTS:
                storage.set_attachment(name, value)
                return Requeue() if value else _FREED
        return _FREED

    def prefilter(self, pod: Pod, cluster: Cluster) -> Refusal | None:
        fault = pod.has_volumes and filters.unusable_claim(pod, self._storage)
        return Refusal(fault) if fault else None

    def reserve(self, pod: Pod) -> Pod:
        if not pod.has_volumes:
            return pod
        storage = self._storage
        unbound = [claim for claim in storage.claims_of(pod) if not claim.is_bound]
        row = storage.nodes.rows.by_name[pod.node_name]
        allocations = (
            Allocation(VOLUME_CLAIM, each.claim.key[1], each.volume_on(row))
            for each in match(unbound, storage)
        )
        return structs.replace(pod, allocations=(*pod.allocations, *allocations))

    def count(self, pod: Pod, sign: int, presence: Presence) -> None:
        if pod.has_volumes:
            self._storage.count(pod, sign)

    def anticipate(self, *, begins: bool) -> None:
        """Does nothing, since what a pod takes of its volumes is free as soon as it is gone."""

    def prebind(self, pod: Pod) -> list[Patch]:
        return list(prebind.patches(pod, self._storage))

    def why_not_ready(self, pod: Pod, sent: Sent) -> NotReady | None:
        return prebind.why_not_ready(pod, self._storage, sent)

    def is_tied_to_a_neighbour(self, placed: Pod) -> bool:
        """Whether another pod on its node uses a volume of its that attaches to one node only."""
        storage = self._storage
        return any(
            storage.users[claim.key][placed.node_name] > 1
            for claim in storage.claims_of(placed)
            if claim.key in storage.users and _ON_MANY_NODES.isdisjoint(claim.modes)
        )

    def _as_filter(self, rule: filters.VolumeFilter) -> Filter:
        return lambda pod, _: rule(pod, self._storage) if pod.has_volumes else ()

    def _observe_volume(self, name: str, volume: Volume | None) -> Requeue:
        self._storage.set_volume(name, volume)
        claims = [(VOLUME_CLAIM, *key) for key in self._storage.claims_naming.get(name, ())]
        if volume and (ref := volume.claim_ref):
            return Requeue([*claims, (VOLUME_CLAIM, ref.namespace, ref.name)])
        return Requeue(claims, RequeueOn.CLAIMS)


def volumes_of(cluster: Cluster) -> VolumeAllocator:
    return next(each for each in cluster.allocators if isinstance(each, VolumeAllocator))
