"""What work asks for: its pods, how many of them must start together, and where."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from berth.cluster.gangs import Need
from berth.cluster.state import Cluster
from berth.model.pod import Pod
from berth.model.quantity import PODS
from berth.model.requests import Amounts


class PodSet(NamedTuple):
    """Pods of one namespace that start together, within one topology domain."""

    members: Sequence[Pod]
    """The pods to choose from, in the order of the queue."""
    need: Need = Need(1)
    min_resources: Amounts = ()
    """Room that must exist in all, even if no pod asks for it yet."""
    required: tuple[str, ...] = ()
    preferred: tuple[str, ...] = ()
    nominated: Sequence[Pod] = ()
    """Other members of the gang that have room held, whose sub-groups' domains are thus decided."""
    in_no_sub_group: frozenset[str] = frozenset()
    """The UIDs of stand-ins whose labels are not those of the pods to come."""

    @property
    def has_choice(self) -> bool:
        """Whether what it takes depends on which members are chosen."""
        first = self.members[0].demand
        has_spares = len(self.members) > max(self.need.size, 1)
        return has_spares and any(pod.demand != first for pod in self.members)


def least_requests(pods: PodSet, cluster: Cluster, resources: Iterable[str]) -> Amounts:
    """Returns the least of each resource that any choice of members takes that meets the need."""
    members = pods.members
    if len(members) == 1 and not pods.min_resources:
        return total_requests(members, cluster)
    if pods.has_choice:
        least = Counter[str]()
        for resource in cluster.pacer.paced(resources):
            chosen = _smallest_choice(pods, resource)
            least.update({k: v for k, v in total_requests(chosen, cluster) if k == resource})
    else:
        least = Counter(dict(total_requests(members[: max(pods.need.size, 1)], cluster)))
    for resource, amount in pods.min_resources:
        least[resource] = max(least[resource], amount)
    return tuple(sorted(least.items()))


def total_requests(pods: Sequence[Pod], cluster: Cluster) -> Amounts:
    """Returns what pods of one namespace would add to their Queue's use."""
    if len(pods) == 1 and not pods[0].demand.shared:
        return pods[0].demand.charged
    total: Counter[str] = Counter()
    claims: dict[str, Counter[str]] = {}
    for demand, count in Counter(pod.demand for pod in pods).items():
        total.update({resource: amount * count for resource, amount in demand.charged})
        for name, amounts in demand.shared:
            total.subtract({resource: amount * count for resource, amount in amounts})
            claims[name] = claims.get(name, Counter()) | Counter(dict(amounts))
    for name, most in claims.items():
        total.update(most - cluster.quotas.paid(pods[0].namespace, name))
    # A claim that is paid for adds nothing, but its devices still decide whether the pods borrow.
    return tuple(sorted((resource, max(amount, 0)) for resource, amount in total.items()))


def _smallest_choice(pods: PodSet, resource: str) -> list[Pod]:
    """Takes the smallest members of each role that is short, and then the smallest of the rest."""
    need, for_roles, others = pods.need, list[Pod](), list[Pod]()
    for pod in sorted(pods.members, key=lambda pod: pod.demand.of(resource)):
        if need.lacks_role_of(pod):
            need = need.given([pod])
            for_roles.append(pod)
        else:
            others.append(pod)
    return for_roles + others[: max(need.members, 0)]


def bulk(pod: Pod, cluster: Cluster) -> float:
    """Returns the largest share that the pod takes of any resource of the largest node."""
    sizes = cluster.nodes.allocatable
    shares = (
        amount / float(sizes[resource].max(initial=1))
        for resource, amount in pod.demand.charged
        if resource != PODS
    )
    return max(shares, default=0.0)
