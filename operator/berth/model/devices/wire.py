"""The fields of resource.k8s.io objects that scheduling reads."""

from collections.abc import Sequence
from typing import Any

from msgspec import field

from berth.model.wire import Expression, NodeSelectorTerm, Object, Taint, Toleration, Wire

# A hand-written manifest may give a number where the server would store text.
Quantity = str | int | float


class Requirement(Expression, frozen=True, omit_defaults=True):
    values: tuple[str, ...] = ()


class Term(NodeSelectorTerm, frozen=True, omit_defaults=True):
    """A node selector term that can be a key, and can be written into an allocation."""

    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(Wire, frozen=True):
    node_selector_terms: tuple[Term, ...] = ()


class Attribute(Wire, frozen=True):
    """At most one is set. None is for a type that Berth does not know, such as a list."""

    number: int | None = field(default=None, name="int")
    flag: bool | None = field(default=None, name="bool")
    string: str | None = None
    version: str | None = None


class Range(Wire, frozen=True):
    min: Quantity = 0
    max: Quantity | None = None
    step: Quantity | None = None


class RequestPolicy(Wire, frozen=True):
    default: Quantity | None = None
    valid_values: Sequence[Quantity] = ()
    valid_range: Range | None = None


class Amount(Wire, frozen=True):
    value: Quantity
    request_policy: RequestPolicy = RequestPolicy()


class CounterSet(Wire, frozen=True):
    name: str
    counters: dict[str, Amount] = {}


class Consumption(Wire, frozen=True):
    counter_set: str
    counters: dict[str, Amount] = {}
    compatibility_groups: Sequence[str] = ()


class Located(Wire, frozen=True):
    """A slice or a device, either of which may say which nodes can reach it."""

    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False


class Device(Located, frozen=True, kw_only=True):
    name: str
    attributes: dict[str, Attribute] = {}
    capacity: dict[str, Amount] = {}
    consumes_counters: Sequence[Consumption] = ()
    taints: tuple[Taint, ...] = ()
    allow_multiple_allocations: bool = False
    binds_to_node: bool = False
    binding_conditions: Sequence[str] = ()
    binding_failure_conditions: Sequence[str] = ()
    node_allocatable_resources: Any = None
    node_allocatable_resource_mappings: Any = None
    """The name of that field in Kubernetes 1.36."""


class Pool(Wire, frozen=True):
    name: str
    generation: int = 0
    resource_slice_count: int = 1


class SliceSpec(Located, frozen=True, kw_only=True):
    driver: str
    pool: Pool
    devices: Sequence[Device] | None = None
    shared_counters: Sequence[CounterSet] = ()
    skip_node_operations: Sequence[str] = ()


class Slice(Object, frozen=True):
    spec: SliceSpec


class Cel(Wire, frozen=True):
    expression: str


class Selector(Wire, frozen=True):
    cel: Cel | None = None


class ClassSpec(Wire, frozen=True):
    selectors: Sequence[Selector] = ()
    config: Sequence[dict[str, Any]] = ()
    extended_resource_name: str = ""


class DeviceClass(Object, frozen=True):
    spec: ClassSpec = ClassSpec()


class TaintSelector(Wire, frozen=True):
    driver: str | None = None
    pool: str | None = None
    device: str | None = None
    # Only v1alpha3 of Kubernetes 1.33 and 1.34 has these two.
    device_class_name: str | None = None
    selectors: Sequence[Selector] = ()


class TaintRuleSpec(Wire, frozen=True):
    taint: Taint
    device_selector: TaintSelector | None = None


class TaintRule(Object, frozen=True):
    spec: TaintRuleSpec


class DeviceToleration(Toleration, frozen=True, omit_defaults=True):
    toleration_seconds: int | None = None


class CapacityRequests(Wire, frozen=True):
    requests: dict[str, Quantity] = {}


class ExactRequest(Wire, frozen=True):
    """An `exactly`, or one entry of a `firstAvailable`, which has a name."""

    device_class_name: str
    name: str = ""
    selectors: Sequence[Selector] = ()
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False
    tolerations: tuple[DeviceToleration, ...] = ()
    capacity: CapacityRequests = field(default_factory=CapacityRequests)
    derived_attributes: Sequence[Any] = ()


class Request(Wire, frozen=True):
    name: str
    exactly: ExactRequest | None = None
    first_available: Sequence[ExactRequest] = ()


class Constraint(Wire, frozen=True):
    requests: Sequence[str] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class DeviceClaim(Wire, frozen=True):
    """Its `config` is left out: it is read only as an allocation is written."""

    requests: Sequence[Request] | None = None
    constraints: Sequence[Constraint] = ()


class ClaimSpec(Wire, frozen=True):
    devices: DeviceClaim = DeviceClaim()


class TemplateSpec(Wire, frozen=True):
    spec: ClaimSpec = ClaimSpec()


class ClaimTemplate(Object, frozen=True):
    spec: TemplateSpec = TemplateSpec()


class Result(Wire, frozen=True):
    request: str
    driver: str
    pool: str
    device: str
    admin_access: bool | None = None
    share_id: str | None = field(default=None, name="shareID")
    consumed_capacity: dict[str, Quantity] = {}
    binding_conditions: Sequence[str] = ()
    binding_failure_conditions: Sequence[str] = ()
    skip_node_operations: Sequence[str] = ()


class Results(Wire, frozen=True):
    results: Sequence[Result] = ()


class Allocation(Wire, frozen=True):
    devices: Results = Results()
    node_selector: NodeSelector | None = None


class Consumer(Wire, frozen=True, omit_defaults=True):
    resource: str = ""
    name: str = ""
    uid: str = ""
    api_group: str = ""


class ClaimStatus(Wire, frozen=True):
    allocation: Allocation | None = None
    reserved_for: Sequence[Consumer] = ()


class Claim(Object, frozen=True):
    spec: ClaimSpec = ClaimSpec()
    status: ClaimStatus = ClaimStatus()
