"""Lists and watches one resource, decoding only the fields in use."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Collection
from contextlib import aclosing, suppress
from http import HTTPStatus
from sys import intern
from typing import Generic, TypeVar

import msgspec

from berth.kube import lists, nesting
from berth.kube.client import NO_REPLY, Api, ApiError
from berth.kube.faults import Step
from berth.kube.heartbeat import SILENCE_SECONDS, WATCH_SECONDS, Heartbeat
from berth.kube.pacing import paced
from berth.model import wire
from berth.model.kinds import REQUIRED_CRDS, Key, Kind

log = logging.getLogger(__name__)

T = TypeVar("T", bound=wire.Object)

_FIRST_RETRY_SECONDS = 0.1
_MAX_RETRY_SECONDS = 5.0

_POLL_SECONDS = 0.01
_RETRY_SECONDS = 0.5


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Failure(msgspec.Struct):
    code: int = 0
    message: str = ""


class _Identified(msgspec.Struct):
    metadata: wire.Identity


_decode_event = msgspec.json.Decoder(_Event).decode
_decode_identified = msgspec.json.Decoder(_Identified).decode


class Informer(Generic[T]):
    """A list and watch of one kind, which passes each object to `observe`.

    It passes None for each object that is gone, even one that went while the watch was down. A
    resource that the server need not have counts as empty while it is missing.
    """

    def __init__(
        self,
        api: Api,
        kind: Kind,
        shape: type[T],
        observe: Callable[[Key, T | None], None],
        *,
        field_selector: str = "",
        on_listed: Callable[[], None] = lambda: None,
        may_start_stale: bool = True,
        manifests: dict[str, bytes] | None = None,
    ) -> None:
        """With `may_start_stale`, the first list comes from the server's cache, which is quicker.

        If `manifests` is given, it is kept filled with each object's whole JSON, by name.
        """
        self._api = api
        self.kind = kind
        self._paths = deque(each.path() for each in kind.in_each_version)
        """The first is that of the version in use."""
        self._decode = msgspec.json.Decoder(shape).decode
        self._observe = observe
        self._query = {"fieldSelector": field_selector} if field_selector else {}
        self._on_listed = on_listed
        self._may_lag = may_start_stale
        self._manifests = manifests
        self._known: dict[tuple[str, str], str] = {}
        self._is_missing = self._was_throttled = False
        self.version = ""
        """The resourceVersion up to which all has been observed. Empty while a list is due."""
        self.is_synced = False
        self.heartbeat = Heartbeat()
        self._is_wanted = asyncio.Event()

    def look_again(self) -> None:
        """Cuts the wait for a missing resource short, since there is a sign that it has come."""
        if self._is_missing:
            self._is_wanted.set()

    async def synced(self) -> None:
        """Returns once the first list has been observed."""
        while not self.is_synced:
            await asyncio.sleep(_POLL_SECONDS)

    def has_reached(self, version: str) -> bool:
        return version_order(self.version) >= version_order(version)

    async def catch_up(self) -> None:
        """Returns once every write that was made before the call has been observed."""
        while True:
            try:
                return await self._catch_up()
            except ApiError as error:
                if error.status == HTTPStatus.NOT_FOUND and self._is_missing:
                    return None
                log.warning("cannot tell how far behind the cache is, will retry: %s", error)
                await asyncio.sleep(max(_RETRY_SECONDS, error.retry_after))

    async def run(self, gives_up_on: Collection[int] = ()) -> None:
        """Retries every failure, apart from those with these HTTP statuses, which it raises."""
        delay = _FIRST_RETRY_SECONDS
        while True:
            try:
                if not self.version:
                    await self._list_any_version()
                await self._watch()
                delay = _FIRST_RETRY_SECONDS
            except ApiError as error:
                if error.status in gives_up_on:
                    raise
                await self._recover_from(error)
                delay = max(min(2 * delay, _MAX_RETRY_SECONDS), error.retry_after)
                await self._wait_to_retry(delay, error.retry_after)

    async def _wait_to_retry(self, delay: float, retry_after: float) -> None:
        least = max(_FIRST_RETRY_SECONDS, retry_after)
        await asyncio.sleep(least)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._is_wanted.wait(), delay - least)
        self._is_wanted.clear()

    async def _catch_up(self) -> None:
        """Waits until the watch reaches the store's version, or has shown all that a list does.

        The store's version counts writes of all kinds, so a watch gets there only by a change. A
        busy kind soon has one. For a quiet one, a list tells which changes are still to come.
        """
        path, newest, deleted = self._paths[0], "0", set(self._known)
        latest = await lists.current_version(self._api, path)
        async with aclosing(lists.read(self._api, path, self._query, may_lag=False)) as batches:
            async for batch in batches:
                if self.has_reached(latest):
                    return
                async for meta in paced(map(self._identity_of, batch.items)):
                    newest = max(newest, meta.resource_version, key=version_order)
                    deleted.discard((meta.namespace, meta.name))
        while not self.has_reached(latest):
            if self.has_reached(newest) and self._known.keys().isdisjoint(deleted):
                return
            await asyncio.sleep(_POLL_SECONDS)

    async def _recover_from(self, error: ApiError) -> None:
        # Both say that the server no longer has, or never had, our version.
        if error.status in (HTTPStatus.GONE, HTTPStatus.GATEWAY_TIMEOUT):
            self.version = ""
        elif error.status == HTTPStatus.NOT_FOUND and self._may_be_missing():
            if self.kind in REQUIRED_CRDS and not self._is_missing:
                log.warning("the server has no %s; waiting for it", self.kind)
            self._is_missing = True
            await self._settle(set(self._known), "")
        # A single 429 is no news: the server gives one while it fills its cache for a new CRD.
        elif error.status != HTTPStatus.TOO_MANY_REQUESTS or self._was_throttled:
            log.warning("cannot watch %s, will retry: %s", self.kind, error)
        self._was_throttled = error.status == HTTPStatus.TOO_MANY_REQUESTS

    def _may_be_missing(self) -> bool:
        """Once a built-in resource has had objects, a 404 is a proxy's, and must not empty it."""
        is_optional = self.kind.optional and (not self._known or bool(self.kind.other_versions))
        return self.kind.is_custom or is_optional

    async def _list_any_version(self) -> None:
        for _ in range(len(self._paths) - 1):
            try:
                return await self._list()
            except ApiError as error:
                if error.status != HTTPStatus.NOT_FOUND:
                    raise
                self._paths.rotate(-1)
        return await self._list()

    async def _list(self) -> None:
        # Only the first may lag: a later one must not go back behind what has been observed.
        may_lag, self._may_lag = self._may_lag, False
        unseen = set(self._known)
        async for batch in lists.read(self._api, self._paths[0], self._query, may_lag=may_lag):
            self.heartbeat.beat()
            async for item in paced(batch.items):
                metadata = self._update(item)
                unseen.discard((metadata.namespace, metadata.name))
        self._is_missing = False
        await self._settle(unseen, batch.version)

    async def _settle(self, gone: set[tuple[str, str]], version: str) -> None:
        async for name in paced(gone):
            self._remove(name)
        self.version = version
        self.heartbeat.beat()
        self.is_synced, self._was_throttled = True, False
        with self._api.faults.isolating(Step.READ, f"the list of {self.kind}"):
            self._on_listed()

    async def _watch(self) -> None:
        query = self._query | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self.version,
            "timeoutSeconds": str(WATCH_SECONDS),
        }
        began = asyncio.get_running_loop().time()
        async for lines in self._api.stream(self._paths[0], query, silence=SILENCE_SECONDS):
            async for line in paced(lines):
                self._take(line)
            self.heartbeat.beat()
        if asyncio.get_running_loop().time() - began > WATCH_SECONDS / 2:
            self.heartbeat.beat()
        else:  # something between us and the server may be ending every watch at once
            await asyncio.sleep(_FIRST_RETRY_SECONDS)

    def _take(self, line: bytes) -> None:
        try:
            event = nesting.decoded(_decode_event, line)
        except (ValueError, msgspec.DecodeError) as error:
            raise ApiError(NO_REPLY, f"the reply is not a watch: {error}") from error
        if event.type == "ERROR":
            failure = msgspec.json.decode(event.object, type=_Failure)
            raise ApiError(failure.code, failure.message)
        if event.type in ("ADDED", "MODIFIED"):
            metadata = self._update(event.object)
        else:
            metadata = self._identity_of(event.object)
            if event.type == "DELETED":
                self._remove((metadata.namespace, metadata.name))
        self.version = metadata.resource_version or self.version

    def _update(self, raw: msgspec.Raw) -> wire.Metadata | wire.Identity:
        try:
            found = nesting.decoded(self._decode, raw)
            metadata = found.metadata
            name = (intern(metadata.namespace), metadata.name)
            self._remove_namesake(name, metadata.uid)
            self._known[name] = metadata.uid
            if self._manifests is not None:
                self._manifests[metadata.name] = bytes(raw)
            self._observe(Key(*name, metadata.uid), found)
        except Exception as error:
            if (identity := self._identity_of(raw)).name:
                self._record_fault((identity.namespace, identity.name), error)
                self._remove_namesake((identity.namespace, identity.name), identity.uid)
            return identity
        return metadata

    def _identity_of(self, raw: msgspec.Raw) -> wire.Identity:
        """Returns an empty identity if the object has none that can be decoded."""
        try:
            return nesting.decoded(_decode_identified, raw).metadata
        except Exception as error:
            self._api.faults.record(Step.READ, f"the name of one of the {self.kind}", error)
            return wire.Identity()

    def _remove_namesake(self, name: tuple[str, str], uid: str) -> None:
        """Removes an object that was deleted and made again while we were not watching."""
        if self._known.get(name, uid) != uid:
            self._remove(name)

    def _remove(self, name: tuple[str, str]) -> None:
        if self._manifests:
            self._manifests.pop(name[1], None)
        if name in self._known:
            try:
                self._observe(Key(*name, self._known.pop(name)), None)
            except Exception as error:
                self._record_fault(name, error)

    def _record_fault(self, name: tuple[str, str], error: Exception) -> None:
        self._api.faults.record(Step.READ, f"{self.kind} {'/'.join(name)}", error)


def version_order(version: str) -> tuple[int, str]:
    """Returns a sort key for resourceVersions, which are decimal numbers of any length."""
    return len(version), version
