"""All that Berth tells Python's garbage collector.

Its records have no cycles, so scanning them frees nothing, and would be a third of a large load.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# Python's defaults would scan the objects of a burst many times over. Yet kopf leaves each event's
# object in a reference cycle, so the youngest generation must not wait long either.
_OPERATOR_THRESHOLDS = 5_000, 100


@contextmanager
def paused() -> Iterator[None]:
    """Collects nothing during work that keeps what it makes, such as imports or a load."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def resume() -> None:
    """Ends a pause early, for a command whose memory would otherwise grow as long as it runs."""
    gc.enable()


def freeze() -> None:
    """Exempts all that exists now, since a full collection over the caches would stall the loop."""
    gc.freeze()


def tune_for_operator() -> None:
    gc.freeze()
    gc.set_threshold(*_OPERATOR_THRESHOLDS)


def collect() -> None:
    """Frees a dropped planner, which has cycles. Left to Python's timing, several would pile up."""
    gc.collect()
