"""Displaced work survives, with the real Job, StatefulSet and disruption controllers."""

import asyncio
import signal

import pytest

from berth.model import kinds
from berth.model.gangs.membership import GROUP_LABEL, REQUIRED_TOPOLOGY
from berth.sandbox.objects import pod_group, queue
from tests.builders import budget, node, nodes, pod
from tests.e2e.proxy import DROPPED
from tests.e2e.stage import eventually
from tests.e2e.test_jobs import group_says, runs
from tests.jobs import job, needs_resumable_jobs, stateful_set
from tests.queues import of, quota

NO_RETRY = {"backoffLimit": 0}
IGNORING = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}
URGENT = pod("urgent", cpu=1, priorityClassName="high")
# The Job controller's first backoff takes 10 s, and each further pod doubles it.
_SOONER_THAN_A_BACKOFF = 30


async def drain(stage, name):
    await stage.kubectl("cordon", (await stage.bound())[name])
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    await stage.api.send("POST", kinds.PODS.path("default", name, "eviction"), eviction)


async def skip_the_timeout(stage, group):
    await eventually(lambda: stage.status("PodGroup", group, "partlyBoundSince"), bool)
    stage.stop_operators()
    long_ago = {"status": {"partlyBoundSince": "2001-01-01T00:00:00Z"}}
    await stage.patch("PodGroup", group, long_ago, "status")
    await stage.start()
    await stage.catch_up()


async def comes_back(stage, count, *, failed=None):
    back = runs(stage, "w", count)
    await asyncio.wait_for(back, _SOONER_THAN_A_BACKOFF)
    await eventually(lambda: stage.status("Job", "w", "ready", "failed"), (count, failed))


@pytest.mark.parametrize("spec", [{}, {"podFailurePolicy": IGNORING}])
async def test_a_preempted_job_uses_no_retry_and_comes_back_at_once(stage, proxy, spec):
    await needs_resumable_jobs(stage)
    operator = await stage.start()
    _, made = await stage.create(node("n", cpu=8), job("w", 8, cpu=1, spec=spec))
    victims = await runs(stage, "w", 8)
    proxy.fail("PATCH", "/jobs/w", DROPPED, delivered=True)
    await stage.create(URGENT)
    await group_says(stage, "job-w", "7 of 8 fit")
    told = await eventually(lambda: stage.notes("Preempted"), lambda notes: len(notes) == 10)
    assert {name for name, _ in told} == {*victims, "w", "job-w"}
    assert await operator.metric("berth_evictions_total", reason="Preempted") == 8
    await stage.delete("Pod", "urgent")
    await comes_back(stage, 8)
    after = await stage.get("Job", "w")
    assert after["spec"] == made["spec"]
    assert "berth-scheduler" not in {each["manager"] for each in after["metadata"]["managedFields"]}


async def test_separate_preemptions_do_not_add_up_to_a_failed_job(stage):
    await needs_resumable_jobs(stage)
    await stage.start()
    plain = job("w", 4, cpu=1, annotations={}, spec={"backoffLimit": 1})
    await stage.create(node("n", cpu=4), plain)
    await runs(stage, "w", 4)
    await eventually(lambda: stage.status("Job", "w", "ready"), 4)
    for name in ("first", "second"):
        await stage.create(pod(name, cpu=1, priorityClassName="high"))
        await eventually(stage.bound, lambda bound, name=name: name in bound)
    notes = await eventually(lambda: stage.notes("Preempted"), lambda notes: "w" in dict(notes))
    assert dict(notes)["w"].startswith("Suspended until its pods have gone")
    await runs(stage, "w", 2)


async def test_a_reclaimed_job_that_is_no_gang_survives_and_reads_no_name(stage):
    await needs_resumable_jobs(stage)
    await stage.use_namespaces("blue")
    await stage.start()
    queues = queue("default", quota(0, resource="cpu")), queue("blue", quota(1, resource="cpu"))
    await stage.create(node("n", cpu=2), *queues, job("w", 2, cpu=1, annotations={}, spec=NO_RETRY))
    await runs(stage, "w", 2)
    await stage.create(*of("blue", pod("secret", cpu=1)))
    told = await eventually(lambda: stage.notes("Preempted"), lambda notes: len(notes) == 3)
    assert all("Reclaimed for another namespace's pod on node n" in note for _, note in told)
    await stage.kubectl("wait", "--for=condition=PodScheduled", "pod/secret", "--namespace=blue")
    await stage.kubectl("delete", "pod/secret", "--namespace=blue")
    await comes_back(stage, 2)


async def test_a_tenant_who_resumes_her_job_does_not_keep_its_pods(stage):
    """The Job controller is paused, as if she had been quicker than it."""
    await needs_resumable_jobs(stage)
    await stage.start()
    joins = {"annotations": {}, "labels": {GROUP_LABEL: "g"}}
    await stage.create(node("n", cpu=2), pod_group("g", 1), job("w", 1, cpu=2, **joins))
    await runs(stage, "w", 1)
    (manager,) = (p.child for p in stage.sandbox.processes._started if "controller" in p.name)
    manager.send_signal(signal.SIGSTOP)
    try:
        await stage.create(URGENT)
        await eventually(lambda: is_suspended(stage))
        await stage.patch("Job", "w", {"spec": {"suspend": False}})
        await eventually(lambda: stage.running("w"), [])
    finally:
        manager.send_signal(signal.SIGCONT)
    await eventually(stage.bound, {"urgent": "n"})


async def is_suspended(stage):
    return (await stage.get("Job", "w"))["spec"]["suspend"]


async def test_a_database_keeps_its_replicas_when_a_node_is_drained(stage):
    await stage.start()
    await stage.create(*nodes(3), stateful_set("w", 3, cpu=4), budget("w", minAvailable=2))
    await eventually(lambda: stage.status("PodDisruptionBudget", "w", "disruptionsAllowed"), 1)
    await drain(stage, "w-2")
    await stage.create(pod("rival", cpu=4))
    await skip_the_timeout(stage, "statefulset-w")
    await stage.patch("PodGroup", "statefulset-w", {"spec": {"partialBindTimeoutSeconds": 1}})
    await eventually(lambda: stage.status("PodGroup", "statefulset-w", "observedGeneration"), 2)
    await stage.catch_up()
    assert (sorted(await runs(stage, "w", 2)), await stage.leaving()) == (["w-0", "w-1"], [])
    await stage.delete("PodDisruptionBudget", "w")
    await runs(stage, "w", 0)


async def test_a_job_that_lost_a_node_runs_on_until_its_room_is_needed(stage):
    await needs_resumable_jobs(stage)
    await stage.start()
    racked = {"annotations": {REQUIRED_TOPOLOGY: "rack"}, "spec": {"backoffLimit": 1}}
    await stage.create(*nodes(3, "a", labels={"rack": "a"}), job("w", 3, cpu=4, **racked))
    lost, *others = await runs(stage, "w", 3)
    await drain(stage, lost)
    await group_says(stage, "job-w", "2 of 3 fit")
    await skip_the_timeout(stage, "job-w")
    assert (await runs(stage, "w", 2), await stage.leaving()) == (others, [])

    await stage.create(*nodes(3, "b", labels={"rack": "b"}))
    await eventually(lambda: stage.running("w"), ["b0", "b1", "b2"])
    await comes_back(stage, 3, failed=1)
    assert "to start PodGroup default/job-w afresh" in dict(await stage.notes("GangReleased"))["w"]
    await eventually(lambda: stage.status("PodGroup", "job-w", "freshStart"), None)
