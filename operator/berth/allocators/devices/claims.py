"""Each claim's allocation and pods, and from those, which devices are taken.

A device is taken while a stored allocation names it, one that the planner has chosen, or one that
the room check has let through. A stored one counts as released only in a trial that has removed
every pod that keeps it.

A namespace's editor can take a claim's finalizer off. The claim can then be deleted under its
running pods, or keep its devices when they are gone.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import structs

from berth.allocators.devices.stored import StoredAllocations
from berth.allocators.devices.table import DeviceTable
from berth.cluster.quota.ledger import Quotas
from berth.cluster.state import Presence
from berth.model.devices.claims import Allocated, Claim, ClaimKey, Result
from berth.model.devices.slices import PoolId
from berth.model.pod import Pod


class _Choice(NamedTuple):
    uid: str
    allocated: Allocated
    is_held: bool


@dataclass(slots=True)
class ClaimState:
    stored: Claim | None = None
    admitted: Claim | None = None
    """As another scheduler is about to store it, with its allocation."""
    users: Collection[str] = ()
    """The UIDs of the pods that name it and have not finished."""
    choices: dict[_Choice, int] = field(default_factory=dict)
    taking: Collection[tuple[Result, ...]] = ()
    is_released: bool = False
    is_deleted: bool = False
    """Whether it only stands for the devices that pods got from a claim that is gone."""

    @property
    def allocated(self) -> Allocated | None:
        """The allocation that one more pod would share."""
        if self.stored and self.stored.allocated and not self.is_released:
            return self.stored.allocated
        return next((each.allocated for each in self.choices if not each.is_held), None)

    @property
    def held(self) -> Allocated | None:
        """The allocation that a pod is to get once there is room, if any."""
        return next((each.allocated for each in self.choices if each.is_held), None)

    @property
    def consumers(self) -> set[str]:
        """The UIDs that it is reserved for, or is about to be."""
        stored = self.stored.reserved_for if self.stored and not self.is_released else ()
        return {*stored, *(each.uid for each in self.choices)}


_UNSEEN = ClaimState()


class Claims:
    """The state of each claim that exists, or that some pod names."""

    def __init__(self, table: DeviceTable, quotas: Quotas) -> None:
        self._table = table
        self._quotas = quotas
        self._states: dict[ClaimKey, ClaimState] = {}
        self.keys_of: dict[str, Collection[ClaimKey]] = {}
        """The claims that each pod names, by its UID."""
        self.placed: dict[str, str] = {}
        """The node of each placed pod that names a claim, by its UID."""
        self._lifted: set[str] = set()
        """The placed pods that a trial has removed, or put on another node."""
        self._draining: set[ClaimKey] = set()
        """The claims whose pods are all gone, and that have not been seen cleared yet."""
        self._unused: set[ClaimKey] = set()
        """The allocated claims that are reserved for nobody, and that no placed pod names."""
        self._anticipates = False
        self.allocations = StoredAllocations(table)
        self.held_in: Counter[PoolId] = Counter()
        """How many devices of each pool are held for pods that are not there yet."""

    def __getitem__(self, key: ClaimKey) -> ClaimState:
        return self._states.get(key, _UNSEEN)

    def set_claim(self, key: ClaimKey, claim: Claim | None) -> None:
        state = self._state(key)
        old, state.stored = state.stored, claim
        if claim is None or claim.allocated:
            state.admitted = None
        self.allocations.claim_changed(key, claim)
        if old and old.allocated and not (claim and claim.uid == old.uid):
            self._outlast(key, old)
        self._refresh(key)

    def set_admitted(self, key: ClaimKey, claim: Claim | None) -> None:
        self._state(key).admitted = claim
        self._refresh(key)

    def deleted_of(self, uid: str) -> list[ClaimKey]:
        """Returns the claims that were deleted while the pod was using their devices."""
        return [key for key in self.keys_of.get(uid, ()) if self[key].is_deleted]

    def hoarded(self) -> Iterator[tuple[ClaimKey, Claim]]:
        """Yields the claims that keep devices for no pod, and so at no cost to their Queue."""
        for key in sorted(self._unused):
            if (stored := self[key].stored) and self._quotas.of(key[0]):
                yield key, stored

    def set_user(self, uid: str, keys: Collection[ClaimKey]) -> None:
        keys = list(dict.fromkeys([*keys, *self.deleted_of(uid)])) if keys else ()
        before = self.keys_of.pop(uid, ())
        if keys:
            self.keys_of[uid] = keys
        for key in set(before).symmetric_difference(keys):
            state = self._state(key)
            users = state.users if isinstance(state.users, set) else set()
            users ^= {uid}
            state.users = users
            self._refresh(key)

    def count(self, pod: Pod, sign: int, presence: Presence) -> None:
        uid, changed = pod.uid, list[ClaimKey]()
        if presence is Presence.REAL and (uid in self.keys_of or uid in self.placed):
            self.placed.pop(uid, None)
            if sign > 0:
                self.placed[uid] = pod.node_name
            changed += self.keys_of.get(uid, ())
        elif presence is Presence.TRIAL and self.placed.get(uid) == pod.node_name:
            (self._lifted.discard if sign > 0 else self._lifted.add)(uid)
            changed += self.keys_of.get(uid, ())
        for name, allocated in chosen_devices(pod):
            changed.append(key := (pod.namespace, name))
            choice = _Choice(uid, allocated, presence is Presence.HELD)
            choices = self._state(key).choices
            if count := choices.pop(choice, 0) + sign:
                choices[choice] = count
            for result in allocated.results if choice.is_held else ():
                self.held_in[result.device[:2]] += sign
                if not self.held_in[result.device[:2]]:
                    del self.held_in[result.device[:2]]
        for key in dict.fromkeys(changed):
            self._refresh(key)

    def anticipate(self, *, begins: bool) -> None:
        self._anticipates = begins
        for key in list(self._draining):
            self._refresh(key)

    def keepers(self, state: ClaimState) -> list[str]:
        """Returns the pods that exist, and for whose sake a stored allocation lasts."""
        reserved = set(state.stored.reserved_for if state.stored else ())
        return [uid for uid in state.users if uid in reserved or uid in self.placed]

    def _outlast(self, key: ClaimKey, deleted: Claim) -> None:
        """Keeps its devices taken, under a name that no claim can have, while its pods run."""
        state, kept = self[key], (key[0], f"{key[1]}/{deleted.uid}")
        assumed = {each.uid for each in state.choices}
        for uid in deleted.reserved_for:
            if uid in state.users and uid in self.placed and uid not in assumed:
                self._state(kept).stored = structs.replace(deleted, ends_with_its_pods=True)
                self._state(kept).is_deleted = True
                self.set_user(uid, [*self.keys_of[uid], kept])

    def _ends_with_its_pods(self, key: ClaimKey, claim: Claim) -> bool:
        """Without the finalizer it is Berth that clears it, as one of the `hoarded`."""
        return claim.ends_with_its_pods or (claim.is_for_pods and bool(self._quotas.of(key[0])))

    def _state(self, key: ClaimKey) -> ClaimState:
        if key not in self._states:
            self._states[key] = ClaimState()
        return self._states[key]

    def _refresh(self, key: ClaimKey) -> None:
        state = self._state(key)
        if state.is_deleted and not state.users:
            state.stored = None
        stored, taking = state.stored, {each.allocated.results for each in state.choices}
        self._draining.discard(key)
        self._unused.discard(key)
        state.is_released = False
        if stored and stored.allocated:
            if not (stored.reserved_for or state.choices or self.keepers(state)):
                self._unused.add(key)
            if stored.reserved_for and self._ends_with_its_pods(key, stored):
                if keepers := self.keepers(state):
                    state.is_released = self._lifted.issuperset(keepers)
                else:
                    self._draining.add(key)
                    state.is_released = self._anticipates
            if not state.is_released:
                taking.add(stored.allocated.results)
        if state.admitted and state.admitted.allocated:
            taking.add(state.admitted.allocated.results)
        for results in taking.symmetric_difference(state.taking):
            self._table.take(results, +1 if results in taking else -1)
        state.taking = tuple(taking)
        if not (stored or state.admitted or state.users or state.choices):
            del self._states[key]


def chosen_devices(pod: Pod) -> Iterator[tuple[str, Allocated]]:
    """Yields the name of each claim of a pod that is being placed, with what it gets."""
    return ((each.claim, each.devices) for each in pod.allocations if each.devices)
