"""Devices with gangs, preemption, Queues, reservations and rebalancing."""

import pytest

from berth.planner import results
from berth.sandbox.device_objects import (
    DRIVER,
    claim_template,
    claiming,
    device,
    device_class,
    request,
    resource_claim,
    resource_slice,
)
from berth.sandbox.objects import GPU, pod_group
from tests import queues
from tests.builders import TERMINATING, gang, members, node, owned_by, pod, pods, taint
from tests.devices import (
    GPUS,
    DeviceWorld,
    allocated,
    amounts,
    first_available,
    gpu_node,
    gpu_nodes,
    gpus,
    has,
    partition,
    results_of,
)
from tests.queues import of, quota
from tests.rebalancing import GENEROUS, rebalancing

TEMPLATES = [device_class(), *(claim_template(f"x{n}", request(n)) for n in (1, 2))]
ONE, TWO = (claiming(templates=[f"x{n}"]) for n in (1, 2))


def running(*manifests):
    world = DeviceWorld(*TEMPLATES, *manifests)
    world.run()
    assert not world.view.pending
    return world


def test_a_gang_gets_all_its_devices_or_none():
    world = DeviceWorld(*TEMPLATES, *gpu_nodes(2, 3), *gang("g", 3, **TWO))
    assert world.settle() == {}
    assert world.messages["g-0"].startswith("2 of 3 fit. It can never fit")
    assert "For the next member, 0/2 nodes" in world.messages["g-0"]
    assert not any(map(results_of, world.claims.values()))
    assert len(world.apply(*pods("p", 6, **ONE)).run()) == 6
    assert len(world.apply(*gpu_node("new", 6)).run()) == 3


def test_the_members_of_a_gang_share_one_allocation():
    world = DeviceWorld(*TEMPLATES, *gpu_nodes(3, 1), resource_claim("c", request()))
    assert len(set(world.apply(*gang("g", 4, **claiming("c"))).run().values())) == 1
    assert (world.devices("c"), len(world.claims["c"]["status"]["reservedFor"])) == (["gpu-0"], 4)


def test_a_member_that_takes_any_device_leaves_the_only_one_that_another_can_use():
    big = claim_template("big", request(1, has("big", 1)))
    world = DeviceWorld(*TEMPLATES, big, *gpu_node("n", [*gpus(1, big=1), *gpus(1, 1, big=0)]))
    first, second = members("g", 2, **ONE)[0], members("g", 2, **claiming(templates=["big"]))[1]
    assert len(world.apply(pod_group("g", 2), first, second).run()) == 2


def test_a_gang_that_waits_after_a_crash_gives_its_devices_back():
    left = allocated(resource_claim("c", request()), "n0", "gpu-0", for_pods=["g-0"])
    world = DeviceWorld(*TEMPLATES, *gpu_nodes(1, 1), left, pod_group("g", 2))
    world.apply(*members("g", 1, **claiming("c")), pod("other", **ONE))
    assert (world.settle(), world.devices("c")) == ({"other": "n0"}, [])


def test_devices_stay_taken_while_the_claim_of_a_deleted_pod_is_being_written():
    world = DeviceWorld(*TEMPLATES, *gpu_nodes(1, 1), pod("first", **ONE))
    world.scheduler.decide(0)
    assumed = [world.view.placed["first"]]
    world.report(results.Writing(assumed, begins=True)).remove("first")
    assert world.apply(pod("second", **ONE)).settle() == {}
    assert world.report(results.Writing(assumed, begins=False)).settle() == {"second": "n0"}


def test_a_device_is_held_for_the_preemptor_until_its_claim_is_cleared():
    world = running(*gpu_nodes(1, 2), *pods("low", 2, **ONE), pod("cpu-only"))
    world.clears_at_once = False
    assert world.apply(pod("high", priority=9, **ONE), pod("later", **ONE)).run() == {}
    assert (len(world.evicted), world.view.nominated_node("high")) == (1, "n0")
    assert world.after(400).run() == {}
    assert world.clear_claims().run() == {"high": "n0"}
    assert world.evicted in (["low-0"], ["low-1"])


def test_a_nominee_keeps_its_device_across_a_restart():
    claim = allocated(resource_claim("c", request()), "n0", "gpu-0", for_pods=["low"])
    low = pod("low", nodeName="n0", meta=TERMINATING, **claiming("c"))
    nominee = pod("high", priority=9, status={"nominatedNodeName": "n0"}, **ONE)
    world = DeviceWorld(*TEMPLATES, *gpu_nodes(1, 1), claim, low, nominee)
    assert world.apply(pod("a-peer", priority=9, **ONE)).settle() == {}
    assert (world.remove("low").settle(), world.evicted) == ({"high": "n0"}, [])


@pytest.mark.parametrize(("guard", "evicted"), [(0, ["a-0", "a-1", "guard"]), (9, [])])
def test_a_shared_device_is_freed_only_if_all_its_pods_go(guard, evicted):
    sharers = [*pods("a", 2, **claiming("a")), pod("guard", priority=guard, **claiming("a"))]
    world = running(*gpu_nodes(1, 1), resource_claim("a", request()), *sharers)
    bound = world.apply(pod("high", priority=5, **ONE)).run()
    assert (world.evicted, bool(bound)) == (evicted, bool(evicted))


def test_the_victims_are_all_the_pods_of_one_claim_and_not_some_of_each():
    claims = [resource_claim(name, request()) for name in "abc"]
    sharers = [pod(f"{at}{name}", **claiming(name)) for at in range(4) for name in "abc"]
    world = running(*gpu_nodes(1, 3), *claims, *sharers)
    assert list(world.apply(pod("high", priority=5, **ONE)).run()) == ["high"]
    assert (len(world.evicted), len({name[1] for name in world.evicted})) == (4, 1)


def test_no_pod_joins_a_claim_whose_pods_were_evicted_for_its_device():
    world = running(*gpu_nodes(1, 1), resource_claim("c", request()), pod("low", **claiming("c")))
    world.apply(pod("high", priority=5, **ONE)).settle()
    assert world.apply(pod("replacement", **claiming("c"))).settle() == {}
    assert "is giving its devices up to another pod" in world.messages["replacement"]
    assert world.run() == {"high": "n0"}


def test_only_the_pods_whose_devices_help_are_evicted():
    listed = [device(f"d{at}", {"root": at // 2}) for at in range(6)]
    ranks = [3, 0, 1, 1, 0, 4]
    world = running(*gpu_node("n", listed))
    for at, priority in enumerate(ranks):
        world.apply(pod(f"p{at}", priority=priority, **ONE)).run()
    pair = claim_template("pair", request(2), constraints=[{"matchAttribute": f"{DRIVER}/root"}])
    world.apply(pair, pod("high", priority=9, **claiming(templates=["pair"])))
    assert (list(world.run()), world.evicted) == (["high"], ["p2", "p3"])


def test_partitions_are_evicted_for_the_whole_device():
    listed = [partition(half, "gpu", {"size": 1}, **{half: 1}) for half in "ab"]
    listed += [partition("whole", "gpu", {"size": 2}, a=1, b=1), device("other", {"size": 1})]
    counters = [{"name": "gpu", "counters": amounts(a=1, b=1)}]
    mig = resource_slice("n", listed, nodeName="n", sharedCounters=counters)
    world = running(node("n"), mig, *pods("low", 3, **ONE))
    world.apply(claim_template("whole", request(1, has("size", 2))))
    bound = world.apply(pod("high", priority=9, **claiming(templates=["whole"]))).run()
    assert (list(bound), world.evicted) == (["high"], ["low-0", "low-1"])


def test_a_plain_request_preempts_where_a_class_serves_it():
    world = running(*gpu_nodes(1, 2), device_class(extendedResourceName=GPU), pod("plain", gpu=1))
    world.apply(pod("claiming", **ONE)).run()
    bound = world.apply(pod("high", priority=9, gpu=2)).run()
    assert (list(bound), world.evicted) == (["high"], ["claiming", "plain"])


@pytest.mark.parametrize("size", [3, 40])
def test_a_gang_evicts_no_more_than_it_needs(size):
    world = running(*gpu_nodes(size, 4), *pods("low", 4 * size, **ONE))
    assert len(world.apply(*gang("g", size, priority=9, **TWO)).run()) == size
    assert len(world.evicted) == 2 * size


def test_a_gang_that_cannot_get_its_devices_evicts_nobody():
    world = running(*gpu_nodes(2, 2), *pods("low", 4, **ONE))
    assert (world.apply(*gang("g", 3, priority=9, **TWO)).run(), world.evicted) == ({}, [])


def test_a_reservation_keeps_freed_devices_from_small_pods():
    world = running(*gpu_nodes(1, 4), *pods("task", 4, restartPolicy="Never", **ONE))
    world.apply(*gang("g", 2, spec={"reserveAfterSeconds": 0}, **TWO)).settle()
    world.after(1).apply(*pods("small", 4, **ONE))
    for at in range(3):
        assert world.remove(f"task-{at}").after(1).run() == {}
    assert sorted(world.remove("task-3").after(1).run()) == ["g-0", "g-1"]


def team(name, guaranteed, limit):
    return queues.team(name, quota(guaranteed, limit, resource=GPUS))


def used(world, name):
    return world.cluster.quotas.bound(name).get(((), GPUS), 0)


@pytest.mark.parametrize(
    ("wanted", "bound"),
    [
        (request(), 3),
        (request(0), 1),
        (first_available(request(2, name="two"), request(name="one")), 1),
        (request(adminAccess=True), 5),
    ],
)
def test_a_queue_limits_devices_by_class(wanted, bound):
    world = running(*gpu_nodes(4, 2), *team("a", 0, 3), claim_template("t", wanted))
    assert len(world.apply(*of("a", *pods("p", 5, **claiming(templates=["t"])))).run()) == bound
    assert used(world, "a") <= 3
    assert {each.reason for each in world.diagnoses.values()} <= {"QuotaExceeded"}


def test_a_queue_pays_once_for_a_shared_claim():
    world = running(*gpu_nodes(2, 2), *team("a", 0, 2))
    shared = [resource_claim("c", request(2)), *gang("g", 3, **claiming("c"))]
    assert len(world.apply(*of("a", *shared, pod("late", **claiming("c")))).run()) == 4
    assert world.apply(*of("a", pod("more", **ONE))).run() == {}
    assert used(world.remove("g-0", "g-1", "g-2"), "a") == 2
    assert (list(world.remove("late").run()), used(world, "a")) == (["more"], 1)


def test_a_guarantee_takes_borrowed_devices_back():
    world = running(*gpu_nodes(2, 2), *team("a", 2, 4), *team("b", 2, 4))
    assert len(world.apply(*of("a", *pods("a", 4, **ONE))).run()) == 4
    assert len(world.apply(*of("b", *pods("b", 4, **ONE))).run()) == 2
    assert (len(world.evicted), used(world, "a"), used(world, "b")) == (2, 2, 2)


def test_a_guarantee_takes_back_a_claim_that_several_pods_share():
    world = running(*gpu_nodes(1, 1), *team("a", 0, 1), *team("b", 1, 1))
    world.apply(*of("a", resource_claim("c", request()), *pods("a", 3, **claiming("c")))).run()
    assert list(world.apply(*of("b", pod("b", **ONE))).run()) == ["b"]
    assert world.evicted == ["a-0", "a-1", "a-2"]


def test_moves_go_only_where_devices_are_free_and_hold_them():
    replicas = [pod(f"r{at}", meta=owned_by(f"app{at}"), **ONE) for at in range(2)]
    world = running(*gpu_node("old", 2), *replicas)
    world.apply(node("old", cpu=64, taints=[taint("retired")]), node("bare"), *gpu_node("new", 1))
    world.apply(rebalancing(repair=["Taints"], limits=GENEROUS)).settle()
    assert [move.to for move in world.moves] == ["new"]
    assert world.apply(pod("rival", **ONE)).settle() == {}
    moved = world.moves[0].pod
    assert world.apply(pod("next", meta=owned_by(moved.owner_uid), **ONE)).settle() == {
        "next": "new"
    }


def test_a_pod_that_names_its_claim_is_not_moved_from_its_devices():
    replica = pod("r", meta=owned_by("app"), **claiming("c"))
    world = running(*gpu_node("old", 1), resource_claim("c", request()), replica)
    world.apply(node("old", cpu=64, taints=[taint("retired")]), *gpu_node("new", 1))
    world.apply(rebalancing(repair=["Taints"], limits=GENEROUS)).settle()
    assert world.moves == []


def test_no_message_names_the_claim_or_the_pod_that_has_the_devices():
    spaces = [*team("secret", 0, 9), *team("mine", 0, 9)]
    theirs = (
        resource_claim("secret-claim", request(2)),
        pod("secret-pod", **claiming("secret-claim")),
    )
    world = running(*gpu_nodes(1, 2), *spaces, *of("secret", *theirs))
    wishes = [request(), request(0), first_available(request(name="a"), request(2, name="b"))]
    for at, wanted in enumerate(wishes):
        own = resource_claim(f"c{at}", wanted), pod(f"p{at}", **claiming(f"c{at}"))
        world.apply(*of("mine", *own))
    assert (world.settle(), len(world.messages)) == ({}, 3)
    assert [each for each in world.messages.values() if "secret" in each] == []
