"""Groups a gang's members into shapes, and works out how many could fit where, at most.

This rules sets of nodes out without trying them.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from berth.allocators.devices.allocator import devices_of
from berth.cluster.gangs import Need
from berth.cluster.indexes.column import Column
from berth.cluster.indexes.query_index import QueryIndex
from berth.cluster.indexes.rows import Mask, Vector
from berth.cluster.state import Cluster
from berth.model.pod import Pod, member_signature
from berth.model.selectors import PodQuery
from berth.planner.feasibility import eligible_nodes, nodes_with_room
from berth.planner.pod_set import bulk
from berth.planner.unit import SchedulingUnit

Shape = list[Pod]


def shapes_of(unit: SchedulingUnit, cluster: Cluster) -> list[Shape]:
    """Groups the members that the filters cannot tell apart.

    Labels count only where a rule reads them, since an indexed Job gives each pod its own.
    """
    queries: QueryIndex[PodQuery] = QueryIndex()
    for rules in cluster.pacer.paced({pod.neighbour_rules for pod in unit.members}):
        for query in rules.hard_queries:
            queries.add(query, query)
    shapes: dict[Hashable, Shape] = {}
    for pod in cluster.pacer.paced(unit.members):
        labels = cluster.namespace_labels(pod)
        effective = cluster.policies.effective(pod.identity)
        result = cluster.extender_results.by_pod.get(pod.uid)
        seen_by = (
            frozenset(queries.matching(pod.identity, labels)),
            frozenset(
                term for term, _ in cluster.existing_anti_affinity.about(pod.identity, labels)
            ),
            (effective.pools, effective.max_link_utilization),
            effective.filters and (effective.filters, pod.identity),
            result and (result.asked, frozenset(result.refusals)),
            tuple(role.includes(pod) for role, _ in unit.need.roles),
        )
        shapes.setdefault((member_signature(pod), seen_by), []).append(pod)
    return list(shapes.values())


class Capacity:
    """An upper bound on how many members of each shape fit on each node."""

    def __init__(
        self,
        cluster: Cluster,
        shapes: Sequence[Shape],
        removable: Callable[[str], Vector] | None = None,
    ) -> None:
        """`removable` is how much of a resource the pods that could leave take on each node."""
        self._cluster = cluster
        self._shapes = shapes
        self._removable = removable
        self._free_by_resource: dict[str, Vector] = {}
        self.copies: list[Vector] = []
        self._limits: list[float] = []
        self.usable: Mask = np.zeros(len(cluster.rows), np.bool_)
        # Members that differ only in their claims mostly fit alike, and then share one array.
        distinct: dict[bytes, Vector] = {}
        loads = []
        for shape in cluster.pacer.paced(shapes):
            content = self._copies_of(shape[0]).tobytes()
            copies = distinct.setdefault(content, np.frombuffer(content))
            self.copies.append(copies)
            self._limits.append(self._limit_by_domains(shape[0], copies))
            self.usable |= copies > 0
            loads.append(len(shape) * bulk(shape[0], cluster))
        self._main = loads.index(max(loads))
        self.room = self.copies[self._main]
        """Each node's room, counted in members of the shape that makes up most of the gang."""

    def eligible(self) -> Mask:
        """Returns the nodes that those members could use, were there room."""
        return eligible_nodes(self._shapes[self._main][0], self._cluster)

    def suffices(self, need: Need, node_set: Mask) -> bool:
        return bool(self._meets(need, lambda per_node: per_node.sum(where=node_set, keepdims=True)))

    def is_ample(self, factor: int) -> bool:
        """Whether each shape has room for this many times all the members."""
        wanted = factor * sum(map(len, self._shapes))
        pairs = self._cluster.pacer.paced(zip(self.copies, self._limits, strict=True))
        return all(min(copies.sum(), limit) >= wanted for copies, limit in pairs)

    def completing(
        self, need: Need, node_set: Mask, domains: Column[tuple[str, ...]], spare: Mask
    ) -> Mask:
        """Returns, by domain, whether its spare nodes and `node_set` might meet the need."""
        return self._meets(
            need, lambda per_node: domains.totals(per_node * spare) + per_node.sum(where=node_set)
        )

    def _meets(self, need: Need, total: Callable[[Vector], Vector]) -> Mask:
        shapes = self._shapes
        in_all = 0.0 * total(self.room)
        in_roles = [in_all] * len(need.roles)
        for at, shape in self._cluster.pacer.paced(enumerate(shapes)):
            fitting = np.minimum(total(self.copies[at]), min(len(shape), self._limits[at]))
            in_all = in_all + fitting
            for index, (role, _) in enumerate(need.roles):
                if role.includes(shape[0]):
                    in_roles[index] = in_roles[index] + fitting
        meets: Mask = in_all >= need.members
        for in_role, (_, short) in zip(in_roles, need.roles, strict=True):
            meets &= in_role >= short
        if len(shapes) > 1 and need.members >= sum(map(len, shapes)):
            asked: Counter[str] = Counter()
            for shape in shapes:
                asked.update({k: amount * len(shape) for k, amount in shape[0].demand.requests})
            for resource, amount in asked.items():
                meets &= total(self.free(resource) * self.usable) >= float(amount)
        return meets

    def _limit_by_domains(self, pod: Pod, copies: Vector) -> float:
        """Returns how many fit in all, if each keeps the others out of its topology domain."""
        limit = math.inf
        for term in pod.neighbour_rules.anti_affinity:
            if self._cluster.matcher(term.query)(pod):
                domains = self._cluster.nodes.label(term.topology_key)
                without_key = copies.sum(where=~domains.present)
                limit = min(limit, np.count_nonzero(domains.totals(copies)) + without_key)
        return limit

    def free(self, resource: str) -> Vector:
        # functools.cache of a method would be a cycle, and keep the arrays until a collection.
        if (free := self._free_by_resource.get(resource)) is None:
            gained = self._removable(resource) if self._removable else 0.0
            free = np.maximum(self._cluster.free(resource) + gained, 0.0)
            self._free_by_resource[resource] = free
        return free

    def _copies_of(self, pod: Pod) -> Vector:
        cluster = self._cluster
        allowed = eligible_nodes(pod, cluster) if self._removable else nodes_with_room(pod, cluster)
        ratios = [self.free(k) / float(amount) for k, amount in pod.demand.requests]
        copies = np.floor(np.min(ratios, 0))  # numpy's // is many times slower
        if pod.has_device_claims:
            are_free = self._removable is not None
            copies = np.minimum(copies, devices_of(cluster).copies(pod, if_all_were_free=are_free))
        if pod.demand.ports:
            copies = np.minimum(copies, 1)
        for term in pod.neighbour_rules.anti_affinity:
            if cluster.matcher(term.query)(pod):
                has_key = cluster.nodes.label(term.topology_key).present
                copies = np.where(has_key, np.minimum(copies, 1), copies)
        return np.where(allowed, copies, 0.0)
