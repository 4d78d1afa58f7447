"""The job frameworks on a real control plane. Their controllers and webhooks are played."""

import asyncio

import pytest

from berth.kube.client import MERGE_PATCH, ApiError, open_api
from berth.model import kinds
from tests.builders import expression, node_affinity, pod
from tests.commands import answer, bindings, pending
from tests.e2e.stage import condition, eventually, is_leaving
from tests.frameworks.live import play_frameworks
from tests.frameworks.manifests import (
    ANNOTATED,
    EXCLUSIVE_GROUPS,
    EXCLUSIVE_JOBS,
    job_set,
    jobs,
    lws,
    mpi_job,
    pytorch_job,
    racks,
    ray,
    ray_workers,
    template,
    train_job,
)


def gpu_pod(name, **spec):
    made = pod(name, **spec)
    return made | {"spec": made["spec"] | template()["spec"]}


async def running(stage, prefix):
    """Each running pod's rack, by its UID."""
    pods = await stage.list("Pod", fieldSelector="status.phase=Running")
    own = (p for p in pods if p["metadata"]["name"].startswith(prefix) and not is_leaving(p))
    return {each["metadata"]["uid"]: each["spec"]["nodeName"][0] for each in own}


async def runs_anew(stage, prefix, on, before=()):
    def is_so(found):
        return "".join(sorted(found.values())) == on and found.keys().isdisjoint(before)

    return await eventually(lambda: running(stage, prefix), is_so)


async def statuses(stage):
    return {
        each["metadata"]["name"]: each.get("status", {}) for each in await stage.list("PodGroup")
    }


async def reasons(stage):
    groups = await stage.list("PodGroup")
    return {each["metadata"]["name"]: condition(each, "Scheduled").get("reason") for each in groups}


async def suspended_kinds(stage):
    events = await stage.list("Event", fieldSelector="reason=Preempted")
    return {each["regarding"]["kind"] for each in events if "Suspended" in each["note"]}


async def test_a_leader_worker_set_s_life(stage):
    operator = await stage.start()
    serving = lws("m", 1, 3, EXCLUSIVE_GROUPS)
    async with play_frameworks(stage.sandbox, serving) as live:
        live.makes_workers = False
        await stage.create(*racks(a=2, b=3))
        await stage.sandbox.apply(serving)
        await runs_anew(stage, "m", "b")
        await stage.sandbox.apply(lws("m", 2, 3, EXCLUSIVE_GROUPS))
        await eventually(lambda: statuses(stage), lambda found: "lws-m-1" in found)
        await stage.waits("m-1", "2 of 3 fit")
        await eventually(lambda: statuses(stage), lambda s: "lateMembers" in s["lws-m-0"])

        operator.process.kill()
        await stage.create(gpu_pod("other", nodeSelector={"rack": "b"}))
        await stage.start()
        await stage.waits("other", "held for PodGroup default/lws-m-0")
        live.makes_workers = True
        first = await runs_anew(stage, "m", "bbb")

        await stage.delete("Pod", "m-0-2")
        second = await runs_anew(stage, "m", "bbb", first)

        await stage.sandbox.apply(
            lws("m", 1, 3, EXCLUSIVE_GROUPS, worker=template(subdomain="new"))
        )
        await runs_anew(stage, "m", "bbb", second)
        await eventually(lambda: statuses(stage), lambda found: list(found) == ["lws-m-0"])
        assert "other" not in await stage.bound()

        access = f"--kubeconfig={stage.sandbox.kubeconfig}"
        result = await asyncio.to_thread(answer, "simulate", "--live", access)
        assert [name for name in bindings(result) if "/" not in name] == []
        assert (list(pending(result)), result["warnings"]) == (["other"], [])


async def test_every_job_starts_whole_and_is_suspended_at_the_top(stage):
    """Each has racks of its own, and one node too few at first."""

    def on(*names, **spec):
        return template(
            affinity=node_affinity({"matchExpressions": [expression("rack", "In", *names)]}), **spec
        )

    torch = pytorch_job("d", 1, worker=on("d"), master=on("d"), runPolicy={"backoffLimit": 0})
    workloads = {
        "jobset-a": job_set("a", jobs("w", 1, 2, on("a")), annotations=ANNOTATED | EXCLUSIVE_JOBS),
        "jobset-b": train_job("b", jobs("w", 2, 1, on("b"))),
        "raycluster-c-x1y2z": ray(
            "RayJob", "c", ray_workers("g", 2, on("c")), shutdownAfterJobFinishes=True
        ),
        "pytorchjob-d": torch,
        "mpijob-e": mpi_job("e", 1, worker=on("e"), launcherCreationPolicy="WaitForWorkersReady"),
    }
    launcher = workloads["mpijob-e"]["spec"]["mpiReplicaSpecs"]["Launcher"]
    launcher["template"] = on("e", restartPolicy="Never")
    head = workloads["raycluster-c-x1y2z"]["spec"]["rayClusterSpec"]["headGroupSpec"]
    head["template"] = on("c", gpu=0)
    own, both = "abcde", racks(**dict.fromkeys("abcde", 2))
    on_nodes = {name: name * (3 if name == "c" else 2) for name in own}

    async with play_frameworks(stage.sandbox, *workloads.values(), {"kind": "RayCluster"}) as live:
        await stage.start()
        await stage.create(*both[::2])
        await stage.sandbox.apply(*workloads.values())
        await eventually(lambda: reasons(stage), dict.fromkeys(workloads, "Unschedulable"))
        assert await stage.bound() == {}
        await stage.create(*both[1::2])
        first = {name: await runs_anew(stage, name, on_nodes[name]) for name in own}

        urgent = [gpu_pod(f"u{r}", priorityClassName="high", nodeSelector={"rack": r}) for r in own]
        await stage.create(*urgent)
        await runs_anew(stage, "u", own)
        for name in own:
            await stage.delete("Pod", f"u{name}")
        for name in own:
            await runs_anew(stage, name, on_nodes[name], first[name])
        await eventually(lambda: suspended_kinds(stage), {w["kind"] for w in workloads.values()})
        assert live.frameworks.restarts == {}

        path = kinds.kind_of(torch).path("default", "d")
        assert (await stage.api.get(path))["spec"] == torch["spec"]
        async with open_api(str(stage.sandbox.write_kubeconfig("berth", stage.token))) as api:
            for spec in ({"runPolicy": {"backoffLimit": 1}}, {"runPolicy": None}, {"more": 1}):
                with pytest.raises(ApiError, match=r"may change only spec\.suspend"):
                    await api.send("PATCH", path, {"spec": spec}, content_type=MERGE_PATCH)
