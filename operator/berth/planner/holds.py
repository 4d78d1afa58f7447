"""Room kept for pods that are not there yet. Whether a hold counts depends on who is asking."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from itertools import count
from typing import NamedTuple

from berth.cluster.indexes.query_index import discard_from
from berth.cluster.quota.shared_claims import Entry
from berth.cluster.state import Cluster
from berth.model.gangs.membership import GroupRef
from berth.model.pod import Pod

STUCK_SECONDS = 300
"""A pod that is still there so long after its grace period is stuck. No nominee waits for it."""


class Purpose(Enum):
    """Why room is held."""

    NOMINATION = auto()
    """Victims are leaving for the pod."""
    VACANCY = auto()
    """A gang or a DaemonSet has just lost the pod, and its replacement is about to come."""
    RESERVATION = auto()
    """The pod's gang has waited too long."""
    MOVE = auto()
    """The pod stands in for the replacement of one that is being moved."""


Key = tuple[Purpose, str]

_FIRM = Purpose.NOMINATION, Purpose.VACANCY


class Hold(NamedTuple):
    """Room kept for one pod, against requesters of the same or a lower priority."""

    pod: Pod
    """The pod, on the node where the room is."""
    priority: int
    order: int
    """Rises with each hold that is made."""
    terms: "_Class"


class _Class(NamedTuple):
    """All that decides whom a hold binds, apart from whose it is."""

    purpose: Purpose
    priority: int
    queue: str
    is_borrowed: bool


class Requester(NamedTuple):
    """The pod or gang that is looking for room, as far as holds depend on it."""

    priority: int
    owner: GroupRef | str
    """A gang, or a pod's UID. Its own holds do not count against it."""
    may_backfill: bool
    """Whether it may use reserved room."""
    queue: str = ""
    is_guaranteed: bool = False


LOWEST_PRIORITY = Requester(-(2**31), "", may_backfill=False)
"""A requester that every hold binds."""
ABOVE_ALL = Requester(2**31, "", may_backfill=True)
"""A requester that no hold binds."""


class Holds:
    """All holds. The filters see them only inside `seen_by`, and then only those that bind.

    The cluster's counts are changed when a block opens for another requester, and not when one
    closes, so that a run of alike pods costs nothing. `Cluster.free` refuses to read leftovers.
    """

    def __init__(self, cluster: Cluster, on_change: Callable[[Pod, bool], None]) -> None:
        """`on_change` gets each held pod, and whether its hold begins or ends."""
        self._cluster = cluster
        self._on_change = on_change
        self._holds: dict[Key, Hold] = {}
        self._by_node: dict[str, set[Key]] = {}
        self._by_group: dict[GroupRef, set[Key]] = {}
        self._by_class: dict[_Class, set[Key]] = {}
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

    def add(self, purpose: Purpose, pod: Pod, priority: int, *, is_borrowed: bool = False) -> None:
        key, old, quotas = (
            (purpose, pod.uid),
            self._holds.get((purpose, pod.uid)),
            self._cluster.quotas,
        )
        if purpose is Purpose.VACANCY and not quotas.is_stale:
            is_borrowed = not quotas.is_guaranteed(pod, is_counted=False)
        terms = _Class(purpose, priority, quotas.name_of(pod.namespace), is_borrowed)
        if old and old.terms == terms and old.pod.counts_like(pod):
            return
        self.drop(purpose, pod.uid)
        hold = Hold(self._with_allocations(pod, priority), priority, next(self._orders), terms)
        self._holds[key] = hold
        self._by_class.setdefault(terms, set()).add(key)
        if pod.group:
            self._by_group.setdefault(pod.group, set()).add(key)
        self._by_node.setdefault(pod.node_name, set()).add(key)
        if purpose in _FIRM:
            quotas.count_hold(Entry.FIRM, pod, +1)
        self._set_counted(key, _binds(hold, self._counted_for))
        self._count_for_innermost()
        self._on_change(pod, True)

    def drop(self, purpose: Purpose, uid: str) -> Hold | None:
        key = (purpose, uid)
        if hold := self._holds.get(key):
            self._set_counted(key, False)
            pod, _, _, terms = self._holds.pop(key)
            discard_from(self._by_class, terms, key)
            if pod.group:
                discard_from(self._by_group, pod.group, key)
            discard_from(self._by_node, pod.node_name, key)
            if purpose in _FIRM:
                self._cluster.quotas.count_hold(Entry.FIRM, pod, -1)
            self._on_change(pod, False)
        return hold

    def queues_changed(self) -> None:
        """Files each hold under the Queue that its namespace is in now."""
        for pod, priority, _, terms in self._cluster.pacer.paced(list(self._holds.values())):
            if terms.queue != self._cluster.quotas.name_of(pod.namespace):
                self.add(terms.purpose, pod, priority, is_borrowed=terms.is_borrowed)

    def firm_of(self, owner: GroupRef | str) -> list[Pod]:
        """Returns the owner's held pods that count as its Queue's use."""
        return [self._holds[key].pod for key in self._keys_of(owner) if key[0] in _FIRM]

    def nominated_node(self, uid: str) -> str:
        hold = self._holds.get((Purpose.NOMINATION, uid))
        return hold.pod.node_name if hold else ""

    def nominees(self, pods: Iterable[Pod]) -> list[Pod]:
        """Returns the nominated ones among the pods, on their nodes, in the order of planning."""
        held = ((self._holds.get((Purpose.NOMINATION, pod.uid)), pod) for pod in pods)
        found = {hold.order: pod.on(hold.pod.node_name) for hold, pod in held if hold}
        return [found[order] for order in sorted(found)]

    def nominations_on(self, node_name: str) -> list[Hold]:
        keys = self._by_node.get(node_name, ())
        return [self._holds[key] for key in keys if key[0] is Purpose.NOMINATION]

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

    def _with_allocations(self, pod: Pod, priority: int) -> Pod:
        """Chooses among what is free once the leaving pods have left, and other holds have not."""
        cluster = self._cluster
        if not pod.claims or pod.allocations:
            return pod
        requester = Requester(priority, "", True, cluster.quotas.name_of(pod.namespace))
        with self.seen_by(requester), cluster.trial(anticipates=True) as trial:
            if pod.has_device_claims:
                trial.remove(filter(cluster.is_leaving, cluster.pods_on(pod.node_name)))
            return cluster.reserve(pod)

    def _count_for_innermost(self) -> None:
        self._cluster.sees_holds = bool(self._open)
        if not self._open:
            return
        requester = self._open[-1]
        if isinstance(requester.owner, str) and not self.nominated_node(requester.owner):
            requester = Requester(requester.priority, "", *requester[2:])
        if requester != self._counted_for:
            for key in self._cluster.pacer.paced(self._differing(self._counted_for, requester)):
                self._set_counted(key, _binds(self._holds[key], requester))
            self._counted_for = requester

    def _differing(self, one: Requester, other: Requester) -> Iterator[Key]:
        """Yields the holds that may bind one of the two requesters and not the other."""
        for terms, keys in self._by_class.items():
            if _class_binds(terms, one) != _class_binds(terms, other):
                yield from keys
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
            self._cluster.count_hold(self._holds[key].pod, +1 if is_counted else -1)


def _binds(hold: Hold, requester: Requester) -> bool:
    is_its_own = requester.owner in (hold.pod.uid, hold.pod.group)
    return not is_its_own and _class_binds(hold.terms, requester)


def _class_binds(terms: _Class, requester: Requester) -> bool:
    if requester.may_backfill and terms.purpose is Purpose.RESERVATION:
        return False
    if terms.queue and requester.queue and terms.queue != requester.queue:
        # Priority means nothing between Queues, and a borrower keeps out no guaranteed work.
        return not (terms.is_borrowed and (requester.is_guaranteed or requester.may_backfill))
    return terms.priority >= requester.priority
