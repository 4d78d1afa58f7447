"""Who is never moved, and how much may move at once."""

import pytest

from berth.model.gangs.membership import GROUP_LABEL
from berth.sandbox.objects import pod_group
from tests.builders import (
    TERMINATING,
    budget,
    matching,
    namespace,
    near,
    node,
    nodes,
    pod,
    status,
    taint,
    term,
)
from tests.rebalancing import (
    GENEROUS,
    OVERLOADED,
    Workloads,
    rebalancing,
    replica,
    replicas,
    singles,
)
from tests.storage import bound, mounting

A, B = node("a", cpu=10), node("b", cpu=100)
BALANCE = rebalancing(overloaded=OVERLOADED)
SCRATCH = {"volumes": [{"name": "v", "emptyDir": {}}]}


def annotated(key, value):
    return {"meta": {"annotations": {key: value}}}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"schedulerName": "other"}, "of another scheduler"),
        ({"kind": "DaemonSet"}, "DaemonSet"),
        ({"kind": "Node"}, "static"),
        ({"meta": {"ownerReferences": []}}, "without a controller"),
        ({"priority": 2_000_000_000}, "system-critical"),
        (annotated("descheduler.alpha.kubernetes.io/prefer-no-eviction", ""), "annotated"),
        (annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"), "annotated"),
        (annotated("karpenter.sh/do-not-disrupt", "true"), "annotated"),
        (annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "on-completion"), "annotated"),
        (annotated("karpenter.sh/do-not-evict", "true"), "annotated"),
        (SCRATCH, "local storage"),
        ({"volumes": [{"name": "v", "hostPath": {"path": "/x"}}]}, "local storage"),
        ({"resourceClaims": [{"name": "x"}]}, "cannot place"),
        ({"volumes": [{"name": "v", "ephemeral": {}}]}, "ephemeral volume"),
        ({"kind": "Job"}, "of a Job"),
        ({"kind": "MPIJob"}, "run to an end"),
        ({"kind": "Workflow", "restartPolicy": "Never"}, "run to an end"),
        ({"kind": "SparkApplication", "restartPolicy": "OnFailure"}, "run to an end"),
        ({"kind": "Notebook", "activeDeadlineSeconds": 60}, "run to an end"),
        ({"status": status(ready=False)}, "unready replica"),
        ({"labels": {GROUP_LABEL: "absent"}}, "needed by their gang"),
    ],
)
def test_a_protected_pod_stays_and_the_status_says_why(fields, cause):
    world = Workloads(A, B, replica("p", "a", cpu=9, **fields), BALANCE)
    assert world.cycles(2) == []
    assert cause in world.blocked()["a"]


@pytest.mark.parametrize(
    ("fields", "lifted", "moves"),
    [
        (SCRATCH, ["LocalStorage"], 1),
        ({"kind": "Job"}, ["JobPods"], 1),
        ({"kind": "Workflow", "restartPolicy": "Never"}, ["JobPods"], 1),
        (SCRATCH | {"kind": "Job"}, ["JobPods"], 0),
        (annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "true"), [], 1),
    ],
)
def test_a_policy_can_lift_two_protections(fields, lifted, moves):
    balance = rebalancing(overloaded=OVERLOADED, alsoMove=lifted)
    assert len(Workloads(A, B, replica("p", "a", cpu=9, **fields), balance).cycles(2)) == moves


def test_a_terminating_pod_s_room_counts_as_relieved():
    world = Workloads(A, B, replica("p", "a", cpu=3, meta=TERMINATING), *singles("a", 6), BALANCE)
    assert (world.cycles(2), world.blocked()) == ([], {})


@pytest.mark.parametrize(("minimum", "moves"), [(3, 0), (2, 1)])
def test_only_a_gang_s_spare_members_move(minimum, moves):
    members = replicas("g", "a", 3, cpu=3, labels={GROUP_LABEL: "g"})
    assert len(Workloads(A, B, pod_group("g", minimum), *members, BALANCE).cycles(3)) == moves


@pytest.mark.parametrize("strength", ["required", "preferred"])
def test_a_spare_member_stays_in_its_gang_s_domain(strength):
    racked = [node(name, cpu=10, labels={"rack": rack}) for name, rack in ("ax", "by")]
    group = pod_group("g", 1, topology={strength: ["rack"]})
    world = Workloads(
        *racked, group, *replicas("g", "a", 3, cpu=3, labels={GROUP_LABEL: "g"}), BALANCE
    )
    assert world.cycles(2) == []
    assert [to for _, to in world.apply(node("c", cpu=5, labels={"rack": "x"})).cycles(2)] == ["c"]


def test_a_budget_holds():
    world = Workloads(A, B, *replicas("web", "a", 3, cpu=3), budget("web", 0), BALANCE)
    assert world.cycles(2) == []
    assert "protected by PodDisruptionBudget default/web" in world.blocked()["a"]


def test_the_moves_of_one_cycle_share_a_budget():
    shared = singles("a", *[1] * 9, labels={"app": "web"})
    assert len(Workloads(A, B, *shared, budget("web", 1), BALANCE).cycles(1)) == 1


def test_replicas_move_one_at_a_time_each_after_the_last_replacement_is_ready():
    empties = rebalancing(overloaded={"above": {"cpu": 80}, "target": {"cpu": 10}})
    world = Workloads(A, B, *replicas("web", "a", 3, cpu=3), empties)
    for moved in (1, 2, 3):
        world.after(60).settle()
        world.evict(world.moves[-1].pod.name)
        ((name, _),) = world.settle().items()
        world.finish(name, phase="Pending")
        for _ in range(3):
            world.after(60).settle()
        assert len(world.moves) == moved
        world.finish(name, phase="Running")


def test_a_workload_with_a_pending_replica_is_left_alone():
    waiting = replica("web-new", "", "web", cpu=999, status={})
    assert Workloads(A, B, *replicas("web", "a", 3, cpu=3), waiting, BALANCE).cycles(2) == []


@pytest.mark.parametrize(
    ("limit", "moves"),
    [
        ({}, 8),
        ({"perCycle": 3}, 3),
        ({"perNode": 1}, 4),
        ({"perNamespace": 3}, 6),
        ({"perWorkload": 1}, 4),
    ],
)
def test_each_limit_holds(limit, moves):
    spaces = ["default", "default", "other", "other"]
    residents = [
        each
        for index, space in enumerate(spaces)
        for each in replicas(f"w{index}", f"n{index}", 9, cpu=1, meta={"namespace": space})
    ]
    balance = rebalancing(overloaded=OVERLOADED, limits=GENEROUS | {"perWorkload": 9} | limit)
    world = Workloads(namespace("other"), *nodes(4, cpu=10), B, *residents, balance)
    assert len(world.cycles(1)) == moves


def test_a_workload_cools_down():
    cooling = rebalancing(overloaded=OVERLOADED, cooldownSeconds=600)
    world = Workloads(A, B, *replicas("web", "a", 9, cpu=1), cooling)
    assert len(world.cycles(10)) == 1
    assert [each.owner_uid for each in world.status().cooldowns] == ["web"]
    assert len(world.cycles(1)) == 1


def test_the_last_pod_that_another_must_be_near_stays():
    fan = pod("fan", nodeName="a", affinity=near(term("p")))
    world = Workloads(A, B, replica("p", "a", cpu=9), fan, BALANCE)
    assert world.cycles(2) == []
    assert "that other pods must stay near" in world.blocked()["a"]


@pytest.mark.parametrize(("size", "moves"), [(1, 0), (2, 0), (3, 2)])
def test_a_workload_below_min_replicas_stays(size, moves):
    balance = rebalancing(
        overloaded={"above": {"cpu": 30}}, minReplicas=3, limits={"perWorkload": 2}
    )
    world = Workloads(A, B, *replicas("web", "a", size, cpu=9 / size), balance)
    assert len(world.cycles(3)) == moves
    assert ("fewer than minReplicas" in str(world.blocked())) == (not moves)


@pytest.mark.parametrize(("kinds", "moves"), [(["ResourceClaims"], 1), (["VolumeClaims"], 0)])
def test_pods_with_volume_claims_can_be_protected(kinds, moves):
    stored = bound("c")
    balance = rebalancing(overloaded=OVERLOADED, neverMove=kinds)
    world = Workloads(A, B, *stored, replica("p", "a", cpu=9, **mounting("c")), balance)
    assert len(world.cycles(2)) == moves
    assert ("PersistentVolumeClaim (see neverMove)" in str(world.blocked())) == (not moves)


@pytest.mark.parametrize(("mode", "moves"), [("ReadWriteOnce", 0), ("ReadWriteMany", 1)])
def test_a_pod_stays_with_a_volume_that_a_neighbour_keeps_attached(mode, moves):
    sharers = replicas("web", "a", 2, cpu=4.5, **mounting("c"))
    world = Workloads(A, B, *bound("c", modes=[mode]), *sharers, BALANCE)
    assert len(world.cycles(2)) == moves
    assert ("share a ReadWriteOnce volume" in str(world.blocked())) == (not moves)


def test_replacements_that_never_come_leave_room_for_the_moves_of_other_namespaces():
    slow = singles("a", *[0.1] * 100, terminationGracePeriodSeconds=3600)
    repairs = rebalancing(repair=["Taints"], limits={"perNode": 10})
    world = Workloads(node("a", cpu=10, taints=[taint("old")]), B, *slow, repairs)
    for _ in range(10):
        world.after(60).settle()
    assert len(world.moves) == 32
    world.apply(namespace("other"), replica("z", "a", meta={"namespace": "other"}))
    world.after(60).settle()
    assert [each.pod.name for each in world.moves[32:]] == ["z"]


@pytest.mark.parametrize("precedence", [-1, 1])
@pytest.mark.parametrize("broken", [{}, {"windows": [{"timeZone": "Nowhere"}]}])
def test_no_policy_moves_a_pod_that_one_says_never_to_move(precedence, broken):
    selecting = {"precedence": precedence, "podSelector": matching(app="db")}
    never = rebalancing("keep", spec=selecting, mode="Never", **broken)
    world = Workloads(A, B, replica("db", "a", cpu=9), never, BALANCE)
    assert world.cycles(2) == []
    assert "that policy keep never moves" in world.blocked()["a"]
    assert world.apply(replica("web", "a", cpu=1)).cycles(2) == [("web", "b")]
