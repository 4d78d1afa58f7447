"""The fields of stored objects that a snapshot keeps. Any field not named here is dropped."""

from collections.abc import Mapping
from typing import Any

from berth.model.devices.claims import EXTENDED_ANNOTATION
from berth.model.frameworks.additions import (
    EXCLUSIVE_GROUPS,
    EXCLUSIVE_JOBS,
    UNMODELLED_ANNOTATIONS,
)
from berth.model.gangs.membership import GANG, PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY, TASK_KEY
from berth.model.node import MAX_NODES
from berth.model.protection import RECLAIMABLE
from berth.model.provisioning import ATTEMPT_ANNOTATION, GROUP_ANNOTATION
from berth.model.storage.objects import SELECTED_NODE

Keep = Mapping[str, Any]
"""The fields to keep. Each maps to True to keep it whole, or to the subfields to keep."""


def keep(names: str, **parts: Keep) -> Keep:
    """Builds a `Keep` from the space-separated names of whole fields, and from nested `parts`."""
    return dict.fromkeys(names.split(), True) | parts


_ANNOTATIONS = keep(
    f"{SELECTED_NODE} {TASK_KEY} scheduling.k8s.io/group-name kubernetes.io/config.mirror"
    " kubernetes.io/ingress-bandwidth kubernetes.io/egress-bandwidth karpenter.sh/do-not-disrupt"
    " descheduler.alpha.kubernetes.io/prefer-no-eviction pv.kubernetes.io/bind-completed"
    " cluster-autoscaler.kubernetes.io/safe-to-evict volume.beta.kubernetes.io/storage-class"
    f" storageclass.kubernetes.io/is-default-class {GANG} {REQUIRED_TOPOLOGY} {PREFERRED_TOPOLOGY}"
    " cluster-autoscaler.kubernetes.io/scale-down-disabled karpenter.sh/do-not-consolidate"
    f" {EXCLUSIVE_GROUPS} {EXCLUSIVE_JOBS} {' '.join(UNMODELLED_ANNOTATIONS)}"
    f" karpenter.sh/do-not-evict {EXTENDED_ANNOTATION} {ATTEMPT_ANNOTATION} {MAX_NODES}"
    f" {RECLAIMABLE} {GROUP_ANNOTATION}"
)
_METADATA = keep(
    "name namespace uid generation creationTimestamp deletionTimestamp labels ownerReferences"
    " finalizers",
    annotations=_ANNOTATIONS,
)
_CONTAINER = keep(
    "name image resources restartPolicy",
    ports=keep("containerPort hostPort hostIP protocol"),
    restartPolicyRules=keep("action"),
    volumeMounts=keep("name bindMountOptions"),
)
_DISKS = "awsElasticBlockStore azureDisk cinder gcePersistentDisk iscsi portworxVolume rbd"
# Of a PersistentVolume's disk only the type matters. Two pods may conflict over an inline one.
_SOURCES = dict.fromkeys(keep(f"{_DISKS} vsphereVolume"), keep(""))
_INLINE_SOURCES = _SOURCES | dict.fromkeys(
    keep(_DISKS), keep("volumeID diskURI pdName iqn monitors pool image readOnly")
)
_CLAIM_TEMPLATE = keep("spec", metadata=_METADATA)
_VOLUME = keep(
    "name persistentVolumeClaim emptyDir hostPath",
    ephemeral=keep("", volumeClaimTemplate=_CLAIM_TEMPLATE),
    **_INLINE_SOURCES,
)
_POD_SPEC = keep(
    "nodeName schedulerName priority priorityClassName preemptionPolicy restartPolicy hostNetwork"
    " activeDeadlineSeconds terminationGracePeriodSeconds resources overhead runtimeClassName"
    " nodeSelector affinity tolerations topologySpreadConstraints schedulingGates resourceClaims"
    " schedulingGroup workloadRef hostUsers evictionResponders",
    containers=_CONTAINER,
    initContainers=_CONTAINER,
    ephemeralContainers=_CONTAINER,
    volumes=_VOLUME,
)
_CONDITIONS = keep("type status reason lastTransitionTime lastProbeTime observedGeneration")
_RESIZED = keep("name resources allocatedResources")
_WORKLOAD_SPEC = keep(
    "replicas parallelism completions suspend selector serviceName activeDeadlineSeconds"
    " podManagementPolicy ordinals managedBy backoffLimit backoffLimitPerIndex podFailurePolicy"
    " scheduling",
    template=keep("", metadata=_METADATA, spec=_POD_SPEC),
    volumeClaimTemplates=_CLAIM_TEMPLATE,
)
WORKLOAD = keep(
    "",
    spec=_WORKLOAD_SPEC,
    status=keep(
        "replicas startTime succeeded failed failedIndexes", conditions=keep("type status")
    ),
)
CRON_JOB = keep("", spec=keep("schedule suspend", jobTemplate=keep("", spec=_WORKLOAD_SPEC)))
POD = keep(
    "",
    spec=_POD_SPEC,
    status=keep(
        "phase qosClass startTime nominatedNodeName resourceClaimStatuses"
        " extendedResourceClaimStatus resources allocatedResources"
        " nodeAllocatableResourceClaimStatuses",
        conditions=_CONDITIONS,
        containerStatuses={**_RESIZED, "state": keep("", terminated=keep("finishedAt"))},
        initContainerStatuses=_RESIZED,
    ),
)
NODE = keep(
    "",
    spec=keep("unschedulable taints podPreemptionPolicy"),
    status=keep("allocatable capacity images declaredFeatures", conditions=keep("type status")),
)
PERSISTENT_VOLUME = keep(
    "",
    spec=keep(
        "accessModes capacity claimRef nodeAffinity storageClassName volumeMode"
        " volumeAttributesClassName",
        csi=keep("driver volumeHandle"),
        **_SOURCES,
    ),
    status=keep("phase"),
)
_DROPPED_IF_EMPTY = ("annotations", "volumes", "volumeMounts", "state")


def reduced(body: Mapping[str, Any], fields: Keep) -> dict[str, Any]:
    """Returns the object with its kind, the metadata that matters, and these fields."""
    kept: dict[str, Any] = _kept(body, {**keep("apiVersion kind", metadata=_METADATA), **fields})
    return kept


def _kept(value: Any, fields: Keep | bool) -> Any:
    if isinstance(fields, bool):
        return value
    if isinstance(value, list):
        items = [_kept(each, fields) for each in value]
        # A volume, a mount or a container's status with nothing but its name says nothing.
        return (
            items if fields is _CONTAINER else [each for each in items if each.keys() != {"name"}]
        )
    found = {k: _kept(v, fields[k]) for k, v in value.items() if k in fields and v is not None}
    return {k: v for k, v in found.items() if v or k not in _DROPPED_IF_EMPTY}
