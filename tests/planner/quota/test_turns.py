"""A waiting gang's place in the line."""

import pytest

from berth.model.protection import RECLAIMABLE
from berth.model.quantity import timestamp_of
from berth.runtime.status.pod_group import group_status
from tests.builders import node, nodes, status
from tests.queues import gang, parent, quota, team, work
from tests.world import World


def turns(*manifests):
    world = World(*manifests, reports_turns=True)
    world.run()
    world.after(5).run()
    return world


def turn(world, name, shown=None):
    written = group_status(world.reports[name], ["berth"], shown or {})
    return written.model_dump(by_alias=True, exclude_none=True).get("turn")


def test_the_line_is_in_the_order_in_which_its_gangs_would_start():
    teams = [*team("a", quota(2), reclaim="Never"), *team("b"), *team("c")]
    gangs = (each for name in ("a1", "a2", "a3", "b1", "b2") for each in gang(name, 2, gpu=1))
    unrelated = [*work("bcpu", 50, cpu=9), *gang("b0", 1, minimum=2, gpu=1)]
    world = turns(node("n", gpu=8), *teams, *work("c", 1, gpu=8, nodeName="n"), *gangs, *unrelated)
    assert turn(world, "a1") == {"queue": "a", "standing": "Guaranteed", "ahead": 0}
    assert turn(world, "a2") == {"queue": "a", "standing": "Borrowing", "ahead": 1}
    assert [turn(world, name)["ahead"] for name in ("b1", "a3", "b2")] == [2, 3, 4]
    assert turn(world, "b0") is None
    world.remove("c-0").run()
    world.after(5).run()
    assert (turn(world, "a1"), turn(world, "b2")["ahead"]) == (None, 0)


def ending(name, seconds, **fields):
    started = status("Running") | {"startTime": timestamp_of(0)}
    return work(name, 1, activeDeadlineSeconds=seconds, status=started, **fields)


def test_the_earliest_start_is_when_deadlines_free_whole_members_room():
    running = [
        *ending("a1", 100, gpu=2, nodeName="n0"),
        *ending("a2", 200, gpu=2, nodeName="n1"),
        *ending("a3", 300, gpu=2, nodeName="n0"),
        *work("a4", 1, gpu=2, nodeName="n1"),
    ]
    gangs = [*gang("small", 2, gpu=2), *gang("swide", 1, gpu=4), *gang("sall", 2, gpu=4)]
    world = turns(*nodes(2, gpu=4), *team("a"), team("s")[0], *running, *gangs)
    starts = [turn(world, name).get("earliestStart") for name in ("small", "swide", "sall")]
    assert starts == [timestamp_of(200), timestamp_of(300), None]
    assert turn(world, "small").keys() == {"ahead", "earliestStart"}


def test_at_a_limit_it_is_when_the_queue_s_own_pods_end():
    running = [*ending("a1", 200, gpu=4, nodeName="n"), *ending("b1", 100, gpu=1, nodeName="n")]
    teams = [*team("a", quota(limit=4)), *team("b")]
    world = turns(node("n", gpu=16), *teams, *running, *gang("a", 2, gpu=1))
    assert turn(world, "a")["earliestStart"] == timestamp_of(200)


def test_a_start_changes_few_turns_of_a_long_line():
    gangs = (each for n in range(60) for each in gang(f"a{n:03}", 1, gpu=1))
    world = turns(node("n", gpu=1), *team("a"), *gangs)
    before = {name: each.turn for name, each in world.reports.items()}
    world.remove("a000-0").run()
    world.after(5).run()
    assert sum(each.turn != before[name] for name, each in world.reports.items()) <= 12


def test_a_new_leader_leaves_the_turn_until_it_knows_better():
    world = World(node("n"), *team("a"), *gang("a", 1, gpu=1))
    world.run()
    assert turn(world, "a", {"turn": {"ahead": 3}}) == {"ahead": 3}


@pytest.mark.parametrize(
    "stuck",
    [
        gang("a0", 2, gpu=1, nodeSelector={"pool": "typo"}),
        work("a0", 2, gpu=1, nodeSelector={"pool": "typo"}),
        gang("a0", 7, gpu=1),
    ],
)
def test_work_that_can_never_start_is_ahead_of_nobody(stuck):
    teams = [*team("a", quota(2, 6), reclaim="Never"), *team("c")]
    full = work("c", 1, gpu=8, nodeName="n")
    world = turns(node("n", gpu=8), *teams, *full, *stuck, *gang("a1", 2, gpu=1))
    assert turn(world, "a1") == {"queue": "a", "standing": "Guaranteed", "ahead": 0}


def test_work_at_its_limit_is_ahead_only_in_its_own_queue():
    running = *work("a", 1, gpu=1, nodeName="n"), *work("b", 1, gpu=7, nodeName="n")
    gangs = (each for name in ("a1", "a2", "a3", "b1") for each in gang(name, 1, gpu=1))
    teams = *team("a", quota(0, 1)), *team("b", quota(0))
    world = turns(node("n", gpu=8), *teams, *running, *gangs)
    assert [turn(world, name)["ahead"] for name in ("a1", "a3", "b1")] == [0, 2, 0]


def test_protected_work_past_its_guarantee_is_promised_nothing_and_is_ahead_of_nobody():
    teams = [parent("dept", quota(8, 8)), *team("v", quota(2), parent="dept")]
    teams += [*team("s", quota(6), parent="dept"), *ending("s1", 100, gpu=6, nodeName="n")]
    protected = gang("v1", 2, gpu=2, meta={"annotations": {RECLAIMABLE: "false"}})
    world = turns(node("n", gpu=8), *teams, *protected, *gang("v2", 2, gpu=2))
    assert world.messages["v1-0"].endswith("does not fit in the guarantee of Queue v.")
    assert turn(world, "v1") == {"queue": "v", "standing": "Borrowing", "ahead": 0}
    assert (turn(world, "v2")["ahead"], turn(world, "v2")["earliestStart"]) == (
        0,
        timestamp_of(100),
    )
