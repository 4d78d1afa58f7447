import json

import msgspec
import pytest

from berth.model.devices.claims import FINALIZER
from berth.model.gangs.membership import GANG
from berth.sandbox.device_objects import (
    DRIVER,
    claim_template,
    claiming,
    device,
    device_class,
    request,
    resource_claim,
)
from berth.sandbox.objects import GPU, deployment, job, queue
from tests.builders import container, gang, pod, taint
from tests.devices import GPUS, allocated, gpu_node, gpu_nodes, results_of
from tests.e2e.stage import eventually
from tests.queues import of, quota

pytestmark = pytest.mark.usefixtures("with_devices")

CLASS, TEMPLATE = device_class(), claim_template("one", request())
ONE = claiming(templates=["one"])


def app(name, size, **fields):
    return deployment(size, pod(name, labels={"app": name}, **ONE, **fields))


async def given(stage, space="default"):
    """The names of the devices in all allocations."""
    claims = await stage.list("ResourceClaim", space)
    return sorted(each["device"] for claim in claims for each in results_of(claim))


async def test_a_claim_is_protected_allocated_and_reserved_before_the_binding(stage, proxy):
    parameters = {"apiVersion": "x/v1", "big": 2**60 + 1, "kind": "Config"}
    config = [{"opaque": {"driver": DRIVER, "parameters": parameters}}]
    await stage.start()
    await stage.create(device_class(config=config), *gpu_node("n", 1))
    await stage.create(resource_claim("c", request(), config=config), pod("p", **claiming("c")))
    await eventually(stage.bound, {"p": "n"})
    steps = ("PATCH", "/resourceclaims/c"), ("PUT", "/c/status"), ("POST", "/p/binding")
    times = [at for each in steps for at in proxy.arrivals(*each)]
    assert len(times) == 3 and times == sorted(times)
    claim = await stage.get("ResourceClaim", "c")
    assert claim["metadata"]["finalizers"] == [FINALIZER]
    assert claim["status"]["allocation"]["devices"]["config"] == [
        config[0] | {"source": "FromClass", "requests": ["gpu"]},
        config[0] | {"source": "FromClaim"},
    ]
    await stage.create(pod("sharer", **claiming("c")), TEMPLATE, pod("next", **ONE))
    await stage.waits("next", "1 are in use")
    await eventually(stage.bound, {"p": "n", "sharer": "n"})
    await stage.kubectl("delete", "pod", "p", "sharer")
    await eventually(stage.bound, {"next": "n"})


async def test_parameters_that_no_json_client_can_write_back_are_allocated_and_cleared(
    stage, proxy
):
    as_typed = msgspec.Raw(b'{"sharing": "<time>", "apiVersion": "x/v1", "nothing": null}')
    config = [{"opaque": {"driver": DRIVER, "parameters": as_typed}}]
    await stage.create(CLASS, *gpu_node("n", 1), resource_claim("c", request(), config=config))
    await stage.create(pod("p", **claiming("c")))
    proxy.fail("POST", "/p/binding", 500)
    second_try = proxy.stick("PATCH", "/resourceclaims/c", after=2)
    await stage.start()
    await eventually(lambda: second_try.waiting, bool)
    claim = await stage.get("ResourceClaim", "c")
    assert (results_of(claim), claim["metadata"].get("finalizers")) == ([], None)
    second_try.released.set()
    await eventually(stage.bound, {"p": "n"})
    assert (await stage.get("ResourceClaim", "c"))["metadata"]["finalizers"] == [FINALIZER]
    # The fixture's own requests are JSON, so the controller must take the finalizer off.
    await stage.delete("Pod", "p")
    await eventually(lambda: given(stage), [])


async def test_a_job_gets_all_its_devices_or_writes_to_no_claim(stage):
    await stage.start()
    train = job(3, pod("train", labels={"app": "train"}, **ONE))
    train["spec"]["template"]["metadata"]["annotations"] = {GANG: "true"}
    await stage.create(CLASS, TEMPLATE, *gpu_node("a", 2), train)
    await eventually(lambda: stage.list("Pod"), lambda pods: "2 of 3 fit" in json.dumps(pods))
    claims = await stage.list("ResourceClaim")
    assert [(c.get("status"), c["metadata"].get("finalizers")) for c in claims] == [({}, None)] * 3
    await stage.create(*gpu_node("b", 1))
    await eventually(lambda: stage.running("train"), ["a", "a", "b"])


@pytest.mark.parametrize(
    ("method", "ending", "status", "delivered"),
    [("POST", "/g-1/binding", 403, False), ("PUT", "/b/status", 504, True)],
)
async def test_a_failure_clears_what_was_allocated(stage, proxy, method, ending, status, delivered):
    group, first, second = gang("g", 2)
    first["spec"] |= claiming("a")
    second["spec"] |= claiming("b")
    await stage.create(CLASS, *gpu_node("n", 2), *(resource_claim(c, request()) for c in "ab"))
    await stage.create(group, first, second)
    proxy.fail(method, ending, status, delivered=delivered)
    second_try = proxy.stick("PUT", "/b/status", after=1)
    await stage.start()
    await eventually(lambda: second_try.waiting, bool)
    assert results_of(await stage.get("ResourceClaim", "b")) == []
    second_try.released.set()
    await eventually(stage.bound, {"g-0": "n", "g-1": "n"})
    assert await given(stage) == ["gpu-0", "gpu-1"]


async def test_what_a_crash_left_is_cleared_when_its_gang_cannot_start(stage):
    group, first, _ = gang("g", 2)
    first["spec"] |= claiming("c")
    claim = allocated(resource_claim("c", request()), "n", "gpu-0", for_pods=["g-0"])
    *_, stored = await stage.create(CLASS, TEMPLATE, *gpu_node("n", 1), claim, group, first)
    claim["status"]["reservedFor"][0]["uid"] = stored["metadata"]["uid"]
    await stage.patch("ResourceClaim", "c", {"status": claim["status"]}, "status")
    await stage.create(pod("other", **ONE))
    await stage.start()
    await eventually(stage.bound, {"other": "n"})
    assert await stage.status("ResourceClaim", "c", "allocation", "reservedFor") == (None, None)


async def test_preemption_and_reclaim_take_devices(stage):
    await stage.use_namespaces("a")
    await stage.create(CLASS, TEMPLATE, *of("a", TEMPLATE), *gpu_nodes(2, 2), app("low", 4))
    await stage.start()
    await eventually(lambda: stage.running("low"), ["n0", "n0", "n1", "n1"])
    await stage.create(app("high", 1, priorityClassName="high"))
    await eventually(lambda: stage.running("high"), bool)
    await stage.create(
        queue("default", quota(2, resource=GPUS)), queue("a", quota(2, resource=GPUS))
    )
    await stage.create(*of("a", app("owed", 3)))
    await eventually(lambda: given(stage, "a"), lambda devices: len(devices) == 2)
    figures = {"used": {GPUS: "2"}, "waiting": {GPUS: "1"}}
    await eventually(
        lambda: stage.status("Queue", "a", "quotas"),
        lambda q: q and figures.items() <= q[0].items(),
    )
    await eventually(lambda: stage.running("low"), lambda nodes: len(nodes) == 1)
    assert len(await stage.running("high")) == 1


async def test_a_queue_gets_no_devices_by_another_name_or_without_a_finalizer(stage):
    await stage.use_namespaces("a")
    await stage.create(device_class(extendedResourceName=GPU), *gpu_node("n", 3))
    await stage.create(queue("default", quota(limit=2)))
    await stage.create(resource_claim("many", request(3)), resource_claim("c", request(2)))
    await stage.create(pod("first", nodeName="n", **claiming("many")))
    await stage.create(pod("second", **claiming("many")), pod("p", **claiming("c")))
    await stage.start()
    assert (await stage.waits("second", "limit"))["reason"] == "QuotaExceeded"
    await eventually(stage.bound, {"first": "n", "p": "n"})
    await stage.patch("ResourceClaim", "c", {"metadata": {"finalizers": None}})
    await stage.delete("Pod", "p")
    await eventually(lambda: stage.status("ResourceClaim", "c", "reservedFor"), None)
    assert len(await given(stage)) == 2
    await stage.create(*of("a", resource_claim("all", request(3)), pod("q", **claiming("all"))))
    await eventually(lambda: given(stage, "a"), lambda devices: len(devices) == 3)
    assert await given(stage) == []


async def test_a_class_serves_a_plain_request(stage):
    def asking(name):
        return container(name) | {"resources": {"limits": {GPU: "1"}}}

    await stage.start()
    await stage.create(device_class(extendedResourceName=GPU), *gpu_node("n", 2))
    await stage.create(pod("p", initContainers=[asking("init")], containers=[*map(asking, "ab")]))
    await eventually(stage.bound, {"p": "n"})
    (claim,) = await stage.list("ResourceClaim")
    told = await stage.status("Pod", "p", "extendedResourceClaimStatus")
    device_of = {each["request"]: each["device"] for each in results_of(claim)}
    assert told["resourceClaimName"] == claim["metadata"]["name"]
    assert {m["containerName"]: device_of[m["requestName"]] for m in told["requestMappings"]} == {
        "init": "gpu-0",
        "a": "gpu-0",
        "b": "gpu-1",
    }
    stage.stop_operators()
    await stage.start()
    await stage.create(pod("urgent", gpu=1, priorityClassName="high"))
    await eventually(stage.bound, {"urgent": "n"})


async def test_an_init_container_that_asks_for_more_than_any_other_is_bound(stage):
    def asking(name, count):
        return container(name) | {"resources": {"limits": {GPU: str(count)}}}

    spec = {"initContainers": [asking("init", 2)], "containers": [asking("a", 1), asking("b", 1)]}
    await stage.create(device_class(extendedResourceName=GPU), *gpu_node("n", 4), pod("p", **spec))
    await stage.start()
    await eventually(stage.bound, {"p": "n"})


async def test_a_claim_for_a_plain_request_goes_when_the_binding_fails(stage, proxy):
    await stage.create(device_class(extendedResourceName=GPU), *gpu_node("n", 1), pod("p", gpu=1))
    proxy.fail("POST", "/p/binding", 500)
    second_try = proxy.stick("POST", "/resourceclaims", after=1)
    await stage.start()
    await eventually(lambda: second_try.waiting, bool)
    assert await stage.list("ResourceClaim") == []
    second_try.released.set()
    await eventually(stage.bound, {"p": "n"})


async def test_a_taint_rule_keeps_devices_from_being_allocated(stage):
    versions = json.loads(await stage.kubectl("get", "--raw=/apis/resource.k8s.io"))["versions"]
    if not any(each["version"] == "v1alpha3" for each in versions):
        pytest.skip("this server has DeviceTaintRules in another version")
    spec = {"deviceSelector": {"pool": "n", "device": "bad"}, "taint": taint("ecc")}
    kind = {"apiVersion": "resource.k8s.io/v1alpha3", "kind": "DeviceTaintRule"}
    await stage.sandbox.apply(kind | {"metadata": {"name": "ecc"}, "spec": spec})
    try:
        await stage.create(CLASS, *gpu_node("n", [device("bad")]), TEMPLATE, pod("p", **ONE))
        await stage.start()
        await stage.waits("p", "1 have a taint that it does not tolerate")
    finally:
        await stage.kubectl("delete", "devicetaintrule", "ecc")
    await eventually(stage.bound, {"p": "n"})


async def test_a_server_without_the_api_is_led_as_before(stage, proxy):
    for plural in (
        "resourceclaims",
        "resourceslices",
        "deviceclasses",
        "devicetaintrules",
        "queues",
    ):
        proxy.fail("GET", f"/{plural}", 404, times=1000)
    await stage.create(*gpu_node("n", 1), pod("plain"), pod("claiming", **claiming("c")))
    operator = await stage.start_replica("scheduling as")
    await eventually(stage.bound, {"plain": "n"})
    await stage.waits("claiming", 'resourceclaim "c" not found')
    assert "resource.k8s.io" not in operator.process.output
