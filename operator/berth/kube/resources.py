"""The kinds of object that Berth reads and writes, and their paths."""

from typing import NamedTuple

from berth.model.membership import COSCHEDULING, VOLCANO
from berth.model.resource import GROUP, VERSION


class Resource(NamedTuple):
    group: str
    version: str
    plural: str
    kind: str

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def group_path(self) -> str:
        return f"/{'apis' if self.group else 'api'}/{self.api_version}"

    @property
    def is_custom(self) -> bool:
        return self.group in (GROUP, COSCHEDULING, VOLCANO)

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        scope = f"namespaces/{namespace}" if namespace else ""
        return "/".join(filter(None, [self.group_path, scope, self.plural, name, subresource]))

    def __str__(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural


PODS = Resource("", "v1", "pods", "Pod")
NODES = Resource("", "v1", "nodes", "Node")
NAMESPACES = Resource("", "v1", "namespaces", "Namespace")
SERVICES = Resource("", "v1", "services", "Service")
REPLICATION_CONTROLLERS = Resource("", "v1", "replicationcontrollers", "ReplicationController")
REPLICA_SETS = Resource("apps", "v1", "replicasets", "ReplicaSet")
STATEFUL_SETS = Resource("apps", "v1", "statefulsets", "StatefulSet")
EVENTS = Resource("events.k8s.io", "v1", "events", "Event")
LEASES = Resource("coordination.k8s.io", "v1", "leases", "Lease")
CLAIMS = Resource("", "v1", "persistentvolumeclaims", "PersistentVolumeClaim")
VOLUMES = Resource("", "v1", "persistentvolumes", "PersistentVolume")
STORAGE_CLASSES = Resource("storage.k8s.io", "v1", "storageclasses", "StorageClass")
STORAGE = (
    CLAIMS,
    VOLUMES,
    STORAGE_CLASSES,
    Resource("storage.k8s.io", "v1", "csinodes", "CSINode"),
    Resource("storage.k8s.io", "v1", "csidrivers", "CSIDriver"),
    Resource("storage.k8s.io", "v1", "csistoragecapacities", "CSIStorageCapacity"),
    Resource("storage.k8s.io", "v1", "volumeattachments", "VolumeAttachment"),
)
BUDGETS = Resource("policy", "v1", "poddisruptionbudgets", "PodDisruptionBudget")
NODE_METRICS = Resource("metrics.k8s.io", "v1beta1", "nodes", "NodeMetrics")
POD_METRICS = Resource("metrics.k8s.io", "v1beta1", "pods", "PodMetrics")
POLICIES = Resource(GROUP, VERSION, "schedulingpolicies", "SchedulingPolicy")
NODE_LOADS = Resource(GROUP, VERSION, "nodeloads", "NodeLoad")
POD_GROUPS = Resource(GROUP, VERSION, "podgroups", "PodGroup")
FOREIGN_GROUPS = (
    Resource(COSCHEDULING, "v1alpha1", "podgroups", "PodGroup"),
    Resource(VOLCANO, "v1beta1", "podgroups", "PodGroup"),
)
GROUPS_BY_API_GROUP = {each.group: each for each in (POD_GROUPS, *FOREIGN_GROUPS)}
