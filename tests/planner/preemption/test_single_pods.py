import pytest

from berth.model.node import ZONE
from berth.planner import results
from berth.sandbox.objects import policy
from tests.builders import (
    TERMINATING,
    away_from,
    budget,
    container,
    matching,
    near,
    node,
    nodes,
    owned_by,
    pod,
    pods,
    spread,
    taint,
    term,
)
from tests.world import World, parsed

URGENT = pod("urgent", cpu=4, priority=100)
STRICT = {"disruptionBudgets": "Strict"}

STATIC = owned_by("n0", "Node") | {"annotations": {"kubernetes.io/config.mirror": "x"}}


def low(name, on, cpu=4, **fields):
    return pod(name, cpu=cpu, nodeName=on, **fields)


def victims(*manifests):
    world = World(*manifests)
    assert ("urgent" in world.run()) == bool(world.evicted)
    return world.evicted


def qos(name):
    return {"status": {"qosClass": name}}


@pytest.mark.parametrize(
    ("residents", "expected"),
    [
        ([low("a", "n0", priority=100), low("b", "n1", priority=101)], []),
        ([low("a", "n0", priority=2), low("b", "n1", priority=1)], ["b"]),
        ([low("a", "n0", priority=2), *pods("b", 2, cpu=2, nodeName="n1")], ["b-0", "b-1"]),
        ([low("a", "n0"), *pods("b", 2, cpu=2, nodeName="n1")], ["a"]),
        ([low("a", "n0", **qos("Guaranteed")), low("b", "n1", **qos("Burstable"))], ["b"]),
        (
            [low("a", "n0", **qos("Guaranteed")), *pods("b", 2, cpu=2, nodeName="n1")],
            ["a"],
        ),
        (
            [
                low("old", "n0", status={"startTime": "2026-01-01T00:00:00Z"}),
                low("young", "n1", status={"startTime": "2026-06-01T00:00:00Z"}),
            ],
            ["young"],
        ),
        ([low("a", "n0", labels={"app": "a"}), budget("a", 0), low("b", "n1", priority=9)], ["b"]),
        (
            [low("a", "n0", labels={"app": "a"}), budget("a", 0), low("b", "n1", priority=100)],
            ["a"],
        ),
        ([low("a", "n0", meta=STATIC), low("b", "n1", priority=9)], ["b"]),
    ],
)
def test_the_least_harmful_victims_go(residents, expected):
    assert victims(*nodes(2), *residents, URGENT) == expected


def test_whoever_can_stay_is_reprieved():
    residents = [low("big", "n", 4, priority=5), *pods("small", 3, cpu=1, nodeName="n")]
    assert victims(node("n", cpu=7), *residents, URGENT) == ["big"]


def test_nobody_is_evicted_from_a_node_that_would_still_not_do():
    world = World(node("a", taints=[taint("k")]), node("b"), low("x", "a"), low("y", "b", 1))
    world.apply(low("z", "b", 1, priority=100), URGENT).run()
    assert world.evicted == []
    assert "would not make room" in world.messages["urgent"]


@pytest.mark.parametrize(
    ("manifests", "cause"),
    [
        ([pod("urgent", cpu=4, priority=9, preemptionPolicy="Never")], "preemptionPolicy=Never"),
        ([URGENT, policy("calm", preemption={"enabled": False})], "SchedulingPolicy"),
    ],
)
def test_preemption_can_be_turned_off(manifests, cause):
    world = World(node("n"), low("a", "n"), *manifests)
    assert (world.run(), world.evicted) == ({}, [])
    assert cause in world.messages["urgent"]


PORT = [container(ports=[{"hostPort": 80}])]


@pytest.mark.parametrize(
    ("resident", "urgent"),
    [
        ({"containers": PORT}, {"containers": PORT}),
        ({"labels": {"app": "x"}}, {"affinity": away_from(term("x"))}),
        ({"affinity": away_from(term("x"))}, {"labels": {"app": "x"}}),
        (
            {"labels": {"app": "x"}},
            {"labels": {"app": "x"}, "topologySpreadConstraints": [spread("x", ZONE)]},
        ),
    ],
)
def test_a_conflict_that_a_victim_s_going_solves_counts(resident, urgent):
    two = node("n", labels={ZONE: "a"}), node("shut", labels={ZONE: "b"}, taints=[taint("k")])
    residents = pod("in-the-way", nodeName="n", **resident), pod("bystander", nodeName="n")
    assert victims(*two, *residents, pod("urgent", priority=1, **urgent)) == ["in-the-way"]


def test_a_pod_does_not_evict_the_one_it_must_be_near():
    urgent = pod("urgent", cpu=4, priority=1, affinity=near(term("db")))
    assert victims(node("n"), low("db", "n", labels={"app": "db"}), urgent) == []


def preempting():
    world = World(
        *nodes(2), *pods("a", 2, cpu=2, nodeName="n0"), low("b", "n1", priority=5), URGENT
    )
    assert (world.settle(), world.evicted) == ({}, ["a-0", "a-1"])
    return world


def test_freed_room_is_held_while_the_other_victims_leave():
    world = preempting().remove("a-0").apply(pod("peer", cpu=2, priority=5))
    assert (world.settle(), world.view.nominated_node("urgent")) == ({}, "n0")
    assert world.remove("a-1").settle() == {"urgent": "n0"}
    assert world.evicted == ["a-0", "a-1"]


def test_the_hold_ends_with_the_preemptor():
    world = preempting().remove("a-0").apply(pod("peer", cpu=2))
    world.settle()
    assert world.remove("urgent").settle() == {"peer": "n0"}
    assert not world.view.is_nominated(world.plans[0])


def test_a_higher_priority_takes_the_held_room_and_the_nominee_plans_again():
    world = preempting().apply(pod("top", cpu=4, priority=999))
    assert world.run() == {"top": "n0", "urgent": "n1"}
    assert world.evicted == ["a-0", "a-1", "b"]


def test_a_nominee_takes_room_that_comes_free_elsewhere():
    assert preempting().apply(node("new")).settle() == {"urgent": "new"}


def test_the_hold_survives_a_restart_and_nobody_else_is_evicted():
    nominee = pod("urgent", cpu=4, priority=100, status={"nominatedNodeName": "n0"})
    leaving = low("a", "n0", 2, meta=TERMINATING)
    world = World(*nodes(2), leaving, low("b", "n1"), pod("peer", cpu=2, priority=0), nominee)
    assert (world.settle(), world.evicted) == ({}, [])
    assert world.remove("a").settle() == {"urgent": "n0"}


def test_two_preemptors_do_not_count_on_the_same_victim():
    world = World(*nodes(2), low("a", "n0"), low("b", "n1"), *pods("u", 3, cpu=4, priority=1))
    assert (sorted(world.run().values()), world.evicted) == (["n0", "n1"], ["a", "b"])


def guarded(*manifests):
    replicas = [low(f"r{i}", on, 2, labels={"app": "r"}) for i, on in enumerate(["n0", "n0", "n1"])]
    fixed = low("fixed", "n1", 2, priority=100)
    return World(*nodes(2), *replicas, fixed, budget("r", 1), URGENT, *manifests)


@pytest.mark.parametrize("selector", [{}, matching(app="r")])
def test_strict_waits_and_names_the_budget_until_it_allows_enough(selector):
    world = guarded(policy("strict", podSelector=selector, preemption=STRICT))
    assert (world.run(), world.evicted) == ({}, [])
    assert "blocked by PodDisruptionBudget default/r" in world.messages["urgent"]
    assert world.apply(budget("r", 2)).run() == {"urgent": "n0"}
    assert [eviction.keeps_budgets for eviction in world.plans[0].evictions] == [True, True]


def test_strict_takes_other_victims():
    world = guarded(policy("strict", preemption=STRICT), node("x"), low("other", "x", priority=50))
    assert (world.run(), world.evicted) == ({"urgent": "x"}, ["other"])


def test_strict_counts_the_evictions_that_the_budget_has_not_seen_yet():
    replicas = [low(f"r{i}", f"n{i}", labels={"app": "r"}) for i in range(2)]
    world = World(*nodes(2), *replicas, budget("r", 1), policy("strict", preemption=STRICT))
    world.apply(*pods("u", 2, cpu=4, priority=1)).settle()
    assert len(world.evicted) == 1


def test_after_a_refusal_others_are_tried_and_later_that_victim_again():
    world = World(*nodes(2), low("a", "n0"), low("b", "n1", priority=5), URGENT)
    for name in "ab":
        world.settle()
        assert world.evicted[-1] == name
        world.report(
            results.EvictionRefused(
                world.plans[-1], [name], parsed(world.pods[name]), "a webhook says no"
            )
        )
    world.settle()
    assert "a webhook says no" in world.messages["urgent"]
    assert world.view.nominated_node("urgent") == ""
    assert world.after(60).run() == {"urgent": "n0"}


@pytest.mark.parametrize("labels", [{}, {"app": "db"}])
def test_a_budget_with_an_empty_selector_covers_its_namespace(labels):
    kept = pod("kept", cpu=4, nodeName="n0", labels=labels)
    other = pod("other", cpu=4, nodeName="n1", priority=1, meta={"namespace": "elsewhere"})
    world = World(*nodes(2), budget("all", 0, selector={}), kept, other)
    world.apply(pod("urgent", cpu=4, priority=9)).run()
    assert world.evicted == ["other"]
