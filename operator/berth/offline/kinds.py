"""The kinds that bear on scheduling."""

from berth.kube import resources
from berth.kube.resources import Resource

DEPLOYMENTS = Resource("apps", "v1", "deployments", "Deployment")
DAEMON_SETS = Resource("apps", "v1", "daemonsets", "DaemonSet")
JOBS = Resource("batch", "v1", "jobs", "Job")
PRIORITY_CLASSES = Resource("scheduling.k8s.io", "v1", "priorityclasses", "PriorityClass")
RUNTIME_CLASSES = Resource("node.k8s.io", "v1", "runtimeclasses", "RuntimeClass")
LIMIT_RANGES = Resource("", "v1", "limitranges", "LimitRange")

WORKLOADS = (
    DEPLOYMENTS,
    resources.REPLICA_SETS,
    resources.REPLICATION_CONTROLLERS,
    resources.STATEFUL_SETS,
    DAEMON_SETS,
    JOBS,
)
OURS = (resources.POLICIES, resources.POD_GROUPS, resources.NODE_LOADS)
# A cluster may well not serve these.
OPTIONAL = (*OURS, *resources.FOREIGN_GROUPS, resources.NODE_METRICS, resources.POD_METRICS)
ALL = (
    resources.NAMESPACES,
    resources.NODES,
    PRIORITY_CLASSES,
    RUNTIME_CLASSES,
    LIMIT_RANGES,
    resources.SERVICES,
    resources.BUDGETS,
    *resources.STORAGE,
    *OPTIONAL,
    *WORKLOADS,
    resources.PODS,
)
BY_GROUP_AND_KIND = {(each.group, each.kind): each for each in ALL}
CLUSTER_SCOPED = frozenset(
    [
        *("Namespace", "Node", "NodeLoad", "NodeMetrics", "PriorityClass", "RuntimeClass"),
        *("SchedulingPolicy", "PersistentVolume", "StorageClass", "VolumeAttachment"),
        *("CSIDriver", "CSINode"),
    ]
)
