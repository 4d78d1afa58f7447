"""The smallest change that would let a pod run. Each is tried before it is suggested."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import structs

from berth.cluster.gangs import STAYING
from berth.cluster.indexes.rows import Mask
from berth.cluster.node_matching import BLOCKING
from berth.cluster.state import Cluster, Trial
from berth.filters import (
    Filter,
    cordon,
    node_affinity,
    pod_affinity,
    taints,
    topology_spread,
)
from berth.filters.rejection import Rejection, Shortfall
from berth.model import wire
from berth.model.node import CORDON
from berth.model.pod import Lifetime, Pod
from berth.model.quantity import CPU, PODS, format_quantity
from berth.model.selectors import Selector
from berth.planner.diagnosis.causes import Miss
from berth.planner.feasibility import filters_for, fits_on

# One change can call for another, as when a toleration brings more nodes into a spread.
_MAX_STEPS = 12


class Edit(NamedTuple):
    """One edit to a pod or the cluster. Its size says how drastic it is."""

    action: str
    words: str
    details: dict[str, Any]
    size: float = 1.0


class Remedy(NamedTuple):
    """The changes that together let a pod run on one node."""

    node: str
    changes: list[Edit]


def smallest_remedy(
    pod: Pod, cluster: Cluster, misses: Sequence[Miss], contested: Mask
) -> Remedy | None:
    """No pod is removed from a `contested` node, since another waiter might get its room."""
    found = [
        remedy
        for miss in misses
        if (remedy := _remedy(pod.on(miss.node), cluster))
        if not contested[cluster.rows.by_name[miss.node]]
        or all(each.action != "removePods" for each in remedy.changes)
    ]
    return min(found, key=lambda each: sum(change.size for change in each.changes), default=None)


def _remedy(pod: Pod, cluster: Cluster) -> Remedy | None:
    row, changes = cluster.rows.by_name[pod.node_name], list[Edit]()
    with cluster.trial() as trial:
        for _ in range(_MAX_STEPS):
            if fits_on(pod, cluster):
                return Remedy(pod.node_name, changes)
            failing = (
                (rule, r)
                for rule in filters_for(pod, cluster)
                for r in rule(pod, cluster)
                if r.nodes[row]
            )
            first = next(failing, None)
            step = first and _step(pod, cluster, trial, *first)
            if not step:
                return None
            pod = step[0]
            changes.append(step[1])
    return None


def _step(
    pod: Pod, cluster: Cluster, trial: Trial, rule: Filter, rejection: Rejection
) -> tuple[Pod, Edit] | None:
    node, shortfall = cluster.nodes.by_name[pod.node_name], rejection.shortfall
    if rule is cordon.cordoned_nodes:
        return _tolerating(pod, CORDON)
    if rule is taints.untolerated_taints:
        blocking = (each for each in node.taints if each.effect in BLOCKING)
        return _tolerating(
            pod, next(each for each in blocking if not pod.node_rules.tolerates(each))
        )
    if rule in (node_affinity.unnamed_nodes, node_affinity.unmatched_node_affinity):
        return _less_choosy(pod, cluster)
    if rule is topology_spread.unmet_topology_spread:
        words = "set whenUnsatisfiable of its topology spread to ScheduleAnyway"
        return _without(pod, "hard_spread"), Edit("softenSpread", words, {})
    if rule is pod_affinity.unmet_pod_affinity:
        return _without(pod, "affinity"), Edit(
            "dropPodAffinity", "drop its required pod affinity", {}
        )
    if rule is pod_affinity.unmet_pod_anti_affinity:
        words = "drop its required pod anti-affinity"
        return _without(pod, "anti_affinity"), Edit("dropPodAntiAffinity", words, {})
    if shortfall is None:
        return None
    excess = float(shortfall.excess[cluster.rows.by_name[node.name]])
    return _asking_less(pod, shortfall.resource, excess) or _removing(
        pod, cluster, trial, shortfall, excess
    )


def _tolerating(pod: Pod, taint: wire.Taint) -> tuple[Pod, Edit]:
    toleration = wire.Toleration(taint.key, "Equal", taint.value, taint.effect)
    rules = structs.replace(pod.node_rules, tolerations=(*pod.node_rules.tolerations, toleration))
    words = f"tolerate {taint.key}{'=' * bool(taint.value)}{taint.value}:{taint.effect}"
    # A taint is there on purpose, so any other one change comes first.
    change = Edit("tolerate", words, {"toleration": structs.asdict(toleration)}, 1.5)
    return structs.replace(pod, node_rules=rules), change


def _less_choosy(pod: Pod, cluster: Cluster) -> tuple[Pod, Edit]:
    rules, labels = pod.node_rules, cluster.nodes.by_name[pod.node_name].labels
    unmet = [each for each in rules.selector.requirements if not each.accepts(labels.get(each.key))]
    if unmet:
        met = tuple(each for each in rules.selector.requirements if each not in unmet)
        rules, keys = structs.replace(rules, selector=Selector(met)), [each.key for each in unmet]
        change = Edit(
            "dropNodeSelector", f"drop {', '.join(keys)} from its nodeSelector", {"keys": keys}
        )
    else:
        rules = structs.replace(rules, required=None, named_nodes=None)
        change = Edit("dropNodeAffinity", "drop its required node affinity", {})
    return structs.replace(pod, node_rules=rules), change


def _without(pod: Pod, rule: str) -> Pod:
    return structs.replace(pod, neighbour_rules=structs.replace(pod.neighbour_rules, **{rule: ()}))


def _asking_less(pod: Pod, resource: str, excess: float) -> tuple[Pod, Edit] | None:
    asked = pod.demand.of(resource)
    left = int(asked - excess)
    if resource != CPU and left > 2**20:
        left -= left % 2**20
    if resource in ("", PODS) or resource.startswith("hugepages-") or left <= 0:
        return None
    requests = tuple((k, left if k == resource else v) for k, v in pod.demand.requests)
    amount = format_quantity(resource, left)
    words = f"request {amount} {resource} in all instead of {format_quantity(resource, asked)}"
    details = {"resource": resource, "amount": amount}
    lighter = structs.replace(pod, demand=structs.replace(pod.demand, requests=requests))
    return lighter, Edit("lowerRequest", words, details, 2 * (1 - left / asked))


def _removing(
    pod: Pod, cluster: Cluster, trial: Trial, shortfall: Shortfall, excess: float
) -> tuple[Pod, Edit] | None:
    gone: list[Pod] = []
    for each in sorted(
        cluster.pods_on(pod.node_name), key=lambda p: (-shortfall.freed_by(p), p.priority)
    ):
        if excess > 0 and shortfall.freed_by(each) and _can_go(each, cluster, gone):
            gone.append(each)
            excess -= shortfall.freed_by(each)
    if excess > 0:
        return None
    trial.remove(gone)
    names = [str(each) for each in gone]
    words = f"remove {', '.join(names)} from {pod.node_name}"
    return pod, Edit("removePods", words, {"pods": names}, 1.0 + len(gone))


def _can_go(pod: Pod, cluster: Cluster, gone: list[Pod]) -> bool:
    """Whether removing it as well frees its room, and leaves its gang whole."""
    if pod.uid not in cluster.pods or pod.lifetime >= Lifetime.DAEMON:
        return False
    gang = cluster.gangs.by_member.get(pod.uid)
    if gang and pod.terminating:
        return not cluster.gangs.will_come_back(pod)  # or its room would be held
    if gang is None or gang.group is None:
        return True
    # A trial does not change a gang's counts, so earlier steps' pods are found by their absence.
    leaving = [each for each in gang.at(*STAYING) if each.uid not in cluster.pods or each in gone]
    return gang.can_spare([*leaving, pod], *STAYING)
