"""Limits, order and reclaim, rule by rule."""

import pytest

from berth.model.quantity import timestamp_of
from berth.sandbox.objects import policy, queue
from tests.builders import budget, matching, namespace, node, nodes, pod, pods
from tests.jobs import restarted
from tests.queues import figures, gang, of, quota, team, work
from tests.world import World

MODELS = [node(model, gpu=8, labels={"model": model}) for model in ("h100", "a100")]


def started(*manifests):
    world = World(*manifests)
    world.run()
    return world


def test_every_limit_that_covers_a_node_holds_there():
    world = World(*MODELS, *team("a", quota(limit=2, model="h100"), quota(limit=9)))
    bound = world.apply(*work("a", 12, gpu=1)).run()
    assert len(bound) == 9
    assert list(bound.values()).count("h100") <= 2


def test_a_gang_is_charged_whole():
    world = started(*nodes(2, gpu=8), *team("a", quota(limit=3)), *gang("a", 4, gpu=1))
    assert not world.view.placed
    assert world.reports["a"].waits.reason == "QuotaExceeded"


def test_lowering_a_limit_evicts_nothing_and_raising_it_starts_pods():
    world = started(node("n", gpu=8), *team("a", quota(limit=4)), *work("a", 6, gpu=1))
    assert (world.apply(*team("a", quota(limit=1))).run(), world.evicted) == ({}, [])
    assert figures(world, "a") == {"guaranteed": None, "used": "4", "borrowed": "4", "waiting": "2"}
    assert len(world.apply(*team("a", quota(limit=5))).run()) == 1
    assert len(world.delete(queue("a")).run()) == 1


def test_use_follows_the_labels_of_namespaces_and_nodes():
    by_label = queue("q", quota(limit=2, model="h100"), namespaceSelector=matching(team="q"))
    world = started(MODELS[0], by_label, namespace("a"), *work("a", 3, gpu=1))
    assert world.apply(namespace("a", team="q"), *work("a2", 1, gpu=1)).run() == {}
    assert figures(world, "q")["used"] == "3"
    assert len(world.apply(node("h100", gpu=8)).run()) == 1
    assert figures(world, "q")["used"] == "0"


def test_a_namespace_is_in_the_first_queue_that_selects_it():
    rest = queue("rest", quota(limit=0), namespaceSelector={}, precedence=-1)
    world = World(node("n", gpu=8), rest, *team("z"), *work("z", 1, gpu=1), pod("other", gpu=1))
    assert list(world.run()) == ["z-0"]


def test_a_queue_that_cannot_be_read_keeps_its_pods_pending():
    world = started(node("n", gpu=8), *team("a", quota(limit="much")), *work("a", 1, gpu=1))
    assert (world.diagnoses["a-0"].reason, "spec.quotas" in world.messages["a-0"]) == (
        "InvalidSpec",
        True,
    )


def test_guaranteed_work_goes_first_then_the_lowest_share_by_weight():
    teams = *team("a", quota(limit=99), weight=2), *team("b"), *team("c", quota(3))
    wishes = *work("a", 20, gpu=1), *work("b", 20, gpu=1, priority=9), *work("c", 3, gpu=1)
    order = "".join(name[0] for name in World(node("n", gpu=12), *teams, *wishes).run())
    assert (order[:3], order.count("a"), order.count("b")) == ("ccc", 6, 3)


@pytest.mark.parametrize(
    ("victim", "preemptor", "evicts"), [("a", "b", 0), ("a", "a", 1), ("a", "x", 1), ("x", "a", 1)]
)
def test_priority_preempts_nothing_between_two_queues(victim, preemptor, evicts):
    teams = *team("a", quota(limit=9)), *team("b"), namespace("x")
    world = started(node("n", gpu=1), *teams, *work(victim, 1, gpu=1))
    world.apply(*work(f"{preemptor}high", 1, gpu=1, priority=9)).run()
    assert len(world.evicted) == evicts


@pytest.mark.parametrize("make", [work, gang])
def test_at_its_limit_a_queue_preempts_its_own_pods_on_any_node(make):
    low = [
        *work("alow", 3, gpu=1, nodeName="n0"),
        *work("amiddle", 1, gpu=1, priority=5, nodeName="n0"),
    ]
    world = started(*nodes(2, gpu=4), *team("a", quota(limit=4)), *low)
    urgent = make("ahigh", 1, gpu=2, priority=9, nodeSelector={"kubernetes.io/hostname": "n1"})
    assert world.apply(*urgent).settle() == {}
    assert [name[:4] for name in world.evicted] == ["alow"] * 2
    assert world.apply(*work("amore", 1, gpu=1)).run() == {"ahigh-0": "n1"}


def test_a_namespace_without_a_queue_is_not_reclaimed_from():
    world = started(node("n", gpu=8), *team("a", quota(4)), *pods("plain", 8, gpu=1))
    assert (world.apply(*work("a", 1, gpu=1)).run(), world.evicted) == ({}, [])
    assert world.scheduler.queue_reports()[0].unmet == 1


def test_the_highest_share_goes_first_and_none_is_taken_from_below_its_guarantee():
    teams = *team("a", quota(2)), *team("b", quota(2)), *team("c", quota(12))
    world = started(
        node("n", gpu=16), *teams, *work("a", 5, gpu=1), *work("b", 11, gpu=1, priority=9)
    )
    world.apply(*work("cone", 1, gpu=1)).run()
    assert [name[0] for name in world.evicted] == ["b"]
    assert "cbig-0" in world.apply(*work("cbig", 1, gpu=11)).run()
    assert [figures(world, name)["used"] for name in "abc"] == ["2", "2", "12"]


def test_a_guarantee_on_one_model_reclaims_only_there():
    world = started(*MODELS, *team("a"), *team("b", quota(4, model="h100")), *work("a", 16, gpu=1))
    assert set(world.apply(*work("b", 6, gpu=1)).run().values()) == {"h100"}
    assert len(world.evicted) == 4


def test_a_gpu_s_pod_needs_no_guarantee_for_its_cpus_but_a_cpu_s_none_for_gpus():
    cpus = quota(4, resource="cpu")
    world = started(
        node("n", gpu=8, cpu=16),
        *team("a"),
        *team("b", quota(4)),
        *team("c", cpus),
        *work("a", 8, gpu=1),
    )
    assert list(world.apply(*work("b", 1, gpu=1, cpu=1), *work("c", 1, gpu=1, cpu=1)).run()) == [
        "b-0"
    ]


def test_a_borrower_s_gang_goes_whole():
    world = started(
        *nodes(2, gpu=4), *team("a", quota(4)), *team("b", quota(4)), *gang("a", 8, gpu=1)
    )
    assert list(world.apply(*work("b", 1, gpu=1)).run()) == ["b-0"]
    assert len(world.evicted) == 8


def test_young_pods_are_not_reclaimed():
    made = {"meta": {"creationTimestamp": timestamp_of(100)}}
    world = World(node("n", gpu=1), *team("a", minRunSeconds=60), *team("b", quota(1))).after(100)
    world.apply(*work("a", 1, gpu=1, **made)).run()
    assert world.apply(*work("b", 1, gpu=1)).run() == world.after(59).run() == {}
    assert "minRunSeconds" in world.messages["b-0"]
    assert world.after(1).run() == {"b-0": "n"}


def test_a_strict_budget_holds_against_reclaim():
    strict = policy("p", preemption={"disruptionBudgets": "Strict"})
    guarded = *of("a", budget("web", 0)), *work("a", 1, gpu=1, labels={"app": "web"})
    world = started(node("n", gpu=1), strict, *team("a"), *team("b", quota(1)), *guarded)
    assert (world.apply(*work("b", 1, gpu=1)).run(), world.evicted) == ({}, [])
    assert "blocked by" in world.messages["b-0"]


def test_the_freed_room_is_held_against_any_priority_of_another_queue_across_a_restart():
    world = started(node("n", gpu=2), *team("a"), *team("b", quota(2)), *work("a", 2, gpu=1))
    world.apply(*work("b", 1, gpu=2)).settle()
    world.apply(world.pods["b-0"] | {"status": {"nominatedNodeName": "n"}}).remove("a-0")
    leaving = world.pods["a-1"]["metadata"] | {"deletionTimestamp": timestamp_of(30)}
    world = restarted(world.apply(world.pods["a-1"] | {"metadata": leaving}))
    assert world.apply(*work("ahigh", 1, gpu=1, priority=9)).settle() == {}
    assert figures(world, "b")["used"] == "2"
    assert world.remove("a-1").run() == {"b-0": "n"}


def test_a_queue_that_begins_to_borrow_elsewhere_can_be_reclaimed_from():
    here = {"nodeSelector": {"model": "h100"}}
    world = started(
        *MODELS, *team("a", quota(8)), *team("b", quota(8)), *work("a", 1, gpu=8, **here)
    )
    assert world.apply(*work("b", 1, gpu=8, **here)).run() == {}
    assert "b-0" in world.apply(*work("amore", 1, gpu=8)).run()


@pytest.mark.parametrize(("waiter", "comer", "starts"), [("a", "b", True), ("b", "a", False)])
def test_only_a_guaranteed_gang_s_reservation_binds_all_other_queues(waiter, comer, starts):
    task = pod("task", gpu=1, nodeName="n", restartPolicy="Never", priority=99)
    reserving = gang(waiter, 8, gpu=1, spec={"reserveAfterSeconds": 0})
    world = started(node("n", gpu=8), *team("a"), *team("b", quota(8)), task, *reserving)
    assert world.reports[waiter].reservation
    assert (
        bool(world.apply(*work(f"{comer}late", 1, gpu=1, priority=9 * (comer == "a"))).run())
        is starts
    )


def test_a_guarantee_on_all_gpus_covers_their_use_on_one_model():
    world = started(
        *MODELS, *team("a", quota(8)), *team("b", quota(4, model="h100")), *work("a", 8, gpu=1)
    )
    assert [report.share for report in world.scheduler.queue_reports()] == [0, 0]
