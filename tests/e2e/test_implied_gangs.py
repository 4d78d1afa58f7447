"""Gangs of which a pod itself shows nothing, with the real Job controller."""

from tests.e2e.stage import eventually
from tests.frameworks.live import play_frameworks
from tests.frameworks.manifests import EXCLUSIVE_JOBS, job_set, jobs, racks


async def test_each_exclusive_job_waits_for_a_rack_that_it_fits(stage, ask_as):
    workload = job_set("j", jobs("w", 2, 2), annotations=EXCLUSIVE_JOBS)
    async with play_frameworks(stage.sandbox, workload):
        await stage.start()
        await stage.create(*racks(a=1, b=1))
        await stage.sandbox.apply(workload)
        leaders = await eventually(lambda: stage.list("Pod"), lambda found: len(found) == 2)
        names = sorted(each["metadata"]["name"] for each in leaders)
        for name in names:
            await stage.waits(name, "1 of 2 fit")
        assert await stage.bound() == {}

        resources = "pods", "podgroups.scheduling.berth.dev"
        told = await ask_as("role", resources, "explain", f"pod/{names[0]}")
        assert told["group"]["subject"] == "PodGroup default/job-j-w-0"

        await stage.create(*racks(c=2, d=2))
        await eventually(stage.bound, lambda on: sorted(on.values()) == ["c0", "c1", "d0", "d1"])
