"""Carries one planner's decisions out on the store, and tells it what the runtime would."""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec import structs

from berth.cluster.extender_results import ExtenderResult
from berth.model.gangs.pod_group import Group, StoredGroup
from berth.model.kinds import POD_GROUPS, POD_GROUPS_BY_API_GROUP
from berth.model.pod import Pod
from berth.model.quantity import timestamp_of
from berth.model.schemas.rebalance import RebalanceStatus
from berth.offline.engine.behaviour import Behaviour, Write
from berth.offline.engine.claims import Claims
from berth.offline.engine.clock import Clock
from berth.offline.engine.evictor import Evictor
from berth.offline.engine.store import Store
from berth.planner import results
from berth.planner.decisions import (
    Bind,
    BindMembers,
    CallExtenders,
    Decision,
    Evict,
    Preempt,
    Rebalance,
    Release,
    Wait,
    plan_of,
)
from berth.planner.gangs.made_groups import imagined
from berth.planner.gangs.status import GangReport
from berth.planner.scheduler import Scheduler


class Executor:
    """The writes of one decision land together, and in the order of the decisions."""

    def __init__(
        self, store: Store, clock: Clock, behaviour: Behaviour, claims: Claims, evictor: Evictor
    ) -> None:
        self._store, self._clock, self._behaviour = store, clock, behaviour
        self._claims, self._evictor = claims, evictor
        self._scheduler: Scheduler
        self._nominees: dict[str, None] = {}
        """The UIDs of the pods whose stored status has a nomination."""
        self.recorded_moves: dict[str, RebalanceStatus] = {}
        """The stored status of each policy."""
        self.under_way: list[Decision] = []
        """The decisions whose writes have yet to land."""

    def serve(self, scheduler: Scheduler) -> None:
        """Turns to a new planner. The writes that the last one had under way are lost."""
        self._scheduler, self.under_way = scheduler, []

    def submit(self, decision: Decision) -> None:
        match decision:
            case Bind():
                write = self._binding([decision], None)
            case BindMembers(group, binds):
                write = self._binding(binds, group)
            case Wait() if decision.releases:
                write = partial(self._claims.clear, decision.releases)
            case Preempt(wait, plan):
                self.submit(wait)
                write = partial(self._evict, plan)
            case Release(plan):
                write = partial(self._evict, plan)
            case Rebalance():
                write = partial(self._evict, decision)
            case CallExtenders(pods):
                write = partial(self._ask_extenders, pods)
            case _:
                return
        self.under_way.append(decision)
        self._clock.after(self._behaviour.latency, partial(self._land, self._scheduler, write))

    def make_groups(self) -> bool:
        """Writes the PodGroups of workloads. Returns whether any was missing or outdated."""
        store, writes = self._store, self._scheduler.take_group_writes()
        for write in writes:
            group, name = imagined(write), (write.workload.namespace, write.workload.ref.name)
            if write.is_deletion:
                store.put(POD_GROUPS, name, None)
                continue
            group = structs.replace(group, generation=group.generation + 1)
            group = structs.replace(group, created=group.created or self._clock.now)
            old = store.objects[POD_GROUPS].get(name) or StoredGroup(group)
            store.put(POD_GROUPS, name, old._replace(group=group))
        return bool(writes)

    def store_statuses(self) -> None:
        """Stores all that a restart reads back."""
        scheduler, store = self._scheduler, self._store
        for report in scheduler.take_gang_reports():
            ref = report.group.ref
            if not ref.is_foreign and self._is_current(report.group):
                store.put(POD_GROUPS, (ref.namespace, ref.name), _stored(report))
        self.recorded_moves |= {k: v.status for k, v in scheduler.take_policy_reports().items()}
        for uid in list(self._nominees):
            self._store_nomination(uid)

    def _land(self, decided_by: Scheduler, write: Callable[[], None]) -> None:
        if decided_by is self._scheduler:
            del self.under_way[0]
            write()

    def _report(self, result: results.Result) -> None:
        self._scheduler.report(result, self._clock.now)

    def _is_current(self, group: Group) -> bool:
        kind, name = POD_GROUPS_BY_API_GROUP[group.ref.api_group], group.ref.name
        stored = self._store.objects[kind].get((group.ref.namespace, name))
        # A planner that imagines its groups has some that were never stored.
        return group.stands_for(stored.group) if stored else not group.generation

    def _binding(self, binds: Sequence[Bind], group: Group | None) -> Callable[[], None]:
        view = self._scheduler.view
        assumed = [view.placed[bind.pod.uid] for bind in binds]
        prebinds = [view.prebind(pod) if pod.claims else [] for pod in assumed]

        def bind() -> None:
            if group and not self._is_current(group):
                self._report(results.BindCancelled([pod.uid for pod in assumed], group))
                return
            for pod, writes in zip(assumed, prebinds, strict=True):
                if (stored := self._store.pods.get(pod.uid)) is None:
                    self._report(results.Gone(pod.uid))
                elif self._behaviour.refuses(Write.BINDING, stored):
                    self._report(results.BindFailed(pod.uid))
                else:
                    self._claims.write(pod, writes)
                    now = timestamp_of(self._clock.now)
                    self._store.patch_pod(pod.uid, node_name=pod.node_name, arrived=now)

        return bind

    def _evict(self, decision: Evict | Rebalance) -> None:
        if self._is_confirmed(decision):
            self._report(self._evictor.evict(decision, self._scheduler.view))
        else:
            self._report(results.PlanAbandoned(decision))

    def _is_confirmed(self, decision: Evict | Rebalance) -> bool:
        """Stores the plan's moves, jobs and nominations, and returns whether it still stands."""
        plan = plan_of(decision)
        if isinstance(decision, Rebalance) or plan.suspensions:
            self.store_statuses()
        if plan.group and not self._is_current(plan.group):
            return False
        if plan.resized:
            return self._scheduler.view.is_nominated(plan)
        return all(
            not self._behaviour.refuses(Write.NOMINATION, pod) and self._store_nomination(pod.uid)
            for pod in plan.nominees
        )

    def _store_nomination(self, uid: str) -> bool:
        node = self._scheduler.view.nominated_node(uid)
        self._store.patch_pod(uid, nominated_node=node)
        self._nominees[uid] = None
        if not node:
            del self._nominees[uid]
        return bool(node)

    def _ask_extenders(self, pods: Sequence[Pod]) -> None:
        for pod in pods:
            asked, _ = self._scheduler.view.nodes_for_extenders(pod.uid)
            refusals = dict.fromkeys(self._behaviour.refused_by_extenders(pod), "refused")
            answer = ExtenderResult(frozenset(asked), refusals, {})
            self._report(results.ExtendersAnswered(pod.uid, answer))


def _stored(report: GangReport) -> StoredGroup:
    jobs, room = tuple(report.displacement.suspended.values()), tuple(report.displacement.room)
    held = jobs, room, tuple(report.displacement.late), tuple(report.displacement.vacant)
    return StoredGroup(report.group, report.history, report.run, report.succeeded, *held)
