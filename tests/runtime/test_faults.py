"""An unexpected exception costs one object its turn, and leaves the planner's state right."""

import pytest

from berth.kube.events import Events
from berth.kube.faults import Step
from berth.model.kinds import POD_GROUPS, Key
from berth.runtime.execute import binder, eviction_gate
from berth.runtime.health import Health
from berth.runtime.metrics import Metrics
from berth.runtime.status import gangs
from berth.sandbox.objects import pod_group
from tests.builders import gang, node, pod, pods
from tests.e2e.stage import eventually
from tests.runtime.rig import Rig, stored
from tests.world import World


def broken(*_, **__):
    raise ZeroDivisionError("a fault")


def break_requests(rig, *endings):
    send = rig.api.send

    async def send_or_raise(method, path, *arguments, **options):
        if path.endswith(endings):
            broken()
        return await send(method, path, *arguments, **options)

    rig.api.send = send_or_raise


def failed(rig):
    return rig.outcomes[:1] == ["BindFailed"] and not rig.executor.bindings_under_way


@pytest.mark.parametrize("endings", [["/odd/binding"], ["/odd/binding", "/odd"]])
async def test_a_fault_in_a_binding_frees_the_room_of_that_pod_alone(endings, caplog):
    world = World(node("n"), pod("odd"), pod("plain"))
    rig = Rig(world)
    rig.api.answers = {"GET pods/odd": stored(pod("odd"))}
    break_requests(rig, *endings)
    async with rig.running():
        await eventually(lambda: failed(rig))
        assert world.view.assumed == {"plain"}
        await eventually(lambda: rig.outcomes.count("BindFailed") > 1)
    assert caplog.messages.count("cannot bind default/odd") == 1


async def test_a_fault_after_a_binding_leaves_the_room_assumed(monkeypatch):
    monkeypatch.setattr(Events, "record", broken)
    world = World(node("n"), pod("p"))
    rig = Rig(world)
    async with rig.running():
        await eventually(lambda: rig.api.faults.counts[Step.BIND], 1)
    assert (world.view.assumed, rig.executor.bindings_under_way) == ({"p"}, 0)


@pytest.mark.parametrize("size", [2, 600])
async def test_a_fault_in_reading_a_group_frees_the_room_of_all_its_members(size):
    world = World(node("n", other={"pods": size}), *gang("g", size))
    rig = Rig(world)
    break_requests(rig, "/podgroups/g")
    async with rig.running():
        await eventually(lambda: failed(rig) and not world.view.assumed)
    assert {each.uid for each in rig.results} == set(world.pods)


async def test_a_fault_in_prebinding_frees_the_room(monkeypatch):
    monkeypatch.setattr(binder.Prebinder, "prebind", broken)
    monkeypatch.setattr(binder, "any", lambda _: True, raising=False)
    world = World(node("n"), pod("p"))
    rig = Rig(world)
    async with rig.running():
        await eventually(lambda: failed(rig) and not world.view.assumed)
    assert "POST pods/p/binding" not in rig.api.log


@pytest.mark.parametrize(
    ("ending", "outcome"),
    [
        ("/high/status", "PlanAbandoned"),
        ("/low-0", "EvictionRefused"),
        ("/low-1", "EvictionRefused"),
    ],
)
async def test_a_fault_in_a_preemption_leaves_nobody_marked(ending, outcome):
    world = World(node("n"), *pods("low", 2, cpu=2, nodeName="n"), pod("high", cpu=4, priority=9))
    rig = Rig(world)
    break_requests(rig, ending)
    async with rig.running():
        await eventually(lambda: rig.outcomes[:1] == [outcome] and not world.view.evicting)
        await eventually(lambda: len(rig.executor._evictor), 0)
    assert rig.api.faults.counts[Step.EVICT]


async def test_a_fault_after_an_eviction_does_not_spare_its_victim(monkeypatch):
    monkeypatch.setattr(eviction_gate, "_names", broken)
    world = World(node("n"), pod("low", cpu=4, nodeName="n"), pod("high", cpu=4, priority=9))
    rig = Rig(world)
    async with rig.running():
        await eventually(lambda: rig.outcomes, ["Evicted"])
    assert world.view.evicting == {"low"}


def with_groups(**statuses):
    groups = [
        stored(pod_group(name, 1), namespace="default", generation=1, resourceVersion="1")
        | {"status": status}
        for name, status in statuses.items()
    ]
    rig = Rig(World(*groups))
    for group in groups:
        rig.executor.group_changed(POD_GROUPS, Key.of(group["metadata"]), group)
        rig.api.answers[f"PATCH podgroups/{group['metadata']['name']}/status"] = group
    return rig


async def test_a_fault_in_one_status_does_not_keep_back_another(monkeypatch):
    compose = gangs.group_status

    def compose_or_raise(report, *rest):
        return broken() if report.group.ref.name == "odd" else compose(report, *rest)

    monkeypatch.setattr(gangs, "group_status", compose_or_raise)
    rig = with_groups(odd={}, plain={})
    async with rig.running():
        await eventually(lambda: rig.api.log, ["PATCH podgroups/plain/status"])
    assert rig.api.faults.counts[Step.WRITE] == 1


@pytest.mark.parametrize(
    "status",
    [
        None,
        {"conditions": None},
        {"conditions": [{}], "members": -(2**63), "reservation": {"nodes": ["\x1b"]}},
        {"partlyBoundSince": "9999-12-31T23:59:59-23:59"},
    ],
)
async def test_an_odd_stored_status_is_replaced(status):
    rig = with_groups(odd=status)
    async with rig.running():
        await eventually(lambda: rig.api.log, ["PATCH podgroups/odd/status"])
    assert rig.api.faults.counts.total() == 0


@pytest.mark.parametrize("reports", ["take_gang_reports", "take_policy_reports"])
async def test_reports_are_taken_again_after_a_fault(reports):
    world = World()
    setattr(world.scheduler, reports, broken)
    rig = Rig(world)
    async with rig.running():
        await eventually(lambda: rig.api.faults.counts[Step.WRITE] > 1)


def test_faults_are_counted_by_step():
    world = World()
    api = Rig(world).api
    api.requests = {}
    api.faults.record(Step.EVICT, "default/p", ValueError())
    value = Metrics(world.view, api, None, Health()).registry.get_sample_value
    assert [value("berth_faults_total", {"step": step}) for step in ("evict", "read")] == [1, 0]
