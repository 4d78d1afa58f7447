"""Where pods request more than their node has, so that its kubelet rejects the last to come."""

from collections import Counter

import numpy as np

from berth.cluster.state import Cluster
from berth.model.devices.slices import class_resource
from berth.model.node import Node


def checked_resources(node: Node) -> list[str]:
    """Returns those that a kubelet checks. It ignores any extended resource that it lacks."""
    return [name for name in node.allocatable if not name.endswith(class_resource(""))]


def overcommitment(cluster: Cluster, node_name: str) -> dict[str, int]:
    """Returns how much of each resource is requested beyond what the node has."""
    if (node := cluster.nodes.by_name.get(node_name)) is None:
        return {}
    row, requested = cluster.rows.by_name[node_name], cluster.requested.amounts
    excess = (
        (name, requested.get(name, {}).get(row, 0) - node.allocatable[name])
        for name in checked_resources(node)
    )
    over = Counter({name: amount for name, amount in excess if amount > 0})
    for pod in cluster.pods_on(node_name) if over else ():
        if resize := pod.demand.resize:  # its kubelet has not given it that room
            over -= Counter(dict(pod.demand.requests)) - Counter(dict(resize.granted))
    return dict(over)


def overcommitted_nodes(cluster: Cluster) -> dict[str, dict[str, int]]:
    suspects = np.zeros(len(cluster.rows), np.bool_)
    for name in cluster.requested.amounts:
        if name in cluster.nodes.allocatable:
            suspects |= cluster.requested[name] > cluster.nodes.allocatable[name]
    names = sorted(cluster.rows.names[row] for row in np.flatnonzero(suspects).tolist())
    return {name: excess for name in names if (excess := overcommitment(cluster, name))}
