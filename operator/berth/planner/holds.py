"""Room kept for pods that are not there yet. Whether a hold counts depends on who is asking."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count, takewhile
from typing import Any, NamedTuple

from berth.cluster.indexes.query_index import discard_from
from berth.cluster.quota.guarantees import Use
from berth.cluster.quota.ledger import Ceiling
from berth.cluster.quota.shared_claims import Book
from berth.cluster.state import Cluster
from berth.model.gangs.membership import GroupRef
from berth.model.pod import Pod
from berth.planner.arbiter.arbiter import Arbiter
from berth.planner.arbiter.entitlement import Entitlement, Purpose, must_respect

STUCK_SECONDS = 300
"""A pod that is still there so long after its grace period is stuck. No nominee waits for it."""


Key = tuple[Purpose, str]
Backfill = bool | frozenset[GroupRef]
"""The gangs whose reserved room may be used. True stands for all, and False for none."""

# These count as their Queue's use whoever asks. A tenant has no say in moves.
_BOOKS = {
    Purpose.NOMINATION: Book.FIRM,
    Purpose.VACANCY: Book.FIRM,
    Purpose.RESERVATION: Book.RESERVED,
}


class Hold(NamedTuple):
    """Room kept for one pod, against the requesters that must respect it."""

    pod: Pod
    """The pod, on the node where the room is."""
    order: int
    """Rises with each hold that is made."""
    terms: "HoldTerms"
    has_victims: bool = False
    """Whether pods were evicted for it, and did not only happen to leave."""
    has_intruder: bool = False
    was_passed: bool = False
    """Whether work that it does not bind has taken room on its node, since it was last checked."""

    @property
    def priority(self) -> int:
        return self.terms.entitlement.priority


class HoldTerms(NamedTuple):
    """All that decides whom a hold binds, apart from whose it is."""

    purpose: Purpose
    entitlement: Entitlement


class Requester(NamedTuple):
    """The pod or gang that is looking for room, as far as holds and filters depend on it."""

    entitlement: Entitlement
    owner: GroupRef | str
    """A gang, or a pod's UID. Its own holds do not count against it."""
    may_backfill: Backfill
    ceiling: Ceiling | None = None


LOWEST_PRIORITY = Requester(Entitlement(-(2**31)), "", may_backfill=False)
"""A requester that every hold binds."""
ABOVE_ALL = Requester(Entitlement(2**31), "", may_backfill=True)
"""A requester that no hold binds."""


class Holds:
    """All holds. The filters see them only inside `seen_by`, and then only those that bind.

    The cluster's counts are changed when a block opens for another requester, and not when one
    closes, so that a run of alike pods costs nothing. `Cluster.free` refuses to read leftovers.
    """

    def __init__(self, cluster: Cluster, on_change: Callable[[Pod, bool], None]) -> None:
        """`on_change` gets each held pod, and whether its hold begins or ends."""
        self.cluster = cluster
        self.quotas = cluster.quotas
        self.arbiter = Arbiter(cluster)
        self._on_change = on_change
        self._holds: dict[Key, Hold] = {}
        self._by_node: dict[str, set[Key]] = {}
        self._by_group: dict[GroupRef, set[Key]] = {}
        self._by_class: dict[HoldTerms, set[Key]] = {}
        self._orders = count()
        self._counted: set[Key] = set()
        self._counted_for = LOWEST_PRIORITY
        self._open: list[Requester] = []

    def __len__(self) -> int:
        return len(self._holds)

    @contextmanager
    def seen_by(self, requester: Requester) -> Iterator[None]:
        """Makes the filters count the holds that bind this requester. Blocks nest."""
        self._open.append(requester)
        try:
            self._count_for_innermost()
            yield
        finally:
            self._open.pop()
            self._count_for_innermost()

    @contextmanager
    def unseen(self) -> Iterator[None]:
        """Closes the open `seen_by` blocks for this block."""
        blocks, self._open = self._open, []
        try:
            self._count_for_innermost()
            yield
        finally:
            self._open = blocks
            self._count_for_innermost()

    def add(self, purpose: Purpose, pod: Pod, entitlement: Entitlement | None = None) -> None:
        """Holds room on the pod's node. Without an entitlement, the pod is judged by itself."""
        key, cluster = (purpose, pod.uid), self.cluster
        old = self._holds.get(key)
        if old and old.pod.counts_like(pod) and entitlement in (None, old.terms.entitlement):
            return
        self.drop(purpose, pod.uid)
        cluster.keep_row(pod.node_name, +1)
        terms = HoldTerms(purpose, entitlement or self.arbiter.of_held(pod, pod.priority, purpose))
        hold = Hold(self._with_allocations(pod, terms.entitlement), next(self._orders), terms)
        self._file(key, hold)
        if pod.group:
            self._by_group.setdefault(pod.group, set()).add(key)
        self._by_node.setdefault(pod.node_name, set()).add(key)
        self._count_for_innermost()
        self._on_change(pod, True)

    def drop(self, purpose: Purpose, uid: str) -> Hold | None:
        key = (purpose, uid)
        if hold := self._holds.get(key):
            pod = self._unfile(key).pod
            if pod.group:
                discard_from(self._by_group, pod.group, key)
            discard_from(self._by_node, pod.node_name, key)
            self.cluster.keep_row(pod.node_name, -1)
            self._on_change(pod, False)
        return hold

    def set_entitlement(self, nominees: Sequence[Pod], entitlement: Entitlement) -> None:
        """Has nominations bind others as their pods are entitled now."""
        terms = HoldTerms(Purpose.NOMINATION, entitlement)
        for pod in self.cluster.pacer.paced(nominees):
            if self._holds[key := (Purpose.NOMINATION, pod.uid)].terms != terms:
                self._file(key, self._unfile(key)._replace(terms=terms))
                self._on_change(pod, False)  # Its room may be open to others now.

    def note_intruder(self, node_name: str) -> None:
        """Takes word that a pod has come to the node which Berth did not put there."""
        for key in self._by_node.get(node_name, ()):
            self._holds[key] = self._holds[key]._replace(has_intruder=True)

    def nominations_of(self, nominees: Iterable[Pod]) -> list[Hold]:
        return [self._holds[Purpose.NOMINATION, pod.uid] for pod in nominees]

    def note_passing(self, placed: Iterable[Pod], work: Entitlement) -> None:
        """Takes word that work has taken room. Without Queues, priority says whose that was."""
        for name in (
            {pod.node_name for pod in placed} if self._holds and self.quotas.by_name else ()
        ):
            for key in self._by_node.get(name, ()):
                purpose, held = (hold := self._holds[key]).terms
                if purpose is Purpose.NOMINATION and not must_respect(work, held, purpose):
                    self._holds[key] = hold._replace(was_passed=True)

    def passed_beside(self, nominees: Sequence[Pod]) -> list[Pod]:
        """Returns the other nominees on their nodes that were passed, if these were not."""
        there = map(self.nominations_on, sorted({pod.node_name for pod in nominees}))
        passed = {hold.pod.uid: hold.pod for holds in there for hold in holds if hold.was_passed}
        is_own = any(pod.uid in passed for pod in nominees)
        return [] if is_own else [passed[uid] for uid in sorted(passed)]

    def mark(self, nominees: Iterable[Pod], **flags: Any) -> None:
        for key in ((Purpose.NOMINATION, pod.uid) for pod in self.cluster.pacer.paced(nominees)):
            if key in self._holds:
                self._holds[key] = self._holds[key]._replace(**flags)

    def queues_changed(self) -> None:
        """Judges every hold anew, the oldest first. A nominee's next attempt has the last word."""
        paced = self.cluster.pacer.paced
        holds = [(key, self._unfile(key)) for key in paced(list(self._holds))]
        for key, hold in paced(sorted(holds, key=lambda each: each[1].order)):
            entitlement = self.arbiter.of_held(hold.pod, hold.priority, key[0])
            self._file(key, hold._replace(terms=HoldTerms(key[0], entitlement)))

    def use_beside(
        self,
        work: Entitlement,
        owner: GroupRef | str,
        gang: GroupRef | None,
        passed: Sequence[Key] = (),
        account: str = "",
    ) -> Use:
        """Returns the Queue's use without the owner's holds, and the reservations that yield."""
        if not self._holds:
            return self.quotas.kept(account or work.queue, (), gang)
        keys = {*self._keys_of(owner), *passed, *self._below(work, Purpose.RESERVATION)}
        if any(purpose is Purpose.RESERVATION for purpose, _ in self._keys_of(owner)):
            keys.update(self._reserved_after(owner, work.queue, account or work.queue))
        without = [(_BOOKS[key[0]], self._holds[key].pod) for key in keys if key[0] in _BOOKS]
        return self.quotas.kept(account or work.queue, without, gang)

    def nominated_below(self, work: Entitlement) -> list[Key]:
        """Returns the nominations of lower priorities in the work's own Queue."""
        return list(self._below(work, Purpose.NOMINATION))

    def nominated_node(self, uid: str) -> str:
        hold = self._holds.get((Purpose.NOMINATION, uid))
        return hold.pod.node_name if hold else ""

    def nominees(self, pods: Iterable[Pod]) -> list[Pod]:
        """Returns the nominated ones among the pods, on their nodes, in the order of planning."""
        held = ((self._holds.get((Purpose.NOMINATION, pod.uid)), pod) for pod in pods)
        found = {hold.order: pod.on(hold.pod.node_name) for hold, pod in held if hold}
        return [found[order] for order in sorted(found)]

    def nominees_of_gang(self, gang: GroupRef) -> list[Pod]:
        keys = self._by_group.get(gang, ())
        return [self._holds[key].pod for key in keys if key[0] is Purpose.NOMINATION]

    def nominations_on(self, node_name: str) -> list[Hold]:
        keys = self._by_node.get(node_name, ())
        return [self._holds[key] for key in keys if key[0] is Purpose.NOMINATION]

    def reserved_for(self, node_name: str) -> set[GroupRef | None]:
        keys = self._by_node.get(node_name, ())
        return {self._holds[key].pod.group for key in keys if key[0] is Purpose.RESERVATION}

    def short_for_reservation(self, node_name: str) -> dict[str, float]:
        """Returns how much of the room that is reserved on a node is taken by pods."""
        cluster, wanted = self.cluster, Counter[str]()
        for key in (
            each for each in self._by_node.get(node_name, ()) if each[0] is Purpose.RESERVATION
        ):
            demand = self._holds[key].pod.demand
            wanted.update(dict(demand.requests + demand.devices))
        row, sizes = cluster.rows.by_name.get(node_name), cluster.nodes.allocatable
        short = {k: n + cluster.requested[k][row] - sizes[k][row] for k, n in wanted.items()}
        return {resource: float(amount) for resource, amount in short.items() if amount > 0}

    def counted(self) -> Iterator[Pod]:
        """Yields the pods whose holds bind the requester of the open block."""
        return (self._holds[key].pod for key in self._counted)

    def pods(self, purposes: Container[Purpose]) -> list[Pod]:
        """Returns the pods that room is held for with one of these purposes, on their nodes."""
        return [hold.pod for (purpose, _), hold in self._holds.items() if purpose in purposes]

    def totals(self) -> Counter[tuple[Purpose, str]]:
        """Returns how much of each resource is held, by purpose."""
        demands = Counter((purpose, hold.pod.demand) for (purpose, _), hold in self._holds.items())
        totals: Counter[tuple[Purpose, str]] = Counter()
        for (purpose, demand), pods in demands.items():
            totals.update({(purpose, name): amount * pods for name, amount in demand.requests})
        return totals

    def _below(self, work: Entitlement, purpose: Purpose) -> Iterator[Key]:
        for (each, held), keys in self._by_class.items():
            if each is purpose and held.queue == work.queue and held.priority < work.priority:
                yield from keys

    def _reserved_after(self, owner: GroupRef | str, queue: str, account: str) -> Iterator[Key]:
        """Yields the reservations of an account that come after the owner's.

        If each counted against all the others, none would be within a guarantee that covers one.
        Queues go by their eldest reservation, since priority means nothing between them.
        """
        places: dict[GroupRef | None, tuple[str, int, str, str]] = {}
        eldest: dict[str, str] = {}
        for (purpose, held), keys in self._by_class.items():
            is_inside = account in (held.queue, *held.above)
            is_due = held.queue != queue and held.is_guaranteed and not held.guarantor
            if purpose is Purpose.RESERVATION and is_inside and not is_due:
                for pod in self.cluster.pacer.paced([self._holds[key].pod for key in keys]):
                    place = held.queue, -held.priority, pod.created, str(pod.group)
                    places[pod.group] = min(place, places.get(pod.group, place))
                    eldest[held.queue] = min(pod.created, eldest.get(held.queue, pod.created))
        in_order = sorted(places, key=lambda gang: (eldest[places[gang][0]], places[gang]))
        for gang in filter(None, takewhile(lambda each: each != owner, reversed(in_order))):
            yield from (key for key in self._keys_of(gang) if key[0] is Purpose.RESERVATION)

    def _file(self, key: Key, hold: Hold) -> None:
        self._holds[key] = hold
        self._by_class.setdefault(hold.terms, set()).add(key)
        if key[0] in _BOOKS:
            self.quotas.count_hold(_BOOKS[key[0]], hold.pod, +1)
        self._set_counted(key, _binds(hold, self._counted_for))

    def _unfile(self, key: Key) -> Hold:
        self._set_counted(key, False)
        hold = self._holds.pop(key)
        discard_from(self._by_class, hold.terms, key)
        if key[0] in _BOOKS:
            self.quotas.count_hold(_BOOKS[key[0]], hold.pod, -1)
        return hold

    def _with_allocations(self, pod: Pod, entitlement: Entitlement) -> Pod:
        """Chooses among what is free once the leaving pods have left, and other holds have not."""
        cluster = self.cluster
        if not pod.claims or pod.allocations:
            return pod
        requester = Requester(entitlement, "", may_backfill=True)
        with self.seen_by(requester), cluster.trial(anticipates=True) as trial:
            if pod.has_device_claims:
                trial.remove(filter(cluster.is_leaving, cluster.pods_on(pod.node_name)))
            return cluster.reserve(pod)

    def _count_for_innermost(self) -> None:
        self.cluster.sees_holds = bool(self._open)
        if not self._open:
            self.quotas.ceiling = None
            return
        entitlement, owner, may_backfill, self.quotas.ceiling = self._open[-1]
        if isinstance(owner, str) and not self.nominated_node(owner):
            owner = ""
        requester = Requester(entitlement, owner, may_backfill)
        if requester != self._counted_for:
            for key in self.cluster.pacer.paced(self._differing(self._counted_for, requester)):
                self._set_counted(key, _binds(self._holds[key], requester))
            self._counted_for = requester

    def _differing(self, one: Requester, other: Requester) -> Iterator[Key]:
        """Yields the holds that may bind one of the two requesters and not the other."""
        for terms, keys in self._by_class.items():
            if _class_binds(terms, one) != _class_binds(terms, other):
                yield from keys
        for gang in _lenders(one) ^ _lenders(other):
            yield from self._keys_of(gang)
        for owner in (one.owner, other.owner) if one.owner != other.owner else ():
            yield from self._keys_of(owner)

    def _keys_of(self, owner: GroupRef | str) -> Iterable[Key]:
        if not isinstance(owner, str):
            return self._by_group.get(owner, ())
        return (
            [(each, owner) for each in Purpose if (each, owner) in self._holds]
            if self._holds
            else ()
        )

    def _set_counted(self, key: Key, is_counted: bool) -> None:
        if is_counted != (key in self._counted):
            self._counted ^= {key}
            self.cluster.count_hold(self._holds[key].pod, +1 if is_counted else -1)


def _binds(hold: Hold, requester: Requester) -> bool:
    is_its_own = requester.owner in (hold.pod.uid, hold.pod.group)
    is_lent = hold.terms.purpose is Purpose.RESERVATION and hold.pod.group in _lenders(requester)
    return not (is_its_own or is_lent) and _class_binds(hold.terms, requester)


def _lenders(requester: Requester) -> frozenset[GroupRef]:
    return frozenset() if isinstance(requester.may_backfill, bool) else requester.may_backfill


def _class_binds(terms: HoldTerms, requester: Requester) -> bool:
    if requester.may_backfill is True and terms.purpose is Purpose.RESERVATION:
        return False
    return must_respect(requester.entitlement, terms.entitlement, terms.purpose)
