"""Packs waiting pods onto as few of some empty nodes as it can, in a trial.

It is first fit, largest first, under the planner's own filters. While that is cheap, other orders
of the pods and of the pools are tried too.
"""

from collections.abc import Iterator, Mapping, Sequence
from random import Random
from typing import NamedTuple

import numpy as np

from berth.cluster.gangs import STAYING, Gang, Need
from berth.cluster.indexes.rows import Mask
from berth.cluster.state import Trial
from berth.model.pod import Pod
from berth.model.quantity import PODS, is_extended
from berth.planner.arbiter.entitlement import Entitlement
from berth.planner.feasibility import passing_nodes
from berth.planner.holds import Requester
from berth.planner.pod_set import bulk
from berth.planner.scheduler import Scheduler
from berth.planner.unit import unit_of_gang

# All orders together place about this many pods. The first order for each pool is always tried.
_PLACEMENTS = 2000
_ORDERS_PER_WAITER = 6


class Waiter(NamedTuple):
    """One pod, or the missing members of a gang that is below its minimum."""

    pods: Sequence[Pod]
    need: Need
    gang: Gang | None
    requester: Requester

    @classmethod
    def of(cls, pods: Sequence[Pod], gang: Gang | None, *, is_minimum: bool) -> "Waiter":
        whole = gang if is_minimum else None
        owner = whole.ref if whole else pods[0].uid
        requester = Requester(Entitlement(pods[0].priority), owner, may_backfill=False)
        if whole is None:
            return cls(pods, Need(1), gang, requester)
        unit = unit_of_gang(whole, pods)  # It also has the members that have yet to be made.
        return cls(unit.members, unit.need, gang, requester)


class Packing(NamedTuple):
    placed: list[tuple[Waiter, list[Pod]]]
    """Each waiter that found room, and its pods on their nodes."""
    opened: dict[str, None]
    """The empty nodes that they take."""


class Packer:
    def __init__(self, scheduler: Scheduler, empty: Mapping[str, Sequence[str]]) -> None:
        """`empty` has the names of the empty nodes, by pool. The cluster must have those nodes."""
        self._scheduler, self._cluster = scheduler, scheduler.cluster
        self._empty = empty
        self._rows = {pool: self._cluster.nodes.rows_of([*names]) for pool, names in empty.items()}
        self._rooms = {
            pool: self._cluster.nodes.by_name[names[0]].allocatable for pool, names in empty.items()
        }
        self._pool_of = {name: pool for pool, names in empty.items() for name in names}

    def best(self, waiters: Sequence[Waiter]) -> Packing:
        return min((self._pack(*each) for each in self._orders(waiters)), key=self._cost)

    def _orders(self, waiters: Sequence[Waiter]) -> Iterator[tuple[list[Waiter], list[str]]]:
        def rank(waiter: Waiter) -> tuple[int, float]:
            return -waiter.pods[0].priority, -sum(bulk(pod, self._cluster) for pod in waiter.pods)

        largest_first, pools = sorted(waiters, key=rank), list(self._empty)
        for first in pools:
            yield largest_first, sorted(pools, key=lambda pool: pool != first)
        affordable = _PLACEMENTS // sum(len(each.pods) for each in waiters)
        random = Random(0)
        for _ in range(min(affordable, _ORDERS_PER_WAITER * (len(waiters) - 1))):
            shuffled = random.sample(largest_first, len(waiters))
            shuffled.sort(key=lambda waiter: -waiter.pods[0].priority)
            yield shuffled, random.sample(pools, len(pools))

    def _cost(self, packing: Packing) -> tuple[int, int, float]:
        """More pods come first, then fewer nodes, and then smaller ones."""
        sizes = self._cluster.nodes.allocatable
        size = sum(
            amount / float(sizes[resource].max(initial=1))
            for name in packing.opened
            for resource, amount in self._rooms[self._pool_of[name]].items()
            if resource != PODS
        )
        return -sum(len(pods) for _, pods in packing.placed), len(packing.opened), size

    def _pack(self, waiters: Sequence[Waiter], pools: Sequence[str]) -> Packing:
        packing = Packing([], {})
        with self._cluster.trial() as trial:
            for waiter in waiters:
                with self._scheduler.seen_by(waiter.requester):
                    attempts = [
                        found
                        for domain in self._domains(waiter, packing)
                        if (found := self._attempt(waiter, domain, packing, pools))
                    ]
                if attempts:
                    pods = min(attempts, key=lambda each: len(self._newly_opened(each, packing)))
                    trial.restore(pods)
                    packing.opened.update(self._newly_opened(pods, packing))
                    packing.placed.append((waiter, pods))
        return packing

    def _newly_opened(self, pods: Sequence[Pod], packing: Packing) -> dict[str, None]:
        names = (pod.node_name for pod in pods)
        return {
            name: None for name in names if name in self._pool_of and name not in packing.opened
        }

    def _domains(self, waiter: Waiter, packing: Packing) -> Iterator[Mask]:
        """Yields the domains of a required topology that have a new node, or else all nodes."""
        nodes, gang = self._cluster.nodes, waiter.gang
        if not (gang and gang.group and gang.group.required):
            yield nodes.present
            return
        domains = nodes.domains(gang.group.required)
        unopened = ([n for n in names if n not in packing.opened] for names in self._empty.values())
        settled = [pod.node_name for pod in gang.at(*STAYING)]
        rows = nodes.rows_of(settled[:1] or [*packing.opened, *(n[0] for n in unopened if n)])
        for each in dict.fromkeys(domains.ids[rows].tolist()):
            yield domains.present & (domains.ids == each)

    def _attempt(
        self, waiter: Waiter, domain: Mask, packing: Packing, pools: Sequence[str]
    ) -> list[Pod]:
        """Returns the pods that meet the waiter's need on their nodes, or none."""
        need, placed = waiter.need, list[Pod]()
        is_open = self._cluster.nodes.present.copy()
        for rows in self._rows.values():
            is_open[rows] = False
        is_open[self._cluster.nodes.rows_of([*packing.opened])] = True
        with self._cluster.trial() as trial:
            for pod in self._in_order(waiter):
                if need.wants(pod) and (on := self._place(pod, trial, domain, is_open, pools)):
                    need = need.given([pod])
                    placed.append(on)
        return placed if need.is_met else []

    def _in_order(self, waiter: Waiter) -> list[Pod]:
        return sorted(
            waiter.pods, key=lambda p: (not waiter.need.lacks_role_of(p), -bulk(p, self._cluster))
        )

    def _place(
        self, pod: Pod, trial: Trial, domain: Mask, is_open: Mask, pools: Sequence[str]
    ) -> Pod | None:
        if (passing := passing_nodes(pod, self._cluster)) is None:
            return None
        passing &= domain
        by_fitness = sorted(pools, key=lambda pool: self._wastes_devices(pod, pool))
        for rows in (np.flatnonzero(is_open), *(self._rows[pool] for pool in by_fitness)):
            if len(fitting := rows[passing[rows]]):
                is_open[fitting[0]] = True
                return trial.place(pod, self._cluster.rows.names[fitting[0]])
        return None

    def _wastes_devices(self, pod: Pod, pool: str) -> bool:
        """Nobody buys GPU nodes for pods without GPUs, even if that takes fewer nodes."""
        devices = [name for name, count in self._rooms[pool].items() if count and is_extended(name)]
        return bool(devices) and not any(map(pod.demand.of, devices))
