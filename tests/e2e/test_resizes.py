"""A resize that the kubelet has deferred. The test plays the kubelet's part."""

import asyncio

from berth.kube.client import STRATEGIC_PATCH
from tests.builders import deferred, node, pod
from tests.commands import answer
from tests.e2e.stage import eventually, path_of


async def defer(stage, name, has, wants):
    async def patch(subresource, change):
        await stage.api.send(
            "PATCH", path_of("Pod", name, subresource), change, content_type=STRATEGIC_PATCH
        )

    await eventually(lambda: stage.status("Pod", name, "phase"), "Running")
    made = deferred(pod(name, cpu=wants), cpu=has)
    (container,) = made["spec"]["containers"]
    await patch(
        "resize", {"spec": {"containers": [{k: container[k] for k in ("name", "resources")}]}}
    )
    await patch("status", {"status": made["status"]})


async def test_a_deferred_resize_is_listed_and_preempts_once_it_may(stage):
    await stage.create(
        node("n", cpu=4),
        pod("high", cpu=1, nodeName="n", priorityClassName="high"),
        pod("peer", cpu=2, nodeName="n", priorityClassName="high"),
        pod("low", cpu=1, nodeName="n"),
    )
    await defer(stage, "high", 1, 3)
    operator = await stage.start()
    ((name, note),) = await eventually(lambda: stage.notes("ResizeWaiting"), bool)
    assert name == "high"
    assert "its node n is short of 2 cpu. preemption: removing pods" in note
    status = await asyncio.to_thread(answer, "status", f"--kubeconfig={stage.sandbox.kubeconfig}")
    (waiter,) = (each for each in status["waiting"] if each["name"].startswith("default/"))
    assert (waiter["name"], waiter["reason"], waiter["message"]) == (
        "default/high",
        "ResizeDeferred",
        note,
    )

    await defer(stage, "high", 1, 2)
    await eventually(stage.bound, {"high": "n", "peer": "n"})
    await eventually(lambda: stage.notes("Preempted"), [("low", "Preempted by pod high on node n")])
    await stage.create(pod("replacement", cpu=1))
    await stage.waits("replacement", "Insufficient cpu")
    assert (await stage.mark("high")).get("status") != "False"
    assert "overcommitted" not in operator.process.output
