"""Works out what is behind a gang's shortage of room, since each cause has another remedy."""

from collections import Counter
from itertools import islice

import numpy as np

from berth.cluster.indexes.rows import Mask
from berth.planner.diagnosis.names import name_of_gang
from berth.planner.diagnosis.shortages import Behind, HeldFor, NoSuchLabel, Scattered, TooFewNodes
from berth.planner.feasibility import eligible_nodes, prefilter
from berth.planner.gangs.layout import Layout
from berth.planner.gangs.placement import GangPlacer
from berth.planner.gangs.promises import binding_promises, usable_nodes
from berth.planner.holds import Holds
from berth.planner.in_the_way import held_nodes, holders_on

# A tenant may have thousands of promises, and a message names only a few.
_PROMISES_NAMED = 3


def cause_of_shortage(placer: GangPlacer, layout: Layout, holds: Holds) -> Behind | None:
    """Returns why the layout is incomplete, or None if the nodes are simply busy."""
    cluster, unit = placer.cluster, placer.unit
    of_sub_groups = (key for each in placer.partition.members for key in each.rule.required)
    if absent := [
        key
        for key in (*placer.topology.required, *of_sub_groups)
        if key not in cluster.rows.label_keys
    ]:
        return NoSuchLabel(absent[0])
    examples = [shape[0] for shape in placer.shapes]
    if any(prefilter(pod, cluster) for pod in cluster.pacer.paced(examples)):
        return None
    eligible = np.zeros(len(cluster.rows), np.bool_)
    for pod in cluster.pacer.paced(examples):
        eligible |= eligible_nodes(pod, cluster)
    if unit.is_minimum and eligible.any() and can_never_fit(placer):
        return TooFewNodes()
    if layout.room_short:
        return _promised_to(placer) or holders_on(None, unit.members[0], holds)
    if not unit.is_minimum:
        nodes = held_nodes(unit.members[0], holds, layout.outside)
        return holders_on(nodes, unit.members[0], holds)
    if not layout.lacks_room:
        return None
    held = holders_on(eligible, unit.members[0], holds)
    if held and placer.could_fit(lambda resource: cluster.held[resource]):
        return held
    return _scattered(placer, layout, eligible)


def can_never_fit(placer: GangPlacer) -> bool:
    cluster, unit = placer.cluster, placer.unit
    sizes = cluster.nodes.allocatable
    if unit.gang and unit.pods.min_resources:
        usable = usable_nodes(unit.gang, cluster)
        if any(sizes[k].sum(where=usable) < float(amount) for k, amount in unit.pods.min_resources):
            return True
    return not placer.could_fit(lambda resource: sizes[resource] - cluster.free(resource))


def _promised_to(placer: GangPlacer) -> HeldFor | None:
    alike = binding_promises(placer.unit, placer.cluster).values()
    first = list(islice((gang for each in alike for gang in each.gangs), _PROMISES_NAMED))
    names = frozenset(name_of_gang(gang, placer.unit.members[0]) for gang in first)
    return HeldFor(names, sum(len(each.gangs) for each in alike) - len(first)) if first else None


def _scattered(placer: GangPlacer, layout: Layout, eligible: Mask) -> Scattered | None:
    cluster, unit = placer.cluster, placer.unit
    asked: Counter[str] = Counter()
    for pod in cluster.pacer.paced(unit.members[: unit.need.size]):
        asked.update(dict(pod.demand.requests))
    free = {k: int(np.maximum(cluster.free(k), 0).sum(where=eligible)) for k in asked}
    scarcest = layout.left_out[0][1].scarcest
    if not scarcest or any(free[k] < amount for k, amount in asked.items()):
        return None
    return Scattered(tuple((k, free[k]) for k in sorted(scarcest) if k in free))
