"""What a pod takes from its node: resources, host ports, images and bandwidth."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import structs

from berth.model import wire
from berth.model.interning import Value, bounded, interned
from berth.model.limits import MAX_CONTAINERS, MAX_HOST_PORTS, MAX_RESOURCE_NAMES, past_limit
from berth.model.quantity import (
    CPU,
    MEMORY,
    PODS,
    RECEIVE,
    TRANSMIT,
    in_units,
    is_extended,
    thousandths,
)

Amounts = tuple[tuple[str, int], ...]

ANY_ADDRESS = "0.0.0.0"
# What scoring assumes of a container that requests nothing, so that such pods still spread.
_NON_ZERO_DEFAULTS = {CPU: thousandths("100m"), MEMORY: thousandths("200Mi")}

_ANNOTATIONS = {
    "kubernetes.io/ingress-bandwidth": RECEIVE,
    "kubernetes.io/egress-bandwidth": TRANSMIT,
}


class HostPort(Value, frozen=True):
    protocol: str
    port: int
    address: str


class ExtendedRequest(NamedTuple):
    """One container's request for an extended resource, which a DeviceClass may serve."""

    container: str
    resource: str
    amount: int
    keeps_running: bool


class Resize(Value, frozen=True):
    """A resize that the kubelet has deferred until its node has room."""

    granted: Amounts
    """The requests that the kubelet counts meanwhile."""
    by: Amounts
    """What it adds to those."""
    since: str


class Requests(Value, frozen=True):
    """A pod's effective resource requests, with its host ports and images."""

    requests: Amounts
    """What must be free. No amount is zero, and one pod slot is included."""
    non_zero: Amounts
    """The CPU and memory that the pod adds to its node's score once it is placed."""
    scored: Amounts
    """The requests by which the pod itself is scored, with the non-zero defaults filled in.

    kube-scheduler 1.34 leaves pod-level requests out of these.
    """
    ports: tuple[HostPort, ...]
    images: tuple[str, ...]
    over_limit: str = ""
    """The limit that the containers are past, if any. Their requests are complete even so."""
    extended: tuple[ExtendedRequest, ...] = ()
    """In the order in which the containers start."""
    devices: Amounts = ()
    """The devices of its claims, by `class_resource`. Until they are chosen, the most it may get.

    Queues and scores count these. Whether they are free is the device allocator's business.
    """
    aliases: Amounts = ()
    """The same devices under their other names, as far as Queues have those."""
    shared: tuple[tuple[str, Amounts], ...] = ()
    """The part of both that is from claims that other pods may use too, by the claim's name."""
    resize: Resize | None = None
    """`requests` already counts it, as kube-scheduler does."""

    @property
    def charged(self) -> Amounts:
        """All that its Queue pays for."""
        taken = self.requests + self.devices
        return _added_up(taken + self.aliases) if self.aliases else taken

    def of(self, resource: str) -> int:
        """Returns what its Queue pays for."""
        taken = self.takes(resource)
        return taken + dict(self.aliases).get(resource, 0) if self.aliases else taken

    def devices_in(self, shared: Amounts) -> Amounts:
        """Returns one of the `shared` amounts without its aliases."""
        devices = dict(self.devices)
        return tuple((name, min(count, devices[name])) for name, count in shared if name in devices)

    def takes(self, resource: str) -> int:
        """Returns what it adds to its node's requests."""
        requests = self.requests
        if self.over_limit:  # there may be thousands, and they are sorted
            at = bisect_left(requests, (resource,))
            requests = requests[at : at + 1]
        for name, amount in requests + self.devices:
            if name == resource:
                return amount
        return 0


def _added_up(amounts: Amounts) -> Amounts:
    total: dict[str, int] = {}
    for name, amount in amounts:
        total[name] = total.get(name, 0) + amount
    return tuple(total.items())


def read_requests(pod: wire.Pod) -> Requests:
    resize = pod.status.condition("PodResizePending")
    counted = _read(pod, only_granted=resize is not None and resize.reason == "Infeasible")
    if resize is None or resize.reason != "Deferred" or resize.status == "False":
        return counted
    # After another change of the spec, the kubelet has yet to say whether that one fits.
    if counted.over_limit or 0 < resize.observed_generation < pod.metadata.generation:
        return counted
    granted = _read(pod, only_granted=True).requests
    claims = pod.status.node_allocatable_resource_claim_statuses
    bare = structs.replace(
        pod, status=wire.PodStatus(node_allocatable_resource_claim_statuses=claims)
    )
    by = _amounts(
        {k: v - dict(granted).get(k, 0) for k, v in _read(bare, only_granted=False).requests}
    )
    since = bounded(resize.last_transition_time or "")
    return structs.replace(counted, resize=Resize(granted, by, since)) if by else counted


def _read(pod: wire.Pod, *, only_granted: bool) -> Requests:
    spec, status = pod.spec, pod.status
    statuses = [*status.container_statuses, *status.init_container_statuses]
    pod_level = spec.resources.requests if spec.resources else {}
    return _requests(
        spec.containers,
        spec.init_containers,
        pod_level,
        # Without pod-level requests, these only add up what the containers' statuses say.
        _granted_to_pod(status) if pod_level else (),
        status.node_allocatable_resource_claim_statuses,
        spec.overhead,
        {each.name: each for each in statuses if each.resources},
        only_granted,
    )


def _granted_to_pod(status: wire.PodStatus) -> Sequence[wire.Quantities]:
    return status.resources.requests if status.resources else {}, status.allocated_resources or {}


@interned
def _requests(
    containers: Sequence[wire.Container],
    init_containers: Sequence[wire.Container],
    pod_level: wire.Quantities,
    granted_to_pod: Sequence[wire.Quantities],
    claims: Sequence[wire.NodeAllocatableClaim],
    overhead: wire.Quantities,
    statuses: dict[str, wire.ContainerStatus],
    only_granted: bool,
) -> Requests:
    def running(container: wire.Container) -> dict[str, int]:
        asked = container.resources.requests
        status = statuses.get(container.name)
        if status is None or status.resources is None:
            return _largest([asked])
        granted = [status.resources.requests, status.allocated_resources]
        return _largest(granted if only_granted else [asked, *granted])

    # Each is a container's requests, and whether it keeps running.
    starting = [(running(each), _is_sidecar(each)) for each in init_containers]
    starting += [(running(each), True) for each in containers]
    asked = _peak(starting, {})
    with_defaults = _peak(starting, _NON_ZERO_DEFAULTS)
    for name, amount in _taken_by_devices(claims):
        for amounts in asked, with_defaults:
            amounts[name] = amounts.get(name, 0) + amount
    own, extra = _largest([pod_level]), _largest([overhead])
    for name, amount in _largest(granted_to_pod).items():
        if name in own:
            # The kubelet's figures for the whole pod include its overhead.
            own[name] = max(amount - extra.get(name, 0), 0 if only_granted else own[name])

    def total(amounts: dict[str, int]) -> dict[str, int]:
        added = {name: amounts.get(name, 0) + amount for name, amount in extra.items()}
        return {name: in_units(name, amount) for name, amount in (amounts | added).items()}

    everyone = [*init_containers, *containers]
    # With pod-level requests, a default applies only to a resource that is named nowhere.
    named = {*own, *extra, *(name for each in everyone for name in running(each))} if own else ()
    non_zero = total(
        {k: (asked if k in named else with_defaults).get(k, 0) for k in _NON_ZERO_DEFAULTS} | own
    )
    requests = _amounts(total(asked | own) | {PODS: 1})
    scored = _amounts(total(with_defaults) | {PODS: 1})
    ports = _host_ports([*filter(_is_sidecar, init_containers), *containers])
    names = len({*asked, *own, *extra})
    over_limit = (
        past_limit("spec", len(everyone), "containers and initContainers", MAX_CONTAINERS)
        or past_limit("resources.requests", names, "resource names", MAX_RESOURCE_NAMES)
        or past_limit("spec.containers.ports", len(ports), "host ports", MAX_HOST_PORTS)
    )
    extended = (
        ExtendedRequest(bounded(each.name), name, in_units(name, amount), keeps_running)
        for each, (amounts, keeps_running) in zip(everyone, starting, strict=True)
        for name, amount in sorted(amounts.items())
        if amount > 0 and is_extended(name)
    )
    return Requests(
        requests=requests,
        non_zero=_amounts({name: non_zero[name] for name in _NON_ZERO_DEFAULTS}),
        scored=scored,
        ports=ports,
        images=() if over_limit else tuple(bounded(_with_tag(each.image)) for each in everyone),
        over_limit=over_limit,
        extended=() if over_limit else tuple(extended),
    )


def _taken_by_devices(claims: Sequence[wire.NodeAllocatableClaim]) -> Iterator[tuple[str, int]]:
    """Berth allocates no device that takes a node's CPU or memory, but kube-scheduler may have."""
    for claim in claims:
        for mapped in claim.mapping:
            yield mapped.name, thousandths(mapped.quantity)
        for name, quantity in claim.resources.items():
            yield name, thousandths(quantity)
        for each in claim.overhead:
            for_containers = thousandths(each.per_container) * len(claim.containers)
            yield each.name, thousandths(each.per_pod) + for_containers


def _peak(
    starting: Iterable[tuple[dict[str, int], bool]], defaults: dict[str, int]
) -> dict[str, int]:
    """Returns the most of each resource that is requested at once as containers start in turn."""
    steady: dict[str, int] = {}
    peak: dict[str, int] = {}
    for requests, keeps_running in starting:
        for name, amount in (defaults | requests).items():
            amount += steady.get(name, 0)
            if keeps_running:
                steady[name] = amount
            if amount >= peak.get(name, 0):
                peak[name] = amount
    return peak


def _is_sidecar(init_container: wire.Container) -> bool:
    return init_container.restart_policy == "Always"


def _largest(lists: Iterable[wire.Quantities]) -> dict[str, int]:
    """Returns each resource's largest amount. An explicit zero stays, to override a default."""
    amounts: dict[str, int] = {}
    for quantities in lists:
        for name, quantity in quantities.items():
            amounts[name] = max(amounts.get(name, 0), thousandths(quantity))
    return amounts


def _amounts(amounts: dict[str, int]) -> Amounts:
    return tuple(sorted(item for item in amounts.items() if item[1] > 0))


def _host_ports(containers: Iterable[wire.Container]) -> tuple[HostPort, ...]:
    return tuple(
        HostPort(port.protocol or "TCP", port.host_port, bounded(port.host_ip) or ANY_ADDRESS)
        for container in containers
        for port in container.ports
        if port.host_port > 0
    )


def _with_tag(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"


def read_bandwidth(annotations: Mapping[str, str]) -> Amounts:
    """Returns a pod's bandwidth annotations in bytes a second, leaving out unreadable ones."""
    found = []
    for annotation, direction in _ANNOTATIONS.items():
        try:
            if (rate := thousandths(annotations[annotation]) // 8000) >= 0:
                found.append((direction, rate))
        except (KeyError, ValueError):
            continue
    return tuple(found)
