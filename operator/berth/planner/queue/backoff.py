"""The delay before a pod is tried again after an error."""

from collections import Counter
from collections.abc import Callable

from berth.cluster.timers import Timers

_MAX_BACKOFF_SECONDS = 10


class Backoff:
    """Delays a pod after each error: 1, 2, 4, 8 and then 10 seconds, as in kube-scheduler."""

    def __init__(self, timers: Timers) -> None:
        self._timers = timers
        self._failures: Counter[str] = Counter()

    def __contains__(self, uid: str) -> bool:
        return uid in self._failures and ("backoff", uid) in self._timers

    def fail(self, uid: str, now: float, retry: Callable[[], None]) -> None:
        delay = min(2 ** min(self._failures[uid], 4), _MAX_BACKOFF_SECONDS)
        self._timers.set(("backoff", uid), now + delay, retry)
        self._failures[uid] += 1

    def forget(self, uid: str) -> None:
        if self._failures.pop(uid, None):
            self._timers.cancel(("backoff", uid))
