"""Follows each pod from pending to placed, and decides for one at a time.

                 decide()                  placed stream
    queued  --------------->  assumed  ------------------->  placed
     ^  |                        |
     |  +--> parked  (no fit)    | bind_failed()
     |         | a change        v
     +---------+----------  backing off

Pending and placed pods come on two streams with no order between them. So a pod that leaves the
pending stream keeps its assumed room: only the placed stream, or its Binding's fate, ends that.
"""

import math
from collections.abc import Collection, Iterable
from random import Random

from berth.cluster.state import Cluster
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.policy import Policy
from berth.model.selectors import Labels
from berth.planner.backoff import Backoff
from berth.planner.decisions import Bind, Decision, Fault, Wait
from berth.planner.feasibility import NoFit
from berth.planner.parking import Parking
from berth.planner.placement import Placer
from berth.planner.queue import Line, Queue

# Changes that cannot help a parked pod still date its message. kube-scheduler's period.
REFRESH_SECONDS = 300.0


class Scheduler:
    def __init__(self, names: Collection[str], random: Random) -> None:
        self._names = frozenset(names)
        self.cluster = Cluster()
        self.pending: dict[str, Pod] = {}
        """Our pods that the pending stream shows, by UID."""
        self.assumed: set[str] = set()
        self._placer = Placer(self.cluster, random)
        self._queue = Queue()
        self._parking = Parking(self.cluster)
        self._backoff = Backoff()
        self._freed_nodes: set[str] = set()
        self._next_refresh = -math.inf

    def observe_pending(self, uid: str, pod: Pod | None) -> None:
        """Takes a pod without a node, or None once it has left the pending stream."""
        is_placed = uid in self.cluster.pods and uid not in self.assumed
        if pod is None or is_placed or not self._is_ours_to_place(pod):
            self._drop_pending(uid)
            return
        self.pending[uid] = pod
        if uid not in self.assumed and uid not in self._backoff and not pod.gated:
            self._enqueue(pod)

    def observe_placed(self, uid: str, pod: Pod | None) -> None:
        """Takes a pod of any scheduler that has a node, or None once it is gone."""
        self.assumed.discard(uid)
        self._drop_pending(uid)
        self._set_pod(uid, None if pod is None or pod.finished else pod)

    def observe_node(self, name: str, node: Node | None) -> None:
        old = self.cluster.nodes.by_name.get(name)
        if old == node:
            return
        self.cluster.set_node(name, node)
        if not (old and node and old.admits_like(node) and old.allocatable == node.allocatable):
            self._wake(self._parking.lines)

    def observe_namespace(self, name: str, labels: Labels | None) -> None:
        if self.cluster.namespaces.get(name) != labels:
            self.cluster.set_namespace(name, labels)
            self._wake(self._parking.lines)

    def observe_policy(self, name: str, policy: Policy | None) -> None:
        if self.cluster.policies.by_name.get(name) != policy:
            self.cluster.policies.replace(name, policy)
            self._wake(self._parking.lines)

    def bind_failed(self, uid: str, now: float) -> None:
        """The Binding was not made. Frees the room, and tries the pod again later."""
        if uid in self.assumed:
            self.assumed.remove(uid)
            self._set_pod(uid, None)
            if uid in self.pending:
                self._backoff.fail(uid, now)

    def correct_assumption(self, uid: str, actual: Pod | None) -> None:
        """A direct read found the pod on some node, or gone. The placed stream overrules this."""
        if uid not in self.assumed:
            return
        if actual is None or actual.finished:
            self.observe_placed(uid, None)
        else:
            self._set_pod(uid, actual)

    def decide(self, now: float) -> Decision | None:
        """Tries the first pod in the queue. None if nothing is worth trying now."""
        self._wake_due(now)
        first = self._queue.first()
        if first is None:
            return None
        line, uid = first
        pod = self.pending[uid]
        try:
            choice = self._placer.choose(pod)
        except Exception as error:
            self._dequeue(uid)
            self._backoff.fail(uid, now)
            return Fault(pod, error)
        if isinstance(choice, NoFit):
            news_to = [self.pending[each] for each in self._queue.park(line, choice)]
            self._parking.add(line, choice.obstacles)
            return Wait(pod, choice, news_to)
        self._dequeue(uid)
        self.assumed.add(uid)
        self._set_pod(uid, pod.on(choice))
        return Bind(pod, choice)

    def next_due(self) -> float:
        """When `decide` may have work even though nothing was observed."""
        return min(self._backoff.next_due(), self._next_refresh)

    def queue_lengths(self) -> dict[str, int]:
        """By the names of kube-scheduler's queues."""
        active = self._queue.count_awake()
        return {
            "active": active,
            "backoff": len(self._backoff),
            "unschedulable": len(self._queue) - active,
            "gated": sum(pod.gated for pod in self.pending.values()),
        }

    def _is_ours_to_place(self, pod: Pod) -> bool:
        return pod.scheduler_name in self._names and not (pod.terminating or pod.finished)

    def _enqueue(self, pod: Pod) -> None:
        if not self._queue.holds_alike(pod):
            self._dequeue(pod.uid)
            self._wake([self._queue.add(pod)])

    def _dequeue(self, uid: str) -> None:
        line = self._queue.remove(uid)
        if line is not None and not line.uids:
            self._parking.discard(line)

    def _drop_pending(self, uid: str) -> None:
        if self.pending.pop(uid, None):
            self._dequeue(uid)
            self._backoff.forget(uid)

    def _set_pod(self, uid: str, pod: Pod | None) -> None:
        old = self.cluster.set_pod(uid, pod)
        if not self._parking.lines or (old and pod and old.counts_like(pod)):
            return
        if pod:
            self._wake(self._parking.watching(pod))
        if old:
            self._wake(self._parking.watching(old) + self._parking.barred_by(old))
            self._freed_nodes.add(old.node_name)

    def _wake_due(self, now: float) -> None:
        for uid in self._backoff.take_due(now):
            self._enqueue(self.pending[uid])
        if self._freed_nodes:
            self._wake(self._parking.with_room_on(self._freed_nodes))
            self._freed_nodes.clear()
        if now >= self._next_refresh:
            self._wake(self._parking.lines)
            self._next_refresh = now + REFRESH_SECONDS

    def _wake(self, lines: Iterable[Line]) -> None:
        for line in list(lines):
            self._parking.discard(line)
            self._queue.wake(line)
