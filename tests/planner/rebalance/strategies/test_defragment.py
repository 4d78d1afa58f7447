import pytest

from berth.planner import results
from tests.builders import gang, matching, nodes, pod
from tests.rebalancing import Workloads, rebalancing, replica

WAITING = pod("big", gpu=4)


def scattered(*layout, waiting=(WAITING,), **section):
    residents = [
        replica(f"n{at}-{index}", f"n{at}", gpu=gpus)
        for at, sizes in enumerate(layout)
        for index, gpus in enumerate(sizes)
    ]
    balance = rebalancing(defragment={"enabled": True, "afterSeconds": 100}, **section)
    return Workloads(*nodes(len(layout), gpu=8), *residents, *waiting, balance)


def test_two_moves_gather_the_room_once_the_pod_has_waited():
    world = scattered([4, 2, 1], [4, 2], [4, 2, 1])
    assert world.cycles(2) == []
    assert len(world.cycles(4)) == 2
    assert world.cluster.pods["big"].node_name == world.moves[0].pod.node_name


def test_the_fewest_moves_are_made():
    assert scattered([4, 1, 1], [5, 1], [4, 2]).cycles(4) == [("n2-1", "n0")]


def test_the_room_is_held_for_the_pod_while_the_others_leave():
    world = scattered([4, 2, 1], [4, 2], [4, 2, 1]).after(100)
    world.settle()
    first, second = (move.pod.name for move in world.moves)
    world.evict(first)
    assert "a-rival" not in world.apply(pod("a-rival", gpu=1)).settle()
    world.evict(second)
    assert "big" in world.run()


def test_nothing_moves_if_the_room_does_not_exist():
    world = scattered([4, 2, 1], [4, 2, 1], [4, 2, 1])
    assert (world.cycles(4), world.blocked()) == ([], {})


@pytest.mark.parametrize(
    ("layout", "limits", "cause"),
    [
        ([[3, 3], [3, 3]], {}, "no other node that fits"),
        ([[4, 2, 1], [4, 2], [4, 2, 1]], {"perCycle": 1}, "limits.perCycle"),
    ],
)
def test_nothing_moves_unless_the_whole_plan_can_be_carried_out(layout, limits, cause):
    world = scattered(*layout, limits=limits)
    assert world.cycles(4) == []
    assert cause in world.blocked()["default/big"]


def test_room_is_gathered_for_a_whole_gang():
    world = scattered([2], [2], [2], waiting=gang("g", 2, gpu=8))
    assert len(world.cycles(4)) == 2
    assert world.reports["g"].bound == 2


def test_nothing_moves_for_part_of_a_gang():
    assert scattered([1], [5], [5], [5], waiting=gang("g", 2, gpu=8)).cycles(4) == []


def test_if_an_eviction_is_refused_the_pod_s_hold_ends():
    world = scattered([4, 2, 1], [4, 2], [4, 2, 1]).after(100)
    world.settle()
    victims = {move.pod.uid for move in world.moves}
    world.report(results.Evicted(world.last_rebalance, spared=victims))
    world.settle()
    assert len(world.holds) == 0


def test_the_members_that_a_plan_has_placed_are_not_given_as_its_cause():
    world = scattered([1], [5], [5], [5], waiting=gang("g", 2, gpu=8))
    assert world.cycles(4) == []
    (message,) = world.blocked().values()
    assert message.endswith("gather its room: 2 pod(s) with no other node that fits")


def test_pods_that_are_not_in_the_way_are_not_given_as_the_cause():
    world = scattered([3, 3], [3, 3]).apply(replica("agent", "n0", kind="DaemonSet"))
    assert world.cycles(4) == []
    assert "DaemonSet" not in world.blocked()["default/big"]


def test_a_node_that_takes_too_many_moves_is_said_to():
    world = scattered([1] * 7, [1] * 7, [1] * 7, [1] * 7)
    assert world.cycles(4) == []
    assert "over limits.perNode" in world.blocked()["default/big"]


def test_two_of_several_replicas_move_rather_than_an_only_one():
    web = [replica(f"web-{index}", "n0", "web", gpu=1) for index in range(2)]
    fixed = [pod(f"fixed-{on}", gpu=gpus, nodeName=on) for on, gpus in (("n0", 2), ("n1", 6))]
    world = scattered([2], [], limits={"perWorkload": 2}).apply(*web, *fixed)
    assert sorted(world.cycles(4)) == [("web-0", "n1"), ("web-1", "n1")]


def test_nodes_that_follow_another_policy_are_given_as_the_cause():
    first = rebalancing("a", spec={"podSelector": matching(app="none")}, repair=["Taints"])
    world = scattered([4, 2, 1], [4, 2], [4, 2, 1]).apply(first)
    assert world.cycles(4) == []
    assert world.blocked() == {"default/big": "the nodes that it can use do not follow this policy"}
