"""Reads the PodGroups of coscheduling, Volcano and Kubernetes.

A hard rule that Berth cannot obey becomes the group's problem, which keeps its members pending.
"""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from berth.model import wire
from berth.model.gangs.membership import COMPOSITE, KUBERNETES, REQUIRED_TOPOLOGY, GroupRef
from berth.model.gangs.pod_group import (
    Disruption,
    Group,
    Role,
    StoredGroup,
    SubGroupRule,
    amounts_of,
)
from berth.model.interning import bounded
from berth.model.limits import MAX_RESOURCE_NAMES, MAX_TASKS, past_limit
from berth.model.quantity import seconds_of
from berth.model.schemas.base import MAX_INT32, LabelSelector, is_resource_name, problems_in
from berth.model.selectors import Requirement, Selector
from berth.text import printable

_MAX_KEYS = 8
_MAX_SUB_GROUP_POLICIES = 64


def read_foreign_group(api_group: str, found: wire.CustomResource) -> StoredGroup:
    meta = found.metadata
    ref = GroupRef(api_group, meta.namespace, meta.name)
    origin = ref, meta.uid, meta.generation, seconds_of(meta.creation_timestamp)
    try:
        spec = found.spec or {}
        if api_group not in (KUBERNETES, COMPOSITE):
            return StoredGroup(Group(*origin, **_framework_fields(spec)))
        name = bounded(str(spec.get("parentCompositePodGroupName") or ""))
        parent = GroupRef(COMPOSITE, meta.namespace, name) if name else None
        minimum = "minGroupCount" if api_group == COMPOSITE else "minCount"
        return StoredGroup(Group(*origin, parent=parent, **_kubernetes_fields(spec, minimum)))
    except ValidationError as invalid:
        problem = problems_in(invalid, "spec.subGroupPolicy.labelSelector")
        return StoredGroup(Group(*origin, problem=problem))
    except (ValueError, TypeError, AttributeError, OverflowError, KeyError) as error:
        # A foreign schema may allow anything.
        return StoredGroup(Group(*origin, problem=printable(f"spec: {error}")))


def _framework_fields(spec: Mapping[str, Any]) -> dict[str, Any]:
    asked, tasks = spec.get("minResources") or {}, spec.get("minTaskMember") or {}
    policies = spec.get("subGroupPolicy") or ()
    if problem := (
        past_limit("spec.minResources", len(asked), "entries", MAX_RESOURCE_NAMES)
        or past_limit("spec.minTaskMember", len(tasks), "entries", MAX_TASKS)
        or past_limit("spec.subGroupPolicy", len(policies), "entries", _MAX_SUB_GROUP_POLICIES)
        or _unsupported_by_volcano_field(spec)
    ):
        return {"problem": problem}
    # Volcano adds quota names, such as requests.cpu, limits.cpu and count/pods.
    resources = {
        name.removeprefix("requests.").removeprefix("count/"): quantity
        for name, quantity in asked.items()
        if not name.startswith("limits.")
    }
    min_member = max(_count(spec.get("minMember") or 1), 1)
    roles = [Role(bounded(name), _count(each), None) for name, each in sorted(tasks.items())]
    roles = [role for role in roles if role.minimum > 0]
    rules = tuple(map(_sub_group_rule, policies))
    in_sub_groups = sum(rule.minimum * rule.parent.minimum for rule in rules if rule.parent)
    return {
        "min_member": max(min_member, _count(in_sub_groups)),
        "sub_groups": rules,
        "min_resources": amounts_of({k: v for k, v in resources.items() if is_resource_name(k)}),
        # In Volcano, a smaller minMember overrules the tasks' minimums.
        "roles": tuple(roles) if min_member >= sum(role.minimum for role in roles) else (),
        "priority_class": bounded(str(spec.get("priorityClassName") or "")),
    }


def _sub_group_rule(policy: Mapping[str, Any]) -> SubGroupRule:
    """As in Volcano, a pod that lacks one of the matchLabelKeys is in none of the sub-groups."""
    name = printable(str(policy.get("name") or "unnamed"), 253)
    keys = tuple(bounded(str(key)) for key in policy.get("matchLabelKeys") or ())
    selector = LabelSelector.model_validate(policy.get("labelSelector") or {}).parsed()
    selector &= Selector(tuple(Requirement(key, "Exists") for key in keys))
    least = max(_count(policy.get("minSubGroups") or 0), 0)
    return SubGroupRule(
        name,
        selector,
        keys,
        parent=SubGroupRule(name, selector, keys, minimum=least),
        minimum=max(_count(policy.get("subGroupSize") or 1), 1),
    )


def _unsupported_by_volcano_field(spec: Mapping[str, Any]) -> str:
    policies = enumerate(spec.get("subGroupPolicy") or ())
    for path, part in {
        "spec": spec,
        **{f"spec.subGroupPolicy[{i}]": p for i, p in policies},
    }.items():
        network, keys = part.get("networkTopology"), part.get("matchLabelKeys") or ()
        if network is not None and network.get("mode") != "soft":
            return (
                f"Berth does not support {path}.networkTopology with mode hard, since it reads no"
                f" HyperNodes; name node labels in the pods' annotation {REQUIRED_TOPOLOGY}"
            )
        for name, terms in (part.get("topologyAffinity") or {}).items():
            if terms and terms.get("required"):
                return (
                    f"Berth does not support {path}.topologyAffinity.{printable(name, 64)}.required"
                )
        if problem := past_limit(f"{path}.matchLabelKeys", len(keys), "entries", _MAX_KEYS):
            return problem
    return ""


def _kubernetes_fields(spec: Mapping[str, Any], minimum: str) -> dict[str, Any]:
    if spec.get("resourceClaims"):
        return {"problem": "Berth does not support spec.resourceClaims"}
    policy = spec.get("schedulingPolicy") or {}
    if "gang" not in policy and "basic" not in policy:
        return {"problem": "spec.schedulingPolicy must be basic or gang"}
    constraints = spec.get("schedulingConstraints") or {}
    if unknown := sorted(constraints.keys() - {"topology"}):
        return {
            "problem": printable(f"Berth does not support spec.schedulingConstraints.{unknown[0]}")
        }
    keys = [bounded(str(each["key"])) for each in constraints.get("topology") or ()]
    if problem := past_limit(
        "spec.schedulingConstraints.topology", len(keys), "entries", _MAX_KEYS
    ):
        return {"problem": problem}
    # The mode is a word in v1alpha2, and an object with one key later.
    mode, priority = spec.get("disruptionMode") or {}, spec.get("priority")
    goes_whole = mode == "PodGroup" or (isinstance(mode, dict) and "all" in mode)
    return {
        "min_member": max(_count(policy["gang"][minimum]), 1) if "gang" in policy else 1,
        "is_basic": "gang" not in policy,
        "required": tuple(keys),
        "disruption": Disruption.WHOLE if goes_whole else Disruption.SINGLY,
        "priority": None if priority is None else max(_count(priority), -MAX_INT32),
        "priority_class": bounded(str(spec.get("priorityClassName") or "")),
        "may_preempt": spec.get("preemptionPolicy") != "Never",
    }


def _count(number: Any) -> int:
    return min(int(number), MAX_INT32)
