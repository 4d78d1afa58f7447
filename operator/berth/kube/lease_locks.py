"""The two Leases that a leader holds, and how each names its holder."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import NamedTuple

import msgspec

from berth.errors import UserError
from berth.kube import timestamps
from berth.kube.client import Api, ApiError, Json
from berth.model.kinds import LEASES
from berth.model.schemas.base import GROUP

DURATION_SECONDS = 15
# Every cluster has this namespace, and no tenant can write to it.
NAMES_NAMESPACE, NAMES_LEASE = "kube-system", GROUP
_TERM_PREFIX = f"leader.{GROUP}/"
# Unlike the monotonic clock, Linux's boot time goes on while the machine is suspended.
_CLOCK: int = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


class Term(NamedTuple):
    holder: str
    """Empty once it has been released."""
    renewed: str


def terms_in(names_lease: Json) -> dict[str, Term]:
    """Returns the term of each scheduler name in the Lease of the names."""
    written = names_lease.get("metadata", {}).get("annotations", {})
    return {
        key.removeprefix(_TERM_PREFIX): Term(*value.partition(" ")[::2])
        for key, value in written.items()
        if key.startswith(_TERM_PREFIX)
    }


class LeaseLock(ABC):
    """One Lease as it was last read. It is free if each of its terms is released or has expired."""

    def __init__(self, api: Api, namespace: str, name: str) -> None:
        self._api = api
        self._namespace = namespace
        self.name = name
        self._seen: Json = {}
        self._changes: dict[str, tuple[Term, float]] = {}
        """Each term, and when we saw it change. Deleting the Lease does not stop its holder."""

    def __str__(self) -> str:
        return f"{self._namespace}/{self.name}"

    @abstractmethod
    def terms(self) -> Mapping[str, Term | None]:
        """Returns each term that this replica needs, or None where the Lease does not have it."""

    @abstractmethod
    async def write(self, holder: str) -> None:
        """Takes or renews all terms, or releases them, unless the Lease has changed since."""

    def holders(self) -> set[str]:
        """Returns those whose terms may be running, by our clock, since theirs may be wrong."""
        running = (term for term, at in self._changes.values() if now() - at < DURATION_SECONDS)
        return {term.holder for term in running} - {""}

    async def read(self) -> None:
        try:
            self._seen = await self._api.get(LEASES.path(self._namespace, self.name))
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            self._seen = {}
        for key, term in self.terms().items():
            if term and (key not in self._changes or self._changes[key][0] != term):
                self._changes[key] = term, now()

    async def _send(self, method: str, name: str, change: Json) -> None:
        lease = {"metadata": {"name": self.name}} | self._seen | change
        path = LEASES.path(self._namespace, name)
        self._seen = msgspec.json.decode(await self._api.send(method, path, lease, fenced=False))


class DeploymentLock(LeaseLock):
    """An ordinary Lease, for which the replicas of one deployment compete."""

    def terms(self) -> Mapping[str, Term | None]:
        spec = self._seen.get("spec", {})
        term = Term(spec.get("holderIdentity", ""), spec.get("renewTime", ""))
        return {"": term if self._seen else None}

    async def write(self, holder: str) -> None:
        spec, stamp = self._seen.get("spec", {}), timestamps.in_microseconds(time.time())
        fields = {
            "holderIdentity": holder,
            "leaseDurationSeconds": DURATION_SECONDS,
            "renewTime": stamp,
        }
        if holder and holder != spec.get("holderIdentity"):
            fields.update(acquireTime=stamp, leaseTransitions=spec.get("leaseTransitions", -1) + 1)
        method, name = ("PUT", self.name) if self._seen else ("POST", "")
        try:
            await self._send(method, name, {"spec": spec | fields})
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND and method == "POST":
                raise UserError(
                    f"cannot create the Lease: {error}; "
                    "create that namespace, or pass another as --lease-namespace"
                ) from error
            raise


class NamesLock(LeaseLock):
    """The cluster's one Lease that says who serves each scheduler name, in an annotation each.

    One write takes all of a replica's names, so two whose names overlap cannot each get some. And
    RBAC can grant it by its name, whatever the scheduler names are.
    """

    def __init__(self, api: Api, scheduler_names: Sequence[str]) -> None:
        super().__init__(api, NAMES_NAMESPACE, NAMES_LEASE)
        self._names = scheduler_names

    def terms(self) -> Mapping[str, Term | None]:
        written = terms_in(self._seen)
        return {name: written.get(name) for name in self._names}

    async def write(self, holder: str) -> None:
        term = holder and f"{holder} {timestamps.in_microseconds(time.time())}"
        metadata = self._seen.get("metadata", {"name": self.name})
        annotations = metadata.get("annotations", {}) | {
            _TERM_PREFIX + n: term for n in self._names
        }
        # A PUT creates it too. RBAC cannot hold a POST to one name.
        await self._send("PUT", self.name, {"metadata": metadata | {"annotations": annotations}})


def now() -> float:
    return time.clock_gettime(_CLOCK)
