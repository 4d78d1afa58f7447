"""Follows each pod from pending to gone, and keeps every index in step with it.

    gated --> active <--> unschedulable, awaiting extenders, planning (a gang's long plan)
               ^  |
               |  | assume()        observe_placed()      mark_evicting()
               |  +-----> assumed ----------------> placed <-----------> evicting --> gone
               |            | forget()                    cancel_eviction()
               +------ backing off

A pod keeps its assumed room until the informer shows it placed or gone, or its Binding has failed.
A nominee then gets its nomination back, since pods were evicted for that room.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from functools import partial

from msgspec import structs

from berth.cluster.gangs import Stage
from berth.cluster.overcommitment import overcommitment
from berth.cluster.state import Cluster
from berth.filters.rejection import RequeueOn
from berth.model.pod import Pod
from berth.planner.arbiter.entitlement import Entitlement, Purpose
from berth.planner.gangs.tracker import GangTracker
from berth.planner.queue.entry import PodState
from berth.planner.queue.scheduling_queue import SchedulingQueue

# A nominee whose Bindings have failed for this long gives up its room at the next failure.
RETRY_SECONDS = 120.0


class PodStates:
    """Makes every change of a pod's state, in the queue, the cluster and the pod's gang."""

    def __init__(
        self,
        cluster: Cluster,
        queue: SchedulingQueue,
        gangs: GangTracker,
        names: Collection[str],
        *,
        on_change: Callable[[Pod], None],
        on_forget: Callable[[Pod], None],
    ) -> None:
        """`on_change` gets each pod that changes, and `on_forget` each that loses assumed room."""
        self._cluster = cluster
        self._queue = queue
        self._gangs = gangs
        self._on_change = on_change
        self._on_forget = on_forget
        self._names = names
        self.pending: dict[str, Pod] = {}
        """Our pods that the watch shows without a node, by UID."""
        self.assumed: set[str] = set()
        self.overtaken: set[str] = set()
        """The assumed pods whose room has gone to a pod that Berth did not place."""
        self._finished_members: dict[str, Pod] = {}
        self._suspended_nominations: dict[str, Entitlement] = {}
        """That of the nomination that each assumed nominee had."""
        self._failing_since: dict[str, float] = {}
        """When each nominee's Binding first failed."""

    def state_of(self, uid: str) -> PodState:
        """Returns the state of one of our pending pods."""
        if uid in self.assumed:
            return PodState.ASSUMED
        if self.pending[uid].gated:
            return PodState.GATED
        if uid in self._queue.backoff:
            return PodState.BACKING_OFF
        # A gang's new member gets its entry when the gang is reviewed, before the next decision.
        entry = self._queue.entry_of.get(uid)
        return entry.state if entry else PodState.ACTIVE

    def observe_pending(self, uid: str, pod: Pod) -> None:
        """Takes a pod of any scheduler that has no node."""
        is_placed = uid in self._cluster.pods and uid not in self.assumed
        if (old := self.pending.get(uid)) and not is_placed and _differ_in_status_alone(old, pod):
            self.pending[uid] = pod  # as after each of our own writes, which is no cause to retry
            return
        if is_placed or uid in self._finished_members or _is_over(pod):
            self._drop_pending(uid)
        elif pod.scheduler_name not in self._names:
            self._respect_nomination(pod)
            self._gangs.set_foreign_member(uid, pod)
        else:
            holds = self._queue.holds
            # On first sight, the nomination is what an earlier run of ours left.
            node = holds.nominated_node(uid) if uid in self.pending else pod.nominated_node
            self.pending[uid] = pod
            if node and not pod.gated and uid not in self.assumed and not holds.nominated_node(uid):
                holds.add(Purpose.NOMINATION, pod.on(node))
            self._enqueue(pod)
        self._reindex(uid)

    def observe_not_pending(self, uid: str) -> None:
        """Takes a pod out of the queue. It may be bound or gone, so assumed room stays taken."""
        self._drop_pending(uid)
        self._reindex(uid)

    def observe_placed(self, uid: str, pod: Pod | None) -> None:
        """Takes a pod of any scheduler that has a node, or None once any pod is gone."""
        is_expected = uid in self._cluster.pods
        self.assumed.discard(uid)
        self.overtaken.discard(uid)
        self._drop_pending(uid)
        if pod and pod.finished and pod.group:
            self._finished_members[uid] = pod
        else:
            self._finished_members.pop(uid, None)
        was_evicted = uid in self._cluster.evicting
        old = self._set_pod(uid, None if pod is None or pod.finished else pod)
        if pod and self.assumed and not is_expected:
            self._look_again(pod.node_name)
        is_lost = pod is None or pod.phase == "Failed"
        if old and old.group and old.controller and is_lost:
            has_failed = pod is not None and not pod.terminating and not was_evicted
            self._gangs.keep_vacancy(old, has_failed=has_failed)

    def assume(self, placed: Pod) -> None:
        """Takes a pod out of the queue, and counts it on its node ahead of its Binding."""
        self._queue.remove(placed.uid)
        self.assumed.add(placed.uid)
        self._set_pod(placed.uid, placed)
        if nomination := self._queue.holds.drop(Purpose.NOMINATION, placed.uid):
            self._suspended_nominations[placed.uid] = nomination.terms.entitlement
        else:
            self._failing_since.pop(placed.uid, None)

    def forget(self, uid: str, now: float) -> None:
        """Frees the room of a pod whose Binding failed, and tries the pod again later."""
        if uid in self._suspended_nominations:
            since = self._failing_since.setdefault(uid, now)
            if abs(now - since) >= RETRY_SECONDS:  # the clock may have stepped back
                del self._suspended_nominations[uid], self._failing_since[uid]
        if (old := self._free_assumed_room(uid)) and uid in self.pending:
            self.back_off(uid, now)
            if not self._queue.holds.nominated_node(uid):
                self._gangs.keep_vacancy(old, has_failed=False)

    def cancel_binding(self, uid: str) -> None:
        """Requeues an assumed pod whose Binding was not sent, since its plan is outdated."""
        if self._free_assumed_room(uid) and uid in self.pending:
            self._enqueue(self.pending[uid])

    def correct_assumption(self, uid: str, actual: Pod | None) -> None:
        """Takes what a direct read found: the pod on some node, or gone. The watch overrules it."""
        if uid not in self.assumed:
            return
        if actual is None or actual.finished:
            self.observe_placed(uid, None)
        else:
            self._set_pod(uid, actual)

    def back_off(self, uid: str, now: float) -> None:
        if uid in self.pending and uid not in self.assumed:
            self._queue.remove(uid)
            self._queue.backoff.fail(uid, now, partial(self._retry, uid))
            self._reindex(uid)

    def retry_now(self, uids: Iterable[str]) -> None:
        """Ends the backoff of these pods early."""
        for uid in [each for each in uids if each in self._queue.backoff]:
            self._queue.backoff.forget(uid)
            self._retry(uid)

    def mark_evicting(self, uids: Iterable[str]) -> None:
        for uid in self._cluster.pacer.paced(uids):
            self._cluster.evicting.add(uid)
            self._reindex(uid)

    def cancel_eviction(self, uids: Iterable[str]) -> None:
        """Clears the mark of pods that were to be evicted and stay after all."""
        for uid in self._cluster.evicting.intersection(uids):
            self._cluster.evicting.remove(uid)
            self._reindex(uid)
            self._queue.recheck_nominations(self._cluster.pods[uid].node_name)
            self._queue.on_cluster_event(RequeueOn.PROTECTION)

    def _look_again(self, node_name: str) -> None:
        """Marks as many of the node's assumed pods as must stay away, the lowest priority first."""
        cluster = self._cluster
        if not (there := self.assumed.intersection(cluster.uids_by_node.get(node_name, ()))):
            return
        excess = Counter(overcommitment(cluster, node_name))
        pods = (cluster.pods[uid] for uid in there)
        for pod in sorted(pods, key=lambda p: (p.uid not in self.overtaken, p.priority, p.uid)):
            if any(map(pod.demand.takes, excess)):
                self.overtaken.add(pod.uid)
                excess -= Counter(dict(pod.demand.requests))

    def _retry(self, uid: str) -> None:
        self._enqueue(self.pending[uid])
        self._reindex(uid)

    def _respect_nomination(self, foreign: Pod) -> None:
        """Holds room for another scheduler's nominee, since pods were evicted for that room."""
        if node := foreign.nominated_node:
            self._queue.holds.add(Purpose.NOMINATION, foreign.on(node))
        else:
            self._queue.holds.drop(Purpose.NOMINATION, foreign.uid)

    def _enqueue(self, pod: Pod) -> None:
        """Queues a pod that is ready to be tried. `GangTracker` queues the members of gangs."""
        waits = pod.uid not in self.assumed and pod.uid not in self._queue.backoff
        if waits and not pod.gated and not pod.group:
            self._queue.add_alone(pod)

    def _free_assumed_room(self, uid: str) -> Pod | None:
        if uid not in self.assumed:
            return None
        self.assumed.remove(uid)
        self.overtaken.discard(uid)
        cluster, old = self._cluster, self._cluster.pods[uid]
        is_still_its_room = uid not in cluster.evicting and old.node_name in cluster.nodes.by_name
        self._on_forget(old)
        self._set_pod(uid, None)
        entitlement = self._suspended_nominations.pop(uid, None)
        if entitlement and is_still_its_room:
            self._queue.holds.add(Purpose.NOMINATION, old, entitlement)
        return old

    def _drop_pending(self, uid: str) -> None:
        if self.pending.pop(uid, None):
            self._queue.remove(uid)
            self._queue.backoff.forget(uid)
            self._suspended_nominations.pop(uid, None)
            self._failing_since.pop(uid, None)
        self._gangs.set_foreign_member(uid, None)
        self._queue.holds.drop(Purpose.NOMINATION, uid)

    def _set_pod(self, uid: str, pod: Pod | None) -> Pod | None:
        old = self._cluster.set_pod(uid, pod)
        if uid in self._cluster.evicting and (pod is None or pod.terminating):
            self._cluster.evicting.remove(uid)
            self._queue.on_cluster_event(RequeueOn.PROTECTION)
        self._queue.placed_pod_changed(old, pod)
        self._reindex(uid)
        return old

    def _reindex(self, uid: str) -> None:
        cluster = self._cluster
        pod = cluster.pods.get(uid) or self._finished_members.get(uid) or self.pending.get(uid)
        for index in (cluster.unready, cluster.request_counts):
            index.set_pod(uid, None if pod is None or pod.finished else pod)
        if pod:
            self._on_change(pod)
        if pod and pod.group:
            self._gangs.set_member(uid, (pod, self._stage(pod)))
        elif uid in cluster.gangs.by_member:
            self._gangs.set_member(uid, None)

    def _stage(self, pod: Pod) -> Stage:
        if pod.finished:
            # A pod that is deleted may exit with 0, and has not done its work for that.
            if pod.terminating:
                return Stage.LEAVING
            return Stage.SUCCEEDED if pod.phase == "Succeeded" else Stage.FAILED
        if not pod.node_name:
            return Stage.PENDING
        if self._cluster.is_leaving(pod):
            return Stage.LEAVING
        if pod.uid in self.assumed:
            return Stage.ASSUMED
        return Stage.RUNNING if pod.phase == "Running" else Stage.BOUND


def _differ_in_status_alone(old: Pod, new: Pod) -> bool:
    return new == structs.replace(
        old,
        resource_version=new.resource_version,
        scheduled_condition=new.scheduled_condition,
        nominated_node=new.nominated_node,
    )


def _is_over(pod: Pod) -> bool:
    return pod.terminating or pod.finished
