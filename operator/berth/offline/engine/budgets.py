"""Keeps each budget's status as the disruption controller does, and answers as the Eviction API."""

from collections.abc import Mapping
from typing import Any

from berth.model.kinds import BUDGETS
from berth.model.pdb import Budget
from berth.model.pod import Pod
from berth.offline.controllers.budgets import disruptions_allowed
from berth.offline.engine.store import Name, Store


class Budgets:
    """A budget that is in the store and was not added here keeps the status that it came with."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._specs: dict[Name, tuple[dict[str, Any], int]] = {}
        store.pod_watchers.append(self._pod_changed)

    def add(self, budget: Budget, spec: Mapping[str, Any], replicas: int) -> None:
        """`replicas` is how many pods its workloads should have."""
        name = budget.namespace, budget.name
        self._specs[name] = dict(spec), replicas
        self._store.put(BUDGETS, name, budget)
        self._recount(name)

    def forbid(self, victims: list[Pod]) -> Pod | None:
        """Returns the first of these pods whose eviction would be refused, if any."""
        for budget in self._store.objects[BUDGETS].values():
            covered = [pod for pod in victims if _is_healthy_under(budget, pod)]
            if len(covered) > budget.allowed:
                return covered[int(budget.allowed)]
        return None

    def _pod_changed(self, uid: str, old: Pod | None, new: Pod | None) -> None:
        for name in self._specs:
            if any(pod and pod.ready and pod.namespace == name[0] for pod in (old, new)):
                self._recount(name)

    def _recount(self, name: Name) -> None:
        if budget := self._store.objects[BUDGETS].get(name):
            spec, replicas = self._specs[name]
            healthy = sum(_is_healthy_under(budget, pod) for pod in self._store.pods.values())
            self._store.patch(BUDGETS, name, allowed=disruptions_allowed(spec, healthy, replicas))


def _is_healthy_under(budget: Budget, pod: Pod) -> bool:
    is_healthy = pod.ready and not pod.terminating and pod.namespace == budget.namespace
    return is_healthy and budget.selector.matches(pod.identity.labels)
