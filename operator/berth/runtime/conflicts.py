"""Reports overcommitted nodes and devices that are given out twice, whoever has caused them."""

import asyncio
import logging
from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from berth.model.quantity import format_quantities
from berth.planner.other_schedulers.room_check import Conflicts, RoomCheck
from berth.runtime.inbox import Inbox
from berth.text import printable

log = logging.getLogger(__name__)

_EVERY_SECONDS = 5.0


class ConflictReporter:
    def __init__(self, room_check: RoomCheck, inbox: Inbox) -> None:
        self._room_check = room_check
        self._inbox = inbox
        self._known = Conflicts({}, [])

    async def run(self) -> None:
        while True:
            found = await self._inbox.ask(self._room_check.conflicts)
            for name in sorted(found.nodes.keys() - self._known.nodes.keys()):
                excess = format_quantities(tuple(found.nodes[name].items()))
                log.warning("node %s is overcommitted by %s", name, printable(excess))
            for device in sorted({*found.devices} - {*self._known.devices}):
                name = printable("/".join(device))
                log.warning("device %s is in more claims than it can serve", name)
            self._known = found
            await asyncio.sleep(_EVERY_SECONDS)

    def collect(self) -> Iterator[Metric]:
        nodes, devices = map(len, self._known)
        description = "Nodes whose pods request more than they have."
        yield GaugeMetricFamily("berth_overcommitted_nodes", description, nodes)
        description = "Devices that are in more claims than they can serve."
        yield GaugeMetricFamily("berth_overused_devices", description, devices)
