"""What the searches for a reservation share."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from berth.cluster.indexes.rows import Mask, Vector
from berth.cluster.node_matching import named
from berth.cluster.state import Cluster
from berth.model.pod import Pod
from berth.planner.arbiter.entitlement import Entitlement
from berth.planner.gangs.placement import GangPlacer
from berth.planner.unit import SchedulingUnit


class Room(NamedTuple):
    """Room that a gang could reserve. `Reservation` describes the fields."""

    members: list[Pod]
    entitlement: Entitlement
    in_the_way: float
    lent_until: float = 0.0
    holds_guarantee: bool = False
    is_partial: bool = False


class ConfinedPlacer(GangPlacer):
    """Keeps a search off the nodes that other gangs have reserved."""

    def __init__(self, cluster: Cluster, unit: SchedulingUnit, closed: Collection[str]) -> None:
        super().__init__(cluster, unit)
        self.open_nodes: Mask = ~named(cluster.nodes, closed)

    def domains(self, gained: Callable[[str], Vector]) -> list[Mask]:
        domains = super().domains(lambda resource: gained(resource) * self.open_nodes)
        return [each & self.open_nodes for each in domains]
