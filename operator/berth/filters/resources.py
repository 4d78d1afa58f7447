from collections.abc import Iterator

from berth.cluster.state import Cluster
from berth.filters.rejection import Obstacle, Rejection
from berth.model.pod import Pod
from berth.model.quantity import PODS


def insufficient_resources(pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
    """Nodes with less of a resource free than the pod requests."""
    for resource, amount in pod.demand.requests:
        reason = "Too many pods" if resource == PODS else f"Insufficient {resource}"
        yield Rejection(cluster.free(resource) < float(amount), reason, Obstacle.ROOM)
