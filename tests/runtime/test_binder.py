import asyncio

import pytest

from berth.kube.client import NO_REPLY
from berth.planner.decisions import binds_of
from berth.planner.queue.entry import PodState
from berth.sandbox.device_objects import claim_template, claiming, device_class, request
from tests.builders import gang, node, nodes, pod
from tests.devices import DeviceWorld, allocated, gpu_node
from tests.e2e.stage import eventually
from tests.runtime.rig import Rig, stored
from tests.world import World, placed

POD = pod("p", cpu=1)


@pytest.mark.parametrize(
    ("read", "outcome", "room_on"),
    [
        (stored(POD), "BindFailed", []),
        (stored(placed(POD, "n")), "Bound", ["n"]),
        (stored(placed(POD, "elsewhere")), "Bound", ["elsewhere"]),
        (stored(placed(POD, "n"), uid="a namesake"), "Gone", []),
        (404, "Gone", []),
    ],
)
async def test_after_an_error_a_read_decides_where_the_pod_takes_room(read, outcome, room_on):
    world = World(node("n"), POD)
    rig = Rig(world)
    rig.api.answers = {"POST pods/p/binding": NO_REPLY, "GET pods/p": read}
    async with rig.running():
        await eventually(lambda: rig.outcomes[:1], [outcome])
        assert [each.node_name for each in world.view.placed.values()] == room_on


async def test_the_room_stays_assumed_for_as_long_as_the_read_fails_too():
    world = World(node("n"), POD)
    rig = Rig(world)
    rig.api.answers = {"POST pods/p/binding": 500, "GET pods/p": 500}
    async with rig.running():
        await eventually(lambda: rig.api.log.count("GET pods/p") > 1)
        assert (rig.results, world.view.state_of("p")) == ([], PodState.ASSUMED)


@pytest.mark.parametrize(("generation", "bindings"), [(1, 2), (2, 0)])
async def test_a_gang_is_bound_only_if_its_group_is_still_the_same(generation, bindings):
    group, *members = gang("g", 2)
    rig = Rig(World(node("n"), group, *members))
    rig.api.answers = {"GET podgroups/g": stored(group, generation=generation)}
    async with rig.running():
        await eventually(lambda: rig.api.log and not rig.executor.bindings_under_way, True)
    assert sum(line.endswith("/binding") for line in rig.api.log) == bindings
    assert rig.outcomes[:1] == ([] if bindings else ["BindCancelled"])


async def test_a_pod_does_not_wait_for_all_the_bindings_of_a_large_gang():
    group, *members = gang("g", 600)
    world = World(*nodes(6), group, *members)
    rig, answered = Rig(world), asyncio.Event()
    rig.api.answers = {f"POST pods/g-{index}/binding": answered for index in range(600)}
    rig.api.answers["GET podgroups/g"] = stored(group, generation=1)

    def sent():
        return [line for line in rig.api.log if line.endswith("/binding")]

    async with rig.running():
        await eventually(lambda: len(sent()), 64)
        world.apply(pod("p"))
        await eventually(lambda: "p" in world.view.assumed)
        answered.set()
        await eventually(lambda: len(set(sent())), 601)
        await eventually(lambda: rig.executor.bindings_under_way, 0)
    assert sent().index("POST pods/p/binding") == 64


@pytest.mark.parametrize("work", [[pod("p", cpu=4)], gang("g", 2, cpu=2)])
async def test_no_binding_is_sent_for_room_that_another_pod_has_taken_meanwhile(work):
    world = World(node("n"), *work)
    rig, decision = Rig(world), world.scheduler.decide(0)
    group = getattr(decision, "group", None)
    rig.api.answers = {"GET podgroups/g": stored(work[0], generation=1)}
    rig.executor.bind(binds_of(decision), group)
    world.apply(pod("theirs", cpu=1, nodeName="n", schedulerName="other"))
    async with rig.running():
        await eventually(lambda: rig.outcomes.count("BindFailed"), len(binds_of(decision)))
    assert [line for line in rig.api.log if line.endswith("binding")] == []


async def test_without_the_room_check_another_scheduler_allocates_first():
    one, devices = claiming(templates=["gpu"]), (device_class(), claim_template("gpu", request()))
    theirs = pod("theirs", schedulerName="other", **one)
    world = DeviceWorld(*gpu_node("n"), *devices, theirs, pod("ours", **one))
    world.scheduler.room_check.is_in_force = False
    rig = Rig(world)
    async with rig.running():
        await eventually(lambda: rig.outcomes, ["Writing"])
        claim = allocated(world.claims["theirs-gpu"], "n", "gpu-0", for_pods=["theirs"])
        world.apply(claim, placed(theirs, "n"))
        await eventually(lambda: "BindFailed" in rig.outcomes)
    assert [line for line in rig.api.log if "resourceclaims" in line] == []
