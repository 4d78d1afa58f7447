"""The kustomize base, and the examples in manifests/ and in the manual."""

import json
import os
import re
import ssl

import aiohttp
import pytest
import yaml

from berth.cli.configuration import read_configuration
from berth.model.schemas.rebalance import RebalanceStatus
from berth.runtime import rbac
from berth.runtime.webhooks import configurations
from berth.sandbox.objects import policy
from tests.checkout import MANIFESTS, PAGES, VERSION
from tests.e2e.stage import eventually
from tests.e2e.tools import CHART, documents, of_kind
from tests.frameworks.live import serve_kinds_of
from tests.released.surface import RELEASES

SNIPPETS = [
    pytest.param(text, id=f"{page.stem}-{index}")
    for page in PAGES
    if page.stem != "gitops"  # those are for Flux and Argo CD
    for index, text in enumerate(re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL))
]


@pytest.mark.parametrize("way", ["kustomize", "helm"])
def test_the_roles_grant_what_the_operator_needs_and_no_more(tools, way):
    granted = {
        (role["metadata"].get("namespace") or name, group, resource, verb)
        for role in (tools.chart() if way == "helm" else tools.kustomized(MANIFESTS))
        if role["metadata"]["name"] not in ("berth-edit", "berth-view")  # those are the tenants'
        for rule in role.get("rules", [])
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
        for name in rule.get("resourceNames", [""])
    }
    needed = [
        *rbac.TO_READ,
        *rbac.TO_SCHEDULE,
        *rbac.TO_REVIEW,
        *rbac.to_lead("berth-system", "berth"),
        *configurations.permissions("berth-webhooks"),
    ]
    assert granted == {
        (scope, r.kind.group, f"{r.kind.plural}/{r.subresource}".rstrip("/"), r.verb)
        for r in needed
        for scope in [r.name if r.namespace in ("", "kube-system") else r.namespace]
    }


def test_the_chart_and_the_base_give_everyone_the_same_rights(tools):
    def rights(objects):
        """Each role's rules, with who gets them. The two ways name some roles differently."""
        given_to = {
            (each["roleRef"]["kind"], each["roleRef"]["name"]): each["subjects"]
            for each in objects
            if "roleRef" in each
        }
        return sorted(
            json.dumps([role["rules"], given_to.get(key), aggregated], sort_keys=True)
            for role in objects
            if "rules" in role
            for key in [(role["kind"], role["metadata"]["name"])]
            for aggregated in [sorted(k for k in role["metadata"].get("labels", {}) if "rbac" in k)]
        )

    def guards(objects):
        """Without whom they match, since only the chart knows a ServiceAccount's final name."""
        return {
            each["metadata"]["name"]: each["spec"] | {"matchConditions": None}
            for each in of_kind(objects, "FlowSchema")
            + of_kind(objects, "ValidatingAdmissionPolicy")
            if each["metadata"]["name"] != "berth-keep-crds"  # Helm keeps them by itself
        }

    chart = tools.chart(agent={"enabled": True}, tenants={"readQueues": True})
    base = tools.kustomized(MANIFESTS) + tools.kustomized(MANIFESTS / "agent")
    base += documents((MANIFESTS / "recipes" / "queue-readers.yaml").read_text())
    assert len(rights(chart)) == 6
    assert (rights(chart), guards(chart)) == (rights(base), guards(base))


def test_the_package_the_chart_and_the_images_have_one_version(tools):
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    shipped = [
        tools.chart(agent={"enabled": True}),
        *map(tools.kustomized, [MANIFESTS, MANIFESTS / "agent"]),
    ]
    text = json.dumps(shipped) + "".join(page.read_text() for page in PAGES)
    tags = re.findall(r"berth-scheduler:([\d.]+)", text)
    assert {chart["version"], chart["appVersion"], *tags} == {VERSION}
    # Under a version that has been released, `helm upgrade` would roll nothing.
    assert VERSION not in {each.name.partition("-")[0] for each in RELEASES}


def test_the_flow_schema_and_the_webhooks_follow_an_overlay(tools, tmp_path):
    overlay = {"resources": [os.path.relpath(MANIFESTS, tmp_path)], "namespace": "ops"}
    (tmp_path / "kustomization.yaml").write_text(json.dumps(overlay | {"namePrefix": "x-"}))
    objects = tools.kustomized(tmp_path)
    (schema,) = of_kind(objects, "FlowSchema")
    (subject,) = schema["spec"]["rules"][0]["subjects"]
    assert subject["serviceAccount"] == {"name": "x-berth", "namespace": "ops"}
    # The Service, both configurations, the right to write those, and the argument.
    assert re.findall(r'"([-\w]*berth-webhooks)"', json.dumps(objects)) == ["x-berth-webhooks"] * 5


async def test_only_the_lease_is_served_at_the_level_of_leader_election(sandbox, token):
    async def level(path):
        tls = ssl.create_default_context(cafile=sandbox.certificate)
        async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {token}"}) as session:
            response = await session.get(sandbox.server + path, ssl=tls)
        return names[response.headers["X-Kubernetes-PF-PriorityLevel-UID"]]

    levels = await sandbox.api.get(
        "/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations"
    )
    names = {each["metadata"]["uid"]: each["metadata"]["name"] for each in levels["items"]}
    lease = "/apis/coordination.k8s.io/v1/namespaces/berth-system/leases/berth"
    await eventually(lambda: level(lease), "leader-election")
    assert await level("/api/v1/nodes") == "workload-low"


def test_the_chart_and_the_base_run_the_same_containers(tools):
    def containers(objects):
        workloads = of_kind(objects, "Deployment") + of_kind(objects, "DaemonSet")
        specs = (each["spec"]["template"]["spec"] for each in workloads)
        return [(s["securityContext"], s["containers"][0] | {"args": None}) for s in specs]

    base = tools.kustomized(MANIFESTS) + tools.kustomized(MANIFESTS / "agent")
    assert containers(tools.chart(agent={"enabled": True})) == containers(base)


async def test_the_deployment_s_pods_pass_the_restricted_level(sandbox):
    await sandbox.kubectl("scale", "--namespace=berth-system", "deploy/berth", "--replicas=2")
    await eventually(
        lambda: sandbox.kubectl("get", "pods", "--namespace=berth-system", "--output=name"),
        lambda names: names.count("pod/berth-") == 2,
    )


@pytest.mark.parametrize("path", sorted((MANIFESTS / "examples").iterdir()), ids=lambda p: p.name)
async def test_the_server_accepts_the_example(sandbox, path):
    await serve_kinds_of(sandbox, *documents(path.read_text()))
    assert "created" in await sandbox.kubectl("create", "--dry-run=server", f"--filename={path}")


@pytest.mark.parametrize("text", SNIPPETS)
async def test_the_manual_s_example_is_accepted(sandbox, text, tmp_path):
    found, *others = documents(text)
    if "resource.k8s.io/v1" in text and not sandbox.has_devices:
        pytest.skip("resource.k8s.io/v1 needs Kubernetes 1.34")
    if "recent" in found:
        assert RebalanceStatus.model_validate(found).recent
        return
    if "extenders" in found:
        (tmp_path / "config").write_text(re.sub(r"tlsConfig:.*", "", text))  # it names a file
        assert read_configuration(tmp_path / "config").extenders
        return
    if "podFailurePolicy" in found:
        template = {"spec": {"restartPolicy": "Never", "containers": [{"name": "c", "image": "i"}]}}
        head = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "part"}}
        found = head | {"spec": found | {"template": template}}
    first = found if "kind" in found else policy("part", **found["spec"])
    await serve_kinds_of(sandbox, first, *others)
    whole = yaml.safe_dump_all([first, *others])
    created = await sandbox.kubectl("create", "--dry-run=server", "--filename=-", stdin=whole)
    assert "created" in created
