import pytest

from berth.sandbox.objects import GPU, policy
from tests.builders import node, pod, pods
from tests.world import World


def keeping(resource=GPU):
    return policy("p", scoring={"strategy": "LeastFragmented", "resources": {resource: 1}})


@pytest.mark.parametrize("device", [GPU, "example.com/tpu"])
@pytest.mark.parametrize(("usual", "chosen"), [(4, "five"), (5, "four")])
def test_a_small_pod_goes_where_it_spoils_no_room_for_the_usual_ones(device, usual, chosen):
    gated = pods("usual", 9, other={device: usual}, schedulingGates=[{"name": "later"}])
    two = node("four", other={device: 4}), node("five", other={device: 5})
    assert World(*two, *gated, keeping(device), pod("p", other={device: 1})).settle() == {
        "p": chosen
    }


def test_a_pod_without_gpus_does_not_take_the_cpus_that_free_gpus_need():
    running = pod("usual", cpu=8, gpu=1, nodeName="full")
    world = World(node("gpus", cpu=64, gpu=8), node("full", cpu=12, gpu=1), running, keeping())
    assert world.apply(pod("p", cpu=4)).settle() == {"p": "full"}
