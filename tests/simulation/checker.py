"""What must hold of each decision."""

import re
import traceback
from collections import Counter

from berth.model import kinds
from berth.planner.decisions import (
    Bind,
    BindMembers,
    Fault,
    Preempt,
    Rebalance,
    Release,
    wait_of,
)
from tests.simulation import late_members
from tests.simulation.account import Violation, without
from tests.simulation.gangs import Gangs
from tests.simulation.resizes import ForResize
from tests.simulation.victims import Preemption, broken_budgets


def crash(error):
    where = traceback.extract_tb(error.__traceback__)[-1]
    kind = f"{type(error).__name__} in {where.name}, {where.filename.rpartition('/berth/')[2]}"
    return Violation(kind, "".join(traceback.format_exception(error)[-7:]))


class Checker:
    def __init__(self, cluster):
        self._cluster, self._account = cluster, cluster.account
        self.gangs = Gangs(cluster)
        self.evictions = Counter()
        """The victims so far, by the kind of eviction."""
        self.owed = {}
        """The nominees that pods were evicted for, and that have not been bound or outranked."""
        self._preemptors = set()
        cluster.store.watchers.append(self._check_claims)

    def check(self, decision):
        if wait := wait_of(decision):
            self._check_message(wait.pod.namespace, wait.diagnosis.message)
        self.check_safety_nets()
        if isinstance(decision, Preempt | Release):
            self._check_jobs(decision.plan)
        match decision:
            case Fault(_, error):
                raise crash(error)
            case Bind():
                self._check_binds([decision])
            case BindMembers(_, binds):
                self._check_binds(binds)
            case Preempt(_, plan):
                rules = ForResize if plan.resized else Preemption
                grounds = rules(self._cluster, self.gangs, plan).check()
                self.evictions["for a resize"] += bool(plan.resized)
                self.evictions.update(grounds)
                nominees = [self._cluster.members[pod.uid] for pod in plan.nominees]
                self.evictions["for late members"] += nominees[0].work.kind == late_members.KIND
                self._outrank(nominees[0])
                self._preemptors.add(nominees[0].work)
                self.owed |= dict.fromkeys(nominees if grounds else ())
            case Release(plan):
                self._check_release(plan)
            case Rebalance(_, moves, plan):
                self._check_moves(moves, plan.nominees)

    def check_safety_nets(self):
        """They are for the unforeseen, and would hide a fault here."""
        cluster = self._cluster
        is_alone = not any(work.is_foreign for work in cluster.works.values())
        if is_alone and cluster.view.breaker_trips():
            raise Violation("the breaker trips without another scheduler")
        if cluster.view.refused_plans:
            raise Violation("the last check has refused a plan", cluster.view.refused_plans)
        if any(cluster.view.mended_books.values()):
            raise Violation(
                "the planner's own audit has mended its books", cluster.view.mended_books
            )

    def _check_message(self, namespace, message):
        works, spaces = self._cluster.works, self._account.namespaces
        for word in re.findall(r"\w+", message):
            if (works[word].namespace if word in works else word) in spaces.keys() - {namespace}:
                raise Violation("a message names another namespace's", f"{namespace}: {message}")

    def _check_binds(self, binds):
        cluster = self._cluster
        newcomers = {cluster.members[pod.uid]: node for pod, node in binds}
        layout = cluster.placed()
        if not layout.keys().isdisjoint(newcomers):
            raise Violation("a pod is bound twice", newcomers)
        late_members.check_held_room(cluster, layout, newcomers)
        whole = newcomers | late_members.planned(cluster, next(iter(newcomers)).work)
        if unsound := self._account.why_unsound(layout | whole, whole, exempt=cluster.lost()):
            raise unsound
        for member, node in newcomers.items():
            if cluster.volume_node(member) not in ("", node):
                raise Violation("a pod is bound away from its volume", f"{member} on {node}")
        self.gangs.check_start(whole, has_preempted=member.work in self._preemptors)
        self._preemptors.discard(member.work)
        self._outrank(member)
        self.owed = {each: None for each in self.owed if each.work is not member.work}

    def _outrank(self, taker):
        """A higher priority may take a nominee's room, and a guarantee may take a borrower's."""
        ours = self._account.queue_of(taker)
        is_guaranteed = ours and any(q.guaranteed for each in ours.upward for q in each.quotas)
        for each in list(self.owed):
            is_of_another = self._account.queue_of(each) is not ours
            if each.work.priority < taker.work.priority or (is_guaranteed and is_of_another):
                del self.owed[each]

    def _check_jobs(self, plan):
        cluster, lasting = self._cluster, self._cluster.lasting()
        victims = [m for each in plan.evictions if (m := cluster.members[each.pod.uid]) in lasting]
        suspended = {each.job.name for each in plan.suspensions}
        self.evictions.update(["suspension"] * len(suspended))
        for work, count in Counter(each.work for each in victims).items():
            job = cluster.store.objects[kinds.JOBS].get((work.namespace, work.name))
            if job and job.makes_pods and work.name not in suspended:
                if count > job.retries_left:
                    raise Violation("evictions fail a Job for good", victims)
                if work.gang and count == sum(each.work is work for each in lasting):
                    raise Violation("a Job's whole gang is evicted, and not suspended", victims)

    def _check_release(self, plan):
        victims = [self._cluster.members[each.pod.uid] for each in plan.evictions]
        work = victims[0].work
        if not self.gangs.has_timed_out(work):
            raise Violation("a gang is released that has not been short for its timeout", victims)
        is_kept = work in self.gangs.has_been_whole and work.gang.timeout is None
        if is_kept and (work.is_service or not plan.fresh_start):
            raise Violation("a gang that has been whole is released for nothing", victims)
        if broken_budgets(self._cluster, victims):
            raise Violation("a release breaks a budget", victims)
        self.evictions["fresh start" if plan.fresh_start else "release"] += 1

    def _check_moves(self, moves, nominees):
        cluster, account = self._cluster, self._account
        moved = {cluster.members[move.pod.uid]: move.to for move in moves}
        before = cluster.lasting()
        after = before | moved | {cluster.members[pod.uid]: pod.node_name for pod in nominees}
        newcomers = [each for each in after if after[each] != before.get(each)]
        if unsound := account.why_unsound(after, newcomers, exempt=cluster.lost()):
            raise Violation(f"in a move, {unsound.kind}", unsound)
        if broken_budgets(cluster, moved):
            raise Violation("a move breaks a budget", moved)
        for member, node in moved.items():
            work, queue = member.work, account.queue_of(member)
            if not work.is_service or work.is_foreign or member.is_protected_from_reclaim:
                raise Violation("a pod is moved that never may be", member)
            if work.gang and self.gangs.lacks(work, without(before, moved)):
                raise Violation("a member is moved that its gang needs", member)
            self.gangs.check_sub_groups(work, after)
            if cluster.volume_node(member):
                raise Violation("a pod is moved away from its volume", member)
            asked = member.resources
            was_guaranteed = all(account.is_within(before, queue, k, before[member]) for k in asked)
            if was_guaranteed and not any(account.is_within(after, queue, k, node) for k in asked):
                raise Violation("a guaranteed pod is moved to where it borrows", member)
        self.evictions.update(f"move: {move.reason}" for move in moves)

    def _check_claims(self, kind, name, old, new):
        stored = self._cluster.store.objects[kind].values()
        if kind is kinds.RESOURCE_CLAIMS:
            given = [r.device for each in stored if each.allocated for r in each.allocated.results]
        elif kind is kinds.CLAIMS:
            given = [each.volume_name for each in stored if each.volume_name]
        else:
            return
        if len(given) > len(set(given)):
            raise Violation("a device or a volume is given out twice", given)
