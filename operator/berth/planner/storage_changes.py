"""Takes what the watches see of storage, and wakes the pods that could gain."""

from collections.abc import Callable
from typing import Any

from berth.cluster.storage import Attachment, Storage
from berth.filters.rejection import Obstacle
from berth.model import wire, wire_storage
from berth.model.storage import (
    read_attach_limits,
    read_capacity,
    read_claim,
    read_class,
    read_volume,
)
from berth.planner.waiting import Waiting


class StorageChanges:
    """Each method takes a namespace, a name, and the object unless it is gone."""

    def __init__(self, storage: Storage, waiting: Waiting) -> None:
        self._storage = storage
        self._waiting = waiting

    def claim(self, namespace: str, name: str, found: wire_storage.Claim | None) -> None:
        self._storage.set_claim((namespace, name), read_claim(found) if found else None)
        self._waiting.claims_changed([(namespace, name)])

    def volume(self, _: str, name: str, found: wire_storage.Volume | None) -> None:
        volume = read_volume(found) if found else None
        self._storage.set_volume(name, volume)
        self._waiting.claims_changed(self._storage.claims_naming.get(name, ()))
        if volume and (ref := volume.claimant):
            self._waiting.claims_changed([(ref.namespace, ref.name)])
        else:
            self._waiting.lifted(Obstacle.STORAGE)

    def storage_class(self, _: str, name: str, found: wire_storage.StorageClass | None) -> None:
        self._storage.set_class(name, read_class(found) if found else None)
        self._waiting.wake_all()

    def csi_node(self, _: str, name: str, found: wire_storage.CsiNode | None) -> None:
        self._storage.disks.set_limits(name, read_attach_limits(found) if found else {})
        self._waiting.lifted(Obstacle.STORAGE)

    def driver(self, _: str, name: str, found: wire_storage.Driver | None) -> None:
        self._storage.drivers_with_capacity.discard(name)
        if found and found.spec.storage_capacity:
            self._storage.drivers_with_capacity.add(name)
        self._waiting.lifted(Obstacle.STORAGE)

    def capacity(self, namespace: str, name: str, found: wire_storage.Capacity | None) -> None:
        self._storage.capacities.pop((namespace, name), None)
        if found:
            self._storage.capacities[namespace, name] = read_capacity(found)
            self._waiting.lifted(Obstacle.STORAGE)

    def attachment(self, _: str, name: str, found: wire_storage.Attachment | None) -> None:
        spec = found.spec if found else None
        attachment = (
            Attachment(spec.source.persistent_volume_name, spec.node_name) if spec else None
        )
        self._storage.set_attachment(name, attachment)
        if found is None:
            self._waiting.lifted(Obstacle.STORAGE)

    def by_kind(self) -> dict[str, tuple[type[wire.Object], Callable[[str, str, Any], None]]]:
        """What to decode each kind into, and whom to give it."""
        return {
            "PersistentVolumeClaim": (wire_storage.Claim, self.claim),
            "PersistentVolume": (wire_storage.Volume, self.volume),
            "StorageClass": (wire_storage.StorageClass, self.storage_class),
            "CSINode": (wire_storage.CsiNode, self.csi_node),
            "CSIDriver": (wire_storage.Driver, self.driver),
            "CSIStorageCapacity": (wire_storage.Capacity, self.capacity),
            "VolumeAttachment": (wire_storage.Attachment, self.attachment),
        }
