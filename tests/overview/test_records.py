"""The parts of the overview that come from Queues, and from what the operator has written down."""

import re

import pytest

from berth.sandbox.objects import GPU, queue
from tests.builders import nodes, pod
from tests.commands import berth
from tests.overview.clusters import (
    at,
    busy_cluster,
    made,
    move,
    overview,
    running,
    waiting_gang,
    with_moves,
)


def test_queues_stand_against_their_guarantees():
    speech, vision = overview(*busy_cluster())["queues"]
    figures = {"guaranteed": 2, "limit": 6, "used": 5, "borrowed": 3, "waiting": 0}
    assert speech["quotas"] == [{"nodeLabels": {}} | {k: {GPU: str(v)} for k, v in figures.items()}]
    assert (vision["name"], vision["waiting"]) == ("vision", 1)
    assert vision["quotas"][0]["waiting"] == {GPU: "8"}


def reserving(recorded):
    """Either node would do for the gang, and the planner would choose n0."""
    group, member = waiting_gang("g", 1, gpu=4)
    return overview(
        *nodes(2, gpu=4),
        running("a", "n0", gpu=1, ends=20),
        running("b", "n1", gpu=3, ends=50),
        made(10, pod("clock", cpu=99)),
        group | {"status": {"reservation": recorded} if recorded else {}},
        member,
    )


def test_without_a_record_the_reservation_is_the_planner_s():
    found = reserving(None)
    where = {"nodeCount": 1, "nodes": ["n0"], "lentUntil": at(20), "earliestStart": at(20)}
    assert found["reservations"] == [{"name": "default/g", "queue": None, **where}]
    assert found["pools"][0]["gpus"]["held"] == 3


def test_the_operator_s_record_of_a_reservation_goes_first():
    found = reserving({"nodeCount": 1, "nodes": ["n1"], "lentUntil": at(50)})
    assert [(r["nodes"], r["lentUntil"]) for r in found["reservations"]] == [(["n1"], at(50))]
    assert found["pools"][0]["gpus"]["held"] == 1


def moves(policy):
    return [(each["pod"], each["outcome"]) for each in overview(*nodes(1), policy)["moves"]]


def test_moves_in_flight_come_first_and_then_the_latest():
    held = {"podUID": "u", "ownerUID": "o", "shape": "x", "requests": {}, "priority": 0}
    ended = {"detail": "cpu 92% to 71%", "outcome": "landed"}
    policy = with_moves(
        inFlight=[move("a/moving", started=at(0), expires=at(1), **held)],
        recent=[move("a/old", time=at(1), **ended), move("a/new", time=at(2), **ended)],
        moves=[move("a/moving"), move("a/new")],
    )
    assert moves(policy) == [("a/moving", "in flight"), ("a/new", "landed"), ("a/old", "landed")]
    newest = overview(*nodes(1), policy)["moves"][1]
    assert newest == move("a/new", time=at(2), policy="tidy", **ended)


def test_a_replacement_that_landed_elsewhere_shows_where():
    astray = move("a/b", detail="", outcome="elsewhere", landedOn="cpu-9", time=at(0))
    assert overview(*nodes(1), with_moves(recent=[astray]))["moves"][0]["to"] == "cpu-9"


@pytest.mark.parametrize(("mode", "outcome"), [("DryRun", "dry run"), ("Active", "evicted")])
def test_a_move_that_is_listed_only_for_the_last_cycle(mode, outcome):
    assert moves(with_moves(mode, moves=[move("a/b")])) == [("a/b", outcome)]


@pytest.mark.parametrize("mode", ["Disabled", "DryRun", "Active"])
def test_a_mode_that_berth_has_not_seen_yet_changes_no_outcome(mode):
    def edited(**lists):
        policy = with_moves(mode, moves=[move("a/first"), move("a/last")], **lists)
        policy["metadata"]["generation"], policy["status"]["observedGeneration"] = 2, 1
        return dict(moves(policy))

    assert edited() == {"a/first": "dry run", "a/last": "dry run"}
    landed = move("a/last", detail="", outcome="landed", time=at(0))
    assert edited(recent=[landed]) == {"a/first": "evicted", "a/last": "landed"}


def test_a_tree_of_queues_is_drawn_with_the_branch_in_need_first():
    def team(name, **spec):
        return queue(name, {"guaranteed": {"cpu": 2 if "parent" not in spec else 1}}, **spec)

    tree = [team("a"), team("z"), team("z-idle", parent="z"), team("z-waits", parent="z")]
    cluster = [*nodes(1), *tree, made(0, pod("p", cpu=99), "z-waits")]
    names = re.findall(r"^( *[\w-]+) +cpu ", berth("status", given=cluster).stdout, re.MULTILINE)
    assert names == ["z", "  z-waits", "  z-idle", "a"]
    found = {
        each["name"]: (each["parent"], each["waiting"]) for each in overview(*cluster)["queues"]
    }
    assert found == {"a": (None, 0), "z": (None, 1), "z-idle": ("z", 0), "z-waits": ("z", 1)}


def test_a_child_without_quotas_shows_what_it_asks_of_its_parent():
    parent = queue("lab", {"guaranteed": {"cpu": 4}})
    cluster = *nodes(1), parent, queue("default", parent="lab"), pod("p", cpu=9)
    assert re.search(r"^  default +cpu .* 9$", berth("status", given=cluster).stdout, re.MULTILINE)
