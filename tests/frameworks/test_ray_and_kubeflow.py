"""The gangs of Ray's and Kubeflow's workloads, and pods that come before their workload is seen."""

import pytest

from tests.builders import pod
from tests.frameworks.manifests import (
    ANNOTATED,
    IN_A_RACK,
    mpi_job,
    pytorch_job,
    racks,
    ray,
    ray_workers,
    template,
)
from tests.frameworks.played import Played
from tests.world import World

THREE = ray_workers("g", 3)
SHUTS_DOWN = {"shutdownAfterJobFinishes": True}
LAUNCHER_LAST = {"launcherCreationPolicy": "WaitForWorkersReady"}
# Each takes three nodes.
KINDS = [
    (ray("RayCluster", "w", THREE), "raycluster-w", ["RayCluster/w"]),
    (ray("RayJob", "w", THREE, **SHUTS_DOWN), "raycluster-w-x1y2z", ["RayJob/w"]),
    (ray("RayJob", "w", THREE), "raycluster-w-x1y2z", []),
    (ray("RayService", "w", THREE), "raycluster-w-x1y2z", []),
    (pytorch_job("w", 2, None, worker=template(ANNOTATED)), "pytorchjob-w", ["PyTorchJob/w"]),
    (mpi_job("w", 2), "mpijob-w", ["MPIJob/w"]),
    (mpi_job("w", 2, **LAUNCHER_LAST), "mpijob-w", ["MPIJob/w"]),
]


@pytest.mark.parametrize(("workload", "group", "suspended"), KINDS)
def test_it_starts_whole_and_is_suspended_if_it_can_be(workload, group, suspended):
    played = Played(*racks(a=2), workload)
    assert (played.bound, list(played.groups)) == ({}, [group])
    assert set(played.apply(*racks(b=1)).bound.values()) == {"a0", "a1", "b0"}
    played.apply(pod("urgent", gpu=8, priority=9))
    assert (list(played.bound), played.suspended, played.held) == (["urgent"], suspended, 0)
    assert len(set(played.finish("urgent").bound.values())) == 3


def test_ray_needs_the_head_and_the_least_of_each_group():
    small = ray_workers("small", 5, template(gpu=0), minReplicas=0)
    scaling = {"cluster": {"enableInTreeAutoscaling": True}}
    played = Played(
        *racks(a=1), ray("RayCluster", "w", THREE | {"minReplicas": 2}, small, **scaling)
    )
    assert (played.bound, "role g has 1 of 2" in played.why("raycluster-w")) == ({}, True)
    assert len(played.apply(*racks(b=1)).racks_of("w-g")) == 2


@pytest.mark.parametrize(("hosts", "spread"), [(2, "aabb"), (1, "cccc")])
def test_rays_topology_binds_each_replica_on_several_hosts_or_else_the_group(hosts, spread):
    workers = ray_workers("g", 4 // hosts, template(IN_A_RACK), numOfHosts=hosts)
    sizes = {"a": 2, "b": 2, "c": 1 if hosts > 1 else 4}
    played = Played(*racks(**sizes), ray("RayCluster", "w", workers, annotations=None))
    assert played.racks_of("w-g") == spread
    assert played.bound["w-g-0"][0] == played.bound["w-g-1"][0]


@pytest.mark.parametrize(
    "stated",
    [
        {"runPolicy": {"schedulingPolicy": {"minAvailable": 3}}},
        {"elasticPolicy": {"minReplicas": 2}},
    ],
)
def test_a_stated_minimum_includes_the_master(stated):
    played = Played(*racks(a=2), pytorch_job("w", 5, master=template(gpu=7), **stated))
    assert played.bound == {}
    assert (len(played.apply(*racks(b=1)).bound), "w-master-0" in played.bound) == (3, True)


@pytest.mark.parametrize(("master", "spread"), [(None, ("a", "bb")), (IN_A_RACK, ("", ""))])
def test_kubeflows_topology_binds_all_whose_templates_have_it(master, spread):
    job = pytorch_job("w", 2, None, worker=template(IN_A_RACK), master=template(master))
    played = Played(*racks(a=1, b=2), job)
    assert (played.racks_of("w-master"), played.racks_of("w-worker")) == spread


@pytest.mark.parametrize("asks", [None, ANNOTATED])
def test_a_pod_waits_to_see_its_workload_and_only_one_that_asks_for_a_gang_waits_on(asks):
    played = Played(pytorch_job("w", 1, None, master=template(asks)))
    world = World(*racks(a=1), played.objects["Pod", "w-master-0"])
    assert world.settle() == {}
    assert "waiting to see PyTorchJob default/w" in world.messages["w-master-0"]
    assert len(world.after(21).settle()) == (0 if asks else 1)


@pytest.mark.parametrize("annotations", [ANNOTATED, None])
def test_a_spare_replica_on_several_hosts_is_one_victim(annotations):
    workers = ray_workers("g", 2, numOfHosts=2, minReplicas=1)
    scaling = {"cluster": {"enableInTreeAutoscaling": True}, "annotations": annotations}
    played = Played(*racks(a=4), ray("RayService", "w", workers, **scaling))
    played.world.apply(pod("urgent", gpu=8, priority=9)).settle()
    assert [name[-1] for name in played.world.evicted] in (["0", "1"], ["2", "3"])
