"""A waiting gang is told the real cause."""

import pytest

from berth.sandbox.objects import pod_group
from tests.builders import gang, members, node, nodes, pod
from tests.world import World

POOL = nodes(8, gpu=8)
ONE_ON_EACH = [pod(f"small-{i}", gpu=1, nodeName=f"n{i}") for i in range(8)]
TASK = pod("task", gpu=1, nodeName="n0", restartPolicy="Never")
HOLDER = gang("big", 8, gpu=8, spec={"reserveAfterSeconds": 0})
CAUSES = {
    "It can never fit": gang("g", 9, gpu=8),
    "No node has the label rack": gang("g", 2, gpu=1, spec={"topology": {"required": ["rack"]}}),
    "(56 nvidia.com/gpu), but it is scattered; rebalance.defragment": [
        *ONE_ON_EACH,
        *gang("g", 2, gpu=8),
    ],
    "Free room is held for PodGroup default/big.": [TASK, *HOLDER, *gang("g", 2, gpu=1)],
    "the schedulerName default-scheduler": gang("g", 2, schedulerName="default-scheduler"),
}


@pytest.mark.parametrize("cause", CAUSES)
def test_each_cause_is_named_and_no_other(cause):
    world = World(*POOL, *CAUSES[cause])
    assert world.settle() == {}
    assert [each for each in CAUSES if each in world.reports["g"].waits.message] == [cause]


def test_busy_nodes_are_an_ordinary_shortage():
    world = World(*POOL, *ONE_ON_EACH, *gang("g", 8, gpu=8))
    world.settle()
    assert world.reports["g"].waits.behind is None


@pytest.mark.parametrize(
    "spec", [{"minResources": {"cpu": 33}}, {"topology": {"required": ["kubernetes.io/hostname"]}}]
)
def test_a_gang_can_never_fit_by_its_resources_or_its_topology_either(spec):
    world = World(*POOL, *gang("g", 2, gpu=5, spec=spec))
    world.settle()
    assert "It can never fit" in world.messages["g-0"]


def test_pods_of_another_scheduler_stop_counting_once_they_are_gone():
    theirs = members("g", 2, schedulerName="other")
    world = World(node("n"), pod_group("g", 2), *theirs)
    world.delete(*theirs).settle()
    assert world.reports["g"].waits.message.endswith("0 of 2 members exist")
    world.delete(pod_group("g", 2)).settle()
    assert world.cluster.gangs.by_ref == {}
