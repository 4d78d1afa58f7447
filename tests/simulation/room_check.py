"""Another scheduler whose writes pass the room check, and what must hold of the check's answers."""

from functools import partial

from msgspec import structs

from berth.model import kinds
from berth.model.devices.claims import Allocated, Result
from berth.model.devices.slices import Reach
from berth.model.quantity import timestamp_of
from berth.planner.decisions import Bind
from berth.planner.other_schedulers.room_check import KEPT_OUT_SECONDS, Ground
from berth.sandbox.device_objects import DRIVER
from tests.simulation.account import Violation
from tests.simulation.history import DEVICES

_RETRY_SECONDS = 25
_ITS_OWN_RULES = ("a pod is put on a node that it may not use", "anti-affinity is broken")


def has_room_check(seed):
    """In the other seeds the webhooks are down, so that the breaker is still tried."""
    return seed % 4 != 0


class CheckedScheduler:
    """It sees what is stored and its own Bindings, but none that Berth has under way."""

    def __init__(self, cluster):
        self._cluster, self._store, self._clock = cluster, cluster.store, cluster.clock
        self._refused_since = {}
        self._is_retry_due = False

    def run(self):
        cluster = self._cluster
        for member in [each for each in cluster.pending() if each.work.is_foreign]:
            placed = cluster.placed()
            if member not in placed and (node := self._choose(member, placed)):
                if cluster.engine.scheduler.room_check.is_ready:
                    self._try(member, node, placed)
                self._retry_later()  # It may be refused, or lost in a restart.

    def _choose(self, member, placed):
        account, pods = self._cluster.account, self._store.pods
        seen = {m: on for m, on in placed.items() if m.work.is_foreign or pods[m.uid].node_name}
        for node in account.nodes:
            is_short = account.short(seen | {member: node}, node).intersection(member.resources)
            unsound = account.why_unsound(placed | {member: node}, [member])
            is_shy = account.has_shy_neighbour(placed | {member: node}, member)
            if not (is_short or is_shy or (unsound and unsound.kind in _ITS_OWN_RULES)):
                return node
        return None

    def _try(self, member, node, placed):
        scheduler, now = self._cluster.engine.scheduler, self._clock.now
        room, pod = scheduler.room_check, self._store.pods[member.uid]
        if (claims := self._allocate(member, node)) is None:
            return None
        for name, claim in claims.items():
            if denial := room.check_allocation(name, claim, pod, now):
                return self._judge_denial(denial, member, node, placed)
            room.count_allocation(name, claim, pod, now)
        if denial := room.check_binding(pod, node, now):
            return self._judge_denial(denial, member, node, placed)
        room.count_binding(pod, node, now)
        layout, lost = placed | {member: node}, self._cluster.lost()
        if unsound := self._cluster.account.why_unsound(layout, [member], exempt=lost):
            raise Violation(f"past the room check, {unsound.kind}", unsound)
        self._count("allocation" if claims else "Binding")
        executor = self._cluster.engine.executor
        executor.under_way.append(Bind(pod, node))
        # The watch shows the pod as pending once more, which also has its hours noted.
        self._store.patch_pod(pod.uid, generation=pod.generation + 1)
        write = partial(self._write, pod.uid, node, claims)
        self._clock.after(self._cluster.latency, partial(executor._land, scheduler, write))
        return None

    def _allocate(self, member, node):
        """Returns the pod's claim with the first devices that look free, or None to wait."""
        if not (count := member.asks[DEVICES]):
            return {}
        pod, stored = self._store.pods[member.uid], self._store.objects[kinds.RESOURCE_CLAIMS]
        if (name := (pod.namespace, pod.resource_claims[0].name)) not in stored:
            return None
        used = {r.device for c in stored.values() if c.allocated for r in c.allocated.results}
        there = (
            (DRIVER, node, f"gpu-{at}") for at in range(self._cluster.account.nodes[node].devices)
        )
        if len(free := [each for each in there if each not in used]) < count:
            return None
        allocated = Allocated(tuple(Result("gpu", d) for d in free[:count]), Reach(node), True)
        given = {"allocated": allocated, "reserved_for": (pod.uid,), "ends_with_its_pods": True}
        return {name: structs.replace(stored[name], **given)}

    def _judge_denial(self, denial, member, node, placed):
        cluster, now = self._cluster, self._clock.now
        self._count(denial.ground)
        layout, account = placed | {member: node}, cluster.account
        match denial.ground:
            case Ground.HELD_ROOM:
                since = self._refused_since.setdefault((cluster.engine.scheduler, member), now)
                is_right = now - since < KEPT_OUT_SECONDS and cluster.held()
            case Ground.OVERCOMMIT:
                is_right = account.short(layout, node)
            case Ground.QUEUE_LIMIT:
                is_right = cluster.view.held() or account.why_unsound(layout, [member])
            case Ground.DEVICE_TAKEN:
                is_right = cluster.engine.executor.under_way
        if not is_right:
            raise Violation(
                f"the room check refuses wrongly: {denial.ground}", f"{member} on {node}"
            )

    def _write(self, uid, node, claims):
        stored = self._store.objects[kinds.RESOURCE_CLAIMS]
        if uid in self._store.pods:
            for name in claims.keys() & stored.keys():
                self._store.put(kinds.RESOURCE_CLAIMS, name, claims[name])
            self._store.patch_pod(uid, node_name=node, arrived=timestamp_of(self._clock.now))

    def _count(self, what):
        self._cluster.counts[f"room check: {what}"] += 1

    def _retry_later(self):
        def retry():
            self._is_retry_due = False
            self._cluster.run_other_scheduler()

        if not self._is_retry_due:
            self._is_retry_due = True
            self._clock.after(_RETRY_SECONDS, retry)
