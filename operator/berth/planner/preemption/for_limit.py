"""Chooses the pods of a unit's own Queue whose going brings it back under a limit, on any node."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from berth.cluster.indexes.rows import Mask
from berth.cluster.quota.ledger import Gone
from berth.cluster.quota.node_sets import QuotaKey
from berth.model.pod import Pod
from berth.planner.gangs.placement import GangPlacer
from berth.planner.preemption.victim_policy import UNTOUCHABLE, VictimPolicy


def ways_under_limits(
    placer: GangPlacer, policy: VictimPolicy, node_set: Mask
) -> Iterator[tuple[list[Pod], Mask]]:
    """Yields pods to remove first, with the nodes that this opens. The first way removes none."""
    yield [], node_set
    unit, quotas = placer.unit, placer.cluster.quotas
    if (queue := quotas.of(unit.members[0].namespace)) is None:
        return
    asked, excess = dict(unit.requests), dict[QuotaKey, int]()
    for key, most in quotas.limits(queue):
        used = quotas.against_limit(queue.name, key, unit.members[0].group)
        if asked.get(key[1]) and used + asked[key[1]] - most > excess.get(key, 0):
            excess[key] = used + asked[key[1]] - most
    for labels in dict.fromkeys(labels for labels, _ in excess):
        around = {key: over for key, over in excess.items() if set(key[0]) <= set(labels)}
        nodes = node_set & quotas.sets.layout.nodes_in(labels)
        if nodes.any() and (pods := _enough_of_its_own(placer, policy, around)):
            yield pods, nodes


def _enough_of_its_own(
    placer: GangPlacer, policy: VictimPolicy, excess: dict[QuotaKey, int]
) -> list[Pod]:
    """Returns the least important pods that make up the excess, the largest first, or none."""
    cluster, quotas, table = placer.cluster, placer.cluster.quotas, placer.cluster.table
    slots, levels = policy.touchable()
    queue = placer.unit.entitlement.queue
    is_own = table.by_eviction_class.map(lambda p: quotas.name_of(p.namespace) == queue, slots) > 0
    slots, levels = slots[is_own], levels[is_own]
    sizes = sum(table.requests(resource)[slots] / over for (_, resource), over in excess.items())
    left, chosen = dict(excess), []
    gone: Gone = Counter()
    for pod in cluster.pacer.paced(table.pods_in(slots[np.lexsort((-np.asarray(sizes), levels))])):
        where = quotas.sets.class_of(pod.node_name)
        helps = any(pod.demand.of(resource) for labels, resource in left if labels in where)
        if (
            helps
            and not quotas.is_written_off(pod)
            and policy.level(pod) != UNTOUCHABLE
            and policy.weigh([pod])
        ):
            chosen.append(pod)
            quotas.charge(left, pod.node_name, quotas.freed_by(pod, gone), -1)
            left = {key: rest for key, rest in left.items() if rest > 0}
            if not left:
                return chosen
    return []
