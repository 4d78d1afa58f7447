"""Bounds the time that selectors take outside a pod's own turn.

A pod's selectors are run before its attempt, at its namespace's cost. But a hold, a Queue's status
or the order of the queue may ask about a pod that has had no turn, and those are charged to nobody.
"""

import math

from berth.allocators.devices.matching import Tick
from berth.cluster.pacing import Pacer

_SECONDS = 0.25
_PERIOD_SECONDS = 5.0


class OutOfTime(Exception):
    """Ends the work on selectors. All that was found until then is kept."""


class Allowance:
    """So many seconds in each period, for all pods together."""

    def __init__(self, pacer: Pacer) -> None:
        self._pacer = pacer
        self._left = 0.0
        self._renewed_at = -math.inf

    def ticker(self) -> Tick:
        """Returns a tick that raises OutOfTime once the allowance is used up."""
        pacer, last = self._pacer, math.inf

        def tick() -> None:
            nonlocal last
            now = pacer.stopwatch()
            if now > self._renewed_at + _PERIOD_SECONDS:
                self._left, self._renewed_at = _SECONDS, now
            self._left -= max(now - last, 0)
            if self._left <= 0:
                raise OutOfTime
            pacer.checkpoint()
            last = pacer.stopwatch()

        return tick
