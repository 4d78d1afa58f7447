from collections import Counter

from tests.simulation.generator import FEATURES
from tests.simulation.seeds import SEEDS, check, outcome_of

EVICTIONS = "priority", "reclaim", "fair share", "cut grace", "suspension", "stranded", "release"
MOVES = "Overloaded", "Defragment", "Taints", "Duplicates", "Consolidate"
RARE_EVENTS = "fresh start", "audit", "event in a long plan"


def test_no_even_seed_breaks_a_promise():
    check(SEEDS[::2])


def test_no_feature_and_no_kind_of_eviction_is_idle():
    """It plays on from the seeds above only until it has seen them all."""
    wanted = {*FEATURES, *EVICTIONS, *(f"move: {each}" for each in MOVES), *RARE_EVENTS}
    counts = Counter()
    for seed in range(0, 1000, 2):
        counts += outcome_of(seed).counts
        if wanted <= counts.keys():
            break
    assert wanted - counts.keys() == set()
