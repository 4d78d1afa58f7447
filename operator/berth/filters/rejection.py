"""What a filter answers."""

from enum import Flag, auto
from typing import NamedTuple

from berth.cluster.arrays import Mask


class Obstacle(Flag):
    """What would have to change among the placed pods. A change of nodes can lift any rejection."""

    NONE = 0
    ROOM = auto()
    """A pod on that node must give up resources or a port."""
    OWN_RULES = auto()
    """A pod that this pod's rules match must come or go."""
    OTHERS_RULES = auto()
    """A pod whose anti-affinity matches this pod must go."""


class Rejection(NamedTuple):
    nodes: Mask
    reason: str
    """In kube-scheduler's words."""
    obstacle: Obstacle = Obstacle.NONE
