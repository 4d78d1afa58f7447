"""Lists and watches one resource, decoding only the fields in use."""

import asyncio
import logging
import random
from collections.abc import Callable
from http import HTTPStatus
from sys import intern
from typing import Generic, NamedTuple, TypeVar

import msgspec

from berth.kube.api import Api, ApiError
from berth.kube.resources import Resource
from berth.model import wire

log = logging.getLogger(__name__)

T = TypeVar("T", bound=wire.Object)

_PAGE_SIZE = 2000
_LIST_TIMEOUT_SECONDS = 120.0
_WATCH_SECONDS = 300
# The server sends a bookmark every minute, so a longer silence means a dead connection.
_SILENCE_SECONDS = 90.0
_FIRST_RETRY_SECONDS = 0.2
_LONGEST_RETRY_SECONDS = 5.0


class Key(NamedTuple):
    namespace: str
    name: str
    uid: str


class _ListMetadata(wire.Wire, frozen=True):
    resource_version: str = ""
    token: str = msgspec.field(default="", name="continue")


class _Page(msgspec.Struct):
    metadata: _ListMetadata
    items: list[msgspec.Raw]


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Failure(msgspec.Struct):
    code: int = 0
    message: str = ""


_decode_page = msgspec.json.Decoder(_Page).decode
_decode_event = msgspec.json.Decoder(_Event).decode
_decode_object = msgspec.json.Decoder(wire.Object).decode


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
        """An optional resource counts as empty for as long as its CRD is not installed.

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
        self._version = ""
        self.synced = asyncio.Event()

    async def run(self) -> None:
        delay = _FIRST_RETRY_SECONDS
        while True:
            try:
                if not self._version:
                    await self._list()
                    self.synced.set()
                await self._watch()
                delay = _FIRST_RETRY_SECONDS
            except ApiError as error:
                # Both say that the server no longer has, or never had, our version.
                if error.status in (HTTPStatus.GONE, HTTPStatus.GATEWAY_TIMEOUT):
                    self._version = ""
                elif error.status == HTTPStatus.NOT_FOUND and self._optional:
                    self._be_empty()
                else:
                    log.warning("cannot watch %s, will retry: %s", self.resource, error)
                delay = min(2 * delay, _LONGEST_RETRY_SECONDS)
            await asyncio.sleep(delay)

    def _be_empty(self) -> None:
        for name in list(self._known):
            self._remove(name)
        self._version = ""
        self.synced.set()

    async def _list(self) -> None:
        unseen = set(self._known)
        query = self._query | {"limit": str(_PAGE_SIZE)}
        while True:
            path, timeout = self.resource.path(), _LIST_TIMEOUT_SECONDS
            page = _decode_page(await self._api.send("GET", path, query=query, timeout=timeout))
            for item in page.items:
                metadata = self._update(item)
                unseen.discard((metadata.namespace, metadata.name))
            if not page.metadata.token:
                break
            query["continue"] = page.metadata.token
        for name in unseen:
            self._remove(name)
        self._version = page.metadata.resource_version

    async def _watch(self) -> None:
        query = self._query | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": str(random.randint(_WATCH_SECONDS, 2 * _WATCH_SECONDS)),
        }
        async for lines in self._api.stream(self.resource.path(), query, silence=_SILENCE_SECONDS):
            for event in map(_decode_event, lines):
                if event.type == "ERROR":
                    failure = msgspec.json.decode(event.object, type=_Failure)
                    raise ApiError(failure.code, failure.message)
                if event.type in ("ADDED", "MODIFIED"):
                    metadata = self._update(event.object)
                else:
                    metadata = _decode_object(event.object).metadata
                    if event.type == "DELETED":
                        self._remove((metadata.namespace, metadata.name))
                self._version = metadata.resource_version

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
            metadata = _decode_object(raw).metadata
            log.exception("cannot read %s %s/%s", self.resource, metadata.namespace, metadata.name)
        return metadata

    def _remove(self, name: tuple[str, str]) -> None:
        if self._manifests:
            self._manifests.pop(name[1], None)
        if name in self._known:
            self._observe(Key(*name, self._known.pop(name)), None)
