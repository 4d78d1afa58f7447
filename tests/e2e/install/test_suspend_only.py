"""The admission policy that holds Berth's right to patch Jobs to `spec.suspend`."""

import json
import os

import pytest

from berth.kube.client import MERGE_PATCH, ApiError, open_api
from berth.model.kinds import JOBS
from berth.sandbox.control_plane import start_sandbox
from tests.checkout import MANIFESTS
from tests.e2e.stage import create, eventually
from tests.e2e.tools import CHART
from tests.jobs import job

OWNER = {"apiVersion": "v1", "kind": "ConfigMap", "name": "other", "uid": "other"}
REFUSED = [
    {"metadata": {"labels": {"added": "yes"}}},
    {"metadata": {"annotations": None}},
    {"metadata": {"annotations": {"note": "changed"}}},
    {"metadata": {"ownerReferences": [OWNER]}},
    {"metadata": {"finalizers": ["example.com/stay"]}},
    {"spec": {"suspend": True, "parallelism": 1}},
    {"spec": {"ttlSecondsAfterFinished": 0}},
    {"spec": {"activeDeadlineSeconds": None}},
    {"spec": {"template": {"spec": {"nodeSelector": {"pool": "other"}}}}},
]
DENIAL = "Berth may change only spec.suspend"


async def patch_as(sandbox, account, change, content_type=MERGE_PATCH):
    """Returns the refusal, if any. Nothing is stored."""
    namespace, name = account.split("/")
    path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
    token = json.loads(await sandbox.api.send("POST", path, {"spec": {}}))["status"]["token"]
    async with open_api(str(sandbox.write_kubeconfig(name, token))) as api:
        how = {"content_type": content_type, "query": {"dryRun": "All"}}
        try:
            await api.send("PATCH", JOBS.path("default", "train"), change, **how)
        except ApiError as error:
            return str(error)
    return ""


async def assert_held_to_suspend(sandbox, account, stored):
    await eventually(lambda: patch_as(sandbox, account, REFUSED[0]), lambda said: DENIAL in said)
    for change in REFUSED:
        assert DENIAL in await patch_as(sandbox, account, change), change
    same = {name: stored["metadata"][name] for name in ("uid", "resourceVersion")}
    assert await patch_as(sandbox, account, {"metadata": same, "spec": {"suspend": False}}) == ""
    steps = [
        {"op": "test", "path": "/metadata/uid", "value": same["uid"]},
        {"op": "replace", "path": "/spec/suspend", "value": False},
    ]
    assert await patch_as(sandbox, account, steps, "application/json-patch+json") == ""


@pytest.mark.parametrize("version", ["", "1.32"], ids=["current", "oldest"])
async def test_it_holds_berth_under_any_name_and_nobody_else(tools, tmp_path, version):
    overlay = {"resources": [os.path.relpath(MANIFESTS, tmp_path)], "namespace": "ops"}
    (tmp_path / "kustomization.yaml").write_text(json.dumps(overlay | {"namePrefix": "x-"}))
    train = job("train", 2, spec={"suspend": True, "activeDeadlineSeconds": 600})
    train["metadata"]["annotations"] = {"note": "mine"}
    async with start_sandbox(print, controllers=False, version=version) as sandbox:
        (stored,) = await create(sandbox.api, train)
        where = f"--kubeconfig={sandbox.kubeconfig}", "--namespace=helm", "--create-namespace"
        tools.run("helm", "install", "main", CHART, *where, "--set=crds.install=false")
        await assert_held_to_suspend(sandbox, "helm/main-berth", stored)

        await sandbox.kubectl("apply", "--server-side", f"--kustomize={tmp_path}")
        await assert_held_to_suspend(sandbox, "ops/x-berth", stored)

        await sandbox.kubectl("create", "clusterrole", "patcher", "--verb=patch", "--resource=jobs")
        for role in ("patcher", "cluster-admin"):
            await sandbox.kubectl("create", "serviceaccount", role)
            grant = f"--clusterrole={role}", f"--serviceaccount=default:{role}"
            await sandbox.kubectl("create", "clusterrolebinding", f"test-{role}", *grant)
            await eventually(lambda role=role: patch_as(sandbox, f"default/{role}", REFUSED[0]), "")
