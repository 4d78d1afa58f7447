"""A pod whose Job or StatefulSet has not been seen does not wait for one that does not exist."""

import pytest

from berth.runtime import clock
from tests.builders import node, owned_by, pod
from tests.e2e.stage import eventually
from tests.runtime.rig import Rig
from tests.world import World


@pytest.mark.parametrize("kind", ["Job", "StatefulSet"])
@pytest.mark.parametrize(
    ("name", "stored_uids", "is_bound"),
    [("w", [], True), ("w", ["another"], True), ("w", ["w"], False), ("w,a=b", ["w,a=b"], True)],
)
async def test_a_read_decides(monkeypatch, kind, name, stored_uids, is_bound):
    world = World(node("n"), pod("p", meta=owned_by(name, kind)))
    monkeypatch.setattr(clock, "now", lambda: world.now)  # so that the wait never times out
    rig, read = Rig(world), f"GET {kind.lower()}s"
    rig.api.answers[read] = {"items": [{"metadata": {"uid": uid}} for uid in stored_uids]}
    async with rig.running():
        await eventually(lambda: ("POST pods/p/binding" if is_bound else read) in rig.api.log)
        await rig.executor.drain()
    assert ("OwnerGone" in rig.outcomes) == is_bound
    assert (read in rig.api.log) == (name == "w")
