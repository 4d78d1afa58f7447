"""Words a gang's members as pod templates.

They have only what scheduling reads, so nothing of a pod's command or environment is copied.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from berth.cluster.state import Cluster
from berth.model.affinity import NodeTerm, PodTerm, Spread
from berth.model.pod import VOLUME_CLAIM, Pod
from berth.model.provisioning import MAX_POD_SETS
from berth.model.quantity import PODS, format_quantity
from berth.model.requests import ANY_ADDRESS
from berth.model.selectors import EVERYTHING, NOTHING, Requirement, Selector

Json = dict[str, Any]

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
# A template must name an image, which is never pulled.
_IMAGE = "none"


class Shape(NamedTuple):
    """Members that one template stands for."""

    example: Pod
    size: int
    labels: dict[str, str]
    """Those that all of them have."""
    volumes: list[str]
    """The PersistentVolumeClaims that all of them have."""
    nodes: Selector
    """Their nodeSelector, and the pools of their policies."""


def shapes_of(members: Sequence[Pod], cluster: Cluster) -> list[Shape]:
    """Groups the members. Their volumes tell them apart only if a request has room for that."""
    shapes = _grouped(members, cluster, by_volumes=True)
    return shapes if len(shapes) <= MAX_POD_SETS else _grouped(members, cluster, by_volumes=False)


def template_of(
    shape: Shape, nodes: Selector = EVERYTHING, together: Sequence[PodTerm] = ()
) -> Json:
    """Returns the template of a shape that is confined to these nodes too."""
    pod, rules = shape.example, shape.example.neighbour_rules
    selector, others = dict[str, str](), list[Requirement]()
    for each in (shape.nodes & nodes).requirements:
        if each.operator == "In" and len(each.values) == 1 and each.key not in selector:
            selector[each.key] = min(each.values)
        else:
            others.append(each)
    own = pod.node_rules.required
    terms = [_node_term(each, others) for each in ([NodeTerm(EVERYTHING)] if own is None else own)]
    affinity = {
        "nodeAffinity": any(terms) and {_REQUIRED: {"nodeSelectorTerms": terms}},
        "podAffinity": _pod_terms([*rules.affinity, *together]),
        "podAntiAffinity": _pod_terms(rules.anti_affinity),
    }
    claims = [
        {"name": each.entry}
        | (
            {"resourceClaimTemplateName": each.template}
            if each.template
            else {"resourceClaimName": each.name}
        )
        for each in pod.claims_in_spec
    ]
    spec = {
        "containers": [_container(pod)],
        "nodeSelector": selector,
        "affinity": _set(affinity),
        "tolerations": [_set(msgspec.to_builtins(each)) for each in pod.node_rules.tolerations],
        "topologySpreadConstraints": list(map(_spread, rules.hard_spread)),
        "resourceClaims": claims,
        "volumes": [
            {"name": f"volume-{at}", "persistentVolumeClaim": {"claimName": name}}
            for at, name in enumerate(shape.volumes)
        ],
    }
    return {"metadata": {"labels": shape.labels}, "spec": _set(spec)}


def _grouped(members: Sequence[Pod], cluster: Cluster, *, by_volumes: bool) -> list[Shape]:
    alike: dict[Hashable, list[Pod]] = {}
    for pod in cluster.pacer.paced(members):
        pools = cluster.policies.effective(pod.identity).pools
        claims = tuple(each.template or each.name for each in pod.claims_in_spec)
        rules = pod.demand.requests, pod.demand.ports, pod.node_rules, pod.neighbour_rules
        alike.setdefault((rules, pools, claims, by_volumes and _volumes(pod)), []).append(pod)
    shapes = []
    for pods in cluster.pacer.paced(alike.values()):
        first, nodes = pods[0], pods[0].node_rules.selector
        labels, volumes = set(first.identity.labels.items()), _volumes(first)
        for pod in cluster.pacer.paced(pods):
            labels, volumes = labels & pod.identity.labels.items(), volumes & _volumes(pod)
        for pool in cluster.policies.effective(first.identity).pools:
            nodes &= pool.nodes
        shapes.append(Shape(first, len(pods), dict(sorted(labels)), sorted(volumes), nodes))
    return shapes


def _volumes(pod: Pod) -> frozenset[str]:
    """The claim of an ephemeral volume is found by its pod's name, which a template lacks."""
    return frozenset(c.name for c in pod.claims if c.kind == VOLUME_CLAIM and not c.is_generated)


def _container(pod: Pod) -> Json:
    amounts = {k: format_quantity(k, amount) for k, amount in pod.demand.requests if k != PODS}
    claims = [{"name": each.entry} for each in pod.claims_in_spec]
    ports = [
        {"containerPort": each.port, "hostPort": each.port, "protocol": each.protocol}
        | ({} if each.address == ANY_ADDRESS else {"hostIP": each.address})
        for each in dict.fromkeys(pod.demand.ports)
    ]
    # Extended resources and huge pages must have a limit that equals the request.
    resources = _set({"requests": amounts, "limits": amounts, "claims": claims})
    return _set({"name": "member", "image": _IMAGE, "resources": resources, "ports": ports})


def _node_term(term: NodeTerm, also: Sequence[Requirement]) -> Json:
    if term.labels == NOTHING:
        return {}
    expressions = _expressions([*term.labels.requirements, *also])
    return _set({"matchExpressions": expressions, "matchFields": _expressions(term.name)})


def _pod_terms(terms: Sequence[PodTerm]) -> Json:
    found = []
    for term in terms:
        query, scope = term.query, next(iter(term.query.scopes), None)
        namespaces = scope.selector if scope else EVERYTHING
        made = _set({"topologyKey": term.topology_key, "namespaces": scope and sorted(scope.names)})
        found.append(
            made
            | _selector("labelSelector", query.selector)
            | _selector("namespaceSelector", namespaces)
        )
    return {_REQUIRED: found} if found else {}


def _spread(spread: Spread) -> Json:
    return {
        "topologyKey": spread.topology_key,
        "maxSkew": spread.max_skew,
        "minDomains": spread.min_domains,
        "whenUnsatisfiable": "DoNotSchedule",
        "nodeAffinityPolicy": "Honor" if spread.honours_node_affinity else "Ignore",
        "nodeTaintsPolicy": "Honor" if spread.honours_taints else "Ignore",
    } | _selector("labelSelector", spread.query.selector)


def _selector(field: str, selector: Selector | None) -> Json:
    """A selector that is left out matches nothing."""
    if selector is None or NOTHING.requirements[0] in selector.requirements:
        return {}
    return {field: _set({"matchExpressions": _expressions(selector.requirements)})}


def _expressions(requirements: Iterable[Requirement]) -> list[Json]:
    return [
        _set({"key": each.key, "operator": each.operator, "values": sorted(each.values)})
        for each in requirements
    ]


def _set(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}
