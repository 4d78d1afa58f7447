"""What an API server adds to the spec of every new pod."""

from collections.abc import Mapping
from typing import Any

Json = dict[str, Any]

_TOLERATED_FOR_A_WHILE = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


def open_host_ports(spec: Json, containers: list[Json]) -> None:
    for container in containers if spec.get("hostNetwork") else ():
        for port in container.get("ports", ()):
            port["hostPort"] = port.get("hostPort") or port.get("containerPort", 0)


def fill_pod_level_requests(spec: Json, containers: list[Json]) -> None:
    """Defaults pod-level requests to the limits, for resources that no container asks for.

    Where the containers ask for a resource, their sum is the pod's request anyway.
    """
    if resources := spec.get("resources"):
        asked = {name for each in containers for name in each["resources"]["requests"]}
        limits = {k: v for k, v in resources.get("limits", {}).items() if k not in asked}
        resources["requests"] = limits | resources.get("requests", {})


def tolerate_outages(spec: Json) -> None:
    tolerations = spec.setdefault("tolerations", [])
    for key in _TOLERATED_FOR_A_WHILE:
        own = (t for t in tolerations if t.get("key", "") in ("", key))
        if not any(each.get("effect", "") in ("", "NoExecute") for each in own):
            tolerations.append({"key": key, "operator": "Exists", "effect": "NoExecute"})


def merge_label_keys(spec: Json, labels: Mapping[str, str]) -> None:
    terms: list[Any] = []
    for rules in (spec.get("affinity", {}).get(k, {}) for k in ("podAffinity", "podAntiAffinity")):
        terms += rules.get("requiredDuringSchedulingIgnoredDuringExecution", ())
        preferred = rules.get("preferredDuringSchedulingIgnoredDuringExecution", ())
        terms += (each.get("podAffinityTerm", {}) for each in preferred)
    for term in (each for each in terms if "labelSelector" in each):
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
            for key in (each for each in term.get(field, ()) if each in labels):
                expression = {"key": key, "operator": operator, "values": [labels[key]]}
                term["labelSelector"].setdefault("matchExpressions", []).append(expression)
