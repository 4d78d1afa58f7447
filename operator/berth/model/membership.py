"""How a pod names its PodGroup, in Berth's way and in those that job frameworks already use."""

from berth.model import wire
from berth.model.interning import Value, interned
from berth.model.resource import GROUP

COSCHEDULING = "scheduling.x-k8s.io"
VOLCANO = "scheduling.volcano.sh"
GROUP_LABEL = f"{GROUP}/pod-group"
TASK_ANNOTATION = "volcano.sh/task-spec"


class GroupRef(Value, frozen=True):
    api_group: str
    namespace: str
    name: str

    @property
    def is_foreign(self) -> bool:
        return self.api_group != GROUP

    def __str__(self) -> str:
        origin = f" ({self.api_group})" if self.is_foreign else ""
        return f"PodGroup {self.namespace}/{self.name}{origin}"


def read_membership(pod: wire.Metadata) -> GroupRef | None:
    if name := pod.labels.get(GROUP_LABEL):
        return _ref(GROUP, pod.namespace, name)
    if name := pod.labels.get("scheduling.x-k8s.io/pod-group"):
        return _ref(COSCHEDULING, pod.namespace, name)
    if name := pod.annotations.get("scheduling.k8s.io/group-name"):
        return _ref(VOLCANO, pod.namespace, name)
    return None


@interned
def _ref(api_group: str, namespace: str, name: str) -> GroupRef:
    return GroupRef(api_group, namespace, name)
