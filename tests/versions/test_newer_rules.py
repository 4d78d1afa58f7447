"""The rules of Kubernetes 1.35 to 1.37, on the planner."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from berth.model import features, wire
from berth.model.node import ZONE
from tests.builders import container, gang, node, pod, spread, status, taint
from tests.rebalancing import Workloads, rebalancing, replica
from tests.storage import DRIVER, attach_limit, bound, claim, mounting, storage_class
from tests.versions.manifests import (
    NEEDING,
    RESTARTS_ALL,
    csi_driver,
    csi_node,
    declaring,
    rated,
    resizing,
    tolerating,
)
from tests.world import World, parsed


@pytest.mark.parametrize(
    ("operator", "value", "expected"),
    [
        ("Gt", "900", {"950"}),
        ("Lt", "900", {"800"}),
        ("Gt", "-1", {"800", "900", "950"}),
        ("Equal", "0950", {"0950"}),
        ("Gt", "0900", set()),
        ("Gt", "high", set()),
        ("Lt", str(2**63), set()),
    ],
)
def test_gt_and_lt_compare_the_taints_value_with_the_tolerations(operator, value, expected):
    world = World(*(rated(each, each) for each in ("800", "900", "950", "0950", "high")))
    assert world.fits(pod("p", **tolerating(operator, value))) == expected


VALUES = st.sampled_from(["", "0", "1", "2", "3", "-1", "02", "x", str(2**63 - 1), str(2**63)])
TOLERATIONS = st.fixed_dictionaries(
    {
        "key": st.sampled_from(["", "a", "b"]),
        "operator": st.sampled_from(["", "Equal", "Gt", "Gt", "Lt", "Lt", "Exists"]),
        "value": VALUES,
        "effect": st.sampled_from(["", "NoSchedule", "NoExecute"]),
    }
)


@given(st.lists(TOLERATIONS, max_size=5), VALUES)
def test_the_filter_agrees_with_trying_each_toleration(tolerations, value):
    world = World(node("n", taints=[taint("a", value=value)]))
    made = pod("p", tolerations=tolerations)
    tolerates = parsed(made).node_rules.tolerates(wire.Taint("a", value, "NoSchedule"))
    assert bool(world.fits(made)) == tolerates


def test_a_comparison_counts_in_the_score_for_soft_taints():
    world = World(*(rated(each, each, "PreferNoSchedule") for each in ("800", "950")))
    points = world.points(pod("p", **tolerating("Gt", "900")), "TaintToleration")
    assert points == {"800": 0, "950": 100}


def test_a_comparison_decides_which_domains_a_spread_counts():
    world = World(*(rated(each, each, labels={ZONE: each}) for each in ("900", "950")))
    world.apply(pod("first", labels={"app": "x"}, nodeName="950"))
    rule = spread("x", ZONE, nodeTaintsPolicy="Honor")
    fields = {"labels": {"app": "x"}, "topologySpreadConstraints": [rule]}
    assert world.fits(pod("p", **fields, **tolerating("Gt", "900"))) == {"950"}
    assert world.fits(pod("p", **fields, **tolerating("Gt", "899"))) == {"900"}


def test_repair_moves_a_pod_only_once_its_nodes_number_has_passed_the_bound():
    placed = replica("web", "a", **tolerating("Gt", "900"))
    world = Workloads(rated("a", "950"), node("b"), placed, rebalancing(repair=["Taints"]))
    world.settle()
    assert world.moves == []
    world.apply(rated("a", "900")).after(600).settle()
    assert len(world.moves) == 1


def test_each_known_feature_has_an_example():
    assert {feature for feature, _ in NEEDING} == features.KNOWN


@pytest.mark.parametrize(("feature", "fields"), NEEDING)
def test_a_pod_waits_until_a_node_declares_the_feature_that_it_uses(feature, fields):
    others = features.KNOWN - {feature}
    world = World(node("old"), declaring("n", *others), pod("p", **fields))
    assert world.settle() == {}
    assert world.messages["p"].startswith(
        "0/2 nodes are available: 2 node(s) didn't match Pod's required features."
        f" It needs {feature} in a node's status.declaredFeatures."
    )
    assert world.apply(declaring("n", feature)).settle() == {"p": "n"}


@pytest.mark.parametrize(
    "fields",
    [
        {"hostNetwork": True},
        {"hostUsers": False},
        {"containers": [container(restartPolicyRules=[{"action": "Restart"}])]},
        {"containers": [container(volumeMounts=[{"name": "v", "bindMountOptions": []}])]},
    ],
)
def test_a_pod_that_uses_no_such_feature_needs_none(fields):
    assert World(node("n")).fits(pod("p", **fields)) == {"n"}


def test_a_pod_needs_all_its_features_on_one_node_and_is_told_only_of_those_that_lack():
    both = pod("p", hostNetwork=True, hostUsers=False, containers=[container(**RESTARTS_ALL)])
    why = World(declaring("n", features.RESTART_ALL_CONTAINERS)).why_not(both)
    assert f"It needs {features.USER_NAMESPACE_ON_HOST_NETWORK} in" in why


def test_nobody_is_preempted_from_a_node_that_lacks_the_feature():
    fields = {"containers": [container(cpu=4, **RESTARTS_ALL)], "priority": 9}
    low = [pod(f"on-{name}", cpu=4, nodeName=name) for name in ("old", "new")]
    world = World(node("old"), declaring("new", features.RESTART_ALL_CONTAINERS), *low)
    assert world.apply(*gang("g", 2, **fields)).run() == {}
    assert world.apply(pod("p", **fields)).run() == {"p": "new"}
    assert world.evicted == ["on-new"]


@pytest.mark.parametrize(
    ("fields", "millicores"),
    [
        ({"asked": 1, "running": 3}, 3000),
        ({"asked": 1, "allocated": 3}, 3000),
        ({"asked": 1, "running": 3, "allocated": 1}, 3000),
        ({"asked": 3, "running": 1, "allocated": 1, "reason": "Deferred"}, 3000),
        ({"asked": 9, "running": 1, "allocated": 2, "reason": "Infeasible"}, 2000),
        ({"asked": 2, "reason": "Infeasible"}, 2000),
        ({"asked": 1, "allocated": "1250m", "overhead": {"cpu": "250m"}}, 1250),
        ({"asked": 1, "allocated": "3250m", "overhead": {"cpu": "250m"}}, 3250),
    ],
)
def test_a_pod_that_is_resized_as_a_whole_takes_the_most_that_it_may_have(fields, millicores):
    assert parsed(resizing("p", "n", **fields)).demand.of("cpu") == millicores


def test_room_is_free_only_once_the_kubelet_has_shrunk_the_pod():
    world = World(node("n"), resizing("big", "n", asked=1, running=4), pod("p", cpu=3))
    assert world.settle() == {}
    assert world.apply(resizing("big", "n", asked=1, running=1)).settle() == {"p": "n"}


def test_an_init_container_that_is_being_shrunk_keeps_its_room():
    running = [{"name": "i", "resources": {"requests": {"cpu": "3"}}}]
    fields = {"initContainers": [container("i", cpu=1)]}
    made = pod("p", **fields, status=status("Pending", initContainerStatuses=running))
    assert parsed(made).demand.of("cpu") == 3000


@pytest.mark.parametrize(
    ("fields", "millicores"), [({}, 3700), ({"resources": {"requests": {"cpu": "5"}}}, 5000)]
)
def test_the_cpu_that_a_placed_pods_devices_take_is_counted(fields, millicores):
    taken = {
        "containers": ["a", "b"],
        "mapping": [{"name": "cpu", "quantity": "2"}],
        "overhead": [{"name": "cpu", "perPod": "500m", "perContainer": "100m"}],
    }
    made = pod("p", cpu=1, status=status(nodeAllocatableResourceClaimStatuses=[taken]), **fields)
    assert parsed(made).demand.of("cpu") == millicores


def test_the_cpu_that_devices_take_counts_as_kubernetes_1_36_reports_it():
    taken = status(nodeAllocatableResourceClaimStatuses=[{"resources": {"cpu": "2"}}])
    assert parsed(pod("p", cpu=1, status=taken)).demand.of("cpu") == 3000


@pytest.mark.parametrize("volume", [bound("data"), [storage_class("fast"), claim("data", "fast")]])
def test_a_pod_waits_until_a_required_driver_has_registered(volume):
    nodes = node("n"), node("other"), csi_node("other", "other.example.com")
    world = World(*nodes, csi_driver(), *volume, pod("p", **mounting("data")))
    assert world.settle() == {}
    assert f": 2 {DRIVER} CSI driver is not installed on the node." in world.messages["p"]
    assert world.apply(csi_node("n", DRIVER)).settle() == {"p": "n"}


def test_a_driver_is_required_only_while_it_says_so_and_only_for_its_own_volumes():
    user = pod("p", **mounting("data"))
    world = World(node("a"), node("b"), attach_limit("a", 5), *bound("data"), csi_driver())
    assert world.fits(user) == {"a"}
    assert world.fits(pod("plain")) == {"a", "b"}
    assert world.delete(attach_limit("a", 5)).apply(user).settle() == {}
    assert list(world.apply(csi_driver(required=False)).settle()) == ["p"]
    assert world.apply(csi_driver()).delete(csi_driver()).fits(user) == {"a", "b"}


def test_a_pod_with_eviction_responders_is_not_moved():
    careful = replica("vm", "a", evictionResponders=[{"name": "example.com/migrate"}])
    world = Workloads(rated("a", "1"), node("b"), careful, replica("web", "a"))
    world.apply(rebalancing(repair=["Taints"])).settle()
    assert [move.pod.name for move in world.moves] == ["web"]
