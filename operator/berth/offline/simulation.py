"""Carries the planner's decisions out in memory, until it has no more."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import structs

from berth.errors import UserError, one_line
from berth.model.pod import Pod
from berth.model.tenure import Tenure
from berth.offline import nodes
from berth.offline.pod_set import successor
from berth.offline.scene import Scene
from berth.planner.decisions import (
    Bind,
    BindMembers,
    Decision,
    Evict,
    Fault,
    Preempt,
    Rebalance,
    Release,
    Wait,
)
from berth.planner.feasibility import NoFit

# Long enough for a gang's rest or a vacancy to end, and short of any timeout's default.
_MOST_SECONDS = 20.0
_SECONDS_PER_ROUND = 4.0
_GATED = NoFit("waiting for its scheduling gates to go", reason="SchedulingGated")
_UNTRIED = NoFit("was not tried", reason="Queued")


class Departure(NamedTuple):
    pod: Pod
    reason: str
    detail: str
    is_move: bool = False


class Simulation:
    def __init__(self, scene: Scene, tick: Callable[[], None]) -> None:
        self.scene = scene
        self._scheduler, self._cluster, self._tick = scene.scheduler, scene.cluster, tick
        self._now = scene.now
        self.bound: dict[str, Pod] = {}
        """By namespace and name. A replacement has the name of the pod that it replaces."""
        self.departures: dict[str, Departure] = {}
        self._verdicts: dict[str, NoFit] = {}

    def drain(self, names: Sequence[str]) -> None:
        for name in dict.fromkeys(names):
            node = nodes.named(self._cluster.nodes.by_name, name, "--drain")
            self._scheduler.observe_node(node.name, structs.replace(node, cordoned=True))
            for pod in self._cluster.pods_on(node.name):
                if pod.tenure < Tenure.DAEMON and not pod.terminating:
                    detail = "" if pod.controller else "it has no controller to bring it back"
                    self.departures[str(pod)] = Departure(pod, "Drain", detail)
                    self._replace(pod)

    def run(self) -> None:
        """Pods start at once and victims go at once, but only after the queue has had its turn."""
        while True:
            while decision := self._scheduler.decide(self._now):
                self._take(decision)
                self._tick()
            self._scheduler.rebalancer.stop()
            if not self._let_things_happen():
                if self._now >= self.scene.now + _MOST_SECONDS or not self._cluster.gangs.by_ref:
                    return
                self._now += _SECONDS_PER_ROUND

    def pending(self) -> list[tuple[Pod, NoFit]]:
        pods = self._scheduler.pods.pending.values()
        return [(p, _GATED if p.gated else self._verdicts.get(p.uid, _UNTRIED)) for p in pods]

    def _take(self, decision: Decision) -> None:
        match decision:
            case Bind() | BindMembers():
                for pod, node in (
                    decision.binds if isinstance(decision, BindMembers) else [decision]
                ):
                    self.bound[str(pod)] = pod.on(node)
            case Wait(_, verdict, news_to):
                self._verdicts |= dict.fromkeys((pod.uid for pod in news_to), verdict)
            case Preempt(wait, plan):
                self._take(wait)
                self._depart(plan, "Preempted")
            case Release(plan):
                self._depart(plan, "GangReleased")
            case Rebalance(policy, moves, _):
                for pod, _, reason in moves:
                    self.departures[str(pod)] = Departure(pod, reason, f"by policy {policy}", True)
            case Fault(pod, error):
                raise UserError(f"cannot plan {pod or 'rebalancing'}: {one_line(error)}") from error

    def _depart(self, plan: Evict, reason: str) -> None:
        for pod, _ in plan.evictions:
            self.bound.pop(str(pod), None)
            self.departures.setdefault(str(pod), Departure(pod, reason, plan.purpose))

    def _let_things_happen(self) -> bool:
        cluster, roster = self._cluster, self._scheduler.pods
        started = sorted(roster.assumed - cluster.doomed)
        for uid in started:
            roster.observe_placed(
                uid, structs.replace(cluster.pods[uid], phase="Running", ready=True)
            )
        victims = [cluster.pods[uid] for uid in sorted(cluster.doomed)]
        for pod in victims:
            self._charge_budgets(pod)
            if pod.controller:
                self._replace(pod)
            else:
                roster.observe_placed(pod.uid, None)
        awaited = {self._scheduler.holds.nominated_node(uid) for uid in roster.pending} - {""}
        leaving = [
            pod for name in sorted(awaited) for pod in cluster.pods_on(name) if pod.terminating
        ]
        for pod in leaving:
            roster.observe_placed(pod.uid, None)
        return bool(started or victims or leaving)

    def _replace(self, pod: Pod) -> None:
        self._scheduler.pods.observe_placed(pod.uid, None)
        self.scene.submit(successor(pod, pod.name, f"{pod.uid}+", self.scene.pods.now))

    def _charge_budgets(self, victim: Pod) -> None:
        for budget in self._cluster.budgets.covering(victim.identity):
            less = structs.replace(budget, allowed=max(budget.allowed - 1, 0))
            self._scheduler.observe_budget(budget.namespace, budget.name, less)
