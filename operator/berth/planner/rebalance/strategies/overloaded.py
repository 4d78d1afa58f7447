"""Drains overloaded nodes down to their target."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

import numpy as np

from berth.model.pod import Pod, signature
from berth.model.policy import Thresholds
from berth.planner.move import Batch
from berth.planner.rebalance.causes import Cause, Stays
from berth.planner.rebalance.devices import own_requests
from berth.planner.rebalance.overload import usage_of
from berth.planner.rebalance.plan import CyclePlan, Task

# These bound the work for one node in one cycle.
_MAX_VICTIMS = 16
_MAX_SEARCHES = 32
_AFTER_A_MOVE = Cause.COOLDOWN, Cause.BUDGET, Cause.UNREADY_REPLICA


def overloaded(plan: CyclePlan) -> Iterator[Task]:
    """Yields a task for each node that is being drained, the fullest first."""
    thresholds, cluster = plan.rules.overloaded, plan.cluster
    if thresholds is None:
        return
    utilization, row_of = plan.context.utilization, cluster.rows.by_name
    shares = [
        utilization.load(thresholds, resource) / utilization.size(resource).clip(1) - limit / 100
        for resource, limit in thresholds.above
    ]
    fullness, governed = np.nan_to_num(np.fmax.reduce(shares)).tolist(), plan.governed.tolist()
    names = [n for n in plan.context.overloads.draining if n in row_of and governed[row_of[n]]]
    names.sort(key=lambda name: (-fullness[row_of[name]], name))
    for name in names:
        yield Task(name, partial(_overloaded, plan, thresholds, name))


def _overloaded(plan: CyclePlan, thresholds: Thresholds, name: str) -> None:
    overloads = plan.context.overloads
    if not plan.governs(name) or (thresholds.by_usage and name in overloads.settling):
        return
    node = _Node(plan, thresholds, name)
    if not node.excess:
        return
    moves_before = len(plan.batches)
    for pod in node.victims():
        stays = plan.protection.any_cause(pod) or plan.limits.objection([pod])
        found = stays or plan.best_move(pod, "Overloaded")
        if isinstance(found, Stays):
            node.causes[pod.uid] = found
        else:
            plan.accept(Batch([found._replace(detail=node.relieve(pod))]))
    if len(plan.batches) > moves_before:
        return
    if overloads.is_above(name):
        problem = f"past its target in {', '.join(node.excess)}"
        plan.block(name, "Overloaded", problem, node.causes.values())
    elif not node.may_move_later and not plan.imagined:
        overloads.draining.discard(name)


class _Node:
    """An overloaded node: how far it is past its target, and which pods could leave it."""

    def __init__(self, plan: CyclePlan, thresholds: Thresholds, name: str) -> None:
        cluster, self._plan = plan.cluster, plan
        self._by_usage = by_usage = thresholds.by_usage
        self._pods = cluster.pods_on(name)
        self._loads = {
            pod.uid: usage_of(pod, cluster) if by_usage else own_requests(pod) for pod in self._pods
        }
        row = cluster.rows.by_name[name]
        self._sizes = {
            k: float(plan.context.utilization.size(k)[row]) for k, _ in thresholds.target
        }
        excess = {
            k: float(plan.context.utilization.load(thresholds, k)[row])
            - self._sizes[k] * percent / 100
            for k, percent in thresholds.target
        }
        self.excess = self._left(excess, filter(cluster.is_leaving, self._pods))
        self._targets = dict(thresholds.target)
        self._relieved: list[Pod] = []
        self.causes: dict[str, Stays] = {}
        """Why pods stay, by UID."""
        self._cooling: set[str] = set()
        self.may_move_later = False

    def relieve(self, pod: Pod) -> str:
        """Counts the pod as gone, and says how full the node is before and after."""
        figures = []
        for resource, excess in self.excess.items():
            size = self._sizes[resource] or 1.0
            excess -= sum(self._load(each).get(resource, 0) for each in self._relieved)
            before = self._targets[resource] + 100 * excess / size
            after = before - 100 * self._load(pod).get(resource, 0) / size
            figures.append(f"{resource} {before:.0f}% to {after:.0f}%")
        self._relieved.append(pod)
        return ", ".join(figures)

    def victims(self) -> list[Pod]:
        """Returns all pods that must go, whatever the limits, so no early move proves needless."""
        plan, chosen, searches = self._plan, list[Pod](), 0
        candidates, excess = self._candidates(), self.excess
        with plan.cluster.trial() as trial:
            while candidates and len(chosen) < _MAX_VICTIMS and searches < _MAX_SEARCHES:
                taken = Counter(map(plan.context.in_flight.workload_of, chosen))
                pod = min(candidates, key=partial(self._preference, excess, taken))
                found, searches = plan.best_move(pod, "Overloaded"), searches + 1
                if isinstance(found, Stays):
                    plan.note_unplaceable(pod)
                    alike = [each for each in candidates if self._is_alike(each, pod)]
                    self.causes |= {each.uid: found for each in alike}
                else:
                    found.apply(trial)
                    chosen.append(pod)
                    alike, excess = [pod], self._left(excess, [pod])
                candidates = [p for p in candidates if p not in alike and self._helps(p, excess)]
        self.may_move_later |= bool(chosen)
        for pod in chosen[::-1]:
            if not self._left(self.excess, [each for each in chosen if each is not pod]):
                chosen.remove(pod)
        if any(pod.uid in self._cooling for pod in chosen):
            only = filter(plan.replicas.is_only, self._pods)
            spared = [pod for pod in only if pod not in chosen and pod.uid not in self.causes]
            self.causes |= {pod.uid: Stays(Cause.ONLY_REPLICA) for pod in spared}
        return chosen

    def _candidates(self) -> list[Pod]:
        plan, candidates = self._plan, []
        for pod in self._pods:
            stays = plan.protection.any_cause(pod)
            if not stays and self._by_usage and self._load(pod).keys().isdisjoint(self.excess):
                stays = Stays(Cause.NOT_MEASURED)
            if not stays and not self._helps(pod, self.excess):
                stays = Stays(Cause.NO_RELIEF)
            if stays:
                self.causes[pod.uid] = stays
                self.may_move_later |= stays.cause in (Cause.COOLDOWN, Cause.UNREADY_REPLICA)
            else:
                candidates.append(pod)
        if any(map(plan.replicas.is_only, candidates)):
            # To wait for a cooldown does less harm than to take a workload's only replica away.
            cooling = [p for p in self._pods if self._rests(p) and not plan.replicas.is_only(p)]
            candidates += [pod for pod in cooling if self._helps(pod, self.excess)]
            self._cooling = {pod.uid for pod in cooling}
        return candidates

    def _rests(self, pod: Pod) -> bool:
        """Whether the pod stays only because its workload has just had a move."""
        in_flight, stays = self._plan.context.in_flight, self.causes.get(pod.uid)
        workload = in_flight.workload_of(pod)
        has_moved = workload in in_flight.cooldowns or in_flight.is_moving(workload)
        return has_moved and stays is not None and stays.cause in _AFTER_A_MOVE

    def _preference(
        self, excess: Mapping[str, float], taken: Counter[str], pod: Pod
    ) -> tuple[float, ...]:
        """Ranks a victim: least harm, most relief, a workload not taken yet, then the smallest."""
        load = self._load(pod)
        covered = sum(min(load.get(k, 0) / amount, 1) for k, amount in excess.items())
        size = sum(load.get(k, 0) / amount for k, amount in self._sizes.items() if amount > 0)
        is_only, *harm = self._plan.harm(pod)
        workload = self._plan.context.in_flight.workload_of(pod)
        return is_only, pod.uid in self._cooling, *harm, -covered, taken[workload], size

    def _load(self, pod: Pod) -> Mapping[str, int]:
        return self._loads[pod.uid]

    def _helps(self, pod: Pod, excess: Mapping[str, float]) -> bool:
        return any(map(self._load(pod).get, excess))

    def _left(self, excess: Mapping[str, float], gone: Iterable[Pod]) -> dict[str, float]:
        loads = [self._load(pod) for pod in gone]
        left = {k: amount - sum(load.get(k, 0) for load in loads) for k, amount in excess.items()}
        return {k: amount for k, amount in left.items() if amount > 0}

    def _is_alike(self, one: Pod, other: Pod) -> bool:
        return signature(one) == signature(other) and self._load(one) == self._load(other)
