"""simulate, explain, snapshot and validate, beside a real API server and the live operator."""

import asyncio
import json

import pytest

from berth.kube.client import ApiError
from berth.sandbox.objects import deployment, pod_group, policy
from tests import commands
from tests.builders import budget, container, expression, gang, matching, node, nodes, pod, pods
from tests.checkout import MANIFESTS
from tests.commands import bindings, evictions, pending
from tests.e2e.stage import eventually, path_of
from tests.jobs import job
from tests.offline.manifests import web
from tests.rebalancing import OVERLOADED, rebalancing
from tests.storage import LOCAL, claim, mounting, volume


@pytest.fixture
def ask(stage):
    def ask(*arguments, run=commands.answer, given=None):
        access = stage.sandbox.write_kubeconfig("asking", stage.sandbox.token, stage.server)
        return asyncio.to_thread(run, *arguments, f"--kubeconfig={access}", given=given)

    return ask


async def test_simulate_decides_as_the_live_operator_does(stage, ask):
    def pool(name):
        return {"nodeSelector": {"pool": name}}

    def in_pool(name, count, **fields):
        return nodes(count, name, labels={"pool": name}, **fields)

    crowd = deployment(3, pod("web", cpu=3, labels={"app": "web"}, **pool("web")))
    await stage.create(in_pool("web", 1, cpu=10)[0], crowd)
    await stage.start()
    await eventually(lambda: stage.running("web"), ["web0"] * 3)
    stage.stop_operators()
    low = [pod(f"low-{index}", cpu=2, nodeName=f"full{index // 2}") for index in range(8)]
    await stage.create(
        *in_pool("web", 4, cpu=10)[1:], *in_pool("free", 9), *in_pool("full", 4), *low
    )
    await eventually(lambda: stage.list("Pod", fieldSelector="status.phase=Pending"), [])
    high = {"priorityClassName": "high", **pool("full")}
    await stage.create(
        *pods("plain", 12, cpu=1, **pool("free")), *gang("g", 5, cpu=2, **pool("free"))
    )
    await stage.create(
        *gang("urgent", 2, cpu=4, **high), pod("single", cpu=2, **high), pod("giant", cpu=99)
    )
    await stage.create(
        rebalancing(spec={"podSelector": matching(app="web")}, overloaded=OVERLOADED)
    )

    planned = await ask("simulate", "--live", "--seed=7")
    assert planned["warnings"] == []
    for output in ("json", "yaml"):
        saved = await ask("snapshot", "-o", output, run=commands.berth)
        assert commands.answer("simulate", "--seed=7", given=saved.stdout) == planned
    assert sorted(reason for *_, reason in evictions(planned)) == ["Overloaded", *["Preempted"] * 5]

    before = await stage.bound()
    await stage.start("--seed=7")
    (moved_to,) = (to for _, _, to, reason in evictions(planned) if reason == "Overloaded")
    await eventually(lambda: stage.running("web"), ["web0", "web0", moved_to])
    after = await eventually(stage.bound, lambda now: bindings(planned).keys() <= now.keys())
    assert {name: after[name] for name in bindings(planned)} == bindings(planned)
    assert sorted(before.keys() - after.keys()) == [name for name, *_ in evictions(planned)]
    await stage.waits("giant", pending(planned)["giant"].partition(" The nearest")[0])


async def test_files_lie_over_the_cluster_and_nothing_is_written(stage, proxy, ask):
    await stage.start()
    await stage.create(node("n"), web(3), pod("theirs", cpu=2, schedulerName="default-scheduler"))
    await eventually(lambda: stage.running("web"), ["n"] * 3)
    stage.stop_operators()
    proxy.writes.clear()
    result = await ask("simulate", "--live", given=[web(4)])
    assert (bindings(result), list(pending(result)), result["replaced"]) == (
        {"web-0": "n"},
        ["theirs"],
        [],
    )
    told = await ask("explain", "pod/theirs", "--context=sandbox")
    assert told["nearestMisses"][0]["short"] == {"cpu": "1"}
    assert proxy.writes == []


async def test_a_snapshot_has_no_environment_commands_or_secrets(stage, ask):
    telling = container(
        command=["hunter2"], args=["hunter2"], env=[{"name": "KEY", "value": "hunter2"}]
    )
    secret = [{"name": "s", "secret": {"secretName": "hunter2"}}]
    fields = {"containers": [telling], "volumes": secret + mounting("data")["volumes"]}
    disk = {
        "driver": "disks.example.com",
        "volumeHandle": "h",
        "volumeAttributes": {"key": "hunter2"},
    }
    template = pod("web", labels={"app": "web", "revision": "1e3"}, **fields)
    await stage.sandbox.apply(
        *nodes(2), deployment(1, template), LOCAL, claim("data"), volume("v", "n1", csi=disk)
    )
    await eventually(lambda: stage.list("Pod"), bool)
    await eventually(lambda: stage.status("PersistentVolume", "v", "phase"), "Available")
    saved = (await ask("snapshot", run=commands.berth)).stdout
    assert "hunter2" not in saved
    planned = bindings(commands.answer("simulate", given=saved))
    assert [on for name, on in planned.items() if name.startswith("web")] == ["n1"]


@pytest.mark.parametrize("program", ["kustomize", "kubectl"])
def test_k_builds_with_either_program(sandbox, tools, program, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    found = sandbox.binaries.get(program, tools._folder / program)
    (tmp_path / "bin" / program).symlink_to(found)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    overlay = {"bases": ["../base"], "namespace": "shop", "replicas": [{"name": "web", "count": 6}]}
    files = {
        "base/web.yaml": web(1),
        "base/kustomization.yaml": {"resources": ["web.yaml"]},
        "prod/kustomization.yaml": overlay,
        "none/kustomization.yaml": {"resources": []},
        "broken/kustomization.yaml": {"resources": ["gone.yaml"]},
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps(content))
    result = commands.answer("simulate", "-k", tmp_path / "prod", given=[node("n")])
    assert (list(pending(result)), result["warnings"]) == (["shop/web-4", "shop/web-5"], [])
    asked = "explain", "deployment/web", "-n", "shop", "-k", tmp_path / "prod"
    assert commands.answer(*asked, given=[node("n")])["state"] == "Waiting"
    (empty,) = commands.answer("simulate", "-k", tmp_path / "none", given=[node("n")])["warnings"]
    assert "is empty" in empty
    done = commands.berth("simulate", "-k", tmp_path / "broken", given=[node("n")])
    assert (done.exit_code, "gone.yaml" in done.stderr) == (2, True)


def test_the_shipped_manifests_give_no_warning(tools):
    for manifests in (tools.chart(agent={"enabled": True}), tools.kustomized(MANIFESTS)):
        result = commands.simulated(*nodes(3), *manifests)
        assert (result["warnings"], bool(result["bindings"])) == ([], True)


async def test_a_drain_is_warned_of_where_the_eviction_is_refused(stage, ask):
    async def is_evictable():
        (found,) = await stage.list("Pod")
        name = found["metadata"]["name"]
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        try:
            path = path_of("Pod", name, "eviction")
            await stage.api.send("POST", path, eviction, query={"dryRun": "All"}, attempts=1)
        except ApiError as error:
            assert error.status == 429
            return False
        return True

    def counted():
        return stage.status("PodDisruptionBudget", "web", "currentHealthy", "disruptionsAllowed")

    await stage.create(*nodes(2), web(1, nodeName="n0"), budget("web", maxUnavailable=0))
    await eventually(counted, (1, 0))
    (warning,) = (await ask("simulate", "--live", "--drain=n0"))["warnings"]
    assert "PodDisruptionBudget default/web" in warning and not await is_evictable()
    await stage.patch("PodDisruptionBudget", "web", {"spec": {"maxUnavailable": 1}})
    await eventually(counted, (1, 1))
    assert (await ask("simulate", "--live", "--drain=n0"))["warnings"] == []
    assert await is_evictable()


async def test_a_tenant_is_told_what_the_status_says(stage, ask_as):
    def ask(target, **how):
        resources = "pods", "deployments.apps", "jobs.batch", "podgroups.scheduling.berth.dev"
        return ask_as("role", resources, "explain", target, **how)

    await stage.start()
    await stage.create(
        node("n"), web(2, cpu=3), job("train", 2, cpu=9), pod("x", schedulerName="other")
    )
    await eventually(lambda: stage.running("web"), ["n"])
    told = await eventually(lambda: ask("deployment/web"), lambda told: "message" in told)
    assert told["summary"].startswith("1 of its 2 pod(s) have a node. For pod default/web-")
    assert (told["state"], told["reason"], told["fromStatus"]) == ("Waiting", "Unschedulable", True)
    assert "Insufficient cpu" in told["message"]
    await eventually(lambda: ask("job/train"), lambda told: "0 of 2 fit" in str(told.get("group")))
    await eventually(
        lambda: ask("podgroup/job-train"), lambda told: "0 of 2 fit" in told["summary"]
    )
    untried = (await ask("pod/x", run=commands.berth)).stdout
    assert untried.startswith("pod default/x waits. No scheduler has tried it. Its schedulerName")
    for target, words in (
        ("pod/gone", "there is no Pod 'gone'"),
        ("sts/s", "nor read StatefulSet"),
    ):
        done = await ask(target, run=commands.berth)
        assert (done.exit_code, words in done.stderr) == (2, True)


async def test_kinds_that_may_not_be_listed_leave_an_answer_and_a_warning(stage, ask_as):
    await stage.create(node("n"), pod("p"))
    result = await ask_as(
        "clusterrole", ("nodes", "pods"), "simulate", "--live", "--fail-on=pending"
    )
    (warning,) = result["warnings"]
    assert (bindings(result), "resourcequotas" in warning) == ({"p": "n"}, True)
    assert "queues.scheduling.berth.dev" in warning and "volcano" not in warning


ROLE = {"name": "r", "selector": {}, "minMember": 1}
CANDIDATES = [
    policy("p"),
    policy("P"),
    policy("p") | {"spec": None},
    policy("p") | {"sepc": {}},
    policy("p") | {"metadata": {"name": "p", "lables": {}}},
    policy("p") | {"metadata": {"name": "p", "labels": {"a b": "c"}}},
    *(policy("p", precedence=each) for each in (1.0, 1.5, "1", True, None, 2**31)),
    *(
        policy("p", podSelector=each)
        for each in (matching(a=1), matching(**{"-": "x"}), [], matching(a=""))
    ),
    policy("p", podSelector={"matchExpressions": [expression("a", "Exists", "x")]}),
    policy("p", nodeLabelSelector={}),
    *(policy("p", scoring={"resources": each}) for each in ({}, {"gpu": 1}, {"cpu": 0})),
    policy("p", scoring={"strategy": "LeastFragmented"}),
    policy("p", scoring={"strategy": "LeastFragmented", "resources": {"gpu": 1}}),
    policy("p", plugins=[{"name": "a"}, {"name": "a"}]),
    policy("p", network={"maxUtilization": 101}),
    rebalancing(repair=["Taints", "Taints"]),
    rebalancing(overloaded={"above": {"cpu": 50}, "target": {"cpu": 60}}),
    rebalancing(overloaded={"above": {"gpu": 50}, "target": {"gpu": 60}}),
    rebalancing(overloaded={"above": {"cpu": 50}, "target": {"memory": 60}}),
    rebalancing(overloaded={"target": {"cpu": 60}}),
    rebalancing(overloaded={"above": {"gpu": 50}}),
    pod_group("g" * 63, 1),
    pod_group("g" * 64, 1),
    pod_group("g", 0),
    {k: v for k, v in pod_group("g", 1).items() if k != "spec"},
    *(
        pod_group("g", 1, minResources={"cpu": q})
        for q in (0.5, "0.5", 2, -1, "-1", "1GB", "1e3", "-0", True)
    ),
    pod_group("g", 1, roles=[ROLE, ROLE]),
    pod_group("g", 1, topology={"required": ["a", "a"]}),
]


async def test_validate_agrees_with_the_api_server(sandbox):
    async def is_accepted(manifest):
        query = {"dryRun": "All", "fieldValidation": "Strict"}
        try:
            await sandbox.api.send("POST", path_of(manifest["kind"]), manifest, query=query)
        except ApiError:
            return False
        return True

    verdicts = [
        (commands.berth("validate", given=[m]).exit_code == 0, await is_accepted(m))
        for m in CANDIDATES
    ]
    assert [
        json.dumps(m)
        for m, (ours, theirs) in zip(CANDIDATES, verdicts, strict=True)
        if ours != theirs
    ] == []
    assert 10 < verdicts.count((True, True)) < len(verdicts) - 10
