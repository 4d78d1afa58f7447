"""What the operator must be allowed to do. A test holds manifests/rbac.yaml to exactly this."""

from berth.kube import resources
from berth.kube.preflight import Right

_GROUPS = resources.GROUPS_BY_API_GROUP.values()
_WATCHED = (
    resources.PODS,
    resources.NODES,
    resources.NAMESPACES,
    resources.SERVICES,
    resources.REPLICATION_CONTROLLERS,
    resources.REPLICA_SETS,
    resources.STATEFUL_SETS,
    *resources.STORAGE,
    resources.BUDGETS,
    resources.POLICIES,
    resources.NODE_LOADS,
    *_GROUPS,
)

TO_READ = [
    *(Right(verb, resource) for resource in _WATCHED for verb in ("list", "watch")),
    Right("list", resources.NODE_METRICS),
    Right("get", resources.POD_METRICS),
]

TO_SCHEDULE = [
    Right("get", resources.PODS),
    Right("create", resources.PODS, "binding"),
    Right("patch", resources.PODS, "status"),
    Right("patch", resources.CLAIMS),
    Right("patch", resources.VOLUMES),
    Right("delete", resources.PODS),
    Right("create", resources.PODS, "eviction"),
    Right("create", resources.EVENTS),
    Right("patch", resources.POD_GROUPS, "status"),
    *(Right("get", each) for each in _GROUPS),
    Right("get", resources.POLICIES),
    Right("patch", resources.POLICIES, "status"),
]


def to_lead(namespace: str, name: str) -> list[Right]:
    return [
        Right("create", resources.LEASES, namespace=namespace),
        Right("get", resources.LEASES, namespace=namespace, name=name),
        Right("update", resources.LEASES, namespace=namespace, name=name),
    ]
