"""What is requested and held of each node, and the sums for each pool."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import chain
from typing import NamedTuple

from berth.allocators.devices.allocator import devices_of
from berth.cluster.state import Cluster
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.quantity import CPU, MEMORY, is_extended
from berth.model.requests import Amounts
from berth.offline.pools import pools_of
from berth.overview.claimed_gpus import ClaimedGpus
from berth.overview.gpus import Gpus, added_up, claimed, is_gpu, typical_needs, usable

Requested = Mapping[str, Mapping[str, int]]
"""By node, then by resource."""

# While GPUs are counted, those of ResourceSlices stand among the resources under this name.
_CLAIMED = "<claimed GPUs>"
_NO_GPUS = Gpus()


class NodeUse(NamedTuple):
    """One node, and how much of it is taken."""

    node: Node
    requested: Mapping[str, int]
    gpus: Gpus
    overcommitted: Collection[str]
    """The resources of which its pods request more than it has."""

    @property
    def is_available(self) -> bool:
        return _is_available(self.node)

    @property
    def troubles(self) -> list[str]:
        applies = {
            "overcommitted": bool(self.overcommitted),
            "not ready": not self.node.ready,
            "cordoned": self.node.cordoned,
        }
        return [words for words, is_so in applies.items() if is_so]

    def percent(self, resource: str) -> float:
        return percent(self.requested.get(resource, 0), self.node.allocatable.get(resource, 0))


class PoolSummary(NamedTuple):
    """The nodes of one pool, with their sums of CPU, memory and extended resources."""

    name: str
    nodes: list[NodeUse]
    allocatable: Mapping[str, int]
    requested: Mapping[str, int]
    gpus: Gpus

    @property
    def unavailable(self) -> int:
        """The number of its nodes that are cordoned or not ready."""
        return sum(not each.is_available for each in self.nodes)

    @property
    def overcommitted(self) -> int:
        return sum(bool(each.overcommitted) for each in self.nodes)

    def percent(self, resource: str) -> float:
        return percent(self.requested.get(resource, 0), self.allocatable.get(resource, 0))


def percent(part: float, whole: float) -> float:
    return 100 * part / whole if whole > 0 else 0.0


def requested_by_node(cluster: Cluster) -> Requested:
    """Returns a copy of what the placed pods request, which later decisions leave as it is."""
    found: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for resource in cluster.nodes.allocatable.amounts:
        for row, amount in cluster.requested.amounts.get(resource, {}).items():
            found[cluster.rows.names[row]][resource] = amount
    return found


def pools(
    cluster: Cluster,
    requested: Requested,
    overcommitted: Mapping[str, Collection[str]],
    devices: ClaimedGpus,
    held_pods: Iterable[Pod],
    label: str | None,
) -> list[PoolSummary]:
    """Returns the pools that have GPUs, the largest first, and then the others."""
    held: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for pod in held_pods:
        held[pod.node_name].update(dict(pod.demand.requests))
        held[pod.node_name][_CLAIMED] += claimed(pod.demand.devices, devices.classes)
    needs = {
        gpu: typical_needs(cluster.request_counts.totals.get(gpu, {}), gpu)
        for gpu in filter(is_gpu, cluster.nodes.allocatable.amounts)
    }
    needs[_CLAIMED] = typical_needs(_claiming_shapes(cluster, devices), _CLAIMED)
    served = devices_of(cluster).offers.served
    members: defaultdict[str, list[NodeUse]] = defaultdict(list)
    for name, pool in sorted(pools_of(cluster, label).items()):
        node, asked = cluster.nodes.by_name[name], requested.get(name, {})
        sizes, taken = node.allocatable, asked
        if name in devices.total:
            sizes = {k: v for k, v in sizes.items() if not served.get(k, name)}
            sizes[_CLAIMED], taken = devices.total[name], {**asked, _CLAIMED: devices.used[name]}
        gpus = _NO_GPUS
        if not needs.keys().isdisjoint(sizes):
            gpus = _gpus(sizes, taken, held.get(name, {}), needs, is_available=_is_available(node))
        members[pool].append(NodeUse(node, asked, gpus, overcommitted.get(name, ())))
    found = (_pool(name, nodes) for name, nodes in members.items())
    return sorted(found, key=lambda each: (-each.gpus.total, -len(each.nodes), each.name))


def _is_available(node: Node) -> bool:
    return node.ready and not node.cordoned


def _claiming_shapes(cluster: Cluster, devices: ClaimedGpus) -> Counter[Amounts]:
    shapes: Counter[Amounts] = Counter()
    for resource in devices.classes:
        for shape, count in cluster.request_counts.totals.get(resource, {}).items():
            shapes[*shape, (_CLAIMED, claimed(shape, devices.classes))] += count
    return shapes


def _gpus(
    sizes: Mapping[str, int],
    requested: Mapping[str, int],
    held: Mapping[str, int],
    needs: Mapping[str, Mapping[str, float]],
    *,
    is_available: bool,
) -> Gpus:
    counts = []
    for gpu in (each for each in needs if sizes.get(each, 0) > 0):
        free = {k: max(v - requested.get(k, 0) - held.get(k, 0), 0) for k, v in sizes.items()}
        used = requested.get(gpu, 0)
        excess = max(used - sizes[gpu], 0)
        of_use = usable(gpu, sizes, free, needs[gpu]) if is_available else 0
        kept = sizes[gpu] + excess - used - free[gpu]
        counts.append(Gpus(used, kept, free[gpu] - of_use, of_use, excess))
    return added_up(counts)


def _pool(name: str, nodes: list[NodeUse]) -> PoolSummary:
    allocatable: Counter[str] = Counter()
    requested: Counter[str] = Counter()
    for resource in dict.fromkeys(chain.from_iterable(each.node.allocatable for each in nodes)):
        if resource not in (CPU, MEMORY) and not is_extended(resource):
            continue
        if having := [each for each in nodes if each.node.allocatable.get(resource, 0) > 0]:
            allocatable[resource] = sum(each.node.allocatable[resource] for each in having)
            requested[resource] = sum(each.requested.get(resource, 0) for each in having)
    return PoolSummary(name, nodes, allocatable, requested, added_up(each.gpus for each in nodes))
