"""Does what the API server and the volume controllers would do with new storage objects."""

from collections.abc import Iterable

from msgspec import structs

from berth.kube import resources
from berth.model import wire_storage
from berth.model.storage import Claim, Disk, Volume, read_claim
from berth.offline.input.document import Json
from berth.offline.inventory import Inventory
from berth.offline.pod_set import PodSet
from berth.offline.tidying import converted
from berth.planner.scheduler import Scheduler

_IS_DEFAULT = "storageclass.kubernetes.io/is-default-class"


def load_storage(
    scheduler: Scheduler, inventory: Inventory, pods: PodSet, made: Iterable[Json]
) -> None:
    """`made` are the claims of StatefulSets."""
    new_claims: list[Json] = []
    for resource in resources.STORAGE:
        shape, observe = scheduler.storage.by_kind()[resource.kind]
        for (space, name), found in inventory.parsed(resource, shape):
            entry = inventory.entries[resource][space, name]
            if entry.below and resource in (resources.CLAIMS, resources.VOLUMES):
                found = converted(entry.below, shape)  # applying it again does not unbind it
            elif resource is resources.CLAIMS and not entry.is_stored:
                new_claims.append(entry.body)
                continue
            elif resource is resources.VOLUMES and "status" not in entry.body:
                found = converted(entry.body | {"status": {"phase": "Available"}}, shape)
            observe(space, name, found)
    classes = inventory.of(resources.STORAGE_CLASSES)
    usual = [
        name
        for (_, name), e in classes
        if e.body["metadata"].get("annotations", {}).get(_IS_DEFAULT) == "true"
    ]
    for body in [*new_claims, *made, *_ephemeral_claims(pods)]:
        spec = {"storageClassName": usual[0] if usual else ""} | body.get("spec", {})
        claim = read_claim(converted(body | {"spec": spec}, wire_storage.Claim))
        if claim.key not in scheduler.cluster.storage.claims:
            scheduler.cluster.storage.set_claim(claim.key, _bound_if_immediate(claim, scheduler))


def _ephemeral_claims(pods: PodSet) -> Iterable[Json]:
    for pod in pods if pods.templates else ():
        for volume in pods.templates.get(pod.uid, {}).get("volumes", ()):
            if template := volume.get("ephemeral", {}).get("volumeClaimTemplate"):
                meta = {"name": f"{pod.name}-{volume.get('name')}", "namespace": pod.namespace}
                owners = [{"uid": pod.uid, "controller": True}]
                yield {
                    "metadata": meta | {"ownerReferences": owners},
                    "spec": template.get("spec", {}),
                }


def _bound_if_immediate(claim: Claim, scheduler: Scheduler) -> Claim:
    storage = scheduler.cluster.storage
    found = storage.classes.get(claim.class_name)
    if found and found.waits_for_pod and not claim.volume_name:
        return claim
    volume = storage.volumes.get(claim.volume_name)
    if not claim.volume_name:
        suited = [v for v in storage.volumes.values() if v.could_serve(claim)]
        suited = [each for each in suited if each.is_promised_to(claim) or each.is_open_to(claim)]
        volume = min(suited, key=lambda v: (v.claimant is None, v.size, v.name), default=None)
        if volume is None and found and found.provisioner:
            name = "provisioned for " + "/".join(claim.key)
            like = claim.class_name, claim.size, claim.modes, claim.form
            volume = Volume(
                name, "", {}, *like, found.reach, None, True, False, Disk(found.driver, name)
            )
    if volume is None:
        return claim
    storage.set_volume(
        volume.name, structs.replace(volume, claimant=wire_storage.Reference(*claim.key))
    )
    return structs.replace(claim, volume_name=volume.name, is_bound=True)
