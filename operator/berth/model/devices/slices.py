"""What drivers and administrators publish: devices, their classes and their taints."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from berth.model.devices import wire
from berth.model.interning import Value, interned, shared_name, shared_text
from berth.model.quantity import thousandths
from berth.model.requests import Amounts
from berth.model.wire import Taint

_CLASS_SUFFIX = ".deviceclass.resource.k8s.io/devices"
IMPLICIT_PREFIX = "deviceclass.resource.kubernetes.io/"
"""With a class's name, this is an extended resource that every class serves."""

# What a shared device counts as if nothing limits its shares.
_MAX_SHARES = 256

PoolId = tuple[str, str]
"""A driver, and the name of one of its pools."""
DeviceId = tuple[str, str, str]
CounterId = tuple[str, str]
"""A counter set, and one of its counters."""


class Version(NamedTuple):
    text: str


AttributeValue = int | bool | str | Version


class Reach(Value, frozen=True):
    """The nodes that can use a device: one by name, those that match a term, or else all."""

    node: str = ""
    terms: tuple[wire.Term, ...] = ()


EVERYWHERE = Reach()


class Capacity(NamedTuple):
    """One capacity of a device with its request policy, all in thousandths."""

    value: int
    default: int
    valid_values: tuple[int, ...] = ()
    least: int = 0
    most: int | None = None
    step: int = 0

    def consumed_by(self, requested: int | None) -> int | None:
        """Returns what a request takes once it is rounded up, or None if it is too much."""
        if requested is None:
            return self.default
        amount = max(requested, self.least)
        if self.step:
            amount += -(amount - self.least) % self.step
        if self.valid_values:
            return next((each for each in self.valid_values if each >= amount), None)
        return amount if self.most is None or amount <= self.most else None


class Traits(Value, frozen=True):
    """What a request asks of a device beside selectors. Most devices have the same."""

    capacities: tuple[tuple[str, Capacity], ...]
    taints: tuple[Taint, ...]
    is_shared: bool
    """Whether it allows multiple allocations, which then consume its capacities."""
    has_counters: bool
    unsupported: str
    """The feature for which Berth never allocates it, if any."""
    lists: tuple[str, ...]
    """The qualified names of its attributes whose values Berth cannot read, which are lists."""

    def share_for(self, requested: Amounts) -> Amounts | None:
        """Returns what a request consumes of each capacity, or None if the device is too small."""
        asked, share = dict(requested), []
        for name, capacity in self.capacities:
            amount = capacity.consumed_by(asked.pop(name, None))
            if amount is None or amount > capacity.value:
                return None
            share.append((name, amount))
        return None if asked else tuple(share)

    @property
    def shares(self) -> int:
        """How many requests that name no capacity it can serve at once."""
        fitting = (each.value // each.default for _, each in self.capacities if each.default)
        return min([_MAX_SHARES, *fitting]) if self.is_shared else 1

    def shares_in(self, consumed: Amounts | None) -> int:
        """Returns how many such requests one that consumes this much stands for."""
        taken = dict(consumed or ())
        counts = (
            -(-taken.get(k, 0) // each.default) for k, each in self.capacities if each.default
        )
        return max(min(max(counts, default=1), self.shares), 1)


class Device(Value, frozen=True):
    id: DeviceId
    reach: Reach
    attributes: Mapping[str, AttributeValue]
    """By the name as published. One without a domain is in that of the driver."""
    traits: Traits
    counters: tuple[tuple[CounterId, int], ...]
    binds_to_node: bool

    def attribute(self, qualified: str) -> AttributeValue | None:
        found = self.attributes.get(qualified)
        domain, _, name = qualified.partition("/")
        return self.attributes.get(name) if found is None and domain == self.id[0] else found


class Slice(Value, frozen=True):
    """A ResourceSlice."""

    pool: PoolId
    generation: int
    slice_count: int
    reaches: frozenset[Reach]
    devices: tuple[Device, ...]
    counters: Mapping[CounterId, int]


class DeviceClass(Value, frozen=True):
    name: str
    created: str
    selectors: tuple[str, ...]
    config: Sequence[Mapping[str, Any]]
    extended_resource: str


class TaintRule(Value, frozen=True):
    """A DeviceTaintRule. None in `pattern` matches any driver, pool or device."""

    taint: Taint
    pattern: tuple[str | None, ...]
    class_name: str | None
    selectors: tuple[str, ...]


def class_resource(class_name: str) -> str:
    """Returns the name under which Queues and scores count a class, as a ResourceQuota does."""
    return class_name + _CLASS_SUFFIX


def read_slice(found: wire.Slice) -> Slice:
    spec = found.spec
    pool, reach = (shared_name(spec.driver), spec.pool.name), _reach(spec)
    devices = tuple(
        _device(each, pool, where, spec)
        for each in spec.devices or ()
        if (where := reach or _reach(each))
    )
    return Slice(
        pool=pool,
        generation=spec.pool.generation,
        slice_count=spec.pool.resource_slice_count,
        reaches=frozenset([reach] if reach else (each.reach for each in devices)),
        devices=devices,
        counters={
            (each.name, name): amount_of(counter.value)
            for each in spec.shared_counters
            for name, counter in each.counters.items()
        },
    )


def read_class(found: wire.DeviceClass) -> DeviceClass:
    meta, spec = found.metadata, found.spec
    created, selectors = meta.creation_timestamp or "", expressions_of(spec.selectors)
    return DeviceClass(meta.name, created, selectors, spec.config, spec.extended_resource_name)


def read_taint_rule(found: wire.TaintRule) -> TaintRule | None:
    """Returns None for a rule without a selector, which taints nothing."""
    if (chosen := found.spec.device_selector) is None:
        return None
    pattern, selectors = (chosen.driver, chosen.pool, chosen.device), chosen.selectors
    return TaintRule(found.spec.taint, pattern, chosen.device_class_name, expressions_of(selectors))


def expressions_of(selectors: Sequence[wire.Selector]) -> tuple[str, ...]:
    """A selector of an unknown type becomes an empty expression, which does not compile."""
    return tuple(each.cel.expression if each.cel else "" for each in selectors)


def amount_of(quantity: wire.Quantity) -> int:
    return thousandths(str(quantity))


def read_reach(selector: wire.NodeSelector | None) -> Reach:
    match selector.node_selector_terms if selector else ():
        case (wire.Term((), (wire.Requirement("metadata.name", "In", (name,)),)),):
            return Reach(shared_name(name))
        case terms:
            return Reach(terms=terms)


def _reach(located: wire.Located) -> Reach | None:
    if located.node_name:
        return Reach(shared_name(located.node_name))
    if located.node_selector:
        return read_reach(located.node_selector)
    return EVERYWHERE if located.all_nodes else None


def _device(source: wire.Device, pool: PoolId, reach: Reach, spec: wire.SliceSpec) -> Device:
    values = {shared_name(k): _attribute(v) for k, v in source.attributes.items()}
    consumes = source.consumes_counters
    features = {
        "binding conditions": source.binding_conditions or source.binding_failure_conditions,
        "nodeAllocatableResources": source.node_allocatable_resources,
        "nodeAllocatableResourceMappings": source.node_allocatable_resource_mappings,
        "compatibilityGroups": any(each.compatibility_groups for each in consumes),
        "skipNodeOperations": spec.skip_node_operations,
    }
    unsupported = next((name for name, is_used in features.items() if is_used), "")
    is_shared = source.allow_multiple_allocations
    lists = tuple(k if "/" in k else f"{pool[0]}/{k}" for k, v in values.items() if v is None)
    return Device(
        id=(*pool, shared_name(source.name)),
        reach=reach,
        attributes={name: value for name, value in values.items() if value is not None},
        traits=_traits(
            source.capacity, source.taints, is_shared, bool(consumes), unsupported, lists
        ),
        counters=tuple(
            ((shared_name(each.counter_set), shared_name(name)), amount_of(counter.value))
            for each in consumes
            for name, counter in each.counters.items()
        ),
        binds_to_node=source.binds_to_node,
    )


def _attribute(source: wire.Attribute) -> AttributeValue | None:
    if source.string is not None:
        return shared_text(source.string)
    if source.version is not None:
        return Version(shared_text(source.version))
    return source.flag if source.number is None else source.number


@interned
def _traits(
    capacity: dict[str, wire.Amount],
    taints: tuple[Taint, ...],
    is_shared: bool,
    has_counters: bool,
    unsupported: str,
    lists: tuple[str, ...],
) -> Traits:
    capacities = tuple((name, _capacity(capacity[name])) for name in sorted(capacity))
    return Traits(capacities, taints, is_shared, has_counters, unsupported, lists)


def _capacity(source: wire.Amount) -> Capacity:
    policy, value = source.request_policy, amount_of(source.value)
    within = policy.valid_range or wire.Range()
    return Capacity(
        value=value,
        default=value if policy.default is None else amount_of(policy.default),
        valid_values=tuple(sorted(map(amount_of, policy.valid_values))),
        least=amount_of(within.min),
        most=None if within.max is None else amount_of(within.max),
        step=amount_of(within.step or 0),
    )
