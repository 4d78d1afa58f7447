"""A Queue, in the form that the planner uses."""

import math
from typing import Any, NamedTuple

from pydantic import ValidationError

from berth.model import wire
from berth.model.interning import Value
from berth.model.quantity import in_units, seconds_of, thousandths
from berth.model.requests import Amounts
from berth.model.schemas.base import problems_in
from berth.model.schemas.queue import QueueSpec, QueueStatus
from berth.model.selectors import NOTHING, Selector

NodeLabels = tuple[tuple[str, str], ...]
"""Names a set of nodes. Empty for all."""

_USAGE_FIELDS = "recentShare", "ownRecentShare", "usage", "accountedUntil"


class Quota(NamedTuple):
    nodes: NodeLabels
    guaranteed: Amounts
    limit: Amounts


class UsageRecord(NamedTuple):
    """The past use of a Queue and all below it, as its status stores it."""

    until: float | None = None
    recent_share: float = 0.0
    own_recent_share: float = 0.0
    months: tuple[tuple[str, tuple[tuple[str, float], ...]], ...] = ()
    """Each month's hours, by resource."""


class Queue(Value, frozen=True):
    name: str
    precedence: int = 0
    namespaces: Selector = NOTHING
    quotas: tuple[Quota, ...] = ()
    weight: int = 1
    reclaim: str = "Guarantee"
    min_run: int = 0
    problem: str = ""
    """Why the spec is unusable. Its pods wait, since a limit may be among what cannot be read."""
    parent: str = ""
    half_life: int | None = None
    stored: UsageRecord | None = None
    """Set only as the Queue is observed. `cluster/quota/accounting.py` has the present figures."""

    @property
    def has_pods(self) -> bool:
        """False for a Queue that is only a parent."""
        return self.namespaces is not NOTHING


def read_queue(found: wire.CustomResource) -> Queue:
    name, source = found.metadata.name, found.spec if isinstance(found.spec, dict) else {}
    problem, stored = "", _stored_usage(found.status)
    try:
        spec = QueueSpec.model_validate(source)
    except ValidationError as invalid:
        broken, problem = {error["loc"][0] for error in invalid.errors()}, problems_in(invalid)
        if "namespaceSelector" in broken:
            return Queue(name, problem=problem, stored=stored)
        spec = QueueSpec.model_validate({k: v for k, v in source.items() if k not in broken})
    quotas = (
        Quota(tuple(sorted(q.node_labels.items())), _amounts(q.guaranteed), _amounts(q.limit))
        for q in spec.quotas
    )
    return Queue(
        name=name,
        precedence=spec.precedence,
        namespaces=spec.namespace_selector.parsed() if spec.namespace_selector else NOTHING,
        quotas=tuple(quotas),
        weight=spec.weight,
        reclaim=spec.reclaim,
        min_run=spec.min_run_seconds,
        problem=problem,
        parent=spec.parent or "",
        half_life=spec.usage_half_life_seconds,
        stored=stored,
    )


def describe(nodes: NodeLabels) -> str:
    """Returns the words that follow an amount on these nodes."""
    return f" on nodes with {','.join(f'{key}={value}' for key, value in nodes)}" if nodes else ""


def _stored_usage(status: Any) -> UsageRecord | None:
    """A field that cannot be read costs only itself, so that the hours outlast an edit by hand."""
    if not isinstance(status, dict):
        return None
    fields = {k: v for k, v in status.items() if k in _USAGE_FIELDS}
    try:
        read = QueueStatus.model_validate(fields)
    except ValidationError as invalid:
        broken = {error["loc"][0] for error in invalid.errors()}
        read = QueueStatus.model_validate({k: v for k, v in fields.items() if k not in broken})
    try:
        until = seconds_of(read.accounted_until) if read.accounted_until else None
    except ValueError:
        until = None
    months = tuple(
        (each.month, tuple((resource, _number(hours)) for resource, hours in each.hours.items()))
        for each in read.usage
    )
    return UsageRecord(until, _number(read.recent_share), _number(read.own_recent_share), months)


def _number(text: str | None) -> float:
    try:
        number = float(text or 0)
    except ValueError:
        return 0.0
    return number if 0 < number < math.inf else 0.0


def _amounts(quantities: dict[str, int | str]) -> Amounts:
    return tuple(sorted((k, in_units(k, thousandths(str(v)))) for k, v in quantities.items()))
