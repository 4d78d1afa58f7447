import json
import os
import re
import shutil
import subprocess
import sys
from base64 import b64decode
from pathlib import Path

import pytest
import yaml

from berth.kube.client import MERGE_PATCH, open_api
from berth.kube.reviews import Reviewer
from berth.model.kinds import SERVICES, Kind
from berth.model.schemas import crds
from berth.sandbox.control_plane import start_sandbox
from berth.sandbox.processes import LOOPBACK, free_ports
from tests.builders import namespace, node, pod, schemaless_crd
from tests.checkout import VERSION
from tests.e2e.stage import Stage, eventually
from tests.e2e.tools import CHART, of_kind

WEBHOOKS = "mutatingwebhookconfigurations,validatingwebhookconfigurations"
ON = {"enabled": True}
ENV = [{"name": "NO_PROXY", "value": "10.0.0.0/8"}]
DIGEST = f"sha256:{'0' * 64}"
ANYWHERE = {"matchExpressions": [{"key": "retired", "operator": "DoesNotExist"}]}
REQUIRED = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [ANYWHERE]}}
AFFINITY = {"nodeAffinity": REQUIRED}
BY_ZONE = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}
EVERYTHING = {
    "agent": ON | {"extraEnv": ENV, "podLabels": {"tier": "node"}, "affinity": AFFINITY},
    "serviceMonitor": ON | {"labels": {"release": "prometheus"}},
    "alerts": ON,
    "dashboard": ON,
    "config": {"extenders": [{"urlPrefix": "http://127.0.0.1:1", "filterVerb": "filter"}]},
    "extraVolumes": [{"name": "ca", "secret": {"secretName": "ca"}}],
    "extraVolumeMounts": [{"name": "ca", "mountPath": "/etc/ca"}],
    "image": {"pullSecrets": ["registry"], "digest": DIGEST, "pullPolicy": "Always"},
    "extraEnv": ENV,
    "affinity": AFFINITY,
    "topologySpreadConstraints": [BY_ZONE],
    "commonLabels": {"cost-centre": "42", "app.kubernetes.io/name": "other"},
    "podLabels": {"tier": "control"},
    "tenants": {"readQueues": True},
    "podAnnotations": {"example.com/team": "platform"},
    "nodeSelector": {"pool": "system"},
    "tolerations": [{"operator": "Exists"}],
}
MONITORING = [
    Kind("monitoring.coreos.com", "v1", f"{kind.lower()}s", kind)
    for kind in ("ServiceMonitor", "PrometheusRule")
]
PROMTOOL = shutil.which("promtool", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
needs_promtool = pytest.mark.skipif(not PROMTOOL, reason="promtool is not installed")


def queries(objects):
    (rules,) = of_kind(objects, "PrometheusRule")
    board = json.loads(of_kind(objects, "ConfigMap")[-1]["data"]["berth.json"])
    targets = [target for panel in board["panels"] for target in panel["targets"]]
    asked = [each["expr"] for each in rules["spec"]["groups"][0]["rules"] + targets]
    return [each.replace("$__range", "6h") for each in asked]  # as Grafana would


def test_it_renders_the_same_each_time_and_has_no_hooks(tools):
    rendered = tools.chart(**EVERYTHING)
    assert rendered == tools.chart(**EVERYTHING)
    assert "helm.sh/hook" not in json.dumps(rendered)
    assert "0 chart(s) failed" in tools.run("helm", "lint", "--strict", CHART)


def test_the_values_reach_both_workloads_and_leave_their_selectors(tools):
    rendered, plain = tools.chart(**EVERYTHING), tools.chart(agent=ON)
    for kind, tier in (("Deployment", "control"), ("DaemonSet", "node")):
        selector, template = (
            of_kind(rendered, kind)[0]["spec"][k] for k in ("selector", "template")
        )
        assert selector == of_kind(plain, kind)[0]["spec"]["selector"]
        labels = selector["matchLabels"] | {"cost-centre": "42", "tier": tier}
        assert (template["metadata"]["labels"], template["spec"]["affinity"]) == (labels, AFFINITY)
        (container,) = template["spec"]["containers"]
        assert container["image"] == f"berth-scheduler:{VERSION}@{DIGEST}"
        assert (container["imagePullPolicy"], container["env"][-1:]) == ("Always", ENV)
    spec = of_kind(rendered, "Deployment")[0]["spec"]
    spread = spec["template"]["spec"]["topologySpreadConstraints"]
    assert spread == [BY_ZONE | {"labelSelector": spec["selector"]}]
    unlabelled = (e for e in rendered if "cost-centre" not in e["metadata"].get("labels", {}))
    assert {each["kind"] for each in unlabelled} == {"CustomResourceDefinition"}


def test_values_reused_from_an_earlier_release_get_the_new_defaults(tools):
    new = ("tenants", "flowSchema", "commonLabels", "podLabels", "topologySpreadConstraints")
    new += "webhooks", "dryRun"
    assert tools.chart(**dict.fromkeys(new)) == tools.chart()


def test_a_list_or_map_left_blank_counts_as_empty(tools):
    def blanks(values):
        nested = {k: blanks(v) for k, v in values.items() if v and isinstance(v, dict)}
        return nested | {k: None for k, v in values.items() if v in ({}, [])}

    blank = blanks(yaml.safe_load((CHART / "values.yaml").read_text()))
    config = EVERYTHING["config"]
    rendered = tools.chart(**blank | {"agent": blank["agent"] | ON, "config": config})
    assert rendered == tools.chart(agent=ON, config=config)


@pytest.mark.parametrize(
    "secret", [{"tlsConfig": {"keyData": "a2V5"}}, {"urlPrefix": "https://me:password@127.0.0.1:1"}]
)
def test_an_extender_s_key_or_password_is_kept_in_a_secret(tools, secret):
    config = {"extenders": [EVERYTHING["config"]["extenders"][0] | secret]}
    rendered = tools.chart(config=config)
    (kept,), (deployment,) = of_kind(rendered, "Secret"), of_kind(rendered, "Deployment")
    assert yaml.safe_load(b64decode(kept["data"]["config.yaml"])) == config
    (volume,) = deployment["spec"]["template"]["spec"]["volumes"]
    assert volume["secret"] == {"secretName": kept["metadata"]["name"]}
    assert of_kind(rendered, "ConfigMap") == []


@pytest.mark.parametrize(
    "values",
    [
        {"webhooks": {"enabled": False}},
        {"schedulerNames": ["default-scheduler"], "extraArgs": ["--dry-run"]},
    ],
)
def test_without_webhooks_there_is_no_trace_of_them(tools, values):
    assert "webhook" not in json.dumps(tools.chart(crds={"install": False}, **values)).lower()


def test_the_flow_schema_and_the_tenants_roles_can_be_left_out(tools):
    fewer = tools.chart(flowSchema={"create": False}, tenants={"podGroupRoles": False})
    left_out = {each["metadata"]["name"] for each in tools.chart() if each not in fewer}
    assert left_out == {"berth-lease", "berth-edit", "berth-view"}


async def test_it_leaves_alone_the_crds_that_exist_and_makes_the_others(tools):
    async def owners():
        found = json.loads(await sandbox.kubectl("get", "crd", "--output=json"))["items"]
        marks = (each["metadata"].get("annotations", {}) for each in found)
        return sorted(each.get("meta.helm.sh/release-name", "") for each in marks)

    async with start_sandbox(print, controllers=False) as sandbox:
        *theirs, missing = crds.definitions()
        await sandbox.apply(*theirs)
        where = CHART, f"--kubeconfig={sandbox.kubeconfig}"
        for verb in ("install", "upgrade"):
            notes = tools.run("helm", verb, "main", *where)
            assert [each["metadata"]["name"] in notes for each in theirs] == [True] * 3
            assert missing["metadata"]["name"] not in notes
        second = tools.run("helm", "install", "second", *where, "--set=schedulerNames={batch}")
        assert missing["metadata"]["name"] in second
        assert await owners() == ["", "", "", "main"]


def test_its_crds_are_the_current_ones(tools):
    rendered = of_kind(tools.chart(), "CustomResourceDefinition")
    for each in rendered:
        assert each["metadata"].pop("annotations")["helm.sh/resource-policy"] == "keep"
    assert rendered == list(crds.definitions())
    assert of_kind(tools.chart(crds={"install": False}), "CustomResourceDefinition") == []


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"replica": 3}, "replica"),
        ({"image": {"digest": "latest"}}, "digest"),
        ({"logFormat": "xml"}, "logFormat"),
        ({"schedulerNames": []}, "schedulerNames"),
        ({"schedulerNames": ["default-scheduler"]}, "nothing would place its first pod"),
    ],
)
def test_bad_values_are_refused_by_name(tools, values, words):
    with pytest.raises(ValueError, match=words):
        tools.chart(**values)


async def test_it_installs_runs_with_its_own_rights_and_uninstalls(tools):
    async with start_sandbox(print) as sandbox:
        restricted = namespace("ops", **{"pod-security.kubernetes.io/enforce": "restricted"})
        await sandbox.apply(restricted, *map(schemaless_crd, MONITORING), node("n"))
        await sandbox.kubectl("wait", "--for=condition=Established", "crd", "--all")
        where = f"--kubeconfig={sandbox.kubeconfig}", "--namespace=ops"
        values = json.dumps(
            EVERYTHING
            | {"agent": EVERYTHING["agent"] | {"nodeSelector": {"kubernetes.io/os": None}}}
        )
        tools.run("helm", "install", "main", CHART, *where, "--values=-", given=values)
        await eventually(
            lambda: sandbox.kubectl("get", "pods", "--all-namespaces", "--output=name"),
            lambda names: (names.count("pod/main-berth-"), names.count("-agent-")) == (3, 1),
        )

        token = await sandbox.kubectl("create", "token", "main-berth", "--namespace=ops")
        stage = Stage(sandbox, token.strip())
        deployed = tools.chart(release="main", namespace="ops", alerts=ON, dashboard=ON)
        (deployment,) = of_kind(deployed, "Deployment")
        _, _, *options = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
        # No cluster IP is routed in the sandbox, so the Service becomes a name for loopback.
        local = {"type": "ExternalName", "externalName": LOOPBACK, "clusterIP": None}
        service = SERVICES.path("ops", "main-berth-webhooks")
        await sandbox.api.send("PATCH", service, {"spec": local}, content_type=MERGE_PATCH)
        listen = f"--webhook-listen={LOOPBACK}:{free_ports(1)[0]}"
        operator = stage.launch(*options, listen, "--lease-namespace=ops")
        await operator.says("registered, and reached at Service ops/main-berth-webhooks")
        written = await sandbox.kubectl("get", WEBHOOKS, "--output=jsonpath={..webhooks}")
        tools.run("helm", "upgrade", "main", CHART, *where, "--values=-", given=values)
        assert await sandbox.kubectl("get", WEBHOOKS, "--output=jsonpath={..webhooks}") == written
        await stage.create(pod("p"))
        await eventually(stage.bound, {"p": "n"})
        await eventually(lambda: operator.metric("scheduler_schedule_attempts_total"), 1)
        _, exported = await operator.fetch("/metrics")
        asked = " ".join(queries(tools.chart(alerts=ON, dashboard=ON)))
        assert [name for name in re.findall(r"(\w+)\{", asked) if name not in exported] == []

        (monitor,) = json.loads(await sandbox.kubectl("get", "servicemonitors", "-A", "-ojson"))[
            "items"
        ]
        (endpoint,) = monitor["spec"]["endpoints"]
        secret = await sandbox.api.get(
            f"/api/v1/namespaces/ops/secrets/{endpoint['authorization']['credentials']['name']}"
        )
        # The sandbox has no controller that would fill the Secret in.
        reader = secret["metadata"]["annotations"]["kubernetes.io/service-account.name"]
        token = await sandbox.kubectl("create", "token", reader, "--namespace=ops")
        async with open_api(str(sandbox.write_kubeconfig("berth", stage.token))) as api:
            verdict = await Reviewer(api, endpoint["path"]).verdict(token.strip(), "prometheus")
        assert (endpoint["scheme"], verdict) == ("https", 200)

        tools.run("helm", "uninstall", "main", *where)
        assert (await sandbox.kubectl("get", "crd", "--output=name")).count("berth.dev") == 4
        assert await sandbox.kubectl("get", WEBHOOKS, "--output=name") == ""


def promtool(*arguments, cwd):
    done = subprocess.run([PROMTOOL, *arguments], cwd=cwd, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


@needs_promtool
def test_every_query_is_valid_and_asks_about_this_release_alone(tools, tmp_path):
    asked = queries(tools.chart(**EVERYTHING))
    for selector in re.findall(r"\{(.*?)\}", " ".join(asked)):
        assert selector.startswith('job="berth",namespace="berth-system"')
    rules = [{"record": f"query_{index}", "expr": each} for index, each in enumerate(asked)]
    (tmp_path / "rules").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    promtool("check", "rules", "rules", cwd=tmp_path)


WELL = {
    "leader_election_master_status{": "1+0x30",
    'berth_watch_silence_seconds{resource="pods",': "15+0x30",
    'scheduler_schedule_attempts_total{result="scheduled",': "0+100x30",
    'scheduler_schedule_attempts_total{result="error",': "0+1x30",
    'scheduler_pending_pods{queue="active",': "5+0x30",
    'scheduler_pending_pods{queue="unschedulable",': "5000+0x30",
    'berth_dropped_writes_total{kind="event",': "7+0x30",
    'berth_faults_total{step="read",': "2+0x30",
    'berth_queue_unmet_guarantees{queue="a",': "0+0x20 1+0x10",
}


@needs_promtool
@pytest.mark.parametrize(
    ("change", "alert"),
    [
        ({}, None),
        ({"leader_election_master_status{": "0+0x30"}, "BerthHasNoLeader"),
        ({'berth_watch_silence_seconds{resource="pods",': "0+60x30"}, "BerthWatchStalled"),
        ({'scheduler_schedule_attempts_total{result="error",': "0+50x30"}, "BerthAttemptsFail"),
        ({'scheduler_pending_pods{queue="active",': "0+50x30"}, "BerthFallsBehind"),
        ({'berth_dropped_writes_total{kind="event",': "0+1x30"}, "BerthDropsWrites"),
        ({'berth_faults_total{step="read",': "0+1x30"}, "BerthHasFaults"),
        ({'berth_mended_books_total{book="nodes",': "0+1x30"}, "BerthBooksWereWrong"),
        ({'berth_queue_unmet_guarantees{queue="a",': "1+0x30"}, "BerthGuaranteeUnmet"),
        ({"berth_webhooks_withdrawn{": "1+0x30"}, "BerthWebhooksWithdrawn"),
        ({"berth_overcommitted_nodes{": "1+0x30"}, "BerthNodeOvercommitted"),
        ({"berth_overused_devices{": "1+0x30"}, "BerthDeviceInTwoClaims"),
    ],
)
def test_each_alert_fires_for_its_own_cause_only(tools, tmp_path, change, alert):
    (rule,) = of_kind(tools.chart(alerts=ON), "PrometheusRule")
    ours = 'job="berth",namespace="berth-system"}'
    firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
    query = 'count by (alertname) (ALERTS{alertstate="firing"})'
    case = {
        "interval": "1m",
        "input_series": [{"series": k + ours, "values": v} for k, v in (WELL | change).items()],
        "promql_expr_test": [{"expr": query, "eval_time": "25m", "exp_samples": firing}],
    }
    (tmp_path / "rules").write_text(yaml.safe_dump(rule["spec"]))
    (tmp_path / "test").write_text(yaml.safe_dump({"rule_files": ["rules"], "tests": [case]}))
    promtool("test", "rules", "test", cwd=tmp_path)
