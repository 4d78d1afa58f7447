"""What a waiter is told is its real cause, and stays so."""

import pytest

from berth.model.gangs.membership import GROUP_LABEL
from berth.model.reasons import Reason
from berth.planner.diagnosis.names import InTheWay, Role
from berth.runtime.execute.explanations import explainer
from berth.sandbox.objects import pod_group, policy
from tests.builders import TERMINATING, budget, gang, node, nodes, pod
from tests.jobs import job, pod_of, suspended_by, with_pods
from tests.queues import of, quota, team, work
from tests.world import World

FAILED = {"conditions": [{"type": "Failed", "status": "True"}]}


def nominated(*waiters):
    """Half of the node is free, and held for a pod that waits for the other half."""
    leaving = pod("old", gpu=4, nodeName="n", meta=TERMINATING)
    world = World(node("n", gpu=8), leaving, pod("first", gpu=8, priority=5))
    world.settle()
    world.apply(*waiters).settle()
    return world


@pytest.mark.parametrize("waiter", [[pod("w-0", gpu=4)], gang("w", 2, gpu=2)], ids=["pod", "gang"])
def test_a_hold_is_named_until_its_holder_has_started(waiter):
    world = nominated(*waiter)
    assert world.diagnoses["w-0"].headline.startswith("Free room is held for pod default/first.")
    assert world.diagnoses["w-0"].in_the_way == [InTheWay(Role.HOLDER, "Pod", "default/first")]
    assert list(world.remove("old").run()) == ["first"]
    assert "held" not in world.messages["w-0"]


def test_a_node_is_not_short_of_what_is_only_held():
    assert "The nearest, n, has its free room held." in nominated(pod("p", gpu=4)).messages["p"]
    too_large = nominated(pod("p", gpu=6)).messages["p"]
    assert "is short of 2 nvidia.com/gpu." in too_large and "held" not in too_large


@pytest.mark.parametrize(
    ("own", "words"),
    [
        (team("a", quota(8), reclaim="Never"), "Queue a has reclaim: Never"),
        (team("a", quota(2)), "It is beyond the guarantee of Queue a, so it takes no room"),
    ],
)
def test_the_queue_is_named_where_its_standing_keeps_a_gang_from_room(own, words):
    running = work("b", 2, gpu=4, nodeName="n")
    world = World(node("n", gpu=8), *own, *team("b", quota(0)), *running)
    world.apply(*of("a", *gang("g", 2, gpu=4))).settle()
    message = world.reports["g"].waits.message
    assert message == world.messages["g-0"] and message.index(words) < message.index("0/1 nodes")
    assert world.diagnoses["g-0"].in_the_way == [InTheWay(Role.QUEUE, "Queue", "a")]


def test_a_budget_in_the_way_is_referred_to_and_comes_first():
    strict = policy("strict", preemption={"disruptionBudgets": "Strict"})
    kept = pod("db", cpu=4, nodeName="n", labels={"app": "db"})
    world = World(node("n"), strict, budget("db", 0), kept, pod("p", cpu=1, priority=5))
    world.settle()
    why = world.diagnoses["p"]
    assert why.headline.startswith("Preemption: blocked by PodDisruptionBudget default/db.")
    assert why.in_the_way == [InTheWay(Role.BUDGET, "PodDisruptionBudget", "default/db")]


def test_a_limit_s_headroom_goes_to_the_waiter_that_is_first_and_not_the_one_that_came_first():
    world = World(*team("a", quota(limit=2)), *work("a-low", 2, gpu=1))
    world.settle()
    world.apply(*work("a-high", 1, gpu=1, priority=5)).settle()
    assert {name: why.reason for name, why in world.diagnoses.items()} == {
        "a-high-0": Reason.UNSCHEDULABLE,
        "a-low-0": Reason.UNSCHEDULABLE,
        "a-low-1": Reason.QUOTA_EXCEEDED,
    }


@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize(
    ("stop", "phase", "message"),
    [
        (lambda made: made | {"status": FAILED}, "Failed", "Job default/w has failed"),
        (lambda made: suspended_by(made, "kubectl"), "Pending", "Job default/w is suspended"),
    ],
)
def test_a_gang_says_that_its_job_has_failed_or_is_suspended(stop, phase, message, is_named):
    made, name = job("w", 2, cpu=9), "job-w"
    if is_named:
        made, name = job("w", 2, cpu=9, annotations={}, labels={GROUP_LABEL: "own"}), "own"
    world = World(node("n"), *[pod_group("own", 2)] * is_named, *with_pods(made))
    world.settle()
    world.apply(stop(made)).remove("w-0", "w-1").settle()
    assert (world.reports[name].history.phase, world.reports[name].waits.message) == (
        phase,
        message,
    )
    world.apply(*with_pods(made)).settle()
    assert world.reports[name].history.phase == "Pending"
    assert world.reports[name].waits.reason is Reason.UNSCHEDULABLE


def test_pods_whose_jobs_are_gone_each_name_their_own():
    world = World(node("n"), *(pod_of(job(name, 1, cpu=9), 0) for name in ("aaa", "bbb")))
    world.settle()
    assert [f"Job default/{k[:3]}," in v for k, v in world.messages.items()] == [True, True]


def test_a_victim_is_told_a_node_only_if_the_waiter_goes_there():
    running = gang("low", 2, cpu=4)
    world = World(*nodes(2), *running)
    world.run()
    world.apply(pod("p", cpu=4, priority=5)).settle()
    (plan,) = world.plans
    notes = sorted(explainer(plan)(each).note for each in plan.evictions)
    assert notes == [
        "Preempted by pod p",
        f"Preempted by pod p on node {plan.nominees[0].node_name}",
    ]


def test_the_nearest_node_is_spoken_of_in_the_singular():
    world = World(node("n", unschedulable=True), pod("p"))
    world.run()
    assert world.messages["p"].endswith("The nearest, n, was unschedulable.")
