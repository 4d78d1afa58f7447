import pytest

from berth.overview.gpus import is_gpu
from berth.sandbox.objects import GPU
from tests.builders import node, pod
from tests.overview.clusters import at, busy_cluster, made, move, overview, running, with_moves


def gpus(*manifests):
    (pool,) = overview(*manifests)["pools"]
    return {state: count for state, count in pool["gpus"].items() if count and state != "total"}


def test_pools_have_their_nodes_use_and_gpus():
    gpu, other = overview(*busy_cluster())["pools"]
    assert (gpu["name"], gpu["nodes"], other["name"]) == ("gpu", 3, "other")
    assert (gpu["requested"]["cpu"], gpu["allocatable"]["cpu"]) == ("19", "48")
    assert gpu["percent"] == {"cpu": 39.6, "memory": 0, GPU: 27.8}
    assert gpu["gpus"] == {"total": 18, "used": 5, "held": 5, "stranded": 6, "free": 2}
    assert (gpu["unavailableNodes"], other["unavailableNodes"]) == (0, 1)


def test_a_label_of_the_user_s_choice_groups_the_nodes():
    found = overview(*busy_cluster(), options=["--pool-label=topology.kubernetes.io/zone"])
    assert [(each["name"], each["nodes"]) for each in found["pools"]] == [("b", 2), ("a", 3)]


def test_a_pod_that_would_fit_is_not_counted_as_use():
    assert gpus(node("n", gpu=4), made(0, pod("new", gpu=4))) == {"free": 4}


@pytest.mark.parametrize(
    ("beside", "expected"),
    [
        ({"cpu": 2}, {"used": 1, "free": 3}),
        ({"cpu": 11}, {"used": 1, "free": 1, "stranded": 2}),
        ({"cpu": 14}, {"used": 1, "stranded": 3}),
        ({"memory": "14Gi"}, {"used": 1, "stranded": 3}),
    ],
)
def test_gpus_are_stranded_without_what_typical_pods_ask_beside_them(beside, expected):
    typical = running("typical", "n", cpu=2, memory="2Gi", gpu=1)
    assert gpus(node("n", cpu=16, gpu=4), typical, running("other", "n", **beside)) == expected


def test_with_no_gpu_pod_to_go_by_a_node_out_of_cpu_strands_all_and_a_daemon_none():
    assert gpus(node("n", cpu=16, gpu=4), running("hog", "n", cpu=16)) == {"stranded": 4}
    assert gpus(node("n", cpu=16, gpu=4), running("agent", "n", cpu="100m")) == {"free": 4}


def test_an_empty_node_strands_nothing_whatever_waits():
    assert gpus(node("n", cpu=7, gpu=3), made(0, pod("greedy", cpu=999, gpu=1))) == {"free": 3}


def test_a_cordoned_node_s_gpus_are_stranded():
    assert gpus(node("n", gpu=4, unschedulable=True)) == {"stranded": 4}


def test_a_node_that_has_lost_a_gpu_shows_all_that_its_pods_use():
    assert gpus(node("n", gpu=3), running("all", "n", gpu=4)) == {"used": 4}


def test_a_nomination_holds_gpus_but_one_that_the_planner_would_make_does_not():
    full = node("n", gpu=4), running("low", "n", gpu=1)
    urgent = made(1, pod("urgent", gpu=4, priority=10))
    assert gpus(*full, urgent) == {"used": 1, "free": 3}
    assert gpus(*full, urgent | {"status": {"nominatedNodeName": "n"}}) == {"used": 1, "held": 3}


def test_a_move_in_flight_holds_gpus():
    held = {
        "podUID": "gone",
        "ownerUID": "web",
        "shape": "x",
        "requests": {GPU: "2"},
        "priority": 0,
    }
    moving = move("default/web", to="n", started=at(0), expires=at(1), **held)
    cluster = node("n", gpu=4), running("clock", "n"), with_moves(inFlight=[moving])
    assert gpus(*cluster) == {"held": 2, "free": 2}


def test_which_resources_count_as_gpus():
    devices = [GPU, "amd.com/gpu", "gpu.intel.com/i915", "nvidia.com/mig-1g.5gb", "google.com/tpu"]
    others = [
        "gpu.nvidia.com.deviceclass.resource.k8s.io/devices",  # counted from the slices
        "cpu",
        "rdma/hca",
        "nvidia.com/gpumem",
        "koordinator.sh/gpu-core",
        "example.com/output",
    ]
    assert list(filter(is_gpu, devices + others)) == devices
