"""A gang's attempt that lets other pods pass now and then, and what those must leave alone."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property

from berth.cluster.gangs import STAYING
from berth.cluster.indexes.rows import Mask
from berth.cluster.state import Cluster
from berth.model.pod import signature
from berth.planner.gangs.capacity import Capacity, shapes_of
from berth.planner.pod_states import PodStates
from berth.planner.queue.entry import QueueEntry
from berth.planner.queue.scheduling_queue import SchedulingQueue
from berth.planner.unit import SchedulingUnit

# With room for this many times its members, a gang loses nothing to the pods that pass it.
_AMPLE = 2


class OutdatedPlan(Exception):
    """Unwinds a search whose gang, nodes, Queues or policies changed while it gave way."""


class LongPlan:
    """One attempt for a gang, with what it assumed when it began."""

    def __init__(
        self,
        cluster: Cluster,
        queue: SchedulingQueue,
        pods: PodStates,
        entry: QueueEntry,
        unit: SchedulingUnit,
    ) -> None:
        self._cluster = cluster
        self._queue = queue
        self._pending = pods.pending
        self._entry = entry
        self._unit = unit
        self._rank = entry.rank
        self._epoch = cluster.epoch
        self._group = unit.gang.group if unit.gang else None
        self._need = unit.gang.need(*STAYING) if unit.gang else None
        self.has_given_way = False

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        """Shows the cluster as it really is. Raises afterwards if the search cannot go on."""
        self.has_given_way = True
        with self._cluster.without_trials(), self._queue.holds.unseen():
            self._queue.begin_giving_way(self._entry, self._unit.members)
            yield
            self._queue.end_giving_way(self._entry)
            if not self._is_current():
                raise OutdatedPlan

    def needs(self, passing: QueueEntry, node_names: Collection[str]) -> bool:
        """Whether an entry must wait for this plan before it takes room on these nodes."""
        if passing.rank < self._rank or self._cluster.epoch != self._epoch:
            return False
        scarce = self._scarce_room
        return scarce is not None and bool(scarce[self._cluster.nodes.rows_of([*node_names])].any())

    @cached_property
    def _scarce_room(self) -> Mask | None:
        """The nodes that the gang could use, if it may just fit in the room that is free."""
        cluster, unit, holds = self._cluster, self._unit, self._queue.holds
        if holds.nominees(unit.members):
            return None  # its room is held
        with holds.seen_by(unit.requester(may_backfill=False)._replace(ceiling=None)):
            capacity = Capacity(cluster, shapes_of(unit, cluster))
            if not capacity.suffices(unit.need, cluster.nodes.present):
                return None
        sub_groups = (
            each for p in unit.members if unit.gang for each in unit.gang.sub_groups.of(p)
        )
        is_confined = unit.pods.required or any(each.rule.required for each in sub_groups)
        return capacity.usable if is_confined or not capacity.is_ample(_AMPLE) else None

    def _is_current(self) -> bool:
        gang, pending = self._unit.gang, self._pending
        return (
            self._cluster.epoch == self._epoch
            and gang is not None
            and gang.group is self._group
            and gang.need(*STAYING) == self._need
            and gang.late.size == sum(pod.is_late for pod in self._unit.members)
            and all(
                pod.uid in self._entry.uids and signature(pod) == signature(pending[pod.uid])
                for pod in self._cluster.pacer.paced(self._unit.members)
                if not pod.is_late
            )
        )
