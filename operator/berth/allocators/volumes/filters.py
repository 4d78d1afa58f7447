"""The hard rules about a pod's volumes, in kube-scheduler's words and in its order."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial

import numpy as np

from berth.allocators.volumes.inline import attached_by
from berth.allocators.volumes.matching import match, selected_node, within
from berth.allocators.volumes.pool import rows_in
from berth.allocators.volumes.state import Storage
from berth.cluster import node_matching
from berth.cluster.indexes.rows import Indices, Mask
from berth.filters.rejection import Rejection, RequeueOn, Shortfall, exceeding
from berth.model.node import REGION, ZONE
from berth.model.pod import VOLUME_CLAIM, Pod
from berth.model.storage.objects import Claim, Disk

VolumeFilter = Callable[[Pod, Storage], Iterable[Rejection]]

_IN_USE = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode"
    " already in-use by another pod"
)

_NO_VOLUME = "node(s) didn't find available persistent volumes to bind"
# Each topology label, and the one that a node may have in its place.
_TOPOLOGY_LABELS = {
    ZONE: ZONE,
    REGION: REGION,
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": REGION,
}


def unusable_claim(pod: Pod, storage: Storage) -> str:
    """Returns why one of the pod's claims is unusable on every node, or "" if none is.

    The checks have kube-scheduler's words and order.
    """
    refs = [(each.name, each.is_generated) for each in pod.claims if each.kind == VOLUME_CLAIM]
    for name, is_ephemeral in refs:
        if not is_ephemeral and (pod.namespace, name) not in storage.claims:
            return f'persistentvolumeclaim "{name}" not found'
    for name, is_ephemeral in refs:
        if fault := _fault(pod, name, storage.claims.get((pod.namespace, name)), is_ephemeral):
            return fault
    claims = storage.claims_of(pod)
    if not all(claim.is_bound or _waits_for_pod(claim, storage) for claim in claims):
        return "pod has unbound immediate PersistentVolumeClaims"
    lost = (c.volume_name for c in claims if c.is_bound and c.volume_name not in storage.volumes)
    return next((f'persistentvolume "{name}" not found' for name in lost), "")


def _fault(pod: Pod, name: str, claim: Claim | None, is_ephemeral: bool) -> str:
    called = f'persistentvolumeclaim "{name}"'
    if claim is None:
        return f"waiting for ephemeral volume controller to create the {called}"
    if claim.is_lost:
        return f'{called} bound to non-existent persistentvolume "{claim.volume_name}"'
    if claim.is_leaving:
        return f"{called} is being deleted"
    if claim.over_limit and not claim.is_bound:
        return f"{called}: {claim.over_limit}"
    if is_ephemeral and claim.owner_uid != pod.uid:
        return f"PVC {pod.namespace}/{name} was not created for pod {pod} (pod is not owner)"
    return ""


def _waits_for_pod(claim: Claim, storage: Storage) -> bool:
    found = storage.classes.get(claim.class_name)
    return found is not None and found.waits_for_pod and not claim.volume_name


def conflicting_disks(pod: Pod, storage: Storage) -> Iterator[Rejection]:
    return storage.inline.conflicts(pod)


def exclusive_claims_in_use(pod: Pod, storage: Storage) -> Iterator[Rejection]:
    """Every node, while another pod uses one of the pod's ReadWriteOncePod claims."""
    for claim in storage.claims_of(pod):
        if "ReadWriteOncePod" in claim.modes and (users := storage.users.get(claim.key)):
            everywhere = np.full(len(storage.nodes.rows), float(users.total()))
            yield exceeding(
                Shortfall(everywhere, partial(_uses, claim.key)), _IN_USE, RequeueOn.CLAIMS
            )


def missing_drivers(pod: Pod, storage: Storage) -> Iterator[Rejection]:
    """Nodes whose CSINode lacks a driver that has set preventPodSchedulingIfMissing."""
    for disk in sorted(_csi_disks(pod, storage)) if storage.required_drivers else ():
        if disk.driver in storage.required_drivers:
            reason = f"{disk.driver} CSI driver is not installed on the node"
            missing = storage.nodes.present & (storage.disks.registered[disk.driver] == 0)
            yield Rejection(missing, reason, RequeueOn.CLAIMS, has_own_subject=True)


def exceeded_attach_limits(pod: Pod, storage: Storage) -> Iterator[Rejection]:
    """Nodes on which the pod's disks would be more than their driver can attach."""
    disks, nodes = storage.disks, storage.nodes
    wanted = _csi_disks(pod, storage)
    for driver in {disk.driver for disk in wanted}:
        new = np.zeros(len(nodes.rows))
        for disk in wanted:
            if disk.driver == driver:
                new += nodes.present & ~node_matching.named(nodes, disks.used.get(disk, ()))
        excess = np.where(new > 0, (disks.counts[driver] + new - disks.limits[driver]).clip(0), 0.0)
        shortfall = Shortfall(excess, partial(_would_detach, storage, driver, wanted))
        yield exceeding(shortfall, "node(s) exceed max volume count", RequeueOn.CLAIMS)


def _uses(key: tuple[str, str], pod: Pod) -> bool:
    return pod.namespace == key[0] and key[1] in pod.claim_names(VOLUME_CLAIM)


def _csi_disks(pod: Pod, storage: Storage) -> set[Disk]:
    return attached_by(pod) | {
        disk
        for name in pod.claim_names(VOLUME_CLAIM)
        if (disk := storage.disk_of((pod.namespace, name)))
    }


def _would_detach(storage: Storage, driver: str, wanted: set[Disk], pod: Pod) -> int:
    """Counts the driver's disks that would leave the node with this pod, apart from `wanted`."""
    own = (disk for disk in _csi_disks(pod, storage) - wanted if disk.driver == driver)
    return sum(storage.disks.has_one_reason(disk, pod.node_name) for disk in own)


def unreachable_volumes(pod: Pod, storage: Storage) -> Iterator[Rejection]:
    """Nodes outside a bound volume's node affinity, or where an unbound claim gets no volume."""
    nodes = storage.nodes
    claims = storage.claims_of(pod)
    for claim in claims:
        if claim.is_bound and (volume := storage.volumes.get(claim.volume_name)):
            reason = "node(s) didn't match PersistentVolume's node affinity"
            yield Rejection(~within(nodes, volume.affinity), reason)
    unbound = [claim for claim in claims if not claim.is_bound]
    undecided = nodes.present  # a node reports only the first claim that fails
    for name in filter(None, (selected_node(claim, storage) for claim in unbound)):
        undecided = undecided & node_matching.named(nodes, [name])
        yield Rejection(~undecided, _NO_VOLUME, RequeueOn.CLAIMS)
    matches = match(unbound, storage)
    capacities = cache(partial(_capacities, storage))
    for each in sorted(matches, key=lambda each: not selected_node(each.claim, storage)):
        impossible = undecided & each.unmatched & ~_provisionable(each.claim, storage)
        too_large = (
            undecided
            & each.unmatched
            & ~impossible
            & ~_with_capacity(each.claim, storage, capacities)
        )
        yield Rejection(impossible, _NO_VOLUME, RequeueOn.CLAIMS)
        yield Rejection(too_large, "node(s) did not have enough free storage", RequeueOn.CLAIMS)
        undecided = undecided & ~impossible & ~too_large


def outside_volume_zones(pod: Pod, storage: Storage) -> Iterator[Rejection]:
    """Nodes that have topology labels, but not those that a volume is labelled with."""
    nodes = storage.nodes
    volumes = filter(None, (storage.volumes.get(c.volume_name) for c in storage.claims_of(pod)))
    labels = ((key, volume.labels.get(key, "")) for volume in volumes for key in _TOPOLOGY_LABELS)
    for key, value in dict.fromkeys(labels):
        if all(zones := [zone.strip() for zone in value.split("__")]):
            own, other = nodes.label(key), nodes.label(_TOPOLOGY_LABELS[key])
            inside = np.where(own.present, own.among(zones), other.among(zones))
            is_labelled = np.any([nodes.label(each).present for each in _TOPOLOGY_LABELS], 0)
            yield Rejection(is_labelled & ~inside, "node(s) had no available volume zone")


def _provisionable(claim: Claim, storage: Storage) -> Mask:
    found = storage.classes.get(claim.class_name)
    return within(storage.nodes, found.affinity if found and found.provisioner else ())


def _with_capacity(
    claim: Claim, storage: Storage, capacities: Callable[[str], tuple[list[int], Indices]]
) -> Mask:
    found = storage.classes.get(claim.class_name)
    if found is None or found.provisioner not in storage.drivers_with_capacity:
        return storage.nodes.present
    sizes, ranks = capacities(claim.class_name)
    return ranks >= bisect_left(sizes, claim.size)


def _capacities(storage: Storage, class_name: str) -> tuple[list[int], Indices]:
    """Returns a class's capacities in ascending order, and the index of each node's largest.

    All of a pod's claims share this, and the sizes are too large for an array to hold exactly.
    """
    of_class = (each for each in storage.capacities.values() if each.class_name == class_name)
    ascending = sorted(of_class, key=lambda each: each.largest)
    ranks = np.full(len(storage.nodes.rows), -1, np.intp)
    for rank, each in enumerate(ascending):
        ranks[rows_in(storage.nodes, (each.nodes,))] = rank
    return [each.largest for each in ascending], ranks


IN_ORDER: tuple[VolumeFilter, ...] = (
    conflicting_disks,
    exclusive_claims_in_use,
    missing_drivers,
    exceeded_attach_limits,
    unreachable_volumes,
    outside_volume_zones,
)
