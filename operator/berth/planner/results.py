"""What the runtime reports back to the planner once it has acted on a decision."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from berth.cluster.extender_results import ExtenderResult
from berth.model.gangs.membership import GroupRef
from berth.model.gangs.pod_group import Group
from berth.model.pod import Pod
from berth.model.provisioning import Request
from berth.model.usage import UsageSample
from berth.planner.decisions import Evict, Rebalance


class Bound(NamedTuple):
    """A Binding gave an error, but a read found the pod on a node, perhaps on another one."""

    pod: Pod


class Gone(NamedTuple):
    """An assumed pod will never need its room."""

    uid: str


class BindFailed(NamedTuple):
    """The pod is known to have no node. It gives up its room and backs off."""

    uid: str


class Writing(NamedTuple):
    """The claims of assumed pods are being written, or no longer.

    Meanwhile their devices stay taken even if the pods are deleted, since the writes may land.
    """

    pods: Sequence[Pod]
    begins: bool


class BindCancelled(NamedTuple):
    """No Binding was sent, since the PodGroup is no longer as the planner saw it."""

    uids: Sequence[str]
    group: Group


class GroupRefused(NamedTuple):
    """The API server has refused the PodGroup that Berth makes for a workload."""

    ref: GroupRef
    cause: str


class RequestRefused(NamedTuple):
    """The API server has refused a ProvisioningRequest, or one of its PodTemplates."""

    request: Request
    cause: str


class OwnerGone(NamedTuple):
    """A direct read has shown that the pod's Job or StatefulSet does not exist."""

    pod: Pod


class Evicted(NamedTuple):
    """The evictions are over."""

    decision: Evict | Rebalance
    spared: Collection[str] = ()
    """The victims that stay, since the plan was no longer wanted when their turn came."""


class EvictionRefused(NamedTuple):
    """The API server refused to remove one victim, which ended the plan."""

    decision: Evict | Rebalance
    spared: Collection[str]
    """That victim, and all that had not gone yet."""
    victim: Pod
    cause: str


class PlanAbandoned(NamedTuple):
    """Nobody was evicted, since the plan could not be confirmed or written down."""

    decision: Evict | Rebalance


class ExtendersAnswered(NamedTuple):
    """The extenders have been asked about one pod."""

    uid: str
    result: ExtenderResult | None
    """None if a call failed, which makes the pod back off."""


class UsagePolled(NamedTuple):
    """A poll of metrics.k8s.io is over. The nodes' samples have been observed one by one."""

    of_pods: Mapping[str, UsageSample]
    """The pods' usage samples, by UID."""
    problem: str = ""
    """Why it failed, if it did."""


Result = (
    Bound
    | Gone
    | BindFailed
    | Writing
    | BindCancelled
    | GroupRefused
    | RequestRefused
    | OwnerGone
    | Evicted
    | EvictionRefused
    | PlanAbandoned
    | ExtendersAnswered
    | UsagePolled
)
Report = Callable[[Result], None]
"""`Scheduler.report`, with the clock filled in."""
