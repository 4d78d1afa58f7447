"""A pod, reduced to what scheduling needs."""

from sys import intern

from msgspec import Struct, structs

from berth.model import wire
from berth.model.bandwidth import read_bandwidth
from berth.model.demand import Amounts, Demand, read_demand
from berth.model.interning import Value, interned, shared_text
from berth.model.membership import TASK_ANNOTATION, GroupRef, read_membership
from berth.model.neighbour_rules import NeighbourRules, read_neighbour_rules
from berth.model.node_rules import NodeRules, read_node_rules
from berth.model.pins import Pin, read_pins
from berth.model.query import Identity, identity
from berth.model.tenure import Tenure, read_tenure
from berth.model.unsupported import unsupported_feature

_QOS = {"BestEffort": 0, "Burstable": 1, "Guaranteed": 2}


class Controller(Value, frozen=True):
    """Names a pod's owner, in the pod's namespace."""

    api_version: str
    kind: str
    name: str


class Pod(Struct, frozen=True, gc=False):
    uid: str
    name: str
    identity: Identity
    demand: Demand
    node_rules: NodeRules
    neighbour_rules: NeighbourRules
    node_name: str
    scheduler_name: str
    priority: int
    created: str
    """RFC 3339 in UTC, which sorts as text."""
    controller: Controller | None
    owner_uid: str
    """That of its controller."""
    group: GroupRef | None
    task: str
    """Its role in a Volcano PodGroup."""
    gated: bool
    phase: str
    ready: bool
    pins: tuple[Pin, ...]
    may_preempt: bool
    nominated_node: str
    qos: int
    """From 0 for BestEffort to 2 for Guaranteed."""
    tenure: Tenure
    arrived: str
    """When it was bound or, if that is later, started. Empty if it has no node."""
    started: str
    """Empty until a kubelet has taken it."""
    deadline: int
    """activeDeadlineSeconds, or 0."""
    grace: int
    deletion_due: str
    """When its grace period ends. Empty unless it is terminating."""
    bandwidth: Amounts
    claims: tuple[tuple[str, bool], ...]
    """The name of each PersistentVolumeClaim, and whether it is an ephemeral volume's."""
    unsupported: str
    resource_version: str
    generation: int
    scheduled_condition: wire.Condition | None
    """Kept only while the pod has no node."""
    picks: tuple[tuple[str, str], ...] = ()
    """While it is being placed: each unbound claim, and its volume unless one must be made."""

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
        return self.controller is not None and self.controller.kind == "StatefulSet"

    @property
    def claim_names(self) -> list[str]:
        return [name for name, _ in self.claims]

    def on(self, node_name: str) -> "Pod":
        return structs.replace(self, node_name=node_name, picks=())

    def counts_like(self, other: "Pod") -> bool:
        """Whether the two have the same effect on the placement of other pods."""
        return (
            self.node_name == other.node_name
            and self.identity is other.identity
            and self.demand == other.demand
            and self.neighbour_rules == other.neighbour_rules
            and (self.claims, self.picks) == (other.claims, other.picks)
        )

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


def read_pod(pod: wire.Pod) -> Pod:
    meta, spec, status = pod.metadata, pod.spec, pod.status
    owner = next((each for each in meta.owner_references if each.controller), None)
    return Pod(
        uid=meta.uid,
        name=meta.name,
        identity=identity(meta.namespace, meta.labels, meta.deletion_timestamp is not None),
        demand=read_demand(pod),
        node_rules=read_node_rules(
            spec.node_selector, spec.affinity.node_affinity, spec.tolerations
        ),
        neighbour_rules=read_neighbour_rules(pod),
        node_name=intern(spec.node_name),
        scheduler_name=intern(spec.scheduler_name),
        priority=spec.priority,
        created=meta.creation_timestamp or "",
        controller=_controller(owner) if owner else None,
        owner_uid=shared_text(owner.uid) if owner else "",
        group=read_membership(meta),
        task=shared_text(meta.annotations.get(TASK_ANNOTATION, "")),
        gated=bool(spec.scheduling_gates),
        phase=intern(status.phase),
        ready=(ready := status.condition("Ready")) is not None and ready.status == "True",
        pins=read_pins(pod, owner) if spec.node_name else (),
        may_preempt=spec.preemption_policy != "Never",
        nominated_node=status.nominated_node_name,
        qos=_QOS.get(status.qos_class, _QOS["Burstable"]),
        tenure=read_tenure(spec, owner),
        arrived=_arrived(pod) if spec.node_name else "",
        started=status.start_time or "",
        deadline=spec.active_deadline_seconds,
        grace=spec.termination_grace_period_seconds,
        deletion_due=meta.deletion_timestamp or "",
        bandwidth=read_bandwidth(meta.annotations) if meta.annotations else (),
        claims=_claims(pod) if spec.volumes else (),
        unsupported="" if spec.node_name else unsupported_feature(pod),
        resource_version=meta.resource_version,
        generation=meta.generation,
        scheduled_condition=None if spec.node_name else status.condition("PodScheduled"),
    )


@interned
def _controller(owner: wire.OwnerReference) -> Controller:
    return Controller(owner.api_version, owner.kind, owner.name)


def _claims(pod: wire.Pod) -> tuple[tuple[str, bool], ...]:
    claims = {}
    for volume in pod.spec.volumes:
        if volume.persistent_volume_claim:
            claims[volume.persistent_volume_claim.claim_name] = False
        elif volume.ephemeral:
            claims[f"{pod.metadata.name}-{volume.name}"] = True
    return tuple(claims.items())


def _arrived(pod: wire.Pod) -> str:
    bound = pod.status.condition("PodScheduled")
    since = (bound and bound.last_transition_time) or pod.metadata.creation_timestamp or "0"
    return shared_text(max(since, pod.status.start_time or ""))
