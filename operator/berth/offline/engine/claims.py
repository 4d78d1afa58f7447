"""Makes claims from templates, stores what the planner gives them, and clears them after use."""

from collections.abc import Collection, Iterable
from functools import partial

from berth.allocators.protocol import ClaimRelease, ClaimWrite, Patch
from berth.model.devices.claims import Allocated, Claim
from berth.model.devices.pod_claims import EXTENDED, PodClaim
from berth.model.kinds import CLAIM_TEMPLATES, CLAIMS, RESOURCE_CLAIMS, VOLUMES
from berth.model.pod import VOLUME_CLAIM, Pod
from berth.model.storage.wire import Reference
from berth.offline.engine.clock import Clock
from berth.offline.engine.store import Name, Store


class Claims:
    def __init__(self, store: Store, clock: Clock) -> None:
        self._store, self._clock = store, clock
        self._claims: dict[Name, Claim] = store.objects[RESOURCE_CLAIMS]
        store.pod_watchers.append(self._pod_changed)

    def write(self, assumed: Pod, writes: Iterable[Patch | ClaimWrite]) -> None:
        """Stores an assumed pod's devices and volumes, as its prebind and the controllers would."""
        for write in writes:
            if isinstance(write, ClaimWrite):
                self._reserve(assumed.uid, write)
        for each in assumed.allocations:
            name = assumed.namespace, each.claim
            if each.kind == VOLUME_CLAIM and each.choice:
                self._store.patch(VOLUMES, ("", each.choice), claim_ref=_reference(name))
                self._store.patch(CLAIMS, name, volume_name=each.choice, is_bound=True)
            elif each.kind == VOLUME_CLAIM:
                self._store.patch(CLAIMS, name, selected_node=assumed.node_name)

    def clear(self, releases: Iterable[ClaimRelease]) -> None:
        """Takes devices back that are kept for pods that wait."""
        for key, waiting, is_extended in releases:
            if is_extended:
                self._store.put(RESOURCE_CLAIMS, key[:2], None)
            else:
                self._unreserve(key[:2], {pod.uid for pod in waiting}, must_clear=True)

    def _reserve(self, uid: str, write: ClaimWrite) -> None:
        name, chosen = write.key[:2], write.allocated
        if write.mappings is not None:
            self._store.put(RESOURCE_CLAIMS, name, Claim("", uid, write.spec, is_extended=True))
            own = *self._store.pods[uid].claims_in_spec, PodClaim(EXTENDED, name[1])
            self._store.patch_pod(uid, resource_claims=own)
        if claim := self._claims.get(name):
            self._store.patch(
                RESOURCE_CLAIMS,
                name,
                allocated=claim.allocated or Allocated(chosen.results, chosen.reach, True),
                reserved_for=tuple(dict.fromkeys([*claim.reserved_for, uid])),
                ends_with_its_pods=True,
            )

    def _unreserve(self, name: Name, uids: Collection[str], *, must_clear: bool = False) -> None:
        if claim := self._claims.get(name):
            staying = tuple(uid for uid in claim.reserved_for if uid not in uids)
            lasts = staying or not (must_clear or claim.ends_with_its_pods)
            allocated = claim.allocated if lasts else None
            self._store.patch(RESOURCE_CLAIMS, name, reserved_for=staying, allocated=allocated)

    def _pod_changed(self, uid: str, old: Pod | None, new: Pod | None) -> None:
        if old is None and new and new.resource_claims:
            self._clock.after(0, partial(self._make_from_templates, uid))
        elif old and old.resource_claims and (new is None or new.finished):
            self._clock.after(0, partial(self._release, old))

    def _make_from_templates(self, uid: str) -> None:
        if (pod := self._store.pods.get(uid)) is None:
            return
        named = []
        for each in pod.claims_in_spec:
            spec = self._store.objects[CLAIM_TEMPLATES].get((pod.namespace, each.template))
            named.append(each._replace(name=f"{uid}-{each.entry}") if spec else each)
            if spec:
                self._store.put(
                    RESOURCE_CLAIMS, (pod.namespace, named[-1].name), Claim("", uid, spec)
                )
        self._store.patch_pod(uid, resource_claims=tuple(named))

    def _release(self, pod: Pod) -> None:
        for each in pod.resource_claims:
            self._unreserve(name := (pod.namespace, each.name), {pod.uid})
            if each.is_generated:
                self._store.put(RESOURCE_CLAIMS, name, None)


def _reference(claim: Name) -> Reference:
    return Reference(namespace=claim[0], name=claim[1])
