"""Loads an inventory into the planner, and reads the overview off it."""

from typing import NamedTuple

from berth.cluster.overcommitment import overcommitted_nodes
from berth.model.pdb import Budget
from berth.model.pod import Pod
from berth.offline.input.inventory import Inventory
from berth.offline.load import LoadedCluster, Options
from berth.offline.outcomes import Outcomes
from berth.offline.situation import Situation
from berth.overview.claimed_gpus import ClaimedGpus
from berth.overview.conflicts import conflicts
from berth.overview.gpus import Gpus, added_up
from berth.overview.moves import Move, recent_moves
from berth.overview.pools import PoolSummary, pools, requested_by_node
from berth.overview.problem import Problem, of_berth
from berth.overview.reservations import Reservation, reservations
from berth.overview.waiting import Waiter, try_each, waiters
from berth.planner.arbiter.entitlement import Purpose
from berth.planner.quota.status import QueueReport
from berth.progress import Meter
from berth.text import abridged


class Overview(NamedTuple):
    """The cluster at one moment. It refers to nothing that changes later."""

    time: float
    situation: Situation
    problems: list[Problem]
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
    budgets: dict[str, Budget]
    """By namespace/name."""
    queue_of: dict[str, str]
    """The Queue of each namespace that has one."""
    gpu_classes: set[str]
    """The DeviceClasses of GPUs, by `class_resource`."""
    notes: list[str]

    @property
    def node_count(self) -> int:
        return sum(len(each.nodes) for each in self.pools)

    @property
    def unavailable(self) -> int:
        return sum(each.unavailable for each in self.pools)

    @property
    def gpus(self) -> Gpus:
        return added_up(each.gpus for each in self.pools)

    def allocatable(self, resource: str) -> int:
        return sum(each.allocatable.get(resource, 0) for each in self.pools)

    def requested(self, resource: str) -> int:
        return sum(each.requested.get(resource, 0) for each in self.pools)


def load(inventory: Inventory, now: float | None, meter: Meter) -> LoadedCluster:
    """Loads the pods that exist. `now` is given for a live cluster, which may have no nodes."""
    meter.begin("Pods loaded", len(inventory.stored_pods))
    options = Options(now=now, makes_missing_pods=False, needs_nodes=now is None)
    loaded = LoadedCluster(inventory, options, meter.tick)
    loaded.note_unused_templates()
    loaded.scheduler.stop_rebalancing()
    loaded.scheduler.tidy(loaded.now)
    return loaded


def survey(
    loaded: LoadedCluster, pool_label: str | None, meter: Meter
) -> tuple[Overview, Outcomes]:
    """Runs the queue once. Returns the overview, and the outcomes that `explain` goes by."""
    cluster, view = loaded.cluster, loaded.scheduler.view

    # These are read first, since trying the waiters places and nominates some of them.
    placed, requested = list(cluster.pods.values()), requested_by_node(cluster)
    devices, problems, over = ClaimedGpus(loaded), conflicts(loaded), overcommitted_nodes(cluster)
    held = view.held_pods(Purpose.NOMINATION, Purpose.VACANCY)
    waiting = waiters(loaded)

    outcomes = try_each(loaded, waiting, meter)
    reserved = reservations(loaded, waiting)
    held += [*view.held_pods(Purpose.MOVE), *(pod for each in reserved for pod in each.members)]
    overview = Overview(
        time=loaded.now,
        situation=outcomes.situation,
        problems=[*of_berth(outcomes.situation, loaded.inventory.cluster_read), *problems],
        pools=pools(cluster, requested, over, devices, held, pool_label),
        queues=sorted(outcomes.queue_reports(), key=lambda each: each.queue.name),
        waiting=waiting,
        waiting_pods=sum(len(each.pods) for each in waiting),
        waiting_since=min(filter(None, (each.since for each in waiting)), default=0),
        reservations=reserved,
        moves=recent_moves(loaded),
        placed=placed,
        held=held,
        budgets={"/".join(name): each for name, each in cluster.budgets.by_name.items()},
        queue_of={k: queue for k in cluster.namespaces if (queue := cluster.quotas.name_of(k))},
        gpu_classes=devices.classes,
        notes=_notes(loaded.inventory),
    )
    return overview, outcomes


def _notes(inventory: Inventory) -> list[str]:
    others = ", ".join(f"{count} {kind}" for kind, count in sorted(inventory.passed_over.items()))
    passed_over = [abridged(f"Passed over: {others}.")] if others else []
    return [*inventory.all_warnings(), *inventory.notes, *passed_over]
