"""What a Queue has used before: how it orders borrowers, and how it adds up to hours."""

from random import Random

import pytest

from berth.model.quantity import seconds_of, timestamp_of
from berth.runtime.status.queue import queue_status
from berth.sandbox.objects import GPU, queue
from tests.builders import node, status
from tests.cost import calls_in
from tests.queues import gang, parent, quota, report_of, team, work
from tests.resubmitting import Resubmitting, started
from tests.world import World

HOUR, WEEK = 3600, 7 * 24 * 3600
NEW_YEAR = seconds_of("2027-01-01T00:00:00Z")


def at(now, *manifests):
    world = Resubmitting().after(now).apply(*manifests)
    world.run()
    return world


def borrowers(names="ab", **spec):
    return [node("n", gpu=8), *(each for k in names for each in team(k, quota(0), **spec))]


def stored(world, name, *quotas, **spec):
    written = queue_status(report_of(world, name), 1, {})
    return queue(name, *quotas, **spec) | {
        "status": written.model_dump(by_alias=True, exclude_none=True)
    }


def hours(world, name, resource=GPU):
    months = report_of(world, name).usage.months
    return {month: round(dict(each).get(resource, 0), 5) for month, each in months}


def since(now):
    return {"meta": {"creationTimestamp": timestamp_of(now)}, "nodeName": "n"}


@pytest.mark.parametrize("saves", [1, 12])
def test_after_one_half_life_the_average_is_half_however_often_it_was_saved(saves):
    running = work("a", 1, gpu=8, **since(NEW_YEAR))
    world = at(NEW_YEAR, *borrowers(), *running)
    for _ in range(saves):
        world.after(WEEK / saves)
        world = at(world.now, *borrowers("b"), team("a")[0], stored(world, "a", quota(0)), *running)
    assert report_of(world, "a").recent_share == pytest.approx(0.5, abs=1e-4)
    assert hours(world, "a") == {"2027-01": 8 * 168}


def test_with_equal_pasts_starts_alternate():
    world = World(*borrowers(), *work("a", 100, gpu=1), *work("b", 100, gpu=1))
    assert "".join(name[0] for name in world.run()) == "abababab"


def test_a_latecomer_gets_the_next_slots():
    world = started(*borrowers(), *work("a", 300, gpu=1))
    world.after(HOUR).apply(*work("b", 10, gpu=1)).run()
    assert [name[0] for k in range(4) for name in world.finish(f"a-{k}").run()][:2] == ["b", "b"]


@pytest.mark.parametrize(("half_life", "first"), [(None, "b"), (0, "a")])
def test_who_had_the_pool_last_week_borrows_last_but_keeps_the_guarantee(half_life, first):
    spec = {} if half_life is None else {"usageHalfLifeSeconds": half_life}
    teams = [parent("org", **spec), *team("a", quota(2), parent="org"), *team("b", parent="org")]
    world = started(node("n", gpu=8), *teams, *work("a", 1, gpu=8))
    world.after(WEEK).apply(*work("a1", 1, gpu=2), *work("a2", 1, gpu=6), *work("b", 1, gpu=6))
    assert [name[0] for name in world.remove("a-0").run()] == ["a", first]


def test_a_department_s_past_counts_against_its_idle_team():
    teams = [parent("dept"), *team("a", quota(0), parent="dept"), *team("b", parent="dept")]
    world = started(node("n", gpu=8), *teams, *team("o"), *work("a", 1, gpu=8))
    world.after(HOUR).apply(*work("b", 1, gpu=8), *work("o", 1, gpu=8))
    assert list(world.remove("a-0").run()) == ["o-0"]


def test_teams_with_endless_gangs_of_unequal_length_get_equal_hours():
    """All have waited long enough to reserve, and the eldest are those of the longer jobs."""
    jobs = (each for k in "ab" for n in range(7) for each in gang(f"{k}{n:02}", 2, gpu=4))
    world = World(*borrowers(), *jobs).after(HOUR)
    running, order = world.run(), ""
    for _ in range(8):
        order += (name := next(iter(running)))[0]
        world.after(3 * HOUR if name[0] == "a" else HOUR).run()
        running = world.remove(*running).run()
    assert (order.count("a"), order.count("b"), world.evicted) == (2, 6, [])


def test_the_past_evicts_nobody_and_spares_the_team_whose_turn_it_is():
    world = started(*borrowers(reclaim="FairShare"), *work("a", 8, gpu=1))
    world.after(4 * WEEK).remove(*(f"a-{k}" for k in range(4)))
    assert world.apply(*work("b", 8, gpu=1)).running() == {"a": 4, "b": 4}
    world.remove(*(f"a-{k}" for k in range(4, 7))).run()
    assert world.apply(*work("aa", 8, gpu=1)).running() == {"a": 1, "b": 7}
    assert not world.evicted


def test_without_a_memory_the_order_does_not_depend_on_the_past():
    def order(past):
        world = started(*borrowers("abc", usageHalfLifeSeconds=0), *work(past, 1, gpu=8))
        waiters = (p for k in "abc" for p in work(k + k, 4, gpu=1))
        return list(world.after(WEEK).apply(*waiters).remove(f"{past}-0").run())

    assert order("a") == order("c") == [f"{k}{k}-{n}" for n in range(3) for k in "abc"][:8]


def test_hours_are_exact_and_split_at_midnight_and_a_parent_has_its_children_s():
    teams = [parent("dept"), *team("a", parent="dept"), *team("b", parent="dept")]
    world = at(NEW_YEAR - HOUR, node("n", gpu=8), *teams, *work("a", 1, gpu=4, cpu=2, memory="3Gi"))
    world.after(HOUR + 1800).apply(*work("b", 1, gpu=2), *gang("bb", 2, gpu=1)).run()
    world.after(0.9).remove("b-0", "bb-0", "bb-1").after(1799.1).finish("a-0").after(WEEK)
    assert hours(world, "a") == {"2026-12": 4, "2027-01": 4}
    assert (hours(world, "a", "cpu")["2026-12"], hours(world, "a", "memory")["2026-12"]) == (2, 3)
    assert hours(world, "dept") == {"2026-12": 4, "2027-01": 4.001}
    assert report_of(world, "dept").own_seconds == {}


def test_edits_and_random_starts_and_ends_change_no_sum():
    random, world, expected, running = Random(0), at(NEW_YEAR, *borrowers()), 0.0, []
    for serial in range(200):
        world.after(seconds := random.uniform(0, 100))
        expected += len(running) * seconds / HOUR
        if random.random() < 0.1:
            world.apply(
                queue("a", quota(random.randint(0, 8))), node("m", cpu=random.randint(1, 4))
            )
        elif len(running) < 8 and random.random() < 0.5:
            running.append(f"a{serial}-0")
            world.apply(*work(f"a{serial}", 1, gpu=1))
        elif running:
            world.remove(running.pop(random.randrange(len(running))))
        world.run()
    assert hours(world, "a") == {"2027-01": round(expected, 5)}


def test_a_new_leader_adds_what_ran_while_none_led_and_counts_nothing_twice():
    old = work("a", 2, gpu=2, **since(NEW_YEAR))
    saved = stored(at(NEW_YEAR, *borrowers(), *old).after(HOUR), "a")
    ready = {
        "type": "Ready",
        "status": "False",
        "lastTransitionTime": timestamp_of(NEW_YEAR + 2 * HOUR),
    }
    ended = old[1] | {"status": status("Succeeded") | {"conditions": [ready]}}
    new = work("anew", 1, gpu=1, **since(NEW_YEAR + 2 * HOUR))
    world = at(NEW_YEAR + 3 * HOUR, *borrowers("b"), team("a")[0], old[0], ended, *new, saved)
    assert hours(world, "a") == hours(world.apply(saved), "a") == {"2027-01": 2 * 3 + 2 * 2 + 1}
    assert report_of(world.after(1), "a").own_seconds[GPU] == 3


def test_a_new_leader_s_first_decision_goes_by_the_stored_past():
    spent = queue("a", quota(0)) | {"status": {"recentShare": "0.9"}}
    waiters = *work("a", 1, gpu=8), *work("b", 1, gpu=8)
    assert list(World(*borrowers("b"), team("a")[0], spent, *waiters).run()) == ["b-0"]


def test_thirteen_months_are_kept():
    world = at(NEW_YEAR, *borrowers(), *work("a", 1, gpu=1)).after(60 * WEEK)
    months = list(hours(world, "a"))
    assert (len(months), months[0], months[-1]) == (13, "2027-02", "2028-02")
    assert hours(world, "a")["2027-02"] == 28 * 24


def test_a_resource_that_no_node_has_is_not_recorded():
    world = at(NEW_YEAR, *borrowers(), *work("a", 1, gpu=1, other={"x.io/junk": 1}, nodeName="n"))
    assert report_of(world.after(1), "a").own_seconds == {GPU: 1}


def test_a_clock_that_is_set_back_loses_and_repeats_nothing():
    world = at(NEW_YEAR + WEEK, *borrowers(), *work("a", 1, gpu=1))
    for step in (HOUR, -2, 2, -24 * HOUR, HOUR):
        world.after(step).run()
    assert hours(world, "a") == {"2027-01": 2}


def test_a_status_that_was_edited_by_hand_loses_only_what_is_unreadable():
    usage = [{"month": "2026-12", "hours": {GPU: "12.5", "cpu": "NaN"}}]
    edited = queue("a") | {"status": {"usage": usage, "recentShare": 3, "accountedUntil": "never"}}
    world = at(NEW_YEAR, edited)
    assert report_of(world, "a").usage[1:] == (0, 0, (("2026-12", (("cpu", 0), (GPU, 12.5))),))


def test_a_parent_that_is_made_again_gets_none_of_its_children_s_earlier_hours():
    teams = [parent("dept"), *team("a", parent="dept")]
    world = at(NEW_YEAR, node("n", gpu=8), *teams, *work("a", 1, gpu=4, **since(NEW_YEAR)))
    world.after(HOUR / 2).delete(teams[0]).apply(teams[0]).run()
    world.after(HOUR).run()
    assert (hours(world, "dept"), hours(world, "a")) == ({"2027-01": 4}, {"2027-01": 6})


def test_a_leap_of_centuries_costs_no_more_than_the_months_that_are_kept():
    def cost_of(years):
        world = at(NEW_YEAR, *borrowers(), *work("a", 1, gpu=1, **since(NEW_YEAR)))
        calls = calls_in(world.after(years * 365 * 24 * HOUR).run)
        assert len(hours(world, "a")) == 13
        return calls

    assert cost_of(500) < 1.2 * cost_of(5)
