"""The bounds that Queues set: their limits, and the guarantee for work that must stay within it."""

from collections.abc import Iterator

from berth.cluster.gangs import STAYING, Stage
from berth.cluster.quota.node_sets import NodeClass
from berth.cluster.quota.shared_claims import Book
from berth.cluster.quota.tree import queue_of_account
from berth.cluster.state import Cluster
from berth.filters.rejection import Rejection, RequeueOn
from berth.model.pod import Pod
from berth.model.quantity import is_extended


def past_queue_limits(pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
    """Nodes on which the pod would take its namespace's Queue, or an ancestor, past a limit."""
    quotas = cluster.quotas
    if (queue := quotas.of(pod.namespace)) is None:
        return
    asked = pod.demand.charged
    if pod.demand.shared:
        asked = tuple((resource, quotas.asked_by(pod, resource)) for resource, _ in asked)
    for (account, (labels, _), _), _ in quotas.limits_passed(queue.name, asked, pod.group):
        reason = f"node(s) would go past the limit of Queue {queue_of_account(account)}"
        yield Rejection(quotas.sets.layout.nodes_in(labels), reason, RequeueOn.QUOTA)
    if pod.is_never_reclaimed or quotas.is_protected(pod):
        yield would_keep_what_it_borrows(pod, queue.name, cluster)


def past_guarantee(pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
    """Nodes on which the pod would borrow, while it is being tried as guaranteed work."""
    quotas = cluster.quotas
    if (ceiling := quotas.ceiling) is None or not any(map(pod.demand.of, ceiling.resources)):
        return
    queue, outside = queue_of_account(ceiling.account), ~ceiling.nodes
    for key, most in ceiling.amounts:
        asked = quotas.asked_by(pod, key[1])
        if asked and quotas.against_limit(ceiling.account, key, pod.group) + asked > most:
            outside = outside | quotas.sets.layout.nodes_in(key[0])
    yield Rejection(
        outside, f"node(s) would go past the guarantee of Queue {queue}", RequeueOn.QUOTA
    )


def would_keep_what_it_borrows(pod: Pod, queue: str, cluster: Cluster) -> Rejection:
    """Nodes on which a pod that is never reclaimed would not fit in its own Queue's guarantee.

    Such pods count toward the guarantee first, so the Queue's other pods become the borrowers. For
    a DaemonSet or a system-critical pod only devices count, since every node needs those.
    """
    quotas, layout, is_protected = (
        cluster.quotas,
        cluster.quotas.sets.layout,
        not pod.is_never_reclaimed,
    )
    use, guarantees = quotas.protected(queue), quotas.guarantees
    names = [name for name, _ in pod.demand.charged if is_protected or is_extended(name)]
    asked = tuple((name, quotas.asked_by(pod, name, Book.PROTECTED)) for name in names)
    gang = cluster.gangs.by_member.get(pod.uid)

    def borrows(where: NodeClass) -> bool:
        within, over = guarantees.balance(queue, where, asked, use, is_counted=False)
        if over or within or not is_protected:
            return bool(over)
        if quotas.sets.named_on(where).isdisjoint(names):
            return False
        # A launcher needs no guarantee of its own if its gang's workers have one.
        own = {resource for _, resource in guarantees.of[queue]}
        members = gang.at(Stage.PENDING, *STAYING) if gang and own.isdisjoint(names) else ()
        return not any(each.demand.of(resource) for each in members for resource in own)

    closed = filter(borrows, layout.all_classes if asked else ())
    reason = (
        f"node(s) would go past the guarantee of Queue {queue}, and this pod is never reclaimed"
    )
    return Rejection(layout.classes.among(closed), reason, RequeueOn.QUOTA)
