"""Manifests in few words. Planner tests and end-to-end tests use the same ones."""

from berth.model.gangs.membership import GROUP_LABEL
from berth.model.kinds import NODE_LOADS
from berth.model.node import HOSTNAME
from berth.model.quantity import timestamp_of
from berth.sandbox import objects
from berth.sandbox.objects import GPU

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def amounts(cpu=None, memory=None, gpu=None, other=None):
    named = {"cpu": cpu, "memory": memory, GPU: gpu, **(other or {})}
    return {name: str(amount) for name, amount in named.items() if amount is not None}


def node(name, *, cpu=4, memory="16Gi", gpu=None, other=None, labels=None, **spec):
    return objects.node(name, amounts(cpu, memory, gpu, other), labels or {}, **spec)


def pod(name, *, cpu=None, memory=None, gpu=None, other=None, labels=None, meta=None, **spec):
    status = spec.pop("status", None)
    made = objects.pod(name, amounts(cpu, memory, gpu, other), labels or {}, **spec)
    made["metadata"] |= {"namespace": "default", **(meta or {})}
    return made | ({"status": status} if status else {})


def nodes(count, prefix="n", **fields):
    return [node(f"{prefix}{index}", **fields) for index in range(count)]


def pods(prefix, count, **fields):
    return [pod(f"{prefix}-{index}", **fields) for index in range(count)]


def member(group, name, *, labels=None, **fields):
    return pod(name, labels={GROUP_LABEL: group, **(labels or {})}, **fields)


def members(group, count, **fields):
    return [member(group, f"{group}-{index}", **fields) for index in range(count)]


def gang(name, size, *, minimum=None, spec=None, **fields):
    """A PodGroup and its members."""
    return [
        objects.pod_group(name, minimum or size, **(spec or {})),
        *members(name, size, **fields),
    ]


def owned_by(name, kind="ReplicaSet"):
    api_version = {"Job": "batch/v1", "Node": "v1"}.get(kind, "apps/v1")
    owner = {"apiVersion": api_version, "kind": kind, "name": name, "uid": name, "controller": True}
    return {"ownerReferences": [owner]}


def budget(app, allowed=None, **spec):
    """With a status if `allowed` is given, for where no disruption controller runs."""
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": app, "namespace": "default"},
        "spec": {"selector": matching(app=app), **spec},
    } | ({} if allowed is None else {"status": {"disruptionsAllowed": allowed}})


def container(name="main", *, cpu=None, memory=None, **fields):
    return objects.container(name, amounts(cpu, memory), **fields)


def namespace(name, **labels):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def service(name, **selector):
    spec = {"clusterIP": "None", "selector": selector}
    meta = {"name": name, "namespace": "default"}
    return {"apiVersion": "v1", "kind": "Service", "metadata": meta, "spec": spec}


def taint(key, effect="NoSchedule", value=""):
    return {"key": key, "value": value, "effect": effect}


def matching(**labels):
    return {"matchLabels": labels}


def expression(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def node_affinity(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


def term(app, key=HOSTNAME, **fields):
    return {"labelSelector": matching(app=app), "topologyKey": key, **fields}


def near(*terms):
    return {"podAffinity": {REQUIRED: list(terms)}}


def away_from(*terms):
    return {"podAntiAffinity": {REQUIRED: list(terms)}}


def spread(app, key, when="DoNotSchedule", **fields):
    return term(app, key, **{"maxSkew": 1, "whenUnsatisfiable": when, **fields})


TERMINATING = {"deletionTimestamp": "2026-01-01T00:00:00Z"}


def status(phase="Running", *, ready=True, **fields):
    conditions = [{"type": "Ready", "status": str(ready and phase == "Running")}]
    return {"phase": phase, "conditions": conditions, **fields}


def deferred(resized, since="", **granted):
    """The pod while its kubelet has deferred the resize from what is `granted`."""
    waits = {"type": "PodResizePending", "status": "True", "reason": "Deferred"}
    (main,) = resized["spec"]["containers"]
    has = main["resources"]["requests"] | amounts(**granted)
    running = {"name": main["name"], "resources": {"requests": has}, "allocatedResources": has}
    reported = status(containerStatuses=[running])
    reported["conditions"].append(waits | ({"lastTransitionTime": since} if since else {}))
    return resized | {"status": reported}


def schemaless_crd(kind, scope="Namespaced"):
    anything = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    approval = {"api-approved.kubernetes.io": "unapproved, for a test"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": str(kind), "annotations": approval},
        "spec": {
            "group": kind.group,
            "scope": scope,
            "names": {"kind": kind.name, "plural": kind.plural},
            "versions": [
                {"name": kind.version, "served": True, "storage": True, "schema": anything}
            ],
        },
    }


def node_load(name, *, time=0, sends=None, link=None, cpu=None, pods=None, **report):
    """Traffic is in MB/s."""
    report["time"] = timestamp_of(time)
    if sends is not None:
        capacity = {"capacityBytesPerSecond": link * 10**6} if link else {}
        report["network"] = {"transmitBytesPerSecond": sends * 10**6, **capacity}
    if cpu is not None:
        report["usage"] = {"cpu": str(cpu), "memory": "0"}
    if pods:
        rates = pods.items()
        report["pods"] = [
            {"name": f"default/{k}", "transmitBytesPerSecond": v * 10**6} for k, v in rates
        ]
    kind = {"apiVersion": NODE_LOADS.api_version, "kind": NODE_LOADS.name}
    return {**kind, "metadata": {"name": name}, "report": report}
