"""Clusters in which evictions once went on without end, or would without the rule that is named."""

import pytest

from berth.model.protection import RECLAIMABLE
from berth.model.quantity import timestamp_of
from berth.planner import results
from berth.planner.diagnosis.no_victims import Barred
from berth.sandbox.objects import GPU
from tests.builders import namespace, node, pod
from tests.queues import gang, of, parent, quota, team, work
from tests.replicas import Replicas, replicas
from tests.world import World

# Longer than the planner remembers anything about a workload.
LONG = 1500


def test_a_nominee_s_own_hold_does_not_make_it_a_borrower():
    world = Replicas(node("n", gpu=8), *team("a", quota(2)), *team("b", quota(4)))
    world.add(*replicas("alow", gpu=4), *replicas("ahigh", gpu=4, priority=9))
    world.add(*work("amedium", 1, gpu=2, priority=5), then_wait=5)
    world.add(*work("b", 1, gpu=4), then_wait=LONG)
    assert (world.running["b"], world.evicted) == (1, ["alow-0"])


def test_guaranteed_work_ends_a_circle_of_priorities():
    world = Replicas(node("n", gpu=4), *team("a", quota(4)), *team("b"), namespace("x"))
    world.add(*replicas("x", gpu=4, priority=5)).add(*replicas("b", gpu=4, priority=9))
    world.add(*replicas("a", gpu=4), then_wait=LONG)
    assert (world.running, world.evicted) == ({"a": 1}, ["x-0"])


def test_work_that_loses_what_it_took_for_a_fair_share_takes_no_more():
    teams = *team("a", quota(limit=9), reclaim="FairShare"), *team("b"), namespace("x")
    here = {"gpu": 1, "nodeSelector": {"kubernetes.io/hostname": "n"}}
    world = Replicas(node("n", gpu=1), node("other", gpu=4), *teams)
    world.add(*work("belse", 1, gpu=4), *replicas("b", priority=9, **here))
    world.add(*replicas("a", **here), then_wait=60).add(*replicas("x", priority=5, **here))
    assert world.wait(LONG).running == {"b": 1, "belse": 1}
    assert len(world.evicted) <= 3
    assert "has lost room" in world.messages["a-0+"]


def test_room_that_was_taken_for_a_guarantee_is_not_used_to_borrow():
    world = Replicas(node("n", gpu=8), *team("a", quota(2)), *team("b"), *replicas("b", gpu=8))
    world.add(*replicas("alow", gpu=2), then_wait=5)
    world.add(*replicas("ahigh", gpu=8, priority=9), then_wait=LONG)
    assert (world.running, world.evicted) == ({"alow": 1}, ["b-0"])
    assert "guaranteed room in order to borrow" in world.messages["ahigh-0"]
    assert world.remove("b-0+").wait(60).running == {"ahigh": 1}


def test_two_teams_do_not_take_turns_at_outgrowing_their_guarantees():
    world = Replicas(node("n", gpu=8), *team("a", quota(4)), *team("b", quota(5)))
    world.add(*replicas("alow", gpu=4), then_wait=60).add(*replicas("ahigh", gpu=8, priority=9))
    world.wait(60).add(*replicas("blow", gpu=5), *replicas("bhigh", gpu=8, priority=9))
    assert (world.wait(LONG).running, len(world.evicted)) == ({"blow": 1}, 2)


def test_a_borrower_evicts_nobody_who_would_come_back_as_guaranteed_work():
    world = Replicas(node("n", cpu=8, gpu=8), *team("a"), *team("b", quota(1)))
    world.add(*replicas("bsmall", cpu=1, gpu=1), *replicas("blarge", cpu=1, gpu=2), then_wait=5)
    world.add(*replicas("a", cpu=8, gpu=2, priority=9), then_wait=LONG)
    assert (world.running, world.evicted) == ({"bsmall": 1, "blarge": 1}, [])


def test_a_guaranteed_pod_of_low_priority_does_not_keep_two_others_going():
    world = Replicas(node("n", cpu=2, gpu=2), *team("a", quota(1)), *team("b"))
    world.add(*replicas("amedium", cpu=2, priority=1), *replicas("alow", cpu=2, gpu=1))
    world.add(*replicas("b", cpu=2, gpu=1, priority=2), then_wait=LONG)
    assert (world.running, len(world.evicted) <= 6) == ({"alow": 1}, True)


def test_a_higher_priority_swaps_places_within_the_guarantee_while_another_queue_waits():
    nodes = node("n", cpu=1, gpu=2), node("m", cpu=4, gpu=2)
    world = Replicas(*nodes, *team("a", quota(2, limit=2)), *team("b", quota(limit=0)))
    world.add(*work("alow", 1, gpu=2, nodeName="n"), *work("b", 1, gpu=1))
    world.add(*work("ahigh", 1, cpu=4, gpu=2, priority=9), then_wait=60)
    assert world.running == {"ahigh": 1}


def test_a_waiter_backs_off_while_another_scheduler_keeps_taking_its_queue_s_limit():
    world = Replicas(node("n", gpu=1), node("m", gpu=1), *team("a", quota(limit=1)))
    theirs = {"gpu": 1, "nodeName": "m", "schedulerName": "other"}
    here = {"nodeSelector": {"kubernetes.io/hostname": "n"}}
    world.add(*work("a0", 1, **theirs)).add(*work("ahigh", 1, gpu=1, priority=9, **here))
    for at in range(1, 10):
        world.add(*work(f"a{at}", 1, **theirs)).remove(f"a{at - 1}-0").wait(0)
    assert (len(world.evicted), world.view.breaker_trips()) == (4, 1)


def test_a_gang_whose_minimum_is_within_the_guarantee_does_not_go_whole():
    nodes = node("n", gpu=8), node("m", gpu=8)
    world = Replicas(*nodes, *team("a", quota(8)), *team("b", quota(16)))
    world.add(*of("a", *gang("a", 2, minimum=1, gpu=8)), then_wait=5)
    world.add(*of("b", *gang("b", 2, gpu=8)), then_wait=60)
    assert (world.running, world.evicted) == ({"a": 2}, [])
    world.add(*work("bone", 1, gpu=8), then_wait=60)
    assert world.running == {"a": 1, "bone": 1}


def test_a_gang_evicts_only_once_for_the_rest_of_its_min_resources():
    slow, quick = replicas("xslow", gpu=2), replicas("xquick", 2, gpu=2, grace=5)
    world = Replicas(node("n", gpu=6), namespace("x"), *slow, *quick)
    spark = gang("spark", 1, spec={"minResources": {GPU: 6}}, gpu=2, priority=9)
    world.add(*of("x", *spark), then_wait=LONG)
    assert (world.running["spark"], len(world.evicted)) == (1, 3)


def test_one_of_three_gangs_keeps_the_reservation():
    teams = *team("a", quota(limit=99)), *team("b")
    task = pod("task", gpu=1, nodeName="n", restartPolicy="Never", priority=99)
    world = Replicas(node("n", gpu=8), *teams, task)
    for name, priority in (("aold", 0), ("b", 0), ("anew", 9)):
        made = gang(name, 8, gpu=1, priority=priority, spec={"reserveAfterSeconds": 0})
        world.add(*made, then_wait=10)
    assert [name for name, each in world.wait(900).reports.items() if each.reservation] == ["anew"]


@pytest.mark.parametrize("grace", [0, 30])
def test_fair_shares_of_two_resources_come_to_rest(grace):
    limits = {"limit": {GPU: 99, "cpu": 99}}
    teams = [each for name in "ab" for each in team(name, limits, reclaim="FairShare")]
    world = Replicas(node("n", cpu=8, gpu=8), *teams, *replicas("a", 8, cpu=1, gpu=1, grace=grace))
    world.add(*replicas("bcpu", 4, cpu=2, grace=grace), *replicas("bgpu", 4, gpu=2, grace=grace))
    evicted = world.wait(600).evicted
    assert (world.wait(LONG).evicted, world.running["a"]) == (evicted, 4)


def test_a_waiter_whose_room_another_scheduler_takes_backs_off():
    world = Replicas(node("n", gpu=1), namespace("x"), *work("xlow", 1, gpu=1))
    world.add(*work("x", 1, gpu=1, priority=9))
    times = []
    for at in range(3):
        (victim,) = world.view.placed
        thief = pod(f"thief-{at}", gpu=1, nodeName="n", schedulerName="default-scheduler")
        world.remove(victim).add(*of("x", thief))
        began = world.now
        while len(world.evicted) < at + 2:
            world.wait(1)
        times.append(world.now - began)
    assert (times, world.view.breaker_trips()) == ([10, 20, 40], 3)


def test_a_plan_that_is_refused_whole_is_no_setback():
    world = World(node("n", gpu=8), *team("a", quota(4)), *work("alow", 1, gpu=4, nodeName="n"))
    world.apply(*work("ahigh", 1, gpu=8, priority=9))
    for attempt in range(1, 5):
        world.after(60).settle()
        assert len(world.plans) == attempt
        (victim,) = (each.pod for each in world.plans[-1].evictions)
        world.report(results.EvictionRefused(world.plans[-1], [victim.uid], victim, "not now"))
        world.settle()


def test_a_borrower_leaves_its_queue_s_protected_pod_while_another_queue_waits():
    kept = {"meta": {"annotations": {RECLAIMABLE: "false"}}}
    world = Replicas(node("n", gpu=3), *team("a", quota(2)), *team("b", quota(1), reclaim="Never"))
    world.add(*work("akept", 1, gpu=2, **kept), *replicas("amore", gpu=1), then_wait=5)
    world.add(*work("b", 1, gpu=1), then_wait=5)
    world.add(*replicas("ahigh", gpu=3, priority=9), then_wait=LONG)
    assert world.evicted == []


def test_a_sibling_s_priority_does_not_undo_a_department_s_reclaim_for_ever():
    teams = [parent("dept", quota(2)), *team("a", parent="dept"), *team("c", parent="dept")]
    world = Replicas(node("n", cpu=2, gpu=2), *teams, *team("b"))
    world.add(*replicas("b", cpu=2, gpu=2, priority=2), *replicas("c", cpu=1, gpu=2))
    evicted = world.add(*replicas("a", cpu=2, priority=1), then_wait=600).evicted
    assert world.wait(LONG).evicted == evicted
    assert world.running == {"c": 1}


def test_a_waiter_that_may_no_longer_take_a_fair_share_says_so():
    teams = [each for name in "ab" for each in team(name, quota(0), reclaim="FairShare")]
    world = World(node("n", gpu=6), *teams, *work("blow", 1, gpu=1, nodeName="n"))
    world.apply(*work("b", 2, gpu=2, priority=9, nodeName="n"), *work("a", 1, gpu=3, priority=2))
    for thief in ("bx", "by"):
        world.after(60).settle()
        (victim,) = (each.pod.name for each in world.plans[-1].evictions if each.pod.priority)
        world.remove(victim).apply(*work(thief, 1, gpu=2, priority=9, nodeName="n")).settle()
    world.after(60).settle()
    assert world.diagnoses["a-0"].preemption is Barred.AFTER_A_SETBACK


def test_after_a_restart_a_nominee_still_takes_its_own_queue_s_room_as_guaranteed_work():
    leaving = {"nodeName": "n", "meta": {"deletionTimestamp": timestamp_of(30)}}
    nominated = {"status": {"phase": "Pending", "nominatedNodeName": "n"}}
    world = World(node("n", gpu=2), *team("a", quota(2)), *team("b", quota(2)))
    world.apply(*work("aold", 1, gpu=2, **leaving), *work("a", 1, gpu=2, priority=1, **nominated))
    world.apply(*work("b", 1, gpu=2)).settle()
    assert [world.view.nominated_node(name) for name in ("a-0", "b-0")] == ["n", ""]
