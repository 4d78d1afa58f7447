"""Times the planner's largest single decisions, beside one plain pod's on the same nodes."""

import gc
import statistics
import time
from collections.abc import Callable
from functools import partial

import click

from benchmarks.offline import new_scheduler, observe
from benchmarks.workloads import apart, nodes
from berth.kube.client import Json
from berth.model.gangs.membership import GROUP_LABEL
from berth.planner.decisions import Bind, BindMembers, Preempt
from berth.planner.results import PlanAbandoned
from berth.planner.scheduler import Scheduler
from berth.sandbox.objects import pod, pod_group

_PODS_PER_NODE = 20
_MEMBERS = 1000
_SUB_GROUPS, _SUB_GROUP_SIZE = 64, 16
_INDEX = "batch.kubernetes.io/job-completion-index"


def _cluster(node_count: int, pods_per_node: int) -> Scheduler:
    """Twenty pods fill a node's CPUs. Every node has a pod of app-0."""
    scheduler, filler = new_scheduler(), {"cpu": "800m", "memory": "1Gi"}
    observe(scheduler, nodes(node_count))
    for index in range(node_count * pods_per_node):
        at, slot = divmod(index, pods_per_node)
        labels = {"app": f"app-{slot and index % 997}"}
        spec = {"nodeName": f"node-{at}", "priority": index % 7}
        observe(scheduler, [pod(f"filler-{index}", filler, labels, **spec)])
    gc.freeze()
    return scheduler


def _gang(name: str, *, topology: Json | None = None, is_apart: bool = False) -> list[Json]:
    labels = {GROUP_LABEL: name}
    rules = apart({"labelSelector": {"matchLabels": labels}}) if is_apart else {}
    members = [
        pod(f"{name}-{index}", {"cpu": "2"}, labels, priority=9, **rules)
        for index in range(_MEMBERS)
    ]
    return [pod_group(name, _MEMBERS, topology=topology or {}), *members]


def _sharded(name: str, *, topology: Json | None = None) -> list[Json]:
    """An indexed Job of 1,024 in 64 sub-groups, each of which needs one rack."""
    shards = {"name": "shard", "groupBy": ["shard"], "topology": {"required": ["rack"]}}
    members = []
    for index in range(_SUB_GROUPS * _SUB_GROUP_SIZE):
        labels = {GROUP_LABEL: name, "shard": str(index // _SUB_GROUP_SIZE), _INDEX: str(index)}
        members.append(pod(f"{name}-{index}", {"cpu": "2"}, labels, priority=9))
    return [pod_group(name, len(members), topology=topology or {}, subGroups=[shards]), *members]


def _single(name: str, *, cpu: str, rules: Json | None = None) -> list[Json]:
    return [pod(name, {"cpu": cpu}, priority=9, **(rules or {}))]


def _median_seconds(
    scheduler: Scheduler, make: Callable[[str], list[Json]], expected: type, rounds: int
) -> float:
    took = []
    for _ in range(rounds):
        manifests = make(f"timed-{time.monotonic_ns()}")
        observe(scheduler, manifests)
        started = time.perf_counter()
        decision = scheduler.decide(0)
        took.append(time.perf_counter() - started)
        if not isinstance(decision, expected):
            raise click.ClickException(f"expected {expected.__name__}, not {decision}")
        observe(scheduler, manifests, exists=False)
        if isinstance(decision, Preempt):
            scheduler.report(PlanAbandoned(decision.plan), 0)
    return statistics.median(took)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--nodes", "node_count", default=5000, type=click.IntRange(_MEMBERS))
@click.option("--rounds", default=5, type=click.IntRange(1), help="Gives the median of these.")
def main(node_count: int, rounds: int) -> None:
    roomy, full = _cluster(node_count, 2), _cluster(node_count, _PODS_PER_NODE)
    in_racks = {"preferred": ["rack"]}
    shuns = apart({"labelSelector": {"matchLabels": {"app": "app-0"}}})
    cases: list[tuple[str, Scheduler, Callable[[str], list[Json]], type]] = [
        ("one pod", roomy, partial(_single, cpu="1"), Bind),
        ("gang", roomy, _gang, BindMembers),
        ("gang, one member a node", roomy, partial(_gang, is_apart=True), BindMembers),
        ("gang, fewest racks", roomy, partial(_gang, topology=in_racks), BindMembers),
        ("64 sub-groups", roomy, _sharded, BindMembers),
        ("64 sub-groups, fewest racks", roomy, partial(_sharded, topology=in_racks), BindMembers),
        ("preemption", full, partial(_single, cpu="2"), Preempt),
        ("preemption, anti-affinity", full, partial(_single, cpu="0", rules=shuns), Preempt),
        ("preemption by the gang", full, _gang, Preempt),
        ("preemption by 64 sub-groups", full, _sharded, Preempt),
    ]
    one_pod = 0.0
    for name, scheduler, make, expected in cases:
        seconds = _median_seconds(scheduler, make, expected, rounds)
        one_pod = one_pod or seconds
        click.echo(f"{name:28}{seconds * 1000:8.1f} ms {seconds / one_pod:8.0f} times one pod")


if __name__ == "__main__":
    main()
