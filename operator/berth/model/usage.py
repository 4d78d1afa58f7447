"""What metrics.k8s.io says a node or a pod uses."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from berth.model import wire
from berth.model.instants import seconds_of
from berth.model.quantity import CPU, MEMORY, in_units, thousandths

STALE_SECONDS = 180
_SECONDS_IN = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3}
_DURATION_PART = re.compile(r"([0-9.]+)(ms|[hms])")


class Figure(NamedTuple):
    used: Mapping[str, int]
    start: float
    end: float
    """It is an average over the time between the two."""

    def is_fresh(self, now: float) -> bool:
        return abs(now - self.end) <= STALE_SECONDS


def read_figure(metrics: wire.Metrics) -> Figure | None:
    """None if it is malformed or incomplete, which counts as missing."""
    parts = [each.usage for each in metrics.containers] or [metrics.usage]
    try:
        used = {
            name: in_units(name, sum(thousandths(str(part[name])) for part in parts))
            for name in (CPU, MEMORY)
        }
        end = seconds_of(metrics.timestamp)
        window = sum(float(n) * _SECONDS_IN[u] for n, u in _DURATION_PART.findall(metrics.window))
    except (KeyError, ValueError):
        return None
    return Figure(used, end - window, end) if min(used.values()) >= 0 else None
