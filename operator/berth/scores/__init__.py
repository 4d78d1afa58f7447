"""Soft rules, with kube-scheduler's formulas. Each scores all feasible nodes at once."""

from collections.abc import Callable

from berth.scores.allocation import allocation
from berth.scores.balance import balance
from berth.scores.contest import Contest, Points
from berth.scores.image_locality import image_locality
from berth.scores.measured_load import spare_bandwidth, spare_usage
from berth.scores.node_affinity import preferred_nodes
from berth.scores.pod_affinity import preferred_neighbours
from berth.scores.taints import fewest_soft_taints
from berth.scores.topology_spread import spreading

# By the names that a policy's `scoring.weights` uses.
SCORES: dict[str, Callable[[Contest], Points]] = {
    "TaintToleration": fewest_soft_taints,
    "NodeAffinity": preferred_nodes,
    "NodeResourcesFit": allocation,
    "NodeResourcesBalancedAllocation": balance,
    "PodTopologySpread": spreading,
    "InterPodAffinity": preferred_neighbours,
    "ImageLocality": image_locality,
    "NetworkLoad": spare_bandwidth,
    "NodeUsage": spare_usage,
}
