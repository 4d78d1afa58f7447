"""Berth's public Python names: what a filter or a score of one's own is written against.

docs/extending.md lists the attributes that stay the same from release to release.
"""

from berth.cluster.state import Cluster
from berth.filters.rejection import Rejection
from berth.model.pod import Pod
from berth.scores.contest import Contest, Points

__all__ = ["Cluster", "Contest", "Pod", "Points", "Rejection"]
