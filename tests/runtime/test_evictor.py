import asyncio

import pytest

from berth.model.gangs.membership import GROUP_LABEL
from berth.model.gangs.suspension import FIELD_MANAGER
from berth.planner.decisions import Evict, Eviction, Rebalance
from berth.planner.move import Move
from berth.runtime.execute import suspender
from berth.runtime.execute.explanations import explainer
from berth.sandbox.objects import pod_group
from tests.builders import gang, namespace, node, pod, pods
from tests.e2e.stage import eventually
from tests.jobs import job, suspended_by, with_pods
from tests.queues import of, quota, team
from tests.runtime.rig import Rig, stored
from tests.world import World, parsed


@pytest.fixture
def world():
    return World(node("n"), *pods("low", 2, cpu=2, nodeName="n"), pod("high", cpu=4, priority=9))


def removals(rig):
    return [line for line in rig.api.log if line.startswith("DELETE")]


async def test_the_nomination_is_stored_before_anybody_is_evicted(world):
    rig, written = Rig(world), asyncio.Event()
    rig.api.answers = {"PATCH pods/high/status": written}
    async with rig.running():
        await eventually(lambda: rig.api.log, ["PATCH pods/high/status"])
        await asyncio.sleep(0.05)
        assert removals(rig) == []
        written.set()
        await eventually(lambda: rig.outcomes, ["Evicted"])
    assert len([line for line in removals(rig) if "dry run" not in line]) == 2


@pytest.mark.parametrize("status", [403, 404])
async def test_nobody_is_evicted_for_a_pod_whose_nomination_cannot_be_stored(world, status):
    rig = Rig(world)
    rig.api.answers = {"PATCH pods/high/status": status, "GET pods/high": status}
    async with rig.running():
        await eventually(lambda: rig.outcomes[:1], ["PlanAbandoned"])
        assert (set(world.view.evicting), world.view.nominated_node("high")) == (set(), "")
    assert removals(rig) == []


@pytest.mark.parametrize("refusing", ["low-0", "low-1"])
async def test_if_either_victim_may_not_be_evicted_both_stay(world, refusing):
    rig, request = Rig(world), f"DELETE pods/{refusing}"
    rig.api.answers = {request: 403, f"{request} (dry run)": 403}
    async with rig.running():
        await eventually(lambda: rig.outcomes, ["EvictionRefused"])
        assert not world.view.evicting
    assert [line for line in removals(rig) if "dry run" not in line] in ([], [request])


@pytest.mark.parametrize(
    ("others", "note"),
    [
        (of("blue", pod("secret", gpu=1, priority=9)), "Preempted by another namespace's pod"),
        (
            [
                *team("red", quota(0)),
                *team("blue", quota(1)),
                *of("blue", *gang("secret", 1, gpu=1)),
            ],
            "Reclaimed for another namespace's PodGroup",
        ),
    ],
)
def test_a_victim_reads_no_name_from_another_namespace(others, note):
    low = of("red", pod("low", gpu=1, nodeName="n"))
    world = World(node("n", gpu=1), namespace("red"), namespace("blue"), *low, *others)
    world.settle()
    (plan,) = world.plans
    assert explainer(plan)(plan.evictions[0]).note == f"{note} on node n"


def test_nor_does_the_workload_of_a_pod_that_is_moved_for_it():
    moved, waiter = parsed(pod("web", nodeName="a")), parsed(*of("blue", pod("secret")))
    plan = Evict([[eviction := Eviction(moved, keeps_budgets=True)]], [waiter], None)
    decision = Rebalance("p", [Move(moved, "b", "Defragment", f"makes room for {waiter}")], plan)
    assert (
        "(makes room for another namespace's pod)" in explainer(decision)(eviction).note_for_owners
    )


TRAIN = job("w", 1, cpu=4, nodeName="n", annotations={}, labels={GROUP_LABEL: "g"})
RECORD, SUSPEND, DELETE = "PATCH podgroups/g/status", "PATCH jobs/w", "DELETE pods/w-0"


def world_with_a_job():
    return World(node("n"), pod_group("g", 1), *with_pods(TRAIN), pod("high", cpu=4, priority=9))


def preempting_a_job(world=None, **answers):
    rig = Rig(world or world_with_a_job())
    rig.api.answers = {
        "GET jobs/w": stored(TRAIN),
        SUSPEND: stored(suspended_by(TRAIN, FIELD_MANAGER)),
        **answers,
    }
    return rig


async def writes_once(rig, outcome):
    async with rig.running():
        await eventually(lambda: rig.outcomes[:1], [outcome])
    return [line for line in rig.api.log if line in (RECORD, SUSPEND, DELETE)]


@pytest.mark.parametrize(
    ("answers", "outcome", "writes"),
    [
        ({}, "Evicted", [RECORD, SUSPEND]),
        ({f"{DELETE} (dry run)": 403}, "EvictionRefused", []),
        ({RECORD: 404}, "Evicted", [RECORD, SUSPEND]),
        ({SUSPEND: 403}, "Evicted", [RECORD, SUSPEND, DELETE]),
        ({SUSPEND: 500}, "EvictionRefused", [RECORD, SUSPEND]),
        ({"GET jobs/w": stored(suspended_by(TRAIN, "kueue"))}, "Evicted", []),
        ({"GET jobs/w": stored(TRAIN, uid="a namesake")}, "Evicted", [DELETE]),
        ({"GET ": {"gitVersion": "v1.33.5-eks-1"}}, "Evicted", [RECORD, SUSPEND]),
    ],
)
async def test_what_is_written_to_displace_a_job(monkeypatch, answers, outcome, writes):
    monkeypatch.setattr(suspender, "_RETRY_SECONDS", ())
    assert await writes_once(preempting_a_job(**answers), outcome) == writes


async def test_a_job_whose_patches_fail_for_long_is_evicted(monkeypatch):
    monkeypatch.setattr(suspender, "_RETRY_SECONDS", ())
    monkeypatch.setattr(suspender, "_PATIENCE_SECONDS", -1)
    assert DELETE in await writes_once(preempting_a_job(**{SUSPEND: 500}), "Evicted")


async def test_pods_that_the_job_s_controller_leaves_are_evicted(monkeypatch):
    monkeypatch.setattr(suspender, "_STALL_SECONDS", 0)
    async with preempting_a_job(world := world_with_a_job()).running() as rig:
        await eventually(lambda: rig.outcomes, ["Evicted"])
        await asyncio.sleep(0.2)
        assert DELETE not in rig.api.log, "the controller has yet to see the suspension"
        seen = {"status": {"conditions": [{"type": "Suspended", "status": "True"}]}}
        world.apply(suspended_by(TRAIN, FIELD_MANAGER) | seen)
        await eventually(lambda: rig.outcomes, ["Evicted", "Evicted"])
    assert rig.api.log.index(SUSPEND) < rig.api.log.index(DELETE)
