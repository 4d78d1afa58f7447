"""Resizes that a kubelet defers, and what must hold of the evictions that are made for them."""

from random import Random

from berth.model import kinds
from berth.model.quantity import timestamp_of
from tests.builders import deferred
from tests.simulation import manifests
from tests.simulation.account import Violation, total, without
from tests.simulation.history import CPU, Step, Value, Work
from tests.simulation.victims import Preemption


class Outgrow(Value):
    """Has one of a workload's pods ask for so many more CPUs than its node has free."""

    work: str
    beyond: int

    def happen_in(self, cluster):
        placed, pods = cluster.placed(), cluster.store.pods
        busy = {pod.node_name for pod in pods.values() if pod.demand.resize}
        for member, node in cluster.lasting().items():
            if member.work.name == self.work and pods[member.uid].ready and node not in busy:
                size = cluster.account.nodes[node].cpu
                used = total((each for each, on in placed.items() if on == node), CPU)
                if (wanted := member.asks[CPU] + size - used + self.beyond) <= size:
                    _Kubelet(cluster, member, node, wanted)
                return


def with_deferred_resizes(steps, seed):
    """It draws from numbers of its own, so the rest of the history is as without them."""
    random, made, works = Random(f"resizes {seed}"), [], []
    if random.random() > 0.25:
        return steps
    for step in steps:
        made.append(step)
        if isinstance(step.event, Work) and not step.event.is_foreign:
            works.append(step.event.name)
        if works and random.random() < 0.2:
            made.append(Step(step.at, Outgrow(random.choice(works[-5:]), random.randint(1, 2))))
    return made


class _Kubelet:
    """Grants one resize as soon as its node has the room."""

    def __init__(self, cluster, member, node, wanted):
        self._cluster, self._member, self._node = cluster, member, node
        name = cluster.store.pods[member.uid].name
        self._resized = manifests.of_pod(member.work, name, member.role, wanted)
        waiting = deferred(self._resized, timestamp_of(cluster.clock.now), cpu=member.asks[CPU])
        member.asks[CPU] = wanted
        cluster.counts["deferred resize"] += 1
        cluster.store.patch_pod(member.uid, demand=kinds.PODS.parse(waiting).demand)
        cluster.store.pod_watchers.append(self._pod_changed)

    def _pod_changed(self, uid, old, new):
        if (
            old
            and old.node_name == self._node
            and (new is None or new.finished or new.demand != old.demand)
        ):
            self._cluster.clock.after(1, self._try)

    def _try(self):
        cluster, uid = self._cluster, self._member.uid
        pod = cluster.store.pods.get(uid)
        is_waiting = pod and pod.demand.resize and pod.ready and pod.node_name == self._node
        if is_waiting and pod.demand.of(CPU) == kinds.PODS.parse(self._resized).demand.of(CPU):
            there = {
                m: on for m, on in cluster.placed().items() if cluster.store.pods[m.uid].node_name
            }
            if CPU not in cluster.account.short(there, self._node):
                cluster.store.patch_pod(uid, demand=kinds.PODS.parse(self._resized).demand)


class ForResize(Preemption):
    """The rules of any preemption, for a pod that has its node and lacks only CPUs."""

    def _check_fit(self):
        node, account = self._nominees[self._waiter], self._account
        if CPU in account.short(self._after, node):
            self._fail("a plan leaves a resize short")
        if CPU not in account.short(self._placed, node):
            self._fail("pods are evicted for a resize that fits")
        if not all(any(self._placed[each] == node for each in victims) for victims in self._sets):
            self._fail("a resize evicts on another node")
        layout = without(self._placed, self._lost)
        for quota in account.quotas(self._queue, CPU, node):
            if quota.limit is not None and account.use(layout, self._queue, quota) > quota.limit:
                self._fail("a resize evicts to pass a limit")


def check_resizes_at_rest(cluster, owed):
    account, placed, pods = cluster.account, cluster.placed(), cluster.store.pods
    if cluster.terminating():
        return
    for member, node in placed.items():
        if not (pods[member.uid].demand.resize and pods[member.uid].ready):
            continue
        if CPU not in account.short(placed, node):
            continue
        if member in owed:
            raise Violation("pods were evicted in vain", f"for the resize of {member}")
        lower = [
            each
            for each in placed
            if each.work.priority < member.work.priority and account.queue_of(each) is None
            if not (each.work.gang or each.work.min_available is not None)
        ]
        is_free = member.work.may_preempt and account.queue_of(member) is None
        if is_free and CPU not in account.short(without(placed, lower) | cluster.held(), node):
            raise Violation("a resize waits that could preempt", f"{member} on {node}")
