"""Runs the filters, and says why no node passed: in kube-scheduler's words, and node by node."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np

from berth.allocators.protocol import allocators_of
from berth.cluster.indexes.rows import Indices, Mask, Vector
from berth.cluster.scarcity import scarce_resources
from berth.cluster.state import Cluster
from berth.filters import CROWDING_FILTERS, NODE_FILTERS, Filter, eligible, in_order
from berth.filters.rejection import Rejection, RequeueOn, Shortfall
from berth.filters.resources import insufficient_resources, with_free_resources
from berth.model.limits import MAX_DEVICES
from berth.model.pod import Pod
from berth.model.reasons import Reason
from berth.planner.diagnosis.causes import Miss, NoNodeFits, Stated
from berth.planner.diagnosis.diagnosis import Diagnosis, stated

# A node that the pod is not meant for is further off than any that is merely full.
_INELIGIBLE = 100.0
# One that has none of an extended resource or a class of device is further off still.
_WITHOUT_THE_RESOURCE = 10_000.0
_OTHER_RULE = 1.0
_RESOURCE = 0.001
# The node filters and the resource filter have quicker forms for when no reasons are needed.
_OTHER_FILTERS = tuple(
    each for each in in_order() if each not in (*NODE_FILTERS, insufficient_resources)
)


def filters_for(pod: Pod, cluster: Cluster) -> tuple[Filter, ...]:
    """Returns the filters that apply to the pod, in order."""
    return in_order(_claim_filters(pod, cluster))


def feasible_nodes(
    pod: Pod, cluster: Cluster, outside: Rejection | None = None
) -> Mask | Diagnosis:
    """Returns the nodes that pass all filters and are not `outside`, or why there are none."""
    if (feasible := passing_nodes(pod, cluster, outside)) is not None:
        return feasible
    if refused := prefilter(pod, cluster):
        return refused
    by_filter = [list(rule(pod, cluster)) for rule in filters_for(pod, cluster)]
    return _diagnose([[outside], *by_filter] if outside else by_filter, pod, cluster)


def passing_nodes(pod: Pod, cluster: Cluster, outside: Rejection | None = None) -> Mask | None:
    """Returns the feasible nodes, or None if there are none. It works out no reasons."""
    if prefilter(pod, cluster):
        return None
    feasible = eligible(pod, cluster) & with_free_resources(pod, cluster)
    if outside:
        feasible &= ~outside.nodes
    if not feasible.any():
        return None
    for rule in _other_filters(pod, cluster):
        for rejection in rule(pod, cluster):
            feasible &= ~rejection.nodes
    return feasible if feasible.any() else None


def fits_on(pod: Pod, cluster: Cluster, outside: Rejection | None = None) -> bool:
    """Whether the pod passes the filters on the node that it names."""
    if prefilter(pod, cluster) or pod.node_name not in cluster.nodes.by_name:
        return False
    row = cluster.rows.by_name[pod.node_name]
    rejections = chain(
        [outside] if outside else [], *(rule(pod, cluster) for rule in filters_for(pod, cluster))
    )
    return not any(rejection.nodes[row] for rejection in rejections)


def eligible_nodes(pod: Pod, cluster: Cluster) -> Mask:
    """Returns the nodes that might take the pod, whatever else runs there."""
    return eligible(pod, cluster) & (prefilter(pod, cluster) is None)


def nodes_with_room(pod: Pod, cluster: Cluster) -> Mask:
    """Returns the nodes that might take the pod now, or once other pods have come."""
    passing = eligible_nodes(pod, cluster)
    for rule in (*CROWDING_FILTERS, *_claim_filters(pod, cluster)):
        for rejection in rule(pod, cluster):
            passing &= ~rejection.nodes
    return passing


def _other_filters(pod: Pod, cluster: Cluster) -> Sequence[Filter]:
    return (*_OTHER_FILTERS, *_claim_filters(pod, cluster)) if pod.claims else _OTHER_FILTERS


def _claim_filters(pod: Pod, cluster: Cluster) -> list[Filter]:
    return [rule for each in allocators_of(cluster) for rule in each.filters] if pod.claims else []


def prefilter(pod: Pod, cluster: Cluster) -> Diagnosis | None:
    """Returns a cause that rules out every node at once, if there is one."""
    if refused := _refusal_of_the_pod_itself(pod, cluster):
        return refused
    if not cluster.nodes:
        return stated(Reason.UNSCHEDULABLE, "no nodes available to schedule pods")
    if pod.namespace not in cluster.namespaces:
        # Its labels may put the pod under a policy or an anti-affinity term.
        message = f"waiting to see the labels of namespace {pod.namespace}"
        return stated(Reason.WAITING_FOR_NAMESPACE, message)
    if (queue := cluster.quotas.of(pod.namespace)) and queue.problem:
        message = f"Queue {queue.name} is unusable: {queue.problem}"
        return Diagnosis(Stated(Reason.INVALID_SPEC, message, queue.name))
    if pod.node_rules.named_nodes == frozenset():
        return Diagnosis(NoNodeFits(len(cluster.nodes), ("pod affinity terms conflict",)))
    for allocator in allocators_of(cluster) if pod.claims else ():
        if refusal := allocator.prefilter(pod, cluster):
            message, reason, requeue_on = refusal
            if reason:
                return stated(Reason(reason), message, requeue_on)
            return Diagnosis(NoNodeFits(len(cluster.nodes), (message,)), requeue_on)
    return None


def _refusal_of_the_pod_itself(pod: Pod, cluster: Cluster) -> Diagnosis | None:
    if pod.over_limit:
        return stated(Reason.LIMIT_EXCEEDED, pod.over_limit)
    if problem := pod.gang_problem or pod.protection_problem:
        return stated(Reason.INVALID_SPEC, problem)
    if pod.awaits_workload and (owner := pod.controller):
        unseen = cluster.gangs.unseen_above(pod) or f"{owner.kind} {pod.namespace}/{owner.name}"
        message = f"waiting to see {unseen}, which may be a gang"
        return stated(Reason.WAITING_FOR_WORKLOAD, message)
    if pod.unsupported:
        cause = NoNodeFits(len(cluster.nodes), (pod.unsupported,), Reason.UNSUPPORTED_FEATURE)
        return Diagnosis(cause)
    return None


def _diagnose(by_filter: list[list[Rejection]], pod: Pod, cluster: Cluster) -> Diagnosis:
    """Builds kube-scheduler's message, counting each node under the first filter that it fails."""
    remaining = cluster.nodes.present
    but_for_room = remaining.copy()
    counts: Counter[str] = Counter()
    requeue_on = RequeueOn.NONE
    lacking: Counter[str] = Counter()
    sentences: list[str] = []
    for rejections in by_filter:
        by_reason: dict[str, Mask] = {}
        details: dict[str, Callable[[Mask], str]] = {}
        for nodes, reason, lifted_by, shortfall, detail, _ in rejections:
            if RequeueOn.ROOM not in lifted_by:
                but_for_room &= ~nodes
            if (hit := nodes & remaining).any():
                by_reason[reason] = hit | by_reason.get(reason, False)
                requeue_on |= lifted_by
                if detail:
                    details.setdefault(reason, detail)
                if shortfall and shortfall.resource:
                    lacking[shortfall.resource] = int(np.count_nonzero(hit))
        for reason, nodes in by_reason.items():
            counts[reason] += int(np.count_nonzero(nodes))
            remaining = remaining & ~nodes
        sentences += (detail(by_reason[reason]) for reason, detail in details.items())
    # Sorted as text, as kube-scheduler does: "10 ..." comes before "2 ...".
    histogram = tuple(sorted(f"{count} {reason}" for reason, count in counts.items()))
    scarcest = tuple(name for name, count in lacking.items() if count == max(lacking.values()))
    details_given = tuple(filter(None, sentences))
    queue = cluster.quotas.name_of(pod.namespace) if RequeueOn.QUOTA in requeue_on else ""
    cause = NoNodeFits(
        len(cluster.nodes), histogram, details=details_given, scarcest=scarcest, queue=queue
    )
    return Diagnosis(cause, requeue_on, lacks_only_room=bool(but_for_room.any()))


class Misses:
    """Ranks the nodes by how near each comes to fitting a pod."""

    def __init__(self, pod: Pod, cluster: Cluster, outside: Rejection | None = None) -> None:
        self._cluster = cluster
        own = [each for rule in NODE_FILTERS for each in rule(pod, cluster)]
        own += [outside] if outside else []
        others = [
            e
            for rule in filters_for(pod, cluster)
            if rule not in NODE_FILTERS
            for e in rule(pod, cluster)
        ]
        self._rejections = own + others
        self.eligible: Mask = cluster.nodes.present.copy()
        distance = np.zeros(len(cluster.rows))
        for nodes, *_ in own:
            self.eligible &= ~nodes
            distance += _INELIGIBLE * nodes
        is_held, is_ruled_out = np.zeros(len(distance), np.bool_), ~self.eligible
        for nodes, _, lifted_by, shortfall, *_ in others:
            if shortfall and shortfall.resource:
                lacking = self._lacking(shortfall)
                share = lacking / float(pod.demand.of(shortfall.resource))
                distance += nodes * (_RESOURCE + share.clip(0, _INELIGIBLE / 10))
                is_held |= nodes
                is_ruled_out |= lacking > 0
                continue
            is_ruled_out |= nodes
            if RequeueOn.DEVICES in lifted_by:
                # Without a shortfall, the node would lack devices even if all were free.
                missing = shortfall.excess if shortfall else MAX_DEVICES + 1
                distance += nodes * (_OTHER_RULE + _RESOURCE * missing)
            else:
                distance += _OTHER_RULE * nodes
        scarce = scarce_resources(pod, cluster)
        for has in scarce.values():
            distance += _WITHOUT_THE_RESOURCE * ~has
        requested = dict(pod.demand.requests)
        self._with_devices = {words: has for words, has in scarce.items() if words not in requested}
        self._distance = distance
        self.only_held: Mask = is_held & ~is_ruled_out
        """The nodes that would do, if the resources that are free on them were not held."""

    def nearest(self, count: int) -> list[Miss]:
        rows: Indices = self._cluster.nodes.in_name_order
        distance = self._distance[rows]
        order = (
            distance.argmin(0, keepdims=True) if count == 1 else np.argsort(distance, kind="stable")
        )
        return [self._miss(row) for row in rows[order[:count]].tolist()]

    def of(self, node_name: str) -> Miss:
        return self._miss(self._cluster.rows.by_name[node_name])

    def _miss(self, row: int) -> Miss:
        short, said, has_detail, is_held = [], dict[str, str](), False, False
        absent = [f"has no {words}" for words, has in self._with_devices.items() if not has[row]]
        for each in (each for each in self._rejections if each.nodes[row]):
            if each.shortfall and each.shortfall.resource:
                lacking, is_held = int(self._lacking(each.shortfall)[row]), True
                short += [(each.shortfall.resource, lacking)] if lacking > 0 else []
            elif absent and RequeueOn.DEVICES in each.requeue_on:
                said |= dict(zip(absent, absent, strict=True))
            else:
                said[each.reason], has_detail = each.of_one_node, each.detail is not None
        name = self._cluster.rows.names[row]
        is_held &= not short
        return Miss(name, tuple(short), tuple(said), tuple(said.values()), has_detail, is_held)

    def _lacking(self, shortfall: Shortfall) -> Vector:
        """Room that is held is still free, so a node is not short of it."""
        return shortfall.excess - self._cluster.held[shortfall.resource]
