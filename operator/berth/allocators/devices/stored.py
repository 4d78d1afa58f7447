"""The allocations as the API server has them, whoever wrote them. No trial or hold counts here."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from berth.allocators.devices.table import DeviceTable
from berth.allocators.devices.use import DeviceUse
from berth.model.devices.claims import Claim, ClaimKey, Result
from berth.model.devices.slices import DeviceId, PoolId
from berth.model.pod import Pod


class StoredAllocations:
    """Finds the devices that are given out twice, and the pools that other schedulers use."""

    def __init__(self, table: DeviceTable) -> None:
        self._table = table
        self._use = DeviceUse()
        self._claims: dict[ClaimKey, Claim] = {}
        self._unchecked: set[DeviceId] = set()
        """The devices that were overused at the last look, or have been given out since."""
        self.own_names: Collection[str] = ()
        self._pods_of_others: dict[str, Collection[ClaimKey]] = {}
        self._claims_of_others: dict[ClaimKey, set[PoolId]] = {}
        self.pools_of_others: Counter[PoolId] = Counter()
        """Those with a device that is reserved for a pod of another scheduler."""
        self.about_to_allocate: set[str] = set()
        """The pods with claims that another scheduler has yet to bind, or to give up on."""

    def claim_changed(self, key: ClaimKey, claim: Claim | None) -> None:
        old, new = _results(self._claims.pop(key, None)), _results(claim)
        if claim and new:
            self._claims[key] = claim
        if old != new:
            self._use.add(old, -1)
            self._use.add(new, +1)
            self._unchecked -= {each.device for each in old if each.device not in self._use}
            self._unchecked.update(each.device for each in new)
        self._review(key)

    def pod_changed(self, uid: str, pod: Pod | None, claims: Collection[ClaimKey]) -> None:
        before = self._pods_of_others.pop(uid, ())
        self.about_to_allocate.discard(uid)
        if claims and pod and pod.scheduler_name not in self.own_names:
            self._pods_of_others[uid] = claims
            if not (pod.node_name or pod.scheduled_condition or pod.terminating):
                self.about_to_allocate.add(uid)
        if before != (after := self._pods_of_others.get(uid, ())):
            for key in {*before, *after}:
                self._review(key)

    def overused_among(self, device_ids: Iterable[DeviceId]) -> Iterator[DeviceId]:
        return self._table.overused(device_ids, self._use)

    def overused(self) -> list[DeviceId]:
        self._table.sync()
        self._unchecked = set(self.overused_among(self._unchecked))
        return sorted(self._unchecked)

    def _review(self, key: ClaimKey) -> None:
        for pool in self._claims_of_others.pop(key, ()):
            if left := self.pools_of_others.pop(pool) - 1:
                self.pools_of_others[pool] = left
        claim = self._claims.get(key)
        if claim and any(uid in self._pods_of_others for uid in claim.reserved_for):
            pools = self._claims_of_others[key] = {each.device[:2] for each in _results(claim)}
            self.pools_of_others.update(pools)


def _results(claim: Claim | None) -> list[Result]:
    results = claim.allocated.results if claim and claim.allocated else ()
    return [each for each in results if not each.is_admin]
