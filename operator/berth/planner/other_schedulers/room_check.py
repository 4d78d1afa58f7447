"""Passes other schedulers' Bindings and allocations through Berth's books.

What it lets through counts at once, as if the watch had shown it. The write may still fail, so it
is taken back unless the watch does show it in time.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from enum import StrEnum
from functools import partial
from typing import NamedTuple

from msgspec import structs

from berth.allocators.devices.allocator import devices_of
from berth.cluster.indexes.rows import Vector
from berth.cluster.overcommitment import checked_resources, overcommitted_nodes
from berth.filters.host_ports import taken_host_ports
from berth.filters.rejection import RequeueOn
from berth.model import kinds
from berth.model.devices.claims import Allocated, Claim, ClaimKey
from berth.model.devices.pod_claims import EXTENDED, PodClaim
from berth.model.devices.slices import DeviceId
from berth.model.kinds import Key
from berth.model.pod import Lifetime, Pod
from berth.model.quantity import timestamp_of
from berth.model.reasons import Reason
from berth.planner.event_handlers import EventHandlers
from berth.planner.holds import ABOVE_ALL, Backfill, Requester
from berth.planner.other_schedulers.limits import UnscheduledRequests, limit_passed_by
from berth.planner.queue.scheduling_queue import SchedulingQueue
from berth.planner.reservation import Reserver
from berth.planner.unit import unit_of_pod

# Another admission plugin may be slow, and the watch may be behind.
COUNTED_SECONDS = 30.0
# The other scheduler knows nothing of holds, and may choose the same node for ever.
KEPT_OUT_SECONDS = 60.0


class Ground(StrEnum):
    OVERCOMMIT = "Overcommit"
    DEVICE_TAKEN = "DeviceTaken"
    QUEUE_LIMIT = "QueueLimit"
    HELD_ROOM = "HeldRoom"


class Denial(NamedTuple):
    ground: Ground
    message: str
    """It ends up in the pod's events, so it names no object of another namespace."""


class Conflicts(NamedTuple):
    """What has got past the room check."""

    nodes: dict[str, dict[str, int]]
    """By how much each overcommitted node is so."""
    devices: list[DeviceId]


class RoomCheck:
    """Judges one request at a time. No decision may have trials open meanwhile."""

    def __init__(
        self,
        queue: SchedulingQueue,
        reserver: Reserver,
        events: EventHandlers,
        names: Collection[str],
    ) -> None:
        self._queue = queue
        self._holds = queue.holds
        self._cluster = cluster = queue.holds.cluster
        self._devices = devices_of(cluster)
        self._devices.stored.own_names = self._names = names
        self._reserver = reserver
        self._events = events
        self._unscheduled = UnscheduledRequests(queue)
        self._pending: dict[str, Pod] = {}
        """The pods of other schedulers that the watch shows without a node."""
        self._admitted: dict[str, Pod] = {}
        self._kept_out_since: dict[str, float] = {}
        self._preempted_on: dict[str, str] = {}
        """Where pods were evicted for each pod that a limit has then kept out."""
        self.is_in_force = True
        """Whether the API server asks it. If not, Berth keeps out of the others' device pools."""
        self.system_namespaces: Collection[str] = ("kube-system",)
        """The cluster depends on their pods, so no limit and no hold keeps those out."""

    @property
    def is_ready(self) -> bool:
        """False from a change of the Queues until the next decision has counted their use."""
        return not self._cluster.quotas.is_stale

    def hurry(self) -> None:
        """Takes word that a request waits for a decision's trials to be taken back."""
        self._cluster.pacer.hurry()

    def pending_pod(self, uid: str) -> Pod | None:
        """Returns another scheduler's pod, unless the watch has yet to show it or its claims."""
        pod = self._pending.get(uid)
        return pod if pod and all(each.name for each in pod.resource_claims) else None

    def as_counted(self, uid: str, pod: Pod | None) -> Pod | None:
        """Takes each pod that the watch shows. One that was let through stays on its node."""
        self._unscheduled.pod_changed(uid, pod)
        if pod and not (pod.node_name or pod.terminating or pod.finished):
            if pod.scheduler_name in self._names:
                return pod
            self._pending[uid] = pod
            if known := self._admitted.get(uid):
                return structs.replace(known, resource_version=pod.resource_version)
            # Were that room filled again, its scheduler would evict for it again, without end.
            node = pod.nominated_node or self._preempted_on.get(uid, "")
            return pod if node == pod.nominated_node else structs.replace(pod, nominated_node=node)
        if self._pending.pop(uid, None) or self._admitted:
            self._admitted.pop(uid, None)
            self._kept_out_since.pop(uid, None)
            self._preempted_on.pop(uid, None)
            self._cluster.timers.cancel(("admitted", uid))
        return pod

    def review_pools(self) -> None:
        if self._devices.close_shared_pools(closes=not self.is_in_force):
            self._queue.on_cluster_event(RequeueOn.DEVICES | RequeueOn.CLAIMS)

    def conflicts(self) -> Conflicts:
        return Conflicts(overcommitted_nodes(self._cluster), self._devices.stored.overused())

    def check_binding(self, pod: Pod, node_name: str, now: float) -> Denial | None:
        if not self._is_waiting(pod):
            return None
        known = self._admitted.get(pod.uid)
        if known and known.node_name == node_name:
            return None  # It has had this room since its devices were allocated.
        return self._check(pod, node_name, None, now)

    def count_binding(self, pod: Pod, node_name: str, now: float) -> None:
        if self._is_waiting(pod):
            placed = self._admitted[pod.uid] = _arriving(pod, node_name, now)
            self._observe(pod.uid, placed, now)
            expire = partial(self._take_back, pod.uid, now + COUNTED_SECONDS)
            self._cluster.timers.set(("admitted", pod.uid), now + COUNTED_SECONDS, expire)

    def check_allocation(
        self, key: ClaimKey, claim: Claim, pod: Pod | None, now: float
    ) -> Denial | None:
        """Judges the pod too if the devices fix its node. It would keep them after a refusal."""
        assert claim.allocated
        before = self._devices.admitted(key)
        self._devices.admit(key, claim)
        try:
            if pod and self._is_waiting(pod):
                pod = _with_claim(pod, key, claim)
                return self._check(pod, claim.allocated.reach.node, claim.allocated, now)
            with self._holds.seen_by(ABOVE_ALL):
                return self._taken_device(claim.allocated)
        finally:
            self._devices.admit(key, before)

    def count_allocation(self, key: ClaimKey, claim: Claim, pod: Pod | None, now: float) -> None:
        assert claim.allocated
        self._devices.admit(key, claim)
        expire = partial(self._take_back_devices, key)
        self._cluster.timers.set(("admitted", key), now + COUNTED_SECONDS, expire)
        if pod and claim.allocated.reach.node:
            self.count_binding(_with_claim(pod, key, claim), claim.allocated.reach.node, now)

    def check_growth(self, pod: Pod, old: Pod | None) -> Denial | None:
        """Judges a pod that is created on a node, or resized from `old`."""
        if (growth := self._growth(pod, old)) is None:
            return None
        with self._holds.seen_by(self._requester(growth, may_backfill=True)):
            return self._passed_limit(growth)

    def count_growth(self, pod: Pod, old: Pod | None, now: float) -> None:
        if growth := self._growth(pod, old):
            self._unscheduled.add(growth, pod.demand, now)

    def _growth(self, pod: Pod, old: Pod | None) -> Pod | None:
        if not self._cluster.quotas.by_name or pod.namespace in self.system_namespaces:
            return None
        if old is None:
            with self._completed(pod) as completed:
                return completed
        # A pod whose Binding is under way has passed the limit with its old size.
        counted = self._cluster.pods.get(pod.uid, old)
        return self._unscheduled.growth(pod, counted) if counted.node_name else None

    def _is_waiting(self, pod: Pod) -> bool:
        """The API server refuses to bind any other, and Berth's own pods are its own business."""
        is_placed = pod.uid in self._cluster.pods and pod.uid not in self._admitted
        is_over = pod.node_name or pod.terminating or pod.finished
        return not (is_placed or is_over or pod.scheduler_name in self._names)

    def _check(
        self, pod: Pod, node_name: str, devices: Allocated | None, now: float
    ) -> Denial | None:
        cluster = self._cluster
        with self._completed(_arriving(pod, node_name, now)) as placed, cluster.trial() as trial:
            if pod.uid in self._admitted:
                trial.remove([placed])
            may_backfill = self._reserver.may_backfill(unit_of_pod(placed, None), now)
            with self._holds.seen_by(self._requester(placed, may_backfill=may_backfill)):
                if node_name and (denial := self._passed_limit(placed)):
                    if _has_preempted(pod) and pod.uid in self._pending:
                        self._preempted_on[pod.uid] = pod.nominated_node
                    return denial
                if self._lack_of_room(placed, devices, cluster.free) is None:
                    return None
            # Taking a large reservation out of the counts is slow, and resources do not need it.
            with (
                self._holds.seen_by(ABOVE_ALL) if devices or placed.demand.ports else nullcontext()
            ):
                denial = self._lack_of_room(placed, devices, self._unrequested)
            return denial or self._keep_out(placed, now)

    def _unrequested(self, resource: str) -> Vector:
        return self._cluster.nodes.allocatable[resource] - self._cluster.requested[resource]

    @contextmanager
    def _completed(self, pod: Pod) -> Iterator[Pod]:
        """Yields the pod with its claims' devices. If it is never stored, it leaves no record."""
        try:
            yield self._events.completed(pod)
        finally:
            counted = self._admitted.get(pod.uid) or self._pending.get(pod.uid)
            self._devices.completion.completed(pod.uid, counted)

    def _requester(self, pod: Pod, *, may_backfill: Backfill) -> Requester:
        if not self._holds:
            return ABOVE_ALL
        entitlement = self._holds.arbiter.of_held(pod, pod.priority)
        return Requester(entitlement, pod.group or pod.uid, may_backfill)

    def _passed_limit(self, pod: Pod) -> Denial | None:
        if pod.namespace in self.system_namespaces:
            return None
        message = limit_passed_by(pod, self._cluster)
        return Denial(Ground.QUEUE_LIMIT, message) if message else None

    def _lack_of_room(
        self, pod: Pod, devices: Allocated | None, free: Callable[[str], Vector]
    ) -> Denial | None:
        cluster, name = self._cluster, pod.node_name
        if devices and (denial := self._taken_device(devices)):
            return denial
        if (node := cluster.nodes.by_name.get(name)) is None:
            return None
        row = cluster.rows.by_name[name]
        asked, served = dict(pod.demand.requests), self._devices.offers.served
        for resource in checked_resources(node):
            # Where devices serve a resource, their allocation is what is checked.
            is_short = resource in asked and asked[resource] > free(resource)[row]
            if is_short and not served.get(resource, name):
                return Denial(Ground.OVERCOMMIT, f"node {name} has too little {resource} left")
        if any(each.nodes[row] for each in taken_host_ports(pod, cluster)):
            return Denial(Ground.OVERCOMMIT, f"a host port of the pod is taken on node {name}")
        return None

    def _taken_device(self, allocated: Allocated) -> Denial | None:
        if device := self._devices.overused(allocated):
            return Denial(Ground.DEVICE_TAKEN, f"device {'/'.join(device)} is given out")
        return None

    def _keep_out(self, pod: Pod, now: float) -> Denial | None:
        """A DaemonSet's pod has no other node, and the node may not work without it."""
        if pod.lifetime is Lifetime.DAEMON or pod.namespace in self.system_namespaces:
            return None
        since = self._kept_out_since.get(pod.uid, now)
        if pod.uid in self._pending:
            self._kept_out_since[pod.uid] = since
        if abs(now - since) >= KEPT_OUT_SECONDS:  # the clock may have stepped back
            return None
        where = f" on node {pod.node_name}" if pod.node_name else ""
        return Denial(Ground.HELD_ROOM, f"the room{where} is held for a pod that Berth will place")

    def _observe(self, uid: str, pod: Pod | None, now: float) -> None:
        self._events.observe(kinds.PODS, Key("", "", uid), pod, now)

    def _take_back(self, uid: str, now: float) -> None:
        del self._admitted[uid]
        self._observe(uid, None, now)
        if pod := self._pending.get(uid):
            self._observe(uid, pod, now)

    def _take_back_devices(self, key: ClaimKey) -> None:
        if self._devices.admitted(key):
            self._devices.admit(key, None)
            self._queue.on_cluster_event(RequeueOn.CLAIMS)


def _has_preempted(pod: Pod) -> bool:
    """From 1.35, kube-scheduler also nominates a pod that fits, while it writes its claims."""
    shown = pod.scheduled_condition
    return bool(pod.nominated_node and shown and shown.reason == Reason.UNSCHEDULABLE)


def _arriving(pod: Pod, node_name: str, now: float) -> Pod:
    return structs.replace(pod.on(node_name), arrived=timestamp_of(now))


def _with_claim(pod: Pod, key: ClaimKey, claim: Claim) -> Pod:
    """A pod's status names the claim for its extended resources only once that is allocated."""
    if not claim.is_extended:
        return pod
    return structs.replace(pod, resource_claims=(*pod.claims_in_spec, PodClaim(EXTENDED, key[1])))
