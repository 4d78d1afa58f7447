"""Finds when the deadlines of running pods will have freed enough room and quota for a gang."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable
from functools import cached_property

import numpy as np

from berth.cluster.indexes.rows import Vector
from berth.cluster.state import Cluster
from berth.model.pod import Pod
from berth.model.quantity import seconds_of
from berth.planner.feasibility import eligible_nodes
from berth.planner.pod_set import bulk
from berth.planner.reserving.busy_nodes import latest_end
from berth.planner.unit import SchedulingUnit

# Each takes some passes over all pods with a deadline. A namespace's first gangs get the answers.
_MAX_SHAPES_OF_A_NAMESPACE = 8


class Deadlines:
    """It serves one round, in which nothing changes."""

    def __init__(self, cluster: Cluster, now: float) -> None:
        self._cluster, self._now = cluster, now
        self._answers: dict[Hashable, float] = {}
        self._shapes: Counter[str] = Counter()
        self._requests: dict[str, Vector] = {}

    def earliest_start(self, unit: SchedulingUnit) -> float | None:
        """Returns None if deadlines do not free enough, or if it waits for something else."""
        if not self._ending:
            return None
        members, cluster = unit.members, self._cluster
        largest = max({p.demand: p for p in members}.values(), key=lambda pod: bulk(pod, cluster))
        spares = max(len(members) - unit.need.size, 0)
        count = max(sum(pod.demand == largest.demand for pod in members) - spares, 1)
        key = largest.namespace, largest.demand, largest.node_rules, count, unit.requests
        if key not in self._answers:
            self._shapes[largest.namespace] += 1
            if self._shapes[largest.namespace] > _MAX_SHAPES_OF_A_NAMESPACE:
                return None
            self._answers[key] = max(self._room_at(largest, count, unit), self._quota_at(unit))
        return self._answers[key] if self._now < self._answers[key] < math.inf else None

    @cached_property
    def _ending(self) -> list[tuple[float, Pod]]:
        pods = self._cluster.pacer.paced(self._cluster.pods.values())
        ends = (
            (seconds_of(pod.deletion_due) or latest_end(pod), pod)
            for pod in pods
            if pod.deadline or pod.ends_by or pod.deletion_due
        )
        return sorted(ends, key=lambda each: each[0])

    @cached_property
    def _rows(self) -> np.ndarray:
        return self._cluster.nodes.rows_of([pod.node_name for _, pod in self._ending])

    def _room_at(self, largest: Pod, count: int, unit: SchedulingUnit) -> float:
        cluster, nodes = self._cluster, eligible_nodes(largest, self._cluster)
        each_needs = (*largest.demand.requests, *largest.demand.devices)
        taken = {k for pod in unit.members for k, _ in (*pod.demand.requests, *pod.demand.devices)}
        # Smaller members may use other nodes.
        all_need = [
            (k, amount) for k, amount in unit.requests if k in taken and k in dict(each_needs)
        ]

        def is_enough(ended: int) -> bool:
            cluster.pacer.checkpoint()
            free = {resource: self._free(resource, ended) for resource, _ in each_needs}
            copies = np.min([free[k] // float(amount) for k, amount in each_needs], axis=0)
            has_all = all(free[k].sum() >= float(amount) for k, amount in all_need)
            return has_all and bool(copies.sum(where=nodes) >= count)

        return self._time_of(bisect_left(range(len(self._ending) + 1), True, key=is_enough))

    def _free(self, resource: str, ended: int) -> Vector:
        cluster = self._cluster
        if resource not in self._requests:
            amounts = (pod.demand.takes(resource) for _, pod in cluster.pacer.paced(self._ending))
            self._requests[resource] = np.fromiter(amounts, np.float64)
        freed = np.bincount(self._rows[:ended], self._requests[resource][:ended], len(cluster.rows))
        free: Vector = cluster.nodes.allocatable[resource] - cluster.requested[resource] + freed
        return free.clip(0)

    def _quota_at(self, unit: SchedulingUnit) -> float:
        quotas, queue, latest = self._cluster.quotas, unit.entitlement.queue, -math.inf
        gang = unit.members[0].group
        for account, (labels, resource), most in quotas.tree.limits.get(queue, ()):
            nodes = eligible_nodes(unit.members[0], self._cluster)
            if (nodes & ~quotas.sets.layout.nodes_in(labels)).any() and labels:
                continue
            used = quotas.kept(account, (), gang, with_reservation=False).get((labels, resource), 0)
            asked, ended = dict(unit.requests).get(resource, 0), 0
            for _, pod in self._cluster.pacer.paced(self._ending):
                if not asked or used + asked <= most:
                    break
                ended += 1
                is_there = labels in quotas.sets.class_of(pod.node_name)
                if is_there and account in quotas.accounts_of(pod.namespace):
                    used -= pod.demand.of(resource)
            latest = max(
                latest, math.inf if asked and used + asked > most else self._time_of(ended)
            )
        return latest

    def _time_of(self, ended: int) -> float:
        """Returns when so many pods will have ended."""
        if ended > len(self._ending):
            return math.inf
        return self._ending[ended - 1][0] if ended else -math.inf
