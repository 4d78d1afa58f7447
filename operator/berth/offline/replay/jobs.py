"""Makes each task's pods when its controller would: at first, and again after an eviction."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from msgspec import structs

from berth.model import kinds
from berth.model.gangs.workload import Workload
from berth.model.kinds import Kind
from berth.model.pod import Pod
from berth.model.quantity import timestamp_of
from berth.offline.engine.controllers import backoff_seconds
from berth.offline.engine.engine import Engine
from berth.offline.input.inventory import Name
from berth.offline.replay.belongings import Ref
from berth.offline.replay.tasks import Task

_FRAMEWORKS = frozenset(kinds.FRAMEWORKS.values())


@dataclass(eq=False, slots=True)
class Run:
    """A task that has arrived and is not over."""

    task: Task
    model: Pod
    refs: list[Ref]
    uid: str = ""
    """Its pod, while it has one that is not leaving."""
    pods_made: int = 0
    has_started: bool = False
    is_over: bool = False

    @property
    def frameworks(self) -> list[Ref]:
        """The workloads above its controller, any of which can be suspended."""
        return [each for each in self.refs if each[0] in _FRAMEWORKS]


@dataclass(eq=False, slots=True)
class _Job:
    name: Name
    parallelism: int
    active: dict[Run, None] = field(default_factory=dict)
    next_up: deque[Run] = field(default_factory=deque)
    failures: int = 0
    backs_off_until: float = -math.inf


class Jobs:
    """A Job keeps to its parallelism, backs off and can be suspended, but never fails for good."""

    def __init__(
        self, engine: Engine, parallelism: dict[Name, int], on_made: Callable[[Run, Pod], None]
    ) -> None:
        self._store, self._clock = engine.store, engine.clock
        self._start = engine.clock.now
        self._parallelism, self._on_made = parallelism, on_made
        self._jobs: dict[Name, _Job] = {}
        self._below: dict[Ref, dict[Run, bool]] = {}
        """The runs of each framework's workload, and whether each waits for it to be resumed."""
        self._store.watchers.append(self._changed)

    def add(self, run: Run, placed: Pod | None = None) -> None:
        """`placed` is its pod, if that is on a node already."""
        for ref in run.frameworks:
            self._below.setdefault(ref, {})[run] = False
        job = self._job_of(run)
        if job and not placed:
            job.next_up.append(run)
            self._sync(job)
            return
        if job:
            job.active[run] = None
        self._make(run, placed)

    def lost(self, run: Run) -> None:
        """Takes word that its pod has been evicted, and is to be replaced."""
        if (job := self._job_of(run)) is None:
            self._clock.after(0, partial(self._make, run))
            return
        job.active.pop(run, None)
        job.next_up.appendleft(run)
        stored: Workload = self._store.objects[kinds.JOBS][job.name]
        if stored.makes_pods and not self._suspended_above(run):
            job.backs_off_until = self._clock.now + backoff_seconds(job.failures)
            job.failures += 1
            self._clock.at(job.backs_off_until, partial(self._sync, job))
            left = max(stored.retries_left - 1, 0)
            self._store.patch(kinds.JOBS, job.name, retries_left=left)
        else:
            self._clock.after(0, partial(self._sync, job))

    def ended(self, run: Run, *, has_succeeded: bool) -> None:
        for ref in run.frameworks:
            del self._below[ref][run]
        if job := self._job_of(run):
            job.active.pop(run, None)
            if has_succeeded:
                succeeded = self._store.objects[kinds.JOBS][job.name].succeeded + 1
                self._store.patch(kinds.JOBS, job.name, succeeded=succeeded)
            self._clock.after(0, partial(self._sync, job))

    def _job_of(self, run: Run) -> _Job | None:
        name = next((name for kind, name in run.refs if kind is kinds.JOBS), None)
        if name and name not in self._jobs:
            self._jobs[name] = _Job(name, self._parallelism[name])
        return self._jobs[name] if name else None

    def _changed(self, kind: Kind, name: Name, old: Any, new: Any) -> None:
        if kind is kinds.JOBS and (job := self._jobs.get(name)):
            if new is None:
                del self._jobs[name]
            elif old.makes_pods != new.makes_pods:
                self._sync(job)
        elif kind in _FRAMEWORKS and new is None:
            self._below.pop((kind, name), None)
        elif (runs := self._below.get((kind, name))) and old.makes_pods != new.makes_pods:
            for run, is_held in [*runs.items()]:
                if not new.makes_pods:
                    self._store.delete_pod(run.uid)
                elif is_held:
                    runs[run] = False
                    self._make(run)

    def _suspended_above(self, run: Run) -> Ref | None:
        objects = self._store.objects
        return next((r for r in run.frameworks if not objects[r[0]][r[1]].makes_pods), None)

    def _sync(self, job: _Job) -> None:
        if self._jobs.get(job.name) is not job:
            return
        if not self._store.objects[kinds.JOBS][job.name].makes_pods:
            for run in reversed([*job.active]):
                self._store.delete_pod(run.uid)
            return
        may_make = self._clock.now >= job.backs_off_until
        while may_make and job.next_up and len(job.active) < job.parallelism:
            if not (run := job.next_up.popleft()).is_over:
                job.active[run] = None
                self._make(run)

    def _make(self, run: Run, placed: Pod | None = None) -> None:
        if run.is_over:
            return
        if not placed and (ref := self._suspended_above(run)):
            self._below[ref][run] = True
            return
        pod, recorded = placed or run.model, max(run.task.life.arrived, self._start)
        if run.pods_made or self._clock.now != recorded:
            uid, now = f"{pod.uid}+{run.pods_made}", timestamp_of(self._clock.now)
            pod = structs.replace(pod, uid=uid, created=now)
        run.uid, run.pods_made = pod.uid, run.pods_made + 1
        self._on_made(run, pod)
        self._store.put_pod(pod)
