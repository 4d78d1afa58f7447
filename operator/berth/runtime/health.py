"""What the probes answer. A task that dies ends the process, so only stalls are left to find."""

import asyncio
from collections.abc import Iterable
from typing import Protocol

from berth.kube.heartbeat import Heartbeat
from berth.model.kinds import Kind

_POLL_SECONDS = 0.01


class Watch(Protocol):
    """An informer, or the deliveries of a kopf handler."""

    kind: Kind
    heartbeat: Heartbeat

    @property
    def is_synced(self) -> bool: ...


class Health:
    """The state of the watches and the loop. A kind with two watches is as well as the worse."""

    def __init__(self) -> None:
        self._watches: list[Watch] = []
        self.loop: Heartbeat | None = None

    def expect(self, watches: Iterable[Watch]) -> None:
        for watch in watches:
            watch.heartbeat.beat()
            self._watches.append(watch)

    async def synced(self) -> None:
        while self.unread():
            await asyncio.sleep(_POLL_SECONDS)

    def unread(self) -> list[str]:
        return sorted({str(each.kind) for each in self._watches if not each.is_synced})

    def stalled(self) -> list[str]:
        loop = ["the scheduling loop"] if self.loop and self.loop.has_stalled else []
        kinds = dict.fromkeys(each.kind for each in self._watches if each.heartbeat.has_stalled)
        return loop + [f"the watch of {kind}" for kind in kinds]

    def silences(self) -> dict[str, float]:
        """Returns the seconds since each kind's watches last proved alive."""
        by_silence = sorted(self._watches, key=lambda each: each.heartbeat.silence)
        return {str(each.kind): each.heartbeat.silence for each in by_silence}
