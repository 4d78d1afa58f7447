"""Cuts a stored object down to what scheduling needs. Only what is named here is kept."""

from collections.abc import Mapping
from typing import Any

from berth.model.membership import TASK_ANNOTATION
from berth.model.storage import SELECTED_NODE
from berth.offline import kinds
from berth.offline.input.document import Json

Keep = Mapping[str, Any]
"""Fields to keep: whole if True, and else those of their own fields that the value names."""


def _whole(names: str, **parts: Keep) -> Keep:
    return dict.fromkeys(names.split(), True) | parts


_ANNOTATIONS = _whole(
    f"{SELECTED_NODE} {TASK_ANNOTATION} scheduling.k8s.io/group-name kubernetes.io/config.mirror"
    " kubernetes.io/ingress-bandwidth kubernetes.io/egress-bandwidth karpenter.sh/do-not-disrupt"
    " descheduler.alpha.kubernetes.io/prefer-no-eviction pv.kubernetes.io/bind-completed"
    " cluster-autoscaler.kubernetes.io/safe-to-evict volume.beta.kubernetes.io/storage-class"
    " storageclass.kubernetes.io/is-default-class"
)
_METADATA = _whole(
    "name namespace uid generation creationTimestamp deletionTimestamp labels ownerReferences",
    annotations=_ANNOTATIONS,
)
_CONTAINER = _whole(
    "name image resources restartPolicy", ports=_whole("containerPort hostPort hostIP protocol")
)
# That there is such a volume matters. What it points to does not.
_DISKS = "awsElasticBlockStore azureDisk cinder gcePersistentDisk iscsi portworxVolume rbd"
_SOURCES = dict.fromkeys(_whole(f"{_DISKS} vsphereVolume"), _whole(""))
_CLAIM_TEMPLATE = _whole("spec", metadata=_METADATA)
_VOLUME = _whole(
    "name persistentVolumeClaim emptyDir hostPath",
    ephemeral=_whole("", volumeClaimTemplate=_CLAIM_TEMPLATE),
    **_SOURCES,
)
_POD_SPEC = _whole(
    "nodeName schedulerName priority priorityClassName preemptionPolicy restartPolicy hostNetwork"
    " activeDeadlineSeconds terminationGracePeriodSeconds resources overhead runtimeClassName"
    " nodeSelector affinity tolerations topologySpreadConstraints schedulingGates resourceClaims",
    containers=_CONTAINER,
    initContainers=_CONTAINER,
    volumes=_VOLUME,
)
_CONDITIONS = _whole("type status reason lastTransitionTime")
_RESIZED = _whole("name resources allocatedResources")
_WORKLOAD = _whole(
    "",
    spec=_whole(
        "replicas parallelism completions suspend selector serviceName",
        template=_whole("", metadata=_METADATA, spec=_POD_SPEC),
        volumeClaimTemplates=_CLAIM_TEMPLATE,
    ),
)
_BY_KIND: dict[str, Keep] = {
    "Pod": _whole(
        "",
        spec=_POD_SPEC,
        status=_whole(
            "phase qosClass startTime nominatedNodeName",
            conditions=_CONDITIONS,
            containerStatuses=_RESIZED,
            initContainerStatuses=_RESIZED,
        ),
    ),
    **{each.kind: _WORKLOAD for each in kinds.WORKLOADS},
    "Node": _whole(
        "",
        spec=_whole("unschedulable taints"),
        status=_whole("allocatable capacity images", conditions=_whole("type status")),
    ),
    "Namespace": _whole(""),
    "Service": _whole("", spec=_whole("selector ports")),
    "PriorityClass": _whole("value globalDefault preemptionPolicy"),
    "RuntimeClass": _whole("handler overhead scheduling"),
    "PersistentVolumeClaim": _whole("spec", status=_whole("phase")),
    "PersistentVolume": _whole(
        "",
        spec=_whole(
            "accessModes capacity claimRef nodeAffinity storageClassName volumeMode"
            " volumeAttributesClassName",
            csi=_whole("driver volumeHandle"),
            **_SOURCES,
        ),
        status=_whole("phase"),
    ),
    "StorageClass": _whole("provisioner volumeBindingMode allowedTopologies"),
    "CSIStorageCapacity": _whole("storageClassName nodeTopology capacity maximumVolumeSize"),
    "VolumeAttachment": _whole(
        "", spec=_whole("attacher nodeName", source=_whole("persistentVolumeName"))
    ),
    **dict.fromkeys(["CSIDriver", "CSINode", "LimitRange"], _whole("spec")),
    **dict.fromkeys(["PodDisruptionBudget", "PodGroup", "SchedulingPolicy"], _whole("spec status")),
    "NodeLoad": _whole("report"),
    **dict.fromkeys(["NodeMetrics", "PodMetrics"], _whole("timestamp window usage containers")),
}


def reduced(body: Json) -> Json:
    kept: Json = _kept(
        body, {**_whole("apiVersion kind", metadata=_METADATA), **_BY_KIND[body["kind"]]}
    )
    return kept


def _kept(value: Any, keep: Keep | bool) -> Any:
    if isinstance(keep, bool):
        return value
    if isinstance(value, list):
        items = [_kept(each, keep) for each in value]
        # A volume or a container's status with nothing but its name says nothing.
        return items if keep is _CONTAINER else [each for each in items if each.keys() != {"name"}]
    found = {k: _kept(v, keep[k]) for k, v in value.items() if k in keep and v is not None}
    return {k: v for k, v in found.items() if v or k not in ("annotations", "volumes")}
