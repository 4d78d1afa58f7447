"""What a filter returns: the nodes that it rejects, why, and what could change that."""

from collections.abc import Callable, Sequence
from enum import Flag, auto
from typing import NamedTuple

from berth.cluster.indexes.rows import Mask, Vector
from berth.model.pod import Pod

_SINGULAR = {"were": "was", "are": "is", "have": "has", "do": "does", "don't": "doesn't"}


class RequeueOn(Flag):
    """The events that could lift a rejection. A change of nodes can lift any."""

    NONE = 0
    ROOM = auto()
    """A pod on that node must give up resources or a port."""
    OWN_RULES = auto()
    """A pod that this pod's rules match must come or go."""
    OTHERS_RULES = auto()
    """A pod whose anti-affinity matches this pod must go."""
    CLAIMS = auto()
    """Something that a claim needs must come free, such as a volume, an attach slot or a device."""
    DEVICES = auto()
    """A ResourceSlice, a DeviceClass or a device's taints must change."""
    LOAD = auto()
    """A node's measured load must fall, or its usage sample go stale."""
    OUTSIDE = auto()
    """A plugin or an extender must give another answer."""
    QUOTA = auto()
    """The pod's Queue must use less."""
    SHARES = auto()
    """Another Queue must borrow more. No filter returns this."""
    PROTECTION = auto()
    """A pod that this pod could displace must lose its protection. No filter returns this."""
    HOLDS = auto()
    """A hold must end, which outdates a message that names its holder. No filter returns this."""


class Shortfall(NamedTuple):
    """How removing a node's own pods would lift a rejection."""

    excess: Vector
    """How much must go from each node. Where it is not positive, nothing."""
    freed_by: Callable[[Pod], float]
    """How much of the excess the removal of one pod takes away."""
    resource: str = ""
    """The resource that is short. Empty if the excess is about labels, rules, ports or claims."""
    suffices: Callable[[int, Sequence[Pod]], bool] | None = None
    """Set if making up the excess may not be enough. It takes a node's row, and the pods gone."""


class Rejection(NamedTuple):
    """The nodes that a filter rejects for one reason."""

    nodes: Mask
    reason: str
    """In kube-scheduler's words."""
    requeue_on: RequeueOn = RequeueOn.NONE
    shortfall: Shortfall | None = None
    detail: Callable[[Mask], str] | None = None
    """Gives a sentence for the message, about the nodes that are counted under this reason."""
    has_own_subject: bool = False
    """Whether the reason is not about nodes, and so cannot follow a node's name as it is."""

    @property
    def of_one_node(self) -> str:
        if self.has_own_subject:
            return f"is ruled out ({self.reason})"
        verb, space, rest = self.reason.removeprefix("node(s) ").partition(" ")
        return _SINGULAR.get(verb, verb) + space + rest


def exceeding(shortfall: Shortfall, reason: str, requeue_on: RequeueOn) -> Rejection:
    """Rejects the nodes on which the shortfall has an excess."""
    return Rejection(shortfall.excess > 0, reason, requeue_on, shortfall)
