"""The checker's arithmetic. It goes by a history's values, and never by the planner's books.

A layout says which pod is on which node.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import product

from berth.sandbox.objects import GPU
from tests.simulation.history import CPU, DEVICES, RESOURCES, SYSTEM_CRITICAL, Work
from tests.simulation.queue_tree import levels_of


class Violation(Exception):
    """A promise that Berth has broken. Failures are grouped, and shrunk, by their kind."""

    def __init__(self, kind, detail=""):
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


@dataclass(eq=False)
class Member:
    """One pod of a workload."""

    uid: str
    work: Work
    role: int
    asks: dict[str, int]
    """Without the devices that it shares."""
    is_annotated: bool = False
    """Whether it has been annotated as protected while it ran."""

    @property
    def resources(self):
        shares = self.work.shared_devices
        return [k for k in RESOURCES if self.asks.get(k) or (k == DEVICES and shares)]

    @property
    def is_protected_from_reclaim(self):
        return self.work.kind == "DaemonSet" or self.work.priority >= SYSTEM_CRITICAL

    def __repr__(self):
        return self.uid


def asks_of(role):
    return {CPU: role.cpu, GPU: role.gpus, DEVICES: role.devices}


def total(members, resource):
    members = list(members)
    sharing = {each.work for each in members if each.work.shared_devices and resource == DEVICES}
    own = sum(each.asks.get(resource, 0) for each in members)
    return own + sum(work.shared_devices for work in sharing)


def without(layout, members):
    return {member: node for member, node in layout.items() if member not in members}


class Account:
    """The nodes, Queues and namespaces as they are now, and what follows for any layout."""

    def __init__(self, refused_node):
        self.nodes, self.queues, self.namespaces, self.policies = {}, {}, {}, {}
        self._refused_node = refused_node
        self._levels, self._levels_for = {}, {}

    @property
    def is_strict(self):
        return any(each.is_strict for each in self.policies.values())

    def queue_of(self, member):
        space = self.namespaces.get(member.work.namespace)
        return self.levels.get(space.queue) if space else None

    @property
    def levels(self):
        if self._levels_for != self.queues:
            self._levels, self._levels_for = levels_of(self.queues), dict(self.queues)
        return self._levels

    def levels_of(self, member):
        return queue.upward if (queue := self.queue_of(member)) else []

    def asks_for_protection(self, member):
        by_policy = any(each.protects == member.work.namespace for each in self.policies.values())
        return by_policy or member.is_annotated or member.work.is_protected

    def covers(self, quota, node):
        return not quota.model or (node in self.nodes and self.nodes[node].model == quota.model)

    def use(self, layout, queue, quota):
        own = (
            m for m, on in layout.items() if queue in self.levels_of(m) and self.covers(quota, on)
        )
        return total(own, quota.resource)

    def quotas(self, queue, resource, node):
        quotas = queue.quotas if queue else ()
        return [each for each in quotas if each.resource == resource and self.covers(each, node)]

    def guarantees(self, queue, resource, node):
        return [each for each in self.quotas(queue, resource, node) if each.guaranteed]

    def is_within(self, layout, queue, resource, node):
        """Whether the Queue is guaranteed the resource on the node, and uses no more than that."""
        own = self.guarantees(queue, resource, node)
        return bool(own) and all(self.use(layout, queue, each) <= each.guaranteed for each in own)

    def is_named(self, resource, node):
        return any(self.quotas(each, resource, node) for each in self.queues.values())

    def is_promised(self, resource, node):
        return any(self.guarantees(each, resource, node) for each in self.queues.values())

    @property
    def may_be_overpromised(self):
        """It adds up nested guarantees, and so errs toward yes."""
        usable = [each for each in self.nodes.values() if not (each.is_dead or each.is_tainted)]
        quotas = [quota for each in self.queues.values() for quota in each.quotas]
        return any(
            sum(q.guaranteed for q in quotas if q.resource == k and model in ("", q.model))
            > sum(each.room[k] for each in usable if model in ("", each.model))
            for k, model in {(q.resource, q.model) for q in quotas}
        )

    def may_use(self, member, name):
        node, work = self.nodes.get(name), member.work
        if node is None or node.is_dead or node.is_tainted or work.model not in ("", node.model):
            return False
        if (queue := self.queue_of(member)) and queue.is_misplaced and not work.is_foreign:
            return False
        return not (name == self._refused_node and member.asks.get(GPU) and not work.is_foreign)

    def short(self, layout, node):
        """Returns the resources of which the node has too little for the layout."""
        there = [member for member, on in layout.items() if on == node]
        room = self.nodes[node].room if node in self.nodes else Counter()
        return {each for each in RESOURCES if total(there, each) > room[each]}

    def has_shy_neighbour(self, layout, member):
        return member.work.is_shy and any(
            on == layout[member] and other.work.is_shy and other is not member
            for other, on in layout.items()
            if other.work.namespace == member.work.namespace
        )

    def why_unsound(self, layout, newcomers, *, exempt=()):
        """Returns what forbids the newcomers' places, or None. `exempt` count toward no limit."""
        for member in newcomers:
            node = layout[member]
            if not self.may_use(member, node):
                return Violation(
                    "a pod is put on a node that it may not use", f"{member} on {node}"
                )
            if short := self.short(layout, node).intersection(member.resources):
                return Violation("a node is overdrawn", f"{sorted(short)} on {node}, by {member}")
            if self.has_shy_neighbour(layout, member):
                return Violation("anti-affinity is broken", f"{member} on {node}")
            sharers = (on for other, on in layout.items() if other.work is member.work)
            if member.work.shared_devices and set(sharers) != {node}:
                return Violation("a shared claim is on two nodes", member)
            if quota := self._passed_limit(without(layout, exempt), member, newcomers):
                return Violation("a limit is passed", f"{quota}, by {member} on {node}")
            if self._keeps_borrowed_devices(without(layout, exempt), member):
                return Violation("a pod that is never reclaimed borrows devices", member)
            if self._borrows_though_protected(without(layout, exempt), member):
                return Violation("protected work borrows", member)
        return None

    def _keeps_borrowed_devices(self, layout, member):
        queue, node = self.queue_of(member), layout[member]
        layout = self._never_reclaimed(layout) if member.is_protected_from_reclaim else {}
        return (queue and member.is_protected_from_reclaim) and any(
            self.is_promised(each, node) and not self.is_within(layout, queue, each, node)
            for each in member.resources
            if each != CPU
        )

    def _borrows_though_protected(self, layout, member):
        queue, node = self.queue_of(member), layout[member]
        if not queue or member.is_protected_from_reclaim or not self.asks_for_protection(member):
            return False
        layout = self._never_reclaimed(layout)
        own = [k for k in member.resources if self.guarantees(queue, k, node)]
        needed = own + [k for k in member.resources if k != CPU and self.is_promised(k, node)]
        if needed:
            return not all(self.is_within(layout, queue, k, node) for k in needed)
        return any(
            self.is_named(k, node) for k in member.resources
        ) and not self._leans_on_its_gang(member)

    def _leans_on_its_gang(self, member):
        guaranteed = {each.resource for each in self.queue_of(member).quotas if each.guaranteed}
        asked = {k for role in member.work.roles for k, v in asks_of(role).items() if v}
        return member.work.gang and guaranteed.isdisjoint(member.resources) and guaranteed & asked

    def _never_reclaimed(self, layout):
        return {
            each: on
            for each, on in layout.items()
            if each.is_protected_from_reclaim or self.asks_for_protection(each)
        }

    def _passed_limit(self, layout, member, newcomers):
        before = without(layout, newcomers)
        for queue, resource in product(self.levels_of(member), member.resources):
            for quota in self.quotas(queue, resource, layout[member]):
                if quota.limit is None or (use := self.use(layout, queue, quota)) <= quota.limit:
                    continue
                if use > self.use(before, queue, quota):
                    return quota
        return None
