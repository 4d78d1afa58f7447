from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np

from berth.cluster import node_matching
from berth.cluster.state import Cluster
from berth.cluster.storage import Storage
from berth.filters.rejection import Obstacle, Rejection, Relief, exceeding
from berth.model.pod import Pod
from berth.model.storage import Disk

_IN_USE = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode"
    " already in-use by another pod"
)


def exclusive_claims_in_use(pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
    """Every node, while another pod uses one of the pod's ReadWriteOncePod claims."""
    for claim in cluster.storage.claims_of(pod) if pod.claims else ():
        if "ReadWriteOncePod" in claim.modes and (users := cluster.storage.users.get(claim.key)):
            everywhere = np.full(len(cluster.rows), float(users.total()))
            yield exceeding(
                Relief(everywhere, partial(_uses, claim.key)), _IN_USE, Obstacle.STORAGE
            )


def exceeded_attach_limits(pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
    """Nodes on which the pod's disks would be more than their driver can attach."""
    if not pod.claims:
        return
    storage, disks = cluster.storage, cluster.storage.disks
    wanted = _disks_of(pod, storage)
    for driver, count in Counter(disk.driver for disk in wanted).items():
        new = np.full(len(cluster.rows), float(count))
        for disk in wanted:
            if disk.driver == driver:
                new -= node_matching.named(cluster.nodes, disks.used.get(disk, ()))
        excess = np.where(new > 0, (disks.counts[driver] + new - disks.limits[driver]).clip(0), 0.0)
        relief = Relief(excess, partial(_would_detach, storage, driver, wanted))
        yield exceeding(relief, "node(s) exceed max volume count", Obstacle.STORAGE)


def _uses(key: tuple[str, str], pod: Pod) -> bool:
    return pod.namespace == key[0] and key[1] in pod.claim_names


def _disks_of(pod: Pod, storage: Storage) -> set[Disk]:
    return {disk for name in pod.claim_names if (disk := storage.disk_of((pod.namespace, name)))}


def _would_detach(storage: Storage, driver: str, wanted: set[Disk], pod: Pod) -> int:
    own = (disk for disk in _disks_of(pod, storage) - wanted if disk.driver == driver)
    return sum(storage.disks.has_one_reason(disk, pod.node_name) for disk in own)
