from berth.sandbox.objects import job, pod_group
from tests.builders import member, node, nodes, pod
from tests.e2e.stage import eventually

ANOTHER = {"schedulerName": "default-scheduler"}


async def test_room_that_another_scheduler_has_freed_is_left_to_it(stage):
    await stage.create(node("n"), pod("theirs", cpu=3, **ANOTHER))
    await stage.patch("Pod", "theirs", {"status": {"nominatedNodeName": "n"}}, "status")
    await stage.start()
    await stage.create(pod("ours", cpu=2))
    await stage.waits("ours", "Insufficient cpu")
    assert await stage.status("Pod", "theirs", "nominatedNodeName") == "n"
    await stage.delete("Pod", "theirs")
    await eventually(stage.bound, {"ours": "n"})


async def test_a_gang_is_made_whole_after_a_kubelet_has_rejected_a_member(stage):
    await stage.start()
    worker = member("g", "work", cpu=4, labels={"app": "work"})
    await stage.create(*nodes(2), pod_group("g", 2), job(2, worker))
    await eventually(lambda: stage.running("work"), ["n0", "n1"])
    await stage.create(pod("a-rival", cpu=4), pod("theirs", cpu=4, nodeName="n0", **ANOTHER))
    (rejected,) = (
        name for name, on in (await stage.bound(labelSelector="app")).items() if on == "n0"
    )
    rejection = {"status": {"phase": "Failed", "reason": "OutOfcpu"}}
    await stage.patch("Pod", rejected, rejection, "status")
    await eventually(lambda: stage.status("PodGroup", "g", "bound"), 1)
    await eventually(
        lambda: stage.list("Pod", fieldSelector="spec.nodeName="), lambda found: len(found) == 2
    )
    await stage.create(node("spare"))
    await eventually(lambda: stage.running("work"), ["n1", "spare"])
    await eventually(lambda: stage.status("PodGroup", "g", "phase"), "Running")
