"""What makes an answer doubtful is said first, can fail the gate, and is absent if all is well."""

import json
import subprocess
import sys

import pytest
import yaml

from berth.model.schemas import crds
from berth.sandbox.objects import policy
from tests.builders import budget, matching, node, nodes, pod, service, taint
from tests.checkout import MANIFESTS
from tests.commands import answer, berth, bindings, simulated, stored
from tests.offline.manifests import manifest, replicas, running, template, web

NODE = node("n")


def warned(*manifests, options=()):
    return simulated(*manifests, options=options)["warnings"]


def test_a_warning_comes_first_in_every_format_and_can_fail_the_gate():
    manifests = [NODE, web(1, nodeselector={"a": "b"})]
    for output in ("text", "markdown", "json", "yaml"):
        printed = berth("simulate", "-o", output, given=manifests).stdout
        assert printed.index("nodeselector") < min(printed.index("default/web-0"), 200)
        assert "bound" not in printed.partition("nodeselector")[0]
    assert berth("explain", "pod/web-0", given=manifests).stdout.startswith("warning: ")
    assert berth("simulate", "--fail-on=pending", given=manifests).exit_code == 0
    assert berth("simulate", "--fail-on=warnings", given=manifests).exit_code == 1
    assert berth("simulate", "--fail-on=warnings", given=[NODE, web(1)]).exit_code == 0


def as_version(api_version, made):
    return made | {"apiVersion": api_version}


MISSPELT = {"containers": [{"name": "main", "resources": {"request": {"cpu": 9}}}]}
DOUBTFUL = [
    (
        web(1, **MISSPELT),
        "containers[0].resources.request: Kubernetes has no such field; did you mean requests?",
    ),
    (
        web(1, resources={"limits": {}}, replicas=3),
        "spec.template.spec.replicas: Kubernetes has no",
    ),
    (web(1, spec={"nodeSelector": {"a": "b"}}), "(Deployment web): spec.nodeSelector: "),
    (web(1, imagePullSecrets={"name": "a"}), "imagePullSecrets: must be a list"),
    (pod("p", hostname=["a"]), "spec.hostname: must be a single value"),
    (pod("p", meta={"lables": {"a": "b"}}), "did you mean labels?"),
    (node("m", taint=[taint("k")]), "did you mean taints?"),
    (manifest("v1", "ConfigMap", "c", {"a": "b"}), "(ConfigMap c): spec: Kubernetes has no such"),
    (as_version("extensions/v1beta1", web(1)), "no API group extensions; did you mean apps/v1?"),
    (as_version("apps/v1beta2", web(1)), "no Deployment in apps/v1beta2; did you mean apps/v1?"),
    (as_version("apps.k8s.io/v1", web(1)), "no API group apps.k8s.io; did you mean apps/v1?"),
    (as_version("policy/v1beta1", budget("b")), "did you mean policy/v1?"),
    (web(1, "Deploymnet"), "did you mean Deployment?"),
    (
        manifest("scheduling.k8.io/v1", "PriorityClass", "c", None),
        "did you mean scheduling.k8s.io/v1?",
    ),
    (
        as_version("argoproj.io/v1alpha1", web(1, "Rollout")),
        "(Rollout web): spec.template.spec describes pods",
    ),
    (stored(as_version("argoproj.io/v1alpha1", web(1, "Rollout"))), "Berth does not plan those"),
    (
        manifest(
            "kubeflow.org/v1", "TFJob", "t", {"tfReplicaSpecs": {"PS": {"template": template()}}}
        ),
        "tfReplicaSpecs.PS",
    ),
    (
        manifest(
            "argoproj.io/v1alpha1",
            "Workflow",
            "w",
            {"templates": [{"container": {"image": "a", "command": ["b"]}}]},
        ),
        "spec.templates[0].container describes pods",
    ),
    (
        manifest(
            "monitoring.coreos.com/v1", "Prometheus", "p", {"resources": {"limits": {"cpu": 9}}}
        ),
        "(Prometheus p): spec describes pods",
    ),
    (
        manifest(
            "sparkoperator.k8s.io/v1beta2", "SparkApplication", "s", {"driver": {}, "executor": {}}
        ),
        "(SparkApplication s): spec describes pods",
    ),
    (
        manifest("argoproj.io/v1alpha1", "Rollout", "r", {"workloadRef": {"name": "web"}}),
        "(Rollout r): spec describes pods",
    ),
    (
        web(2, nodeName="gone"),
        "nodeName gone, so no scheduler places them, and there is no such node",
    ),
    (web(2, nodeName="n", cpu=3), "its kubelet would reject some for lack of cpu"),
    (web(1, nodeName="n", gpu=1), "its kubelet would reject some for lack of nvidia.com/gpu"),
    ({"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"}, "use -k"),
    (policy("p", plugins=[{"name": "absent"}]), "SchedulingPolicy p is not Ready"),
]


@pytest.mark.parametrize(
    ("doubtful", "words"), DOUBTFUL, ids=[words[-40:] for _, words in DOUBTFUL]
)
def test_a_doubtful_manifest_is_named(doubtful, words):
    assert words in "\n".join(warned(NODE, doubtful))


@pytest.mark.parametrize(
    ("bounds", "count"), [({}, 2), ({"minReplicaCount": 4}, 4), ({"maxReplicaCount": 1}, 1)]
)
def test_keda_s_bounds_are_followed_as_an_autoscaler_s(bounds, count):
    spec = {"scaleTargetRef": {"name": "web"}, **bounds}
    result = simulated(NODE, web(2), manifest("keda.sh/v1alpha1", "ScaledObject", "s", spec))
    assert (len(bindings(result)), result["warnings"]) == (count, [])


def test_a_workload_in_a_group_that_is_gone_is_still_planned():
    assert list(bindings(simulated(NODE, as_version("extensions/v1beta1", web(1))))) == ["web-0"]


def test_what_is_usual_beside_a_workload_gives_no_warning():
    rule = {"from": [{"podSelector": {}}], "ports": [{"port": "http"}]}
    pattern = {"rules": [{"validate": {"pattern": {"spec": {"containers": [{"image": "*"}]}}}}]}
    probe = {"httpGet": {"port": 80}}
    fuller = {
        "name": "main",
        "image": "a",
        "livenessProbe": probe,
        "securityContext": {},
        "env": None,
    }
    assert not warned(
        NODE,
        *crds.definitions(),
        web(1, containers=[fuller], volumes=[{"name": "v", "emptyDir": {"sizeLimit": 1}}]),
        service("web", app="web"),
        web(2, name="pinned", nodeName="n"),
        manifest("velero.io/v1", "Backup", "b", {"resources": {"requests": {"storage": "1Gi"}}}),
        manifest(
            "networking.k8s.io/v1", "NetworkPolicy", "n", {"podSelector": {}, "ingress": [rule]}
        ),
        manifest("gateway.networking.k8s.io/v1", "HTTPRoute", "r", {"anything": 1}),
        manifest("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "v", {"targetRef": {}}),
        manifest("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "k", {"path": "."}),
        manifest("kyverno.io/v1", "ClusterPolicy", "k", pattern),
        manifest("scheduling.volcano.sh/v1beta1", "Queue", "q", {"weight": 1}),
        manifest("skaffold/v4beta6", "Config", "s", None),
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"a": "b"}},
    )


def test_what_a_newer_cluster_stores_gives_no_warning():
    rollout = stored(as_version("argoproj.io/v1alpha1", web(1, "Rollout")))
    assert not warned(NODE, stored(web(1, ofNextYear=True)), *replicas(1, ofNextYear=True), rollout)


def test_the_shipped_examples_give_no_warning():
    result = answer("simulate", "-f", MANIFESTS / "examples", given=nodes(3))
    assert [each for each in result["warnings"] if " no n" not in each] == []


def test_the_schema_is_read_without_importing_the_client():
    code = (
        "import sys; from berth.offline.input.api_schema import unknown_fields;"
        "print(unknown_fields({'spec': {'a': 1}}, 'V1Pod'), 'kubernetes_asyncio' in sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert printed == "['spec.a: Kubernetes has no such field'] False\n"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "\n",
        "---\n# Source: a\n---\n",
        "[]",
        '{"apiVersion": "v1", "kind": "List", "items": []}',
    ],
)
def test_empty_input(tmp_path, text):
    (tmp_path / "nodes.json").write_text(json.dumps(NODE))
    (tmp_path / "app.yaml").write_text(text)
    (from_a_pipe,) = answer("simulate", "-f", tmp_path / "nodes.json", given=text)["warnings"]
    assert from_a_pipe.startswith("standard input is empty")
    (from_a_file,) = answer("simulate", "-f", tmp_path / "app.yaml", given=[NODE])["warnings"]
    assert "app.yaml is empty" in from_a_file


STRAYS = {
    "dashboard.json": '{"title": "Load", "panels": [{"kind": "row"}]}',
    "tsconfig.json": '{"a": 1, // a comment\n}',
    "values-prod.yaml": "kind: Deployment\nextra:\n- apiVersion: v1\n  kind: Secret\n",
    "Chart.yaml": "apiVersion: v2\nname: app\n",
    "patch.yaml": "- {op: add, path: /a, value: 1}\n",
    "helmfile.yaml": "releases: {{ env 'A' }}\n",
    "latin.yaml": "name: Zoë",
}


def test_a_file_in_a_folder_that_is_no_manifest_is_passed_over_with_a_note(tmp_path):
    for name, text in STRAYS.items():
        (tmp_path / name).write_text(text, "latin-1")
    assert answer("simulate", "-f", tmp_path, given=[NODE])["warnings"] == [
        f"{tmp_path} holds no Kubernetes manifest"
    ]
    (tmp_path / "values.yaml").write_text(yaml.safe_dump(web(1)))
    result = answer("simulate", "-f", tmp_path, given=[NODE])
    assert (list(bindings(result)), result["warnings"]) == (["web-0"], [])
    assert result["notes"][1:] == [
        f"{tmp_path / name} is no Kubernetes manifest, and is passed over."
        for name in sorted(STRAYS)
    ]
    assert berth("simulate", "-f", tmp_path / "dashboard.json", given=[NODE]).exit_code == 2


@pytest.mark.parametrize(
    "text",
    [
        "apiVersion: v1\nmetadata: {name: p}\n",
        "metadata: {name: p}\nspec: {}\n",
        "apiVersion: v1\nkind: Pod\n\tspec: {}\n",
        '{"apiVersion": "v1", "kind": "Pod",',
        "notes: none\n---\n{apiVersion: v1, kind: Pod}\n",
    ],
)
def test_a_broken_manifest_in_a_folder_is_still_an_error(tmp_path, text):
    (tmp_path / "app.yaml").write_text(text)
    assert berth("simulate", "-f", tmp_path, given=[NODE]).exit_code == 2


def test_a_kustomization_read_as_files_is_named_and_its_patches_are_left_out(tmp_path):
    patch = manifest("apps/v1", "Deployment", "web", {"replicas": 3})
    files = {
        "app.yaml": web(1),
        "more.yaml": patch,
        "kustomization.yml": {"patches": [{"path": "./more.yaml"}]},
    }
    for name, content in files.items():
        (tmp_path / name).write_text(yaml.safe_dump(content))
    for paths in ([tmp_path], sorted(tmp_path.iterdir())):
        result = answer("simulate", "-f", *paths, given=[NODE])
        (warning,) = result["warnings"]
        assert (list(bindings(result)), warning.endswith(f"use -k {tmp_path}")) == (["web-0"], True)


def test_k_says_what_it_needs(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    done = berth("simulate", "-k", tmp_path)
    assert (done.exit_code, "needs kustomize or kubectl" in done.stderr) == (2, True)


def drained(*manifests):
    return "\n".join(warned(NODE, *manifests, options=["--drain=n"]))


@pytest.mark.parametrize(
    ("spec", "spare_cpu", "words"),
    [
        (
            {"maxUnavailable": 0},
            9,
            "would hang: PodDisruptionBudget default/web allows no disruption",
        ),
        ({"minAvailable": "100%"}, 9, "covers default/web-abc-0 and 2 more"),
        ({"allowed": 0}, 9, "allows no disruption"),
        ({"maxUnavailable": 1}, 9, ""),
        ({"allowed": 1}, 2, ""),
        (
            {"minAvailable": 2},
            1,
            "allows 1 disruption(s), and default/web-abc-1 and 1 more would not",
        ),
    ],
)
def test_a_drain_that_a_budget_blocks(spec, spare_cpu, words):
    said = drained(node("spare", cpu=spare_cpu), *replicas(3), budget("web", **spec))
    assert words in said and bool(said) == bool(words)


def test_a_drain_that_the_change_lets_through():
    there = node("spare"), stored(web(1)), *replicas(1), stored(budget("web", 0, minAvailable=1))
    assert "would hang" in drained(*there)
    assert not drained(*there, web(2))
    assert not drained(*there, budget("web", minAvailable=0))


def test_pods_that_no_budget_holds_back_and_one_that_has_two():
    sick = replicas(1, status={"phase": "Running"})
    assert "would hang" in drained(*sick, budget("web", 0))
    assert not drained(*sick, budget("web", 0, unhealthyPodEvictionPolicy="AlwaysAllow"))
    daemon = running("d", "n", "apps/v1:DaemonSet:d", labels={"app": "web"})
    assert not drained(daemon, budget("web", 0))
    second = budget("web", 9) | {"metadata": {"name": "all"}}
    assert "two budgets" in drained(node("spare"), *replicas(1), budget("web", 9), second)


def pooled(**fields):
    return policy("p", nodeLabelSelector=matching(pool="new"), **fields)


def test_a_policy_that_matches_no_node():
    (warning,) = warned(NODE, pooled())
    assert "SchedulingPolicy p: its nodeLabelSelector matches no node" in warning
    assert not warned(NODE, pooled(), node("m", labels={"pool": "new"}))
    scaled_to_zero = simulated(NODE, stored(pooled()))
    assert (scaled_to_zero["warnings"], "matches no node" in scaled_to_zero["notes"][1]) == (
        [],
        True,
    )


@pytest.mark.parametrize(
    ("pool", "pods", "selects", "stranded"),
    [
        ({"cpu": 1}, {}, {}, 2),
        ({"taints": [taint("k")]}, {}, {}, 3),
        ({}, {"nodeSelector": {"kubernetes.io/hostname": "n"}}, {}, 3),
        ({}, {}, {}, 0),
        ({"cpu": 1}, {"schedulerName": "default-scheduler"}, {}, 0),
        ({"cpu": 1}, {}, {"podSelector": matching(app="other")}, 0),
    ],
)
def test_a_policy_that_would_strand_running_pods(pool, pods, selects, stranded):
    said = warned(
        NODE, node("m", labels={"pool": "new"}, **pool), *replicas(3, **pods), pooled(**selects)
    )
    assert [each.partition(" running")[0] for each in said] == [
        f"SchedulingPolicy p would strand {stranded}"
    ] * bool(stranded)


def test_a_policy_without_an_effect_is_a_note():
    result = simulated(NODE, web(1), policy("p", podSelector=matching(app="other")))
    assert result["warnings"] == []
    assert "SchedulingPolicy p would not be Effective: it selects no pod" in result["notes"][1]
