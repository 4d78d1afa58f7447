"""A pool that an autoscaler grows, and what must hold of ProvisioningRequests and reservations."""

from collections import Counter
from functools import partial
from random import Random

from msgspec.structs import replace

from berth.model import kinds
from berth.model.provisioning import StoredRequest, Verdict
from berth.model.quantity import seconds_of
from berth.planner import results
from berth.planner.arbiter.entitlement import Purpose
from berth.planner.queue.entry import PodState
from berth.planner.reserving.new_nodes import NEW_SECONDS
from berth.sandbox.objects import GPU
from tests.autoscaler import admits, gpus_of, provisioning
from tests.simulation.account import Violation, total, without
from tests.simulation.history import Node, Step, Value

_LOOP_SECONDS = 20
_BOOKING_SECONDS = 600
_RESERVES_AFTER_SECONDS = 300
_REQUESTS = kinds.PROVISIONING_REQUESTS


class Pool(Value):
    """Node groups in the racks a and b, whose nodes are like one of the cluster's."""

    like: Node
    most: int
    """In each rack."""
    delay: int
    """The seconds from one node's arrival to the next."""
    provisions: bool = False
    """Whether a policy has Berth ask for nodes. If not, they are added for unschedulable gangs."""
    is_flaky: bool = False
    """Whether every third request cannot be made."""

    def happen_in(self, cluster):
        Autoscaler(cluster, self)


def with_a_pool(steps, seed, features):
    """It draws from numbers of its own, so the rest of the history is as without a pool."""
    random = Random(f"pool {seed}")
    if "gangs" not in features or random.random() > 0.4:
        return steps
    like = next(each.event for each in steps if isinstance(each.event, Node))
    pool = Pool(like, random.randint(1, 2), random.choice([5, 60, 400]), random.random() < 0.6)
    pool = replace(pool, is_flaky=pool.provisions and "failed writes" in features)
    at = random.choice([1, len(steps) // 2])
    return [*steps[:at], Step(steps[at].at, pool), *steps[at:]]


class Autoscaler:
    """It counts only GPUs, so it also grants requests whose gangs then do not fit."""

    def __init__(self, cluster, pool):
        self._cluster, self._account, self._pool = cluster, cluster.account, pool
        self._sizes, self._coming, self._writes = Counter(), {}, 0
        self._pod_sets, self._unwanted = {}, set()
        self._changed_at = cluster.clock.now
        cluster.store.watchers.append(self._changed)
        cluster.store.pod_watchers.append(self._changed)
        if pool.provisions:
            cluster.store.put(kinds.POLICIES, ("", "grow"), kinds.POLICIES.parse(provisioning()))
        cluster.clock.after(_LOOP_SECONDS, self._loop)

    def _changed(self, subject, *_):
        if subject is not _REQUESTS:
            self._changed_at = self._cluster.clock.now

    def _loop(self):
        cluster = self._cluster
        cluster.clock.after(_LOOP_SECONDS, self._loop)
        for name, stored in list(cluster.store.objects[_REQUESTS].items()):
            self._answer(name, stored)
        for owner, request in cluster.engine.scheduler.take_request_writes(cluster.clock.now):
            self._write(owner, request)
        self._check_reservations()
        self._check_leftovers()
        entries = cluster.view.entry_of.values()
        lacking = [e for e in entries if e.is_gang and e.diagnosis and not e.diagnosis.nominated]
        if lacking := [e for e in lacking if e.diagnosis.reason == "Unschedulable"]:
            if not self._pool.provisions:
                self._buy(min("ab", key=self._sizes.__getitem__), 1)
            elif self._is_quiet() and any(map(_should_have_asked, lacking)):
                raise Violation("a gang is left to the ordinary scale-up", lacking[0].key)

    def _write(self, owner, request):
        cluster, store = self._cluster, self._cluster.store
        for name, stored in list(store.objects[_REQUESTS].items()):
            if stored.owner == owner:
                store.put(_REQUESTS, name, None)
        if request is None:
            return
        self._check_request(request)
        self._writes += 1
        if self._pool.is_flaky and not self._writes % 3:
            cluster.engine.scheduler.report(
                results.RequestRefused(request, "403"), cluster.clock.now
            )
            return
        name = owner.ref.namespace, request.name
        self._pod_sets[name] = request.pod_sets
        made = StoredRequest(owner, request.attempt, Verdict.UNANSWERED, cluster.clock.now)
        store.put(_REQUESTS, name, made)

    def _answer(self, name, stored):
        now = self._cluster.clock.now
        if stored.verdict is Verdict.UNANSWERED:
            verdict = Verdict.PROVISIONED if self._grants(self._pod_sets[name]) else Verdict.REFUSED
        elif stored.verdict is Verdict.PROVISIONED and now >= stored.since + _BOOKING_SECONDS:
            verdict = Verdict.EXPIRED
        else:
            return
        self._cluster.counts[f"request {verdict.name.lower()}"] += 1
        self._cluster.store.put(_REQUESTS, name, stored._replace(verdict=verdict, since=now))

    def _grants(self, pod_sets):
        used = Counter()
        for member, node in self._cluster.placed().items():
            used[node] += member.asks.get(GPU, 0)
        templates = [template for count, template in pod_sets for _ in range(count)]
        nodes = [n for n in self._account.nodes.values() if not (n.is_dead or n.is_tainted)]
        rest = [t for t in templates if not _book(t, [*nodes, *self._coming.values()], used)]
        for rack in "ab":
            spare = [self._node(rack, at) for at in range(self._sizes[rack], self._pool.most)]
            booked = Counter()
            if all(_book(each, spare, booked) for each in rest):
                self._buy(rack, len(booked))
                return True
        return False

    def _node(self, rack, index):
        return replace(self._pool.like, name=f"p{rack}{index}", rack=rack, volumes=0)

    def _buy(self, rack, count):
        for _ in range(min(count, self._pool.most - self._sizes[rack])):
            node = self._node(rack, self._sizes[rack])
            self._sizes[rack] += 1
            self._coming[node.name] = node
            delay = self._pool.delay * len(self._coming)
            self._cluster.clock.after(delay, partial(self._deliver, node.name))

    def _deliver(self, name):
        self._cluster.apply(self._coming.pop(name))

    def _waiting(self, ref):
        pods = self._cluster.view.pending
        return [m for m in self._cluster.pending() if m.uid in pods and pods[m.uid].group == ref]

    def _check_request(self, request):
        members = self._waiting(request.owner.ref)
        if not members:
            raise Violation("nodes are asked for nobody", request.name)
        work, specs = members[0].work, [template["spec"] for _, template in request.pod_sets]
        racks = {each.get("nodeSelector", {}).get("rack") for each in specs}
        is_together = racks != {None} or all("podAffinity" in s.get("affinity", {}) for s in specs)
        if work.gang.in_one_rack and not work.gang.min_gpus and (len(racks) > 1 or not is_together):
            raise Violation("a request is not for one rack", request.pod_sets)
        placed = without(self._cluster.placed(), self._cluster.lost())
        own = [m for m in (*self._cluster.placed(), *self._cluster.succeeded) if m.work is work]
        is_part = sum(count for count, _ in request.pod_sets) + len(own) < work.gang.minimum
        # A sub-group that fits in another rack is left out.
        if is_part and not work.gang.rack_per_role:
            raise Violation("a request is for a part of its gang", request.pod_sets)
        queue = self._account.queue_of(members[0])
        asked = min(total([m], GPU) for m in members) * max(work.gang.minimum - len(own), 0)
        # The autoscaler takes a request up to a loop after it was decided on.
        is_current = self._cluster.view.entry_of[members[0].uid].state is PodState.UNSCHEDULABLE
        for quota in queue.quotas if queue and asked and is_current and self._is_quiet() else ():
            is_binding = (quota.resource, quota.model) == (GPU, "") and quota.limit is not None
            if is_binding and self._account.use(placed, queue, quota) + asked > quota.limit:
                raise Violation("nodes are asked for past a limit", f"{work.name}: {quota}")

    def _is_quiet(self):
        """Whether the planner has had time to take in what the checker sees."""
        return self._cluster.clock.now > self._changed_at + 1

    def _check_leftovers(self):
        stored = self._cluster.store.objects[_REQUESTS]
        unwanted = {name for name, each in stored.items() if not self._waiting(each.owner.ref)}
        if left := unwanted & self._unwanted:
            raise Violation("a request outlives its gang's wait", left)
        self._unwanted = unwanted

    def _check_reservations(self):
        cluster, now, holders = self._cluster, self._cluster.clock.now, {}
        for pod in cluster.view.held_pods(Purpose.RESERVATION):
            if holders.setdefault(pod.node_name, pod.group) != pod.group:
                raise Violation("two gangs reserve one node", pod.node_name)
            members = self._waiting(pod.group)
            node = cluster.store.objects[kinds.NODES].get(("", pod.node_name))
            if not members or node is None or self._pool.provisions:
                continue
            since = min(seconds_of(cluster.store.pods[m.uid].created) for m in members)
            patience = members[0].work.gang.reserve_after
            if now < since + (_RESERVES_AFTER_SECONDS if patience is None else patience):
                cluster.counts["hold on a new node"] += 1
                if self._is_quiet() and not max(since, now - NEW_SECONDS) <= node.created:
                    raise Violation("an old node is held for a gang that is not overdue", pod)
        cluster.counts["several reservations"] += len(set(holders.values())) > 1


def _should_have_asked(entry):
    """One that waits for its turn to be tried again still has the words of its last attempt."""
    is_tried = entry.state is PodState.UNSCHEDULABLE
    return is_tried and not entry.example.claims and not entry.past_headroom[1]


def _book(template, nodes, used):
    asked = gpus_of(template["spec"])
    for node in nodes:
        labels = {"model": node.model, "rack": node.rack, "kubernetes.io/hostname": node.name}
        if admits(template, labels) and used[node.name] + asked <= node.gpus:
            used[node.name] += asked
            return True
    return False
