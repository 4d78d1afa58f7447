"""A waiting gang's clocks: when it goes first, when it may reserve, and when that lapses."""

import math

from berth.cluster.gangs import STAYING, Gang, Stage
from berth.cluster.policies import EffectivePolicy, Policies
from berth.model.quantity import seconds_of
from berth.model.schemas.pod_group import MAX_LISTED_NODES
from berth.planner.gangs.status import Progress, Reservation, ReservationLapsed, Reserved

# A gang goes ahead of single pods after this wait. It is the same for all, so that none can pass
# an older one by its own reserveAfterSeconds.
_URGENT_AFTER_SECONDS = 300.0


def waiting_since(gang: Gang) -> float | None:
    """Returns when enough members existed, which can still be told after a restart."""
    created = sorted(pod.created for pod in gang.at(Stage.PENDING))
    needed = gang.need(*STAYING).size - gang.late.size
    if gang.group is None or not 0 < needed <= len(created):
        return None
    return max(gang.group.created, seconds_of(created[needed - 1]))


def urgent_at(progress: Progress) -> float:
    if progress.goes_first:
        return -math.inf
    since = progress.waiting_since
    return math.inf if since is None else since + _URGENT_AFTER_SECONDS


def overdue_at(gang: Gang, progress: Progress, policies: Policies) -> float:
    """Returns when the gang may reserve."""
    if gang.group is None or progress.waiting_since is None or not gang.size:
        return math.inf
    wait = max(gang.group.reserve_after, _policy(gang, policies).min_reserve_after)
    return max(progress.waiting_since + wait, progress.history.rests_until or -math.inf)


def lapses_at(gang: Gang, progress: Progress, policies: Policies) -> float:
    if progress.reservation is None or progress.history.last_gain is None or not gang.size:
        return math.inf
    return progress.history.last_gain + (_policy(gang, policies).reservation_timeout or math.inf)


def note_reservation(progress: Progress, reservation: Reservation | None) -> None:
    """Takes the gang's reservation as it has just been planned, or None once it has none."""
    if reservation is None:
        progress.reservation, progress.least_in_the_way = None, math.inf
        progress.history = progress.history._replace(last_gain=None, reserved_nodes=())
        return
    last_gain, now = progress.history.last_gain, reservation.made_at
    if progress.reservation is None and last_gain is None:
        progress.news.append(Reserved(len(reservation.nodes)))
    has_gained = progress.reservation and reservation.in_the_way < progress.least_in_the_way
    last_gain = now if has_gained or last_gain is None else min(last_gain, now)
    nodes = tuple(reservation.nodes) if len(reservation.nodes) <= MAX_LISTED_NODES else ()
    progress.history = progress.history._replace(
        last_gain=last_gain, rests_until=None, reserved_nodes=nodes
    )
    progress.least_in_the_way = min(progress.least_in_the_way, reservation.in_the_way)
    progress.reservation = reservation


def rest(gang: Gang, progress: Progress, policies: Policies, now: float) -> None:
    until = now + _policy(gang, policies).reservation_timeout
    progress.history = progress.history._replace(rests_until=until)
    progress.news.append(ReservationLapsed(until))


def _policy(gang: Gang, policies: Policies) -> EffectivePolicy:
    return policies.effective(gang.eldest.identity)
