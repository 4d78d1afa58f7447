"""Writes that hang or are refused cost no other namespace its time, and no victim its work."""

from contextlib import asynccontextmanager

import pytest

from berth.kube.client import ApiError
from berth.model.kinds import CLAIMS, RESOURCE_CLAIMS, VOLUMES
from berth.sandbox.device_objects import (
    claim_template,
    claiming,
    device_class,
    request,
    resource_claim,
)
from berth.sandbox.objects import GPU, deployment
from tests.builders import gang, pod
from tests.devices import gpu_node, gpu_nodes
from tests.e2e.proxy import DROPPED
from tests.e2e.stage import eventually
from tests.storage import LOCAL, claim, mounting, storage_class, volume

pytestmark = pytest.mark.usefixtures("with_devices")

ONE = claiming(templates=["one"])
DEVICES = device_class(extendedResourceName=GPU), claim_template("one", request())
WEB = deployment(1, pod("web", cpu=4, labels={"app": "web"}))


def high(**fields):
    return pod("high", cpu=4, priorityClassName="high", **fields)


async def victims(stage):
    return [name for name, _ in await stage.notes("Preempted")]


@asynccontextmanager
async def refusing(stage, kind, subresource=""):
    """An admission policy refuses Berth's writes as a webhook would, dry runs included."""
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "refuses"}}
    rule = {"apiGroups": [kind.group], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"]}
    rules = [
        rule | {"resources": [f"{kind.plural}/{subresource}".rstrip("/")]},
        rule | {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": ["probe"]},
    ]
    check = "request.name != 'probe' && !request.userInfo.username.endsWith(':berth')"
    spec = {
        "matchConstraints": {"resourceRules": rules},
        "validations": [{"expression": check, "message": "not today"}],
    }
    binding = {"policyName": "refuses", "validationActions": ["Deny"]}

    async def is_in_force():
        path, probe = "/api/v1/namespaces/default/configmaps", {"metadata": {"name": "probe"}}
        try:
            await stage.api.send("POST", path, probe, query={"dryRun": "All"})
        except ApiError:
            return True
        return False

    await stage.sandbox.apply(
        head | {"kind": "ValidatingAdmissionPolicy", "spec": spec},
        head | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    )
    try:
        await eventually(is_in_force)
        yield
    finally:
        await stage.kubectl("delete", "validatingadmissionpolicybinding", "refuses")
        await eventually(is_in_force, False)


async def test_gangs_whose_claims_hang_stop_no_other_namespace(stage, proxy):
    await stage.use_namespaces("red")
    hanging = proxy.stick("PATCH", "/red/resourceclaims/*")
    work = DEVICES[1], *gang("g", 100, **ONE), *gang("h", 40, **ONE)
    reds = [each | {"metadata": each["metadata"] | {"namespace": "red"}} for each in work]
    await stage.create(DEVICES[0], *gpu_nodes(2, 70), *reds)
    await eventually(lambda: stage.list("ResourceClaim", "red"), lambda made: len(made) == 140)
    operator = await stage.start()
    await eventually(lambda: operator.metric("scheduler_cache_size", type="assumed_pods"), 140)
    await stage.create(pod("blue"))
    await eventually(stage.bound, lambda bound: "blue" in bound)
    assert hanging.waiting == 64
    hanging.released.set()
    await eventually(
        lambda: stage.list("Pod", "red", fieldSelector="spec.nodeName="), lambda left: not left
    )


@pytest.mark.parametrize(
    ("method", "ending", "answer", "restarts"),
    [("POST", "/high/binding", 403, True), ("PATCH", "/resourceclaims/c", DROPPED, False)],
)
async def test_the_freed_room_is_held_through_a_failed_write(
    stage, proxy, method, ending, answer, restarts
):
    await stage.create(DEVICES[0], *gpu_node("n", 1, cpu=4), resource_claim("c", request()), WEB)
    operator = await stage.start()
    await eventually(lambda: stage.running("web"), ["n"])
    (victim,) = await stage.bound()
    first_try = proxy.stick(method, ending, after=method == "PATCH")  # past the dry run
    await stage.create(high(**claiming("c")))
    await eventually(lambda: first_try.waiting, 1)
    await eventually(lambda: stage.list("Pod", labelSelector="app=web"), bool)
    proxy.fail(method, ending, answer)
    retry = proxy.stick("POST", "/high/binding", after=method == "POST")
    first_try.released.set()
    await stage.waits("high", "cannot bind")
    await eventually(lambda: retry.waiting, 1)
    assert await stage.status("Pod", "high", "nominatedNodeName") == "n"
    if restarts:
        operator.process.kill()
        await stage.start()
    retry.released.set()
    await eventually(stage.bound, {"high": "n"})
    assert await victims(stage) == [victim]


@pytest.mark.parametrize(
    ("refused", "needs", "fields"),
    [
        ([RESOURCE_CLAIMS], DEVICES, ONE),
        ([RESOURCE_CLAIMS, "status"], DEVICES, ONE),
        ([RESOURCE_CLAIMS], DEVICES, {"gpu": 1}),
        ([CLAIMS], [storage_class("fast"), claim("c", "fast")], mounting("c")),
        ([VOLUMES], [LOCAL, volume("v"), claim("c")], mounting("c")),
    ],
    ids=["claim", "allocation", "extended resource", "provisioned volume", "static volume"],
)
async def test_a_preemptor_whose_claim_cannot_be_written_costs_no_victim(
    stage, refused, needs, fields
):
    await stage.create(
        *gpu_node("n", 1, cpu=4), *needs, pod("low", cpu=4, nodeName="n"), high(**fields)
    )
    async with refusing(stage, *refused):
        await stage.start()
        await stage.waits("high", "not today")
        assert (await stage.bound(), await stage.leaving()) == ({"low": "n"}, [])
    await eventually(lambda: victims(stage), ["low"])


async def test_a_refused_status_of_a_claim_that_berth_makes_is_rehearsed_after_a_failure(stage):
    await stage.create(*gpu_node("n", 1, cpu=4), *DEVICES, high(gpu=1))
    async with refusing(stage, RESOURCE_CLAIMS, "status"):
        operator = await stage.start()
        await stage.waits("high", "not today")
        operator.process.kill()
        await stage.create(pod("low", cpu=4, nodeName="n"))
        await (await stage.start()).says("not today")
        assert (await stage.bound(), await stage.leaving()) == ({"low": "n"}, [])
    await eventually(stage.bound, {"high": "n"})
