"""Looks for a layout of a gang in free room: by score first, then in other orders."""

from collections.abc import Iterator, Sequence
from random import Random

from berth.cluster.arrays import Mask
from berth.model.pod import Pod
from berth.planner.gangs.arranger import Arranger, Layout, Pick
from berth.planner.gangs.capacity import Capacity

# The bounds of the search, in runs of the filters.
_RANDOM_WORK_PER_REGION = 700
_WORK = 1500
_WORK_PER_MEMBER = 3
# How far a member may stray from its place by size, in lengths of the gang.
_BLURS = (0.3, 1, 5)


def work_limit(arranger: Arranger) -> int:
    return arranger.work + _WORK + _WORK_PER_MEMBER * arranger.claim.need.size


def find_layout(arranger: Arranger, by_score: Pick) -> Layout:
    """A complete layout, or else the one that came nearest."""
    capacity = Capacity(arranger.cluster, arranger.shapes)
    limit, tried = work_limit(arranger), []
    for region in arranger.regions.candidates(capacity):
        is_last = arranger.work > limit
        if is_last:
            region = arranger.regions.roomiest(capacity)
        tried.append(layout_in(arranger, region, by_score))
        if tried[-1].is_complete or is_last:
            break
    if not tried:
        order, region = arranger.largest_first(reverse=True), arranger.regions.roomiest(capacity)
        tried.append(_fill(arranger, order, region, arranger.tightest))
    return min(tried, key=_distance)


def layout_in(arranger: Arranger, region: Mask, first: Pick) -> Layout:
    tried = []
    for order, pick in _strategies(arranger, first):
        tried.append(_fill(arranger, order, region, pick))
        if tried[-1].need.is_met:
            break
    return min(tried, key=_distance)


def _strategies(arranger: Arranger, first: Pick) -> Iterator[tuple[Sequence[Pod], Pick]]:
    yield arranger.largest_first(), first
    if len(arranger.shapes) == 1 and not arranger.shapes[0][0].neighbour_rules.hard_queries:
        return  # as many fit in one order as in any other
    yield arranger.largest_first(), arranger.tightest
    if len(arranger.shapes) > 1:
        yield arranger.largest_first(reverse=True), arranger.tightest

    cluster = arranger.cluster
    random = Random(0)  # the same each time, so that a waiting gang's message stays the same

    def anywhere(_: Pod, feasible: Mask) -> str:
        rows = cluster.nodes.in_name_order[feasible[cluster.nodes.in_name_order]]
        return cluster.rows.names[int(rows[random.randrange(len(rows))])]

    def either(pod: Pod, feasible: Mask) -> str:
        return random.choice([anywhere, arranger.tightest])(pod, feasible)

    def roughly(members: Sequence[Pod], blur: float) -> list[Pod]:
        places = [at + random.uniform(0, blur * len(members)) for at in range(len(members))]
        return [members[at] for at in sorted(range(len(members)), key=places.__getitem__)]

    largest_first, limit = arranger.largest_first(), arranger.work + _RANDOM_WORK_PER_REGION
    while arranger.work + arranger.claim.need.size < limit:
        yield roughly(largest_first, random.choice(_BLURS)), either


def _fill(arranger: Arranger, order: Sequence[Pod], region: Mask, pick: Pick) -> Layout:
    with arranger.cluster.trial() as trial:
        return arranger.fill(trial, order, region, pick)


def _distance(layout: Layout) -> tuple[bool, int]:
    return not layout.is_complete, layout.need.size
