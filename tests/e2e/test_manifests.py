import pytest
import yaml

from berth.runtime import rights
from tests.e2e.conftest import MANIFESTS
from tests.e2e.stage import eventually


def test_the_roles_grant_what_the_operator_needs_and_no_more():
    granted = {
        (role["metadata"].get("namespace", ""), group, resource, verb)
        for role in yaml.safe_load_all((MANIFESTS / "rbac.yaml").read_text())
        for rule in role.get("rules", [])
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }
    needed = [*rights.TO_READ, *rights.TO_SCHEDULE, *rights.to_lead("berth-system", "berth")]
    assert granted == {
        (r.namespace, r.resource.group, f"{r.resource.plural}/{r.subresource}".rstrip("/"), r.verb)
        for r in needed
    }


async def test_the_deployment_s_pod_passes_the_restricted_level(sandbox):
    await eventually(
        lambda: sandbox.kubectl("get", "pods", "--namespace=berth-system", "--output=name"),
        lambda names: names.startswith("pod/berth-"),
    )


@pytest.mark.parametrize("path", sorted((MANIFESTS / "examples").iterdir()), ids=lambda p: p.name)
async def test_the_server_accepts_the_example(sandbox, path):
    assert "created" in await sandbox.kubectl("create", "--dry-run=server", f"--filename={path}")
