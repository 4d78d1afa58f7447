"""How a pod says which gang it is in: by naming a PodGroup, or by its workload's annotation."""

from hashlib import sha256

from berth.model import wire
from berth.model.frameworks import table
from berth.model.interning import Value, bounded, interned
from berth.model.schemas.base import GROUP
from berth.text import printable

COSCHEDULING = "scheduling.x-k8s.io"
VOLCANO = "scheduling.volcano.sh"
KUBERNETES = "scheduling.k8s.io"
COMPOSITE = f"compositepodgroups.{KUBERNETES}"
"""Stands for the API group of a CompositePodGroup, which may share its name with a PodGroup."""
GROUP_LABEL = f"{GROUP}/pod-group"
TASK_KEY = "volcano.sh/task-spec"
GANG = f"{GROUP}/gang"
REQUIRED_TOPOLOGY = f"{GROUP}/required-topology"
PREFERRED_TOPOLOGY = f"{GROUP}/preferred-topology"

# A PodGroup's name must do as the value of GROUP_LABEL.
_MAX_NAME = 63
_HASH_DIGITS = 8


class GroupRef(Value, frozen=True):
    """Names a PodGroup. A foreign one belongs to coscheduling, Volcano or Kubernetes."""

    api_group: str
    namespace: str
    name: str

    @property
    def is_foreign(self) -> bool:
        return self.api_group != GROUP

    def __str__(self) -> str:
        if self.api_group == COMPOSITE:
            return f"CompositePodGroup {self.namespace}/{self.name}"
        origin = f" ({self.api_group})" if self.is_foreign else ""
        return f"PodGroup {self.namespace}/{self.name}{origin}"


def named_group(pod: wire.Pod) -> GroupRef | None:
    """Returns the PodGroup that a pod names, in the way of any of the four projects."""
    meta = pod.metadata
    if name := meta.labels.get(GROUP_LABEL):
        return _ref(GROUP, meta.namespace, name)
    if pod.spec.scheduling_group and (name := pod.spec.scheduling_group.pod_group_name):
        return _ref(KUBERNETES, meta.namespace, name)
    if name := meta.labels.get("scheduling.x-k8s.io/pod-group"):
        return _ref(COSCHEDULING, meta.namespace, name)
    if name := meta.annotations.get("scheduling.k8s.io/group-name"):
        return _ref(VOLCANO, meta.namespace, name)
    return None


def group_of_workload(namespace: str, kind: str, name: str) -> GroupRef:
    """Returns the PodGroup that Berth makes for a workload."""
    whole = f"{kind.lower()}-{name}"
    if len(whole) > _MAX_NAME:
        digest = sha256(whole.encode(errors="replace")).hexdigest()[:_HASH_DIGITS]
        whole = f"{whole[: _MAX_NAME - _HASH_DIGITS - 1].rstrip('.-')}-{digest}"
    return _ref(GROUP, namespace, whole)


def group_in_set(namespace: str, name: str, index: str) -> GroupRef:
    """Returns the PodGroup that Berth makes for one group of a LeaderWorkerSet."""
    return group_of_workload(namespace, "lws", f"{name}-{index}")


def asks_for_gang(annotations: dict[str, str]) -> bool | None:
    """Returns what the annotations say, if anything. A topology is of no use to single pods."""
    if GANG in annotations:
        return annotations[GANG].strip().lower() != "false"
    return True if REQUIRED_TOPOLOGY in annotations or PREFERRED_TOPOLOGY in annotations else None


def why_it_is_unclear(annotations: dict[str, str]) -> str:
    if (value := annotations.get(GANG, "true")).strip().lower() in ("true", "false"):
        return ""
    return f'the annotation {GANG} must be "true" or "false", not "{printable(value, 64)}"'


def why_it_cannot_join(pod: wire.Pod, owner: wire.OwnerReference | None) -> str:
    """Returns why a pod that names no PodGroup cannot be in the gang that it asks for, or ""."""
    if pod.spec.workload_ref:
        return (
            "spec.workloadRef asks for a gang in a way that Berth does not read;"
            f" use spec.schedulingGroup, or the annotation {GANG}"
        )
    annotations = pod.metadata.annotations
    if not asks_for_gang(annotations):
        return ""
    if problem := why_it_is_unclear(annotations):
        return problem
    if owner and table.makes_pods(owner.api_version, owner.kind):
        return ""
    belongs = f"belongs to a {printable(owner.kind, 64)}" if owner else "has no controller"
    return (
        "annotations make a gang only of a Job, a StatefulSet or a job framework's workload, and"
        f" this pod {belongs};"
        f" make a PodGroup, and name it in the label {GROUP_LABEL}"
    )


@interned
def _ref(api_group: str, namespace: str, name: str) -> GroupRef:
    return GroupRef(api_group, namespace, bounded(name))
