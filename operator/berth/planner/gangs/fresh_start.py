"""Holds the room in which a gang is to start afresh, until its new pods have taken it."""

import math

from berth.cluster.gangs import STAYING, Gang, Stage
from berth.model.pod import Pod
from berth.planner.arbiter.entitlement import Purpose
from berth.planner.gangs.suspensions import MAX_SUSPENDED_SECONDS
from berth.planner.holds import Holds

# So long may a job take to make its next pod.
_QUIET_SECONDS = 60.0
_MAX_SECONDS = 2 * MAX_SUSPENDED_SECONDS


class FreshStart:
    """The clocks of one gang's hold. The room itself is in `Gang.displacement`."""

    def __init__(self) -> None:
        self.next_due = self._latest = math.inf
        self._pending = 0

    def hold(self, gang: Gang, stand_ins: list[Pod], holds: Holds, now: float) -> None:
        self.end(gang, holds)
        gang.displacement.room = stand_ins
        self.next_due, self._latest = now + _QUIET_SECONDS, now + _MAX_SECONDS
        for pod in stand_ins:
            holds.add(Purpose.VACANCY, pod)

    def review(self, gang: Gang, holds: Holds, now: float) -> None:
        """Ends the hold once the gang has started or has been spared, or its pods fail to come."""
        if not gang.displacement.room:
            return
        is_suspended, pending = bool(gang.displacement.suspended), gang.count(Stage.PENDING)
        if is_suspended or gang.count(Stage.LEAVING) or pending > self._pending:
            self.next_due = min(now + _QUIET_SECONDS, self._latest)
        self._pending = pending
        is_placed = gang.count(*STAYING) and (not is_suspended or gang.need(*STAYING).is_met)
        if is_placed or self.next_due <= now or gang.group is None:
            self.end(gang, holds)

    def end(self, gang: Gang, holds: Holds) -> None:
        for pod in gang.displacement.room:
            holds.drop(Purpose.VACANCY, pod.uid)
        gang.displacement.room, self.next_due = [], math.inf
