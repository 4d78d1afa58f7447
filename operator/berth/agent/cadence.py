"""Decides when a load is worth writing."""

import math
from random import Random

from berth.agent.sampler import Load

# 5,000 steady nodes write about 67 times a second, and a report outlasts one lost heartbeat.
_HEARTBEAT_SECONDS = (70, 80)
_SHORTEST_GAP_SECONDS = 3.0
# A change is real if it is this much of the whole, or a quarter of itself and above the noise.
_LARGE = 0.1
_NOISE = 0.05
_LINK_NOISE = 0.01
# Stands in for a link of unknown speed.
_GIGABIT = 125_000_000


class Cadence:
    def __init__(self, cores: int, memory: int, random: Random) -> None:
        self._cores = cores
        self._memory = memory
        self._random = random
        self._written: Load | None = None
        self._earliest = self._latest = -math.inf

    def is_due(self, load: Load, now: float) -> bool:
        if now < self._earliest:
            return False
        return now >= self._latest or self._written is None or self._differs(self._written, load)

    def written(self, load: Load, now: float) -> None:
        self._written, self._earliest = load, now + _SHORTEST_GAP_SECONDS
        self._latest = now + self._random.uniform(*_HEARTBEAT_SECONDS)

    def failed(self, now: float) -> None:
        """Spread out, so that the nodes do not all come back at once after an outage."""
        self._written = None
        self._earliest = now + self._random.uniform(1, 10)

    def _differs(self, old: Load, new: Load) -> bool:
        if (old.traffic is None, old.capacity) != (new.traffic is None, new.capacity):
            return True
        link, pairs = (
            new.capacity or _GIGABIT,
            zip(old.traffic or (), new.traffic or (), strict=True),
        )
        arrived = [max(each) for name, each in new.pods.items() if name not in old.pods]
        return (
            _is_real(old.cores, new.cores, self._cores, _NOISE)
            or _is_real(old.memory, new.memory, self._memory, _NOISE)
            or any(_is_real(before, after, link, _LINK_NOISE) for before, after in pairs)
            or max(arrived, default=0) > _LINK_NOISE * link
        )


def _is_real(old: float, new: float, whole: float, noise: float) -> bool:
    change = abs(new - old)
    return change > _LARGE * whole or change > max(max(old, new) / 4, noise * whole)
