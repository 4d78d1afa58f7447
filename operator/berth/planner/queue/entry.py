"""What the scheduling queue holds.

Pods with the same signature share one entry. When the first of them does not fit, none does, so one
attempt makes them all unschedulable. A gang below its minimum is one entry too.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from berth.cluster.indexes.heap import Heap
from berth.cluster.quota.node_sets import QuotaKey
from berth.cluster.state import Cluster
from berth.filters.rejection import RequeueOn
from berth.model.gangs.membership import GroupRef
from berth.model.pod import Pod
from berth.planner.arbiter.order import Rank
from berth.planner.diagnosis.diagnosis import Diagnosis
from berth.planner.unit import SchedulingUnit


class PodState(Enum):
    """What a pod of ours that has no node yet is waiting for. It is in exactly one of these."""

    GATED = auto()
    """It has scheduling gates."""
    ACTIVE = auto()
    """It will be tried when its turn comes."""
    UNSCHEDULABLE = auto()
    """It did not fit, and waits for a change that could help."""
    BACKING_OFF = auto()
    """An error ended its last attempt, or its Binding."""
    AWAITING_EXTENDERS = auto()
    PLANNING = auto()
    """Its gang's plan takes long, and has given way to other pods for a moment."""
    ASSUMED = auto()
    """It has been given a node, and the watch has not shown its Binding yet."""


class QueueingHint(NamedTuple):
    """The changes that could help an entry whose attempt has failed."""

    requeue_on: RequeueOn
    examples: Sequence[Pod]
    """One pod of each shape in the entry."""
    priority: int
    displaces: bool = False
    """Whether the room of pods with a lower priority is as good as free."""
    in_any_room: bool = False
    """Whether room helps even where no member would fit."""


@dataclass(eq=False, slots=True)
class QueueEntry:
    """Pods that are tried as one: replicas, or the members of a gang."""

    key: Hashable
    example: Pod
    """The pod for which it was made, which may have left since."""
    uids: Heap[str, Rank] = field(default_factory=Heap)
    state: PodState = PodState.ACTIVE
    diagnosis: Diagnosis | None = None
    """Why the last attempt failed, if it did."""
    unreported: set[str] = field(default_factory=set)
    """The pods that joined after that diagnosis."""
    ignored_labels: set[str] = field(default_factory=set)
    """The keys of its pods' labels that no selector read when they joined."""
    has_failed: bool = False
    """Whether its next attempt is a retry."""
    could_use: QueueingHint | None = None
    """The room that it competes for while it is active. None if room alone cannot help it."""
    turn: float = 0.0
    """Orders the retries of a namespace that has used up its time."""
    outdated_plans: int = 0
    """How many long plans in a row were overtaken by changes."""
    is_owed_room: bool = False
    """Whether it was within its Queue's guarantee when it last found no room."""
    headroom: Counter[tuple[str, QuotaKey]] = field(default_factory=Counter)
    """The part of each Queue's limits that it would take once there are nodes for it."""
    past_headroom: tuple[set[str], Diagnosis | None] = field(default_factory=lambda: (set(), None))
    """Its pods that were told of the limit instead, and what they were told."""
    was_woken: bool = False
    """Whether something that could help it happened while its long plan gave way."""
    unit: SchedulingUnit | None = None
    """What it asks for, kept for its Queue's turn until the Queues or a gang's pods change."""

    @property
    def is_gang(self) -> bool:
        return isinstance(self.key, GroupRef)

    @property
    def namespace(self) -> str:
        return self.example.namespace

    @property
    def rank(self) -> Rank:
        return self.uids.first()[1]

    def in_order(self) -> list[str]:
        return sorted(self.uids, key=self.uids.rank_of)

    def shapes(self, cluster: Cluster) -> list[tuple[Pod, int]]:
        """Returns one pod for each set of requests and node rules, and how many have that."""
        gang = cluster.gangs.by_ref.get(self.key) if isinstance(self.key, GroupRef) else None
        if gang is None:
            return [(self.example, len(self.uids))]
        members = [pod for pod in gang.pending if pod.uid in self.uids]
        counts = Counter((pod.demand, pod.node_rules) for pod in members)
        examples = {(pod.demand, pod.node_rules): pod for pod in members}
        late = [] if gang.displacement.late else gang.late.shapes()
        return [*((pod, counts[key]) for key, pod in examples.items()), *late]

    def diagnose(self, diagnosis: Diagnosis) -> list[str]:
        """Records a failed attempt. Returns the pods whose condition must be updated."""
        is_same = self.diagnosis is not None and self.diagnosis.shown == diagnosis.shown
        outdated = sorted(self.unreported if is_same else self.uids, key=self.uids.rank_of)
        self.diagnosis, self.unreported = diagnosis, set()
        return outdated
