"""Puts neighbouring ranks on neighbouring nodes, by swapping members that are alike.

Ring collectives send from each rank to the next, so fewer of those hops then leave a domain.
"""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from itertools import chain

from berth.cluster.gangs import STAYING
from berth.cluster.state import Cluster
from berth.model.node import REGION, ZONE
from berth.model.pod import Pod
from berth.model.selectors import int64_of
from berth.planner.gangs.topology.partition import Cell, Partition
from berth.planner.unit import SchedulingUnit

Natural = tuple[str | int, ...]
Rank = tuple[Natural, int]

# The first of these that a pod has is its index. The last two also come with most of the others.
_INDEX_LABELS = (
    "leaderworkerset.sigs.k8s.io/worker-index",
    "training.kubeflow.org/replica-index",
    "ray.io/replica-host-index",
    "ray.io/worker-group-replica-index",
    "grove.io/podclique-pod-index",
    "batch.kubernetes.io/job-completion-index",
    "apps.kubernetes.io/pod-index",
)
_HAS_INDEX = frozenset(_INDEX_LABELS)
# These tell the series apart in each of which the indexes start anew.
_SERIES_LABELS = (
    "jobset.sigs.k8s.io/job-global-index",
    "jobset.sigs.k8s.io/replicatedjob-name",
    "jobset.sigs.k8s.io/job-index",
    "training.kubeflow.org/replica-type",
    "ray.io/group",
    "ray.io/worker-group-replica-index",
    "grove.io/podclique",
)
# After the gang's own keys, these say which nodes are neighbours.
_NODE_LABELS = (REGION, ZONE, "nvidia.com/gpu.clique")
_DIGITS = re.compile(r"([0-9]{1,18})")


def in_rank_order(
    placed: list[Pod],
    cluster: Cluster,
    unit: SchedulingUnit,
    partition: Partition,
    shape_of: Mapping[str, int],
) -> list[Pod]:
    """Returns the same layout with members, and whole sub-groups, swapped into order.

    A member that is swapped loses its allocations, which `GangPlacer.confirmed` makes anew.
    """
    if len(placed) < 2 or all(_HAS_INDEX.isdisjoint(pod.identity.labels) for pod in placed):
        return placed
    ranks = [_rank(pod) for pod in cluster.pacer.paced(placed)]
    shapes = [shape_of[pod.uid] for pod in placed]
    first = min(range(len(placed)), key=ranks.__getitem__)
    # The others follow on from a leader that cannot be swapped.
    leader = placed[first] if shapes.count(shapes[first]) == 1 else None
    settled = min(unit.gang.at(*STAYING), key=_rank, default=None) if unit.gang else None
    if settled and _rank(settled) < ranks[first]:
        leader = settled
    own_keys = chain(
        (*unit.pods.required, *unit.pods.preferred),
        *((*each.rule.required, *each.rule.preferred) for each in partition.members),
    )
    order = _node_order(cluster, placed, dict.fromkeys(own_keys), leader)
    places = [order[pod.node_name] for pod in placed]

    def lined_up(cells: list[list[int]], by: Sequence[Rank] | Sequence[int]) -> Iterable[int]:
        for cell in sorted(cells, key=lambda cell: min(by[at] for at in cell)):
            yield from sorted(cell, key=lambda at: (shapes[at], by[at]))

    swapped = list(placed)
    for cells in _interchangeable(placed, partition, shapes):
        pairs = zip(lined_up(cells, ranks), lined_up(cells, places), strict=True)
        for member, slot in cluster.pacer.paced(pairs):
            if member != slot:
                swapped[slot] = placed[member].on(placed[slot].node_name)
    return swapped


def _interchangeable(
    placed: Sequence[Pod], partition: Partition, shapes: Sequence[int]
) -> Iterable[list[list[int]]]:
    """Returns the sets of cells that can take each other's nodes, as positions in `placed`."""
    cells: dict[Cell, list[int]] = {}
    for at, pod in enumerate(placed):
        cells.setdefault(partition.cell_of(pod), []).append(at)
    alike: dict[Hashable, list[list[int]]] = {}
    for cell, positions in cells.items():
        rules = tuple(
            (each.rule.required, each.rule.preferred)
            if len(partition.members[each]) == len(positions) and not partition.settled(each)
            else each
            for each in cell
        )
        alike.setdefault((rules, *sorted(shapes[at] for at in positions)), []).append(positions)
    return alike.values()


def _node_order(
    cluster: Cluster, placed: Sequence[Pod], own_keys: Collection[str], leader: Pod | None
) -> dict[str, int]:
    """Numbers the nodes domain by domain: the leader's first, and then the fullest."""
    known, nodes = cluster.rows.label_keys, cluster.nodes.by_name
    widest_first = sorted(
        (key for key in own_keys if key in known), key=lambda k: len(cluster.nodes.label(k).id_of)
    )
    keys = dict.fromkeys([*widest_first, *(key for key in _NODE_LABELS if key in known)])
    members = Counter(pod.node_name for pod in placed)
    led = leader.node_name if leader and leader.node_name in nodes else ""

    def arranged(names: list[str], keys: list[str]) -> Iterable[str]:
        if not keys or len(names) == 1:
            return sorted(names, key=lambda name: (name != led, _natural(name)))
        domains: dict[str, list[str]] = {}
        for name in cluster.pacer.paced(names):
            domains.setdefault(nodes[name].labels.get(keys[0], ""), []).append(name)
        leaders = nodes[led].labels.get(keys[0], "") if led else None

        def turn(value: str) -> tuple[bool, int, Natural]:
            return value != leaders, -sum(map(members.__getitem__, domains[value])), _natural(value)

        return chain(*(arranged(domains[value], keys[1:]) for value in sorted(domains, key=turn)))

    return {name: at for at, name in enumerate(arranged(list(members), list(keys)))}


def _rank(pod: Pod) -> Rank:
    labels = pod.identity.labels
    key = next((key for key in _INDEX_LABELS if key in labels), "")
    series = [labels[each] for each in _SERIES_LABELS if each in labels]
    if not series and key in _INDEX_LABELS[-2:] and pod.controller:
        series = [pod.controller.name]
    return _natural(" ".join(series)) if series else (), int64_of(labels.get(key)) or 0


def _natural(text: str) -> Natural:
    """Returns a key by which node-9 sorts before node-10."""
    return tuple(int(part) if at % 2 else part for at, part in enumerate(_DIGITS.split(text)))
