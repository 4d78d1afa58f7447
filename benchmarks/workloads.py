"""The clusters and backlogs that the throughput benchmark runs."""

from collections.abc import Callable
from typing import Any, NamedTuple

from berth.kube.api import Json
from berth.model.node import HOSTNAME, ZONE
from berth.sandbox.objects import node, pod, priority_class

_SMALL = {"cpu": "100m", "memory": "256Mi"}
_APPS = 25


class Workload(NamedTuple):
    surroundings: list[Json]
    backlog: list[Json]
    """The pods whose Bindings are timed."""


def nodes(count: int) -> list[Json]:
    room = {"cpu": "16", "memory": "64Gi"}
    return [
        node(f"node-{index}", room, {ZONE: "abc"[index % 3], "rack": f"rack-{index // 40}"})
        for index in range(count)
    ]


def _replicas(rules: Callable[[Json], dict[str, Any]]) -> Callable[[int, int], Workload]:
    def build(node_count: int, pod_count: int) -> Workload:
        backlog = []
        for index in range(pod_count):
            labels = {"app": f"app-{index % _APPS}"}
            siblings = {"labelSelector": {"matchLabels": labels}}
            backlog.append(pod(f"timed-{index}", _SMALL, labels, **rules(siblings)))
        return Workload(nodes(node_count), backlog)

    return build


def spread(siblings: Json) -> Json:
    rule = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    return {"topologySpreadConstraints": [siblings | rule]}


def apart(siblings: Json) -> Json:
    terms = [siblings | {"topologyKey": HOSTNAME}]
    return {
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    }


def _preemption(node_count: int, pod_count: int) -> Workload:
    """A sixth as many pods, each of which needs three of the four fillers of a node to go."""
    node_count, pod_count = max(node_count // 5, pod_count // 6), pod_count // 6
    spec: Json = {"terminationGracePeriodSeconds": 0}  # there is no kubelet to finish a deletion
    fillers = [
        pod(f"filler-{index}", {"cpu": "4"}, nodeName=f"node-{index // 4}", **spec)
        for index in range(4 * node_count)
    ]
    urgent = [pod(f"timed-{i}", {"cpu": "10"}, priorityClassName="high") for i in range(pod_count)]
    return Workload([priority_class("high", 1000), *nodes(node_count), *fillers], urgent)


def with_unschedulable(workload: Workload, count: int) -> Workload:
    """No two ask for the same, so each takes an attempt of its own."""
    giants = [pod(f"giant-{index}", {"cpu": f"{17_000 + index}m"}) for index in range(count)]
    return workload._replace(surroundings=workload.surroundings + giants)


WORKLOADS: dict[str, Callable[[int, int], Workload]] = {
    "plain": _replicas(lambda _: {}),
    "spread": _replicas(spread),
    "anti-affinity": _replicas(apart),
    "preemption": _preemption,
}
