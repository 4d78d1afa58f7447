"""What a score is given, and what it answers."""

from typing import NamedTuple

import numpy as np

from berth.cluster.arrays import Indices, Vector
from berth.cluster.state import Cluster
from berth.model.pod import Pod
from berth.model.policy import Scoring

MAX_POINTS = 100.0

# Whole numbers from 0 to MAX_POINTS: one for each contender, or one for all alike.
Points = Vector | float


class Contest(NamedTuple):
    pod: Pod
    cluster: Cluster
    rows: Indices
    """The contenders: nodes that passed every filter. Scores are normalised over these alone."""
    scoring: Scoring


def relative_to_highest(values: Vector) -> Points:
    highest = values.max()
    if not highest:
        return 0.0
    points: Vector = np.floor(MAX_POINTS * values / highest)
    return points
