import pytest

from berth.cluster.pacing import Pause
from berth.model import kinds
from berth.planner.other_schedulers.room_check import COUNTED_SECONDS, KEPT_OUT_SECONDS, Ground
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
from berth.sandbox.objects import GPU, queue
from tests.builders import container, gang, namespace, node, nodes, owned_by, pod
from tests.devices import GPUS, DeviceWorld, allocated, amounts, gpu_node, partition
from tests.queues import quota
from tests.world import World, parsed, placed

DEFAULT = namespace("default", **{"kubernetes.io/metadata.name": "default"})
ONE_GPU = claiming(templates=["gpu"])
DEVICES = device_class(), claim_template("gpu", request())


def theirs(name="theirs", **fields):
    return pod(name, schedulerName="other", **fields)


def bind(world, name, node_name):
    """Returns the ground of the denial, or counts the Binding."""
    room = world.scheduler.room_check
    if denial := room.check_binding(room.pending_pod(name), node_name, world.now):
        return denial.ground
    return room.count_binding(room.pending_pod(name), node_name, world.now)


def allocate(world, claim, for_pod=None):
    room, meta = world.scheduler.room_check, claim["metadata"]
    key, read = (meta["namespace"], meta["name"]), kinds.RESOURCE_CLAIMS.parse(claim)
    if denial := room.check_allocation(key, read, room.pending_pod(for_pod), world.now):
        return denial.ground
    return room.count_allocation(key, read, room.pending_pod(for_pod), world.now)


def grow(world, manifest, old=None):
    room, new, old = world.scheduler.room_check, parsed(manifest), old and parsed(old)
    if denial := room.check_growth(new, old):
        return denial.ground
    return room.count_growth(new, old, world.now)


def given(world, name, *devices):
    return allocated(world.claims[f"{name}-gpu"], "n", *devices, for_pods=[name])


@pytest.mark.parametrize(
    "asks",
    [{"cpu": 3}, {"containers": [container(ports=[{"containerPort": 80, "hostPort": 80}])]}],
)
def test_room_that_berth_has_assumed_is_refused(asks):
    world = World(node("n"), node("m", cpu=3), pod("ours", **asks), theirs(**asks))
    (taken,) = world.settle().values()
    assert bind(world, "theirs", taken) is Ground.OVERCOMMIT
    assert bind(world, "theirs", "m" if taken == "n" else "n") is None


def test_a_resource_that_the_node_does_not_list_is_an_extender_s_business():
    assert bind(World(node("n"), theirs(other={"example.com/vgpu": 9})), "theirs", "n") is None


def test_a_binding_counts_at_once_and_once_and_is_taken_back_if_it_never_lands():
    world = World(node("n"), theirs(cpu=2), theirs("lost", cpu=2))
    assert [bind(world, name, "n") for name in ("theirs", "lost", "lost")] == [None] * 3
    world.apply(placed(theirs(cpu=2), "n"), theirs("lost", cpu=2), pod("ours", cpu=2))
    assert world.after(COUNTED_SECONDS - 1).settle() == {}
    assert world.after(1).settle() == {"ours": "n"}
    assert bind(world, "lost", "n") is Ground.OVERCOMMIT


def test_a_second_binding_frees_the_room_of_the_first():
    world = World(node("n"), node("m"), theirs(cpu=4))
    assert [bind(world, "theirs", each) for each in "nm"] == [None, None]
    assert world.apply(pod("ours", cpu=4)).settle() == {"ours": "n"}


def freed_room(rival):
    low = pod("low", cpu=2, nodeName="n")
    world = World(node("n"), low, pod("urgent", cpu=4, priority=5), rival)
    assert (world.settle(), world.evicted) == ({}, ["low"])
    return world


def test_freed_room_is_kept_from_one_pod_for_a_minute():
    world = freed_room(theirs(cpu=2))
    assert bind(world, "theirs", "n") is Ground.HELD_ROOM
    world.after(KEPT_OUT_SECONDS - 1).apply(theirs("next", cpu=2))
    assert bind(world, "theirs", "n") is Ground.HELD_ROOM
    assert bind(world.after(1), "next", "n") is Ground.HELD_ROOM
    assert bind(world, "theirs", "n") is None


@pytest.mark.parametrize(
    "fields",
    [{"priority": 6}, {"meta": owned_by("d", "DaemonSet")}, {"meta": {"namespace": "kube-system"}}],
)
def test_some_pods_pass_a_hold(fields):
    assert bind(freed_room(theirs(cpu=2, **fields)), "theirs", "n") is None


def test_reserved_room_is_kept():
    waiting = gang("g", 2, cpu=4, spec={"reserveAfterSeconds": 1})
    task = pod("task", cpu=4, nodeName="m", restartPolicy="Never")
    world = World(node("n"), node("m"), task, *waiting, theirs(cpu=1))
    world.settle()
    world.after(2).settle()
    assert bind(world, "theirs", "n") is Ground.HELD_ROOM


def limited(*manifests, kind=World, **fields):
    world = kind(DEFAULT, queue("default", quota(**fields)), *manifests)
    world.settle()
    return world


def test_a_limit_binds_both_schedulers_for_good():
    world = limited(node("n", gpu=8), theirs("a", gpu=2), theirs("b", gpu=1), limit=2)
    assert [bind(world, name, "n") for name in "ab"] == [None, Ground.QUEUE_LIMIT]
    assert world.apply(pod("ours", gpu=1)).settle() == {}
    world.apply(placed(theirs("a", gpu=2), "n")).after(10 * KEPT_OUT_SECONDS).settle()
    assert bind(world, "b", "n") is Ground.QUEUE_LIMIT


def test_room_that_was_freed_for_a_pod_past_its_limit_is_not_filled_and_freed_again():
    failed = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    preemptor = theirs(gpu=1, priority=9)
    nominated = preemptor | {"status": {"nominatedNodeName": "n", "conditions": [failed]}}
    world = limited(node("n", gpu=1), namespace("blue"), nominated, limit=0)
    assert bind(world, "theirs", "n") is Ground.QUEUE_LIMIT
    assert (
        world.apply(preemptor, pod("replacement", gpu=1, meta={"namespace": "blue"})).settle() == {}
    )
    assert world.remove("theirs").settle() == {"replacement": "n"}


@pytest.mark.parametrize("node_name", ["n", "yet-to-come"])
def test_a_pod_made_on_a_node_counts_toward_its_own_limit_only(node_name):
    world = limited(node("n", gpu=2), namespace("blue"), limit=2)
    assert grow(world, theirs("a", gpu=2, nodeName=node_name)) is None
    assert grow(world, theirs("b", gpu=1, nodeName=node_name)) is Ground.QUEUE_LIMIT
    assert world.apply(pod("blue", gpu=2, meta={"namespace": "blue"})).settle() == {"blue": "n"}
    world.after(10).settle()
    assert grow(world, theirs("b", gpu=1, nodeName=node_name)) is None


def test_resizes_may_not_pass_a_limit_together():
    def sized(name, cpu):
        return pod(name, cpu=cpu, nodeName="n")

    world = limited(node("n", cpu=9), sized("a", 1), sized("b", 1), limit=4, resource="cpu")
    assert grow(world, sized("a", 2), sized("a", 1)) is None
    assert grow(world, sized("a", 3), sized("a", 2)) is None
    assert grow(world, sized("b", 2), sized("b", 1)) is Ground.QUEUE_LIMIT
    world.apply(sized("a", 3), queue("default", quota(limit=1, resource="cpu"))).settle()
    assert grow(world, sized("a", 2), sized("a", 3)) is None


def test_a_device_goes_to_whoever_asks_first():
    world = DeviceWorld(*gpu_node("n", 3), *DEVICES, pod("ours", **ONE_GPU), theirs(**ONE_GPU))
    World.settle(world)  # Its allocation is chosen, and not yet written.
    assert allocate(world, given(world, "theirs", "gpu-0"), "theirs") is Ground.DEVICE_TAKEN
    assert allocate(world, given(world, "theirs", "gpu-1"), "theirs") is None
    assert bind(world, "theirs", "n") is None
    assert world.apply(pod("b", **ONE_GPU), pod("c", **ONE_GPU)).settle() == {"b": "n"}
    assert world.devices("b-gpu") == ["gpu-2"]
    assert world.after(COUNTED_SECONDS).settle() == {"c": "n"}


def test_partitions_and_shares_are_not_overdrawn():
    shared = device("shared", allowMultipleAllocations=True, capacity=amounts(memory=10))
    parts = [partition(name, "gpu", memory=n) for name, n in [("whole", 2), ("a", 1), ("b", 1)]]
    counters = [{"name": "gpu", "counters": amounts(memory=2)}]
    pool = resource_slice("n", [shared, *parts], nodeName="n", sharedCounters=counters)
    world = DeviceWorld(node("n"), pool, device_class())

    def take(name, of, memory=None):
        claim = allocated(resource_claim(name, request()), "n", of)
        if memory:
            share = {"shareID": name, "consumedCapacity": {"memory": memory}}
            claim["status"]["allocation"]["devices"]["results"][0] |= share
        return allocate(world, claim)

    assert [take(each, each) for each in ("a", "whole", "b")] == [None, Ground.DEVICE_TAKEN, None]
    shares = [take(name, "shared", memory) for name, memory in ("x6", "y5", "z4")]
    assert shares == [None, Ground.DEVICE_TAKEN, None]


def test_an_allocation_may_not_pass_a_limit_under_any_name():
    pods = theirs("a", **ONE_GPU), theirs("b", **claiming("named")), theirs("c", gpu=1)
    named, classes = resource_claim("named", request()), [device_class(extendedResourceName=GPU)]
    world = limited(
        *gpu_node("n"), *DEVICES, *classes, named, *pods, kind=DeviceWorld, limit=1, resource=GPUS
    )
    assert allocate(world, given(world, "a", "gpu-0"), "a") is None
    assert allocate(world, allocated(named, "n", "gpu-1", for_pods="b"), "b") is Ground.QUEUE_LIMIT
    extended = allocated(resource_claim("c-extended", request()), "n", "gpu-1", for_pods="c")
    extended["metadata"]["annotations"] = {"resource.kubernetes.io/extended-resource-claim": "true"}
    assert allocate(world, extended, "c") is Ground.QUEUE_LIMIT


def test_without_the_room_check_a_pool_that_another_scheduler_uses_is_left_to_it():
    world = DeviceWorld(*gpu_node("n"), *DEVICES, theirs(**ONE_GPU))
    world.scheduler.room_check.is_in_force = False
    assert world.apply(given(world, "theirs", "gpu-0"), pod("a", **ONE_GPU)).settle() == {}
    assert "8 are in a pool that another scheduler uses" in world.messages["a"]
    world.scheduler.room_check.is_in_force = True
    assert world.settle() == {"a": "n"}
    world.scheduler.room_check.is_in_force = False
    assert world.apply(pod("b", **ONE_GPU)).settle() == {}
    assert world.remove("theirs").settle() == {"b": "n"}


def test_berth_looks_again_before_it_binds_and_reports_what_got_past():
    world = DeviceWorld(*gpu_node("n", cpu=4), *DEVICES, theirs(cpu=2, **ONE_GPU))
    world.apply(pod("a", cpu=2, priority=1, **ONE_GPU), pod("b", cpu=2)).settle()
    assert world.view.why_not_ready(world.view.placed["a"], {}) is None
    world.apply(given(world, "theirs", "gpu-0"), placed(theirs(cpu=2, **ONE_GPU), "n"))
    assert world.view.why_not_ready(world.view.placed["a"], {}).is_final
    assert world.view.overtaken == {"b"}
    assert world.scheduler.room_check.conflicts() == (
        {"n": {"cpu": 2000}},
        [(DRIVER, "n", "gpu-0")],
    )
    assert world.remove("theirs").scheduler.room_check.conflicts() == ({}, [])


def test_a_long_plan_gives_way_to_a_review_at_once_and_keeps_its_turn():
    world = World(*nodes(30), *gang("g", 60, cpu=1), tick=0.0005)
    scheduler = world.scheduler
    while not (scheduler.is_mid_decision and world.cluster.pods):
        scheduler.decide(0)
    scheduler.room_check.hurry()
    scheduler.decide(0)
    assert (scheduler.is_mid_decision, world.cluster.pods) == (False, {})
    world.apply(pod("single"))
    assert isinstance(scheduler.decide(0), Pause) and "single" not in world.view.assumed
    assert len(world.settle()) == 61
