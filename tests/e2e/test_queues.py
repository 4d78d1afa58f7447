"""Queues on the real control plane, with real controllers."""

import asyncio

import pytest

from berth.errors import UserError
from berth.model.kinds import QUEUES
from berth.model.schemas import crds
from berth.sandbox.objects import GPU, deployment, queue
from tests.builders import node, nodes, pod
from tests.commands import answer, berth
from tests.e2e.stage import condition, eventually, is_leaving
from tests.e2e.timings import QUICK_STALLS, STALL_SECONDS
from tests.jobs import job
from tests.queues import of, quota


def app(space, count, name="", **fields):
    return of(
        space, deployment(count, pod(name or space, labels={"app": name or space}, **fields))
    )[0]


async def pods_of(stage, space):
    """Returns how many of the namespace's pods run, and the reasons of those that wait."""
    found = [each for each in await stage.list("Pod", space) if not is_leaving(each)]
    waiting = (
        condition(p, "PodScheduled").get("reason", "") for p in found if "nodeName" not in p["spec"]
    )
    return sum(each["status"]["phase"] == "Running" for each in found), sorted(waiting)


async def evictions(stage, space):
    events = await stage.list("Event", space, fieldSelector="reason=Preempted,regarding.kind=Pod")
    return [each["note"] for each in events]


@pytest.fixture
async def teams(stage):
    await stage.use_namespaces("a", "b")


@pytest.mark.usefixtures("teams")
async def test_a_team_borrows_the_other_takes_it_back_and_kubectl_shows_it(stage):
    operator = await stage.start()
    await stage.create(node("n", gpu=8), queue("a", quota(4, 8)), queue("b", quota(4)))
    await stage.kubectl("wait", "--for=condition=Ready", "bq", "--all")
    await stage.create(app("a", 9, gpu=1, priorityClassName="highest"))
    await eventually(lambda: pods_of(stage, "a"), (8, ["QuotaExceeded"]))

    async def table():
        heading, row = (await stage.kubectl("get", "bq/a")).splitlines()
        return [heading.split()[:7], row.split()[:11]]

    heading = ["NAME", "GUARANTEED", "USED", "BORROWED", "WAITING", "SHARE", "READY"]
    await eventually(
        table, [heading, ["a", "4", "gpu", "8", "gpu", "4", "gpu", "1", "gpu", "0.5", "True"]]
    )
    (figures,) = await stage.status("Queue", "a", "quotas")
    assert figures == {
        k: {GPU: v}
        for k, v in {"guaranteed": "4", "used": "8", "borrowed": "4", "waiting": "1"}.items()
    }
    assert await operator.metric("berth_queue_resources", queue="a", figure="borrowed") == 4
    live = "--kubeconfig", stage.sandbox.kubeconfig
    told = await asyncio.to_thread(answer, "explain", "queue/a", *live)
    assert ([each["queue"] for each in told["borrowers"]], len(told["waiting"])) == (["a"], 1)
    assert "\nkind: Queue\n" in (await asyncio.to_thread(berth, "snapshot", *live)).stdout

    await stage.create(*of("b", job("train", 2, gpu=2)))
    await eventually(lambda: pods_of(stage, "b"), (2, []))
    await eventually(lambda: pods_of(stage, "a"), (4, ["QuotaExceeded", *["Unschedulable"] * 4]))
    note = "Reclaimed for another namespace's PodGroup on node n"
    await eventually(lambda: evictions(stage, "a"), [note] * 4)


@pytest.mark.usefixtures("teams")
async def test_fair_share_evens_out_with_no_eviction_to_spare_even_across_a_restart(stage):
    await stage.create(
        *nodes(2, gpu=8), *(queue(name, quota(2), reclaim="FairShare") for name in "ab")
    )
    await stage.start()
    await stage.create(app("a", 16, gpu=1))
    await eventually(lambda: pods_of(stage, "a"), (16, []))
    before = {each["metadata"]["uid"] for each in await stage.list("Pod", "a")}
    await stage.create(app("b", 16, gpu=1))
    await eventually(lambda: pods_of(stage, "b"), lambda found: found[0] >= 1)
    stage.stop_operators()
    await stage.start()
    for space in "ba":
        await eventually(lambda space=space: pods_of(stage, space), (8, ["Unschedulable"] * 8))
    assert len(before - {each["metadata"]["uid"] for each in await stage.list("Pod", "a")}) == 8


@pytest.mark.usefixtures("teams")
async def test_overpromised_guarantees_shrink_only_for_fair_share_and_no_victim_strikes_back(stage):
    await stage.start()
    await stage.create(node("n", gpu=7), queue("a", quota(6)), queue("b", quota(4)))
    await stage.kubectl("wait", "--for=condition=Guaranteed=False", "bq", "--all")
    await stage.create(app("a", 1, gpu=6))
    await eventually(lambda: pods_of(stage, "a"), (1, []))
    await stage.create(app("b", 1, gpu=2))
    await eventually(lambda: pods_of(stage, "b"), (0, ["Unschedulable"]))
    await stage.catch_up()
    assert (await pods_of(stage, "a"), await evictions(stage, "a")) == ((1, []), [])

    await stage.patch("Queue", "b", {"spec": {"reclaim": "FairShare"}})
    await eventually(lambda: pods_of(stage, "b"), (1, []))
    await eventually(lambda: pods_of(stage, "a"), (0, ["Unschedulable"]))
    await stage.catch_up()
    await eventually(lambda: evictions(stage, "a"), bool)
    assert (len(await evictions(stage, "a")), await evictions(stage, "b")) == (1, [])
    summary = {"guaranteed": "6 gpu", "used": "0", "borrowed": "0", "waiting": "6 gpu"}
    await eventually(lambda: stage.status("Queue", "a", "summary"), summary)


@pytest.mark.usefixtures("teams")
async def test_only_what_the_limit_allows_asks_for_nodes_until_the_queue_is_deleted(stage):
    await stage.create(node("small"), queue("a", quota(limit=8)))
    await stage.start()
    await stage.create(app("a", 5, gpu=8))
    await eventually(lambda: pods_of(stage, "a"), (0, [*["QuotaExceeded"] * 4, "Unschedulable"]))
    await stage.delete("Queue", "a")
    await eventually(lambda: pods_of(stage, "a"), (0, ["Unschedulable"] * 5))


@pytest.mark.usefixtures("teams")
async def test_without_the_crd_it_runs_as_if_there_were_no_queues_and_reads_them_later(stage):
    await stage.kubectl("delete", f"crd/{QUEUES}")
    stage.timings = QUICK_STALLS
    operator = await stage.start()
    outlasting_a_stall = asyncio.create_task(asyncio.sleep(STALL_SECONDS + 1))
    await stage.create(node("n", gpu=8), app("a", 1, gpu=1))
    await eventually(lambda: pods_of(stage, "a"), (1, []))
    await outlasting_a_stall
    assert (await operator.fetch("/healthz"))[0] == 200
    assert "WARNING" not in operator.process.output
    await stage.sandbox.apply(crds.definitions()[-1])
    await stage.kubectl("wait", "--for=condition=Established", f"crd/{QUEUES}")
    await stage.create(queue("a", quota(limit=1)))
    await stage.kubectl("wait", "--for=condition=Ready", "bq/a")
    await stage.create(app("a", 1, "more", gpu=1))
    await eventually(lambda: pods_of(stage, "a"), (1, ["QuotaExceeded"]))


@pytest.mark.parametrize(
    ("written", "words"),
    [
        (queue("q", quota(9, 8)), "must not be above its limit"),
        (queue("q", quota("2Gi", "2G", resource="memory")), "must not be above its limit"),
        (queue("q", quota(2, "1500m", resource="cpu")), "must not be above its limit"),
        (queue("q", quota(-1)), "guaranteed"),
        (queue("q", quota(limit="-1")), "limit"),
        (queue("q", quota(1, resource="gpu")), "each key must be"),
        (queue("q", {"guarantee": {GPU: 1}}), "unknown field"),
        (queue("q", reclaim="Fair"), "reclaim"),
        (queue("q", weight=0), "weight"),
        (queue("q", parent="Research dept"), "spec.parent"),
    ],
)
async def test_kubectl_and_validate_refuse_a_bad_queue(sandbox, written, words):
    with pytest.raises(UserError, match=words):
        await sandbox.apply(written)
    done = await asyncio.to_thread(berth, "validate", given=[written])
    assert (done.exit_code, words in done.stdout) == (1, True)
