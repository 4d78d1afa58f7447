"""The storage objects, and the claims, volumes and attach slots that placed pods take."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from berth.allocators.volumes.disks import Disks
from berth.allocators.volumes.inline import InlineDisks
from berth.allocators.volumes.pool import VolumePool
from berth.cluster.indexes.query_index import add_to, discard_from
from berth.cluster.nodes import Nodes
from berth.cluster.pacing import Pacer
from berth.model.pod import VOLUME_CLAIM, Pod
from berth.model.storage.objects import (
    Attachment,
    Capacity,
    Claim,
    ClaimKey,
    Disk,
    StorageClass,
    Volume,
)
from berth.model.storage.wire import DriverSpec


class Choice(NamedTuple):
    """What an unbound claim gets because of a pod that is being placed."""

    volume: str
    """Empty if one is to be provisioned."""
    node: str


class Storage:
    """The claims, volumes, classes and capacities, indexed with the pods that use them."""

    def __init__(self, nodes: Nodes, pacer: Pacer) -> None:
        self.nodes = nodes
        self.pacer = pacer
        self.claims: dict[ClaimKey, Claim] = {}
        self.volumes: dict[str, Volume] = {}
        self.classes: dict[str, StorageClass] = {}
        self.capacities: dict[tuple[str, str], Capacity] = {}
        self.drivers_with_capacity: set[str] = set()
        self.required_drivers: set[str] = set()
        """Those that keep their volumes' pods off the nodes where they have not registered."""
        self.disks = Disks(nodes)
        self.inline = InlineDisks(nodes, self.disks)
        self._unclaimed: dict[str, set[str]] = {}
        """The names of volumes, by class."""
        self._pools: dict[str, VolumePool] = {}
        self.promised: dict[ClaimKey, set[str]] = {}
        """The names of volumes, by the claim in their claimRef."""
        self.users: dict[ClaimKey, Counter[str]] = {}
        """How many pods use the claim, by node."""
        self.allocations: dict[ClaimKey, Counter[Choice]] = {}
        self.allocated_to: dict[str, Counter[ClaimKey]] = {}
        """By the volume's name."""
        self.claims_naming: dict[str, set[ClaimKey]] = {}
        self._counted_as: dict[ClaimKey, Disk] = {}
        self._attachments: dict[str, Attachment] = {}
        self._attached: dict[str, Counter[str]] = {}

    def set_claim(self, key: ClaimKey, claim: Claim | None) -> None:
        if (old := self.claims.pop(key, None)) and old.volume_name:
            discard_from(self.claims_naming, old.volume_name, key)
        if claim:
            self.claims[key] = claim
            if claim.volume_name:
                self.claims_naming.setdefault(claim.volume_name, set()).add(key)
        self._recount(key)

    def set_volume(self, name: str, volume: Volume | None) -> None:
        attached = self._attached.get(name, Counter())
        self._count_attached(name, attached, -1)
        if old := self.volumes.pop(name, None):
            if ref := old.claim_ref:
                discard_from(self.promised, (ref.namespace, ref.name), name)
            else:
                discard_from(self._unclaimed, old.class_name, name)
                self._pools.pop(old.class_name, None)
        if volume:
            self.volumes[name] = volume
            if ref := volume.claim_ref:
                self.promised.setdefault((ref.namespace, ref.name), set()).add(name)
            else:
                self._unclaimed.setdefault(volume.class_name, set()).add(name)
                self._pools.pop(volume.class_name, None)
        self._count_attached(name, attached, +1)
        for key in self.claims_naming.get(name, ()):
            self._recount(key)

    def set_class(self, name: str, found: StorageClass | None) -> None:
        self.classes.pop(name, None)
        if found:
            self.classes[name] = found
        for key in self.users:
            self._recount(key)

    def set_driver(self, name: str, driver: DriverSpec | None) -> None:
        self.drivers_with_capacity.discard(name)
        self.required_drivers.discard(name)
        if driver and driver.storage_capacity:
            self.drivers_with_capacity.add(name)
        if driver and driver.prevent_pod_scheduling_if_missing:
            self.required_drivers.add(name)

    def set_capacity(self, key: tuple[str, str], capacity: Capacity | None) -> None:
        self.capacities.pop(key, None)
        if capacity:
            self.capacities[key] = capacity

    def set_attachment(self, name: str, attachment: Attachment | None) -> None:
        for each, sign in ((self._attachments.pop(name, None), -1), (attachment, +1)):
            if each:
                add_to(self._attached, each.volume, each.node, sign)
                self._count_attached(each.volume, {each.node: 1}, sign)
        if attachment:
            self._attachments[name] = attachment

    def count(self, pod: Pod, sign: int) -> None:
        self.inline.count(pod, sign)
        for name in pod.claim_names(VOLUME_CLAIM):
            key = pod.namespace, name
            self._count_user(key, pod.node_name, sign)
        for name, volume in chosen_volumes(pod):
            add_to(self.allocations, (pod.namespace, name), Choice(volume, pod.node_name), sign)
            if volume:
                add_to(self.allocated_to, volume, (pod.namespace, name), sign)
                for pool in self._pools.values():
                    pool.set_allocated(volume, is_allocated=volume in self.allocated_to)

    def pool(self, class_name: str) -> VolumePool | None:
        """Returns the unclaimed volumes of a class, if it has any."""
        pool = self._pools.get(class_name)
        if class_name in self._unclaimed and (pool is None or not pool.is_current):
            volumes = (self.volumes[name] for name in self._unclaimed[class_name])
            pool = VolumePool(volumes, self.allocated_to, self.nodes, self.pacer)
            self._pools[class_name] = pool
        return pool

    def claims_of(self, pod: Pod) -> list[Claim]:
        found = (self.claims.get((pod.namespace, name)) for name in pod.claim_names(VOLUME_CLAIM))
        return [claim for claim in found if claim]

    def disk_of(self, key: ClaimKey) -> Disk | None:
        """Returns the claim's disk or, until it has a volume, a placeholder of its provisioner."""
        claim = self.claims.get(key)
        if claim and (volume := self.volumes.get(claim.volume_name)):
            return volume.disk
        found = self.classes.get(claim.class_name) if claim else None
        return Disk(found.driver, "claim " + "/".join(key)) if found and found.driver else None

    def _count_user(self, key: ClaimKey, node_name: str, sign: int) -> None:
        if key not in self.users and (disk := self.disk_of(key)):
            self._counted_as[key] = disk
        if disk := self._counted_as.get(key):
            self.disks.count_use(disk, node_name, sign)
        add_to(self.users, key, node_name, sign)
        if key not in self.users:
            self._counted_as.pop(key, None)

    def _recount(self, key: ClaimKey) -> None:
        """Walks the claim's nodes only if its disk has changed, since they may be thousands."""
        old, new = self._counted_as.get(key), self.disk_of(key)
        if old == new or key not in self.users:
            return
        for disk, sign in ((old, -1), (new, +1)):
            for node_name, pods in self.users[key].items():
                if disk:
                    self.disks.count_use(disk, node_name, sign * pods)
        self._counted_as.pop(key, None)
        if new:
            self._counted_as[key] = new

    def _count_attached(self, name: str, by_node: Mapping[str, int], sign: int) -> None:
        volume = self.volumes.get(name)
        if volume and volume.disk:
            for node_name, attachments in by_node.items():
                self.disks.count_presence(volume.disk, node_name, sign * attachments)


def chosen_volumes(pod: Pod) -> list[tuple[str, str]]:
    """Returns each of the pod's unbound claims with its volume, or "" if one is to be made."""
    return [(each.claim, each.choice) for each in pod.allocations if each.kind == VOLUME_CLAIM]
