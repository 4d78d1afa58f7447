"""The clusters and backlogs that the benchmarks run."""

from collections.abc import Callable
from typing import Any, NamedTuple

from berth.kube.client import Json
from berth.model.gangs.membership import GROUP_LABEL
from berth.model.node import HOSTNAME, ZONE
from berth.sandbox.objects import container, node, pod, pod_group, priority_class

_SMALL = {"cpu": "100m", "memory": "256Mi"}
_APPS = 25
_GANG_SIZE = 8


class Workload(NamedTuple):
    surroundings: list[Json]
    backlog: list[Json]
    """The pods whose Bindings are timed."""

    def as_deployed(self) -> "Workload":
        return Workload(*([_deployed(m) if m["kind"] == "Pod" else m for m in ms] for ms in self))


def _deployed(small: Json) -> Json:
    """Adds what a service in production has: a sidecar, settings, probes, mounts and notes."""
    mounts = ("config", "certificates", "flags")
    probe = {"httpGet": {"path": "/ready", "port": 9090}, "periodSeconds": 5}
    usual = {
        "env": [{"name": f"OPTION_{at:02}", "value": f"a-typical-value-{at}"} for at in range(20)],
        "volumeMounts": [{"name": each, "mountPath": f"/run/{each}"} for each in mounts],
        "livenessProbe": probe,
        "readinessProbe": probe,
    }
    main = small["spec"]["containers"][0] | usual | {"ports": [{"containerPort": 9090}]}
    spec = {
        "containers": [main, container("sidecar", {}, **usual)],
        "volumes": [{"name": each, "configMap": {"name": each}} for each in mounts],
    }
    notes = {f"example.com/checksum-{at}": f"{at:040}" for at in range(6)}
    metadata = small["metadata"] | {"annotations": notes}
    return small | {"metadata": metadata, "spec": small["spec"] | spec}


def nodes(count: int) -> list[Json]:
    room = {"cpu": "16", "memory": "64Gi"}
    return [
        node(f"node-{index}", room, {ZONE: "abc"[index % 3], "rack": f"rack-{index // 40}"})
        for index in range(count)
    ]


def gang(name: str, size: int, requests: dict[str, str], **spec: Any) -> list[Json]:
    """Returns a PodGroup that needs all its members, and then those."""
    labels = {GROUP_LABEL: name, "app": name}
    members = (pod(f"{name}-{index}", requests, labels, **spec) for index in range(size))
    return [pod_group(name, size), *members]


def _replicas(rules: Callable[[Json], dict[str, Any]]) -> Callable[[int, int], Workload]:
    def build(node_count: int, pod_count: int) -> Workload:
        backlog = []
        for index in range(pod_count):
            labels = {"app": f"app-{index % _APPS}"}
            siblings = {"labelSelector": {"matchLabels": labels}}
            backlog.append(pod(f"timed-{index}", _SMALL, labels, **rules(siblings)))
        return Workload(nodes(node_count), backlog)

    return build


def _distinct(node_count: int, pod_count: int) -> Workload:
    backlog = [
        pod(f"timed-{i}", {"cpu": f"{100 + i}m", "memory": f"{200 + i}Mi"})
        for i in range(pod_count)
    ]
    return Workload(nodes(node_count), backlog)


def spread(siblings: Json) -> Json:
    rule = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    return {"topologySpreadConstraints": [siblings | rule]}


def apart(siblings: Json, key: str = HOSTNAME) -> Json:
    terms = [siblings | {"topologyKey": key}]
    return {
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    }


def together(siblings: Json) -> Json:
    terms = [{"weight": 50, "podAffinityTerm": siblings | {"topologyKey": ZONE}}]
    return {"affinity": {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}}}


def _gangs(node_count: int, pod_count: int) -> Workload:
    """kube-scheduler places their members singly."""
    gangs = [gang(f"timed-{at}", _GANG_SIZE, _SMALL) for at in range(pod_count // _GANG_SIZE)]
    members = [member for each in gangs for member in each[1:]]
    return Workload([*nodes(node_count), *(each[0] for each in gangs)], members)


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


def running(node_count: int, pod_count: int) -> list[Json]:
    return with_running(Workload(nodes(node_count), []), pod_count).surroundings


def with_running(workload: Workload, count: int) -> Workload:
    names = [each["metadata"]["name"] for each in workload.surroundings if each["kind"] == "Node"]
    placed = [pod(f"old-{at}", _SMALL, nodeName=names[at % len(names)]) for at in range(count)]
    return workload._replace(surroundings=workload.surroundings + placed)


def novelties(start: int, count: int) -> Workload:
    """No two share labels or requests. One in ten never fits, and one in fifty is a gang."""
    others: list[Json] = []
    fitting: list[Json] = []
    for index in range(start, start + count):
        name, kind = f"new-{index}", index % 10
        labels = {"app": name, f"key-{index}": "value"}
        siblings = {"labelSelector": {"matchLabels": {"app": name}}}
        rules = [spread(siblings), apart(siblings), together(siblings)][kind] if kind < 3 else {}
        if kind == 3:
            rules = {"tolerations": [{"key": name, "operator": "Exists"}]}
        if kind == 4:
            rules = {"nodeSelector": {name: "on-no-node"}}
        if index % 50 == 5:
            labels[GROUP_LABEL] = name
            others.append(pod_group(name, 1))
        made = pod(name, {"cpu": "10m", "memory": f"{1000 + index}Ki"}, labels, **rules)
        made["metadata"]["namespace"] = "default"
        (others if kind == 4 else fitting).append(made)
    return Workload(others, fitting)


def with_unschedulable(workload: Workload, count: int) -> Workload:
    """No two ask for the same, so each takes an attempt of its own."""
    giants = [pod(f"giant-{index}", {"cpu": f"{17_000 + index}m"}) for index in range(count)]
    return workload._replace(surroundings=workload.surroundings + giants)


WORKLOADS: dict[str, Callable[[int, int], Workload]] = {
    "plain": _replicas(lambda _: {}),
    "distinct": _distinct,
    "spread": _replicas(spread),
    "anti-affinity": _replicas(apart),
    "soft-affinity": _replicas(together),
    "gangs": _gangs,
    "preemption": _preemption,
}
