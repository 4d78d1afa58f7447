"""The bounds that Queues set: their limits, and the guarantee for work that must stay within it."""

from collections.abc import Iterator

from berth.cluster.quota.shared_claims import Book
from berth.cluster.state import Cluster
from berth.filters.rejection import Rejection, RequeueOn
from berth.model.pod import Pod
from berth.model.quantity import is_extended


def past_queue_limits(pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
    """Nodes on which the pod would take its namespace's Queue past a limit."""
    quotas = cluster.quotas
    if (queue := quotas.of(pod.namespace)) is None:
        return
    for key, most in quotas.limits(queue):
        asked = quotas.asked_by(pod, key[1])
        if asked and quotas.against_limit(queue.name, key, pod.group) + asked > most:
            reason = f"node(s) would go past the limit of Queue {queue.name}"
            yield Rejection(quotas.sets.layout.nodes_in(key[0]), reason, RequeueOn.QUOTA)
    if pod.is_never_reclaimed:
        yield would_keep_borrowed_devices(pod, queue.name, cluster)


def past_guarantee(pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
    """Nodes on which the pod would borrow, while it is being tried as guaranteed work."""
    quotas = cluster.quotas
    if (ceiling := quotas.ceiling) is None or not any(map(pod.demand.of, ceiling.resources)):
        return
    queue, outside = quotas.name_of(pod.namespace), ~ceiling.nodes
    for key, most in ceiling.amounts:
        asked = quotas.asked_by(pod, key[1])
        if asked and quotas.against_limit(queue, key, pod.group) + asked > most:
            outside = outside | quotas.sets.layout.nodes_in(key[0])
    yield Rejection(
        outside, f"node(s) would go past the guarantee of Queue {queue}", RequeueOn.QUOTA
    )


def would_keep_borrowed_devices(pod: Pod, queue: str, cluster: Cluster) -> Rejection:
    """A tenant may write a DaemonSet, and so could otherwise keep other teams' devices for good.

    Such pods count toward the guarantee first, so the Queue's other pods become the borrowers.
    """
    quotas, layout = cluster.quotas, cluster.quotas.sets.layout
    use, charged = quotas.protected(queue), pod.demand.charged
    devices = [(k, quotas.asked_by(pod, k, Book.PROTECTED)) for k, _ in charged if is_extended(k)]
    closed = (
        where
        for where in (layout.all_classes if devices else ())
        if quotas.guarantees.balance(queue, where, tuple(devices), use, is_counted=False).over
    )
    reason = (
        f"node(s) would go past the guarantee of Queue {queue}, and this pod is never reclaimed"
    )
    return Rejection(layout.classes.among(closed), reason, RequeueOn.QUOTA)
