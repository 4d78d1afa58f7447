"""Gangs through a job's whole life, with the real Job, CronJob and StatefulSet controllers."""

import asyncio

import pytest

from berth.model import kinds
from berth.model.gangs.membership import GROUP_LABEL, REQUIRED_TOPOLOGY
from berth.sandbox.objects import deployment, pod_group, policy
from tests.builders import gang, node, nodes, pod, pods, schemaless_crd
from tests.e2e.stage import condition, eventually
from tests.jobs import job, stateful_set


async def runs(stage, app, count):
    """Returns the names of the app's pods once so many run."""
    await eventually(lambda: stage.running(app), lambda on: len(on) == count)
    query = {"labelSelector": f"app={app}", "fieldSelector": "status.phase=Running"}
    return [each["metadata"]["name"] for each in await stage.list("Pod", **query)]


async def end(stage, *names, phase="Succeeded"):
    for name in names:
        await stage.patch("Pod", name, {"status": {"phase": phase}}, "status")


async def group_says(stage, name, words):
    async def messages():
        groups = [each for each in await stage.list("PodGroup") if each["metadata"]["name"] == name]
        return " ".join(condition(each, "Scheduled").get("message", "") for each in groups)

    return await eventually(messages, lambda message: words in message)


async def specs(stage):
    return {each["metadata"]["name"]: each["spec"] for each in await stage.list("PodGroup")}


async def test_berth_makes_a_job_s_group_keeps_it_in_step_and_it_goes_with_the_job(stage):
    operator = await stage.start()
    await stage.create(*nodes(2), job("w", 3, cpu=4, spec={"completions": None}))
    await group_says(stage, "job-w", "2 of 3 fit")
    assert await stage.bound() == {}
    assert await operator.metric("berth_waiting_gangs", reason="Unschedulable") == 1

    await stage.patch("PodGroup", "job-w", {"spec": {"minMember": 1, "reserveAfterSeconds": 7}})
    await eventually(lambda: specs(stage), {"job-w": {"minMember": 3, "reserveAfterSeconds": 7}})
    await stage.delete("PodGroup", "job-w")
    await eventually(lambda: specs(stage), {"job-w": {"minMember": 3}})
    assert await stage.bound() == {}

    await stage.patch("Job", "w", {"spec": {"parallelism": 2}})
    await runs(stage, "w", 2)
    await eventually(lambda: stage.notes("Started"), [("job-w", "Its minimum of 2 has been bound")])
    assert await operator.metric("berth_gang_wait_seconds_count") == 1
    await stage.kubectl("delete", "job/w")
    await eventually(lambda: specs(stage), {})


async def test_a_job_that_takes_the_name_of_an_orphaned_group_takes_that_over(stage):
    await stage.start()
    racked = {REQUIRED_TOPOLOGY: "rack"}
    await stage.create(*nodes(2, labels={"rack": "a"}), job("w", 2, cpu=4, annotations=racked))
    await end(stage, *await runs(stage, "w", 2))
    await stage.kubectl("delete", "job/w", "--cascade=orphan")
    (again,) = await stage.create(job("w", 3, cpu=4))
    await group_says(stage, "job-w", "2 of 3 fit")
    group = await stage.get("PodGroup", "job-w")
    assert group["metadata"]["ownerReferences"][0]["uid"] == again["metadata"]["uid"]
    assert (group["spec"], await stage.running("w")) == ({"minMember": 3}, [])


async def test_no_pod_is_bound_while_the_watch_of_jobs_lags(stage, proxy):
    await stage.create(*nodes(2), policy("p", gangs={"automatic": True}))
    await stage.start()
    lag = proxy.hold("/batch/v1/jobs")
    await stage.create(job("w", 3, cpu=4, annotations={}))
    waiting = await eventually(lambda: stage.list("Pod"), lambda found: len(found) == 3)
    await stage.waits(waiting[0]["metadata"]["name"], "waiting to see Job default/w")
    lag.set()
    await group_says(stage, "job-w", "2 of 3 fit")
    assert await stage.bound() == {}


async def test_each_job_of_a_cron_job_is_a_gang_of_its_own(stage):
    spec = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": job("w", 2, cpu=4)["spec"]}}
    cron_job = {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}}
    await stage.start()
    await stage.create(*nodes(3))
    await stage.sandbox.apply(cron_job | {"spec": spec})
    try:
        await stage.kubectl("create", "job", "one", "--from=cronjob/nightly")
        first = await runs(stage, "w", 2)
        await stage.kubectl("create", "job", "two", "--from=cronjob/nightly")
        await group_says(stage, "job-two", "1 of 2 fit")
        await end(stage, *first)
        await eventually(lambda: stage.status("PodGroup", "job-two", "phase"), "Running")
        await eventually(lambda: stage.status("PodGroup", "job-one", "phase"), "Succeeded")
    finally:
        await stage.kubectl("delete", "cronjob/nightly")


async def test_the_next_job_of_a_shared_group_starts_whole_after_a_restart(stage):
    def in_group(name):
        return job(name, 4, cpu=4, annotations={}, labels={GROUP_LABEL: "g"})

    await stage.start()
    await stage.create(*nodes(4), pod_group("g", 4), in_group("first"))
    await end(stage, *await runs(stage, "first", 4))
    await eventually(lambda: stage.status("PodGroup", "g", "phase"), "Succeeded")
    await stage.create(*pods("other", 2, cpu=4, labels={"app": "other"}))
    await runs(stage, "other", 2)
    stage.stop_operators()
    await stage.create(in_group("next"))
    await stage.start()
    await group_says(stage, "g", "2 of 4 fit")
    assert await stage.status("PodGroup", "g", "phase", "bound", "succeeded") == ("Pending", 0, 0)


async def test_a_retry_finds_its_room_kept_and_a_cleaned_up_success_counted(stage):
    operator = await stage.start()
    await stage.create(*nodes(3), job("w", 3, cpu=4, spec={"completionMode": "Indexed"}))
    done, failing, _ = await runs(stage, "w", 3)
    await end(stage, done)
    await stage.delete("Pod", done)
    await eventually(
        lambda: stage.status("PodGroup", "job-w", "run"), lambda r: r and r["cleanedUp"] == 1
    )
    await stage.create(*gang("rival", 2, cpu=4))
    await end(stage, failing, phase="Failed")
    await group_says(stage, "rival", "Free room is held for PodGroup default/job-w")
    assert await operator.metric("berth_held_resources", purpose="vacancy", resource="cpu") == 4
    stage.stop_operators()
    await stage.start()
    await runs(stage, "w", 2)
    assert "rival-0" not in await stage.bound()


async def test_a_stateful_set_is_told_to_be_parallel_and_runs_on_when_it_cannot_grow(stage):
    await stage.start()
    await stage.create(*nodes(3), stateful_set("slow", 2, policy=None))
    await group_says(stage, "statefulset-slow", "podManagementPolicy: Parallel")
    await stage.create(stateful_set("w", 3, cpu=4))
    await runs(stage, "w", 3)
    await stage.patch("PodGroup", "statefulset-w", {"spec": {"partialBindTimeoutSeconds": 1}})
    await stage.patch("StatefulSet", "w", {"spec": {"replicas": 4}})
    await group_says(stage, "statefulset-w", "3 of 4 fit")
    stage.stop_operators()
    await stage.start()
    await asyncio.sleep(1)
    await stage.catch_up()
    assert (len(await stage.running("w")), await stage.notes("GangReleased")) == (3, [])


async def test_members_that_name_no_scheduler_are_said_to(stage):
    await stage.start()
    await stage.create(job("w", 2, schedulerName="default-scheduler"))
    await group_says(stage, "job-w", "2 pod(s) of it have the schedulerName default-scheduler")


async def test_groups_get_events_for_a_reservation_and_a_preemption(stage):
    await stage.start()
    await stage.create(node("n"), *gang("low", 2, cpu=1, restartPolicy="Never"))
    await eventually(stage.bound, lambda bound: len(bound) == 2)
    await stage.create(*gang("waiter", 1, cpu=4, spec={"reserveAfterSeconds": 0}))
    await eventually(lambda: stage.notes("Reserved"), lambda notes: "waiter" in dict(notes))
    await stage.create(job("high", 2, cpu=2, priorityClassName="high"))
    notes = await eventually(lambda: stage.notes("Preempted"), lambda notes: len(notes) == 3)
    assert [name for name, _ in notes] == ["low", "low-0", "low-1"]
    assert all("Preempted by PodGroup job-high" in note for _, note in notes)


async def test_a_pod_whose_binding_is_always_refused_evicts_once(stage, proxy):
    await stage.start()
    await stage.create(node("n"), deployment(1, pod("low", cpu=4, labels={"app": "low"})))
    await runs(stage, "low", 1)
    proxy.fail("POST", "/urgent/binding", 403, times=1000)
    await stage.create(pod("urgent", cpu=4, priorityClassName="high"))
    await eventually(lambda: len(proxy.arrivals("POST", "/urgent/binding")), lambda n: n >= 3)
    await stage.waits("urgent", "cannot bind to n")
    assert not await stage.bound(), "the room stays held while the Binding is tried again"
    await eventually(lambda: stage.notes("Preempted"), lambda notes: len(notes) == 1)


async def test_a_deleted_daemon_s_replacement_gets_its_room(stage):
    daemons = deployment(1, pod("agent", cpu=4, labels={"app": "agent"})) | {"kind": "DaemonSet"}
    del daemons["spec"]["replicas"]
    await stage.start()
    await stage.create(node("n"))
    await stage.sandbox.apply(daemons)
    try:
        (old,) = await runs(stage, "agent", 1)
        await stage.create(pod("waiter", cpu=1))
        await stage.waits("waiter", "Insufficient cpu")
        await stage.delete("Pod", old)
        bound = await eventually(stage.bound, lambda bound: bound and old not in bound)
        assert [name[:5] for name in bound] == ["agent"]
    finally:
        await stage.kubectl("delete", "daemonset/agent")


@pytest.mark.parametrize("subresources", [{}, {"status": {}}])
async def test_under_the_name_volcano_it_writes_the_phase(stage, subresources):
    kind, crd = kinds.VOLCANO_GROUPS, schemaless_crd(kinds.VOLCANO_GROUPS)
    crd["spec"]["versions"][0]["subresources"] = subresources
    joins = {"annotations": {"scheduling.k8s.io/group-name": "g"}}

    async def phases():
        found = (await stage.api.get(kind.path("default")))["items"]
        return [each.get("status", {}).get("phase") for each in found]

    await stage.sandbox.apply(crd)
    try:
        await stage.kubectl("wait", "--for=condition=Established", f"crd/{kind}")
        await stage.start("--scheduler-name=volcano")
        for group in pod_group("g", 2), pod_group("h", 1, networkTopology={"mode": "hard"}):
            await stage.api.send(
                "POST", kind.path("default"), group | {"apiVersion": kind.api_version}
            )
        await eventually(phases, ["Inqueue", "Pending"])
        await stage.create(node("n"), *pods("g", 2, meta=joins, schedulerName="volcano"))
        await eventually(phases, ["Running", "Pending"])
    finally:
        await stage.kubectl("delete", f"crd/{kind}")


@pytest.mark.parametrize(
    "kind", kinds.KUBERNETES_GROUPS.in_each_version[::2], ids=lambda k: k.version
)
async def test_kubernetes_own_group_is_read_in_the_version_that_is_served(stage, proxy, kind):
    """No server that can be installed has it, so the proxy adds the kind and the pods' field."""
    spec = {"schedulingPolicy": {"gang": {"minCount": 3}}}
    meta = {
        "name": "g",
        "namespace": "default",
        "uid": "g",
        "generation": 1,
        "resourceVersion": "1",
    }
    proxy.serve(kind, {"metadata": meta, "spec": spec})
    proxy.replacing[b'"hostname":"joins"'] = b'"schedulingGroup":{"podGroupName":"g"}'
    await stage.create(*nodes(2), *pods("g", 3, cpu=4, hostname="joins"))
    await stage.start()
    await stage.waits("g-0", "2 of 3 fit")
    await stage.create(node("third"))
    await eventually(stage.bound, lambda bound: len(bound) == 3)
