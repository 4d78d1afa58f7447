"""The pods that wait: active, unschedulable until a change could help, or backing off."""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator
from functools import partial
from typing import TypeVar

from msgspec import structs

from berth.allocators.protocol import ClaimId, Requeue
from berth.cluster.counts.selected_keys import keys_of
from berth.cluster.quota.guarantees import Use
from berth.cluster.state import Cluster
from berth.filters.rejection import RequeueOn
from berth.model.pod import Pod, signature
from berth.model.quantity import seconds_of
from berth.model.selectors import identity
from berth.planner.arbiter.entitlement import Entitlement, Purpose
from berth.planner.arbiter.order import Rank, Turn, Urgency, rank
from berth.planner.diagnosis.diagnosis import Diagnosis
from berth.planner.holds import STUCK_SECONDS, Holds
from berth.planner.queue.active import ActiveQueue
from berth.planner.queue.backoff import Backoff
from berth.planner.queue.entry import PodState, QueueEntry, QueueingHint
from berth.planner.queue.headroom import Headroom, Limit
from berth.planner.queue.unschedulable import UnschedulablePods
from berth.planner.unit import SchedulingUnit

T = TypeVar("T", bound=Hashable)

# A change that cannot help a pod can still outdate its message. This is kube-scheduler's period.
REFRESH_SECONDS = 300.0
REFRESH_TIMER = "refresh"
# No watch tells of these events, so the pods that wait for them are tried again regularly.
_UNWATCHED = RequeueOn.LOAD | RequeueOn.OUTSIDE
_RECHECK_SECONDS = 10.0


class _Changes:
    """What has happened since the unschedulable entries were last looked at."""

    def __init__(self) -> None:
        self.helps_all = False
        self.events = RequeueOn.NONE
        self.claims: set[ClaimId] = set()
        self.arrived: list[Pod] = []
        self.left: list[Pod] = []
        self.relieved: set[str] = set()
        """The Queues of which less is claimed by waiters."""
        self.taken_on: set[str] = set()
        """The nodes on which room was taken or held."""


class SchedulingQueue:
    """Keeps every queued pod in one entry, and activates entries when the cluster changes.

    Changes are only noted as they come. One may activate thousands of entries, which is left to
    the next decision, since that can pause.
    """

    def __init__(self, cluster: Cluster) -> None:
        self.holds = Holds(cluster, self._hold_changed)
        self.backoff = Backoff(cluster.timers)
        self.entries: dict[Hashable, QueueEntry] = {}
        self.entry_of: dict[str, QueueEntry] = {}
        """Each queued pod's entry, by UID."""
        self.version = 0
        """Rises with whatever may change a waiter's turn."""
        self._cluster = cluster
        self._extender_results = cluster.extender_results
        self._active = ActiveQueue(cluster, self.holds)
        self._unschedulable = UnschedulablePods(cluster, self.holds)
        self._changes: _Changes | None = None
        self.headroom = Headroom()

    def first(self, *, singles_only: bool) -> QueueEntry | None:
        """Returns the active entry whose turn it is."""
        return self._active.first(singles_only=singles_only)

    def turn_at(self, entry: QueueEntry, account: str, below: Turn | None, added: Use) -> Turn:
        """Returns the entry's turn in one of its accounts, were so much more in use there."""
        return self._active.turn_at(entry, account, below, added)

    def unit_of(self, entry: QueueEntry) -> SchedulingUnit:
        return self._active.unit_of(entry)

    def in_turn(self, work: Iterable[tuple[T, QueueEntry, Rank]]) -> Iterator[T]:
        """Yields waiting work in the order of its turns, were each Queue's use to stay as it is."""
        return self._active.in_turn(work)

    def add_alone(self, pod: Pod) -> QueueEntry:
        """Queues a pod that is not placed together with others."""
        # A nominee's attempt says nothing about its replicas, nor does an extender's answer.
        is_apart = self.holds.nominated_node(pod.uid) or self._extender_results.are_needed_for(pod)
        as_seen, ignored = self._without_unread_labels(pod)
        # The message of a pod that awaits its workload names that workload.
        key: tuple[Hashable, ...]
        key = (signature(as_seen), pod.uid if is_apart else pod.awaits_workload and pod.owner_uid)
        if pod.group and (gang := self._cluster.gangs.by_ref.get(pod.group)):
            key = (*key, gang.sub_groups.of(pod))  # each has its own domain
        entry = self.add(pod, key, rank(pod, pod.priority, Urgency.USUAL))
        entry.ignored_labels.update(ignored)
        return entry

    def add(self, pod: Pod, key: Hashable, rank: Rank) -> QueueEntry:
        """Puts a pod into the entry with this key, and activates that if anything changed."""
        uid, entry = pod.uid, self.entry_of.get(pod.uid)
        if entry is None or entry.key != key:
            self.remove(uid)
            if (entry := self.entries.get(key)) is None:
                entry = self.entries[key] = QueueEntry(key, pod)
                entry.could_use = _room_for(pod) if entry.is_gang else None
            self.entry_of[uid] = entry
            entry.unreported.add(uid)
        elif entry.uids.rank_of(uid) == rank:
            return entry
        entry.uids.set(uid, rank)
        self.activate([entry])
        return entry

    def remove(self, uid: str) -> None:
        self._extender_results.by_pod.pop(uid, None)
        entry = self.entry_of.pop(uid, None)
        if entry is None:
            return
        self.version += 1
        entry.uids.discard(uid)
        entry.unreported.discard(uid)
        if entry.is_gang:
            entry.unit = None
        if not entry.uids:
            del self.entries[entry.key]
            if entry.headroom:
                self.claim_headroom(entry, Counter())
            self._active.discard(entry)
            self._unschedulable.discard(entry)
        elif entry in self._active:
            self._active.add(entry)
        elif (
            entry.state is PodState.UNSCHEDULABLE
            and entry.headroom
            and uid not in entry.past_headroom[0]
        ):
            self.activate([entry])  # its part of the limit goes to the next pod

    def must_be_split(self, entry: QueueEntry) -> bool:
        """Whether a selector has come since the entry's pods joined that may tell them apart."""
        cluster = self._cluster
        return bool(entry.ignored_labels) and (
            any(map(cluster.is_selected_by_key, entry.ignored_labels))
            or bool(cluster.policies.effective(entry.example.identity).filters)
        )

    def nominate(self, placed: Pod, entitlement: Entitlement | None = None) -> None:
        """Holds room for a pod outside an attempt of its own."""
        self.holds.add(Purpose.NOMINATION, placed, entitlement)
        entry = self.entry_of.get(placed.uid)
        if entry and entry.key != placed.group:
            self.add_alone(placed)

    def activate(self, entries: Iterable[QueueEntry]) -> None:
        for entry in list(entries):
            self._cluster.pacer.checkpoint()
            self._unschedulable.discard(entry)
            if entry.state is PodState.PLANNING:
                entry.was_woken = True
            else:
                entry.state = PodState.ACTIVE
                self._active.add(entry)

    def deactivate(self, entry: QueueEntry, state: PodState) -> None:
        """Takes an active entry out of its turn, until someone activates it again."""
        entry.state = state
        self._active.discard(entry)

    def add_unschedulable(self, entry: QueueEntry, why: Diagnosis, hint: QueueingHint) -> list[str]:
        """Lets an entry wait for the hinted changes. Returns the pods whose message is new."""
        self.activate_for_changes()  # first, or the attempt's own changes would activate it again
        self.deactivate(entry, PodState.UNSCHEDULABLE)
        self._unschedulable.add(entry, hint)
        timers = self._cluster.timers
        timers.set_earliest(REFRESH_TIMER, timers.now + REFRESH_SECONDS, self.activate_all)
        if hint.requeue_on & _UNWATCHED:
            recheck = partial(self.on_cluster_event, _UNWATCHED)
            timers.set_earliest("recheck", timers.now + _RECHECK_SECONDS, recheck)
        self._active.charge(entry, self._cluster.pacer.lap())
        self.version += 1
        entry.has_failed = True
        entry.could_use = None
        if why.lacks_only_room and not why.nominated:
            entry.could_use = hint._replace(displaces=False, in_any_room=False)
        return entry.diagnose(why)

    def claim_headroom(self, entry: QueueEntry, amounts: Counter[Limit]) -> None:
        if given_up := entry.headroom - amounts:
            self._noted.relieved.update(queue for queue, _ in given_up)
        passed = self.headroom.claim(entry, amounts)
        self.activate(each for each in passed if each.state is PodState.UNSCHEDULABLE)

    def queues_changed(self) -> None:
        promises = self._cluster.promises
        for promise in self._cluster.pacer.paced(list(promises.by_gang.values())):
            promises.set(promise)
        self.holds.queues_changed()
        for entry in self._cluster.pacer.paced(self.entries.values()):
            entry.unit = None
        self._active.queues_changed()
        self.activate_all()

    def defer(self, entry: QueueEntry, *, is_charged: bool) -> None:
        """Leaves an attempt that has no result until its namespace has time for a retry."""
        self._active.discard(entry)
        self._active.charge(entry, self._cluster.pacer.lap() if is_charged else 0.0)
        entry.has_failed, entry.could_use = True, entry.could_use or _room_for(entry.example)
        self.activate([entry])

    def has_time_to_fail(self, entry: QueueEntry) -> bool:
        """Whether any of the time for failed attempts is left for this entry."""
        return self._active.has_time_to_fail(entry)

    def promote_rivals(self, entry: QueueEntry, node_names: Collection[str]) -> bool:
        """Lets passed waiters that could use these nodes go first. Returns whether any does."""
        return self._active.promote_rivals(entry, node_names)

    def begin_giving_way(self, entry: QueueEntry, members: Collection[Pod]) -> None:
        """Sets aside an entry in mid-plan, and notes in `was_woken` any change that could help."""
        self.activate_for_changes()
        self.deactivate(entry, PodState.PLANNING)
        anything = ~_UNWATCHED
        self._unschedulable.add(entry, QueueingHint(anything, list(members), 0, in_any_room=True))

    def end_giving_way(self, entry: QueueEntry) -> None:
        self.activate_for_changes()
        entry.state = PodState.ACTIVE
        self.activate([entry] if entry.uids else [])

    def placed_pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        due = new.deletion_due if new else ""
        if due != (old.deletion_due if old else "") and (pod := new or old):
            self._time_deletion(pod, due)
        if new and new.arrived and not old:
            self.holds.note_intruder(new.node_name)
        if not self._unschedulable.entries or (old and new and old.counts_like(new)):
            return
        if new:
            self._noted.arrived.append(new)
            self.recheck_nominations(new.node_name)
        if old:
            self._noted.left.append(old)

    def recheck_nominations(self, node_name: str) -> None:
        """Activates the pods nominated to this node, since their room may have changed."""
        self._noted.taken_on.add(node_name)

    def on_cluster_event(self, event: RequeueOn) -> None:
        """Activates the entries that wait for one of these kinds of event."""
        self._noted.events |= event

    def on_allocator_event(self, requeue: Requeue) -> None:
        self._noted.helps_all |= requeue.everyone
        self._noted.claims.update(requeue.claims)
        self._noted.events |= requeue.on

    def activate_all(self) -> None:
        self._noted.helps_all = True

    @property
    def seconds_to_next_turn(self) -> float:
        """How long until a namespace whose attempts have failed may try again, by the stopwatch."""
        return self._active.seconds_to_next_turn

    @property
    def _noted(self) -> _Changes:
        self.version += 1
        self._changes = self._changes or _Changes()
        return self._changes

    def _without_unread_labels(self, pod: Pod) -> tuple[Pod, Collection[str]]:
        """Returns the pod with only the labels that a filter could read, and the others' keys."""
        cluster, labels = self._cluster, pod.identity.labels
        if not labels or cluster.policies.effective(pod.identity).filters:
            return pod, ()  # a plugin may read any label
        own = keys_of(query.selector for query in pod.neighbour_rules.hard_queries)
        read = {k: v for k, v in labels.items() if k in own or cluster.is_selected_by_key(k)}
        as_seen = structs.replace(pod, identity=identity(pod.namespace, read, pod.terminating))
        return as_seen, labels.keys() - read.keys()

    def _time_deletion(self, pod: Pod, deletion_due: str) -> None:
        """Notes when a terminating pod's grace period ends, and when it counts as stuck."""
        timers, due = self._cluster.timers, seconds_of(deletion_due) if deletion_due else math.inf
        self._cluster.quotas.set_overdue(pod.uid, is_overdue=False)
        timers.set(("overdue", pod.uid), due, partial(self._overdue, pod), is_stored=True)
        recheck = partial(self.recheck_nominations, pod.node_name)
        timers.set(("stuck", pod.uid), due + STUCK_SECONDS, recheck, is_stored=True)

    def _overdue(self, pod: Pod) -> None:
        quotas = self._cluster.quotas
        quotas.set_overdue(pod.uid, is_overdue=True)
        if quotas.is_written_off(pod):
            self._noted.relieved.add(quotas.name_of(pod.namespace))

    def _hold_changed(self, pod: Pod, begins: bool) -> None:
        if begins:
            self.recheck_nominations(pod.node_name)
        else:
            self._noted.left.append(pod)
            self._noted.events |= RequeueOn.HOLDS

    def activate_for_changes(self) -> None:
        """Activates the entries that the noted changes could help."""
        changes, self._changes, waiting = self._changes, None, self._unschedulable
        if changes is None or not waiting.entries:
            return
        if changes.helps_all:
            self.activate(waiting.entries)
            return
        paced, freed_on = self._cluster.pacer.paced, {pod.node_name for pod in changes.left}
        for pod in paced([*changes.arrived, *changes.left]):
            self.activate(waiting.watching(pod))
        for pod in paced(changes.left):
            self.activate(waiting.repelled_by(pod))
            changes.events |= RequeueOn.CLAIMS if pod.claims else RequeueOn.NONE
        for name in paced(changes.taken_on | freed_on):
            held = (each.pod for each in self.holds.nominations_on(name))
            nominees = (
                self.entries.get(p.group) if p.is_late else self.entry_of.get(p.uid) for p in held
            )
            self.activate(each for each in nominees if each and each in waiting.entries)
        intruders = filter(self._takes_reserved_room, paced(changes.arrived if self.holds else ()))
        for name in paced({pod.node_name for pod in intruders} | freed_on):
            reservers = map(self.entries.get, self.holds.reserved_for(name))
            self.activate(each for each in reservers if each and each in waiting.entries)
        for claim in paced(changes.claims):
            self.activate(waiting.by_claim.get(claim, ()))
        if self._cluster.quotas.by_name and not self._cluster.quotas.is_stale:
            self._activate_for_queues(changes)
        for event in changes.events:
            self.activate(waiting.waiting_for[event])
        self.activate(waiting.needing_room.with_room_on(freed_on))

    def _takes_reserved_room(self, pod: Pod) -> bool:
        return any(map(pod.demand.takes, self.holds.short_for_reservation(pod.node_name)))

    def _activate_for_queues(self, changes: _Changes) -> None:
        quotas, waiting = self._cluster.quotas, self._unschedulable
        relieved = changes.relieved | {quotas.name_of(pod.namespace) for pod in changes.left}
        relieved = {account for queue in relieved for account in quotas.gaining_from(queue)}
        for namespace in list(waiting.for_quota) if relieved else ():
            if not relieved.isdisjoint(quotas.accounts_of(namespace)):
                self.activate(waiting.for_quota.get(namespace, ()))
        if waiting.waiting_for[RequeueOn.SHARES]:
            grown = filter(None, {quotas.of(pod.namespace) for pod in changes.arrived})
            if any(map(quotas.borrows, grown)):
                changes.events |= RequeueOn.SHARES


def _room_for(pod: Pod) -> QueueingHint:
    """Returns the hint for an entry that has not been tried yet."""
    return QueueingHint(RequeueOn.ROOM, [pod], pod.priority)
