"""Room that was freed by evictions stays held while its pod's Binding is tried again."""

import pytest

from berth.planner import results
from berth.planner.pod_states import RETRY_SECONDS
from berth.sandbox.device_objects import claiming, device_class, request, resource_claim
from tests.builders import gang, node, nodes, pod
from tests.devices import gpu_node
from tests.storage import LOCAL, claim, mounting, volume
from tests.world import World

HIGH = pod("high", cpu=4, priority=9)


def after_preempting(*work, size=1):
    """The victims have gone, their replacements wait, and the preemptors are assumed."""
    victims = [pod(f"low-{at}", cpu=4, nodeName=f"n{at}") for at in range(size)]
    world = World(*nodes(size), *victims, *work)
    world.settle()
    world.remove(*world.evicted).apply(*(pod(f"next-{at}", cpu=4) for at in range(size)))
    assert len(world.settle()) == size
    return world


def test_the_victim_s_replacement_does_not_take_the_room():
    world = after_preempting(HIGH).report(results.BindFailed("high"))
    assert (world.settle(), world.view.nominated_node("high")) == ({}, "n0")
    assert (world.after(1).run(), world.evicted) == ({"high": "n0"}, ["low-0"])
    assert len(world.holds) == 0


@pytest.mark.parametrize("failing", [["g-0"], ["g-0", "g-1", "g-2"]])
def test_a_gang_keeps_its_room_although_its_members_come_back_one_by_one(failing):
    world = after_preempting(*gang("g", 3, cpu=4, priority=9), size=3)
    for name in failing:
        assert world.report(results.BindFailed(name)).after(0.25).settle() == {}
    assert len(world.holds) == len(failing)
    bound = [name for _ in range(4) for name in world.after(0.25).settle()]
    assert (sorted(bound), len(world.evicted), len(world.holds)) == (failing, 3, 0)


def test_a_gang_keeps_its_room_while_its_pod_group_is_read_again():
    world = after_preempting(*gang("g", 2, cpu=4, priority=9), size=2)
    world.report(results.BindCancelled(["g-0", "g-1"], world.cluster.gangs.by_member["g-0"].group))
    assert world.settle() == {}
    assert sorted(world.after(1).settle()) == ["g-0", "g-1"]


def test_the_volume_and_the_devices_stay_held_too():
    mine = claim("data"), resource_claim("gpu", request())
    high = pod("high", cpu=4, priority=9, **mounting("data"), **claiming("gpu"))
    world = after_preempting(
        device_class(), gpu_node("n0", 1)[1], LOCAL, volume("v"), *mine, high
    ).report(results.BindFailed("high"))
    world.apply(claim("other"), pod("wants-volume", **mounting("other")))
    world.apply(resource_claim("other", request()), pod("wants-device", **claiming("other")))
    assert world.settle() == {}
    assert world.after(1).settle() == {"high": "n0"}


def test_a_pod_whose_binding_always_fails_gives_the_room_up():
    world = after_preempting(HIGH)
    while world.now < RETRY_SECONDS:
        assert world.report(results.BindFailed("high")).settle() == {}
        assert world.after(10).settle() == {"high": "n0"}
    assert world.report(results.BindFailed("high")).settle() == {"next-0": "n0"}


def test_no_room_is_held_for_a_pod_that_evicted_nobody():
    world = World(node("n"), HIGH, pod("low", cpu=4))
    world.settle()
    assert world.report(results.BindFailed("high")).settle() == {"low": "n"}


def test_no_room_is_held_for_a_pod_that_is_gone_or_is_itself_preempted():
    gone = after_preempting(HIGH).remove("high").report(results.BindFailed("high"))
    assert gone.settle() == {"next-0": "n0"}
    preempted = after_preempting(HIGH).apply(pod("highest", cpu=4, priority=99))
    preempted.settle()
    assert preempted.report(results.BindFailed("high")).view.nominated_node("high") == ""
