"""The defaults that an API server gives a pod, and the bounds that it holds the pod to."""

from typing import NamedTuple

import msgspec

from berth.model import kinds, pod_defaults, wire
from berth.model.storage.wire import ClaimSpec
from berth.offline.admission.limit_ranges import LimitRanges
from berth.offline.admission.refusal import Denial
from berth.offline.admission.resources import PodResources, shown
from berth.offline.input.document import FieldError, Json
from berth.offline.input.inventory import Inventory
from berth.offline.input.normalize import converted

_SYSTEM_CLASSES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


class _PriorityClass(wire.Wire, frozen=True):
    value: int
    global_default: bool = False
    preemption_policy: str = "PreemptLowerPriority"


class _Overhead(wire.Wire, frozen=True):
    pod_fixed: wire.Quantities = {}


class _Placing(wire.Wire, frozen=True):
    node_selector: dict[str, str] = {}
    tolerations: list[Json] = []


class _RuntimeClass(wire.Wire, frozen=True):
    overhead: _Overhead = msgspec.field(default_factory=_Overhead)
    scheduling: _Placing = msgspec.field(default_factory=_Placing)


class Admitted(NamedTuple):
    """A pod with its defaults. Whether quotas have room for it is yet to be asked."""

    pod: wire.Pod
    resources: PodResources
    refusal: Denial | None


class Admission:
    """Applies PriorityClasses, RuntimeClasses, LimitRanges and the built-in defaults to pods."""

    def __init__(self, inventory: Inventory) -> None:
        self._priorities = {k: _PriorityClass(v) for k, v in _SYSTEM_CLASSES.items()}
        self._priorities |= {
            n: c for (_, n), c in inventory.parsed(kinds.PRIORITY_CLASSES, _PriorityClass)
        }
        defaults = [name for name, each in self._priorities.items() if each.global_default]
        self._usual = min(defaults, key=lambda name: self._priorities[name].value, default="")
        self._runtimes = {
            n: c for (_, n), c in inventory.parsed(kinds.RUNTIME_CLASSES, _RuntimeClass)
        }
        self.limit_ranges = LimitRanges(inventory)

    def admitted(self, body: Json, path: str = "") -> Admitted:
        """Returns a copy of the pod with its defaults. `path` leads to it within its document."""
        converted(body, wire.Pod, path)  # from here on, the fields have their types
        body = msgspec.json.decode(msgspec.json.encode(body))
        meta, spec, at = body["metadata"], body["spec"], f"{path}.spec".lstrip(".")
        containers = [*spec.get("initContainers", ()), *spec.get("containers", ())]
        if not spec.get("containers"):
            raise FieldError(f"{at}.containers", "must list at least one container")
        try:
            for container in containers:
                self.limit_ranges.fill(container.setdefault("resources", {}), meta["namespace"])
            pod_defaults.open_host_ports(spec, containers)
            _check_claim_templates(spec, at)
            pod_defaults.fill_pod_level_requests(spec, containers)
            self._set_priority(spec, at)
            self._set_runtime(spec, at)
            pod_defaults.merge_label_keys(spec, meta.get("labels", {}))
            resources = converted(spec, PodResources, at)
            body["status"] = {"qosClass": resources.qos_class} | body.get("status", {})
        except (AttributeError, TypeError) as error:
            raise FieldError(at, f"a field has the wrong type ({error})") from error
        pod_defaults.tolerate_outages(spec)
        refusal = self._refusal(resources, meta["namespace"])
        return Admitted(converted(body, wire.Pod, path), resources, refusal)

    def _refusal(self, pod: PodResources, namespace: str) -> Denial | None:
        for container in pod.all_containers:
            limits = container.resources.on("limits")
            for name, amount in container.resources.on("requests").items():
                if amount > limits.get(name, amount):
                    cause = (
                        f"container {container.name} requests {shown(name, amount)} {name},"
                        f" which is above its limit of {shown(name, limits[name])}"
                    )
                    if default := self.limit_ranges.defaulting(namespace, name, limits[name]):
                        return default._replace(cause=f"{cause}, the default of {default.cause}")
                    return Denial(cause)
        return self.limit_ranges.refusal_of_pod(pod, namespace)

    def _set_priority(self, spec: Json, at: str) -> None:
        name = spec["priorityClassName"] = spec.get("priorityClassName") or self._usual
        found = self._priorities.get(name) if name else _PriorityClass(0)
        if found is None and "priority" not in spec:
            known = ", ".join(sorted(self._priorities))
            cause = f"there is no PriorityClass {name!r}; add its manifest (known: {known})"
            raise FieldError(f"{at}.priorityClassName", cause)
        if found:
            spec.setdefault("priority", found.value)
            spec.setdefault("preemptionPolicy", found.preemption_policy)

    def _set_runtime(self, spec: Json, at: str) -> None:
        if name := spec.get("runtimeClassName"):
            if name not in self._runtimes:
                cause = f"there is no RuntimeClass {name!r}; add its manifest"
                raise FieldError(f"{at}.runtimeClassName", cause)
            overhead, placing = self._runtimes[name].overhead, self._runtimes[name].scheduling
            spec["overhead"] = overhead.pod_fixed
            spec["nodeSelector"] = placing.node_selector | spec.get("nodeSelector", {})
            spec["tolerations"] = spec.get("tolerations", []) + placing.tolerations


def _check_claim_templates(spec: Json, at: str) -> None:
    """Checks them here, since their claims are made when the document is no longer known."""
    for index, volume in enumerate(spec.get("volumes", ())):
        if template := volume.get("ephemeral", {}).get("volumeClaimTemplate"):
            path = f"{at}.volumes[{index}].ephemeral.volumeClaimTemplate.spec"
            converted(template.get("spec", {}), ClaimSpec, path)
