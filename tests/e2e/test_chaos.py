"""Random work, while requests fail, replies get lost, watches expire and the operator is killed."""

import asyncio
import json
import os
from collections import Counter
from random import Random

import pytest

from berth.model.membership import GROUP_LABEL
from berth.sandbox.objects import deployment, pod_group
from tests.builders import nodes, pod
from tests.e2e.stage import eventually, is_leaving, path_of
from tests.rebalancing import OVERLOADED, rebalancing

SEEDS = range(int(os.environ.get("BERTH_CHAOS_SEEDS", "1")))
CPUS = 8
NODES = nodes(5, cpu=CPUS)
STEPS = 30


def cpus_of(found):
    return int(found["spec"]["containers"][0]["resources"]["requests"]["cpu"])


def used(pods):
    totals = Counter()
    for each in pods:
        totals[each["spec"].get("nodeName")] += cpus_of(each)
    return {name: cpus for name, cpus in totals.items() if name}


async def watch_for_overcommit(api, faults):
    pods, query = {}, {"watch": "true", "resourceVersion": "0", "fieldSelector": "spec.nodeName!="}
    async for lines in api.stream(path_of("Pod"), query, silence=3600):
        for event in map(json.loads, lines):
            pods[event["object"]["metadata"]["uid"]] = event["object"]
            if event["type"] == "DELETED":
                del pods[event["object"]["metadata"]["uid"]]
            faults += [name for name, cpus in used(pods.values()).items() if cpus > CPUS]


def workload(random, name):
    size, fields = random.randint(1, 4), {"cpu": random.randint(1, 4), "labels": {"app": name}}
    if random.random() < 0.4:
        fields["priorityClassName"] = "high"
    if random.random() < 0.5:
        return [deployment(size, pod(name, **fields))]
    fields["labels"][GROUP_LABEL] = name
    group = pod_group(name, size, partialBindTimeoutSeconds=5)
    return [group, deployment(size, pod(name, **fields))]


async def what_is_amiss(stage):
    """By arithmetic of its own."""
    pods = await stage.list("Pod")
    taken = used(pods)
    free = [CPUS - taken.get(each["metadata"]["name"], 0) for each in NODES]
    minimums = {g["metadata"]["name"]: g["spec"]["minMember"] for g in await stage.list("PodGroup")}
    amiss = [f"{p['metadata']['name']} is leaving" for p in pods if is_leaving(p)]
    for app in {each["metadata"]["labels"]["app"] for each in pods}:
        own = [each for each in pods if each["metadata"]["labels"]["app"] == app]
        waiting = [each for each in own if "nodeName" not in each["spec"]]
        if app in minimums and 0 < len(own) - len(waiting) < minimums[app]:
            amiss.append(f"{app} is partly bound")
        if waiting and sum(cpus // cpus_of(own[0]) for cpus in free) >= minimums.get(app, 1):
            amiss.append(f"{app} waits although it fits")
        if any("nominatedNodeName" in each["status"] for each in waiting):
            amiss.append(f"room is held for {app}")
    return amiss


@pytest.mark.parametrize("seed", SEEDS)
async def test_no_node_is_ever_overcommitted_and_all_ends_well(stage, proxy, seed):
    random, overcommitted, apps = Random(seed), [], []
    checker = asyncio.create_task(watch_for_overcommit(stage.api, overcommitted))
    defragment = {"enabled": True, "afterSeconds": 1}
    await stage.create(
        *NODES, rebalancing(intervalSeconds=1, overloaded=OVERLOADED, defragment=defragment)
    )
    await stage.start()
    for step in range(STEPS):
        proxy.misbehaves, roll = Random(random.random()), random.random()
        if roll < 0.55 or not apps:
            apps.append(f"w{step}")
            await stage.create(*workload(random, apps[-1]))
        elif roll < 0.75:
            await stage.delete("Deployment", apps.pop(random.randrange(len(apps))))
        elif roll < 0.9:
            await proxy.expire_watches()
        else:
            stage.stop_operators()
            proxy.misbehaves = None
            await stage.start()
        await asyncio.sleep(random.uniform(0, 1))
    proxy.misbehaves = None
    # A move whose replacement was deleted with its workload holds its room until it expires.
    await eventually(lambda: what_is_amiss(stage), [], patience=150)
    assert not checker.done()
    checker.cancel()
    assert overcommitted == []
