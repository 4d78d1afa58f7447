"""No way of asking for a device gets it past a Queue."""

import pytest

from berth.model import kinds
from berth.model.devices.slices import IMPLICIT_PREFIX, class_resource
from berth.model.kinds import Key
from berth.sandbox.device_objects import (
    DRIVER,
    claim_template,
    claiming,
    device,
    device_class,
    request,
    resource_claim,
)
from berth.sandbox.objects import GPU, queue
from tests import queues
from tests.builders import container, gang, node, pod, pods
from tests.devices import GPUS, DeviceWorld, first_available, gpu_node, gpu_nodes, gpus, has
from tests.queues import of, quota

CLASS = device_class(extendedResourceName=GPU)
ANY = device_class("any", "true")
LARGE = device_class("large", has("model", "large"))
FROM_TEMPLATE = claiming(templates=["t"])


def team(name, guaranteed=None, limit=None, resource=GPU):
    return queues.team(name, quota(guaranteed, limit, resource=resource))


def user(space, name, wanted, **fields):
    return of(space, resource_claim(name, wanted), pod(name, **claiming(name), **fields))


def reason(world, name):
    return world.diagnoses[name].reason


def without_finalizer(world, name):
    claim = world.claims[name]
    return claim | {"metadata": claim["metadata"] | {"finalizers": []}}


@pytest.mark.parametrize("resource", [GPU, GPUS, IMPLICIT_PREFIX + DRIVER, class_resource("any")])
@pytest.mark.parametrize(
    "asking",
    [
        lambda name, count: user("red", name, request(count)),
        lambda name, count: user("red", name, request(count, deviceClassName="any")),
        lambda name, count: of("red", pod(name, gpu=count)),
        lambda name, count: of("red", pod(name, other={IMPLICIT_PREFIX + "any": count})),
    ],
    ids=["claim", "broader class", "plain request", "implicit resource"],
)
def test_a_limit_under_one_name_holds_under_all(resource, asking):
    world = DeviceWorld(CLASS, ANY, *gpu_nodes(1), *team("red", limit=2, resource=resource))
    assert world.apply(*asking("eight", 8), *asking("two", 2)).run() == {"two": "n0"}
    assert world.apply(*asking("one", 1)).run() == {}
    assert {reason(world, "eight"), reason(world, "one")} == {"QuotaExceeded"}
    assert world.remove("two").run() == {"one": "n0"}


@pytest.mark.parametrize(
    "wanted",
    [
        request(0),
        first_available(request(8, name="a"), request(1, name="b", deviceClassName="any")),
    ],
)
def test_a_claim_must_fit_with_the_most_that_it_could_get(wanted):
    world = DeviceWorld(CLASS, ANY, *gpu_nodes(1), *team("red", limit=7), *user("red", "p", wanted))
    assert (world.run(), reason(world, "p")) == ({}, "QuotaExceeded")
    assert world.apply(*team("red", limit=8)).run() == {"p": "n0"}


def test_running_pods_are_charged_under_a_name_that_comes_later():
    world = DeviceWorld(device_class(), *gpu_nodes(1), *team("red", limit=9, resource="cpu"))
    assert world.apply(*user("red", "old", request(2))).run() == {"old": "n0"}
    world.apply(*team("red", limit=2)).settle()
    assert world.apply(CLASS, *user("red", "new", request())).run() == {}
    assert queues.figures(world, "red")["used"] == "2"


@pytest.mark.parametrize("resource", [GPU, GPUS])
def test_a_pod_that_is_made_with_a_node_does_not_pay_for_a_claim_in_advance(resource):
    world = DeviceWorld(CLASS, *gpu_nodes(1), *team("red", limit=2, resource=resource))
    world.apply(
        *of("red", resource_claim("c", request(8)), pod("a", nodeName="n0", **claiming("c")))
    )
    assert world.apply(*of("red", pod("b", **claiming("c")))).run() == {}
    assert reason(world, "b") == "QuotaExceeded"


def test_a_pod_that_a_manifest_places_is_charged_under_a_name_that_comes_later():
    world = DeviceWorld(CLASS, *gpu_nodes(1), *user("default", "old", request(2), nodeName="n0"))
    world.settle()
    placed = world.cluster.reserve(world.cluster.pods["old"])
    world.scheduler.observe(kinds.PODS, Key("default", "old", "old"), placed, 0)
    world.apply(queue("default", quota(limit=2))).settle()
    assert world.cluster.pods["old"].demand.of(GPU) == 2


def two_models(limit):
    hosts = *gpu_node("large", gpus(4, model="large")), *gpu_node("small", gpus(1, model="small"))
    limited = team("red", limit=limit, resource=class_resource("large"))
    return DeviceWorld(CLASS, LARGE, *hosts, *limited, *of("red", claim_template("t", request())))


def test_a_narrow_limit_leaves_the_other_devices_of_a_broad_class_open():
    world = two_models(limit=2).apply(*of("red", *pods("p", 5, **FROM_TEMPLATE)))
    assert sorted(world.run().values()) == ["large", "large", "small"]


def test_a_gang_is_held_to_a_narrow_limit():
    world = two_models(limit=2).apply(*of("red", *gang("g", 4, **FROM_TEMPLATE)))
    assert world.run() == {}
    assert len(world.apply(*team("red", limit=3, resource=class_resource("large"))).run()) == 4


def test_a_selector_does_not_get_the_devices_of_a_narrow_class_past_its_limit():
    world = two_models(limit=2).apply(*user("red", "p", request(3, has("model", "large"))))
    assert (world.run(), reason(world, "p")) == ({}, "QuotaExceeded")
    assert f"Queue red past its limit of {class_resource('large')}" in world.messages["p"]


def test_the_devices_of_an_init_container_are_charged():
    def asking(name, count):
        return container(name) | {"resources": {"requests": {GPU: str(count)}}}

    spec = {"initContainers": [asking("init", 2)], "containers": [asking("a", 1), asking("b", 1)]}
    asker = of("red", pod("p", **spec))
    assert DeviceWorld(CLASS, node("n", gpu=2), *team("red", limit=2), *asker).run() == {"p": "n"}
    world = DeviceWorld(CLASS, *gpu_nodes(1), *team("red", limit=3), *asker)
    assert (world.run(), reason(world, "p")) == ({}, "QuotaExceeded")
    assert world.apply(*team("red", limit=4)).run() == {"p": "n0"}
    assert queues.figures(world, "red")["used"] == "4"


def test_a_large_share_of_a_device_counts_as_several():
    memory = {"value": "40Gi", "requestPolicy": {"default": "10Gi", "validRange": {"min": "1Gi"}}}
    shared = device("d", allowMultipleAllocations=True, capacity={"memory": memory})
    world = DeviceWorld(CLASS, *gpu_node("n", [shared]), *team("red", limit=2))
    for name, size in ("all", "40Gi"), ("half", "15Gi"), ("more", "1Gi"):
        world.apply(*user("red", name, request(capacity={"requests": {"memory": size}}))).run()
    assert sorted(world.view.pending) == ["all", "more"]
    assert {reason(world, "all"), reason(world, "more")} == {"QuotaExceeded"}


def test_a_guarantee_of_the_extended_resource_takes_claimed_devices_back():
    world = DeviceWorld(CLASS, *gpu_nodes(1, 2), *team("red", 0), *team("blue", 2))
    assert world.apply(*user("red", "red", request(2))).run() == {"red": "n0"}
    assert world.apply(*user("blue", "blue", request(2))).run() == {"blue": "n0"}
    assert world.evicted == ["red"]


def test_a_guarantee_under_one_name_is_not_borrowed_under_another():
    world = DeviceWorld(CLASS, *gpu_nodes(1, 4), *team("red", 2, resource="cpu"), *team("blue", 2))
    world.apply(*user("red", "red", request(2))).run()
    assert world.cluster.pods["red"].demand.of(GPU) == 2
    world.apply(*team("red", 2, resource=GPUS)).settle()
    assert world.cluster.pods["red"].demand.of(GPU) == 0


def test_a_claim_without_its_finalizer_is_reclaimed_all_the_same():
    world = DeviceWorld(CLASS, *gpu_nodes(1, 2), *team("red", 0), *team("blue", 2))
    world.apply(*user("red", "red", request(2))).run()
    world.apply(without_finalizer(world, "red"), *user("blue", "blue", request(2)))
    assert (world.run(), world.evicted) == ({"blue": "n0"}, ["red"])


@pytest.mark.parametrize(("has_queue", "bound"), [(True, {"blue": "n0"}), (False, {})])
def test_a_claim_that_outlives_its_pods_is_cleared_if_it_has_a_queue(has_queue, bound):
    red = team("red", limit=2)
    world = DeviceWorld(CLASS, *gpu_nodes(1, 2), *(red if has_queue else red[:1]), *team("blue"))
    world.apply(*user("red", "hoard", request(2))).run()
    world.apply(without_finalizer(world, "hoard")).remove("hoard").run()
    assert len(world.devices("hoard")) == 2
    assert world.apply(*user("blue", "blue", request(1))).run() == bound


def test_a_claim_that_is_deleted_under_its_pod_stays_taken_and_charged():
    world = DeviceWorld(CLASS, *gpu_nodes(1, 3), *team("red", limit=2), *team("blue"))
    world.apply(*user("red", "c", request(2))).run()
    world.delete(world.claims["c"]).apply(*of("red", resource_claim("c", request(1))))
    world.apply(*of("red", pod("again", **claiming("c"))), *user("blue", "blue", request(2)))
    assert (world.run(), reason(world, "again")) == ({}, "QuotaExceeded")
    assert sorted(world.remove("c").run()) == ["again", "blue"]
