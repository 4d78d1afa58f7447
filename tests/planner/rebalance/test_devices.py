"""Moves of pods that have ResourceClaims."""

from random import Random

import pytest
from hypothesis import given, settings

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
from tests.builders import TERMINATING, gang, namespace, node, pod, taint
from tests.churn import seeds
from tests.devices import (
    GPUS,
    DeviceWorld,
    allocated,
    amounts,
    gpu_node,
    gpus,
    has,
    overuse,
    partition,
)
from tests.jobs import stateful_set
from tests.queues import quota
from tests.rebalancing import GENEROUS, Workloads, rebalancing, replica
from tests.world import World

TEMPLATES = [device_class(), *(claim_template(f"x{n}", request(n)) for n in (1, 2, 3, 4))]
ONE, TWO, THREE, FOUR = (claiming(templates=[f"x{n}"]) for n in (1, 2, 3, 4))
REPAIR = rebalancing(repair=["Taints"], limits=GENEROUS)
DEFRAGMENT = {"defragment": {"enabled": True, "afterSeconds": 0}}


class Gpus(Workloads, DeviceWorld):
    def __init__(self, *manifests, **options):
        super().__init__(*TEMPLATES, *manifests, **options)

    def start(self, *names, owner=None, **fields):
        """Runs replicas one after the other, so that they get the devices in order."""
        for name in names:
            if fields.get("kind") == "StatefulSet":
                self.apply(stateful_set(name, 1, annotations={}) | {"status": {"replicas": 1}})
            assert name in self.apply(replica(name, "", owner, status={}, **fields)).run()
        return self

    def retire(self, name="old"):
        return self.apply(node(name, cpu=64, taints=[taint("retired")]))


def retiring(*others, size=1, **fields):
    """The node old must be left, and has this many only replicas with a device each."""
    world = Gpus(*gpu_node("old", size)).start(*(f"r{at}" for at in range(size)), **ONE, **fields)
    return world.retire().apply(*others)


def test_the_moves_of_one_cycle_get_different_devices():
    world = retiring(*gpu_node("a", 1), *gpu_node("b", 1), REPAIR, size=3)
    assert sorted(to for _, to in world.cycles(1)) == ["a", "b"]
    assert world.cycles(1) == []
    assert "1 pod(s) with no other node that has free devices" in world.blocked()["default/r2"]


@pytest.mark.parametrize(("free", "moves"), [(1, 0), (2, 2)])
def test_a_node_is_emptied_only_if_there_are_devices_for_all_its_pods(free, moves):
    world = Gpus(*gpu_node("idle", 2)).start("a", "b", **ONE)
    world.apply(*gpu_node("busy", free), pod("base", cpu=32, nodeName="busy"))
    assert len(world.apply(rebalancing(consolidate={"below": {"cpu": 20}})).cycles(2)) == moves


def test_the_devices_stay_held_until_the_replacement_s_claim_is_made():
    world = retiring(*gpu_node("new", 1), REPAIR)
    world.settle()
    replacement = replica("next", "", "r0", status={}, **ONE)
    World.apply(world, replacement)  # without the claim controller
    assert world.apply(pod("rival", **ONE)).settle() == {}
    assert "waiting for kube-controller-manager" in world.messages["next"]
    assert world.apply(replacement).settle() == {"next": "new"}


def test_a_move_holds_a_free_device_and_not_that_of_a_pod_that_is_leaving():
    claim = allocated(resource_claim("c", request()), "new", "gpu-0", for_pods=["slow"])
    slow = pod("slow", nodeName="new", meta=TERMINATING, **claiming("c"))
    world = retiring(*gpu_node("new", 2), claim, slow, REPAIR)
    world.settle()
    assert world.apply(pod("a-rival", **ONE)).settle() == {}
    assert world.replace("r0").settle() == {"r0+0": "new"}


@pytest.mark.parametrize(("free", "bound"), [(2, {"r0+0": "new"}), (1, {"rival": "new"})])
def test_a_replacement_that_claims_more_takes_the_hold_or_lets_it_go(free, bound):
    world = retiring(*gpu_node("new", free), REPAIR)
    world.settle()
    assert world.replace("r0", **TWO).apply(pod("rival", **ONE)).settle() == bound


@pytest.mark.parametrize("fields", [ONE, {"gpu": 1}], ids=["template", "extended resource"])
def test_the_devices_are_held_after_a_restart_though_the_victim_is_gone(fields):
    served = device_class(extendedResourceName=GPU)
    world = Gpus(*gpu_node("old", 1), served).start("r0", **fields).retire()
    world.apply(*gpu_node("new", 1), REPAIR).settle()
    restarted = Gpus(served, *gpu_node("new", 1), REPAIR, pod("rival", **ONE))
    restarted.scheduler.observe_recorded_moves("balance", world.status())
    assert restarted.settle() == {}
    assert restarted.status().in_flight == world.status().in_flight
    assert restarted.apply(replica("next", "", "r0", status={}, **fields)).settle() == {
        "next": "new"
    }


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet"])
def test_a_pod_that_names_its_claim_stays_with_the_devices(kind):
    world = Gpus(*gpu_node("old", 1), resource_claim("c", request()))
    world.start("r0", kind=kind, **claiming("c")).retire().apply(*gpu_node("new", 1), REPAIR)
    assert world.cycles(1) == []
    assert "held in place by the devices of a ResourceClaim" in world.blocked()["default/r0"]


def test_a_pod_takes_its_claim_along_where_the_devices_reach():
    fabric = resource_slice("fabric", gpus(1), allNodes=True)
    world = Gpus(node("old"), fabric, resource_claim("c", request()))
    world.start("r0", "r1", **claiming("c")).retire().apply(node("new"), REPAIR)
    assert world.cycles(2) == [("r0", "new"), ("r1", "new")]


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet"])
@pytest.mark.parametrize(("count", "moves"), [(1, 0), (2, 1)])
def test_no_move_counts_on_the_victim_s_own_device(kind, count, moves):
    world = Gpus(node("old"), resource_slice("fabric", gpus(count), allNodes=True))
    world.start("r0", kind=kind, **ONE).retire().apply(node("new"), REPAIR)
    assert len(world.cycles(1)) == moves


def test_a_pod_whose_claim_berth_would_not_allocate_stays():
    odd = allocated(resource_claim("r0-x1", request(allocationMode="Some")), "old", "gpu-0")
    world = Gpus(*gpu_node("old", 1), *gpu_node("new", 1), odd, replica("r0", "old", **ONE))
    assert world.retire().apply(REPAIR).cycles(1) == []
    assert "claim that Berth cannot place" in world.blocked()["default/r0"]


@pytest.mark.parametrize(
    ("old", "fields", "moves"),
    [
        (gpu_node("old", 1), ONE, 0),
        (gpu_node("old", 1), {"gpu": 1}, 0),
        ([node("old", gpu=1)], {"gpu": 1}, 1),
    ],
    ids=["template", "served by a class", "served by a device plugin"],
)
def test_never_move_protects_the_pods_that_have_a_resource_claim(old, fields, moves):
    world = Gpus(*old, device_class(extendedResourceName=GPU)).start("r0", **fields).retire()
    world.apply(*gpu_node("new", 1), rebalancing(repair=["Taints"], neverMove=["ResourceClaims"]))
    assert len(world.cycles(1)) == moves
    assert ("with a ResourceClaim (see neverMove)" in str(world.blocked())) == (not moves)


@pytest.mark.parametrize(("pool", "moves"), [("p", 1), ("q", 0)])
def test_guaranteed_devices_are_not_given_up_for_borrowed_ones(pool, moves):
    team = namespace("default", **{"kubernetes.io/metadata.name": "default"})
    own = queue(
        "default", quota(1, 9, resource=GPUS, pool="p"), quota(0, 9, resource=GPUS, pool="q")
    )
    world = Gpus(*gpu_node("old", 1, labels={"pool": "p"}), team, own).start("r0", **ONE)
    world.apply(node("old", labels={"pool": "p"}, taints=[taint("retired")]))
    assert len(world.apply(*gpu_node("new", 1, labels={"pool": pool}), REPAIR).cycles(1)) == moves


def test_a_node_can_be_overloaded_in_devices():
    world = Gpus(*gpu_node("a", 4), resource_claim("c", request()))
    world.start("a-sharer", **claiming("c")).start("r0", "r1", "r2", **ONE)
    world.apply(*gpu_node("b", 2), rebalancing(overloaded={"above": {GPUS: 50}}, limits=GENEROUS))
    world.settle()
    world.after(60).settle()  # the first move is still in flight, and fills b to its target
    assert [(each.pod.name, each.detail) for each in world.moves] == [("r0", f"{GPUS} 100% to 75%")]


def scattered():
    world = Gpus()
    for name in "abc":
        world.apply(*gpu_node(name, 4))
        world.start(f"{name}0", f"{name}1", nodeSelector={"kubernetes.io/hostname": name}, **ONE)
    for each in list(world.pods.values()):
        world.apply(each | {"spec": each["spec"] | {"nodeSelector": {}}})
    return world.finish(*world.pods, phase="Running")


@pytest.mark.parametrize(("fields", "moves"), [(THREE, 1), (FOUR, 2)])
def test_scattered_devices_are_gathered_and_held(fields, moves):
    world = scattered().apply(pod("big", **fields), rebalancing(**DEFRAGMENT))
    world.settle()
    world.after(60).settle()
    assert len(world.moves) == moves
    room = {"nodeSelector": {"kubernetes.io/hostname": world.view.nominated_node("big")}}
    assert world.apply(pod("rival", **ONE, **room)).settle() == {}
    assert len(world.run()) == moves + 1 and list(world.view.pending) == ["rival"]


def test_devices_are_gathered_for_a_gang():
    world = scattered().apply(*gang("g", 2, **THREE), rebalancing(**DEFRAGMENT))
    assert (len(world.cycles(2)), world.view.pending) == (2, {})


def halved(name, count, pieces=2):
    """Each GPU can be had whole, or in pieces."""
    listed, counters = [], []
    for at in range(count):
        listed += [partition(f"g{at:02}-{n}", f"g{at}", {"size": 1}, m=1) for n in range(pieces)]
        listed += [partition(f"g{at:02}-whole", f"g{at}", {"size": 9}, m=pieces)]
        counters += [{"name": f"g{at}", "counters": amounts(m=pieces)}]
    return [
        node(name, cpu=64),
        resource_slice(name, listed, nodeName=name, sharedCounters=counters),
    ]


@pytest.mark.parametrize(
    ("count", "pieces", "moves"), [(1, 2, 2), (8, 2, 2), (1, 3, 0), (6, 3, 0)], ids=str
)
def test_all_the_pieces_of_one_device_move_for_the_whole(count, pieces, moves):
    sizes = [claim_template(k, request(1, has("size", n))) for k, n in (("piece", 1), ("all", 9))]
    world = Gpus(*halved("a", count, pieces), *sizes)
    names = [f"{piece}-of-{at}" for at in range(count) for piece in range(pieces)]
    world.start(*names, **claiming(templates=["piece"])).apply(*gpu_node("b", gpus(3, size=1)))
    world.apply(pod("big", **claiming(templates=["all"])), rebalancing(**DEFRAGMENT))
    assert len(world.cycles(2)) == moves
    assert ("over limits.perNode" in world.blocked().get("default/big", "")) == (not moves)
    assert ("big" in world.view.pending) == (not moves)


def test_only_the_pod_with_the_right_device_moves():
    world = Gpus(*gpu_node("a", [device(f"d{at:02}", {"rare": at == 13}) for at in range(16)]))
    world.start(*(f"r{at:02}" for at in range(16)), **ONE).apply(
        *gpu_node("b", gpus(2, rare=False))
    )
    rare = claim_template("rare", request(1, f"device.attributes['{DRIVER}'].rare"))
    world.apply(rare, pod("picky", **claiming(templates=["rare"])), rebalancing(**DEFRAGMENT))
    assert (world.cycles(2), world.view.pending) == ([("r13", "b")], {})


def test_no_sharer_moves_for_a_device_that_its_claim_would_keep():
    world = Gpus(*gpu_node("a", 2), resource_claim("c", request()))
    world.start("s0", "s1", **claiming("c")).apply(*gpu_node("b", 1))
    assert world.apply(pod("big", **TWO), rebalancing(**DEFRAGMENT)).cycles(2) == []
    assert "held in place by the devices" in world.blocked()["default/big"]


def test_a_dry_run_gives_no_device_out_twice():
    policy = rebalancing(mode="DryRun", repair=["Taints"], limits={"perNode": 1})
    world = retiring(*gpu_node("new", 2), policy, size=3)
    world.settle()
    assert len(world.status().moves) == 2


@settings(max_examples=25)
@given(seed=seeds)
def test_with_devices_every_move_lands_and_the_cluster_comes_to_rest(seed):
    random, world = Random(seed), Gpus(resource_claim("c", request()), seed=seed)
    for at in range(random.randint(2, 5)):
        world.apply(*gpu_node(f"n{at}", random.choice([2, 4, 8])))
        for index in range(random.randint(0, 4)):
            owner, fields = random.choice([("one", ONE), ("two", TWO), ("c", claiming("c"))])
            owner += str(random.randint(0, 2))
            world.apply(replica(f"p{at}{index}", "", owner, status={}, cpu=4, **fields)).run()
    world.remove(*world.view.pending).apply(pod("big", **FOUR)).run()
    sections = {
        "overloaded": {"above": {GPUS: random.choice([50, 75, 100])}},
        "consolidate": {"below": {"cpu": 20}},
        "improve": ["Duplicates"],
        "repair": ["Taints"],
    } | DEFRAGMENT
    chosen = dict(random.sample(sorted(sections.items()), random.randint(1, 5)))
    world.retire("n0").apply(rebalancing(limits=GENEROUS | {"perWorkload": 3}, **chosen))
    assert not all(world.cycles(1) for _ in range(20))
    assert set(world.view.pending) <= {"big"}
    slices = [each for each in world.objects.values() if each["kind"] == "ResourceSlice"]
    assert overuse(world.claims.values(), slices) == []
