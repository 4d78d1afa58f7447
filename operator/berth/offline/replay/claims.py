"""Finds a pod's volumes and ResourceClaims in the history."""

import math
from typing import Any

from msgspec import structs

from berth.model import kinds, wire
from berth.model.devices.claims import Claim
from berth.model.kinds import Kind
from berth.offline.input.document import Document
from berth.offline.input.inventory import Name
from berth.offline.replay.assumptions import Assumption, Assumptions
from berth.offline.replay.belongings import Belongings, Ref
from berth.offline.replay.tasks import Task


class Claims:
    def __init__(self, belongings: Belongings, assumptions: Assumptions) -> None:
        self._belongings, self._assumptions = belongings, assumptions

    def add(self, task: Task, spec: wire.PodSpec, refs: list[Ref]) -> wire.PodSpec:
        """Returns the spec without the claims that cannot be played."""
        volumes = [each for each in spec.volumes if self._add_volume(task, each, refs)]
        claims = [each for each in spec.resource_claims if self._add_claim(task, each, refs)]
        if len(volumes) < len(spec.volumes):
            self._assumptions.add(Assumption.NO_VOLUME, str(task))
        if len(claims) < len(spec.resource_claims):
            self._assumptions.add(Assumption.NO_CLAIM, str(task))
        return structs.replace(spec, volumes=volumes, resource_claims=claims)

    def _add_volume(self, task: Task, volume: wire.Volume, refs: list[Ref]) -> bool:
        """A claim keeps the volume that it got in the history, wherever that is."""
        if volume.persistent_volume_claim is None:
            return volume.ephemeral is None
        name: Name = task.life.namespace, volume.persistent_volume_claim.claim_name
        time, find = min(task.life.started, task.life.ended), self._belongings.find
        claim = find(kinds.CLAIMS, name, time)
        bound_to = "", claim.body.get("spec", {}).get("volumeName", "") if claim else ""
        if not (claim and (found := find(kinds.VOLUMES, bound_to, time))):
            return False
        self._belongings.use((kinds.VOLUMES, bound_to), refs, _undeleted(kinds.VOLUMES, found))
        self._belongings.use((kinds.CLAIMS, name), refs, _undeleted(kinds.CLAIMS, claim))
        return True

    def _add_claim(self, task: Task, entry: wire.PodResourceClaim, refs: list[Ref]) -> bool:
        space, template = task.life.namespace, entry.resource_claim_template_name
        kind = kinds.CLAIM_TEMPLATES if template else kinds.RESOURCE_CLAIMS
        ref = kind, (space, template or entry.resource_claim_name)
        value = None
        if ref not in self._belongings:
            if found := self._belongings.find(*ref, task.life.arrived):
                value = _undeleted(kind, found._replace(body=found.body | {"status": {}}))
            elif template and (made := self._made_for(task, entry.name)):
                value = made.spec
            else:
                return False
        self._belongings.use(ref, refs, value)
        return True

    def _made_for(self, task: Task, entry: str) -> Claim | None:
        """Returns the claim that the pod had from a template, for a history without templates."""
        statuses = task.document.body.get("status", {}).get("resourceClaimStatuses", ())
        for each in (each for each in statuses if each.get("name") == entry):
            name = task.life.namespace, each.get("resourceClaimName", "")
            if found := self._belongings.find(kinds.RESOURCE_CLAIMS, name, math.inf):
                claim: Claim = kinds.RESOURCE_CLAIMS.parse(found.body)
                return claim
        return None


def _undeleted(kind: Kind, found: Document) -> Any:
    meta = found.body["metadata"] | {"deletionTimestamp": None}
    return kind.parse(found.body | {"metadata": meta})
