"""Carries the planner's decisions out in memory."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from msgspec import structs

from berth.model import kinds
from berth.model.kinds import Key, Kind
from berth.model.pod import Lifetime, Pod
from berth.offline.controllers import nodes
from berth.offline.controllers.pods import successor
from berth.offline.growth.autoscaler import Autoscaler, lacks_nodes
from berth.offline.growth.pools import read_pools
from berth.offline.load import LoadedCluster
from berth.offline.outcomes import Outcomes
from berth.planner.decisions import (
    Decision,
    Evict,
    Preempt,
    Rebalance,
    Release,
    binds_of,
)
from berth.planner.diagnosis.diagnosis import Diagnosis

# Long enough for a gang's backoff or a vacancy to end, and short of any timeout's default.
_MAX_SECONDS = 20.0
_SECONDS_PER_ROUND = 4.0


class Departure(NamedTuple):
    """A pod that the simulation took off its node, and why."""

    pod: Pod
    reason: str
    detail: str
    is_move: bool = False
    suspended_job: str = ""
    """The job that is suspended to remove it, and is then resumed."""


class _Provider(NamedTuple):
    loaded: LoadedCluster

    def put(self, kind: Kind, name: tuple[str, str], value: Any) -> None:
        self.loaded.observe(kind, Key(*name), value)

    def put_pod(self, pod: Pod) -> None:
        self.loaded.submit(structs.replace(pod, phase="Running", ready=True))

    def remove_pod(self, uid: str) -> None:
        if pod := self.loaded.cluster.pods.get(uid):
            self.loaded.remove(pod)


class Simulation:
    """Stands in for the runtime and the cluster: binds, evicts and replaces pods in memory."""

    def __init__(self, loaded: LoadedCluster, tick: Callable[[], None]) -> None:
        self.loaded = loaded
        self._scheduler, self._cluster, self._tick = loaded.scheduler, loaded.cluster, tick
        self._now = loaded.now
        self.bound: dict[str, Pod] = {}
        """The pods bound, by namespace and name. A replacement has the name of its victim."""
        self.departures: dict[str, Departure] = {}
        self.drained: list[Pod] = []
        self.devices_before = loaded.devices_in_use() + loaded.claims.freed_by_change
        self._charged: dict[str, list[tuple[str, str]]] = {}
        """For each victim, the budgets that get a disruption back once its replacement starts."""
        self._outcomes = Outcomes(loaded)
        pools = read_pools(loaded.inventory) if loaded.node_templates else []
        self.autoscaler = Autoscaler(pools, loaded.scheduler, _Provider(loaded))

    def drain(self, names: Sequence[str]) -> None:
        for name in dict.fromkeys(names):
            node = nodes.named(self._cluster.nodes.by_name, name, "--drain")
            self.loaded.observe(
                kinds.NODES, Key("", node.name), structs.replace(node, cordoned=True)
            )
            for pod in self._cluster.pods_on(node.name):
                if pod.lifetime < Lifetime.DAEMON and not pod.terminating:
                    detail = "" if pod.controller else "it has no controller to bring it back"
                    self.departures[str(pod)] = Departure(pod, "Drain", detail)
                    self.drained.append(pod)
                    self._replace(pod)

    def run(self) -> None:
        """Decides until nothing is left to do.

        Pods start at once and victims go at once, but only after the queue has had its turn.
        """
        while True:
            for decision in self._outcomes.run_queue(self._now):
                self._take(decision)
                self._tick()
            self._scheduler.stop_rebalancing()
            if not self._let_things_happen() and not self.autoscaler.grow(self._now):
                if self._now < self.loaded.now + _MAX_SECONDS and self._cluster.gangs.by_ref:
                    self._now += _SECONDS_PER_ROUND
                elif not self._scheduler.rebalance_again():
                    self.bound |= {str(pod): pod for pod in self.autoscaler.daemons}
                    return

    def why_no_pool_helps(self) -> dict[str, str]:
        """Returns a sentence on each pool for each pod that lacks a node, by its UID."""
        pods = [pod for pod, why in self.pending() if lacks_nodes(why.reason)]
        return self.autoscaler.why_no_pool_helps(pods, self._now) if self.autoscaler.pools else {}

    def pending(self) -> list[tuple[Pod, Diagnosis]]:
        pods = self._scheduler.view.pending.values()
        found = {pod.uid: (pod, self._outcomes.of(pod)) for pod in pods}
        for uid, (pod, why) in self.loaded.faults.items():
            if not pod.node_name and str(pod) not in self.bound:
                found[uid] = pod, why
        return list(found.values())

    def _take(self, decision: Decision) -> None:
        self.bound |= {str(pod): pod.on(node) for pod, node in binds_of(decision)}
        match decision:
            case Preempt(_, plan):
                self._depart(plan, "Preempted")
            case Release(plan):
                self._depart(plan, "GangReleased")
            case Rebalance(policy, moves, _):
                for move in moves:
                    detail = ", ".join(filter(None, [move.detail, f"by policy {policy}"]))
                    # One that this simulation has bound stays among the bindings.
                    departure = Departure(
                        move.pod, move.reason, detail, str(move.pod) not in self.bound
                    )
                    self.departures.setdefault(str(move.pod), departure)

    def _depart(self, plan: Evict, reason: str) -> None:
        job_of = {pod.uid: str(each.job) for each in plan.suspensions for pod in each.pods}
        for pod, _, queue, _ in plan.evictions:
            self.bound.pop(str(pod), None)
            departure = Departure(pod, reason, plan.purpose)
            if queue:
                departure = Departure(pod, "Reclaimed", f"by Queue {queue}, {plan.purpose}")
            departure = departure._replace(suspended_job=job_of.get(pod.uid, ""))
            self.departures.setdefault(str(pod), departure)

    def _let_things_happen(self) -> bool:
        """Starts the assumed pods and removes the victims. Returns whether anything changed."""
        cluster, view = self._cluster, self._scheduler.view
        started = sorted(view.assumed - cluster.evicting)
        for uid in started:
            pod = cluster.pods[uid]
            self.loaded.submit(structs.replace(pod, phase="Running", ready=True))
            for key in self._charged.pop(str(pod), ()):
                self._change_budget(key, +1)
        victims = [cluster.pods[uid] for uid in sorted(cluster.evicting)]
        for pod in victims:
            self._charge_budgets(pod)
            if pod.controller:
                self._replace(pod)
            else:
                self.loaded.remove(pod)
        awaited = {view.nominated_node(uid) for uid in view.pending} - {""}
        leaving = [
            pod for name in sorted(awaited) for pod in cluster.pods_on(name) if pod.terminating
        ]
        for pod in leaving:
            self.loaded.remove(pod)
        return bool(started or victims or leaving)

    def _replace(self, pod: Pod) -> None:
        self.loaded.remove(pod)
        self.loaded.submit(successor(pod, pod.name, f"{pod.uid}+", self.loaded.pods.now))

    def _charge_budgets(self, victim: Pod) -> None:
        covering = self._cluster.budgets.covering(victim.identity)
        self._charged[str(victim)] = [(b.namespace, b.name) for b in covering if b.allowed > 0]
        for key in self._charged[str(victim)]:
            self._change_budget(key, -1)

    def _change_budget(self, key: tuple[str, str], change: int) -> None:
        budget = self._cluster.budgets.by_name[key]
        changed = structs.replace(budget, allowed=budget.allowed + change)
        self.loaded.observe(kinds.BUDGETS, Key(*key), changed)
