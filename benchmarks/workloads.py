"""The clusters and backlogs that the throughput benchmark runs."""

from collections.abc import Callable
from typing import Any, NamedTuple

from berth.kube.api import Json
from berth.model.node import HOSTNAME, ZONE
from berth.sandbox.objects import node, pod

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


def _spread(siblings: Json) -> Json:
    rule = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    return {"topologySpreadConstraints": [siblings | rule]}


def apart(siblings: Json) -> Json:
    terms = [siblings | {"topologyKey": HOSTNAME}]
    return {
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    }


WORKLOADS: dict[str, Callable[[int, int], Workload]] = {
    "plain": _replicas(lambda _: {}),
    "spread": _replicas(_spread),
    "anti-affinity": _replicas(apart),
}
