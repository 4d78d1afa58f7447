"""Makes the pod that a template will give, before its controller has."""

import msgspec

from berth.model import wire
from berth.model.frameworks.section import Json
from berth.model.pod import Pod, read_pod
from berth.model.pod_defaults import fill_pod_level_requests, merge_label_keys, open_host_ports
from berth.model.quantity import is_extended


def pod_from(template: Json, namespace: str, labels: dict[str, str]) -> Pod:
    """Returns the pod with the defaults that need no other object. The template is changed."""
    meta, spec = template.get("metadata", {}), template.get("spec", {})
    labels = meta.get("labels", {}) | labels
    containers = [*spec.get("initContainers", ()), *spec.get("containers", ())]
    for holder in (*containers, spec):
        resources = holder.get("resources", {})
        for side in ("limits", "requests") if resources else ():
            resources[side] = {k: str(amount) for k, amount in resources.get(side, {}).items()}
    for container in containers:
        resources = container.setdefault("resources", {})
        resources["requests"] = resources.get("limits", {}) | resources.get("requests", {})
    open_host_ports(spec, containers)
    fill_pod_level_requests(spec, containers)
    merge_label_keys(spec, labels)
    # Where GPU nodes are tainted, ExtendedResourceToleration usually adds these.
    asked = sorted({name for each in containers for name in each["resources"]["requests"]})
    spec["tolerations"] = spec.get("tolerations", []) + [
        {"key": name, "operator": "Exists", "effect": "NoSchedule"}
        for name in filter(is_extended, asked)
    ]
    own = {"namespace": namespace, "labels": labels, "annotations": meta.get("annotations", {})}
    return read_pod(msgspec.convert({"metadata": own, "spec": spec}, wire.Pod))
