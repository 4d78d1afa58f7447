"""Keeps each waiting pod's PodScheduled condition true, writing only when it differs."""

from collections.abc import Mapping
from functools import partial

from berth.kube import pods
from berth.kube.api import Api
from berth.kube.events import FAILED_SCHEDULING, Events
from berth.kube.outbox import Outbox
from berth.model.pod import Pod


class PodConditions:
    def __init__(
        self, api: Api, outbox: Outbox, events: Events, pending: Mapping[str, Pod]
    ) -> None:
        self._api = api
        self._outbox = outbox
        self._events = events
        self._pending = pending
        self._wanted: dict[str, tuple[str, str]] = {}

    def tell(self, uid: str, reason: str, message: str) -> None:
        self._wanted[uid] = (reason, message)
        self.reconcile(uid)

    def forget(self, uid: str) -> None:
        self._wanted.pop(uid, None)

    def reconcile(self, uid: str) -> None:
        """Called on every change of the pod, which is also what repeats a conflicting write."""
        if uid not in self._pending:
            self.forget(uid)
        elif self._is_stale(uid):
            self._outbox.put(uid, partial(self._write, uid))

    def _is_stale(self, uid: str) -> bool:
        if uid not in self._wanted or uid not in self._pending:
            return False
        shown = self._pending[uid].scheduled_condition
        return shown is None or (shown.reason, shown.message) != self._wanted[uid]

    async def _write(self, uid: str) -> None:
        if self._is_stale(uid):
            pod, (reason, message) = self._pending[uid], self._wanted[uid]
            await pods.mark_unscheduled(self._api, pod, reason, message)
            self._events.record(pod, FAILED_SCHEDULING, message)
