"""The one account of a failed attempt, from which every message about it is worded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import NamedTuple

from berth.filters.rejection import Rejection, RequeueOn
from berth.model.pod import Pod
from berth.model.quantity import format_quantities, timestamp_of
from berth.model.reasons import Reason
from berth.model.requests import Amounts
from berth.planner.diagnosis.causes import Cause, NoNodeFits, Stated
from berth.planner.diagnosis.names import InTheWay, Name, Role
from berth.planner.diagnosis.no_victims import NoRoomGained, NoVictims
from berth.planner.diagnosis.provisioning import Provisioning
from berth.planner.diagnosis.shortages import Behind, HeldFor, TooFewNodes
from berth.planner.diagnosis.standing import QueueStanding


@dataclass(frozen=True, eq=False)
class NextMember:
    """The first member that found no node, in the layout that came nearest."""

    pod: Pod
    placed: Sequence[Pod]
    """The members that did, on their nodes."""
    outside: Rejection | None
    """The nodes that its topology rules out."""


class GangFit(NamedTuple):
    """How much of a gang fits."""

    fitting: int
    minimum: int
    short: Amounts
    roles_short: tuple[str, ...]
    next_member: NextMember

    def __str__(self) -> str:
        short = [f"short of {format_quantities(self.short)}"] if self.short else []
        return "; ".join([f"{self.fitting} of {self.minimum} fit", *short, *self.roles_short])


class Diagnosis(NamedTuple):
    """Why a pod or gang has to wait."""

    cause: Cause
    requeue_on: RequeueOn = RequeueOn.NONE
    lacks_only_room: bool = False
    """Whether some node is ruled out by nothing but its pods' requests and ports."""
    gang: GangFit | None = None
    """If it is set, the cause is about the gang's next member."""
    behind: Behind | None = None
    """None if the nodes are simply busy."""
    preemption: NoVictims | None = None
    """None if it helps, or if there is nobody to displace."""
    nominated: tuple[str, ...] = ()
    """The nodes on which room is held while pods leave."""
    put_off_since: float | None = None
    """When borrowers first put its reclaim off. The pod's condition keeps this across a restart."""
    standing: QueueStanding | None = None
    """Set if other Queues use what it finds no room for."""
    unattended: Stated | None = None
    """Set by the offline commands if no scheduler is at work on it. The rest is what would be."""
    provisioning: Provisioning | None = None
    """Set if Berth itself asks for the nodes, so that no autoscaler may add them for the pods."""

    def with_behind(self, behind: Behind | None) -> "Diagnosis":
        if not isinstance(behind, HeldFor):
            return self._replace(behind=behind)
        requeue_on = self.requeue_on | RequeueOn.HOLDS | RequeueOn.PROTECTION
        return self._replace(behind=behind, requeue_on=requeue_on)

    @property
    def reason(self) -> Reason:
        if self.provisioning and not self.unattended:
            return Reason.WAITING_FOR_NODES
        return (self.unattended or self.cause).reason

    @property
    def scarcest(self) -> tuple[str, ...]:
        return self.cause.scarcest if isinstance(self.cause, NoNodeFits) else ()

    @property
    def message(self) -> str:
        """For the waiter's own namespace. A single pod's starts as kube-scheduler's does."""
        return self._words(reveals=False)

    @property
    def shown(self) -> tuple[Reason, str, str]:
        """The reason, the message and the lastProbeTime of the pod's condition."""
        since = self.put_off_since
        return self.reason, self.message, "" if since is None else timestamp_of(since)

    @property
    def full_message(self) -> str:
        """The same with all names, for those who may list every pod."""
        return self._words(reveals=True)

    @property
    def headline(self) -> str:
        """The full message with the cause first and the counts of nodes after it."""
        sentences = self.first_sentences
        if isinstance(self.cause, NoNodeFits):
            sentences.append(self.cause.headline)
        else:
            sentences.insert(0, self.cause.words(True))
        if isinstance(self.preemption, NoRoomGained):
            sentences += self._no_victims(reveals=True)
        return self.after_what_is(" ".join(sentences))

    @property
    def first_sentences(self) -> list[str]:
        """All that goes before the nodes' figures, with all names."""
        fit, behind = [f"{self.gang}."] if self.gang else [], self._behind(reveals=True)
        kept = [] if isinstance(self.preemption, NoRoomGained) else self._no_victims(reveals=True)
        first = behind + fit if isinstance(self.behind, HeldFor) else fit + behind
        return [
            *first,
            *(each[0].upper() + each[1:] for each in kept),
            *self._standing(reveals=True),
        ]

    @property
    def in_the_way(self) -> list[InTheWay]:
        """Refers to each object that the full message names as a cause."""
        parts = self.cause, None if self.nominated else self.behind, self.preemption, self.standing
        return list(dict.fromkeys(ref for part in parts for ref in _refs(part)))

    def after_what_is(self, would_be: str) -> str:
        if self.unattended is None:
            return would_be
        return f"{self.unattended.text} If Berth tried it now: {would_be}"

    def _words(self, *, reveals: bool) -> str:
        cause, no_victims = self.cause.words(reveals), self._no_victims(reveals=reveals)
        behind, standing = self._behind(reveals=reveals), self._standing(reveals=reveals)
        if self.gang:
            sentences = [f"{self.gang}.", *behind, *standing, f"For the next member, {cause}"]
            return self.after_what_is(" ".join([*sentences, *no_victims]))
        return self.after_what_is(" ".join([cause, *behind, *standing, *no_victims]))

    def _behind(self, *, reveals: bool) -> list[str]:
        if nodes := self.nominated:
            where = nodes[0] if len(nodes) == 1 else f"{len(nodes)} nodes"
            return [f"Waiting for pods to leave {where}."]
        is_moot = self.provisioning and isinstance(self.behind, TooFewNodes)
        parts = self.provisioning, None if is_moot else self.behind
        return [each.words(reveals) for each in parts if each]

    def _standing(self, *, reveals: bool) -> list[str]:
        return [self.standing.words(reveals)] if self.standing else []

    def _no_victims(self, *, reveals: bool) -> list[str]:
        return [f"preemption: {self.preemption.words(reveals)}"] if self.preemption else []


def _refs(part: object) -> Iterator[InTheWay]:
    """A cause names a Queue in its field `queue`, and any other object by a `Name`."""
    for field in fields(part) if is_dataclass(part) else ():
        value = getattr(part, field.name)
        if field.name == "queue" and value:
            yield InTheWay(Role.QUEUE, "Queue", value)
        names = value if isinstance(value, frozenset) else [value]
        yield from sorted(each.ref for each in names if isinstance(each, Name) and each.ref)


def stated(reason: Reason, text: str, requeue_on: RequeueOn = RequeueOn.NONE) -> Diagnosis:
    return Diagnosis(Stated(reason, text), requeue_on)


GATED = stated(Reason.SCHEDULING_GATED, "waiting for its scheduling gates to go")
UNTRIED = stated(Reason.QUEUED, "waiting for its turn")
