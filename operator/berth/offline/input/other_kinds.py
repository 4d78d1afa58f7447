"""Finds what is doubtful about a manifest of a kind that the offline commands pass over."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

from berth.model import kinds
from berth.model.kinds import Kind
from berth.offline.input import api_schema
from berth.offline.input.document import Document, FieldError
from berth.offline.input.fields import Field
from berth.offline.input.harmless_kinds import makes_no_pods
from berth.text import MAX_NAME_CHARACTERS, abridged

# Most of Kubernetes' groups end so, and people add it to those that do not.
_SUFFIXES = ("k8s.io", "kubernetes.io")
_MISSPELT_RATIO = 0.9
_KEDA_MAX_REPLICAS = 100
_COMPUTE_DOMAIN = "resource.nvidia.com", "ComputeDomain"
# A Spark application, and an Argo Rollout that borrows a Deployment's template.
_FIELDS_OF_PODS = ({"driver", "executor"}, {"workloadRef"})


def kind_meant(document: Document) -> Kind | None:
    """Returns the kind of this name if the API group cannot exist, as with extensions/v1beta1.

    Raises a FieldError for any other near miss, unless a dot in the group marks a custom resource.
    """
    group = document.api_group
    for each in kinds.READ if "." not in group else ():
        if each.name.lower() == document.kind.lower().strip(" ."):
            if each.name == document.kind and not each.optional and not api_schema.has_group(group):
                return each
            raise FieldError(
                "kind", f"did you mean {each.name}, with apiVersion {each.api_version}?"
            )
    return None


def misspelt_group(document: Document) -> str:
    """Says so if the kind is a known one, and its API group is all but that one's."""
    for each in kinds.READ:
        likeness = SequenceMatcher(None, each.group, document.api_group)
        is_near = each.name == document.kind and "." in document.api_group
        is_suffixed = document.api_group in (f"{each.group or 'core'}.{end}" for end in _SUFFIXES)
        if is_near and not each.optional and (is_suffixed or likeness.ratio() >= _MISSPELT_RATIO):
            cause = f"Kubernetes has no API group {document.api_group}"
            return f"apiVersion: {cause}; did you mean {each.api_version}?"
    return ""


def unplanned_pods(document: Document) -> str:
    """Says why the manifest may make pods, unless its kind is known to make none."""
    if makes_no_pods(document):
        return ""
    if (document.api_group, document.kind) == _COMPUTE_DOMAIN:
        name = Field.of(document.body).at("spec.channel.resourceClaimTemplate").get("name", "")
        return (
            f"its driver makes the ResourceClaimTemplate {name} and the devices for it, which"
            " Berth does not plan, so pods that name the template may be listed as pending"
        )
    for field, value in document.body.items():
        for path in pod_templates(value, field) if field not in ("metadata", "status") else ():
            return f"{path} describes pods, and Berth does not plan those of this kind"
    return (
        "Berth does not know this kind, and plans no pods for it; if it makes none, use"
        f" --ignore-kind {document.kind}"
    )


def scaled_by_keda(document: Document) -> Document:
    """Returns the HorizontalPodAutoscaler that KEDA makes of a ScaledObject."""
    spec = Field.of(document.body).at("spec")
    target = {"kind": "Deployment"} | spec.get("scaleTargetRef", {})
    meta = Field.of(document.body).at("metadata")
    least = spec.number("minReplicaCount", 0)
    made = {
        "apiVersion": kinds.AUTOSCALERS.api_version,
        "kind": kinds.AUTOSCALERS.name,
        "metadata": meta.value | {"name": f"keda-hpa-{meta.get('name', '')}"},
        "spec": {
            "scaleTargetRef": target,
            "minReplicas": max(least, 1),
            # KEDA itself takes a workload from zero to its minimum, unless it may idle there.
            "scalesFromZero": least > 0 and "idleReplicaCount" not in spec.value,
            "maxReplicas": spec.number("maxReplicaCount", _KEDA_MAX_REPLICAS),
        },
    }
    return Document(made, document.place)


def pod_templates(value: Any, path: str, *, whole_only: bool = False) -> Iterator[str]:
    """Yields the path of each pod spec and, unless `whole_only`, of what else stands for pods."""
    path = abridged(path, MAX_NAME_CHARACTERS)
    if isinstance(value, list):
        for at, each in enumerate(value):
            yield from pod_templates(each, f"{path}[{at}]", whole_only=whole_only)
    elif isinstance(value, dict) and (
        _is_pod_spec(value) or (_is_container(value) and not whole_only)
    ):
        yield path
    elif isinstance(value, dict):
        has_none = True
        for key, each in value.items():
            for found in pod_templates(each, f"{path}.{key}", whole_only=whole_only):
                has_none = False
                yield found
        if has_none and not whole_only and _asks_for_pods(value):
            yield path


def _is_pod_spec(value: dict[str, Any]) -> bool:
    containers = value.get("containers")
    return isinstance(containers, list) and any(isinstance(each, dict) for each in containers)


def _is_container(value: dict[str, Any]) -> bool:
    return "image" in value and not value.keys().isdisjoint(("resources", "command", "script"))


def _asks_for_pods(value: dict[str, Any]) -> bool:
    """Whether it is how operators take pods without a template, as for Prometheus or Spark."""
    resources = value.get("resources")
    for part in ("requests", "limits") if isinstance(resources, dict) else ():
        amounts = value["resources"].get(part)
        if isinstance(amounts, dict) and ("cpu" in amounts or "memory" in amounts):
            return True
    return any(value.keys() >= each for each in _FIELDS_OF_PODS)
