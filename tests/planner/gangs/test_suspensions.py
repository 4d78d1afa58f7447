"""Which jobs a plan suspends, and when they are resumed."""

import pytest

from berth.model.gangs.membership import GROUP_LABEL
from berth.model.gangs.suspension import FIELD_MANAGER
from berth.model.quantity import timestamp_of
from berth.planner import results
from berth.sandbox.objects import pod_group, policy
from tests.builders import budget, node, nodes, pod
from tests.jobs import job, restarted, stateful_set, suspended_by, with_pods
from tests.queues import of, quota, team
from tests.world import World

URGENT = pod("urgent", cpu=1, priority=9)
TRAIN = job("w", 2, cpu=1)
DISRUPTED = {"onPodConditions": [{"type": "DisruptionTarget"}]}


def preempted(*manifests, cpus=2):
    world = World(*nodes(cpus, cpu=1), *manifests)
    world.run()
    world.apply(URGENT).settle()
    return world


def suspended(world):
    (plan,) = world.plans
    return {job.name: sorted(pod.name for pod in pods) for job, pods in plan.suspensions}


def resumed(world):
    world.scheduler.tidy(world.now)
    return [each.job.name for each in world.scheduler.take_resumes(world.now)]


def ending(world, name, due):
    meta = world.pods[name]["metadata"] | {"deletionTimestamp": timestamp_of(due)}
    return world.pods[name] | {"metadata": meta}


def in_group(name, size):
    return with_pods(job(name, size, cpu=1, annotations={}, labels={GROUP_LABEL: "g"}))


def test_a_job_whose_gang_is_taken_whole_is_suspended():
    assert suspended(preempted(*with_pods(TRAIN))) == {"w": ["w-0", "w-1"]}


def test_so_is_each_job_in_a_group_of_the_user_s_own():
    world = preempted(pod_group("g", 3), *in_group("a", 1), *in_group("b", 2), cpus=3)
    assert suspended(world) == {"a": ["a-0"], "b": ["b-0", "b-1"]}


def test_a_spare_member_is_just_evicted():
    world = preempted(pod_group("g", 1), *in_group("a", 2))
    assert (suspended(world), len(world.evicted)) == ({}, 1)


@pytest.mark.parametrize(
    "workload",
    [stateful_set("w", 2, cpu=1), job("w", 2, cpu=1, spec={"managedBy": "example.com/other"})],
)
def test_pods_are_evicted_where_suspending_would_not_remove_them(workload):
    world = preempted(*with_pods(workload))
    assert (suspended(world), world.evicted) == ({}, ["w-0", "w-1"])


def rules(*given, limit=0):
    return {"backoffLimit": limit, "podFailurePolicy": {"rules": list(given)}}


def on_exit(operator, *codes):
    return {"action": "FailJob", "onExitCodes": {"operator": operator, "values": list(codes)}}


@pytest.mark.parametrize(
    ("spec", "failed", "would_fail"),
    [
        ({}, 5, False),
        ({}, 6, True),
        ({"backoffLimit": 0}, 0, True),
        ({"backoffLimitPerIndex": 0}, 0, True),
        ({"backoffLimitPerIndex": 2}, 9, False),
        (rules({"action": "Ignore", **DISRUPTED}), 0, False),
        (rules({"action": "FailJob", **DISRUPTED}, limit=6), 0, True),
        (rules(on_exit("NotIn", 0), {"action": "Ignore", **DISRUPTED}), 0, True),
        (rules(on_exit("In", 42), limit=6), 0, False),
    ],
)
def test_a_job_that_is_no_gang_is_suspended_if_the_eviction_would_fail_it(spec, failed, would_fail):
    plain = job("w", 2, cpu=1, annotations={}, spec=spec, status={"failed": failed})
    world = preempted(*with_pods(plain))
    assert suspended(world) == ({"w": ["w-0", "w-1"]} if would_fail else {})
    assert [len(each) for each in world.plans[0].victim_sets] == [1 + would_fail]


def test_evictions_that_the_job_has_yet_to_count_use_up_its_retries_too():
    plain = job("w", 3, cpu=1, annotations={}, spec={"backoffLimit": 1})
    world = preempted(*with_pods(plain), cpus=3)
    world.apply(pod("second", cpu=1, priority=9)).settle()
    assert [len(plan.suspensions) for plan in world.plans] == [0, 1]


def test_so_do_those_that_have_ended_while_the_job_s_status_is_stale():
    plain = job("w", 3, cpu=1, annotations={}, spec={"backoffLimit": 1})
    world = preempted(*with_pods(plain), cpus=3)
    world.apply(ending(world, world.evicted[0], 0) | {"status": {"phase": "Failed"}}).settle()
    world.apply(pod("second", cpu=1, priority=9)).settle()
    assert [len(plan.suspensions) for plan in world.plans] == [0, 1]


@pytest.mark.parametrize(("allowed", "evicted"), [(1, []), (2, ["w-0", "w-1"])])
def test_a_strict_budget_must_allow_all_the_pods_of_a_job_that_is_suspended(allowed, evicted):
    plain = job("w", 2, cpu=1, annotations={}, labels={"app": "w"}, spec={"backoffLimit": 0})
    strict = policy("strict", preemption={"disruptionBudgets": "Strict"})
    world = preempted(strict, budget("w", allowed), *with_pods(plain))
    assert sorted(world.evicted) == evicted
    assert ("PodDisruptionBudget default/w" in world.messages["urgent"]) == (not evicted)


def test_a_job_that_would_go_whole_costs_as_much_as_all_its_pods():
    plain = job("w", 2, cpu=1, annotations={}, spec={"backoffLimit": 0})
    older = pod("older", cpu=1, status={"startTime": "2020-01-01T00:00:00Z"})
    assert preempted(*with_pods(plain), older, cpus=3).evicted == ["older"]


def test_victims_of_one_job_go_as_one_set():
    plain = job("w", 3, cpu=1, annotations={}, spec={"backoffLimit": 1})
    world = World(node("n", cpu=3), *with_pods(plain))
    world.run()
    world.apply(pod("urgent", cpu=2, priority=9)).settle()
    assert [len(each) for each in world.plans[0].victim_sets] == [3]


def test_a_job_is_resumed_once_its_pods_have_gone_until_that_is_seen():
    world = preempted(*with_pods(TRAIN)).apply(suspended_by(TRAIN, FIELD_MANAGER))
    assert resumed(world) == []
    assert resumed(world.apply(ending(world, "w-0", 30)).remove("w-1")) == []
    assert resumed(world.remove("w-0")) == ["w"]
    assert (resumed(world), resumed(world.after(2))) == ([], ["w"])
    assert resumed(world.apply(TRAIN).after(2)) == []
    world.settle()
    assert world.reports["job-w"].displacement.suspended == {}


@pytest.mark.parametrize(("grace", "wait"), [(30, 45), (365 * 86400, 600)])
def test_a_pod_that_does_not_go_keeps_no_job_suspended(grace, wait):
    world = preempted(*with_pods(TRAIN)).apply(suspended_by(TRAIN, FIELD_MANAGER))
    world.apply(ending(world, "w-0", grace)).remove("w-1")
    assert (resumed(world.after(wait - 1)), resumed(world.after(1))) == ([], ["w"])


@pytest.mark.parametrize(
    ("managers", "is_recorded", "expected"),
    [
        ([FIELD_MANAGER], False, ["w"]),
        ([], True, ["w"]),
        ([], False, []),
        (["kubectl-patch"], True, []),
    ],
)
def test_after_a_restart_only_berth_s_own_suspension_ends(managers, is_recorded, expected):
    world = World(*nodes(2, cpu=1), pod_group("g", 2), *(made := in_group("w", 2)))
    world.run()
    if is_recorded:
        world.apply(URGENT).settle()
    world = restarted(world.apply(suspended_by(made[0], *managers)).remove("w-0", "w-1"))
    world.settle()
    assert resumed(world) == expected


def test_a_suspended_namesake_is_not_resumed():
    world = preempted(*with_pods(TRAIN)).remove("w-0", "w-1")
    namesake = TRAIN | {"metadata": TRAIN["metadata"] | {"uid": "another"}}
    assert resumed(world.apply(suspended_by(namesake)).after(2)) == []


def test_a_plan_that_is_abandoned_leaves_no_record():
    world = preempted(*with_pods(TRAIN))
    displacement = world.reports["job-w"].displacement
    assert (resumed(world), list(displacement.suspended)) == ([], ["w"])
    world.report(results.PlanAbandoned(world.plans[0]))
    assert (resumed(world.after(2)), displacement.suspended) == ([], {})


def test_a_reclaimed_job_s_long_grace_period_is_cut_short_although_it_was_suspended():
    year = 365 * 86400
    borrower = job("w", 1, gpu=1, terminationGracePeriodSeconds=year)
    teams = *team("default", quota(0)), *team("blue", quota(1))
    world = World(node("n", gpu=1), *teams, *with_pods(borrower))
    world.run()
    world.apply(*of("blue", pod("owner", gpu=1))).settle()
    assert suspended(world) == {"w": ["w-0"]}
    world.report(results.Evicted(world.plans.pop()))
    world.apply(suspended_by(borrower, FIELD_MANAGER), ending(world, "w-0", year)).settle()
    world.after(600).settle()
    assert suspended(world) == {}
    assert [each.grace for each in world.plans[0].evictions] == [30]
