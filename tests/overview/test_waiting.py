from random import Random

import pytest

from berth.sandbox.objects import GPU, deployment, queue
from tests.builders import gang, node, nodes, owned_by, pod
from tests.commands import answer, stored
from tests.overview.clusters import at, busy_cluster, made, overview, running, waiting_gang


def waiting(*manifests, field="reason"):
    return [(each["name"], each[field]) for each in overview(*manifests)["waiting"]]


def starts(*manifests):
    found = waiting(*manifests, field="earliestStart")
    return {name.partition("/")[2]: start for name, start in found}


def test_a_waiter_has_its_queue_its_cause_and_what_it_asks_for():
    train, giant = overview(*busy_cluster())["waiting"]
    assert train | {"message": train["message"][:10]} == {
        "name": "vision/train",
        "kind": "PodGroup",
        "queue": "vision",
        "reason": "Unschedulable",
        "message": "1 of 2 fit",
        "inTheWay": [{"role": "Queue", "kind": "Queue", "name": "vision"}],
        "resizeOn": None,
        "pods": 2,
        "priority": 0,
        "requests": {"cpu": "8", GPU: "8"},
        "since": at(1),
        "earliestStart": at(30),
    }
    assert (giant["name"], giant["kind"], giant["queue"]) == ("default/giant", "Pod", None)
    assert "4 Insufficient cpu" in giant["message"]


def test_the_order_is_priority_and_then_age_even_among_replicas():
    asked = [("a", 1, 8, 0), ("b", 2, 9, 0), ("c", 3, 8, 0), ("urgent", 4, 8, 5), ("fits", 5, 1, 0)]
    pending = [made(age, pod(name, cpu=cpu, priority=high)) for name, age, cpu, high in asked]
    gated = made(0, pod("gated", schedulingGates=[{"name": "example.com/gate"}]))
    assert waiting(node("n"), gated, *reversed(pending)) == [
        *((f"default/{name}", "Unschedulable") for name in ("urgent", "a", "b", "c")),
        ("default/fits", "WouldBePlaced"),
        ("default/gated", "SchedulingGated"),
    ]


@pytest.mark.parametrize("seed", range(8))
def test_the_first_in_the_list_is_the_one_that_gets_the_next_free_node(seed):
    random, teams = Random(seed), ["a", "b", "c"]
    cluster = [
        queue(t, {"guaranteed": {"cpu": random.randint(0, 3)}}, reclaim="Never") for t in teams
    ]
    cluster += nodes(9, cpu=1)
    cluster += [
        running(f"r{i}", f"n{i}", random.choice(teams), cpu=1, priority=9) for i in range(8)
    ]
    for index in range(8):
        asking = pod(f"p{index}", cpu=1, priority=random.randint(0, 2), preemptionPolicy="Never")
        cluster.append(made(random.randint(1, 4), asking, random.choice([*teams, "default"])))
    (bound,) = answer("simulate", given=cluster)["bindings"]
    assert waiting(*cluster)[0] == (bound["pod"], "WouldBePlaced")


def test_a_gang_is_one_waiter_until_its_minimum_is_met_and_then_its_spares_wait_singly():
    group, first, second, spare = gang("g", 3, minimum=2, cpu=2)
    assert waiting(node("n"), group, first) == [("default/g", "NotEnoughMembers")]
    assert waiting(node("n"), first, second) == [("default/g", "PodGroupNotFound")]
    assert waiting(node("n"), group, first, second, spare) == [("default/g", "WouldBePlaced")]
    for each in (first, second):
        each["spec"]["nodeName"] = "n"
    assert waiting(node("n"), group, first, second, spare) == [("default/g-2", "Unschedulable")]


def test_only_a_workload_that_is_being_applied_has_pods_made_for_it():
    web = deployment(1, pod("web", labels={"app": "web"}))
    assert waiting(node("n"), stored(web)) == []
    assert waiting(node("n"), web) == [("default/web-0", "WouldBePlaced")]


def test_a_pod_that_seems_to_fit_keeps_what_its_scheduler_said():
    said = {"type": "PodScheduled", "status": "False", "message": "the extender refused"}
    ((_, message),) = waiting(
        node("n"), made(0, pod("p", status={"conditions": [said]})), field="message"
    )
    assert message == "It fits on n now. Its scheduler last said: the extender refused"


def test_deadlines_give_each_waiter_its_start_in_turn():
    full = [running(f"r{ends}", "n", cpu=1, ends=ends) for ends in (10, 20, 40, 80)]
    first = made(1, pod("first", cpu=1, activeDeadlineSeconds=300))
    pending = first, made(2, pod("second", cpu=1)), made(3, pod("third", cpu=2))
    assert starts(node("n"), *full, *pending, made(4, pod("never", cpu=2))) == {
        "first": at(10),
        "second": at(15),
        "third": at(40),
        "never": None,
    }


def test_one_pod_without_a_deadline_in_the_way_means_no_start():
    full = running("timed", "n", cpu=2, ends=10), running("endless", "n", cpu=2)
    assert starts(node("n"), *full, made(1, pod("big", cpu=4))) == {"big": None}


def test_a_limit_puts_the_start_off_until_the_queue_s_own_pods_end():
    limited = queue("a", {"limit": {"cpu": 2}}), running("own", "n", "a", cpu=2, ends=50)
    other = running("other", "n", cpu=2, ends=10)
    assert starts(node("n"), *limited, other, made(1, pod("p", cpu=2), "a")) == {"p": at(50)}


def test_a_reservation_keeps_a_later_pod_from_the_room_that_comes_first():
    full = running("a", "n", cpu=2, ends=20), running("b", "n", cpu=2, ends=40)
    pending = *waiting_gang("g", 2, cpu=2), made(10, pod("small", cpu=2))
    assert starts(node("n"), *full, *pending) == {"g": at(40), "small": None}


def test_the_forecast_gives_up_on_an_endless_chain_of_short_pods(monkeypatch):
    monkeypatch.setattr("berth.overview.forecast._MAX_STEPS_TIMES_NODES", 100_000)
    short = {"cpu": 4, "activeDeadlineSeconds": 60, "meta": owned_by("many", "Job")}
    chain = [made(0, pod(f"p{index:02}", **short)) for index in range(50)]
    found = starts(node("n"), running("r", "n", cpu=4, ends=1), *chain)
    assert (found["p00"], found["p02"], found["p49"]) == (at(1), at(3), None)
