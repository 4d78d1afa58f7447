"""Work that is never reclaimed, and so may not borrow."""

import pytest

from berth.model.protection import RECLAIMABLE
from berth.sandbox.objects import pod_group, policy
from tests.builders import matching, member, node, nodes, pod
from tests.queues import gang, of, parent, quota, team, work
from tests.resubmitting import started
from tests.world import World

PROTECTED = {"annotations": {RECLAIMABLE: "false"}}
NOTEBOOKS = policy("notebooks", podSelector=matching(app="nb"), preemption={"reclaimable": False})


def two_teams(*more):
    return started(node("n", gpu=8), *team("a", quota(4)), *team("b", quota(4)), *more)


def protect(world, *names):
    pods = (world.pods[name] for name in names)
    return world.apply(*(p | {"metadata": p["metadata"] | PROTECTED} for p in pods))


@pytest.mark.parametrize("how", [{"meta": PROTECTED}, {"labels": {"app": "nb"}}])
def test_protected_pods_count_first_and_the_queue_s_others_are_reclaimed(how):
    world = two_teams(NOTEBOOKS, *work("a", 4, gpu=1, priority=9))
    world.apply(*work("anb", 5, gpu=1, preemptionPolicy="Never", **how)).run()
    assert world.diagnoses["anb-4"].reason == "QuotaExceeded"
    assert "may not borrow" in world.messages["anb-4"]
    world.remove("anb-4").apply(*work("b", 4, gpu=1))
    assert world.running() == {"anb": 4, "b": 4}


def test_no_plan_counts_on_a_nominee_s_room_that_its_work_as_placed_must_leave_alone():
    others = [pod(f"other-{at}", gpu=1, priority=3 if at else 1) for at in range(4)]
    teams = parent("dept", quota(2)), *team("a", quota(1), parent="dept")
    world = World().apply(node("n", gpu=4), *teams, *others)
    world.run()
    world.apply(*work("anb", 1, gpu=1, priority=2, meta=PROTECTED)).settle()
    world.apply(*work("a", 1, gpu=1, priority=3)).settle()
    assert world.diagnoses["a-0"].reason == "Unschedulable"
    assert (len(world.run()), world.evicted) == (1, ["other-0"])


def test_protected_pods_must_fit_together():
    world = started(node("n"), *team("a", quota(1, resource="cpu")))
    assert world.apply(*gang("ag", 2, cpu="600m", meta=PROTECTED)).running() == {}
    assert world.diagnoses["ag-0"].reason == "QuotaExceeded"
    assert world.apply(*work("a", 2, cpu="600m", meta=PROTECTED)).running() == {"a": 1}
    assert list(world.remove("a-0").run()) == ["a-1"]


def test_no_node_is_bought_for_protected_work_past_the_guarantee():
    world = started(*team("a", quota(4)), node("cpus"), *work("a", 1, gpu=8, meta=PROTECTED))
    assert world.diagnoses["a-0"].reason == "QuotaExceeded"


def test_added_to_running_pods_it_protects_no_more_than_the_guarantee():
    world = two_teams(*work("a", 8, gpu=1))
    protect(world, *(f"a-{index}" for index in range(6))).apply(*work("b", 3, gpu=1)).run()
    assert {"a-6", "a-7"} < set(world.evicted)
    assert world.apply(*work("bb", 4, gpu=1)).running() == {"a": 4, "b": 3, "bb": 1}


def test_a_gang_past_the_guarantee_gains_nothing_by_the_annotation():
    world = two_teams(*gang("a", 4, gpu=2))
    protect(world, *(f"a-{index}" for index in range(4))).apply(*work("b", 1, gpu=1))
    assert world.running() == {"b": 1}


def test_one_protected_member_stays_and_shields_no_others():
    head = of("a", member("a", "a-head", gpu=2, meta=PROTECTED))
    world = two_teams(*gang("a", 3, minimum=4, gpu=2), *head)
    world.apply(*work("b", 1, gpu=4)).run()
    assert world.evicted == ["a-0", "a-1", "a-2"]


def test_a_protected_launcher_needs_no_guarantee_but_a_lone_pod_does():
    members = member("a", "a-0", cpu=1, meta=PROTECTED), member("a", "a-1", gpu=4, meta=PROTECTED)
    teams = team("a", quota(4), quota(limit=8, resource="cpu"))
    world = started(node("n", gpu=8), *teams, *of("a", pod_group("a", 2), *members))
    assert world.apply(*work("alone", 1, cpu=1, meta=PROTECTED)).running() == {"a": 2}


def test_a_policy_protects_pods_that_run_already_until_it_is_deleted():
    world = two_teams(
        *work("a", 4, gpu=1, priority=9), *work("anb", 4, gpu=1, labels={"app": "nb"})
    )
    world.apply(NOTEBOOKS, *work("b", 1, gpu=1)).run()
    world.delete(NOTEBOOKS).apply(*work("bb", 1, gpu=1, priority=1)).run()
    assert [plan.evictions[0].pod.name.partition("-")[0] for plan in world.plans][:2] == [
        "a",
        "anb",
    ]


def test_an_unrelated_protected_queue_does_not_stop_a_reclaim_from_a_sibling():
    teams = [parent("dept"), *team("h", quota(4), parent="dept"), *team("s", parent="dept")]
    world = started(*nodes(2, gpu=4), *teams, *team("p", quota(4)))
    world.apply(*work("p", 4, gpu=1, meta=PROTECTED), *work("s", 4, gpu=1)).run()
    assert world.apply(*work("h", 4, gpu=1)).running() == {"h": 4, "p": 4}


def test_its_own_queue_may_still_preempt_it():
    world = started(node("n", gpu=4), *team("a", quota(4)), *work("a", 1, gpu=4, meta=PROTECTED))
    assert world.apply(*work("aa", 1, gpu=4, priority=1)).running() == {"aa": 1}


def test_a_value_that_is_neither_true_nor_false_keeps_the_pod_waiting():
    world = two_teams(*work("a", 1, gpu=1, meta={"annotations": {RECLAIMABLE: "no"}}))
    assert f'{RECLAIMABLE} is "no", not true or false' in world.messages["a-0"]
    assert world.diagnoses["a-0"].reason == "InvalidSpec"
