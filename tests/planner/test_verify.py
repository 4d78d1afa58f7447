"""A search that goes wrong costs a placement and never a victim, and the books mend themselves."""

import pytest

from berth.cluster.quota.ledger import StaleBooksError
from berth.planner import algorithm
from berth.planner.decisions import BindMembers
from berth.planner.gangs.placement import find_layout
from berth.planner.plan import Plan
from berth.planner.preemption.preemptor import Preemption
from berth.planner.unit import entitled, unit_of_pod
from berth.planner.verify import Flaw
from berth.sandbox.objects import GPU, queue
from tests.builders import gang, namespace, node, nodes, owned_by, pod
from tests.queues import figures, quota, team, work
from tests.queues import gang as gang_of_team
from tests.world import World


def verdict(world, name, on, victims=(), awaited=()):
    waiter, placed = world.view.pending[name], world.view.placed
    unit = entitled(unit_of_pod(waiter, None), world.holds)
    plan = Plan([waiter.on(on)], [placed[v] for v in victims], [placed[v] for v in awaited], True)
    verifier = world.scheduler._cycle._algorithm.verifier
    found = verifier.verify(plan, unit, world.now, may_backfill=False)
    return found if isinstance(found, Flaw) else None


@pytest.mark.parametrize(
    ("waiter", "victims", "awaited", "flaw"),
    [
        ("bsmall-0", ["a-0"], [], None),
        ("bsmall-0", [], [], Flaw.NO_FIT),
        ("bsmall-0", [], ["a-0"], Flaw.NOT_ENTITLED),
        ("bsmall-0", ["a-0", "a-1", "a-2"], [], Flaw.NOT_ENTITLED),
        ("bsmall-0", ["x-0"], [], Flaw.NOT_ENTITLED),
        ("blarge-0", ["a-0", "a-1"], [], Flaw.NOT_ENTITLED),
    ],
)
def test_a_plan_is_judged_by_what_it_places_and_takes(waiter, victims, awaited, flaw):
    world = World(node("n", gpu=5), *team("a", quota(2)), *team("b", quota(1)), namespace("x"))
    world.apply(*work("a", 4, gpu=1), *work("x", 1, gpu=1)).run()
    world.apply(*work("bsmall", 1, gpu=1), *work("blarge", 1, gpu=2))
    assert verdict(world, waiter, "n", victims, awaited) == flaw


def test_a_gang_that_a_search_has_put_on_one_node_is_not_bound(monkeypatch):
    def careless(placer, pick):
        layout = find_layout(placer, pick)
        return layout._replace(placed=[each.on("n0") for each in layout.placed])

    monkeypatch.setattr(algorithm, "find_layout", careless)
    world = World(*nodes(2, gpu=1), *gang("g", 2, gpu=1))
    assert (world.settle(), world.view.refused_plans) == ({}, {Flaw.NO_FIT: 1})
    assert world.diagnoses["g-0"].reason == "SchedulerError"
    monkeypatch.undo()
    assert len(world.after(10).settle()) == 2


def test_nobody_is_evicted_for_a_plan_with_too_few_victims(monkeypatch):
    plan = Preemption.plan

    def careless(*arguments, **options):
        found = plan(*arguments, **options)
        return found._replace(plan=found.plan._replace(victims=found.plan.victims[:1]))

    monkeypatch.setattr(Preemption, "plan", careless)
    world = World(node("n", gpu=2), *(pod(name, gpu=1, nodeName="n") for name in "ab"))
    world.apply(pod("urgent", gpu=2, priority=9)).settle()
    assert (world.evicted, world.view.refused_plans) == ([], {Flaw.NO_FIT: 1})


def test_stale_books_raise():
    world = World(node("n", gpu=8), *team("a", quota(limit=4)), *work("a", 4, gpu=1))
    world.run()
    world.apply(queue("unrelated"))
    with pytest.raises(StaleBooksError):
        world.cluster.quotas.against_limit("a", ((), GPU))


def test_a_limit_holds_when_a_queue_is_edited_just_before_a_long_plan_resumes():
    world = World(*nodes(25, gpu=8), *team("a", quota(limit=100)), *gang_of_team("a", 200, gpu=1))
    world.until_a_plan_gives_way().apply(queue("unrelated"))
    world.cluster.pacer._others_until = 0  # The plan goes on before any other decision.
    while decision := world.scheduler.decide(world.now):
        assert not isinstance(decision, BindMembers)
    assert world.after(300).settle() == {}
    assert world.diagnoses["a-0"].reason == "QuotaExceeded"


def test_a_gang_is_tried_while_room_is_held_on_a_node_that_is_gone():
    members = gang("old", 4, cpu=4, meta=owned_by("old"), priority=5)
    world = World(*nodes(4), *members)
    lost = world.run()["old-0"]
    world.remove("old-0").apply(pod("urgent", priority=9)).run()
    world.remove("urgent").delete(node(lost)).apply(node("new")).settle()
    assert list(world.apply(*gang("other", 2, cpu=1)).settle().values()) == ["new"] * 2


def test_a_recount_mends_the_books_and_counts_what_was_wrong():
    world = World(*nodes(250, gpu=1), *team("a", quota(limit=250)), audits=True)
    assert len(world.apply(*work("a", 250, gpu=1)).run()) == 250

    def audit():
        world.after(600).settle()
        for _ in range(3):
            world.after(1).settle()
        return dict(world.view.mended_books)

    assert audit() == {"nodes": 0, "queues": 0}
    lost = world.cluster.pods["a-7"]
    world.remove("a-7").cluster._count(lost, +1, None)
    assert world.apply(*work("anew", 1, gpu=1)).settle() == {}
    assert audit() == {"nodes": 1, "queues": 1}
    assert ("anew-0" in world.view.placed, figures(world, "a")["used"]) == (True, "250")
