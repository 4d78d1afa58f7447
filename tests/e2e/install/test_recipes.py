"""docs/recipes.md, on an API server with the admission plugins that the recipes ask for."""

import json
import os
import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from berth.model.node import HOSTNAME
from berth.sandbox.objects import GPU, deployment, job, pod_group
from tests.builders import members, node, node_load, nodes, pod, taint
from tests.checkout import MANIFESTS
from tests.e2e.conftest import sandbox_with_berth_installed
from tests.e2e.faults.restarts import api_server_down
from tests.e2e.stage import eventually
from tests.e2e.tools import documents, of_kind
from tests.rebalancing import rebalancing

RECIPES = MANIFESTS / "recipes"
UNSUSPECTING = {"schedulerName": "default-scheduler"}


@pytest.fixture(scope="module")
async def control_plane():
    async with sandbox_with_berth_installed() as sandbox:
        plugin = "--enable-admission-plugins=ExtendedResourceToleration"
        async with api_server_down(sandbox, plugin):
            pass
        yield sandbox


def recipe(name):
    return documents((RECIPES / name).read_text())


async def test_a_whole_kustomization_opts_in(stage, tools, tmp_path):
    def template(name):
        return pod(name, labels={"app": name}, **UNSUSPECTING)

    nightly = job(1, template("nightly")) | {"kind": "CronJob"}
    nightly["spec"] = {"schedule": "@yearly", "jobTemplate": {"spec": nightly["spec"]}}
    stateful = deployment(1, template("db")) | {"kind": "StatefulSet"}
    stateful["spec"]["serviceName"] = "db"
    workloads = [deployment(1, template("web")), stateful, job(1, template("once")), nightly]
    listed = {"apiVersion": "v1", "kind": "List", "items": [*workloads, template("bare")]}
    (tmp_path / "apps.json").write_text(json.dumps(listed))
    component = os.path.relpath(RECIPES / "opt-in", tmp_path)
    kustomization = {"resources": ["apps.json"], "components": [component]}
    (tmp_path / "kustomization.yaml").write_text(json.dumps(kustomization))

    await stage.start()
    await stage.sandbox.apply(node("n"), *tools.kustomized(tmp_path))
    await stage.kubectl("create", "job", "tonight", "--from=cronjob/nightly")
    await eventually(stage.bound, lambda bound: len(bound) == 5)
    await stage.kubectl("delete", "cronjob/nightly")


async def test_running_as_the_default_scheduler(stage, tools):
    rendered = tools.chart(f"--values={RECIPES / 'default-scheduler.values.yaml'}")
    own = of_kind(rendered, "Deployment")[0]["spec"]["template"]["spec"]
    await stage.start(*(each for each in own["containers"][0]["args"] if "scheduler-name" in each))
    daemons = deployment(0, pod("logs", labels={"app": "logs"}, **UNSUSPECTING))
    del daemons["spec"]["replicas"]
    await stage.create(*nodes(2), pod("ours"), pod("plain", **UNSUSPECTING))
    await stage.create(pod("its-own", schedulerName=own["schedulerName"]))
    await stage.sandbox.apply(daemons | {"kind": "DaemonSet"})
    await eventually(lambda: stage.running("logs"), ["n0", "n1"])
    await eventually(lambda: stage.bound(labelSelector="!app"), lambda bound: len(bound) >= 2)
    await stage.catch_up()
    assert sorted(await stage.bound(labelSelector="!app")) == ["ours", "plain"]
    await stage.kubectl("delete", "daemonset/logs")


async def test_dedicated_gpu_nodes(stage):
    await stage.kubectl("label", "namespace/default", "team=ml")
    await stage.create(*recipe("dedicated-gpus.yaml"), node("small", cpu=1))
    await stage.create(*nodes(2, "gpu", cpu=64, gpu=8, taints=[taint(GPU)]))
    await stage.start()
    await stage.create(pod("web", cpu=2), pod("first", gpu=1), pod("second", gpu=1))
    await stage.waits("web", "2 node(s) had untolerated taint")
    bound = await eventually(stage.bound, lambda bound: len(bound) == 2)
    assert bound["first"] == bound["second"] != "small"


async def test_overcommitting_with_requests_below_limits(stage):
    await stage.sandbox.apply(*recipe("overcommit.yaml"), node("busy", cpu=16), node("idle", cpu=2))
    now = time.time()
    await stage.create(node_load("busy", time=now, cpu=13), node_load("idle", time=now, cpu=0))
    await stage.start()
    await stage.create(pod("first"))
    await eventually(stage.bound, {"first": "idle"})
    on_idle = {"nodeSelector": {HOSTNAME: "idle"}}
    await stage.create(*(pod(f"more-{index}", **on_idle) for index in range(3)))
    await eventually(stage.bound, lambda bound: len(bound) == 4)
    await stage.create(pod("one-too-many", **on_idle))
    await stage.waits("one-too-many", "Insufficient cpu")
    placed = await stage.list("Pod", fieldSelector="spec.nodeName=idle")
    assert [each["spec"]["containers"][0]["resources"]["limits"] for each in placed] == [
        {"cpu": "2"}
    ] * 4
    await stage.kubectl("delete", "limitrange/overcommit")


def blocked(stage, name):
    async def probe():
        return str(await stage.status("SchedulingPolicy", name, "rebalance"))

    return probe


async def on_a_node_of_its_own(stage):
    """Two replicas run on the node idle, and the node busy has room for them."""
    await stage.create(node("idle", cpu=10))
    await stage.create(deployment(2, pod("web", cpu=1, labels={"app": "web"})))
    await stage.start()
    await eventually(lambda: stage.running("web"), ["idle", "idle"])
    # Its controller's watch may lag after the API server's restart. If it never sees a pod that it
    # has made, it makes no other for five minutes.
    await eventually(lambda: stage.status("Deployment", "web", "readyReplicas"), 2)
    await stage.create(node("busy", cpu=10), pod("base", cpu=5, nodeName="busy"))


async def test_consolidating_overnight(stage):
    (overnight,) = recipe("consolidate-overnight.yaml")
    (night,) = overnight["spec"]["rebalance"]["windows"]

    def hours_ahead(opens, closes):
        """The recipe's window, moved so that the test can run at any time of day."""
        now = datetime.now(ZoneInfo(night["timeZone"]))
        times = (f"{now + timedelta(hours=hours):%H:%M}" for hours in (opens, closes))
        window = night | dict(zip(("from", "to"), times, strict=True))
        return {"windows": [window], "intervalSeconds": 1, "cooldownSeconds": 0}

    name = overnight["metadata"]["name"]
    await stage.kubectl("apply", "--dry-run=server", "--filename=-", stdin=json.dumps(overnight))
    await on_a_node_of_its_own(stage)
    overnight["spec"]["rebalance"] |= hours_ahead(4, 12)
    await stage.create(overnight)
    await eventually(blocked(stage, name), lambda told: "waits for a window" in told)
    assert await stage.running("web") == ["idle", "idle"]
    await stage.patch("SchedulingPolicy", name, {"spec": {"rebalance": hours_ahead(-4, 4)}})
    await eventually(lambda: stage.running("web"), ["busy", "busy"])


async def test_leaving_a_namespace_alone(stage):
    label = "scheduling.berth.dev/leave-alone"
    await stage.kubectl("label", "namespace/default", f"{label}=true")
    await stage.create(*recipe("leave-namespace-alone.yaml"))
    await on_a_node_of_its_own(stage)
    await stage.create(rebalancing(intervalSeconds=1, consolidate={"below": {"cpu": 30}}))
    await eventually(blocked(stage, "balance"), lambda told: "leave-alone never moves" in told)
    assert await stage.running("web") == ["idle", "idle"]
    await stage.kubectl("label", "namespace/default", f"{label}-")
    await eventually(lambda: stage.running("web"), ["busy", "busy"])


async def test_a_gang_under_an_admission_gate(stage, proxy):
    gates = [{"name": "kueue.x-k8s.io/admission"}]
    await stage.create(node("large", cpu=64), node("spot", labels={"flavor": "spot"}))
    await stage.create(pod_group("g", 2), *members("g", 2, cpu=1, schedulingGates=gates))
    operator = await stage.start()
    await stage.catch_up()
    await eventually(lambda: operator.metric("scheduler_pending_pods", queue="gated"), 2)
    assert [path for _, path in proxy.writes if "/pods/g-" in path] == []

    admitted = {"spec": {"schedulingGates": None, "nodeSelector": {"flavor": "spot"}}}
    await stage.patch("Pod", "g-0", admitted)
    await stage.waits("g-0", "1 of 2")
    await stage.patch("Pod", "g-1", admitted)
    await eventually(stage.bound, {"g-0": "spot", "g-1": "spot"})
