import json

import pytest

from benchmarks.peer import KUBE_SCHEDULER, start_kube_scheduler
from berth.sandbox.binaries import find_binaries
from berth.sandbox.objects import queue
from tests.builders import gang, node, nodes, pod, pods
from tests.e2e.stage import eventually, is_leaving
from tests.queues import of, quota

FPGA = "example.com/fpga"
MANAGED = {"managedResources": [{"name": FPGA, "ignoredByScheduler": True}]}


@pytest.fixture
def start(stage, tmp_path):
    async def start(*extenders):
        (tmp_path / "berth.yaml").write_text(json.dumps({"extenders": extenders}))
        return await stage.start(f"--config={tmp_path / 'berth.yaml'}")

    return start


@pytest.mark.parametrize("has_cache", [True, False])
@pytest.mark.parametrize("scheduler", ["berth", KUBE_SCHEDULER])
async def test_one_extender_works_the_same_for_both(stage, start, extender, scheduler, has_cache):
    extender.allows, extender.scores = (lambda name: name != "n0"), {"n0": 10, "n2": 9}
    await stage.create(*nodes(4), node("tiny", cpu=0.5), pod("resident", cpu=1, nodeName="n2"))
    entry = extender.entry(nodeCacheCapable=has_cache, **MANAGED)
    if scheduler == "berth":
        await start(entry)
    else:
        stage.sandbox.binaries |= await find_binaries([KUBE_SCHEDULER], print)
        stage.adopt(start_kube_scheduler(stage.sandbox, extenders=[entry]))
    noted = {"annotations": {"licence": "gold"}}
    await stage.create(pod("p", cpu=1, other={FPGA: 1}, meta=noted), pod("plain"))
    assert (await eventually(stage.bound, lambda bound: len(bound) == 3))["p"] == "n2"
    assert extender.asked == {"p": ["n0", "n1", "n2", "n3"]}
    assert extender.bodies[0]["Pod"]["metadata"]["annotations"] == noted["annotations"]
    assert (extender.bodies[0]["Nodes"] is None) == has_cache

    extender.allows = lambda _: False
    await stage.create(pod("refused", cpu=1, other={FPGA: 1}))
    told = "0/5 nodes are available: 1 Insufficient cpu, 4 node(s) lack a licence."
    await stage.waits("refused", told)


async def test_a_slow_extender_holds_up_only_its_own_pods(stage, start, extender):
    extender.answers.clear()
    await stage.create(node("n"), *(pod(f"a{i}", other={FPGA: 1}) for i in range(20)), pod("plain"))
    await start(extender.entry(httpTimeout="1h", **MANAGED))
    await eventually(stage.bound, {"plain": "n"})
    extender.answers.set()
    await eventually(stage.bound, lambda bound: len(bound) == 21)


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (None, "did not answer within 200ms"),
        ((500, "out of order"), "answered 500 out of order"),
        ((200, "[1]"), "malformed filter result"),
        ((200, '{"Error": "no licence server"}'), "no licence server"),
    ],
)
async def test_a_broken_extender_s_pods_wait_unless_it_is_ignorable(
    stage, start, extender, reply, words
):
    extender.reply = reply
    if reply is None:
        extender.answers.clear()
    await stage.create(*nodes(2), pod("strict", other={FPGA: 1}), pod("lenient"))
    await start(
        extender.entry(httpTimeout="200ms", ignorable=True),
        extender.entry(httpTimeout="200ms", **MANAGED),
    )
    assert (await stage.waits("strict", words))["reason"] == "SchedulerError"
    await eventually(stage.bound, lambda bound: list(bound) == ["lenient"])


async def test_a_gang_evicts_only_where_the_extender_allows_it(stage, start, extender):
    extender.allows = lambda name: name != "n0"
    low = [pod(f"low-{index}", cpu=4, nodeName=f"n{index}") for index in range(3)]
    await stage.create(*nodes(3), *low, *gang("g", 2, cpu=4, priorityClassName="high"))
    await start(extender.entry())
    await eventually(stage.bound, lambda bound: sorted(bound) == ["g-0", "g-1", "low-0"])


async def test_a_reclaim_evicts_only_where_the_extender_allows_it(stage, start, extender):
    extender.allows = lambda name: name != "n0"
    await stage.use_namespaces("borrower")
    queues = queue("default", quota(2)), queue("borrower", quota(0))
    lent = of("borrower", *pods("lent", 2, gpu=1, nodeName="n0"))
    await stage.create(node("n0", gpu=2), *queues, *lent, pod("owed", gpu=2))
    await start(extender.entry())
    await eventually(lambda: stage.mark("owed"), bool)
    await stage.catch_up()
    assert extender.asked["owed"] == ["n0"]

    async def borrowers():
        return [
            p["metadata"]["name"] for p in await stage.list("Pod", "borrower") if not is_leaving(p)
        ]

    assert await borrowers() == ["lent-0", "lent-1"]
    await stage.create(*of("borrower", pod("more", gpu=2, nodeName="n1")), node("n1", gpu=2))
    await eventually(stage.bound, {"owed": "n1"})
    assert await borrowers() == ["lent-0", "lent-1"]
