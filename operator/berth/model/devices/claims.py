"""ResourceClaims: what they ask for, and what they have been given."""

from collections.abc import Iterator
from typing import NamedTuple

from berth.model.devices import wire
from berth.model.devices.slices import DeviceId, Reach, amount_of, expressions_of, read_reach
from berth.model.interning import Value, interned, shared_name
from berth.model.requests import Amounts

FINALIZER = "resource.kubernetes.io/delete-protection"
EXTENDED_ANNOTATION = "resource.kubernetes.io/extended-resource-claim"
# The API server stores no more than these in one claim.
MAX_RESULTS = 32
MAX_RESERVATIONS = 256

ClaimKey = tuple[str, str]
"""Namespace and name."""


class Ask(Value, frozen=True):
    """One way to meet a request: its `exactly`, or an entry of its `firstAvailable`."""

    name: str
    """As a result names it: REQUEST, or REQUEST/ALTERNATIVE."""
    class_name: str
    count: int
    """0 for all the devices that match."""
    selectors: tuple[str, ...] = ()
    is_admin: bool = False
    tolerations: tuple[wire.DeviceToleration, ...] = ()
    capacity: Amounts = ()

    @property
    def request(self) -> str:
        return self.name.partition("/")[0]


class Constraint(Value, frozen=True):
    attribute: str
    is_distinct: bool
    """False if the values must be equal."""
    requests: frozenset[str]

    def covers(self, ask: Ask) -> bool:
        return not self.requests or ask.name in self.requests or ask.request in self.requests


class ClaimSpec(Value, frozen=True):
    """What a claim asks for. The claims of one template share one."""

    requests: tuple[tuple[Ask, ...], ...]
    """Each request's alternatives, the preferred one first."""
    constraints: tuple[Constraint, ...] = ()
    unsupported: str = ""
    """What it uses that Berth cannot evaluate, if anything."""

    @property
    def asks(self) -> Iterator[Ask]:
        return (ask for request in self.requests for ask in request)


class Result(NamedTuple):
    """One device of an allocation."""

    request: str
    device: DeviceId
    is_admin: bool = False
    share: Amounts | None = None
    """What it consumes of a shared device. None if it takes the device whole."""


class Allocated(Value, frozen=True):
    """A claim's devices, and the nodes that can use them."""

    results: tuple[Result, ...]
    reach: Reach
    is_stored: bool
    """False while only the planner knows of it."""


class Claim(Value, frozen=True):
    """A ResourceClaim."""

    uid: str
    owner_uid: str
    spec: ClaimSpec
    allocated: Allocated | None = None
    reserved_for: tuple[str, ...] = ()
    """The UIDs of its consumers."""
    is_for_pods: bool = True
    """Whether all of those are pods."""
    ends_with_its_pods: bool = False
    """Whether kube-controller-manager clears the allocation once those are gone."""
    is_leaving: bool = False
    is_extended: bool = False
    """Whether a scheduler made it, for its owner's extended resources."""
    unsupported: str = ""
    """What keeps Berth from giving it to one more pod."""


def read_claim(found: wire.Claim) -> Claim:
    meta, status = found.metadata, found.status
    owner = next((each.uid for each in meta.owner_references if each.controller), "")
    are_pods = all(each.resource == "pods" and not each.api_group for each in status.reserved_for)
    spec, allocation = read_spec(found.spec.devices), status.allocation
    return Claim(
        uid=meta.uid,
        owner_uid=owner,
        spec=spec,
        allocated=read_allocation(allocation) if allocation else None,
        reserved_for=tuple(each.uid for each in status.reserved_for),
        is_for_pods=are_pods,
        ends_with_its_pods=are_pods and FINALIZER in meta.finalizers,
        is_leaving=meta.deletion_timestamp is not None,
        is_extended=meta.annotations.get(EXTENDED_ANNOTATION) == "true",
        unsupported=_unsupported_result(allocation) if allocation else spec.unsupported,
    )


def _unsupported_result(allocation: wire.Allocation) -> str:
    for each in allocation.devices.results:
        if each.binding_conditions or each.binding_failure_conditions:
            return "its allocation has binding conditions"
        if each.skip_node_operations:
            return "its allocation has skipNodeOperations"
    return ""


@interned
def read_spec(source: wire.DeviceClaim) -> ClaimSpec:
    requests = tuple(
        (_ask(each.name, each.exactly),)
        if each.exactly
        else tuple(_ask(f"{each.name}/{one.name}", one) for one in each.first_available)
        for each in source.requests or ()
    )
    constraints = tuple(
        Constraint(
            each.match_attribute or each.distinct_attribute,
            is_distinct=not each.match_attribute,
            requests=frozenset(each.requests),
        )
        for each in source.constraints
    )
    return ClaimSpec(requests, constraints, next(_unsupported(source), ""))


def read_allocation(source: wire.Allocation) -> Allocated:
    results = tuple(
        Result(
            shared_name(each.request),
            (shared_name(each.driver), shared_name(each.pool), shared_name(each.device)),
            bool(each.admin_access),
            _amounts(each.consumed_capacity) if each.share_id else None,
        )
        for each in source.devices.results
    )
    return Allocated(results, read_reach(source.node_selector), is_stored=True)


def _ask(name: str, source: wire.ExactRequest) -> Ask:
    return Ask(
        name=name,
        class_name=source.device_class_name,
        count=0 if source.allocation_mode == "All" else max(source.count, 1),
        selectors=expressions_of(source.selectors),
        is_admin=source.admin_access,
        tolerations=source.tolerations,
        capacity=_amounts(source.capacity.requests),
    )


def _amounts(quantities: dict[str, wire.Quantity]) -> Amounts:
    return tuple(sorted((name, amount_of(each)) for name, each in quantities.items()))


def _unsupported(source: wire.DeviceClaim) -> Iterator[str]:
    for request in source.requests or ():
        ways = [request.exactly] if request.exactly else request.first_available
        if not ways:
            yield f"request {request.name} has neither exactly nor firstAvailable"
        for each in ways:
            if each.allocation_mode not in ("ExactCount", "All"):
                yield f"request {request.name} has the allocationMode {each.allocation_mode}"
            if each.derived_attributes:
                yield f"request {request.name} has derivedAttributes"
            if not all(selector.cel for selector in each.selectors):
                yield f"request {request.name} has a selector that is not CEL"
    if not all(each.match_attribute or each.distinct_attribute for each in source.constraints):
        yield "a constraint has neither matchAttribute nor distinctAttribute"
