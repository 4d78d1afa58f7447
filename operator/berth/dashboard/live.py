"""A cluster as the page's source. It is listed once and then watched, with the user's rights."""

import asyncio
import time
from collections import deque
from http import HTTPStatus

import msgspec

from berth.dashboard.source import copy_of
from berth.kube import nesting
from berth.kube.client import Api, ApiError
from berth.kube.informer import Informer
from berth.kube.leaders import read_leaders
from berth.kube.webhook_state import read_withdrawn
from berth.model import kinds, wire
from berth.model.kinds import Key, Kind
from berth.model.leader import Leaders
from berth.offline.input.cluster import is_served
from berth.offline.input.cluster_read import ClusterRead
from berth.offline.input.document import Document, cause_of
from berth.offline.input.inventory import Inventory, Name
from berth.progress import Meter

_READING = "Objects read"
_VITAL = kinds.NODES, kinds.PODS
_UNREADABLE = HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN, HTTPStatus.METHOD_NOT_ALLOWED
_BROKEN = HTTPStatus.INTERNAL_SERVER_ERROR, HTTPStatus.SERVICE_UNAVAILABLE
# How soon a kind is listed again if it could be listed but not watched, and if it could not be.
_POLL_SECONDS = 20.0
_RETRY_SECONDS = 10.0
_PROBE_SECONDS = 2.0
_PROBE_TIMEOUT_SECONDS = 10.0

_decode = msgspec.json.Decoder(dict).decode


class LiveSource:
    """The informers pass undecoded objects to the worker thread, which alone has the inventory."""

    def __init__(self, api: Api) -> None:
        self.name = api.connection.server
        self._api = api
        self._informers: dict[Kind, Informer[wire.Object]] = {}
        self._unreachable = ""
        self._reached_at = time.time()
        self._refusals: dict[Kind, str] = {}
        self._unread = set(kinds.OBSERVED)
        self._changes: deque[tuple[Kind, Name, bytes | None]] = deque()
        self._inventory = Inventory("default")
        self._notes: dict[tuple[Kind, Name], list[str]] = {}
        self._leaders: Leaders | None = None
        self._withdrawn: list[str] = []
        self._has_read_leaders = False
        self._shown: object = None
        self._has_changed = True

    @property
    def problem(self) -> str:
        if self._unreachable:
            return f"The cluster cannot be reached: {self._unreachable}"
        for kind in _VITAL:
            if kind in self._refusals:
                return f"The cluster's {kind} cannot be listed: {self._refusals[kind]}"
            if kind in self._informers and self._informers[kind].heartbeat.has_stalled:
                return f"The cluster has stopped telling of changes to its {kind}."
        return ""

    @property
    def now(self) -> float:
        return self._reached_at if self._unreachable else time.time()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._probe())
            tasks.create_task(self._follow_berth())
            for kind in kinds.OBSERVED:
                tasks.create_task(self._follow(kind))

    def catch_up(self, meter: Meter) -> bool:
        # This is read first, so the changes below include the lists.
        is_whole = self._has_read_leaders and not self._unread
        beside = self._leaders, self._withdrawn, self._refusals.copy()
        self._has_changed |= beside != self._shown
        self._shown = beside
        if meter.doing != _READING:
            meter.begin(_READING)
        for _ in range(len(self._changes)):
            self._take(*self._changes.popleft())
            self._has_changed = True
            meter.tick()
        is_new = is_whole and self._has_changed
        self._has_changed &= not is_new
        return is_new

    def inventory(self) -> Inventory:
        inventory = copy_of(self._inventory)
        unread = {str(kind): refusal for kind, refusal in self._refusals.copy().items()}
        inventory.take(ClusterRead(self._leaders, unread, self._withdrawn).document())
        inventory.notes += (note for notes in self._notes.values() for note in notes)
        return inventory

    async def _probe(self) -> None:
        """Notices an outage within seconds. A watch that has merely gone quiet takes far longer."""
        while True:
            try:
                await self._api.send(
                    "GET",
                    kinds.NAMESPACES.path(name="default"),
                    timeout=_PROBE_TIMEOUT_SECONDS,
                )
                self._unreachable = ""
            except ApiError as error:
                self._unreachable = str(error) if error.transient else ""
            if not self._unreachable:
                self._reached_at = time.time()
            await asyncio.sleep(_PROBE_SECONDS)

    async def _follow_berth(self) -> None:
        """Polls, since a Lease that has run out causes no event."""
        while True:
            leaders, withdrawn = await read_leaders(self._api), await read_withdrawn(self._api)
            # In an outage the last known state stays, and the banner says so.
            if leaders is not None or not self._unreachable:
                self._leaders, self._withdrawn, self._has_read_leaders = leaders, withdrawn, True
            await asyncio.sleep(_PROBE_SECONDS)

    async def _follow(self, kind: Kind) -> None:
        manifests: dict[str, bytes] = {}
        names: set[Name] = set()

        def observe(key: Key, found: wire.Object | None) -> None:
            name = key.namespace, key.name
            self._changes.append((kind, name, manifests.pop(key.name, None)))
            if kind not in _VITAL:
                (names.add if found else names.discard)(name)

        def listed() -> None:
            self._unread.discard(kind)
            self._refusals.pop(kind, None)

        informer = self._informers[kind] = Informer(
            self._api, kind, wire.Object, observe, on_listed=listed, manifests=manifests
        )
        while True:
            # A server's fault with one of the other kinds must not keep the page from appearing.
            may_fail = kind not in _VITAL and (kind in self._unread or kind in self._refusals)
            try:
                await informer.run(gives_up_on=[*_UNREADABLE, *(_BROKEN if may_fail else ())])
            except ApiError as error:
                if not informer.is_synced:
                    await self._cannot_list(kind, error, names)
            pause = _POLL_SECONDS if informer.is_synced else _RETRY_SECONDS
            informer.version, informer.is_synced = "", False
            await asyncio.sleep(pause)

    async def _cannot_list(self, kind: Kind, error: ApiError, names: set[Name]) -> None:
        is_absent = error.status == HTTPStatus.NOT_FOUND or not await is_served(self._api, kind)
        if kind in _VITAL or not is_absent:
            self._refusals[kind] = str(error)
        if kind not in _VITAL:
            self._changes.extend((kind, name, None) for name in names)
            names.clear()
            self._unread.discard(kind)

    def _take(self, kind: Kind, name: Name, raw: bytes | None) -> None:
        inventory = self._inventory
        inventory.forget(kind, name)
        self._notes.pop((kind, name), None)
        if raw is None:
            return
        try:
            body = {"apiVersion": kind.api_version, "kind": kind.name}
            body |= (found := nesting.decoded(_decode, raw))
            found["metadata"].pop("managedFields", None)  # Anyone can make it deep.
            inventory.take(Document(body, "the cluster"))
        except Exception as error:
            inventory.note(f"{kind.name} {'/'.join(name)} is left out: {cause_of(error)}")
        if inventory.notes:
            self._notes[kind, name], inventory.notes = inventory.notes, []
