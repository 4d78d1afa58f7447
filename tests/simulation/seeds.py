"""The seeds that pytest plays. They are in two files, since xdist gives each file one worker."""

import os
from functools import cache

from tests.simulation.run import explained, play_seed

SEEDS = range(int(os.environ.get("BERTH_SIMULATION_SEEDS", "200")))

outcome_of = cache(play_seed)


def check(seeds):
    """Only the first failure is shrunk, since that takes a hundred runs."""
    failures = {seed: kind for seed in seeds if (kind := outcome_of(seed).kind)}
    assert not failures, f"{failures}\n{explained(min(failures))}"
