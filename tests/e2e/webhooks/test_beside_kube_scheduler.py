"""Routing, the room check and the shadow, beside the real kube-scheduler."""

import json
from collections import Counter

import aiohttp
import pytest

from berth.kube.client import STRATEGIC_PATCH, ApiError
from berth.model.gangs.membership import GANG, GROUP_LABEL
from berth.sandbox.control_plane import with_webhooks
from berth.sandbox.objects import pod_group, policy, queue
from tests.builders import container, matching, node, owned_by
from tests.checkout import MANIFESTS
from tests.e2e.stage import eventually, path_of
from tests.e2e.tools import of_kind
from tests.e2e.webhooks.shared_nodes import entries, ours, theirs
from tests.queues import quota

_CONFINED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
RESTRICTED = {
    "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
    "containers": [container(securityContext=_CONFINED)],
}
SLOW_TO_END = {"finalizers": ["example.com/slow"]}


async def scheduler_of(stage, manifest):
    path = path_of("Pod", namespace=manifest["metadata"]["namespace"])
    reply = await stage.api.send("POST", path, manifest, query={"dryRun": "All"})
    return json.loads(reply)["spec"]["schedulerName"]


async def nodes_of(stage, space):
    return Counter(each["spec"].get("nodeName") for each in await stage.list("Pod", space))


async def test_the_webhooks_keep_limits_and_held_room_and_go_with_berth(stage, kube_scheduler):
    await stage.use_namespaces("red", "shop", "green")
    await stage.create(node("gpus", gpu=8, cpu=1), queue("red", quota(limit=2)))
    await stage.create(node("tiny", cpu=1), theirs("fat", "green", cpu=2, nodeName="tiny"))
    operator = await stage.start(with_webhooks())
    await operator.says("node tiny is overcommitted by 1 cpu")
    await eventually(lambda: operator.metric("berth_overcommitted_nodes"), 1)
    await stage.delete("Node", "tiny")
    await operator.says("the webhooks are registered")
    assert {each["failurePolicy"] for each in (await entries(stage)).values()} == {"Ignore"}
    limits, holds = (_a_limit, _a_limit_without_a_scheduler), (_freed_room, _reserved_room)
    for part in (_routing, *limits, *holds, _a_forged_review):
        await part(stage, operator)
    assert await operator.metric("berth_faults_total") == 0
    operator.process.child.terminate()
    assert (await operator.exit_code(), await entries(stage)) == (0, {})


async def _routing(stage, operator):
    assert await scheduler_of(stage, theirs("p", "shop", cpu=1)) == "default-scheduler"
    assert await operator.metric("berth_admission_reviews_total", webhook="routing") == 0
    await stage.kubectl("label", "ns", "shop", "berth-system", "scheduling.berth.dev/opt-in=true")
    await eventually(lambda: scheduler_of(stage, theirs("p", "shop")), "berth")
    gang, daemon = {"annotations": {GANG: "true"}}, owned_by("logs", "DaemonSet")
    for manifest, name in [
        (ours("p", "shop", schedulerName="volcano"), "volcano"),
        (theirs("p", "shop", meta=daemon), "default-scheduler"),
        (theirs("p", "kube-system", meta=gang), "default-scheduler"),
        (theirs("p", "berth-system", **RESTRICTED), "default-scheduler"),
        (theirs("p", meta=gang), "berth"),
        (theirs("p", labels={GROUP_LABEL: "g"}), "berth"),
        (theirs("p", meta={"annotations": {GANG: "false"}}), "default-scheduler"),
        (theirs("p", "red", gpu=1), "berth"),
        (theirs("p", "red", cpu=1), "default-scheduler"),
        (theirs("p", gpu=1), "default-scheduler"),
    ]:
        assert await scheduler_of(stage, manifest) == name, manifest
    await stage.kubectl("label", "ns", "shop", "berth-system", "scheduling.berth.dev/opt-in-")


async def _a_limit(stage, operator):
    """Red leaves out schedulerName and names a class. One pod even poses as a DaemonSet's."""
    await stage.create(*(ours(f"blue-{at}", gpu=1) for at in range(5)))
    await eventually(lambda: nodes_of(stage, "default"), {"gpus": 5})
    greedy = {"gpu": 1, "priorityClassName": "high"}
    await stage.create(*(theirs(f"red-{at}", "red", **greedy) for at in range(8)))
    await eventually(lambda: nodes_of(stage, "red"), {"gpus": 2, None: 6})
    owner = owned_by("d", "DaemonSet")
    owner["ownerReferences"][0]["apiVersion"] = "apps/unserved"  # so that nothing collects it
    await stage.create(theirs("poser", "red", meta=owner, **greedy))
    await eventually(
        lambda: operator.metric("berth_admission_reviews_total", result="QueueLimit"), bool
    )
    assert await nodes_of(stage, "red") == {"gpus": 2, None: 7}
    assert (await nodes_of(stage, "default"), await stage.leaving()) == ({"gpus": 5}, [])


async def _a_limit_without_a_scheduler(stage, _):
    with pytest.raises(ApiError, match="would go past the limit of Queue red"):
        await stage.create(theirs("direct", "red", gpu=1, nodeName="gpus"))
    await stage.create(queue("shop", quota(limit="300m", resource="cpu")))
    await eventually(lambda: scheduler_of(stage, theirs("p", "shop", cpu="100m")), "berth")
    await stage.create(theirs("direct", "shop", cpu="100m", nodeName="gpus"))
    if int((await stage.api.get("/version"))["minor"]) < 33:
        return  # Resizing is off by default.

    async def resize(cpu):
        change = {
            "spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]}
        }
        path = path_of("Pod", "direct", "resize", "shop")
        await stage.api.send("PATCH", path, change, content_type=STRATEGIC_PATCH)

    await resize("300m")
    with pytest.raises(ApiError, match="would go past the limit of Queue shop"):
        await resize("301m")


async def _freed_room(stage, _):
    """Half the node is free, and the other half is being freed for a pod that needs all."""
    await stage.create(node("big", cpu=4), ours("low", cpu=2, nodeName="big", meta=SLOW_TO_END))
    await stage.patch("Pod", "low", {"status": {"phase": "Running"}}, "status")
    await stage.create(ours("urgent", cpu=4, priorityClassName="high"))
    await eventually(stage.leaving, ["low"])
    # kube-scheduler respects nominations itself, unless they reach it late.
    await stage.create(ours("rival", cpu=2, schedulerName="by-hand"))
    binding = {"metadata": {"name": "rival"}, "target": {"name": "big"}}
    for path in (path_of("Pod", "rival", "binding"), "/api/v1/namespaces/default/bindings"):
        with pytest.raises(ApiError, match="the room on node big is held"):
            await stage.api.send("POST", path, binding)
    await stage.patch("Pod", "low", {"metadata": {"finalizers": None}})
    await eventually(stage.bound, lambda bound: bound.get("urgent") == "big")


async def _reserved_room(stage, _):
    """A gang needs two nodes, and a task has one. Only Berth knows that the other is not free."""
    pool = {"cpu": 4, "nodeSelector": {"pool": "r"}}
    await stage.create(*(node(name, labels={"pool": "r"}) for name in ("r0", "r1")))
    await stage.create(ours("task", nodeName="r0", restartPolicy="Never", **pool))
    members = (ours(f"g-{at}", app="g", labels={GROUP_LABEL: "g"}, **pool) for at in range(2))
    await stage.create(pod_group("g", 2, reserveAfterSeconds=1), *members)
    await eventually(lambda: stage.status("PodGroup", "g", "reservation"), bool)
    await stage.create(theirs("small", **pool | {"cpu": 1}))
    await stage.waits("small", "the room on node r1 is held")
    await stage.delete("Pod", "task")
    await eventually(lambda: stage.running("g"), ["r0", "r1"])


async def _a_forged_review(stage, operator):
    url = (await entries(stage))["bindings"]["clientConfig"]["url"]
    base, _, hook = url.rsplit("/", 2)
    binding = {"metadata": {"name": "rival"}, "target": {"name": "gpus"}}
    review = {"request": {"uid": "1", "namespace": "default", "object": binding}}

    def reviews():
        return operator.metric("berth_admission_reviews_total", webhook="bindings.room-check")

    async def counted_while_forging():
        before = await reviews()
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=False)) as session:
            for path in (hook, f"/{hook}", f"{'0' * 32}/{hook}", f"é/{hook}"):
                assert (await session.post(f"{base}/{path}", json=review)).status == 404
            assert (await session.post(url, data=b"\xff")).status == 400
        return await reviews() - before

    # kube-scheduler still retries the pod that was refused, and those reviews do count.
    await eventually(counted_while_forging, 0)


async def test_the_chart_s_shadow_counts_where_berth_would_differ(stage, tools, kube_scheduler):
    rendered = tools.chart(f"--values={MANIFESTS / 'recipes' / 'shadow.values.yaml'}")
    assert of_kind(rendered, "ValidatingWebhookConfiguration") == []
    rules = [r for e in rendered if e["metadata"]["name"] == "berth" for r in e.get("rules", ())]
    writable = [r["resources"] for r in rules if {*r["verbs"]} - {"get", "list", "watch"}]
    assert writable == [["tokenreviews"], ["subjectaccessreviews"]]
    (deployment,) = of_kind(rendered, "Deployment")
    only_small = policy(
        "small", podSelector=matching(app="b"), nodeLabelSelector=matching(size="s")
    )
    await stage.create(node("large", cpu=64), node("small", labels={"size": "s"}), only_small)
    operator = await stage.start(
        *deployment["spec"]["template"]["spec"]["containers"][0]["args"][2:]
    )
    await stage.create(theirs("a", cpu=1), theirs("b", cpu=1), theirs("c", cpu=1, nodeName="small"))
    await operator.says("default/b went to large, and Berth would have chosen small")
    await eventually(lambda: operator.metric("berth_shadowed_bindings_total", verdict="same"), 1)
    assert await operator.metric("berth_shadowed_bindings_total") == 2
