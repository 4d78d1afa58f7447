"""What protects a borrower from reclaim, with the real disruption and workload controllers."""

import json
from contextlib import aclosing

import pytest

from berth.sandbox.objects import deployment, priority_class, queue
from tests.builders import budget, node, nodes, pod
from tests.e2e.stage import condition, eventually, is_leaving, path_of
from tests.queues import of, quota

YEAR = 365 * 24 * 3600


@pytest.fixture(autouse=True)
async def owner(stage):
    """The default namespace only borrows, and `owner` is guaranteed two GPUs."""
    await stage.use_namespaces("owner")
    await stage.create(queue("default", quota(0)), queue("owner", quota(2)))
    await stage.start()


async def borrow(stage, name, count, **fields):
    await stage.create(deployment(count, pod(name, gpu=1, labels={"app": name}, **fields)))
    await eventually(lambda: stage.running(name), lambda found: len(found) == count)


async def ask(stage, name, **fields):
    await stage.create(*of("owner", pod(name, **fields)))


async def told(stage, name, words):
    async def message():
        (found,) = await stage.list("Pod", "owner", fieldSelector=f"metadata.name={name}")
        return condition(found, "PodScheduled").get("message", "")

    await eventually(message, lambda found: words in found)


async def starts(stage, name):
    await stage.kubectl("wait", "--for=condition=PodScheduled", f"pod/{name}", "--namespace=owner")


async def pods_of(stage, app):
    return sorted(await stage.bound(labelSelector=f"app={app}"))


async def allows(stage, name, count, *, out_of):
    """Returns once the budget says so, and the operator has had time to see it."""
    fields = "disruptionsAllowed", "currentHealthy"
    await eventually(lambda: stage.status("PodDisruptionBudget", name, *fields), (count, out_of))
    await stage.catch_up()


async def test_other_victims_go_before_those_of_a_budget(stage):
    await stage.create(node("n0", gpu=2))
    # They may not preempt, or their replacements would take the place of the others.
    await stage.sandbox.apply(priority_class("polite", 1000, preemptionPolicy="Never"))
    await borrow(stage, "other", 2, priorityClassName="polite")
    await stage.create(node("n1", gpu=2), budget("kept", minAvailable=1))
    await borrow(stage, "kept", 2)
    await allows(stage, "kept", 1, out_of=2)
    kept = await pods_of(stage, "kept")
    await ask(stage, "first", gpu=2)
    await starts(stage, "first")
    assert (await pods_of(stage, "kept"), await stage.notes("ReclaimPending")) == (kept, [])


async def test_a_budget_that_keeps_one_of_two_puts_the_reclaim_off(stage):
    await stage.create(node("n", gpu=2), budget("kept", minAvailable=1))
    await borrow(stage, "kept", 2)
    await allows(stage, "kept", 1, out_of=2)
    kept = await pods_of(stage, "kept")
    await ask(stage, "owed", gpu=2)
    await told(stage, "owed", "put off by a PodDisruptionBudget of another namespace until")
    warned = await eventually(lambda: stage.notes("ReclaimPending"), bool)
    await stage.catch_up()
    assert {name for name, _ in warned} <= set(kept)
    assert (await pods_of(stage, "kept"), await stage.leaving()) == (kept, [])

    await stage.patch("PodDisruptionBudget", "kept", {"spec": {"minAvailable": 0}})
    await starts(stage, "owed")


async def test_a_budget_with_an_empty_selector_covers_its_namespace(stage):
    await stage.use_namespaces("third")
    await stage.create(*nodes(2, gpu=1), queue("third", quota(0)))
    await borrow(stage, "kept", 1)
    # Its higher priority would spare this one, but for the budget.
    await stage.create(*of("third", pod("other", gpu=1, priorityClassName="high")))
    await stage.kubectl("wait", "--for=condition=Ready", "pod/other", "--namespace=third")
    await stage.create(budget("all", minAvailable=1, selector={}))
    await allows(stage, "all", 0, out_of=1)
    kept = await pods_of(stage, "kept")
    await ask(stage, "first", gpu=1)
    await starts(stage, "first")
    assert await stage.list("Pod", "third") == []
    await ask(stage, "second", gpu=1)
    await told(stage, "second", "put off by a PodDisruptionBudget")
    assert (await pods_of(stage, "kept"), await stage.leaving()) == (kept, [])


async def test_a_year_of_grace_is_cut_to_ten_minutes(stage):
    await stage.create(node("n", gpu=1))
    await borrow(stage, "slow", 1, terminationGracePeriodSeconds=YEAR)
    # The sandbox's kubelet removes a pod at once, so only a watch sees its grace period.
    query = {"watch": "true", "resourceVersion": "0"}
    changes = stage.api.stream(path_of("Pod"), query, silence=60)
    async with aclosing(changes):
        await anext(changes)
        await ask(stage, "owed", gpu=1)
        graces = []
        while not graces:
            changed = (json.loads(line)["object"] for line in await anext(changes))
            graces = [p["metadata"]["deletionGracePeriodSeconds"] for p in changed if is_leaving(p)]
    assert 30 < graces[0] <= 600
    await starts(stage, "owed")


async def test_a_node_critical_daemon_stays(stage):
    daemon = pod(
        "plugin", cpu=1, labels={"app": "plugin"}, priorityClassName="system-node-critical"
    )
    daemons = deployment(1, daemon) | {"kind": "DaemonSet"}
    del daemons["spec"]["replicas"]
    await stage.create(node("n", cpu=4, gpu=2))
    await stage.sandbox.apply(daemons)
    try:
        await eventually(lambda: stage.running("plugin"), ["n"])
        await borrow(stage, "notebook", 1)
        before = await stage.bound()
        await ask(stage, "whole", cpu=4, gpu=2)
        await told(stage, "whole", "would not make room")
        assert (await stage.bound(), await stage.leaving()) == (before, [])
        await stage.kubectl("delete", "pod/whole", "--namespace=owner")
        await ask(stage, "rest", cpu=3, gpu=2)
        await starts(stage, "rest")
        assert list(await stage.bound()) == [name for name in before if "plugin" in name]
    finally:
        await stage.kubectl("delete", "daemonset/plugin")
