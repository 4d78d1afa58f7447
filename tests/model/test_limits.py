"""What happens to an object at each limit, and past it."""

import math

import pytest

from berth.model import kinds, limits
from berth.model.eviction_blockers import EvictionBlocker
from berth.model.gangs.membership import TASK_KEY
from berth.model.gangs.pod_group import History
from berth.model.pod import Lifetime
from berth.sandbox.objects import pod_group
from tests.builders import (
    PREFERRED,
    away_from,
    budget,
    container,
    expression,
    near,
    node,
    node_affinity,
    pod,
    service,
    spread,
    term,
)
from tests.checkout import ROOT
from tests.storage import LOCAL, bound, claim, mounting, volume
from tests.world import World, parsed, placed


def names(count):
    return [f"k{index}" for index in range(count)]


def absent(count):
    return [expression(key, "DoesNotExist") for key in names(count)]


def selecting(*expressions, **fields):
    return term("", **fields) | {"labelSelector": {"matchExpressions": list(expressions)}}


def on_nodes(*expressions):
    return {"affinity": node_affinity({"matchExpressions": list(expressions)})}


def preferring(count):
    terms = [{"weight": 1, "podAffinityTerm": term(key)} for key in names(count)]
    return {"affinity": {"podAffinity": {PREFERRED: terms}}}


SIZED = [
    ("metadata.labels", limits.MAX_LABELS, lambda n: {"labels": dict.fromkeys(names(n), "")}),
    ("containers", limits.MAX_CONTAINERS, lambda n: {"initContainers": [container()] * (n - 1)}),
    (
        "resources.requests",
        limits.MAX_RESOURCE_NAMES,
        lambda n: {"other": {f"a.b/{key}": 0 for key in names(n - 1)}},
    ),
    (
        "ports",
        limits.MAX_HOST_PORTS,
        lambda n: {"initContainers": [sidecar([{"hostPort": at + 1} for at in range(n)])]},
    ),
    ("spec.volumes", limits.MAX_CLAIMS, lambda n: mounting(*names(n))),
    ("tolerations", limits.MAX_TOLERATIONS, lambda n: {"tolerations": [{"key": "k"}] * n}),
    (
        "nodeAffinity",
        limits.MAX_NODE_TERMS,
        lambda n: {"affinity": node_affinity(*({"matchExpressions": [e]} for e in absent(n)))},
    ),
    ("nodeAffinity", limits.MAX_NODE_REQUIREMENTS, lambda n: on_nodes(*absent(n))),
    ("nodeAffinity", limits.MAX_VALUES, lambda n: on_nodes(expression("k", "NotIn", *names(n)))),
    (
        "podAffinity",
        limits.MAX_POD_TERMS,
        lambda n: {"labels": {"app": "a"}, "affinity": near(*[term("a")] * n)},
    ),
    ("podAffinity", limits.MAX_POD_TERMS, preferring),
    ("podAntiAffinity", limits.MAX_POD_TERMS, lambda n: {"affinity": away_from(*[term("a")] * n)}),
    (
        "topologySpreadConstraints",
        limits.MAX_POD_TERMS,
        lambda n: {
            "topologySpreadConstraints": [spread("a", k, "ScheduleAnyway") for k in names(n)]
        },
    ),
    (
        "spec.affinity",
        limits.MAX_POD_REQUIREMENTS,
        lambda n: {"affinity": away_from(selecting(*absent(n)))},
    ),
    (
        "spec.affinity",
        limits.MAX_VALUES,
        lambda n: {"affinity": away_from(term("a", namespaces=names(n)))},
    ),
    (
        "namespaceSelector",
        limits.MAX_UNINDEXED_TERMS,
        lambda n: {"affinity": away_from(*(selecting(e, namespaceSelector={}) for e in absent(n)))},
    ),
]


def sidecar(ports):
    return container("sidecar", restartPolicy="Always", ports=ports)


@pytest.mark.parametrize(("field", "limit", "sized"), SIZED)
def test_a_pod_is_bound_at_a_limit_and_is_told_when_past_it(field, limit, sized):
    claims = [each for name in names(limit) for each in bound(name)] if "volume" in field else []
    world = World(node("n"), *claims)
    world.apply(pod("past", cpu=1, **sized(limit + 1)), pod("at", cpu=1, **sized(limit)))
    assert world.settle() == {"at": "n"}
    assert world.diagnoses["past"].reason == "LimitExceeded"
    assert field in world.messages["past"]
    assert f"has {limit + 1} " in world.messages["past"]
    assert f"limit is {limit}" in world.messages["past"]


@pytest.mark.parametrize(("field", "limit", "sized"), SIZED)
def test_a_placed_pod_past_a_limit_is_counted_and_never_moved(field, limit, sized):
    large = placed(pod("large", cpu=3, schedulerName="other", **sized(limit + 1)), "n")
    world = World(node("n", cpu=4), large)
    exempt = dict.fromkeys(names(20), "")
    assert [world.fits(pod("p", cpu=cpu, labels=exempt)) for cpu in (1, 2)] == [{"n"}, set()]
    assert world.cluster.pods["large"].demand.of("cpu") == 3000
    assert EvictionBlocker.OVER_LIMIT in world.cluster.pods["large"].eviction_blockers


def test_a_placed_pod_with_too_many_labels_is_still_selected_by_them():
    large = pod("large", nodeName="a", labels=dict.fromkeys(names(5000), "") | {"app": "large"})
    world = World(node("a"), node("b"), large)
    assert world.fits(pod("p", affinity=away_from(term("large")))) == {"b"}
    assert world.fits(pod("p", affinity=away_from(term("small")))) == {"a", "b"}
    assert world.delete(large).fits(pod("p", affinity=away_from(term("large")))) == {"a", "b"}


def test_every_limit_is_on_the_page():
    page = (ROOT / "docs/limits.md").read_text()
    stated = {name: each for name, each in vars(limits).items() if name.startswith("MAX_")}
    assert [name for name, each in stated.items() if f"| {each:,} |" not in page] == []


def test_an_unreadable_bandwidth_of_any_length_is_left_out():
    annotations = {"kubernetes.io/ingress-bandwidth": "1" * 200_000 + "!"}
    assert parsed(pod("p", meta={"annotations": annotations})).bandwidth == ()


def test_a_claim_with_too_long_a_selector_keeps_its_pod_pending():
    selector = {"matchExpressions": absent(limits.MAX_SELECTOR_REQUIREMENTS + 1)}
    world = World(node("n"), LOCAL, volume("v"), claim("c", selector=selector))
    assert '"c": spec.selector has 257 requirements' in world.why_not(pod("p", **mounting("c")))


def test_a_budget_with_too_long_a_selector_still_covers_its_pods():
    long = budget("a", 0, selector={"matchLabels": {"app": "a"}, "matchExpressions": absent(5000)})
    covering = World(long).cluster.budgets.covering
    (found,) = covering(parsed(pod("p", labels={"app": "a"})).identity)
    assert len(found.selector.requirements) == limits.MAX_SELECTOR_REQUIREMENTS
    assert covering(parsed(pod("p", labels={"app": "b"})).identity) == []


def test_services_with_one_selector_count_until_the_last_has_gone():
    first, *others = (service(name, app="a") for name in names(3))
    world, member = World(first, *others), parsed(pod("p", labels={"app": "a"}))
    assert len(world.delete(*others).cluster.workloads.siblings(member).requirements) == 1
    assert world.delete(first).cluster.workloads.siblings(member) is None


def test_a_pod_with_too_many_different_services_is_not_spread_by_them():
    labels = dict.fromkeys(names(257), "a")
    first, *others = (service(key, **{key: "a"}) for key in labels)
    world, member = World(first, *others), parsed(pod("p", labels=labels))
    assert world.cluster.workloads.siblings(member) is None
    assert len(world.delete(first).cluster.workloads.siblings(member).requirements) == 256


def owned(api_version, kind, annotations=(), **spec):
    owner = {"apiVersion": api_version, "kind": kind, "name": "n", "uid": "u", "controller": True}
    meta = {"ownerReferences": [owner], "annotations": dict.fromkeys(annotations, "x")}
    return parsed(pod("p", nodeName="n", meta=meta, **spec))


@pytest.mark.parametrize("kind", ["Node", "DaemonSet", "Job", "StatefulSet"])
def test_a_kind_of_the_same_name_in_another_group_means_nothing(kind):
    read = owned("example.com/v1", kind)
    assert (read.lifetime, read.eviction_blockers, read.is_stateful) == (
        Lifetime.SERVICE,
        (),
        False,
    )


def test_another_projects_job_is_protected_if_its_pod_runs_to_an_end():
    read = owned("batch.volcano.sh/v1alpha1", "Job", restartPolicy="Never")
    assert read.eviction_blockers == (EvictionBlocker.JOB,)


def test_only_a_mirror_pod_is_static():
    assert owned("v1", "Node").lifetime is Lifetime.SERVICE
    assert owned("v1", "Node", ["kubernetes.io/config.mirror"]).lifetime is Lifetime.STATIC


def stored(manifest):
    return kinds.kind_of(manifest).parse(manifest)


def volcano(spec):
    return stored(pod_group("g", 1) | {"apiVersion": "scheduling.volcano.sh/v1beta1", "spec": spec})


@pytest.mark.parametrize(
    "spec",
    [
        {"minMember": math.inf},
        {"minMember": math.nan},
        {"minMember": "x" * 100_000},
        {"minTaskMember": {"a": math.inf}},
        {"minTaskMember": dict.fromkeys(names(limits.MAX_TASKS + 1), 1)},
        {"minResources": dict.fromkeys(names(limits.MAX_RESOURCE_NAMES + 1), 1)},
        {"minResources": {"cpu": ["x"] * 100_000}},
        {"minResources": 7},
        ["a list"],
    ],
)
def test_an_unusable_foreign_group_has_a_short_problem(spec):
    assert 0 < len(volcano(spec).group.problem) < 1000


def test_a_foreign_groups_counts_fit_an_int32():
    group = volcano({"minMember": 1e300, "minTaskMember": {"a": 10**400}}).group
    assert (group.min_member, group.roles[0].minimum) == (2**31 - 1, 2**31 - 1)


def test_long_task_names_are_short_but_still_tell_tasks_apart():
    long = "t" * 250_000
    (role,) = volcano({"minTaskMember": {f"{long}a": 1}}).group.roles
    a, b = (parsed(pod("p", meta={"annotations": {TASK_KEY: long + x}})) for x in "ab")
    assert (role.includes(a), role.includes(b), len(a.task) < 100) == (True, False, True)


@pytest.mark.parametrize(
    "status",
    [
        "text",
        {"partlyBoundSince": "2026-01-01T00:00:00+99:99"},
        {"partlyBoundSince": 7, "finishing": "yes", "phase": ["Running"]},
    ],
)
def test_an_odd_status_counts_as_absent(status):
    assert stored(pod_group("g", 1) | {"status": status}).history == History()
