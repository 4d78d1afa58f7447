"""No values that the API server accepts make the planner or a status writer fail.

BERTH_EXTREME_EXAMPLES says how many clusters to try.
"""

import asyncio
import os
import warnings

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from berth.kube import pods as pod_requests
from berth.model import kinds
from berth.model.gangs.membership import GROUP_LABEL, TASK_KEY
from berth.model.node import HOSTNAME
from berth.runtime.status.pod_group import group_status
from berth.runtime.status.policy import PolicyStatuses, recorded_moves
from berth.sandbox.objects import GPU, pod_group, policy
from berth.text import printable
from tests.builders import (
    PREFERRED,
    REQUIRED,
    budget,
    container,
    expression,
    node,
    owned_by,
    pod,
    spread,
    status,
    taint,
    term,
)
from tests.rebalancing import Workloads
from tests.runtime.rig import ScriptedApi, stored
from tests.world import parsed

EXAMPLES = int(os.environ.get("BERTH_EXTREME_EXAMPLES", "120"))
INT32, INT64 = 2**31 - 1, 2**63 - 1
LONG = "x" * 100_000
NOW = 1.8e9
NAMES = ("berth",)


def one_of(*values):
    """Hypothesis formats what it samples from, which is slow for large values."""
    return st.integers(0, len(values) - 1).map(lambda at: values[at])


def some(**fields):
    return st.fixed_dictionaries({}, optional=fields)


def many(make, *counts):
    return one_of(*([make(at) for at in range(count)] for count in counts))


def weighted(terms):
    return [{"weight": 100, "podAffinityTerm": each} for each in terms]


QUANTITIES = one_of("1", "2", "3", "0", "1n", str(INT64), "8Ei", "1e1000", "9" * 5000, "1e-1000")
SECONDS = one_of(0, 1, INT32)
TIMES = one_of(
    "2026-01-01T00:00:00Z", "0001-01-01T00:00:00Z", "0000-01-01T00:00:00Z", "9999-12-31T23:59:59Z"
)
TEXTS = one_of("a", "", LONG, "\x1b[2J\a\n", "1" * 100_000 + "!", "-1", "9" * 5000)
TERMS = st.one_of(
    many(lambda at: term("a" if at < 2 else f"a{at}", "zone" if at % 2 else HOSTNAME), 1, 20, 200),
    many(lambda at: {"labelSelector": {}, "namespaceSelector": {}, "topologyKey": f"k{at}"}, 2, 99),
)
POD_AFFINITY = some(**{REQUIRED: TERMS, PREFERRED: TERMS.map(weighted)})
NODE_TERMS = many(
    lambda at: {"matchExpressions": [expression("size", "Lt" if at else "Gt", str(INT64 + at))]},
    *(1, 2, 300),
)
SPREADS = st.builds(
    spread,
    st.just("a"),
    one_of("zone", HOSTNAME, LONG),
    one_of("DoNotSchedule", "ScheduleAnyway"),
    maxSkew=one_of(1, INT32),
    minDomains=one_of(1, INT32),
)
RULES = some(
    affinity=some(
        podAffinity=POD_AFFINITY,
        podAntiAffinity=POD_AFFINITY,
        nodeAffinity=NODE_TERMS.map(lambda terms: {REQUIRED: {"nodeSelectorTerms": terms}}),
    ),
    topologySpreadConstraints=st.lists(SPREADS, min_size=1, max_size=2),
    tolerations=many(lambda at: {"key": f"k{at}", "operator": "Exists"}, 1, 2000),
    initContainers=many(lambda at: container(f"c{at}", cpu="1m"), 1, 600),
    overhead=some(cpu=QUANTITIES),
    resources=st.fixed_dictionaries({"requests": some(cpu=QUANTITIES, memory=QUANTITIES)}),
    other=many(lambda at: f"example.com/r{at}", 1, 200).map(lambda k: dict.fromkeys(k, 1)),
    volumes=TEXTS.map(lambda name: [{"name": "v", "persistentVolumeClaim": {"claimName": name}}]),
    memory=QUANTITIES,
    gpu=one_of(1, INT64),
)
ANNOTATIONS = some(**dict.fromkeys([TASK_KEY, "kubernetes.io/egress-bandwidth"], TEXTS))
PODS = st.fixed_dictionaries(
    {
        "cpu": one_of("1", "2") | QUANTITIES,
        "labels": one_of({}, {}, {GROUP_LABEL: "g"}).map(lambda labels: {"app": "a"} | labels),
        "meta": some(creationTimestamp=TIMES, annotations=ANNOTATIONS),
        "owner": one_of("a", "b", "c", LONG),
        "is_foreign_member": one_of(False, False, False, True),
        "rules": one_of({}) | st.just({}) | RULES,
        "on": one_of("", "n0", "n0", "n1", "gone"),
        "status": some(startTime=TIMES),
        "deleted": one_of(None, None, None, None, "9999-12-31T23:59:59Z", "33715-01-01T00:00:00Z"),
    },
    optional={
        "priority": one_of(-(2**31), -1, 1, 10**9),
        "terminationGracePeriodSeconds": one_of(0, 1, 999_999_999_999, INT64),
        "activeDeadlineSeconds": one_of(1, INT32),
    },
)
NODES = st.fixed_dictionaries(
    {"cpu": st.just("4") | QUANTITIES},
    optional={
        "memory": QUANTITIES,
        "gpu": one_of(0, 8, INT64),
        "other": st.fixed_dictionaries({"pods": one_of(0, INT64)}),
        "labels": some(zone=one_of("", "a"), size=one_of("0", str(INT64), "9" * 63)),
        "taints": many(lambda at: taint(f"k{at}"), 1, 500),
    },
)
COUNTS = one_of(1, 2, INT32)
GROUPS = st.fixed_dictionaries(
    {"min_member": COUNTS},
    optional={
        "minResources": some(cpu=one_of(0, 1, INT64, "9" * 64, "1e999"), pods=one_of(INT64)),
        "roles": COUNTS.map(
            lambda count: [{"name": "\x1b" * 63, "selector": {}, "minMember": count}]
        ),
        "topology": some(required=one_of(["zone"], ["absent"]), preferred=one_of([HOSTNAME])),
        "reserveAfterSeconds": SECONDS,
        "partialBindTimeoutSeconds": SECONDS,
    },
)
GROUP_STATUSES = some(
    partlyBoundSince=TIMES | one_of("9999-12-31t23:59:59-99:99"),
    finishing=st.booleans(),
    phase=one_of("Running", "Failed"),
    members=one_of(-INT64, INT64),
)
ANYTHING = one_of(1, 2, -1, INT64, 1e308, -1e308, LONG, None, [], {"a": {}})
FOREIGN_GROUPS = some(
    minMember=ANYTHING,
    minResources=ANYTHING | some(cpu=ANYTHING | QUANTITIES),
    minTaskMember=st.dictionaries(TEXTS, ANYTHING, max_size=2)
    | many(str, 200, 3000).map(lambda names: dict.fromkeys(names, 1)),
)
PERCENTAGES = st.fixed_dictionaries({"cpu": one_of(0, 1, 50, 100)})
REBALANCING = st.fixed_dictionaries(
    {
        "mode": one_of("Active", "Active", "DryRun"),
        "cooldownSeconds": SECONDS,
        "overloaded": st.fixed_dictionaries({"above": PERCENTAGES}),
        "repair": st.just(["Taints", "NodeAffinity", "PodAntiAffinity", "TopologySpread"]),
    },
    optional={
        "intervalSeconds": one_of(1, INT32),
        "consolidate": st.fixed_dictionaries({"below": PERCENTAGES}),
        "defragment": st.fixed_dictionaries({"enabled": st.just(True), "afterSeconds": SECONDS}),
    },
)
POLICIES = st.fixed_dictionaries(
    {"rebalance": REBALANCING},
    optional={
        "precedence": one_of(-INT32, INT32),
        "preemption": some(disruptionBudgets=st.just("Strict")),
        "scoring": some(
            strategy=one_of("MostAllocated", "LeastFragmented"),
            resources=st.just({"cpu": 100, GPU: 100}),
        ),
    },
)


def pod_of(name, drawn):
    fields = dict(drawn)
    meta = fields.pop("meta") | owned_by(fields.pop("owner"))
    if fields.pop("is_foreign_member"):
        meta["annotations"] = meta.get("annotations", {}) | {"scheduling.k8s.io/group-name": "v"}
    on, deleted, shown, rules = map(fields.pop, ("on", "deleted", "status", "rules"))
    if on:
        fields |= {"nodeName": on, "status": status(**shown)}
        meta |= {"deletionTimestamp": deleted}
    return pod(name, meta=meta, **fields, **rules)


class Composed:
    """Stands in for the writer of statuses, and composes each at once."""

    def __init__(self):
        self.shown = {}

    def seen(self, uid, body):
        pass

    def want(self, uid, compose):
        self.shown = compose(self.shown).model_dump(by_alias=True, exclude_none=True)


def write_statuses(world, manifest):
    """Composes every status as the runtime does, and returns the largest one's size in bytes."""
    groups = (group_status(each, NAMES, {}) for each in world.reports.values())
    bodies = [each.model_dump(by_alias=True) for each in groups if each]
    writer, body = Composed(), stored(manifest, generation=INT64)
    policies = PolicyStatuses(writer, NAMES, lambda: world.statuses)
    policies.changed(kinds.Key.of(body["metadata"]), body, kinds.POLICIES.parse(body))
    policies.report()
    written = recorded_moves(body | {"status": writer.shown}, NAMES)
    assert len(written.in_flight) == len(writer.shown.get("rebalance", {}).get("inFlight", []))
    asyncio.run(write_conditions(world))
    return max(len(msgspec.json.encode(each)) for each in [*bodies, writer.shown])


async def write_conditions(world):
    api = ScriptedApi()
    for name, why in world.diagnoses.items():
        wanted = pod_requests.ScheduledCondition(why.reason, printable(why.message), "", "")
        await pod_requests.mark_unscheduled(api, parsed(world.pods[name]), wanted)
    assert len(api.log) == len(world.diagnoses)


class Replacing(Workloads):
    """Its controllers replace a pod with one that is not being deleted."""

    def replace(self, name, **changes):
        old = self.pods[name]
        self.pods[name] = old | {"metadata": old["metadata"] | {"deletionTimestamp": None}}
        return super().replace(name, **changes)


@settings(max_examples=EXAMPLES)
@given(
    nodes=st.lists(NODES, min_size=2, max_size=3),
    pods=st.lists(PODS, min_size=3, max_size=7),
    group=GROUPS,
    group_shown=GROUP_STATUSES,
    foreign=FOREIGN_GROUPS,
    spec=POLICIES,
    allowed=one_of(None, 0, 1, INT32),
)
def test_nothing_escapes_and_a_plain_pod_is_still_bound(
    nodes, pods, group, group_shown, foreign, spec, allowed
):
    everywhere = policy("balance", **spec)
    volcano = {"apiVersion": "scheduling.volcano.sh/v1beta1", "spec": foreign}
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        world = Replacing().after(NOW)
        world.apply(
            *(node(f"n{at}", **each) for at, each in enumerate(nodes)),
            node("roomy", cpu=64),
            everywhere,
            pod_group("g", **group) | {"status": group_shown},
            pod_group("v", 1) | volcano,
            *([] if allowed is None else [budget("a", allowed)]),
            *(pod_of(f"p{at}", each) for at, each in enumerate(pods)),
        )
        for seconds in (61, 400, INT32):
            world.settle()
            assert write_statuses(world, everywhere) < 2**17
            world.run()
            world.after(seconds)
        own = {"tolerations": [{"key": "own", "operator": "Exists"}], "nodeSelector": {"own": ""}}
        world.apply(node("own", labels={"own": ""}, taints=[taint("own")]), pod("plain", **own))
        assert world.run()["plain"] == "own"
