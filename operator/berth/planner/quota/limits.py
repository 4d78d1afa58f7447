"""Says when a waiter's cause is its Queue's limit, so that no autoscaler buys nodes for it."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from berth.cluster.indexes.rows import Mask
from berth.cluster.quota.guarantees import Use
from berth.cluster.quota.tree import queue_of_account
from berth.cluster.state import Cluster
from berth.filters.quota import would_keep_what_it_borrows
from berth.filters.rejection import RequeueOn
from berth.model.pod import Pod
from berth.model.quantity import is_extended
from berth.model.queue import NodeLabels, Queue
from berth.model.reasons import Reason
from berth.planner.diagnosis.causes import NoNodeFits, PastGuarantee, PastLimit
from berth.planner.diagnosis.diagnosis import Diagnosis
from berth.planner.feasibility import eligible_nodes, prefilter
from berth.planner.gangs.promises import usable_nodes
from berth.planner.queue.entry import QueueEntry
from berth.planner.queue.scheduling_queue import SchedulingQueue
from berth.planner.quota.empty_pools import must_have
from berth.planner.unit import SchedulingUnit


def limits_on(unit: SchedulingUnit, cluster: Cluster) -> list[PastLimit]:
    """Returns the limits that bear on the unit, as the holds of the open block leave them."""
    queue = cluster.quotas.of(unit.members[0].namespace)
    if queue is None or (cluster.nodes and prefilter(unit.members[0], cluster)):
        return []
    return list(_limits(unit, queue, cluster))


def limit_to_resize(unit: SchedulingUnit, cluster: Cluster) -> Diagnosis | None:
    """Says so if a pod's growth would pass a limit that covers its node."""
    labels = cluster.nodes.by_name[unit.members[0].node_name].labels.items()
    for limit in limits_on(unit, cluster):
        if limit.used + limit.asked > limit.most and labels >= set(limit.key[0]):
            return Diagnosis(limit)
    return may_not_borrow(unit, cluster)


def with_limit(diagnosis: Diagnosis, limits: Sequence[PastLimit]) -> Diagnosis:
    """Names a limit that stops the unit on all nodes, or on some where nothing else does."""
    is_the_only_cause = RequeueOn.QUOTA in diagnosis.requeue_on
    for limit in sorted(limits, key=lambda each: not each.is_inescapable):
        if limit.used + limit.asked > limit.most and (limit.is_inescapable or is_the_only_cause):
            elsewhere = RequeueOn.NONE if limit.is_inescapable else diagnosis.requeue_on
            return Diagnosis(limit, RequeueOn.QUOTA | elsewhere)
    if is_the_only_cause and isinstance(cause := diagnosis.cause, NoNodeFits):
        return diagnosis._replace(cause=replace(cause, reason=Reason.QUOTA_EXCEEDED))
    return diagnosis


def may_not_borrow(unit: SchedulingUnit, cluster: Cluster) -> Diagnosis | None:
    """Says so if no node could help, since the pod is never reclaimed and would borrow on each."""
    quotas = cluster.quotas
    if not (queue := quotas.name_of(unit.members[0].namespace)):
        return None
    kept = [pod for pod in unit.members if pod.is_never_reclaimed or quotas.is_protected(pod)]
    if not kept or prefilter(kept[0], cluster):
        return None
    is_protected = not kept[0].is_never_reclaimed
    exceeds = partial(_exceeds_guarantee, unit, queue, cluster)
    is_whole = is_protected and len(kept) == len(unit.members)
    if not _would_borrow_anywhere(kept[0], queue, cluster) and not (
        is_whole and exceeds(quotas.protected(queue))
    ):
        return None
    is_too_large = is_whole and exceeds({})
    message = f"It is never reclaimed, so its devices must fit in the guarantee of Queue {queue}."
    if is_protected:
        message = (
            "It is protected from reclaim, so it may not borrow, and it does not fit in the"
            f" guarantee of Queue {queue}{'' if is_too_large else ' beside other protected pods'}."
        )
    cause = PastGuarantee(Reason.QUOTA_EXCEEDED, message, queue, is_too_large)
    return Diagnosis(cause, RequeueOn.QUOTA)


def _would_borrow_anywhere(pod: Pod, queue: str, cluster: Cluster) -> bool:
    usable = large_enough(pod, cluster)
    return (
        bool(usable.any())
        and not (usable & ~would_keep_what_it_borrows(pod, queue, cluster).nodes).any()
    )


def _exceeds_guarantee(unit: SchedulingUnit, queue: str, cluster: Cluster, use: Use) -> bool:
    """Whether the unit as a whole asks for more than this use leaves of the guarantee."""
    quotas = cluster.quotas
    written, asked = quotas.guarantees.of[queue], dict(unit.requests)
    classes = quotas.sets.layout.all_classes or [quotas.sets.covering(())]
    offered = {k for where in classes for k in quotas.guarantees.terms(queue, where)}
    return any(
        asked.get(resource, 0) > max(quotas.guarantees.headroom(queue, classes, resource, use), 0)
        for resource in offered
        if is_extended(resource) or ((), resource) in written
    )


def split_by_headroom(
    entry: QueueEntry, why: Diagnosis, limits: Sequence[PastLimit], queue: SchedulingQueue
) -> tuple[set[str], Diagnosis | None]:
    """Returns the entry's pods that would find the limit used up by waiters ahead, and why."""
    limits = [each for each in limits if each.is_inescapable]
    if why.reason != Reason.UNSCHEDULABLE or why.nominated or not limits:
        queue.claim_headroom(entry, Counter())
        return set(), None
    count = 1 if entry.is_gang else len(entry.uids)

    def ahead(limit: PastLimit) -> int:
        # A gang that reserves is among the waiters ahead too.
        return max(queue.headroom.ahead_of(entry, (limit.queue, limit.key)) - limit.reserved, 0)

    def fitting(limit: PastLimit) -> int:
        return max(limit.most - limit.used - ahead(limit), 0) // limit.asked

    tightest = min(limits, key=fitting)
    admitted = min(count, fitting(tightest))
    queue.claim_headroom(entry, Counter({(e.queue, e.key): e.asked * admitted for e in limits}))
    if admitted == count:
        return set(), None
    first = heapq.nsmallest(admitted, entry.uids, key=entry.uids.rank_of)
    is_awaited = bool(admitted or ahead(tightest))
    refusal = Diagnosis(replace(tightest, is_awaited=is_awaited), RequeueOn.QUOTA)
    return set(entry.uids).difference(first), refusal


def _limits(unit: SchedulingUnit, queue: Queue, cluster: Cluster) -> Iterator[PastLimit]:
    quotas, asked = cluster.quotas, dict(unit.requests)
    for account, key, most in quotas.tree.limits[queue.name]:
        labels, resource = key
        if asked.get(resource):
            askers = {(p.node_rules, p.demand): p for p in unit.members if p.demand.of(resource)}
            if resource in dict(unit.pods.min_resources) and unit.gang:
                sizes = cluster.nodes.allocatable[resource] * usable_nodes(unit.gang, cluster)
                parts = quotas.within_limits(queue, resource, asked[resource], sizes, unit.owner)
                is_inescapable = not labels or sum(parts.values()) < min(
                    asked[resource], sizes.sum()
                )
            else:
                pods = cluster.pacer.paced(askers.values())
                is_inescapable = not labels or all(_is_confined(p, labels, cluster) for p in pods)
            used = quotas.against_limit(account, key, unit.members[0].group)
            kept = quotas.kept(account, (), unit.members[0].group, with_reservation=False)
            reserved = max(used - kept.get(key, 0), 0)
            name = queue_of_account(account)
            yield PastLimit(name, key, most, used, asked[resource], is_inescapable, reserved)


def large_enough(pod: Pod, cluster: Cluster) -> Mask:
    usable: Mask = eligible_nodes(pod, cluster)
    for resource, amount in (*pod.demand.requests, *((k, 1) for k, _ in pod.demand.devices)):
        usable = usable & (cluster.nodes.allocatable[resource] >= float(amount))
    return usable


def _is_confined(pod: Pod, labels: NodeLabels, cluster: Cluster) -> bool:
    if (usable := large_enough(pod, cluster)).any():
        return not (usable & ~cluster.quotas.sets.layout.nodes_in(labels)).any()
    return must_have(pod, labels, cluster)
