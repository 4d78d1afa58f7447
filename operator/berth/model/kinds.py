"""The one table of the kinds that Berth reads and writes.

The informers, the RBAC check, snapshots, offline loading and the tests all go by it.
"""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

import msgspec

from berth.model import provisioning, selectors, snapshot, wire
from berth.model.devices import claims, slices
from berth.model.devices import wire as device_wire
from berth.model.frameworks import kept, reading
from berth.model.frameworks import table as frameworks
from berth.model.gangs.foreign import read_foreign_group
from berth.model.gangs.membership import COMPOSITE, COSCHEDULING, KUBERNETES, VOLCANO
from berth.model.gangs.pod_group import read_stored_group
from berth.model.gangs.workload import read_job, read_stateful_set
from berth.model.node import read_node
from berth.model.pdb import read_budget
from berth.model.pod import RESOURCE_CLAIM, VOLUME_CLAIM, read_pod
from berth.model.policy import read_stored_policy
from berth.model.queue import read_queue
from berth.model.schemas.base import GROUP, VERSION
from berth.model.snapshot import Keep, keep
from berth.model.storage import objects as storage
from berth.model.storage import wire as storage_wire
from berth.model.usage import read_metrics, read_node_load


class Source(Enum):
    """How a kind's objects reach the planner."""

    HANDLER = auto()
    """Through a kopf handler. For pods, that means our pending ones."""
    INFORMER = auto()
    POLL = auto()
    """By polling, since the kind cannot be watched."""
    OFFLINE = auto()
    """Only the offline commands read it, to work out which pods there would be."""
    NONE = auto()
    """Berth only writes it."""


class Key(NamedTuple):
    """Names one object. The namespace is empty if its kind is cluster-scoped."""

    namespace: str
    name: str
    uid: str = ""

    @classmethod
    def of(cls, metadata: Mapping[str, Any]) -> "Key":
        return cls(metadata.get("namespace", ""), metadata["name"], metadata.get("uid", ""))


@dataclass(frozen=True, eq=False, repr=False)
class Kind:
    """A Kubernetes resource type: its API path, how it is decoded, and the verbs that it needs."""

    group: str
    version: str
    plural: str
    name: str
    _: KW_ONLY
    namespaced: bool = True
    optional: bool = False
    """Whether a cluster may well not serve it."""
    other_versions: tuple[str, ...] = ()
    """Those to try if the server does not have `version`. One reader takes them all."""
    source: Source = Source.INFORMER
    shape: type[wire.Object] = wire.Object
    """What its JSON is decoded into."""
    read: Callable[[Any], Any] = lambda found: found
    """Turns the decoded object into the value that `Scheduler.observe` takes."""
    kept: Keep = field(default_factory=dict)
    """The fields that a snapshot keeps, beside the metadata."""
    read_verbs: tuple[str, ...] = ("list", "watch")
    """What the operator needs to learn of it, even in a dry run."""
    act_verbs: tuple[str, ...] = ()
    """What the operator needs to carry decisions out, each as VERB or VERB/SUBRESOURCE."""

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def group_path(self) -> str:
        return f"/{'apis' if self.group else 'api'}/{self.api_version}"

    @property
    def is_custom(self) -> bool:
        """Whether it may be missing, and is validated by its reader, as a custom resource is."""
        is_framework = (self.api_version, self.name) in frameworks.BY_KIND
        return self.group == GROUP or self.name.endswith("PodGroup") or is_framework

    @property
    def in_each_version(self) -> list["Kind"]:
        return [self, *(replace(self, version=each) for each in self.other_versions)]

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        scope = f"namespaces/{namespace}" if namespace else ""
        return "/".join(filter(None, [self.group_path, scope, self.plural, name, subresource]))

    def parse(self, body: Mapping[str, Any]) -> Any:
        """Returns the value that `Scheduler.observe` takes for a stored object."""
        return self.read(msgspec.convert(body, self.shape))

    def __repr__(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural


_TABLE: list[Kind] = []


def _row(group: str, version: str, plural: str, name: str, **columns: Any) -> Kind:
    """Adds a kind to the table, and returns it."""
    _TABLE.append(Kind(group, version, plural, name, **columns))
    return _TABLE[-1]


_STORAGE = "storage.k8s.io", "v1"
_METRICS = "metrics.k8s.io", "v1beta1"
_DEVICES = "resource.k8s.io", "v1"
_OFFLINE: dict[str, Any] = {"source": Source.OFFLINE, "read_verbs": ()}
_WRITTEN: dict[str, Any] = {"source": Source.NONE, "read_verbs": ()}
_POD_GROUP: dict[str, Any] = {
    "optional": True,
    "shape": wire.CustomResource,
    "kept": keep("spec status"),
}
_USAGE: dict[str, Any] = {
    "optional": True,
    "source": Source.POLL,
    "shape": wire.Metrics,
    "read": read_metrics,
    "kept": keep("timestamp window usage containers"),
}
_CONTROLLER: dict[str, Any] = {
    "shape": wire.SelectsByLabelSelector,
    "read": selectors.read_controller,
    "kept": snapshot.WORKLOAD,
}
# A driver's opaque configuration may hold secrets, and no decision depends on it.
_CLAIM_SPEC = keep("", devices=keep("requests constraints"))
_CLAIM_STATUS = keep("reservedFor", allocation=keep("nodeSelector", devices=keep("results")))

# A snapshot lists its objects in the order of these rows.
# fmt: off
NAMESPACES = _row(
    "", "v1", "namespaces", "Namespace", namespaced=False,
    read=lambda found: found.metadata.labels,
)
NODES = _row(
    "", "v1", "nodes", "Node", namespaced=False,
    shape=wire.Node, read=read_node, kept=snapshot.NODE,
)
PRIORITY_CLASSES = _row(
    "scheduling.k8s.io", "v1", "priorityclasses", "PriorityClass", namespaced=False,
    shape=wire.PriorityClass, read=lambda found: (found.value, found.preemption_policy != "Never"),
    kept=keep("value globalDefault preemptionPolicy"),
)
RUNTIME_CLASSES = _row(
    "node.k8s.io", "v1", "runtimeclasses", "RuntimeClass", namespaced=False, **_OFFLINE,
    kept=keep("handler overhead scheduling"),
)
LIMIT_RANGES = _row("", "v1", "limitranges", "LimitRange", **_OFFLINE, kept=keep("spec"))
RESOURCE_QUOTAS = _row(
    "", "v1", "resourcequotas", "ResourceQuota", **_OFFLINE, kept=keep("spec status"),
)
AUTOSCALERS = _row(
    "autoscaling", "v2", "horizontalpodautoscalers", "HorizontalPodAutoscaler", **_OFFLINE,
    kept=keep("", spec=keep("scaleTargetRef minReplicas maxReplicas")),
)
SERVICES = _row(
    "", "v1", "services", "Service",
    shape=wire.SelectsByLabelMap, read=lambda found: found.spec.selector,
    kept=keep("", spec=keep("selector ports")),
)
BUDGETS = _row(
    "policy", "v1", "poddisruptionbudgets", "PodDisruptionBudget",
    shape=wire.Budget, read=read_budget, kept=keep("spec status"),
)
CLAIMS = _row(
    "", "v1", "persistentvolumeclaims", VOLUME_CLAIM,
    shape=storage_wire.Claim, read=storage.read_claim,
    kept=keep("spec", status=keep("phase")), act_verbs=("patch",),
)
VOLUMES = _row(
    "", "v1", "persistentvolumes", "PersistentVolume", namespaced=False,
    shape=storage_wire.Volume, read=storage.read_volume,
    kept=snapshot.PERSISTENT_VOLUME, act_verbs=("patch",),
)
STORAGE_CLASSES = _row(
    *_STORAGE, "storageclasses", "StorageClass", namespaced=False,
    shape=storage_wire.StorageClass, read=storage.read_class,
    kept=keep("provisioner volumeBindingMode allowedTopologies"),
)
CSI_NODES = _row(
    *_STORAGE, "csinodes", "CSINode", namespaced=False,
    shape=storage_wire.CsiNode, read=storage.read_csi_node, kept=keep("spec"),
)
CSI_DRIVERS = _row(
    *_STORAGE, "csidrivers", "CSIDriver", namespaced=False,
    shape=storage_wire.Driver, read=lambda found: found.spec, kept=keep("spec"),
)
CAPACITIES = _row(
    *_STORAGE, "csistoragecapacities", "CSIStorageCapacity",
    shape=storage_wire.Capacity, read=storage.read_capacity,
    kept=keep("storageClassName nodeTopology capacity maximumVolumeSize"),
)
ATTACHMENTS = _row(
    *_STORAGE, "volumeattachments", "VolumeAttachment", namespaced=False,
    shape=storage_wire.Attachment, read=storage.read_attachment,
    kept=keep("", spec=keep("attacher nodeName", source=keep("persistentVolumeName"))),
)
DEVICE_CLASSES = _row(
    *_DEVICES, "deviceclasses", "DeviceClass", namespaced=False, optional=True,
    shape=device_wire.DeviceClass, read=slices.read_class,
    kept=keep("", spec=keep("selectors extendedResourceName")),
)
RESOURCE_SLICES = _row(
    *_DEVICES, "resourceslices", "ResourceSlice", namespaced=False, optional=True,
    shape=device_wire.Slice, read=slices.read_slice, kept=keep("spec"),
)
DEVICE_TAINT_RULES = _row(
    *_DEVICES, "devicetaintrules", "DeviceTaintRule", namespaced=False, optional=True,
    other_versions=("v1beta2", "v1alpha3"),
    shape=device_wire.TaintRule, read=slices.read_taint_rule, kept=keep("spec"),
)
RESOURCE_CLAIMS = _row(
    *_DEVICES, "resourceclaims", RESOURCE_CLAIM, optional=True,
    shape=device_wire.Claim, read=claims.read_claim,
    kept=keep("", spec=_CLAIM_SPEC, status=_CLAIM_STATUS),
    # From Kubernetes 1.36, writing an allocation takes the right to `binding` as well.
    act_verbs=(
        "get", "create", "update", "patch", "delete",
        "update/status", "patch/status", "update/binding", "patch/binding",
    ),
)
CLAIM_TEMPLATES = _row(
    *_DEVICES, "resourceclaimtemplates", "ResourceClaimTemplate", optional=True,
    shape=device_wire.ClaimTemplate, read=lambda found: claims.read_spec(found.spec.spec.devices),
    kept=keep("", spec=keep("", spec=_CLAIM_SPEC)),
)
POLICIES = _row(
    GROUP, VERSION, "schedulingpolicies", "SchedulingPolicy", namespaced=False, optional=True,
    source=Source.HANDLER, shape=wire.CustomResource, read=read_stored_policy,
    kept=keep("spec status"), act_verbs=("get", "patch/status"),
)
POD_GROUPS = _row(
    GROUP, VERSION, "podgroups", "PodGroup", **_POD_GROUP,
    source=Source.HANDLER, read=read_stored_group,
    act_verbs=("get", "create", "patch", "delete", "patch/status"),
)
QUEUES = _row(
    GROUP, VERSION, "queues", "Queue", namespaced=False, optional=True,
    source=Source.HANDLER, shape=wire.CustomResource, read=read_queue,
    kept=keep("spec status"), act_verbs=("patch/status",),
)
NODE_LOADS = _row(
    GROUP, VERSION, "nodeloads", "NodeLoad", namespaced=False, optional=True,
    shape=wire.NodeLoad, read=read_node_load, kept=keep("report"),
)
_row(
    COSCHEDULING, "v1alpha1", "podgroups", "PodGroup", **_POD_GROUP,
    read=partial(read_foreign_group, COSCHEDULING), act_verbs=("get",),
)
VOLCANO_GROUPS = _row(
    VOLCANO, "v1beta1", "podgroups", "PodGroup", **_POD_GROUP,
    read=partial(read_foreign_group, VOLCANO), act_verbs=("get", "patch", "patch/status"),
)
KUBERNETES_GROUPS = _row(
    KUBERNETES, "v1beta1", "podgroups", "PodGroup", **_POD_GROUP,
    other_versions=("v1alpha3", "v1alpha2"),
    read=partial(read_foreign_group, KUBERNETES), act_verbs=("get",),
)
PROVISIONING_REQUESTS = _row(
    "autoscaling.x-k8s.io", "v1", "provisioningrequests", "ProvisioningRequest", optional=True,
    shape=provisioning.WireRequest, read=provisioning.read_request,
    kept=keep("spec status"), act_verbs=("create", "delete"),
)
POD_TEMPLATES = _row(
    "", "v1", "podtemplates", "PodTemplate", **_WRITTEN, act_verbs=("list", "create", "delete"),
)
COMPOSITE_GROUPS = _row(
    KUBERNETES, "v1alpha3", "compositepodgroups", "CompositePodGroup", **_POD_GROUP,
    read=partial(read_foreign_group, COMPOSITE), act_verbs=("get",),
)
NODE_METRICS = _row(
    *_METRICS, "nodes", "NodeMetrics", namespaced=False, **_USAGE, read_verbs=("list",),
)
POD_METRICS = _row(*_METRICS, "pods", "PodMetrics", **_USAGE, read_verbs=("get",))
DEPLOYMENTS = _row("apps", "v1", "deployments", "Deployment", **_OFFLINE, kept=snapshot.WORKLOAD)
REPLICA_SETS = _row("apps", "v1", "replicasets", "ReplicaSet", **_CONTROLLER)
REPLICATION_CONTROLLERS = _row(
    "", "v1", "replicationcontrollers", "ReplicationController",
    **_CONTROLLER | {"shape": wire.SelectsByLabelMap},
)
STATEFUL_SETS = _row(
    "apps", "v1", "statefulsets", "StatefulSet", shape=wire.StatefulSet, kept=snapshot.WORKLOAD,
    read=lambda found: (selectors.read_controller(found), read_stateful_set(found)),
)
DAEMON_SETS = _row("apps", "v1", "daemonsets", "DaemonSet", **_OFFLINE, kept=snapshot.WORKLOAD)
JOBS = _row(
    "batch", "v1", "jobs", "Job",
    shape=wire.Job, read=read_job, kept=snapshot.WORKLOAD, act_verbs=("get", "patch"),
)
CRON_JOBS = _row("batch", "v1", "cronjobs", "CronJob", **_OFFLINE, kept=snapshot.CRON_JOB)
FRAMEWORKS = {
    each: _row(
        each.api_version.partition("/")[0], each.api_version.partition("/")[2],
        f"{each.kind.lower()}s", each.kind, optional=True,
        shape=reading.Stored, read=partial(reading.read_framework, each), kept=kept.FRAMEWORK,
        act_verbs=("get", "patch") if each.suspend else (),
    )
    for each in frameworks.ALL
}
PODS = _row(
    "", "v1", "pods", "Pod",
    source=Source.HANDLER, shape=wire.Pod, read=read_pod, kept=snapshot.POD,
    act_verbs=("get", "delete", "create/binding", "create/eviction", "patch/status"),
)
EVENTS = _row("events.k8s.io", "v1", "events", "Event", **_WRITTEN, act_verbs=("create",))
LEASES = _row("coordination.k8s.io", "v1", "leases", "Lease", **_WRITTEN)
TOKEN_REVIEWS = _row(
    "authentication.k8s.io", "v1", "tokenreviews", "TokenReview", namespaced=False, **_WRITTEN,
)
ACCESS_REVIEWS = _row(
    "authorization.k8s.io", "v1", "subjectaccessreviews", "SubjectAccessReview", namespaced=False,
    **_WRITTEN,
)
# fmt: on

ALL = tuple(_TABLE)
READ = tuple(each for each in ALL if each.source is not Source.NONE)
"""What the offline commands read, and a snapshot holds."""
OBSERVED = tuple(k for k in READ if k.source is not Source.OFFLINE and k is not POD_METRICS)
"""What `Scheduler.observe` takes. Pods' usage is asked for pod by pod, and reported instead."""
OURS = tuple(each for each in ALL if each.group == GROUP)
REQUIRED_CRDS = tuple(each for each in OURS if each is not QUEUES)
WORKLOADS = tuple(each for each in ALL if each.kept is snapshot.WORKLOAD)
POD_GROUPS_BY_API_GROUP = {each.group: each for each in ALL if each.name == "PodGroup"}
POD_GROUPS_BY_API_GROUP[COMPOSITE] = COMPOSITE_GROUPS
BY_GROUP_AND_NAME = {(each.group, each.name): each for each in READ}


def kind_of(manifest: Mapping[str, Any]) -> Kind:
    return BY_GROUP_AND_NAME[manifest["apiVersion"].rpartition("/")[0], manifest["kind"]]
