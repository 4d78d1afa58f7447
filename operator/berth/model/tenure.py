"""How long a pod will stay on its node."""

from enum import IntEnum

from berth.model import wire


class Tenure(IntEnum):
    TASK = 0
    """It ends by itself."""
    SERVICE = 1
    """It stays until it is deleted."""
    DAEMON = 2
    """It comes back to the same node if it is deleted."""
    STATIC = 3
    """It runs on even if it is deleted."""


def read_tenure(spec: wire.PodSpec, owner: wire.OwnerReference | None) -> Tenure:
    if owner and owner.kind in ("DaemonSet", "Node"):
        return Tenure.DAEMON if owner.kind == "DaemonSet" else Tenure.STATIC
    ends = spec.restart_policy != "Always" or spec.active_deadline_seconds
    return Tenure.TASK if ends else Tenure.SERVICE
