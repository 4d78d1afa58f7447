"""A whole plan for making room: where each member goes, and who must leave first."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from berth.cluster.arrays import Mask, Vector
from berth.model.pod import Pod
from berth.planner.gangs.arranger import Arranger
from berth.planner.gangs.capacity import Capacity
from berth.planner.gangs.search import layout_in, work_limit
from berth.planner.victims.search import VictimSearch
from berth.planner.victims.sparing import Draft, spare
from berth.planner.victims.terms import FREE, Terms, Toll

_MOST_PLANS_COMPARED = 16
_MOST_PODS_TO_LIFT = 500
# One pass over this many placed pods takes about as long as one run of the filters.
_PODS_PER_UNIT_OF_WORK = 1000


class Clearance(NamedTuple):
    placed: list[Pod]
    toll: Toll
    awaited: list[Pod]
    """Pods that are leaving anyway, and whose room is needed too."""


def clear_for_pod(pod: Pod, terms: Terms) -> Clearance | None:
    choice = VictimSearch(terms).choose(pod)
    return choice and Clearance([pod.on(choice.node)], choice.toll, choice.awaited)


def clear_for_gang(arranger: Arranger, terms: Terms) -> Clearance | None:
    limit, found = work_limit(arranger), list[Clearance]()
    for region in _promising_domains(arranger, terms):
        found += _clearances(arranger, terms, region)
        if arranger.work > limit or len(found) >= _MOST_PLANS_COMPARED:
            break
    return min(found, key=lambda each: each.toll.cost, default=None)


def _promising_domains(arranger: Arranger, terms: Terms) -> list[Mask]:
    """Those that could be cleared, the ones with the most free room first."""
    cluster, table = arranger.cluster, arranger.cluster.table
    slots, _ = terms.touchable()
    arranger.work += len(cluster.pods) // _PODS_PER_UNIT_OF_WORK // 10

    def removable(resource: str) -> Vector:
        totals = np.bincount(table.rows[slots], table.requests(resource)[slots], len(cluster.rows))
        return totals.astype(np.float64, copy=False)

    domains = list(
        arranger.regions.sufficing_domains(Capacity(cluster, arranger.shapes, removable))
    )
    if len(domains) > 1:
        room = Capacity(cluster, arranger.shapes).room
        domains.sort(key=lambda region: -room.sum(where=region))
    return domains


def _clearances(arranger: Arranger, terms: Terms, region: Mask) -> Iterator[Clearance]:
    orders = [arranger.largest_first()]
    if len(arranger.shapes) > 1:
        orders.append(arranger.largest_first(reverse=True))
    drafts = [draft for order in orders if (draft := _one_by_one(arranger, terms, region, order))]
    finished = [done for draft in drafts if (done := _finish(arranger, terms, region, draft))]
    yield from finished
    if not finished and (draft := _all_at_once(arranger, terms, region)):
        yield from filter(None, [_finish(arranger, terms, region, draft)])


def _one_by_one(
    arranger: Arranger, terms: Terms, region: Mask, order: Sequence[Pod]
) -> Draft | None:
    """Each member takes free room if there is any, and else the cheapest victims."""
    cluster, draft = arranger.cluster, Draft([], [], [])
    searches: dict[int, VictimSearch] = {}

    def make_room(pod: Pod) -> str | None:
        shape = arranger.shape_of[pod.uid]
        if shape not in searches:
            arranger.work += len(cluster.pods) // _PODS_PER_UNIT_OF_WORK
            pods = arranger.claim.need.size
            searches[shape] = VictimSearch(terms, arranger.outside(region), pods=pods)
        arranger.work += 2
        choice = searches[shape].choose(pod)
        if choice is None:
            return None
        trial.remove(choice.gone)
        terms.take(choice.toll.victims)
        draft.victims.extend(choice.toll.victims)
        draft.awaited.extend(choice.awaited)
        return choice.node

    with cluster.trial() as trial:
        layout = arranger.fill(trial, order, region, arranger.tightest, make_room)
    terms.take_back()
    return draft._replace(placed=layout.placed) if layout.is_complete else None


def _all_at_once(arranger: Arranger, terms: Terms, region: Mask) -> Draft | None:
    """For a gang that fits only in a certain way: lifts every pod that could go, and packs."""
    cluster = arranger.cluster
    slots, _ = terms.touchable()
    slots = slots[region[cluster.table.rows[slots]]]
    if len(slots) > _MOST_PODS_TO_LIFT:
        return None
    lifted = sorted(cluster.table.pods_in(slots), key=lambda pod: pod.uid)
    with cluster.trial() as trial:
        trial.remove(lifted)
        layout = layout_in(arranger, region, arranger.tightest)
    victims = [pod for pod in lifted if terms.level(pod) != FREE]
    awaited = [pod for pod in lifted if terms.level(pod) == FREE]
    return Draft(layout.placed, victims, awaited) if layout.is_complete else None


def _finish(arranger: Arranger, terms: Terms, region: Mask, draft: Draft) -> Clearance | None:
    """Spares whom it can, and checks the plan as a whole: a late victim may undo an early fit."""
    placed, victims, awaited = spare(arranger, terms, region, draft)
    toll = terms.toll(victims)
    if toll is None:
        return None
    with arranger.cluster.trial() as trial:
        trial.remove(toll.victims + awaited)
        confirmed = arranger.confirmed(placed)
    return Clearance(confirmed, toll, awaited) if confirmed else None
