"""The job frameworks on a real control plane. Their controllers and webhooks are played."""

import asyncio

import pytest

from berth.kube.client import MERGE_PATCH, ApiError, open_api
from berth.model import kinds
from tests.builders import pod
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
    pytorch_job,
    racks,
    template,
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


async def test_displaced_jobs_are_suspended_at_the_top_and_nothing_else_may_be_written(stage):
    training = job_set("j", jobs("w", 2, 2), annotations=ANNOTATED | EXCLUSIVE_JOBS)
    torch = pytorch_job("t", 1, runPolicy={"backoffLimit": 0})
    async with play_frameworks(stage.sandbox, training, torch) as live:
        await stage.start()
        await stage.create(*racks(a=2, b=1))
        await stage.sandbox.apply(training)
        await eventually(
            lambda: statuses(stage),
            lambda s: (
                "3 of 4 fit"
                in condition({"status": s.get("jobset-j", {})}, "Scheduled").get("message", "")
            ),
        )
        assert await stage.bound() == {}
        await stage.create(*racks(c=2))
        first = await runs_anew(stage, "j", "aacc")
        await stage.create(*racks(d=1))
        await stage.sandbox.apply(torch)
        second = await runs_anew(stage, "t", "bd")

        urgent = [
            gpu_pod(f"u{r}", priorityClassName="high", nodeSelector={"rack": r}) for r in "ab"
        ]
        await stage.create(*urgent)
        await runs_anew(stage, "u", "ab")
        for each in ("ua", "ub"):
            await stage.delete("Pod", each)
        await runs_anew(stage, "j", "aacc", first)
        await runs_anew(stage, "t", "bd", second)
        told = {name for name, note in await stage.notes("Preempted") if "Suspended" in note}
        assert (told, live.frameworks.restarts) == ({"j", "t"}, {})

        path = kinds.kind_of(torch).path("default", "t")
        assert (await stage.api.get(path))["spec"] == torch["spec"]
        async with open_api(str(stage.sandbox.write_kubeconfig("berth", stage.token))) as api:
            for spec in ({"runPolicy": {"backoffLimit": 1}}, {"runPolicy": None}, {"more": 1}):
                with pytest.raises(ApiError, match=r"may change only spec\.suspend"):
                    await api.send("PATCH", path, {"spec": spec}, content_type=MERGE_PATCH)
