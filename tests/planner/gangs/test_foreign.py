"""The PodGroups of Volcano and of Kubernetes itself."""

import pytest

from berth.model.gangs.membership import KUBERNETES, TASK_KEY, VOLCANO
from berth.model.node import HOSTNAME
from berth.sandbox.objects import pod_group, priority_class
from tests.builders import node, nodes, pod, pods
from tests.world import World

IN_VOLCANO = {"meta": {"annotations": {"scheduling.k8s.io/group-name": "g"}}}
IN_KUBERNETES = {"schedulingGroup": {"podGroupName": "g"}}


def volcano(minimum, **spec):
    return pod_group("g", minimum, **spec) | {"apiVersion": f"{VOLCANO}/v1beta1"}


def kubernetes(minimum, **spec):
    policy = {"gang": {"minCount": minimum}} if minimum else {"basic": {}}
    own = {"apiVersion": f"{KUBERNETES}/v1beta1", "spec": {"schedulingPolicy": policy, **spec}}
    return pod_group("g", 1) | own


def joining(group, count, **fields):
    return pods(
        "g", count, **IN_VOLCANO if VOLCANO in group["apiVersion"] else IN_KUBERNETES, **fields
    )


@pytest.mark.parametrize(
    ("group", "words"),
    [
        (volcano(1, networkTopology={"mode": "hard"}), "spec.networkTopology"),
        (volcano(1, networkTopology={"highestTierAllowed": 1}), "spec.networkTopology"),
        (volcano(1, subGroupPolicy=[{"networkTopology": {}}]), "subGroupPolicy[0].networkTopology"),
        (volcano(1, subGroupPolicy=[{"labelSelector": {"a": 1}}]), "subGroupPolicy.labelSelector"),
        (volcano(1, subGroupPolicy=[{}] * 65), "spec.subGroupPolicy has 65 entries"),
        (
            volcano(1, topologyAffinity={"podGroupAntiAffinity": {"required": [{}]}}),
            "spec.topologyAffinity.podGroupAntiAffinity.required",
        ),
        (volcano(1, priorityClassName="absent"), "no PriorityClass absent"),
        (volcano(1, priorityClassName="system-node-critical"), "system class"),
        (kubernetes(1, resourceClaims=[{"name": "a"}]), "spec.resourceClaims"),
        (kubernetes(1, schedulingConstraints={"new": 1}), "spec.schedulingConstraints.new"),
        (kubernetes(1, schedulingPolicy={}), "spec.schedulingPolicy"),
    ],
)
def test_a_hard_rule_that_is_not_obeyed_keeps_the_gang_pending(group, words):
    critical = priority_class("system-node-critical", 2_000_001_000)
    world = World(node("n"), critical, group, *joining(group, 1))
    assert world.settle() == {}
    assert (world.diagnoses["g-0"].reason, words in world.messages["g-0"]) == ("InvalidSpec", True)


@pytest.mark.parametrize(
    ("group", "bound"),
    [
        (volcano(2, networkTopology={"mode": "soft"}), 2),
        (volcano(2, minTaskMember={"ps": 1, "worker": 2}), 2),
        (volcano(2, minTaskMember={"ps": 1, "worker": 1}), 0),
        (kubernetes(3), 0),
        (kubernetes(0), 2),
        (kubernetes(2, schedulingConstraints={"topology": [{"key": "kubernetes.io/hostname"}]}), 0),
    ],
)
def test_the_minimums_and_the_topology(group, bound):
    world = World(*nodes(2), group, *joining(group, 3, cpu=4, labels={TASK_KEY: "worker"}))
    assert len(world.settle()) == bound


def test_a_label_names_a_volcano_task():
    tasks = [pod(name, labels={TASK_KEY: name}, **IN_VOLCANO) for name in ("ps", "worker")]
    assert (
        len(World(node("n"), volcano(2, minTaskMember={"ps": 1, "worker": 1}), *tasks).settle())
        == 2
    )


@pytest.mark.parametrize(
    "group",
    [
        volcano(1, priorityClassName="high"),
        kubernetes(1, priority=9),
        kubernetes(1, priorityClassName="high"),
    ],
)
def test_the_gang_has_its_group_s_priority_as_a_preemptor_and_as_a_victim(group):
    world = World(node("n"), pod("low", cpu=4, priority=5, nodeName="n"), *joining(group, 1, cpu=4))
    world.settle()
    assert world.apply(group, priority_class("high", 9)).run() == {"g-0": "n"}
    assert world.apply(pod("middle", cpu=4, priority=7)).run() == {}
    assert world.evicted == ["low"]


def test_a_group_may_forgo_preemption():
    group = kubernetes(1, priority=9, preemptionPolicy="Never")
    world = World(node("n"), pod("low", cpu=4, nodeName="n"), group, *joining(group, 1, cpu=4))
    assert (world.run(), world.evicted) == ({}, [])


@pytest.mark.parametrize(
    ("group", "victims"),
    [
        (kubernetes(3), 1),
        (kubernetes(3, disruptionMode={"single": {}}), 1),
        (kubernetes(1, disruptionMode={"all": {}}), 3),
        (kubernetes(1, disruptionMode="PodGroup"), 3),
    ],
)
def test_the_disruption_mode_says_who_goes(group, victims):
    world = World(*nodes(3), group, *joining(group, 3, cpu=4))
    world.run()
    assert list(world.apply(pod("urgent", cpu=4, priority=9)).run()) == ["urgent"]
    assert len(world.evicted) == victims


def ray(replicas, least, hosts=2):
    """The PodGroup that KubeRay writes, a head, and workers such as a0 and a1 in each replica."""
    policies = [
        {
            "name": name,
            "labelSelector": {"matchLabels": {"ray.io/group": name}},
            "matchLabelKeys": [key],
            "subGroupSize": size,
            "minSubGroups": count,
        }
        for name, key, size, count in [("head", "ray.io/group", 1, 1), ("tpu", "n", hosts, least)]
    ]
    workers = [
        pod(f"{n}{host}", cpu=4, labels={"ray.io/group": "tpu", "n": n}, **IN_VOLCANO)
        for host in range(hosts)
        for n in replicas
    ]
    head = pod("head", cpu=4, labels={"ray.io/group": "head"}, **IN_VOLCANO)
    return [volcano(1 + least * hosts, subGroupPolicy=policies), *workers, head]


@pytest.mark.parametrize(("room", "bound"), [(2, 0), (3, 3), (4, 3), (5, 5), (6, 5), (7, 7)])
def test_a_sub_group_of_volcano_starts_whole_or_not_at_all(room, bound):
    found = World(*nodes(room), *ray("abc", least=1)).run()
    assert (len(found), "head" in found) == (bound, bound > 0)
    assert all((f"{n}0" in found) == (f"{n}1" in found) for n in "abc")


def test_a_sub_group_beyond_the_minimum_waits_whole_while_the_gang_runs():
    world = World(*nodes(4), *ray("ab", least=1))
    world.run()
    assert world.messages["b0"].startswith("1 of 2 fit")
    assert world.reports["g"].history.phase == "Running"
    assert sorted(world.apply(node("more")).run()) == ["b0", "b1"]


def test_members_of_different_sub_groups_do_not_make_up_a_minimum():
    group, a0, b0, a1, _, head = ray("ab", least=1)
    world = World(*nodes(9), group, a0, b0, head)
    assert world.run() == {}
    assert world.diagnoses["head"].reason == "NotEnoughMembers"
    assert world.messages["head"].endswith("sub-group tpu/a has 1 of 2 members")
    assert sorted(world.apply(a1).run()) == ["a0", "a1", "head"]
    assert world.messages["b0"].endswith("sub-group tpu/b has 1 of 2 members")


def test_a_gang_that_would_lose_a_needed_sub_group_goes_whole():
    world = World(*nodes(5), *ray("ab", least=1))
    bound = world.run()
    world.remove("a0").apply(pod("squatter", cpu=4, priority=9, nodeName=bound["a0"]))
    world.apply(pod("urgent", cpu=4, priority=9, nodeSelector={HOSTNAME: bound["b0"]})).run()
    assert world.evicted == ["a1", "b0", "b1", "head"]
