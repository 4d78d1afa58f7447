import json
from unittest.mock import ANY

import pytest

from berth.errors import UserError
from berth.model.gangs.membership import COSCHEDULING, VOLCANO
from berth.model.kinds import POD_GROUPS_BY_API_GROUP
from berth.sandbox.objects import deployment, job, pod_group
from tests.builders import gang, member, members, node, nodes, pod, schemaless_crd
from tests.e2e.stage import condition, eventually


async def test_a_job_starts_whole_and_kubectl_shows_it(stage):
    await stage.start()
    worker = member("g", "work", cpu=4, labels={"app": "work"})
    await stage.create(*nodes(2, cpu=6), pod_group("g", 3), job(3, worker))

    async def scheduled():
        return condition(await stage.get("PodGroup", "g"), "Scheduled")

    told = await eventually(scheduled, lambda c: c.get("reason") == "Unschedulable")
    assert told["message"].startswith("2 of 3 fit; short of 4 cpu")
    for each in await stage.list("Pod"):
        await stage.waits(each["metadata"]["name"], told["message"])
    assert await stage.bound() == {}

    await stage.create(node("n2"))
    await stage.kubectl("wait", "--for=condition=Scheduled", "bpg/g")
    await eventually(lambda: stage.status("PodGroup", "g", "phase", "running"), ("Running", 3))
    heading, row = (await stage.kubectl("get", "podgroups.scheduling.berth.dev")).splitlines()
    columns = "NAME PHASE MINIMUM BOUND RUNNING REASON STANDING AHEAD EARLIEST START AGE"
    assert heading.split() == columns.split()
    assert row.split()[:-1] == ["g", "Running", "3", "3", "3", "Scheduled"]

    for name in await stage.bound():
        await stage.patch("Pod", name, {"status": {"phase": "Succeeded"}}, "status")
    await eventually(lambda: stage.status("PodGroup", "g", "phase"), "Succeeded")
    assert (await stage.get("PodGroup", "g"))["spec"] == {"minMember": 3}


async def test_of_two_interleaved_gangs_one_runs_and_the_other_next(stage):
    await stage.start()
    await stage.create(*nodes(2, gpu=8), pod_group("a", 3), pod_group("b", 3))
    for pair in zip(members("a", 3, gpu=4), members("b", 3, gpu=4), strict=True):
        await stage.create(*pair)
    await stage.waits("b-0", "1 of 3 fit")
    await eventually(stage.bound, lambda bound: sorted(bound) == ["a-0", "a-1", "a-2"])
    for name in await stage.bound():
        await stage.delete("Pod", name)
    await eventually(stage.bound, lambda bound: sorted(bound) == ["b-0", "b-1", "b-2"])


async def test_the_group_is_read_again_before_binding(stage, proxy):
    await stage.create(node("n", cpu=7), *gang("g", 4, cpu=1))
    operator = await stage.start()
    await eventually(lambda: stage.status("PodGroup", "g", "running"), 4)
    lag = proxy.hold("/v1alpha1/podgroups")
    await stage.patch("PodGroup", "g", {"spec": {"minMember": 8}})
    await stage.create(*members("g", 8, cpu=1)[4:])
    await eventually(lambda: operator.metric("scheduler_pending_pods", queue="backoff"), bool)
    assert len(await stage.bound()) == 4
    lag.set()
    await stage.waits("g-4", "7 of 8 fit")
    assert len(await stage.bound()) == 4


async def test_failed_bindings_are_repeated_until_the_gang_is_whole(stage, proxy):
    proxy.fail("POST", "/g-1/binding", 500, times=2)
    await stage.create(node("n", cpu=3), *gang("g", 3, cpu=1), pod("rival", cpu=1))
    await stage.start()
    await eventually(stage.bound, {"g-0": "n", "g-1": "n", "g-2": "n"})


async def test_a_drained_member_s_replacement_goes_before_a_waiting_pod(stage):
    await stage.start()
    worker = member("g", "work", cpu=4, labels={"app": "work"})
    await stage.create(*nodes(2), pod_group("g", 2), deployment(2, worker))
    await eventually(lambda: stage.running("work"), ["n0", "n1"])
    await stage.create(pod("rival", cpu=4))
    await stage.waits("rival", "Insufficient cpu")
    lost = min(await stage.bound())
    await stage.delete("Pod", lost)
    await eventually(stage.bound, lambda bound: len(bound) == 2 and lost not in bound)
    assert await stage.bound(labelSelector="!app") == {}


async def test_a_partly_bound_gang_is_released_even_across_a_restart(stage):
    group = pod_group("g", 2, partialBindTimeoutSeconds=0)
    bound = member("g", "bound", cpu=4, nodeName="n")
    await stage.create(node("n"), group, bound, member("g", "waits", cpu=4))
    await stage.start()
    since = await eventually(lambda: stage.status("PodGroup", "g", "partlyBoundSince"), bool)
    stage.stop_operators()
    long_ago = {"status": {"partlyBoundSince": f"{int(since[:4]) - 1}-01-01T00:00:00Z"}}
    await stage.patch("PodGroup", "g", long_ago, "status")
    await stage.patch("PodGroup", "g", {"spec": {"partialBindTimeoutSeconds": 3600}})
    await stage.start()
    await eventually(stage.bound, {})
    await stage.waits("waits", "1 of 2 members exist")
    told = await eventually(lambda: stage.notes("GangReleased"), lambda notes: len(notes) == 2)
    assert [name for name, _ in told] == ["bound", "g"]


async def test_a_reservation_is_shown_and_rebuilt_after_a_restart(stage):
    fillers = [pod(f"old-{index}", cpu=2, nodeName="n") for index in range(2)]
    await stage.create(node("n"), *fillers, pod("a-rival", cpu=2))
    await stage.create(*gang("g", 1, spec={"reserveAfterSeconds": 0}, cpu=4))
    await stage.start()
    held = {"nodeCount": 1, "nodes": ["n"], "lastGainTime": ANY}
    await eventually(lambda: stage.status("PodGroup", "g", "reservation"), held)
    stage.stop_operators()
    await stage.delete("Pod", "old-0")
    await stage.start()
    await stage.waits("a-rival", "held for PodGroup default/g")
    await stage.delete("Pod", "old-1")
    await eventually(stage.bound, {"g-0": "n"})
    await eventually(lambda: stage.status("PodGroup", "g", "reservation"), None)


JOINING = {
    COSCHEDULING: {"labels": {"scheduling.x-k8s.io/pod-group": "job"}},
    VOLCANO: {"meta": {"annotations": {"scheduling.k8s.io/group-name": "job"}}},
}


@pytest.mark.parametrize("api_group", JOINING)
async def test_a_foreign_kind_is_read_once_its_crd_is_installed(stage, api_group):
    kind, joining = POD_GROUPS_BY_API_GROUP[api_group], JOINING[api_group]
    await stage.start()
    await stage.create(node("n"), pod("a", **joining))
    await stage.waits("a", "does not exist")
    await stage.sandbox.apply(schemaless_crd(kind))
    try:
        await stage.kubectl("wait", "--for=condition=Established", f"crd/{kind}")
        group = pod_group("job", 2, scheduleTimeoutSeconds=0) | {"apiVersion": kind.api_version}
        stored = json.loads(await stage.api.send("POST", kind.path("default"), group))
        await stage.waits("a", "1 of 2 members exist")
        await stage.create(pod("b", **joining))
        await eventually(stage.bound, {"a": "n", "b": "n"})
        assert await stage.api.get(kind.path("default", "job")) == stored
    finally:
        await stage.kubectl("delete", f"crd/{kind}")
    await stage.create(pod("c", **joining))
    await stage.waits("c", "does not exist")


@pytest.mark.parametrize(
    ("group", "words"),
    [
        (pod_group("g", 0), "spec.minMember"),
        (pod_group("g" * 64, 1), "at most 63 characters"),
        (pod_group("g", 1, minResources={"memory": "1GB"}), "spec.minResources.memory"),
        (pod_group("g", 1, topology={"require": ["rack"]}), "unknown field.*require"),
    ],
)
async def test_kubectl_refuses_a_bad_group(sandbox, group, words):
    with pytest.raises(UserError, match=words):
        await sandbox.apply(group)
