"""A gang that has been whole and has lost a member, and the age of one that keeps changing."""

from random import Random

import pytest

from berth.model.gangs.membership import GROUP_LABEL
from berth.model.quantity import timestamp_of
from berth.planner import results
from berth.planner.arbiter.entitlement import Purpose
from berth.sandbox.device_objects import (
    claiming,
    device_class,
    request,
    resource_claim,
    resource_slice,
)
from berth.sandbox.objects import pod_group
from tests.builders import TERMINATING, budget, gang, member, node, nodes, pod
from tests.devices import allocated, gpus
from tests.jobs import job, pod_of, restarted, stateful_set, with_pods
from tests.world import World, placed

JOINS = {"annotations": {}, "labels": {GROUP_LABEL: "g", "app": "w"}, "cpu": 1}
TRAIN = job("w", 3, **JOINS)
DATABASE = stateful_set("w", 3, cpu=1)
RIVAL = pod("rival", cpu=1)


def after_losing_a_node(workload, *others):
    world = World(*nodes(3, cpu=1), *with_pods(workload), *others)
    lost = world.run()["w-2"]
    world.remove("w-2").delete(node(lost)).apply(pod_of(workload, 3)).run()
    return world


def test_a_job_runs_on_while_nobody_needs_its_room():
    world = after_losing_a_node(TRAIN, pod_group("g", 3))
    world.after(10**6).run()
    assert world.evicted == []


def test_after_the_timeout_it_goes_for_a_pod_that_was_waiting():
    world = after_losing_a_node(TRAIN, pod_group("g", 3)).apply(RIVAL)
    assert world.after(299).run() == {}
    assert list(world.after(1).run()) == ["rival"]
    (plan,) = world.plans
    assert [each.keeps_budgets for each in plan.evictions] == [True, True]
    assert ([each.job.name for each in plan.suspensions], len(plan.stranded)) == (["w"], 1)


def test_a_gang_that_is_whole_again_is_nobody_s_victim():
    world = after_losing_a_node(TRAIN, pod_group("g", 3))
    world.after(300).run()
    assert list(world.apply(node("new", cpu=1)).run()) == ["w-3"]
    assert (world.apply(RIVAL).run(), world.evicted) == ({}, [])


def test_a_service_s_members_stay_even_for_a_pod_that_waits():
    world = after_losing_a_node(DATABASE).apply(RIVAL)
    world.after(10**6).run()
    assert world.evicted == []


def test_so_do_they_while_one_is_slow_to_stop_in_a_rolling_restart():
    world = World(*nodes(3, cpu=1), *with_pods(DATABASE))
    world.run()
    slow = world.pods["w-2"]
    world.apply(slow | {"metadata": slow["metadata"] | TERMINATING}).run()
    world.after(10**6).run()
    assert world.evicted == []


def test_so_do_those_that_ran_before_their_group_was_made():
    group = pod_group("g", 3)
    group["metadata"]["creationTimestamp"] = timestamp_of(100)
    old = {"creationTimestamp": timestamp_of(50)}
    world = World(node("n"), group, placed(member("g", "db", meta=old), "n")).after(100)
    world.run()
    world.after(10**6).run()
    assert world.evicted == []


def test_a_timeout_that_the_owner_wrote_releases_but_keeps_budgets():
    group = pod_group("g", 3, partialBindTimeoutSeconds=300)
    world = after_losing_a_node(TRAIN, group, budget("w", allowed=1))
    world.after(300).run()
    assert (world.evicted, world.scheduler.next_due() > world.now + 60) == ([], True)
    world.apply(budget("w", allowed=2)).run()
    assert world.evicted == ["w-0", "w-1"]


def test_a_release_that_is_refused_is_not_repeated_at_once():
    world = after_losing_a_node(TRAIN, pod_group("g", 3, partialBindTimeoutSeconds=1))
    world.after(1).settle()
    (plan,) = world.plans
    world.report(results.EvictionRefused(plan, ["w-0", "w-1"], plan.evictions[0].pod, "no"))
    world.after(59).settle()
    assert len(world.plans) == 1
    world.after(1).settle()
    assert len(world.plans) == 2


def test_a_gang_that_was_spared_has_still_been_whole():
    world = after_losing_a_node(DATABASE).apply(pod("urgent", cpu=1, priority=9))
    world.settle()
    world.report(results.PlanAbandoned(world.plans.pop())).remove("urgent").settle()
    world.after(10**6).run()
    assert world.evicted == []


def rack(name, count=3):
    return nodes(count, prefix=name, cpu=1, labels={"rack": name})


def stuck_in_its_rack(*others, workload=TRAIN):
    group = pod_group("g", 3, topology={"required": ["rack"]})
    world = World(*rack("a"), group, *with_pods(workload))
    lost = world.run()["w-2"]
    world.remove("w-2").delete(node(lost)).apply(pod_of(workload, 3), *others).run()
    return world


@pytest.mark.parametrize("restarts", [False, True])
def test_a_job_starts_afresh_where_it_fits_whole_and_that_room_is_held(restarts):
    world = stuck_in_its_rack(*rack("b"))
    assert (world.after(299).run(), world.evicted) == ({}, [])
    world.after(1).settle()
    (plan,) = world.plans
    assert sorted(each.node_name for each in plan.fresh_start) == ["b0", "b1", "b2"]
    world.remove("w-0", "w-1", "w-3")
    world = restarted(world) if restarts else world
    assert world.apply(pod("rival", cpu=1, nodeSelector={"rack": "b"})).run() == {}
    bound = world.apply(*(pod_of(TRAIN, index) for index in (4, 5, 6))).run()
    assert (sorted(bound.values()), len(world.holds)) == (["b0", "b1", "b2"], 0)


@pytest.mark.parametrize(
    ("others", "workload"),
    [
        (rack("b", 2), TRAIN),
        ([*rack("b"), budget("w", allowed=1)], TRAIN),
        (rack("b"), job("w", 3, spec={"managedBy": "example.com/other"}, **JOINS)),
    ],
    ids=["no rack has room", "a budget", "it cannot be suspended"],
)
def test_no_fresh_start_without_a_whole_plan(others, workload):
    world = stuck_in_its_rack(*others, workload=workload)
    world.after(10**6).run()
    assert (world.evicted, len(world.holds)) == ([], 0)


def test_room_that_comes_later_is_used_and_given_up_if_no_pod_comes():
    world = stuck_in_its_rack()
    world.after(300).run()
    world.apply(*rack("b")).run()
    world.remove("w-3").after(2).scheduler.take_resumes(world.now)
    world.run()
    assert len(world.view.held_pods(Purpose.VACANCY)) == 3
    world.after(60).run()
    assert len(world.holds) == 0


def test_a_fresh_start_holds_devices_also_across_a_restart():
    def with_gpu(name):
        return node(name, labels={"rack": name[0]}), resource_slice(name, gpus(1), nodeName=name)

    def claimed(index, on=""):
        made, name = pod_of(workload, index), f"gpu-of-{index}"
        claim = resource_claim(name, request())
        owner = {"kind": "Pod", "name": f"w-{index}", "uid": f"w-{index}", "controller": True}
        claim["metadata"] |= {"namespace": "default", "ownerReferences": [owner]}
        entry = {"name": made["spec"]["resourceClaims"][0]["name"], "resourceClaimName": name}
        made |= {"status": {"resourceClaimStatuses": [entry]}}
        return (placed(made, on), allocated(claim, on, "gpu-0")) if on else (made, claim)

    workload = job("w", 2, **JOINS, **claiming(templates=["one"]))
    group = pod_group("g", 2, topology={"required": ["rack"]})
    world = World(device_class(), group, workload)
    world.apply(*(each for name in ("a0", "a1", "b0", "b1") for each in with_gpu(name)))
    world.apply(*claimed(0, "a0"), *claimed(1, "a1")).run()
    world.remove("w-1").delete(node("a1")).apply(*claimed(2)).run()
    world.after(300).run()
    for each in world.remove("w-2"), restarted(world):
        each.settle()
        held = each.view.held_pods(Purpose.VACANCY)
        assert sorted((p.node_name, p.allocations[0].devices is not None) for p in held) == [
            ("b0", True),
            ("b1", True),
        ]


@pytest.mark.parametrize("seed", range(20))
def test_fresh_starts_are_never_in_vain_and_come_to_an_end(seed):
    random = Random(seed)
    sizes = {name: random.randint(1, 4) for name in "bcd"}
    world = stuck_in_its_rack(*(each for name, n in sizes.items() for each in rack(name, n)))
    for step in range(1, 4):
        world.after(400).run()
        if "w-0" in world.evicted and "w-3" in world.view.pending:
            world.remove("w-3").apply(pod(f"small-{step}", cpu=1)).run()
            bound = world.apply(*(pod_of(TRAIN, index) for index in (4, 5, 6))).run()
            assert sorted(bound) == ["w-4", "w-5", "w-6"]
    assert len(world.plans) == (max(sizes.values()) >= 3)


def started(world, name="g"):
    world.run()
    return next(
        each.run.started for each in world.cluster.gangs.by_ref.values() if each.ref.name == name
    )


def test_a_gang_s_age_is_that_of_its_start_until_all_its_members_have_left():
    world = World(node("n"), *gang("g", 2)).after(100)
    assert started(world) == 100
    assert started(world.after(500).apply(pod_group("g", 3), member("g", "late"))) == 100
    world = restarted(world.remove("g-0", "g-1"))
    assert started(world) == 100
    assert started(world.remove("late")) == 0
    assert started(world.apply(*gang("g", 2))) == 600


def test_running_pods_are_no_younger_in_a_group_that_records_no_start():
    old = placed(member("g", "old", meta={"creationTimestamp": timestamp_of(50)}), "n")
    world = World(node("n"), pod_group("g", 2), old, member("g", "new")).after(900)
    assert started(world) == 50
