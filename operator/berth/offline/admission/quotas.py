"""Keeps the books of ResourceQuotas, as their admission plugin does."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from berth.model import kinds, wire
from berth.model.devices import claims
from berth.model.devices.slices import class_resource
from berth.model.kinds import Kind
from berth.model.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, is_extended
from berth.model.selectors import Requirement
from berth.model.storage.wire import ClaimSpec
from berth.offline.admission.refusal import Denial
from berth.offline.admission.resources import SIDES, PodResources, parsed, shown
from berth.offline.input.inventory import Inventory
from berth.offline.input.normalize import converted

_ONE = 1000
_POD_COUNT = "count/pods"
_COMPUTE = (CPU, MEMORY, EPHEMERAL_STORAGE)
# Where a quota has one of these, every container must state it.
_MUST_BE_STATED = {f"{side}.{name}": (side, name) for side in SIDES for name in (CPU, MEMORY)}
_MUST_BE_STATED |= {name: ("requests", name) for name in (CPU, MEMORY)}


class _Scope(wire.Wire, frozen=True):
    scope_name: str = ""
    operator: str = "Exists"
    values: Sequence[str] = ()


class _ScopeSelector(wire.Wire, frozen=True):
    match_expressions: Sequence[_Scope] = ()


class _Spec(wire.Wire, frozen=True):
    hard: wire.Quantities = {}
    scopes: Sequence[str] = ()
    scope_selector: _ScopeSelector = _ScopeSelector()


class _Status(wire.Wire, frozen=True):
    used: wire.Quantities = {}


class _ResourceQuota(wire.Wire, frozen=True):
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


class Charge(NamedTuple):
    """What one object counts for, by the names that quotas use, in thousandths."""

    amounts: dict[str, int]
    scopes: dict[str, str]
    """The scopes that it is in. Those that select by a name have that name as their value."""
    unstated: frozenset[str] = frozenset()


class _Quota(NamedTuple):
    name: str
    is_change: bool
    hard: dict[str, int]
    scopes: list[Requirement]
    used: Counter[str]
    reported: dict[str, int]

    def covers(self, charge: Charge) -> bool:
        return all(each.accepts(charge.scopes.get(each.key)) for each in self.scopes)

    def why_not(self, charge: Charge) -> str:
        if unstated := sorted(charge.unstated & self.hard.keys()):
            return f"{self.name} needs every container to state {' and '.join(unstated)}"
        for name, amount in sorted(charge.amounts.items()):
            if amount and name in self.hard and self.used[name] + amount > self.hard[name]:
                hard, used, more = (
                    shown(name, n) for n in (self.hard[name], self.used[name], amount)
                )
                return f"{self.name} allows {hard} {name}, {used} is used, and it takes {more} more"
        return ""


class Quotas:
    """First `count` what exists and `settle`; then `admit` what is new."""

    def __init__(self, inventory: Inventory) -> None:
        self._by_namespace: dict[str, list[_Quota]] = {}
        for key, entry in inventory.of(kinds.RESOURCE_QUOTAS):
            with inventory.reading(entry):
                status = (entry.below or entry.body).get("status", {})
                found = converted(entry.body | {"status": status}, _ResourceQuota)
                quota = _read("/".join(key), found, is_change=entry.is_change)
                self._by_namespace.setdefault(key[0], []).append(quota)

    def __bool__(self) -> bool:
        return bool(self._by_namespace)

    def __contains__(self, namespace: str) -> bool:
        return namespace in self._by_namespace

    def count(self, namespace: str, charge: Charge, times: int = 1) -> None:
        for quota in self._by_namespace.get(namespace, ()):
            if quota.covers(charge):
                for name in charge.amounts.keys() & quota.hard.keys():
                    quota.used[name] += times * charge.amounts[name]

    def settle(self) -> None:
        """Takes the use in a quota's status where it is higher: the input may lack some pods."""
        for quotas in self._by_namespace.values():
            for quota in quotas:
                for name, amount in quota.reported.items():
                    quota.used[name] = max(quota.used[name], amount)

    def refusal(self, namespace: str, charge: Charge) -> Denial | None:
        for quota in self._by_namespace.get(namespace, ()):
            if quota.covers(charge) and (cause := quota.why_not(charge)):
                return Denial(cause, quota.is_change)
        return None

    def admit(self, namespace: str, charge: Charge) -> Denial | None:
        """Counts the object, unless it is refused."""
        if not (refusal := self.refusal(namespace, charge)):
            self.count(namespace, charge)
        return refusal


def _read(name: str, found: _ResourceQuota, *, is_change: bool) -> _Quota:
    spec = found.spec
    scopes = [*map(_Scope, spec.scopes), *spec.scope_selector.match_expressions]
    required = [
        Requirement(each.scope_name, each.operator, frozenset(each.values)) for each in scopes
    ]
    hard, reported = parsed(spec.hard), parsed(found.status.used)
    return _Quota(f"ResourceQuota {name}", is_change, hard, required, Counter(), reported)


def charge_of_pod(pod: PodResources) -> Charge:
    requests, limits = pod.total("requests"), pod.total("limits")
    for name, amount in parsed(pod.overhead).items():
        requests[name] = requests.get(name, 0) + amount
        if limits.get(name):
            limits[name] += amount
    amounts = {"pods": _ONE, _POD_COUNT: _ONE}
    amounts |= {f"requests.{name}": amount for name, amount in requests.items()}
    amounts |= {name: amount for name, amount in requests.items() if not is_extended(name)}
    amounts |= {f"limits.{name}": limits[name] for name in _COMPUTE if name in limits}
    has_own = pod.resources and (pod.resources.requests or pod.resources.limits)
    unstated = frozenset(
        key
        for key, (side, name) in _MUST_BE_STATED.items()
        if not has_own and any(name not in each.resources.on(side) for each in pod.all_containers)
    )
    return Charge(amounts, _scopes_of(pod), unstated)


def _scopes_of(pod: PodResources) -> dict[str, str]:
    scopes = {
        "NotTerminating" if pod.active_deadline_seconds is None else "Terminating": "",
        "BestEffort" if pod.qos_class == "BestEffort" else "NotBestEffort": "",
    }
    if pod.priority_class_name:
        scopes["PriorityClass"] = pod.priority_class_name
    if any(each.namespaces or each.namespace_selector for each in pod.affinity_terms()):
        scopes["CrossNamespacePodAffinity"] = ""
    return scopes


def once_finished(charge: Charge) -> Charge:
    return Charge({_POD_COUNT: _ONE}, charge.scopes)


def charge_of_claim(claim: ClaimSpec) -> Charge:
    size = parsed(claim.resources.requests).get("storage", 0)
    amounts = {"persistentvolumeclaims": _ONE, "requests.storage": size}
    of_class = {
        f"{claim.storage_class_name}.storageclass.storage.k8s.io/{k}": v for k, v in amounts.items()
    }
    attributes = claim.volume_attributes_class_name
    scopes = {"VolumeAttributesClass": attributes} if attributes else {}
    return Charge(amounts | of_class | charge_of_object(kinds.CLAIMS).amounts, scopes)


def charge_of_devices(claim: claims.ClaimSpec) -> Charge:
    """A request counts for the most that it may get of each class."""
    amounts = Counter(charge_of_object(kinds.RESOURCE_CLAIMS).amounts)
    for alternatives in claim.requests:
        most: Counter[str] = Counter()
        for ask in alternatives:
            most |= Counter({class_resource(ask.class_name): ask.count or claims.MAX_RESULTS})
        amounts.update({name: count * _ONE for name, count in most.items()})
    return Charge(amounts, {})


def charge_of_object(kind: Kind) -> Charge:
    names = [f"count/{kind}", *([kind.plural] if not kind.group else [])]
    return Charge(dict.fromkeys(names, _ONE), {})
