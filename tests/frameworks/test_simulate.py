"""`berth simulate` forms the same gangs from the same table."""

from copy import deepcopy

import pytest
import yaml

from berth.model import kinds
from berth.model.snapshot import reduced
from tests.builders import node
from tests.checkout import MANIFESTS
from tests.commands import bindings, pending, simulated
from tests.frameworks.manifests import (
    ANNOTATED,
    EXCLUSIVE_GROUPS,
    EXCLUSIVE_JOBS,
    IN_A_RACK,
    job_set,
    jobs,
    lws,
    mpi_job,
    pytorch_job,
    racks,
    ray,
    ray_workers,
    template,
    train_job,
)
from tests.frameworks.played import Played

ON_TWO_HOSTS = ray_workers("g", 2, template(IN_A_RACK), numOfHosts=2)


@pytest.mark.parametrize(
    "workload",
    [
        lws("w", 3, 2),
        lws("w", 3, 2, EXCLUSIVE_GROUPS),
        lws("w", 2, 3, None, worker=template(IN_A_RACK), startupPolicy="LeaderReady"),
        job_set("w", jobs("a", 3, 2)),
        job_set("w", jobs("a", 2, 2), annotations=ANNOTATED | EXCLUSIVE_JOBS),
        job_set("w", jobs("a", 3, 2), annotations=EXCLUSIVE_JOBS),
        job_set("w", jobs("a", 1, 3, template(IN_A_RACK)), annotations=None),
        ray("RayCluster", "w", ON_TWO_HOSTS),
        ray("RayJob", "w", ray_workers("g", 6), submissionMode="HTTPMode"),
        ray("RayService", "w", ray_workers("g", 3), annotations=IN_A_RACK),
        pytorch_job("w", 5),
        mpi_job("w", 5, launcherCreationPolicy="WaitForWorkersReady"),
    ],
)
def test_it_binds_as_many_as_the_operator(workload):
    cluster = racks(a=2, b=2, c=1)
    result = simulated(*cluster, workload)
    assert (len(bindings(result)), result["warnings"]) == (
        len(Played(*cluster, workload).bound),
        [],
    )


def test_of_a_job_set_s_stages_the_largest_is_planned():
    stages = jobs("fetch", 1, 1), jobs("train", 1, 3, after="fetch"), jobs("z", 1, 2, after="train")
    result = simulated(*racks(a=3), job_set("w", *stages))
    assert (list(bindings(result)), pending(result)) == ([f"w-train-0-{at}" for at in range(3)], {})
    assert "one stage is planned, without fetch, z" in result["notes"][-1]


def test_a_submitter_may_run_beside_the_head():
    result = simulated(node("n", cpu=1), ray("RayJob", "w", submissionMode="SidecarMode"))
    assert "short of 1500m cpu" in pending(result)["w-head-0"]


def test_a_train_job_is_doubted():
    (warning,) = simulated(node("n"), train_job("w"))["warnings"]
    assert "its pods come from a training runtime" in warning


@pytest.mark.parametrize(("name", "pods"), [("vllm", 4), ("jobset", 9)])
def test_the_examples_keep_each_group_or_job_in_a_rack(name, pods):
    example = yaml.safe_load((MANIFESTS / "examples" / f"{name}.yaml").read_text())
    sizes = {"a": 1, "b": pods // 2, "c": pods // 2}
    cluster = [
        node(f"{r}{at}", gpu=8, labels={"example.com/rack": r})
        for r, n in sizes.items()
        for at in range(n)
    ]
    bound = bindings(simulated(*cluster, example))
    assert len(bound) == pods
    for part in ("vllm-0", "vllm-1") if name == "vllm" else ("train-workers-0", "train-workers-1"):
        assert len({on[0] for pod, on in bound.items() if pod.startswith(part)}) == 1


def snapshot_of(played):
    for each in deepcopy(list(played.objects.values())):
        if each["kind"] == "Pod":
            each["spec"].setdefault("priority", 0)
        yield reduced(each, kinds.kind_of(each).kept)


@pytest.mark.parametrize(
    ("workload", "slow", "late"),
    [
        (lws("w", 1, 3, EXCLUSIVE_GROUPS, startupPolicy="LeaderReady"), "w-0", 2),
        (lws("w", 2, 3, EXCLUSIVE_GROUPS), "", 0),
        (job_set("w", jobs("a", 1, 1), jobs("b", 1, 2, once_ready="a")), "w-a-0-0", 2),
        (job_set("w", jobs("a", 1, 1), jobs("b", 1, 9, after="a")), "", 0),
        (job_set("w", jobs("a", 2, 3), annotations=EXCLUSIVE_JOBS), "", 0),
        (ray("RayService", "w", ON_TWO_HOSTS), "", 0),
        (mpi_job("w", 2, launcherCreationPolicy="WaitForWorkersReady"), "w-worker-0", 1),
    ],
)
def test_over_a_snapshot_only_the_late_members_are_new(workload, slow, late):
    played = Played(*racks(a=3, b=3))
    played.slow_to_start.add(slow)
    stored = list(snapshot_of(played.apply(workload)))
    for result in (simulated(*stored), simulated(*stored, workload)):
        assert (len(bindings(result)), pending(result), result["replaced"]) == (late, {}, [])
