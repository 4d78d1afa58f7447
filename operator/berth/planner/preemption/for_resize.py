"""Treats what a Deferred resize adds as a pod that can go to one node only."""

from collections.abc import Iterable

from msgspec import structs

from berth.cluster.state import Cluster
from berth.filters.rejection import Shortfall
from berth.filters.resources import insufficient_resources
from berth.model import wire
from berth.model.affinity import NeighbourRules, NodeRules, NodeTerm
from berth.model.pod import Pod
from berth.model.requests import Amounts, Requests
from berth.model.selectors import EVERYTHING, Requirement
from berth.planner.preemption.for_gang import PreemptionPlan
from berth.planner.preemption.on_node import choose_on
from berth.planner.preemption.victim_policy import VictimPolicy

_SUFFIX = "/resize"
_NO_NEIGHBOUR_RULES = NeighbourRules((), (), (), (), (), (), ())


def growth_of(pod: Pod) -> Pod:
    """Returns a pod that asks for the difference. No rule of placement bears on a resize."""
    assert pod.demand.resize is not None
    here = frozenset([pod.node_name])
    term = NodeTerm(EVERYTHING, (Requirement("metadata.name", "In", here),))
    return structs.replace(
        pod,
        uid=pod.uid + _SUFFIX,
        demand=Requests(pod.demand.resize.by, (), (), (), ()),
        node_rules=NodeRules(EVERYTHING, (term,), (), here, (wire.Toleration(operator="Exists"),)),
        neighbour_rules=_NO_NEIGHBOUR_RULES,
        claims=(),
        resource_claims=(),
    )


def is_growth(pod: Pod) -> bool:
    return pod.uid.endswith(_SUFFIX)


def as_granted(pod: Pod) -> Pod:
    """Returns the pod at the size that its kubelet counts."""
    assert pod.demand.resize is not None
    demand = structs.replace(pod.demand, requests=pod.demand.resize.granted, resize=None)
    return structs.replace(pod, demand=demand)


def later_resizes(pod: Pod, cluster: Cluster) -> list[Pod]:
    """Returns the others on the pod's node whose resizes its kubelet tries after this one."""
    there = (each for each in cluster.pods_on(pod.node_name) if each.demand.resize)
    return [each for each in there if _turn(each) > _turn(pod)]


def short_for(growth: Pod, cluster: Cluster, gone: Iterable[Pod] = ()) -> Amounts:
    """Returns what the node lacks as its kubelet sees it, which knows nothing of holds."""
    row, gone = cluster.rows.by_name[growth.node_name], list(gone)
    short = []
    for resource, amount in growth.demand.requests:
        free = cluster.nodes.allocatable[resource][row] - cluster.requested[resource][row]
        freed = sum(pod.demand.takes(resource) for pod in gone if pod.node_name == growth.node_name)
        short.append((resource, amount - int(free) - freed))
    return tuple(each for each in short if each[1] > 0)


def shortfalls_for(growth: Pod, cluster: Cluster) -> list[Shortfall]:
    return [each.shortfall for each in insufficient_resources(growth, cluster) if each.shortfall]


def clear_for_growth(growth: Pod, policy: VictimPolicy) -> PreemptionPlan | None:
    cluster = policy.cluster
    found = choose_on(
        cluster.rows.by_name[growth.node_name], shortfalls_for(growth, cluster), policy, ()
    )
    return PreemptionPlan([growth], found.victims, found.awaited) if found else None


def _turn(pod: Pod) -> tuple[int, int, str, str]:
    assert pod.demand.resize is not None
    return -pod.priority, -pod.qos, pod.demand.resize.since, pod.uid
