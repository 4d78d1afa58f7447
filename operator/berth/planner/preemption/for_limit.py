"""Chooses the pods whose going brings a unit's Queue or its ancestor under a limit, on any node."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from berth.cluster.indexes.rows import Mask
from berth.cluster.quota.ledger import Gone
from berth.cluster.quota.node_sets import QuotaKey
from berth.cluster.quota.tree import Limit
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
    excess = dict(quotas.limits_passed(queue.name, unit.requests, unit.members[0].group))
    for labels in dict.fromkeys(limit.key[0] for limit in excess):
        around = {limit: over for limit, over in excess.items() if set(limit.key[0]) <= set(labels)}
        nodes = node_set & quotas.sets.layout.nodes_in(labels)
        if nodes.any() and (pods := _enough_pods(placer, policy, around)):
            yield pods, nodes


def _enough_pods(placer: GangPlacer, policy: VictimPolicy, excess: dict[Limit, int]) -> list[Pod]:
    """Returns the least important pods that make up the excess, the largest first, or none.

    The narrowest account comes first, since its pods count toward the others too.
    """
    cluster, quotas, table = placer.cluster, placer.cluster.quotas, placer.cluster.table
    slots, levels = policy.touchable()
    accounts = dict.fromkeys(limit.account for limit in excess)
    widest = list(accounts)[-1]
    is_in = table.by_eviction_class.map(lambda p: widest in quotas.accounts_of(p.namespace), slots)
    slots, levels = slots[is_in > 0], levels[is_in > 0]
    sizes = sum(table.requests(limit.key[1])[slots] / over for limit, over in excess.items())
    slots = slots[np.lexsort((-np.asarray(sizes), levels))]
    left, chosen = dict(excess), dict[str, Pod]()
    gone: Gone = Counter()
    try:
        for account in accounts:
            for pod in cluster.pacer.paced(table.pods_in(slots)):
                if not (wanted := [limit.key for limit in left if limit.account == account]):
                    break
                own, where = quotas.accounts_of(pod.namespace), quotas.sets.class_of(pod.node_name)
                if (
                    account in own
                    and pod.uid not in chosen
                    and any(
                        pod.demand.of(resource) for labels, resource in wanted if labels in where
                    )
                    and not quotas.is_written_off(pod)
                    and policy.level(pod) != UNTOUCHABLE
                    and policy.weigh([pod])
                ):
                    chosen[pod.uid], freed = pod, dict[QuotaKey, int]()
                    quotas.charge(freed, pod.node_name, quotas.freed_by(pod, gone), +1)
                    for limit in (each for each in left if each.account in own):
                        left[limit] -= freed.get(limit.key, 0)
                    left = {limit: rest for limit, rest in left.items() if rest > 0}
                    # Another Queue gives only what it borrows.
                    policy.take([pod] if own[0] != placer.unit.entitlement.queue else ())
    finally:
        policy.take_back()
    return [] if left else list(chosen.values())
