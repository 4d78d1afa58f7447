import asyncio
from contextlib import suppress
from functools import partial

import pytest

from berth.errors import UserError
from berth.kube import timestamps
from berth.kube.client import MERGE_PATCH
from berth.model.kinds import NODE_METRICS, POD_METRICS
from berth.model.node import HOSTNAME, ZONE
from berth.sandbox.objects import deployment
from tests.builders import (
    PREFERRED,
    budget,
    container,
    expression,
    node,
    nodes,
    pod,
    schemaless_crd,
    taint,
)
from tests.e2e.stage import condition, eventually
from tests.rebalancing import (
    GENEROUS,
    OVERLOADED,
    preferring,
    rebalancing,
    shy_of,
    soft_spread,
    zoned,
)

A, B = node("a", cpu=10), node("b", cpu=10)
BALANCE = rebalancing(intervalSeconds=1, overloaded=OVERLOADED)


def app(name, size, prefers="a", **fields):
    term = {
        "weight": 100,
        "preference": {"matchExpressions": [expression(HOSTNAME, "In", prefers)]},
    }
    affinity = {"nodeAffinity": {PREFERRED: [term]}}
    return deployment(size, pod(name, labels={"app": name}, affinity=affinity, **fields))


def listed(stage, field):
    async def probe():
        return (await stage.status("SchedulingPolicy", "balance", "rebalance") or {}).get(field)

    return probe


def moved(stage, kind):
    """The notes of the Moved events on objects of this kind."""

    async def probe():
        events = await stage.list("Event", fieldSelector=f"reason=Moved,regarding.kind={kind}")
        return sorted(each["note"] for each in events)

    return probe


async def crowded(stage, workload, size, *options):
    """All replicas run on a, and b is empty."""
    operator = await stage.start(*options)
    await stage.create(A, workload)
    await eventually(lambda: stage.running("web"), ["a"] * size)
    await stage.create(B)
    return operator


async def test_a_dry_run_and_then_replacements_land_where_planned_and_nothing_moves_again(stage):
    operator = await crowded(stage, app("web", 9, cpu=1), 9)
    await stage.create(rebalancing(mode="DryRun", intervalSeconds=1, overloaded=OVERLOADED))
    for move in await eventually(listed(stage, "moves"), lambda moves: len(moves or []) == 2):
        assert move == {"pod": move["pod"], "from": "a", "to": "b", "reason": "Overloaded"}
    assert await stage.running("web") == ["a"] * 9

    await stage.patch("SchedulingPolicy", "balance", {"spec": {"rebalance": {"mode": "Active"}}})
    await eventually(lambda: stage.running("web"), ["a"] * 7 + ["b"] * 2)
    await eventually(listed(stage, "moves"), [])
    await eventually(moved(stage, "Pod"), ["Moving from a to b: Overloaded, by policy balance"] * 2)
    recent = await eventually(listed(stage, "recent"), lambda recent: len(recent) == 2)
    assert [(each["detail"], each["outcome"]) for each in recent] == [
        ("cpu 80% to 70%", "landed"),
        ("cpu 90% to 80%", "landed"),
    ]
    assert await operator.metric("berth_moves_total", reason="Overloaded", outcome="landed") == 2
    told = sorted(
        f"Moving pod {each['pod'].removeprefix('default/')} from a to b:"
        f" Overloaded ({each['detail']}), by policy balance"
        for each in recent
    )
    await eventually(moved(stage, "ReplicaSet"), told)
    await eventually(moved(stage, "Deployment"), told)
    assert told[0] in await stage.kubectl("describe", "deployment/web")


async def test_every_one_of_a_hundred_replacements_lands_on_its_planned_node(stage):
    operator = await stage.start()
    await stage.create(node("a", cpu=100), *(app(f"w{i}", 10, cpu=1) for i in range(10)))
    await eventually(stage.bound, lambda bound: len(bound) == 100)
    await stage.create(*nodes(5, cpu=30))
    overloaded = {"above": {"cpu": 80}}
    limits = GENEROUS | {"perWorkload": 5}
    await stage.patch("Node", "a", {"spec": {"taints": [taint("retired")]}})
    await stage.create(
        rebalancing(intervalSeconds=1, repair=["Taints"], overloaded=overloaded, limits=limits)
    )
    await eventually(lambda: operator.metric("berth_moves_total", outcome="landed"), 100)
    await eventually(stage.bound, lambda bound: len(bound) == 100 and "a" not in bound.values())
    assert await operator.metric("berth_moves_total", outcome="elsewhere") == 0


async def test_a_budget_s_refusal_ends_the_move_and_is_reported(stage, proxy):
    operator = await crowded(stage, app("web", 1, cpu=9), 1)
    proxy.hold("/poddisruptionbudgets")
    await stage.patch("Node", "b", {"status": {"allocatable": {"cpu": "16"}}}, "status")
    await stage.create(budget("web", minAvailable=1), BALANCE)
    await eventually(listed(stage, "blocked"), lambda told: "disruption budget" in str(told))
    await eventually(lambda: stage.notes("EvictionRefused"), lambda notes: len(notes) == 1)
    assert await operator.metric("berth_moves_total", outcome="refused") == 1
    await eventually(listed(stage, "inFlight"), [])
    assert await stage.running("web") == ["a"]
    await stage.create(pod("needs-all-of-b", cpu=16))
    await eventually(stage.bound, lambda bound: "needs-all-of-b" in bound)


async def test_nobody_is_evicted_until_the_move_is_written_down(stage, proxy):
    operator = await crowded(stage, app("web", 3, cpu=3), 3)
    proxy.fail("PATCH", "/schedulingpolicies/balance/status", 500, times=10_000)
    await stage.create(BALANCE)
    await eventually(lambda: operator.metric("berth_moves_total", outcome="abandoned"), bool)
    assert [path for _, path in proxy.writes if path.endswith("/eviction")] == []


async def test_a_stateful_set_s_hold_and_cooldown_survive_a_restart(stage):
    stateful = app("web", 3, cpu=3) | {"kind": "StatefulSet"}
    stateful["spec"]["template"]["metadata"]["finalizers"] = ["example.com/linger"]
    await crowded(stage, stateful, 3)
    empties = {"above": {"cpu": 50}, "target": {"cpu": 30}}
    await stage.patch("Node", "b", {"status": {"allocatable": {"cpu": "20"}}}, "status")
    await stage.create(rebalancing(intervalSeconds=1, cooldownSeconds=600, overloaded=empties))
    (victim,) = await eventually(stage.leaving, bool)
    stage.stop_operators()

    await stage.create(pod("rival", cpu=18))
    await stage.start()
    await stage.waits("rival", "Insufficient cpu")
    await stage.patch("Pod", victim, {"metadata": {"finalizers": None}})
    await eventually(lambda: stage.running("web"), ["a", "a", "b"])
    await eventually(listed(stage, "blocked"), lambda told: "cooldown" in str(told))


async def test_two_moves_let_a_large_pod_start(stage):
    await stage.create(*nodes(3, gpu=8))
    await stage.start()
    for at, sizes in enumerate([(4, 2, 1), (4, 2), (4, 2, 1)]):
        await stage.create(*(app(f"w{at}{gpus}", 1, f"n{at}", gpu=gpus) for gpus in sizes))
    await eventually(
        lambda: stage.list("Pod", fieldSelector="status.phase=Running"), lambda p: len(p) == 8
    )
    defragment = {"enabled": True, "afterSeconds": 1}
    await stage.create(pod("big", gpu=4), rebalancing(intervalSeconds=1, defragment=defragment))
    await eventually(stage.bound, lambda bound: "big" in bound and len(bound) == 9)
    await eventually(moved(stage, "Pod"), lambda notes: len(notes) == 2)


async def test_a_nearly_idle_node_is_emptied(stage):
    await crowded(stage, app("web", 2, cpu=0.5), 2)
    await stage.create(pod("base", cpu=5, nodeName="b"))
    await stage.create(rebalancing(intervalSeconds=1, consolidate={"below": {"cpu": 20}}))
    await eventually(lambda: stage.running("web"), ["b", "b"])


async def test_a_replacement_that_asks_for_more_takes_the_held_room(stage):
    stateful = app("web", 3, cpu=3) | {"kind": "StatefulSet"}
    stateful["spec"]["updateStrategy"] = {"type": "OnDelete"}
    await crowded(stage, stateful, 3)
    grown = {"template": {"spec": {"containers": [container(cpu="3100m")]}}}
    await stage.patch("StatefulSet", "web", {"spec": grown})
    await eventually(lambda: stage.status("StatefulSet", "web", "observedGeneration"), 2)
    await stage.create(pod("base", cpu=4, nodeName="b"), BALANCE)
    (move,) = await eventually(listed(stage, "recent"), bool)
    assert (move["to"], move["outcome"]) == ("b", "landed")
    replacement = await stage.get("Pod", move["pod"].removeprefix("default/"))
    assert replacement["spec"]["containers"][0]["resources"]["requests"] == {"cpu": "3100m"}


async def test_soft_rules_are_improved_and_consolidation_keeps_them(stage):
    workloads = {"twins": {}, "spread": soft_spread("spread"), "cheap": preferring(ZONE, b=50)}
    a, b = zoned("ab")
    await stage.create(a)
    await stage.start()
    await stage.create(
        *(deployment(2, pod(k, cpu=0.1, labels={"app": k}, **v)) for k, v in workloads.items())
    )
    await eventually(stage.bound, lambda bound: len(bound) == 6)
    improve, below = ["Duplicates", "TopologySpread", "NodeAffinity"], {"below": {"cpu": 30}}
    await stage.create(b, rebalancing(intervalSeconds=1, improve=improve, consolidate=below))
    for name in workloads:
        await eventually(partial(stage.running, name), ["a", "b"])
    await eventually(listed(stage, "blocked"), lambda told: "cannot be emptied" in str(told))
    await eventually(listed(stage, "recent"), lambda recent: len(recent) == 3)


async def test_consolidation_keeps_replicas_apart_and_spares_a_node_that_must_stay(stage):
    a, b, c, d = zoned("abcd")
    await stage.create(a, b, c)
    await stage.start()
    await stage.create(
        deployment(3, pod("web", cpu=1, labels={"app": "web"}, **shy_of("web", ZONE)))
    )
    await eventually(lambda: stage.running("web"), ["a", "b", "c"])
    d["metadata"]["annotations"] = {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}
    await stage.create(d | {"spec": {"unschedulable": True}}, pod("base", cpu=1, nodeName="d"))
    await stage.create(rebalancing(intervalSeconds=1, consolidate={"below": {"cpu": 30}}))
    await eventually(
        listed(stage, "blocked"),
        lambda told: str(told).count("anti-affinity worse") == 3 and "scale-down" in str(told),
    )
    assert await listed(stage, "recent")() == []


async def test_one_of_four_replicas_moves_and_a_node_s_condition_moves_none(stage):
    pressed = node("pressed", cpu=1)
    await stage.create(A, pressed)
    operator = await stage.start()
    await stage.create(
        app("web", 4, cpu=1.5), app("only", 1, cpu=2.5), app("rest", 1, "pressed", cpu=0.1)
    )
    for name, on in (("web", ["a"] * 4), ("only", ["a"]), ("rest", ["pressed"])):
        await eventually(partial(stage.running, name), on)
    await stage.create(B)
    pressure = {
        "conditions": [{"type": kind, "status": "True"} for kind in ("Ready", "DiskPressure")]
    }
    await stage.patch("Node", "pressed", {"status": pressure}, "status")
    await stage.patch(
        "Node", "pressed", {"spec": {"taints": [taint("node.kubernetes.io/disk-pressure")]}}
    )
    operator.process.kill()  # the next one starts with all of this in view
    await stage.create(rebalancing(intervalSeconds=1, overloaded=OVERLOADED, repair=["Taints"]))
    await stage.start()
    await eventually(lambda: stage.running("web"), ["a", "a", "a", "b"])
    await eventually(listed(stage, "recent"), lambda recent: len(recent) == 1)
    assert (await stage.running("only"), await stage.running("rest")) == (["a"], ["pressed"])


async def test_a_pod_whose_template_names_its_node_is_not_evicted_in_vain(stage):
    await crowded(stage, app("web", 3, cpu=3, nodeName="a"), 3)
    await stage.create(BALANCE)
    await eventually(listed(stage, "blocked"), lambda told: "template names" in str(told))


@pytest.mark.parametrize(
    "stuck",
    [{"nodeSelector": {"no-such": "node"}}, {"priorityClassName": "no-such-class"}],
    ids=["pending", "not created"],
)
async def test_the_only_ready_pod_of_a_stuck_rollout_stays_until_it_is_undone(stage, stuck):
    web = app("web", 2, cpu=1)
    web["spec"]["strategy"] = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
    await crowded(stage, web, 2)
    await stage.patch("Deployment", "web", {"spec": {"template": {"spec": stuck}}})
    await eventually(
        lambda: stage.list("ReplicaSet"),
        lambda sets: [s["spec"]["replicas"] for s in sets] == [1, 1],
    )
    await eventually(lambda: stage.running("web"), ["a"])
    await stage.patch("Node", "a", {"spec": {"taints": [taint("retired")]}})
    await stage.create(rebalancing(intervalSeconds=1, repair=["Taints"], cooldownSeconds=600))
    await eventually(listed(stage, "blocked"), lambda told: "unready replica" in str(told))
    assert (await stage.running("web"), await moved(stage, "Pod")()) == (["a"], [])

    await stage.kubectl("rollout", "undo", "deployment/web")
    await eventually(lambda: stage.running("web"), ["b", "b"])
    (cooldown,) = await listed(stage, "cooldowns")()
    assert cooldown["ownerUID"] == (await stage.get("Deployment", "web"))["metadata"]["uid"]


async def test_two_deployments_keep_each_other_s_entries(stage):
    await stage.create(A, pod("fixed", cpu=9, nodeName="a"), BALANCE)
    await stage.start()
    await stage.start("--scheduler-name=other")
    await eventually(listed(stage, "blocked"), lambda told: len(told or []) == 2)
    assert [each.get("writer") for each in await listed(stage, "blocked")()] == [None, "other"]


@pytest.fixture
async def report_usage(stage):
    """Serves metrics.k8s.io from CRDs, and keeps the figures fresh."""
    reporters = []

    async def report(kind, namespace, name, cpu):
        usage = {"cpu": f"{cpu * 10**9}n", "memory": "1024Ki"}
        figures = {
            "usage": usage,
            "containers": [{"usage": usage}] * bool(namespace),
            "window": "10m",
        }
        meta = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}}
        await stage.api.send("POST", kind.path(namespace), meta | figures)
        while True:
            fresh = {"timestamp": timestamps.now()}
            await stage.api.send(
                "PATCH", kind.path(namespace, name), fresh, content_type=MERGE_PATCH
            )
            await asyncio.sleep(0.5)

    async def start(of_nodes, of_pods):
        await stage.sandbox.apply(
            schemaless_crd(NODE_METRICS, "Cluster"), schemaless_crd(POD_METRICS)
        )
        await stage.kubectl("wait", "--for=condition=Established", "crd", "--all")
        reports = [report(POD_METRICS, "default", *each) for each in of_pods.items()]
        reports += [report(NODE_METRICS, "", *each) for each in of_nodes.items()]
        reporters.append(asyncio.gather(*reports))

    yield start
    for each in reporters:
        each.cancel()
        with suppress(asyncio.CancelledError):
            await each
        await stage.kubectl("delete", f"crd/{NODE_METRICS}", f"crd/{POD_METRICS}")


async def test_by_usage_it_needs_figures_and_moves_once_while_they_lag(stage, report_usage):
    await crowded(stage, app("web", 3, cpu=0.1), 3)
    by_usage = OVERLOADED | {"source": "Usage", "forSeconds": 1}
    await stage.create(rebalancing(intervalSeconds=1, overloaded=by_usage))

    async def known():
        return condition(await stage.get("SchedulingPolicy", "balance"), "UsageKnown")

    assert "install metrics-server" in (await eventually(known, bool))["message"]
    await report_usage({"a": 9, "b": 1}, dict.fromkeys(await stage.bound(), 3))
    await eventually(lambda: stage.running("web"), ["a", "a", "b"])
    await eventually(listed(stage, "moves"), [])
    await eventually(known, lambda found: found["status"] == "True")
    await eventually(listed(stage, "settling"), [{"node": "a"}, {"node": "b"}])
    await eventually(moved(stage, "Pod"), lambda notes: len(notes) == 1)


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ({"overloaded": {"above": {"cpu": 70}, "target": {"cpu": 80}}}, "higher than above"),
        ({"overloaded": {"above": {"cpu": 101}}}, "less than or equal to 100"),
        ({"consolidate": {"below": {"cpu": -1}}}, "greater than or equal to 0"),
        ({"overloaded": {"source": "Usage", "above": {"pods": 9}}}, "only cpu, memory and network"),
        ({"overloaded": {"above": {"network": 9}}}, "needs source Usage"),
        ({"repair": ["Taint"]}, "Unsupported value"),
        ({"improve": ["Taints"]}, "Unsupported value"),
        ({"windows": [{"from": "25:00", "to": "06:00"}]}, "from: .*must be a time of day"),
        ({"windows": [{"days": ["Monday"]}]}, "Unsupported value"),
        ({"minReplicas": 0}, "greater than or equal to 1"),
        ({"ignoredTaints": ["key=value"]}, "ignoredTaints"),
    ],
)
async def test_kubectl_refuses_a_bad_section(sandbox, section, words):
    with pytest.raises(UserError, match=words):
        await sandbox.apply(rebalancing(**section))
