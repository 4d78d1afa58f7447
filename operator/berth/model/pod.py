"""A pod, reduced to what scheduling needs, and the keys by which pods count as alike."""

from enum import IntEnum
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct, structs

from berth.model import wire
from berth.model.affinity import NeighbourRules, NodeRules, read_neighbour_rules, read_node_rules
from berth.model.devices.claims import Allocated
from berth.model.devices.pod_claims import EXTENDED, Need, PodClaim, read_pod_claims
from berth.model.eviction_blockers import (
    MIRROR_ANNOTATION,
    SYSTEM_CRITICAL,
    EvictionBlocker,
    read_eviction_blockers,
)
from berth.model.features import required_features
from berth.model.gangs.membership import (
    KUBERNETES,
    TASK_KEY,
    GroupRef,
    asks_for_gang,
    named_group,
    why_it_cannot_join,
)
from berth.model.gangs.topology import Topology, read_topology, why_it_has_no_gang
from berth.model.interning import Value, bounded, interned, shared_name, shared_text
from berth.model.limits import MAX_CLAIMS, MAX_LABELS, past_limit
from berth.model.protection import asks_for_protection, unreadable_protection
from berth.model.requests import Amounts, Requests, read_bandwidth, read_requests
from berth.model.selectors import Identity, identity
from berth.model.storage.inline import InlineDisk, read_inline_disk
from berth.model.unsupported import unsupported_feature

VOLUME_CLAIM = "PersistentVolumeClaim"
RESOURCE_CLAIM = "ResourceClaim"
INLINE_DISK = "inline disk"

_QOS = {"BestEffort": 0, "Burstable": 1, "Guaranteed": 2}
_KEEPING_REPLICAS = ("apps", "ReplicaSet"), ("apps", "StatefulSet"), ("", "ReplicationController")
# The reasons that a kubelet gives for a pod that it will not admit, where the node is at fault.
_REJECTIONS = (
    "OutOf",
    "UnexpectedAdmissionError",
    "TopologyAffinityError",
    "SMTAlignmentError",
    "NodeAffinity",
    "NodePorts",
    "NodeShutdown",
    "Evicted",
)


class Lifetime(IntEnum):
    """How long a pod stays on its node, and what deleting it achieves."""

    TASK = 0
    """It ends by itself."""
    SERVICE = 1
    """It stays until it is deleted."""
    REPLICA = 2
    """Its controller keeps it for ever."""
    DAEMON = 3
    """It comes back to the same node if it is deleted."""
    STATIC = 4
    """It runs on even if it is deleted."""


def read_lifetime(pod: wire.Pod, owner: wire.OwnerReference | None) -> Lifetime:
    if owner and owner.is_a("apps", "DaemonSet"):
        return Lifetime.DAEMON
    # Anyone can name a Node as the owner. With this annotation, the kubelet would not run the pod.
    if MIRROR_ANNOTATION in pod.metadata.annotations and owner and owner.is_a("", "Node"):
        return Lifetime.STATIC
    if owner and any(owner.is_a(*each) for each in _KEEPING_REPLICAS):
        return Lifetime.REPLICA
    spec = pod.spec
    ends = spec.restart_policy != "Always" or spec.active_deadline_seconds
    return Lifetime.TASK if ends else Lifetime.SERVICE


class Controller(Value, frozen=True):
    """Names a pod's owner, in the pod's namespace."""

    api_version: str
    kind: str
    name: str


class ClaimRef(NamedTuple):
    """Names a claim that a pod uses, in the pod's namespace."""

    kind: str
    name: str
    """Empty where any pod of the same template would ask the same, so that such pods are alike."""
    is_generated: bool = False
    """Whether a controller makes it for this pod alone, as for an ephemeral volume."""
    need: Need | None = None
    """What a ResourceClaim asks for. `allocators/devices/completion.py` fills it in."""
    disk: InlineDisk | None = None


class Allocation(NamedTuple):
    """What an allocator has chosen for one claim of a pod that is being placed."""

    kind: str
    claim: str
    choice: str = ""
    """For a volume claim, the volume's name. Empty if one is to be provisioned."""
    devices: Allocated | None = None


class Pod(Struct, frozen=True, gc=False):
    """A pending or placed pod. Its larger parts are interned, so replicas share them."""

    uid: str
    name: str
    identity: Identity
    demand: Requests
    node_rules: NodeRules
    neighbour_rules: NeighbourRules
    node_name: str
    scheduler_name: str
    priority: int
    created: str
    """RFC 3339 in UTC, which sorts as text."""
    controller: Controller | None
    owner_uid: str
    """The UID of its controller."""
    group: GroupRef | None
    """The PodGroup that it names. `planner/gangs/adoption.py` adds that of its workload."""
    wants_gang: bool | None
    """What its annotations say about a gang of its workload's pods, if anything."""
    gang_problem: str
    """Why it cannot be in the gang that it asks for, which keeps it pending."""
    protection_problem: str
    """Why its annotation about reclaim cannot be read, which keeps it pending."""
    task: str
    """Its role in a Volcano PodGroup."""
    gated: bool
    phase: str
    ready: bool
    eviction_blockers: tuple[EvictionBlocker, ...]
    may_preempt: bool
    nominated_node: str
    qos: int
    """From 0 for BestEffort to 2 for Guaranteed."""
    lifetime: Lifetime
    arrived: str
    """When it was bound or, if that is later, started. Empty if it has no node."""
    started: str
    """Empty until a kubelet has taken it."""
    ended: str
    """When it finished, as far as its conditions show. Empty until then."""
    is_rejected: bool
    """Whether its kubelet has failed it, and not its own containers."""
    deadline: int
    """activeDeadlineSeconds, or 0."""
    grace: int
    deletion_due: str
    """When its grace period ends. Empty unless it is terminating."""
    bandwidth: Amounts
    claims: tuple[ClaimRef, ...]
    """Volumes come first, and ResourceClaims last."""
    resource_claims: tuple[PodClaim, ...]
    unsupported: str
    over_limit: str
    """Names the field that is past one of the limits in `model/limits.py`, if any."""
    resource_version: str
    generation: int
    scheduled_condition: wire.Condition | None
    """Kept only while the pod has no node."""
    wants_protection: bool = False
    """Whether its annotation asks that it is not reclaimed. A policy may ask that too."""
    awaits_workload: bool = False
    """Whether it may be in a gang of a workload that has not been seen."""
    ends_by: float = 0.0
    """When its Job's activeDeadlineSeconds ends it, or 0."""
    topology: Topology | None = None
    """What its annotations ask for, if it names its PodGroup. Else that is in its workload's."""
    is_late: bool = False
    """Whether it stands in for a gang's member that its controller has yet to make."""
    allocations: tuple[Allocation, ...] = ()
    """Set only from the decision until the watch shows the pod on its node."""

    @property
    def namespace(self) -> str:
        return self.identity.namespace

    @property
    def terminating(self) -> bool:
        return self.identity.terminating

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def is_stateful(self) -> bool:
        owner = self.controller
        return owner is not None and (owner.api_version, owner.kind) == ("apps/v1", "StatefulSet")

    @property
    def is_never_reclaimed(self) -> bool:
        return self.lifetime >= Lifetime.DAEMON or self.priority >= SYSTEM_CRITICAL

    @property
    def leaves_for(self) -> str:
        """The UID of the controller that will replace it, while it is terminating."""
        return self.owner_uid if self.deletion_due else ""

    @property
    def has_volumes(self) -> bool:
        """Whether it has a PersistentVolumeClaim or an inline disk."""
        return bool(self.claims) and self.claims[0].kind != RESOURCE_CLAIM

    @property
    def has_device_claims(self) -> bool:
        """Whether it has a ResourceClaim, or an extended resource that one may serve."""
        return bool(self.claims) and self.claims[-1].kind == RESOURCE_CLAIM

    @property
    def claims_in_spec(self) -> list[PodClaim]:
        """Its `resource_claims` without the one that stands for extended resources."""
        return [each for each in self.resource_claims if each.entry != EXTENDED]

    def claim_names(self, kind: str) -> list[str]:
        return [each.name for each in self.claims if each.kind == kind]

    def on(self, node_name: str) -> "Pod":
        """Returns a copy of the pod on that node, without allocations."""
        return structs.replace(self, node_name=node_name, allocations=())

    def counts_like(self, other: "Pod") -> bool:
        """Whether the two have the same effect on the placement of other pods."""
        return bool(footprint(self) == footprint(other))

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


# Each key below is equal for two pods that are alike in one sense. A new field of Pod goes into
# those that it bears on; tests/model/test_pod_keys.py fails until that has been decided.
_FILTERED = (
    "demand",
    "node_rules",
    "neighbour_rules",
    "claims",
    "unsupported",
    "over_limit",
    "gang_problem",
    "protection_problem",
    "awaits_workload",
    "priority",
    "lifetime",
    "wants_protection",
)

signature = attrgetter(
    *_FILTERED, "identity", "may_preempt", "deadline", "ends_by", "group", "topology"
)
"""Pending pods that can share the result of one scheduling attempt."""
member_signature = attrgetter(*_FILTERED)
"""Interchangeable members of a gang, provided that the same selectors match them."""
footprint = attrgetter(
    "node_name",
    "identity",
    "demand",
    "neighbour_rules",
    "claims",
    "resource_claims",
    "allocations",
    "wants_protection",
)
"""Placed pods that have the same effect on the placement of others."""
label_class = attrgetter("identity", "neighbour_rules", "demand.ports", "demand.devices", "claims")
"""Placed pods whose removal lifts the same rejections, resources apart."""
eviction_class = attrgetter(
    "identity.namespace",
    "priority",
    "qos",
    "lifetime",
    "group",
    "grace",
    "deletion_due",
    "leaves_for",
    "wants_protection",
)
"""Placed pods that rank the same as victims of preemption."""
template_signature = attrgetter(
    *_FILTERED, "identity", "group", "wants_gang", "topology", "node_name"
)
"""Pods made from templates that differ in nothing that scheduling reads."""


def is_same_resize(before: Pod, now: Pod | None) -> bool:
    """Whether a pod still waits for the resize that it did."""
    if now is None or now.terminating or now.finished:
        return False
    return now.demand.resize == before.demand.resize


def read_pod(pod: wire.Pod) -> Pod:
    meta, spec, status = pod.metadata, pod.spec, pod.status
    owner = next((each for each in meta.owner_references if each.controller), None)
    demand, neighbour_rules = read_requests(pod), read_neighbour_rules(pod)
    node_rules = read_node_rules(
        spec.node_selector, spec.affinity.node_affinity, spec.tolerations, required_features(spec)
    )
    claims = _claims(pod) if spec.volumes else ()
    has_devices = spec.resource_claims or status.extended_resource_claim_status
    resource_claims = read_pod_claims(pod) if has_devices else ()
    over_limit = demand.over_limit or node_rules.over_limit or neighbour_rules.over_limit
    if len(meta.labels) > MAX_LABELS:
        over_limit = past_limit("metadata.labels", len(meta.labels), "entries", MAX_LABELS)
    elif len(claims) > MAX_CLAIMS:
        over_limit = past_limit("spec.volumes", len(claims), "claims", MAX_CLAIMS)
    elif len(resource_claims) > MAX_CLAIMS:
        over_limit = past_limit("spec.resourceClaims", len(resource_claims), "claims", MAX_CLAIMS)
    if resource_claims:
        claims += tuple(ClaimRef(RESOURCE_CLAIM, c.name, c.is_generated) for c in resource_claims)
    group, annotations = named_group(pod), meta.annotations
    topology = read_topology(annotations) if group else None
    gang_problem = topology.problem if topology else ""
    # A group of Kubernetes' own may be basic, which leaves the choice to the annotations.
    may_join = annotations and (not group or group.api_group == KUBERNETES)
    wants_gang = asks_for_gang(annotations) if may_join else None
    if not group and not spec.node_name:
        gang_problem = why_it_cannot_join(pod, owner)
        if wants_gang is False:
            gang_problem = gang_problem or why_it_has_no_gang(annotations)
    return Pod(
        uid=meta.uid,
        name=meta.name,
        identity=identity(meta.namespace, meta.labels, meta.deletion_timestamp is not None),
        demand=demand,
        node_rules=node_rules,
        neighbour_rules=neighbour_rules,
        node_name=shared_name(spec.node_name),
        scheduler_name=shared_name(spec.scheduler_name),
        priority=spec.priority,
        created=meta.creation_timestamp or "",
        controller=_controller(owner) if owner else None,
        owner_uid=shared_text(owner.uid) if owner else "",
        group=group,
        wants_gang=wants_gang,
        gang_problem=gang_problem,
        topology=topology,
        task=shared_text(annotations.get(TASK_KEY) or meta.labels.get(TASK_KEY, "")),
        gated=bool(spec.scheduling_gates),
        phase=shared_name(status.phase),
        ready=(ready := status.condition("Ready")) is not None and ready.status == "True",
        eviction_blockers=(
            read_eviction_blockers(pod, owner, is_over_limit=bool(over_limit))
            if spec.node_name
            else ()
        ),
        may_preempt=spec.preemption_policy != "Never",
        nominated_node=status.nominated_node_name,
        qos=_QOS.get(status.qos_class, _QOS["Burstable"]),
        lifetime=read_lifetime(pod, owner),
        arrived=_arrived(pod) if spec.node_name else "",
        started=status.start_time or "",
        ended=_ended(pod) if status.phase in ("Succeeded", "Failed") else "",
        is_rejected=status.phase == "Failed" and status.reason.startswith(_REJECTIONS),
        deadline=spec.active_deadline_seconds,
        grace=spec.termination_grace_period_seconds,
        deletion_due=meta.deletion_timestamp or "",
        bandwidth=read_bandwidth(meta.annotations) if meta.annotations else (),
        claims=claims,
        resource_claims=resource_claims,
        unsupported="" if spec.node_name else unsupported_feature(pod),
        protection_problem="" if spec.node_name else unreadable_protection(annotations),
        wants_protection=asks_for_protection(annotations),
        over_limit=over_limit,
        resource_version=meta.resource_version,
        generation=meta.generation,
        scheduled_condition=None if spec.node_name else status.condition("PodScheduled"),
    )


@interned
def _controller(owner: wire.OwnerReference) -> Controller:
    return Controller(bounded(owner.api_version), bounded(owner.kind), bounded(owner.name))


def _claims(pod: wire.Pod) -> tuple[ClaimRef, ...]:
    claims, disks = {}, []
    for volume in pod.spec.volumes:
        if volume.persistent_volume_claim:
            claims[bounded(volume.persistent_volume_claim.claim_name)] = False
        elif volume.ephemeral:
            claims[f"{pod.metadata.name}-{volume.name}"] = True
        elif disk := read_inline_disk(volume):
            disks.append(ClaimRef(INLINE_DISK, "", disk=disk))
    return (*(ClaimRef(VOLUME_CLAIM, *each) for each in claims.items()), *disks)


def _arrived(pod: wire.Pod) -> str:
    bound = pod.status.condition("PodScheduled")
    since = (bound and bound.last_transition_time) or pod.metadata.creation_timestamp or "0"
    return shared_text(max(since, pod.status.start_time or ""))


def _ended(pod: wire.Pod) -> str:
    times = (each.last_transition_time or "" for each in pod.status.conditions)
    return shared_text(max(_arrived(pod), *times, ""))
