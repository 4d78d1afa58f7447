"""The pending pods that have come before an owner, which may make a gang of them.

Pods and workloads come on separate watches. Each pod has its own time, so that one of a deleted
workload does not use up that of the next workload with its name.
"""

from collections.abc import Callable
from functools import partial

from berth.cluster.timers import Timers

# A new CRD is noticed within five seconds. After this long, the owner may be gone, forged, or of a
# version that is not read.
_UNSEEN_SECONDS = 20.0


class UnseenOwners:
    def __init__(self, timers: Timers, on_timeout: Callable[[str], None]) -> None:
        self._timers = timers
        self._on_timeout = on_timeout
        self._still_waits: dict[str, bool] = {}
        self._untimed: set[str] = set()

    def __contains__(self, uid: str) -> bool:
        return uid in self._still_waits

    def waits(self, uid: str) -> bool:
        """Begins the pod's wait if it is new. Returns False once its time is up."""
        if uid not in self._still_waits:
            self._still_waits[uid] = True
            self._untimed.add(uid)
        return self._still_waits[uid]

    def forget(self, uid: str) -> None:
        if self._still_waits.pop(uid, False):
            self._untimed.discard(uid)
            self._timers.cancel(("unseen", uid))

    def start_timers(self) -> None:
        """The timers' clock is stale while pods are observed, so this comes after."""
        due = self._timers.now + _UNSEEN_SECONDS
        for uid in sorted(self._untimed):
            self._timers.set(("unseen", uid), due, partial(self.give_up, uid))
        self._untimed.clear()

    def give_up(self, uid: str) -> None:
        if self._still_waits.get(uid):
            self.forget(uid)
            self._still_waits[uid] = False
            self._on_timeout(uid)
