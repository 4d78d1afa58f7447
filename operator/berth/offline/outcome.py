"""What a simulation came to, as `-o json` gives it."""

from collections import Counter
from collections.abc import Iterable, Mapping

from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.quantity import CPU, MEMORY, is_extended
from berth.offline.input.document import Json
from berth.offline.simulation import Simulation

_POOL_LABELS = (
    "karpenter.sh/nodepool",
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "kubernetes.azure.com/agentpool",
    "node-pool",
    "nodepool",
    "pool",
)


def outcome(simulation: Simulation, pool_label: str | None) -> Json:
    scene, bound, departures = simulation.scene, simulation.bound, simulation.departures
    moved = {name for name, each in departures.items() if each.is_move}
    statuses = {k: v.status for k, v in sorted(scene.scheduler.rebalancer.take_reports().items())}
    dry = [k for k, v in scene.cluster.policies.rebalancing.items() if not v.is_active]
    return {
        "bindings": [
            {"pod": k, "node": p.node_name} for k, p in sorted(bound.items()) if k not in moved
        ],
        "pending": [
            {"pod": str(pod), "message": verdict.message, "reason": verdict.reason}
            for pod, verdict in sorted(simulation.pending(), key=lambda each: str(each[0]))
        ],
        "evictions": [
            {
                "pod": name,
                "from": each.pod.node_name,
                "to": bound[name].node_name if name in bound else None,
                "reason": each.reason,
                "detail": each.detail,
            }
            for name, each in sorted(departures.items())
        ],
        "dryRunMoves": [
            move.model_dump(by_alias=True, exclude_none=True)
            for k in dry
            for move in statuses[k].moves
        ],
        "blocked": [
            each.model_dump(exclude_none=True) for s in statuses.values() for each in s.blocked
        ],
        "replaced": sorted(map(str, scene.pods.removed)),
        "pools": _pools(simulation, pool_label),
        "passedOver": dict(sorted(scene.inventory.passed_over.items())),
        "notes": [*_scheduler_names(simulation), *scene.inventory.notes],
    }


def _scheduler_names(simulation: Simulation) -> list[str]:
    scene = simulation.scene
    unbound = (pod.scheduler_name for pod in scene.pods if not pod.node_name)
    others = Counter(name for name in unbound if name not in scene.scheduler.names)
    told = ", ".join(f"{count} for {name}" for name, count in sorted(others.items()))
    return [
        "Every unbound pod is planned, whatever its schedulerName"
        + (f" ({told})." if told else ".")
    ]


def _pools(simulation: Simulation, label: str | None) -> list[Json]:
    scene, cluster = simulation.scene, simulation.scene.cluster
    pooling = [each for each in cluster.policies.by_name.values() if each.pool]

    def pool_of(node: Node) -> str:
        by_label = (
            node.labels[key] for key in ([label] if label else _POOL_LABELS) if key in node.labels
        )
        by_policy = (
            p.name for p in pooling if not label and p.pool and p.pool.matches(node.labels)
        )
        return next(by_label, None) or next(by_policy, "")

    pools = {name: pool_of(node) for name, node in cluster.nodes.by_name.items()}
    drained = {
        n
        for n, node in scene.nodes_before.items()
        if node.cordoned != cluster.nodes.by_name[n].cordoned
    }
    nodes_after = {
        name: node for name, node in cluster.nodes.by_name.items() if name not in drained
    }
    before = _totals(scene.nodes_before, scene.pods.before, pools)
    after = _totals(nodes_after, cluster.pods.values(), pools)
    nameless = "other" if any(pools.values()) else "all"
    empty: Json = {"nodes": 0, "percent": {}}
    return [
        {
            "name": name or nameless,
            "before": before.get(name, empty),
            "after": after.get(name, empty),
        }
        for name in sorted({*before, *after}, key=lambda name: (not name, name))
    ]


def _totals(nodes: Mapping[str, Node], pods: Iterable[Pod], pools: Mapping[str, str]) -> Json:
    """Requests in percent of allocatable, by pool."""
    sizes: Counter[tuple[str, str]] = Counter()
    asked: Counter[tuple[str, str]] = Counter()
    for name, node in nodes.items():
        for resource, amount in node.allocatable.items():
            if amount and (resource in (CPU, MEMORY) or is_extended(resource)):
                sizes[pools[name], resource] += amount
    staying = (
        (pools[p.node_name], p.demand) for p in pods if p.node_name in nodes and not p.finished
    )
    for (pool, demand), count in Counter(staying).items():
        asked.update({(pool, resource): amount * count for resource, amount in demand.requests})
    totals: Json = {
        k: {"nodes": n, "percent": {}}
        for k, n in Counter(map(pools.get, nodes)).items()
        if k is not None
    }
    for pool, resource in sorted(sizes):
        totals[pool]["percent"][resource] = round(
            100 * asked[pool, resource] / sizes[pool, resource], 1
        )
    return totals
