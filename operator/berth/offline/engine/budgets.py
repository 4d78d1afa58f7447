"""Keeps each budget's status as the disruption controller does, and answers as the Eviction API."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from msgspec import structs

from berth.model.kinds import BUDGETS
from berth.model.pdb import Budget
from berth.model.pod import Pod
from berth.offline.controllers.budgets import disruptions_allowed
from berth.offline.engine.store import Name, Store


@dataclass
class _Tally:
    budget: Budget
    spec: dict[str, Any]
    replicas: int | None
    healthy: int = 0
    existing: int = 0

    def count(self, pod: Pod | None, sign: int) -> None:
        if pod and not pod.finished and _is_under(self.budget, pod):
            self.healthy += sign * pod.ready
            self.existing += sign

    @property
    def allowed(self) -> int:
        expected = self.existing if self.replicas is None else self.replicas
        return disruptions_allowed(self.spec, self.healthy, expected)


class Budgets:
    """A budget that is in the store and was not added here keeps the status that it came with."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._tallies: dict[str, dict[str, _Tally]] = {}
        """By namespace and name."""
        store.pod_watchers.append(self._pod_changed)

    def add(self, budget: Budget, spec: Mapping[str, Any], replicas: int | None) -> None:
        """`replicas` is how many pods its workloads should have, or None for as many as exist."""
        tally = _Tally(budget, dict(spec), replicas)
        for pod in self._store.pods.values():
            tally.count(pod, +1)
        budget = structs.replace(budget, allowed=tally.allowed, charged=frozenset())
        self._tallies.setdefault(budget.namespace, {})[budget.name] = tally
        self._store.put(BUDGETS, (budget.namespace, budget.name), budget)

    def remove(self, name: Name) -> None:
        self._tallies.get(name[0], {}).pop(name[1], None)
        self._store.put(BUDGETS, name, None)

    def forbid(self, victims: list[Pod]) -> Pod | None:
        """Returns the first of these pods whose eviction would be refused, if any."""
        for budget in self._store.objects[BUDGETS].values():
            covered = [pod for pod in victims if pod.ready and _is_under(budget, pod)]
            if len(covered) > budget.allowed:
                return covered[int(budget.allowed)]
        return None

    def _pod_changed(self, uid: str, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        assert pod is not None
        for name, tally in self._tallies.get(pod.namespace, {}).items():
            tally.count(old, -1)
            tally.count(new, +1)
            self._store.patch(BUDGETS, (pod.namespace, name), allowed=tally.allowed)


def _is_under(budget: Budget, pod: Pod) -> bool:
    is_staying = not pod.terminating and pod.namespace == budget.namespace
    return is_staying and budget.selector.matches(pod.identity.labels)
