"""How many nodes are left after each filter."""

from typing import NamedTuple

import numpy as np

from berth.cluster.state import Cluster
from berth.filters import FILTERS
from berth.filters.rejection import Rejection
from berth.model.pod import Pod


class Stage(NamedTuple):
    reasons: dict[str, int]
    """With the number of nodes that each turns away. A node can have several."""
    remaining: int


def funnel(pod: Pod, cluster: Cluster, outside: Rejection | None = None) -> list[Stage]:
    """Leaves out the filters that turn no node away."""
    remaining, stages = cluster.nodes.present, []
    for rejections in [
        [outside] if outside else [],
        *(list(rule(pod, cluster)) for rule in FILTERS),
    ]:
        reasons = {}
        for reason in dict.fromkeys(each.reason for each in rejections):
            nodes = np.any([each.nodes for each in rejections if each.reason == reason], axis=0)
            if count := int(np.count_nonzero(nodes & remaining)):
                reasons[reason] = count
        if reasons:
            remaining = remaining & ~np.any([each.nodes for each in rejections], axis=0)
            stages.append(Stage(reasons, int(np.count_nonzero(remaining))))
    return stages
