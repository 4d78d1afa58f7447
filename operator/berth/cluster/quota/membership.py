"""Finds the Queue that selects a namespace, without trying every Queue."""

from collections.abc import Iterable

from berth.model.queue import Queue
from berth.model.selectors import Labels


class QueueIndex:
    """The Queues, each filed under a label that its namespaces must have, if there is one."""

    def __init__(self, queues: Iterable[Queue]) -> None:
        self._by_label: dict[tuple[str, str], list[Queue]] = {}
        self._others: list[Queue] = []
        for queue in sorted(queues, key=precedence):
            options = [
                [(each.key, value) for value in each.values]
                for each in queue.namespaces.requirements
                if each.operator == "In"
            ]
            if options:
                for label in min(options, key=self._crowding):
                    self._by_label.setdefault(label, []).append(queue)
            else:
                self._others.append(queue)

    def selecting(self, labels: Labels) -> Queue | None:
        lists = [self._others, *filter(None, map(self._by_label.get, labels.items()))]
        firsts = (next((q for q in each if q.namespaces.matches(labels)), None) for each in lists)
        return min(filter(None, firsts), key=precedence, default=None)

    def _crowding(self, labels: list[tuple[str, str]]) -> int:
        return sum(len(self._by_label.get(label, ())) for label in labels)


def precedence(queue: Queue) -> tuple[int, str]:
    return -queue.precedence, queue.name
