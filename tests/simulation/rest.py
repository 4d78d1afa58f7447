"""What must hold once the cluster has come to rest."""

from functools import partial
from itertools import combinations

from berth.model import kinds
from berth.planner.arbiter.entitlement import Purpose
from berth.planner.queue.entry import PodState
from tests.simulation.account import Violation, without
from tests.simulation.history import CPU
from tests.simulation.resizes import check_resizes_at_rest

_MOST_VICTIM_SETS = 3
_PASSING_STATES = {PodState.ASSUMED, PodState.PLANNING, PodState.AWAITING_EXTENDERS}


class Rest:
    def __init__(self, cluster, checker):
        self._cluster, self._account = cluster, cluster.account
        self._gangs, self._owed = checker.gangs, checker.owed
        self._placed, self._held = cluster.placed(), cluster.held()
        self._terminating = cluster.terminating()
        self._waiting = {}
        for member in cluster.pending():
            if not member.work.is_foreign:
                self._waiting.setdefault(member.work, []).append(member)
        self._live = {each.work for each in (*self._placed, *cluster.pending())}
        self._promised = [m for m in self._placed if m.work.gang and m.work.gang.min_gpus]

    def check(self):
        self._check_holds()
        check_resizes_at_rest(self._cluster, self._owed)
        if stuck := _PASSING_STATES.intersection(self._cluster.view.count_by_state()):
            raise Violation("a pod stays in a passing state", stuck)
        for name, job in self._cluster.store.objects[kinds.JOBS].items():
            if job.suspended:
                raise Violation("a Job stays suspended", name)
        if self._cluster.view.breaker_trips():
            return  # A waiter may be backing off from another scheduler.
        for work, members in self._waiting.items():
            for member in members if not work.gang else ():
                self._check_single(member)
            if work.gang:
                self._check_gang(work, members)
        for member in self._owed:
            is_waiting = member in self._waiting.get(member.work, ())
            if is_waiting and not self._cluster.view.nominated_node(member.uid):
                raise Violation("pods were evicted in vain", f"for {member}")

    def _check_holds(self):
        cluster, store = self._cluster, self._cluster.store
        # A move's room is held for up to an hour of its pod's grace period.
        if lasting := cluster.held(Purpose.VACANCY, *[Purpose.MOVE] * (not self._terminating)):
            raise Violation("room is held for nobody", lasting)
        for member, node in cluster.held(Purpose.NOMINATION, Purpose.RESERVATION).items():
            if member.work not in self._waiting:
                raise Violation("room is held for nobody", f"{member} on {node}")
        if not self._terminating and (nominees := cluster.held(Purpose.NOMINATION)):
            raise Violation("a nominee waits for nobody", nominees)
        is_promised = any(purpose == "promise" for purpose, _ in cluster.view.held())
        if is_promised and not any(work.gang and work.gang.min_gpus for work in self._live):
            raise Violation("room is promised to nobody")
        placed = {each.uid for each in self._placed}
        for name, claim in store.objects[kinds.RESOURCE_CLAIMS].items():
            if claim.allocated and placed.isdisjoint(claim.reserved_for):
                raise Violation("devices are allocated to nobody", name)

    def _nodes_for(self, member):
        """Returns the nodes that are sure to suit the pod, room apart."""
        if member.work.kind == "DaemonSet":
            return [name for name in self._account.nodes if f"-{name}-" in member.uid]
        if member.work.has_volumes:
            return [
                name for name in self._account.nodes if name == self._cluster.volume_node(member)
            ]
        return list(self._account.nodes)

    def _crowd(self, members):
        """Returns the placed pods, and the holds of others than these."""
        own = {each.uid for each in members}
        return self._placed | {m: on for m, on in self._held.items() if m.uid not in own}

    def _has_promise_beside(self, member):
        levels = self._account.levels_of(member)
        return levels and any(levels[-1] in self._account.levels_of(m) for m in self._promised)

    def _check_gang(self, work, members):
        """The search may miss a tight fit of members that differ, so only alike ones are tried."""
        if len(work.roles) > 1 or work.gang.min_gpus or self._promised:
            return
        need = self._gangs.lacks(work, without(self._placed, self._terminating))
        crowd, nodes = self._crowd(members if need else members[:1]), self._account.nodes
        in_one_rack = work.gang.in_one_rack or work.gang.rack_per_role
        racks = self._gangs.racks(work, crowd) or "ab" if in_one_rack else [""]
        for rack in racks if len(self._gangs.racks(work, crowd)) < 2 or racks == [""] else ():
            placed = {}
            for member in members[: need or 1]:
                for node in self._nodes_for(member):
                    layout = crowd | placed | {member: node}
                    if rack in ("", nodes[node].rack) and self._fits(member, layout):
                        placed[member] = node
                        break
            if len(placed) == (need or 1):
                raise Violation("a gang that fits waits", placed)

    def _fits(self, member, layout):
        return not self._account.why_unsound(layout, [member], exempt=self._cluster.lost())

    def _check_single(self, member):
        if self._has_promise_beside(member):
            return
        crowd = self._crowd([member])
        is_nominated = self._cluster.view.nominated_node(member.uid)
        for node in self._nodes_for(member):
            layout = crowd | {member: node}
            if self._fits(member, layout):
                raise Violation("a pod that fits waits", f"{member} on {node}")
            if not member.work.may_preempt or not self._account.may_use(member, node):
                continue
            if not is_nominated and (found := self._victims(member, layout, self._is_outranked)):
                raise Violation("a pod waits that could preempt", f"{member} on {node}: {found}")
            levels = self._account.levels_of(member)
            if level := next((e for e in levels if self._is_guaranteed(member, layout, e)), None):
                layout = without(layout, [m for m in self._held if self._only_borrows(m, level)])
                if (
                    found := self._victims(member, layout, partial(self._borrows, level))
                ) is not None:
                    raise Violation("a guarantee is unmet", f"{member} on {node}: {found}")

    def _victims(self, member, layout, may_go):
        """Returns a few pods or whole gangs on the pod's node whose going would let it start."""
        units = {}
        for each, node in self._placed.items():
            is_kept = self._account.is_strict and each.work.min_available is not None
            if node == layout[member] and not is_kept:
                is_alone = not each.work.gang or each in self._terminating
                whole = [m for m in self._placed if m.work is each.work]
                units[each if is_alone else each.work] = each, [each] if is_alone else whole
        for size in range(_MOST_VICTIM_SETS + 1):
            for chosen in combinations(units.values(), size):
                left = layout
                for first, unit in chosen:
                    if not may_go(first, member, left):
                        break
                    left = without(left, unit)
                else:
                    if self._fits(member, left):
                        return [unit for _, unit in chosen]
        return None

    def _is_outranked(self, victim, member, layout):
        queue_of = self._account.queue_of
        is_lower = victim.work.priority < member.work.priority and victim not in self._terminating
        is_own = queue_of(victim) in (None, queue_of(member))
        is_own &= not self._account.asks_for_protection(victim)  # which reclaimed work spares
        return is_lower and is_own and not self._would_borrow_in_place_of(victim, member, layout)

    def _would_borrow_in_place_of(self, victim, member, layout):
        """Work without a guarantee may be kept from taking the room of its Queue's that has one."""
        levels = self._account.levels_of(victim)
        return any(self._would_borrow_in(each, victim, member, layout) for each in levels)

    def _would_borrow_in(self, queue, victim, member, layout):
        account, node = self._account, layout[member]
        before, after = without(layout, [member, *self._terminating]), without(layout, [victim])
        own = [k for k in member.resources if account.guarantees(queue, k, node)]
        lacks = any(
            k != CPU and account.is_promised(k, node) for k in set(member.resources) - {*own}
        )
        is_within = own and not lacks and all(account.is_within(after, queue, k, node) for k in own)
        has_one = any(account.is_within(before, queue, k, node) for k in victim.resources)
        return has_one and not is_within

    def _is_guaranteed(self, member, layout, level):
        """Whether the Queue reclaims, and is guaranteed all that is short and all devices."""
        account, node, queue = self._account, layout[member], self._account.queue_of(member)
        if not queue.may_reclaim:
            return False
        if queue.reclaim == "FairShare" and account.may_be_overpromised:
            return False
        short = account.short(layout, node).intersection(member.resources)
        needed = short | {k for k in member.resources if k != CPU and account.is_named(k, node)}
        return bool(short) and all(account.is_within(layout, level, k, node) for k in needed)

    def _only_borrows(self, member, beside):
        levels = self._account.levels_of(member)
        is_apart = levels and beside not in levels[1:]
        return is_apart and not any(q.guaranteed for each in levels for q in each.quotas)

    def _borrows(self, level, victim, member, layout):
        """Whether it takes something that is short, and is within no guarantee of its Queue."""
        account, node, queue = self._account, layout[member], self._account.queue_of(victim)
        if queue in (None, account.queue_of(member)) or victim.is_protected_from_reclaim:
            return False
        if level in queue.above or queue.is_misplaced or account.asks_for_protection(victim):
            return False
        if victim not in layout or account.short(layout, node).isdisjoint(victim.resources):
            return False
        counted = without(layout, {*self._held, *self._terminating} - {victim})
        return all(
            account.use(counted, each, quota) > quota.guaranteed
            for each in queue.apart_from(account.queue_of(member))
            for resource in victim.resources
            for quota in account.guarantees(each, resource, node)
        )
