"""A long plan runs in steps, and lets other pods pass. Looks at the stopwatch stand in for work."""

import pytest

from berth.cluster.pacing import Pause
from berth.cluster.state import Cluster
from berth.planner.decisions import Bind, BindMembers, Preempt
from berth.planner.schedule_one import MAX_OUTDATED_PLANS
from berth.sandbox.objects import pod_group, policy
from tests.builders import budget, gang, matching, member, node, nodes, pod, pods
from tests.cost import calls_in
from tests.storage import claim, mounting, storage_class, volume
from tests.world import World


def gang_on_every_gpu(size):
    running = [member("low", f"low-{i}", gpu=1, nodeName=f"n{i // 2}") for i in range(2 * size)]
    world = World(*nodes(size, gpu=2), pod_group("low", 2 * size), *running)
    world.settle()
    return world.apply(*gang("high", size, gpu=2, priority=9))


def gang_with_claims(size):
    volumes = [volume(f"v{i}", f"n{i // 10}") for i in range(10 * size)]
    claims = [claim(f"c{i}") for i in range(size)]
    members = [member("g", f"g-{i}", cpu=1, **mounting(f"c{i}")) for i in range(size)]
    stored = [storage_class("local", "kubernetes.io/no-provisioner"), *volumes, *claims]
    return World(*nodes(size), *stored, pod_group("g", size), *members)


def among_policies(size, count=200):
    placed = [
        pod(f"p{i}", cpu=1, nodeName=f"n{i // 4}", labels={"app": str(i), "team": str(i % 200)})
        for i in range(4 * size)
    ]
    policies = [policy(f"t{i}", podSelector=matching(team=str(i))) for i in range(count)]
    world = World(*nodes(size), *placed, *policies, budget("0", 0))
    world.apply(pod("first", cpu=2, priority=9)).run()
    return world.apply(pod("second", cpu=2, priority=9))


def woken_nominees(size):
    world = World(*nodes(size), *(pod(f"p{i}", cpu=4, nodeName=f"n{i}") for i in range(size)))
    world.apply(*pods("urgent", size, cpu=4, priority=9)).settle()
    return world.remove(*world.evicted)


@pytest.mark.parametrize("make", [gang_on_every_gpu, gang_with_claims, woken_nominees])
def test_twice_the_size_takes_little_more_than_twice_the_work(make):
    small, large = make(100), make(200)
    assert calls_in(large.settle) < 2.3 * calls_in(small.settle)
    assert large.plans or large.view.assumed


def test_policies_add_little_to_a_preemption():
    bare, governed = among_policies(100, count=0), among_policies(100)
    assert calls_in(governed.settle) < 1.5 * calls_in(bare.settle)
    assert len(governed.plans) == len(bare.plans) == 2


@pytest.mark.parametrize("make", [gang_on_every_gpu, gang_with_claims])
def test_a_step_moves_few_pods_however_large_the_plan(make, monkeypatch):
    world, moved, set_pod = make(300), [], Cluster.set_pod
    monkeypatch.setattr(Cluster, "set_pod", lambda *args: moved.append(1) or set_pod(*args))
    world.tick, most = 0.001, 0
    while isinstance(decision := world.scheduler.decide(world.now), Pause):
        most = max(most, len(moved))
        moved.clear()
    assert isinstance(decision, Preempt | BindMembers)
    assert 0 < max(most, len(moved)) < 40


def test_pauses_change_no_decision():
    whole, paused = gang_on_every_gpu(30), gang_on_every_gpu(30)
    paused.tick = 0.005
    assert paused.run() == whole.run()
    assert len(paused.evicted) == 60


def test_a_new_pod_passes_a_long_preemption():
    world = gang_on_every_gpu(100).until_a_plan_gives_way().apply(pod("plain", cpu=1))
    world.tick = 0.001
    decisions = iter(lambda: world.scheduler.decide(world.now), None)
    assert [type(each) for each in decisions if not isinstance(each, Pause)] == [Bind, Preempt]


def test_a_new_pod_does_not_take_the_room_that_a_gang_in_mid_plan_just_fits_in():
    world = World(*nodes(100, cpu=1), *gang("g", 100, cpu=1)).until_a_plan_gives_way()
    world.tick = 0.001
    assert len(bound := world.apply(pod("late", cpu=1)).settle()) == 100
    assert "late" not in bound


def test_nobody_is_evicted_for_a_gang_that_was_deleted_in_mid_plan():
    world = gang_on_every_gpu(100).until_a_plan_gives_way()
    assert world.remove("high-7").settle() == {}
    assert world.evicted == []


def test_nobody_is_evicted_once_another_scheduler_has_taken_part_of_the_room():
    world = gang_on_every_gpu(100).until_a_plan_gives_way()
    world.remove("low-0").apply(pod("theirs", gpu=1, priority=99, nodeName="n0"))
    assert world.settle() == {}
    assert world.evicted == []


def test_nobody_is_evicted_if_the_room_has_come_free_in_mid_plan():
    busy = [pod(f"low-{i}", gpu=1, nodeName=f"n{i}") for i in range(100)]
    world = World(*nodes(100, gpu=1), *busy, *gang("high", 50, gpu=1, priority=9))
    world.until_a_plan_gives_way().remove(*(f"low-{i}" for i in range(0, 100, 2)))
    assert len(world.settle()) == 50
    assert world.evicted == []


def test_a_gang_starts_although_its_nodes_keep_changing():
    world, changes = World(*nodes(100, cpu=1), *gang("g", 100, cpu=1), tick=0.01), 0
    while not isinstance(decision := world.scheduler.decide(world.now), BindMembers):
        assert changes < 100
        if not world.scheduler.is_mid_decision:
            world.after(0.1).apply(
                node("n0", cpu=1, labels={"changes": str(changes := changes + 1)})
            )
    assert len(decision.binds) == 100
    assert changes >= MAX_OUTDATED_PLANS
