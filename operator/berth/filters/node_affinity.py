from collections.abc import Iterator

from berth.cluster.node_matching import matching_affinity, named
from berth.cluster.state import Cluster
from berth.filters.rejection import Rejection
from berth.model.pod import Pod


def unnamed_nodes(pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
    """Nodes that no term names, when every term of the node affinity names its node."""
    names = pod.node_rules.named_nodes
    if names is not None:
        reason = "node(s) didn't satisfy plugin(s) [NodeAffinity]"
        yield Rejection(~named(cluster.nodes, names), reason)


def unmatched_node_affinity(pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
    """Nodes that fail the pod's nodeSelector or required node affinity."""
    rules = pod.node_rules
    if rules.selector.requirements or rules.required is not None:
        reason = "node(s) didn't match Pod's node affinity/selector"
        yield Rejection(~matching_affinity(cluster.nodes, rules), reason)
