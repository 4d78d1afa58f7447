"""Sorts a gang's members into those that are interchangeable."""

from collections.abc import Hashable

from berth.cluster.query_index import QueryIndex
from berth.cluster.state import Cluster
from berth.model.pod import Pod
from berth.model.quantity import PODS
from berth.model.query import PodQuery
from berth.planner.claim import Claim

Shape = list[Pod]


def shapes_of(claim: Claim, cluster: Cluster) -> list[Shape]:
    """Labels count only where a rule reads them: an indexed Job gives each pod its own."""
    queries: QueryIndex[PodQuery] = QueryIndex()
    for rules in {pod.neighbour_rules for pod in claim.members}:
        for query in rules.hard_queries:
            queries.add(query, query)
    shapes: dict[Hashable, Shape] = {}
    for pod in claim.members:
        labels = cluster.namespace_labels(pod)
        treatment = cluster.policies.treatment(pod.identity)
        opinion = cluster.opinions.by_pod.get(pod.uid)
        seen_by = (
            frozenset(queries.matching(pod.identity, labels)),
            frozenset(term for term, _ in cluster.bars.about(pod.identity, labels)),
            (treatment.pools, treatment.max_link_utilization),
            treatment.filters and (treatment.filters, pod.identity),
            opinion and (opinion.asked, frozenset(opinion.refusals)),
            tuple(role.includes(pod) for role, _ in claim.need.roles),
        )
        own = (
            pod.demand,
            pod.node_rules,
            pod.neighbour_rules,
            pod.claims,
            pod.unsupported,
            pod.priority,
        )
        shapes.setdefault((own, seen_by), []).append(pod)
    return list(shapes.values())


def bulk(pod: Pod, cluster: Cluster) -> float:
    """The largest share that the pod takes of any resource of the largest node."""
    sizes = cluster.nodes.allocatable
    shares = (
        amount / float(sizes[resource].max(initial=1))
        for resource, amount in pod.demand.requests
        if resource != PODS
    )
    return max(shares, default=0.0)
