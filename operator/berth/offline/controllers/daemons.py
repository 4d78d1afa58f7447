"""Gives a DaemonSet its pods."""

from collections.abc import Collection

from msgspec import structs

from berth.cluster import node_matching
from berth.cluster.nodes import Nodes
from berth.model import wire
from berth.model.affinity import NodeTerm
from berth.model.pod import Pod
from berth.model.quantity import seconds_of, timestamp_of
from berth.model.selectors import EVERYTHING, Requirement
from berth.offline.controllers.pods import LoadedPods, successor
from berth.offline.controllers.replicas import Growth
from berth.offline.controllers.templates import Templates
from berth.offline.controllers.workloads import Workload

# The DaemonSet controller adds these.
_TOLERATED = tuple(
    wire.Toleration(f"node.kubernetes.io/{name}", "Exists", "", "NoSchedule")
    for name in ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
)


def cover_nodes(
    workload: Workload, templates: Templates, pods: LoadedPods, nodes: Nodes, names: Collection[str]
) -> Growth:
    """Adds a pod for each of the named nodes that suits it and has none."""
    if not names:
        return Growth([])
    model, _, refusal = templates.new_pod(workload, workload.name)
    rules = structs.replace(model.node_rules, tolerations=model.node_rules.tolerations + _TOLERATED)
    suits = node_matching.matching_affinity(nodes, rules)
    if (taints := node_matching.untolerated(nodes, rules, node_matching.BLOCKING)) is not None:
        suits = suits & (taints == 0)
    served = {
        name for pod in workload.pods for name in pod.node_rules.named_nodes or [pod.node_name]
    }
    uncovered = [n for n in sorted(names) if n not in served and suits[nodes.rows.by_name[n]]]
    templates.allowance.spend(workload, len(uncovered))
    model = structs.replace(model, node_rules=rules)
    made: list[Pod] = []
    for name in uncovered:
        pod = for_node(model, f"{workload.name}-{name}", name, pods.now)
        if refusal := refusal or pods.ledger.admit_pod(pod):
            return Growth(made, len(uncovered) - len(made), refusal)
        pods.add(pod)
        made.append(pod)
    return Growth(made)


def for_node(model: Pod, name: str, node_name: str, now: str) -> Pod:
    """Returns a copy of a daemon pod that can run only on this node.

    It is a second older than the other new pods, since a node's daemons come with the node.
    """
    names = frozenset([node_name])
    term = NodeTerm(EVERYTHING, (Requirement("metadata.name", "In", names),))
    rules = structs.replace(model.node_rules, required=(term,), named_nodes=names)
    made = successor(model, name, f"{model.namespace}/{name}", timestamp_of(seconds_of(now) - 1))
    return structs.replace(made, node_rules=rules)
