"""Plans what becomes of a gang that has stayed below its minimum: a release, or a fresh start."""

from msgspec import structs

from berth.cluster.gangs import CONFIRMED, Gang, Stage
from berth.cluster.state import Cluster
from berth.model.gangs.membership import GroupRef
from berth.model.pod import Pod
from berth.planner.decisions import Evict, Eviction
from berth.planner.gangs.messages import too_varied
from berth.planner.gangs.placement import GangPlacer, find_layout
from berth.planner.gangs.tracker import GangTracker
from berth.planner.holds import Holds
from berth.planner.preemption.evictions import plan_for
from berth.planner.preemption.pdb import DisruptionsAllowed
from berth.planner.unit import entitled, unit_of_gang

# Pending pods cannot pass a search for a fresh start, so those get a small part of the time.
_REST_PER_SECOND = 20
_REST = "rest after a search for a fresh start"


class Releases:
    """Both kinds of plan keep budgets. One that a budget forbids waits for a budget to change."""

    def __init__(self, cluster: Cluster, holds: Holds, gangs: GangTracker) -> None:
        self._cluster = cluster
        self._holds = holds
        self._gangs = gangs

    def release(self, gang: Gang, members: list[Pod]) -> Evict | None:
        allowed = DisruptionsAllowed(self._cluster, strict=True)
        # Whether a pod that is not ready may go is for the Eviction API to say.
        if any(allowed.violations(pod for pod in members if pod.ready)):
            self._gangs.await_budgets(gang.ref)
            return None
        victims = [Eviction(pod, keeps_budgets=True) for pod in members]
        return plan_for([victims], [], gang.group, self._cluster)

    def take_stuck(self) -> GroupRef | None:
        """Returns a stranded gang whose replacements have just found no room."""
        stuck = self._gangs.stuck
        if not stuck or _REST in self._cluster.timers:
            return None
        del stuck[ref := next(iter(stuck))]
        return ref

    def fresh_start(self, ref: GroupRef, now: float) -> Evict | None:
        """Returns a plan to take the gang's members, if it would then fit whole.

        This cannot loop: a gang is stranded again only after it has been whole and lost a member.
        """
        cluster = self._cluster
        gang = cluster.gangs.by_ref[ref] if ref in cluster.gangs.stranded else None
        if gang is None or not gang.is_usable:
            return None
        members = sorted(gang.at(*CONFIRMED), key=lambda pod: pod.name)
        if not all(map(self._comes_back, members)):
            return None
        began = cluster.pacer.spent
        room = self._room_for_all(gang, members)
        if rest := _REST_PER_SECOND * (cluster.pacer.spent - began):
            cluster.timers.set(_REST, now + rest, lambda: None)
        plan = self.release(gang, members) if room else None
        if plan is None or sum(len(each.pods) for each in plan.suspensions) != len(members):
            return None
        return plan._replace(fresh_start=room)

    def _comes_back(self, pod: Pod) -> bool:
        job = self._cluster.gangs.job_of(pod)
        return job is not None and job.can_be_suspended and job.makes_pods

    def _room_for_all(self, gang: Gang, members: list[Pod]) -> list[Pod]:
        """Returns stand-ins for the gang's next pods on their nodes, or none if they do not fit."""
        cluster, holds = self._cluster, self._holds
        pods = [*members, *(pod for pod in gang.at(Stage.PENDING) if not pod.gated)]
        # The extenders can be asked only about pods that exist.
        if any(map(cluster.extender_results.are_needed_for, pods)):
            return []
        afresh = Gang(gang.ref)
        afresh.set_group(gang.group)
        for pod in cluster.pacer.paced(pods):
            afresh.add(structs.replace(pod.on(""), uid=f"{pod.uid}/afresh"), Stage.PENDING)
        unit = unit_of_gang(afresh, afresh.at(Stage.PENDING))
        if not unit.need.given(unit.members).is_met:
            return []
        with cluster.trial(anticipates=True) as trial:
            trial.remove(members)
            unit = entitled(unit, holds).as_borrower()
            with holds.seen_by(unit.requester(may_backfill=False)):
                placer = GangPlacer(cluster, unit)
                layout = None if too_varied(placer) else find_layout(placer, placer.tightest)
                placed = placer.confirmed(layout.placed) if layout and layout.is_complete else None
        return placed or []
