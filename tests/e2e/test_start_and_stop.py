import socket

from berth.kube.resources import LEASES
from berth.sandbox.processes import LOOPBACK
from tests.builders import node, pod
from tests.e2e.stage import eventually

IN_ITS_NAMESPACE = "--lease-namespace=berth-system"


async def last_words(operator):
    assert await operator.exit_code() == 1
    (line,) = (each for each in operator.process.output.splitlines() if " INFO " not in each)
    return line


async def test_missing_crds(stage, proxy):
    proxy.fail("GET", "/apis/scheduling.berth.dev/v1alpha1", 404)
    assert "berth crds | kubectl apply" in await last_words(stage.launch())


async def test_missing_rights(stage):
    await stage.kubectl("create", "serviceaccount", "powerless")
    stage.token = (await stage.kubectl("create", "token", "powerless")).strip()
    line = await last_words(stage.launch())
    assert "missing rights: " in line
    assert "create pods/binding" in line


async def test_a_token_that_the_server_does_not_know(stage):
    stage.token = "expired"
    assert "does not accept the credentials" in await last_words(stage.launch())


async def test_a_port_in_use(stage):
    with socket.create_server((LOOPBACK, 0)) as taken:
        operator = stage.launch(
            "--no-leader-elect", f"--listen={LOOPBACK}:{taken.getsockname()[1]}"
        )
        assert "pass another --listen" in await last_words(operator)


async def test_a_standby_takes_over_from_a_leader_that_stops(stage):
    await stage.create(node("n"))
    leader = stage.launch(IN_ITS_NAMESPACE)
    await leader.says("scheduling as")
    standby = stage.launch(IN_ITS_NAMESPACE)
    await standby.says("standing by")
    await stage.create(pod("first"))
    await eventually(stage.bound, {"first": "n"})
    assert await standby.metric("scheduler_schedule_attempts_total") == 0

    leader.process.child.terminate()
    assert await leader.exit_code() == 0
    await stage.create(pod("second"))
    await eventually(stage.bound, {"first": "n", "second": "n"})
    assert await standby.metric("leader_election_master_status") == 1

    path = LEASES.path("berth-system", "berth")
    usurper = {"spec": {"holderIdentity": "another"}}
    await stage.api.send("PATCH", path, usurper, content_type="application/merge-patch+json")
    assert "lost the Lease" in await last_words(standby)
    await stage.api.send("DELETE", path)
