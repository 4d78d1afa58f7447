"""What tests/simulation leaves out: every filter at once, and the gang search's tight fits."""

from collections import Counter
from random import Random

from hypothesis import given, settings

from benchmarks import gang_search
from berth.model.gangs.membership import GROUP_LABEL
from berth.planner.queue.scheduling_queue import REFRESH_SECONDS
from berth.sandbox.objects import pod_group, policy
from tests.builders import budget
from tests.churn import seeds
from tests.generator import RACK, Generator
from tests.world import World


@settings(max_examples=30)
@given(seed=seeds)
def test_with_every_rule_in_play_the_planner_settles_and_leaves_nothing_that_fits(seed):
    generator = Generator(seed, 6)
    world = World(*generator.surroundings(), *map(generator.node, generator.node_names))
    world.apply(budget("api", 1), budget("store", 0), generator.policy("any"))
    if generator.chance(40):
        world.apply(policy("strict", preemption={"disruptionBudgets": "Strict"}))
    for index in range(25):
        made = generator.pod(f"p{index}")
        made["spec"]["priority"] = generator.pick([0, 1, 2])
        if generator.chance(40):
            group = generator.pick("fgh")
            made["metadata"] |= {"namespace": "default"}
            made["metadata"]["labels"][GROUP_LABEL] = group
            topology = generator.some(30, required=[RACK], preferred=["cores"])
            world.apply(pod_group(group, generator.pick([1, 2, 3]), topology=topology))
        world.apply(made).after(5).settle()
        if generator.chance(50):
            world.run()
        if world.cluster.pods and generator.chance(15):
            world.remove(generator.pick(sorted(world.cluster.pods)))
        if generator.chance(10):
            world.apply(generator.node(generator.pick(generator.node_names)))
    for _ in range(3):
        world.after(REFRESH_SECONDS).run()
    assert not any(map(world.view.nominated_node, world.pods))
    waiting = [each for each in world.view.pending.values() if not each.group]
    for each in waiting:
        assert "held for" in world.messages[each.name] or not world.fits(world.pods[each.name])


def test_a_gang_is_placed_only_if_an_exhaustive_search_can_and_nearly_always_then():
    random = Random(1)
    puzzles = [gang_search.random_puzzle(random) for _ in range(300)]
    outcomes = Counter((gang_search.is_feasible(p), gang_search.is_placed(p)) for p in puzzles)
    assert outcomes[False, True] == 0
    assert outcomes[True, False] < outcomes[True, True] / 100
