"""The Queue resource. Its docstrings are what `kubectl explain` prints."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from berth.model.quantity import thousandths
from berth.model.schemas.base import (
    MAX_INT32,
    Conditions,
    LabelMap,
    LabelSelector,
    Model,
    Quantity,
    Seconds,
    Timestamp,
    cel,
    is_resource_name,
)

MAX_QUOTAS = 16
MAX_LEVELS = 5
MAX_METERED_RESOURCES = 256
MAX_MONTHS = 13
DEFAULT_HALF_LIFE_SECONDS = 7 * 24 * 3600
_NAME = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"
_MAX_RESOURCES = 16
_ABOVE_LIMIT = "a guarantee must not be above its limit"
_NOT_A_RESOURCE = (
    "each key must be cpu, memory, ephemeral-storage, pods, hugepages-SIZE"
    " or a name with a domain, such as nvidia.com/gpu"
)


def _check_names(amounts: dict[str, int | str]) -> dict[str, int | str]:
    if not all(map(is_resource_name, amounts)):
        raise ValueError(_NOT_A_RESOURCE)
    return amounts


def _as_quantity(value: str) -> str:
    return f"(type({value}) == string ? quantity({value}) : quantity('0').add(int({value})))"


Resources = Annotated[
    dict[str, Quantity],
    Field(
        max_length=_MAX_RESOURCES,
        json_schema_extra=cel(
            "self.all(k, k in ['cpu', 'memory', 'ephemeral-storage', 'pods']"
            " || k.startsWith('hugepages-')"
            " || (k.contains('/') && !format.qualifiedName().validate(k).hasValue()))",
            _NOT_A_RESOURCE,
        ),
    ),
    AfterValidator(_check_names),
]
Amounts = Annotated[dict[str, str], Field(max_length=2 * _MAX_RESOURCES)]


class QuotaSpec(Model):
    """A guarantee and a limit on one set of nodes."""

    # Kubernetes 1.32 overlooks the maxLength of an int-or-string, and refuses a rule that reads
    # one directly as too costly. So each is first bound to a variable.
    model_config = ConfigDict(
        json_schema_extra=cel(
            "!has(self.guaranteed) || !has(self.limit) || self.guaranteed.all(k, !(k in self.limit)"
            " || [self.guaranteed[k]].all(g, [self.limit[k]].all(l,"
            f" {_as_quantity('g')}.compareTo({_as_quantity('l')}) <= 0)))",
            _ABOVE_LIMIT,
        )
    )

    node_labels: LabelMap = {}
    """The nodes that this entry is about. All if absent."""
    guaranteed: Resources = {}
    """What the Queue gets whenever it asks, taken back from borrowers if need be."""
    limit: Resources = {}
    """The most that it may use, however much is idle. Lowering this evicts nothing."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name in self.guaranteed.keys() & self.limit.keys():
            if thousandths(str(self.guaranteed[name])) > thousandths(str(self.limit[name])):
                raise ValueError(_ABOVE_LIMIT)
        return self


class QueueSpec(Model):
    namespace_selector: LabelSelector | None = None
    """The namespaces whose pods count toward it, whichever scheduler binds them. {} is all. A
    Queue without one is only a parent."""
    parent: Annotated[str, Field(max_length=253, pattern=_NAME)] | None = None
    """Another Queue, whose limits bind all below it together, and whose guarantees cover them. A
    tree has five levels at most."""
    precedence: Annotated[int, Field(ge=-MAX_INT32 - 1, le=MAX_INT32)] = 0
    """Of the Queues that select a namespace, it is in the one with the highest precedence, then
    the first by name. 0 if absent."""
    quotas: Annotated[list[QuotaSpec], Field(max_length=MAX_QUOTAS)] = []
    """Every entry that covers a node holds there."""
    weight: Annotated[int, Field(ge=1, le=MAX_INT32)] = 1
    """Its part, among its siblings, of what nobody is guaranteed. 1 if absent."""
    reclaim: Literal["Guarantee", "FairShare", "Never"] = "Guarantee"
    """Guarantee, the default, evicts borrowers for work that fits within the guarantee. FairShare
    also does so to even out what is borrowed. Never only waits."""
    min_run_seconds: Seconds = 0
    """Its own pods are not reclaimed while they are younger than this. 0 if absent."""
    usage_half_life_seconds: Seconds | None = None
    """After this long, what it has borrowed counts half as much against its turn. 0 remembers
    nothing. If absent, the parent's, or else a week."""


class QuotaStatus(Model):
    """The figures for one entry of spec.quotas."""

    guaranteed: Amounts = {}
    """What the spec guarantees."""
    used: Amounts = {}
    """What bound and terminating pods take, and what is held or promised for pods to come."""
    borrowed: Amounts = {}
    """The part of that above the guarantee."""
    waiting: Amounts = {}
    """What the pending pods ask for that could run on these nodes."""


class SummaryStatus(Model):
    guaranteed: str = ""
    """Of all entries."""
    used: str = ""
    """Of all entries."""
    borrowed: str = ""
    """Of all entries."""
    waiting: str = ""
    """Of all entries."""


class MonthlyUsage(Model):
    month: Annotated[str, Field(pattern=r"^[0-9]{4}-[0-9]{2}$")]
    """Such as 2026-12, in UTC."""
    hours: Annotated[dict[str, str], Field(max_length=MAX_METERED_RESOURCES)] = {}
    """What bound pods have requested, in hours of a device, a core or a GiB."""


class QueueStatus(Model):
    observed_generation: int = 0
    """The generation of the spec that Berth last read."""
    quotas: Annotated[list[QuotaStatus], Field(max_length=MAX_QUOTAS)] = []
    """In the order of the spec. A parent's figures include all below it."""
    share: str = "0"
    """The largest part of any resource that it borrows, divided by its weight."""
    recent_share: str = "0"
    """Its share, averaged over time by usageHalfLifeSeconds, as of accountedUntil."""
    own_recent_share: str | None = None
    """The same for a parent's own pods, which take turns with its children."""
    usage: Annotated[list[MonthlyUsage], Field(max_length=MAX_MONTHS)] = []
    """The last 13 months, the latest last. A parent's hours include all below it."""
    accounted_until: Timestamp | None = None
    """The time up to which usage is counted. An idle Queue's status is not written."""
    path: str = ""
    """Its ancestors' names and its own, such as research/vision, to sort a tree by."""
    summary: SummaryStatus = SummaryStatus()
    """The same figures as text, for kubectl's columns."""
    conditions: Conditions = []
    """Ready is True when the spec is in effect. Guaranteed is False when a parent or the usable
    nodes cannot keep all guarantees, or namespaces without a Queue keep this one unmet."""


class Queue(Model):
    """A team's guarantees and limits. The labels of a namespace decide which Queue it is in."""

    spec: QueueSpec
    """Its namespaces, and what they may use."""
    status: QueueStatus = QueueStatus()
    """What they use, borrow and wait for."""
