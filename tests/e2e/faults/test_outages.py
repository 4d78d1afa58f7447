"""What needs no person. These harm their cluster, so they have one of their own."""

import json

import pytest

from berth.sandbox.objects import policy
from tests.builders import gang, matching, node, node_load, pod
from tests.e2e.conftest import sandbox_with_berth_installed
from tests.e2e.faults.restarts import api_server_down
from tests.e2e.stage import condition, eventually
from tests.e2e.timings import QUICK_STALLS, SHORT_LEASE, STALL_SECONDS

HEALTHY = (200, "ok\n")


@pytest.fixture(scope="module")
async def control_plane():
    async with sandbox_with_berth_installed() as sandbox:
        yield sandbox


async def test_what_has_stalled_fails_the_probe_and_what_is_quiet_does_not(stage, proxy):
    await stage.create(node("n", other={"pods": 200}), *(pod(f"p{i}") for i in range(200)))
    bindings = proxy.stick("POST", "/binding")
    reads = proxy.hold("/namespaces/default/pods/")
    stalled = [proxy.hold(f"/{kind} true") for kind in ("nodes", "schedulingpolicies")]
    stage.timings = QUICK_STALLS
    operator = await stage.start()
    assert await operator.fetch("/healthz") == HEALTHY
    watches = "the watch of nodes, the watch of schedulingpolicies.scheduling.berth.dev"
    told = f"stalled: {watches}\n"
    await eventually(lambda: operator.fetch("/healthz"), (503, told))
    assert await operator.metric("berth_watch_silence_seconds", resource="nodes") > STALL_SECONDS
    for released in (*stalled, reads, bindings.released):
        released.set()
    proxy.cut_watches()
    await stage.create(node("another"), policy("any"))
    await eventually(lambda: operator.fetch("/healthz"), HEALTHY)


async def test_a_token_file_is_read_again_when_its_token_stops_working(stage, proxy, tmp_path):
    token, kubeconfig = tmp_path / "token", stage.sandbox.write_kubeconfig("file", "", proxy.url)
    token.write_text(await stage.token_bound_to("old"))
    content = json.loads(kubeconfig.read_text())
    content["users"][0]["user"] = {"tokenFile": str(token)}
    kubeconfig.write_text(json.dumps(content))
    operator = stage.adopt(stage.sandbox.start_berth("--no-leader-elect", kubeconfig=kubeconfig))
    await operator.says("scheduling as")

    await stage.revoke("old")
    proxy.cut_watches()
    await eventually(lambda: operator.metric("berth_api_requests_total", code="401"), bool)
    tries = len(proxy.arrivals("GET", "/schedulingpolicies"))
    proxy.cut_watches()
    await eventually(lambda: len(proxy.arrivals("GET", "/schedulingpolicies")) > tries + 1)
    token.write_text(await stage.token_bound_to("new"))
    await stage.create(node("n"), *gang("g", 2))
    await eventually(stage.bound, {"g-0": "n", "g-1": "n"})


async def test_the_crds_are_removed_and_applied_again(stage):
    nowhere = policy("nowhere", nodeLabelSelector=matching(pool="none"))
    await stage.create(node("n"), nowhere, pod("first"))
    leader = await stage.start_replica("scheduling as")
    await stage.waits("first", "nowhere")
    await stage.kubectl("delete", "crd", "--all")
    await eventually(stage.bound, {"first": "n"})
    await leader.says("the server has no nodeloads")

    await stage.sandbox.install_crds()
    await stage.create(nowhere, node_load("n"))
    await eventually(
        lambda: stage.get("SchedulingPolicy", "nowhere"), lambda found: condition(found, "Ready")
    )
    await stage.create(*gang("g", 1))
    await stage.waits("g-0", "nowhere")


async def test_a_standby_that_takes_over_without_crds_waits_for_them(stage):
    leader = await stage.start_replica("scheduling as")
    standby = await stage.start_replica("standing by")
    await stage.kubectl("delete", "crd", "--all")
    await standby.says("the server has no nodeloads")
    leader.process.child.terminate()
    await standby.says("waiting for the CRD")
    await stage.sandbox.install_crds()
    await stage.create(node("n"), *gang("g", 1))
    await eventually(stage.bound, {"g-0": "n"})


async def test_the_api_server_is_down_for_longer_than_the_lease_holds(stage):
    stage.timings = SHORT_LEASE
    await stage.create(node("n", cpu=2), pod("before", cpu=1))
    leader = await stage.start_replica("scheduling as")
    await eventually(stage.bound, {"before": "n"})
    async with api_server_down(stage.sandbox):
        await leader.says("writing nothing")
    await stage.create(*gang("g", 1, cpu=1), pod("giant", cpu=2))
    await eventually(stage.bound, {"before": "n", "g-0": "n"})
    await stage.waits("giant", "Insufficient cpu")
    await eventually(lambda: leader.fetch("/healthz"), HEALTHY)
