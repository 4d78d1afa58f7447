import pytest

from tests.builders import TERMINATING, away_from, node, pod, term
from tests.rebalancing import OVERLOADED, Workloads, rebalancing, singles
from tests.world import World, placed


def theirs(on="n", **fields):
    return pod("theirs", schedulerName="other", status={"nominatedNodeName": on}, **fields)


@pytest.mark.parametrize(("priority", "bound"), [(4, {}), (5, {}), (6, {"ours": "n"})])
def test_a_nomination_keeps_out_all_but_higher_priorities(priority, bound):
    world = World(node("n"), theirs(cpu=3, priority=5), pod("ours", cpu=2, priority=priority))
    assert world.settle() == bound


@pytest.mark.parametrize(
    "end",
    [
        lambda world: world.remove("theirs"),
        lambda world: world.apply(theirs(on="", cpu=3)),
        lambda world: world.apply(theirs(on="elsewhere", cpu=3)),
        lambda world: world.apply(theirs(cpu=3, meta=TERMINATING)),
        lambda world: world.apply(placed(theirs(cpu=3), "elsewhere")),
    ],
)
def test_the_room_is_free_once_the_nomination_is_over(end):
    world = World(node("n"), theirs(cpu=3), pod("ours", cpu=2))
    assert world.settle() == {}
    assert end(world).settle() == {"ours": "n"}


def test_a_nominee_counts_once_when_it_is_bound():
    world = World(node("n"), theirs(cpu=3), placed(theirs(cpu=3), "n"), pod("ours", cpu=1))
    assert world.settle() == {"ours": "n"}


def test_a_nominee_s_anti_affinity_counts():
    nominee = theirs(affinity=away_from(term("web")))
    assert World(node("n"), nominee, pod("ours", labels={"app": "web"})).settle() == {}


def test_nobody_is_evicted_for_room_that_another_s_nominee_would_take():
    low = pod("low", cpu=2, nodeName="n")
    world = World(node("n"), low, theirs(cpu=2, priority=5), pod("ours", cpu=3, priority=5))
    assert (world.settle(), world.evicted) == ({}, [])


@pytest.mark.parametrize(("on", "moves"), [("b", 0), ("", 1)])
def test_nothing_is_moved_into_it(on, moves):
    cluster = node("a", cpu=10), node("b", cpu=10), *singles("a", 3, 3, 3)
    world = Workloads(*cluster, theirs(on, cpu=9), rebalancing(overloaded=OVERLOADED))
    assert len(world.cycles(2)) == moves
