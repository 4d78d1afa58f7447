import pytest

from tests.simulation import organisation
from tests.simulation.generator import FEATURES, Generator
from tests.simulation.seeds import SEEDS, check, outcome_of

BROKEN_GANGS = {"topology", "node changes", "pod faults"}
# What must happen now and then, and the features of the seeds in which it is looked for.
OCCURRENCES = {
    "priority": {"priorities"},
    "reclaim": {"queues"},
    "fair share": {"FairShare"},
    "cut grace": {"queues", "long grace"},
    "suspension": BROKEN_GANGS,
    "stranded": BROKEN_GANGS,
    "release": BROKEN_GANGS,
    "fresh start": BROKEN_GANGS,
    "move: Overloaded": {"overloaded"},
    "move: Defragment": {"defragment"},
    "move: Taints": {"repair"},
    "move: Duplicates": {"improve"},
    "move: Consolidate": {"consolidate"},
    "hold on a new node": {"gangs"},
    "several reservations": {"gangs"},
    "request provisioned": {"gangs"},
    "request refused": {"gangs"},
    "request expired": {"gangs"},
    "for a resize": {"priorities"},
    "for late members": {"gangs", "priorities"},
    "room check: allocation": {"another scheduler", "devices"},
    "room check: HeldRoom": {"another scheduler", "priorities"},
    "audit": set(),
    "event in a long plan": {"stopwatch"},
}


def test_no_even_seed_breaks_a_promise():
    check(SEEDS[::2])


def test_no_feature_is_idle():
    generators = [Generator(seed) for seed in range(200)]
    for each in generators:
        each.history()  # which draws some more
    drawn = set().union(*(each.features for each in generators))
    assert drawn >= FEATURES.keys() | organisation.FEATURES.keys()


@pytest.mark.parametrize("occurrence", OCCURRENCES)
def test_no_kind_of_eviction_is_idle(occurrence):
    """It looks on past the seeds of CI, since a change to the planner may shift a rare kind."""
    seeds = (s for s in range(2000) if OCCURRENCES[occurrence] <= Generator(s).features)
    assert any(outcome_of(seed).counts[occurrence] for seed in seeds)
