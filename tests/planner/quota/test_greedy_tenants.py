"""What a namespace's editor can write to dodge a charge, or to keep what she has borrowed."""

import pytest

from berth.sandbox.objects import GPU, pod_group, policy, queue
from tests.builders import budget, member, namespace, node, nodes, pods
from tests.cost import calls_in
from tests.jobs import job, with_pods
from tests.queues import figures, gang, of, quota, team, work
from tests.replicas import YEAR, Replicas, replicas
from tests.world import World

MODELS = [node(model, gpu=8, labels={"model": model}) for model in ("h100", "a100")]


def promise(name, gpus):
    return gang(name, 1, cpu="1m", spec={"minResources": {GPU: gpus}})


def unmet(world, name):
    return next(r.unmet for r in world.scheduler.queue_reports() if r.queue.name == name)


@pytest.mark.parametrize(
    "limits", [[quota(limit=0)], [quota(limit=0, model="h100"), quota(limit=0, model="a100")]]
)
def test_a_promise_cannot_pass_a_limit(limits):
    world = Replicas(*MODELS, *team("a", *limits), *team("b"), *promise("a", 16))
    assert world.add(*gang("b", 2, gpu=8)).running == {"b": 2}
    assert world.diagnoses["a-0"].reason == "QuotaExceeded"


@pytest.mark.parametrize(
    "limits", [[quota(limit=4)], [quota(limit=2, model="h100"), quota(limit=2, model="a100")]]
)
def test_promises_count_toward_a_limit_together_and_leave_it_to_their_own_pods(limits):
    world = Replicas(*MODELS, *team("a", *limits), *promise("a", 4))
    world.add(*promise("asecond", 1), *work("aplain", 1, gpu=1))
    assert world.running == {"a": 1}
    world.add(*of("a", *(member("a", f"a-{at}", gpu=1) for at in range(1, 5))))
    assert world.running == {"a": 5}


def test_a_promise_to_a_namespace_without_a_queue_keeps_out_no_guaranteed_work():
    world = Replicas(*MODELS, namespace("x"), *team("b", quota(8)), *promise("x", 16))
    assert world.add(*gang("b", 2, gpu=4)).running == {"x": 1, "b": 2}


@pytest.mark.parametrize("taken", [0, 8])
def test_no_node_is_bought_for_a_critical_pod_that_may_not_borrow(taken):
    world = Replicas(node("n", gpu=8), *team("a"), *team("b", quota(8)))
    world.add(*work("b", 1, gpu=taken, priority=2 * 10**9))
    world.add(*work("a", 1, gpu=4, priority=2 * 10**9))
    assert world.diagnoses["a-0"].reason == "QuotaExceeded"
    assert world.messages["a-0"].startswith("It is never reclaimed, so its devices must fit")


def test_critical_pods_count_toward_the_guarantee_first_and_evict_nobody_for_that():
    world = Replicas(node("n", gpu=6), *team("a", quota(1)), *replicas("ausual", 2, gpu=1))
    world.add(*work("acritical", 2, gpu=1, priority=2 * 10**9), then_wait=60)
    assert (world.running, world.evicted) == ({"ausual": 2, "acritical": 1}, [])


def test_use_follows_a_node_s_label_after_other_changes_of_the_nodes():
    limits = quota(limit=8, model="h100"), quota(limit=4, model="a100")
    world = Replicas(MODELS[0], *team("a", *limits), *work("a", 1, gpu=4))
    world.apply(node("h100", gpu=8, labels={"model": "h100", "new": "label"}))
    world.apply(node("h100", gpu=8, labels={"model": "a100"}))
    assert world.add(*work("amore", 1, gpu=4)).running == {"a": 1}


def test_a_guarantee_covers_the_min_resources_of_a_driver_that_asks_for_none_of_it():
    world = Replicas(node("n", gpu=4), *team("a", quota(4)), *team("b"), *work("b", 1, gpu=4))
    assert world.add(*promise("a", 4), then_wait=60).running == {"a": 1}


def test_a_budget_puts_off_the_reclaim_of_a_job_that_would_be_suspended_whole():
    plain = job("a", 2, gpu=1, annotations={}, labels={"app": "a"}, spec={"backoffLimit": 0})
    theirs = of("a", budget("a", 1), *with_pods(plain))
    world = Replicas(node("n", gpu=2), *team("a"), *team("b", quota(1)), *theirs)
    assert world.add(*work("b", 1, gpu=1), then_wait=590).evicted == []
    assert sorted(world.wait(15).evicted) == ["a-0", "a-1"]


def test_terminating_pods_count_toward_the_guarantee():
    teams = *team("a", quota(4)), *team("b")
    world = Replicas(*nodes(3, gpu=4), *teams, *replicas("b", 3, gpu=4))
    for at in range(3):
        world.add(*work(f"a{at}", 1, gpu=4, terminationGracePeriodSeconds=YEAR), then_wait=60)
        if f"a{at}-0" in world.view.placed:
            world.terminate(f"a{at}-0").wait(60)
    assert (len(world.evicted), figures(world, "a")["used"]) == (1, "4")


def test_nominations_count_toward_the_guarantee_whatever_their_priority():
    world = Replicas(*nodes(3, gpu=4), *team("a", quota(4)), *team("b"), *replicas("b", 3, gpu=4))
    for priority in range(3):
        world.add(*work(f"a{priority}", 1, gpu=4, priority=priority))
    assert (world.wait(300).running, len(world.evicted)) == ({"a2": 1, "b": 2}, 1)


def test_a_borrower_s_nomination_keeps_out_no_guaranteed_work():
    world = Replicas(node("n", gpu=12), *team("a"), *team("b", quota(8)))
    world.add(*replicas("aslow", gpu=1, grace=YEAR)).add(*gang("a", 12, gpu=1, priority=9))
    assert world.view.nominated_node("a-0")
    assert world.add(*work("b", 1, gpu=8)).running["b"] == 1


def test_nor_does_it_keep_out_a_queue_that_borrows_only_idle_cpus():
    both = {"guaranteed": {GPU: 8, "cpu": 1}}
    world = Replicas(node("n", cpu=64, gpu=12), *team("a"), *team("b", both))
    world.add(*replicas("aslow", gpu=1, grace=YEAR)).add(*gang("a", 12, gpu=1, cpu=1, priority=9))
    assert world.add(*work("b", 1, gpu=8, cpu=2)).running["b"] == 1


@pytest.mark.parametrize("slow", ["a0", "a1"])
def test_a_victim_that_ends_soon_goes_before_one_with_a_long_grace_period(slow):
    there = [replicas(n, gpu=1, grace=YEAR if n == slow else 30)[0] for n in ("a0", "a1")]
    world = Replicas(node("n", gpu=2), *team("a"), *team("b", quota(1)), *there)
    assert world.add(*work("b", 1, gpu=1), then_wait=31).running == {slow: 1, "b": 1}


@pytest.mark.parametrize("is_deleted_first", [False, True])
def test_a_grace_period_puts_a_reclaim_off_for_ten_minutes_at_most(is_deleted_first):
    world = Replicas(node("n", gpu=1), *team("a"), *team("b", quota(1)))
    world.add(*replicas("a", gpu=1, grace=YEAR))
    if is_deleted_first:
        world.terminate("a-0")
    world.add(*work("b", 1, gpu=1), then_wait=599)
    assert (world.running, world.notices, unmet(world, "b")) == ({}, [("a-0", 600)], 1)
    assert (world.wait(32).running, unmet(world, "b")) == ({"b": 1}, 0)


def test_a_pod_within_its_guarantee_is_neither_hurried_nor_waited_for():
    teams = *team("a", quota(1)), *team("b", quota(1)), *team("c")
    there = *replicas("a", gpu=1, grace=YEAR), *replicas("c", gpu=1)
    world = Replicas(*nodes(2, gpu=1), *teams, *there).terminate("a-0")
    assert world.add(*work("b", 1, gpu=1), then_wait=1800).evicted == ["c-0"]


def guarded(*others):
    teams = *team("a"), *team("b", quota(2)), *team("c")
    there = *of("a", budget("a", 1)), *replicas("a", 2, gpu=1, nodeName="n0")
    return Replicas(node("n0", gpu=2), *teams, *there, *others)


def test_victims_without_a_budget_go_first():
    world = guarded(node("n1", gpu=2), *replicas("c", 2, gpu=1, priority=9))
    assert world.add(*work("b", 1, gpu=2), then_wait=60).evicted == ["c-0", "c-1"]


@pytest.mark.parametrize("priority", [0, 9])
def test_a_budget_puts_a_reclaim_off_for_ten_minutes(priority):
    world = guarded().add(*work("b", 1, gpu=2, priority=priority), then_wait=599)
    assert (world.evicted, [until for _, until in world.notices]) == ([], [600])
    assert "put off by a PodDisruptionBudget of another namespace until" in world.messages["b-0"]
    assert world.wait(1).evicted == ["a-0", "a-1"]
    assert not any(each.keeps_budgets for each in world.plans[0].evictions)


def test_a_strict_budget_holds_without_end():
    world = guarded(policy("p", preemption={"disruptionBudgets": "Strict"}))
    assert (world.add(*work("b", 1, gpu=2), then_wait=1800).evicted, world.notices) == ([], [])


def test_a_reclaim_within_a_budget_goes_through_the_eviction_api():
    (eviction,) = guarded().add(*work("b", 1, gpu=1)).plans[0].evictions
    assert eviction.keeps_budgets


def test_replicas_that_waited_together_share_one_patience():
    world = Replicas(*nodes(3, gpu=1), *team("a"), *team("b", quota(3)))
    world.add(*of("a", budget("a", 0)), *replicas("a", 3, gpu=1))
    assert world.add(*replicas("b", 3, gpu=1), then_wait=640).running == {"b": 3}


def test_a_gang_is_as_old_as_its_start_however_it_grows():
    world = Replicas(node("n", gpu=2), *team("a", minRunSeconds=600), *team("b", quota(2)))
    world.add(*gang("a", 2, gpu=1))
    for size in (3, 4):
        world.wait(500).add(*of("a", member("a", f"a-{size}"), pod_group("a", size)))
    assert world.add(*work("b", 1, gpu=1), then_wait=31).running["b"] == 1


def test_pods_that_are_replaced_in_turn_do_not_stay_too_young():
    world = Replicas(node("n", gpu=2), *team("a", minRunSeconds=600), *team("b", quota(2)))
    world.add(*work("a", 2, gpu=1)).add(*work("b", 1, gpu=2))
    for at in range(2):
        world.wait(250).remove(f"a-{at}").add(*work(f"anew{at}", 1, gpu=1))
    assert world.wait(99).evicted == []
    assert world.wait(32).running == {"b": 1}


def promises(count):
    made = [each for at in range(count) for each in promise(f"a{at}", 1)]
    return World(*nodes(10, gpu=1000), *team("a", quota(limit=9999)), *made)


def edited_queues(count):
    teams = [each for at in range(count) for each in team(f"t{at}", quota(1))]
    running = [of(f"t{at}", *pods(f"p{at}", 1, nodeName="n"))[0] for at in range(count)]
    world = World(node("n", gpu=8), *teams, *running)
    world.settle()
    return world.apply(queue("t0", quota(2)))


def relabelled_node(count):
    teams = [each for at in range(count) for each in team(f"t{at}", quota(9, pool=f"p{at}"))]
    pools = [node(f"n{at}", gpu=8, labels={"pool": f"p{at}"}) for at in range(count)]
    world = World(*pools, *teams, namespace("x"))
    world.settle()
    return world.apply(node("n0", gpu=8, labels={"pool": "p1"}), *of("t1", *pods("p", 1, gpu=1)))


@pytest.mark.parametrize("make", [promises, edited_queues, relabelled_node])
def test_twice_as_many_promises_or_queues_take_twice_the_work(make):
    def calls(count):
        world = make(count)
        return calls_in(lambda: (world.settle(), world.scheduler.queue_reports()))

    assert calls(200) < 2.2 * calls(100)


def test_the_patience_goes_on_across_a_restart():
    world = guarded().add(*work("b", 1, gpu=2), then_wait=500)
    reason, _, since = world.diagnoses["b-0"].shown
    written = {"type": "PodScheduled", "status": "False", "reason": reason, "lastProbeTime": since}
    world.apply(world.pods["b-0"] | {"status": {"conditions": [written]}})
    again = Replicas().after(500).apply(*world.objects.values())
    assert (again.wait(99).evicted, again.wait(1).evicted) == ([], ["a-0", "a-1"])


def test_a_pod_that_is_resized_past_the_limit_is_charged_and_blocks_new_starts():
    world = World(node("n", cpu=16), *team("a", quota(limit=4, resource="cpu")))
    assert world.apply(*work("a", 1, cpu=1)).run() == {"a-0": "n"}
    world.apply(*work("a", 1, cpu=5, nodeName="n"), *work("anew", 1, cpu=1))
    assert (world.run(), world.evicted) == ({}, [])
    assert world.diagnoses["anew-0"].reason == "QuotaExceeded"
