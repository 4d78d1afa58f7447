"""Fourteen ways in which users of other schedulers' queues have been let down."""

import pytest

from berth.sandbox.objects import GPU
from tests.builders import node, nodes, owned_by, status
from tests.queues import figures, gang, of, quota, team, work
from tests.rebalancing import rebalancing
from tests.resubmitting import Resubmitting, started
from tests.world import World


@pytest.mark.parametrize("mode", ["Guarantee", "FairShare"])
def test_1_a_queue_that_borrows_more_takes_nothing_from_one_that_borrows_less(mode):
    teams = [*(each for n in "ab" for each in team(n, quota("150m", resource="cpu"), reclaim=mode))]
    world = started(
        node("n", cpu="300m"),
        *teams,
        *team("c"),
        *work("a", 5, cpu="50m"),
        *work("c", 1, cpu="50m"),
    )
    assert world.apply(*work("a2", 1, cpu="50m", priority=9)).running()["c"] == 1
    assert [name for name in world.evicted if name[0] == "c"] == []


def test_2_fairness_is_judged_on_the_final_victims():
    teams = [each for name in "ab" for each in team(name, quota(limit=8), reclaim="FairShare")]
    world = started(
        node("n", gpu=8), *teams, *(m for i in range(4) for m in gang(f"a{i}", 2, gpu=1))
    )
    for size in (6, 5, 4, 3):
        world.apply(*gang(f"b{size}", size, gpu=1)).run()
    assert [name for name in world.running() if name[0] == "b"] == ["b4"]
    assert len(world.evicted) == 4


def test_3_a_victim_that_drops_below_its_guarantee_does_not_reclaim_in_turn():
    world = started(
        node("n", gpu=8), *team("a", quota(4)), *team("b", quota(4)), *work("a", 1, gpu=6)
    )
    assert world.apply(*work("b", 1, gpu=4)).running() == {"b": 1}
    assert world.evicted == ["a-0"]


def test_4_what_cannot_be_placed_evicts_nobody_and_is_not_charged():
    world = Resubmitting(*nodes(4, gpu=8), *team("a", quota(limit=33)))
    for at in range(4):
        world.apply(*work(f"ahigh{at}", 6, gpu=1, priority=9, nodeName=f"n{at}"))
        world.apply(*work(f"alow{at}", 2, gpu=1, nodeName=f"n{at}"))
    world.apply(*team("a", quota(limit=40)), *work("abig", 1, gpu=8, priority=9)).run()
    assert (world.evicted, figures(world, "a")["used"]) == ([], "32")
    assert "fragmented" in world.messages["abig-0"]
    assert list(world.apply(node("more", gpu=1), *work("asmall", 1, gpu=1)).run()) == ["asmall-0"]


def test_5_waiting_jobs_hold_no_quota():
    world = started(
        *nodes(2, gpu=8), *team("a", quota(4)), *team("b", quota(8)), *work("abig", 2, gpu=8)
    )
    world.apply(*work("asmall", 2, gpu=2), *work("b", 1, gpu=1)).run()
    assert world.apply(*work("b", 8, gpu=1)[1:]).running()["b"] == 8


def test_6_several_small_victims_make_room_for_one_large_pod():
    world = started(node("n", gpu=8), *team("a"), *team("b", quota(4)), *work("a", 8, gpu=1))
    assert world.apply(*work("b", 1, gpu=4)).running() == {"a": 4, "b": 1}
    assert len(world.evicted) == 4


def test_7_a_waiter_blocks_only_what_it_could_use():
    pools = [node(model, gpu=8, labels={"model": model}) for model in ("h100", "a100")]
    on_h100 = {"gpu": 8, "nodeSelector": {"model": "h100"}}
    world = started(*pools, *team("a", quota(16)), *work("afirst", 1, **on_h100))
    world.apply(*work("ahead", 1, **on_h100, priority=0), *work("alater", 1, gpu=8))
    assert world.run() == {"alater-0": "a100"}


def test_8_what_a_waiter_cannot_use_is_lent_and_taken_back():
    teams = *team("a", quota("200m", resource="cpu")), *team("b")
    world = started(node("n", cpu="200m"), *teams, *work("afirst", 1, cpu="100m"))
    assert list(world.apply(*work("anext", 1, cpu="200m"), *work("b", 1, cpu="100m")).run()) == [
        "b-0"
    ]
    assert world.finish("afirst-0").running() == {"anext": 1}


def test_9_freed_quota_is_held_for_a_gang_at_its_queue_s_limit():
    small = iter(work("asmall", 100, gpu=1, restartPolicy="Never"))
    world = started(*nodes(4, gpu=8), *team("a", quota(limit=8)), *(next(small) for _ in range(8)))
    world.apply(*gang("azbig", 8, gpu=1)).run()
    assert world.diagnoses["azbig-0"].reason == "QuotaExceeded"
    for _ in range(20):
        if "azbig-0" not in world.view.placed:
            world.after(60).finish(next(iter(world.view.placed))).apply(next(small)).run()
    assert world.running() == {"azbig": 8}


@pytest.mark.parametrize(("mode", "ends_with"), [("FairShare", 2), ("Guarantee", 1)])
def test_10_guarantees_that_the_nodes_cannot_keep_shrink_only_for_fair_share(mode, ends_with):
    teams = *team("a", quota(6)), *team("b", quota(4), reclaim=mode)
    world = started(node("n", gpu=7), *teams, *work("a", 7, gpu=1))
    reports = world.scheduler.queue_reports()
    assert [each.quotas[0].keepable[GPU] for each in reports] == pytest.approx([4.2, 2.8])
    assert [figures(world, name)["guaranteed"] for name in "ab"] == ["6", "4"]
    assert world.apply(*work("b", 4, gpu=1)).running() == {"a": 7 - ends_with, "b": ends_with}
    world.apply(node("more", gpu=3)).run()
    assert not any(each.is_overpromised for each in world.scheduler.queue_reports())


@pytest.mark.parametrize(("mode", "ends_with"), [("FairShare", 8), ("Guarantee", 2), ("Never", 0)])
def test_11_the_first_to_come_does_not_keep_it_all(mode, ends_with):
    teams = [each for name in "ab" for each in team(name, quota(2), reclaim=mode)]
    world = started(*nodes(2, gpu=8), *teams, *work("a", 16, gpu=1))
    assert world.apply(*work("b", 16, gpu=1)).running()["b"] == ends_with
    assert len(world.evicted) == ends_with


@pytest.mark.parametrize(("guaranteed", "moves"), [(None, 0), (8, 1)])
def test_12_nothing_guaranteed_is_moved_to_gather_room_for_a_borrower(guaranteed, moves):
    replicas = [
        work(f"a{i}", 1, gpu=1, nodeName=f"n{i}", meta=owned_by(f"a{i}"), status=status())[0]
        for i in range(2)
    ]
    policy = rebalancing(defragment={"enabled": True, "afterSeconds": 0})
    teams = *team("a", quota(2)), *team("b", quota(guaranteed))
    world = World(*nodes(2, gpu=8), *teams, *replicas, *work("b", 1, gpu=8))
    world.settle()
    world.apply(policy).after(600).settle()
    assert len(world.moves) == moves


@pytest.mark.parametrize("alike", [True, False])
def test_13_only_what_the_limit_allows_asks_for_nodes(alike):
    executors = [work("a", 5, gpu=8, cpu=1 if alike else f"{i + 1}m")[i] for i in range(5)]
    world = started(node("small"), *team("a", quota(limit=8)), *executors)

    def reasons():
        return [world.diagnoses[name].reason for name in sorted(world.view.pending)]

    assert reasons() == ["Unschedulable", *["QuotaExceeded"] * 4]
    world.remove("a-0").run()
    assert reasons() == ["Unschedulable", *["QuotaExceeded"] * 3]
    assert world.apply(node("large", gpu=8)).run() == {"a-1": "large"}
    assert reasons() == ["QuotaExceeded"] * 3
    assert (
        world.messages["a-2"] == f"Queue a uses 8 of its limit of 8 {GPU}, and this needs 8 more."
    )


def test_14_the_namespace_decides_the_queue_whoever_binds_its_pods():
    theirs = work("atheirs", 1, gpu=8, schedulerName="default-scheduler", nodeName="n0")
    world = started(*nodes(2, gpu=8), *team("a", quota(limit=8)), *team("b", quota(8)), *theirs)
    assert world.apply(*of("a", *work("b", 1, gpu=1, labels={"queue": "b"}))).run() == {}
    assert world.diagnoses["b-0"].reason == "QuotaExceeded"
