"""Works out what each pod of the history would need, whenever and wherever it starts."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from berth.offline.history.index import History
from berth.offline.history.lives import Life
from berth.offline.input.document import Document
from berth.offline.replay.assumptions import Assumption, Assumptions, Remark

# A pod that was evicted needed at least so much longer. Times in a replay are off by far less.
_MORE_SECONDS = 60.0
# What still waits gives up just after the history's end, and before what still runs frees its room.
MOMENT = 0.05


class Task(NamedTuple):
    """A pod of the history together with its replacements. Times are those of the history."""

    uid: str
    """That of the first of them."""
    life: Life
    document: Document
    length: float
    """The seconds that a job needs. It is infinite for a service."""
    was_running: bool
    """Whether it had started before the replay does."""
    is_over: bool = False
    """Whether it had even ended by then."""
    runs_until: float = -math.inf
    """A job does not end before this."""
    leaves: float = math.inf
    """When a service is deleted, whether or not it has started."""
    gone: float = math.inf
    """When that service has stopped."""
    gives_up: float = math.inf
    """From when on it waits no more."""
    returns: bool = True
    """Whether it is made again after an eviction."""
    stop_seconds: float = math.inf
    """How long it takes to stop, if that is known."""

    def __str__(self) -> str:
        return f"{self.life.namespace}/{self.document.meta('name')}"


class Tasks:
    def __init__(self, history: History, start: float, assumptions: Assumptions) -> None:
        self._history, self._start, self._assumptions = history, start, assumptions
        self.end = max(history.end, start)
        self.median = history.median_length()

    def __iter__(self) -> Iterator[Task]:
        return self._made_of(self._history.chains())

    def following(self, first: Task) -> Iterator[Task]:
        """Yields the late members that come once this pod has started."""
        return self._made_of(self._history.chains(first.uid) if first.life.framework_run else ())

    def _made_of(self, chains: Iterable[tuple[list[Life], Document]]) -> Iterator[Task]:
        for chain, document in chains:
            life = next((each for each in chain if each.ended >= self._start), chain[-1])
            task = Task(
                chain[0].uid,
                life,
                document,
                math.inf,
                life.started < self._start,
                stop_seconds=_stop_seconds(chain),
            )
            if life.ended < self._start:
                self._assume(Remark.OVER_BEFORE, task)
                yield task._replace(is_over=True)
                continue
            if len(chain) > 1:
                self._assume(Remark.REPLACED, task)
            yield self._job(task, chain) if chain[-1].is_task else self._service(task, chain[-1])

    def _service(self, task: Task, last: Life) -> Task:
        task = task._replace(gives_up=self.end + MOMENT, returns=not last.is_disrupted)
        if last.is_disrupted:  # The replay's own eviction, if it makes it too, must come first.
            return task._replace(leaves=last.stopped + 1, gone=last.ended + 1)
        return task._replace(leaves=min(last.stopped, last.ended), gone=last.ended)

    def _job(self, task: Task, chain: list[Life]) -> Task:
        last = chain[-1]
        cut = [min(each.stopped, self.end) - each.started for each in chain if each.may_be_replaced]
        cut = cut if last.is_disrupted or not last.may_be_replaced else cut[:-1]
        least = max([each + _MORE_SECONDS for each in cut if each > -math.inf], default=0.0)
        guess = max(least, self.end - task.life.arrived if self.median is None else self.median)
        if last.started == math.inf:
            self._assume(Assumption.CUT_SHORT if least else Assumption.NEVER_RAN, task)
            gives_up = min(last.stopped, last.ended, self.end + MOMENT)
            return task._replace(length=guess, gives_up=gives_up)
        if last.is_disrupted:
            self._assume(Assumption.CUT_SHORT, task)
            return task._replace(length=guess, returns=False)
        if last.ended < math.inf:
            # Had an earlier try needed no longer than this one, it would not have been evicted.
            ran = max(last.ended - last.started, 0.0)
            return task._replace(length=ran if least <= ran + _MORE_SECONDS else least)
        if last.has_finished:
            self._assume(Assumption.NO_END_TIME, task)
            return task._replace(length=guess)
        self._assume(Assumption.NOT_ENDED, task)
        return task._replace(length=self.end - last.started, runs_until=self.end + 2 * MOMENT)

    def _assume(self, assumption: Assumption | Remark, task: Task) -> None:
        self._assumptions.add(assumption, str(task))


def _stop_seconds(chain: list[Life]) -> float:
    seen = (each for each in chain if max(each.started, each.stopped, each.ended) < math.inf)
    return next((max(each.ended - each.stopped, 0.0) for each in seen), math.inf)
