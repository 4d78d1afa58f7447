"""The one account of a failed attempt, from which every message about it is worded."""

from typing import NamedTuple

from berth.filters.rejection import RequeueOn
from berth.model.quantity import format_quantities, timestamp_of
from berth.model.reasons import Reason
from berth.model.requests import Amounts
from berth.planner.diagnosis.causes import Cause, NoNodeFits, Stated
from berth.planner.diagnosis.no_victims import NoVictims
from berth.planner.diagnosis.shortages import Behind


class GangFit(NamedTuple):
    """How much of a gang fits."""

    fitting: int
    minimum: int
    short: Amounts
    roles_short: tuple[str, ...]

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

    @property
    def reason(self) -> Reason:
        return self.cause.reason

    @property
    def scarcest(self) -> tuple[str, ...]:
        return self.cause.scarcest if isinstance(self.cause, NoNodeFits) else ()

    @property
    def message(self) -> str:
        """For the waiter's own namespace. It starts as kube-scheduler's does."""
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
        """The full message with its most telling sentence first, for a line that may be cut."""
        if not isinstance(self.cause, NoNodeFits):
            return self.full_message
        lead = f"{self.gang}. " if self.gang else ""
        return " ".join([lead + self.cause.headline(reveals=True), *self._ending(reveals=True)])

    def _words(self, *, reveals: bool) -> str:
        lead = f"{self.gang}. For the next member, " if self.gang else ""
        return " ".join([lead + self.cause.words(reveals), *self._ending(reveals=reveals)])

    def _ending(self, *, reveals: bool) -> list[str]:
        sentences = [f"preemption: {self.preemption.words(reveals)}"] if self.preemption else []
        if nodes := self.nominated:
            where = nodes[0] if len(nodes) == 1 else f"{len(nodes)} nodes"
            return [*sentences, f"Waiting for pods to leave {where}."]
        return sentences + ([self.behind.words(reveals)] if self.behind else [])


def stated(reason: Reason, text: str, requeue_on: RequeueOn = RequeueOn.NONE) -> Diagnosis:
    return Diagnosis(Stated(reason, text), requeue_on)


GATED = stated(Reason.SCHEDULING_GATED, "waiting for its scheduling gates to go")
UNTRIED = stated(Reason.QUEUED, "waiting for its turn")
