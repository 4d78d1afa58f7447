"""All that the page shows of one moment, and the planner that its details come from."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from hashlib import blake2b

from berth.cluster.indexes.caches import Lru
from berth.dashboard.node_map import NodeMap
from berth.dashboard.rendering import render
from berth.model.pdb import Budget
from berth.model.pod import Pod
from berth.offline.explain.report import explain
from berth.offline.input.document import Json
from berth.offline.outcomes import Outcomes
from berth.overview.queues import QueueRow, queue_rows
from berth.overview.survey import Overview
from berth.overview.waiting import Waiter, folded
from berth.planner.diagnosis.causes import PastLimit
from berth.progress import Meter

_ANSWERS_KEPT = 32


class State:
    """Only `explain` uses the planner, so it alone belongs to the worker's thread."""

    def __init__(
        self,
        number: int,
        overview: Overview,
        outcomes: Outcomes,
        meter: Meter,
    ) -> None:
        self.number, self.overview = number, overview
        self._loaded, self._outcomes = outcomes.loaded, outcomes
        self._answers: Lru[tuple[str, str], Json] = Lru(_ANSWERS_KEPT)
        self.queues = {row.name: row for row in queue_rows(overview.queues)}
        self.node_map = NodeMap(overview, meter)
        self.map_html = render("map.html", overview=overview, node_map=self.node_map)
        self.map_digest = blake2b(self.map_html.encode(), digest_size=8).hexdigest()
        """Lets a browser that has this map already do without it."""

    def explain(self, kind: str, name: str) -> Json:
        def answer() -> Json:
            namespace, _, own_name = name.partition("/")
            return explain(self._loaded, kind, namespace, own_name, self._outcomes)

        return self._answers.get((kind, name), answer)

    @cached_property
    def runs(self) -> list[list[Waiter]]:
        """The waiters, with a controller's like pods as one row."""
        return folded(self.overview.waiting)

    @cached_property
    def borrowers(self) -> list[QueueRow]:
        borrowing = (row for row in self.queues.values() if row.report.share)
        return sorted(borrowing, key=lambda row: -row.report.share)

    def waiter(self, kind: str, name: str) -> Waiter | None:
        """For a member of a gang that is below its minimum, returns the gang."""
        return self._waiters.get((kind, name))

    def pod(self, name: str) -> Pod | None:
        namespace, _, own_name = name.partition("/")
        return self._loaded.pods.by_name.get((namespace, own_name))

    def held_for(self, name: str) -> list[str]:
        """Returns the nodes on which room is held for a pod, or for its replacement."""
        return sorted({pod.node_name for pod in self.overview.held if str(pod) == name})

    def alike(self, waiter: Waiter) -> list[Pod]:
        """Returns the other pods of the waiter's row in the list."""
        run = next(each for each in self.runs if waiter in each)
        return [each.pods[0] for each in run if each is not waiter]

    def kept_waiting_by(self, kind: str, name: str) -> list[Waiter]:
        return self._kept_waiting.get((kind, name), [])

    @cached_property
    def pods(self) -> list[Pod]:
        """The placed pods, the largest first."""
        return self.node_map.largest_first(self.overview.placed)

    def children_of(self, queue: str) -> list[QueueRow]:
        return [row for row in self.queues.values() if row.report.ancestors[:1] == (queue,)]

    def namespaces_of(self, queue: str) -> list[str]:
        """Here and below, a parent has what all Queues below it have."""
        names = self._subtree(queue)
        return sorted(space for space, name in self.overview.queue_of.items() if name in names)

    def pods_of(self, queue: str) -> list[Pod]:
        return self.node_map.largest_first(self._pods_in(self.namespaces_of(queue)))

    def waiters_of(self, queue: str) -> list[Waiter]:
        names = self._subtree(queue)
        return [each for each in self.overview.waiting if each.queue in names]

    def covered_by(self, budget: Budget) -> list[Pod]:
        pods = self._pods_in([budget.namespace])
        return sorted((p for p in pods if budget.selector.matches(p.identity.labels)), key=str)

    def quota_users(self, waiter: Waiter) -> list[Pod]:
        """Returns the pods that count toward the limit at which the waiter stops, if it does."""
        limit = waiter.why.cause
        if not isinstance(limit, PastLimit):
            return []
        labels, resource = limit.key
        nodes = self.node_map.nodes.items()
        covered = {name for name, (_, use) in nodes if use.node.labels.items() >= set(labels)}
        return [
            pod
            for pod in self.pods_of(limit.queue)
            if (not labels or pod.node_name in covered) and dict(pod.demand.charged).get(resource)
        ]

    def _subtree(self, queue: str) -> set[str]:
        return {name for name, row in self.queues.items() if queue in row.lineage}

    def _pods_in(self, namespaces: Iterable[str]) -> list[Pod]:
        return [pod for name in namespaces for pod in self._by_namespace.get(name, ())]

    @cached_property
    def _by_namespace(self) -> dict[str, list[Pod]]:
        found = defaultdict(list)
        for pod in self.overview.placed:
            found[pod.namespace].append(pod)
        return found

    @cached_property
    def _kept_waiting(self) -> dict[tuple[str, str], list[Waiter]]:
        found: defaultdict[tuple[str, str], list[Waiter]] = defaultdict(list)
        for run in self.runs:
            for each in {(each.kind, each.name) for each in run[0].why.in_the_way}:
                found[each] += run
        return found

    @cached_property
    def _waiters(self) -> dict[tuple[str, str], Waiter]:
        waiting = self.overview.waiting
        by_pod = {("Pod", str(pod)): each for each in waiting for pod in each.pods}
        return by_pod | {(each.kind, each.name): each for each in waiting if each.group}
