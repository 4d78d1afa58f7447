"""Lists and watches one resource, decoding only the fields in use."""

import asyncio
import logging
from collections.abc import Callable
from http import HTTPStatus
from sys import intern
from typing import Generic, NamedTuple, TypeVar

import msgspec

from berth.kube import lists
from berth.kube.api import NO_REPLY, Api, ApiError
from berth.kube.pulse import SILENCE_SECONDS, WATCH_SECONDS, Pulse
from berth.kube.resources import Resource
from berth.model import wire

log = logging.getLogger(__name__)

T = TypeVar("T", bound=wire.Object)

_FIRST_RETRY_SECONDS = 0.1
_LONGEST_RETRY_SECONDS = 5.0


class Key(NamedTuple):
    namespace: str
    name: str
    uid: str


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Failure(msgspec.Struct):
    code: int = 0
    message: str = ""


_decode_event = msgspec.json.Decoder(_Event).decode
decode_object = msgspec.json.Decoder(wire.Object).decode


class Mirror(Generic[T]):
    """Calls `observe` with each object, and with None for each that is gone, even in a gap."""

    def __init__(
        self,
        api: Api,
        resource: Resource,
        shape: type[T],
        observe: Callable[[Key, T | None], None],
        *,
        field_selector: str = "",
        optional: bool = False,
        manifests: dict[str, bytes] | None = None,
    ) -> None:
        """A custom resource is empty while its CRD is missing. If `optional`, that is no news.

        If `manifests` is given, it is kept filled with each object's whole JSON, by name.
        """
        self._manifests = manifests
        self._optional = optional
        self._api = api
        self.resource = resource
        self._decode = msgspec.json.Decoder(shape).decode
        self._observe = observe
        self._query = {"fieldSelector": field_selector} if field_selector else {}
        self._known: dict[tuple[str, str], str] = {}
        self._has_listed = self._is_missing = False
        self.version = ""
        """Up to which all changes have been observed. Empty while a list is due."""
        self.synced = asyncio.Event()
        self.pulse = Pulse()

    async def run(self) -> None:
        delay = _FIRST_RETRY_SECONDS
        while True:
            try:
                if not self.version:
                    await self._list()
                await self._watch()
                delay = _FIRST_RETRY_SECONDS
            except ApiError as error:
                self._recover_from(error)
                delay = max(min(2 * delay, _LONGEST_RETRY_SECONDS), error.retry_after)
                await asyncio.sleep(delay)

    def _recover_from(self, error: ApiError) -> None:
        # Both say that the server no longer has, or never had, our version.
        if error.status in (HTTPStatus.GONE, HTTPStatus.GATEWAY_TIMEOUT):
            self.version = ""
        # For a built-in resource, a 404 is a proxy's, and must not empty the cluster.
        elif error.status == HTTPStatus.NOT_FOUND and self.resource.is_custom:
            if not (self._optional or self._is_missing):
                log.warning("the server has no %s; waiting for it", self.resource)
            self._is_missing = True
            self._settle(set(self._known), "")
        elif "storage is (re)initializing" not in str(error):  # as it is after any new CRD
            log.warning("cannot watch %s, will retry: %s", self.resource, error)

    async def _list(self) -> None:
        # Only the first may lag: a later one must not go back behind what has been observed.
        may_lag, self._has_listed = not self._has_listed, True
        unseen = set(self._known)
        async for batch in lists.read(
            self._api, self.resource.path(), self._query, may_lag=may_lag
        ):
            self.pulse.beat()
            for item in batch.items:
                metadata = self._update(item)
                unseen.discard((metadata.namespace, metadata.name))
        self._is_missing = False
        self._settle(unseen, batch.version)

    def _settle(self, gone: set[tuple[str, str]], version: str) -> None:
        for name in gone:
            self._remove(name)
        self.version = version
        self.pulse.beat()
        self.synced.set()

    async def _watch(self) -> None:
        query = self._query | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self.version,
            "timeoutSeconds": str(WATCH_SECONDS),
        }
        began = asyncio.get_running_loop().time()
        async for lines in self._api.stream(self.resource.path(), query, silence=SILENCE_SECONDS):
            for line in lines:
                self._take(line)
            self.pulse.beat()
        if asyncio.get_running_loop().time() - began > WATCH_SECONDS / 2:
            self.pulse.beat()
        else:  # something between us and the server may be ending every watch at once
            await asyncio.sleep(_FIRST_RETRY_SECONDS)

    def _take(self, line: bytes) -> None:
        try:
            event = _decode_event(line)
        except msgspec.DecodeError as error:
            raise ApiError(NO_REPLY, f"the reply is not a watch: {error}") from error
        if event.type == "ERROR":
            failure = msgspec.json.decode(event.object, type=_Failure)
            raise ApiError(failure.code, failure.message)
        if event.type in ("ADDED", "MODIFIED"):
            metadata = self._update(event.object)
        else:
            metadata = decode_object(event.object).metadata
            if event.type == "DELETED":
                self._remove((metadata.namespace, metadata.name))
        self.version = metadata.resource_version

    def _update(self, raw: msgspec.Raw) -> wire.Metadata:
        try:
            found = self._decode(raw)
            metadata = found.metadata
            name = (intern(metadata.namespace), metadata.name)
            if self._known.get(name, metadata.uid) != metadata.uid:
                self._remove(name)  # deleted and made again while we were not watching
            self._known[name] = metadata.uid
            if self._manifests is not None:
                self._manifests[metadata.name] = bytes(raw)
            self._observe(Key(*name, metadata.uid), found)
        except Exception:
            metadata = decode_object(raw).metadata
            log.exception("cannot read %s %s/%s", self.resource, metadata.namespace, metadata.name)
        return metadata

    def _remove(self, name: tuple[str, str]) -> None:
        if self._manifests:
            self._manifests.pop(name[1], None)
        if name in self._known:
            self._observe(Key(*name, self._known.pop(name)), None)
