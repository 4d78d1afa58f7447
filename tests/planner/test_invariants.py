"""What every plan must keep to, on random clusters. The checks do their own arithmetic."""

from collections import Counter
from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import gang_search
from berth.cluster.pacing import Pause
from berth.model.gangs.membership import GROUP_LABEL
from berth.planner.decisions import Bind, BindMembers, Fault, Preempt
from berth.planner.queue.entry import PodState
from berth.planner.queue.scheduling_queue import REFRESH_SECONDS
from berth.sandbox.objects import pod_group, policy
from tests.builders import away_from, budget, member, node, pod, term
from tests.churn import seeds
from tests.generator import RACK, Generator
from tests.pod_states import check_pod_states
from tests.world import World, placed


class Ledger:
    """A random cluster, and a second account of it."""

    def __init__(self, seed, tick=0.0):
        self.random = random = Random(seed)
        self.size = {f"n{index}": random.randint(3, 9) for index in range(random.randint(1, 5))}
        self.rack = {name: random.choice("ab") for name in self.size}
        nodes = [node(n, cpu=cpu, labels={"rack": self.rack[n]}) for n, cpu in self.size.items()]
        self.world = World(*nodes, seed=seed, tick=tick)
        self.groups, self.where = {}, {}

    def add_work(self, name):
        random, priority = self.random, self.random.choice([0, 1, 2, 3])

        def fields():
            rules = {"affinity": away_from(term("shy")), "labels": {"app": "shy"}}
            shy = rules if random.random() < 0.15 else {}
            return {"cpu": random.randint(1, 4), "priority": priority, **shy}

        if random.random() < 0.5:
            return self.world.apply(pod(name, **fields()))
        size = random.randint(2, 4)
        topology = {"required": ["rack"]} if random.random() < 0.3 else {}
        self.groups[name] = pod_group(name, size - random.choice([0, 0, 1]), topology=topology)
        members = [member(name, f"{name}-{index}", **fields()) for index in range(size)]
        return self.world.apply(self.groups[name], *members)

    def group_of(self, name):
        return self.world.pods[name]["metadata"]["labels"].get(GROUP_LABEL)

    def spec(self, name):
        return self.world.pods[name]["spec"]

    def faults(self, where):
        used, shy, members = Counter(), Counter(), {}
        for name, on in where.items():
            used[on] += int(self.spec(name)["containers"][0]["resources"]["requests"]["cpu"])
            shy[on] += "affinity" in self.spec(name)
            if group := self.group_of(name):
                members.setdefault(group, []).append(on)
        yield from (f"{on} is overcommitted" for on in used if used[on] > self.size[on])
        yield from (f"{on} has two pods that shun each other" for on in shy if shy[on] > 1)
        for group, nodes in members.items():
            spec = self.groups[group]["spec"]
            if len(nodes) < spec["minMember"]:
                yield f"{group} is partly bound"
            if spec["topology"] and len({self.rack[on] for on in nodes}) > 1:
                yield f"{group} spans racks"

    def check_preemption(self, plan):
        victims = {eviction.pod.name for eviction in plan.evictions}
        after = {name: on for name, on in self.where.items() if name not in victims}
        after |= {each.name: each.node_name for each in plan.nominees}
        assert list(self.faults(after)) == []
        assert all(self.spec(name)["priority"] < plan.nominees[0].priority for name in victims)
        view, priority = self.world.view, plan.nominees[0].priority
        rivals = (name for name in view.pending if self.spec(name)["priority"] >= priority)
        after |= {name: on for name in rivals if (on := view.nominated_node(name))}
        whole_gangs = [{n for n in victims if self.group_of(n) == group} for group in self.groups]
        for spared in filter(None, [*({name} for name in victims), *whole_gangs]):
            assert list(self.faults(after | {name: self.where[name] for name in spared})), spared

    def disturb(self):
        """Changes the cluster, as the watches may while a long plan has given way."""
        world, roll = self.world, self.random.random()
        single = [name for name in self.where if not self.group_of(name)]
        if roll < 0.3 and len(world.pods) < 60:
            self.add_work(f"x{len(world.pods)}")
        elif roll < 0.5 and single:
            world.remove(name := self.random.choice(single))
            del self.where[name]
        elif roll < 0.6:
            self.size[name := f"n{len(self.size)}"], self.rack[name] = 3, "a"
            world.apply(node(name, cpu=3, labels={"rack": "a"}))

    def play(self):
        """Carries each decision out before asking for the next."""
        world, promised = self.world, set()
        while decision := world.scheduler.decide(world.now):
            assert not isinstance(decision, Fault), decision.error
            if isinstance(decision, Pause) and not world.scheduler.is_mid_decision:
                if PodState.PLANNING in world.view.count_by_state() and len(self.size) < 8:
                    self.disturb()
            elif isinstance(decision, Bind | BindMembers):
                for each, on in getattr(decision, "binds", [decision]):
                    self.where[each.name] = on
                    world.apply(placed(world.pods[each.name], on))
                assert list(self.faults(self.where)) == []
            elif isinstance(decision, Preempt):
                self.check_preemption(decision.plan)
                promised |= {each.name for each in decision.plan.nominees}
                for each, *_ in decision.plan.evictions:
                    del self.where[each.name]
                    world.remove(each.name)
                    promised.discard(each.name)
        check_pod_states(world.scheduler)
        return promised


@settings(max_examples=150)
@given(seed=seeds)
def test_no_plan_binds_part_of_a_gang_overcommits_or_has_a_victim_that_could_be_spared(seed):
    ledger = Ledger(seed)
    for index in range(12):
        ledger.add_work(f"w{index:02}").after(20)
        promised = ledger.play()
        assert promised <= ledger.where.keys()


@settings(max_examples=150)
@given(seed=seeds, tick=st.sampled_from([0.003, 0.01, 0.03]))
def test_that_holds_too_when_plans_pause_and_the_cluster_changes_meanwhile(seed, tick):
    ledger = Ledger(seed, tick)
    for index in range(12):
        ledger.add_work(f"w{index:02}").after(20)
        ledger.play()
    ledger.world.tick = 0.0
    ledger.world.after(3600)
    ledger.play()
    assert set(ledger.world.view.count_by_state()) <= {PodState.UNSCHEDULABLE}
    assert not any(map(ledger.world.view.nominated_node, ledger.world.pods))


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
