"""Attempts that fail get a bounded part of the time. Looks at the stopwatch stand in for work."""

from collections import Counter

import pytest

from berth.cluster.pacing import Pause
from berth.model.node import ZONE
from berth.planner import feasibility
from berth.planner.decisions import Bind, Wait
from berth.planner.queue.entry import PodState
from berth.planner.queue.retry_budget import SHARE
from tests.builders import away_from, gang, namespace, node, nodes, pod, term
from tests.world import World

IDLE_SECONDS = 0.02


def hopeless(count, space="default"):
    """Gangs of four that want a zone each."""
    for name in (f"{space}-{index}" for index in range(count)):
        rules = {"labels": {"app": name}, "affinity": away_from(term(name, ZONE))}
        for each in gang(name, 4, cpu=1, **rules):
            yield each | {"metadata": each["metadata"] | {"namespace": space}}


def three_zones(*manifests):
    world = World(*(node(zone, cpu=99, labels={ZONE: zone}) for zone in "abc"), *manifests)
    world.settle()
    world.tick = 0.001
    return world


def busy(world, seconds):
    """Yields each decision, with the time that it took, while everybody is woken all the time."""
    end = world.elapsed + seconds
    while world.elapsed < end:
        if not world.scheduler.is_mid_decision:
            world.apply(node("a", cpu=99, labels={ZONE: "a", "at": str(world.elapsed)}))
        decision = world.scheduler.decide(world.now)
        if decision is None:
            world.after(IDLE_SECONDS)
        elif not isinstance(decision, Pause):
            yield decision, world.scheduler.seconds_spent


def test_retries_leave_most_of_the_time_to_others():
    world = three_zones(*hopeless(40))
    began, attempts = world.elapsed, list(busy(world, 30))
    assert sum(seconds for _, seconds in attempts) < 2 * SHARE * (world.elapsed - began)
    assert {type(decision) for decision, _ in attempts} == {Wait}
    assert len({decision.pod.group for decision, _ in attempts}) == 40


def test_namespaces_get_equal_time_however_many_waiters_they_have():
    world = three_zones(namespace("many"), *hopeless(60, "many"), *hopeless(3))
    attempts = Counter(wait.pod.namespace for wait, _ in busy(world, 60))
    assert attempts["many"] == pytest.approx(attempts["default"], rel=0.2)


@pytest.mark.parametrize("priority", [0, -5])
def test_a_new_pod_does_not_wait_for_hopeless_gangs(priority):
    world = three_zones(*hopeless(200))
    decisions = busy(world, 100)
    for _ in range(20):
        next(decisions)
    world.apply(pod("plain", cpu=1, priority=priority))
    before = next(at for at, (each, _) in enumerate(decisions) if isinstance(each, Bind))
    assert before < 10


def test_freed_room_goes_to_the_first_waiter_even_when_retries_are_held_back():
    own = {"nodeSelector": {"own": ""}}
    world = three_zones(node("own", labels={"own": ""}), pod("old", cpu=4, nodeName="own"))
    world.apply(*(pod(f"giant-{i}", cpu=100 + i) for i in range(500)), pod("waiter", cpu=4, **own))
    while "waiter" not in world.messages:
        world.after(1).settle()
    list(busy(world, 5))
    world.settle()
    assert world.remove("old").apply(pod("young", cpu=3, **own)).settle() == {"waiter": "own"}


def test_a_backlog_that_cannot_fit_holds_up_no_pod_that_can(monkeypatch):
    giants = [pod(f"giant-{index}", cpu=100 + index) for index in range(2000)]
    world = World(*nodes(3), *giants, pod("plain", cpu=1), tick=0.0001)
    diagnose = feasibility._diagnose
    monkeypatch.setattr(feasibility, "_diagnose", lambda *on: world.after(0.002) and diagnose(*on))
    decisions = iter(lambda: world.scheduler.decide(0), None)
    attempts = [type(each) for each in decisions if not isinstance(each, Pause)]
    assert attempts.index(Bind) < 1000
    for _ in range(100):
        world.after(1).settle()
    assert world.view.count_by_state()[PodState.UNSCHEDULABLE] == 2000
