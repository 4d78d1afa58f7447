"""Searches for a layout of a gang: tries sets of nodes and orders of members, each in a trial."""

from collections.abc import Iterator, Sequence
from functools import partial
from random import Random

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
from berth.planner.gangs.layout import Gained, Layout, Pick, RoomMaker
from berth.planner.gangs.promises import binding_promises, room_short
from berth.planner.gangs.topology.domains import TopologyDomains
from berth.planner.gangs.topology.partition import Bounds, Partition
from berth.planner.gangs.topology.ranks import in_rank_order
from berth.planner.gangs.topology.search import SubGroupSearch, outside_of
from berth.planner.pod_set import bulk
from berth.planner.scoring import tightest
from berth.planner.unit import SchedulingUnit

# The bounds of the search, in runs of the filters.
_RANDOM_WORK_PER_NODE_SET = 700
_WORK = 1500
_WORK_PER_MEMBER = 3
# How far a member may stray from its place by size, in lengths of the gang.
_BLURS = (0.3, 1, 5)
# Up to this many shapes, the anti-affinity between members is checked pair by pair.
_MAX_SHAPES_PAIRED = 16
# A search that makes room reports no reasons, which take longer to work out than the rest.
_NO_ROOM_MADE = stated(Reason.UNSCHEDULABLE, "no room could be made")


class GangPlacer:
    """Puts one unit's members on nodes in a trial, and counts the work that this takes."""

    def __init__(self, cluster: Cluster, unit: SchedulingUnit) -> None:
        self.cluster = cluster
        self.unit = unit
        self.topology = TopologyDomains.of_unit(cluster, unit)
        self.partition = Partition(cluster, unit)
        self.shapes = shapes_of(unit, cluster)
        bulks = {
            shape[0].uid: bulk(shape[0], cluster) for shape in cluster.pacer.paced(self.shapes)
        }
        self.shapes.sort(key=lambda shape: -bulks[shape[0].uid])
        self.shape_of = {pod.uid: at for at, shape in enumerate(self.shapes) for pod in shape}
        self._bulks = [bulks[shape[0].uid] for shape in self.shapes]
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
        members = [pod for shape in ordered for pod in shape]
        if self.partition:
            members = self._by_sub_group(members, reverse=reverse)
        if need.quorum is None:
            return members
        need, needed, others = need._replace(members=0), list[Pod](), list[Pod]()
        for pod in self.cluster.pacer.paced(members):
            if need.wants(pod):
                need = need.given([pod])
                needed.append(pod)
            else:
                others.append(pod)
        return needed + others

    def domains(self, gained: Gained) -> list[Mask]:
        """Returns the domains that might do with so much more room, those with most free first."""
        cluster = self.cluster
        capacity = Capacity(cluster, self.shapes, gained)
        domains = list(self.worth_trying(self.topology.sufficing_domains(capacity), capacity))
        if len(domains) > 1:
            room = Capacity(cluster, self.shapes).room
            domains.sort(key=lambda node_set: -room.sum(where=node_set))
        return domains

    def could_fit(self, gained: Gained) -> bool:
        capacity = Capacity(self.cluster, self.shapes, gained)
        domains = self.worth_trying(self.topology.sufficing_domains(capacity), capacity)
        return next(domains, None) is not None

    def worth_trying(self, node_sets: Iterator[Mask], capacity: Capacity) -> Iterator[Mask]:
        """Leaves out the sets of nodes whose room is in pieces too small for the sub-groups."""
        if not self.partition:
            yield from node_sets
            return
        spares = len(self.unit.members) - self.unit.need.members
        bounds = Bounds(self.cluster, self.partition, self.shapes, capacity, spares)
        for node_set in node_sets:
            self.count_work(len(bounds) // 8)
            if bounds.allow(node_set):
                yield node_set

    def outside_for(self, pod: Pod) -> Rejection | None:
        """Returns the nodes that the required topologies keep one more member from, if any."""
        required = [each for each in self.partition.cell_of(pod) if each.rule.required]
        allowed = self.topology.allowed()
        for each in required:
            allowed = allowed & self.partition.domains(each).allowed()
        if required:
            return Rejection(~allowed, outside_of(required[-1]))
        return self.outside(allowed) if self.topology.required else None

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
        maker: RoomMaker | None = None,
        *,
        avoids_gaps: bool = False,
    ) -> Layout:
        """Places members in this order until the need is met or no more fit.

        A gang with sub-groups gets a complete layout or an empty one.
        """
        place = partial(self._place, trial, pick, maker)
        if self.partition:
            layout = SubGroupSearch(
                self, trial, order, node_set, place, maker, avoids_gaps=avoids_gaps
            ).complete_layout()
        else:
            layout = place(order, self.unit.need, self.outside(node_set))
        return self._with_room_short(layout, node_set)

    def as_many_as_fit(self, order: Sequence[Pod], node_set: Mask) -> Layout:
        """Like `fill`, but a gang with sub-groups may be placed in part too."""
        with self.cluster.trial() as trial:
            if not self.partition:
                return self.fill(trial, order, node_set, self.tightest)
            place = partial(self._place, trial, self.tightest, None)
            search = SubGroupSearch(self, trial, order, node_set, place)
            return self._with_room_short(search.nearest_layout(), node_set)

    def in_rank_order(self, placed: list[Pod]) -> list[Pod]:
        return in_rank_order(placed, self.cluster, self.unit, self.partition, self.shape_of)

    def _place(
        self,
        trial: Trial,
        pick: Pick,
        maker: RoomMaker | None,
        order: Sequence[Pod],
        need: Need,
        outside: Rejection,
    ) -> Layout:
        """A member that does not fit is tried again after the others, as it may need them near."""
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
                    node = self._node_for(pod, outside, pick, maker)
                    if isinstance(node, Diagnosis):
                        blocked[shape] = node
                    else:
                        placed.append(trial.place(pod, node))
                        need = need.given([pod])
                if shape in blocked:
                    left_out.append((pod, blocked[shape]))
            if need.is_met or len(placed) == placed_before:
                return Layout(placed, need, left_out, outside)
            order = [pod for pod, _ in left_out]

    def confirmed(self, placed: Sequence[Pod]) -> list[Pod] | None:
        """Returns the members in an order in which each may take its node.

        Returns None if there is no such order, or if they do not meet the unit's need.
        """
        cluster = self.cluster
        if not all(pod.node_name in cluster.nodes.by_name for pod in placed):
            return None
        left = self.unit.need.given(placed)
        if not (left.is_met and left.admits(placed) and self.partition.are_together(placed)):
            return None
        node_set = self.topology.domain_of(placed[0].node_name)
        outside, order = self.outside(node_set), list[Pod]()
        nodes_of: dict[int, list[str]] = {}
        for pod in placed:
            nodes_of.setdefault(self.shape_of[pod.uid], []).append(pod.node_name)
        if self._are_independent() and self._keep_apart(nodes_of):
            return list(placed) if self._fit_in_bulk(nodes_of, outside) else None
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
            return None if self._room_short(order, node_set) else order

    def tightest(self, pod: Pod, feasible: Mask) -> str:
        return tightest(pod, feasible, self.cluster)

    def _by_sub_group(self, members: list[Pod], *, reverse: bool) -> list[Pod]:
        """Puts the sub-groups that have a domain first, then those that need one, by size."""
        partition, sign, weights = self.partition, 1 if reverse else -1, {}
        for each, pods in self.cluster.pacer.paced(partition.members.items()):
            size = sum(self._bulks[self.shape_of[pod.uid]] for pod in pods)
            weights[each] = not partition.settled(each), not each.rule.required, sign * size

        def turn(pod: Pod) -> tuple[bool, int, list[tuple[bool, bool, float]]]:
            sizes = [weights[each] for each in partition.cell_of(pod)] or [(True, True, 0.0)]
            return not self.unit.need.lacks_role_of(pod), -pod.priority, sizes

        turns = {pod.uid: turn(pod) for pod in self.cluster.pacer.paced(members)}
        return sorted(members, key=lambda pod: turns[pod.uid])

    def _are_independent(self) -> bool:
        """Whether members bear on each other's fit only by their requests and anti-affinity."""
        cluster, unit = self.cluster, self.unit
        if unit.ceiling or unit.pods.min_resources or binding_promises(unit, cluster):
            return False
        for pod, *_ in self.shapes:
            policy = cluster.policies.effective(pod.identity)
            rules = pod.neighbour_rules
            has_rules = rules.affinity or rules.hard_spread or pod.is_never_reclaimed
            has_rules = has_rules or cluster.quotas.is_protected(pod)
            if has_rules or pod.claims or pod.demand.ports or policy.filters:
                return False
            if policy.max_link_utilization is not None:
                return False
        return True

    def _keep_apart(self, nodes_of: dict[int, list[str]]) -> bool:
        """Whether it is sure that no member is in a domain with another that it must avoid."""
        cluster, nodes = self.cluster, self.cluster.nodes
        terms = [
            (at, t) for at in nodes_of for t in self.shapes[at][0].neighbour_rules.anti_affinity
        ]
        if terms and len(nodes_of) > _MAX_SHAPES_PAIRED:
            return False
        for shape, term in cluster.pacer.paced(terms):
            domains = nodes.label(term.topology_key)
            avoided = [at for at in nodes_of if cluster.matcher(term.query)(self.shapes[at][0])]
            rows = nodes.rows_of([name for at in avoided for name in nodes_of[at]])
            nearby = domains.in_own_domain(
                np.bincount(rows, minlength=len(domains.ids)).astype(float)
            )
            if (nearby[nodes.rows_of(nodes_of[shape])] > (shape in avoided)).any():
                return False
        return True

    def _fit_in_bulk(self, nodes_of: dict[int, list[str]], outside: Rejection) -> bool:
        """Runs the filters once for each shape, and adds the requests up."""
        cluster, quotas, first = self.cluster, self.cluster.quotas, self.unit.members[0]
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
        queue = quotas.of(first.namespace)
        for key, most in quotas.limits(queue) if queue else ():
            if queue and key[1] in asked:
                more = asked[key[1]].sum(where=quotas.sets.layout.nodes_in(key[0]))
                if more and quotas.against_limit(queue.name, key, first.group) + more > most:
                    return False
        return True

    def _node_for(
        self, pod: Pod, outside: Rejection, pick: Pick, maker: RoomMaker | None
    ) -> str | Diagnosis:
        if maker and passing_nodes(pod, self.cluster, outside) is None:
            return maker.make_room(pod, outside) or _NO_ROOM_MADE
        feasible = feasible_nodes(pod, self.cluster, outside)
        return feasible if isinstance(feasible, Diagnosis) else pick(pod, feasible)

    def _with_room_short(self, layout: Layout, node_set: Mask) -> Layout:
        short = self._room_short(layout.placed, node_set) if layout.need.is_met else ()
        return layout._replace(room_short=short)

    def _room_short(self, placed: Sequence[Pod], node_set: Mask) -> Amounts:
        return room_short(self.unit, placed, node_set, self.cluster)


def needs_gang_placer(unit: SchedulingUnit, cluster: Cluster) -> bool:
    """Whether the filters alone cannot say where the unit fits."""
    if unit.gang is None:
        return False
    is_confined = (
        unit.pods.required or unit.pods.preferred or unit.gang.sub_groups.of(unit.members[0])
    )
    return bool(unit.is_minimum or is_confined or binding_promises(unit, cluster))


def work_limit(placer: GangPlacer) -> int:
    """Returns the value of `placer.work` at which a search that starts now must stop."""
    return placer.work + _WORK + _WORK_PER_MEMBER * placer.unit.need.size


def find_layout(placer: GangPlacer, by_score: Pick) -> Layout:
    """Returns a complete layout, or else the one that came nearest."""
    capacity = Capacity(placer.cluster, placer.shapes)
    limit, tried = work_limit(placer), []
    for node_set in placer.worth_trying(placer.topology.candidates(capacity), capacity):
        is_last = placer.work > limit
        if is_last:
            node_set = placer.topology.roomiest(capacity)
        tried.append(layout_in(placer, node_set, by_score))
        if tried[-1].is_complete or is_last:
            break
    if not any(layout.placed or layout.left_out for layout in tried):
        order = placer.largest_first(reverse=not placer.partition)
        tried = [placer.as_many_as_fit(order, placer.topology.roomiest(capacity))]
    best = min(tried, key=_distance)
    return best._replace(placed=placer.in_rank_order(best.placed)) if best.is_complete else best


def layout_in(placer: GangPlacer, node_set: Mask, first: Pick) -> Layout:
    """Returns the best layout found in one set of nodes. `first` picks nodes on the first pass."""
    tried = list[Layout]()
    for order, pick in _strategies(placer, first):
        # The first pass packs as tightly as it can. The second may leave better room for the rest.
        avoids_gaps = len(tried) == 1 and placer.partition.is_uniform
        with placer.cluster.trial() as trial:
            tried.append(placer.fill(trial, order, node_set, pick, avoids_gaps=avoids_gaps))
        if tried[-1].need.is_met:
            break
    return min(tried, key=_distance)


def _strategies(placer: GangPlacer, first: Pick) -> Iterator[tuple[Sequence[Pod], Pick]]:
    yield placer.largest_first(), first
    are_alike = len(placer.shapes) == 1 and placer.partition.is_uniform
    if are_alike and not placer.shapes[0][0].neighbour_rules.hard_queries:
        if len(set(map(len, placer.partition.members.values()))) > 1:
            yield placer.largest_first(), first
        return  # as many fit in one order as in any other
    yield placer.largest_first(), placer.tightest
    if not are_alike:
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


def _distance(layout: Layout) -> tuple[bool, int]:
    return not layout.is_complete, layout.need.size
