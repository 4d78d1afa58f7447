"""The order in which pending pods are tried: priority, then age, then name.

Pods that no filter can tell apart stand in one line. When the first of a line does not fit, none
of them does, so the whole line is parked at the cost of one attempt.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field

from berth.model.pod import Pod
from berth.planner.feasibility import NoFit
from berth.planner.heap import Heap

Rank = tuple[int, str, str, str]


def rank(pod: Pod) -> Rank:
    return -pod.priority, pod.created, pod.name, pod.namespace


def _shape(pod: Pod) -> Hashable:
    return pod.identity, pod.demand, pod.node_rules, pod.neighbour_rules, pod.unsupported


@dataclass(eq=False, slots=True)
class Line:
    example: Pod
    uids: Heap[str, Rank] = field(default_factory=Heap)
    verdict: NoFit | None = None
    """Why the last attempt failed, if it did."""
    untold: set[str] = field(default_factory=set)
    """Pods that joined after that verdict."""


class Queue:
    def __init__(self) -> None:
        self._lines: dict[Hashable, Line] = {}
        self._line_of: dict[str, Line] = {}
        self._awake: Heap[Line, Rank] = Heap()

    def __len__(self) -> int:
        return len(self._line_of)

    def count_awake(self) -> int:
        return sum(len(line.uids) for line in self._awake)

    def line_of(self, uid: str) -> Line | None:
        return self._line_of.get(uid)

    def holds_alike(self, pod: Pod) -> bool:
        """Whether the pod already stands in the line where it belongs."""
        line = self._line_of.get(pod.uid)
        return line is not None and _shape(line.example) == _shape(pod)

    def add(self, pod: Pod) -> Line:
        """Returns the pod's line, for the caller to wake."""
        shape = _shape(pod)
        line = self._lines.get(shape)
        if line is None:
            line = self._lines[shape] = Line(pod)
        line.uids.set(pod.uid, rank(pod))
        line.untold.add(pod.uid)
        self._line_of[pod.uid] = line
        return line

    def remove(self, uid: str) -> Line | None:
        """Returns the line that the pod stood in."""
        line = self._line_of.pop(uid, None)
        if line is None:
            return None
        line.uids.discard(uid)
        line.untold.discard(uid)
        if not line.uids:
            del self._lines[_shape(line.example)]
            self._awake.discard(line)
        elif line in self._awake:
            self.wake(line)
        return line

    def wake(self, line: Line) -> None:
        self._awake.set(line, line.uids.first()[1])

    def park(self, line: Line, verdict: NoFit) -> list[str]:
        """Returns the pods to which the verdict is news."""
        changed = line.verdict is None or line.verdict.message != verdict.message
        news = sorted(line.uids if changed else line.untold, key=line.uids.rank_of)
        line.verdict, line.untold = verdict, set()
        self._awake.discard(line)
        return news

    def first(self) -> tuple[Line, str] | None:
        if not self._awake:
            return None
        line = self._awake.first()[0]
        return line, line.uids.first()[0]
