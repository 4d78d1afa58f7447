"""Puts a claim's members on nodes in a trial, one after another."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from berth.cluster.arrays import Mask
from berth.cluster.gang import STAYING, Need, Stage
from berth.cluster.state import Cluster, Trial
from berth.filters.rejection import Rejection
from berth.model.demand import Amounts
from berth.model.pod import Pod
from berth.planner.claim import Claim
from berth.planner.feasibility import NoFit, admitting, feasible_nodes, fits_on
from berth.planner.gangs.regions import Regions
from berth.planner.gangs.shapes import bulk, shapes_of
from berth.planner.placement import tightest

Pick = Callable[[Pod, Mask], str]
MakeRoom = Callable[[Pod], str | None]


class Layout(NamedTuple):
    placed: list[Pod]
    """On their nodes, in an order in which each passes the filters."""
    need: Need
    """What is still missing."""
    left_out: list[tuple[Pod, NoFit]]
    room_short: Amounts
    """What is missing of minResources."""
    region: Mask

    @property
    def is_complete(self) -> bool:
        return self.need.is_met and not self.room_short


class Arranger:
    def __init__(self, cluster: Cluster, claim: Claim) -> None:
        self.cluster = cluster
        self.claim = claim
        self.regions = Regions(cluster, claim)
        self.shapes = shapes_of(claim, cluster)
        self.shapes.sort(key=lambda shape: -bulk(shape[0], cluster))
        self.shape_of = {pod.uid: at for at, shape in enumerate(self.shapes) for pod in shape}
        self.work = 0
        """Runs of the filters so far. Every search is bounded in these."""

    def largest_first(self, *, reverse: bool = False) -> list[Pod]:
        """Members whose role is short lead, since others cannot stand in for them."""
        need = self.claim.need
        shapes = self.shapes[::-1] if reverse else self.shapes
        ordered = sorted(shapes, key=lambda s: (not need.lacks_role_of(s[0]), -s[0].priority))
        return [pod for shape in ordered for pod in shape]

    def outside(self, region: Mask) -> Rejection:
        keys = ", ".join(self.regions.required)
        return Rejection(~region, f"node(s) were outside the gang's domain of {keys}")

    def fill(
        self,
        trial: Trial,
        order: Sequence[Pod],
        region: Mask,
        pick: Pick,
        make_room: MakeRoom | None = None,
    ) -> Layout:
        """A member that does not fit is tried again after the others: it may need them near."""
        need, outside = self.claim.need, self.outside(region)
        placed: list[Pod] = []
        while True:
            placed_before = len(placed)
            blocked: dict[int, NoFit] = {}
            left_out = []
            for pod in order:
                if not need.wants(pod):
                    continue
                shape = self.shape_of[pod.uid]
                if shape not in blocked:
                    self.work += 1
                    feasible = feasible_nodes(pod, self.cluster, outside)
                    if not isinstance(feasible, NoFit):
                        node = pick(pod, feasible)
                    elif not (node := (make_room and make_room(pod)) or ""):
                        blocked[shape] = feasible
                if shape in blocked:
                    left_out.append((pod, blocked[shape]))
                    continue
                placed.append(trial.place(pod, node))
                need = need.given([pod])
            if need.is_met or len(placed) == placed_before:
                short = self._room_short(placed, region) if need.is_met else ()
                return Layout(placed, need, left_out, short, region)
            order = [pod for pod, _ in left_out]

    def confirmed(self, placed: Sequence[Pod]) -> list[Pod] | None:
        """The members in an order in which each may take its node, if they meet the claim."""
        cluster = self.cluster
        if not all(pod.node_name in cluster.nodes.by_name for pod in placed):
            return None
        region = self.regions.around(placed[0].node_name)
        outside, order = self.outside(region), list[Pod]()
        with cluster.trial() as trial:
            while placed:
                refused = []
                for pod in placed:
                    self.work += 1
                    if fits_on(pod, cluster, outside):
                        order.append(trial.place(pod, pod.node_name))
                    else:
                        refused.append(pod)
                if len(refused) == len(placed):
                    return None
                placed = refused
            is_met = self.claim.need.given(order).is_met and not self._room_short(order, region)
        return order if is_met else None

    def tightest(self, pod: Pod, feasible: Mask) -> str:
        return tightest(pod, feasible, self.cluster)

    def _room_short(self, placed: Sequence[Pod], region: Mask) -> Amounts:
        cluster, claim = self.cluster, self.claim
        if not claim.min_resources or claim.gang is None:
            return ()
        members = [*claim.gang.at(*STAYING, Stage.SUCCEEDED), *placed]
        examples = [shape[0] for shape in self.shapes]
        usable = np.any([admitting(pod, cluster) for pod in examples], axis=0)
        short = []
        for resource, wanted in claim.min_resources:
            # Pods that do not exist yet may tolerate more than their driver does.
            is_asked = any(pod.demand.of(resource) for pod in examples)
            nodes = region & (usable if is_asked else ~cluster.nodes.cordoned)
            free = int(np.maximum(cluster.free(resource), 0).sum(where=nodes))
            short.append(
                (resource, wanted - free - sum(pod.demand.of(resource) for pod in members))
            )
        return tuple(each for each in short if each[1] > 0)
