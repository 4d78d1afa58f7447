"""Plays a history's pods through the planner, and meters what becomes of them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import NamedTuple

from msgspec import structs

from berth.model import kinds
from berth.model.pod import Lifetime, Pod
from berth.model.quantity import PODS, seconds_of, timestamp_of
from berth.model.reasons import Reason
from berth.model.requests import Amounts
from berth.offline.engine.behaviour import Behaviour
from berth.offline.engine.engine import Engine
from berth.offline.history.index import History
from berth.offline.history.reading import is_from_a_server
from berth.offline.input.document import cause_of
from berth.offline.replay.assumptions import Assumption, Assumptions, Remark
from berth.offline.replay.belongings import Belongings, Ref
from berth.offline.replay.claims import Claims
from berth.offline.replay.gangs import Gangs
from berth.offline.replay.growing import Growth
from berth.offline.replay.jobs import Jobs, Run
from berth.offline.replay.meter import Gauge, Key, Meter
from berth.offline.replay.pods import pending_pod
from berth.offline.replay.scenario import Scenario
from berth.offline.replay.surroundings import Surroundings
from berth.offline.replay.tasks import MOMENT, Task, Tasks
from berth.planner.decisions import Fault
from berth.planner.diagnosis.diagnosis import GATED, UNTRIED, Diagnosis
from berth.planner.queue.scheduling_queue import REFRESH_SECONDS, REFRESH_TIMER
from berth.planner.scheduler import Scheduler

# Once nothing runs to an end any more, what has not started after so long never will. It is longer
# than any backoff, patience or default timeout.
_QUIET_SECONDS = 3600.0
_DELETING_SECONDS = 600.0
_MAX_WARNINGS = 20

Log = Callable[[float, str, Pod], None]
"""Takes the time, what has happened, and the pod."""


class Settings(NamedTuple):
    start: float
    scheduler_names: Sequence[str] = ("berth",)
    seed: int = 0


@dataclass(slots=True)
class _Stay:
    """One pod's time in the cluster."""

    run: Run | None
    since: float
    """When it was made, or else when it got its node."""
    amounts: Amounts | None = None
    """What it takes, once it has a node."""
    ends: float = math.inf
    is_lost: bool = False


class Player(Behaviour):
    def __init__(
        self, history: History, scenario: Scenario, settings: Settings, log: Log | None = None
    ) -> None:
        self._scenario, self._settings, self._log = scenario, settings, log
        self._tick: Callable[[], None] = lambda: None
        scheduler = Scheduler(settings.scheduler_names, Random(settings.seed))
        scheduler.expect_no_workloads()
        self._engine = engine = Engine(scheduler, settings.start, self)
        self._store, self._clock, self._cluster = engine.store, engine.clock, scheduler.cluster
        self.assumptions = Assumptions()
        self.warnings: list[str] = []
        self.tasks = Tasks(history, settings.start, self.assumptions)
        self.meter = Meter(engine.clock, self.tasks.end)
        self.queue_of: dict[str, str] = {}
        """The Queue that each namespace was in when it last had a new pod, or ""."""
        self.why_never: dict[str, tuple[int, str]] = {}
        """By reason, how many pods never started, and the message of one of them."""
        self._why_given_up: dict[str, Diagnosis] = {}
        self._stays: dict[str, _Stay] = {}
        self._runs: dict[Run, None] = {}
        self._jobs_running = self._late_members = 0
        self._unsorted: set[str] = set()
        self._nodes_changed = True
        self._last_change = settings.start
        self._store.pod_watchers.append(self._pod_changed)
        self._store.watchers.append(self._object_changed)
        self._surroundings = Surroundings(engine, history, scenario, self._warn)
        self._belongings = Belongings(engine, history, scenario)
        self._claims = Claims(self._belongings, self.assumptions)
        self._gangs = Gangs(engine, history, self._belongings, self.assumptions)
        self._jobs = Jobs(engine, self._gangs.parallelism, self._made)
        self.growth = Growth(engine, scenario.pools)

    def play(self, tick: Callable[[], None]) -> None:
        """`tick` is called for each pod that arrives."""
        self._tick, tasks = tick, iter(self.tasks)
        self._arrive(next(tasks, None), tasks)
        self._clock.at(self.tasks.end + MOMENT, self._history_ends)
        for decision in self._engine.play():
            if isinstance(decision, Fault):
                self._fault(decision)
            elif decision is None and not self.growth.grow() and self._is_over_at_rest():
                break
        for run in [*self._runs]:
            self._close(run)
        for uid, stay in self._stays.items():
            # What has no end counts to the history's, so that a change does not alter its hours.
            self._charge(self._store.pods[uid].namespace, stay, self.tasks.end)
        self.meter.close()

    # What the engine asks

    def succeeds_at(self, pod: Pod) -> float:
        return math.inf if pod.deletion_due else self._stays[pod.uid].ends

    def stops_at(self, pod: Pod) -> float:
        run, due, now = self._stays[pod.uid].run, seconds_of(pod.deletion_due), self._clock.now
        if run and run.is_over and run.task.gone < math.inf:
            return max(run.task.gone, now)
        if run and run.task.stop_seconds < math.inf:
            return max(min(due, now + run.task.stop_seconds), now)
        return due

    # Arrivals

    def _arrive(self, task: Task | None, rest: Iterator[Task]) -> None:
        while task and task.life.arrived <= self._clock.now:
            self._submit(task)
            task = next(rest, None)
        if task:
            self._clock.at(task.life.arrived, partial(self._arrive, task, rest))

    def _call_late_members(self, first: Task, delay: float) -> None:
        """They come as long after the first pod's start as they did in the history."""

        def arrive(task: Task) -> None:
            self._late_members -= 1
            self._submit(task)

        for task in self.tasks.following(first):
            self._late_members += 1
            self._clock.at(task.life.arrived + delay, partial(arrive, task))

    def _submit(self, task: Task) -> None:
        self._tick()
        if task.was_running:
            self._call_late_members(task, 0)
        life, node, refs = task.life, task.document.body["spec"].get("nodeName", ""), list[Ref]()
        has_node, is_daemon = ("", node) in self._store.objects[kinds.NODES], _is_daemon(task)
        if task.is_over or (is_daemon and not has_node):
            return
        try:
            pod = pending_pod(task, self._scenario, self._gangs, self._claims, refs)
        except Exception as error:
            if not is_from_a_server(task.document):
                raise task.document.error(cause_of(error)) from error
            self.assumptions.add(Assumption.UNREADABLE, f"{task} ({cause_of(error)})")
            self._belongings.release(refs)
            return
        self._surroundings.add_namespace(pod.namespace)
        if pod.scheduler_name not in self._settings.scheduler_names and not is_daemon:
            self.assumptions.add(Remark.OTHER_SCHEDULER, str(task))
            pod = structs.replace(pod, scheduler_name=self._settings.scheduler_names[0])
        was_running, placed = task.was_running, None
        run = Run(task, pod, refs)
        # The planner must choose the devices of claims, so such a pod is placed anew.
        if is_daemon or (was_running and has_node and not pod.resource_claims):
            since = timestamp_of(min(life.started, self._clock.now))
            placed = structs.replace(pod, node_name=node, arrived=since, started=since)
        if was_running and not is_daemon:
            self.assumptions.add(Remark.RUNNING_AT_START, str(task))
        self._runs[run] = None
        self._jobs.add(run, placed)
        self._clock.at(task.leaves, partial(self._end, run))
        if task.gives_up <= self.tasks.end:
            self._clock.at(task.gives_up, partial(self._give_up, run))

    def _made(self, run: Run, pod: Pod) -> None:
        self._stays[pod.uid] = _Stay(run, self._clock.now)

    # A pod's stay

    def _pod_changed(self, uid: str, old: Pod | None, new: Pod | None) -> None:
        self._last_change = self._clock.now
        if old is None and new:
            self._stays.setdefault(uid, _Stay(None, self._clock.now))
            self._unsorted.add(new.namespace)
            if not new.node_name:
                self.meter.add(Key(Gauge.WAITING, new.namespace), +1)
        if (stay := self._stays.get(uid)) is None or (pod := new or old) is None:
            return
        if old and not old.node_name and (new is None or new.node_name):
            self.meter.add(Key(Gauge.WAITING, pod.namespace), -1)
        if pod.node_name and stay.amounts is None:
            self._start(pod, stay)
        run = stay.run
        if run and run.uid == uid and (new is None or new.terminating):
            self._lose(run, pod, stay)
        if new is None or new.finished:
            self._leave(pod, stay)

    def _count_wait(self, run: Run, stay: _Stay) -> None:
        is_from_before = run.pods_made == 1 and stay.since == self._settings.start
        if not (is_from_before and run.task.was_running):
            since = run.task.life.arrived if is_from_before else stay.since
            self.meter.accounts[run.model.namespace].waits.append(self._clock.now - since)

    def _start(self, pod: Pod, stay: _Stay) -> None:
        now, demand = self._clock.now, self._cluster.pods.get(pod.uid, pod).demand
        run = stay.run if stay.run and not _is_daemon(stay.run.task) else None
        if run:
            self._count_wait(run, stay)
        stay.since = now
        stay.amounts = tuple(each for each in demand.charged if each[0] != PODS)
        for resource, amount in stay.amounts:
            self.meter.add(Key(Gauge.USED, pod.namespace, resource), amount)
        if run is None:
            return
        task, is_resumed = run.task, run.task.was_running and not run.has_started
        stay.ends = max((task.life.started if is_resumed else now) + task.length, task.runs_until)
        self._jobs_running += stay.ends < math.inf
        if not run.has_started and not task.was_running:
            self._call_late_members(task, now - task.life.started)
        run.has_started = True
        self._unsorted.add(pod.namespace)
        self._tell("Started", pod)

    def _lose(self, run: Run, pod: Pod, stay: _Stay) -> None:
        run.uid, stay.is_lost = "", run.task.length < math.inf
        node = self._store.objects[kinds.NODES].get(("", pod.node_name))
        if node and node.ready and not _is_daemon(run.task):
            self.meter.accounts[pod.namespace].evictions += 1
            if run.task.stop_seconds == math.inf and pod.grace:
                self.assumptions.add(Remark.WHOLE_GRACE, str(pod))
            self._tell("Evicted", pod)
        if not run.task.returns or _is_daemon(run.task) or self._clock.now >= run.task.gives_up:
            self._close(run)
        elif not pod.is_stateful:
            self._jobs.lost(run)

    def _leave(self, pod: Pod, stay: _Stay) -> None:
        del self._stays[pod.uid]
        for resource, amount in stay.amounts or ():
            self.meter.add(Key(Gauge.USED, pod.namespace, resource), -amount)
        self._jobs_running -= stay.ends < math.inf
        self._charge(pod.namespace, stay, self._clock.now)
        if pod.finished:
            self._clock.after(0, partial(self._store.remove_pod, pod.uid))
        if (run := stay.run) is None or run.is_over:
            return
        if run.uid == pod.uid:
            self._tell("Finished", pod)
            self._close(run, has_succeeded=True)
        elif pod.is_stateful:  # Its replacement has its name, and so has waited for it to go.
            self._jobs.lost(run)

    def _charge(self, namespace: str, stay: _Stay, until: float) -> None:
        if until > stay.since and stay.amounts:
            account = self.meter.accounts[namespace]
            for resource, amount in stay.amounts:
                account.seconds[resource] += amount * (until - stay.since)
                account.lost[resource] += amount * (until - stay.since) * stay.is_lost

    # A task's end

    def _history_ends(self) -> None:
        for run in [each for each in self._runs if each.task.gives_up <= self._clock.now]:
            self._give_up(run)

    def _give_up(self, run: Run) -> None:
        pod = self._store.pods.get(run.uid)
        if not (pod and pod.node_name):
            self._end(run)

    def _end(self, run: Run) -> None:
        if not run.is_over:
            uid = run.uid
            self._close(run)
            self._store.delete_pod(uid)

    def _close(self, run: Run, *, has_succeeded: bool = False) -> None:
        uid, run.uid, run.is_over = run.uid, "", True
        del self._runs[run]
        self._jobs.ended(run, has_succeeded=has_succeeded)
        self._clock.after(0, partial(self._belongings.release, run.refs))
        if _is_daemon(run.task):
            return
        account = self.meter.accounts[run.model.namespace]
        account.started += run.has_started
        account.never_started += not run.has_started
        if not run.has_started:
            self._note_why_never(run, uid)

    def _note_why_never(self, run: Run, uid: str) -> None:
        entry = self._engine.scheduler.view.entry_of.get(uid)
        why = GATED if run.model.gated else (entry and entry.diagnosis) or UNTRIED
        # Members are deleted one by one, and the rest then lack them. That is not why they waited.
        gang = run.task.life.group or run.task.life.owner
        if why.reason is Reason.NOT_ENOUGH_MEMBERS:
            why = self._why_given_up.get(gang, why)
        elif entry and entry.is_gang and gang not in self._why_given_up:
            self._why_given_up[gang] = why
            self._clock.after(_DELETING_SECONDS, partial(self._why_given_up.__delitem__, gang))
        count, example = self.why_never.get(why.reason, (0, ""))
        self.why_never[why.reason] = count + 1, example or f"{run.task}: {why.full_message}"
        self._tell("NeverStarted", run.model)

    def _fault(self, fault: Fault) -> None:
        stay = self._stays.get(fault.pod.uid) if fault.pod else None
        if stay and stay.run:
            self.assumptions.add(Assumption.FAULT, f"{stay.run.task} ({cause_of(fault.error)})")
            self._clock.after(0, partial(self._end, stay.run))
        else:
            self._warn(f"The planner met an error in {fault.subject}: {cause_of(fault.error)}")

    # Between events

    def _object_changed(self, kind: kinds.Kind, *_: object) -> None:
        self._nodes_changed |= kind in (kinds.NODES, kinds.RESOURCE_SLICES, kinds.DEVICE_CLASSES)

    def _is_over_at_rest(self) -> bool:
        """Takes the readings that need the planner to have caught up."""
        self.queue_of |= {space: self._cluster.quotas.name_of(space) for space in self._unsorted}
        self._unsorted.clear()
        if self._nodes_changed:
            self._nodes_changed = False
            self._measure_nodes()
        now, end = self._clock.now, self.tasks.end
        if now >= self._last_change + REFRESH_SECONDS:
            # It only keeps messages fresh, and would try each waiter 2,000 times in a quiet week.
            self._cluster.timers.cancel(REFRESH_TIMER)
        if now <= end or self._jobs_running or self._late_members:
            return False
        return now > self.meter.end + _QUIET_SECONDS or not any(map(_is_job, self._runs))

    def _measure_nodes(self) -> None:
        known = [key.resource for key in self.meter.levels if key.gauge is Gauge.CAPACITY]
        allocatable = self._cluster.nodes.allocatable.amounts
        for resource in {*known, *allocatable}:
            total = sum(allocatable.get(resource, {}).values())
            self.meter.set(Key(Gauge.CAPACITY, "", resource), total)
        for pool, size in self.growth.measured().items():
            self.meter.set(Key(Gauge.NODES_ADDED, pool), size)

    def _tell(self, what: str, pod: Pod) -> None:
        if self._log:
            self._log(self._clock.now, what, pod)

    def _warn(self, text: str) -> None:
        if text not in self.warnings and len(self.warnings) < _MAX_WARNINGS:
            self.warnings.append(text)


def _is_daemon(task: Task) -> bool:
    return task.life.lifetime >= Lifetime.DAEMON


def _is_job(run: Run) -> bool:
    return run.task.length < math.inf
