"""Finds the queue entries whose requests some nodes could meet, without a loop over all of them."""

from collections.abc import Collection, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from berth.cluster.state import Cluster
from berth.filters.rejection import RequeueOn
from berth.model.requests import Amounts
from berth.planner.holds import Holds
from berth.planner.queue.entry import QueueEntry, QueueingHint


class _Class(NamedTuple):
    """Waiters that count a node's room in the same way."""

    resources: tuple[str, ...]
    priority: int
    displaces: bool


class _Table:
    """One row of amounts for each request. A removed row is filled with the last."""

    def __init__(self, width: int) -> None:
        self.amounts = np.zeros((1, width))
        self.rows: list[tuple[QueueEntry, Amounts]] = []
        self._row_of: dict[tuple[QueueEntry, Amounts], int] = {}

    def add(self, entry: QueueEntry, requests: Amounts) -> None:
        row = self._row_of[entry, requests] = len(self.rows)
        if row == len(self.amounts):
            self.amounts = np.concatenate([self.amounts, self.amounts])
        self.amounts[row] = [float(amount) for _, amount in requests]
        self.rows.append((entry, requests))

    def remove(self, entry: QueueEntry, requests: Amounts) -> None:
        row, last = self._row_of.pop((entry, requests)), self.rows.pop()
        if row < len(self.rows):
            self.rows[row], self._row_of[last] = last, row
            self.amounts[row] = self.amounts[len(self.rows)]


class RoomIndex:
    """Entries, by the room that their hints ask for."""

    def __init__(self, cluster: Cluster, holds: Holds) -> None:
        self._cluster = cluster
        self._holds = holds
        self._tables: dict[_Class, _Table] = {}
        self._filed: dict[QueueEntry, list[tuple[_Class, Amounts]]] = {}

    def add(self, entry: QueueEntry, hint: QueueingHint) -> None:
        self.discard(entry)
        filed = self._filed[entry] = []
        for requests in _requests(hint):
            key = _Class(tuple(name for name, _ in requests), hint.priority, hint.displaces)
            if key not in self._tables:
                self._tables[key] = _Table(len(requests))
            self._tables[key].add(entry, requests)
            filed.append((key, requests))

    def discard(self, entry: QueueEntry) -> None:
        for key, requests in self._filed.pop(entry, ()):
            self._tables[key].remove(entry, requests)
            if not self._tables[key].rows:
                del self._tables[key]

    def with_room_on(self, node_names: Collection[str]) -> Iterator[QueueEntry]:
        """Yields the entries whose requests these nodes might meet, some more than once."""
        paced = self._cluster.pacer.paced
        names = [name for name in node_names if name in self._cluster.nodes.by_name]

        @cache
        def most(resource: str, priority: int, displaces: bool) -> float:
            return max(self._room(name, resource, priority, displaces) for name in paced(names))

        for (resources, priority, displaces), table in paced(self._tables.items() if names else ()):
            room = [most(each, priority, displaces) for each in resources]
            fitting = (table.amounts[: len(table.rows)] <= room).all(axis=1)
            yield from (table.rows[row][0] for row in np.flatnonzero(fitting).tolist())

    def _room(self, node_name: str, resource: str, priority: int, displaces: bool) -> float:
        cluster = self._cluster
        row = cluster.rows.by_name[node_name]
        room = float(cluster.nodes.allocatable[resource][row] - cluster.requested[resource][row])
        # Between Queues, a hold's priority does not say whom it binds.
        for hold in () if cluster.quotas.by_name else self._holds.nominations_on(node_name):
            room -= hold.pod.demand.of(resource) * (hold.priority >= priority)
        if displaces and min(cluster.table.priorities, default=priority) < priority:
            pods = cluster.pods_on(node_name)
            room += sum(pod.demand.of(resource) for pod in pods if pod.priority < priority)
        return room


def _requests(hint: QueueingHint) -> set[Amounts]:
    if hint.in_any_room:
        return {()}
    if RequeueOn.ROOM not in hint.requeue_on:
        return set()
    return {pod.demand.requests for pod in hint.examples}
