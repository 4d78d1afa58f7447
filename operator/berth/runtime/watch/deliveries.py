"""Checks what a kopf handler has delivered against an informer of the same kind.

kopf gives no sign that its list has been handled, and reports no deletions after a gap in its
watch. The informer knows both. It only says which objects exist; their content comes from kopf.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from berth.kube.client import Json
from berth.kube.heartbeat import Heartbeat
from berth.kube.informer import version_order
from berth.model.kinds import Key, Kind
from berth.runtime import clock

_POLL_SECONDS = 0.01


class Delivery(NamedTuple):
    """What a handler passes on."""

    key: Key
    body: Json | None
    """None if the object has left the watch."""


class Deliveries:
    """The versions that one handler has delivered, and those that it still owes."""

    def __init__(
        self,
        kind: Kind,
        informer_has_reached: Callable[[str], bool],
        on_gone: Callable[[Delivery], None],
    ) -> None:
        """`on_gone` gets each delivered object whose end the informer sees before kopf does."""
        self.kind = kind
        self.heartbeat = Heartbeat()
        """That of kopf's watch."""
        self._informer_has_reached = informer_has_reached
        self._on_gone = on_gone
        self._existing: dict[str, str] = {}
        """The informer's version of each object, by UID."""
        self._delivered: dict[str, tuple[Key, str]] = {}
        self._owed_since: OrderedDict[str, float] = OrderedDict()
        self._first_list: dict[str, str] | None = None

    def accept(self, event: Mapping[str, Any]) -> Delivery | None:
        """Records one of kopf's events. Returns it unless it is old news, or about a ghost."""
        self.heartbeat.beat()
        body = event["object"]
        key, version = Key.of(body["metadata"]), body["metadata"]["resourceVersion"]
        if event["type"] == "DELETED":
            return Delivery(key, None) if self.forget(key.uid) else None
        if self._is_ghost(key.uid, version) or self._delivered.get(key.uid) == (key, version):
            return None
        self._delivered[key.uid] = key, version
        if key.uid in self._owed_since and self._has_delivered(key.uid, self._existing[key.uid]):
            del self._owed_since[key.uid]
        return Delivery(key, body)

    def has_seen_the_end_of(self, event: Mapping[str, Any]) -> bool:
        """Whether kopf reports a deletion that the informer has reported first."""
        uid = event["object"]["metadata"]["uid"]
        return (
            event["type"] == "DELETED" and uid not in self._delivered and uid not in self._existing
        )

    def expect(self, uid: str, version: str) -> None:
        """Takes the informer's word that the handler has to deliver this version."""
        self._existing[uid] = version
        if not self._has_delivered(uid, version):
            self._owed_since.setdefault(uid, clock.stopwatch())

    def forget(self, uid: str) -> Key | None:
        """Stops following an object. Returns its key if the handler had delivered it."""
        self._existing.pop(uid, None)
        self._owed_since.pop(uid, None)
        delivered = self._delivered.pop(uid, None)
        return delivered[0] if delivered else None

    def gone(self, uid: str) -> None:
        """Takes the informer's word that the object is gone, and passes that on if it is news."""
        if key := self.forget(uid):
            self._on_gone(Delivery(key, None))

    def informer_listed(self) -> None:
        """Drops the objects that kopf alone has seen, and that went while the informer was away."""
        for uid in [each for each in self._delivered if each not in self._existing]:
            if self._is_ghost(uid, self._delivered[uid][1]):
                self.gone(uid)
        if self._first_list is None:
            self._first_list = self._owed()

    @property
    def is_synced(self) -> bool:
        """Whether the handler has delivered everything in the informer's first list."""
        return self._first_list is not None and self._settle(self._first_list)

    @property
    def lag(self) -> float | None:
        """The seconds for which the oldest delivery has been owed, or None if none is."""
        since = next(iter(self._owed_since.values()), None)
        return None if since is None else clock.stopwatch() - since

    async def catch_up(self) -> None:
        """Returns once the handler has delivered all that the informer has seen by now."""
        owed = self._owed()
        while not self._settle(owed):
            await asyncio.sleep(_POLL_SECONDS)

    def _is_ghost(self, uid: str, version: str) -> bool:
        return uid not in self._existing and self._informer_has_reached(version)

    def _has_delivered(self, uid: str, version: str) -> bool:
        delivered = self._delivered.get(uid)
        return delivered is not None and version_order(delivered[1]) >= version_order(version)

    def _owed(self) -> dict[str, str]:
        return {uid: self._existing[uid] for uid in self._owed_since}

    def _settle(self, owed: dict[str, str]) -> bool:
        """Takes out of `owed` what has been delivered or has gone. Returns whether all has."""
        while owed:
            uid, version = owed.popitem()
            if uid in self._existing and not self._has_delivered(uid, version):
                owed[uid] = version
                return False
        return True
