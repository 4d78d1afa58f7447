"""Two replicas. How long a hand-over takes is for benchmarks/failover.py."""

import asyncio
import signal

from berth.kube.client import MERGE_PATCH
from berth.model.kinds import LEASES
from tests.builders import gang, node, pod, pods
from tests.e2e.proxy import POD_WATCH
from tests.e2e.stage import eventually
from tests.e2e.timings import SHORT_LEASE

LEASE = LEASES.path("berth-system", "berth")
LEADING, STANDING_BY = "scheduling as", "standing by"


async def holder(stage):
    return (await stage.api.get(LEASE))["spec"].get("holderIdentity")


async def test_a_standby_is_warm_and_writes_nothing_until_it_takes_over(stage, proxy):
    stale = pod("stale", nodeName="n")
    await stage.create(node("n"))
    leader = await stage.start_replica(LEADING, server=stage.sandbox.server)
    standby = await stage.start_replica(STANDING_BY)
    await stage.create(pod("first"), pod("giant", cpu=9), stale)
    await stage.waits("giant", "Insufficient cpu")
    await eventually(lambda: standby.metric("scheduler_cache_size", type="pods"), 2)
    assert await standby.metric("scheduler_schedule_attempts_total") == 0
    assert await standby.fetch("/readyz") == (200, "ok\n")
    assert proxy.writes == []

    leader.process.child.terminate()
    assert await leader.exit_code() == 0
    await stage.create(pod("second"))
    await eventually(stage.bound, {"stale": "n", "first": "n", "second": "n"})
    assert await standby.metric("leader_election_master_status") == 1

    usurper = {"spec": {"holderIdentity": "another"}}
    await stage.api.send("PATCH", LEASE, usurper, content_type=MERGE_PATCH)
    assert "lost the Lease" in await standby.last_words()


async def test_a_leader_that_is_told_to_stop_first_finishes_the_gang(stage, proxy):
    await stage.create(node("n", cpu=50))
    leader = await stage.start_replica(LEADING)
    sticking = proxy.stick("POST", "/binding", after=3)
    await stage.create(*gang("g", 50, cpu=1))
    await eventually(lambda: sticking.waiting, bool)
    leader.process.child.terminate()
    await leader.says("stopping")
    await asyncio.sleep(2.5)
    assert await holder(stage)
    sticking.released.set()
    assert await leader.exit_code() == 0
    assert (len(await stage.bound()), await holder(stage)) == (50, "")


async def test_a_new_leader_places_nothing_before_it_has_seen_the_last_bindings(stage, proxy):
    await stage.create(node("n", cpu=2), pod("a-large", cpu=2, nodeSelector={"open": "yes"}))
    leader = await stage.start_replica(LEADING, server=stage.sandbox.server)
    standby = await stage.start_replica(STANDING_BY)
    lag = proxy.hold(POD_WATCH)
    await stage.create(*pods("small", 2, cpu=1))
    await eventually(stage.bound, {"small-0": "n", "small-1": "n"})
    leader.process.child.terminate()
    await stage.patch("Node", "n", {"metadata": {"labels": {"open": "yes"}}})
    await eventually(lambda: standby.metric("leader_election_master_status"), 1)
    await asyncio.sleep(2)
    lag.set()
    await standby.says(LEADING)
    await stage.catch_up()
    assert await stage.bound() == {"small-0": "n", "small-1": "n"}


async def test_a_new_leader_keeps_the_room_that_the_old_one_freed(stage):
    lingers = {"finalizers": ["example.com/linger"]}
    leader = await stage.start_replica(LEADING)
    standby = await stage.start_replica(STANDING_BY)
    await stage.create(node("n"), pod("low", cpu=2, nodeName="n", meta=lingers))
    await stage.create(pod("urgent", cpu=4, priorityClassName="high"))
    await eventually(stage.leaving, ["low"])
    leader.process.child.terminate()
    await standby.says(LEADING)
    await stage.create(pod("rival", cpu=2, priorityClassName="high"))
    await stage.waits("rival", "Insufficient cpu")
    await stage.patch("Pod", "low", {"metadata": {"finalizers": None}})
    await eventually(stage.bound, {"urgent": "n"})


async def test_a_leader_that_wakes_from_a_long_pause_writes_nothing(stage, proxy):
    """To the standby, this is the same as a kill."""
    stage.timings = SHORT_LEASE
    await stage.create(node("n", cpu=1))
    leader = await stage.start_replica(LEADING)
    await stage.start_replica(STANDING_BY, server=stage.sandbox.server)
    leader.process.child.send_signal(signal.SIGSTOP)
    await stage.create(pod("p", cpu=1))
    await eventually(stage.bound, {"p": "n"})
    proxy.writes.clear()
    unanswered = proxy.hold("/leases/")
    leader.process.child.send_signal(signal.SIGCONT)
    await stage.create(pod("giant", cpu=9))
    await eventually(lambda: leader.metric("scheduler_pending_pods"), 1)
    await stage.waits("giant", "Insufficient cpu")
    unanswered.set()
    assert await leader.exit_code() == 1
    assert [path for _, path in proxy.writes if "/leases/" not in path] == []


async def test_a_leader_that_cannot_renew_stops_writing_and_goes_on_if_nobody_led(stage, proxy):
    stage.timings = SHORT_LEASE
    await stage.create(node("n"))
    leader = await stage.start_replica(LEADING)
    renewals = proxy.stick("PUT", "/leases/berth")
    await leader.says("writing nothing")
    proxy.writes.clear()
    await stage.create(pod("p"))
    await eventually(lambda: leader.metric("scheduler_pending_pods", queue="active"), 1)
    assert proxy.writes == []
    renewals.released.set()
    await eventually(stage.bound, {"p": "n"})


async def test_a_deleted_lease_stays_with_its_holder(stage):
    await stage.start_replica(LEADING)
    standby = await stage.start_replica(STANDING_BY)
    before = await holder(stage)
    await stage.api.send("DELETE", LEASE)
    leases = LEASES.path("berth-system")
    await eventually(lambda: stage.api.get(leases), lambda listed: listed["items"])
    assert await holder(stage) == before
    assert await standby.metric("leader_election_master_status") == 0
