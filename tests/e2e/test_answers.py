"""Each place where a user looks for the cause of a wait gives the same one."""

import asyncio

from tests import commands
from tests.builders import node, pod
from tests.e2e.stage import condition, eventually
from tests.jobs import job
from tests.queues import quota, team


async def test_the_answers_follow_the_leader_and_the_job(stage):
    access = f"--kubeconfig={stage.sandbox.write_kubeconfig('asking', stage.sandbox.token)}"

    def explain(target):
        return asyncio.to_thread(commands.answer, "explain", target, access)

    async def group_says():
        groups = await stage.list("PodGroup")
        return [(g.get("status", {}).get("phase"), condition(g, "Scheduled")) for g in groups]

    async def events_of_the_job():
        return [note for name, note in await stage.notes("FailedScheduling") if name == "w"]

    _, queue = team("default", quota(8))
    await stage.create(node("n", gpu=8), queue, pod("wrong", schedulerName="bearth"))
    await stage.create(job("w", 2, gpu=8))
    told = await eventually(lambda: explain("job/w"), lambda told: told.get("reason") == "NotTried")
    assert "No scheduler has tried it. Berth has no leader" in told["summary"]

    operator = await stage.start_replica("scheduling as")
    (note,) = await eventually(events_of_the_job, bool)
    await eventually(group_says, lambda says: says[0][1].get("message") == note)
    told = await eventually(lambda: explain("job/w"), lambda told: told["reason"] != "NotTried")
    assert (told["message"], told["leader"]["serves"]) == (note, ["berth"])
    await eventually(lambda: operator.metric("berth_waiting_gangs", queue="default"), 1)
    waited = "berth_gang_longest_wait_seconds"
    await eventually(lambda: operator.metric(waited, queue="default"), lambda seconds: seconds > 0)
    assert "bearth, which Berth does not serve" in (await explain("pod/wrong"))["summary"]

    await stage.patch("Job", "w", {"spec": {"suspend": True}})
    await eventually(group_says, lambda says: says[0][1]["reason"] == "Suspended")
    await stage.patch("Job", "w", {"spec": {"suspend": False, "activeDeadlineSeconds": 1}})
    await eventually(group_says, lambda says: says[0][0] == "Failed")

    operator.process.child.terminate()
    await operator.exit_code()
    saved = await asyncio.to_thread(commands.berth, "snapshot", access)
    told = commands.answer("explain", "pod/wrong", given=saved.stdout)
    assert told["leader"]["message"] == "Berth has no leader: the last one has stopped."
