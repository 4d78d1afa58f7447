"""The rebalance sections of a SchedulingPolicy. Docstrings are what `kubectl explain` prints."""

import re
from functools import cache
from typing import Annotated, Literal, Self
from zoneinfo import available_timezones

from pydantic import AfterValidator, ConfigDict, Field, ValidationInfo, model_validator

from berth.errors import did_you_mean
from berth.model.quantity import CPU, MEMORY
from berth.model.schemas.base import (
    AS_A_SET,
    AS_THE_API_SERVER,
    DISTINCT,
    MAX_INT32,
    LabelKey,
    Model,
    Seconds,
    Timestamp,
    cel,
    cel_rules,
    check_resource_names,
)

MAX_MOVES = 100
MAX_BLOCKED = 32
MAX_IN_FLIGHT = 128
MAX_COOLDOWNS = 512
MAX_SETTLING = 256
MAX_RECENT = 50
# Deployments that serve different scheduler names share a policy's lists.
_MAX_WRITERS = 4
NETWORK = "network"
_TARGET_ABOVE = "target must not be higher than above"
_NOT_MEASURED = "with source Usage, only cpu, memory and network are measured"
_NOT_REQUESTED = "network is measured, so it needs source Usage"


def _check_names(percentages: dict[str, int], info: ValidationInfo) -> dict[str, int]:
    check_resource_names({k: v for k, v in percentages.items() if k != NETWORK}, info)
    return percentages


Percentages = Annotated[
    dict[str, Annotated[int, Field(ge=0, le=100)]], Field(min_length=1, max_length=16)
]
Loads = Annotated[Percentages, AfterValidator(_check_names)]
Limit = Annotated[int, Field(ge=1, le=MAX_MOVES)]
Repair = Literal["Taints", "NodeAffinity", "PodAntiAffinity", "TopologySpread"]
Improvement = Literal["Duplicates", "TopologySpread", "NodeAffinity"]
Reason = Literal["Overloaded", "Consolidate", "Defragment"] | Repair | Improvement
Day = Literal["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
_TIME_OF_DAY = "([01][0-9]|2[0-3]):[0-5][0-9]|24:00"
_NOT_A_TIME = 'must be a time of day as HH:MM, such as "06:00" or "22:30"'


def _check_time(time: str) -> str:
    if not re.fullmatch(_TIME_OF_DAY, time):
        raise ValueError(_NOT_A_TIME)
    return time


TimeOfDay = Annotated[
    str,
    Field(max_length=5, json_schema_extra=cel(f"self.matches('^({_TIME_OF_DAY})$')", _NOT_A_TIME)),
    AfterValidator(_check_time),
]


@cache
def _time_zones() -> set[str]:
    # "localtime" would mean something else on each machine.
    return available_timezones() - {"localtime"}


def _similar_time_zone(name: str) -> str:
    """Guesses no abbreviation or offset: CEST is one letter, and seven hours, from EST."""
    zones = sorted(_time_zones())
    for zone in zones:
        place = zone if zone.startswith("Etc/") else zone.rpartition("/")[2]
        if name.lower() in (zone.lower(), place.lower()):
            return f"; did you mean {zone}?"
    return did_you_mean(name, zones) if "/" in name else ""


def _check_time_zone(name: str, info: ValidationInfo) -> str:
    if info.context != AS_THE_API_SERVER and name not in _time_zones():
        hint = _similar_time_zone(name) or "; use one such as Europe/Berlin"
        raise ValueError(f"{name!r} is not a known time zone{hint}")
    return name


def _only_measured(field: str) -> str:
    return f"(!has(self.{field}) || self.{field}.all(k, k in ['{CPU}', '{MEMORY}', '{NETWORK}']))"


class OverloadedSpec(Model):
    model_config = ConfigDict(
        json_schema_extra=cel_rules(
            {
                "!has(self.target) || self.target.all(k, !(k in self.above)"
                " || self.target[k] <= self.above[k])": _TARGET_ABOVE,
                "!has(self.source) || self.source != 'Usage'"
                f" || ({_only_measured('above')} && {_only_measured('target')})": _NOT_MEASURED,
                "(has(self.source) && self.source == 'Usage')"
                f" || !('{NETWORK}' in self.above"
                f" || (has(self.target) && '{NETWORK}' in self.target))": _NOT_REQUESTED,
            }
        )
    )

    source: Literal["Requests", "Usage"] = "Requests"
    """Requests, the default, adds up what the pods ask for. Usage reads NodeLoads and
    metrics.k8s.io."""
    above: Loads
    """A node is overloaded if it is past any of these, in percent of its allocatable. With Usage,
    `network` is in percent of its link."""
    target: Loads | None = None
    """An overloaded node is drained down to these, and no move fills a node past them.
    For a resource that is absent here, the same as above."""
    for_seconds: Seconds | None = None
    """How long a node must have been overloaded. If absent, 0 by Requests and 120 by Usage."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        target = self.target or {}
        if any(percent > self.above.get(name, 100) for name, percent in target.items()):
            raise ValueError(_TARGET_ABOVE)
        if self.source == "Usage" and not {*self.above, *target} <= {CPU, MEMORY, NETWORK}:
            raise ValueError(_NOT_MEASURED)
        if self.source != "Usage" and NETWORK in {*self.above, *target}:
            raise ValueError(_NOT_REQUESTED)
        return self


class ConsolidateSpec(Model):
    below: Annotated[Percentages, AfterValidator(check_resource_names)]
    """A node is nearly idle if its requests are under all of these, in percent."""


class DefragmentSpec(Model):
    enabled: bool = False
    """False if absent."""
    after_seconds: Seconds = 60
    """How long the pod or gang must have waited. 60 if absent."""


class LimitsSpec(Model):
    per_cycle: Limit = 10
    """Moves in one cycle. 10 if absent."""
    per_node: Limit = 2
    """Moves off one node in one cycle. 2 if absent."""
    per_namespace: Limit = 5
    """Moves in one namespace in one cycle. 5 if absent."""
    per_workload: Limit = 1
    """Moves of one workload's pods whose replacement is not Ready yet. 1 if absent."""


class WindowSpec(Model):
    """A time of the week in which moves may start."""

    days: (
        Annotated[
            list[Day], Field(min_length=1, max_length=7, json_schema_extra=AS_A_SET), DISTINCT
        ]
        | None
    ) = None
    """The days on which it opens. Every day if absent."""
    opens: TimeOfDay = Field("00:00", alias="from")
    """When it opens, as HH:MM. 00:00 if absent."""
    to: TimeOfDay = "24:00"
    """When it closes: on the next day, unless this is later than `from`. 24:00 if absent."""
    time_zone: Annotated[
        str, Field(min_length=1, max_length=64), AfterValidator(_check_time_zone)
    ] = "UTC"
    """An IANA name, such as Europe/Berlin. UTC if absent."""


class RebalanceSpec(Model):
    mode: Literal["Disabled", "DryRun", "Active", "Never"] = "Disabled"
    """Disabled if absent, which leaves the pods to other policies. DryRun lists the moves in the
    status and evicts nothing. With Never, no policy moves the selected pods."""
    windows: Annotated[list[WindowSpec], Field(max_length=16)] = []
    """Moves start only inside one of these. At any time if there are none."""
    interval_seconds: Annotated[int, Field(ge=1, le=MAX_INT32)] = 60
    """The time between cycles. 60 if absent."""
    cooldown_seconds: Seconds = 600
    """How long after a move the same workload is left alone. 600 if absent."""
    overloaded: OverloadedSpec | None = None
    """Moves pods off nodes that are too full."""
    repair: Annotated[list[Repair], Field(max_length=4, json_schema_extra=AS_A_SET), DISTINCT] = []
    """Moves pods for which these hard rules no longer hold."""
    ignored_taints: Annotated[
        list[LabelKey], Field(max_length=64, json_schema_extra=AS_A_SET), DISTINCT
    ] = []
    """The keys of taints that `repair` leaves alone, beside those for a node's conditions."""
    improve: Annotated[
        list[Improvement], Field(max_length=3, json_schema_extra=AS_A_SET), DISTINCT
    ] = []
    """Moves pods for these soft rules: replicas that share a node, ScheduleAnyway spread
    constraints, and preferred nodes."""
    consolidate: ConsolidateSpec | None = None
    """Empties nearly idle nodes, if all their pods fit elsewhere."""
    defragment: DefragmentSpec = DefragmentSpec()
    """Gathers scattered room for a pod or gang that waits."""
    limits: LimitsSpec = LimitsSpec()
    """How much may move at once."""
    also_move: Annotated[
        list[Literal["LocalStorage", "JobPods"]],
        Field(max_length=2, json_schema_extra=AS_A_SET),
        DISTINCT,
    ] = []
    """Lifts the protection of pods with an emptyDir or hostPath volume, or of pods that run to
    an end."""
    never_move: Annotated[
        list[Literal["VolumeClaims", "ResourceClaims"]],
        Field(max_length=2, json_schema_extra=AS_A_SET),
        DISTINCT,
    ] = []
    """Protects pods that use a PersistentVolumeClaim, or a ResourceClaim."""
    min_replicas: Annotated[int, Field(ge=1, le=MAX_INT32)] = 1
    """The pods of a controller that has fewer than this stay. 1 if absent."""


class StatusEntry(Model):
    writer: str | None = None
    """The scheduler name of the Berth that wrote this entry, unless that is berth."""


class MoveEntry(StatusEntry):
    pod: str
    """Its namespace and name."""
    source: str = Field(alias="from")
    """The node that it leaves."""
    to: str
    """The node for its replacement."""
    reason: str
    """Overloaded, Consolidate, Defragment, or the rule that is repaired or improved."""


class RecentEntry(MoveEntry):
    detail: str
    """The figures that caused it."""
    outcome: str
    """landed, elsewhere if the replacement went to another node, expired if none got a node in
    time, or refused if the API server did not let the pod go."""
    landed_on: str | None = None
    """The replacement's node, if that is not the planned one."""
    time: Timestamp
    """When it ended."""


class InFlightEntry(MoveEntry):
    detail: str | None = None
    """The figures that caused it."""
    pod_uid: str = Field(alias="podUID")
    """That of the evicted pod."""
    owner_uid: str = Field(alias="ownerUID")
    """That of its controller."""
    shape: str
    """A digest of its requests and host ports. A replacement with the same takes this move's
    room before that of another."""
    requests: Annotated[dict[str, str], Field(max_length=64)]
    """The room that is held."""
    priority: int
    """A pod with a higher one may take the room."""
    started: Timestamp
    """When the move began."""
    expires: Timestamp
    """When the hold ends if no replacement has come."""


class CooldownEntry(StatusEntry):
    owner_uid: str = Field(alias="ownerUID")
    """That of the workload's top owner."""
    until: Timestamp
    """When its pods may be moved again."""


class BlockedEntry(StatusEntry):
    subject: str
    """A node's name, a pod's namespace and name, or a PodGroup."""
    reason: str
    """What a move would have been for."""
    message: str
    """Why there was none."""


class SettlingEntry(StatusEntry):
    node: str
    """Its name."""


class RebalanceStatus(Model):
    moves: Annotated[list[MoveEntry], Field(max_length=_MAX_WRITERS * MAX_MOVES)] = []
    """The last cycle's moves. In DryRun, all that it would take for the cluster to settle."""
    recent: Annotated[list[RecentEntry], Field(max_length=_MAX_WRITERS * MAX_RECENT)] = []
    """The last moves that have ended, the newest first."""
    blocked: Annotated[list[BlockedEntry], Field(max_length=_MAX_WRITERS * MAX_BLOCKED)] = []
    """The first of the problems about which the last cycle could do nothing, and why."""
    in_flight: Annotated[list[InFlightEntry], Field(max_length=_MAX_WRITERS * MAX_IN_FLIGHT)] = []
    """Moves whose replacement has no node yet. Room is held for each."""
    cooldowns: Annotated[list[CooldownEntry], Field(max_length=_MAX_WRITERS * MAX_COOLDOWNS)] = []
    """Workloads that were moved lately."""
    settling: Annotated[list[SettlingEntry], Field(max_length=_MAX_WRITERS * MAX_SETTLING)] = []
    """Nodes whose measured usage does not show their last move yet. None is moved from or to."""
