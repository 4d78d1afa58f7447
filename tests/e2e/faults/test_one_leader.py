"""One instance leads for a scheduler name, wherever each was started."""

import asyncio
from contextlib import asynccontextmanager, suppress

import pytest

from berth.errors import UserError
from berth.kube.client import ApiError
from berth.kube.lease_locks import DeploymentLock, NamesLock
from berth.model.kinds import LEASES
from tests.builders import node, pod
from tests.e2e.stage import eventually

LEADING, STANDING_BY = "scheduling as", "standing by"


@pytest.fixture
def start(stage):
    """With an administrator's kubeconfig, as on a laptop."""

    async def start(saying, *options):
        operator = stage.adopt(stage.sandbox.start_berth(*options))
        await operator.says(saying)
        return operator

    return start


@asynccontextmanager
async def renewing(stage, namespace, holder):
    """Holds one ordinary Lease, as release 0.1.0 does, and releases it at the end."""

    async def write(name):
        await lock.read()
        with suppress(ApiError):
            await lock.write(name)

    async def keep():
        while True:
            await asyncio.sleep(0.2)
            await write(holder)

    lock = DeploymentLock(stage.api, namespace, "berth")
    await write(holder)
    keeping = asyncio.create_task(keep())
    try:
        yield
    finally:
        keeping.cancel()
        await asyncio.wait([keeping])
        await write("")


async def test_a_laptop_and_the_installed_one_take_turns(stage, start):
    installed = await stage.start_replica(LEADING)
    laptop = await start(STANDING_BY)
    assert await laptop.metric("leader_election_master_status") == 0
    installed.process.child.terminate()
    await laptop.says(LEADING)
    installed = await stage.start_replica(STANDING_BY)
    laptop.process.child.terminate()
    await installed.says(LEADING)


async def test_those_whose_names_overlap_take_turns_and_the_others_do_not(stage, start):
    first = await start(LEADING, "--scheduler-name=a", "--scheduler-name=c")
    second = await start(STANDING_BY, "--scheduler-name=b", "--scheduler-name=c")
    apart = stage.launch("--lease-namespace=berth-system", "--scheduler-name=d")
    await apart.says(LEADING)
    first.process.child.terminate()
    await second.says(LEADING)
    assert await apart.metric("leader_election_master_status") == 1


async def test_of_two_that_find_no_lease_only_one_can_make_it(stage):
    first, second = (NamesLock(stage.api, ["berth"]) for _ in range(2))
    await first.write("first")
    with pytest.raises(ApiError):
        await second.write("second")


@pytest.mark.parametrize("namespace", ["berth-system", "default"], ids=["installed", "by hand"])
async def test_an_upgrade_waits_for_a_leader_that_knows_only_its_own_lease(stage, start, namespace):
    options = [f"--lease-namespace={namespace}"] * (namespace != "default")
    async with renewing(stage, namespace, "released"):
        operator = await start(f"{STANDING_BY} for the Lease {namespace}/berth", *options)
    await operator.says(LEADING)
    lease = await stage.api.get(LEASES.path(namespace, "berth"))
    assert lease["spec"]["holderIdentity"] not in ("", "released")


async def test_a_tenant_s_lease_stops_neither_a_leader_nor_its_successor(stage, start):
    await stage.create(node("n"))
    first = await start(LEADING)
    async with renewing(stage, "default", "tenant"):
        second = await start(STANDING_BY)
        await asyncio.sleep(2.5)  # the leader renews every two seconds
        assert await first.metric("leader_election_master_status") == 1
        first.process.child.terminate()
        await second.says(LEADING)
        await stage.create(pod("p"))
        await eventually(stage.bound, {"p": "n"})


async def test_berth_may_touch_no_other_lease_in_kube_system(stage):
    who = "--as=system:serviceaccount:berth-system:berth", "--namespace=kube-system"
    assert await stage.kubectl("auth", "can-i", "update", "lease/scheduling.berth.dev", *who)
    for asked in ("update lease/kube-scheduler", "create leases"):
        with pytest.raises(UserError):
            await stage.kubectl("auth", "can-i", *asked.split(), *who)
