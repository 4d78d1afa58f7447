"""A displaced Job runs to its end, also where the API server refuses its status until then."""

from berth.kube.jobs import keeps_status_on_resume
from tests.builders import node, pod
from tests.e2e.stage import condition, eventually
from tests.e2e.test_jobs import end, runs
from tests.jobs import job


async def test_a_job_without_retries_is_displaced_twice_and_completes_across_a_restart(stage):
    await stage.start()
    await stage.create(
        node("n", cpu=2), job("w", 2, cpu=1, spec={"backoffLimit": 0, "completions": 3})
    )
    for _ in range(2):
        await runs(stage, "w", 2)
        await stage.create(pod("urgent", cpu=1, priorityClassName="high"))
        await eventually(stage.bound, {"urgent": "n"})
        await stage.delete("Pod", "urgent")
    first = await runs(stage, "w", 2)
    note = dict(await stage.notes("Preempted"))["w"]
    assert ("shows it as suspended" in note) != await keeps_status_on_resume(stage.api)

    # The last pod is fewer than the gang's minimum, so Berth must learn of the two successes.
    stage.stop_operators()
    await end(stage, *first)
    await stage.start()
    await end(stage, *await runs(stage, "w", 1))
    await eventually(lambda: stage.get("Job", "w"), lambda found: condition(found, "Complete"))
    assert await stage.status("Job", "w", "succeeded", "failed") == (3, None)
