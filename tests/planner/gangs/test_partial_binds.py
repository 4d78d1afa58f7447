"""The gap between a gang's first Binding and its last, and the members that it loses later."""

import pytest

from berth.model.quantity import timestamp_of
from berth.planner import results
from berth.sandbox.objects import pod_group
from tests.builders import gang, member, node, nodes, owned_by, pod
from tests.world import World, placed


def test_a_failed_binding_is_retried_and_nobody_takes_its_room():
    world = World(node("n", cpu=2), *gang("g", 2, cpu=1))
    world.settle()
    world.apply(pod("a-rival", cpu=1)).report(results.BindFailed("g-1"))
    assert world.settle() == {}
    assert world.after(1).settle() == {"g-1": "n"}


def test_when_every_binding_fails_the_gang_is_planned_whole_again():
    world = World(*nodes(2, cpu=1), *gang("g", 2, cpu=1))
    for name in world.settle():
        world.report(results.BindFailed(name))
    assert world.delete(node("n0")).after(1).settle() == {}
    assert len(world.apply(node("n2")).settle()) == 2


def test_cancelled_bindings_are_decided_by_the_new_minimum():
    world = World(node("n", cpu=7), *gang("g", 8, minimum=4, cpu=1))
    decision = world.scheduler.decide(0)
    world.apply(pod_group("g", 8))
    world.report(results.BindCancelled([each.pod.uid for each in decision.binds], decision.group))
    assert world.run() == {}
    assert world.messages["g-0"].startswith("7 of 8 fit")


@pytest.mark.parametrize("is_late", [False, True])
def test_a_replacement_goes_before_a_pod_that_has_waited_longer(is_late):
    world = World(*nodes(2, cpu=1), *gang("g", 2, cpu=1, meta=owned_by("job", "Job")))
    lost = world.run()["g-0"]
    world.apply(pod("a-rival", cpu=1)).run()
    world.remove("g-0")
    if is_late:
        assert world.run() == {}
    assert world.apply(member("g", "new", cpu=1)).after(10).run() == {"new": lost}


def test_the_room_of_a_member_that_is_not_replaced_is_given_up():
    world = World(*nodes(2, cpu=1), *gang("g", 2, cpu=1, meta=owned_by("job", "Job")))
    world.run()
    assert world.remove("g-0").apply(pod("rival", cpu=1)).run() == {}
    assert list(world.after(15).run()) == ["rival"]


def partly_bound(status=None, **spec):
    group = pod_group("g", 3, **spec) | {"status": status or {}}
    bound = [placed(member("g", name, cpu=1), "n") for name in "ab"]
    return World(node("n", cpu=2), group, *bound, member("g", "c", cpu=1))


def test_a_gang_that_stays_partly_bound_is_released_but_no_pending_pod_is_deleted():
    world = partly_bound(partialBindTimeoutSeconds=30)
    world.run()
    assert world.scheduler.next_due() == 30
    world.after(29).run()
    assert world.evicted == []
    world.after(1).run()
    assert world.evicted == ["a", "b"]
    assert all(eviction.keeps_budgets for eviction in world.plans[0].evictions)


def test_a_timeout_of_zero_never_releases():
    world = partly_bound(partialBindTimeoutSeconds=0)
    world.run()
    world.after(10**6).run()
    assert world.evicted == []


def test_the_timeout_goes_on_from_the_status_after_a_restart():
    world = partly_bound({"partlyBoundSince": timestamp_of(100)}).after(399)
    world.run()
    assert world.evicted == []
    world.after(1).run()
    assert world.evicted == ["a", "b"]


def test_a_gang_whose_members_are_finishing_is_not_partly_bound():
    world = World(node("n"), *gang("g", 3, cpu=1))
    world.run()
    world.finish("g-0").run()
    world.remove("g-0").run()
    world.after(10**6).run()
    assert (world.evicted, world.reports["g"].history.finishing) == ([], True)


def test_that_it_was_finishing_is_remembered_across_a_restart():
    world = partly_bound({"finishing": True})
    world.run()
    world.after(10**6).run()
    assert world.evicted == []


@pytest.mark.parametrize("end", ["Succeeded", "Failed"])
def test_the_phases(end):
    world = World(*gang("g", 2, cpu=1))

    def phase():
        world.settle()
        return world.reports["g"].history.phase

    assert phase() == "Pending"
    world.apply(node("n"))
    assert phase() == "Pending"
    world.apply(*(placed(world.pods[name], "n") for name in ("g-0", "g-1")))
    assert phase() == "Scheduled"
    world.finish("g-0", "g-1", phase="Running")
    assert phase() == "Running"
    world.finish("g-0").finish("g-1", phase=end)
    assert phase() == end
    world.remove("g-0", "g-1")
    assert phase() == end


def test_a_gang_that_is_gone_leaves_nothing_behind():
    manifests = gang("g", 2, cpu=1, meta=owned_by("job", "Job"))
    world = World(node("n"), *manifests)
    world.run()
    world.remove("g-0", "g-1").delete(manifests[0]).run()
    gangs = world.cluster.gangs
    assert (gangs.by_ref, gangs.by_member, len(world.holds)) == ({}, {}, 0)
