"""Which requests the API server sends to the webhooks. It should be as few as can be."""

import json
from base64 import b64decode, b64encode
from enum import StrEnum
from typing import NamedTuple

from berth.kube.client import FIELD_MANAGER, Json
from berth.kube.preflight import Permission
from berth.kube.webhook_state import MUTATING, VALIDATING
from berth.model import kinds
from berth.model.gangs.membership import GANG, GROUP_LABEL, PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY
from berth.model.kinds import Kind
from berth.model.schemas.base import GROUP
from berth.runtime.settings import WebhookAddress

TIMEOUT_SECONDS = 2
DEFAULT_SCHEDULER = "default-scheduler"
OPT_IN_LABEL = f"{GROUP}/opt-in"
PROBE_LABEL = f"{GROUP}/probe"

_CONTROLLERS = (
    "object.metadata.?ownerReferences.orValue([]).filter(o, o.?controller.orValue(false))"
)
_IS_OF_APPS = "(o.apiVersion.startsWith('apps/') && o.kind == '{}')"
_CAN_BE_ROUTED = (
    f"object.spec.schedulerName == '{DEFAULT_SCHEDULER}' && !has(object.spec.nodeName)"
    f" && !{_CONTROLLERS}.exists(o, {_IS_OF_APPS.format('DaemonSet')})"
)
_MAY_BE_IN_A_GANG = (
    f"'{GROUP_LABEL}' in object.metadata.?labels.orValue({{}})"
    f" || {[GANG, REQUIRED_TOPOLOGY, PREFERRED_TOPOLOGY]}"
    ".exists(key, key in object.metadata.?annotations.orValue({}))"
    f" || {_CONTROLLERS}.exists(o, !{_IS_OF_APPS.format('ReplicaSet')})"
)
_HAS_DEVICES = (
    "has(object.spec.resourceClaims)"
    " || (object.spec.containers + object.spec.?initContainers.orValue([]))"
    ".exists(c, c.?resources.?requests.orValue({}).exists(name, name.contains('/')))"
)
_ALLOCATES = "has(object.status.allocation) && !has(oldObject.status.allocation)"
# A kubelet's mirror pod only tells of a pod that already runs.
_SKIPS_SCHEDULING = (
    "(request.operation == 'UPDATE' || has(object.spec.nodeName))"
    " && !request.userInfo.username.startsWith('system:node:')"
)


class Hook(StrEnum):
    """An entry of a configuration. The value ends its path and starts its name."""

    OPT_IN = "opt-in.routing"
    ROUTING = "routing"
    BINDINGS = "bindings.room-check"
    DEVICES = "devices.room-check"
    LIMITS = "limits.room-check"
    PROBE = "probe"


class Matching(NamedTuple):
    """All that the entries' rules depend on."""

    username: str
    left_alone: tuple[str, ...]
    """The namespaces whose pods are not routed."""
    routes: bool
    routes_plain_pods: bool
    checks_room: bool


def permissions(name: str) -> list[Permission]:
    return [Permission(v, k, name=name) for k in (MUTATING, VALIDATING) for v in ("get", "patch")]


def routing_entries(matching: Matching) -> list[Json]:
    def entry(hook: Hook, operator: str, **conditions: str) -> Json:
        rules = [_rule(kinds.PODS, "CREATE", "pods")]
        made = _entry(hook, rules, can_be_routed=_CAN_BE_ROUTED, **conditions)
        opted_in = {"key": OPT_IN_LABEL, "operator": operator, "values": ["true"]}
        selector = {"matchExpressions": [_outside(matching.left_alone), opted_in]}
        # A later webhook may add a container, or an annotation.
        return made | {"namespaceSelector": selector, "reinvocationPolicy": "IfNeeded"}

    narrow = {"may_need_berth": f"{_MAY_BE_IN_A_GANG} || {_HAS_DEVICES}"}
    conditions = {} if matching.routes_plain_pods else narrow
    both = [entry(Hook.OPT_IN, "In"), entry(Hook.ROUTING, "NotIn", **conditions)]
    return both if matching.routes else []


def room_check_entries(matching: Matching) -> list[Json]:
    # In a test cluster, the other scheduler may well have the same user.
    of_another = (
        f"request.userInfo.username != {json.dumps(matching.username)}"
        f" || request.options.?fieldManager.orValue('') != '{FIELD_MANAGER}'"
    )
    bindings = [_rule(kinds.PODS, "CREATE", "pods/binding", "bindings")]
    statuses = [_rule(kinds.RESOURCE_CLAIMS, "UPDATE", "resourceclaims/status")]
    growth = [_rule(kinds.PODS, "CREATE", "pods"), _rule(kinds.PODS, "UPDATE", "pods/resize")]
    entries = [
        _entry(Hook.BINDINGS, bindings, of_another_scheduler=of_another),
        _entry(Hook.DEVICES, statuses, of_another_scheduler=of_another, allocates=_ALLOCATES),
        _entry(Hook.LIMITS, growth, skips_scheduling=_SKIPS_SCHEDULING)
        | {"namespaceSelector": {"matchExpressions": [_outside(matching.left_alone)]}},
    ]
    return entries if matching.checks_room else []


def probe_entry(username: str, version: str) -> Json:
    """Matches only Berth's own dry run, and only one that is for this version of the entries."""
    is_ours = f"request.dryRun && request.userInfo.username == {json.dumps(username)}"
    made = _entry(Hook.PROBE, [_rule(kinds.POD_GROUPS, "CREATE", "podgroups")], is_berths=is_ours)
    return made | {"objectSelector": {"matchLabels": {PROBE_LABEL: version}}}


def addressed(entry: Json, address: WebhookAddress, secret: str) -> Json:
    path = f"/{secret}/{entry['name'].removesuffix(f'.{GROUP}')}"
    if address.url:
        return entry | {"clientConfig": {"url": address.url + path}}
    service = {"namespace": address.namespace, "name": address.name, "port": address.listen[1]}
    return entry | {"clientConfig": {"service": service | {"path": path}}}


def trusting(entry: Json, bundle: bytes) -> Json:
    return entry | {
        "clientConfig": entry["clientConfig"] | {"caBundle": b64encode(bundle).decode()}
    }


def bundle_in(configuration: Json) -> bytes:
    return b64decode(_client_config(configuration).get("caBundle", ""))


def secret_in(configuration: Json) -> str:
    client = _client_config(configuration)
    path: str = client.get("url") or client.get("service", {}).get("path", "")
    return path.rpartition("/")[0].rpartition("/")[2]


def _client_config(configuration: Json) -> Json:
    found: Json = (configuration.get("webhooks") or [{}])[0].get("clientConfig", {})
    return found


def _entry(hook: Hook, rules: list[Json], **conditions: str) -> Json:
    return {
        "name": f"{hook}.{GROUP}",
        "rules": rules,
        "matchConditions": [
            {"name": name.replace("_", "-"), "expression": each}
            for name, each in conditions.items()
        ],
        "failurePolicy": "Ignore",
        "timeoutSeconds": TIMEOUT_SECONDS,
        "sideEffects": "NoneOnDryRun",
        "admissionReviewVersions": ["v1"],
    }


def _rule(kind: Kind, operation: str, *resources: str) -> Json:
    return {
        "apiGroups": [kind.group],
        "apiVersions": [kind.version],
        "operations": [operation],
        "resources": list(resources),
    }


def _outside(namespaces: tuple[str, ...]) -> Json:
    return {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": list(namespaces)}
