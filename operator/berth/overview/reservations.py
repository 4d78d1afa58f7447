"""The room that is reserved for gangs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from berth.model import kinds
from berth.model.gangs.membership import GroupRef
from berth.model.pod import Pod
from berth.model.quantity import seconds_of
from berth.model.schemas.pod_group import ReservationStatus
from berth.offline.load import LoadedCluster
from berth.overview.waiting import Waiter


class Reservation(NamedTuple):
    """The nodes on which room that comes free is held for a gang."""

    waiter: Waiter
    node_count: int
    nodes: list[str]
    """All of them, unless the PodGroup's status lists only the first."""
    lent_until: float | None
    members: list[Pod]
    """The members, on the nodes where they would start."""


def reservations(loaded: LoadedCluster, waiting: Sequence[Waiter]) -> list[Reservation]:
    """Returns what the PodGroups' status records. Failing that, what the planner has reserved.

    Another project's PodGroup has no field for it.
    """
    gangs = {each.group: each for each in waiting if each.group and not each.fits}
    planned = {}
    for report in loaded.scheduler.take_gang_reports():
        if (made := report.reservation) and made.gang in gangs:
            where = len(made.nodes), made.nodes, made.lent_until or None
            planned[made.gang] = Reservation(gangs[made.gang], *where, made.members)
    recorded = []
    for ref, waiter in gangs.items():
        with suppress(ValueError):  # The planner, too, takes an unreadable status as absent.
            if status := _status(loaded, ref):
                members = planned[ref].members if ref in planned else waiter.pods
                listed = {pod.node_name for pod in members}.issuperset(status.nodes)
                recorded.append(
                    Reservation(
                        waiter,
                        max(status.node_count, len(status.nodes)),
                        status.nodes,
                        seconds_of(status.lent_until) or None,
                        members if listed else list(_laid_on(status.nodes, members, loaded)),
                    )
                )
    unrecorded = (each for ref, each in planned.items() if ref.is_foreign or not recorded)
    return sorted([*recorded, *unrecorded], key=lambda each: each.waiter.turn)


def _status(loaded: LoadedCluster, ref: GroupRef) -> ReservationStatus | None:
    entry = loaded.inventory.entries[kinds.POD_GROUPS].get((ref.namespace, ref.name))
    status = entry.body.get("status") if entry and not ref.is_foreign else None
    found = status.get("reservation") if isinstance(status, dict) else None
    return ReservationStatus.model_validate(found) if found else None


def _laid_on(names: Sequence[str], members: Sequence[Pod], loaded: LoadedCluster) -> Iterator[Pod]:
    """Deals the members out over the nodes, since a status does not say who goes where."""
    nodes = loaded.cluster.nodes.by_name
    room = {name: Counter(nodes[name].allocatable) for name in names if name in nodes}
    for pod in members:
        asked = Counter(dict(pod.demand.requests))
        if name := next((name for name, left in room.items() if not asked - left), None):
            room[name] = room.pop(name) - asked  # This also sends the node to the back.
            yield pod.on(name)
