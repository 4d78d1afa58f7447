"""`berth snapshot --follow`: lists a cluster, and then passes on each change as a manifest."""

import asyncio
import time
from collections.abc import Callable
from http import HTTPStatus

import msgspec

from berth.errors import UserError
from berth.kube import lists, nesting
from berth.kube.client import Api, ApiError
from berth.kube.informer import Informer
from berth.model import kinds, wire
from berth.model.kinds import Key, Kind
from berth.offline.input.cluster_read import ClusterRead
from berth.offline.input.document import Document, Json, cause_of
from berth.offline.input.recording import GONE_AT, SEEN_AT, Mark, event, stamped

# Measurements change every few seconds, and hold only for the placement that was measured.
MEASURED = kinds.NODE_LOADS, kinds.NODE_METRICS, kinds.POD_METRICS
_FOLLOWED = [each for each in kinds.READ if each not in MEASURED]
_VITAL = kinds.NODES, kinds.PODS
# Their statuses are Berth's own running commentary, which a replay works out anew.
_ONLY_SPEC_MATTERS = kinds.QUEUES, kinds.POLICIES
_ANY_STATUS = range(600)
_REFUSED = HTTPStatus.FORBIDDEN, HTTPStatus.METHOD_NOT_ALLOWED
_BROKEN = HTTPStatus.INTERNAL_SERVER_ERROR, HTTPStatus.SERVICE_UNAVAILABLE
_EXPIRED = HTTPStatus.GONE, HTTPStatus.GATEWAY_TIMEOUT
_PROBE_SECONDS = 0.5
# How soon a kind that was refused is listed again, and how soon a refused watch counts as such.
_RETRY_SECONDS = 10.0

_decode = msgspec.json.Decoder(dict).decode


class Recorder:
    def __init__(
        self,
        api: Api,
        reduce: Callable[[Json], Json | None],
        write: Callable[[Json], None],
        note: Callable[[str], None],
    ) -> None:
        """`reduce` returns what to keep of an object, if anything."""
        self._api, self._reduce, self._write, self._note = api, reduce, write, note
        self._latest: dict[Kind, dict[str, bytes]] = {each: {} for each in _FOLLOWED}
        """What was last kept of each object that exists, by its UID."""
        self._unlisted = set(_FOLLOWED)
        self._unread: dict[str, str] = {}
        self._failure: asyncio.Future[None] = asyncio.Future()
        self._started = 0.0
        self._is_interrupted = False

    async def run(self) -> None:
        """Goes on until it is cancelled."""
        tasks = [asyncio.create_task(self._follow(kind)) for kind in _FOLLOWED]
        try:
            await asyncio.gather(self._failure, *tasks)
        except asyncio.CancelledError:
            if self._started:
                self._write(event(Mark.STOPPED, time.time()))
            raise
        finally:
            for each in tasks:
                each.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _follow(self, kind: Kind) -> None:
        manifests: dict[str, bytes] = {}
        informer = Informer(
            self._api,
            kind,
            wire.Object,
            lambda key, _: self._observe(kind, key, manifests.pop(key.name, None)),
            on_listed=lambda: self._listed(kind),
            may_start_stale=False,
            manifests=manifests,
        )
        await (self._follow_vital if kind in _VITAL else self._follow_other)(informer)

    async def _follow_vital(self, informer: Informer[wire.Object]) -> None:
        """These two show when the connection is lost."""
        while True:
            try:
                await informer.run(gives_up_on=_ANY_STATUS)
            except ApiError as error:
                is_early = not self._started or time.time() < self._started + _RETRY_SECONDS
                is_denied = error.status == HTTPStatus.FORBIDDEN and not self._is_interrupted
                if not informer.is_synced or (is_denied and is_early):
                    advice = "it takes the rights to list and watch them"
                    raise UserError(
                        f"cannot follow {informer.kind} at {self._api.connection.server} ({error});"
                        f" {advice if is_denied else 'check the kubeconfig'}"
                    ) from error
                if error.status in _EXPIRED:
                    informer.version = ""
                await self._bridge_gap(error)

    async def _follow_other(self, informer: Informer[wire.Object]) -> None:
        """A kind that may be listed but not watched is listed again and again."""
        kind, may_fail = informer.kind, [*_REFUSED, *_BROKEN]
        # The informer itself waits for a resource that the server need not have.
        may_fail += [] if kind.optional else [HTTPStatus.NOT_FOUND]
        while True:
            try:
                await informer.run(gives_up_on=may_fail)
            except ApiError as error:
                if kind in self._unlisted:
                    self._unread[str(kind)] = str(error)
                    self._listed(kind)
                if error.status in _REFUSED and not self._is_interrupted:
                    informer.version = ""
            await asyncio.sleep(_PROBE_SECONDS if informer.version else _RETRY_SECONDS)

    async def _bridge_gap(self, error: ApiError) -> None:
        """Returns once the server answers again."""
        is_first, lost = not self._is_interrupted and bool(self._started), time.time()
        if is_first:
            self._is_interrupted = True
            self._emit(event(Mark.INTERRUPTED, lost, cause_of(error)))
            self._note(f"The connection is lost, so the recording has a gap: {error}")
        while True:
            await asyncio.sleep(_PROBE_SECONDS)
            try:
                await lists.current_version(self._api, kinds.PODS.path())
                break
            except ApiError:
                continue
        if is_first:
            self._is_interrupted = False
            self._emit(event(Mark.RESUMED, time.time()))
            self._note(f"Recording again, after a gap of {time.time() - lost:.0f} s.")

    def _listed(self, kind: Kind) -> None:
        self._unlisted.discard(kind)
        if self._unlisted or self._started:
            return
        self._started = time.time()
        self._emit(event(Mark.STARTED, self._started))
        if self._unread:
            names = [str(k) for k in (*kinds.OURS, *_FOLLOWED) if str(k) in self._unread]
            unread = {name: self._unread[name] for name in names}
            self._emit(ClusterRead(None, unread).document().body)
            self._note(f"The recording leaves out what could not be listed: {', '.join(unread)}")
        for objects in self._latest.values():
            for each in objects.values():
                self._emit(stamped(_decode(each), SEEN_AT, self._started))

    def _observe(self, kind: Kind, key: Key, raw: bytes | None) -> None:
        latest = self._latest[kind]
        if raw is None:
            if (last := latest.pop(key.uid, None)) and self._started:
                self._emit(stamped(_decode(last), GONE_AT, time.time()))
        elif kept := self._kept(kind, key, raw):
            old, latest[key.uid] = latest.get(key.uid), msgspec.json.encode(kept)
            is_same = old == latest[key.uid] or (
                old and kind in _ONLY_SPEC_MATTERS and _decode(old).get("spec") == kept.get("spec")
            )
            if self._started and not is_same:
                self._emit(stamped(kept, SEEN_AT, time.time()))

    def _kept(self, kind: Kind, key: Key, raw: bytes) -> Json | None:
        header = {"apiVersion": kind.api_version, "kind": kind.name}
        try:
            return self._reduce(header | nesting.decoded(_decode, raw))
        except Exception as error:
            named = header | {"metadata": {"namespace": key.namespace, "name": key.name}}
            self._note(Document(named, "the cluster").left_out(cause_of(error)))
            return None

    def _emit(self, manifest: Json) -> None:
        """An informer would take a full disk for one object's fault, and go on."""
        try:
            self._write(manifest)
        except OSError as error:
            if not self._failure.done():
                self._failure.set_exception(error)
