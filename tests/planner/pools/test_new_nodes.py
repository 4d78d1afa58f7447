"""Nodes that arrive while a gang waits are held for it, for a bounded time."""

import pytest

from berth.model.quantity import timestamp_of
from berth.planner.reserving.new_nodes import NEW_SECONDS
from berth.sandbox.objects import policy, queue
from tests.builders import gang, member, near, node, pod, term
from tests.frameworks.manifests import ANNOTATED, IN_A_RACK, job_set, jobs, lws, template
from tests.frameworks.played import Played
from tests.jobs import restarted
from tests.queues import quota
from tests.world import World

START = 1000


def at(seconds):
    return {"creationTimestamp": timestamp_of(seconds)}


def new_node(name, seconds, **fields):
    made = node(name, **{"gpu": 8} | fields)
    return made | {"metadata": made["metadata"] | at(seconds)}


def waiting(*manifests, size=4, **fields):
    world = (
        World().after(START).apply(*manifests, *gang("g", size, gpu=8, meta=at(START), **fields))
    )
    assert world.settle() == {}
    return world


def small_pod_starts(world, name="small"):
    return name in world.apply(pod(name, gpu=1, meta=at(world.now))).run()


@pytest.mark.parametrize("again", [lambda world: world, restarted])
@pytest.mark.parametrize("gap", [0, 30, 200])
def test_a_gang_of_four_needs_four_nodes_while_small_pods_come(again, gap):
    world = waiting()
    for index in range(3):
        world = again(world.after(gap).apply(new_node(f"n{index}", world.now)))
        assert not small_pod_starts(world, f"small-{index}")
    assert world.reports["g"].reservation.nodes == ["n0", "n1", "n2"]
    assert "Free room is held for PodGroup default/g." in world.messages["small-2"]
    assert sorted(world.apply(new_node("n3", world.now)).run()) == ["g-0", "g-1", "g-2", "g-3"]


@pytest.mark.parametrize("made", [START - 10, START])
def test_a_node_that_was_there_before_the_gang_is_not_held(made):
    assert small_pod_starts(waiting(new_node("old", made)))


@pytest.mark.parametrize("again", [lambda world: world, restarted])
def test_each_node_is_held_for_a_bounded_time_however_many_follow(again):
    world = waiting(size=50)
    world.after(10).apply(new_node("first", world.now)).settle()
    world = again(world.after(NEW_SECONDS - 1).apply(new_node("second", world.now)))
    assert not small_pod_starts(world)
    assert world.after(1).run() == {"small": "first"}
    assert world.reports["g"].reservation.nodes == ["second"]


def test_a_policy_s_timeout_ends_the_hold_sooner():
    world = waiting(policy("p", gangs={"reservationTimeoutSeconds": 10}))
    assert not small_pod_starts(world.after(5).apply(new_node("n", world.now)))
    assert world.after(10).run() == {"small": "n"}


def test_new_nodes_are_held_in_one_domain_only():
    world = waiting(spec={"topology": {"required": ["rack"]}}).after(5)
    racks = {"a0": "a", "b0": "b", "b1": "b"}
    world.apply(*(new_node(k, world.now, labels={"rack": v}) for k, v in racks.items()))
    assert world.apply(pod("small", gpu=1, meta=at(world.now))).run() == {"small": "a0"}
    assert world.reports["g"].reservation.nodes == ["b0", "b1"]


@pytest.mark.parametrize(
    "odd", [{"nodeSelector": {"no": "such"}}, {"cpu": 1000}, {"affinity": near(term("nobody"))}]
)
def test_a_gang_that_no_such_nodes_could_start_holds_none(odd):
    world = waiting(member("g", "odd", meta=at(START), **odd), minimum=5)
    assert small_pod_starts(world.after(5).apply(new_node("n", world.now)))


@pytest.mark.parametrize(
    "workload",
    [
        job_set("w", jobs("a", 2, 2, template(IN_A_RACK))),
        lws("w", 1, 4, ANNOTATED | IN_A_RACK, startupPolicy="LeaderReady"),
    ],
)
def test_new_nodes_are_held_for_sub_groups_and_for_members_that_come_later(workload):
    played = Played(workload)
    for index in range(4):
        played.world.after(5)
        played.apply(new_node(f"a{index}", played.world.now, labels={"rack": "a"}))
        played.apply(pod(f"small-{index}", gpu=1))
    assert played.racks_of("w") == "aaaa"


def test_a_gang_past_its_limit_holds_none():
    world = waiting(queue("q", quota(limit=16), namespaceSelector={}))
    assert world.diagnoses["g-0"].reason == "QuotaExceeded"
    assert small_pod_starts(world.after(5).apply(new_node("n", world.now)))


def test_a_higher_priority_takes_a_held_node():
    world = waiting()
    world.after(5).apply(new_node("n", world.now)).settle()
    assert world.apply(pod("urgent", gpu=1, priority=1)).run() == {"urgent": "n"}
    assert world.reports["g"].reservation is None
