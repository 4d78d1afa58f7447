"""Charges pods, claims and workloads to their namespace's quotas as they come and go."""

from collections import Counter
from collections.abc import Hashable
from contextlib import suppress

from berth.model import kinds
from berth.model.devices.claims import ClaimSpec
from berth.model.kinds import Kind
from berth.model.pod import Pod
from berth.model.storage.wire import Claim
from berth.offline.admission.limit_ranges import LimitRanges
from berth.offline.admission.quotas import (
    Charge,
    Quotas,
    charge_of_claim,
    charge_of_devices,
    charge_of_object,
    charge_of_pod,
    once_finished,
)
from berth.offline.admission.refusal import Denial
from berth.offline.admission.resources import PodResources, parsed, resources_key
from berth.offline.input.document import Json
from berth.offline.input.inventory import Inventory
from berth.offline.input.normalize import converted, read_as

_NOTHING = Charge({}, {})
_COUNTED = *kinds.WORKLOADS, kinds.CRON_JOBS, kinds.CLAIMS, kinds.RESOURCE_CLAIMS


class Ledger:
    """Starts with the stored claims and workloads. `open` adds the pods that exist."""

    def __init__(self, inventory: Inventory, limit_ranges: LimitRanges) -> None:
        self._quotas, self._limit_ranges = Quotas(inventory), limit_ranges
        self._resources = dict(inventory.pod_resources)
        self._charges: dict[Hashable, Charge] = {}
        for kind in _COUNTED if self._quotas else ():
            for (space, _), entry in inventory.of(kind):
                if space in self._quotas and (entry.is_stored or entry.below):
                    with inventory.reading(entry):
                        self._quotas.count(space, _charge_of(kind, entry.below or entry.body))

    def describe(self, pod: Pod, resources: PodResources) -> None:
        """Takes what is needed to charge a pod that was not read from an API server."""
        if pod.namespace in self._quotas:
            self._resources[resources_key(pod)] = resources
            self._charges.pop(resources_key(pod), None)

    def open(self, existing: list[Pod]) -> None:
        limited = [pod for pod in existing if pod.namespace in self._quotas] if self._quotas else []
        alike = Counter((resources_key(pod), pod.finished) for pod in limited)
        for pod in limited:
            if times := alike.pop((resources_key(pod), pod.finished), 0):
                self._quotas.count(pod.namespace, self._charge(pod), times)
        self._quotas.settle()
        for pod in limited:
            if pod.terminating:  # Controllers try again once it has gone.
                self._quotas.count(pod.namespace, self._charge(pod), -1)

    def release(self, pod: Pod) -> None:
        if pod.namespace in self._quotas and not pod.terminating:
            self._quotas.count(pod.namespace, self._charge(pod), -1)

    def refusal_of(self, pod: Pod) -> Denial | None:
        return self._quotas.refusal(pod.namespace, self._charge(pod))

    def admit_pod(self, pod: Pod) -> Denial | None:
        if pod.namespace not in self._quotas:
            return None
        return self._quotas.admit(pod.namespace, self._charge(pod))

    def admit_claim(self, body: Json) -> Denial | None:
        space, spec = body["metadata"]["namespace"], converted(body, Claim).spec
        refusal = self._limit_ranges.refusal_of_claim(parsed(spec.resources.requests), space)
        return refusal or self._quotas.admit(space, charge_of_claim(spec))

    def admit_devices(self, namespace: str, claim: ClaimSpec) -> Denial | None:
        if namespace not in self._quotas:
            return None
        return self._quotas.admit(namespace, charge_of_devices(claim))

    def release_devices(self, namespace: str, claim: ClaimSpec) -> None:
        if namespace in self._quotas:
            self._quotas.count(namespace, charge_of_devices(claim), -1)

    def admit_workload(self, kind: Kind, namespace: str) -> Denial | None:
        return self._quotas.admit(namespace, charge_of_object(kind))

    def _charge(self, pod: Pod) -> Charge:
        key = resources_key(pod)
        if key not in self._charges:
            self._charges[key] = _NOTHING
            with suppress(KeyError, ValueError):  # Only a stored pod's limits are unchecked.
                self._charges[key] = charge_of_pod(self._resources[key])
        return once_finished(self._charges[key]) if pod.finished else self._charges[key]


def _charge_of(kind: Kind, body: Json) -> Charge:
    if kind is kinds.CLAIMS:
        return charge_of_claim(converted(body, Claim).spec)
    if kind is kinds.RESOURCE_CLAIMS:
        return charge_of_devices(read_as(kind, body).spec)
    return charge_of_object(kind)
