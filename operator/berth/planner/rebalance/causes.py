"""Why a pod is not moved."""

from enum import Enum
from typing import NamedTuple


class Cause(Enum):
    """Why a pod stays. Each value completes "3 pod(s) ...", and its braces take a detail."""

    LEAVING = "already leaving"
    EVICTION_BLOCKER = "{}"
    OTHER_SCHEDULER = "of another scheduler"
    NOT_SELECTED = "not selected by this policy"
    PINNED = "that policy {} never moves"
    CLAIM = "with a {} (see neverMove)"
    SHARED_VOLUME = "that share a ReadWriteOnce volume with a pod on their node"
    EXTENDER = "whose node an extender must approve"
    NODE_IN_TEMPLATE = "whose template names their node"
    NEEDED_BY_GANG = "needed by their gang"
    RESTARTS_GROUP = "whose loss would restart their whole group"
    GUARANTEED = "within the guarantee of another Queue"
    FEW_REPLICAS = "of a workload with fewer than minReplicas"
    UNREADY_REPLICA = "of a workload with a missing or unready replica"
    BUDGET = "protected by {}"
    EVICTION_REFUSED = "whose eviction was refused ({})"
    COOLDOWN = "in their workload's cooldown"

    STATUS_FULL = "for which the status has no room"
    NAMESPACE_BUSY = "of a namespace with too many moves in flight"
    OVER_LIMIT = "over limits.{}"
    DEPENDS_ON_MOVE = "waiting for the move of a pod that shares a rule or a gang"

    COSTLY_CLAIM = "whose claims take too long to search for"
    NAMED_CLAIM = "held in place by the devices of a ResourceClaim that they name"
    NO_DEVICES = "with no other node that has free devices for their claims"
    NO_FIT = "with no other node that fits"
    NO_MEASURED_NODE = "with no destination that has fresh, settled figures"
    PAST_TARGET = "with no destination that stays within its target"
    AFFINITY_OF_OTHERS = "that other pods must stay near"
    GANG_TOPOLOGY = "that their gang's topology holds in place"
    GUARANTEE_ELSEWHERE = "with no destination within their Queue's guarantee"
    SKEW = "whose move would not even out a topology spread"

    SOFT_ANTI_AFFINITY = "whose move would make a preferred anti-affinity worse"
    SOFT_SPREAD = "whose move would make a ScheduleAnyway spread worse"
    MANY_SPREADS = "that too many ScheduleAnyway constraints count"
    GATHERS = "whose move would put all their workload's replicas on one node"
    DUPLICATES = "whose move would put more of their workload's replicas on one node"
    LESS_PREFERRED = "that fit only on a node that they prefer less"
    SOFT_TAINT = "that fit only on a node with a PreferNoSchedule taint"
    NO_BETTER_NODE = "with no better node that fits"

    NOT_MEASURED = "without a fresh usage figure"
    NO_RELIEF = "that take none of it"
    TOO_SMALL = "of which too many would have to move"
    ONLY_REPLICA = "kept as the only replica while another workload's cooldown ends"
    ONLY_EMPTIER_NODES = "that fit only on an emptier node"
    REFILLED = "whose room other moves would fill again"


class Stays(NamedTuple):
    """The answer that a pod stays where it is."""

    cause: Cause
    detail: object = ""

    def __str__(self) -> str:
        return self.cause.value.format(self.detail)


def outlasts_cooldown(stays: Stays | None) -> bool:
    """Whether there is a cause other than a cooldown, which alone is sure to pass."""
    return stays is not None and stays.cause is not Cause.COOLDOWN
