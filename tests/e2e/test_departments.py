"""A tree of Queues, its memory and protected work, on the real control plane."""

import asyncio
import time

from berth.model.protection import RECLAIMABLE
from berth.sandbox.objects import GPU, queue
from tests.builders import gang, node, pod
from tests.commands import berth
from tests.e2e.stage import condition, eventually
from tests.e2e.test_queues import app, evictions, pods_of
from tests.queues import of, parent, quota


async def test_a_department_reclaims_remembers_and_counts_across_a_restart(stage):
    async def state(name, kind="Ready"):
        return condition(await stage.get("Queue", name), kind).get("reason")

    async def turns():
        groups = await stage.list("PodGroup", "a") + await stage.list("PodGroup", "b")
        return {g["metadata"]["name"]: g.get("status", {}).get("turn") for g in groups}

    async def evicted():
        return [len(await evictions(stage, space)) for space in "abc"]

    async def gpu_seconds(name):
        months = await stage.status("Queue", name, "usage") or []
        return 3600 * sum(float(each["hours"].get(GPU, 0)) for each in months)

    await stage.use_namespaces("a", "b", "c")
    operator = await stage.start()
    teams = queue("a", quota(2), parent="dept"), queue("b", parent="dept")
    await stage.create(node("n", gpu=8), *teams, queue("c", usageHalfLifeSeconds=60))
    await eventually(lambda: state("a"), "ParentNotFound")
    await stage.create(parent("dept", quota(1, 6)))
    await eventually(lambda: state("dept", "Guaranteed"), "ChildrenOverpromised")
    await stage.patch("Queue", "dept", {"spec": {"quotas": [quota(6, 6)]}})
    await eventually(lambda: state("a", "Guaranteed"), "WithinCapacity")

    # A child without a guarantee reclaims on its parent's, up to the parent's limit.
    await stage.create(app("c", 4, gpu=2))
    await eventually(lambda: pods_of(stage, "c"), (4, []))
    await stage.create(app("b", 4, gpu=2))
    await eventually(lambda: pods_of(stage, "b"), (3, ["QuotaExceeded"]))

    # Its sibling's guarantee then costs only it a pod, and protected work stops at the guarantee.
    protected = {"meta": {"annotations": {RECLAIMABLE: "false"}}, "activeDeadlineSeconds": 3600}
    began = time.time()
    await stage.create(
        *of("a", pod("notebook", gpu=2, **protected), pod("more", gpu=1, **protected))
    )
    await eventually(lambda: pods_of(stage, "a"), (1, ["QuotaExceeded"]))
    runs_since = time.time()
    await eventually(evicted, [0, 1, 3])

    await stage.create(*of("a", *gang("first", 1, gpu=2)))
    turn = (await eventually(turns, lambda found: found["first"]))["first"]
    assert (turn["queue"], turn["standing"], "earliestStart" in turn) == ("a", "Borrowing", True)
    assert "Borrowing" in await stage.kubectl("get", "bpg", "--namespace=a")
    used = "berth_queue_usage_seconds_total"
    await eventually(lambda: operator.metric(used, queue="a", resource=GPU), lambda s: s > 0)

    stage.stop_operators()
    await stage.start()
    ends_after = time.time()
    await stage.kubectl("delete", "pods", "--all", "--namespace=a", "--now")
    await eventually(
        lambda: stage.status("Queue", "a", "summary"), lambda each: each["used"] == "0"
    )
    # Kubernetes gives a pod's start in whole seconds.
    assert 2 * (ends_after - runs_since) <= await gpu_seconds("a") <= 2 * (time.time() - began + 1)
    own = await gpu_seconds("a")
    await eventually(lambda: gpu_seconds("dept"), lambda seconds: seconds > own)
    await eventually(lambda: stage.status("Queue", "c", "recentShare"), lambda s: float(s or 0) > 0)

    table = await stage.kubectl("get", "bq", "--sort-by=.status.path")
    assert [row.split()[0] for row in table.splitlines()] == ["NAME", "c", "dept", "a", "b"]
    live = "--kubeconfig", stage.sandbox.kubeconfig
    told = (await asyncio.to_thread(berth, "explain", "queue/b", *live)).stdout
    assert "\n  dept " in told
    assert time.strftime("%Y-%m", time.gmtime()) in told
