"""The check in CI doubts what it does not know, and names a mistake for what it is."""

import re

import pytest

from berth.offline.input.unread_keys import OWN_KEYS
from berth.sandbox.objects import pod_group
from tests.builders import matching, node, pod
from tests.checkout import MANIFESTS, PAGES
from tests.commands import answer, berth, bindings, simulated, stored
from tests.offline.manifests import manifest, running, web

OURS = "scheduling.berth.dev"
NODE = node("n", gpu=8, labels={"pool": "h100"})


def warned(*manifests, options=()):
    return "\n".join(simulated(NODE, *manifests, options=options)["warnings"])


DATABASE = manifest("postgresql.cnpg.io/v1", "Cluster", "ledger", {"instances": 3})


@pytest.mark.parametrize(
    ("ignored", "is_doubted"),
    [
        ("Other", True),
        ("Cluster.cluster.x-k8s.io", True),
        ("Cluster", False),
        ("Other, cluster.postgresql.cnpg.io", False),
    ],
)
def test_an_unknown_kind_is_doubted_unless_the_user_names_it(ignored, is_doubted):
    said = warned(DATABASE, options=["--ignore-kind", ignored])
    assert ("use --ignore-kind Cluster" in said, bool(said)) == (is_doubted, is_doubted)


def test_a_group_can_have_harmless_kinds_and_others():
    assert not warned(manifest("monitoring.coreos.com/v1", "ServiceMonitor", "m", {}))
    assert not warned(manifest("acme.cert-manager.io/v1", "Order", "o", {}))
    assert warned(manifest("monitoring.coreos.com/v1", "Alertmanager", "a", {}))
    assert warned(manifest("not-cert-manager.io/v1", "Order", "o", {}))


def test_a_template_that_a_driver_will_make_is_named():
    spec = {"channel": {"resourceClaimTemplate": {"name": "link"}}}
    domain = manifest("resource.nvidia.com/v1beta1", "ComputeDomain", "d", spec)
    assert "makes the ResourceClaimTemplate link" in warned(domain)


@pytest.mark.parametrize(
    ("bounds", "count"),
    [({"minReplicaCount": 3}, 3), ({}, 0), ({"minReplicaCount": 3, "idleReplicaCount": 0}, 0)],
)
def test_keda_takes_a_workload_from_zero_to_its_minimum(bounds, count):
    spec = {"scaleTargetRef": {"name": "web"}, **bounds}
    scaler = manifest("keda.sh/v1alpha1", "ScaledObject", "s", spec)
    assert len(bindings(simulated(NODE, web(0), scaler))) == count


def queue(team="nlp", pool="h100", resource="nvidia.com/gpu"):
    quota = {"nodeLabels": {"pool": pool}, "limit": {resource: 8}}
    spec = {"namespaceSelector": matching(team=team), "quotas": [quota]}
    return manifest(f"{OURS}/v1alpha1", "Queue", "q", spec)


@pytest.mark.parametrize(
    ("typo", "meant"),
    [
        ({"team": "npl"}, "team=nlp"),
        ({"pool": "h10O"}, "pool=h100"),
        ({"resource": "nvidia.com/gpus"}, "nvidia.com/gpu"),
    ],
)
def test_a_typo_in_a_queue(typo, meant):
    space = manifest("v1", "Namespace", "nlp", None, labels={"team": "nlp"})
    assert warned(space, queue(**typo)).endswith(f"; did you mean {meant}?")
    assert not warned(space, queue())
    assert not warned(space, stored(queue(**typo)))


def test_a_queue_may_name_a_pool_that_is_scaled_to_zero():
    space = manifest("v1", "Namespace", "nlp", None, labels={"team": "nlp"})
    template = node("t", labels={"pool": "tpu"}, other={"google.com/tpu": 4})
    template["metadata"]["annotations"] = {f"{OURS}/max-nodes": "3"}
    assert not warned(space, template, queue(pool="tpu", resource="google.com/tpu"))


@pytest.mark.parametrize(
    ("section", "key", "words"),
    [
        ("annotations", f"{OURS}/gangs", f"did you mean {OURS}/gang?"),
        ("annotations", "berth.dev/required-topology", f"did you mean {OURS}/required-topology?"),
        ("annotations", f"{OURS}/colour", "Berth does not know"),
        ("annotations", f"{OURS}/pod-group", "it must be a label"),
        ("labels", f"{OURS}/gang", "it must be an annotation"),
        ("labels", f"{OURS}/podgroup", f"did you mean {OURS}/pod-group?"),
        ("labels", f"{OURS}/leave-alone", ""),
        ("labels", "example.com/gangs", ""),
    ],
)
def test_a_key_of_berth_s_that_does_nothing(section, key, words):
    workload = web(1)
    workload["spec"]["template"]["metadata"].setdefault(section, {})[key] = "true"
    checked = answer("validate", given=[workload])["warnings"]
    for said in (warned(workload), "".join(each["message"] for each in checked)):
        assert words in said and bool(said) == bool(words)


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_an_annotation_that_reaches_no_pod(kind):
    workload = web(1) | {"kind": kind}
    workload["metadata"]["annotations"] = {f"{OURS}/reclaimable": "false"}
    assert "does nothing here; it is for a pod template" in warned(workload)


def test_the_keys_in_the_manual_s_examples_are_known():
    examples = "".join(each.read_text() for each in [*PAGES, *MANIFESTS.glob("examples/*.yaml")])
    shown = set(re.findall(rf"{OURS}/([a-z-]+)\"?: ", examples))
    assert {"gang", "max-nodes"} <= shown <= {*OWN_KEYS["annotations"], *OWN_KEYS["labels"]}


@pytest.mark.parametrize(
    ("meta", "kind"),
    [
        ({"labels": {"kueue.x-k8s.io/queue-name": "a"}}, "LocalQueue"),
        ({"annotations": {"kueue.x-k8s.io/podset-required-topology": "rack"}}, "Topology"),
        ({"annotations": {"scheduling.volcano.sh/queue-name": "a"}}, "Queue"),
        ({"annotations": {"volcano.sh/network-topology-mode": "hard"}}, "HyperNode"),
    ],
)
def test_another_scheduler_s_queue_or_topology(meta, kind):
    assert f"use --ignore-kind {kind}" in warned(pod("p", meta=meta))
    assert not warned(pod("p", meta=meta), options=["--ignore-kind", kind])
    assert not warned(stored(pod("p", meta=meta)))


@pytest.mark.parametrize(("minimum", "stops"), [(3, True), (2, False)])
def test_a_drain_that_takes_a_member_of_a_gang(minimum, stops):
    labels = {f"{OURS}/pod-group": "g"}
    members = [
        running(f"m{at}", on, "batch/v1:Job:j", labels=labels) for at, on in enumerate("nmm")
    ]
    group = stored(pod_group("g", minimum))
    said = warned(node("m"), group, *members, options=["--drain=n"])
    assert ("would stop PodGroup default/g" in said, bool(said)) == (stops, stops)


def test_a_variable_is_an_error_only_where_it_bears_on_room():
    result = simulated(NODE, pod("p", containers=[{"name": "main", "image": "${IMAGE}"}]))
    (warning,) = result["warnings"]
    assert list(bindings(result)) == ["p"]
    assert "containers[0].image: ${IMAGE} is not filled in" in warning
    refused = berth("simulate", given=[NODE, pod("p", nodeSelector={"pool": "${POOL}"})])
    assert (refused.exit_code, "envsubst" in refused.stderr) == (2, True)


HEAD = "apiVersion: v1\nkind: Node\n"


@pytest.mark.parametrize("command", ["validate", "simulate"])
@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"{HEAD}metadata:\n\tname: n\n", r'line 4: .*a tab indents .*"\\tname: n"'),
        ("apiVersion:\xa0v1\nkind: Node\n", r'line 1: .*a no-break space .*"apiVersion:\\xa0v1"'),
        (f"{HEAD}metadata:\n\xa0\xa0name: n\n", r'line 4: .*a no-break .*"\\xa0\\xa0name: n"'),
        (f"{HEAD}metadata:\n  name:\xa0n\n", r'line 4: .*a no-break .*"  name:\\xa0n"'),
        (f"{HEAD}metadata\u200b: {{name: n}}\n", r"line 3: .* invisible .*metadata\\u200b"),
        (f"```yaml\n{HEAD}```\n", 'line 1: .*this is a Markdown fence.*"```yaml"'),
        (f"{HEAD}```\n", "line 3: .*this is a Markdown fence"),
        ("apiVersion: v1\nkind: list\nitems: []\n", r"did you mean List\?"),
        ("apiVersion: v1\nkind: Podlist\nitems: []\n", r"did you mean PodList\?"),
    ],
)
def test_a_pasted_mistake_is_shown(command, text, words):
    done = berth(command, given=text)
    assert done.exit_code == 2
    assert re.search(words, done.stderr)


def test_a_no_break_space_in_prose_is_no_mistake():
    text = f"{HEAD}metadata:\n  name: n\n  annotations:\n    note: Prix\xa05\xa0€\n"
    assert answer("validate", given=text)["warnings"] == []


def test_validate_names_an_empty_file(tmp_path):
    (tmp_path / "queues.yaml").write_text("# Nothing yet.\n")
    alone = berth("validate", "-f", tmp_path / "queues.yaml")
    assert (alone.exit_code, "queues.yaml is empty" in alone.stderr) == (2, True)
    (warning,) = answer("validate", "-f", tmp_path / "queues.yaml", given=[queue()])["warnings"]
    assert "queues.yaml is empty" in warning["message"]
