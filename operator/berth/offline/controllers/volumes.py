"""Does what the API server and the volume controllers would do with new storage objects."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import structs

from berth.model.kinds import CLAIMS, STORAGE_CLASSES, VOLUMES, Key, Kind
from berth.model.storage import wire
from berth.model.storage.objects import Claim, ClaimKey, Disk, StorageClass, Volume
from berth.offline.controllers.pods import LoadedPods
from berth.offline.input.document import Json
from berth.offline.input.inventory import Entry, Inventory, Name
from berth.offline.input.normalize import read_as

_IS_DEFAULT = "storageclass.kubernetes.io/is-default-class"


def volumes_and_claims(
    inventory: Inventory, pods: LoadedPods, made: Iterable[Json]
) -> Iterator[tuple[Kind, Key, Volume | Claim]]:
    """Yields volumes and claims as they would be stored. `made` are the claims of StatefulSets."""
    volumes = {name: _stored(VOLUMES, entry) for (_, name), entry in _checked(inventory, VOLUMES)}
    claims: dict[ClaimKey, Claim] = {}
    new_claims = []
    for key, entry in _checked(inventory, CLAIMS):
        if entry.is_stored or entry.below:
            claims[key] = _stored(CLAIMS, entry)
        else:
            new_claims.append(entry)
    classes = {name: found for (_, name), found in inventory.values(STORAGE_CLASSES)}
    default = default_class(inventory)
    binder = _VolumeBinder(volumes)
    for body in [
        *_admitted(inventory, pods, new_claims),
        *made,
        *_admitted_for_pods(inventory, pods),
    ]:
        claim = read_as(CLAIMS, with_class(body, default))
        if claim.key not in claims:
            claims[claim.key] = binder.bound_if_immediate(claim, classes.get(claim.class_name))
    yield from ((VOLUMES, Key("", name), volume) for name, volume in volumes.items())
    yield from ((CLAIMS, Key(*key), claim) for key, claim in claims.items())


def _checked(inventory: Inventory, kind: Kind) -> Iterator[tuple[Name, Entry]]:
    """Yields the kind's entries, and names the document of one that cannot be read."""
    return ((name, inventory.entries[kind][name]) for name, _ in inventory.parsed(kind, kind.shape))


def _stored(kind: Kind, entry: Entry) -> Any:
    """Reads an object as stored: one applied again stays bound, and a new volume is Available."""
    is_new_volume = kind is VOLUMES and "status" not in entry.body
    status = {"status": {"phase": "Available"}} if is_new_volume else {}
    return read_as(kind, entry.below or entry.body | status)


def with_class(claim: Json, default: str) -> Json:
    return claim | {"spec": {"storageClassName": default} | claim.get("spec", {})}


def _admitted(inventory: Inventory, pods: LoadedPods, new_claims: list[Entry]) -> Iterator[Json]:
    default = default_class(inventory)
    for entry in new_claims:
        if refusal := pods.ledger.admit_claim(with_class(entry.body, default)):
            refusal.report(inventory, entry, "it")
        else:
            yield entry.body


def _admitted_for_pods(inventory: Inventory, pods: LoadedPods) -> Iterator[Json]:
    """Yields the claims of ephemeral volumes. A pod whose claim is refused waits for it."""
    default = default_class(inventory)
    for body in _ephemeral_claims(pods):
        if refusal := pods.ledger.admit_claim(with_class(body, default)):
            name = "{namespace}/{name}".format_map(body["metadata"])
            inventory.note(f"The claim {name} would be refused: {refusal.cause}")
        else:
            yield body


def default_class(inventory: Inventory) -> str:
    for (_, name), entry in inventory.of(STORAGE_CLASSES):
        if entry.body["metadata"].get("annotations", {}).get(_IS_DEFAULT) == "true":
            return name
    return ""


def _ephemeral_claims(pods: LoadedPods) -> Iterable[Json]:
    for pod in pods if pods.templates else ():
        for volume in pods.templates.get(pod.uid, {}).get("volumes", ()):
            if template := volume.get("ephemeral", {}).get("volumeClaimTemplate"):
                meta = {"name": f"{pod.name}-{volume.get('name')}", "namespace": pod.namespace}
                owners = [{"uid": pod.uid, "controller": True}]
                yield {
                    "metadata": meta | {"ownerReferences": owners},
                    "spec": template.get("spec", {}),
                }


class _VolumeBinder:
    """Binds claims that do not wait for a pod, and records that in the volumes it was given."""

    def __init__(self, volumes: dict[str, Volume]) -> None:
        self._volumes = volumes
        self._promised: dict[ClaimKey, list[str]] = {}
        self._free: dict[str, list[Volume]] = {}
        """By class, the volumes that no claim has, the smallest first."""
        for each in sorted(volumes.values(), key=lambda each: (each.size, each.name)):
            if ref := each.claim_ref:
                self._promised.setdefault((ref.namespace, ref.name), []).append(each.name)
            elif each.is_available:
                self._free.setdefault(each.class_name, []).append(each)

    def bound_if_immediate(self, claim: Claim, found: StorageClass | None) -> Claim:
        if claim.volume_name:
            volume = self._volumes.get(claim.volume_name)
        elif found and found.waits_for_pod:
            return claim
        else:
            volume = self._promised_to(claim) or self._take_free(claim) or _made(claim, found)
        if volume is None:
            return claim
        self._volumes[volume.name] = structs.replace(volume, claim_ref=wire.Reference(*claim.key))
        return structs.replace(claim, volume_name=volume.name, is_bound=True)

    def _promised_to(self, claim: Claim) -> Volume | None:
        promised = (self._volumes[name] for name in self._promised.get(claim.key, ()))
        return next((v for v in promised if v.could_serve(claim) and v.is_promised_to(claim)), None)

    def _take_free(self, claim: Claim) -> Volume | None:
        free = self._free.get(claim.class_name, [])
        for at in range(bisect_left(free, claim.size, key=lambda each: each.size), len(free)):
            volume = self._volumes[free[at].name]  # A claim may have taken it by name since.
            if volume.could_serve(claim) and volume.is_open_to(claim):
                return free.pop(at)
        return None


def _made(claim: Claim, found: StorageClass | None) -> Volume | None:
    """Returns the volume that the class would provision, if it has a provisioner."""
    if not found or not found.provisioner:
        return None
    name = "provisioned for " + "/".join(claim.key)
    like = claim.class_name, claim.size, claim.modes, claim.form
    return Volume(name, "", {}, *like, found.affinity, None, True, False, Disk(found.driver, name))
