"""The ProvisioningRequests that Berth makes for gangs, and what the autoscaler has said of them.

A gang's request also records how many were tried before it, and where. So a new leader goes on
from there, even for another project's PodGroup, whose status Berth does not write.
"""

from collections.abc import Sequence
from enum import Enum, auto
from hashlib import blake2b
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct, field

from berth.model import wire
from berth.model.gangs.membership import GroupRef
from berth.model.gangs.pod_group import MADE_BY_BERTH
from berth.model.quantity import seconds_of
from berth.model.schemas.base import GROUP
from berth.text import printable

ATTEMPT_ANNOTATION = f"{GROUP}/attempt"
GROUP_ANNOTATION = f"{GROUP}/requested-for"
GROUP_UID_LABEL = f"{GROUP}/pod-group-uid"
MAX_POD_SETS = 32
MAX_DOMAINS_TRIED = 32
MAX_CAUSE_CHARACTERS = 400

# GKE puts a request's name into a label.
_MAX_NAME_PREFIX = 36
# Of this class, Provisioned=False only says that the request is still in the queue.
_QUEUED_CLASS = "queued-provisioning.gke.io"

Domain = tuple[tuple[str, str], ...]
"""The values of a gang's required topology keys. Empty for any, or for one that has no node yet."""
Count = Annotated[int, Meta(ge=0, le=2**31)]


class Attempt(Struct, frozen=True, rename="camel", omit_defaults=True):
    """What Berth notes on a request."""

    scheduler_name: str
    number: Count
    digest: str
    """That of the class and the pods that are asked for."""
    rounds: Count = 0
    """How often it has been through all the domains."""
    tried: Annotated[tuple[Domain, ...], Meta(max_length=2 * MAX_DOMAINS_TRIED + 2)] = ()
    """The domains of this round, of which the last is the request's own."""
    last_failure: Annotated[str, Meta(max_length=2 * MAX_CAUSE_CHARACTERS)] = ""

    @property
    def domain(self) -> Domain:
        return self.tried[-1] if self.tried else ()


class Owner(NamedTuple):
    """A PodGroup. A later one of the same name has requests of its own."""

    ref: GroupRef
    uid: str

    @property
    def labels(self) -> dict[str, str]:
        return dict([MADE_BY_BERTH, (GROUP_UID_LABEL, self.uid)])


class Request(NamedTuple):
    """A ProvisioningRequest that is to be made."""

    owner: Owner
    attempt: Attempt
    class_name: str
    parameters: dict[str, str]
    pod_sets: list[tuple[int, dict[str, Any]]]
    """Each is a count and a pod template."""

    @property
    def name(self) -> str:
        return request_name(self.owner, self.attempt)


class Verdict(Enum):
    UNANSWERED = auto()
    ACCEPTED = auto()
    QUEUED = auto()
    PROVISIONED = auto()
    REFUSED = auto()
    EXPIRED = auto()


class StoredRequest(NamedTuple):
    """One of Berth's requests, as the API server has it."""

    owner: Owner
    attempt: Attempt
    verdict: Verdict
    since: float
    cause: str = ""
    """The condition behind the verdict, with its reason and message."""


class _Condition(wire.Wire, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str | None = None


class _Status(wire.Wire, frozen=True):
    conditions: Sequence[_Condition] = ()


class _Spec(wire.Wire, frozen=True):
    provisioning_class_name: str = ""


class WireRequest(wire.Object, frozen=True):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


def request_name(owner: Owner, attempt: Attempt) -> str:
    digest = blake2b(owner.uid.encode(), digest_size=3).hexdigest()
    return f"{owner.ref.name[:_MAX_NAME_PREFIX].rstrip('.-')}-{digest}-{attempt.number}"


def read_record(meta: wire.Metadata) -> tuple[Owner, Attempt] | None:
    """Returns what Berth has noted on a request or a PodTemplate, or None for anybody else's."""
    # The owner reference would not do, since deleting a PodGroup can orphan what it owns.
    api_group, _, name = meta.annotations.get(GROUP_ANNOTATION, "").partition("/")
    try:
        attempt = msgspec.json.decode(meta.annotations.get(ATTEMPT_ANNOTATION, ""), type=Attempt)
    except (msgspec.DecodeError, RecursionError):
        return None
    uid = meta.labels.get(GROUP_UID_LABEL)
    return (Owner(GroupRef(api_group, meta.namespace, name), uid), attempt) if uid else None


def read_request(found: WireRequest) -> StoredRequest | None:
    meta, record = found.metadata, read_record(found.metadata)
    if record is None or meta.deletion_timestamp or meta.name != request_name(*record):
        return None
    is_queued = found.spec.provisioning_class_name == _QUEUED_CLASS
    conditions = {(each.type, each.status): each for each in found.status.conditions}
    verdicts = {
        ("Failed", "True"): Verdict.REFUSED,
        ("CapacityRevoked", "True"): Verdict.REFUSED,
        ("BookingExpired", "True"): Verdict.EXPIRED,
        ("Provisioned", "True"): Verdict.PROVISIONED,
        ("Provisioned", "False"): Verdict.QUEUED if is_queued else Verdict.REFUSED,
        ("Accepted", "True"): Verdict.QUEUED if is_queued else Verdict.ACCEPTED,
        ("Accepted", "False"): Verdict.UNANSWERED,
    }
    created = seconds_of(meta.creation_timestamp)
    for key, verdict in verdicts.items():
        if said := conditions.get(key):
            name = said.type if said.status == "True" else f"{said.type}=False"
            cause = ": ".join(filter(None, [name, said.reason, said.message.rstrip(".")]))
            since = max(seconds_of(said.last_transition_time), created)
            return StoredRequest(*record, verdict, since, printable(cause, MAX_CAUSE_CHARACTERS))
    return StoredRequest(*record, Verdict.UNANSWERED, created)
