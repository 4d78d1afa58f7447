"""Takes what the watches see, and gives out one decision at a time."""

import math
from collections.abc import Collection, Sequence
from random import Random

from msgspec import structs

from berth.cluster.gang import CONFIRMED, Gang
from berth.cluster.state import Cluster
from berth.filters.rejection import Obstacle
from berth.model.budget import Budget
from berth.model.extender import Extender
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.policy import Policy
from berth.model.selectors import Labels
from berth.model.usage import Figure
from berth.planner.attempt import Attempts
from berth.planner.consultations import Consultations
from berth.planner.decisions import (
    Decision,
    Evict,
    Eviction,
    Release,
)
from berth.planner.gangs.keeper import GangKeeper
from berth.planner.holds import Purpose
from berth.planner.placement import Placer
from berth.planner.preemption import Preemption
from berth.planner.rebalance.draft import Surroundings
from berth.planner.rebalance.flights import Flights
from berth.planner.rebalance.overloads import Overloads
from berth.planner.rebalance.pressure import Pressure
from berth.planner.rebalance.rebalancer import Rebalancer
from berth.planner.roster import Roster
from berth.planner.storage_changes import StorageChanges
from berth.planner.turns import Turns
from berth.planner.waiting import Waiting

# What every node is taken to have of a resource that an extender accounts for.
_PLENTY = 2**50
# Pending pods go first, but an endless stream of them does not stop rebalancing.
_LONGEST_SECONDS_BETWEEN_STEPS = 0.2


class Scheduler:
    def __init__(
        self, names: Collection[str], random: Random, extenders: Sequence[Extender] = ()
    ) -> None:
        self.names = frozenset(names)
        self.cluster = cluster = Cluster(extenders)
        managed = (resource for each in extenders for resource in each.managed_resources)
        self._unlimited = {each.name: _PLENTY for each in managed if each.ignored_by_scheduler}
        self._waiting = Waiting(cluster)
        self.holds = self._waiting.holds
        self.gangs = GangKeeper(cluster, self._waiting, self.names)
        flights, pressure = Flights(cluster, self._waiting), Pressure(cluster)
        self.pods = Roster(cluster, self._waiting, self.gangs, flights, self.names)
        overloads = Overloads(cluster, pressure)
        self.rebalancer = Rebalancer(
            Surroundings(
                cluster, self.names, self.pods.pending, self._waiting, pressure, overloads, flights
            ),
            self.pods,
        )
        self._last_step = math.inf
        self.consultations = Consultations(cluster, self._waiting, self.pods.pending)
        self.storage = StorageChanges(cluster.storage, self._waiting)
        self._preemption = Preemption(cluster)
        placer = Placer(cluster, random, pressure)
        attempts = Attempts(cluster, self.holds, placer, self._preemption, self.gangs.reserver)
        self._turns = Turns(
            cluster, self._waiting, self.pods, self.gangs, attempts, self.consultations
        )

    def observe_node(self, name: str, node: Node | None) -> None:
        if node and self._unlimited:
            node = structs.replace(node, allocatable={**node.allocatable, **self._unlimited})
        old = self.cluster.nodes.by_name.get(name)
        if old == node:
            return
        self.cluster.set_node(name, node)
        if not (old and node and old.admits_like(node) and old.allocatable == node.allocatable):
            self._waiting.wake_all()

    def observe_namespace(self, name: str, labels: Labels | None) -> None:
        if self.cluster.namespaces.get(name) != labels:
            self.cluster.set_namespace(name, labels)
            self._waiting.wake_all()

    def observe_policy(self, name: str, policy: Policy | None) -> None:
        if self.cluster.policies.by_name.get(name) != policy:
            self.cluster.policies.replace(name, policy)
            self.rebalancer.policies_changed(name)
            self._waiting.wake_all()

    def observe_budget(self, namespace: str, name: str, budget: Budget | None) -> None:
        if self.cluster.budgets.by_name.get((namespace, name)) != budget:
            self.cluster.budgets.replace(namespace, name, budget)
            self._waiting.lifted(Obstacle.PROTECTION)

    def observe_load(self, name: str, report: Figure | None) -> None:
        self.cluster.set_figure(self.cluster.readings.reports, name, report)
        self._waiting.lifted(Obstacle.LOAD)

    def still_wants(self, plan: Evict) -> bool:
        return all(self.holds.nominated_node(pod.uid) == pod.node_name for pod in plan.nominees)

    def abandon(self, plan: Evict, now: float) -> None:
        """Nobody was evicted, since the plan could not be confirmed."""
        for pod in plan.nominees if self.still_wants(plan) else ():
            self.holds.drop(Purpose.NOMINATION, pod.uid)
            self.pods.back_off(pod.uid, now)
        self.pods.spared(eviction.pod.uid for eviction in plan.evictions)

    def eviction_refused(self, victim: Pod, cause: str, now: float) -> None:
        self._preemption.refused(victim, cause, now)

    def decide(self, now: float) -> Decision | None:
        """One decision, or one step of rebalancing. None if nothing is worth trying now."""
        self.cluster.readings.now = now
        self.pods.end_backoffs(now)
        if self._preemption.next_retry <= now:
            self._preemption.expire_refusals(now)
            self._waiting.lifted(Obstacle.PROTECTION)
        self.rebalancer.review(now)
        if stuck := self.gangs.review(now):
            return self._release(stuck)
        self._waiting.wake_due(now)
        if self.rebalancer.next_step() > now:
            self._last_step = math.inf
            return self._turns.take(now)
        self._last_step = min(self._last_step, now)
        is_patient = now - self._last_step < _LONGEST_SECONDS_BETWEEN_STEPS
        if is_patient and (decision := self._turns.take(now)):
            return decision
        self._last_step = now
        return self.rebalancer.step(now)

    def tidy(self, now: float) -> None:
        """Lets go of what is over. Stands in for `decide` while no pod or policy is taken up."""
        self.gangs.review(now)
        self._waiting.wake_due(now)

    def next_due(self) -> float:
        """When `decide` may have work even though nothing was observed."""
        parts = self._waiting, self.gangs, self.rebalancer
        return min(self._preemption.next_retry, *(part.next_due() for part in parts))

    def queue_lengths(self) -> dict[str, int]:
        """By the names of kube-scheduler's queues."""
        active = self._waiting.queue.count_awake()
        return {
            "active": active,
            "backoff": len(self._waiting.backoff),
            "unschedulable": len(self._waiting.queue) - active,
            "gated": sum(pod.gated for pod in self.pods.pending.values()),
        }

    def _release(self, gang: Gang) -> Release:
        ours = [pod for pod in gang.at(*CONFIRMED) if pod.scheduler_name in self.names]
        self.pods.doom(pod.uid for pod in ours)
        unit = [Eviction(pod, keeps_budgets=False) for pod in ours]
        return Release(Evict([unit], [], gang.group))
