import pytest

from berth.model.gangs.membership import GANG
from berth.sandbox.device_objects import claiming, device_class
from berth.sandbox.objects import GPU, queue
from tests.builders import owned_by, pod
from tests.devices import GPUS
from tests.queues import of, quota, team
from tests.world import World, parsed


def must_see(world, space="red", **fields):
    (manifest,) = of(space, pod("p", schedulerName="default-scheduler", **fields))
    return world.scheduler.routing.must_see(parsed(manifest))


@pytest.mark.parametrize("is_counted", [False, True])
@pytest.mark.parametrize(
    ("named", "asks", "is_routed"),
    [
        (GPU, {"gpu": 1}, True),
        (GPU, {"cpu": 1}, False),
        ("cpu", {"cpu": 1}, True),
        ("cpu", claiming(templates=["gpu"]), False),
        (GPU, claiming(templates=["gpu"]), True),
        (GPUS, {"gpu": 1}, True),
        ("example.com/fpga", {"gpu": 1}, False),
    ],
)
def test_a_pod_is_routed_for_what_its_queue_or_a_parent_names(named, asks, is_routed, is_counted):
    parent = queue("research", quota(limit=1, resource=named))
    world = World(device_class(extendedResourceName=GPU), parent, *team("red", parent="research"))
    if is_counted:
        world.settle()
    assert (must_see(world, **asks), must_see(world, "default", **asks)) == (is_routed, False)
    assert world.scheduler.routing.queues_name_plain_resources() == (named == "cpu")


def test_the_answer_waits_for_the_namespace_and_the_top_object():
    worker = owned_by("train", "PyTorchJob")
    worker["ownerReferences"][0]["apiVersion"] = "kubeflow.org/v1"
    fields = {"meta": worker, "labels": {"training.kubeflow.org/replica-type": "worker"}}
    world = World()
    assert (must_see(world, "new"), must_see(world, "default", **fields)) == (None, None)
    train = {
        "apiVersion": "kubeflow.org/v1",
        "kind": "PyTorchJob",
        "metadata": {"name": "train", "namespace": "default"},
        "spec": {"pytorchReplicaSpecs": {"Worker": {"replicas": 2, "template": pod("p")}}},
    }
    assert must_see(world.apply(train), "default", **fields) is False
    train["metadata"]["annotations"] = {GANG: "true"}
    assert must_see(world.apply(train), "default", **fields) is True
