"""Counts the pods whose writes are unanswered, which bounds how far decisions run ahead."""

from collections.abc import Iterable

from berth.model.pod import Pod
from berth.runtime import clock

# A healthy API server answers a full window in a fraction of this.
_PATIENCE_SECONDS = 2.0


class Window:
    """A namespace is behind while one of its pods has waited too long. Then none of its pods count.

    Its pods are still decided in their turn, so that it loses no room to lower priorities. They
    only wait for each other.
    """

    def __init__(self) -> None:
        self._since: dict[str, dict[str, float]] = {}
        """By namespace and UID, the oldest first."""
        self.behind: set[str] = set()
        self.size = 0

    def add(self, pods: Iterable[Pod]) -> None:
        now = clock.stopwatch()
        for pod in pods:
            since = self._since.setdefault(pod.namespace, {})
            self.size += pod.uid not in since and pod.namespace not in self.behind
            since.setdefault(pod.uid, now)

    def discard(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            if pod.uid in (since := self._since.get(pod.namespace, {})):
                del since[pod.uid]
                self.size -= pod.namespace not in self.behind
                if not since:
                    del self._since[pod.namespace]
                    self.behind.discard(pod.namespace)

    def review(self) -> bool:
        """Finds the namespaces that are behind now. Returns whether that is news."""
        too_early, before = clock.stopwatch() - _PATIENCE_SECONDS, self.behind
        self.behind = {k for k, v in self._since.items() if next(iter(v.values())) < too_early}
        self.size = sum(len(v) for k, v in self._since.items() if k not in self.behind)
        return self.behind != before
