from berth.model import queue
from berth.model.queue import Quota
from tests.simulation.generator import Generator
from tests.simulation.history import Work
from tests.simulation.run import Run, play_seed, shrunk
from tests.simulation.seeds import SEEDS, check


def test_no_odd_seed_breaks_a_promise():
    check(SEEDS[1::2])


def test_a_seed_plays_the_same_way_each_time():
    def log_of(seed):
        generator, lines = Generator(seed), []
        Run(generator.setting, generator.history(), log=lambda line: lines.append(line())).play()
        return lines

    for seed in range(1, 5, 2):
        assert log_of(seed) == log_of(seed) != []


def test_a_planner_that_forgets_limits_is_caught_and_its_history_shrunk(monkeypatch):
    monkeypatch.setattr(queue, "Quota", lambda nodes, guaranteed, _: Quota(nodes, guaranteed, ()))
    kind = "a limit is passed"
    seeds = (each for each in range(200) if "limits" in Generator(each).features)
    generator = Generator(next(each for each in seeds if play_seed(each).kind == kind))
    steps = generator.history()
    shortest = shrunk(generator.setting, steps, kind, only="")
    assert Run(generator.setting, shortest).play().kind == kind
    assert sum(isinstance(each.event, Work) for each in shortest) <= 3 < len(steps)
