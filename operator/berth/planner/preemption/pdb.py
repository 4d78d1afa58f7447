"""How many more pods each PodDisruptionBudget lets go."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property

from berth.cluster.state import Cluster
from berth.model.pdb import Budget
from berth.model.pod import Pod
from berth.model.selectors import Identity


class DisruptionsAllowed:
    """What is left of each budget after the evictions that are decided or being planned.

    A strict budget is one that a policy forbids breaking.
    """

    def __init__(
        self,
        cluster: Cluster,
        *,
        strict: bool,
        also_strict: Callable[[Pod], bool] = lambda _: False,
    ) -> None:
        """`also_strict` says whose budgets hold in this plan, although no policy says so."""
        self._also_strict = also_strict
        self._cluster = cluster
        self._all_strict = strict
        self._covering = cache(self._find_covering)
        self._taken: Counter[Budget] = Counter()
        # A budget's status lags behind the evictions that we have decided.
        evicting = cluster.evicting if cluster.budgets.by_name else ()
        self._evicting_pods = [cluster.pods[uid] for uid in evicting if uid in cluster.pods]

    def is_strict(self, pod: Pod) -> bool:
        return self.is_strict_by_policy(pod) or self._also_strict(pod)

    def is_strict_by_policy(self, pod: Pod) -> bool:
        return self._all_strict or self._cluster.policies.effective(pod.identity).strict_budgets

    def is_covered(self, pod: Pod) -> bool:
        return bool(self._covering(pod.identity))

    def take(self, victims: Iterable[Pod]) -> None:
        """Charges these victims to their budgets, until `take_back`."""
        self._taken.update(self._use_by(victims))

    def take_back(self) -> None:
        self._taken.clear()

    def is_protected(self, pod: Pod) -> bool:
        """Whether even this pod alone would break a budget, judging only by its labels."""
        budgets = self._covering(pod.identity)
        if len(budgets) > 1 and self.is_strict_by_policy(pod):
            return True  # the Eviction API refuses a pod with several budgets
        return any(self._left(budget) <= 0 for budget in budgets)

    def violations(self, pods: Iterable[Pod]) -> Iterator[tuple[Pod, Budget]]:
        """Yields each pod that breaks a budget when these go in this order, with that budget."""
        if not self._cluster.budgets.by_name:
            return
        used: Counter[Budget] = Counter()
        for pod in self._cluster.pacer.paced(pods):
            budgets = self._charged_for(pod)
            used.update(budgets)
            broken = [each for each in budgets if used[each] > self._left(each)]
            if broken or (len(budgets) > 1 and self.is_strict(pod)):
                yield pod, min(broken or budgets, key=str)

    @cached_property
    def _evicting(self) -> Counter[Budget]:
        return self._use_by(self._evicting_pods)

    def _left(self, budget: Budget) -> int:
        return budget.allowed - self._evicting[budget] - self._taken[budget]

    def _use_by(self, pods: Iterable[Pod]) -> Counter[Budget]:
        return Counter(
            budget for pod in self._cluster.pacer.paced(pods) for budget in self._charged_for(pod)
        )

    def _charged_for(self, pod: Pod) -> list[Budget]:
        return [each for each in self._covering(pod.identity) if pod.name not in each.charged]

    def _find_covering(self, pod: Identity) -> list[Budget]:
        """Unlike kube-scheduler, and like the Eviction API, this heeds an empty selector."""
        return [] if pod.terminating else self._cluster.budgets.covering(pod)
