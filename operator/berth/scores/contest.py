"""What a score is given, and what it returns."""

from typing import NamedTuple

import numpy as np

from berth.cluster.indexes.rows import Indices, Vector
from berth.cluster.state import Cluster
from berth.model.pod import Pod
from berth.model.policy import Scoring

MAX_SCORE = 100.0

# Whole numbers from 0 to MAX_SCORE: one for each feasible node, or one for all alike.
Points = Vector | float


class Contest(NamedTuple):
    """The pod to place, the nodes to score for it, and the scoring of its policy."""

    pod: Pod
    cluster: Cluster
    rows: Indices
    """The feasible nodes, which passed every filter. Scores are normalised over these alone."""
    scoring: Scoring


def relative_to_highest(values: Vector) -> Points:
    """Scales the values so that the highest gets MAX_SCORE."""
    highest = values.max()
    if not highest:
        return 0.0
    scores: Vector = np.floor(MAX_SCORE * values / highest)
    return scores
