"""ProvisioningRequests on a real API server, answered by the stand-in for cluster-autoscaler."""

from berth.kube import timestamps
from berth.kube.client import MERGE_PATCH
from berth.model.kinds import POD_TEMPLATES, PROVISIONING_REQUESTS
from tests.autoscaler import Autoscaler, NodeGroup, provisioning
from tests.builders import away_from, gang, matching, pod, schemaless_crd, spread, term
from tests.e2e.stage import condition, eventually

RULES = {
    "gpu": 8,
    "labels": {"app": "train"},
    "affinity": away_from(term("train")),
    "tolerations": [{"key": "gpu", "operator": "Exists"}],
    "topologySpreadConstraints": [spread("other", "rack")],
    "spec": {"topology": {"required": ["rack"]}},
}


async def stored(stage, kind):
    found = (await stage.api.get(kind.path("default")))["items"]
    return {each["metadata"]["name"]: each for each in found}


async def group_says(stage, name, words):
    async def probe():
        return condition(await stage.get("PodGroup", name), "Scheduled")

    found = await eventually(probe, lambda said: words in said.get("message", ""))
    assert found["reason"] == "WaitingForNodes"


async def answer_next(stage, autoscaler):
    """Returns the request that was answered, and the nodes that were bought for it."""

    async def unanswered():
        return [
            r for r in (await stored(stage, PROVISIONING_REQUESTS)).values() if "status" not in r
        ]

    (request,) = await eventually(unanswered, bool)
    name, templates = request["metadata"]["name"], await stored(stage, POD_TEMPLATES)
    pod_sets = [
        (each["count"], templates[each["podTemplateRef"]["name"]]["template"])
        for each in request["spec"]["podSets"]
    ]
    said, bought = autoscaler.answer(name, pod_sets, await stage.list("Pod"))
    status = {"status": {"conditions": [said | {"lastTransitionTime": timestamps.now()}]}}
    path = PROVISIONING_REQUESTS.path("default", name)
    await stage.api.send("PATCH", path, status, content_type=MERGE_PATCH)
    return request, bought


async def nothing_is_left(stage):
    for kind in (PROVISIONING_REQUESTS, POD_TEMPLATES):
        await eventually(lambda kind=kind: stored(stage, kind), {})


async def test_a_gang_gets_one_rack_filled_up_across_restarts(stage):
    autoscaler = Autoscaler(
        NodeGroup("other", 9, {"rack": "b"}),
        NodeGroup("a", 3, {"rack": "a", "pool": "gpu"}, size=2),
        NodeGroup("b", 4, {"rack": "b", "pool": "gpu"}, size=2),
    )
    grow = provisioning(nodeLabelSelector=matching(pool="gpu"))
    await stage.create(*autoscaler.nodes, grow, *gang("g", 4, **RULES))
    await stage.start()
    await group_says(stage, "g", "the cluster has no CRD provisioningrequests.autoscaling.x-k8s.io")
    assert (await stage.waits("g-3", "no CRD"))["reason"] == "WaitingForNodes"
    assert await stored(stage, POD_TEMPLATES) == {}

    stage.stop_operators()
    await stage.sandbox.apply(schemaless_crd(PROVISIONING_REQUESTS))
    await stage.kubectl("wait", "--for=condition=Established", "crd", str(PROVISIONING_REQUESTS))
    await stage.start()
    assert (await answer_next(stage, autoscaler))[1] == []
    await group_says(stage, "g", "The last one for rack=a failed (Provisioned=False")
    request, (first, second) = await answer_next(stage, autoscaler)
    await stage.create(first)
    for kind in (PROVISIONING_REQUESTS, POD_TEMPLATES):  # Those of the failed request go.
        await eventually(lambda kind=kind: stored(stage, kind), lambda found: len(found) == 1)

    # This is what a crash between the templates and their request leaves, once the gang has gone.
    stage.stop_operators()
    (template,) = (await stored(stage, POD_TEMPLATES)).values()
    (other,) = await stage.create(gang("other", 1)[0])
    meta, uid = template["metadata"], other["metadata"]["uid"]
    leftover = {
        "name": "leftover",
        "labels": {
            k: uid if v == meta["ownerReferences"][0]["uid"] else v
            for k, v in meta["labels"].items()
        },
        "annotations": meta["annotations"],
        "ownerReferences": [meta["ownerReferences"][0] | {"name": "other", "uid": uid}],
    }
    await stage.api.send("POST", POD_TEMPLATES.path("default"), template | {"metadata": leftover})
    await stage.create(*(pod(f"small-{index}", gpu=8) for index in range(3)))
    await stage.start()
    await stage.waits("small-2", "held for PodGroup default/g")
    await group_says(stage, "g", "for rack=b has been granted")
    (kept,) = (await stored(stage, PROVISIONING_REQUESTS)).values()
    assert kept["metadata"]["uid"] == request["metadata"]["uid"]

    await stage.create(second)
    bound = await eventually(stage.bound, lambda found: len(found) == 6)
    assert sorted(bound[f"g-{index}"] for index in range(4)) == ["b0", "b1", "b2", "b3"]
    await nothing_is_left(stage)

    await stage.create(*gang("huge", 6, gpu=8))
    assert (await answer_next(stage, autoscaler))[1] == []
    await group_says(stage, "huge", "Berth asks again at")
    await stage.kubectl("delete", "podgroup.scheduling.berth.dev", "huge", "--cascade=orphan")
    await nothing_is_left(stage)
