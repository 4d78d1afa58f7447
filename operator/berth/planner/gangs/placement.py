"""Searches for a layout of a gang: tries sets of nodes and orders of members, each in a trial."""

from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import NamedTuple

import numpy as np

from berth.cluster.gangs import Need
from berth.cluster.indexes.rows import Mask, Vector
from berth.cluster.state import Cluster, Trial
from berth.filters.rejection import Rejection
from berth.model.pod import Pod
from berth.model.reasons import Reason
from berth.model.requests import Amounts
from berth.planner.diagnosis.diagnosis import Diagnosis, stated
from berth.planner.feasibility import feasible_nodes, fits_on, nodes_with_room, passing_nodes
from berth.planner.gangs.capacity import Capacity, shapes_of
from berth.planner.gangs.domains import TopologyDomains
from berth.planner.gangs.promises import binding_promises, room_short
from berth.planner.pod_set import bulk
from berth.planner.scoring import tightest
from berth.planner.unit import SchedulingUnit

Pick = Callable[[Pod, Mask], str]
MakeRoom = Callable[[Pod], str | None]

# The bounds of the search, in runs of the filters.
_RANDOM_WORK_PER_NODE_SET = 700
_WORK = 1500
_WORK_PER_MEMBER = 3
# How far a member may stray from its place by size, in lengths of the gang.
_BLURS = (0.3, 1, 5)
# A search that makes room reports no reasons, which take longer to work out than the rest.
_NO_ROOM_MADE = stated(Reason.UNSCHEDULABLE, "no room could be made")


class Layout(NamedTuple):
    """Where one pass put a unit's members, and what it left out."""

    placed: list[Pod]
    """The members on their nodes, in an order in which each passes the filters."""
    need: Need
    """What is still missing."""
    left_out: list[tuple[Pod, Diagnosis]]
    room_short: Amounts
    """What is missing of minResources, its own or that of other gangs."""
    node_set: Mask

    @property
    def is_complete(self) -> bool:
        return self.need.is_met and not self.room_short

    @property
    def lacks_room(self) -> bool:
        """Whether more free room alone would let one more member in."""
        return any(why.lacks_only_room for _, why in self.left_out)


class GangPlacer:
    """Puts one unit's members on nodes in a trial, and counts the work that this takes."""

    def __init__(self, cluster: Cluster, unit: SchedulingUnit) -> None:
        self.cluster = cluster
        self.unit = unit
        self.topology = TopologyDomains(cluster, unit)
        self.shapes = shapes_of(unit, cluster)
        bulks = {
            shape[0].uid: bulk(shape[0], cluster) for shape in cluster.pacer.paced(self.shapes)
        }
        self.shapes.sort(key=lambda shape: -bulks[shape[0].uid])
        self.shape_of = {pod.uid: at for at, shape in enumerate(self.shapes) for pod in shape}
        self.work = 0
        """Runs of the filters so far. Every search is bounded in these."""

    def count_work(self, runs: int = 1) -> None:
        """Counts runs of the filters. Other pods may be placed before this returns."""
        self.work += runs
        self.cluster.pacer.give_way()

    def largest_first(self, *, reverse: bool = False) -> list[Pod]:
        """Orders the members by priority, then size. Those of a role that is short come first.

        No other member can stand in for those.
        """
        need = self.unit.need
        shapes = self.shapes[::-1] if reverse else self.shapes
        ordered = sorted(shapes, key=lambda s: (not need.lacks_role_of(s[0]), -s[0].priority))
        return [pod for shape in ordered for pod in shape]

    def domains(self, gained: Callable[[str], Vector]) -> list[Mask]:
        """Returns the domains that might do with so much more room, those with most free first."""
        cluster = self.cluster
        domains = list(self.topology.sufficing_domains(Capacity(cluster, self.shapes, gained)))
        if len(domains) > 1:
            room = Capacity(cluster, self.shapes).room
            domains.sort(key=lambda node_set: -room.sum(where=node_set))
        return domains

    def could_fit(self, gained: Callable[[str], Vector]) -> bool:
        capacity = Capacity(self.cluster, self.shapes, gained)
        return next(self.topology.sufficing_domains(capacity), None) is not None

    def outside(self, node_set: Mask) -> Rejection:
        """Returns a rejection of all nodes that are not in the set."""
        keys = ", ".join(self.topology.required)
        return Rejection(~node_set, f"node(s) were outside the gang's domain of {keys}")

    def fill(
        self,
        trial: Trial,
        order: Sequence[Pod],
        node_set: Mask,
        pick: Pick,
        make_room: MakeRoom | None = None,
    ) -> Layout:
        """Places members in this order until the need is met or no more fit.

        A member that does not fit is tried again after the others, since it may need them near.
        """
        need, outside = self.unit.need, self.outside(node_set)
        placed: list[Pod] = []
        while True:
            placed_before = len(placed)
            blocked: dict[int, Diagnosis] = {}
            left_out = []
            for pod in self.cluster.pacer.paced(order):
                if not need.wants(pod):
                    continue
                shape = self.shape_of[pod.uid]
                if shape not in blocked:
                    self.count_work()
                    node = self._node_for(pod, outside, pick, make_room)
                    if isinstance(node, Diagnosis):
                        blocked[shape] = node
                    else:
                        placed.append(trial.place(pod, node))
                        need = need.given([pod])
                if shape in blocked:
                    left_out.append((pod, blocked[shape]))
            if need.is_met or len(placed) == placed_before:
                short = self._room_short(placed, node_set) if need.is_met else ()
                return Layout(placed, need, left_out, short, node_set)
            order = [pod for pod, _ in left_out]

    def confirmed(self, placed: Sequence[Pod]) -> list[Pod] | None:
        """Returns the members in an order in which each may take its node.

        Returns None if there is no such order, or if they do not meet the unit's need.
        """
        cluster = self.cluster
        if not all(pod.node_name in cluster.nodes.by_name for pod in placed):
            return None
        node_set = self.topology.domain_of(placed[0].node_name)
        outside, order = self.outside(node_set), list[Pod]()
        if self._are_independent():
            fit = self.unit.need.given(placed).is_met and self._fit_in_bulk(placed, outside)
            return list(placed) if fit else None
        with cluster.trial() as trial:
            while placed:
                refused = []
                for pod in placed:
                    self.count_work()
                    if fits_on(pod, cluster, outside):
                        order.append(trial.place(pod, pod.node_name))
                    elif nodes_with_room(pod, cluster)[cluster.rows.by_name[pod.node_name]]:
                        refused.append(pod)
                    else:
                        return None
                if len(refused) == len(placed):
                    return None
                placed = refused
            is_met = self.unit.need.given(order).is_met and not self._room_short(order, node_set)
        return order if is_met else None

    def tightest(self, pod: Pod, feasible: Mask) -> str:
        return tightest(pod, feasible, self.cluster)

    def _are_independent(self) -> bool:
        """Whether one member bears on another's fit by nothing but the resources that it takes."""
        cluster, unit = self.cluster, self.unit
        if unit.ceiling or unit.pods.min_resources or binding_promises(unit, cluster):
            return False
        for pod, *_ in self.shapes:
            policy = cluster.policies.effective(pod.identity)
            has_rules = pod.neighbour_rules.hard_queries or pod.is_never_reclaimed
            if has_rules or pod.claims or pod.demand.ports or policy.filters:
                return False
            if policy.max_link_utilization is not None:
                return False
        return True

    def _fit_in_bulk(self, placed: Sequence[Pod], outside: Rejection) -> bool:
        """Runs the filters once for each shape, and adds the requests up."""
        cluster, quotas = self.cluster, self.cluster.quotas
        nodes_of: dict[int, list[str]] = {}
        for pod in placed:
            nodes_of.setdefault(self.shape_of[pod.uid], []).append(pod.node_name)
        asked: dict[str, Vector] = {}
        for shape, names in cluster.pacer.paced(nodes_of.items()):
            self.work += 1
            example, rows = self.shapes[shape][0], cluster.nodes.rows_of(names)
            passing = passing_nodes(example, cluster, outside)
            if passing is None or not passing[rows].all():
                return False
            copies = np.bincount(rows, minlength=len(passing))
            for resource, amount in example.demand.requests:
                asked[resource] = asked.get(resource, 0.0) + copies * float(amount)
        if any((amounts > cluster.free(k).clip(0)).any() for k, amounts in asked.items()):
            return False
        queue = quotas.of(placed[0].namespace)
        for key, most in quotas.limits(queue) if queue else ():
            if queue and key[1] in asked:
                more = asked[key[1]].sum(where=quotas.sets.layout.nodes_in(key[0]))
                if more and quotas.against_limit(queue.name, key, placed[0].group) + more > most:
                    return False
        return True

    def _node_for(
        self, pod: Pod, outside: Rejection, pick: Pick, make_room: MakeRoom | None
    ) -> str | Diagnosis:
        if make_room and passing_nodes(pod, self.cluster, outside) is None:
            return make_room(pod) or _NO_ROOM_MADE
        feasible = feasible_nodes(pod, self.cluster, outside)
        return feasible if isinstance(feasible, Diagnosis) else pick(pod, feasible)

    def _room_short(self, placed: Sequence[Pod], node_set: Mask) -> Amounts:
        return room_short(self.unit, placed, node_set, self.cluster)


def needs_gang_placer(unit: SchedulingUnit, cluster: Cluster) -> bool:
    """Whether the filters alone cannot say where the unit fits."""
    if unit.gang is None:
        return False
    is_confined = unit.pods.required or unit.pods.preferred
    return bool(unit.is_minimum or is_confined or binding_promises(unit, cluster))


def work_limit(placer: GangPlacer) -> int:
    """Returns the value of `placer.work` at which a search that starts now must stop."""
    return placer.work + _WORK + _WORK_PER_MEMBER * placer.unit.need.size


def find_layout(placer: GangPlacer, by_score: Pick) -> Layout:
    """Returns a complete layout, or else the one that came nearest."""
    capacity = Capacity(placer.cluster, placer.shapes)
    limit, tried = work_limit(placer), []
    for node_set in placer.topology.candidates(capacity):
        is_last = placer.work > limit
        if is_last:
            node_set = placer.topology.roomiest(capacity)
        tried.append(layout_in(placer, node_set, by_score))
        if tried[-1].is_complete or is_last:
            break
    if not tried:
        order, node_set = placer.largest_first(reverse=True), placer.topology.roomiest(capacity)
        tried.append(_fill(placer, order, node_set, placer.tightest))
    return min(tried, key=_distance)


def layout_in(placer: GangPlacer, node_set: Mask, first: Pick) -> Layout:
    """Returns the best layout found in one set of nodes. `first` picks nodes on the first pass."""
    tried = []
    for order, pick in _strategies(placer, first):
        tried.append(_fill(placer, order, node_set, pick))
        if tried[-1].need.is_met:
            break
    return min(tried, key=_distance)


def _strategies(placer: GangPlacer, first: Pick) -> Iterator[tuple[Sequence[Pod], Pick]]:
    yield placer.largest_first(), first
    if len(placer.shapes) == 1 and not placer.shapes[0][0].neighbour_rules.hard_queries:
        return  # as many fit in one order as in any other
    yield placer.largest_first(), placer.tightest
    if len(placer.shapes) > 1:
        yield placer.largest_first(reverse=True), placer.tightest

    cluster = placer.cluster
    random = Random(0)  # the same each time, so that a waiting gang's message stays the same

    def anywhere(_: Pod, feasible: Mask) -> str:
        rows = cluster.nodes.in_name_order[feasible[cluster.nodes.in_name_order]]
        return cluster.rows.names[int(rows[random.randrange(len(rows))])]

    def either(pod: Pod, feasible: Mask) -> str:
        return random.choice([anywhere, placer.tightest])(pod, feasible)

    def roughly(members: Sequence[Pod], blur: float) -> list[Pod]:
        places = [at + random.uniform(0, blur * len(members)) for at in range(len(members))]
        return [members[at] for at in sorted(range(len(members)), key=places.__getitem__)]

    largest_first, limit = placer.largest_first(), placer.work + _RANDOM_WORK_PER_NODE_SET
    while placer.work + placer.unit.need.size < limit:
        yield roughly(largest_first, random.choice(_BLURS)), either


def _fill(placer: GangPlacer, order: Sequence[Pod], node_set: Mask, pick: Pick) -> Layout:
    with placer.cluster.trial() as trial:
        return placer.fill(trial, order, node_set, pick)


def _distance(layout: Layout) -> tuple[bool, int]:
    return not layout.is_complete, layout.need.size
