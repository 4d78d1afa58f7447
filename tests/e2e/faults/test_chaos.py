"""Random work, while requests fail, replies get lost, watches break and the operator is killed."""

import asyncio
import json
import os
from random import Random

import pytest

from berth.model.gangs.membership import GROUP_LABEL
from berth.sandbox.device_objects import (
    claim_template,
    claiming,
    device_class,
    request,
    resource_claim,
)
from berth.sandbox.objects import deployment, pod_group, queue
from tests.builders import budget, gang, node, nodes, pod, taint
from tests.devices import allocated
from tests.e2e.stage import eventually, path_of
from tests.jobs import job, needs_resumable_jobs
from tests.queues import of, quota
from tests.rebalancing import GENEROUS, OVERLOADED, rebalancing

SEEDS = range(int(os.environ.get("BERTH_CHAOS_SEEDS", "1")))
STEPS = 30


def app(name, size, **fields):
    return deployment(size, pod(name, labels={"app": name}, **fields))


def workload(random, name, cpus=None, **fields):
    size, fields["cpu"] = random.randint(1, 4), cpus or random.randint(1, 4)
    if random.random() < 0.4:
        fields["priorityClassName"] = "high"
    if random.random() < 0.5:
        return [app(name, size, **fields)]
    member = pod(name, labels={"app": name, GROUP_LABEL: name}, **fields)
    return [pod_group(name, size, partialBindTimeoutSeconds=5), deployment(size, member)]


async def crowd_with_a_guarded_app(stage, checker):
    """It fills the only node, so rebalancing wants to move more of it than its budget allows."""
    await checker.add_nodes(node("first", cpu=8))
    await stage.create(app("guarded", 8, cpu=1, priorityClassName="highest"))
    await stage.create(budget("guarded", minAvailable=7))
    await eventually(lambda: stage.running("guarded"), ["first"] * 8)
    checker.budgets["guarded"] = 7


@pytest.mark.parametrize("seed", SEEDS)
async def test_nothing_goes_wrong_and_all_ends_well(stage, proxy, checker, seed):
    random, apps = Random(seed), []
    await stage.start()
    await crowd_with_a_guarded_app(stage, checker)
    await checker.add_nodes(*nodes(5, cpu=8))
    eager = {"defragment": {"enabled": True, "afterSeconds": 1}, "limits": {"perWorkload": 4}}
    await stage.create(rebalancing(intervalSeconds=1, overloaded=OVERLOADED, **eager))
    for step in range(STEPS):
        proxy.misbehaves, roll = Random(random.random()), random.random()
        if roll < 0.5 or not apps:
            apps.append(f"w{step}")
            await stage.create(*workload(random, apps[-1]))
        elif roll < 0.68:
            await stage.delete("Deployment", apps.pop(random.randrange(len(apps))))
        elif roll < 0.8:
            await proxy.expire_watches()
        elif roll < 0.87:
            proxy.cut_watches()
        elif roll < 0.9:
            proxy.silence_watches()
        else:
            stage.stop_operators()
            proxy.misbehaves = None
            await stage.start()
        await asyncio.sleep(random.uniform(0, 1))
    proxy.misbehaves = None
    await checker.all_ends_well()


async def break_something(stage, proxy, random):
    if random.random() < 0.5:
        await proxy.expire_watches()
    else:
        stage.stop_operators()
        proxy.misbehaves = None
        await stage.start()


@pytest.mark.parametrize("seed", SEEDS)
async def test_queues_keep_their_limits_and_get_their_guarantees(stage, proxy, checker, seed):
    random, apps = Random(seed), []
    checker.guarantees, checker.limits = {"a": 6, "b": 6, "c": 0}, {"a": 10, "b": 16, "c": 12}
    await stage.use_namespaces(*checker.limits)
    for name, limit in checker.limits.items():
        amounts = quota(checker.guarantees[name], limit, resource="cpu")
        await stage.create(queue(name, amounts, reclaim=random.choice(["Guarantee", "FairShare"])))
    await checker.add_nodes(*nodes(4, cpu=4))
    await stage.start()
    for step in range(STEPS):
        proxy.misbehaves, roll = Random(random.random()), random.random()
        if roll < 0.6 or not apps:
            apps.append((space := random.choice("abc"), f"w{step}"))
            made = workload(random, f"w{step}", cpus=random.choice([1, 1, 2]))
            await stage.create(*of(space, *made))
        elif roll < 0.8:
            space, name = apps.pop(random.randrange(len(apps)))
            await stage.api.send("DELETE", path_of("Deployment", name, namespace=space))
        else:
            await break_something(stage, proxy, random)
        await asyncio.sleep(random.uniform(0, 1))
    proxy.misbehaves = None
    await checker.all_ends_well()


DEVICES = [device_class(), *(claim_template(f"x{n}", request(n)) for n in (1, 2))]


@pytest.mark.usefixtures("with_devices")
@pytest.mark.parametrize("seed", SEEDS)
async def test_no_device_is_given_twice_or_left_with_nobody(stage, proxy, checker, seed):
    random, apps = Random(seed), []
    await stage.create(*DEVICES)
    await checker.add_nodes(*nodes(4, cpu=64), devices=4)
    await stage.start()
    for step in range(STEPS):
        proxy.misbehaves, roll, count = Random(random.random()), random.random(), 1 + step % 2
        if roll < 0.55 or not apps:
            apps.append(f"w{step}")
            claims = claiming(templates=[f"x{count}"])
            await stage.create(*workload(random, apps[-1], count, **claims))
        elif roll < 0.8:
            await stage.delete("Deployment", apps.pop(random.randrange(len(apps))))
        else:
            await break_something(stage, proxy, random)
        await asyncio.sleep(random.uniform(0, 1))
    proxy.misbehaves = None
    await checker.all_ends_well()


async def end_some_pods(stage, random, app):
    """One pod fails, or one succeeds and is cleaned up, or all succeed."""
    query = {"labelSelector": f"app={app}", "fieldSelector": "status.phase=Running"}
    names = [each["metadata"]["name"] for each in await stage.list("Pod", **query)]
    phase, count = random.choice([("Failed", 1), ("Succeeded", 1), ("Succeeded", len(names))])
    for name in names[:count]:
        await stage.patch("Pod", name, {"status": {"phase": phase}}, "status")
    if names and (phase, count) == ("Succeeded", 1):
        await stage.delete("Pod", names[0])
    return phase


@pytest.mark.parametrize("seed", SEEDS)
async def test_each_run_of_jobs_that_recur_and_retry_is_all_or_nothing(stage, proxy, checker, seed):
    random, last_shared = Random(seed), None
    await stage.start()
    await checker.add_nodes(*nodes(4, cpu=4))
    await stage.create(pod_group("shared", 3))
    for step in range(STEPS):
        proxy.misbehaves, roll, name = Random(random.random()), random.random(), f"run{step}"
        fields = {"cpu": random.randint(1, 4), "spec": {"completionMode": "Indexed"}}
        if roll < 0.15 or not checker.runs:
            checker.runs[name] = random.randint(2, 4)
            await stage.create(job(name, checker.runs[name], **fields))
        elif roll < 0.4:
            if last_shared is None or await stage.status("Job", last_shared, "succeeded") == 3:
                checker.runs[last_shared := name] = 3
                joins = {"annotations": {}, "labels": {GROUP_LABEL: "shared"}}
                await stage.create(job(name, 3, **joins, **fields))
        elif roll < 0.8:
            # A Job that has had a failure is left alone, or it would back off for minutes.
            if apps := sorted(checker.runs.keys() - checker.failures.keys()):
                app = last_shared if last_shared in apps and roll < 0.6 else random.choice(apps)
                if await end_some_pods(stage, random, app) == "Failed":
                    checker.failures[app] = 1
        else:
            await break_something(stage, proxy, random)
        await asyncio.sleep(random.uniform(0, 1))
    proxy.misbehaves = None
    await checker.all_ends_well()


@pytest.mark.parametrize("seed", SEEDS)
async def test_jobs_that_displace_each_other_lose_no_retry(stage, proxy, checker, seed):
    await needs_resumable_jobs(stage)
    random = Random(seed)
    await stage.start()
    await checker.add_nodes(*nodes(3, cpu=2))
    checker.runs["low"] = 3
    await stage.create(job("low", 3, cpu=2, spec={"backoffLimit": 0}))
    for step in range(STEPS // 3):
        proxy.misbehaves, roll, name = Random(random.random()), random.random(), f"w{step}"
        if roll < 0.5:
            checker.runs[name] = random.randint(1, 3)
            fields = {"priorityClassName": random.choice(["high", "highest"]), "cpu": 2}
            await stage.create(job(name, checker.runs[name], spec={"backoffLimit": 0}, **fields))
        elif roll < 0.75 and len(checker.runs) > 1:
            await stage.kubectl("delete", "job", checker.runs.popitem()[0])
        else:
            await break_something(stage, proxy, random)
        await asyncio.sleep(random.uniform(0, 1))
    proxy.misbehaves = None
    await checker.all_ends_well()


async def kill_at(sticking, stage):
    await eventually(lambda: sticking.waiting, bool)
    stage.stop_operators()
    await asyncio.sleep(0.2)  # for the proxy to see that they will never be answered
    sticking.released.set()


async def test_a_kill_in_the_middle_of_a_gang(stage, proxy, checker):
    await checker.add_nodes(*nodes(3, cpu=2))
    sticking = proxy.stick("POST", "/binding", after=2)
    await stage.create(*gang("g", 6, cpu=1, labels={"app": "g"}))
    await stage.start()
    await eventually(stage.bound, lambda bound: len(bound) == 2)
    await kill_at(sticking, stage)
    await stage.create(pod("a-rival", cpu=1, labels={"app": "rival"}))
    await stage.start()
    await checker.all_ends_well()
    assert sorted(await stage.bound()) == [f"g-{index}" for index in range(6)]


@pytest.mark.usefixtures("with_devices")
@pytest.mark.parametrize(("method", "ending"), [("PUT", "/b/status"), ("POST", "/binding")])
async def test_a_kill_between_the_writes_of_a_gang_with_claims(
    stage, proxy, checker, method, ending
):
    group, first, second = gang("g", 2, cpu=1, labels={"app": "g"})
    first["spec"] |= claiming("a")
    second["spec"] |= claiming("b")
    await checker.add_nodes(node("n", cpu=64), devices=2)
    sticking = proxy.stick(method, ending)
    await stage.create(
        *DEVICES, *(resource_claim(c, request()) for c in "ab"), group, first, second
    )
    await stage.start()
    await eventually(lambda: stage.status("ResourceClaim", "a", "allocation"), bool)
    await kill_at(sticking, stage)
    rival = {"labels": {"app": "rival"}, "priorityClassName": "high"}
    await stage.create(pod("rival", cpu=2, **rival, **claiming(templates=["x2"])))
    await stage.start()
    await eventually(stage.bound, {"rival": "n"})
    await checker.all_ends_well()


async def test_a_kill_between_suspending_jobs_and_resuming_them(stage, proxy, checker):
    """One keeps its PodGroup, one loses it, one has none, and one is suspended by its owner too."""
    await needs_resumable_jobs(stage)
    checker.runs = dict.fromkeys(["kept", "lost", "plain", "paused"], 1)
    ways = {
        "lost": {"annotations": {}, "labels": {GROUP_LABEL: "own"}},
        "plain": {"annotations": {}},
    }
    made = [job(k, 1, cpu=1, spec={"backoffLimit": 0}, **ways.get(k, {})) for k in checker.runs]
    await checker.add_nodes(node("n", cpu=4))
    await stage.start()
    await stage.create(pod_group("own", 1), *made)
    await eventually(stage.bound, lambda bound: len(bound) == 4)
    resumes = [proxy.stick("PATCH", f"/jobs/{name}", after=1) for name in checker.runs]
    await stage.create(pod("urgent", cpu=4, labels={"app": "urgent"}, priorityClassName="high"))
    await eventually(lambda: all(each.waiting for each in resumes))
    await kill_at(resumes[0], stage)
    for each in resumes:
        each.released.set()
    assert [each["spec"]["suspend"] for each in await stage.list("Job")] == [True] * 4
    for group, name in ("job-kept", "kept"), ("own", "lost"):
        (listed,) = await stage.status("PodGroup", group, "suspendedJobs")
        assert listed["name"] == name

    await stage.delete("PodGroup", "own")
    paused = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "paused"}}
    manifest = json.dumps(paused | {"spec": {"suspend": True}})
    await stage.kubectl("apply", "--server-side", "--filename=-", stdin=manifest)
    await stage.start()
    await eventually(lambda: stage.status("PodGroup", "job-paused", "suspendedJobs"), None)
    assert (await stage.get("Job", "paused"))["spec"]["suspend"]
    await eventually(stage.bound, {"urgent": "n"})
    await stage.kubectl("delete", "job/paused", "pod/urgent")
    await stage.create(pod_group("own", 1))
    await checker.all_ends_well()


async def test_a_kill_in_the_middle_of_a_preemption(stage, proxy, checker):
    await checker.add_nodes(*nodes(2, cpu=3))
    await stage.start()
    await stage.create(app("low", 6, cpu=1))
    await eventually(lambda: stage.running("low"), lambda on: len(on) == 6)
    before = await stage.bound()
    sticking = proxy.stick("DELETE", "", after=3)  # two rehearsals, and one victim
    await stage.create(pod("urgent", cpu=3, labels={"app": "urgent"}, priorityClassName="high"))
    await kill_at(sticking, stage)
    await eventually(stage.bound, lambda bound: len(before.keys() - bound.keys()) == 1)
    await stage.start()
    await checker.all_ends_well()
    after = await stage.bound()
    assert {before[name] for name in before.keys() - after.keys()} == {after["urgent"]}


@pytest.mark.parametrize("ending", ["/eviction", "/binding"])
async def test_a_kill_in_the_middle_of_a_move(stage, proxy, checker, ending):
    await stage.start()
    await crowd_with_a_guarded_app(stage, checker)
    await checker.add_nodes(node("second", cpu=8))
    await stage.patch("Node", "first", {"spec": {"taints": [taint("retired")]}})
    sticking = proxy.stick("POST", ending, after=1)
    limits = GENEROUS | {"perWorkload": 8}
    await stage.create(rebalancing(intervalSeconds=1, repair=["Taints"], limits=limits))
    await kill_at(sticking, stage)
    await stage.start()
    await eventually(lambda: stage.running("guarded"), ["second"] * 8)
    await checker.all_ends_well()


async def test_the_checker_sees_what_a_careless_scheduler_does(stage, checker):
    await checker.add_nodes(node("n", cpu=1))
    await stage.create(*(pod(name, cpu=1, labels={"app": "a"}, nodeName="n") for name in "xy"))
    await eventually(lambda: stage.running("a"), ["n", "n"])
    checker.budgets["a"] = 2
    await stage.delete("Pod", "x")
    await eventually(
        lambda: set(checker.faults), {"n is overcommitted", "the budget of a is broken"}
    )


async def test_the_checker_sees_a_job_that_is_suspended_or_has_lost_a_retry(stage, checker):
    checker.runs["w"] = 1
    await checker.add_nodes(node("n"))
    await stage.create(job("w", 1, cpu=1, nodeName="n"))
    (name,) = await eventually(stage.bound, bool)
    await stage.delete("Pod", name)
    await eventually(checker._what_is_amiss, lambda amiss: "w has lost a retry" in amiss)
    await stage.patch("Job", "w", {"spec": {"suspend": True}})
    assert "w is suspended" in await checker._what_is_amiss()


@pytest.mark.usefixtures("with_devices")
async def test_the_checker_sees_a_device_that_is_given_twice(stage, checker):
    await checker.add_nodes(node("n"), devices=1)
    for name in "ab":
        claim = allocated(resource_claim(name, request()), "n", "gpu-0")
        await stage.create(claim)
        await stage.patch("ResourceClaim", name, {"status": claim["status"]}, "status")
    await eventually(lambda: checker.faults, lambda faults: "given out too often" in str(faults))
    assert "a is not allocated to pods on its devices' node" in await checker._what_is_amiss()
