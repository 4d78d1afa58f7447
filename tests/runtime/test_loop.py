import asyncio
import math

from berth.model.kinds import POD_GROUPS, Key
from berth.runtime import loop
from berth.runtime.execute import window
from berth.sandbox.objects import pod_group
from tests.builders import member, node, pod, pods
from tests.e2e.stage import eventually
from tests.runtime.rig import Rig, stored
from tests.world import World


async def test_nothing_is_decided_while_the_lease_is_not_held():
    world = World(node("n"), pod("p"))
    rig = Rig(world)
    rig.lease_seconds = 0
    async with rig.running():
        await asyncio.sleep(0.05)
        assert not world.view.assumed
        rig.lease_seconds = 10
        await eventually(lambda: rig.api.log, ["POST pods/p/binding"])


async def test_decisions_run_only_so_far_ahead_of_their_bindings(monkeypatch):
    monkeypatch.setattr(window, "_PATIENCE_SECONDS", math.inf)
    count, answered = 2 * loop._WINDOW, asyncio.Event()
    world = World(node("n", other={"pods": count}), *pods("p", count))
    rig = Rig(world)
    rig.api.answers = {f"POST pods/{name}/binding": answered for name in world.pods}
    async with rig.running():
        await eventually(lambda: len(world.view.assumed) > loop._WINDOW // 2)
        await asyncio.sleep(0.1)
        assert len(world.view.assumed) <= loop._WINDOW
        answered.set()
        await eventually(lambda: len(rig.api.log), count)


async def test_while_kopf_lags_pods_are_bound_but_no_gang_is_released():
    group = pod_group("g", 2) | {"status": {"partlyBoundSince": "2020-01-01T00:00:00Z"}}
    group = stored(group, generation=1, resourceVersion="1")
    world = World(node("n"), group, member("g", "bound", nodeName="n"), pod("p"))
    rig = Rig(world)
    rig.executor.group_changed(POD_GROUPS, Key.of(group["metadata"]), group)
    rig.api.answers = {"GET podgroups/g": group, "PATCH podgroups/g/status": group}
    rig.lag = 5.0
    async with rig.running():
        await eventually(lambda: "POST pods/p/binding" in rig.api.log)
        assert not world.view.evicting
        rig.lag = None
        await eventually(lambda: "POST pods/bound/eviction" in rig.api.log)
