from berth.planner.other_schedulers.shadow import Verdict
from berth.sandbox.objects import queue
from tests.builders import namespace, node, nodes, pod
from tests.queues import quota
from tests.world import World, parsed, placed


def compare(world, manifest, node_name):
    difference = world.scheduler.shadow.compare(parsed(placed(manifest, node_name)))
    world.apply(placed(manifest, node_name))
    return difference


def test_a_tie_or_a_pod_that_was_only_imagined_makes_no_difference():
    a, b = pod("a", cpu=4), pod("b", cpu=4)
    world = World(*nodes(2), a, b)
    imagined = world.settle()
    assert [compare(world, a, imagined["b"]), compare(world, b, imagined["a"])] == ["", ""]
    assert +world.scheduler.shadow.verdicts == {Verdict.SAME: 2}


def test_it_says_where_a_pod_would_go_or_why_it_would_wait():
    named = namespace("default", **{"kubernetes.io/metadata.name": "default"})
    limit = queue("default", quota(limit=1, resource="cpu"))
    world = World(named, limit, node("small"), node("large", cpu=64))
    world.settle()
    assert compare(world, pod("a", cpu=1), "small") == "would have chosen large"
    assert "past the limit of Queue default" in compare(world, pod("b", cpu=1), "large")
    assert compare(world, pod("b", cpu=1), "large") == ""
