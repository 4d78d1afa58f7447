"""Does what kube-controller-manager would do with ResourceClaims: makes them, and clears them."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from typing import Any

from msgspec import structs

from berth.allocators.devices.completion import devices_in
from berth.allocators.protocol import ClaimRelease
from berth.model import kinds
from berth.model.devices.claims import Claim, ClaimKey, ClaimSpec
from berth.model.devices.pod_claims import PodClaim
from berth.model.kinds import Key, Kind
from berth.model.pod import Pod
from berth.offline.admission.refusal import Denial
from berth.offline.controllers.pods import LoadedPods
from berth.offline.input.inventory import Entry, Inventory
from berth.offline.input.normalize import read_as


class ClaimController:
    def __init__(
        self, inventory: Inventory, pods: LoadedPods, observe: Callable[[Kind, Key, Any], None]
    ) -> None:
        self._inventory, self._pods, self._observe = inventory, pods, observe
        self._templates: dict[ClaimKey, ClaimSpec] = {}
        self.claims: dict[ClaimKey, Claim] = {}
        self.freed_by_change: Counter[tuple[str, str]] = Counter()
        """By node and `class_resource`, the devices of the pods that their workload replaces."""
        self._reserved: dict[str, list[ClaimKey]] = {}
        """The claims that are reserved for each UID."""
        self._owned: dict[str, list[ClaimKey]] = {}
        """The claims that go with each UID, and so give their quota back."""
        self._refused: set[ClaimKey] = set()
        """The templates whose claims a quota has refused."""

    def load(self) -> None:
        """Observes the claims that were read, once the workloads have removed their pods."""
        inventory, new = self._inventory, []
        for key, entry in inventory.of(kinds.CLAIM_TEMPLATES):
            with inventory.reading(entry):
                self._templates[key] = self._template(entry)
        for key, entry in inventory.of(kinds.RESOURCE_CLAIMS):
            with inventory.reading(entry):
                claim = self._claim(entry)
                if entry.is_stored or entry.below:
                    self._add(key, claim)
                else:
                    new.append((key, entry, claim))
        if self.claims:
            self._release_the_gone()
        for key, entry, claim in new:
            if refusal := self._pods.ledger.admit_devices(key[0], claim.spec):
                refusal.report(inventory, entry, "it")
            else:
                self._add(key, claim)

    def with_claims(self, pod: Pod) -> Pod:
        """Returns a new pod once a claim has been made from each of its templates."""
        if not pod.resource_claims:
            return pod
        return structs.replace(
            pod, resource_claims=tuple(self._made(pod, each) for each in pod.claims_in_spec)
        )

    def release(self, uid: str) -> None:
        """Takes a pod that has finished or is gone."""
        for key in self._reserved.pop(uid, ()):
            self._unreserve(key, {uid}, must_clear=False)
        for key in self._owned.pop(uid, ()):
            if claim := self.claims.get(key):
                self._pods.ledger.release_devices(key[0], claim.spec)

    def clear(self, releases: Iterable[ClaimRelease]) -> None:
        """Does what the operator does with devices that are kept for pods that wait."""
        for key, waiting, is_extended in releases:
            if is_extended:
                self.claims.pop(key[:2], None)
                self._observe(kinds.RESOURCE_CLAIMS, key, None)
            else:
                self._unreserve(key[:2], {pod.uid for pod in waiting}, must_clear=True)

    def _template(self, entry: Entry) -> ClaimSpec:
        spec: ClaimSpec = read_as(kinds.CLAIM_TEMPLATES, entry.body)
        if entry.below and read_as(kinds.CLAIM_TEMPLATES, entry.below) != spec:
            self._inventory.warn(
                f"{entry.document}: the API server would refuse it: its spec cannot change, so it"
                " is planned as if it were deleted first, and running pods keep their claims"
            )
        return spec

    def _claim(self, entry: Entry) -> Claim:
        claim: Claim = read_as(kinds.RESOURCE_CLAIMS, entry.body)
        if entry.below is None:
            # One that is written with an allocation tells what a scheduler has done.
            return claim if entry.is_stored else structs.replace(claim, ends_with_its_pods=True)
        stored: Claim = read_as(kinds.RESOURCE_CLAIMS, entry.below)
        if stored.spec != claim.spec:
            self._inventory.warn(
                f"{entry.document}: the API server would refuse it: its spec cannot change, so the"
                " stored one counts"
            )
        return stored

    def _release_the_gone(self) -> None:
        for name, pod in self._inventory.stored_pods.items():
            if pod.resource_claims and (pod.finished or self._pods.by_name.get(name) is not pod):
                before = {key: self.claims[key] for key in self._reserved.get(pod.uid, ())}
                self.release(pod.uid)
                for key, claim in before.items() if not pod.finished else ():
                    if claim.allocated and not self.claims[key].allocated:
                        freed = devices_in(claim.spec, claim.allocated).items()
                        self.freed_by_change.update({(pod.node_name, k): n for k, n in freed})

    def _made(self, pod: Pod, named: PodClaim) -> PodClaim:
        old = self.claims.get((pod.namespace, named.name))
        if not named.template or (old and (old.owner_uid == pod.uid or pod.node_name)):
            return named
        # A snapshot by someone who may not list templates still has the predecessor's claim.
        spec = self._templates.get((pod.namespace, named.template), old.spec if old else None)
        if spec is None:
            return named._replace(name="")
        if refusal := self._pods.ledger.admit_devices(pod.namespace, spec):
            self._report(pod, named.template, refusal)
            return named._replace(name="")
        name = f"{pod.name}-{named.entry}"
        while (pod.namespace, name) in self.claims:
            name += "-next"
        self._add((pod.namespace, name), Claim("", pod.uid, spec))
        return named._replace(name=name)

    def _report(self, pod: Pod, template: str, refusal: Denial) -> None:
        words = f"A claim from the template {pod.namespace}/{template} would be refused"
        if refusal.is_by_change or pod.uid in self._pods.applied:
            self._inventory.warn(f"{words}: {refusal.cause}")
        elif (pod.namespace, template) not in self._refused:
            self._inventory.note(f"{words}: {refusal.cause}")
        self._refused.add((pod.namespace, template))

    def _unreserve(self, key: ClaimKey, uids: Collection[str], *, must_clear: bool) -> None:
        if claim := self.claims.get(key):
            staying = tuple(uid for uid in claim.reserved_for if uid not in uids)
            lasts = staying or not (must_clear or claim.ends_with_its_pods)
            allocated = claim.allocated if lasts else None
            self._set(key, structs.replace(claim, reserved_for=staying, allocated=allocated))

    def _add(self, key: ClaimKey, claim: Claim) -> None:
        self._set(key, claim)
        for uid in claim.reserved_for:
            self._reserved.setdefault(uid, []).append(key)
        if claim.owner_uid:
            self._owned.setdefault(claim.owner_uid, []).append(key)

    def _set(self, key: ClaimKey, claim: Claim) -> None:
        self.claims[key] = claim
        self._observe(kinds.RESOURCE_CLAIMS, Key(*key, claim.uid), claim)
