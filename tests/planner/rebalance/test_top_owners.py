"""A workload is its top owner, for readiness, limits and cooldowns."""

import pytest

from berth.model.quantity import timestamp_of
from berth.model.schemas.rebalance import RebalanceStatus
from tests.builders import matching, node, owned_by, status
from tests.rebalancing import Workloads, rebalancing, replica, replicas

NODES = node("a", cpu=10), node("b", cpu=100)
EMPTIES = {"above": {"cpu": 10}}
BALANCE = rebalancing(overloaded=EMPTIES)
COOLING = rebalancing(overloaded=EMPTIES, cooldownSeconds=600)


def controller(name, owner="web", of="Deployment", *, kind="ReplicaSet", wants=1, has=1):
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": "default", **owned_by(owner, of)},
        "spec": {"selector": matching(app=name), "replicas": wants},
        "status": {"replicas": has},
    }


def rollout():
    return [
        each for name in ("old", "new") for each in (controller(name), replica(name, "a", cpu=4))
    ]


@pytest.mark.parametrize("of", ["Deployment", "Rollout"])
@pytest.mark.parametrize(
    "stuck",
    [
        [replica("new", "b", status=status(ready=False))],
        [replica("new", "", cpu=999, status={})],
        [],
    ],
    ids=["unready", "pending", "not created"],
)
def test_the_last_ready_pod_of_a_stuck_rollout_stays(of, stuck):
    sets = controller("old", of=of), controller("new", of=of, has=len(stuck))
    world = Workloads(*NODES, *sets, replica("old", "a", cpu=9), *stuck, BALANCE)
    assert world.cycles(2) == []
    assert "a missing or unready replica" in world.blocked()["a"]
    world.apply(controller("new", of=of), replica("new", "b"))
    assert world.cycles(1) == [("old", "b")]


def test_another_deployment_s_unready_pod_keeps_nobody():
    other = controller("new", "other"), replica("new", "b", status=status(ready=False))
    world = Workloads(*NODES, controller("old"), replica("old", "a", cpu=9), *other, BALANCE)
    assert world.cycles(1) == [("old", "b")]


def test_owners_are_followed_through_a_pod():
    world = Workloads(
        *NODES,
        controller("leaders", of="LeaderWorkerSet", kind="StatefulSet"),
        replica("leader", "a", "leaders", kind="StatefulSet", cpu=9),
        controller("workers", "leader", "Pod", kind="StatefulSet"),
        replica("worker", "b", "workers", kind="StatefulSet", status=status(ready=False)),
        BALANCE,
    )
    assert world.cycles(2) == []


def test_owners_that_form_a_loop_do_no_harm():
    sets = controller("x", "y", "ReplicaSet"), controller("y", "x", "ReplicaSet")
    assert Workloads(*NODES, *sets, replica("x", "a", cpu=9), BALANCE).cycles(1) == [("x", "b")]


def test_the_workers_of_a_job_stay_although_a_stateful_set_keeps_them():
    workers = controller("workers", of="MPIJob", kind="StatefulSet")
    world = Workloads(*NODES, workers, replica("workers", "a", kind="StatefulSet", cpu=9), BALANCE)
    assert world.cycles(2) == []
    assert "run to an end" in world.blocked()["a"]


def test_two_replica_sets_share_the_limit():
    world = Workloads(*NODES, *rollout(), BALANCE)
    assert [len(world.cycles(1)) for _ in range(3)] == [1, 1, 0]


def test_two_replica_sets_share_the_cooldown():
    world = Workloads(*NODES, *rollout(), COOLING)
    assert len(world.cycles(10)) == 1
    assert [each.owner_uid for each in world.status().cooldowns] == ["web"]
    assert len(world.cycles(1)) == 1


@pytest.mark.parametrize("recorded", [["web"], ["old"], ["new", "old"]])
def test_a_stored_cooldown_holds_for_all_of_the_deployment(recorded):
    ends = [timestamp_of(300), timestamp_of(60)]
    cooldowns = [{"ownerUID": uid, "until": end} for uid, end in zip(recorded, ends, strict=False)]
    world = Workloads(*NODES, *rollout(), COOLING)
    stored = RebalanceStatus.model_validate({"cooldowns": cooldowns})
    world.scheduler.observe_recorded_moves("balance", stored)
    assert world.cycles(5) == []
    assert len(world.cycles(1)) == 1


def test_a_replica_that_is_missing_by_a_move_holds_up_no_other_move():
    in_pairs = rebalancing(overloaded=EMPTIES, limits={"perWorkload": 2, "perCycle": 1})
    world = Workloads(*NODES, *replicas("old", "a", 3, cpu=3), in_pairs)
    world.settle()
    world.remove(world.moves[0].pod.name).apply(controller("old", wants=3, has=2))
    world.after(60).settle()
    assert len(world.moves) == 2
