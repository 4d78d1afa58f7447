"""What a guarantee protects, and what it may take, resource by resource."""

import pytest

from berth.model.eviction_blockers import SYSTEM_CRITICAL
from berth.planner.quota.figures import shortfall
from berth.sandbox.objects import GPU, pod_group, queue
from tests.builders import matching, member, namespace, node, nodes, taint
from tests.queues import figures, gang, of, quota, team, work
from tests.replicas import YEAR, Replicas, replicas

MODELS = [node(model, gpu=8, cpu=64, labels={"model": model}) for model in ("h100", "a100")]
BOTH = {"guaranteed": {GPU: 4, "cpu": 16}}


def report(world, name):
    return next(each for each in world.scheduler.queue_reports() if each.queue.name == name)


@pytest.mark.parametrize(
    ("agent", "stays"),
    [({"kind": "DaemonSet"}, True), ({"priority": SYSTEM_CRITICAL}, True), ({}, False)],
)
def test_a_daemon_or_a_critical_pod_is_never_reclaimed(agent, stays):
    teams = *team("a"), *team("b", {"guaranteed": {GPU: 8, "cpu": 8}})
    there = replicas("agent", cpu="500m", nodeName="n", **agent)
    world = Replicas(node("n", cpu=8, gpu=8), *teams, *there, *replicas("aother", gpu=1))
    world.add(*work("b", 1, cpu=8, gpu=8), then_wait=3600)
    assert world.running == ({"agent": 1, "aother": 1} if stays else {"b": 1})


@pytest.mark.parametrize("pinned", [{"kind": "DaemonSet"}, {"priority": SYSTEM_CRITICAL}])
def test_what_is_never_reclaimed_borrows_no_device_that_others_are_guaranteed(pinned):
    world = Replicas(node("n", gpu=8), *team("a", quota(2)), *team("b", quota(6)))
    world.add(*replicas("a", 4, gpu=1, **pinned), *replicas("agent", cpu=1, **pinned))
    assert world.running == {"a": 2, "agent": 1}
    assert world.diagnoses["a-3"].reason == "QuotaExceeded"


def test_a_member_that_is_never_reclaimed_does_not_shield_its_gang():
    shield = member("a", "ashield-0", priority=SYSTEM_CRITICAL, nodeName="n")
    greedy = *gang("a", 4, gpu=2, minimum=5, nodeName="n"), *of("a", shield)
    world = Replicas(node("n", gpu=8), *team("a"), *team("b", quota(8)), *greedy)
    assert world.add(*work("b", 1, gpu=8), then_wait=60).running == {"ashield": 1, "b": 1}


def test_a_guarantee_does_not_shrink_on_a_pool_that_has_yet_to_grow():
    teams = *team("a", quota(32)), *team("b", quota(32))
    world = Replicas(*nodes(5, gpu=8), *teams, *gang("a", 4, gpu=8)).add(*gang("b", 2, gpu=8))
    assert (world.evicted, world.diagnoses["b-0"].reason) == ([], "Unschedulable")
    assert shortfall(report(world, "b"))[0] == "Overpromised"


def test_a_cordoned_node_keeps_no_guarantee():
    world = Replicas(*nodes(2, gpu=8), *team("a", quota(16)))
    assert shortfall(report(world, "a")) is None
    world.add(node("n1", gpu=8, unschedulable=True))
    assert shortfall(report(world, "a"))[1].endswith("is 8 gpu")


@pytest.mark.parametrize(
    ("priority", "uses", "evicts"), [(9, 4, 0), (9, 5, 1), (SYSTEM_CRITICAL, 4, 1)]
)
def test_a_pod_without_a_queue_evicts_no_guaranteed_work_unless_it_is_critical(
    priority, uses, evicts
):
    world = Replicas(node("n", gpu=uses), *team("a", quota(4)), namespace("x"))
    world.add(*replicas("a", uses, gpu=1)).add(
        *work("x", 1, gpu=1, priority=priority), then_wait=60
    )
    assert len(world.evicted) == evicts


def test_a_launcher_without_gpus_is_no_handle_on_a_guaranteed_gang():
    launcher = of("a", member("a", "alauncher-0", cpu=4))
    world = Replicas(node("n", gpu=4), *team("a", quota(4)), namespace("x"))
    world.add(*gang("a", 4, gpu=1, minimum=5), *launcher)
    assert world.add(*work("x", 1, cpu=1, priority=9), then_wait=60).evicted == []


def test_the_status_says_when_pods_without_a_queue_keep_a_guarantee_unmet():
    world = Replicas(node("n", gpu=8), *team("a", quota(4)), namespace("x"), *work("x", 7, gpu=1))
    assert shortfall(report(world, "a")) is None
    reason, message = shortfall(report(world.add(*work("a", 1, gpu=2)), "a"))
    assert (reason, "use 7 gpu" in message) == ("UsedWithoutQueue", True)


@pytest.mark.parametrize(("priority", "starts"), [(9, True), (0, False)])
def test_a_resource_that_no_queue_names_goes_by_priority(priority, starts):
    teams = *team("a", quota(4)), *team("b", quota(4))
    world = Replicas(node("n", cpu=4, gpu=8), *teams, *replicas("a", 4, cpu=1))
    world.add(*work("b", 1, cpu=1, gpu=1, priority=priority), then_wait=60)
    assert (world.running["b"], len(world.evicted)) == (starts, starts)


def test_a_borrower_gains_no_named_resource_by_its_priority_and_an_unnamed_one():
    teams = *team("a", quota(limit=8)), *team("b")
    world = Replicas(node("n", cpu=4, gpu=4), *teams, *replicas("a", 4, cpu=1, gpu=1))
    assert world.add(*work("b", 1, cpu=1, gpu=1, priority=9), then_wait=60).evicted == []


@pytest.mark.parametrize(("cpus", "reclaims"), [(64, True), (20, False)])
def test_borrowing_idle_cpus_does_not_cancel_a_guarantee_of_gpus(cpus, reclaims):
    world = Replicas(node("n", cpu=cpus, gpu=8), *team("a", BOTH), *team("b", BOTH))
    world.add(*replicas("a", 2, cpu=1, gpu=4), *work("bprepare", 1, cpu=18))
    world.add(*work("b", 1, cpu=1, gpu=1), then_wait=60)
    assert (world.running["b"], len(world.evicted)) == (reclaims, reclaims)


def test_nor_does_it_expose_the_gpus_to_others():
    world = Replicas(node("n", cpu=64, gpu=4), *team("a", BOTH), *team("b", BOTH), namespace("x"))
    world.add(*replicas("a", 4, cpu=5, gpu=1))
    world.add(*work("b", 1, gpu=1), *work("x", 1, gpu=1, priority=9), then_wait=60)
    assert world.evicted == []


def test_borrowing_idle_gpus_does_not_cancel_a_guarantee_of_cpus():
    world = Replicas(node("n", cpu=32, gpu=8), *team("a", BOTH), *team("b", BOTH))
    world.add(*replicas("a", 4, cpu=8)).add(*work("b", 1, cpu=8, gpu=6), then_wait=60)
    assert world.running == {"a": 3, "b": 1}


@pytest.mark.parametrize(("size", "starts"), [(2, True), (3, False)])
def test_a_gang_draws_on_two_entries_at_once(size, starts):
    models = *MODELS, node("more", gpu=8, labels={"model": "a100"})
    owner = team("b", quota(8, model="h100"), quota(8, model="a100"))
    world = Replicas(*models, *team("a"), *owner, *replicas("a", 3, gpu=8))
    world.add(*gang("b", size, gpu=8), then_wait=60)
    assert world.running == ({"a": 1, "b": 2} if starts else {"a": 3})
    assert [figures(world, "b", at)["borrowed"] for at in (0, 1)] == ["0", "0"]


@pytest.mark.parametrize(
    ("terms", "reason"), [(quota(2), "Unschedulable"), (quota(2, 8), "QuotaExceeded")]
)
def test_a_gang_is_judged_by_the_members_that_its_roles_need(terms, reason):
    role = {"name": "large", "selector": matching(size="large"), "minMember": 2}
    small = [member("b", f"b-{at}", gpu=1) for at in range(2)]
    large = [member("b", f"b-{at}", gpu=8, labels={"size": "large"}) for at in (2, 3)]
    world = Replicas(*nodes(2, gpu=8), *team("a"), *team("b", terms), *replicas("a", 16, gpu=1))
    world.add(*of("b", pod_group("b", 2, roles=[role]), *small, *large), then_wait=60)
    assert (world.evicted, world.diagnoses["b-0"].reason) == ([], reason)


def test_a_gang_with_a_choice_reclaims_for_the_members_that_fit_its_guarantee():
    sizes = [member("b", f"b-{at}", gpu=size) for at, size in enumerate((8, 8, 1, 1))]
    world = Replicas(*nodes(2, gpu=8), *team("a"), *team("b", quota(2)), *replicas("a", 16, gpu=1))
    world.add(*of("b", pod_group("b", 2), *sizes), then_wait=60)
    assert (len(world.evicted), figures(world, "b")["used"]) == (2, "2")


def test_a_guaranteed_gang_with_a_launcher_goes_ahead_of_a_borrower():
    launcher = of("b", member("b", "b-", cpu=1))
    world = Replicas(*team("a"), *team("b", quota(4)), *replicas("a", gpu=4, priority=9))
    world.apply(*launcher, *gang("b", 4, gpu=1, minimum=5), node("n", gpu=4)).wait(60)
    assert (world.running, world.evicted) == ({"b": 5}, [])


def test_use_moves_with_a_namespace_that_is_labelled_twice_in_a_row():
    queues = [queue(n, quota(limit=4), namespaceSelector=matching(team=n)) for n in ("red", "blue")]
    world = Replicas(node("n", gpu=8), *queues, namespace("a", team="red"), *work("a", 4, gpu=1))
    world.apply(namespace("a", team="red", harmless="yes"), namespace("a", team="blue"))
    assert world.add(*work("amore", 4, gpu=1)).running == {"a": 4}
    assert [figures(world, name)["used"] for name in ("red", "blue")] == ["0", "4"]


@pytest.mark.parametrize(("grace", "starts"), [(30, True), (YEAR, False)])
def test_a_pod_past_its_grace_period_on_a_dead_node_counts_no_more(grace, starts):
    world = Replicas(node("n0", gpu=8), *team("a", quota(limit=8)), *work("aold", 1, gpu=8))
    dead = node("n0", gpu=8, taints=[taint("node.kubernetes.io/unreachable")])
    world.apply(dead, node("n1", gpu=8)).terminate("aold-0", grace).apply(*work("a", 1, gpu=8))
    assert world.settle() == {}
    assert bool(world.after(31).settle()) is starts
    assert figures(world, "a")["used"] == "8"
    world.apply(node("n0", gpu=8)).settle()
    assert figures(world, "a")["used"] == ("16" if starts else "8")


def test_its_own_team_s_small_jobs_do_not_overtake_a_guaranteed_gang_without_end():
    world = Replicas(*nodes(3, gpu=8), *team("a"), *team("b", quota(16)))
    world.add(*replicas("a", 2, gpu=8))
    small = iter(work("bsmall", 99, gpu=1, restartPolicy="Never"))
    world.add(next(small), then_wait=1).add(*gang("b", 2, gpu=8))
    for _ in range(10):
        ending = [name for name in world.view.placed if name.startswith("bsmall")]
        world.add(next(small), then_wait=30).finish(*ending).wait(30)
    assert world.running["b"] == 2
