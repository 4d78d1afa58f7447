"""The order in which pending pods are tried: priority, then urgency, then age, then name.

Pods that no filter can tell apart stand in one line. When the first of a line does not fit, none
of them does, so the whole line is parked at the cost of one attempt. A gang below its minimum is
one line too.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import IntEnum

from berth.model.pod import Pod
from berth.planner.feasibility import NoFit
from berth.planner.heap import Heap

Rank = tuple[int, int, str, str, str]


class Urgency(IntEnum):
    PARTLY_BOUND = 0
    OVERDUE = 1
    """The gang may reserve. Going first is what rebuilds its reservation after a restart."""
    USUAL = 2


def rank(pod: Pod, priority: int, urgency: Urgency) -> Rank:
    return -priority, urgency, pod.created, pod.name, pod.namespace


def shape(pod: Pod) -> Hashable:
    rules = pod.node_rules, pod.neighbour_rules, pod.claims, pod.unsupported
    return pod.identity, pod.demand, rules, pod.priority, pod.may_preempt, pod.deadline, pod.group


@dataclass(eq=False, slots=True)
class Line:
    key: Hashable
    uids: Heap[str, Rank] = field(default_factory=Heap)
    verdict: NoFit | None = None
    """Why the last attempt failed, if it did."""
    untold: set[str] = field(default_factory=set)
    """Pods that joined after that verdict."""

    def in_order(self) -> list[str]:
        return sorted(self.uids, key=self.uids.rank_of)


class Queue:
    def __init__(self) -> None:
        self.lines: dict[Hashable, Line] = {}
        self.line_of: dict[str, Line] = {}
        self._awake: Heap[Line, Rank] = Heap()

    def __len__(self) -> int:
        return len(self.line_of)

    def count_awake(self) -> int:
        return sum(len(line.uids) for line in self._awake)

    def add(self, uid: str, key: Hashable, rank: Rank) -> Line:
        """Adds the pod or changes its rank. Returns its line, for the caller to wake."""
        line = self.lines.get(key)
        if line is None:
            line = self.lines[key] = Line(key)
        if uid not in line.uids:
            line.untold.add(uid)
        line.uids.set(uid, rank)
        self.line_of[uid] = line
        return line

    def remove(self, uid: str) -> Line | None:
        """Returns the line that the pod stood in."""
        line = self.line_of.pop(uid, None)
        if line is None:
            return None
        line.uids.discard(uid)
        line.untold.discard(uid)
        if not line.uids:
            del self.lines[line.key]
            self._awake.discard(line)
        elif line in self._awake:
            self.wake(line)
        return line

    def wake(self, line: Line) -> None:
        self._awake.set(line, line.uids.first()[1])

    def put_aside(self, line: Line) -> None:
        self._awake.discard(line)

    def park(self, line: Line, verdict: NoFit) -> list[str]:
        """Returns the pods to which the verdict is news."""
        changed = line.verdict is None or line.verdict.message != verdict.message
        news = sorted(line.uids if changed else line.untold, key=line.uids.rank_of)
        line.verdict, line.untold = verdict, set()
        self.put_aside(line)
        return news

    def first(self) -> Line | None:
        return self._awake.first()[0] if self._awake else None
