"""The storage objects, and what the placed pods take of them."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from berth.cluster.disks import Disks
from berth.cluster.nodes import Nodes
from berth.cluster.query_index import add_to, discard_from
from berth.model.pod import Pod
from berth.model.storage import Capacity, Claim, ClaimKey, Disk, Reach, StorageClass, Volume


class Pick(NamedTuple):
    """What an unbound claim gets because of a pod that is being placed."""

    volume: str
    """Empty if one is to be provisioned."""
    node: str


class Attachment(NamedTuple):
    volume: str
    node: str


class Storage:
    def __init__(self, nodes: Nodes) -> None:
        self.claims: dict[ClaimKey, Claim] = {}
        self.volumes: dict[str, Volume] = {}
        self.classes: dict[str, StorageClass] = {}
        self.capacities: dict[tuple[str, str], Capacity] = {}
        self.drivers_with_capacity: set[str] = set()
        self.disks = Disks(nodes)
        self.unclaimed: dict[tuple[str, Reach], set[str]] = {}
        """The names of volumes, by class and reach."""
        self.promised: dict[ClaimKey, set[str]] = {}
        self.users: dict[ClaimKey, Counter[str]] = {}
        """How many pods use the claim, by node."""
        self.picks: dict[ClaimKey, Counter[Pick]] = {}
        self.picked: dict[str, Counter[ClaimKey]] = {}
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
            if ref := old.claimant:
                discard_from(self.promised, (ref.namespace, ref.name), name)
            else:
                discard_from(self.unclaimed, (old.class_name, old.reach), name)
        if volume:
            self.volumes[name] = volume
            if ref := volume.claimant:
                self.promised.setdefault((ref.namespace, ref.name), set()).add(name)
            else:
                self.unclaimed.setdefault((volume.class_name, volume.reach), set()).add(name)
        self._count_attached(name, attached, +1)
        for key in self.claims_naming.get(name, ()):
            self._recount(key)

    def set_class(self, name: str, found: StorageClass | None) -> None:
        self.classes.pop(name, None)
        if found:
            self.classes[name] = found
        for key in self.users:
            self._recount(key)

    def set_attachment(self, name: str, attachment: Attachment | None) -> None:
        for each, sign in ((self._attachments.pop(name, None), -1), (attachment, +1)):
            if each:
                add_to(self._attached, each.volume, each.node, sign)
                self._count_attached(each.volume, {each.node: 1}, sign)
        if attachment:
            self._attachments[name] = attachment

    def count(self, pod: Pod, sign: int) -> None:
        for name in pod.claim_names:
            key = pod.namespace, name
            self._count_disk(key, -1)
            add_to(self.users, key, pod.node_name, sign)
            self._count_disk(key, +1)
        for name, volume in pod.picks:
            add_to(self.picks, (pod.namespace, name), Pick(volume, pod.node_name), sign)
            if volume:
                add_to(self.picked, volume, (pod.namespace, name), sign)

    def claims_of(self, pod: Pod) -> list[Claim]:
        found = (self.claims.get((pod.namespace, name)) for name in pod.claim_names)
        return [claim for claim in found if claim]

    def disk_of(self, key: ClaimKey) -> Disk | None:
        """Until the claim has a volume, it stands for one of its provisioner's."""
        claim = self.claims.get(key)
        if claim and (volume := self.volumes.get(claim.volume_name)):
            return volume.disk
        found = self.classes.get(claim.class_name) if claim else None
        return Disk(found.driver, "claim " + "/".join(key)) if found and found.driver else None

    def _recount(self, key: ClaimKey) -> None:
        self._count_disk(key, -1)
        self._count_disk(key, +1)

    def _count_disk(self, key: ClaimKey, sign: int) -> None:
        disk = self._counted_as.pop(key, None) if sign < 0 else self.disk_of(key)
        if disk and key in self.users:
            for node_name, pods in self.users[key].items():
                self.disks.count_use(disk, node_name, sign * pods)
            if sign > 0:
                self._counted_as[key] = disk

    def _count_attached(self, name: str, by_node: Mapping[str, int], sign: int) -> None:
        volume = self.volumes.get(name)
        if volume and volume.disk:
            for node_name, attachments in by_node.items():
                self.disks.count_presence(volume.disk, node_name, sign * attachments)
