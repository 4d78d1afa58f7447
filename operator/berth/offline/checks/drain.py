"""Finds the budgets that would hold `kubectl drain` up, and the gangs that it would stop."""

from collections.abc import Iterator, Mapping

from berth.cluster.gangs import STAYING
from berth.model import kinds
from berth.model.gangs.membership import GroupRef
from berth.model.pdb import Budget
from berth.model.pod import Pod
from berth.offline.controllers.budgets import disruptions_allowed
from berth.offline.input.document import Json
from berth.offline.load import LoadedCluster


def blocked_drains(
    loaded: LoadedCluster, drained: list[Pod], bound: Mapping[str, Pod]
) -> Iterator[str]:
    """`bound` has the pods that the simulation placed. A replacement has its victim's name."""
    covered: dict[tuple[str, str], list[Pod]] = {}
    for pod in drained:
        budgets = loaded.cluster.budgets.covering(pod.identity)
        for each in budgets:
            covered.setdefault((each.namespace, each.name), []).append(pod)
        if len(budgets) > 1:
            yield (
                f"The drain of {pod.node_name} would fail: {budgets[0]} and {budgets[1]} both cover"
                f" {pod}, and the Eviction API refuses a pod that has two budgets"
            )
    for name, pods in sorted(covered.items()):
        body = loaded.inventory.entries[kinds.BUDGETS][name].body
        budget = loaded.cluster.budgets.by_name[name]
        allowed = _allowed(loaded, budget, body, bound)
        if body.get("spec", {}).get("unhealthyPodEvictionPolicy") == "AlwaysAllow" or allowed > 0:
            pods = [pod for pod in pods if pod.ready or pod.phase != "Running"]
        # Each replacement that starts gives the budget its disruption back.
        lost = [pod for pod in pods if not pod.controller or str(pod) not in bound]
        if pods and allowed <= 0:
            yield f"{_hangs(pods)}: {budget} allows no disruption, and covers {_named(pods)}"
        elif len(lost) > allowed:
            yield (
                f"{_hangs(lost)}: {budget} allows {allowed} disruption(s), and {_named(lost)}"
                " would not run again elsewhere"
            )


def stopped_gangs(loaded: LoadedCluster, drained: list[Pod]) -> Iterator[str]:
    """A gang stops even if its lost members find other nodes, since the rest wait for them."""
    members: dict[GroupRef, list[Pod]] = {}
    for pod in drained:
        if pod.group:
            members.setdefault(pod.group, []).append(pod)
    for ref, lost in sorted(members.items(), key=lambda each: str(each[0])):
        if not (gang := loaded.cluster.gangs.by_ref.get(ref)) or gang.group is None:
            continue
        names = set(map(str, lost))
        replacements = [pod for pod in gang.at(*STAYING) if str(pod) in names]
        if not gang.can_spare(replacements, *STAYING):
            yield (
                f"The drain of {_nodes(lost)} would stop {ref}, which cannot run without"
                f" {_named(lost)}"
            )


def _allowed(loaded: LoadedCluster, budget: Budget, body: Json, bound: Mapping[str, Pod]) -> int:
    """Returns what the budget allows once the change is in effect, and before the drain."""

    def is_covered(pod: Pod) -> bool:
        is_live = not pod.finished and not pod.terminating
        return (
            pod.namespace == budget.namespace
            and is_live
            and budget.selector.matches(pod.identity.labels)
        )

    pods = list(filter(is_covered, loaded.pods))
    has_changed = any(map(is_covered, loaded.pods.removed)) or any(
        not pod.node_name and str(pod) in bound for pod in pods
    )
    if "disruptionsAllowed" in body.get("status", {}) and not has_changed:
        return int(body["status"]["disruptionsAllowed"])
    healthy = sum(
        pod.ready or pod.phase != "Running" for pod in pods if pod.node_name or str(pod) in bound
    )
    return disruptions_allowed(body.get("spec", {}), healthy, len(pods))


def _hangs(pods: list[Pod]) -> str:
    return f"The drain of {_nodes(pods)} would hang"


def _nodes(pods: list[Pod]) -> str:
    return ", ".join(sorted({pod.node_name for pod in pods}))


def _named(pods: list[Pod]) -> str:
    return str(min(pods, key=str)) + f" and {len(pods) - 1:,} more" * (len(pods) > 1)
