"""Events about pods, PodGroups and workloads, as `kubectl describe` shows them."""

import socket
import time
from functools import partial
from typing import NamedTuple

from berth.kube import jobs, timestamps
from berth.kube.client import Api, Json
from berth.kube.workqueue.write_queue import WriteQueue
from berth.model.gangs.pod_group import Group
from berth.model.gangs.suspension import JobRef
from berth.model.kinds import EVENTS, POD_GROUPS_BY_API_GROUP, PODS, Key, Kind
from berth.model.pod import Pod
from berth.model.wire import OwnerReference
from berth.text import printable

# The API server's limits.
_MAX_NOTE_BYTES = 1024
_MAX_INSTANCE_CHARACTERS = 128
_MAX_NAME_PREFIX_CHARACTERS = 230


class EventType(NamedTuple):
    type: str
    reason: str
    action: str


SCHEDULED = EventType("Normal", "Scheduled", "Binding")
FAILED_SCHEDULING = EventType("Warning", "FailedScheduling", "Scheduling")
RESIZE_WAITING = EventType("Warning", "ResizeWaiting", "Resizing")
PREEMPTED = EventType("Normal", "Preempted", "Preempting")
RECLAIM_PENDING = EventType("Warning", "ReclaimPending", "Preempting")
RELEASED = EventType("Warning", "GangReleased", "Releasing")
MOVED = EventType("Normal", "Moved", "Rebalancing")
EVICTION_REFUSED = EventType("Warning", "EvictionRefused", "Evicting")
NOT_SUSPENDED = EventType("Warning", "NotSuspended", "Suspending")
STARTED = EventType("Normal", "Started", "Binding")
RESERVED = EventType("Normal", "Reserved", "Reserving")
RESERVATION_LAPSED = EventType("Warning", "ReservationLapsed", "Reserving")


class Events:
    """A recorder that posts Events through a write queue."""

    def __init__(self, api: Api, writes: WriteQueue) -> None:
        self._api = api
        self._writes = writes
        self._instance = f"berth-{socket.gethostname()}"[:_MAX_INSTANCE_CHARACTERS]

    def record(self, pod: Pod, kind: EventType, note: str, *, by: str = "") -> None:
        """Queues an Event. `by` is the scheduler name that reports it, if not the pod's own."""
        key = Key(pod.namespace, pod.name, pod.uid)
        self._put(PODS, key, kind, note, by or pod.scheduler_name)

    def record_on_group(self, group: Group, kind: EventType, note: str, *, by: str) -> None:
        key = Key(group.ref.namespace, group.ref.name, group.uid)
        self._put(POD_GROUPS_BY_API_GROUP[group.ref.api_group], key, kind, note, by)

    def record_on_job(self, job: JobRef, kind: EventType, note: str, *, by: str) -> None:
        self._put(jobs.kind_of(job), Key(job.namespace, job.name, job.uid), kind, note, by)

    def record_on_owner(self, pod: Pod, owner: OwnerReference, kind: EventType, note: str) -> None:
        """Queues an Event on a pod's workload. It is named after the pod, whose name is valid."""
        key = Key(pod.namespace, pod.name, pod.uid)
        regarding = {"apiVersion": owner.api_version, "kind": owner.kind}
        regarding |= Key(pod.namespace, owner.name, owner.uid)._asdict()
        post = partial(self._post, time.time_ns(), regarding, key, kind, note, pod.scheduler_name)
        self._writes.put((pod.uid, owner.uid, kind), post, key)

    def _put(self, of: Kind, key: Key, kind: EventType, note: str, by: str) -> None:
        regarding = {"apiVersion": of.api_version, "kind": of.name, **key._asdict()}
        post = partial(self._post, time.time_ns(), regarding, key, kind, note, by)
        self._writes.put((key.uid, kind), post, key)

    async def _post(
        self, at_ns: int, regarding: Json, key: Key, kind: EventType, note: str, by: str
    ) -> None:
        # Named by when it was recorded, so that a repeated request cannot make a second event.
        name = f"{key.name[:_MAX_NAME_PREFIX_CHARACTERS].rstrip('.-')}.{at_ns:x}"
        event = {
            "metadata": {"name": name},
            "eventTime": timestamps.in_microseconds(at_ns / 1e9),
            "reportingController": by,
            "reportingInstance": self._instance,
            "regarding": regarding,
            "note": printable(note).encode()[:_MAX_NOTE_BYTES].decode(errors="ignore"),
            **kind._asdict(),
        }
        await self._api.send("POST", EVENTS.path(key.namespace), event)
