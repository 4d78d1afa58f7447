"""Departments: guarantees, limits, order and reclaim at every level of a tree of Queues."""

from itertools import chain

import pytest

from berth.planner.quota.figures import shortfall, summary
from berth.sandbox.objects import GPU
from tests.builders import node, nodes, owned_by, status
from tests.queues import figures, gang, parent, quota, report_of, team, work
from tests.resubmitting import started
from tests.world import World


def department(*quotas, name="dept", **teams):
    """Each team is given as its guarantee."""
    made = (each for k, v in teams.items() for each in team(k, quota(v), parent=name))
    return [parent(name, *quotas), *made]


def victims(world):
    return "".join(name[0] for name in world.evicted)


def test_a_child_reclaims_on_its_parent_s_guarantee_and_no_further():
    world = started(
        node("n", gpu=12), *department(quota(8), c=0), *team("o"), *work("o", 12, gpu=1)
    )
    assert world.apply(*work("c", 10, gpu=1)).running() == {"c": 8, "o": 4}
    assert victims(world) == "o" * 8


@pytest.mark.parametrize("second", ["a2", "b"])
@pytest.mark.parametrize("raised", ["a", "dept"])
def test_two_reservations_do_not_keep_each_other_from_a_guarantee(second, raised):
    ending = {"activeDeadlineSeconds": 5000, "status": status("Running")}
    full = [work(f"o{n}", 1, gpu=4, nodeName=f"n{n}", **ending) for n in range(4)]
    world = World(*nodes(4, gpu=4), *department(a=0, b=0), *team("o"), *chain(*full))
    for name in ("a1", second):
        world.apply(*gang(name, 2, gpu=2)).after(1).run()
    world.after(400).run()
    assert all(world.reports[name].reservation for name in ("a1", second))
    changed = team("a", quota(4), parent="dept") if raised == "a" else [parent("dept", quota(4))]
    assert sorted(world.apply(*changed).run()) == ["a1-0", "a1-1"]
    assert victims(world) == "o"


def test_a_parent_s_guarantee_is_no_ground_against_a_sibling():
    world = started(node("n", gpu=8), *department(quota(16), a=0, b=0), *work("a", 8, gpu=1))
    assert world.apply(*work("b", 4, gpu=1, priority=9)).running() == {"a": 8}


def test_a_department_within_its_guarantee_settles_among_itself():
    world = started(*nodes(2, gpu=8), *department(quota(8), h=8, s=0), *team("o"))
    world.apply(*work("s", 8, gpu=1)).run()
    world.apply(*work("o", 8, gpu=1)).run()
    assert world.apply(*gang("h", 4, gpu=2)).running() == {"h": 4, "o": 8}
    assert victims(world) == "s" * 8


def test_a_department_with_guarantee_to_spare_takes_from_outside():
    world = started(*nodes(2, gpu=8), *department(quota(16), h=8, s=0), *team("o"))
    world.apply(*work("o", 8, gpu=1)).run()
    world.apply(*work("s", 8, gpu=1)).run()
    assert world.apply(*work("h", 8, gpu=1)).running() == {"h": 8, "s": 8}
    assert victims(world) == "o" * 8


def test_a_team_s_guarantee_holds_where_only_an_outsider_s_node_would_do():
    small, large = node("small", gpu=4), node("large", gpu=8)
    world = started(small, large, *department(quota(8), h=8, s=0), *team("o"))
    world.apply(*work("s", 4, gpu=1, nodeName="small"), *work("o", 8, gpu=1, nodeName="large"))
    assert world.apply(*work("h", 1, gpu=8)).running() == {"h": 1, "s": 4}


@pytest.mark.parametrize("written", [[quota(8)], []])
def test_siblings_lend_to_each_other_first(written):
    world = World(node("n", gpu=8), *department(*written, h=8, s=0), *team("o"))
    assert {name[0] for name in world.apply(*work("o", 8, gpu=1), *work("s", 8, gpu=1)).run()} == {
        "s"
    }


def test_departments_share_by_their_own_weights_however_many_teams_they_have():
    teams = [*department(name="big", a=0, b=0, c=0), *department(name="small", d=0)]
    world = started(node("n", gpu=12), *teams, *(p for k in "abcd" for p in work(k, 12, gpu=1)))
    assert world.running() == {"a": 2, "b": 2, "c": 2, "d": 6}


def test_fair_share_evens_out_departments_and_then_their_teams():
    teams = [e for k in "ab" for e in team(k, quota(0), parent="dept", reclaim="FairShare")]
    world = started(node("n", gpu=8), parent("dept"), *teams, *team("o"), *work("o", 8, gpu=1))
    assert world.apply(*work("a", 8, gpu=1)).running() == {"a": 4, "o": 4}
    assert world.apply(*work("b", 8, gpu=1)).running() == {"a": 2, "b": 2, "o": 4}


def test_borrowing_one_model_costs_a_department_no_turn_for_its_own():
    pools = node("old", gpu=8, labels={"m": "a10"}), node("new", gpu=8, labels={"m": "h100"})
    world = started(*pools, *department(quota(8, m="h100"), c=0), *team("o", quota(0, m="a10")))
    world.apply(*work("c", 8, gpu=1, nodeSelector={"m": "a10"})).run()
    both = (p for name in ("a", "cc") for p in work(name, 8, gpu=1, nodeSelector={"m": "h100"}))
    assert world.apply(*team("a"), *both).running() == {"c": 8, "cc": 8}
    assert not world.evicted


def test_a_large_job_evicts_one_borrower_where_one_will_do():
    world = started(node("n", gpu=8), *department(quota(4), h=4, s=0), *team("o"))
    world.apply(*work("s", 1, gpu=4), *work("o", 1, gpu=2), *work("oo", 1, gpu=2)).run()
    world.apply(*work("h", 1, gpu=4)).running()
    assert world.evicted == ["s-0"]


def test_a_parent_s_limit_binds_all_below_it_together_and_is_named():
    teams = [parent("org", quota(limit=6)), parent("dept", parent="org"), *team("b", parent="org")]
    world = started(node("n", gpu=16), *teams, *team("a", parent="dept"), *work("a", 4, gpu=1))
    assert world.apply(*gang("b", 3, gpu=1)).running() == {"a": 4}
    assert world.messages["b-0"].startswith(f"Queue org uses 4 of its limit of 6 {GPU}")
    assert figures(world, "org") == {
        "guaranteed": None,
        "used": "4",
        "borrowed": "4",
        "waiting": "3",
    }
    assert len(world.remove("a-0").run()) == 3


@pytest.mark.parametrize("asks", [work("h", 4, gpu=1), gang("h", 2, gpu=2)])
def test_a_guarantee_is_taken_back_from_a_sibling_that_fills_the_parent_s_limit(asks):
    cpus = quota(8, resource="cpu")
    teams = [*team("h", quota(4), parent="dept"), *team("s", cpus, parent="dept")]
    world = started(*nodes(3, gpu=8), parent("dept", quota(8, 8)), *teams)
    world.apply(*work("s", 8, gpu=1, cpu="100m")).run()
    assert world.apply(*asks).running()["s"] == 4
    assert (victims(world), figures(world, "h")["used"]) == ("ssss", "4")


def test_priority_takes_nothing_from_a_sibling_at_the_parent_s_limit():
    world = started(node("n", gpu=16), *department(quota(limit=4), a=0, b=0), *work("a", 4, gpu=1))
    assert world.apply(*work("b", 1, gpu=1, priority=9)).running() == {"a": 4}


def test_a_parent_s_own_pods_are_guaranteed_what_its_children_are_not():
    teams = [*team("p", quota(8)), *team("c", quota(3), parent="p")]
    world = started(node("n", gpu=8), *teams, *work("p", 8, gpu=1))
    assert world.apply(*work("c", 8, gpu=1)).running() == {"p": 5, "c": 3}


def test_a_parent_and_its_children_are_not_counted_twice_against_the_nodes():
    world = started(node("n", gpu=8), *department(quota(8), a=4, b=4))
    assert not any(map(shortfall, world.scheduler.queue_reports()))
    world.apply(*team("o", quota(8))).run()
    assert report_of(world, "a").quotas[0].keepable == {GPU: 2}


def test_a_queue_without_entries_shows_what_it_uses_and_what_its_children_are_guaranteed():
    teams = [*department(a=2), *team("b", parent="dept"), *team("o")]
    world = started(node("n", gpu=8), *teams, *work("b", 3, gpu=3), *work("o", 1, gpu=1))
    shown = {k: [*summary(report_of(world, k)).values()] for k in ("dept", "b", "o")}
    assert shown == {
        "dept": ["2 gpu", "6 gpu", "4 gpu", "3 gpu"],
        "b": ["0", "6 gpu", "6 gpu", "3 gpu"],
        "o": ["0", "1 gpu", "1 gpu", "0"],
    }


CHAIN = [parent(f"p{level}", parent=f"p{level + 1}") for level in range(4)]


@pytest.mark.parametrize(
    ("others", "reason", "words"),
    [
        ([], "ParentNotFound", "its parent, Queue p0, does not exist"),
        (CHAIN, "ParentNotFound", "its ancestor, Queue p4, does not exist"),
        ([parent("p0", parent="c")], "ParentCycle", "cycle: c -> p0 -> c"),
        ([parent("p0", parent="p0")], "ParentCycle", "cycle: p0 -> p0"),
        ([*CHAIN, parent("p4")], "TooDeep", "more than 5 levels"),
        ([parent("p0", weight=0)], "ParentInvalid", "Queue p0, is unusable"),
    ],
)
def test_a_queue_without_a_place_says_why_and_neither_evicts_nor_is_evicted(others, reason, words):
    teams = [*others, *team("c", quota(2), parent="p0"), *team("o", quota(4)), *team("b")]
    running = [*work("c", 4, gpu=1, nodeName="n"), *work("b", 1, gpu=4, nodeName="m")]
    world = started(node("n", gpu=4), node("m", gpu=4), *teams, *running)
    world.apply(
        *work("cc", 1, gpu=1), *work("o", 1, gpu=1, nodeSelector={"kubernetes.io/hostname": "n"})
    )
    assert world.running() == {"c": 4, "b": 1}
    assert words in world.messages["cc-0"]
    assert report_of(world, "c").misplaced == reason


def test_deleting_and_making_a_parent_again_evicts_nobody():
    dept = department(quota(8), c=0)
    world = started(node("n", gpu=8), *dept, *team("o", quota(4)), *work("c", 8, gpu=1))
    world.apply(*work("o", 4, gpu=1)).run()
    assert world.delete(dept[0]).running() == world.apply(dept[0]).running() == {"c": 8}


def test_a_parent_s_limit_below_its_children_s_guarantees_is_in_their_status():
    world = started(node("n", gpu=8), *department(quota(limit=6), a=4, b=4))
    reason, message = shortfall(report_of(world, "b"))
    assert reason == "ChildrenOverpromised"
    assert message.endswith(f"8 {GPU} in all, but its limit is 6")


def test_children_that_are_promised_too_much_reclaim_once_that_is_mended():
    world = started(
        node("n", gpu=8), *department(quota(4), a=4, b=4), *team("o"), *work("o", 8, gpu=1)
    )
    assert world.apply(*work("a", 4, gpu=1)).running() == {"o": 8}
    assert "children of Queue dept are guaranteed more" in world.messages["a-0"]
    reason, message = shortfall(report_of(world, "b"))
    assert (reason, f"8 {GPU} in all, but it has only 4" in message) == (
        "ChildrenOverpromised",
        True,
    )
    assert world.apply(parent("dept", quota(8))).running() == {"a": 4, "o": 4}


def test_a_written_guarantee_and_a_shrunk_one_do_not_take_turns_for_ever():
    a = team("a", quota(1), quota(16, resource="cpu"), reclaim="FairShare")
    teams = [*a, *team("b", quota(3), reclaim="FairShare"), *team("c", quota(12))]
    world = started(
        node("n", cpu=4, gpu=4), *teams, *work("a", 2, cpu=1, gpu=2, meta=owned_by("a"))
    )
    assert world.apply(*work("b", 1, cpu=4, gpu=1)).running() == {"b": 1}
