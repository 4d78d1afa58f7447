"""What is wrong comes first."""

from berth.sandbox.device_objects import resource_claim
from tests.builders import node
from tests.commands import berth
from tests.offline.nvidia import classes, gpu_node, gpus, taken
from tests.overview.clusters import overview, running


def test_an_overcommitted_node_is_shown_so_and_hides_no_free_gpu():
    users = running("a", "over", gpu=8, cpu=4), running("b", "over", gpu=3)
    cluster = [node("over", gpu=8), node("empty", gpu=8), *users]
    found = overview(*cluster)
    message = "Node over is overcommitted: its pods request 11 of 8 nvidia.com/gpu."
    assert found["problems"] == [
        {"reason": "NodeOvercommitted", "message": message, "node": "over"}
    ]
    (pool,) = found["pools"]
    assert pool["overcommittedNodes"] == 1
    assert pool["gpus"] == {"total": 16, "used": 11, "held": 0, "stranded": 0, "free": 8}
    assert berth("status", given=cluster).stdout.splitlines()[2:4] == ["PROBLEMS", message]


def test_a_device_in_two_claims_is_named_unless_one_has_admin_access():
    one, two = (taken(resource_claim(name, gpus()), "a", "gpu-0") for name in ("one", "two"))
    cluster = [*classes(), *gpu_node("a"), one, two]
    (problem,) = overview(*cluster)["problems"]
    assert (problem["reason"], problem["node"]) == ("DeviceOverused", "a")
    assert problem["message"].endswith("gpu-0 is allocated to 2 claims: default/one, default/two.")
    two["status"]["allocation"]["devices"]["results"][0]["adminAccess"] = True
    assert overview(*cluster)["problems"] == []
