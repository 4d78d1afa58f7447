"""One cycle's plan while it is being made. The strategies work on this."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from random import Random
from typing import NamedTuple

from berth.cluster.arrays import Mask
from berth.cluster.state import Cluster, Trial
from berth.model.pod import Pod
from berth.model.rebalance_resource import Reason
from berth.planner.holds import EVERY_HOLD_BINDS
from berth.planner.placement import Placer
from berth.planner.rebalance.destinations import Destinations
from berth.planner.rebalance.flights import Flights
from berth.planner.rebalance.move import Batch, Blocked, Move
from berth.planner.rebalance.overloads import Overloads
from berth.planner.rebalance.pressure import Pressure
from berth.planner.rebalance.protection import Protection
from berth.planner.rebalance.quota import Quota
from berth.planner.rebalance.skew import SpreadRule
from berth.planner.rebalance.survey import Survey
from berth.planner.waiting import Waiting

_MOST_HOMELESS = 16
_MOST_CAUSES_TOLD = 6


class Surroundings(NamedTuple):
    """What outlasts a cycle."""

    cluster: Cluster
    names: Collection[str]
    pending: dict[str, Pod]
    waiting: Waiting
    pressure: Pressure
    overloads: Overloads
    flights: Flights


class Draft:
    def __init__(self, around: Surroundings, policy: str, now: float) -> None:
        self.around = around
        self.cluster = cluster = around.cluster
        self.policy = policy
        self.rules = rules = cluster.policies.rebalancing[policy]
        self.now = now
        self.survey = survey = Survey(cluster)
        self.protection = Protection(cluster, policy, around.names, around.flights)
        self.quota = Quota(cluster, rules.limits, around.flights, self.protection, survey)
        self._destinations = Destinations(cluster, rules, around.pressure, around.overloads, survey)
        # The same ties each time, so that a DryRun's status is as steady as the cluster.
        self._placer = Placer(cluster, Random(0), around.pressure)
        self.batches: list[Batch] = []
        self.blocked: list[Blocked] = []
        self.homeless: list[Pod] = []
        """Some of the pods that should move, and have not been moved."""
        self.emptying = {f.source for f in around.flights if f.reason == "Consolidate"}
        self.work = 0
        """In runs of the filters."""

    @property
    def governed(self) -> Mask:
        return self.around.pressure.governed(self.policy)

    @property
    def destinations(self) -> set[str]:
        """Of the moves that are planned or in flight."""
        flying = {flight.stand_in.node_name for flight in self.around.flights}
        return flying | {move.to for batch in self.batches for move in batch.moves}

    def governs(self, node_name: str) -> bool:
        is_known = node_name in self.cluster.nodes.by_name
        return is_known and bool(self.governed[self.cluster.rows.by_name[node_name]])

    @contextmanager
    def in_effect(self) -> Iterator[Trial]:
        """Shows the cluster as the planned moves will leave it."""
        self.around.waiting.holds.enforce(EVERY_HOLD_BINDS)
        self.protection.refresh()
        with self.cluster.trial() as self._trial:
            for batch in self.batches:
                self._apply(batch)
            yield self._trial

    def open_to(
        self, pod: Pod, shut: Iterable[str] = (), mends: SpreadRule | None = None
    ) -> Mask | str:
        self.work += 2
        return self._destinations.open_to(pod, [*shut, *self.emptying], mends)

    def may_go(self, pod: Pod, node_name: str) -> bool:
        open_nodes = self.open_to(pod)
        row = self.cluster.rows.by_name[node_name]
        return not isinstance(open_nodes, str) and bool(open_nodes[row])

    def best_move(self, pod: Pod, reason: Reason, mends: SpreadRule | None = None) -> Move | str:
        """To the node that scores best, and if possible to none that consolidation would empty."""
        open_nodes = self.open_to(pod, mends=mends)
        if isinstance(open_nodes, str):
            return open_nodes
        self.work += 1
        in_use = open_nodes & ~self.around.pressure.idle()
        scoring = self.cluster.policies.treatment(pod.identity).scoring
        return Move(
            pod, self._placer.best(pod, in_use if in_use.any() else open_nodes, scoring), reason
        )

    def accept(self, batch: Batch) -> None:
        self.batches.append(batch)
        self.quota.planned += [move.pod for move in batch.moves]
        self._apply(batch)

    def block(self, subject: str, reason: Reason, problem: str, causes: Iterable[str]) -> None:
        counted = sorted(Counter(causes).items(), key=lambda each: (-each[1], each[0]))
        told = ", ".join(f"{n} pod(s) {cause}" for cause, n in counted[:_MOST_CAUSES_TOLD])
        self.blocked.append(Blocked(subject, reason, f"{problem}: {told}" if told else problem))

    def note_homeless(self, pod: Pod) -> None:
        if len(self.homeless) < _MOST_HOMELESS:
            self.homeless.append(pod)

    def _apply(self, batch: Batch) -> None:
        for move in batch.moves:
            if move.pod.uid in self.cluster.pods:
                move.apply(self._trial)
        self._trial.restore(pod for pod in batch.nominees if pod.uid not in self.cluster.pods)


def by_harm(pod: Pod) -> tuple[int, int]:
    return pod.priority, pod.qos
