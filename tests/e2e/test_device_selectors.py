import os
import re
import resource
from pathlib import Path
from random import Random

import pytest

from berth.kube.client import ApiError
from berth.sandbox.device_objects import claiming, device_class, request, resource_claim
from tests.builders import pod
from tests.device_selectors import BOMB, COSTLY, GPU, random_selector, spelled_out
from tests.devices import gpu_nodes
from tests.e2e.stage import condition, eventually

ROUNDS = int(os.environ.get("BERTH_SELECTOR_ROUNDS", "6"))
SPARE_BYTES = 192 * 2**20


def cap_memory(operator):
    pid = operator.process.child.pid
    kibibytes = int(re.search(r"VmData:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
    resource.prlimit(pid, resource.RLIMIT_DATA, (1024 * kibibytes + SPARE_BYTES,) * 2)


async def accepted(stage, name, expression):
    """Makes a pod whose claim has the selector, unless the API server refuses that."""
    try:
        await stage.create(resource_claim(name, request(1, expression)))
    except ApiError as error:
        assert error.status == 422
        return False
    await stage.create(pod(name, **claiming(name)))
    return True


async def outcomes(stage):
    pods = {each["metadata"]["name"]: each for each in await stage.list("Pod")}
    marks = {name: condition(each, "PodScheduled") for name, each in pods.items()}
    return {name: mark.get("reason") or mark.get("status") for name, mark in marks.items()}


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can cap another process")
@pytest.mark.usefixtures("with_devices")
async def test_no_selector_that_the_api_server_accepts_keeps_a_plain_pod_waiting(stage):
    devices = [GPU | {"name": f"gpu-{at}"} for at in range(4)]
    await stage.create(device_class(), *gpu_nodes(3, devices))
    operator = await stage.start()
    cap_memory(operator)
    assert await accepted(stage, "bomb", BOMB)
    random = Random(0)
    rounds = [COSTLY, *([random_selector(random) for _ in range(20)] for _ in range(ROUNDS))]
    for at, expressions in enumerate(rounds):
        for index, expression in enumerate(expressions):
            await accepted(stage, f"p{at}-{index}", spelled_out(expression))
        await stage.create(pod(f"plain-{at}"))
        await eventually(stage.bound, lambda bound, at=at: f"plain-{at}" in bound)
    found = await eventually(lambda: outcomes(stage), lambda found: all(found.values()))
    generated = [found[name] for name in found if name[:2] not in ("pl", "p0", "bo")]
    assert found["bomb"] == "LimitExceeded"
    assert {"True", "Unschedulable", "LimitExceeded"} <= set(generated)
    assert len(generated) > 5 * ROUNDS
    assert operator.process.child.poll() is None
