"""Whether a preemption's victims were allowed and needed, on any fair reading of the rules."""

from collections import Counter
from itertools import chain, combinations

from berth.model.quantity import seconds_of
from berth.planner.arbiter.entitlement import Purpose
from berth.sandbox.objects import GPU
from tests.simulation import late_members
from tests.simulation.account import Violation, total, without
from tests.simulation.history import CPU, DEVICES, SYSTEM_CRITICAL

PATIENCE_SECONDS = 600
_SOON_SECONDS = 90


def broken_budgets(cluster, victims):
    pods, lasting = cluster.store.pods, cluster.lasting()
    going = Counter(each.work for each in victims if pods[each.uid].ready)
    # A budget's status does not know of an eviction that is under way.
    healthy = Counter(each.work for each in lasting if pods[each.uid].ready)
    return [
        work
        for work, count in going.items()
        if work.min_available is not None and healthy[work] - count < work.min_available
    ]


class Preemption:
    """One plan, in the cluster as it is when the plan is decided."""

    def __init__(self, cluster, gangs, plan):
        self._cluster, self._account, self._gangs = cluster, cluster.account, gangs
        members = cluster.members
        self._nominees = {members[pod.uid]: pod.node_name for pod in plan.nominees}
        self._waiter = next(iter(self._nominees))
        self._nominees |= late_members.planned(cluster, self._waiter.work, Purpose.NOMINATION)
        self._queue = self._account.queue_of(self._waiter)
        self._placed, self._lasting = cluster.placed(), cluster.lasting()
        sets = ([members[each.pod.uid] for each in victims] for victims in plan.victim_sets)
        # A pod that is terminating already can only have its grace period cut.
        self._sets = [each for each in sets if each[0] in self._lasting]
        self._cut = {members[e.pod.uid]: e.grace for e in plan.evictions if e.grace is not None}
        self._victims = [each for victims in self._sets for each in victims]
        self._after = without(self._lasting, self._victims) | self._nominees
        own = {each.uid for each in self._nominees}
        self._held = {each: on for each, on in cluster.held().items() if each.uid not in own}

    def check(self):
        """Returns the kind of each set of victims."""
        self._check_fit()
        if self._victims and not self._waiter.work.may_preempt:
            self._fail("a pod that may not preempt does")
        kinds = [self._ground(each) for each in self._sets]
        self._check_guarantees(kinds)
        self._check_budgets(kinds)
        self._check_gangs()
        self._check_grace()
        self._check_need()
        return kinds + ["cut grace"] * len(self._cut)

    def _check_fit(self):
        if unsound := self._account.why_unsound(self._after, self._nominees, exempt=self._lost):
            raise Violation(f"in a plan, {unsound.kind}", unsound)
        work = self._waiter.work
        if work.gang and self._gangs.lacks(work, self._after):
            raise Violation("a plan is for part of a gang", self._nominees)
        self._gangs.check_sub_groups(work, self._after)

    @property
    def _lost(self):
        return self._cluster.lost()

    def _fail(self, kind, victims=None):
        victims = {each: self._placed[each] for each in victims or self._victims}
        raise Violation(kind, f"{victims} for {self._nominees}")

    def _ground(self, victims):
        """Returns why these may go, as far as that does not depend on the other victims."""
        first, waiter = victims[0], self._waiter.work
        theirs, is_lower = self._account.queue_of(first), first.work.priority < waiter.priority
        if first.work.gang and not first.work.is_service and self._gangs.has_timed_out(first.work):
            return "stranded"
        is_between_queues = theirs and self._queue and theirs is not self._queue
        if not is_between_queues:
            if not is_lower:
                self._fail("a victim has no lower priority", victims)
            return "priority"
        if is_lower and (waiter.priority >= SYSTEM_CRITICAL or self._is_about_no_quota()):
            return "priority"
        return self._ground_for_reclaim(victims, theirs)

    def _ground_for_reclaim(self, victims, theirs):
        first = victims[0]
        if not self._queue.may_reclaim:
            self._fail("a Queue reclaims that never should", victims)
        if first.is_protected_from_reclaim:
            self._fail("a daemon or a system-critical pod is reclaimed", victims)
        if theirs.is_misplaced:
            self._fail("a Queue is reclaimed from that has lost its place in the tree", victims)
        if self._age(first) < theirs.min_run - 1:
            self._fail("a victim is younger than minRunSeconds", victims)
        if any(map(self._is_guaranteed, self._queue.apart_from(theirs))):
            return "reclaim"
        if self._queue.reclaim != "FairShare":
            self._fail("work beyond its guarantee reclaims", victims)
        if self._is_unfair_to(theirs):
            self._fail("FairShare takes from a lower share", victims)
        return "fair share"

    def _age(self, member):
        pod = self._cluster.store.pods[member.uid]
        since = seconds_of(pod.arrived) if pod.arrived else self._cluster.clock.now
        # A pod that comes while a reclaim is put off counts from the start of that wait.
        since = min(since, self._cluster.clock.now - PATIENCE_SECONDS + self._patience_left)
        return self._cluster.clock.now - min(since, self._gangs.started.get(member.work, since))

    def _may_be_short(self, node):
        """A count does not say whether a free device would suit a claim, so those always may be."""
        short = self._account.short(self._placed | self._held | self._nominees, node)
        return short | {DEVICES}.intersection(k for each in self._nominees for k in each.resources)

    def _at_shared_limits(self, member):
        """Returns what is short for the waiter and this pod by a limit that binds them both."""
        account, layout = self._account, self._placed | self._held | self._nominees
        is_promised = any(each.gang and each.gang.min_gpus for each in self._cluster.works.values())
        return {
            quota.resource
            for level in (self._queue.above if self._queue else ())
            for quota in (level.quotas if level in account.levels_of(member) else ())
            if quota.limit is not None
            if is_promised or account.use(layout, level, quota) > quota.limit
        }

    def _is_about_no_quota(self):
        """Whether the waiter may lack something that no Queue names."""
        return self._waiter.work.is_shy or any(
            not self._account.is_named(resource, node)
            for member, node in self._nominees.items()
            for resource in self._may_be_short(node).intersection(member.resources)
        )

    def _is_guaranteed(self, queue):
        """Judges the pods that really start, on what is short, beside all that the level keeps."""
        account, nodes = self._account, set(self._nominees.values())
        lost = self._lost
        elsewhere = {m: on for m, on in self._placed.items() if on not in nodes and m not in lost}
        keeps = without(self._after, lost) | {
            member: on
            for member, on in elsewhere.items()
            if member in self._cluster.terminating() and member.work is not self._waiter.work
        }
        gang = self._waiter.work.gang
        is_promised_some = gang and gang.min_gpus > total(self._nominees, GPU)
        is_covered = is_promised_some and any(
            account.is_within(keeps, queue, GPU, node) for node in account.nodes
        )
        for member, node in self._nominees.items():
            short = account.short(self._lasting | self._nominees, node)
            for resource in member.resources:
                if account.is_within(keeps, queue, resource, node):
                    is_covered = True
                elif resource in short and (
                    account.guarantees(queue, resource, node)
                    or (resource != CPU and account.is_promised(resource, node))
                ):
                    return False
        return is_covered

    def _is_unfair_to(self, theirs):
        quotas = [quota for each in self._account.queues.values() for quota in each.quotas]
        if self._account.may_be_overpromised or any(each.model for each in quotas) or self._lost:
            return False
        resources = {each.resource for each in quotas}
        own, theirs = self._queue.apart_from(theirs)[-1], theirs.apart_from(self._queue)[-1]
        ours = self._share(self._after, own, self._may_be_short_anywhere() & resources)
        return ours > self._share(self._placed | self._held, theirs, resources) + 1e-9

    def _may_be_short_anywhere(self):
        return set().union(*map(self._may_be_short, self._nominees.values()))

    def _share(self, layout, queue, resources):
        account, parts = self._account, [0]
        for resource in resources:
            used = total((each for each in layout if queue in account.levels_of(each)), resource)
            used -= sum(each.guaranteed for each in queue.quotas if each.resource == resource)
            parts.append(used / (sum(n.room[resource] for n in account.nodes.values()) or 1))
        return max(parts) / queue.weight

    def _check_guarantees(self, kinds):
        """In some order, each level must be beyond its guarantee just before each victim goes."""
        account = self._account
        may_shrink = self._queue and self._queue.reclaim == "FairShare"
        if self._waiter.work.priority >= SYSTEM_CRITICAL or (
            may_shrink and account.may_be_overpromised
        ):
            return
        by_branch = {}
        for victims, kind in zip(self._sets, kinds, strict=True):
            if (queue := account.queue_of(victims[0])) not in (
                None,
                self._queue,
            ) and kind != "stranded":
                by_branch.setdefault(queue.apart_from(self._queue)[-1], []).append(victims)
        for sets in by_branch.values():
            if not self._can_go_in_some_order(sets, self._lasting):
                self._fail("work within its guarantee is evicted", [*chain(*sets)])

    def _can_go_in_some_order(self, sets, layout):
        distinct = {(e[0].work, *e[0].asks.items(), layout[e[0]]): e for e in sets}
        return not sets or any(
            self._can_go_in_some_order([s for s in sets if s is not first], without(layout, first))
            for first in distinct.values()
            if not all(self._is_protected(member, layout) for member in first)
        )

    def _is_protected(self, member, layout):
        account, queue = self._account, self._account.queue_of(member)
        if account.asks_for_protection(member):
            first = {m: on for m, on in layout.items() if account.asks_for_protection(m)}
            if self._is_within(queue, member, first):
                return True
        return any(self._is_within(each, member, layout) for each in queue.apart_from(self._queue))

    def _is_within(self, queue, member, layout):
        account, node = self._account, layout[member]
        short = self._may_be_short(node) | self._at_shared_limits(member)
        within = {k for k in member.resources if account.is_within(layout, queue, k, node)}
        wanted = short.intersection(member.resources)
        if wanted and wanted <= within and not self._waiter.work.is_shy:
            return True
        return bool(within) and not any(
            account.guarantees(queue, k, node)
            or (account.is_named(k, node) and (k in short or k != CPU))
            for k in set(member.resources) - within
        )

    def _check_budgets(self, kinds):
        cluster = self._cluster
        if any(map(self._is_unknown_to_its_budget, cluster.leaving())):
            return
        broken = broken_budgets(cluster, self._victims)
        if broken and self._account.is_strict:
            self._fail("a Strict budget is broken")
        for victims, kind in zip(self._sets, kinds, strict=True):
            if (
                kind in ("reclaim", "fair share")
                and victims[0].work in broken
                and self._patience_left > 1
            ):
                self._fail("reclaim breaks a budget before its patience is over", victims)

    @property
    def _patience_left(self):
        """The least that may be left: all the waiter's wait may have been put down to borrowers."""
        cluster, work = self._cluster, self._waiter.work
        own = (pod for uid, pod in cluster.store.pods.items() if cluster.members[uid].work is work)
        return min(seconds_of(pod.created) for pod in own) + PATIENCE_SECONDS - cluster.clock.now

    def _check_grace(self):
        for member, grace in self._cut.items():
            if self._account.queue_of(member) in (None, self._queue):
                self._fail("the grace period of no borrower is cut", [member])
            if grace < self._patience_left - 2:
                self._fail("a grace period is cut before the patience is over", [member])

    def _is_unknown_to_its_budget(self, member):
        pod = self._cluster.store.pods.get(member.uid)
        return member.work.min_available is not None and pod and not pod.terminating

    def _check_gangs(self):
        for work in dict.fromkeys(each.work for each in self._victims if each.work.gang):
            if self._gangs.lacks(work, self._after) and any(m.work is work for m in self._after):
                self._fail("a gang is evicted in part")

    def _check_need(self):
        """Holds and promises may be why a victim is needed, and so may pods that leave slowly."""
        cluster, account = self._cluster, self._account
        if any(each.gang and each.gang.min_gpus for each in cluster.works.values()):
            return
        crowded = without(self._placed, [*self._victims, *self._soon_gone()]) | self._held
        for victims in (each for whole in self._sets for each in self._could_stay(whole)):
            spared = crowded | {each: self._placed[each] for each in victims} | self._nominees
            if not account.why_unsound(spared, self._nominees) and not self._could_matter(victims):
                self._fail("a victim could be spared", victims)

    def _could_stay(self, victims):
        """Yields the set, and the parts of a gang that would still have its minimum."""
        yield victims
        work = victims[0].work
        # A Job goes whole if it has too few retries left for some of its pods.
        for size in range(1, len(victims)) if work.gang and work.kind != "Job" else ():
            for part in combinations(victims, size):
                if not self._gangs.lacks(work, [*self._after, *part]):
                    yield list(part)

    def _could_matter(self, victims):
        """A gang may need its stranded members gone, and a Queue its own pods to be guaranteed."""
        reclaims = any(self._account.queue_of(each) is not self._queue for each in self._victims)
        is_own = self._queue and self._account.queue_of(victims[0]) is self._queue
        return victims[0].work is self._waiter.work or (reclaims and is_own)

    def _soon_gone(self):
        account = self._account
        return [
            each
            for each in self._cluster.terminating()
            if each.work.priority < self._waiter.work.priority and each.work.grace <= _SOON_SECONDS
            if account.queue_of(each) is self._queue and each not in self._lost
        ]
