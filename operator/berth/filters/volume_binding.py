from collections.abc import Iterator

import numpy as np

from berth.cluster import node_matching
from berth.cluster.arrays import Mask
from berth.cluster.state import Cluster
from berth.cluster.volume_matching import match, rows_in, selected_node, within
from berth.filters.rejection import Obstacle, Rejection
from berth.model.node import REGION, ZONE
from berth.model.pod import Pod
from berth.model.storage import Claim

_NO_VOLUME = "node(s) didn't find available persistent volumes to bind"
# Each topology label, and the one that a node may have in its place.
_TOPOLOGY_LABELS = {
    ZONE: ZONE,
    REGION: REGION,
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": REGION,
}


def unreachable_volumes(pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
    """Nodes out of reach of a bound volume, and those where an unbound claim would get none."""
    if not pod.claims:
        return
    storage, nodes = cluster.storage, cluster.nodes
    claims = storage.claims_of(pod)
    for claim in claims:
        if claim.is_bound and (volume := storage.volumes.get(claim.volume_name)):
            reason = "node(s) didn't match PersistentVolume's node affinity"
            yield Rejection(~within(nodes, volume.reach), reason)
    unbound = [claim for claim in claims if not claim.is_bound]
    undecided = nodes.present  # a node reports only the first claim that fails
    for name in filter(None, (selected_node(claim, storage) for claim in unbound)):
        undecided = undecided & node_matching.named(nodes, [name])
        yield Rejection(~undecided, _NO_VOLUME, Obstacle.STORAGE)
    matches = match(unbound, storage, nodes)
    for each in sorted(matches, key=lambda each: not selected_node(each.claim, storage)):
        impossible = undecided & each.unmatched & ~_provisionable(each.claim, cluster)
        too_large = undecided & each.unmatched & ~impossible & ~_with_capacity(each.claim, cluster)
        yield Rejection(impossible, _NO_VOLUME, Obstacle.STORAGE)
        yield Rejection(too_large, "node(s) did not have enough free storage", Obstacle.STORAGE)
        undecided = undecided & ~impossible & ~too_large


def outside_volume_zones(pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
    """Nodes that have topology labels, but not those that a volume is labelled with."""
    nodes = cluster.nodes
    for claim in cluster.storage.claims_of(pod) if pod.claims else ():
        volume = cluster.storage.volumes.get(claim.volume_name)
        for key, successor in _TOPOLOGY_LABELS.items():
            if volume and all(zones := [z.strip() for z in volume.labels.get(key, "").split("__")]):
                own, other = nodes.label(key), nodes.label(successor)
                inside = np.where(own.present, own.among(zones), other.among(zones))
                is_labelled = np.any([nodes.label(each).present for each in _TOPOLOGY_LABELS], 0)
                yield Rejection(is_labelled & ~inside, "node(s) had no available volume zone")


def _provisionable(claim: Claim, cluster: Cluster) -> Mask:
    found = cluster.storage.classes.get(claim.class_name)
    return within(cluster.nodes, found.reach if found and found.provisioner else ())


def _with_capacity(claim: Claim, cluster: Cluster) -> Mask:
    storage, found = cluster.storage, cluster.storage.classes.get(claim.class_name)
    if found is None or found.provisioner not in storage.drivers_with_capacity:
        return cluster.nodes.present
    roomy = np.zeros(len(cluster.rows), np.bool_)
    for each in storage.capacities.values():
        if each.class_name == claim.class_name and each.largest >= claim.size:
            roomy[rows_in(cluster.nodes, (each.nodes,))] = True
    return roomy
