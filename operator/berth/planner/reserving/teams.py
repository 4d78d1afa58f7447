"""How much one team may reserve. A team is a Queue, or a namespace that has none."""

import math
from collections.abc import Collection

import numpy as np

from berth.cluster.state import Cluster
from berth.model.gangs.membership import GroupRef
from berth.planner.feasibility import eligible_nodes
from berth.planner.gangs.status import Reservation
from berth.planner.unit import SchedulingUnit

MAX_RESERVATIONS_OF_A_TEAM = 8


def are_of_one_team(one: GroupRef, other: GroupRef, cluster: Cluster) -> bool:
    name_of = cluster.quotas.name_of
    return one.namespace == other.namespace or "" != name_of(one.namespace) == name_of(
        other.namespace
    )


def nodes_allowed(unit: SchedulingUnit, ahead: Collection[Reservation], cluster: Cluster) -> float:
    """Returns how many nodes a gang may reserve behind these reservations of its own team.

    A team's later gangs together get half of the nodes that they compete for.
    """
    if len(ahead) >= MAX_RESERVATIONS_OF_A_TEAM:
        return 0
    if not ahead:
        return math.inf
    usable = np.zeros(len(cluster.rows), np.bool_)
    for pod in cluster.pacer.paced({pod.node_rules: pod for pod in unit.members}.values()):
        usable = usable | eligible_nodes(pod, cluster)
    in_order = sorted(ahead, key=lambda each: each.rank)
    counts = [n for each in in_order if (n := usable[cluster.nodes.rows_of(each.nodes)].sum())]
    return int(usable.sum() // 2 - sum(counts[1:])) if counts else math.inf
