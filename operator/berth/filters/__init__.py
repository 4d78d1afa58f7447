"""Hard rules. Each looks at all nodes at once and yields those that it rejects."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from operator import and_

from berth.cluster.indexes.rows import Mask
from berth.cluster.state import Cluster
from berth.filters.cordon import cordoned_nodes
from berth.filters.declared_features import undeclared_features
from berth.filters.external import refused_by_extenders, rejected_by_plugins
from berth.filters.host_ports import taken_host_ports
from berth.filters.network import busy_links
from berth.filters.node_affinity import unmatched_node_affinity, unnamed_nodes
from berth.filters.node_pool import outside_node_pools
from berth.filters.pod_affinity import (
    unmet_existing_anti_affinity,
    unmet_pod_affinity,
    unmet_pod_anti_affinity,
)
from berth.filters.quota import past_guarantee, past_queue_limits
from berth.filters.rejection import Rejection
from berth.filters.resources import insufficient_resources
from berth.filters.taints import untolerated_taints
from berth.filters.topology_spread import unmet_topology_spread
from berth.model.pod import Pod

Filter = Callable[[Pod, Cluster], Iterable[Rejection]]

_FIRST: tuple[Filter, ...] = (
    unnamed_nodes,
    cordoned_nodes,
    untolerated_taints,
    outside_node_pools,
    unmatched_node_affinity,
)
# These do not depend on other pods.
NODE_FILTERS: tuple[Filter, ...] = (*_FIRST, undeclared_features)

# What these reject stays rejected when more pods come.
CROWDING_FILTERS: tuple[Filter, ...] = (
    taken_host_ports,
    insufficient_resources,
    unmet_pod_anti_affinity,
    unmet_existing_anti_affinity,
    busy_links,
    refused_by_extenders,
    past_queue_limits,
    past_guarantee,
)


def eligible(pod: Pod, cluster: Cluster) -> Mask:
    """Runs the node filters once for all pods that have the same node rules and pools."""

    def compute() -> Mask:
        rejections = (each for rule in NODE_FILTERS for each in rule(pod, cluster))
        return reduce(and_, (~each.nodes for each in rejections), cluster.nodes.present)

    pools = cluster.policies.effective(pod.identity).pools
    return cluster.nodes.remembered(("eligible", pod.node_rules, pools), compute)


def in_order(claim_filters: Sequence[Filter] = ()) -> tuple[Filter, ...]:
    """Returns every filter, in kube-scheduler's order and then Berth's own.

    The first filter to reject a node supplies the reasons for that node.
    """
    return (
        *_FIRST,
        taken_host_ports,
        insufficient_resources,
        *claim_filters,
        unmet_topology_spread,
        unmet_pod_affinity,
        unmet_pod_anti_affinity,
        unmet_existing_anti_affinity,
        undeclared_features,
        busy_links,
        rejected_by_plugins,
        refused_by_extenders,
        past_queue_limits,
        past_guarantee,
    )
