"""Knows what each parked line waits for, so that a change wakes only those that can gain."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from berth.cluster.query_index import QueryIndex, discard_from
from berth.cluster.state import Cluster
from berth.filters.rejection import Obstacle
from berth.model.demand import Amounts
from berth.model.pod import Pod
from berth.model.query import PodQuery
from berth.model.storage import ClaimKey
from berth.planner.holds import Holds
from berth.planner.queue import Line


class Interest(NamedTuple):
    obstacles: Obstacle
    examples: Sequence[Pod]
    """One pod of each shape in the line."""
    priority: int
    displaces: bool = False
    """Whether the room of pods with a lower priority is as good as free."""
    in_any_room: bool = False
    """Whether room helps even where no member would fit."""


class _Room(NamedTuple):
    requests: Amounts
    priority: int
    displaces: bool


class Parking:
    def __init__(self, cluster: Cluster, holds: Holds) -> None:
        self._cluster = cluster
        self._holds = holds
        self.lines: dict[Line, Interest] = {}
        self._needing_room: dict[_Room, set[Line]] = {}
        self._watching: QueryIndex[Line] = QueryIndex()
        self.stopped_by: dict[Obstacle, set[Line]] = {obstacle: set() for obstacle in Obstacle}
        self.claiming: dict[ClaimKey, set[Line]] = {}

    def add(self, line: Line, interest: Interest) -> None:
        self.discard(line)
        self.lines[line] = interest
        for room in _rooms(interest):
            self._needing_room.setdefault(room, set()).add(line)
        for query in _queries(interest):
            self._watching.add(query, line)
        for key in _claims(interest):
            self.claiming.setdefault(key, set()).add(line)
        for obstacle in interest.obstacles:
            self.stopped_by[obstacle].add(line)

    def discard(self, line: Line) -> None:
        interest = self.lines.pop(line, None)
        if interest is None:
            return
        for room in _rooms(interest):
            discard_from(self._needing_room, room, line)
        for query in _queries(interest):
            self._watching.remove(query, line)
        for key in _claims(interest):
            discard_from(self.claiming, key, line)
        for obstacle in interest.obstacles:
            self.stopped_by[obstacle].discard(line)

    def watching(self, pod: Pod) -> list[Line]:
        """Lines whose own rules count this pod."""
        return self._watching.matching(pod.identity, self._cluster.namespace_labels(pod))

    def barred_by(self, pod: Pod) -> list[Line]:
        return [
            line
            for term in pod.neighbour_rules.bars
            for line in self.stopped_by[Obstacle.OTHERS_RULES]
            if any(map(self._cluster.matcher(term.query), self.lines[line].examples))
        ]

    def with_room_on(self, node_names: Iterable[str]) -> list[Line]:
        """Lines short of room whose requests one of these nodes might now meet."""
        names = [name for name in node_names if name in self._cluster.nodes.by_name]

        @cache
        def most(resource: str, priority: int, displaces: bool) -> float:
            return max(self._room(name, resource, priority, displaces) for name in names)

        return [
            line
            for (requests, priority, displaces), lines in self._needing_room.items()
            if names and all(amount <= most(name, priority, displaces) for name, amount in requests)
            for line in lines
        ]

    def _room(self, node_name: str, resource: str, priority: int, displaces: bool) -> float:
        cluster = self._cluster
        row = cluster.rows.by_name[node_name]
        room = float(cluster.nodes.allocatable[resource][row] - cluster.requested[resource][row])
        for pod, held_at in self._holds.nominations_on(node_name):
            room -= pod.demand.of(resource) * (held_at >= priority)
        for pod in cluster.pods_on(node_name) if displaces else ():
            room += pod.demand.of(resource) * (pod.priority < priority)
        return room


def _rooms(interest: Interest) -> set[_Room]:
    obstacles, examples, priority, displaces, in_any_room = interest
    if in_any_room:
        return {_Room((), priority, displaces)}
    if Obstacle.ROOM not in obstacles:
        return set()
    return {_Room(pod.demand.requests, priority, displaces) for pod in examples}


def _queries(interest: Interest) -> set[PodQuery]:
    if Obstacle.OWN_RULES not in interest.obstacles:
        return set()
    return {query for pod in interest.examples for query in pod.neighbour_rules.hard_queries}


def _claims(interest: Interest) -> set[ClaimKey]:
    return {(pod.namespace, name) for pod in interest.examples for name in pod.claim_names}
