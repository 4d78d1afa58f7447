"""When each waiter would start if nothing came, and pods ended only at their deadlines.

The planner itself is run forward, so the order of the queue, quotas and reservations all count.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import islice

from berth.model.pod import Pod
from berth.model.quantity import seconds_of
from berth.offline.engine.behaviour import Behaviour
from berth.offline.engine.engine import Engine
from berth.offline.load import LoadedCluster
from berth.overview.waiting import Waiter
from berth.planner.decisions import wait_of
from berth.planner.reserving.busy_nodes import latest_end
from berth.progress import Meter

# Tenants choose the deadlines and the waiters, so the work is bounded. It is counted and not timed,
# so that the same input gives the same answer. A step costs more the more nodes there are.
_MAX_ENTRIES = 100
_MAX_STEPS_TIMES_NODES = 20_000_000
_FEW_NODES = 1000
_STEPS_PER_FAILED_ATTEMPT = 10


def needs_forecast(loaded: LoadedCluster, waiting: Sequence[Waiter]) -> bool:
    """Whether somebody waits for room, and some pod is known to leave."""
    view = loaded.scheduler.view
    ends = (pod.deletion_due or pod.deadline or pod.ends_by for pod in view.placed.values())
    return any(each.awaits_room for each in waiting) and (bool(view.evicting) or any(ends))


def forecast_starts(loaded: LoadedCluster, waiting: Sequence[Waiter], meter: Meter) -> None:
    """Sets `earliest_start` where there is one. It uses up a planner whose queue has been run."""
    meter.begin("Steps of the forecast")
    blocked = [each for each in waiting if not each.fits]
    starts = _Forecast(loaded).starts(blocked, meter)
    for waiter in (each for each in blocked if starts and each.awaits_room):
        times = (starts[pod.uid] for pod in waiter.pods if pod.uid in starts)
        waiter.earliest_start = min(times, default=None)


class _Forecast(Behaviour):
    def __init__(self, loaded: LoadedCluster) -> None:
        self._view = loaded.scheduler.view
        self._engine = Engine(loaded.scheduler, loaded.now, self)
        for kind, objects in loaded.objects.items():
            self._engine.store.objects[kind].update(objects)
        self._steps_left = _MAX_STEPS_TIMES_NODES // max(len(self._view.node_names), _FEW_NODES)
        self._starts: dict[str, float] = {}

    def succeeds_at(self, pod: Pod) -> float:
        """Every pod succeeds, since the room of a member that failed would be held."""
        if pod.deletion_due:
            return seconds_of(pod.deletion_due)
        return latest_end(pod) if pod.deadline or pod.ends_by else math.inf

    def starts(self, waiting: Sequence[Waiter], meter: Meter) -> dict[str, float]:
        """Returns when each pod that gets a node does so, by UID."""
        engine, view = self._engine, self._view
        engine.adopt_pods()
        if engine.clock.next_due == math.inf:
            return {}
        self._drop_the_last(waiting)
        for uid, pod in view.pending.items():
            engine.clock.at(pod.ends_by or math.inf, partial(self._give_up, uid))
        engine.store.pod_watchers.append(self._pod_changed)
        for decision in engine.play(wakes_planner=False):
            meter.tick()
            self._steps_left -= decision is not None
            if wait := wait_of(decision):
                entry = view.entry_of.get(wait.pod.uid)
                members = len(entry.uids) if entry and entry.is_gang else 0
                self._steps_left -= _STEPS_PER_FAILED_ATTEMPT + members
            if self._steps_left <= 0 or not view.pending:
                break
        return self._starts

    def _drop_the_last(self, waiting: Sequence[Waiter]) -> None:
        found = (self._view.entry_of.get(each.pods[0].uid) for each in waiting)
        entries = dict.fromkeys(each for each in found if each is not None)
        for uid in [uid for entry in islice(entries, _MAX_ENTRIES, None) for uid in entry.uids]:
            self._give_up(uid)

    def _give_up(self, uid: str) -> None:
        if uid in self._view.pending:
            self._engine.store.remove_pod(uid)

    def _pod_changed(self, uid: str, old: Pod | None, new: Pod | None) -> None:
        if new and new.finished:
            self._steps_left -= 1
        elif new and new.node_name and old and not old.node_name:
            self._starts[uid] = self._engine.clock.now
