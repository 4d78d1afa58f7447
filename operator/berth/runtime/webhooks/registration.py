"""Reads and writes the two webhook configurations.

Only the leader writes the rules. A standby adds its certificate, and reads where the leader is.
"""

import secrets
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import sha256
from http import HTTPStatus

import msgspec

from berth.kube.client import MERGE_PATCH, Api, ApiError, Json
from berth.kube.webhook_state import (
    LABEL,
    MESSAGE,
    MUTATING,
    REGISTERED,
    STATE,
    VALIDATING,
    WITHDRAWN,
)
from berth.model.kinds import Kind
from berth.model.schemas.base import GROUP
from berth.runtime.settings import WebhookAddress
from berth.runtime.webhooks import configurations
from berth.runtime.webhooks.certificate import ServingCertificate
from berth.runtime.webhooks.configurations import Matching

_LEADER, _VERSION = f"{GROUP}/leader", f"{GROUP}/version"
_CREATED = f"{GROUP}/created-by-berth"
_ATTEMPTS = 4
_REQUEST_SECONDS = 5.0


class Registration:
    """The configurations as they were last read. Each method may raise `ApiError`."""

    def __init__(self, api: Api, address: WebhookAddress, certificate: ServingCertificate) -> None:
        self._api = api
        self._address = address
        self._certificate = certificate
        self.secret = ""
        """Starts each webhook's path. Only those who may read the configurations know it."""
        self.bundle = b""
        self.leader = ""
        """The leader's own URL."""
        self.was_registered = False
        self._created: set[Kind] = set()

    async def follow(self) -> None:
        """Reads what the leader has written, and has this replica's certificate trusted."""
        await self._update(lambda kind, stored: (stored.get("webhooks", []), {}), fenced=False)

    async def write(self, matching: Matching, leader: str, problem: str) -> str:
        """Returns the version that a probe must name. With a `problem`, they are withdrawn."""
        routing = configurations.routing_entries(matching)
        room_check = configurations.room_check_entries(matching)
        content = msgspec.json.encode([matching, str(self._address), routing, room_check])
        version = sha256(content).hexdigest()[:16]
        entries = {
            MUTATING: routing,
            VALIDATING: [*room_check, configurations.probe_entry(matching.username, version)],
        }
        state = {STATE: WITHDRAWN if problem else REGISTERED, MESSAGE: problem, _LEADER: leader}

        def wanted(kind: Kind, stored: Json) -> tuple[list[Json], Json]:
            self.secret = self.secret or secrets.token_hex(16)
            new = [configurations.addressed(e, self._address, self.secret) for e in entries[kind]]
            old = stored.get("webhooks", [])
            # Some clusters add to each entry's selectors, which is no cause to write them again.
            is_current = (
                _annotations(stored).get(_VERSION) == version
                and [each["name"] for each in old] == [each["name"] for each in new]
                and configurations.secret_in(stored) in ("", self.secret)
            )
            marks = {_VERSION: version} | (state if kind is VALIDATING else {})
            return old if is_current else new, marks

        await self._update(wanted, fenced=True)
        return version

    async def remove(self) -> None:
        """Deletes the configurations that Berth has made, and empties those that were installed."""
        marks = dict.fromkeys([STATE, MESSAGE, _LEADER, _VERSION])
        for kind in (MUTATING, VALIDATING):
            path = kind.path(name=self._address.name)
            if kind in self._created:
                with suppress(ApiError):
                    await self._api.send("DELETE", path)
                    continue
            emptied = {"metadata": {"annotations": marks}, "webhooks": None}
            await self._api.send("PATCH", path, emptied, content_type=MERGE_PATCH)

    async def _update(
        self, wanted: Callable[[Kind, Json], tuple[list[Json], Json]], *, fenced: bool
    ) -> None:
        """The room check's configuration is read first and written last, since it has the state."""
        for left in reversed(range(_ATTEMPTS)):
            try:
                validating = await self._read(VALIDATING, may_create=fenced)
                self._take(validating)
                bundle = self._certificate.added_to(self.bundle)
                if fenced or bundle != self.bundle:
                    mutating = await self._read(MUTATING, may_create=fenced)
                    for kind, stored in ((MUTATING, mutating), (VALIDATING, validating)):
                        entries, marks = wanted(kind, stored)
                        entries = [configurations.trusting(each, bundle) for each in entries]
                        await self._patch(kind, stored, entries, marks, fenced=fenced)
                return
            except ApiError as error:
                if error.status != HTTPStatus.CONFLICT or not left:
                    raise

    def _take(self, stored: Json) -> None:
        marks = _annotations(stored)
        self.secret = configurations.secret_in(stored) or self.secret
        self.bundle, self.leader = configurations.bundle_in(stored), marks.get(_LEADER, "")
        self.was_registered = marks.get(STATE) == REGISTERED
        self._certificate.renew(self.bundle, datetime.now(UTC))

    async def _read(self, kind: Kind, *, may_create: bool) -> Json:
        """In a pod it is the install that makes them, so that the uninstall removes them."""
        name = self._address.name
        try:
            reply = await self._api.send("GET", kind.path(name=name), timeout=_REQUEST_SECONDS)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND or not self._address.url:
                raise
            if not may_create:
                return {}
            empty = {"metadata": {"name": name, "annotations": {_CREATED: "true"}}}
            reply = await self._api.send("POST", kind.path(), empty)
        stored: Json = msgspec.json.decode(reply)
        (self._created.add if _CREATED in _annotations(stored) else self._created.discard)(kind)
        return stored

    async def _patch(
        self, kind: Kind, stored: Json, entries: list[Json], marks: Json, *, fenced: bool
    ) -> None:
        if entries == stored.get("webhooks", []) and marks.items() <= _annotations(stored).items():
            return
        version = stored["metadata"]["resourceVersion"]
        metadata = {"resourceVersion": version, "labels": {LABEL: "true"}, "annotations": marks}
        change, path = (
            {"metadata": metadata, "webhooks": entries},
            kind.path(name=self._address.name),
        )
        await self._api.send("PATCH", path, change, content_type=MERGE_PATCH, fenced=fenced)


def _annotations(configuration: Json) -> Json:
    found: Json = configuration.get("metadata", {}).get("annotations", {})
    return found
