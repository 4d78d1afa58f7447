"""Loads an inventory into the planner, and reads the overview off it."""

from collections.abc import Callable
from typing import NamedTuple

from berth.model.pod import Pod
from berth.offline.input.inventory import Inventory
from berth.offline.load import LoadedCluster, Options
from berth.overview.claimed_gpus import ClaimedGpus
from berth.overview.forecast import forecast_starts
from berth.overview.gpus import Gpus, added_up
from berth.overview.moves import Move, recent_moves
from berth.overview.pools import PoolSummary, pools, requested_by_node
from berth.overview.reservations import Reservation, reservations
from berth.overview.waiting import Waiter, try_each, waiters
from berth.planner.arbiter.entitlement import Purpose
from berth.planner.quota.status import QueueReport
from berth.text import abridged


class Overview(NamedTuple):
    """The cluster at one moment. It refers to nothing that changes later."""

    time: float
    pools: list[PoolSummary]
    queues: list[QueueReport]
    waiting: list[Waiter]
    waiting_pods: int
    waiting_since: float
    """When the oldest of those was created, or 0 if there is none."""
    reservations: list[Reservation]
    moves: list[Move]
    placed: list[Pod]
    held: list[Pod]
    """The pods that room is held for, each on the node where the room is."""
    queue_of: dict[str, str]
    """The Queue of each namespace that has one."""
    gpu_classes: set[str]
    """The DeviceClasses of GPUs, by `class_resource`."""
    notes: list[str]

    @property
    def node_count(self) -> int:
        return sum(len(each.nodes) for each in self.pools)

    @property
    def gpus(self) -> Gpus:
        return added_up(each.gpus for each in self.pools)


def load(inventory: Inventory, now: float | None, tick: Callable[[], None]) -> LoadedCluster:
    """Loads the pods that exist. `now` is given for a live cluster, which may have no nodes."""
    options = Options(now=now, makes_missing_pods=False, needs_nodes=now is None)
    return LoadedCluster(inventory, options, tick)


def survey(loaded: LoadedCluster, pool_label: str | None, tick: Callable[[], None]) -> Overview:
    """Returns the overview. The planner is of no use afterwards."""
    scheduler, cluster, view = loaded.scheduler, loaded.cluster, loaded.scheduler.view
    scheduler.stop_rebalancing()
    scheduler.tidy(loaded.now)

    # These are read first, since trying the waiters places and nominates some of them.
    placed, requested = list(cluster.pods.values()), requested_by_node(cluster)
    devices = ClaimedGpus(loaded)
    held = view.held_pods(Purpose.NOMINATION, Purpose.VACANCY)
    queues = sorted(scheduler.queue_reports() or (), key=lambda each: each.queue.name)
    waiting = waiters(loaded)

    try_each(loaded, waiting, tick)
    reserved = reservations(loaded, waiting)
    held += [*view.held_pods(Purpose.MOVE), *(pod for each in reserved for pod in each.members)]
    overview = Overview(
        time=loaded.now,
        pools=pools(cluster, requested, devices, held, pool_label),
        queues=queues,
        waiting=waiting,
        waiting_pods=sum(len(each.pods) for each in waiting),
        waiting_since=min(filter(None, (each.since for each in waiting)), default=0),
        reservations=reserved,
        moves=recent_moves(loaded),
        placed=placed,
        held=held,
        queue_of={k: queue for k in cluster.namespaces if (queue := cluster.quotas.name_of(k))},
        gpu_classes=devices.classes,
        notes=_notes(loaded.inventory),
    )
    forecast_starts(loaded, waiting)
    return overview


def _notes(inventory: Inventory) -> list[str]:
    others = ", ".join(f"{count} {kind}" for kind, count in sorted(inventory.passed_over.items()))
    passed_over = [abridged(f"Passed over: {others}.")] if others else []
    return [*inventory.all_warnings(), *inventory.notes, *passed_over]
