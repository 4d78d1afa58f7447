"""Random slices and claims with the real claim controller, under kube-scheduler and Berth."""

import os
from random import Random

import pytest

from benchmarks.peer import KUBE_SCHEDULER, start_kube_scheduler
from berth.sandbox.binaries import KUBERNETES_VERSION, find_binaries
from berth.sandbox.control_plane import DEVICE_GATES
from berth.sandbox.device_objects import claim_template, claiming, device_class, request
from tests.builders import pod
from tests.device_generator import CLASSES, faults_in, random_claim, random_cluster
from tests.device_selectors import GPU, LIBRARY, spelled_out
from tests.devices import gpu_node, overuse, results_of
from tests.e2e.stage import eventually

SEEDS = range(int(os.environ.get("BERTH_DIFFERENTIAL_SEEDS", "4")) // 2)
PROBES = 25
MAX_SELECTORS = 32


async def outcome(stage, name):
    """Returns the pod's node and its claims, once it has been placed or turned down."""

    async def probe():
        found = await stage.get("Pod", name)
        mark = next(iter(found["status"].get("conditions", ())), {})
        is_refused = mark.get("reason") in ("Unschedulable", "SchedulerError")
        return found if "nodeName" in found["spec"] or is_refused else None

    found = await eventually(probe, bool)
    made = (each["resourceClaimName"] for each in found["status"]["resourceClaimStatuses"])
    claims = [await stage.get("ResourceClaim", each) for each in made]
    await stage.delete("Pod", name)
    # The next probe must find the devices as they were.
    names = {each["metadata"]["name"] for each in claims}
    await eventually(
        lambda: stage.list("ResourceClaim"),
        lambda all_: not any(results_of(c) for c in all_ if c["metadata"]["name"] in names),
    )
    return found["spec"].get("nodeName"), claims


async def caught_up(stage, name):
    """A scheduler's watch of claims has shown all earlier changes once it places such a pod."""
    await stage.create(pod(name, **claiming(templates=["nothing"])))
    await eventually(stage.bound, lambda bound: name in bound)


@pytest.mark.usefixtures("with_devices")
@pytest.mark.parametrize("seed", SEEDS)
async def test_the_same_pods_are_placeable_and_each_allocation_is_valid(stage, seed):
    random, shares = Random(seed), bool(seed % 2)
    nodes, slices, taken = random_cluster(random, shares=shares)
    await stage.create(*CLASSES, *nodes, *slices, *taken, claim_template("nothing"))
    for each in taken:
        await stage.patch(
            "ResourceClaim", each["metadata"]["name"], {"status": each["status"]}, "status"
        )
    probes = []
    for at in range(PROBES):
        names = [f"t{at}-{index}" for index in range(random.choice([1, 1, 1, 2]))]
        await stage.create(
            *(random_claim(random, name, claim_template, shares=shares) for name in names)
        )
        probes.append(claiming(templates=names))

    async def placeable(prefix):
        verdicts = []
        for at, probe in enumerate(probes):
            await stage.create(pod(f"{prefix}-{at}", **probe))
            node, claims = await outcome(stage, f"{prefix}-{at}")
            verdicts.append(bool(node))
            if node:
                (labels,) = (
                    n["metadata"]["labels"] for n in nodes if n["metadata"]["name"] == node
                )
                assert overuse([*taken, *claims], slices) == [], (prefix, at)
                assert [f for c in claims for f in faults_in(c, labels, slices)] == [], (prefix, at)
                await caught_up(stage, f"{prefix}-{at}-after")
        return verdicts

    stage.sandbox.binaries |= await find_binaries([KUBE_SCHEDULER], print, KUBERNETES_VERSION)
    # With consumable capacity it crashes on some requests for several devices.
    gates = f"--feature-gates={DEVICE_GATES},DRAConsumableCapacity={shares}"
    stage.adopt(start_kube_scheduler(stage.sandbox, gates))
    theirs = await placeable("theirs")
    stage.stop_operators()
    await stage.start()
    assert await placeable("ours") == theirs
    assert len(set(theirs)) == 2


@pytest.mark.usefixtures("with_devices")
async def test_kube_scheduler_finds_the_same_selectors_true(stage):
    """tests/allocators/devices/test_selectors.py has Berth's verdicts on them."""
    await stage.create(device_class(), *gpu_node("n", [GPU]))
    expressions = [spelled_out(each) for each in LIBRARY]
    stage.sandbox.binaries |= await find_binaries([KUBE_SCHEDULER], print, KUBERNETES_VERSION)
    stage.adopt(start_kube_scheduler(stage.sandbox, f"--feature-gates={DEVICE_GATES}"))
    for at in range(0, len(expressions), MAX_SELECTORS):
        name, wanted = f"p{at}", request(1, *expressions[at : at + MAX_SELECTORS])
        await stage.create(claim_template(name, wanted), pod(name, **claiming(templates=[name])))
        assert (await outcome(stage, name))[0] == "n"
