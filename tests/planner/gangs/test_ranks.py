from itertools import groupby
from random import Random

import pytest

from berth.sandbox.objects import pod_group
from tests.builders import member, nodes
from tests.planner.gangs.test_sub_groups import SHARDS, filling
from tests.planner.gangs.test_topology import racks
from tests.world import World

INDEX = "batch.kubernetes.io/job-completion-index"


def ranked(count, labels=lambda rank: {INDEX: str(rank)}, **fields):
    """The names do not give the order away."""
    names = Random(0).sample(range(100), count)
    return [member("g", f"p{n}", labels=labels(i), cpu=1, **fields) for i, n in enumerate(names)]


def nodes_by_rank(members, *others, **spec):
    bound = World(*others, pod_group("g", len(members), **spec), *members).run()
    return [bound[each["metadata"]["name"]] for each in members]


def runs(names, letters=1):
    return [len(list(run)) for _, run in groupby(name[:letters] for name in names)]


@pytest.mark.parametrize("preempts", [False, True])
def test_ten_pods_sit_on_racks_of_four_in_order(preempts):
    victims = [pod for rack in "xyz" for pod in filling(rack, 4 * preempts)]
    cluster, topology = racks(x=4, y=4, z=4), {"preferred": ["rack"]}
    found = nodes_by_rank(ranked(10, priority=9), *cluster, *victims, topology=topology)
    assert runs(found) == [4, 4, 2]


@pytest.mark.parametrize(
    "labels",
    [
        lambda i: {"apps.kubernetes.io/pod-index": str(i)},
        lambda i: {"leaderworkerset.sigs.k8s.io/worker-index": str(i), INDEX: "0"},
        lambda i: {"jobset.sigs.k8s.io/job-global-index": str(i // 2 + 8), INDEX: str(i % 2)},
        lambda i: {
            "training.kubeflow.org/replica-type": "worker" if i else "master",
            "training.kubeflow.org/replica-index": str(max(i - 1, 0)),
        },
    ],
)
def test_without_a_topology_the_ranks_follow_the_names_of_the_nodes(labels):
    assert nodes_by_rank(ranked(12, labels), *nodes(12, cpu=1)) == [f"n{i}" for i in range(12)]


def test_the_workers_follow_on_from_a_leader_of_another_size():
    members = ranked(6)
    members[0]["spec"]["nodeSelector"] = {"rack": "y"}
    found = nodes_by_rank(members, *racks(x=3, y=3), topology={"preferred": ["rack"]})
    assert [name[0] for name in found] == list("yyyxxx")


def test_sub_groups_that_are_alike_are_put_in_order_too():
    members = ranked(8, lambda i: {INDEX: str(i), "shard": str(i // 2)})
    cluster, spec = racks(x1=2, y1=2, x2=3, y2=3), {"topology": {"preferred": ["block"]}}
    found = nodes_by_rank(members, *cluster, subGroups=[SHARDS], **spec)
    assert (runs(found), runs(found, letters=2)) == ([4, 4], [2, 2, 2, 2])
