"""The defaults and the bounds of LimitRanges."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from berth.model import kinds, wire
from berth.offline.admission.refusal import Denial
from berth.offline.admission.resources import PodResources, parsed, shown
from berth.offline.input.document import Json
from berth.offline.input.inventory import Inventory


class _Limit(wire.Wire, frozen=True):
    type: str = ""
    default: wire.Quantities = {}
    default_request: wire.Quantities = {}
    max: wire.Quantities = {}
    min: wire.Quantities = {}
    max_limit_request_ratio: wire.Quantities = {}


class _Limits(wire.Wire, frozen=True):
    limits: list[_Limit] = []


class _LimitRange(wire.Wire, frozen=True):
    spec: _Limits = msgspec.field(default_factory=_Limits)


class _Rule(NamedTuple):
    limit: _Limit
    source: str
    is_change: bool


class LimitRanges:
    def __init__(self, inventory: Inventory) -> None:
        self._rules: dict[tuple[str, str], list[_Rule]] = {}
        """By namespace, and by the type of object that they are about."""
        for (space, name), found in inventory.parsed(kinds.LIMIT_RANGES, _LimitRange):
            is_change = inventory.entries[kinds.LIMIT_RANGES][space, name].is_change
            for each in found.spec.limits:
                rule = _Rule(each, f"LimitRange {space}/{name}", is_change)
                self._rules.setdefault((space, each.type), []).append(rule)

    def fill(self, resources: Json, namespace: str) -> None:
        """Gives a container the requests and limits that it leaves open."""
        limits = resources.get("limits", {})
        requests = limits | resources.get("requests", {})
        for each, *_ in self._rules.get((namespace, "Container"), ()):
            limits = each.max | each.default | limits
            requests = each.min | each.max | each.default | each.default_request | requests
        resources |= {"limits": limits, "requests": requests}

    def defaulting(self, namespace: str, resource: str, amount: int) -> Denial | None:
        """Returns the LimitRange whose default limit this is, if there is one."""
        for each, source, is_change in self._rules.get((namespace, "Container"), ()):
            if parsed(each.max | each.default).get(resource) == amount:
                return Denial(source, is_change)
        return None

    def refusal_of_pod(self, pod: PodResources, namespace: str) -> Denial | None:
        for container in pod.all_containers if (namespace, "Container") in self._rules else ():
            amounts = container.resources.on("requests"), container.resources.on("limits")
            if refusal := self._first(
                namespace, "Container", f"container {container.name}", *amounts
            ):
                return refusal
        if (namespace, "Pod") not in self._rules:
            return None
        return self._first(namespace, "Pod", "the pod", pod.total("requests"), pod.total("limits"))

    def refusal_of_claim(self, requests: dict[str, int], namespace: str) -> Denial | None:
        return self._first(namespace, "PersistentVolumeClaim", "the claim", requests, requests)

    def _first(
        self, space: str, type_: str, who: str, requests: dict[str, int], limits: dict[str, int]
    ) -> Denial | None:
        for limit, source, is_change in self._rules.get((space, type_), ()):
            for bound, found in _violations(limit, requests, limits):
                return Denial(f"{source} {bound} per {type_}, and {who} has {found}", is_change)
        return None


def _violations(
    limit: _Limit, requests: dict[str, int], limits: dict[str, int]
) -> Iterator[tuple[str, str]]:
    """Yields each bound that is broken, and the amount that breaks it."""
    for name, least in parsed(limit.min).items():
        bound = f"requires at least {shown(name, least)} {name}"
        if name not in requests:
            yield bound, "no request"
        elif (smallest := min(requests[name], limits.get(name, least))) < least:
            yield bound, shown(name, smallest)
    for name, most in parsed(limit.max).items():
        bound = f"allows at most {shown(name, most)} {name}"
        if name not in limits:
            yield bound, "no limit"
        elif (largest := max(limits[name], requests.get(name, 0))) > most:
            yield bound, shown(name, largest)
    for name, ratio in parsed(limit.max_limit_request_ratio).items():
        bound = f"allows a limit of {ratio / 1000:g} times the request of {name}"
        if not requests.get(name) or not limits.get(name):
            yield bound, "no request or no limit"
        elif limits[name] * 1000 > ratio * requests[name]:
            yield bound, f"{limits[name] / requests[name]:.3g} times"
