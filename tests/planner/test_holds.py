import pytest

from berth.planner.arbiter.entitlement import Entitlement, Purpose
from berth.planner.holds import ABOVE_ALL, LOWEST_PRIORITY, Requester
from tests.builders import node, pod
from tests.world import World, parsed


@pytest.fixture
def world():
    world = World(node("n", cpu=8))
    world.holds.add(Purpose.NOMINATION, parsed(pod("nominee", cpu=1, nodeName="n", priority=10)))
    world.holds.add(Purpose.RESERVATION, parsed(pod("member", cpu=2, nodeName="n", priority=5)))
    return world


def free_cpus(world):
    return world.cluster.free("cpu")[world.cluster.rows.by_name["n"]] / 1000


@pytest.mark.parametrize(
    ("requester", "free"),
    [
        (LOWEST_PRIORITY, 5),
        (Requester(Entitlement(5), "other", may_backfill=False), 5),
        (Requester(Entitlement(5), "other", may_backfill=True), 7),
        (Requester(Entitlement(5), "nominee", may_backfill=False), 6),
        (Requester(Entitlement(6), "other", may_backfill=False), 7),
        (ABOVE_ALL, 8),
    ],
)
def test_a_hold_binds_others_of_its_priority_or_lower(world, requester, free):
    with world.holds.seen_by(requester):
        assert free_cpus(world) == free


def test_the_outer_view_is_back_after_an_inner_block_even_one_that_fails(world):
    with world.holds.seen_by(LOWEST_PRIORITY):
        with pytest.raises(KeyError), world.holds.seen_by(ABOVE_ALL):
            raise KeyError
        assert free_cpus(world) == 5


def test_the_last_requester_s_view_cannot_be_read_once_its_block_has_ended(world):
    with world.holds.seen_by(LOWEST_PRIORITY):
        assert free_cpus(world) == 5
    with pytest.raises(RuntimeError):
        free_cpus(world)
