"""Finds the room that a gang holds while its pool grows, before all of it fits.

An autoscaler adds just enough nodes, and they arrive one by one. Each that other pods take in the
meantime has to be bought again.
"""

import math
from collections.abc import Callable, Collection
from functools import partial

import numpy as np

from berth.cluster.gangs import Gang
from berth.cluster.indexes.rows import Mask, Vector
from berth.cluster.node_matching import named
from berth.model.gangs.membership import GroupRef
from berth.model.pod import Pod
from berth.planner.diagnosis.diagnosis import Diagnosis
from berth.planner.feasibility import feasible_nodes
from berth.planner.gangs.capacity import Capacity
from berth.planner.gangs.stand_ins import with_stand_ins
from berth.planner.gangs.status import Progress
from berth.planner.holds import Backfill, Holds
from berth.planner.pod_set import bulk
from berth.planner.reserving.room import ConfinedPlacer, Room
from berth.planner.unit import SchedulingUnit, as_placed

NEW_SECONDS = 900
"""How long a node counts as new, which is how long cluster-autoscaler waits for one to come.

It counts from the node's creation, so no succession of gangs and no restart extends it.
"""


class NewNodes:
    """Knows which nodes have come since each gang began to wait."""

    def __init__(self, holds: Holds, wake: Callable[[GroupRef], None]) -> None:
        self._cluster = holds.cluster
        self._holds = holds
        self._wake = wake
        self._earlier: dict[GroupRef, tuple[float, list[str]]] = {}
        """The second in which each gang began to wait, and the nodes made before it in that one."""

    def forget(self, gang: GroupRef) -> None:
        self._earlier.pop(gang, None)
        self._cluster.timers.cancel(("new nodes", gang))

    def arrived_for(self, gang: Gang, progress: Progress, now: float) -> Mask:
        """Returns the new nodes that have come during the gang's wait, and times their end."""
        nodes, since = self._cluster.nodes, progress.waiting_since or 0.0
        created = nodes.remembered("created", self._creation_times)
        if self._earlier.get(gang.ref, (None,))[0] != since:
            # A reservation that the last leader recorded shows that the gang was there first.
            is_first = not since or progress.history.last_gain is not None
            rows = [] if is_first else np.flatnonzero(created == since).tolist()
            self._earlier[gang.ref] = since, [self._cluster.rows.names[row] for row in rows]
        arrived: Mask = (created >= since) & (abs(now - created) < NEW_SECONDS)
        arrived &= ~named(nodes, self._earlier[gang.ref][1])
        due = created.min(where=arrived, initial=math.inf) + NEW_SECONDS
        self._cluster.timers.set(("new nodes", gang.ref), due, partial(self._wake, gang.ref))
        return arrived

    def room_for(
        self,
        gang: Gang,
        unit: SchedulingUnit,
        nodes: Mask,
        passed: Backfill,
        closed: Collection[str],
    ) -> Room | None:
        """Returns the members that fit in the free room of these nodes, within one domain."""
        cluster, unit = self._cluster, with_stand_ins(gang, unit)._replace(ceiling=None)
        with self._holds.seen_by(unit.requester(may_backfill=passed)):
            placer = ConfinedPlacer(cluster, unit, closed)
            node_set = self._best_domain(placer, nodes & placer.open_nodes)
            if not node_set.any():
                return None
            layout = placer.as_many_as_fit(placer.largest_first(), node_set)
            if not layout.placed or not self._lacks_only_nodes(placer, layout.placed):
                return None
        placed = {pod.uid for pod in layout.placed}
        missing = [pod for pod in unit.members if pod.uid not in placed][: layout.need.size]
        # The part must not claim a guarantee that the whole gang would pass.
        is_guaranteed = unit.entitlement.is_guaranteed and (
            as_placed(unit, layout.placed, (), self._holds).entitlement.is_guaranteed
        )
        return Room(
            layout.placed,
            (unit if is_guaranteed else unit.as_borrower()).entitlement,
            in_the_way=sum(bulk(pod, cluster) for pod in cluster.pacer.paced(missing)),
            is_partial=True,
        )

    def _creation_times(self) -> Vector:
        nodes = map(self._cluster.nodes.by_name.get, self._cluster.rows.names)
        return np.fromiter(((each and each.created) or -math.inf for each in nodes), np.float64)

    def _best_domain(self, placer: ConfinedPlacer, nodes: Mask) -> Mask:
        """Returns those of the nodes that are in the domain with the most room for the gang."""
        capacity = Capacity(self._cluster, placer.shapes)
        domains = self._cluster.nodes.domains(placer.topology.required)
        nodes = nodes & capacity.usable
        room = domains.totals((capacity.room + capacity.usable) * placer.open_nodes)
        candidates = np.flatnonzero(domains.totals(nodes))
        for each in self._cluster.pacer.paced(sorted(candidates, key=lambda at: -room[at])):
            name = self._cluster.rows.names[int((domains.ids == each).argmax())]
            if (within := nodes & placer.topology.domain_of(name)).any():
                return within
        return np.zeros_like(nodes)

    def _lacks_only_nodes(self, placer: ConfinedPlacer, placed: list[Pod]) -> bool:
        """Whether more nodes like the present ones would let the gang start."""
        begun = {placer.shape_of[pod.uid] for pod in placed}
        shapes = self._cluster.pacer.paced(enumerate(placer.shapes))
        able = (shape for at, shape in shapes if at in begun or self._has_a_node(shape[0]))
        return placer.unit.need.given(pod for shape in able for pod in shape).is_met

    def _has_a_node(self, pod: Pod) -> bool:
        feasible, sizes = feasible_nodes(pod, self._cluster), self._cluster.nodes.allocatable
        return not isinstance(feasible, Diagnosis) or (
            feasible.lacks_only_room
            and all(sizes[k].max(initial=0) >= float(asked) for k, asked in pod.demand.requests)
        )
