"""Queues and policies outlast Berth, however it is removed."""

import asyncio
import re
import shlex

import pytest

from berth.errors import UserError
from berth.sandbox.control_plane import start_sandbox
from berth.sandbox.objects import queue
from tests.checkout import MANIFESTS, ROOT
from tests.e2e.stage import eventually
from tests.e2e.tools import KEEP, of_kind
from tests.queues import quota
from tests.released.surface import LAST_0_1_0, recorded

CRD = "CustomResourceDefinition"


@pytest.mark.parametrize("way", ["kustomize", "helm"])
def test_argo_cd_and_flux_are_told_to_keep_the_crds(tools, way):
    crds = of_kind(tools.chart() if way == "helm" else tools.kustomized(MANIFESTS), CRD)
    assert len(crds) == 4
    for marks in (each["metadata"]["annotations"] for each in crds):
        assert marks["argocd.argoproj.io/sync-options"] == "Prune=false,Delete=false"
        assert marks["kustomize.toolkit.fluxcd.io/prune"] == "disabled"


def test_an_upgrade_of_the_base_prunes_nothing(tools):
    """The release's CRDs have no such marks, so they must stay in the base to get them."""
    now = {f"{each['kind']} {each['metadata']['name']}" for each in tools.kustomized(MANIFESTS)}
    assert recorded(LAST_0_1_0, "base.txt") - now == set()


async def test_kubectl_leaves_the_crds_until_the_manual_s_own_step(monkeypatch):
    async def refusal(*arguments):
        try:
            await sandbox.kubectl("delete", *arguments)
        except UserError as error:
            return str(error)
        return ""

    async def follow(commands):
        for command in commands.replace("\\\n", "").splitlines():
            await sandbox.kubectl(*shlex.split(command)[1:])

    async def left():
        kinds = "crd,validatingadmissionpolicy,validatingadmissionpolicybinding,clusterrole"
        kinds += ",mutatingwebhookconfiguration,validatingwebhookconfiguration"
        names = (await sandbox.kubectl("get", kinds, "--output=name")).split()
        return sorted(each.rpartition("/")[2] for each in names if "berth" in each)

    monkeypatch.chdir(ROOT)
    section = (ROOT / "docs" / "operations.md").read_text().partition("## Uninstall")[2]
    (uninstall,) = re.findall(r"`(kubectl delete -k manifests -l .*?)`", section)
    (purge,) = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    async with start_sandbox(print) as sandbox:
        await sandbox.kubectl("apply", "--server-side", "--kustomize=manifests")
        await sandbox.kubectl("wait", "--for=condition=Established", "crd", "--all")
        await sandbox.apply(queue("red", quota(1)))
        await eventually(lambda: refusal("crd", "--all", "--dry-run=server"), bool)

        await follow(uninstall)
        kept = await left()
        assert [each for each in kept if not each.endswith(".berth.dev")] == ["berth-keep-crds"] * 2
        for _ in range(2):
            said = await refusal("--kustomize=manifests", "--ignore-not-found")
            assert said.count(f"remove its label {KEEP}") == 4
            await asyncio.sleep(1.5)  # the API server reloads its policies once a second
        assert await left() == kept
        assert "red" in await sandbox.kubectl("get", "queues")

        await follow(purge)
        assert await left() == []
