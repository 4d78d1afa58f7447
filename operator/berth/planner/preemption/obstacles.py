"""Finds what is in the way of a preemption: protected victims, or too few victims at all."""

from collections.abc import Mapping, Sequence

import numpy as np

from berth.model.pod import Pod
from berth.planner.diagnosis.names import name_of_budget, name_of_pod
from berth.planner.diagnosis.no_victims import BlockedBy, NoRoomGained, Refused
from berth.planner.feasibility import eligible_nodes
from berth.planner.preemption.victim_policy import LowerPriority
from berth.planner.preemption.ways import Way


def budgets_in_the_way(
    victims: Sequence[Pod], policy: LowerPriority, namespace: str, patient_until: float
) -> tuple[BlockedBy | None, list[Pod]]:
    """Returns the budgets that keep victims, and the victims that stay only for the patience."""
    allowed = policy.disruptions_allowed
    broken = [
        (pod, name_of_budget(each, namespace))
        for pod, each in policy.broken_budgets(victims)
        if allowed.is_strict(pod)
    ]
    if lasting := [
        name
        for pod, name in broken
        if allowed.is_strict_by_policy(pod) or not policy.reclaimed_by(pod)
    ]:
        return BlockedBy(frozenset(lasting)), []
    names = frozenset(name for _, name in broken)
    return BlockedBy(names, patient_until) if names else None, [pod for pod, _ in broken]


def refusal_in_the_way(
    victims: Sequence[Pod], refusals: Mapping[str, str], namespace: str
) -> Refused | None:
    for pod in victims:
        if pod.uid in refusals:
            return Refused(name_of_pod(pod, namespace), refusals[pod.uid])
    return None


def no_room_gained(way: Way, policy: LowerPriority) -> NoRoomGained:
    cluster, unit = policy.cluster, way.unit
    if not unit.entitlement.queue or unit.is_minimum:
        return NoRoomGained(way.reclaiming is not None)
    (slots, _), eligible = policy.touchable(), eligible_nodes(unit.members[0], cluster)
    rows, has_enough, fitting = cluster.table.rows[slots], True, eligible
    for resource, amount in unit.members[0].demand.requests:
        gained = np.bincount(rows, cluster.table.requests(resource)[slots], len(eligible))
        room = (cluster.free(resource) + gained).clip(0)
        has_enough &= bool(room.sum(where=eligible) >= float(amount))
        fitting = fitting & (room >= float(amount))
    return NoRoomGained(way.reclaiming is not None, is_fragmented=has_enough and not fitting.any())
