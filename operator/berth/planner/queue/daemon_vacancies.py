"""Keeps a deleted DaemonSet pod's room for its replacement, which can run on no other node."""

from functools import partial

from berth.model.pod import Lifetime, Pod
from berth.planner.arbiter.entitlement import Purpose
from berth.planner.queue.scheduling_queue import SchedulingQueue

# The controller replaces a pod at once, but the DaemonSet itself may be gone.
_HOLD_SECONDS = 10.0

_Slot = tuple[str, str]
"""A DaemonSet's UID, and a node."""


class DaemonVacancies:
    """Holds the room until the replacement is seen, and then nominates that to it if it is ours."""

    def __init__(self, queue: SchedulingQueue, pending: dict[str, Pod]) -> None:
        self._queue = queue
        self._pending = pending
        self._lost: dict[_Slot, str] = {}
        self._timers = queue.holds.cluster.timers
        self._waiting: dict[_Slot, str] = {}
        """Our pending daemons, since the watches may show a replacement before the deletion."""
        self._slot_of: dict[str, _Slot] = {}

    def pod_changed(self, uid: str, old: Pod | None, new: Pod | None, now: float) -> None:
        """`old` is the pod as it took room before the change, if it did."""
        if (slot := self._slot_of.pop(uid, None)) and self._waiting.get(slot) == uid:
            del self._waiting[slot]
        if old and (new is None or new.finished) and (slot := _slot(old)):
            self._end(slot)
            if self._queue.holds.nominations_on(old.node_name):
                return  # it may have been evicted for one of those
            self._lost[slot] = uid
            self._timers.set(("daemon", slot), now + _HOLD_SECONDS, partial(self._end, slot))
            self._queue.holds.add(Purpose.VACANCY, old)
        elif new and not new.terminating and not old and (slot := _slot(new)):
            if uid in self._pending:
                self._waiting[slot], self._slot_of[uid] = uid, slot
            elif new.node_name and not new.finished:
                self._end(slot)
        else:
            return
        replacement = self._pending.get(self._waiting.get(slot, ""))
        if slot in self._lost and replacement and replacement.uid in self._queue.entry_of:
            self._queue.nominate(replacement.on(slot[1]))
            self._end(slot)

    def _end(self, slot: _Slot) -> None:
        if slot in self._lost:
            self._queue.holds.drop(Purpose.VACANCY, self._lost.pop(slot))
            self._timers.cancel(("daemon", slot))


def _slot(pod: Pod) -> _Slot | None:
    if pod.lifetime is not Lifetime.DAEMON or pod.group:
        return None
    nodes = [pod.node_name] if pod.node_name else pod.node_rules.named_nodes or ()
    return (pod.owner_uid, next(iter(nodes))) if len(nodes) == 1 else None
