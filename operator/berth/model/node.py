"""A node, reduced to what scheduling needs."""

from collections.abc import Mapping
from sys import intern

from msgspec import Struct

from berth.model import features, wire
from berth.model.interning import shared_name
from berth.model.quantity import in_units, seconds_of, thousandths
from berth.model.schemas.base import GROUP
from berth.model.selectors import Labels

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
MAX_NODES = f"{GROUP}/max-nodes"
"""Offline, this annotation makes a Node the template of a pool that can add so many."""
CORDON = wire.Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")
_UNREACHABLE = "node.kubernetes.io/unreachable"
# The node controllers set these for a node's conditions, and lift them again.
CONDITION_TAINTS = frozenset(
    [
        "node.kubernetes.io/not-ready",
        _UNREACHABLE,
        "node.kubernetes.io/memory-pressure",
        "node.kubernetes.io/disk-pressure",
        "node.kubernetes.io/pid-pressure",
        "node.kubernetes.io/network-unavailable",
        "node.cloudprovider.kubernetes.io/uninitialized",
        "node.cloudprovider.kubernetes.io/shutdown",
    ]
)
_AGAINST_SCALE_DOWN = (
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    "karpenter.sh/do-not-disrupt",
    "karpenter.sh/do-not-consolidate",
)


class Node(Struct, frozen=True, gc=False):
    name: str
    labels: Labels
    taints: tuple[wire.Taint, ...]
    cordoned: bool
    ready: bool
    """No filter reads this, as an unready node gets a taint. Moves do not wait for the taint."""
    allocatable: Mapping[str, int]
    images: Mapping[str, int]
    """Sizes in bytes, by each name of an image."""
    scale_down_disabled: bool = False
    """Whether an annotation forbids its autoscaler to remove it."""
    features: frozenset[str] = frozenset()
    """Those of its declared features that a pod can require."""
    created: float = 0.0
    preempts_for_resizes: bool = True

    @property
    def is_reachable(self) -> bool:
        return self.ready and all(each.key != _UNREACHABLE for each in self.taints)

    def admits_like(self, other: "Node") -> bool:
        """Whether the two differ in nothing but their resources and images."""
        return (
            self.labels == other.labels
            and self.taints == other.taints
            and self.cordoned == other.cordoned
            and self.ready == other.ready
            and self.scale_down_disabled == other.scale_down_disabled
            and self.features == other.features
        )


def read_node(node: wire.Node) -> Node:
    status = node.status
    return Node(
        name=shared_name(node.metadata.name),
        labels={intern(key): intern(value) for key, value in node.metadata.labels.items()},
        taints=node.spec.taints,
        cordoned=node.spec.unschedulable,
        ready=all(each.status == "True" for each in status.conditions if each.type == "Ready"),
        allocatable={k: in_units(k, thousandths(v)) for k, v in status.allocatable.items()},
        images={
            shared_name(n): image.size_bytes for image in status.images for n in image.names or ()
        },
        scale_down_disabled="true" in map(node.metadata.annotations.get, _AGAINST_SCALE_DOWN),
        features=features.KNOWN.intersection(status.declared_features),
        created=seconds_of(node.metadata.creation_timestamp),
        preempts_for_resizes=not node.spec.pod_preemption_policy.disable_resize_preemption,
    )
