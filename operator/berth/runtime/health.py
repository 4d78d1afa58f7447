"""What the probes answer. A task that dies ends the process, so only stalls are left to find."""

import asyncio
from collections.abc import Iterable
from typing import Protocol

from berth.kube.pulse import Pulse
from berth.kube.resources import Resource


class Watch(Protocol):
    resource: Resource
    synced: asyncio.Event
    pulse: Pulse


class Health:
    def __init__(self) -> None:
        self.watches: list[Watch] = []
        self.loop: Pulse | None = None

    def expect(self, watches: Iterable[Watch]) -> None:
        for watch in watches:
            watch.pulse.beat()
            self.watches.append(watch)

    async def filled(self) -> None:
        for watch in self.watches:
            await watch.synced.wait()

    def unread(self) -> list[str]:
        return sorted(str(each.resource) for each in self.watches if not each.synced.is_set())

    def stalled(self) -> list[str]:
        loop = ["the scheduling loop"] if self.loop and self.loop.has_stalled else []
        return loop + [f"the watch of {w.resource}" for w in self.watches if w.pulse.has_stalled]
