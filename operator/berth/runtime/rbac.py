"""What the operator must be allowed to do. A test holds manifests/rbac.yaml to exactly this."""

from berth.kube.lease_locks import NAMES_LEASE, NAMES_NAMESPACE
from berth.kube.preflight import Permission
from berth.model import kinds

TO_READ = [Permission(verb, kind) for kind in kinds.ALL for verb in kind.read_verbs]
TO_SCHEDULE = [
    Permission(verb, kind, subresource)
    for kind in kinds.ALL
    for verb, _, subresource in (each.partition("/") for each in kind.act_verbs)
]
TO_REVIEW = [Permission("create", kinds.TOKEN_REVIEWS), Permission("create", kinds.ACCESS_REVIEWS)]
"""Not checked at start-up: without these only the metrics are lost, and only off loopback."""


def to_lead(namespace: str, name: str) -> list[Permission]:
    return [
        Permission("create", kinds.LEASES, namespace=namespace),
        Permission("get", kinds.LEASES, namespace=namespace, name=name),
        Permission("update", kinds.LEASES, namespace=namespace, name=name),
        *(
            Permission(verb, kinds.LEASES, namespace=NAMES_NAMESPACE, name=NAMES_LEASE)
            for verb in ("create", "get", "update")
        ),
    ]
