"""Follows each gang by its pods alone: whether it is whole, and since when it has not been."""

from berth.sandbox.objects import GPU
from tests.simulation import sub_groups
from tests.simulation.account import Violation, total

_DEFAULT_TIMEOUT_SECONDS = 300


class Gangs:
    def __init__(self, cluster):
        self._cluster = cluster
        self.started = {}
        """When each gang that has members on nodes got the first of them, by its Work."""
        self.has_been_whole = set()
        """The gangs that have been whole since then."""
        self._ever_bound = set()
        self._short_since = {}
        cluster.store.pod_watchers.append(self._pod_changed)

    def lacks(self, work, layout):
        """Returns how many more members the gang needs, beside those that have succeeded."""
        own = [each for each in (*layout, *self._cluster.succeeded) if each.work is work]
        by_role = (
            role.minimum - sum(each.role == at for each in own)
            for at, role in enumerate(work.roles)
        )
        return max(work.gang.minimum - len(own), *by_role, 0)

    def racks(self, work, layout):
        nodes = self._cluster.account.nodes
        return {nodes[on].rack for each, on in layout.items() if each.work is work and on in nodes}

    def has_timed_out(self, work):
        since = self._short_since.get(work)
        timeout = work.gang.timeout or _DEFAULT_TIMEOUT_SECONDS
        # A restart reads the time back in whole seconds, and evictions count from their decision.
        return since is not None and self._cluster.clock.now >= since + timeout - 2

    def check_start(self, newcomers, *, has_preempted):
        cluster, work = self._cluster, next(iter(newcomers)).work
        if not work.gang:
            return
        after = cluster.lasting() | newcomers
        if self.lacks(work, after):
            raise Violation("a gang starts in part", newcomers)
        if work.gang.in_one_rack and len(self.racks(work, after)) > 1:
            raise Violation("a gang spans racks", newcomers)
        self.check_sub_groups(work, after)
        if work.gang.min_gpus and work not in self._ever_bound and not has_preempted:
            others = [each for each in cluster.lasting() if each.work is not work]
            there = [each for each in others if each not in cluster.lost()]
            gpus = sum(node.gpus for node in cluster.account.nodes.values())
            if gpus - total(there, GPU) < work.gang.min_gpus:
                raise Violation("a gang starts without its minResources", newcomers)

    def check_sub_groups(self, work, layout):
        for role in sub_groups.confined_roles(work):
            own = {each: on for each, on in layout.items() if each.role == role}
            if len(self.racks(work, own)) > 1:
                raise Violation("a sub-group spans racks", (work.name, role))

    def _pod_changed(self, uid, old, new):
        cluster, work = self._cluster, self._cluster.members[uid].work
        if not work.gang:
            return
        pods = (pod for pod in cluster.store.pods.values() if pod.node_name)
        there = (cluster.members[p.uid] for p in pods if not (p.terminating or p.finished))
        own = [each for each in there if each.work is work]
        if own:
            self._ever_bound.add(work)
            self.started.setdefault(work, cluster.clock.now)
        else:
            self.started.pop(work, None)
            self.has_been_whole.discard(work)
        if own and self.lacks(work, own):
            self._short_since.setdefault(work, cluster.clock.now)
        else:
            self._short_since.pop(work, None)
            self.has_been_whole.update([work] if own else [])
