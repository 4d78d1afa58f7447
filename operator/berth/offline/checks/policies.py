"""Finds the policies that leave pods nowhere to go, or that have no effect."""

from collections.abc import Iterator, Mapping

from msgspec import structs

from berth.cluster.node_matching import selected
from berth.cluster.state import Cluster
from berth.model import kinds
from berth.model.pod import Pod, member_signature
from berth.model.policy import Policy
from berth.model.selectors import Identity
from berth.offline.controllers.pods import successor
from berth.offline.load import LoadedCluster
from berth.planner.feasibility import passing_nodes
from berth.planner.rebalance.effect import IN_EFFECT
from berth.planner.rebalance.rebalancer import PolicyReport

# Past this many, a pod counts as placed if it fits alone, so that the check stays short.
_MAX_TRIAL_PLACEMENTS = 5000


def check_pools(loaded: LoadedCluster) -> None:
    """Warns of the policies that the user brought. A stored one that matches no node is a note."""
    cluster, inventory = loaded.cluster, loaded.inventory
    for name, policy in cluster.policies.by_name.items():
        if policy.pool is None or policy.problem:
            continue
        is_change = inventory.entries[kinds.POLICIES]["", name].is_change
        inside = selected(cluster.nodes, policy.pool) & cluster.nodes.present
        can_grow = any(policy.pool.matches(t.node.labels) for t in loaded.node_templates.values())
        if not inside.any() and not can_grow:
            say = inventory.warn if is_change else inventory.note
            say(
                f"SchedulingPolicy {name}: its nodeLabelSelector matches no node, so no pod"
                " that it selects can be placed"
            )
        if not is_change or can_grow:
            continue
        is_inside = {node: bool(inside[row]) for node, row in cluster.rows.by_name.items()}
        outside = list(_running_outside(loaded, policy, is_inside))
        if stranded := _without_room(outside, cluster, loaded.pods.now):
            inventory.warn(
                f"SchedulingPolicy {name} would strand {len(stranded):,} running pod(s) at their"
                f" next rollout, such as {stranded[0]}: they run outside its nodeLabelSelector, and"
                " do not fit inside it"
            )


def note_effects(loaded: LoadedCluster, reports: Mapping[str, PolicyReport]) -> None:
    """Notes what the Effective condition of a policy that the user brought would say."""
    for name, report in reports.items():
        entry, effect = loaded.inventory.entries[kinds.POLICIES].get(("", name)), report.effect
        if entry and entry.is_change and effect and effect.reason not in (IN_EFFECT, "NoNodes"):
            loaded.inventory.note(
                f"SchedulingPolicy {name} would not be Effective: {effect.message}"
            )


def _running_outside(
    loaded: LoadedCluster, policy: Policy, is_inside: Mapping[str, bool]
) -> Iterator[Pod]:
    """Yields the pods that the policy confines, and whose replacements could not stay."""
    cluster, names = loaded.cluster, loaded.scheduler.view.names
    is_confined: dict[Identity, bool] = {}
    for pod in cluster.pods.values():
        is_replaced = pod.controller and pod.scheduler_name in names and not pod.terminating
        if is_replaced and not is_inside.get(pod.node_name, True):
            if pod.identity not in is_confined:
                pools = cluster.policies.effective(pod.identity).pools
                is_confined[pod.identity] = any(each.policy == policy.name for each in pools)
            if is_confined[pod.identity]:
                yield pod


def _without_room(pods: list[Pod], cluster: Cluster, now: str) -> list[Pod]:
    """Replaces the pods in a trial, the largest first. Returns those that find no node."""
    stranded, placed = [], 0
    fits: dict[object, bool] = {}
    with cluster.trial() as trial:
        for pod in sorted(pods, key=lambda pod: (pod.demand.non_zero, str(pod)), reverse=True):
            key = member_signature(pod), pod.identity
            if placed < _MAX_TRIAL_PLACEMENTS and fits.get(key, True):
                trial.remove([pod])
                fits.pop(key, None)
            if key not in fits:
                new = structs.replace(successor(pod, pod.name, pod.uid, now), unsupported="")
                nodes = passing_nodes(new, cluster)
                fits[key] = nodes is not None
                if nodes is not None and placed < _MAX_TRIAL_PLACEMENTS:
                    trial.place(new, cluster.rows.names[int(nodes.argmax())])
                    placed += 1
            if not fits[key]:
                stranded.append(pod)
    return sorted(stranded, key=str)
