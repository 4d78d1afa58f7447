"""Times the planner on the largest plans, each at two sizes, and its longest step in each."""

import gc
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import click

from benchmarks.offline import new_scheduler, observe
from benchmarks.workloads import apart, gang, nodes
from berth.cluster.pacing import Pause
from berth.kube.client import Json
from berth.model.node import HOSTNAME
from berth.planner.decisions import Bind, BindMembers, Decision, Preempt
from berth.planner.scheduler import Scheduler
from berth.sandbox.objects import pod, policy


class Case(NamedTuple):
    cluster: list[Json]
    """What is there, and has been decided on, before the timing begins."""
    arriving: list[Json]
    expected: type
    leaving: list[Json] = []


def _gang_preempts_gang(size: int, minimum: int | None = None, *, is_apart: bool = False) -> Case:
    group, *running = gang("low", 2 * size, {"cpu": "7"})
    group["spec"]["minMember"] = minimum or 2 * size
    for index, member in enumerate(running):
        member["spec"]["nodeName"] = f"node-{index // 2}"
    rules = apart({"labelSelector": {"matchLabels": {"app": "high"}}}) if is_apart else {}
    urgent = gang("high", size, {"cpu": "9"}, priority=9, **rules)
    return Case([*nodes(size), group, *running], urgent, Preempt)


def _sub_groups(size: int) -> Case:
    """The members are in sub-groups of 16, on five times as many nodes."""
    group, *members = gang("sharded", size, {"cpu": "9"})
    shards = {"name": "shard", "groupBy": ["shard"], "topology": {"required": ["rack"]}}
    group["spec"]["subGroups"] = [shards]
    for index, member in enumerate(members):
        labels = {"shard": str(index // 16), "apps.kubernetes.io/pod-index": str(index)}
        member["metadata"]["labels"] = member["metadata"]["labels"] | labels
    return Case(nodes(5 * size), [group, *members], BindMembers)


def _gang_with_claims(size: int) -> Case:
    """Each node has ten local volumes, and there are five nodes to a member."""
    size //= 5
    kind = {"storageClassName": "local", "accessModes": ["ReadWriteOnce"]}
    local = {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "local"},
        "provisioner": "kubernetes.io/no-provisioner",
        "volumeBindingMode": "WaitForFirstConsumer",
    }
    stored = [*nodes(5 * size), local]
    for index in range(50 * size):
        here = {"key": HOSTNAME, "operator": "In", "values": [f"node-{index // 10}"]}
        affinity = {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}}
        spec = kind | {"capacity": {"storage": "1Ti"}, "nodeAffinity": affinity}
        volume = _core("PersistentVolume", f"disk-{index}", spec)
        stored.append(volume | {"status": {"phase": "Available"}})
    group, *members = gang("stateful", size, {"cpu": "1"})
    for member in members:
        name, asks = member["metadata"]["name"], {"resources": {"requests": {"storage": "1Gi"}}}
        stored.append(_core("PersistentVolumeClaim", name, kind | asks))
        member["spec"]["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
    return Case(stored, [group, *members], BindMembers)


def _core(kind: str, name: str, spec: Json) -> Json:
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def _among_policies(size: int, policies: int) -> Case:
    """Twenty preemptions among pods with labels of their own, and one budget."""
    budget = _core("PodDisruptionBudget", "some", {"selector": {"matchLabels": {"own": "0"}}})
    stored = [*nodes(size), budget | {"apiVersion": "policy/v1"}]
    for index in range(10 * size):
        labels, name = {"own": str(index), "team": str(index % 200)}, f"filler-{index}"
        stored.append(pod(name, {"cpu": "1600m"}, labels, nodeName=f"node-{index // 10}"))
    for index in range(policies):
        stored.append(policy(f"team-{index}", podSelector={"matchLabels": {"team": str(index)}}))
    return Case(stored, [pod(f"urgent-{i}", {"cpu": "2"}, priority=9) for i in range(20)], Preempt)


def _waking_nominees(size: int) -> Case:
    fillers = [pod(f"filler-{i}", {"cpu": "16"}, nodeName=f"node-{i}") for i in range(size)]
    urgent = [pod(f"urgent-{i}", {"cpu": "16"}, priority=9) for i in range(size)]
    return Case([*nodes(size), *fillers, *urgent], [], Bind, fillers)


CASES: dict[str, Callable[[int], Case]] = {
    "a gang preempts one twice its size": _gang_preempts_gang,
    "the same, one member a node": lambda size: _gang_preempts_gang(size, is_apart=True),
    "the same, half of its members": lambda size: _gang_preempts_gang(size, size),
    "a gang in sub-groups of 16": _sub_groups,
    "a gang with local volumes": _gang_with_claims,
    "20 preemptions, no policy": lambda size: _among_policies(size, 0),
    "20 preemptions, 200 policies": lambda size: _among_policies(size, 200),
    "waking nominated pods": _waking_nominees,
}


def _settle(scheduler: Scheduler) -> tuple[list[Decision], list[float]]:
    decisions: list[Decision] = []
    steps = []
    while True:
        began = time.perf_counter()
        decision = scheduler.decide(0)
        steps.append(time.perf_counter() - began)
        if decision is None:
            return decisions, steps
        if not isinstance(decision, Pause):
            decisions.append(decision)


def _steps(case: Case) -> list[float]:
    scheduler = new_scheduler(time.perf_counter)
    observe(scheduler, case.cluster)
    _settle(scheduler)
    observe(scheduler, case.arriving)
    observe(scheduler, case.leaving, exists=False)
    gc.collect()
    gc.freeze()  # as the operator does with its caches
    decisions, steps = _settle(scheduler)
    gc.unfreeze()
    if not decisions or not isinstance(decisions[0], case.expected):
        raise click.ClickException(f"expected {case.expected.__name__}, not {decisions[:1]}")
    return steps


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--size", default=1000, type=click.IntRange(20), help="The smaller number of nodes.")
@click.option("--rounds", default=3, type=click.IntRange(1), help="Gives the median of these.")
def main(size: int, rounds: int) -> None:
    for name, make in CASES.items():
        runs = [[_steps(make(each)) for _ in range(rounds)] for each in (size, 2 * size)]
        small, large = (statistics.median(map(sum, each)) for each in runs)
        longest = max(max(steps) for each in runs for steps in each)
        click.echo(
            f"{name:36}{small:6.2f} s; at twice the size {large / small:.1f} times that; "
            f"longest step {longest * 1000:.0f} ms"
        )


if __name__ == "__main__":
    main()
