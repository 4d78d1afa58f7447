"""A standby's handlers run, but the planner gets their objects only at the takeover."""

import msgspec
import pytest

from berth.model import wire
from berth.model.kinds import Key
from berth.runtime.watch.deliveries import Delivery
from berth.runtime.watch.feed import Feed
from tests.builders import node, pod
from tests.runtime.rig import Rig, stored
from tests.world import World, placed


def change(manifest, *, exists=True):
    body = stored(manifest)
    return Delivery(Key.of(body["metadata"]), body if exists else None)


def from_the_informer(feed, manifest):
    key, body = change(manifest)
    feed.other_pod(key, msgspec.convert(body, wire.Pod))


@pytest.fixture
def world():
    return World(node("a"), node("b"))


@pytest.fixture
def feed(world):
    rig = Rig(world)
    return Feed(world.scheduler, rig.executor, rig.inbox)


async def test_a_takeover_gets_the_last_version_of_each_pod_that_still_waits(world, feed):
    for name in ("nominated", "bound", "deleted"):
        feed.pending_pod(change(pod(name, status={"nominatedNodeName": "a"})))
    feed.pending_pod(change(pod("nominated", status={"nominatedNodeName": "b"})))
    feed.pending_pod(change(pod("deleted"), exists=False))
    from_the_informer(feed, placed(pod("bound"), "a"))
    assert (set(world.view.pending), set(world.view.placed)) == (set(), {"bound"})

    await feed.lead()
    assert {uid: world.view.nominated_node(uid) for uid in world.view.pending} == {"nominated": "b"}


async def test_another_scheduler_s_nomination_counts_after_a_takeover(world, feed):
    theirs = pod("theirs", cpu=4, schedulerName="other", status={"nominatedNodeName": "a"})
    from_the_informer(feed, theirs)
    await feed.lead()
    assert world.fits(pod("ours", cpu=1)) == {"b"}


async def test_a_pod_that_cannot_be_read_is_logged_and_stops_no_other(world, feed, caplog):
    feed.pending_pod(change(pod("odd", priority="high")))
    feed.pending_pod(change(pod("plain")))
    await feed.lead()
    assert list(world.view.pending) == ["plain"]
    assert caplog.messages == ["cannot read pods default/odd"]
