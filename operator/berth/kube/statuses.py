"""Keeps the status of one kind of custom resource as wanted, writing only when it differs."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from berth.kube import timestamps
from berth.kube.api import MERGE_PATCH, Api, Json
from berth.kube.outbox import Outbox
from berth.kube.resources import Resource
from berth.model.resource import Model

_MOST_MESSAGE_CHARACTERS = 4096

Compose = Callable[[Json], Model | None]
"""From the status that is shown to the one that should be. None leaves it alone."""


class _Shown(NamedTuple):
    path: str
    version: str
    status: Json


class Statuses:
    def __init__(self, api: Api, outbox: Outbox, resource: Resource) -> None:
        self._api = api
        self._outbox = outbox
        self._resource = resource
        self._shown: dict[str, _Shown] = {}
        self._wanted: dict[str, Compose] = {}

    def seen(self, body: Json, exists: bool) -> None:
        """Called on every change of the object, which is also what repeats a conflicting write."""
        meta = body["metadata"]
        uid = meta["uid"]
        if not exists:
            self._shown.pop(uid, None)
            self._wanted.pop(uid, None)
            return
        path = self._resource.path(meta.get("namespace", ""), meta["name"], "status")
        self._shown[uid] = _Shown(path, meta["resourceVersion"], body.get("status", {}))
        self._reconcile(uid)

    def want(self, uid: str, compose: Compose) -> None:
        self._wanted[uid] = compose
        self._reconcile(uid)

    def _reconcile(self, uid: str) -> None:
        if self._changed(uid):
            self._outbox.put(uid, partial(self._write, uid))

    def _changed(self, uid: str) -> Model | None:
        if uid not in self._shown or uid not in self._wanted:
            return None
        shown = self._shown[uid].status
        wanted = self._wanted[uid](shown)
        is_shown = wanted is None or wanted.model_dump(by_alias=True, exclude_none=True) == shown
        return None if is_shown else wanted

    async def _write(self, uid: str) -> None:
        if wanted := self._changed(uid):
            path, version, _ = self._shown[uid]
            status = wanted.model_dump(by_alias=True)  # a null removes its field
            patch = {"metadata": {"resourceVersion": version}, "status": status}
            await self._api.send("PATCH", path, patch, content_type=MERGE_PATCH)


def condition(
    shown: Json, kind: str, *, holds: bool, reason: str, message: str, generation: int
) -> Json:
    """Keeps the time of the last transition for as long as the condition's status is the same."""
    before: Json = next((each for each in shown.get("conditions", []) if each["type"] == kind), {})
    since = before.get("lastTransitionTime") if before.get("status") == str(holds) else None
    return {
        "type": kind,
        "status": str(holds),
        "reason": reason,
        "message": message[:_MOST_MESSAGE_CHARACTERS],
        "observedGeneration": generation,
        "lastTransitionTime": since or timestamps.now(),
    }
