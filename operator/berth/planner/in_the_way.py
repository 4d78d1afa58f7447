"""Finds what keeps work from room that exists: the holds of others, or its Queue's standing."""

from dataclasses import replace

import numpy as np

from berth.cluster.indexes.rows import Mask
from berth.cluster.quota.tree import queue_of_account
from berth.cluster.state import Cluster
from berth.filters.rejection import Rejection
from berth.model.pod import Pod
from berth.model.quantity import PODS
from berth.model.reasons import Reason
from berth.planner.arbiter.entitlement import Tier
from berth.planner.diagnosis.causes import Miss, NoNodeFits
from berth.planner.diagnosis.diagnosis import Diagnosis
from berth.planner.diagnosis.names import name_of_holder
from berth.planner.diagnosis.shortages import HeldFor, NoSuchLabel, TooFewNodes
from berth.planner.diagnosis.standing import QueueStanding, Rule
from berth.planner.feasibility import Misses, eligible_nodes, passing_nodes, prefilter
from berth.planner.holds import ABOVE_ALL, Holds
from berth.planner.unit import SchedulingUnit


def with_nearest_miss(why: Diagnosis, pod: Pod, holds: Holds) -> Diagnosis:
    """Adds the node that comes nearest to fitting a pod, and who holds room that would do."""
    if not isinstance(why.cause, NoNodeFits) or prefilter(pod, holds.cluster):
        return why
    misses = Misses(pod, holds.cluster)
    (nearest,) = misses.nearest(1)
    # Setting the holds aside takes long if there are many, and most keep only resources.
    nodes = misses.only_held if misses.only_held.any() else held_nodes(pod, holds)
    if held := holders_on(nodes, pod, holds):
        in_order = holds.cluster.nodes.in_name_order
        nearest = Miss(holds.cluster.rows.names[int(in_order[nodes[in_order]][0])], is_held=True)
    return why._replace(cause=replace(why.cause, nearest=nearest)).with_behind(held)


def held_nodes(pod: Pod, holds: Holds, outside: Rejection | None = None) -> Mask:
    """For a pod that fits nowhere, returns the nodes that it would fit if no room were held."""
    cluster = holds.cluster
    nodes = np.zeros(len(cluster.rows), np.bool_)
    if cluster.has_holds:
        nodes = large_enough(pod, cluster, beside_pods=True) & (cluster.held[PODS] > 0)
    if not nodes.any():
        return nodes
    with holds.seen_by(ABOVE_ALL):
        passing = passing_nodes(pod, cluster, outside)
    return nodes & (False if passing is None else passing)


def holders_on(nodes: Mask | None, reader: Pod, holds: Holds) -> HeldFor | None:
    """Names those whose holds bind the requester of the open block. None stands for all nodes."""
    if nodes is not None and not nodes.any():
        return None
    rows, counted = holds.cluster.rows.by_name, holds.cluster.pacer.paced(holds.counted())
    held = {p.group or p.uid: p for p in counted if nodes is None or nodes[rows[p.node_name]]}
    return HeldFor(frozenset(name_of_holder(p, reader) for p in held.values())) if held else None


def queue_standing(why: Diagnosis, unit: SchedulingUnit, cluster: Cluster) -> QueueStanding | None:
    """Says what the unit may take from other Queues, if they use what it finds no room for."""
    quotas, work = cluster.quotas, unit.entitlement
    if not work.named or work.tier is Tier.SYSTEM or why.reason is not Reason.UNSCHEDULABLE:
        return None
    if not why.lacks_only_room or isinstance(why.behind, NoSuchLabel | TooFewNodes):
        return None
    others = (quotas.bound(name) for name in quotas.by_name if name != work.queue)
    if not any(used and key[1] in work.named for use in others for key, used in use.items()):
        return None
    if not large_enough(unit.members[0], cluster, beside_pods=False).any():
        return None
    if (queue := quotas.by_name.get(work.queue)) is None:
        return QueueStanding(Rule.NO_QUEUE, "") if why.preemption else None
    if parent := quotas.tree.overcommitted_above(queue.name):
        return QueueStanding(Rule.UNDER_OVERPROMISED, parent)
    if work.guarantor and queue.reclaim != "Never":
        return QueueStanding(Rule.WITHIN_AN_ANCESTOR, queue_of_account(work.guarantor))
    if queue.reclaim == "Never":
        rule = Rule.NEVER_RECLAIMS
    elif work.is_guaranteed:
        rule = Rule.WITHIN_GUARANTEE
    else:
        rule = Rule.BORROWS_BY_SHARE if queue.reclaim == "FairShare" else Rule.BORROWS
    return QueueStanding(rule, queue.name)


def large_enough(pod: Pod, cluster: Cluster, *, beside_pods: bool) -> Mask:
    """Returns the eligible nodes that have what the pod requests, whatever is held there."""
    nodes = eligible_nodes(pod, cluster)
    for resource, amount in pod.demand.requests:
        taken = cluster.requested[resource] if beside_pods else 0
        nodes = nodes & (cluster.nodes.allocatable[resource] - taken >= float(amount))
    return nodes
