from collections.abc import Iterator
from functools import partial, reduce
from operator import and_

from berth.cluster.indexes.caches import Selection
from berth.cluster.indexes.rows import Mask
from berth.cluster.state import Cluster
from berth.filters.rejection import Rejection, RequeueOn, Shortfall, exceeding
from berth.model.pod import Pod
from berth.model.quantity import PODS


def insufficient_resources(pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
    """Nodes with less of a resource free than the pod requests."""
    for resource, amount in pod.demand.requests:
        reason = "Too many pods" if resource == PODS else f"Insufficient {resource}"
        excess = float(amount) - cluster.free(resource)
        yield exceeding(
            Shortfall(excess, partial(_request, resource), resource), reason, RequeueOn.ROOM
        )


def with_free_resources(pod: Pod, cluster: Cluster) -> Mask:
    """Returns the nodes that pass `insufficient_resources`, more quickly and with no reasons."""
    requests = pod.demand.requests
    if cluster.has_holds:
        return reduce(and_, (cluster.free(name) >= float(amount) for name, amount in requests))

    def fits(at: Selection) -> Mask:
        sizes, used = cluster.nodes.allocatable, cluster.requested
        return reduce(and_, (sizes[k][at] - used[k][at] >= float(amount) for k, amount in requests))

    return cluster.score_cache.get(("fits", requests), fits)


def _request(resource: str, pod: Pod) -> int:
    return pod.demand.takes(resource)
