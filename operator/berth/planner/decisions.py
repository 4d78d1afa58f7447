"""What the planner asks the runtime to do."""

from collections.abc import Sequence
from typing import NamedTuple

from berth.allocators.protocol import ClaimRelease
from berth.cluster.pacing import Pause
from berth.model.gangs.membership import GroupRef
from berth.model.gangs.pod_group import Group
from berth.model.gangs.workload import Workload
from berth.model.pod import Pod
from berth.planner.diagnosis.diagnosis import Diagnosis
from berth.planner.move import Move


class Bind(NamedTuple):
    """Bind a pod whose room is already assumed. A Binding that is not made must be reported."""

    pod: Pod
    node: str


class BindMembers(NamedTuple):
    """Bind a gang's members, but only if the PodGroup is still as the planner saw it."""

    group: Group
    binds: list[Bind]


class ReclaimNotice(NamedTuple):
    """Tells a borrower that its budget or its grace period puts a reclaim off only so long."""

    pod: Pod
    until: float


class Wait(NamedTuple):
    """Record that an attempt found no node, or no room for the resize of a pod that has one."""

    pod: Pod
    diagnosis: Diagnosis
    pods_to_update: list[Pod]
    """The pods of its queue entry, itself among them, to which this diagnosis is new."""
    releases: Sequence[ClaimRelease] = ()
    """The claims to clear, so that no device stays allocated to a pod that waits."""
    notices: Sequence[ReclaimNotice] = ()


class Eviction(NamedTuple):
    """One pod to remove, and how to remove it."""

    pod: Pod
    keeps_budgets: bool
    """Whether it goes through the Eviction API, which refuses to break a budget."""
    reclaimed_by: str = ""
    """The Queue that takes back what the pod's own has borrowed, if that is why it goes."""
    grace: int | None = None
    """The seconds that it gets to stop, if that is less than it asks for. It may be terminating."""


class Suspension(NamedTuple):
    """A job to suspend, so that its controller deletes its pods and counts none as failed.

    It is resumed once they have gone, unless someone else has suspended it too.
    """

    job: Workload
    pods: list[Pod]
    """All its pods that have a node and are not leaving. They are in one of the plan's sets."""


class Evict(NamedTuple):
    """A plan to remove pods that are already marked as evicting. Any that stay must be reported."""

    victim_sets: list[list[Eviction]]
    """Each set is one pod, or a gang or a job that goes whole."""
    nominees: list[Pod]
    """The pods that the room is for, if any, on the nodes held for them."""
    group: Group | None
    """The PodGroup that the plan depends on."""
    suspensions: Sequence[Suspension] = ()
    """These jobs' pods are evicted only if suspending the job does not remove them."""
    stranded: frozenset[GroupRef] = frozenset()
    """The victims' gangs that have lacked their minimum for so long that any plan may take them."""
    fresh_start: Sequence[Pod] = ()
    """If the plan is to restart its own gang, stand-ins on the nodes held for the new pods."""

    @property
    def purpose(self) -> str:
        who = self.group.ref if self.group else self.nominees[0]
        if self.resized:
            return f"to make room for the resize of {who}"
        if self.fresh_start:
            return f"to start {who} afresh"
        return f"to make room for {who}" if self.nominees else f"to release {who}"

    @property
    def resized(self) -> Pod | None:
        """The one nominee, if it has its node already and the room is for its resize."""
        return self.nominees[0] if self.nominees and self.nominees[0].demand.resize else None

    @property
    def evictions(self) -> list[Eviction]:
        return [eviction for victim_set in self.victim_sets for eviction in victim_set]


class Preempt(NamedTuple):
    """Evict pods of lower priority for a pod or gang, which waits until they have left."""

    wait: Wait
    plan: Evict


class Release(NamedTuple):
    """Remove the bound members of a gang that has stayed below its minimum for too long."""

    plan: Evict


class Rebalance(NamedTuple):
    """Move pods to nodes where room is already held. Moves that are not made must be reported."""

    policy: str
    moves: list[Move]
    plan: Evict


class CallExtenders(NamedTuple):
    """Ask the extenders about these pods, which are not tried until the answers come."""

    pods: list[Pod]


class Fault(NamedTuple):
    """An error that was raised while deciding. The pod backs off, and the others go on."""

    pod: Pod | None
    """None if it was not an attempt to place a pod."""
    error: Exception
    subject: str = "rebalancing"
    """What was being worked on, if not a pod. A cycle of rebalancing ends there."""


Decision = Bind | BindMembers | Wait | Preempt | Release | Rebalance | CallExtenders | Pause | Fault


def binds_of(decision: Decision | None) -> Sequence[Bind]:
    if isinstance(decision, BindMembers):
        return decision.binds
    return [decision] if isinstance(decision, Bind) else []


def wait_of(decision: Decision | None) -> Wait | None:
    """Returns the wait that a decision is, or that it has beside its evictions."""
    if isinstance(decision, Preempt):
        return decision.wait
    return decision if isinstance(decision, Wait) else None


def plan_of(decision: Evict | Rebalance) -> Evict:
    return decision if isinstance(decision, Evict) else decision.plan
