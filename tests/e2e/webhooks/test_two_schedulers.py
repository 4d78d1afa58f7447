"""Both schedulers fill the same nodes and devices, while the way to the webhooks comes and goes."""

import asyncio
from contextlib import suppress

from berth.kube.webhook_state import read_withdrawn
from berth.sandbox.device_objects import claim_template, claiming, device_class, request
from berth.sandbox.processes import LOOPBACK, free_ports
from tests.builders import node
from tests.e2e.stage import eventually, path_of
from tests.e2e.webhooks.shared_nodes import entries, ours, theirs


class Relay:
    """Stands in for the Service. It leads to one replica's port, or to none."""

    def __init__(self, port):
        self._port, self._writers = port, []

    def lead_to(self, port):
        self._port = port
        while self._writers:
            self._writers.pop().close()

    async def serve(self, reader, writer):
        async def copy(source, sink):
            while data := await source.read(2**16):
                sink.write(data)
            sink.close()

        with suppress(OSError):
            if self._port:
                answers, onward = await asyncio.open_connection(LOOPBACK, self._port)
                self._writers += writer, onward
                await asyncio.gather(copy(reader, onward), copy(answers, writer))
        writer.close()


async def race(stage, checker, name, **fields):
    """Each scheduler gets more pods at once than there is room for."""
    made = [
        each(f"{name}-{each.__name__}-{at}", app=name, cpu=1, **fields)
        for at in range(12)
        for each in (theirs, ours)
    ]
    await asyncio.gather(*map(stage.create, made))
    await eventually(lambda: stage.bound(labelSelector=f"app={name}"), lambda on: len(on) >= 16)
    waiting = {"fieldSelector": "spec.nodeName="}
    await stage.api.send("DELETE", path_of("Pod"), query=waiting)
    await checker.all_ends_well()


async def test_no_room_is_given_twice_and_no_outage_stops_other_pods(
    stage, checker, kube_scheduler, with_devices
):
    front, first, second = free_ports(3)
    relay = Relay(second)
    async with await asyncio.start_server(relay.serve, LOOPBACK, front):
        common = "--lease-namespace=berth-system", f"--webhook-url=https://{LOOPBACK}:{front}"
        leader = stage.launch(*common, f"--webhook-listen={LOOPBACK}:{first}")
        await leader.says("the webhooks are withdrawn: the API server gets no answer")
        await eventually(lambda: leader.metric("berth_webhooks_withdrawn"), 1)
        assert list(await entries(stage)) == ["probe"]
        assert f"port {first}" in (await read_withdrawn(stage.api))[0]

        standby = stage.launch(*common, f"--webhook-listen={LOOPBACK}:{second}")
        await leader.says("the webhooks are registered")
        assert await read_withdrawn(stage.api) == []
        await stage.create(device_class(), claim_template("gpu", request()))
        await checker.add_nodes(node("d0", cpu=64), node("d1", cpu=64), devices=8)
        await race(stage, checker, "devices", **claiming(templates=["gpu"]))
        asked = "berth_admission_reviews_total"
        assert await leader.metric(asked, webhook="devices.room-check") > 0
        assert await standby.metric(asked, webhook="devices.room-check") == 0

        leader.process.child.terminate()
        await standby.says("the webhooks are registered")
        await checker.add_nodes(*(node(f"c{at}", cpu=4, labels={"p": "c"}) for at in range(4)))
        await race(stage, checker, "cpus", nodeSelector={"p": "c"})

        relay.lead_to(None)
        await checker.add_nodes(node("spare", cpu=1, labels={"p": "s"}))
        await stage.create(theirs("late", cpu=1, nodeSelector={"p": "s"}))
        await eventually(lambda: stage.running("late"), ["spare"])
        await checker.all_ends_well()
        await standby.says("the webhooks are withdrawn")
        assert list(await entries(stage)) == ["probe"]
