"""Moves pods whose hard rules held when they were placed, and no longer do."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from msgspec import structs

from berth.cluster import node_matching
from berth.cluster.arrays import Vector
from berth.cluster.column import ABSENT
from berth.model.neighbour_rules import PodTerm
from berth.model.node import CORDON
from berth.model.pod import Pod
from berth.model.rebalance_resource import Repair
from berth.planner.queue import shape
from berth.planner.rebalance.draft import Draft, by_harm
from berth.planner.rebalance.move import Batch, Move, is_stand_in
from berth.planner.rebalance.skew import Skew, SpreadRule
from berth.planner.rebalance.task import Task

_NODES_PER_STRETCH = 8
_MOST_SEARCHES = 16
_PROBLEMS: dict[Repair, str] = {
    "Taints": "a NoSchedule taint is not tolerated",
    "NodeAffinity": "the node is not one that is required",
    "PodAntiAffinity": "a required anti-affinity does not hold",
    "TopologySpread": "maxSkew is exceeded",
}


def repair(draft: Draft) -> Iterator[Task | None]:
    """Yields None where it has only looked."""
    repairs, survey = draft.rules.repairs, draft.survey
    if repairs & {"Taints", "NodeAffinity"}:
        yield from _on_wrong_nodes(draft)
    for term, holders in survey.shunning.items() if "PodAntiAffinity" in repairs else ():
        offenders = partial(_too_close, draft, term, holders)
        yield _task(draft, "PodAntiAffinity", offenders, None)
    for key, rule in survey.spread_rules.items() if "TopologySpread" in repairs else ():
        offenders = partial(_surplus, draft, rule, survey.spreading[key])
        yield _task(draft, "TopologySpread", offenders, rule)


def _on_wrong_nodes(draft: Draft) -> Iterator[Task | None]:
    for index, name in enumerate(sorted(draft.cluster.nodes.by_name)):
        if "Taints" in draft.rules.repairs:
            yield from filter(
                None, [_task(draft, "Taints", partial(_intolerant, draft, name), None)]
            )
        if "NodeAffinity" in draft.rules.repairs:
            misplaced = partial(_misplaced, draft, name)
            yield from filter(None, [_task(draft, "NodeAffinity", misplaced, None)])
        if not index % _NODES_PER_STRETCH:
            yield None


def _task(
    draft: Draft, reason: Repair, offenders: Callable[[], list[Pod]], mends: SpreadRule | None
) -> Task | None:
    found = offenders()
    subject = f"{reason} {min(map(str, found))}" if found else ""
    return Task(subject, partial(_mend, draft, reason, offenders, mends)) if found else None


def _mend(
    draft: Draft, reason: Repair, offenders: Callable[[], list[Pod]], mends: SpreadRule | None
) -> None:
    """Asks anew after each move, since one move can mend the rule for several pods."""
    causes: dict[str, str] = {}
    refusals: dict[object, str] = {}
    first, moves_before, remaining = None, len(draft.batches), offenders()
    while remaining and len(refusals) < _MOST_SEARCHES:
        pod = remaining.pop(0)
        first, place = first or pod, (shape(pod), pod.node_name)
        found: Move | str = draft.protection.any_cause(pod) or draft.quota.objection([pod])
        if not found and not (found := refusals.get(place, "")):
            found = draft.best_move(pod, reason, mends)
            if isinstance(found, str):
                refusals[place] = found
                draft.note_homeless(pod)
        if isinstance(found, str):
            causes[pod.uid] = found
        else:
            draft.accept(Batch([found]))
            remaining = [each for each in offenders() if each.uid not in causes]
    if first and len(draft.batches) == moves_before:
        draft.block(str(first), reason, _PROBLEMS[reason], causes.values())


def _intolerant(draft: Draft, name: str) -> list[Pod]:
    """A cordon does not count, since it promises to leave running pods alone."""
    node = draft.cluster.nodes.by_name.get(name)
    taints = (
        [t for t in node.taints if t.effect == "NoSchedule" and t.key != CORDON.key] if node else []
    )
    pods = draft.cluster.pods_on(name) if taints else []
    return _ours(draft, (pod for pod in pods if not all(map(pod.node_rules.tolerates, taints))))


def _misplaced(draft: Draft, name: str) -> list[Pod]:
    cluster = draft.cluster
    node = cluster.nodes.by_name.get(name)
    if node is None:
        return []
    has_pools = any(policy.pool for policy in cluster.policies.by_name.values())

    def is_misplaced(pod: Pod) -> bool:
        if pod.pins and draft.protection.lasting(pod):
            return False  # spares a mask for each DaemonSet pod
        rules, row = pod.node_rules, cluster.rows.by_name[name]
        pools = cluster.policies.treatment(pod.identity).pools if has_pools else ()
        return not (
            all(pool.nodes.matches(node.labels) for pool in pools)
            and rules.selector.matches(node.labels)
            and (
                rules.required is None or node_matching.matching_affinity(cluster.nodes, rules)[row]
            )
        )

    pods = map(cluster.pods.__getitem__, cluster.uids_by_node.get(name, ()))
    picky = (
        pod
        for pod in pods
        if has_pools or pod.node_rules.selector.requirements or pod.node_rules.required is not None
    )
    return _ours(draft, filter(is_misplaced, picky))


def _too_close(draft: Draft, term: PodTerm, holders: list[Pod]) -> list[Pod]:
    cluster = draft.cluster
    staying = structs.replace(term.query, counts_terminating=False)
    domains, counts_itself = cluster.nodes.label(term.topology_key), cluster.matcher(staying)
    totals = domains.totals(cluster.present_or_held(staying))

    def is_too_close(pod: Pod) -> bool:
        domain = domains.ids[cluster.rows.by_name[pod.node_name]]
        matching = totals[domain] if domain != ABSENT else 0
        return bool(matching > 1 or (matching == 1 and not counts_itself(pod)))

    return _ours(draft, filter(is_too_close, _current(draft, holders)))


def _surplus(draft: Draft, rule: SpreadRule, holders: list[Pod]) -> list[Pod]:
    """Those of the fullest domain first, among pods that are alike in harm."""
    cluster, skew = draft.cluster, Skew(rule, draft.cluster)
    if not skew.excess:
        return []
    surplus: Vector = skew.surplus

    def surplus_at(pod: Pod) -> float:
        return float(surplus[cluster.rows.by_name[pod.node_name]])

    counted = filter(cluster.matcher(rule.spread.query), _current(draft, holders))
    found = _ours(draft, filter(surplus_at, counted))
    return sorted(found, key=lambda pod: (by_harm(pod), -surplus_at(pod)))


def _current(draft: Draft, pods: list[Pod]) -> Iterator[Pod]:
    return filter(None, (draft.cluster.pods.get(pod.uid) for pod in pods))


def _ours(draft: Draft, pods: Iterable[Pod]) -> list[Pod]:
    """Another scheduler's pods and another policy's nodes are not worth a word in the status."""
    cluster, names = draft.cluster, draft.around.names
    ours = [
        pod
        for pod in pods
        if pod.scheduler_name in names and not cluster.is_leaving(pod) and not is_stand_in(pod)
        if draft.governs(pod.node_name)
        and draft.policy in cluster.policies.treatment(pod.identity).rebalanced_by
    ]
    return sorted(ours, key=lambda pod: (by_harm(pod), pod.name))
