"""Removes a plan's victims as the eviction gate does, and resumes the jobs that it suspends."""

from functools import partial

from berth.model.gangs.suspension import JobRef, Suspended
from berth.model.kinds import BY_GROUP_AND_NAME, Kind
from berth.offline.engine.behaviour import Behaviour, Write
from berth.offline.engine.budgets import Budgets
from berth.offline.engine.clock import Clock
from berth.offline.engine.controllers import Controllers
from berth.offline.engine.store import Name, Store
from berth.planner.decisions import Evict, Rebalance, plan_of
from berth.planner.results import Evicted, EvictionRefused
from berth.planner.scheduler import Scheduler
from berth.planner.view import View

_BY_BERTH = Suspended(by_berth=True, by_others=False, resource_version="")
_POLL_SECONDS = 5


class Evictor:
    def __init__(
        self,
        store: Store,
        clock: Clock,
        behaviour: Behaviour,
        budgets: Budgets,
        controllers: Controllers,
    ) -> None:
        self._store, self._clock, self._behaviour = store, clock, behaviour
        self._budgets, self._controllers = budgets, controllers

    def evict(self, decision: Evict | Rebalance, view: View) -> Evicted | EvictionRefused:
        plan, pods = plan_of(decision), self._store.pods
        staying = {each.pod.uid for each in plan.evictions}
        there = [(pods[each.pod.uid], each) for each in plan.evictions if each.pod.uid in pods]
        protected = self._budgets.forbid([pod for pod, each in there if each.keeps_budgets])
        refused = (pod for pod, _ in there if self._behaviour.refuses(Write.EVICTION, pod))
        if victim := protected or next(refused, None):
            return EvictionRefused(decision, staying, victim, "429 Too Many Requests")
        job_of = {pod.uid: job for job, own in plan.suspensions for pod in own}
        for victim_set in plan.victim_sets:
            if not view.still_wants(decision, victim_set[0].pod):
                break
            for each in victim_set:
                staying.remove(uid := each.pod.uid)
                if job := job_of.get(uid):
                    self._suspend(*_place_of(job.job_ref))
                if uid in view.evicting or each.grace is not None:
                    self._store.delete_pod(uid, each.grace)
        return Evicted(decision, staying)

    def resume_jobs(self, scheduler: Scheduler) -> None:
        for job, _ in scheduler.take_resumes(self._clock.now):
            kind, name = _place_of(job)
            if stored := self._store.objects[kind].get(name):
                self._store.patch(kind, name, suspended=None, makes_pods=stored.can_be_suspended)

    def _suspend(self, kind: Kind, name: Name) -> None:
        job = self._store.objects[kind].get(name)
        if job and job.can_be_suspended and not job.suspended:
            self._store.patch(kind, name, suspended=_BY_BERTH, makes_pods=False)
            if controller := self._controllers.by_owner.get(job.uid):
                controller.sync()
            self._poll(kind, name)

    def _poll(self, kind: Kind, name: Name) -> None:
        """Keeps time moving in short steps, since the planner does not say when a resume is due."""
        if (job := self._store.objects[kind].get(name)) and job.suspended:
            self._clock.after(_POLL_SECONDS, partial(self._poll, kind, name))


def _place_of(job: JobRef) -> tuple[Kind, Name]:
    group = job.api_version.rpartition("/")[0]
    return BY_GROUP_AND_NAME[group, job.kind], (job.namespace, job.name)
