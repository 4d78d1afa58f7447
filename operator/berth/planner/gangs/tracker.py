"""Keeps each gang's place in the queue, its clocks and its vacancies in step with its members."""

import math
from collections import Counter
from collections.abc import Callable, Collection
from functools import partial

from berth.cluster.gangs import CONFIRMED, STAYING, Gang, Obstacle, Stage
from berth.cluster.state import Cluster
from berth.filters.rejection import RequeueOn
from berth.model.gangs.membership import GroupRef
from berth.model.gangs.pod_group import History, StoredGroup
from berth.model.gangs.workload import Workload, group_of_controller, place_of
from berth.model.pod import Pod
from berth.model.reasons import Reason
from berth.planner.arbiter.order import Urgency, rank
from berth.planner.decisions import Evict, Fault
from berth.planner.diagnosis.diagnosis import Diagnosis
from berth.planner.gangs import made_groups, runs, waiting
from berth.planner.gangs.frameworks import composition
from berth.planner.gangs.frameworks.workloads import WorkloadTracker
from berth.planner.gangs.made_groups import GroupWrite
from berth.planner.gangs.promises import update_promise
from berth.planner.gangs.status import (
    GangReport,
    GangTurn,
    Progress,
    Reservation,
    Started,
    advanced,
    report,
)
from berth.planner.gangs.suspensions import Suspensions
from berth.planner.queue.scheduling_queue import SchedulingQueue
from berth.planner.unit import priority_of

_RELEASE_RECHECK_SECONDS = 1.0
_RELEASE_REFUSED_SECONDS = 60.0
_REWRITE_SECONDS = 5.0


class GangTracker:
    """Queues each gang's members, and says when it is overdue, stranded or to be released."""

    def __init__(
        self,
        cluster: Cluster,
        queue: SchedulingQueue,
        names: Collection[str],
        drop_reservation: Callable[[GroupRef], None],
        *,
        imagines_groups: bool,
    ) -> None:
        """`drop_reservation` gets each gang that must give up its reservation, if it has one."""
        self._cluster = cluster
        self._gangs = cluster.gangs
        self._policies = cluster.policies
        self._pacer = cluster.pacer
        self._queue = queue
        self._names = names
        self._imagines_groups = imagines_groups
        self._drop_reservation = drop_reservation
        self._progress: dict[GroupRef, Progress] = {}
        self._changed: dict[GroupRef, None] = {}
        self._unreported: set[GroupRef] = set()
        self._of_other_schedulers: dict[str, tuple[GroupRef, str]] = {}
        self._writes: dict[GroupRef, GroupWrite] = {}
        self._awaiting_budgets: dict[str, set[GroupRef]] = {}
        self._workloads = WorkloadTracker(cluster)
        self._has_newly_stranded = False
        self.stuck: dict[GroupRef, None] = {}
        """The stranded gangs whose last attempt has failed, which a fresh start may help."""
        self.suspensions = Suspensions(cluster, self._touch)

    def observe_group(self, stored: StoredGroup) -> bool:
        """Takes a PodGroup. Returns whether its spec is new."""
        group = stored.group
        gang = self._gangs.named(group.ref)
        known = gang.group if gang.group and gang.group.uid == group.uid else None
        is_superseded = gang.group is not None and gang.group.created > group.created
        if is_superseded or (known and (known.generation > group.generation or known == group)):
            return False
        progress = self._touch(gang)
        progress.diagnosis = None
        if not known:
            progress.history, progress.unread = stored.history, stored
        gang.set_group(group)
        progress.arrivals.update(gang.members[Stage.PENDING])
        return True

    def group_gone(self, ref: GroupRef, uid: str) -> None:
        gang = self._gangs.by_ref.get(ref)
        if gang is not None and gang.group and gang.group.uid == uid:
            gang.set_group(None)
            self._touch(gang).arrivals.update(gang.members[Stage.PENDING])

    def set_member(self, uid: str, member: tuple[Pod, Stage] | None) -> None:
        for gang in self._gangs.set_member(uid, member):
            self._touch(gang).arrivals.add(uid)
        if member and member[0].group and not member[0].wants_gang:
            place = place_of(member[0])
            own = place.gang if place else group_of_controller(member[0])
            if own and (bypassed := self._gangs.by_ref.get(own)) and bypassed.group:
                self._touch(bypassed)

    def observe_workload(self, ref: GroupRef, workload: Workload | None) -> None:
        """Takes a workload, under its kind and name."""
        if workload and workload.is_annotated and workload.makes_pods and workload.is_one_gang:
            self._gangs.named(ref)
        for each in self._workloads.observe(ref, workload):
            if each in self._gangs.by_ref:
                self._touch(self._gangs.by_ref[each])

    def bound(self, gang: Gang, stand_ins: list[Pod], now: float) -> None:
        """Takes a gang's new Bindings, and holds the room that was planned for its late members."""
        progress, holds = self._touch(gang), self._queue.holds
        if stand_ins:
            progress.vacancies.give_up(gang, holds)
        progress.late_hold.first_members_bound(gang, stand_ins, holds, now)

    def set_foreign_member(self, uid: str, pod: Pod | None) -> None:
        """Takes a pending pod of another scheduler, or None once it is not that any more."""
        if old := self._of_other_schedulers.pop(uid, None):
            gang = self._gangs.by_ref[old[0]]
            gang.pending_for_other_schedulers -= Counter([old[1]])
            self._touch(gang)
        if pod and pod.group:
            self._of_other_schedulers[uid] = pod.group, pod.scheduler_name
            gang = self._gangs.named(pod.group)
            gang.pending_for_other_schedulers[pod.scheduler_name] += 1
            self._touch(gang)

    def review_all(self) -> None:
        """Has every gang looked at again, after a change that any might depend on."""
        self._changed.update(dict.fromkeys(self._progress))

    def keep_vacancy(self, lost: Pod, *, has_failed: bool) -> None:
        """Holds a lost member's room, until a review finds that the gang has no use for it."""
        gang = self._gangs.by_ref.get(lost.group) if lost.group else None
        if gang is not None and lost.scheduler_name in self._names:
            self._touch(gang).vacancies.keep(lost, self._queue.holds, has_failed=has_failed)

    def take_writes(self) -> list[GroupWrite]:
        """Returns the PodGroups to make or change. Each comes again until it has been observed."""
        writes, self._writes = self._writes, {}
        return list(writes.values())

    def write_refused(self, ref: GroupRef, cause: str) -> None:
        if ref in self._progress and self._progress[ref].write_refusal != cause:
            self._touch(self._gangs.by_ref[ref]).write_refusal = cause

    def review(self, now: float) -> Gang | Fault | None:
        """Catches up with the changed gangs. Stops at one that must be released, or that fails."""
        while self._changed:
            self._pacer.checkpoint()
            ref, _ = self._changed.popitem()
            gang = self._gangs.by_ref[ref]
            try:
                if self._review(gang, self._progress[ref], now):
                    return gang
            except Exception as error:
                return Fault(None, error, str(ref))
        if self._has_newly_stranded:
            self._has_newly_stranded = False
            self._queue.activate_all()
        return None

    def progress_of(self, gang: Gang) -> Progress:
        return self._progress[gang.ref]

    def with_stored_reservations(self) -> set[GroupRef]:
        """Returns the gangs that had one under the last leader, and have not been tried since."""
        return {ref for ref, progress in self._progress.items() if progress.goes_first}

    def set_turn(self, gang: Gang, turn: GangTurn) -> None:
        if (progress := self._progress[gang.ref]).turn != turn:
            progress.turn = turn
            self._unreported.add(gang.ref)

    def failed(self, gang: Gang, diagnosis: Diagnosis) -> None:
        progress = self._progress[gang.ref]
        progress.diagnosis = diagnosis
        self._unreported.add(gang.ref)
        if progress.reservation is None:
            waiting.note_reservation(progress, None)
        if progress.goes_first:
            self._touch(gang).goes_first = False
        if gang.ref in self._gangs.stranded:
            if self._is_about_to_be_whole(gang):
                self._touch(gang)
            else:
                self.stuck[gang.ref] = None

    def planned(self, plan: Evict, now: float) -> None:
        """Takes a plan whose victims have been marked as evicting."""
        self.suspensions.planned(plan, now)
        for victim in (each.pod for each in plan.evictions):
            if (gang := self._gangs.by_member.get(victim.uid)) and place_of(victim):
                self._touch(gang).vacancies.displaced(victim.uid)
        gang = self._gangs.by_ref.get(plan.group.ref) if plan.group else None
        if gang and gang.displacement.late:  # its nominations take the place of that hold
            self._touch(gang).late_hold.hold(gang, [], self._queue.holds)
        if plan.group and plan.fresh_start:
            gang = self._gangs.by_ref[plan.group.ref]
            self._touch(gang).fresh_start.hold(gang, [*plan.fresh_start], self._queue.holds, now)

    def await_budgets(self, ref: GroupRef) -> None:
        self._awaiting_budgets.setdefault(ref.namespace, set()).add(ref)

    def budget_changed(self, namespace: str) -> None:
        waiting = self._awaiting_budgets.pop(namespace, set())
        self._changed.update(dict.fromkeys(waiting.intersection(self._progress)))

    def claim_template_changed(self, namespace: str) -> None:
        self._changed.update(dict.fromkeys(self._workloads.with_late_members.get(namespace, ())))

    def clock_went_back(self) -> None:
        for ref, progress in self._progress.items():
            progress.no_release_until = -math.inf
            self._changed[ref] = None

    def postpone_release(self, ref: GroupRef, now: float, *, was_refused: bool = False) -> None:
        """Looks at a gang's release again later, by when the watches may show more."""
        wait = _RELEASE_REFUSED_SECONDS if was_refused else _RELEASE_RECHECK_SECONDS
        if ref in self._progress:
            self._progress[ref].no_release_until = until = now + wait
            self._set_alarm(ref, until)

    def reservation_changed(self, old: Reservation | None, new: Reservation | None) -> None:
        if old and (new is None or new.gang != old.gang):
            waiting.note_reservation(self._progress[old.gang], None)
            self._unreported.add(old.gang)
        if new:
            gang, progress = self._gangs.by_ref[new.gang], self._progress[new.gang]
            waiting.note_reservation(progress, new)
            self._unreported.add(new.gang)
            if (due := waiting.lapses_at(gang, progress, self._policies)) < math.inf:
                self._set_alarm(new.gang, due)
        if old and (new is None or new.gang != old.gang or new.lent_until > old.lent_until):
            self._queue.activate_all()  # the next gang may reserve, and more pods may backfill

    def take_reports(self) -> list[GangReport]:
        """Reports on the gangs that may have changed."""
        ready = self._unreported - self._changed.keys()
        self._unreported -= ready
        reports = []
        for ref in ready:
            gang = self._gangs.by_ref[ref]
            if gang.group:
                progress, name = self._progress[ref], self._our_name(gang)
                reports.append(report(gang, gang.group, progress, name, self._gangs))
        return reports

    def waiting_gangs(self) -> list[tuple[GroupRef, str, float | None]]:
        """Returns each gang that waits for its minimum, its reason, and since when it could."""
        return [
            (ref, each.diagnosis.reason if each.diagnosis else "Queued", each.waiting_since)
            for ref, each in self._progress.items()
            if each.place
        ]

    def _touch(self, gang: Gang) -> Progress:
        self._changed[gang.ref] = None
        return self._progress.setdefault(gang.ref, Progress())

    def _review(self, gang: Gang, progress: Progress, now: float) -> bool:
        """Brings one gang up to date. Returns whether it must be released now."""
        is_wanted = self._check_group(gang, progress)
        earlier = gang.count(Stage.EARLIER)
        self._follow_run(gang, progress, now)
        if gang.place and gang.count(Stage.EARLIER) != earlier:  # which says what stage has begun
            self._check_group(gang, progress)
        self._changed.update(dict.fromkeys(self._workloads.find_late_members(gang)))
        progress.late_hold.review(gang, self._queue.holds, now)
        progress.vacancies.review(gang, self._cluster, self._queue.holds, now)
        progress.fresh_start.review(gang, self._queue.holds, now)
        progress.history = advanced(progress.history, gang, now)
        # The time to fit a replacement or a late member starts when it comes.
        if progress.vacancies.awaits_a_job or progress.late_hold.is_patient(gang):
            progress.history = progress.history._replace(partly_bound_since=None)
        if update_promise(gang, self._cluster):
            self._queue.on_cluster_event(RequeueOn.PROTECTION)
        if gang.count(Stage.PENDING) and not gang.need(*STAYING).is_met:
            progress.waiting_since = waiting.waiting_since(gang)
        if waiting.lapses_at(gang, progress, self._policies) <= now:
            self._drop_reservation(gang.ref)
            waiting.rest(gang, progress, self._policies, now)
        self._enqueue_members(gang, progress, now)
        self._unreported.add(gang.ref)
        self._cluster.timers.cancel(gang.ref)
        has_pods = gang.size or gang.pending_for_other_schedulers or progress.vacancies
        if gang.group is None and not (has_pods or is_wanted):
            del self._gangs.by_ref[gang.ref], self._progress[gang.ref]
            self._workloads.assign(gang, None)
            self._unreported.discard(gang.ref)
            self._gangs.stranded.discard(gang.ref)
            return False
        release_at = max(self._release_at(gang, progress), progress.no_release_until)
        self._set_alarms(gang, progress, release_at, now)
        is_due = release_at <= now
        if is_due and self._is_about_to_be_whole(gang):
            self._set_alarm(gang.ref, now + _RELEASE_RECHECK_SECONDS)
            is_due = False
        goes = is_due and gang.group is not None and runs.is_released_outright(gang, gang.group)
        if is_due and not goes and runs.is_job(gang):
            self._has_newly_stranded |= gang.ref not in self._gangs.stranded
            self._gangs.stranded.add(gang.ref)
        else:
            self._gangs.stranded.discard(gang.ref)
        return goes

    def _check_group(self, gang: Gang, progress: Progress) -> bool:
        """Finds the gang's obstacle, if any. Returns whether Berth is to make its PodGroup."""
        workload = composition.workload_for(gang, self._gangs)
        self._workloads.assign(gang, workload)
        write = made_groups.leftover(gang, workload, self._gangs)
        gang.obstacle, gang.later_completions = None, 0
        is_wanted = made_groups.is_wanted(gang, workload, self._gangs)
        if workload and is_wanted:
            write, gang.obstacle = made_groups.compare(gang, workload, progress.write_refusal)
            if write and self._imagines_groups:
                self.observe_group(StoredGroup(made_groups.imagined(write)))
                del self._changed[gang.ref]
                write, gang.obstacle = made_groups.compare(gang, workload, "")
        elif write and self._imagines_groups:
            gang.set_group(None)
            write = None
        elif workload is None and gang.group and gang.group.uid == made_groups.IMAGINED_UID:
            gang.set_group(None)
        elif gang.group and isinstance(problem := self._gangs.priority_of(gang.group), str):
            gang.obstacle = Obstacle(Reason.INVALID_SPEC, f"{gang.ref} is unusable: {problem}")
        if workload and gang.group and gang.group.made_for == workload.uid:
            gang.later_completions = workload.later_completions
        if write:
            self._writes[gang.ref] = write
        else:
            self._writes.pop(gang.ref, None)
            progress.write_refusal = ""
        return is_wanted

    def _follow_run(self, gang: Gang, progress: Progress, now: float) -> None:
        if (group := gang.group) is None:
            return
        stored, progress.unread = progress.unread, None
        if stored:
            runs.resume(gang, stored)
            progress.goes_first = stored.history.last_gain is not None
        elif runs.begin_if_due(gang, group, was_over=progress.was_over):
            progress.history = History()
        progress.was_over, had_started = not gang.live_owners, gang.run.whole_with > 0
        runs.record(gang, group, now)
        jobs = map(self._gangs.workloads_by_uid.get, gang.run.owners)
        gang.reported_successes = sum(job.succeeded for job in jobs if job)
        if stored and self._our_name(gang):
            progress.vacancies.resume(gang, stored.vacancies, self._cluster, self._queue.holds)
        for job in stored.suspended_jobs if stored else ():
            self.suspensions.record(job, gang.ref, now)
        if stored and stored.fresh_start:
            progress.fresh_start.hold(gang, [*stored.fresh_start], self._queue.holds, now)
        if stored and stored.late_members and self._our_name(gang):
            progress.late_hold.hold(gang, [*stored.late_members], self._queue.holds)
        if gang.run.whole_with and not had_started and not stored and self._our_name(gang):
            since, progress.waiting_since = progress.waiting_since, None
            progress.news.append(Started(None if since is None else max(now - since, 0.0)))

    def _enqueue_members(self, gang: Gang, progress: Progress, now: float) -> None:
        queue, pending = self._queue, gang.members[Stage.PENDING]
        place = self._place(gang, progress, now)
        moved = pending.keys() if place != progress.place else progress.arrivals & pending.keys()
        # Members beyond the minimum stay in the gang's entry until their sub-group is whole.
        quorum, entry = None if place else gang.need(*STAYING).quorum, queue.entries.get(gang.ref)
        if quorum and entry:
            moved = {*moved, *(uid for uid in pending if uid in entry.uids)}
        for pod in self._pacer.paced(map(pending.__getitem__, moved)):
            if pod.gated or pod.uid in queue.backoff:
                continue
            if place:
                queue.add(pod, gang.ref, rank(pod, *place))
            elif quorum and not quorum.given([pod]).admits(pod):
                queue.add(pod, gang.ref, rank(pod, pod.priority, Urgency.USUAL))
            else:
                queue.activate([queue.add_alone(pod)])
        progress.place, progress.arrivals = place, set()
        if entry := queue.entries.get(gang.ref):
            queue.activate([entry])
        else:
            progress.diagnosis = None
            self._drop_reservation(gang.ref)

    def _place(self, gang: Gang, progress: Progress, now: float) -> tuple[int, Urgency] | None:
        need = gang.need(*STAYING)
        if (gang.is_usable and need.is_met) or not gang.count(Stage.PENDING):
            return None
        priority = priority_of(gang.at(Stage.PENDING), need)
        if gang.count(*STAYING):
            return priority, Urgency.PARTLY_BOUND
        is_urgent = waiting.urgent_at(progress) <= now
        return priority, Urgency.OVERDUE if is_urgent else Urgency.USUAL

    def _release_at(self, gang: Gang, progress: Progress) -> float:
        group, since = gang.group, progress.history.partly_bound_since
        if group is None or since is None or not group.partial_bind_timeout:
            return math.inf
        if not runs.may_be_released(gang, group):
            return math.inf
        is_ours = any(pod.scheduler_name in self._names for pod in gang.at(*CONFIRMED))
        return since + group.partial_bind_timeout if is_ours else math.inf

    def _is_about_to_be_whole(self, gang: Gang) -> bool:
        is_nominated = any(map(self._queue.holds.nominated_node, gang.members[Stage.PENDING]))
        return is_nominated or gang.count(Stage.ASSUMED) > 0

    def _our_name(self, gang: Gang) -> str | None:
        return min((name for name in gang.scheduler_names if name in self._names), default=None)

    def _set_alarms(self, gang: Gang, progress: Progress, release_at: float, now: float) -> None:
        dues = [release_at, progress.vacancies.next_due, progress.fresh_start.next_due]
        dues.append(progress.late_hold.next_due)
        if progress.place:
            clocks = waiting.overdue_at, waiting.lapses_at
            dues += (
                waiting.urgent_at(progress),
                *(at(gang, progress, self._policies) for at in clocks),
            )
        if gang.ref in self._writes:
            dues.append(now + _REWRITE_SECONDS)
        for due in dues:
            if now < due < math.inf:
                self._set_alarm(gang.ref, due)

    def _set_alarm(self, ref: GroupRef, due: float) -> None:
        self._cluster.timers.set_earliest(ref, due, partial(self._changed.setdefault, ref))
