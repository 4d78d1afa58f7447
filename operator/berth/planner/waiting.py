"""The pods that wait: awake in the queue, parked until a change could help, or backing off."""

import math
from collections.abc import Hashable, Iterable

from berth.cluster.state import Cluster
from berth.filters.rejection import Obstacle
from berth.model.pod import Pod
from berth.model.storage import ClaimKey
from berth.planner.backoff import Backoff
from berth.planner.feasibility import NoFit
from berth.planner.holds import Holds, Purpose
from berth.planner.parking import Interest, Parking
from berth.planner.queue import Line, Queue, Rank, Urgency, rank, shape

# Changes that cannot help a parked pod still date its message. kube-scheduler's period.
REFRESH_SECONDS = 300.0
# No watch tells when these go.
_UNANNOUNCED = Obstacle.LOAD | Obstacle.OUTSIDE
_RECHECK_SECONDS = 10.0


class Waiting:
    def __init__(self, cluster: Cluster) -> None:
        self.holds = Holds(cluster, self._hold_changed)
        self._opinions = cluster.opinions
        self.queue = Queue()
        self.backoff = Backoff()
        self._parking = Parking(cluster, self.holds)
        self._freed_nodes: set[str] = set()
        self._next_refresh = self._next_recheck = -math.inf

    def add_alone(self, pod: Pod) -> Line:
        """Lines up a pod that is not placed together with others."""
        # A nominee's attempt says nothing about other pods of its shape, nor does an extender's.
        is_apart = self.holds.nominated_node(pod.uid) or self._opinions.are_needed_for(pod)
        key = (shape(pod), pod.uid if is_apart else "")
        return self.add(pod.uid, key, rank(pod, pod.priority, Urgency.USUAL))

    def add(self, uid: str, key: Hashable, rank: Rank) -> Line:
        line = self.queue.line_of.get(uid)
        if line is None or line.key != key:
            self.remove(uid)
        elif line.uids.rank_of(uid) == rank:
            return line
        line = self.queue.add(uid, key, rank)
        self.wake([line])
        return line

    def nominate(self, placed: Pod, priority: int) -> None:
        """Holds room for a pod outside an attempt of its own."""
        self.holds.add(Purpose.NOMINATION, placed, priority)
        line = self.queue.line_of.get(placed.uid)
        if line and line.key != placed.group:
            self.add_alone(placed)

    def remove(self, uid: str) -> None:
        self._opinions.by_pod.pop(uid, None)
        line = self.queue.remove(uid)
        if line is not None and not line.uids:
            self._parking.discard(line)

    def park(self, line: Line, verdict: NoFit, interest: Interest) -> list[str]:
        """Returns the pods to which the verdict is news."""
        self._wake_for_room()  # first, or the attempt's own changes would wake the line again
        self._parking.add(line, interest)
        return self.queue.park(line, verdict)

    def placed_pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if not self._parking.lines or (old and new and old.counts_like(new)):
            return
        if new:
            self.wake(self._parking.watching(new))
            self.doubt_nominations(new.node_name)
        if old:
            self._room_freed(old)

    def doubt_nominations(self, node_name: str) -> None:
        for hold in self.holds.nominations_on(node_name):
            if line := self.queue.line_of.get(hold.pod.uid):
                self.wake([line])

    def lifted(self, obstacle: Obstacle) -> None:
        """An obstacle of this kind may have gone."""
        self.wake(self._parking.stopped_by[obstacle])

    def claims_changed(self, keys: Iterable[ClaimKey]) -> None:
        for key in keys:
            self.wake(self._parking.claiming.get(key, ()))

    def wake_all(self) -> None:
        self.wake(self._parking.lines)

    def wake_due(self, now: float) -> None:
        self._wake_for_room()
        if now >= self._next_refresh:
            self.wake_all()
            self._next_refresh = now + REFRESH_SECONDS
        if now >= self._next_recheck:
            for obstacle in _UNANNOUNCED:
                self.lifted(obstacle)
            self._next_recheck = now + _RECHECK_SECONDS

    def wake(self, lines: Iterable[Line]) -> None:
        for line in list(lines):
            self._parking.discard(line)
            self.queue.wake(line)

    def next_due(self) -> float:
        rechecks = any(self._parking.stopped_by[obstacle] for obstacle in _UNANNOUNCED)
        return min(
            self.backoff.next_due(),
            self._next_refresh,
            self._next_recheck if rechecks else math.inf,
        )

    def _hold_changed(self, pod: Pod, begins: bool) -> None:
        if begins:
            self.doubt_nominations(pod.node_name)
        else:
            self._room_freed(pod)

    def _room_freed(self, pod: Pod) -> None:
        self.wake(self._parking.watching(pod) + self._parking.barred_by(pod))
        self.doubt_nominations(pod.node_name)
        self._freed_nodes.add(pod.node_name)
        if pod.claims:
            self.lifted(Obstacle.STORAGE)

    def _wake_for_room(self) -> None:
        if self._freed_nodes:
            self.wake(self._parking.with_room_on(self._freed_nodes))
            self._freed_nodes.clear()
