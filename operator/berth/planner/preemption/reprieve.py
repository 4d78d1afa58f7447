"""Gives back the victims that a gang's preemption can do without."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from berth.allocators.devices.allocator import devices_of
from berth.cluster.indexes.rows import Indices, Mask
from berth.model.pod import Pod
from berth.planner.feasibility import nodes_with_room
from berth.planner.gangs.capacity import Capacity
from berth.planner.gangs.placement import GangPlacer, work_limit
from berth.planner.plan import Plan
from berth.planner.preemption.victim_policy import VictimPolicy

# In a plan with at most this many pairs of a member and a victim, members move to spare victims.
_MAX_PAIRS_TO_REARRANGE = 200
# Up to this many shapes, each is checked on all its nodes for a victim that anti-affinity is about.
_MAX_SHAPES_CHECKED = 16
# In runs of the filters, beyond what a search for the gang may take.
_MAX_WORK = 10_000


def spare(placer: GangPlacer, policy: VictimPolicy, node_set: Mask, plan: Plan) -> Plan:
    """Gives back the victims that the plan can do without: whole gangs first, then pod by pod.

    A gang that still goes whole may then free enough to spare others.
    """

    def by_harm(victim_sets: Iterable[list[Pod]]) -> list[list[Pod]]:
        def harm(victim_set: list[Pod]) -> tuple[bool, tuple[float, ...]]:
            placer.cluster.pacer.give_way()
            weighed = policy.weigh(victim_set)
            return (True, ()) if weighed is None else (False, weighed.cost)

        return sorted(victim_sets, key=harm, reverse=True)

    grouped = policy.weigh(plan.victims)
    if grouped and len(grouped.victim_sets) < len(grouped.pods):
        plan = _Sparing(placer, node_set, plan).give_back(by_harm(grouped.victim_sets))
    plan = _Sparing(placer, node_set, plan).give_back(by_harm([pod] for pod in plan.victims))
    whole = policy.weigh(plan.victims)
    if whole is None or len(whole.pods) == len(plan.victims):
        return plan
    return _Sparing(placer, node_set, plan).give_back(by_harm(whole.victim_sets))


class _Sparing:
    """One pass that puts victims back for as long as the members still fit."""

    def __init__(self, placer: GangPlacer, node_set: Mask, plan: Plan) -> None:
        self._placer = placer
        self._cluster = placer.cluster
        self._node_set = node_set
        self._awaited = plan.awaited
        self._may_rearrange = len(plan.placed) * len(plan.victims) <= _MAX_PAIRS_TO_REARRANGE
        self._adopt(plan.placed)

    def give_back(self, victim_sets: list[list[Pod]]) -> Plan:
        """Checking the whole gang for each victim is quadratic, so a large plan is checked once.

        Only if that fails are victims checked in turn. Those left at the work limit all go.
        """
        victims = None
        if not self._may_rearrange:
            victims = self._needed_by_their_nodes(victim_sets)
        if victims is None:
            victims = self._needed_by_the_gang(victim_sets)
        return Plan(self._placed, victims, self._awaited)

    def _needed_by_their_nodes(self, victim_sets: list[list[Pod]]) -> list[Pod] | None:
        """Returns the victims that quick checks find needed, or None if those are not enough."""
        victims: list[Pod] = []
        with self._cluster.trial() as trial:
            trial.remove([*self._awaited, *(pod for each in victim_sets for pod in each)])
            has_spared = False
            for victim_set in victim_sets:
                self._cluster.pacer.give_way()
                trial.restore(victim_set)
                if self._might_still_fit(victim_set):
                    has_spared = True
                else:
                    trial.remove(victim_set)
                    victims += victim_set
            return victims if not has_spared or self._placer.confirmed(self._placed) else None

    def _needed_by_the_gang(self, victim_sets: list[list[Pod]]) -> list[Pod]:
        placer, victims = self._placer, list[Pod]()
        limit = work_limit(placer) + _MAX_WORK
        with self._cluster.trial() as trial:
            trial.remove([*self._awaited, *(pod for each in victim_sets for pod in each)])
            for victim_set in victim_sets:
                if placer.work <= limit and self._can_do_without(victim_set):
                    trial.restore(victim_set)
                else:
                    victims += victim_set
        return victims

    def _adopt(self, placed: list[Pod]) -> None:
        self._placed = placed
        self._asked: dict[str, Counter[str]] = {}
        self._shapes_on: dict[str, set[int]] = {}
        nodes_of: dict[int, list[str]] = {}
        for pod in self._cluster.pacer.paced(placed):
            shape = self._placer.shape_of[pod.uid]
            self._asked.setdefault(pod.node_name, Counter()).update(dict(pod.demand.requests))
            self._shapes_on.setdefault(pod.node_name, set()).add(shape)
            nodes_of.setdefault(shape, []).append(pod.node_name)
        rows_of = self._cluster.nodes.rows_of
        self._rows_of: dict[int, Indices] = {k: rows_of(names) for k, names in nodes_of.items()}

    def _can_do_without(self, victim_set: list[Pod]) -> bool:
        with self._cluster.trial() as trial:
            trial.restore(victim_set)
            if self._might_still_fit(victim_set) and self._placer.confirmed(self._placed):
                return True
            return self._may_rearrange and self._rearrange()

    def _might_still_fit(self, restored: list[Pod]) -> bool:
        """Whether the members have room beside these pods, and no anti-affinity rules them out."""
        cluster, examples = self._cluster, self._placer.shapes
        nodes = {pod.node_name for pod in restored} & self._asked.keys()
        for name in cluster.pacer.paced(nodes):
            row = cluster.rows.by_name[name]
            if any(cluster.free(k)[row] < float(amount) for k, amount in self._asked[name].items()):
                return False
        shapes = {shape for name in nodes for shape in self._shapes_on[name]}
        if len(self._rows_of) <= _MAX_SHAPES_CHECKED:
            pods = [*restored, *(examples[shape][0] for shape in self._rows_of)]
            if any(pod.neighbour_rules.anti_affinity for pod in pods):
                shapes = set(self._rows_of)
        return all(
            self._has_devices(shape)
            and nodes_with_room(examples[shape][0], cluster)[self._rows_of[shape]].all()
            for shape in cluster.pacer.paced(shapes)
        )

    def _has_devices(self, shape: int) -> bool:
        example = self._placer.shapes[shape][0]
        if not example.has_device_claims:
            return True
        copies = devices_of(self._cluster).copies(example, if_all_were_free=False)
        return bool((np.bincount(self._rows_of[shape], minlength=len(copies)) <= copies).all())

    def _rearrange(self) -> bool:
        placer = self._placer
        if not Capacity(self._cluster, placer.shapes).suffices(placer.unit.need, self._node_set):
            return False
        for reverse in (False, True):
            with self._cluster.trial() as trial:
                order = placer.largest_first(reverse=reverse)
                layout = placer.fill(trial, order, self._node_set, placer.tightest)
            if layout.is_complete:
                self._adopt(layout.placed)
                return True
        return False
