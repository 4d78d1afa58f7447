"""Gangs reserve at once, each on nodes of its own."""

from itertools import combinations

import pytest

from berth.model.quantity import timestamp_of
from berth.planner.reserving.teams import MAX_RESERVATIONS_OF_A_TEAM
from tests.builders import gang, namespace, node, nodes, pod
from tests.jobs import restarted
from tests.queues import of, quota, team
from tests.world import World


def busy(*made, **fields):
    names = [each["metadata"]["name"] for each in made]
    tasks = [
        pod(f"on-{n}", cpu=3, nodeName=n, restartPolicy="Never", priority=9, **fields)
        for n in names
    ]
    return World(*made, *tasks).after(1000)


def waiter(name, size, age=0, **fields):
    return gang(name, size, cpu=4, meta={"creationTimestamp": timestamp_of(age)}, **fields)


def reserved(world):
    world.settle()
    held = {k: each.reservation.nodes for k, each in world.reports.items() if each.reservation}
    assert all(set(one).isdisjoint(other) for one, other in combinations(held.values(), 2))
    return held


@pytest.mark.parametrize("again", [lambda world: world, restarted])
def test_two_gangs_of_one_team_reserve_two_pools(again):
    world = busy(node("a", labels={"pool": "a"}), *nodes(3, "b", labels={"pool": "b"}))
    world.apply(*waiter("x", 1, nodeSelector={"pool": "a"}))
    world = again(world.apply(*waiter("y", 3, nodeSelector={"pool": "b"})))
    assert reserved(world) == {"x": ["a"], "y": ["b0", "b1", "b2"]}
    assert world.apply(pod("small", cpu=1)).run() == {}


def test_a_gang_takes_the_nodes_of_one_that_it_goes_before():
    world = busy(*nodes(3)).apply(*waiter("young", 2, age=5))
    assert list(reserved(world)) == ["young"]
    assert list(reserved(world.apply(*waiter("old", 2)))) == ["old"]
    assert sorted(reserved(world.apply(*waiter("last", 1, age=9)))) == ["last", "old"]


def test_a_later_gang_does_not_start_in_an_earlier_one_s_room():
    world = busy(*nodes(3)).apply(*waiter("old", 2), *waiter("young", 1, age=5))
    assert world.finish(f"on-{reserved(world)['old'][0]}").run() == {}


@pytest.mark.parametrize(("count", "most"), [(8, 5), (40, MAX_RESERVATIONS_OF_A_TEAM)])
def test_one_team_s_many_gangs_leave_room_to_the_others(count, most):
    world = busy(*nodes(count)).apply(namespace("blue"))
    for age in range(count):
        world.apply(*waiter(f"g{age:02}", 1, age=age + 1))
    assert len(reserved(world)) == most
    assert len(reserved(world.apply(*waiter("eldest", 1)))) == most
    assert "late" in reserved(world.apply(*of("blue", *waiter("late", 1, age=99))))
    assert list(world.apply(*of("blue", pod("small", cpu=1))).run()) == ["small"]


def test_a_reservation_far_back_is_planned_anew_only_when_its_own_nodes_change():
    world = busy(*nodes(20), node("spare", cpu=3)).apply(pod("second", cpu=1, nodeName="n0"))
    for age in range(6):
        world.apply(*waiter(f"g{age}", 2, age=age + 1))
    last = reserved(world)["g5"]
    world.after(10).finish("on-spare").apply(node("another", cpu=1)).settle()
    assert [world.reports[k].reservation.made_at for k in ("g0", "g5")] == [1010, 1000]
    world.after(10).apply(pod("small", cpu=1, nodeName=last[0])).settle()
    assert world.reports["g5"].reservation.made_at == 1020


@pytest.mark.parametrize("other", ["default", "blue"])
def test_a_gang_at_its_limit_keeps_its_own_team_out_and_no_other(other):
    teams = (
        *team("red", quota(limit=4, resource="cpu")),
        *team("blue", quota(limit=9, resource="cpu")),
    )
    world = World(
        node("n"), *teams, *of("red", pod("own", cpu=1, nodeName="n", restartPolicy="Never"))
    )
    assert reserved(world.after(1000).apply(*of("red", *waiter("g", 1)))) == {"g": ["n"]}
    assert world.apply(*of("red", pod("own-2", cpu=1))).run() == {}
    assert list(world.apply(*of(other, pod("a", cpu=1, restartPolicy="Never"))).run()) == ["a"]
    world.finish("own").settle()
    assert (
        world.apply(
            *of(other, pod("b", cpu=1, meta={"creationTimestamp": timestamp_of(1000)}))
        ).run()
        == {}
    )
    assert world.finish("a").run() == {"g-0": "n"}


def test_a_pod_backfills_only_the_reservation_that_it_would_end_in():
    world = World(*nodes(2)).after(1000)
    for name, deadline in {"n0": 1100, "n1": 5000}.items():
        world.apply(pod(name, cpu=3, nodeName=name, activeDeadlineSeconds=deadline))
    assert reserved(world.apply(*waiter("x", 1), *waiter("y", 1))) == {"x": ["n0"], "y": ["n1"]}
    short = [pod(name, cpu=1, activeDeadlineSeconds=600) for name in "ab"]
    assert world.apply(*short).run() == {"a": "n1"}
