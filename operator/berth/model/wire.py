"""The fields of Kubernetes objects that scheduling reads. Decoding skips all others."""

import re
from collections.abc import Sequence
from typing import Any

from msgspec import Struct, field

Quantities = dict[str, str]

_CANONICAL_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


class Wire(Struct, rename="camel", frozen=True, gc=False):
    """A decoded JSON object. These form trees, so the garbage collector need not track them."""


class OwnerReference(Wire, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False

    def is_a(self, api_group: str, kind: str) -> bool:
        """Anyone can define a kind of the same name in another API group."""
        return self.kind == kind and self.api_version.rpartition("/")[0] == api_group


class Identity(Wire, frozen=True):
    """The metadata that the API server vouches for, even if the rest cannot be decoded."""

    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""


class Metadata(Wire, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: Sequence[OwnerReference] = ()
    finalizers: Sequence[str] = ()


class Object(Wire, frozen=True):
    metadata: Metadata


class Expression(Wire, frozen=True):
    key: str = ""
    operator: str = ""
    values: Sequence[str] = ()


class LabelSelector(Wire, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: Sequence[Expression] = ()


class NodeSelectorTerm(Wire, frozen=True):
    match_expressions: Sequence[Expression] = ()
    match_fields: Sequence[Expression] = ()


class NodeSelector(Wire, frozen=True):
    node_selector_terms: Sequence[NodeSelectorTerm] | None = None


class PreferredNodeTerm(Wire, frozen=True):
    weight: int = 0
    preference: NodeSelectorTerm = NodeSelectorTerm()


class NodeAffinity(Wire, frozen=True):
    required: NodeSelector | None = field(
        default=None, name="requiredDuringSchedulingIgnoredDuringExecution"
    )
    preferred: Sequence[PreferredNodeTerm] = field(
        default=(), name="preferredDuringSchedulingIgnoredDuringExecution"
    )


class PodAffinityTerm(Wire, frozen=True):
    label_selector: LabelSelector | None = None
    namespaces: Sequence[str] = ()
    namespace_selector: LabelSelector | None = None
    topology_key: str = ""


class PreferredPodTerm(Wire, frozen=True):
    weight: int = 0
    pod_affinity_term: PodAffinityTerm = PodAffinityTerm()


class PodAffinity(Wire, frozen=True):
    required: Sequence[PodAffinityTerm] = field(
        default=(), name="requiredDuringSchedulingIgnoredDuringExecution"
    )
    preferred: Sequence[PreferredPodTerm] = field(
        default=(), name="preferredDuringSchedulingIgnoredDuringExecution"
    )


class Affinity(Wire, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()


class SpreadConstraint(Wire, frozen=True):
    max_skew: int = 1
    topology_key: str = ""
    when_unsatisfiable: str = "DoNotSchedule"
    label_selector: LabelSelector | None = None
    min_domains: int = 1
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"
    match_label_keys: Sequence[str] = ()


class Toleration(Wire, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: "Taint") -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator not in ("Gt", "Lt"):
            return self.operator == "Exists" or self.value == taint.value
        bound, number = compared_as(self.value), compared_as(taint.value)
        if bound is None or number is None:
            return False
        return number > bound if self.operator == "Gt" else number < bound


def compared_as(value: str) -> int | None:
    """Returns the number that Gt and Lt take a taint's or toleration's value for. 007 is none."""
    is_int64 = _CANONICAL_INTEGER.fullmatch(value) and -(2**63) <= int(value) < 2**63
    return int(value) if is_int64 else None


class Taint(Wire, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""


class Resources(Wire, frozen=True):
    requests: Quantities = {}


class Port(Wire, frozen=True):
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: str = "TCP"


class RestartRule(Wire, frozen=True):
    action: str = ""


class VolumeMount(Wire, frozen=True, omit_defaults=True):
    bind_mount_options: Sequence[str] = ()


class Container(Wire, frozen=True, omit_defaults=True):
    """Leaving the defaults out keeps short the key by which its requests are interned."""

    name: str = ""
    image: str = ""
    resources: Resources = field(default_factory=Resources)
    ports: Sequence[Port] = ()
    restart_policy: str = ""
    restart_policy_rules: Sequence[RestartRule] = ()
    volume_mounts: Sequence[VolumeMount] = ()


class Present(Wire, frozen=True):
    """An object of which only the presence matters."""


class ClaimReference(Wire, frozen=True):
    claim_name: str = ""


class DiskSource(Wire, frozen=True):
    """The fields that tell one inline disk from another, whatever its type."""

    volume_id: str = field(default="", name="volumeID")
    disk_uri: str = field(default="", name="diskURI")
    pd_name: str = ""
    iqn: str = ""
    monitors: Sequence[str] = ()
    pool: str = "rbd"
    image: str = ""
    read_only: bool = False


class Volume(Wire, frozen=True):
    name: str = ""
    persistent_volume_claim: ClaimReference | None = None
    empty_dir: Present | None = None
    host_path: Present | None = None
    ephemeral: Present | None = None
    aws_elastic_block_store: DiskSource | None = None
    azure_disk: DiskSource | None = None
    cinder: DiskSource | None = None
    gce_persistent_disk: DiskSource | None = None
    iscsi: DiskSource | None = None
    portworx_volume: DiskSource | None = None
    rbd: DiskSource | None = None


class Named(Wire, frozen=True):
    name: str = ""


class PodResourceClaim(Named, frozen=True):
    """An entry of `spec.resourceClaims`, or what the status says has been made for one."""

    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class SchedulingGroup(Wire, frozen=True):
    pod_group_name: str = ""


class PodSpec(Wire, frozen=True):
    node_name: str = ""
    scheduler_name: str = "default-scheduler"
    priority: int = 0
    preemption_policy: str = ""
    restart_policy: str = "Always"
    active_deadline_seconds: int = 0
    termination_grace_period_seconds: int = 30
    containers: Sequence[Container] = ()
    init_containers: Sequence[Container] = ()
    ephemeral_containers: Sequence[Container] = ()
    resources: Resources | None = None
    overhead: Quantities = {}
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    tolerations: Sequence[Toleration] = ()
    topology_spread_constraints: Sequence[SpreadConstraint] = ()
    scheduling_gates: Sequence[Named] = ()
    volumes: Sequence[Volume] = ()
    resource_claims: Sequence[PodResourceClaim] = ()
    scheduling_group: SchedulingGroup | None = None
    workload_ref: Present | None = None
    host_network: bool = False
    host_users: bool = True
    eviction_responders: Sequence[Named] = ()


class Condition(Wire, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str | None = None
    last_probe_time: str | None = None
    observed_generation: int = 0


class ContainerStatus(Wire, frozen=True):
    name: str = ""
    resources: Resources | None = None
    allocated_resources: Quantities = {}


class MappedResource(Named, frozen=True):
    quantity: str = "0"


class DeviceOverhead(Named, frozen=True):
    per_pod: str = "0"
    per_container: str = "0"


class NodeAllocatableClaim(Wire, frozen=True):
    """The CPU, memory and the like that the devices of one claim take from the node."""

    containers: Sequence[str] = ()
    mapping: Sequence[MappedResource] = ()
    overhead: Sequence[DeviceOverhead] = ()
    resources: Quantities = {}
    """What Kubernetes 1.36 has in place of those two."""


class PodStatus(Wire, frozen=True):
    phase: str = "Pending"
    reason: str = ""
    qos_class: str = ""
    start_time: str | None = None
    nominated_node_name: str = ""
    conditions: Sequence[Condition] = ()
    container_statuses: Sequence[ContainerStatus] = ()
    init_container_statuses: Sequence[ContainerStatus] = ()
    resource_claim_statuses: Sequence[PodResourceClaim] = ()
    extended_resource_claim_status: PodResourceClaim | None = None
    node_allocatable_resource_claim_statuses: Sequence[NodeAllocatableClaim] = ()
    resources: Resources | None = None
    allocated_resources: Quantities | None = None

    def condition(self, kind: str) -> Condition | None:
        return next((each for each in self.conditions if each.type == kind), None)


class Pod(Object, frozen=True):
    spec: PodSpec
    status: PodStatus = PodStatus()


class PodPreemptionPolicy(Wire, frozen=True):
    disable_resize_preemption: Sequence[str] = ()


class NodeSpec(Wire, frozen=True):
    pod_preemption_policy: PodPreemptionPolicy = PodPreemptionPolicy()
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class Image(Wire, frozen=True):
    names: Sequence[str] | None = None
    size_bytes: int = 0


class BriefCondition(Wire, frozen=True):
    type: str = ""
    status: str = ""


class NodeStatus(Wire, frozen=True):
    conditions: Sequence[BriefCondition] = ()
    allocatable: Quantities = {}
    images: Sequence[Image] = ()
    declared_features: Sequence[str] = ()


class Node(Object, frozen=True):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = field(default_factory=NodeStatus)


class TemplateSpec(Wire, frozen=True):
    node_name: str = ""
    scheduling_group: SchedulingGroup | None = None


class Template(Wire, frozen=True):
    spec: TemplateSpec = TemplateSpec()


class ControllerStatus(Wire, frozen=True):
    replicas: int | None = None


class LabelMapSpec(Wire, frozen=True):
    replicas: int = 1
    template: Template = Template()
    selector: dict[str, str] | None = None


class SelectsByLabelMap(Object, frozen=True):
    """A Service or a ReplicationController."""

    spec: LabelMapSpec = LabelMapSpec()
    status: ControllerStatus = ControllerStatus()


class LabelSelectorSpec(Wire, frozen=True):
    replicas: int = 1
    template: Template = Template()
    selector: LabelSelector | None = None


class SelectsByLabelSelector(Object, frozen=True):
    """A ReplicaSet."""

    spec: LabelSelectorSpec = LabelSelectorSpec()
    status: ControllerStatus = ControllerStatus()


class PodTemplate(Template, frozen=True):
    metadata: Metadata = field(default_factory=Metadata)


class StatefulSetSpec(Wire, frozen=True):
    template: PodTemplate = field(default_factory=PodTemplate)
    selector: LabelSelector | None = None
    replicas: int = 1
    pod_management_policy: str = ""


class StatefulSet(Object, frozen=True):
    spec: StatefulSetSpec = field(default_factory=StatefulSetSpec)
    status: ControllerStatus = ControllerStatus()


class ExitCodes(Wire, frozen=True):
    operator: str = ""
    values: Sequence[int] = ()


class ConditionPattern(Wire, frozen=True):
    type: str = ""
    status: str = "True"


class PodFailureRule(Wire, frozen=True):
    action: str = ""
    on_exit_codes: ExitCodes | None = None
    on_pod_conditions: Sequence[ConditionPattern] | None = None


class PodFailurePolicy(Wire, frozen=True):
    rules: Sequence[PodFailureRule] = ()


class GangPolicy(Wire, frozen=True):
    min_count: int | None = None


class SchedulingPolicy(Wire, frozen=True):
    gang: GangPolicy | None = None


class TopologyConstraint(Wire, frozen=True):
    key: str = ""


class SchedulingConstraints(Wire, frozen=True):
    topology: Sequence[TopologyConstraint] = ()


class JobScheduling(Wire, frozen=True):
    scheduling_policy: SchedulingPolicy = SchedulingPolicy()
    scheduling_constraints: SchedulingConstraints = SchedulingConstraints()


class JobSpec(Wire, frozen=True):
    template: PodTemplate = field(default_factory=PodTemplate)
    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False
    active_deadline_seconds: int | None = None
    backoff_limit: int | None = None
    backoff_limit_per_index: int | None = None
    pod_failure_policy: PodFailurePolicy = PodFailurePolicy()
    managed_by: str = "kubernetes.io/job-controller"
    scheduling: JobScheduling = JobScheduling()


class UncountedPods(Wire, frozen=True):
    failed: Sequence[str] = ()


class JobStatus(Wire, frozen=True):
    failed: int = 0
    uncounted_terminated_pods: UncountedPods = UncountedPods()
    start_time: str | None = None
    succeeded: int = 0
    failed_indexes: str | None = None
    conditions: Sequence[BriefCondition] = ()


class OwnedSpec(Wire, frozen=True):
    suspend: Wire | None = field(default=None, name="f:suspend")


class OwnedFields(Wire, frozen=True):
    spec: OwnedSpec = field(default=OwnedSpec(), name="f:spec")


class ManagedFields(Wire, frozen=True):
    manager: str = ""
    fields_v1: OwnedFields | None = None

    @property
    def owns_suspend(self) -> bool:
        return self.fields_v1 is not None and self.fields_v1.spec.suspend is not None


class ManagedMetadata(Metadata, frozen=True):
    managed_fields: Sequence[ManagedFields] = ()


class Job(Object, frozen=True):
    metadata: ManagedMetadata
    spec: JobSpec = field(default_factory=JobSpec)
    status: JobStatus = JobStatus()


class PriorityClass(Object, frozen=True):
    value: int = 0
    preemption_policy: str = ""


class BudgetStatus(Wire, frozen=True):
    observed_generation: int = 0
    disruptions_allowed: int = 0
    disrupted_pods: dict[str, str] = {}


class BudgetSpec(Wire, frozen=True):
    selector: LabelSelector | None = None


class Budget(Object, frozen=True):
    """A PodDisruptionBudget."""

    spec: BudgetSpec = BudgetSpec()
    status: BudgetStatus = field(default_factory=BudgetStatus)


class CustomResource(Object, frozen=True):
    """A SchedulingPolicy, a Queue or any project's PodGroup. Its reader validates it."""

    api_version: str = ""
    spec: Any = None
    status: Any = None


class NodeLoad(Object, frozen=True):
    report: Any = None
    """Validated after decoding, so that a malformed report still replaces the previous one."""


class ContainerMetrics(Wire, frozen=True):
    usage: dict[str, str | int] = {}


class Metrics(Object, frozen=True):
    """A NodeMetrics, which has `usage`, or a PodMetrics, which has `containers`."""

    timestamp: str | None = None
    window: str = ""
    usage: dict[str, str | int] = {}
    containers: Sequence[ContainerMetrics] = ()
