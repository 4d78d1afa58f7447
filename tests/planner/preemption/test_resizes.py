"""A Deferred resize is a waiter on its own node."""

import pytest

from berth.planner import results
from berth.planner.preemption.patience import PATIENCE_SECONDS
from berth.sandbox.objects import policy
from tests.builders import (
    TERMINATING,
    away_from,
    budget,
    container,
    deferred,
    gang,
    node,
    pod,
    status,
    taint,
    term,
)
from tests.commands import answer, evictions, simulated, stored
from tests.jobs import job, restarted, with_pods
from tests.queues import of, quota, team
from tests.rebalancing import Workloads, rebalancing, replica
from tests.world import World, parsed

STRICT = policy("strict", preemption={"disruptionBudgets": "Strict"})


def growing(name="high", *, has=2, wants=3, since="", **fields):
    return deferred(
        pod(name, **{"cpu": wants, "nodeName": "n", "priority": 10} | fields), since, cpu=has
    )


def low(name="low", cpu=2, **fields):
    return pod(name, **{"cpu": cpu, "nodeName": "n", "status": status()} | fields)


def settled(*manifests, **node_fields):
    world = World(node("n", **node_fields), *manifests)
    world.settle()
    return world


def test_it_preempts_on_its_own_node_and_no_more_than_it_needs():
    elsewhere = node("other"), low("lowest", 4, nodeName="other", priority=-5)
    world = settled(*elsewhere, growing(), low("a", 1), low("b", 1, priority=1))
    assert world.evicted == ["a"]
    assert world.diagnoses["high"].reason == "ResizeDeferred"
    assert world.messages["high"] == (
        "Its resize asks for 1 cpu more, and its node n is short of 1 cpu."
        " Waiting for pods to leave n."
    )


@pytest.mark.parametrize("again", [lambda world: world, restarted])
def test_the_freed_room_is_held_and_nobody_else_goes_meanwhile(again):
    world = settled(growing(), low("a", 1), low("b", 1, priority=1))
    world = again(world.apply(low("a", 1, meta=TERMINATING)))
    world.plans.clear()
    world.after(60).apply(pod("replacement", cpu=1)).settle()
    assert (world.remove("a").run(), world.evicted) == ({}, [])
    assert "It is up to the kubelet now." in world.messages["high"]
    world.apply(low("high", 3, priority=10)).settle()
    assert world.scheduler.deferred_resizes() == []


@pytest.mark.parametrize(
    ("manifests", "words"),
    [
        ([growing(), low(priority=10)], "is short of 1 cpu."),
        ([growing(wants=4), low("a", 1), low("b", 1, priority=10)], "would not make room"),
        ([growing(preemptionPolicy="Never"), low()], "preemptionPolicy=Never"),
        ([growing(), low(), policy("p", preemption={"enabled": False})], "turns it off"),
        ([growing(), low(labels={"app": "a"}), budget("a", 0), STRICT], "blocked by"),
        ([growing(), low(cpu=1)], "which is free on n"),
    ],
)
def test_it_evicts_nobody_in_vain_or_against_a_rule(manifests, words):
    world = settled(*manifests)
    assert world.evicted == []
    assert words in world.messages["high"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (
            {"podPreemptionPolicy": {"disableResizePreemption": ["example.com/vpa"]}},
            "podPreemptionPolicy",
        ),
        ({"taints": [taint("node.kubernetes.io/unreachable")]}, "not ready"),
    ],
)
def test_its_node_may_rule_preemption_out(fields, words):
    world = settled(growing(), low(), **fields)
    assert world.evicted == []
    assert words in world.messages["high"]


def test_no_rule_of_placement_bears_on_it():
    rules = {"labels": {"app": "a"}, "affinity": away_from(term("a")), "nodeSelector": {"x": "y"}}
    pool = policy("p", nodeLabelSelector={"matchLabels": {"x": "y"}})
    world = settled(growing(**rules), low(), pool, unschedulable=True, taints=[taint("t")])
    assert world.evicted == ["low"]


@pytest.mark.parametrize(
    "change",
    [
        lambda made: made["spec"].update(schedulerName="other"),
        lambda made: made["metadata"].update(TERMINATING),
        lambda made: made["status"]["conditions"][-1].update(reason="Infeasible"),
        lambda made: (
            made["status"]["conditions"][-1].update(observedGeneration=1),
            made["metadata"].update(generation=2),
        ),
    ],
)
def test_only_a_present_resize_of_ours_waits(change):
    change(made := growing())
    world = settled(made, low())
    assert (world.evicted, world.diagnoses) == ([], {})


def test_what_one_container_gives_up_counts_for_another():
    made = growing()
    made["spec"]["containers"].append(container("side", cpu="500m"))
    made["status"]["containerStatuses"].append(
        {"name": "side", "resources": {"requests": {"cpu": "1"}}}
    )
    assert parsed(made).demand.resize.by == (("cpu", 500),)


def test_a_gang_goes_whole_and_its_job_is_suspended():
    world = settled(growing(), *with_pods(job("w", 2, cpu=1), nodeName="n", status=status()))
    assert (len(world.evicted), len(world.plans[0].suspensions)) == (2, 1)


def test_it_does_not_evict_its_own_gang():
    group, high, other = gang("g", 2, minimum=1, cpu=2, nodeName="n")
    assert settled(group, growing(labels=high["metadata"]["labels"]), other).evicted == []


@pytest.mark.parametrize(
    ("red", "blue", "priority", "evicted"),
    [
        ((3, None), (0, 4), 0, ["low"]),
        ((2, None), (0, 4), 10, []),
        ((3, None), (2, None), 10, []),
        ((2, 2), (0, 4), 10, []),
    ],
)
def test_between_queues_it_goes_by_guarantees_and_limits(red, blue, priority, evicted):
    teams = *team("red", quota(*red, resource="cpu")), *team("blue", quota(*blue, resource="cpu"))
    world = settled(*teams, *of("red", growing(priority=priority)), *of("blue", low()))
    assert world.evicted == evicted
    assert (world.diagnoses["high"].reason == "QuotaExceeded") == (red[1] == 2)


def test_a_borrower_s_budget_puts_it_off_only_for_the_patience():
    teams = *team("red", quota(3, resource="cpu")), *team("blue", quota(0, 4, resource="cpu"))
    world = settled(
        *teams, *of("red", growing()), *of("blue", low(labels={"app": "a"}), budget("a", 0))
    )
    assert "put off by" in world.messages["high"]
    assert "blue" not in world.messages["high"]
    world.after(PATIENCE_SECONDS).settle()
    assert world.evicted == ["low"]


def test_it_evicts_nobody_for_a_later_resize_that_cannot_take_the_room():
    hopeless = growing(
        "later", has=1, wants=5, priority=10, since="2026-01-01T00:00:00Z", preemptionPolicy="Never"
    )
    world = settled(growing(), hopeless, low("a", 1), low("b", 1, priority=1), cpu=5)
    assert world.evicted == ["a"]


@pytest.mark.parametrize(("victims", "evicted"), [("ab", []), ("abc", ["a", "b", "c"])])
def test_it_allows_for_a_later_resize_that_would_take_the_first_room_freed(victims, evicted):
    later = growing("later", has=1, wants=2, since="2026-01-01T00:00:00Z", preemptionPolicy="Never")
    world = settled(growing(wants=4), later, *(low(k, 1) for k in victims), cpu=3 + len(victims))
    assert world.evicted == evicted


def test_a_plan_is_not_wanted_once_the_resize_is_taken_back():
    world = settled(growing(), low())
    (plan,) = world.plans
    assert world.view.still_wants(plan, plan.evictions[0].pod)
    world.apply(low("high", priority=10))
    assert not world.view.still_wants(plan, plan.evictions[0].pod)


def test_after_a_refusal_another_victim_goes():
    world = settled(growing(), low("a", 1), low("b", 1, priority=1))
    (plan,) = world.plans
    world.report(results.EvictionRefused(plan, {"a"}, plan.evictions[0].pod, "no")).after(
        5
    ).settle()
    assert world.cluster.evicting == {"b"}


@pytest.mark.parametrize("space", ["default", "other"])
def test_it_defragments_where_it_cannot_preempt(space):
    shy = {"labels": {"app": "high"}, "affinity": away_from(term("high")), "priority": 0}
    others = of(space, replica("a", "n", cpu=1), replica("b", "n", cpu=1))
    defragments = rebalancing(defragment={"enabled": True, "afterSeconds": 0})
    world = Workloads(
        *team("other")[:1], node("n"), node("spare"), defragments, growing(**shy), *others
    )
    for _ in range(3):
        world.after(100).run()
    (move,) = world.moves
    assert (move.to, move.reason) == ("spare", "Defragment")
    assert ("default/high" in move.detail) == (space == "default")
    assert "which is free on n" in world.messages["high"]


def test_status_explain_and_simulate_give_the_same_cause():
    given = [stored(each) for each in (node("n"), growing(since="2026-02-01T00:00:00Z"), low())]
    (waiter,) = answer("status", given=given)["waiting"]
    explained = answer("explain", "pod/high", given=given)
    assert (waiter["requests"], waiter["since"]) == ({"cpu": "1"}, "2026-02-01T00:00:00Z")
    assert waiter["reason"] == explained["reason"] == "ResizeDeferred"
    assert waiter["message"] == explained["message"]
    assert explained["preemption"] == "It would evict default/low on n."
    assert evictions(simulated(*given)) == [("low", "n", None, "Preempted")]
