"""How long borrowers can put a reclaim off, by budgets, grace periods or their youth."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from berth.cluster.timers import Timers
from berth.model.pod import Pod
from berth.model.quantity import seconds_of
from berth.planner.decisions import ReclaimNotice

PATIENCE_SECONDS = 600
USUAL_GRACE_SECONDS = 30
"""Kubernetes' default, which every victim gets if it asks for as much."""
LONG_GRACE_SECONDS = 60
"""A victim that asks for more is taken only if there is no quicker one."""
# A waiter is tried every 5 minutes at least, so one that is still put off keeps its clock.
_MEMORY_SECONDS = 2 * PATIENCE_SECONDS
# The API server's clock sets a pod's deletionTimestamp, and may be ahead of ours.
_SKEW_SECONDS = 60


def workload_key(pod: Pod) -> Hashable:
    """Is the same for a pod, its replicas and their replacements."""
    return pod.group or (pod.namespace, pod.owner_uid, pod.demand.requests)


class PatienceClock(NamedTuple):
    """The patience of one waiter, as of one attempt."""

    since: float
    """When its reclaim was first put off, or else now."""
    now: float

    @property
    def deadline(self) -> float:
        return self.since + PATIENCE_SECONDS

    @property
    def is_patient(self) -> bool:
        return self.now < self.deadline

    def lingers(self, pod: Pod) -> bool:
        """Whether the pod is terminating, and will still be there once the patience has ended."""
        ends_by = max(self.deadline, self.now) + _SKEW_SECONDS
        return bool(pod.deletion_due) and seconds_of(pod.deletion_due) > ends_by


@dataclass(slots=True)
class _PutOff:
    since: float
    warned: set[str] = field(default_factory=set)


class Patience:
    """The clocks of the workloads whose reclaim has been put off."""

    def __init__(self, timers: Timers, wake: Callable[[], None]) -> None:
        """`wake` has the waiters tried again that some protection holds up."""
        self._timers = timers
        self._wake = wake
        self._put_off: dict[Hashable, _PutOff] = {}

    def since(self, waiter: Pod) -> float | None:
        record = self._put_off.get(workload_key(waiter))
        return max(record.since, seconds_of(waiter.created)) if record else None

    def clock(self, waiter: Pod, now: float) -> PatienceClock:
        since, written = self.since(waiter), waiter.scheduled_condition
        if since is None and written and written.last_probe_time:
            since = seconds_of(written.last_probe_time)
        return PatienceClock(now if since is None else min(since, now), now)

    def put_off(self, waiter: Pod, now: float, by: Iterable[Pod] = ()) -> list[ReclaimNotice]:
        """Starts the waiter's clock, or keeps it running. Returns the notices that are new."""
        key, clock = workload_key(waiter), self.clock(waiter, now)
        record = self._put_off.setdefault(key, _PutOff(clock.since))
        self._timers.set(("put off", key), now + _MEMORY_SECONDS, partial(self._put_off.pop, key))
        if not clock.is_patient:
            return []
        self._timers.set_earliest(("patience", key), clock.deadline, self._wake)
        new = [pod for pod in by if pod.uid not in record.warned]
        record.warned.update(pod.uid for pod in new)
        return [ReclaimNotice(pod, clock.deadline) for pod in new]
