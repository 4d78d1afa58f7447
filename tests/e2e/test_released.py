"""The part of each release's surface that takes a cluster to check."""

import time

import pytest
import yaml

from berth.model.quantity import timestamp_of
from berth.sandbox.device_objects import claiming, request, resource_claim
from berth.sandbox.objects import queue
from tests.builders import gang, node, pod
from tests.e2e.stage import DEVICE_KINDS, eventually
from tests.e2e.tools import of_kind
from tests.queues import of, quota
from tests.rebalancing import rebalancing
from tests.released import surface
from tests.released.surface import LAST_0_1_0, RELEASES, each_release, recorded, stored_by

DEVICES = [each.name for each in DEVICE_KINDS]


async def restore(stage, stored):
    """Returns the object as the server keeps it, once its status has been put back too."""
    kind, name = stored["kind"], stored["metadata"]["name"]
    await stage.create(stored | {"metadata": {"name": name}})
    if stored.get("status"):
        await stage.patch(kind, name, {"status": stored["status"]}, "status")
    return await stage.get(kind, name)


@each_release
async def test_the_crds_keep_stored_objects_whole(stage, release):
    for stored in stored_by(release):
        if stored["kind"] not in DEVICES:
            assert await restore(stage, stored) | {"metadata": {}} == stored | {"metadata": {}}


@each_release
async def test_a_move_that_the_release_wrote_down_is_taken_up(stage, release):
    policy = stored_by(release)[0]
    (move,) = policy["status"]["rebalance"]["inFlight"]
    move["expires"] = timestamp_of(time.time() + 600)
    await restore(stage, policy)
    await stage.create(node(move["to"], cpu=4), pod("rival", cpu=2))
    await stage.start()
    await stage.waits("rival", "Insufficient cpu")
    assert (await stage.status("SchedulingPolicy", "balance", "rebalance"))["inFlight"] == [move]


@pytest.mark.usefixtures("with_devices")
async def test_the_devices_that_a_release_gave_out_stay_taken(stage):
    for stored in stored_by(LAST_0_1_0):
        if stored["kind"] in DEVICES:
            await restore(stage, stored)
    await stage.create(node("d"), resource_claim("two", request(2)), pod("p", **claiming("two")))
    await stage.start()
    await stage.waits("p", "2 are in use")


async def exercise(stage):
    """Gives every metric a sample. The records hold what each release exported after this."""
    await stage.use_namespaces("red")
    await stage.create(node("a", cpu=2), pod("low", cpu=2, nodeName="a"))
    await stage.create(pod("urgent", cpu=2, priorityClassName="high"))
    await eventually(stage.bound, {"urgent": "a"})
    owner = {"apiVersion": "example.com/v1", "kind": "App", "name": "app", "uid": "app"}
    owned = {"ownerReferences": [owner | {"controller": True}]}
    await stage.create(node("b", cpu=1), node("c", cpu=8))
    await stage.create(pod("old", cpu=1, nodeName="b", meta=owned))
    await stage.create(rebalancing(intervalSeconds=1, overloaded={"above": {"cpu": 80}}))
    await eventually(stage.bound, lambda bound: "old" not in bound)
    await stage.create(pod("new", cpu=1, meta=owned))
    await eventually(stage.bound, lambda bound: "new" in bound)
    await stage.create(node("g", cpu=1, gpu=4), queue("red", quota(1, 2)), *gang("whole", 1, gpu=1))
    await stage.create(*of("red", pod("borrower", gpu=2)))
    await eventually(lambda: stage.list("Pod", "red"), lambda pods: "nodeName" in pods[0]["spec"])
    await stage.create(*gang("waiting", 2, gpu=1, spec={"reserveAfterSeconds": 0}))


async def test_the_routes_answer_and_no_metric_or_label_is_taken_away(stage):
    operator = await stage.start_replica("scheduling as")
    await exercise(stage)
    then = {line for release in RELEASES for line in recorded(release, "metrics.txt")}

    async def missing():
        return then - set(surface.metrics((await operator.fetch("/metrics"))[1]))

    await eventually(missing, set())
    assert [await operator.fetch(route) for route in ("/healthz", "/readyz")] == [(200, "ok\n")] * 2


@each_release
def test_the_chart_takes_the_release_s_values(tools, release):
    values = yaml.safe_load((release / "values.yaml").read_text())
    (deployment,) = of_kind(tools.chart(**values | {"replicas": 3}), "Deployment")
    assert deployment["spec"]["replicas"] == 3
