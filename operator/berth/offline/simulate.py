"""`berth simulate`: sums a finished simulation up, and says what is doubtful about it."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.quantity import CPU, MEMORY, is_extended
from berth.offline.checks.drain import blocked_drains, stopped_gangs
from berth.offline.checks.new_pending import newly_pending
from berth.offline.checks.pinned import misplaced_pods
from berth.offline.checks.policies import check_pools, note_effects
from berth.offline.checks.queues import check_queues
from berth.offline.input.document import Json
from berth.offline.pools import OTHER, pools_of
from berth.offline.simulation import Simulation
from berth.text import printable


def outcome(simulation: Simulation, pool_label: str | None, tick: Callable[[], None]) -> Json:
    """Returns the result of a finished simulation, as `-o json` prints it."""
    loaded, bound, departures = simulation.loaded, simulation.bound, simulation.departures
    moved = {name for name, each in departures.items() if each.is_move}
    reports = dict(sorted(loaded.scheduler.take_policy_reports().items()))
    statuses = {name: each.status for name, each in reports.items()}
    dry = [k for k, v in loaded.cluster.policies.rebalancing.items() if not v.is_active]
    for problem in (
        *blocked_drains(loaded, simulation.drained, bound),
        *stopped_gangs(loaded, simulation.drained),
        *misplaced_pods(loaded),
    ):
        loaded.inventory.warn(problem)
    check_pools(loaded)
    check_queues(loaded)
    note_effects(loaded, reports)
    pending = sorted(simulation.pending(), key=lambda each: str(each[0]))
    on_pools = simulation.why_no_pool_helps()
    return {
        "warnings": loaded.inventory.all_warnings(),
        "bindings": [
            {"pod": k, "node": p.node_name} for k, p in sorted(bound.items()) if k not in moved
        ],
        "pending": [
            {
                "pod": str(pod),
                "message": printable(_joined(diagnosis.full_message, on_pools.get(pod.uid))),
                "reason": diagnosis.reason,
            }
            for pod, diagnosis in pending
        ],
        "newPending": sorted(newly_pending(simulation, tick)),
        "evictions": [
            {
                "pod": name,
                "from": each.pod.node_name,
                "to": bound[name].node_name if name in bound else None,
                "reason": each.reason,
                "detail": each.detail,
            }
            | ({"suspendedJob": each.suspended_job} if each.suspended_job else {})
            for name, each in sorted(departures.items())
        ],
        "suspensions": _suspensions(simulation),
        "addedNodes": [
            {"like": like, "count": count}
            for like, count in sorted(simulation.autoscaler.sizes.items())
            if count
        ],
        "dryRunMoves": [
            move.model_dump(by_alias=True, exclude_none=True)
            for k in dry
            for move in statuses[k].moves
        ],
        "blocked": [
            each.model_dump(exclude_none=True) for s in statuses.values() for each in s.blocked
        ],
        "replaced": sorted(map(str, loaded.pods.removed)),
        "pools": _pools(simulation, pool_label),
        "passedOver": dict(sorted(loaded.inventory.passed_over.items())),
        "notes": [*_scheduler_names(simulation), *loaded.inventory.notes],
    }


def _joined(message: str, more: str | None) -> str:
    return f"{message.removesuffix('.')}. {more}" if more else message


def _suspensions(simulation: Simulation) -> list[Json]:
    by_job: dict[str, Json] = {}
    for name, each in sorted(simulation.departures.items()):
        if job := each.suspended_job:
            first = {"job": job, "pods": [], "reason": each.reason, "detail": each.detail}
            by_job.setdefault(job, first)["pods"].append(name)
    return [by_job[job] for job in sorted(by_job)]


def _scheduler_names(simulation: Simulation) -> list[str]:
    loaded = simulation.loaded
    unbound = (pod.scheduler_name for pod in loaded.pods if not pod.node_name)
    others = Counter(name for name in unbound if name not in loaded.scheduler.view.names)
    told = ", ".join(f"{count} for {name}" for name, count in sorted(others.items()))
    return [
        "Every unbound pod is planned, whatever its schedulerName"
        + (f" ({printable(told)})." if told else ".")
    ]


def _pools(simulation: Simulation, label: str | None) -> list[Json]:
    loaded, cluster = simulation.loaded, simulation.loaded.cluster
    pools = pools_of(cluster, label)
    nodes_before = {name: node for name, node in loaded.nodes_before.items() if name in pools}
    drained = {
        n for n, node in nodes_before.items() if node.cordoned != cluster.nodes.by_name[n].cordoned
    }
    # As the cluster has them, the nodes have their devices among their resources.
    nodes = cluster.nodes.by_name
    nodes_after = {name: node for name, node in nodes.items() if name not in drained}
    nodes_before = {name: nodes[name] for name in nodes_before}
    before = _totals(nodes_before, loaded.pods.before, simulation.devices_before, pools)
    after = _totals(nodes_after, cluster.pods.values(), loaded.devices_in_use(), pools)
    empty: Json = {"nodes": 0, "percent": {}}
    return [
        {
            "name": name,
            "before": before.get(name, empty),
            "after": after.get(name, empty),
        }
        for name in sorted({*before, *after}, key=lambda name: (name == OTHER, name))
    ]


def _totals(
    nodes: Mapping[str, Node],
    pods: Iterable[Pod],
    devices: Mapping[tuple[str, str], int],
    pools: Mapping[str, str],
) -> Json:
    """Returns each pool's number of nodes, and its requests in percent of allocatable."""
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
    for (name, resource), count in devices.items():
        if name in nodes:
            asked[pools[name], resource] += count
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
