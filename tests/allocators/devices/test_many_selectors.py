"""Selectors that are each within the limit, but take long together."""

import pytest

from berth.allocators.devices.cel.program import Program
from berth.planner.feasibility import eligible_nodes, fits_on
from berth.sandbox.device_objects import claiming, device_class, request, resource_claim
from tests.builders import pod
from tests.devices import DeviceWorld, gpu_nodes
from tests.queues import of, team

SELECTORS = [f"device.driver != 'other-{at}'" for at in range(32)]
DEVICES = 80


@pytest.fixture
def runs(monkeypatch):
    found, matches = [], Program.matches
    monkeypatch.setattr(Program, "matches", lambda *a: found.append(a[1].id) or matches(*a))
    return found


def slow_world():
    """Each look at its stopwatch takes a millisecond."""
    world = DeviceWorld(device_class(), *gpu_nodes(DEVICES // 8), *team("red"), tick=0.001)
    world.apply(*of("red", resource_claim("c", request(1, *SELECTORS)))).settle()
    return world.apply(*of("red", pod("slow", priority=9, **claiming("c"))))


def test_a_plain_pod_is_placed_while_they_run(runs):
    world = slow_world().apply(pod("plain"))
    while "plain" not in world.view.placed:
        world.scheduler.decide(0)
    assert DEVICES < len(runs) < DEVICES * len(SELECTORS) / 4


def test_asking_about_a_pod_before_its_turn_does_not_run_them_all(runs):
    world = slow_world()
    slow, cluster = world.view.pending["slow"], world.cluster
    for _ in range(10):
        assert eligible_nodes(slow, cluster).any()
        assert not cluster.reserve(slow.on("n0")).allocations
    assert not fits_on(slow.on("n0"), cluster)
    assert len(runs) < DEVICES * len(SELECTORS) / 4
    world.tick = 0
    world.elapsed += 60
    assert list(world.run()) == ["slow"]
