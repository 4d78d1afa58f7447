"""Mends how kopf lists. This is the only module that reaches into kopf's private code.

kopf gives no sign that its first list has been handled, reports no deletions after a gap in a
watch, and exits when the server fails for a minute. tests/e2e/test_faults.py is the contract.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from kopf._cogs.clients import watching

from berth.errors import one_line
from berth.kube.api import Json
from berth.kube.pulse import Pulse
from berth.kube.resources import Resource

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0


class Watched:
    """A resource that kopf watches. `observe` gets each object, and whether it still exists."""

    def __init__(self, resource: Resource, observe: Callable[[Json, bool], None]) -> None:
        self.resource = resource
        self.synced = asyncio.Event()
        self.pulse = Pulse()
        self.problem = ""
        self._observe = observe
        self._known: dict[str, Json] = {}

    def handle(self, event: Mapping[str, Any]) -> None:
        try:
            self._observe(event["object"], event["type"] != "DELETED")
        except Exception:
            log.exception("cannot read %s %s", self.resource, event["object"]["metadata"]["name"])

    async def mended(self, events: AsyncIterator[Any]) -> AsyncIterator[Any]:
        unseen = set(self._known)
        async for event in events:
            self.pulse.beat()
            if event is watching.Bookmark.LISTED:
                changes = [{"type": "DELETED", "object": self._known.pop(uid)} for uid in unseen]
            elif event["type"] == "BOOKMARK":
                continue
            else:
                unseen.discard(self._remember(event))
                changes = [event]
            for change in changes:
                if self.synced.is_set():
                    yield change  # through kopf, to stay behind earlier events on the object
                else:
                    self.handle(change)
            if event is watching.Bookmark.LISTED:
                self.synced.set()
                self.problem = ""
                yield event

    def _remember(self, event: Json) -> str:
        body = event["object"]
        uid: str = body["metadata"]["uid"]
        if event["type"] == "DELETED":
            self._known.pop(uid, None)
        elif uid not in self._known:
            kept = {key: body["metadata"].get(key, "") for key in ("uid", "namespace", "name")}
            self._known[uid] = {"metadata": kept}
        return uid


@contextmanager
def mended_lists(watched: list[Watched]) -> Iterator[None]:
    original = watching.continuous_watch
    by_name = {(each.resource.group, each.resource.plural): each for each in watched}

    async def continuous_watch(**arguments: Any) -> AsyncIterator[Any]:
        target = by_name[arguments["resource"].group, arguments["resource"].plural]
        try:
            async for event in target.mended(original(**arguments)):
                yield event
        except Exception as error:
            # Returning makes kopf list again.
            problem, target.problem = target.problem, one_line(error)
            if problem != target.problem:
                log.warning("cannot watch %s, will retry: %s", target.resource, target.problem)
            await asyncio.sleep(_RETRY_SECONDS)

    watching.continuous_watch = continuous_watch
    try:
        yield
    finally:
        watching.continuous_watch = original
