"""Knows what each parked line waits for, so that a change wakes only those that can gain."""

import numpy as np

from berth.cluster.query_index import QueryIndex, discard_from
from berth.cluster.state import Cluster
from berth.filters.rejection import Obstacle
from berth.model.demand import Amounts
from berth.model.pod import Pod
from berth.model.query import PodQuery
from berth.planner.queue import Line


class Parking:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.lines: dict[Line, Obstacle] = {}
        self._needing_room: dict[Amounts, set[Line]] = {}
        self._watching: QueryIndex[Line] = QueryIndex()
        self._barred: set[Line] = set()

    def add(self, line: Line, obstacles: Obstacle) -> None:
        self.lines[line] = obstacles
        if Obstacle.ROOM in obstacles:
            self._needing_room.setdefault(line.example.demand.requests, set()).add(line)
        if Obstacle.OWN_RULES in obstacles:
            for query in _hard_queries(line.example):
                self._watching.add(query, line)
        if Obstacle.OTHERS_RULES in obstacles:
            self._barred.add(line)

    def discard(self, line: Line) -> None:
        obstacles = self.lines.pop(line, None)
        if obstacles is None:
            return
        discard_from(self._needing_room, line.example.demand.requests, line)
        if Obstacle.OWN_RULES in obstacles:
            for query in _hard_queries(line.example):
                self._watching.remove(query, line)
        self._barred.discard(line)

    def watching(self, pod: Pod) -> list[Line]:
        """Lines whose own rules count this pod."""
        return self._watching.matching(pod.identity, self._cluster.namespace_labels(pod))

    def barred_by(self, pod: Pod) -> list[Line]:
        return [
            line
            for term in pod.neighbour_rules.bars
            for line in self._barred
            if term.query.matches(
                line.example.identity, self._cluster.namespace_labels(line.example)
            )
        ]

    def with_room_on(self, node_names: set[str]) -> list[Line]:
        """Lines short of room whose requests one of these nodes might now meet."""
        nodes = self._cluster.nodes
        rows = nodes.rows_of([name for name in node_names if name in nodes.by_name])
        if not len(rows):
            return []
        most_free: dict[str, float] = {}

        def might_fit(resource: str, amount: int) -> bool:
            if resource not in most_free:
                most_free[resource] = float(np.max(self._cluster.free(resource)[rows]))
            return float(amount) <= most_free[resource]

        return [
            line
            for requests, lines in self._needing_room.items()
            if all(might_fit(*request) for request in requests)
            for line in lines
        ]


def _hard_queries(pod: Pod) -> set[PodQuery]:
    rules = pod.neighbour_rules
    terms = {term.query for term in rules.affinity + rules.anti_affinity}
    return terms | {spread.query for spread in rules.hard_spread}
