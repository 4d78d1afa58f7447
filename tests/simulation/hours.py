"""Sums each Queue's GPU-hours from the pods, and holds the planner's figures to that."""

from collections import Counter

from msgspec.structs import replace

from berth.model import kinds
from berth.planner.decisions import binds_of
from berth.sandbox.objects import GPU
from tests.simulation.account import Violation, total
from tests.simulation.history import Delete, Restart

_SAVED_EVERY_SECONDS = 45


class Hours:
    """A pod whose Binding is under way, or whose node is lost, may or may not count."""

    def __init__(self, cluster):
        self._cluster, self._since = cluster, cluster.clock.now
        self._least, self._most = Counter(), Counter()
        self._least_now, self._most_now = Counter(), Counter()
        self._saved = None
        """The records in the Queues' statuses, and when they were written."""
        self._is_known = True
        cluster.store.pod_watchers.append(lambda *change: self.note())

    def note(self, decision=None):
        """Must be called after each change, and with each decision."""
        cluster, account = self._cluster, self._cluster.account
        passed, self._since = cluster.clock.now - self._since, cluster.clock.now
        for sums, rates in ((self._least, self._least_now), (self._most, self._most_now)):
            sums.update({name: gpus * passed for name, gpus in rates.items()})
            rates.clear()
        if not any(each.half_life is not None for each in account.queues.values()):
            self._is_known &= not cluster.store.pods
            return
        binds = {cluster.members[pod.uid]: node for pod, node in binds_of(decision)}
        for member, node in (cluster.placed() | binds).items():
            pod, queue = cluster.store.pods[member.uid], account.queue_of(member)
            is_doubtful = pod.terminating and getattr(account.nodes.get(node), "is_dead", True)
            for name in {e.name.removeprefix("all of ") for e in queue.upward} if queue else ():
                self._most_now[name] += total([member], GPU)
                self._least_now[name] += total([member], GPU) * bool(
                    pod.node_name and not is_doubtful
                )

    def before(self, event):
        self.note()
        if isinstance(event, Delete):
            del self._least[event.name], self._most[event.name]
        if not self._is_known or not isinstance(event, Restart):
            self._saved = None
            return
        now, cluster = self._since, self._cluster
        if not self._saved or now - self._saved[1] > _SAVED_EVERY_SECONDS:
            self.save()
        if self._saved is None:
            self._is_known = False
            return
        records, saved_at, least = self._saved
        stored = cluster.store.objects[kinds.QUEUES]
        for name, record in records.items():
            stored["", name] = replace(stored["", name], stored=record)
            # A pod's times are whole seconds, and those that have gone since the save are lost.
            self._most[name] += (now > saved_at) * sum(
                n.gpus for n in cluster.account.nodes.values()
            )
            self._least[name] = least[name]

    def save(self):
        """Stands in for the operator's writes, which come when a Queue's figures change."""
        self.note()
        reports = (
            self._cluster.engine.scheduler.queue_reports(self._since) if self._is_known else None
        )
        records = {each.queue.name: each.usage for each in reports or ()}
        self._saved = None if reports is None else (records, self._since, Counter(self._least))

    def check(self):
        self.save()
        for name, record in self._saved[0].items() if self._saved else ():
            seconds = 3600 * sum(dict(hours).get(GPU, 0) for _, hours in record.months)
            if not self._least[name] - 0.01 <= seconds <= self._most[name] + 0.01:
                detail = f"{name}: {seconds} s, not {self._least[name]} to {self._most[name]}"
                raise Violation("a Queue's hours are wrong", detail)
