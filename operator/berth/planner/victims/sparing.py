"""Gives back every victim that a gang's plan can do without."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from berth.cluster.arrays import Mask
from berth.model.pod import Pod
from berth.planner.feasibility import not_crowded_out
from berth.planner.gangs.arranger import Arranger
from berth.planner.gangs.capacity import Capacity
from berth.planner.victims.terms import Terms

# In a plan with at most this many pairs of a member and a victim, members move to spare victims.
_MOST_PAIRS_TO_REARRANGE = 200


class Draft(NamedTuple):
    placed: list[Pod]
    victims: list[Pod]
    awaited: list[Pod]


def spare(arranger: Arranger, terms: Terms, region: Mask, draft: Draft) -> Draft:
    """Whole gangs first, then pod by pod. A gang that still goes whole may then spare others."""

    def by_harm(units: Iterable[list[Pod]]) -> list[list[Pod]]:
        def harm(unit: list[Pod]) -> tuple[bool, tuple[float, ...]]:
            toll = terms.toll(unit)
            return (True, ()) if toll is None else (False, toll.cost)

        return sorted(units, key=harm, reverse=True)

    grouped = terms.toll(draft.victims)
    if grouped and len(grouped.units) < len(grouped.victims):
        draft = _Sparing(arranger, region, draft).give_back(by_harm(grouped.units))
    draft = _Sparing(arranger, region, draft).give_back(by_harm([pod] for pod in draft.victims))
    whole = terms.toll(draft.victims)
    if whole is None or len(whole.victims) == len(draft.victims):
        return draft
    return _Sparing(arranger, region, draft).give_back(by_harm(whole.units))


class _Sparing:
    def __init__(self, arranger: Arranger, region: Mask, draft: Draft) -> None:
        self._arranger = arranger
        self._cluster = arranger.cluster
        self._region = region
        self._awaited = draft.awaited
        self._may_rearrange = len(draft.placed) * len(draft.victims) <= _MOST_PAIRS_TO_REARRANGE
        self._adopt(draft.placed)

    def give_back(self, units: list[list[Pod]]) -> Draft:
        victims: list[Pod] = []
        with self._cluster.trial() as trial:
            trial.remove([*self._awaited, *(pod for unit in units for pod in unit)])
            for unit in units:
                if self._can_do_without(unit):
                    trial.restore(unit)
                else:
                    victims += unit
        return Draft(self._placed, victims, self._awaited)

    def _adopt(self, placed: list[Pod]) -> None:
        self._placed = placed
        self._on_node: dict[str, list[Pod]] = {}
        for pod in placed:
            self._on_node.setdefault(pod.node_name, []).append(pod)

    def _can_do_without(self, unit: list[Pod]) -> bool:
        arranger = self._arranger
        with self._cluster.trial() as trial:
            trial.restore(unit)
            nodes = {pod.node_name for pod in unit} & self._on_node.keys()
            if all(map(self._might_still_fit, nodes)) and arranger.confirmed(self._placed):
                return True
            return self._may_rearrange and self._rearrange()

    def _might_still_fit(self, node_name: str) -> bool:
        """Settles most cases without going through the whole gang."""
        cluster, members = self._cluster, self._on_node[node_name]
        row, asked = cluster.rows.by_name[node_name], Counter[str]()
        for pod in members:
            asked.update(dict(pod.demand.requests))
        has_room = all(cluster.free(name)[row] >= float(amount) for name, amount in asked.items())
        return has_room and all(not_crowded_out(pod, cluster)[row] for pod in members)

    def _rearrange(self) -> bool:
        arranger = self._arranger
        if not Capacity(self._cluster, arranger.shapes).suffices(arranger.claim.need, self._region):
            return False
        for reverse in (False, True):
            with self._cluster.trial() as trial:
                order = arranger.largest_first(reverse=reverse)
                layout = arranger.fill(trial, order, self._region, arranger.tightest)
            if layout.is_complete:
                self._adopt(layout.placed)
                return True
        return False
