"""What the objects do not say about a cluster: how long things take, and what goes wrong."""

import math
from collections.abc import Collection
from enum import Enum, auto

from berth.model.pod import Pod
from berth.model.quantity import seconds_of


class Write(Enum):
    """A request that the API server may refuse."""

    BINDING = auto()
    NOMINATION = auto()
    EVICTION = auto()


class Behaviour:
    """By default all is done at once, nothing fails, and pods run until they are deleted."""

    latency = 0.0
    """The seconds from a decision to its writes, and from a change to a controller's answer."""

    def succeeds_at(self, pod: Pod) -> float:
        """Returns when a pod that has started, or is terminating, has done its work."""
        return math.inf

    def stops_at(self, pod: Pod) -> float:
        """Returns when a terminating pod has stopped, unless its work is done before."""
        return seconds_of(pod.deletion_due)

    def refuses(self, write: Write, pod: Pod) -> bool:
        return False

    def refused_by_extenders(self, pod: Pod) -> Collection[str]:
        """Returns the nodes that the pod may not use."""
        return ()
