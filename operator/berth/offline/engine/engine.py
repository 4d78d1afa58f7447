"""Connects a planner to a simulated cluster, and lets time pass."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

from berth.model import kinds
from berth.model.gangs.pod_group import StoredGroup
from berth.model.gangs.workload import Workload
from berth.model.kinds import Key, Kind
from berth.model.pod import Pod
from berth.model.quantity import timestamp_of
from berth.offline.engine.behaviour import Behaviour
from berth.offline.engine.budgets import Budgets
from berth.offline.engine.claims import Claims
from berth.offline.engine.clock import Clock
from berth.offline.engine.controllers import Controllers
from berth.offline.engine.evictor import Evictor
from berth.offline.engine.executor import Executor
from berth.offline.engine.kubelets import Kubelets
from berth.offline.engine.store import Name, Store
from berth.planner.decisions import Bind, Decision
from berth.planner.holds import STUCK_SECONDS
from berth.planner.scheduler import Scheduler

# A planner that is due and has nothing to decide is asked again after this long.
_MIN_SLEEP_SECONDS = 0.01


class Engine:
    """Callers change the cluster through its parts, at once or at a time on its clock."""

    def __init__(self, scheduler: Scheduler, now: float, behaviour: Behaviour) -> None:
        self.scheduler = scheduler
        self.clock = clock = Clock(now)
        self.store = store = Store(clock)
        store.watchers.append(self._changed)
        store.pod_watchers.append(self._pod_changed)
        self.kubelets = Kubelets(store, clock, behaviour)
        self.controllers = Controllers(store, clock, behaviour.latency)
        self.budgets = Budgets(store)
        self._evictor = Evictor(store, clock, behaviour, self.budgets, self.controllers)
        self.executor = Executor(store, clock, behaviour, Claims(store, clock), self._evictor)
        self.executor.serve(scheduler)

    def play(
        self, until: float = math.inf, *, wakes_planner: bool = True
    ) -> Iterator[Decision | None]:
        """Yields each decision before it is carried out, and None each time before time passes.

        It ends at `until`, or without that once nothing is left to happen. Unless `wakes_planner`
        is set, the planner's timers run only when something happens in the cluster.
        """
        clock = self.clock
        while True:
            if not self.scheduler.is_mid_decision:
                clock.run_due()
            if decision := self.scheduler.decide(clock.now):
                yield decision
                self.executor.submit(decision)
                continue
            self._evictor.resume_jobs(self.scheduler)
            self.executor.store_statuses()
            if self.executor.make_groups() or clock.next_due <= clock.now:
                continue
            yield None
            wakes = self.scheduler.next_due() if wakes_planner else math.inf
            due = min(clock.next_due, max(wakes, clock.now + _MIN_SLEEP_SECONDS))
            if due > until or due == math.inf:
                clock.now = until if until < math.inf else clock.now
                return
            clock.now = max(due, clock.now)

    def adopt_pods(self) -> None:
        """Takes up the pods that the planner already has, and carries out what it has decided."""
        view, pods = self.scheduler.view, self.store.pods
        stuck_before = timestamp_of(self.clock.now - STUCK_SECONDS)
        pods.update({**view.placed, **view.pending})
        for uid, pod in view.placed.items():
            if uid not in view.assumed and not "" < pod.deletion_due <= stuck_before:
                self.kubelets.expect_end(pod)
        for uid in sorted(view.assumed):
            self.executor.submit(Bind(pods[uid], view.placed[uid].node_name))
        for uid in sorted(view.evicting):
            self.clock.after(0, partial(self.store.delete_pod, uid))

    def restart(self, scheduler: Scheduler) -> None:
        """Replaces the planner with a new one, which learns only what is stored."""
        self.scheduler = scheduler
        self.executor.serve(scheduler)
        self.list_for(scheduler)

    def list_for(self, scheduler: Scheduler) -> None:
        """Tells a new planner all that is stored, in the order of a takeover."""
        now, objects, pods = self.clock.now, self.store.objects, self.store.pods.values()
        for is_late in (False, True):
            for kind in kinds.OBSERVED:
                if (kind.source is kinds.Source.HANDLER) == is_late:
                    for name, value in objects[kind].items():
                        scheduler.observe(kind, _key(name, value), value, now)
            for pod in (each for each in pods if (not each.node_name) == is_late):
                scheduler.observe(kinds.PODS, Key(pod.namespace, pod.name, pod.uid), pod, now)
        for policy, status in self.executor.recorded_moves.items():
            if ("", policy) in objects[kinds.POLICIES]:
                scheduler.observe_recorded_moves(policy, status)

    def _changed(self, kind: Kind, name: Name, old: Any, new: Any) -> None:
        if kind in kinds.OBSERVED:
            self.scheduler.observe(kind, _key(name, new or old), new, self.clock.now)

    def _pod_changed(self, uid: str, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        assert pod is not None
        self.scheduler.observe(kinds.PODS, Key(pod.namespace, pod.name, uid), new, self.clock.now)


def _key(name: Name, value: Any) -> Key:
    if isinstance(value, StoredGroup):
        return Key(*name, value.group.uid)
    return Key(*name, value.uid if isinstance(value, Workload) else "")
