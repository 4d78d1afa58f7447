"""What is remembered about a gang beyond its pods, and the report made from both."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from berth.cluster.gangs import CONFIRMED, STAYING, Displacement, Gang, Gangs, Stage
from berth.model.gangs.membership import GroupRef
from berth.model.gangs.pod_group import Group, History, Run, StoredGroup
from berth.model.pod import Pod
from berth.model.reasons import Reason
from berth.planner.arbiter.entitlement import Entitlement
from berth.planner.arbiter.order import Age, Rank, Urgency
from berth.planner.diagnosis.diagnosis import UNTRIED, Diagnosis, stated
from berth.planner.gangs.frameworks.late_hold import LateHold
from berth.planner.gangs.fresh_start import FreshStart
from berth.planner.gangs.messages import not_ready, other_schedulers, stopped
from berth.planner.gangs.vacancies import Vacancies


class Reservation(NamedTuple):
    """Room that is held for a gang that has waited too long, or whose pool grows."""

    gang: GroupRef
    rank: Rank
    entitlement: Entitlement
    since: Age
    """That of the eldest gang that has had the reservation in unbroken succession."""
    members: list[Pod]
    """The members, on the nodes where they would start."""
    lent_until: float
    """The last deadline of the pods in the way. Those without one could end at any time."""
    in_the_way: float
    """How much those pods take, in nodes."""
    made_at: float
    holds_guarantee: bool = False
    """Whether it counts on reclaiming, once its Queue's own pods have ended."""
    is_partial: bool = False
    """Whether it has only free room for some members, while nodes arrive for the others."""
    is_provisioned: bool = False
    """Whether the autoscaler has granted the gang's ProvisioningRequest."""
    is_at_limit: bool = False
    """Whether its Queue's limit stops the gang. It then keeps only that Queue's other work out."""

    @property
    def nodes(self) -> list[str]:
        return sorted({pod.node_name for pod in self.members})


IN_LINE = Reason.UNSCHEDULABLE, Reason.QUOTA_EXCEEDED, Reason.WAITING_FOR_NODES, Reason.QUEUED
"""The reasons of work that has a turn."""


class GangTurn(NamedTuple):
    queue: str
    is_guaranteed: bool
    ahead: int
    earliest_start: float | None


class Started(NamedTuple):
    waited: float | None
    """The seconds since it had enough members, if it was seen waiting."""


class Reserved(NamedTuple):
    nodes: int


class ReservationLapsed(NamedTuple):
    rests_until: float


News = Started | Reserved | ReservationLapsed


@dataclass(slots=True)
class Progress:
    """What the tracker remembers about one gang."""

    history: History = field(default_factory=History)
    place: tuple[int, Urgency] | None = None
    """The priority and urgency of the gang's entry. None while members queue one by one."""
    arrivals: set[str] = field(default_factory=set)
    """Pending members that may not be in the right queue entry yet."""
    vacancies: Vacancies = field(default_factory=Vacancies)
    fresh_start: FreshStart = field(default_factory=FreshStart)
    late_hold: LateHold = field(default_factory=LateHold)
    diagnosis: Diagnosis | None = None
    turn: GangTurn | None = None
    no_release_until: float = -math.inf
    reservation: Reservation | None = None
    least_in_the_way: float = math.inf
    """The least that has stood in the way of the present reservation."""
    unread: StoredGroup | None = None
    """A PodGroup seen for the first time, until a review has taken up its run."""
    goes_first: bool = False
    """Whether it had a reservation under the last leader, and has not been tried since."""
    was_over: bool = False
    """Whether no member was live at the last review."""
    waiting_since: float | None = None
    write_refusal: str = ""
    """Why the API server has refused the PodGroup that Berth makes for it."""
    news: list[News] = field(default_factory=list)


class GangReport(NamedTuple):
    """What the runtime needs in order to write a PodGroup's status."""

    group: Group
    history: History
    run: Run
    news: list[News]
    members: int
    bound: int
    running: int
    succeeded: int
    scheduler_name: str | None
    reservation: Reservation | None
    waits: Diagnosis | None
    """Why the gang waits. None once the minimum is bound."""
    displacement: Displacement
    """The gang's own and no copy, so that an older report cannot erase what was written down."""
    turn: GangTurn | None = None


def advanced(history: History, gang: Gang, now: float) -> History:
    """Returns the gang's history, brought up to date with its members."""
    if gang.size == gang.count(Stage.EARLIER):
        is_over = history.phase in ("Succeeded", "Failed")
        has_succeeded = gang.succeeded > 0 and gang.need().is_met and history.phase != "Failed"
        return History(
            phase="Succeeded" if has_succeeded else history.phase if is_over else "Pending"
        )
    bound, is_whole = gang.count(*CONFIRMED), gang.need(*CONFIRMED).is_met
    is_active = gang.count(Stage.PENDING, *STAYING) > 0
    finishing = gang.succeeded > 0 or (history.finishing and bound > 0)
    has_members = bound > 0 or (history.partly_bound_since is not None and gang.may_be_spared)
    is_partly_bound = has_members and not is_whole and not finishing
    since = now if history.partly_bound_since is None else history.partly_bound_since
    if not is_active and gang.count(Stage.SUCCEEDED, Stage.FAILED):
        phase = "Succeeded" if is_whole or not gang.count(Stage.FAILED) else "Failed"
    elif gang.need(Stage.RUNNING).is_met or (finishing and not gang.count(Stage.PENDING)):
        phase = "Running"
    else:
        phase = "Scheduled" if is_whole else "Pending"
    if gang.group and gang.group.problem:
        phase = "Pending"
    since_or_none = since if is_partly_bound else None
    return history._replace(partly_bound_since=since_or_none, finishing=finishing, phase=phase)


def report(
    gang: Gang, group: Group, progress: Progress, name: str | None, gangs: Gangs
) -> GangReport:
    news, progress.news = progress.news, []
    if progress.history.phase != "Pending":
        progress.turn = None
    history, is_ours = progress.history, name or not gang.scheduler_names
    waits = why_it_waits(gang, progress, gangs) if is_ours else _not_ours(gang)
    if waits and waits.reason is Reason.JOB_FAILED:
        history = history._replace(phase="Failed")
    return GangReport(
        group=group,
        history=history,
        run=gang.run,
        news=news,
        members=gang.size - gang.count(Stage.LEAVING, Stage.EARLIER),
        bound=gang.count(*CONFIRMED),
        running=gang.count(Stage.RUNNING),
        succeeded=gang.succeeded,
        scheduler_name=name,
        reservation=progress.reservation,
        waits=waits,
        displacement=gang.displacement,
        turn=progress.turn,
    )


def _not_ours(gang: Gang) -> Diagnosis:
    return stated(
        Reason.OTHER_SCHEDULER,
        other_schedulers(gang.scheduler_names + gang.pending_for_other_schedulers),
    )


def why_it_waits(gang: Gang, progress: Progress, gangs: Gangs) -> Diagnosis | None:
    if progress.history.phase == "Failed":
        if failed := gang.count(Stage.FAILED):
            return stated(Reason.MEMBERS_FAILED, f"{failed} member(s) failed")
        return stopped(gangs.makers_of(gang.ref)) or stated(Reason.MEMBERS_FAILED, "it has failed")
    if progress.history.phase != "Pending":
        return None
    if gang.is_usable and gang.need(*STAYING).is_met:
        return stated(Reason.BINDING, "the members are being bound")
    if missing := not_ready(gang, [pod for pod in gang.at(Stage.PENDING) if not pod.gated], gangs):
        return missing
    return progress.diagnosis or UNTRIED
