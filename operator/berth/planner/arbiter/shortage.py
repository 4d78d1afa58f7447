"""On which nodes each resource is short for some work. Guarantees are judged on those alone.

A device of a claim always counts as short, since a count does not say whether one would do.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from berth.cluster.indexes.rows import Mask
from berth.cluster.state import Cluster
from berth.model.gangs.membership import GroupRef
from berth.model.pod import Pod
from berth.model.requests import Amounts
from berth.planner.pod_set import PodSet

Shortage = dict[str, Mask]


def shortage_for(placed: Sequence[Pod], resources: Collection[str], cluster: Cluster) -> Shortage:
    """Returns where these pods, on their nodes, ask for more than is free."""
    rows = cluster.nodes.rows_of([pod.node_name for pod in placed])
    shortage = {}
    for resource in resources:
        asked = np.bincount(rows, [pod.demand.of(resource) for pod in placed], len(cluster.rows))
        shortage[resource] = (asked > 0) & (asked > cluster.free(resource))
    return shortage | _of_claims(placed, resources, cluster)


def likely_shortage(pods: PodSet, resources: Collection[str], cluster: Cluster) -> Shortage:
    """Returns where each resource is the first to run out, before all members have come."""
    largest: Counter[str] = Counter()
    for demand in {pod.demand for pod in pods.members}:
        largest |= Counter(dict(demand.requests))
    shortage = _of_claims(pods.members, resources, cluster)
    if not resources:
        return shortage
    fitting = {k: np.floor(cluster.free(k).clip(0) / float(v)) for k, v in largest.items()}
    fewest = np.minimum(np.min(list(fitting.values()), axis=0), max(pods.need.size, 1) - 1)
    return {k: copies <= fewest for k, copies in fitting.items() if k in resources} | shortage


def of_min_resources(pods: PodSet, resources: Collection[str], cluster: Cluster) -> Shortage:
    """Any node may have to give what minResources asks beyond the members."""
    return {
        resource: cluster.nodes.present
        for resource, amount in pods.min_resources
        if resource in resources and cluster.free(resource).clip(0).sum() < float(amount)
    }


def under_shared_limits(
    queue: str, requests: Amounts, gang: GroupRef | None, cluster: Cluster
) -> dict[str, Shortage]:
    """Returns where an ancestor's limit makes each resource short, for all in its account."""
    quotas, found = cluster.quotas, dict[str, Shortage]()
    if queue and quotas.tree.above(queue):
        for (account, (labels, resource), _), _ in quotas.limits_passed(queue, requests, gang):
            if account != queue:
                nodes = quotas.sets.layout.nodes_in(labels)
                found[account] = joined([found.get(account, {}), {resource: nodes}])
    return found


def joined(shortages: Iterable[Shortage]) -> Shortage:
    whole: Shortage = {}
    for resource, nodes in (each for shortage in shortages for each in shortage.items()):
        whole[resource] = whole[resource] | nodes if resource in whole else nodes
    return whole


def short_on(node_name: str, shortage: Shortage, cluster: Cluster) -> frozenset[str]:
    row = cluster.rows.by_name.get(node_name)
    return frozenset(k for k, nodes in shortage.items() if row is not None and nodes[row])


def _of_claims(pods: Sequence[Pod], resources: Collection[str], cluster: Cluster) -> Shortage:
    claimed = {resource for pod in pods for resource, _ in pod.demand.devices}
    return dict.fromkeys(claimed.intersection(resources), cluster.nodes.present)
