"""One tenant's many pods, slow requests or odd text cost the others nothing."""

import asyncio
import logging

import pytest

from berth.kube.status import condition
from berth.model.kinds import POD_GROUPS
from berth.model.node import HOSTNAME
from berth.model.reasons import Reason
from berth.planner.algorithm import SchedulingAlgorithm
from berth.planner.decisions import Wait
from berth.planner.diagnosis.diagnosis import stated
from berth.runtime.execute import window
from berth.runtime.execute.dry_run import DryRun
from berth.runtime.health import Health
from berth.runtime.metrics import Metrics
from berth.sandbox.device_objects import claiming, device_class, request, resource_claim
from berth.sandbox.objects import pod_group
from tests.builders import gang, member, namespace, node, nodes, pod, pods
from tests.devices import gpu_nodes
from tests.e2e.stage import eventually
from tests.runtime.rig import Rig, stored
from tests.storage import LOCAL, claim, mounting, storage_class, volume
from tests.world import World

ODD = "\x1b[2J\ud800\n" + "é" * 500_000
ESCAPED = "\\x1b[2J\\ud800\\né"
RED = {"meta": {"namespace": "red"}}


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(window, "_PATIENCE_SECONDS", 0.05)


class Hanging:
    """Makes the writes that red's pods need wait, and counts them."""

    def __init__(self, rig):
        self.waiting, self.released = 0, asyncio.Event()
        self._send, rig.api.send = rig.api.send, self.send

    async def send(self, method, path, *arguments, **options):
        if method != "GET" and ("/red/" in path or "/persistentvolumes/" in path):
            self.waiting += 1
            await self.released.wait()
        return await self._send(method, path, *arguments, **options)


def in_red(*manifests):
    return [each | {"metadata": each["metadata"] | RED["meta"]} for each in manifests]


def with_claims(name, size):
    claims = (resource_claim(f"{name}-{at}", request()) for at in range(size))
    members = (member(name, f"{name}-{at}", **claiming(f"{name}-{at}")) for at in range(size))
    return in_red(pod_group(name, size), *claims, *members)


def with_volumes(of):
    claims = (claim(f"c{at}", of) for at in range(300))
    return in_red(*claims, *(pod(f"p{at}", **mounting(f"c{at}")) for at in range(300)))


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize(
    "work",
    [
        lambda: pods("p", 700, **RED),
        lambda: in_red(*(each for at in range(6) for each in gang(f"g{at}", 100))),
        lambda: [*with_claims("g", 100), *with_claims("h", 40)],
        lambda: [storage_class("fast"), *with_volumes("fast")],
        lambda: [LOCAL, *(volume(f"v{at}") for at in range(300)), *with_volumes("local")],
    ],
    ids=["pods", "gangs", "devices", "provisioned volumes", "static volumes"],
)
async def test_a_namespace_whose_writes_hang_stops_no_other(work):
    world = World(namespace("red"), device_class(), *gpu_nodes(18), *work())
    rig, reds = Rig(world), len(world.pods)
    hanging = Hanging(rig)
    for (kind, name), group in world.objects.items():
        if kind is POD_GROUPS:
            known = world.cluster.gangs.by_member[f"{name}-0"].group
            answer = stored(group, generation=known.generation)
            rig.api.answers[f"GET red/podgroups/{name}"] = answer
    async with rig.running():
        await eventually(lambda: len(world.view.assumed), reds)
        world.apply(pod("plain"), pod("giant", cpu=99))
        await eventually(
            lambda: {"POST pods/plain/binding", "PATCH pods/giant/status"} <= {*rig.api.log}
        )
        await eventually(rig.executor._binder._throttle.is_set)
        assert hanging.waiting == 64


@pytest.mark.usefixtures("impatient")
async def test_a_preemptor_does_not_wait_for_its_victims_bindings_to_be_answered():
    world = World(namespace("red"), node("n", cpu=100), *pods("p", 100, cpu=1, **RED))
    rig = Rig(world)
    bindings = [f"POST red/pods/{name}/binding" for name in world.pods]
    rig.api.answers = dict.fromkeys(bindings, asyncio.Event())
    async with rig.running():
        await eventually(lambda: (len(rig.api.log), len(world.view.assumed)), (64, 100))
        world.apply(pod("urgent", cpu=100, priority=9))
        await eventually(lambda: "Evicted" in rig.outcomes)
        deleted = [line for line in rig.api.log if line.startswith("DELETE") and "dry" not in line]
        assert (len(deleted), rig.outcomes.count("BindFailed")) == (64, 36)
        world.remove(*(line.rpartition("/")[2] for line in deleted))
        await eventually(lambda: "POST pods/urgent/binding" in rig.api.log)
        rig.api.answers[bindings[0]].set()
        await eventually(lambda: len(rig.executor._binder), 0)
    assert len({*bindings} & {*rig.api.log}) == 64


@pytest.mark.usefixtures("impatient")
async def test_a_slow_namespace_s_backlog_goes_by_priority_and_not_to_a_node_that_is_gone():
    world = World(*nodes(3), *pods("p", 300))
    rig, answered = Rig(world), asyncio.Event()
    rig.api.answers = {f"POST pods/{name}/binding": answered for name in world.pods}
    async with rig.running():
        await eventually(lambda: len(world.view.assumed), 300)
        world.apply(pod("urgent", priority=9))
        await eventually(lambda: "urgent" in world.view.assumed)
        world.apply(node("brief"), pod("late", nodeSelector={HOSTNAME: "brief"}))
        await eventually(lambda: "late" in world.view.assumed)
        world.delete(node("brief"))
        answered.set()
        await eventually(lambda: rig.outcomes, ["BindFailed"])
    assert rig.api.log.index("POST pods/urgent/binding") == 64
    assert "POST pods/late/binding" not in rig.api.log


@pytest.mark.usefixtures("impatient")
async def test_a_leader_that_stops_leaves_a_slow_namespace_s_backlog_to_the_next():
    world = World(*nodes(3), *pods("p", 300))
    rig, answered = Rig(world), asyncio.Event()
    rig.api.answers = {f"POST pods/{name}/binding": answered for name in world.pods}
    async with rig.running():
        await eventually(
            lambda: (len(world.view.assumed), rig.executor.bindings_under_way), (300, 0)
        )
        asyncio.get_running_loop().call_soon(answered.set)
        assert await rig.executor.drain()
    assert len(rig.api.log) == 64


async def test_a_fault_s_words_stay_out_of_the_pod_s_condition(monkeypatch):
    def broken(*_):
        raise KeyError("red/secret")

    monkeypatch.setattr(SchedulingAlgorithm, "try_place", broken)
    rig, told = Rig(World(node("n"), pod("p"))), []
    rig.executor.failed = lambda _, message: told.append(message)
    async with rig.running():
        await eventually(lambda: told[:1], ["internal error: KeyError; see the scheduler's log"])


async def test_the_conditions_of_a_long_line_of_pods_are_queued_later_and_all_written():
    world = World(*pods("p", 1000))
    rig, waiting = Rig(world), list(world.view.pending.values())
    rig.lease_seconds = 0
    rig.executor.wait(Wait(waiting[0], stated(Reason.UNSCHEDULABLE, "no room"), waiting))
    assert len(rig.executor._write_queues["status"]) == 0
    async with rig.running():
        await eventually(lambda: len(set(rig.api.log)), 1000)


async def test_a_pod_s_message_is_escaped_cut_and_written_once():
    world = World(pod("p"))
    rig, bodies = Rig(world), []
    rig.lease_seconds = 0

    async def send(method, path, body, **_):
        bodies.append(body)

    rig.api.send = send
    rig.executor.failed(world.view.pending["p"], ODD)
    async with rig.running():
        await eventually(lambda: len(bodies), 2)
    patch, event = bodies
    message = patch["status"]["conditions"][0]["message"]
    assert (message[: len(ESCAPED)], len(message)) == (ESCAPED, 4096)
    assert event["note"].startswith(ESCAPED)
    assert len(event["note"].encode()) <= 1024

    world.apply(pod("p", status=patch["status"] | {"nominatedNodeName": ""}))
    rig.executor.failed(world.view.pending["p"], ODD)
    assert len(rig.executor._write_queues["status"]) == 0


def test_a_custom_resource_s_message_is_escaped_and_cut():
    message = condition({}, "Ready", is_true=False, reason="", message=ODD, generation=1)["message"]
    assert (message[: len(ESCAPED)], len(message)) == (ESCAPED, 4096)


async def test_a_dry_run_logs_its_lines_later_and_escaped(caplog):
    caplog.set_level(logging.INFO)
    world = World(*pods("p", 2))
    dry_run = DryRun(world.scheduler, print, Metrics(world.view, Rig(world).api, None, Health()))
    waiting = list(world.view.pending.values())
    dry_run.wait(Wait(waiting[0], stated(Reason.UNSCHEDULABLE, "\x1b"), waiting))
    assert caplog.messages == []
    await dry_run.drain()
    assert caplog.messages == [f"dry run: {each} would wait: \\x1b" for each in waiting]
