"""The reasons that Berth gives in the conditions of pods and PodGroups that wait."""

from enum import StrEnum


class Reason(StrEnum):
    UNSCHEDULABLE = "Unschedulable"
    """Autoscalers add nodes for pods with this reason, and for no others."""
    QUOTA_EXCEEDED = "QuotaExceeded"
    LIMIT_EXCEEDED = "LimitExceeded"
    INVALID_SPEC = "InvalidSpec"
    UNSUPPORTED_FEATURE = "UnsupportedFeature"
    WAITING_FOR_NAMESPACE = "WaitingForNamespace"
    WAITING_FOR_WORKLOAD = "WaitingForWorkload"
    WAITING_FOR_CLAIM = "WaitingForClaim"
    POD_GROUP_NOT_FOUND = "PodGroupNotFound"
    NOT_ENOUGH_MEMBERS = "NotEnoughMembers"
    OTHER_SCHEDULER = "OtherScheduler"
    MEMBERS_FAILED = "MembersFailed"
    SCHEDULING_GATED = "SchedulingGated"
    SCHEDULER_ERROR = "SchedulerError"
    QUEUED = "Queued"
    BINDING = "Binding"
    WOULD_BE_PLACED = "WouldBePlaced"
    """Only the offline commands give this."""
