"""Adds nodes for the pods that lack them, and takes idle ones away again.

A packing only proposes nodes. The planner then places the pods, and the nodes that it leaves empty
go again. Where it refuses what the packing found, it is offered more.
"""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from msgspec import structs

from berth.model import kinds
from berth.model.kinds import Key, Kind
from berth.model.node import HOSTNAME
from berth.model.pod import Lifetime, Pod
from berth.model.quantity import timestamp_of
from berth.model.reasons import Reason
from berth.offline.controllers import nodes
from berth.offline.growth.packing import Packer, Packing, Waiter
from berth.offline.growth.pools import Pool, daemons_on
from berth.planner.arbiter.entitlement import Purpose
from berth.planner.feasibility import Misses, nodes_with_room, prefilter
from berth.planner.holds import ABOVE_ALL
from berth.planner.queue.entry import QueueEntry
from berth.planner.scheduler import Scheduler

# A waiter that the planner has refused with all that it could use is tried again after this long.
_REST_SECONDS = 300.0


class Provider(Protocol):
    """The simulated cluster in which the nodes come and go. None deletes an object."""

    def put(self, kind: Kind, name: tuple[str, str], value: Any) -> None: ...

    def put_pod(self, pod: Pod) -> None: ...

    def remove_pod(self, uid: str) -> None: ...


class _Added(NamedTuple):
    pool: Pool
    parts: list[tuple[Kind, str]]
    daemons: list[Pod]


class _Offers(NamedTuple):
    """How often a waiter has been given nodes, and when last."""

    times: int = 0
    last: float = 0.0


class Autoscaler:
    def __init__(self, pools: Sequence[Pool], scheduler: Scheduler, provider: Provider) -> None:
        self.pools = pools
        self._scheduler, self._cluster, self._provider = scheduler, scheduler.cluster, provider
        self._added: dict[str, _Added] = {}
        self._unconfirmed: list[str] = []
        self._offers: dict[Hashable, _Offers] = {}
        self.sizes: Counter[str] = Counter()
        """How many nodes each pool has added."""

    @property
    def daemons(self) -> list[Pod]:
        return [pod for each in self._added.values() for pod in each.daemons]

    def pool_of(self, node_name: str) -> str | None:
        return self._added[node_name].pool.name if node_name in self._added else None

    def is_idle(self, node_name: str) -> bool:
        if any(pod.lifetime < Lifetime.DAEMON for pod in self._cluster.pods_on(node_name)):
            return False
        held = self._scheduler.view.held_pods(Purpose.NOMINATION, Purpose.VACANCY, Purpose.MOVE)
        return all(pod.node_name != node_name for pod in held)

    def grow(self, now: float) -> bool:
        """Returns whether it has added nodes. If so, call it again once the planner is at rest."""
        for name in filter(self.is_idle, self._unconfirmed):
            self.remove(name)
        self._unconfirmed = []
        entries = self._entries(now) if any(map(self._room, self.pools)) else []
        spreading = [each for each in entries if _spreads_over_nodes(each)]
        others = [each for each in entries if not _spreads_over_nodes(each)]
        # Such pods would spread over all the nodes on offer, so they get one at a time.
        return self._grow_for(others, math.inf, now) or self._grow_for(spreading, 1, now)

    def _grow_for(self, entries: Sequence[QueueEntry], most_of_a_pool: float, now: float) -> bool:
        if not entries:
            return False
        empty = {pool.name: self._add(pool, 1, now) for pool in self.pools if self._room(pool)}
        self._scheduler.tidy(now)
        waiters, wanted = self._suited(entries, empty)
        for pool in self.pools:
            if count := int(min(wanted[pool.name], most_of_a_pool)):
                empty[pool.name] += self._add(pool, count - 1, now)
        if waiters:
            self._scheduler.tidy(now)
            useful = {pool: names for pool, names in empty.items() if wanted[pool]}
            packing = Packer(self._scheduler, useful).best(waiters)
            self._unconfirmed = self._offer(packing, useful, now)
        kept = set(self._unconfirmed)
        for name in (each for names in empty.values() for each in names if each not in kept):
            self.remove(name)
        self._scheduler.tidy(now)
        return bool(kept)

    def remove(self, node_name: str) -> None:
        pool, parts, daemons = self._added.pop(node_name)
        self.sizes[pool.name] -= 1
        for pod in daemons:
            self._provider.remove_pod(pod.uid)
        for kind, name in reversed(parts):
            self._provider.put(kind, ("", name), None)

    def why_no_pool_helps(self, pods: Collection[Pod], now: float) -> dict[str, str]:
        """Returns a sentence on each pool for each of these pending pods, by its UID."""
        said, has_room = dict[str, str](), {pool.name: self._room(pool) for pool in self.pools}
        probes = {pool.name: self._make(pool, 1, now)[0] for pool in self.pools if pods}
        self._scheduler.tidy(now)
        by_entry: dict[Hashable, str] = {}
        for pod in pods:
            entry = self._scheduler.view.entry_of.get(pod.uid)
            if (key := (entry, pod.demand, pod.node_rules)) not in by_entry:
                by_entry[key] = " ".join(self._objections(pod, probes, has_room))
            said[pod.uid] = by_entry[key]
        for name in probes.values():
            self.remove(name)
        self._scheduler.tidy(now)
        return said

    def _objections(self, pod: Pod, probes: dict[str, str], room: dict[str, int]) -> Iterator[str]:
        with self._scheduler.seen_by(ABOVE_ALL):
            misses = None if prefilter(pod, self._cluster) else Misses(pod, self._cluster)
            for pool in self.pools if misses else ():
                if misses and (lack := misses.of(probes[pool.name]).lack):
                    yield f"A new node like {pool.name} {lack}."
                elif not room[pool.name]:
                    yield f"The pool of {pool.name} is at its maximum of {pool.most:,}."
                elif pod.group:
                    yield (
                        f"The {room[pool.name]:,} node(s) like {pool.name} that can be added would"
                        " not start its gang."
                    )

    def _room(self, pool: Pool) -> int:
        return pool.most - self.sizes[pool.name]

    def _entries(self, now: float) -> list[QueueEntry]:
        self._offers = {k: v for k, v in self._offers.items() if now < v.last + _REST_SECONDS}
        return [
            entry
            for entry in dict.fromkeys(self._scheduler.view.entry_of.values())
            if entry.diagnosis and lacks_nodes(entry.diagnosis.reason)
            if not entry.diagnosis.nominated
        ]

    def _suited(
        self, entries: Sequence[QueueEntry], empty: dict[str, list[str]]
    ) -> tuple[list[Waiter], Counter[str]]:
        """Returns the waiters that a new node could take, and how many they may use, by pool."""
        waiters, wanted, rows = list[Waiter](), Counter[str](), self._cluster.rows.by_name
        for entry in entries:
            if not (own := [each for each in self._waiters(entry) if self._may_ask(each)]):
                continue
            with self._scheduler.seen_by(ABOVE_ALL):
                shapes = {(pod.demand, pod.node_rules): pod for pod in own[0].pods}
                masks = [nodes_with_room(pod, self._cluster) for pod in shapes.values()]
            pools = [k for k, names in empty.items() if any(m[rows[names[0]]] for m in masks)]
            wanted.update(dict.fromkeys(pools, sum(len(each.pods) for each in own)))
            waiters += own if pools else ()
        return waiters, wanted

    def _waiters(self, entry: QueueEntry) -> list[Waiter]:
        pods = [self._scheduler.view.pending[uid] for uid in entry.in_order()]
        gang = self._cluster.gangs.by_ref.get(pods[0].group) if pods[0].group else None
        sets = [pods] if entry.is_gang else [[pod] for pod in pods]
        return [Waiter.of(each, gang, is_minimum=entry.is_gang) for each in sets]

    def _spares(self, waiter: Waiter) -> int:
        """How many more nodes of each pool it is offered than its packing takes: 0, 1, 2, 4..."""
        return (1 << self._offers.get(waiter.requester.owner, _Offers()).times) // 2

    def _may_ask(self, waiter: Waiter) -> bool:
        return self._spares(waiter) < 2 * len(waiter.pods)

    def _offer(self, packing: Packing, empty: dict[str, list[str]], now: float) -> list[str]:
        """Returns the nodes to keep."""
        spares = 0
        for waiter, pods in packing.placed:
            # One that seems to need no new node has been refused without one already.
            is_refused = not any(pod.node_name in packing.opened for pod in pods)
            spares += max(self._spares(waiter), is_refused)
            times = self._offers.get(waiter.requester.owner, _Offers()).times
            self._offers[waiter.requester.owner] = _Offers(times + 1, now)
            if not waiter.gang and not is_refused and not times and len(packing.placed) > 1:
                self._steer(waiter.pods[0], pods[0].node_name, now)
        unopened = ([n for n in names if n not in packing.opened] for names in empty.values())
        return [*packing.opened, *(name for names in unopened for name in names[:spares])]

    def _steer(self, pod: Pod, node_name: str, now: float) -> None:
        """Nominates the pod, or scoring would spread small pods over the room of large ones."""
        key = Key(pod.namespace, pod.name, pod.uid)
        # The planner takes a pod's nomination only when it first sees the pod.
        for each in (None, structs.replace(pod, nominated_node=node_name)):
            self._scheduler.observe(kinds.PODS, key, each, now)

    def _add(self, pool: Pool, count: int, now: float) -> list[str]:
        return self._make(pool, min(count, self._room(pool)), now)

    def _make(self, pool: Pool, count: int, now: float) -> list[str]:
        made = list(nodes.copies(pool.template, count, self._cluster.nodes.by_name))
        for node in made:
            daemons = daemons_on(node.name, pool.daemons, timestamp_of(now))
            added = self._added[node.name] = _Added(pool, [], daemons)
            for kind, name, value in pool.parts_of(node):
                added.parts.append((kind, name))
                self._provider.put(kind, ("", name), value)
            for pod in daemons:
                self._provider.put_pod(pod)
        self.sizes[pool.name] += len(made)
        return [node.name for node in made]


def _spreads_over_nodes(entry: QueueEntry) -> bool:
    rules = entry.example.neighbour_rules.hard_spread
    return not entry.is_gang and any(each.topology_key == HOSTNAME for each in rules)


def lacks_nodes(reason: Reason) -> bool:
    return reason in (Reason.UNSCHEDULABLE, Reason.WAITING_FOR_NODES)
