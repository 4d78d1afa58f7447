from collections.abc import Iterator
from functools import partial

from berth.cluster.state import Cluster
from berth.filters.rejection import Obstacle, Rejection, Relief, exceeding
from berth.model.neighbour_rules import PodTerm
from berth.model.pod import Pod


def unmet_pod_affinity(pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
    """Nodes whose domain lacks a pod that the pod must be near."""
    terms = pod.neighbour_rules.affinity
    if not terms:
        return
    query = terms[0].query
    topologies = [cluster.nodes.label(term.topology_key) for term in terms]
    nearby = [domains.in_own_domain(cluster.census[query]) for domains in topologies]
    # Pods that only want each other could otherwise never start.
    is_first = not any(pods.any() for pods in nearby) and query.matches(
        pod.identity, cluster.namespace_labels(pod)
    )
    for domains, pods in zip(topologies, nearby, strict=True):
        unmet = ~domains.present if is_first else pods == 0
        yield Rejection(unmet, "node(s) didn't match pod affinity rules", Obstacle.OWN_RULES)


def unmet_pod_anti_affinity(pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
    """Nodes whose domain holds a pod that the pod must avoid."""
    reason = "node(s) didn't match pod anti-affinity rules"
    for term in pod.neighbour_rules.anti_affinity:
        avoided = cluster.present_or_held(term.query)
        nearby = cluster.nodes.label(term.topology_key).in_own_domain(avoided)
        yield exceeding(Relief(nearby, cluster.matcher(term.query)), reason, Obstacle.OWN_RULES)


def barred_by_placed_pods(pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
    """Nodes whose domain holds a pod that must avoid this one."""
    reason = "node(s) didn't satisfy existing pods anti-affinity rules"
    for term, holders in cluster.bars.about(pod.identity, cluster.namespace_labels(pod)):
        nearby = cluster.nodes.label(term.topology_key).in_own_domain(holders)
        yield exceeding(Relief(nearby, partial(_holds, term)), reason, Obstacle.OTHERS_RULES)


def _holds(term: PodTerm, pod: Pod) -> int:
    return pod.neighbour_rules.bars.count(term)
