"""Kubernetes' CompositePodGroup, and what a Job asks for beside Kubernetes' own PodGroups."""

from random import Random

import pytest

from berth.model.gangs.membership import GANG, KUBERNETES, REQUIRED_TOPOLOGY
from berth.sandbox.objects import job
from tests.builders import nodes, owned_by, pod, pods
from tests.planner.gangs.test_foreign import IN_KUBERNETES, IN_VOLCANO, kubernetes, volcano
from tests.planner.gangs.test_sub_groups import racks_by_shard
from tests.planner.gangs.test_topology import racks, racks_of
from tests.world import World


def upstream(kind, name, policy, parent, key, **spec):
    spec |= {"parentCompositePodGroupName": parent} if parent else {}
    spec |= {"schedulingConstraints": {"topology": [{"key": key}]}} if key else {}
    return {
        "apiVersion": f"{KUBERNETES}/v1alpha3",
        "kind": kind,
        "metadata": {"name": name, "namespace": "default", "generation": 1},
        "spec": {"schedulingPolicy": policy, **spec},
    }


def composite(name, count, parent="", key="", **spec):
    policy = {"gang": {"minGroupCount": count}} if count else {"basic": {}}
    return upstream("CompositePodGroup", name, policy, parent, key, **spec)


def part(name, size, parent, key="", **spec):
    group = upstream("PodGroup", name, {"gang": {"minCount": size}}, parent, key, **spec)
    return [group, *pods(name, size, cpu=1, schedulingGroup={"podGroupName": name})]


@pytest.mark.parametrize("seed", range(4))
def test_a_tree_is_one_gang_in_whatever_order_it_comes(seed):
    tree = [composite("top", 2, key="block"), composite("mid", 2, "top"), *part("c", 1, "top")]
    tree += [*part("a", 3, "mid", "rack"), *part("b", 2, "mid", "rack")]
    Random(seed).shuffle(tree)
    world = World(*racks(x1=2, x2=2, x3=2, y1=3, y2=2, y3=1))
    assert [world.apply(each).run() for each in tree[:-1]] == [{}] * (len(tree) - 1)
    assert racks_by_shard(world.apply(tree[-1]).run()) == {"a": "y1", "b": "y2", "c": "y3"}


@pytest.mark.parametrize(("room", "bound"), [(3, ""), (4, "bbcc"), (6, "aaabb"), (7, "aaabbcc")])
def test_enough_parts_start_and_each_starts_whole(room, bound):
    parts = [*part("a", 3, "top"), *part("b", 2, "top"), *part("c", 2, "top")]
    found = World(*nodes(room, cpu=1), composite("top", 2), *parts).run()
    assert "".join(sorted(name[0] for name in found)) == bound


def test_a_part_that_needs_one_rack_chooses_before_one_that_does_not():
    tree = [composite("top", 2), *part("a", 3, "top"), *part("b", 3, "top", "rack")]
    assert racks_by_shard(World(*racks(x=3, y=2, z=1), *tree).run()) == {"a": "y z", "b": "x"}


def test_the_parts_of_a_basic_composite_start_by_themselves():
    world = World(*nodes(2, cpu=1), *part("a", 3, "top"), *part("b", 2, "top"))
    assert world.run() == {}
    assert world.messages["b-0"] == "CompositePodGroup default/top does not exist"
    assert sorted(world.apply(composite("top", 0)).run()) == ["b-0", "b-1"]


def test_the_parts_have_the_priority_of_the_root_and_wait_again_once_it_is_gone():
    top, low = composite("top", 1, priority=9), pod("low", cpu=1, nodeName="n0", priority=5)
    world = World(*nodes(1, cpu=1), low, top, *part("a", 1, "top"))
    assert (world.run(), world.evicted) == ({"a-0": "n0"}, ["low"])
    assert world.remove("a-0").delete(top).apply(*part("b", 1, "top")).run() == {}
    assert world.diagnoses["b-0"].reason == "PodGroupNotFound"


@pytest.mark.parametrize(
    ("above", "words"),
    [
        ([composite("c0", 1, "c0")], "in a circle"),
        ([composite(f"c{i}", 1, f"c{i + 1}" if i < 5 else "") for i in range(6)], "4 deep"),
        ([composite("c0", 1), part("b", 1, "c0", resourceClaims=[{}])[0]], "spec.resourceClaims"),
        ([composite("c0", 1), *(part(f"p{i}", 1, "c0")[0] for i in range(1024))], "1024 parts"),
    ],
)
def test_an_unusable_tree_keeps_its_pods_pending(above, words):
    world = World(*nodes(1), *above, *part("a", 1, "c0"))
    assert world.run() == {}
    assert (world.diagnoses["a-0"].reason, words in world.messages["a-0"]) == ("InvalidSpec", True)


def job_of_four(annotations=None, in_pods=None, **spec):
    """The pods can have more than the template, as a controller or a webhook adds to them."""
    made = job(4, pod("j"))
    made["metadata"]["namespace"] = "default"
    made["spec"] |= spec
    made["spec"]["template"]["metadata"]["annotations"] = annotations or {}
    more = dict(in_pods or {})
    own = (annotations or {}) | more.pop("meta", {}).get("annotations", {})
    return [made, *pods("j", 4, cpu=1, meta=owned_by("j", "Job") | {"annotations": own}, **more)]


IN_A_RACK = {"schedulingConstraints": {"topology": [{"key": "rack"}]}}


@pytest.mark.parametrize(
    "work",
    [
        job_of_four(scheduling={"schedulingPolicy": {"gang": {}}, **IN_A_RACK}),
        [kubernetes(0, **IN_A_RACK), *job_of_four({GANG: "true"}, IN_KUBERNETES)],
        [*job_of_four({REQUIRED_TOPOLOGY: "rack"}, IN_KUBERNETES), kubernetes(0)],
    ],
)
def test_a_job_that_asks_for_a_gang_is_one_without_an_upstream_gang(work):
    world = World(*racks(x=2, y=3), *work)
    assert world.run() == {}
    bound = world.apply(*racks(z=4)).run()
    assert (len(bound), racks_of(bound)) == (4, ["z"])


def test_a_job_can_state_its_minimum():
    work = job_of_four(scheduling={"schedulingPolicy": {"gang": {"minCount": 3}}})
    assert [len(World(*nodes(room, cpu=1), *work).run()) for room in (2, 3)] == [0, 3]


def test_a_pod_in_a_basic_group_cannot_be_a_gang_by_itself():
    alone = pod("p", meta={"annotations": {GANG: "true"}}, **IN_KUBERNETES)
    world = World(*nodes(1), kubernetes(0), alone)
    assert world.run() == {}
    assert "is basic" in world.messages["p"]


def test_berth_keeps_no_pod_group_for_pods_that_a_webhook_gives_another():
    made, *members = job_of_four({REQUIRED_TOPOLOGY: "rack"}, IN_VOLCANO)
    world = World(*racks(x=3, y=4), made)
    world.run()
    assert [ref.name for ref in world.cluster.gangs.by_ref] == ["job-j"]
    assert racks_of(world.apply(volcano(4), *members).run()) == ["y"]
    assert [ref.name for ref in world.cluster.gangs.by_ref] == ["g"]
