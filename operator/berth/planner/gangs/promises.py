"""minResources: room that must exist when a gang starts, and that no other gang may take after.

It is an amount on a set of nodes, and not a hold, since the pods that will use it are unknown.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from berth.cluster.gangs import STAYING, Gang, Stage
from berth.cluster.indexes.rows import Mask
from berth.cluster.promises import AlikePromises, Area, Promise, PromiseTerms
from berth.cluster.state import Cluster
from berth.model.gangs.pod_group import Group
from berth.model.pod import Pod
from berth.model.requests import Amounts
from berth.planner.arbiter.entitlement import Entitlement, Purpose, must_respect
from berth.planner.unit import SchedulingUnit


def update_promise(gang: Gang, cluster: Cluster) -> bool:
    """Records what is still promised to the gang. Returns whether a promise has ended."""
    group = gang.group
    if group and group.min_resources and not gang.run.min_resources_taken and gang.count(*STAYING):
        staying = gang.at(*STAYING)
        if amounts := _outstanding(group.min_resources, [*staying, *gang.at(Stage.SUCCEEDED)]):
            area = _area(gang, cluster)._replace(domain=_domain(group, staying[0], cluster))
            priority = min(pod.priority for pod in staying)
            cluster.promises.set(Promise(gang.ref, priority, area, amounts))
            return False
        if not gang.count(Stage.ASSUMED):
            gang.run = gang.run._replace(min_resources_taken=True)
    return cluster.promises.drop(gang.ref)


def binding_promises(unit: SchedulingUnit, cluster: Cluster) -> dict[PromiseTerms, AlikePromises]:
    """Returns the promises to other gangs that the unit must leave room for."""
    gang, promises, work = unit.gang, cluster.promises, unit.entitlement
    if gang is None or not promises.by_gang or (unit.is_minimum and gang.count(*STAYING)):
        return {}
    own = dict(promises.by_gang[gang.ref].amounts) if gang.ref in promises.by_gang else {}
    if any(resource in own for resource, _ in unit.members[0].demand.requests):
        return {}  # it is what its own gang was promised room for

    def binds(terms: PromiseTerms) -> bool:
        # No pod has asked for the room yet, so it keeps out no guaranteed work.
        above = cluster.quotas.tree.above(terms.queue)
        held = Entitlement(terms.priority, terms.queue, named=work.named, above=above)
        is_exempt = work.beside(above).is_guaranteed and terms.queue != work.queue
        return not is_exempt and must_respect(work, held, Purpose.RESERVATION)

    return {
        terms: alike
        for terms, alike in promises.by_terms.items()
        if binds(terms) and alike.gangs.keys() != {gang.ref}
    }


def room_short(
    unit: SchedulingUnit, placed: Sequence[Pod], node_set: Mask, cluster: Cluster
) -> Amounts:
    """Returns what the promises lack, the unit's own included, once its members are in a trial."""
    others, min_resources = binding_promises(unit, cluster), unit.pods.min_resources
    if unit.gang is None or not (min_resources or others):
        return ()
    members = [*unit.gang.at(*STAYING, Stage.SUCCEEDED), *placed]
    own_nodes = node_set & usable_nodes(unit.gang, cluster)
    own = dict(_outstanding(min_resources, members))
    asked = {resource for pod in placed for resource, _ in pod.demand.charged} | own.keys()
    due = [
        (terms.area.among(cluster.nodes), {k: alike.total[k] for k in asked if k in alike.total})
        for terms, alike in cluster.pacer.paced(others.items())
    ]
    short = _past_limits(unit, unit.gang, own, own_nodes, cluster)
    own = {} if unit.has_made_room else own
    due.append((own_nodes, own))

    rows = cluster.nodes.rows_of([pod.node_name for pod in placed])
    node_sets = [nodes for nodes, _ in due]
    for nodes in cluster.pacer.paced([*node_sets, np.any(node_sets, axis=0)]):
        there = [pod for pod, is_there in zip(placed, nodes[rows], strict=True) if is_there]
        has_own, outside = bool(own) and not (own_nodes & ~nodes).any(), ~nodes
        within: Counter[str] = Counter()
        for on, amounts in cluster.pacer.paced(due if there or has_own else ()):
            within.update({} if (on & outside).any() else amounts)
        for resource, amount in within.items():
            if (has_own and resource in own) or any(pod.demand.of(resource) for pod in there):
                free = int(np.maximum(cluster.free(resource), 0).sum(where=nodes))
                short[resource] = max(short[resource], amount - free)
    return tuple(sorted((+short).items()))


def usable_nodes(gang: Gang, cluster: Cluster) -> Mask:
    """Returns the nodes that the gang's pods may use, whatever those to come select or tolerate."""
    return _area(gang, cluster).among(cluster.nodes)


def _past_limits(
    unit: SchedulingUnit, gang: Gang, own: dict[str, int], nodes: Mask, cluster: Cluster
) -> Counter[str]:
    """Returns how much of what the gang would be promised its Queue's limits do not allow."""
    quotas, short = cluster.quotas, Counter[str]()
    if queue := quotas.of(gang.ref.namespace):
        for resource in own.keys() & {resource for (_, resource), _ in quotas.limits(queue)}:
            sizes = cluster.nodes.allocatable[resource]
            room = (sizes if unit.has_made_room else cluster.free(resource).clip(0)) * nodes
            parts = quotas.within_limits(queue, resource, own[resource], room, gang.ref)
            short[resource] = own[resource] - sum(parts.values())
    return short


def _outstanding(min_resources: Amounts, members: Iterable[Pod]) -> Amounts:
    demands = Counter(pod.demand for pod in members) if min_resources else {}
    left = ((k, v - sum(d.of(k) * count for d, count in demands.items())) for k, v in min_resources)
    return tuple(each for each in left if each[1] > 0)


def _area(gang: Gang, cluster: Cluster) -> Area:
    return Area(cluster.policies.effective(gang.eldest.identity).pools)


def _domain(group: Group, member: Pod, cluster: Cluster) -> tuple[tuple[str, str], ...]:
    node = cluster.nodes.by_name.get(member.node_name)
    return tuple((key, node.labels[key]) for key in group.required if node and key in node.labels)
